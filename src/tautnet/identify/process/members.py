"""Process models as the search's structures and members."""

from dataclasses import replace

import numpy as np

from tautnet.arrays import Array
from tautnet.identify.dataset import Dataset
from tautnet.identify.linear.system import LinearSystem
from tautnet.identify.process.errors import Fitted
from tautnet.identify.process.form import DEAD, EACH, FIRST_PATH, ProcessModel
from tautnet.identify.process.search import errors_of
from tautnet.identify.structure import Structure
from tautnet.models.trained import TrainedNetwork
from tautnet.networks.network import Sparsity
from tautnet.networks.state_space import StateSpaceNetwork

_DIFFERENCE = 1e-6  # of a standard error


def structure_of(model: ProcessModel, decay: float, strictly_proper: tuple[int, ...]) -> Structure:
    """The other arguments are for the networks that grow from it."""
    sparsity = Sparsity(
        model.integrators,
        strictly_proper=strictly_proper,
        disturbances=model.disturbances,
        walks=any(one.walks for one in model.outputs),
    )
    network = StateSpaceNetwork(model.states, len(model.delays), len(model.outputs))
    delays, disturbed = tuple(model.delays.tolist()), model.disturbances > 0
    return Structure(network, delays, decay, disturbed, sparsity, process=model)


def near(model: ProcessModel, data: Dataset) -> list[Fitted]:
    """Each output's best parameters on these data, for the same states."""
    return [
        errors_of(data, output, paths).fitted(paths, paths.wholes)
        for output, paths in enumerate(model.outputs)
    ]


def with_covariances(model: ProcessModel, data: Dataset) -> list[Fitted]:
    """The same, for error bars."""
    found = enumerate(near(model, data))
    return [errors_of(data, output, one.paths).cautious(one) for output, one in found]


def system_on(model: ProcessModel, data: Dataset) -> LinearSystem:
    return model.system([np.array(one.paths.values) for one in near(model, data)])


def with_deviations(member: TrainedNetwork, model: ProcessModel, data: Dataset) -> TrainedNetwork:
    """The member of a model of these data, with its dead times and how unsure they all are."""
    found, pace = with_covariances(model, data), data.timing.step / member.time_scale
    values = [np.array(one.paths.values) for one in found]

    def figures(values: list[Array]) -> Array:
        weights = model.system(values).weights(pace)[: member.network.size]
        return np.append(weights, [own[FIRST_PATH + DEAD :: EACH] for own in values])

    usual, rows = figures(values), []
    for output, one in enumerate(found):
        own = FIRST_PATH + np.flatnonzero(one.paths.fitted[FIRST_PATH:])
        sizes = np.sqrt(np.abs(one.covariance.diagonal()[own]))
        variances, axes = np.linalg.eigh(one.covariance[own[:, None], own] / np.outer(sizes, sizes))
        for axis in (axes * np.sqrt(np.abs(variances))).T * sizes:
            moved, size = [*map(np.copy, values)], _DIFFERENCE / np.abs(axis).max()
            moved[output][own] += size * axis
            rows.append((figures(moved) - usual) / size)
    weights, dead = np.split(np.array([usual, *rows]), [member.network.size], axis=1)
    return replace(
        member, deviations=weights[1:], dead_times=dead.reshape(len(dead), len(found), -1)
    )

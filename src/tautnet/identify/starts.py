"""Where training starts: linear models by regression, and networks grown from trained members."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from tautnet.arrays import Array
from tautnet.identify.dataset import Dataset
from tautnet.identify.folds import Folds
from tautnet.identify.linear.arx import arx, predictor_subspace
from tautnet.identify.linear.subspace import subspace
from tautnet.identify.linear.system import LinearSystem
from tautnet.identify.process.members import system_on
from tautnet.identify.structure import Structure
from tautnet.models.noise import NoiseModel
from tautnet.models.trained import TrainedNetwork
from tautnet.networks.family import Family
from tautnet.training.trainer import placed, train
from tautnet.trajectory.problem import Point

Members = tuple[TrainedNetwork, ...]

# Slow modes show only in windows that span them, so the record is analysed at several strides.
_STRIDES = (1, 4, 16, 64)
_HORIZON = 10
# The pole and the gain with which a disturbance starts. Training soon moves them.
_DISTURBANCE = 0.9, 0.3
# A disturbance that is no random walk decays so many times within a run.
_DECAYS = 8
_BLOCK = 65536  # rows of states that are copied at a time


def member_at(
    structure: Structure, point: Point, time_scale: float, visited: Array
) -> TrainedNetwork:
    """The member of a structure with these weights, gain and initial states."""
    network, noise = structure.network, np.ones(structure.network.outputs)
    trained = structure.masked(point.weights)
    weights, gain = trained[: network.size], trained[network.size :]
    return TrainedNetwork(
        network,
        weights,
        time_scale,
        point.starts[0],
        visited,
        noise,
        np.array(structure.delays, dtype=np.int64),
        np.zeros(network.inputs),
        NoiseModel.white(gain.reshape(network.states, -1), noise),
        point.starts,
    )


def grown(
    family: Family, parent: TrainedNetwork, child: Structure, rng: Generator
) -> TrainedNetwork:
    """A member of the child's structure that at first behaves as its parent."""
    weights, embedding = parent.weights, np.eye(parent.network.states)
    if parent.network != child.network:
        weights, embedding = family.inherit(
            parent.network, weights, parent.visited, child.network, child.sparsity, rng
        )
    point = Point(np.append(weights, embedding @ parent.gain), parent.starts @ embedding.T)
    return member_at(child, point, parent.time_scale, parent.visited @ embedding.T)


def disturbed(member: TrainedNetwork, child: Structure, step: float) -> TrainedNetwork:
    """A linear member with one more state for each output's disturbance."""
    system, p, (pole, gain) = system_of(member, step), child.network.outputs, _DISTURBANCE
    first = child.sparsity.disturbances == p
    eye, b = np.eye(p), np.zeros((p, system.B.shape[1]))
    more = LinearSystem((pole - 1 if first else -0.5) * eye, b, eye * first, b, gain * eye * first)
    system = system.beside(more)
    if not first:
        system.A[-2 * p : -p, -p:] = eye
    starts, visited = (np.pad(x, [(0, 0), (0, p)]) for x in (member.starts, member.visited))
    point = Point(system.weights(step / member.time_scale), starts)
    return member_at(child, point, member.time_scale, visited)


def with_starts(
    folds: Folds, structure: Structure, members: Members, precision: float, iterations: int
) -> Members:
    """The members with an initial state for each of their runs, found from a typical state."""
    points = [
        Point(member.point.weights, np.tile(member.visited.mean(axis=0), (len(runs), 1)))
        for member, runs in zip(members, folds.runs, strict=True)
    ]
    points = placed(folds.batch(structure, members), points, precision, iterations)
    return tuple(replace(one, starts=at.starts) for one, at in zip(members, points, strict=True))


def linear_start(folds: Folds, structure: Structure, precision: float) -> Members:
    """A linear structure's first guess in every fold. If it is regressed, that is the last too."""
    network, late, timing = structure.network, structure.sparsity.strictly_proper, folds.data.timing

    def started(systems: list[LinearSystem]) -> Members:
        members = with_starts(folds, structure, _members(folds, structure, systems), precision, 2)
        return whitened(folds, structure, members)

    if structure.process:
        return started(
            [system_on(structure.process, replace(folds.data, runs=runs)) for runs in folds.runs]
        )
    if structure.lags:
        each = (Dataset(runs, timing).sampled(structure.delays) for runs in folds.runs)
        return started([arx(runs, structure.lags, late, structure.decay) for runs in each])
    runs = folds.data.sampled(structure.delays)
    least = -(-network.states // network.outputs) + 1
    if structure.innovation and timing.scheme == "euler":
        for lags in (max(2 * least, _HORIZON), least):
            if system := predictor_subspace(runs, network.states, lags, late):
                predictor = replace(system, A=system.A - system.K @ system.C)
                if predictor.growth(euler=True) < 0:
                    return started([system] * len(folds.runs))
    pairs = [(u, y) for u, y, _ in runs]
    spaces = [subspace(pairs, max(2 * least, _HORIZON), stride) for stride in _STRIDES]
    spaces = [space for space in spaces if space] or [subspace(pairs, least, 1)]
    poles = [s.realize(network.states, timing.scheme == "euler") for s in spaces if s]
    lagged = -np.diag(0.5 ** np.arange(1.0, network.states + 1))
    guesses = [
        _driven(folds, structure, a, c, precision)
        for a, c in poles or [(lagged, 1 + np.eye(network.outputs, network.states))]
    ]
    return whitened(folds, structure, min(guesses, key=lambda guess: guess[0])[1])


def system_of(member: TrainedNetwork, step: float) -> LinearSystem:
    """A linear member, with time in samples of this ``step``."""
    sizes = member.network.states, member.network.outputs
    return LinearSystem.of(member.point.weights, *sizes, step / member.time_scale)


def stabilized(folds: Folds, structure: Structure, members: Members) -> Members | None:
    """Linear members with every mode seen to decay within a run, or None if they are so already."""
    step, euler = folds.data.timing.step, folds.data.timing.scheme == "euler"
    most = -step / max(run.t[-1] - run.t[0] for run in folds.data.runs)
    first = structure.network.states - structure.sparsity.disturbances
    blocks = slice(first), slice(first, None)
    limits = most, np.inf if structure.sparsity.walks else _DECAYS * most
    each = [[*map(system_of(member, step).block, blocks)] for member in members]
    finite = all(np.isfinite(member.point.weights).all() for member in members)
    if not finite or all(np.all(np.less([b.growth(euler) for b in own], limits)) for own in each):
        return None
    found = []
    for (plant, noise), one in zip(each, members, strict=True):
        noise = noise.slowed(limits[1], euler) if noise.growth(euler) > limits[1] else noise
        weights = plant.slowed(most, euler).beside(noise).weights(step / one.time_scale)
        found.append(member_at(structure, Point(weights, one.starts), one.time_scale, one.visited))
    return tuple(found)


def _members(folds: Folds, structure: Structure, systems: Sequence[LinearSystem]) -> Members:
    origin, step = np.zeros((1, structure.network.states)), folds.data.timing.step
    full = replace(structure, sparsity=structure.sparsity._replace(integrators=0, modal=False))
    return tuple(
        member_at(full, Point(system.weights(1.0), origin.repeat(len(runs), 0)), step, origin)
        for system, runs in zip(systems, folds.runs, strict=True)
    )


def _driven(
    folds: Folds, structure: Structure, a: Array, c: Array, precision: float
) -> tuple[float, Members]:
    """Complete (A, C) by the terms that enter the free run linearly, and give its error."""
    b, d = (np.zeros((len(matrix), structure.network.inputs + 1)) for matrix in (a, c))
    members = _members(folds, structure, [LinearSystem(a, b, c, d, 0 * c.T)] * len(folds.runs))
    drives = np.flatnonzero(LinearSystem(0 * a, b + 1, 0 * c, d + 1, 0 * c.T).weights(1.0))
    reached = train(
        folds.batch(structure, members),
        [member.point for member in members],
        np.intersect1d(drives, structure.trained),
        [replace(structure.prior, start_precision=precision)] * len(members),
        1,
        dampings=[1e-6] * len(members),
    )
    error = float(np.exp(np.log([one.noise + 1e-300 for one in reached]).mean()))
    return error, tuple(
        replace(member, weights=one.point.weights[: member.network.size], starts=one.point.starts)
        for member, one in zip(members, reached, strict=True)
    )


def whitened(folds: Folds, structure: Structure, members: Members) -> Members:
    """Linear members in the states that the structure needs, and in their natural time."""
    sparsity, step, found = structure.sparsity, folds.data.timing.step, []
    runs = folds.batch(structure, members).states([member.point for member in members])
    for member, x in zip(members, runs, strict=True):
        np.nan_to_num(x.clip(-1e50, 1e50, out=x), copy=False)
        system, mean, basis = system_of(member, step), 0 * x[0], np.eye(x.shape[1])
        own = slice(x.shape[1] - sparsity.disturbances)
        if not structure.process:  # whose states have a meaning
            mean[own] = x[:, own].mean(axis=0)
            x -= mean
            plant = system.block(own).integrating(sparsity.integrators)
            covariance = x[:, own].T @ x[:, own] / len(x)
            basis[own, own] = plant.whitening(covariance, sparsity.integrators, sparsity.modal)
            system = plant.beside(system.block(slice(own.stop, None)))
        inverse: Array = np.asarray(np.linalg.inv(basis))
        # In the natural time, a typical state moves by its own spread in one unit.
        pace = float(np.exp(np.log(np.clip(_paces(x, inverse[own]), 1e-6, 1.0)).mean()))
        point = Point(system.moved(basis, mean).weights(pace), (member.starts - mean) @ inverse.T)
        found.append(member_at(structure, point, step / pace, np.zeros((1, len(mean)))))
    return tuple(found)


def _paces(x: Array, directions: Array) -> Array:
    """How far the states (rows, states) move along each direction in a row, as an RMS."""
    squares = np.zeros(len(directions))
    for k in range(0, len(x), _BLOCK):
        moves = np.diff(x[k : k + _BLOCK], axis=0, prepend=x[None, max(k - 1, 0)])
        squares += ((moves @ directions.T) ** 2).sum(axis=0)
    return np.sqrt(squares / len(x))

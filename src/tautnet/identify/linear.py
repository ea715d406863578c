"""The start of every network: a stable linear model, with whitened states and a natural time."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from tautnet.arrays import Array, Indices
from tautnet.identify.dataset import Dataset
from tautnet.identify.designs import Design, Draft
from tautnet.identify.subspace import subspace
from tautnet.models.trained import TrainedNetwork
from tautnet.networks.state_space import Layer, layer_weights
from tautnet.trajectory.nested.geodesic import Accelerated
from tautnet.trajectory.nested.shooting import Nested
from tautnet.trajectory.problem import Point, Problem
from tautnet.trajectory.schemes import SCHEMES

# Slow modes show only in windows that span them, so the record is analysed at several strides.
_STRIDES = (1, 4, 16, 64)
# A longer stride must lower the cost by this factor. Where a linear model fits badly, slow modes
# gain a little by chance, and networks grown from them learn nothing.
_CLEARLY_BETTER = 1.5
# A mode that decays by fewer e-folds than this over a whole run may be an integrator.
_UNSEEN_DECAY = 3.0
_HORIZON = 10
_ITERATIONS = 10
# Whitening leaves alone what has less than this part of the largest state's variance.
_FAINTEST = 1e-8


def linear_start(data: Dataset, design: Design) -> Draft:
    """The best of several subspace fits of a linear design, refined on its free run."""
    network, delays = design.network(data.outputs), np.array(design.delays, dtype=np.int64)
    time_scale = data.timing.step / data.timing.substeps
    segments, _ = data.segments(time_scale, delays)
    problem = Problem(network, SCHEMES[data.timing.scheme], segments, free=design.free(network))
    guesses = [_driven(problem, *pair) for pair in _realizations(data, design.states, delays)]
    least = min(cost for cost, _ in guesses)
    point = next(point for cost, point in guesses if cost <= _CLEARLY_BETTER * least)
    point, _ = _whitened(problem, point, design.integrating)
    nested = Accelerated(problem, point)
    outcome = nested.minimize(nested.x0, max_iter=_ITERATIONS, ftol=1e-4, damping=1.0)
    point, run = _whitened(problem, nested.point(outcome.x), design.integrating)
    # In the natural time, a typical state moves by its own spread in one unit.
    moves = np.concatenate([np.diff(x, axis=0) for x in run])
    pace = float(np.exp(np.log(np.clip(np.sqrt(np.mean(moves**2, axis=0)), 1e-6, 1.0)).mean()))
    weights = point.weights.copy()
    weights[: network.rate.size] /= pace
    noise = np.full(data.outputs, np.sqrt(outcome.cost / data.samples / data.outputs))
    member = TrainedNetwork.trained(network, weights, time_scale / pace, np.vstack(run), noise)
    return Draft(replace(member, delays=delays), point.starts)


def integrates(draft: Draft, data: Dataset) -> bool:
    """Whether a linear model's slowest pole is real, and too slow to decay within a run."""
    member = draft.member
    rate = member.network.rate.layer(member.network.split(member.weights)[0]).linear
    slowest = min(linalg.eigvals(rate[:, : len(rate)]), key=abs) / member.time_scale
    duration = max(run.t[-1] - run.t[0] for run in data.runs)
    return bool(data.inputs and slowest.imag == 0 and slowest.real * duration > -_UNSEEN_DECAY)


def _realizations(data: Dataset, states: int, delays: Indices) -> list[tuple[Array, Array]]:
    """Pairs (A, C), the last of them plain lags for records too short for anything better."""
    runs = data.resampled()
    for u, _ in runs:
        for column, delay in enumerate(delays):
            u[:, column] = u[np.maximum(np.arange(len(u)) - delay, 0), column]
    least = -(-states // data.outputs) + 1
    found = [subspace(runs, max(2 * least, _HORIZON), stride) for stride in _STRIDES]
    spaces = [space for space in (*found, subspace(runs, least, 1)) if space]
    pairs = [space.realize(states, data.timing.scheme == "euler") for space in spaces]
    lags = -np.diag(0.5 ** np.arange(1.0, states + 1))
    return [*pairs, (lags, 1 + np.eye(data.outputs, states))]


def _affine(by_state: Array, drive: Array) -> Layer:
    linear = np.hstack([by_state, drive])
    return Layer(linear, np.empty((0, linear.shape[1])), np.empty((len(linear), 0)))


def _driven(problem: Problem, a: Array, c: Array) -> tuple[float, Point]:
    """Complete (A, C) by the terms that enter the free run linearly, and give its cost."""
    drives = [np.zeros((len(matrix), problem.network.inputs + 1)) for matrix in (a, c)]
    weights = layer_weights(_affine(a, drives[0]), _affine(c, drives[1]))
    free = layer_weights(_affine(0 * a, drives[0] + 1), _affine(0 * c, drives[1] + 1)) > 0
    starts = np.zeros((len(problem.segments), len(a)))
    nested = Nested(replace(problem, free=free), Point(weights, starts))
    outcome = nested.minimize(nested.x0, max_iter=1, damping=1e-6)
    return outcome.cost, nested.point(outcome.x)


def _whitened(problem: Problem, point: Point, integrating: bool) -> tuple[Point, list[Array]]:
    """The same model in states of zero mean and unit covariance, the first ones the outputs'.

    If ``integrating``, the first state is the slowest mode instead, and its pole moves to zero.
    """
    network, n = problem.network, problem.network.states
    nested = Nested(problem, point)
    run = nested.replay(nested.x0).states
    x = np.vstack(run)
    mean = x.mean(axis=0)
    variances, axes = linalg.eigh((x - mean).T @ (x - mean) / len(x))
    basis = axes * np.sqrt(np.maximum(variances, _FAINTEST * (variances.max() or 1 / _FAINTEST)))
    rate, output = network.split(point.weights)
    matrices = [network.rate.layer(rate).linear.copy(), network.output.layer(output).linear.copy()]
    basis = basis @ linalg.svd(matrices[1][:, :n] @ basis)[2].T
    if integrating:
        poles, modes = linalg.eig(linalg.solve(basis, matrices[0][:, :n] @ basis))
        basis = basis @ linalg.qr(modes[:, [np.abs(poles).argmin()]].real)[0]
    inverse = linalg.inv(basis)
    for matrix in matrices:
        matrix[:, -1] += matrix[:, :n] @ mean
        matrix[:, :n] = matrix[:, :n] @ basis
    if integrating:
        matrices[0][:, 0] = 0.0
    layers = [_affine(m[:, :n], m[:, n:]) for m in (inverse @ matrices[0], matrices[1])]
    moved = Point(layer_weights(*layers), (point.starts - mean) @ inverse.T)
    return moved, [(states - mean) @ inverse.T for states in run]

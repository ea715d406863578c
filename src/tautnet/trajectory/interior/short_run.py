"""The simultaneous formulation for the compiled loop, with the methods of ``Formulation``.

It holds one segment from a given start, with no terms but the errors, the defects and the barrier.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.compiled import inlined
from tautnet.compiled.boxes import Box, address, boxed, call_at, method
from tautnet.compiled.dense import assign, magnitude, zeros
from tautnet.compiled.lanes import short_loops
from tautnet.compiled.rows import padded
from tautnet.trajectory.interior.formulation import Primal
from tautnet.trajectory.stepping import PackedRun, run_scored
from tautnet.trajectory.sweeps.elimination import Terms, eliminate, measure


class ShortRun(NamedTuple):
    """The three runs share their weights and states, which each method overwrites."""

    with_weights: PackedRun
    states_only: PackedRun
    explicit: PackedRun
    free: Indices  # the weights that are x
    columns: Indices  # theirs in a sweep's z
    l1: Array  # (size,)
    kernels: Indices  # the addresses of ``measure``, ``eliminate`` and ``run_scored``


_KERNELS: list[int] = []


def short_run(
    runs: Sequence[PackedRun], free: Indices, columns: Indices, l1: Array
) -> Box[ShortRun]:
    """The box of these fields."""
    if not _KERNELS:
        run, vector, matrix = runs[0], runs[0].weights, runs[0].states
        sweep = Terms(0.0), 0, 0, matrix, matrix, vector, matrix, matrix
        _KERNELS[:] = (
            address(measure, run, 0, 0),
            address(eliminate, run, *sweep),
            address(run_scored, run, matrix),
        )
    return boxed(ShortRun(runs[0], runs[1], runs[2], free, columns, l1, np.array(_KERNELS)))


@inlined
def _load(box: Box[ShortRun], x: Array, states: Array) -> None:
    short_loops()
    weights, free = box.value.explicit.weights, box.value.free
    for i in range(len(x)):
        weights[free[i]] = x[i]
    assign(box.value.explicit.states, states)


@method
def evaluate(box: Box[ShortRun], x: Array, states: Array, more: float) -> Primal:
    _load(box, x, states)
    whole = box.value.states_only, np.int64(0), len(states)
    misfit, roughness, squares, largest = call_at(box.value.kernels[0], measure, whole)
    return Primal(x, states, misfit, roughness, math.sqrt(squares / states.size), largest, more)


@inlined
def _sweep(box: Box[ShortRun], variance: float, gram: Array, moves: Array) -> None:
    run = box.value.with_weights if len(gram) else box.value.states_only
    (points, n), none = run.states.shape, gram[:0]
    carried, costates = zeros(n, padded(n + max(len(gram), 1))), zeros(len(moves) + 1, n)
    leaving = costates[: max(len(moves) - 1, 0)]
    whole = (
        run,
        Terms(variance, none, none),
        np.int64(0),
        points,
        carried,
        gram,
        costates[len(moves)],
        moves,
        leaving,
    )
    call_at(box.value.kernels[1], eliminate, whole)


@method
def model(box: Box[ShortRun], at: Primal, variance: float) -> tuple[Array, Array, float]:
    short_loops()
    _load(box, at.x, at.states)
    columns, size = box.value.columns, len(at.x)
    width = 1 + box.value.with_weights.rate_width + box.value.with_weights.output_width
    gram, matrix, gradient = zeros(width, width), np.empty((size, size)), np.empty(size)
    _sweep(box, variance, gram, gram[:0])
    for i in range(size):
        gradient[i] = 2 * gram[0, columns[i]]
        for j in range(size):
            matrix[i, j] = 2 * gram[columns[i], columns[j]]
    return matrix, gradient, max(at.objective + at.roughness / variance - gram[0, 0], 0.0)


@method
def settle(box: Box[ShortRun], x: Array, at: Primal, variance: float) -> tuple[Array, float]:
    _load(box, x, at.states)
    moves = np.empty(at.states.shape)
    _sweep(box, variance, moves[:0], moves)
    return moves, at.more


@method
def replayed(box: Box[ShortRun], at: Primal) -> float:
    _load(box, at.x, at.states)
    run = box.value.explicit
    total: float = call_at(box.value.kernels[2], run_scored, (run, np.empty(run.targets.shape)))
    total += magnitude(box.value.l1, run.weights)
    return total if total < math.inf else math.inf

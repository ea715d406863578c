"""The kernels that eliminate the states from a Newton step. ``bordered`` derives them.

A sweep carries ``[P | S]`` from grid point to grid point. Its columns are P's n, then one for the
constant, n for the piece's first state, and the leading weights of the rate and of the output.
"""

import math
from typing import NamedTuple

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.compiled import inlined, kernel, row_routine
from tautnet.compiled.boxes import Box
from tautnet.compiled.rows import add_row, set_row
from tautnet.networks.maps import SCRATCH, VALUE, call
from tautnet.trajectory.problem import squared_error
from tautnet.trajectory.sensitivities import PackedRun, linearize_run
from tautnet.trajectory.stepping import Batch, reach

# A batch's outputs, their Jacobians, and the first column and number of the weights carried.
Outputs = tuple[Array, Array, Array, int, int]


class Terms(NamedTuple):
    """What a segment's Newton step minimises besides its squared errors.

    A step of length h with defect c costs ``|c|^2 / (h variance)``, and moving a state by d costs
    ``stiffness (d + offset)^2``. Arrays without rows stand for zeros.
    """

    variance: float
    stiffness: Array  # (M, n)
    offset: Array  # (M, n)


class Sweep(NamedTuple):
    """A sweep's arrays. It is recorded for ``substitute`` if the last three fields have rows."""

    carried: Array  # (n, width): [P | S]
    spare: Array  # (n, width)
    rows: Array  # (count, width): the rows of Z
    directions: Array  # (count, n): each row's derivative by its own state
    transitions: Array  # (1 or 2, points, n, n): A, and (I - E)^-1 for an implicit scheme
    filtered: Array  # (points n, width): [P | S] after each point's rows
    ends: Indices  # (points + 1,): how many rows precede each point


class Workspace(NamedTuple):
    """What one thread needs for sweeps of one width."""

    rate: Indices  # the maps' shapes, without the weights that the sweep does not carry
    output: Indices
    output_width: int  # how many of the output's weights it carries
    batch: Batch
    sweep: Sweep


@inlined
def _unpack(
    template: Box[PackedRun], weights: Array, states: Array, workspace: Workspace
) -> PackedRun:
    """A segment's run at these weights and states."""
    given = template.value
    size = len(given.rate_weights)
    return PackedRun(
        workspace.rate, weights[:size], workspace.output, weights[size:], *given[4:-1], states
    )


@row_routine
def _transform(carried: Array, spare: Array, matrices: Array, k: int) -> None:
    """S becomes A S and P becomes A P A', for A = ``matrices[k]``."""
    n = len(carried)
    for i in range(n):
        set_row(spare, i, matrices[k, i, 0], carried, 0)
        for j in range(1, n):
            add_row(spare, i, matrices[k, i, j], carried, j)
    for i in range(n):
        set_row(carried, i, 1.0, spare, i)
        for j in range(i + 1):  # mirrored, as any asymmetry would grow with an unstable A
            total = 0.0
            for q in range(n):
                total += spare[i, q] * matrices[k, j, q]
            carried[i, j] = carried[j, i] = total


@row_routine
def _invert_complement(matrices: Array, k: int) -> None:
    """Replace E = ``matrices[k]`` by (I - E)^-1. E is small, so pivots need no search."""
    n = matrices.shape[1]
    for i in range(n):
        for j in range(n):
            matrices[k, i, j] = (i == j) - matrices[k, i, j]
    for q in range(n):
        scale, matrices[k, q, q] = 1.0 / matrices[k, q, q], 1.0
        for j in range(n):
            matrices[k, q, j] *= scale
        for i in range(n):
            if i != q:
                factor, matrices[k, i, q] = matrices[k, i, q], 0.0
                for j in range(n):
                    matrices[k, i, j] -= factor * matrices[k, q, j]


@row_routine
def _absorb(carried: Array, rows: Array, directions: Array, row: int) -> None:
    """Minimise over the state a square whose direction c and ``c'[P | S]`` stand in this row."""
    n = len(carried)
    variance = 1.0
    for i in range(n):
        variance += rows[row, i] * directions[row, i]
    scale = 1.0 / math.sqrt(variance)
    for i in range(n):
        add_row(carried, i, -rows[row, i] / variance, rows, row)
        directions[row, i] *= scale
    set_row(rows, row, scale, rows, row)


@row_routine
def _absorb_errors(
    run: PackedRun, at: int, outputs: Outputs, k: int, sweep: Sweep, row: int
) -> int:
    """Absorb a grid point's squared errors, from entry k of its batch. Returns the next row."""
    carried, rows, directions, n = sweep.carried, sweep.rows, sweep.directions, len(sweep.carried)
    y, by_state, by_weights, first_column, width = outputs
    for r in range(y.shape[1]):
        emphasis = run.emphasis[at, r]
        if emphasis != 0.0:
            for i in range(n):
                directions[row, i] = emphasis * by_state[k, r, i]
            set_row(rows, row, directions[row, 0], carried, 0)
            for i in range(1, n):
                add_row(rows, row, directions[row, i], carried, i)
            rows[row, n] += emphasis * (y[k, r] - run.targets[at, r])
            for p in range(width):
                rows[row, first_column + p] += emphasis * by_weights[k, r, p]
            _absorb(carried, rows, directions, row)
            row += 1
    return row


@row_routine
def _absorb_penalties(terms: Terms, at: int, sweep: Sweep, row: int) -> int:
    """Absorb the squares on a grid point's own states. Returns the next row."""
    carried, rows, directions, n = sweep.carried, sweep.rows, sweep.directions, len(sweep.carried)
    for r in range(n if len(terms.stiffness) else 0):
        if terms.stiffness[at, r] != 0.0:
            factor = math.sqrt(terms.stiffness[at, r])
            for i in range(n):
                directions[row, i] = factor * (i == r)
            set_row(rows, row, factor, carried, r)
            rows[row, n] += factor * terms.offset[at, r]
            _absorb(carried, rows, directions, row)
            row += 1
    return row


@row_routine
def _cross_step(
    run: PackedRun, variance: float, at: int, batch: Batch, k: int, sweep: Sweep
) -> None:
    """Carry ``[P | S]`` over the step that leaves a grid point, from entry k of its batch."""
    carried, n = sweep.carried, len(sweep.carried)
    _transform(carried, sweep.spare, batch.by_start, k)
    for i in range(n):
        carried[i, i] += run.steps[at] * variance
        carried[i, n] += batch.reached[k, i] - run.states[at + 1, i]
        for p in range(batch.by_weights.shape[2]):
            carried[i, 2 * n + 1 + p] += batch.by_weights[k, i, p]
    if len(sweep.transitions) > 1:
        _invert_complement(batch.by_end, k)
        _transform(carried, sweep.spare, batch.by_end, k)


@kernel
def eliminate(
    template: Box[PackedRun],
    weights: Array,
    states: Array,
    terms: Terms,
    first: int,
    last: int,
    workspace: Box[Workspace],
) -> int:
    """Carry a sweep over grid points ``first`` to ``last``. Returns the number of rows written."""
    run = _unpack(template, weights, states, workspace.value)
    _, _, output_width, batch, sweep = workspace.value
    carried, _, _, _, transitions, filtered, ends = sweep
    n = len(carried)
    row = first - first  # not the literal 0, for which the routines would compile again
    for begin in range(first, last, len(batch.reached)):
        count = min(len(batch.reached), last - begin)
        y, by_state, by_weights = linearize_run(run, begin, count, batch)
        outputs = (y, by_state, by_weights, 2 * n + 1 + batch.by_weights.shape[2], output_width)
        for k in range(count):
            at = begin + k
            row = _absorb_errors(run, at, outputs, k, sweep, row)
            row = _absorb_penalties(terms, at, sweep, row)
            if len(filtered):
                ends[at - first + 1] = row
                for i in range(n):
                    set_row(filtered, (at - first) * n + i, 1.0, carried, i)
            if at < len(run.steps):
                _cross_step(run, terms.variance, at, batch, k, sweep)
        for stage in range(len(transitions) if len(filtered) else 0):
            source = (batch.by_end if stage else batch.by_start).reshape(-1)
            kept = transitions[stage, begin - first :].reshape(-1)
            for j in range(count * n * n):
                kept[j] = source[j]
    return row


@kernel
def substitute(workspace: Box[Workspace], costate: Array, moves: Array, costates: Array) -> None:
    """Follow a recorded sweep backwards, writing each state's move and each leaving step's costate.

    ``costate`` is half the gradient of all later terms by the last state that the sweep reached.
    """
    _, _, rows, directions, transitions, filtered, ends = workspace.value.sweep
    n = len(costate)
    now, later = costate.copy(), np.empty(n)
    for k in range(len(moves) - 1, -1, -1):
        for stage in range(len(transitions) - 1 if k < len(costates) else -1, -1, -1):
            for i in range(n):
                costates[k, i] = later[i] = now[i]
                now[i] = 0.0
            for i in range(n):
                for j in range(n):
                    now[j] += transitions[stage, k, i, j] * later[i]
        for i in range(n):
            total = filtered[k * n + i, n]
            for j in range(n):
                total -= filtered[k * n + i, j] * now[j]
            moves[k, i] = total
        for row in range(ends[k + 1] - 1, ends[k] - 1, -1):
            total = rows[row, n]
            for i in range(n):
                total -= rows[row, i] * now[i]
            for i in range(n):
                now[i] += total * directions[row, i]


@kernel
def measure(
    template: Box[PackedRun],
    weights: Array,
    states: Array,
    first: int,
    last: int,
    workspace: Box[Workspace],
) -> tuple[float, float, float, float]:
    """Sum the squared errors, the defects' ``|c|^2 / h`` and ``|c|^2``, and find the largest."""
    run, batch = _unpack(template, weights, states, workspace.value), workspace.value.batch
    steps, reached, output = run.steps, batch.reached, run.output
    n, emphasis, targets = states.shape[1], run.emphasis, run.targets
    y, scratch = (
        np.empty((len(reached), targets.shape[1])),
        np.empty(len(reached) * output[SCRATCH]),
    )
    misfit = roughness = squares = largest = 0.0
    for begin in range(first, last, len(reached)):
        count = min(len(reached), last - begin)
        leaving = min(count, len(steps) - begin)
        reach(run.rate, run.rate_weights, run.table, steps, run.stage_inputs, states, begin,
              leaving, batch, np.int64(VALUE))  # fmt: skip
        x, u = states[begin:], run.inputs[begin:]
        call(output[VALUE], output, run.output_weights, count, x, u, y, y, y, scratch)
        misfit += squared_error(y[:count], targets[begin:], emphasis[begin:])
        for k in range(leaving):
            total = 0.0
            for i in range(n):
                defect = states[begin + k + 1, i] - reached[k, i]
                total += defect * defect
                largest = max(largest, abs(defect))
            squares += total
            roughness += total / steps[begin + k]
    return misfit, roughness, squares, largest

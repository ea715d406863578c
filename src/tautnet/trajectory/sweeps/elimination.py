"""The kernels that eliminate the states from a Newton step. ``sweeper`` derives them.

A sweep carries ``[P | S]`` from grid point to grid point. Its columns are P's n, one for the
constant, the leading weights of the rate and of the output, and any for the piece's first state.
"""

import math
from typing import NamedTuple

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.compiled import kernel, routine, row_routine
from tautnet.compiled.dense import add_squares
from tautnet.compiled.lanes import Pointer, at, entries_of, short_loops
from tautnet.compiled.rows import add_row, set_row, set_sum
from tautnet.networks.maps import JACOBIANS, SIZE, VALUE
from tautnet.trajectory.stepping import PackedRun, squared_error
from tautnet.trajectory.sweeps.batches import Batch, chain, new_batch, reach

# Dependence on a first state decays without end, and denormal arithmetic is slow.
_NEGLIGIBLE = 1e-100
# Z goes to BLAS in blocks of so many numbers, which stay in cache, or else of so many rows.
_NUMBERS, _LEAST_ROWS = 32768, 256


class Terms(NamedTuple):
    """What a segment's Newton step minimises besides its squared errors.

    A step of length h with defect c costs ``|c|^2 / (h variance)``, and moving a state by d costs
    ``stiffness (d + offset)^2``. Arrays without rows stand for zeros. A variance of zero says that
    the states are a free run.
    """

    variance: float
    stiffness: Array = np.empty((0, 0))  # (M, n)
    offset: Array = np.empty((0, 0))


class _Sweep(NamedTuple):
    """Pointers into ``memory``. The last two are filled only in a sweep that is recorded."""

    memory: Array
    ends: Indices  # (points + 1,): how many rows precede each recorded point
    n: int
    width: int
    carried: Pointer  # (n, width): [P | S]
    rows: Pointer  # (count, width): the rows of Z
    spare: Pointer  # (n, width)
    directions: Pointer  # (count, n): each row's derivative by its own state
    filtered: Pointer  # (points, n, width): [P | S] after each point's rows
    transitions: Pointer  # (points, 1 or 2, n, n): A, and (I - E)^-1 for an implicit scheme


@routine
def _transform(sweep: _Sweep, matrix: Pointer, covariance: bool) -> None:
    """S becomes A S and P becomes A P A'."""
    short_loops()
    n, width, carried, spare = sweep.n, sweep.width, sweep.carried, sweep.spare
    for i in range(n):
        set_sum(at(spare, i * width), width, at(matrix, i * n), carried, n, width)
    set_row(carried, n * width, 1.0, spare)
    for i in range(n if covariance else 0):
        for j in range(i + 1):  # mirrored, as any asymmetry would grow with an unstable A
            total = 0.0
            for q in range(n):
                total += spare[i * width + q] * matrix[j * n + q]
            carried[i * width + j] = carried[j * width + i] = total


@routine
def _invert_complement(matrix: Pointer, n: int) -> None:
    """Replace E by (I - E)^-1. E is small, so pivots need no search."""
    short_loops()
    set_row(matrix, n * n, -1.0, matrix)
    for i in range(n):
        matrix[i * n + i] += 1.0
    for q in range(n):
        pivot = at(matrix, q * n)
        scale, pivot[q] = 1.0 / pivot[q], 1.0
        for j in range(n):
            pivot[j] *= scale
        for i in range(n):
            if i != q:
                factor, matrix[i * n + q] = matrix[i * n + q], 0.0
                for j in range(n):
                    matrix[i * n + j] -= factor * pivot[j]


@routine
def _absorb(
    sweep: _Sweep, index: int, constant: float, more: int, by_more: Pointer, count: int
) -> None:
    """Minimise over the state the square of ``direction' dx + constant + by_more' dw``.

    The direction stands at this index, and the ``count`` entries of dw from column ``more``.
    """
    short_loops()
    n, width = sweep.n, sweep.width
    row, direction = at(sweep.rows, index * width), at(sweep.directions, index * n)
    set_sum(row, width, direction, sweep.carried, n, width)
    row[n] += constant
    add_row(at(row, more), count, 1.0, by_more)
    variance = 1.0
    for i in range(n):
        variance += row[i] * direction[i]
    scale = 1.0 / math.sqrt(variance)
    set_row(row, width, scale, row)
    for i in range(n):
        direction[i] *= scale
        if row[i]:
            add_row(at(sweep.carried, i * width), width, -row[i], row)


@row_routine
def _absorb_point(
    run: PackedRun, terms: Terms, point: int, batch: Batch, k: int, sweep: _Sweep, row: int
) -> int:
    """Absorb a grid point's squares, from entry k of its batch. Returns the next row."""
    short_loops()
    n, q = sweep.n, run.targets.shape[1]
    for r in range(q):
        weighting, own = entries_of(run.weighting)[point * q + r], k * q + r
        if weighting != 0.0:
            error = batch.y[own] - entries_of(run.targets)[point * q + r]
            by_weights = at(batch.y_by_weights, own * run.output[SIZE])
            set_row(by_weights, run.output_width, weighting, by_weights)
            set_row(at(sweep.directions, row * n), n, weighting, at(batch.y_by_state, own * n))
            _absorb(
                sweep, row, weighting * error, n + 1 + run.rate_width, by_weights, run.output_width
            )
            row += 1
    for r in range(n if len(terms.stiffness) else 0):
        factor = math.sqrt(entries_of(terms.stiffness)[point * n + r])
        if factor != 0.0:
            for i in range(n):
                sweep.directions[row * n + i] = factor * (i == r)
            _absorb(
                sweep, row, factor * entries_of(terms.offset)[point * n + r], n, sweep.spare, n - n
            )
            row += 1
    return row


@row_routine
def _substitute(sweep: _Sweep, stages: int, now: Pointer, moves: Array, costates: Array) -> None:
    """Follow a recorded sweep backwards, writing each state's move and each step's costate."""
    short_loops()
    n, width, later = sweep.n, sweep.width, sweep.spare
    ends = entries_of(sweep.ends)
    for k in range(len(moves) - 1, -1, -1):
        for stage in range(stages - 1 if k < len(costates) else -1, -1, -1):
            for i in range(n):
                entries_of(costates)[k * n + i] = later[i] = now[i]
            set_sum(now, n, later, at(sweep.transitions, (k * stages + stage) * n * n), n, n)
        for i in range(n):
            entries_of(moves)[k * n + i] = _given(at(sweep.filtered, (k * n + i) * width), now, n)
        for row in range(ends[k + 1] - 1, ends[k] - 1, -1):
            residual = _given(at(sweep.rows, row * width), now, n)
            add_row(now, n, residual, at(sweep.directions, row * n))


@row_routine
def _given(row: Pointer, costate: Pointer, n: int) -> float:
    """A row of ``[P | S]`` or of Z, at ``z = 1`` and with the later terms' pull."""
    short_loops()
    total: float = row[n]
    for i in range(n):
        total -= row[i] * costate[i]
    return total


@kernel
def eliminate(
    run: PackedRun,
    terms: Terms,
    first: int,
    last: int,
    carried: Array,
    gram: Array,
    costate: Array,
    moves: Array,
    costates: Array,
) -> None:
    """Carry ``[P | S]`` over grid points ``first`` to ``last``. Add ``Z'Z`` to ``gram``.

    Or, if ``moves`` has rows, the sweep returns to fill it and ``costates``, from ``costate``:
    half the gradient of all later terms by the last state reached. That too is overwritten.
    """
    short_loops()
    (n, width), points, batch = carried.shape, len(moves), new_batch(run)
    stages, block = 1 + run.implicit, max(_NUMBERS // width, _LEAST_ROWS)
    each = run.targets.shape[1] + n * min(len(terms.offset), 1)
    rows = min((last - first) * each, points * each or block + batch.capacity * each)
    spare = rows * width
    directions = spare + n * width
    filtered = directions + rows * n
    transitions = filtered + points * n * width
    memory, ends = np.empty(transitions + points * stages * n * n), np.empty(points + 1, np.int64)
    m, c = entries_of(memory), entries_of(carried)
    parts = at(m, spare), at(m, directions), at(m, filtered), at(m, transitions)
    sweep = _Sweep(memory, ends, n, width, c, m, *parts)
    row = ends[0] = first - first  # not the literal 0, for which the routines would compile again
    for begin in range(first, last, batch.capacity):
        count = min(batch.capacity, last - begin)
        reach(run, begin, count, batch, np.int64(JACOBIANS))
        chain(run, begin, count, batch)
        for k in range(count):
            point, kept = begin + k, begin + k - first
            row = _absorb_point(run, terms, point, batch, k, sweep, row)
            if points:
                ends[kept + 1] = row
                set_row(at(sweep.filtered, kept * n * width), n * width, 1.0, c)
            for stage in range(stages if point < len(run.steps) else 0):
                matrix = at(batch.by_end if stage else batch.by_start, k * n * n)
                if stage:
                    _invert_complement(matrix, n)
                _transform(sweep, matrix, terms.variance > 0.0)
                if points:
                    set_row(
                        at(sweep.transitions, (kept * stages + stage) * n * n), n * n, 1.0, matrix
                    )
                for i in range(0 if stage else n):
                    own, end = at(c, i * width), entries_of(run.states)[(point + 1) * n + i]
                    by_weights = at(batch.by_weights, (k * n + i) * run.rate_width)
                    add_row(at(own, n + 1), run.rate_width, 1.0, by_weights)
                    if terms.variance:
                        own[i] += entries_of(run.steps)[point] * terms.variance
                        own[n] += batch.reached[k * n + i] - end
        if not points and (row >= block or begin + count == last):
            add_squares(gram, at(sweep.rows, n), row, width)
            row -= row
        for j in range(n * width):
            c[j] = 0.0 if abs(c[j]) < _NEGLIGIBLE else c[j]
    _substitute(sweep, stages, entries_of(costate), moves, costates)


@kernel
def measure(run: PackedRun, first: int, last: int) -> tuple[float, float, float, float]:
    """Sum the squared errors, the defects' ``|c|^2 / h`` and ``|c|^2``, and find the largest."""
    short_loops()
    batch, n, q = new_batch(run), run.states.shape[1], run.targets.shape[1]
    misfit = roughness = squares = largest = 0.0
    for begin in range(first, last, batch.capacity):
        count = min(batch.capacity, last - begin)
        blank = reach(run, begin, count, batch, np.int64(VALUE)) * q
        targets, weighting = entries_of(run.targets), entries_of(run.weighting)
        seen = begin * q + blank
        misfit += squared_error(
            at(batch.y, blank), at(targets, seen), at(weighting, seen), count * q - blank
        )
        for k in range(min(count, len(run.steps) - begin)):
            total, end = 0.0, at(entries_of(run.states), (begin + k + 1) * n)
            for i in range(n):
                defect = end[i] - batch.reached[k * n + i]
                total += defect * defect
                largest = max(largest, abs(defect))
            squares += total
            roughness += total / run.steps[begin + k]
    return misfit, roughness, squares, largest

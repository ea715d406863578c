"""An integrator with error control, for equations that may be stiff.

A step is taken in more and more parts, and the results are extrapolated to parts of length zero.
Those are 2, 4, 6, ... midpoint steps (Gragg, Bulirsch and Stoer), or where the equations are stiff
1, 2, 3, ... linearly implicit Euler steps (Deuflhard), which need only a rough Jacobian.

Points that lie close together all take the steps that suit the first. Their differences are then
those of one smooth function, and give derivatives (Bock's internal numerical differentiation).
"""

import math
from typing import NamedTuple

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.compiled import kernel, routine
from tautnet.compiled.lanes import (
    LANES,
    Pointer,
    aligned,
    at,
    entries_of,
    lanes_of,
    less,
    numbers_of,
    short_loops,
    where,
)
from tautnet.equations.tape import MEMORY, RESULT, forward

# The rows of the table, for midpoint steps and for implicit ones: the least that is believed, the
# one that steps are sized for, and the last.
_LEAST, _USUAL, _LAST = (2, 3), (4, 5), (6, 8)
_MOST = max(_LAST)
# A step is implicit if it is this many times as long as the fastest decay.
_STIFF = 4.0
# A state's error counts beside its size, or these parts of its own peak and of the highest peak.
_OF_PEAK, _OF_HIGHEST = 1e-6, 1e-10
# A run is given up after so many steps, and so many more for each row.
_STEPS, _STEPS_PER_ROW = 10_000, 20


class Course(NamedTuple):
    """Equations on some runs. Each tape takes the states and then the signals.

    Attributes:
        start: The first states, from what the caller gives for them.
        rate: The states' rates.
        read: What to keep of a row, and as its last entries the states just after that row.
        after: Where those begin in its result.
        edges: (runs + 1,) each run's first row.
        rows: (1 or groups, rows, 1 + 2 signals, lanes) the time to the next row, the signals, and
            how much they change on the way there.
        bounds: (2, states) which each step ends within.
        controlled: How many first states count in the error. With none, Euler steps join the rows.
        shortest: A step of this length is taken whatever its error.
    """

    start: Indices
    rate: Indices
    read: Indices
    after: int
    edges: Indices
    rows: Array
    bounds: Array
    controlled: int
    shortest: float


class _Room(NamedTuple):
    """The sizes, the rate's tape, and space to work in."""

    n: int
    m: int
    rate: Pointer
    memory: Pointer
    slope: Pointer  # at the step's start
    point: Pointer
    move: Pointer
    table: Pointer  # (orders, n) the latest row of extrapolated moves
    jacobian: Pointer
    inverses: Pointer  # (orders, n, n)
    peaks: Pointer


def integrate(
    course: Course, weights: Array, starts: Array, kept: int, tolerance: float
) -> tuple[Array, float]:
    """(groups, rows, kept, lanes) what is read, and the fastest decay that limited a step.

    ``weights`` is (groups, 1 or runs, size, lanes), and ``starts`` (groups, runs, states, lanes),
    which is overwritten. From where a run diverges or is given up, its states are NaN.
    """
    n, tapes = starts.shape[2], (course.start, course.rate, course.read)
    results = aligned(len(weights), course.rows.shape[1], kept)
    vectors = aligned((3 + _MOST) * n + max(int(tape[MEMORY]) for tape in tapes))
    numbers = np.zeros((1 + _MOST) * n * n + n)
    return results, _runs(course, weights, starts, results, vectors, numbers, tolerance)


@routine
def _apply(c: _Room, tape: Pointer, w: Pointer, x: Pointer, row: Pointer, done: float) -> Pointer:
    """A tape's result, when this part of the way to the next row is done."""
    short_loops()
    for i in range(c.n):
        c.memory[i] = x[i]
    for i in range(c.m):
        c.memory[c.n + i] = row[1 + i] + done * row[1 + c.m + i]
    forward(tape, w, c.memory)
    return at(c.memory, tape[RESULT])


@routine
def _copy(target: Pointer, source: Pointer, count: int) -> None:
    short_loops()
    for i in range(count):
        target[i] = source[i]


@routine
def _extend(
    c: _Room, w: Pointer, x: Pointer, row: Pointer, done: float, part: float, j: int, implicit: bool
) -> None:
    """Add the j-th row to the table of moves, by Aitken and Neville's scheme."""
    short_loops()
    n, count, inverse = c.n, j if implicit else 2 * j, at(c.inverses, (j - 1) * c.n * c.n)
    h, earlier = row[0] * (part / count), at(c.table, (j - 1) * n)
    for i in range(n):
        c.move[i] = 0.0
    for k in range(count + (not implicit)):
        slope = _apply(c, c.rate, w, c.point, row, done + part * k / count) if k else c.slope
        for i in range(n):
            total, move = 0.0 if implicit else slope[i], c.move[i]
            for other in range(n if implicit else 0):
                total += inverse[i * n + other] * slope[other]
            if k == count:  # Gragg's last step, without which a kink near either end is missed
                c.move[i] = 0.5 * (earlier[i] + move + h * total)
            elif k and not implicit:
                c.move[i] = earlier[i] + 2.0 * h * total
            else:
                c.move[i] = move + h * total
            earlier[i], c.point[i] = move, x[i] + c.move[i]
    for i in range(n):
        move = c.move[i]
        for k in range(1, j):
            ratio = j / (j - k)
            before, c.table[(k - 1) * n + i] = c.table[(k - 1) * n + i], move
            move += (move - before) * (1.0 / ((ratio if implicit else ratio * ratio) - 1.0))
        earlier[i] = move


@routine
def _invert(jacobian: Pointer, h: float, a: Pointer, n: int) -> None:
    """a becomes the inverse of ``I - h J``, by Gauss and Jordan.

    It needs no pivoting: a poor inverse only makes the step fail its error test.
    """
    short_loops()
    for i in range(n * n):
        a[i] = (i % (n + 1) == 0) - h * jacobian[i]
    for k in range(n):
        pivot, a[k * n + k] = 1.0 / a[k * n + k], 1.0
        for j in range(n):
            a[k * n + j] *= pivot
        for i in range(n):
            factor = a[i * n + k]
            if i != k and factor != 0.0:
                a[i * n + k] = 0.0
                for j in range(n):
                    a[i * n + j] -= factor * a[k * n + j]


@routine
def _differentiate(c: _Room, w: Pointer, x: Pointer, row: Pointer, done: float) -> float:
    """Fill the Jacobian by differences, a column in each lane. Return its fastest own decay."""
    short_loops()
    n, fastest, point, slope = c.n, 0.0, numbers_of(c.point), numbers_of(c.slope)
    for first in range(0, n, LANES):
        _copy(c.point, x, n)
        for lane in range(min(LANES, n - first)):
            j = first + lane
            point[j * LANES + lane] += 1e-7 * (abs(point[j * LANES + lane]) + c.peaks[j]) + 1e-30
        moved = numbers_of(_apply(c, c.rate, w, c.point, row, done))
        for lane in range(min(LANES, n - first)):
            j = first + lane
            nudge = point[j * LANES + lane] - numbers_of(x)[j * LANES + lane]
            for i in range(n):
                entry = (moved[i * LANES + lane] - slope[i * LANES + lane]) / nudge
                c.jacobian[i * n + j] = entry if math.isfinite(entry) else 0.0
            fastest = max(fastest, -c.jacobian[j * n + j])
    return fastest


@routine
def _error(c: _Room, x: Pointer, j: int, controlled: int) -> float:
    """The first lane's largest relative gap between the orders j and j - 1."""
    short_loops()
    state, highest, worst = numbers_of(x), 1e-300, 0.0
    move, lower = numbers_of(at(c.table, (j - 1) * c.n)), numbers_of(at(c.table, (j - 2) * c.n))
    for i in range(controlled):
        highest = max(highest, c.peaks[i], abs(move[i * LANES]))
    for i in range(controlled):
        k = i * LANES
        size = max(abs(state[k]), abs(state[k] + move[k]))
        gap = abs(move[k] - lower[k]) / (size + _OF_PEAK * c.peaks[i] + _OF_HIGHEST * highest)
        worst = max(worst, gap if math.isfinite(gap) else np.inf)
    return worst


@kernel
def _runs(
    course: Course,
    weights: Array,
    starts: Array,
    results: Array,
    vectors: Array,
    numbers: Array,
    tolerance: float,
) -> float:
    short_loops()
    groups, runs, n = starts.shape[:3]
    (_, rows, kept, _), width, size = results.shape, course.rows.shape[2], weights.shape[2]
    v, z = lanes_of(vectors), entries_of(numbers)
    c = _Room(
        n, width // 2, entries_of(course.rate), at(v, (3 + _MOST) * n), v, at(v, n), at(v, 2 * n),
        at(v, 3 * n), z, at(z, n * n), at(z, (1 + _MOST) * n * n),
    )  # fmt: skip
    # From one group's weights, states and rows to the next's.
    by_w, by_x = weights.shape[1] * size, runs * n
    by_row, fastest = rows * width * (len(course.rows) > 1), 0.0
    for run in range(runs):
        first, last = course.edges[run], course.edges[run + 1]
        w = at(lanes_of(weights), run * size * (weights.shape[1] > 1))
        x = at(lanes_of(starts), run * n)
        h, careful, left = np.inf, False, _STEPS + _STEPS_PER_ROW * (last - first)
        for i in range(n):
            c.peaks[i] = 0.0
        for t in range(first, last):
            row = at(lanes_of(course.rows), t * width)
            for g in range(groups):
                own, state, signals = at(w, g * by_w), at(x, g * by_x), at(row, g * by_row)
                if t == first:
                    _copy(state, _apply(c, entries_of(course.start), own, state, signals, 0.0), n)
                for i in range(n if left <= 0 else 0):
                    state[i] = np.nan
                read = _apply(c, entries_of(course.read), own, state, signals, 0.0)
                _copy(at(lanes_of(results), (g * rows + t) * kept), read, kept)
                _copy(state, at(read, course.after), n)
            span, done = numbers_of(row)[0], 1.0 * (t + 1 == last)
            while done < 1.0 and left > 0:
                count = max(np.ceil((1.0 - done) * span / h - 0.1), 1.0)
                part, left, implicit = (1.0 - done) / count, left - 1, False
                for i in range(n):
                    c.peaks[i] = max(c.peaks[i], abs(numbers_of(x)[i * LANES]))
                _copy(c.slope, _apply(c, c.rate, w, x, row, done), n)
                if careful:
                    decay = _differentiate(c, w, x, row, done)
                    fastest, implicit = max(fastest, decay), decay * part * span > _STIFF
                if not course.controlled:
                    implicit = True  # and with a Jacobian of zero, one plain Euler step
                order, before, ideal, kind = 0, np.inf, h, int(implicit)
                for j in range(1, _LAST[kind] + 1):
                    if implicit:
                        _invert(c.jacobian, part * span / j, at(c.inverses, (j - 1) * n * n), n)
                    _extend(c, w, x, row, done, part, j, implicit)
                    if j < _LEAST[kind] and course.controlled:
                        continue
                    error = _error(c, x, j, course.controlled) / tolerance
                    if part * span <= course.shortest and error < np.inf:
                        error = min(error, 1.0)
                    if j <= _USUAL[kind]:
                        ideal = (
                            part
                            * span
                            * min(
                                max(0.8 * error ** (-1 / (j if implicit else 2 * j - 1)), 0.3), 4.0
                            )
                        )
                    if error <= 1.0 or not error < before:
                        order = j * (error <= 1.0)
                        break
                    before = error
                if not order:
                    h, careful, left = (
                        part * span / 4,
                        True,
                        left * (done + part / 4 > done + 1e-18),
                    )
                    continue
                for g in range(groups):
                    own, state, signals = at(w, g * by_w), at(x, g * by_x), at(row, g * by_row)
                    if g:
                        _copy(c.slope, _apply(c, c.rate, own, state, signals, done), n)
                        for j in range(1, order + 1):
                            _extend(c, own, state, signals, done, part, j, implicit)
                    for i in range(n):
                        reached = state[i] + c.table[(order - 1) * n + i]
                        low, high = course.bounds[0, i], course.bounds[1, i]
                        reached = where(less(reached, low), low, reached)
                        state[i] = where(less(high, reached), high, reached)
                h = max(ideal, 2 * part * span, h) if order < _USUAL[kind] else ideal
                done = done + part if count > 1 else 1.0
    return fastest

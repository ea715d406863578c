"""The extended Kalman filter, for a network in each lane. Forecasts and likelihoods both run it.

Its state is z = [x, v[k], ..., v[k - L + 1]], with the noise model of ``models.noise``. Since
y = g(x, u) + v[k] holds exactly, the outputs are measured one at a time, no matrix is inverted, and
a missing output is skipped. A step of the grid moves x alone. One that ends a sample moves v too::

    z <- [F(x, u), 0] + [share gain; companion] v

With Phi the Jacobian of a step h, J1 and J4 the rate's at the first and last stage, and D the
diffusion, the covariance of x gains::

    h D                                     by Euler
    h/6 (D + 4 M D M' + Phi D Phi')         by rk4, with M = (I + Phi)/2 + h/8 (J4 - Phi J1)
"""

import math
from typing import NamedTuple

from tautnet.arrays import Array, Indices
from tautnet.compiled import kernel, routine, row_routine
from tautnet.compiled.lanes import Number, Pointer, at, lanes_of, less, nonzero, short_loops, where
from tautnet.equations.tape import MEMORY, RESULT, backward
from tautnet.training.algebra import add_product, padded
from tautnet.training.sweeps import (
    Program,
    _Machine,
    _machine,
    _output,
    _pull_output,
    _pull_step,
    _step,
)

# An exact measurement leaves the covariance singular, and rounding would tip it below zero. So each
# is taken as unsure by this part of its prediction's variance, and no variance is zero.
SOFTENING, LEAST_VARIANCE = 1e-12, 1e-30
# No squared error counts for more than this many variances, so a filter that ran away recovers.
MOST_RATIO = 1e6
WILD, LASTING = 1.0, 2.0


class FilterModel(NamedTuple):
    """A network's weights and noise. With n states, p outputs and L lags, z has N = n + p L."""

    weights: Array
    gain: Array  # (n, p)
    autoregression: Array  # (p, p L) the next v from those in z
    shocks: Array  # (p, p) the covariance of what is new in v
    diffusion: Array  # (n, n), or without rows if it is zero
    unlogged_states: Array  # (n, n) what x gains in a sample while inputs before the record act
    unlogged_outputs: Array  # (p,) the variance that those add to each output
    early: Array  # (1,) the grid point from which none does
    prior: Array  # (N + 1, N) z and its covariance, from which a lost filter starts again
    ceiling: Array  # (1,) it is lost once a prediction's square plus its variance is beyond this
    gate: Array  # (p,) a single reading that is more deviations off than this is left out
    memory: Array  # (1,) what each reading leaves of the fading mean that widens the gate


class FilterGrid(NamedTuple):
    """Step k has the program's row 2k, and the next row holds the inputs at that step's end."""

    program: Program
    shares: Array  # (steps,) of the gain; zero in a step that ends no sample
    rows: Indices  # each sample's grid point
    spans: Indices  # (spans, 2) the samples of each unbroken run
    width: int  # ``algebra.padded`` for the states and the outputs
    refresh: int  # a look ahead is linearised again after so many samples


class _Filter(NamedTuple):
    """A model and its room, as pointers."""

    n: int
    p: int
    size: int
    width: int  # n + p, padded
    diffuses: bool
    gain: Pointer
    autoregression: Pointer
    diffusion: Pointer
    sensors: Pointer  # (p, N) the derivative of y by z
    predicted: Pointer  # (2, p) y, and its variance beside that from z
    vectors: Pointer  # (3, N)
    spare: Pointer  # (3, N, width)
    steps: Pointer  # (window, 2, n, n) each step's Phi, and what it gains by diffusion


def room_size(states: int, outputs: int, size: int, window: int) -> int:
    """The room for a filter that looks so many steps of the grid ahead."""
    spare = 3 * size * padded(states + outputs)
    return (2 * outputs + 3) * size + 3 * outputs + spare + 2 * window * states**2


@row_routine
def _dot(a: Pointer, b: Pointer, count: int) -> Number:
    short_loops()
    total = a[0] * b[0]
    for k in range(1, count):
        total += a[k] * b[k]
    return total


@routine
def _quadratic(matrix: Pointer, vector: Pointer, count: int) -> Number:
    short_loops()
    total = vector[0] * _dot(matrix, vector, count)
    for i in range(1, count):
        total += vector[i] * _dot(at(matrix, i * count), vector, count)
    return total


@routine
def _copy(out: Pointer, source: Pointer, count: int) -> None:
    short_loops()
    for k in range(count):
        out[k] = source[k]


@row_routine
def _diffuse(c: _Machine, f: _Filter, h: Number, phi: Pointer, gained: Pointer) -> None:
    """What diffusion adds over the step that has just been taken."""
    short_loops()
    n, area = f.n, f.n * f.n
    for k in range(area):
        gained[k] = f.diffusion[k] * (h if c.stages == 1 else h / 6.0)
    if c.stages == 1:
        return
    first, middle, product = f.spare, at(f.spare, area), at(f.spare, 2 * area)
    for last in range(2):
        memory = at(c.memory, c.output[MEMORY] + last * (c.stages - 1) * c.rate[MEMORY])
        for i in range(n):
            c.pull[c.rate[RESULT] + i] = 1.0
            backward(c.rate, c.w, memory, c.pull, c.by_w)
            for j in range(n):
                if last:
                    bend = c.pull[j] - _dot(at(phi, i * n), at(first, j * n), n)
                    middle[i * n + j] = 0.5 * (phi[i * n + j] + 1.0 * (i == j)) + h * bend / 8.0
                else:
                    first[j * n + i] = c.pull[j]
            for j in range(n + c.m):
                c.pull[j] = 0.0
    for last in range(2):
        by, factor = phi if last else middle, h * ((1.0 if last else 4.0) / 6.0)
        for i in range(n):
            for j in range(n):
                product[j] = _dot(at(by, i * n), at(f.diffusion, j * n), n)
            for j in range(n):
                gained[i * n + j] += factor * _dot(product, at(by, j * n), n)


@row_routine
def _advance(c: _Machine, f: _Filter, k: int, share: float, z: Pointer) -> None:
    """Take step k."""
    short_loops()
    n, p, v, reached = f.n, f.p, at(z, f.n), f.vectors
    _step(c, 2 * k, z, reached)
    for i in range(n):
        z[i] = reached[i] + share * _dot(at(f.gain, i * p), v, p) if share else reached[i]
    if share:
        for j in range(p):
            reached[j] = _dot(at(f.autoregression, j * (f.size - n)), v, f.size - n)
        for q in range(f.size - n - 1, -1, -1):
            v[q] = v[q - p] if q >= p else reached[q]


@routine
def _linearize(c: _Machine, f: _Filter, k: int, phi: Pointer) -> None:
    """Write the Phi of the step that has just been taken, and after it any gain by diffusion."""
    short_loops()
    for i in range(f.n):
        for j in range(f.n):
            f.vectors[j] = 1.0 if i == j else 0.0
        _pull_step(c, 2 * k, f.vectors, at(phi, i * f.n), k - k + 1, c.by_w)
    if f.diffuses:
        _diffuse(c, f, c.steps[2 * k], phi, at(phi, f.n * f.n))


@row_routine
def _spread(f: _Filter, model: FilterModel, share: float, early: Number, cov: Pointer) -> None:
    """Carry the covariance over the step that is first in ``f.steps``.

    Only x and the newest v are computed, by the rows T of the transition. The older v shift.
    """
    short_loops()
    n, p, size, width = f.n, f.p, f.size, f.width
    shift, area = p if share else 0, size * width
    across, corner, top = at(f.spare, area), at(f.spare, 2 * area), n + shift
    for k in range(2 * area + top * width):
        f.spare[k] = 0.0
    for i in range(n):
        for j in range(n):
            f.spare[j * width + i] = f.steps[i * n + j]
        for j in range(shift):
            f.spare[(n + j) * width + i] = share * f.gain[i * p + j]
    for j in range(shift):
        for q in range(size - n):
            f.spare[(n + q) * width + n + j] = f.autoregression[j * (size - n) + q]
    add_product(across, cov, f.spare, width, size, size, size, width)
    add_product(corner, f.spare, across, width, width, top, size, size - size)
    for i in range(size - 1, top - 1, -1):
        for j in range(top, size):
            cov[i * size + j] = cov[(i - shift) * size + j - shift]
        for j in range(top):
            cov[i * size + j] = across[(i - shift) * width + j]
    for i in range(top):
        for j in range(top, size):
            cov[i * size + j] = cov[j * size + i]
        for j in range(i + 1):
            total = corner[i * width + j]
            if j >= n:
                total += lanes_of(model.shocks)[(i - n) * p + j - n]
            if i < n and share:
                total += early * lanes_of(model.unlogged_states)[i * n + j]
            if i < n and f.diffuses:
                total += f.steps[(n + i) * n + j]
            cov[i * size + j] = cov[j * size + i] = total


@routine
def _predict(c: _Machine, f: _Filter, k: int, z: Pointer, early: Number, unlogged: Pointer) -> None:
    """Fill the sensors and the prediction at grid point k."""
    short_loops()
    y = _output(c, 2 * k, z)
    for j in range(f.p):
        f.predicted[j], f.predicted[f.p + j] = y[j] + z[f.n + j], early * unlogged[j]
        for i in range(f.size):
            f.sensors[j * f.size + i] = 1.0 if i == f.n + j else 0.0
        c.pull[c.output[RESULT] + j] = 1.0
        _pull_output(c, at(f.sensors, j * f.size), k - k + 1, c.by_w)


@row_routine
def _surprise(model: FilterModel, j: int, ratio: Number, alarm: Pointer) -> Number:
    """0 for a usual reading, WILD for one to leave out, and LASTING if the last was as far off.

    ``alarm`` has the fading mean of the squared errors over their variances, and whether the last
    reading was beyond the gate.
    """
    lately, gate, memory = alarm[0], lanes_of(model.gate)[j], lanes_of(model.memory)[0]
    beyond = less(gate * gate * where(less(lately, 1.0), 1.0, lately), ratio)
    surprise, alarm[1] = beyond * (WILD + alarm[1]), beyond
    faded = memory * lately + (1.0 - memory) * where(less(ratio, MOST_RATIO), ratio, MOST_RATIO)
    alarm[0] = where(surprise - WILD, faded, lately)
    return surprise


@row_routine
def _measure(f: _Filter, j: int, y: float, used: Number, z: Pointer) -> tuple[Number, Number]:
    """Take in one output, and return its error and variance, given the outputs before it.

    The covariance follows z in memory, and ``f.vectors`` starts with z as it was predicted.
    """
    short_loops()
    size, felt, cov = f.size, f.n + f.p, at(z, f.size)
    sensor, moved, error = at(f.sensors, j * size), at(f.vectors, size), y - f.predicted[j]
    for i in range(size):
        moved[i] = _dot(at(cov, i * size), sensor, felt)
        error -= sensor[i] * (z[i] - f.vectors[i])
    variance = (f.predicted[f.p + j] + _dot(sensor, moved, felt)) * (1.0 + SOFTENING)
    variance += LEAST_VARIANCE
    inverse, heeded = where(used, 1.0 / variance, 0.0), where(used, error, 0.0)
    for i in range(size):
        own, row = moved[i], at(cov, i * size)
        z[i] += own * inverse * heeded
        for q in range(size):
            row[q] -= own * moved[q] * inverse
    return error, variance


@row_routine
def _variance_ahead(
    f: _Filter, model: FilterModel, shares: Array, first: int, last: int, pull: Pointer
) -> Number:
    """The variance that the steps ahead add to one output, whose derivative by z is ``pull``.

    Pulling that derivative back to the first step costs N^2 a step, where the covariance costs N^3.
    """
    short_loops()
    n, p, back, total = f.n, f.p, f.vectors, 0.0
    lagged, v = f.size - n, at(pull, n)
    for k in range(last - 1, first - 1, -1):
        phi, early = at(f.steps, 2 * (k - first) * n * n), less(1.0 * k, lanes_of(model.early)[0])
        if f.diffuses:
            total += _quadratic(at(phi, n * n), pull, n)
        _copy(back, pull, n + p)
        if shares[k]:
            total += _quadratic(lanes_of(model.shocks), v, p)
            if nonzero(early):
                total += early * _quadratic(lanes_of(model.unlogged_states), pull, n)
            for q in range(lagged):
                row = v[q + p] if q + p < lagged else 0.0
                for j in range(p):
                    row += f.autoregression[j * lagged + q] * back[n + j]
                for i in range(n if q < p else 0):
                    row += shares[k] * f.gain[i * p + q] * back[i]
                v[q] = row
        for j in range(n):
            row = back[0] * phi[j]
            for i in range(1, n):
                row += back[i] * phi[i * n + j]
            pull[j] = row
    return total


@kernel
def run_filter(
    model: FilterModel,
    grid: FilterGrid,
    y: Array,
    horizon: int,
    beliefs: Array,
    alarms: Array,
    room: Array,
    results: Array,
    states: Array,
) -> None:
    """Move each span's ``beliefs`` (spans, N + 1, N), z and its covariance, through its samples.

    ``results`` (5, samples, p) gets the forecasts and their variances, each reading's surprise, and
    the innovations and their variances. Row i is forecast from y up to row i - horizon, except that
    a span's first ``horizon`` rows hold one-step forecasts. ``states`` gets the filtered x, unless
    it has no rows. ``alarms`` is (p, 2). Only y, the shares and the indices are not on lanes.
    """
    short_loops()
    n, p, size = model.gain.shape[0], y.shape[1], beliefs.shape[2]
    c, rows, shares = _machine(grid.program, model.weights, n), grid.rows, grid.shares
    vectors = at(lanes_of(room), p * (size + 2))
    # For each output, a forecast's derivative by z, and the variance that the steps ahead add.
    pulls, width = at(vectors, 3 * size), grid.width
    spare = at(pulls, p * (size + 1))
    f = _Filter(
        n, p, size, width, len(model.diffusion) > 0,
        lanes_of(model.gain), lanes_of(model.autoregression), lanes_of(model.diffusion),
        lanes_of(room), at(lanes_of(room), p * size), vectors, spare,
        at(spare, 3 * size * width),
    )  # fmt: skip
    until, unlogged = lanes_of(model.early)[0], lanes_of(model.unlogged_outputs)
    ahead, cells = at(vectors, 2 * size), results.shape[1] * p
    for span in range(len(grid.spans)):
        first, last = grid.spans[span, 0], grid.spans[span, 1]
        z = at(lanes_of(beliefs), span * size * (size + 1))
        cov = at(z, size)
        for i in range(first, last):
            before, here, out = rows[max(i - 1, first)], rows[i], at(lanes_of(results), i * p)
            for k in range(before, here):
                _advance(c, f, k, shares[k], z)
                _linearize(c, f, k, f.steps)
                _spread(f, model, shares[k], less(1.0 * k, until), cov)
            _predict(c, f, here, z, less(1.0 * here, until), unlogged)
            sound, measured = 1.0, False
            for j in range(p):
                value, sensor = f.predicted[j], at(f.sensors, j * size)
                spread = f.predicted[p + j]
                for q in range(n + p):
                    spread += sensor[q] * _dot(at(cov, q * size), sensor, n + p)
                if horizon == 1 or i < first + horizon:
                    out[j], out[cells + j] = value, spread
                sound *= less(value * value + spread, lanes_of(model.ceiling)[0])
                sound *= 1.0 - less(spread, 0.0)
                if not math.isnan(y[i, j]):
                    measured, ratio = True, (y[i, j] - value) * (y[i, j] - value) / spread
                    out[2 * cells + j] = _surprise(model, j, ratio, at(lanes_of(alarms), 2 * j))
            if measured and nonzero(1.0 - sound):
                for q in range(size * (size + 1)):
                    z[q] = where(sound, z[q], lanes_of(model.prior)[q])
                _predict(c, f, here, z, less(1.0 * here, until), unlogged)
            _copy(vectors, z, size)
            for j in range(p):
                if not math.isnan(y[i, j]):
                    found = _measure(f, j, y[i, j], out[2 * cells + j] - WILD, z)
                    out[3 * cells + j], out[4 * cells + j] = found
            if len(states):
                _copy(at(lanes_of(states), i * n), z, n)
            if horizon > 1 and i + horizon < last:
                there, out = rows[i + horizon], at(out, horizon * p)
                _copy(ahead, z, size)
                # While inputs from before the record act, the variance changes with each sample.
                due = less(1.0 * before, until) + 1.0 * ((i - first) % grid.refresh == 0)
                fresh = nonzero(due)
                for k in range(here, there):
                    _advance(c, f, k, shares[k], ahead)
                    if fresh:
                        _linearize(c, f, k, at(f.steps, 2 * (k - here) * n * n))
                _predict(c, f, there, ahead, less(1.0 * there, until), unlogged)
                for j in range(p):
                    pull, sensor = at(pulls, j * (size + 1)), at(f.sensors, j * size)
                    if fresh:
                        added = _variance_ahead(f, model, shares, here, there, sensor)
                        for q in range(size + 1):
                            pull[q] = where(due, sensor[q] if q < size else added, pull[q])
                    out[j] = f.predicted[j]
                    out[cells + j] = f.predicted[p + j] + pull[size] + _quadratic(cov, pull, size)

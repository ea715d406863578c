"""The arithmetic of the extended Kalman filter on z = [x, v[k], ..., v[k - L + 1]].

``noise`` has the model. Since y = g(x, u) + v[k] holds exactly, the outputs are measured one at a
time, no matrix is inverted, and a missing output is skipped. A step of the grid moves x alone; the
step that ends a sample then moves the noise::

    z <- [x, 0] + [share gain; companion] v

With n states, p outputs and V = p L, z has N = n + V entries and the covariance P.
"""

import math
from typing import NamedTuple

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.compiled import kernel, routine
from tautnet.models.combination import MOST_RATIO
from tautnet.networks.maps import JACOBIANS, call
from tautnet.trajectory.schemes import QUADRATURE

# An exact measurement leaves P singular, and rounding would tip it below zero. So each is taken
# as unsure by this part of its prediction's variance, and a variance of zero divides nothing.
_SOFTENING, _LEAST_VARIANCE = 1e-12, 1e-30
WILD, LASTING = 1.0, 2.0


class FilterSystem(NamedTuple):
    """A network and its noise. ``filtering.FilterStart`` explains what is not explained here."""

    rate: Indices
    output: Indices
    rate_weights: Array
    output_weights: Array
    table: Array
    coupling: Array  # (V, N): the transpose of [gain; companion]
    shocks: Array  # (p, p): the covariance of e
    diffusion: Array  # (n, n), or empty if it is zero
    state: Array
    covariance: Array
    unlogged_states: Array
    unlogged_outputs: Array
    ceiling: float
    gate: Array  # (p,) and the memory, as in ``combination.Adaptation``
    memory: float


class FilterGrid(NamedTuple):
    """A ``Segment``'s steps and inputs, with the samples' places."""

    steps: Array
    stage_inputs: Array
    inputs: Array
    shares: Array  # (steps,) of the gain; zero in a step that ends no sample
    rows: Indices  # each sample's grid point
    early: int  # before this grid point, inputs from before the record still act


class FilterWork(NamedTuple):
    """Room to work in."""

    transitions: Array  # (window, n, n): each step's Jacobian, for a look ahead
    gained: Array  # (window, n, n): the covariance that diffusion adds in each
    slopes: Array  # (stages, n)
    jacobians: Array  # (stages, n, n): the rate's, at each stage
    chained: Array  # (stages, n, n): each slope's, by the step's start
    small: Array  # (2, n, n)
    large: Array  # (2, N, N)
    vectors: Array  # (3, N)
    by_state: Array  # (p, n)
    sensors: Array  # (p, N): the derivative of y by z
    predicted: Array  # (2, p): y, and its variance
    scratch: Array


@routine
def _product(out: Array, a: Array, b: Array) -> None:
    """out = a b, which is quick if a is sparse."""
    for i in range(len(a)):
        for j in range(out.shape[1]):
            out[i, j] = 0.0
        for k in range(len(b)):
            factor = a[i, k]
            if factor != 0.0:
                for j in range(out.shape[1]):
                    out[i, j] += factor * b[k, j]


@routine
def _transform(out: Array, a: Array, symmetric: Array, spare: Array) -> None:
    """out = a symmetric a', exactly symmetric. ``out`` may be ``symmetric``."""
    _product(spare, a, symmetric)
    for i in range(len(a)):
        for j in range(i):
            spare[i, j], spare[j, i] = spare[j, i], spare[i, j]
    _product(out, a, spare)
    for i in range(len(a)):
        for j in range(i):
            out[j, i] = out[i, j]


@routine
def _add(out: Array, first: int | np.int64, factor: float, block: Array) -> None:
    """Add a multiple of a square block on the diagonal, from row ``first``."""
    for i in range(len(block)):
        for j in range(len(block)):
            out[first + i, first + j] += factor * block[i, j]


@routine
def _diagonal(out: Array, value: float) -> None:
    for i in range(len(out)):
        for j in range(len(out)):
            out[i, j] = 0.0
        out[i, i] = value


@routine
def _quadratic(matrix: Array, vector: Array) -> float:
    """The quadratic form of the vector's first entries."""
    total = 0.0
    for i in range(len(matrix)):
        row = 0.0
        for j in range(len(matrix)):
            row += matrix[i, j] * vector[j]
        total += row * vector[i]
    return total


@routine
def _copy(out: Array, vector: Array) -> None:
    for i in range(len(vector)):
        out[i] = vector[i]


@routine
def _diffuse(diffusion: Array, h: float, phi: Array, out: Array, work: FilterWork) -> None:
    """The covariance that a step gains: h D under Euler's scheme, else by Simpson's rule.

    The transition from mid-step is the cubic's that has the right ends and slopes.
    """
    jacobians, middle, spare = work.jacobians, work.chained[0], work.small[0]
    part, last, top = work.small[1], len(jacobians) - 1, np.int64(0)
    _diagonal(out, 0.0)
    _add(out, top, h / 6 if last else h, diffusion)
    if last:
        _diagonal(middle, 0.5)
        _add(middle, top, 0.5, phi)
        _add(middle, top, h / 8, jacobians[last])
        _product(spare, phi, jacobians[0])
        _add(middle, top, -h / 8, spare)
        _transform(part, middle, diffusion, spare)
        _add(out, top, 2 * h / 3, part)
        _transform(part, phi, diffusion, spare)
        _add(out, top, h / 6, part)


@routine
def _step(
    system: FilterSystem, grid: FilterGrid, k: int, z: Array, slot: int | np.int64, work: FilterWork
) -> None:
    """Take step k, and leave its Jacobian and its diffusion in this slot of the work."""
    rate, table, h, share = system.rate, system.table, grid.steps[k], grid.shares[k]
    slopes, jacobians, chained = work.slopes, work.jacobians, work.chained
    phi, point, by_start = work.transitions[slot], work.vectors[0], work.small[0]
    n, top = len(phi), np.int64(0)
    _diagonal(phi, 1.0)
    for s in range(len(table)):
        for i in range(n):
            point[i] = z[i]
            for earlier in range(s):
                point[i] += h * table[s, earlier] * slopes[earlier, i]
        slope, jacobian = slopes[s], jacobians[s]
        call(rate[JACOBIANS], rate, system.rate_weights, 1, point, grid.stage_inputs[s, k], slope,
             jacobian, slope, work.scratch)  # fmt: skip
        if s:
            _diagonal(by_start, 1.0)
            for earlier in range(s):
                by_slope = chained[earlier] if earlier else jacobians[0]
                _add(by_start, top, h * table[s, earlier], by_slope)
            _product(chained[s], jacobian, by_start)
        _add(phi, top, h * table[s, QUADRATURE], chained[s] if s else jacobian)
    if len(system.diffusion):
        _diffuse(system.diffusion, h, phi, work.gained[slot], work)
    for s in range(len(table)):
        for i in range(n):
            z[i] += h * table[s, QUADRATURE] * slopes[s, i]
    if share:
        coupling = system.coupling
        for i in range(len(z)):
            point[i] = 0.0
        for q in range(len(coupling)):
            v = z[n + q]
            for i in range(len(z)):
                point[i] += v * coupling[q, i]
        for i in range(len(z)):
            z[i] = z[i] + share * point[i] if i < n else point[i]


@routine
def _spread(system: FilterSystem, share: float, early: bool, cov: Array, work: FilterWork) -> None:
    """Carry P over the step whose Jacobian is in the first slot."""
    phi, whole, coupling = work.transitions[0], work.large[0], system.coupling
    n, top = len(phi), np.int64(0)
    _diagonal(whole, 0.0)
    _add(whole, top, 1.0, phi)
    for q in range(len(coupling)):
        whole[n + q, n + q] = 1.0
        for i in range(len(cov) if share else 0):
            whole[i, n + q] = coupling[q, i] * (share if i < n else 1.0)
    _transform(cov, whole, cov, work.large[1])
    if len(system.diffusion):
        _add(cov, top, 1.0, work.gained[0])
    if share:
        _add(cov, n, 1.0, system.shocks)
        _add(cov, top, 1.0 * early, system.unlogged_states)


@routine
def _predict(system: FilterSystem, u: Array, early: bool, z: Array, work: FilterWork) -> None:
    """Fill the sensors, and the prediction with the variance that z does not account for."""
    output, y, by_state, sensors = system.output, work.predicted[0], work.by_state, work.sensors
    call(output[JACOBIANS], output, system.output_weights, 1, z, u, y, by_state, y, work.scratch)
    n = by_state.shape[1]
    for j in range(len(y)):
        y[j] += z[n + j]
        work.predicted[1, j] = early * system.unlogged_outputs[j]
        for i in range(len(z)):
            sensors[j, i] = by_state[j, i] if i < n else 1.0 * (i == n + j)


@routine
def _surprise(system: FilterSystem, j: int, error: float, variance: float, alarm: Array) -> float:
    """0 for a usual reading, WILD for one to leave out, and LASTING if the last was as far off.

    ``alarm`` (2, p) has the fading mean of the squared errors over their variances, and whether
    the last reading was beyond the gate.
    """
    ratio, lately = error * error / variance, alarm[0, j]
    beyond = ratio > system.gate[j] ** 2 * max(lately, 1.0)
    surprise, alarm[1, j] = beyond * (WILD + alarm[1, j]), beyond
    if surprise != WILD:
        ratio = ratio if ratio < MOST_RATIO else MOST_RATIO
        alarm[0, j] = system.memory * lately + (1.0 - system.memory) * ratio
    return float(surprise)


@routine
def _measure(y: Array, surprise: Array, z: Array, cov: Array, work: FilterWork) -> float:
    """Use the outputs that are neither NaN nor wild, and return their negative log-likelihood."""
    before, moved, sensors, total = work.vectors[0], work.vectors[1], work.sensors, 0.0
    _copy(before, z)
    for j in range(len(y)):
        if math.isnan(y[j]) or surprise[j] == WILD:
            continue
        error, variance = y[j] - work.predicted[0, j], work.predicted[1, j]
        for i in range(len(z)):
            row = 0.0
            for q in range(len(z)):
                row += cov[i, q] * sensors[j, q]
            moved[i] = row
            variance += sensors[j, i] * row
            error -= sensors[j, i] * (z[i] - before[i])
        variance = variance * (1.0 + _SOFTENING) + _LEAST_VARIANCE
        for i in range(len(z)):
            gain = moved[i] / variance
            z[i] += gain * error
            for q in range(i + 1):
                cov[q, i] = cov[i, q] = cov[i, q] - gain * moved[q]
        total += 0.5 * (math.log(2 * math.pi * variance) + error * error / variance)
    return total


@routine
def _variance(
    system: FilterSystem, grid: FilterGrid, first: int, last: int, pull: Array, work: FilterWork
) -> float:
    """The variance that the steps ahead add to one output, whose derivative by z is ``pull``.

    Pulling that derivative back to the first step costs N^2 a step, where carrying P costs N^3.
    """
    back, coupling, n, total = work.vectors[0], system.coupling, work.slopes.shape[1], 0.0
    for k in range(last - 1, first - 1, -1):
        share, phi = grid.shares[k], work.transitions[k - first]
        if share:
            total += _quadratic(system.shocks, pull[n:])
            if k < grid.early:
                total += _quadratic(system.unlogged_states, pull)
            for i in range(len(pull)):
                back[i] = pull[i] * (share if i < n else 1.0)
            for q in range(len(coupling)):
                row = 0.0
                for i in range(len(pull)):
                    row += coupling[q, i] * back[i]
                pull[n + q] = row
        if len(system.diffusion):
            total += _quadratic(work.gained[k - first], pull)
        for i in range(n):
            back[i], pull[i] = pull[i], 0.0
        for i in range(n):
            factor = back[i]
            for j in range(n):
                pull[j] += factor * phi[i, j]
    return total


@kernel
def run_filter(
    system: FilterSystem,
    grid: FilterGrid,
    y: Array,
    horizon: int,
    z: Array,
    cov: Array,
    alarm: Array,
    mean: Array,
    variance: Array,
    surprise: Array,
    work: FilterWork,
) -> float:
    """Move z and P through the samples, and return the negative log-likelihood of y.

    Row i of ``mean`` and ``variance`` is predicted from y up to row i - horizon. With a horizon
    above 1, the first ``horizon`` rows hold the one-step predictions.
    """
    rows, predicted, sensors, ahead = grid.rows, work.predicted, work.sensors, work.vectors[2]
    total, top = 0.0, np.int64(0)
    for i in range(len(rows)):
        here = rows[i]
        for k in range(rows[max(i - 1, 0)], here):
            _step(system, grid, k, z, top, work)
            _spread(system, grid.shares[k], k < grid.early, cov, work)
        _predict(system, grid.inputs[here], here < grid.early, z, work)
        lost = measured = False
        for j in range(y.shape[1]):
            value, spread = predicted[0, j], predicted[1, j] + _quadratic(cov, sensors[j])
            if horizon == 1 or i < horizon:
                mean[i, j], variance[i, j] = value, spread
            lost |= not (spread >= 0.0 and value * value + spread < system.ceiling)
            if not math.isnan(y[i, j]):
                measured, surprise[i, j] = (
                    True,
                    _surprise(system, j, y[i, j] - value, spread, alarm),
                )
        if lost and measured:
            _copy(z, system.state)
            _diagonal(cov, 0.0)
            _add(cov, top, 1.0, system.covariance)
            _predict(system, grid.inputs[here], here < grid.early, z, work)
        total += _measure(y[i], surprise[i], z, cov, work)
        if horizon > 1 and i + horizon < len(rows):
            there = rows[i + horizon]
            _copy(ahead, z)
            for k in range(here, there):
                _step(system, grid, k, ahead, k - here, work)
            _predict(system, grid.inputs[there], there < grid.early, ahead, work)
            for j in range(y.shape[1]):
                spread = predicted[1, j] + _variance(system, grid, here, there, sensors[j], work)
                mean[i + horizon, j] = predicted[0, j]
                variance[i + horizon, j] = spread + _quadratic(cov, sensors[j])
    return total

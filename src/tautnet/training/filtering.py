"""The extended Kalman filter on lanes, for networks whose noises are white and independent.

It gives the innovations of ``models.observer``'s filter, for a network in each lane. Over a step h,
with F its Jacobian, J1 and J4 the rate's at rk4's first and last stage, and D the diffusion::

    P <- F P F' + h D                                   by Euler
    P <- F P F' + h/6 (D + 4 M D M' + F D F')           by rk4, M = (I + F)/2 + h/8 (J4 - F J1)
"""

from tautnet.arrays import Array, Indices
from tautnet.compiled import kernel, routine
from tautnet.compiled.lanes import Number, Pointer, at, lanes_of, short_loops, where
from tautnet.equations.tape import MEMORY, RESULT, backward
from tautnet.training.sweeps import Program, _machine, _output, _pull_output, _step

# Keeps the covariance semidefinite under rounding, as in the observer.
_MARGIN = 1.0 + 1e-12


def room_size(states: int, outputs: int) -> int:
    """The length of the ``room`` that ``innovations`` needs."""
    return 12 * states**2 + (outputs + 2) * states


@routine
def _product(out: Pointer, a: Pointer, b: Pointer, n: int, across: int, down: int) -> None:
    """``out = a b``, where an entry of b lies ``down`` after the one above it."""
    short_loops()
    for i in range(n):
        for j in range(n):
            total = a[i * n] * b[j * across]
            for k in range(1, n):
                total += a[i * n + k] * b[k * down + j * across]
            out[i * n + j] = total


@routine
def _spread(covariance: Pointer, a: Pointer, diagonal: Pointer, factor: Number, n: int) -> None:
    """``covariance += factor a diag(diagonal) a'``."""
    short_loops()
    for i in range(n):
        for j in range(n):
            for k in range(n):
                covariance[i * n + j] += factor * diagonal[k] * (a[i * n + k] * a[j * n + k])


@kernel
def innovations(
    program: Program,
    weights: Array,
    gates: Array,
    spans: Indices,
    starts: Array,
    start_variances: Array,
    diffusion: Array,
    noise: Array,
    room: Array,
    states: Array,
    errors: Array,
    variances: Array,
) -> None:
    """Fill the spans' rows of the filtered ``states``, the ``errors`` and their ``variances``.

    A row's outputs are taken in turn, so each error is that of a prediction which knows the outputs
    before it. ``start_variances`` and ``diffusion`` are (states,), and ``noise`` holds variances.
    """
    short_loops()
    c = _machine(program, weights, states.shape[1])
    n, p, area, width = c.n, c.p, c.n * c.n, c.stages + 2
    one = width - c.stages - 1  # as a literal, it would have routines compiled once more
    covariance, gate, targets = lanes_of(room), lanes_of(gates), lanes_of(program.targets)
    whole, spare, other = at(covariance, area), at(covariance, 2 * area), at(covariance, 3 * area)
    own, chained = at(covariance, 4 * area), at(covariance, 8 * area)
    moved, cross = at(covariance, 12 * area), at(covariance, 12 * area + n)
    slopes, spread = at(cross, n), lanes_of(diffusion)
    for span in range(len(spans)):
        first, last = spans[span, 0], spans[span, 1]
        for i in range(n):
            lanes_of(states)[first * n + i] = lanes_of(starts)[span * n + i]
            for j in range(n):
                covariance[i * n + j] = lanes_of(start_variances)[i] if i == j else 0.0
        for t in range(first, last):
            x, h = at(lanes_of(states), t * n), c.steps[t]
            y = _output(c, t, x)
            for i in range(n):
                moved[i] = 0.0
            for r in range(p):
                seen, slope = gate[t * p + r], at(slopes, r * n)
                error, variance = y[r] - targets[t * p + r], lanes_of(noise)[r]
                for i in range(n):
                    slope[i] = 0.0
                c.pull[c.output[RESULT] + r] = seen
                _pull_output(c, slope, one)
                for i in range(n):
                    cross[i] = 0.0
                    for j in range(n):
                        cross[i] += covariance[i * n + j] * slope[j]
                    error += slope[i] * moved[i]
                    variance += slope[i] * cross[i]
                lanes_of(errors)[t * p + r], lanes_of(variances)[t * p + r] = error, variance
                inverse = seen / (variance * _MARGIN)
                for i in range(n):
                    moved[i] -= where(seen, cross[i] * inverse * error, 0.0)
                    for j in range(n):
                        covariance[i * n + j] -= cross[i] * cross[j] * inverse
            for i in range(n):
                x[i] += moved[i]
            if t + 1 == last:
                break
            _step(c, t, x, at(x, n))
            for k in range(area):
                whole[k] = 0.0 if k % (n + 1) else 1.0
            for s in range(c.stages):
                jacobian, row = at(own, s * area), at(c.table, s * width)
                memory = at(c.memory, c.output[MEMORY] + s * c.rate[MEMORY])
                for i in range(n):
                    c.pull[c.rate[RESULT] + i] = 1.0
                    backward(c.rate, c.w, memory, c.pull, c.by_w)
                    for j in range(n):
                        jacobian[i * n + j] = c.pull[j]
                        spare[i * n + j] = 1.0 if i == j else 0.0
                        for earlier in range(s):
                            step = h * row[earlier]
                            spare[i * n + j] += step * chained[earlier * area + i * n + j]
                    for j in range(n + c.m):
                        c.pull[j] = 0.0
                _product(at(chained, s * area), jacobian, spare, n, one, n)
                for k in range(area):
                    whole[k] += h * row[c.stages + 1] * chained[s * area + k]
            _product(spare, whole, covariance, n, one, n)
            _product(other, spare, whole, n, n, one)
            share = h if c.stages == 1 else h / 6.0
            for i in range(n):
                for j in range(n):
                    covariance[i * n + j] = 0.5 * (other[i * n + j] + other[j * n + i])
                covariance[i * n + i] += share * spread[i]
            if c.stages > 1:
                _product(spare, whole, own, n, one, n)
                for k in range(area):
                    spare[k] = 0.5 * whole[k] + 0.125 * h * (own[3 * area + k] - spare[k])
                for i in range(n):
                    spare[i * n + i] += 0.5
                _spread(covariance, spare, spread, 4.0 * share, n)
                _spread(covariance, whole, spread, share, n)

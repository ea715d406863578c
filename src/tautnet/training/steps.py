"""A Levenberg-Marquardt step on lanes: its two solves, its cost, and whether it is taken.

With v the plain step, the residuals bend by ``b = r(x + v) - r(x) - J v``. The correction that
solves ``(J'J + damping) c = -J'b`` is the geodesic acceleration of Transtrum and Sethna.
"""

from typing import NamedTuple

from tautnet.arrays import Array, Indices
from tautnet.compiled import kernel, row_routine
from tautnet.compiled.lanes import (
    Number,
    across,
    at,
    equal,
    lanes_of,
    less,
    nonzero,
    short_loops,
    sqrt,
    where,
)
from tautnet.training.algebra import factor, substitute

# The bend is measured over this part of the step, where third-order terms are still small.
_PROBE = 0.1
# A step is shortened until its correction is no longer than this part of it.
_MOST_CORRECTION = 0.75
_RAISE = 4.0  # the damping, after a step that fails
_HELD = 1e30  # the damping of a weight that its gradient presses against a bound

PRECISION, CENTRE, LOWER, UPPER, PARTS = range(5)  # what is known of each unknown
DAMPING, WAITING, PREDICTED, SHARE, _LENGTH, FIGURES = range(6)  # each lane's, during an iteration


class Local(NamedTuple):
    """The Gauss-Newton model at x, and room for a step from it. ``algebra`` has the layout."""

    known: Array  # (5, unknowns) from PRECISION to PARTS
    shared: bool
    sampled: Indices  # the rows of the data that J is taken at
    sampling: Array  # (rows of the data,) their factors
    edges: Indices  # where each span's rows of J start
    rows: Array
    gram: Array  # (2, ...) the matrix, and then its damped factor
    borders: Array  # (2, ...) likewise
    vectors: Array  # (3, unknowns) half the gradient, the plain step, and room
    figures: Array  # (FIGURES,)


@row_routine
def _total(value: Number, shared: bool) -> Number:
    return across(value) if shared else value


@row_routine
def _within(value: Number, lower: Number, upper: Number) -> Number:
    return where(less(value, lower), lower, where(less(upper, value), upper, value))


@kernel
def plain_step(local: Local, x: Array, probe: Array) -> None:
    """Factor and solve. ``probe`` gets the point along that step at which the bend is measured."""
    short_loops()
    size, known, figures = len(x), lanes_of(local.known), lanes_of(local.figures)
    lower, upper, parts = at(known, LOWER * size), at(known, UPPER * size), at(known, PARTS * size)
    gradient, here, damping = lanes_of(local.vectors), lanes_of(x), figures[DAMPING]
    plain, diagonal = at(gradient, size), at(gradient, 2 * size)
    for k in range(size):
        ahead = where(less(0.0, _total(gradient[k], local.shared)), lower[k], upper[k])
        diagonal[k] = where(equal(here[k], ahead), _HELD, known[PRECISION * size + k] + damping)
        plain[k] = 0.0 - gradient[k]
    factor(local.gram, local.borders, diagonal, local.shared)
    substitute(local.gram, local.borders, plain, local.shared)
    length = slope = 0.0 * damping
    for k in range(size):
        length, slope = length + parts[k] * plain[k] * plain[k], slope + plain[k] * gradient[k]
        lanes_of(probe)[k] = _within(here[k] + _PROBE * plain[k], lower[k], upper[k])
    figures[_LENGTH] = _total(length, local.shared)
    figures[PREDICTED] = damping * figures[_LENGTH] - _total(slope, local.shared)


@kernel
def corrected_step(
    local: Local, x: Array, errors: Array, probed: Array, weighting: Array, scales: Array, to: Array
) -> None:
    """Move ``to`` from the probe to the step's end, given the errors at x and at the probe."""
    short_loops()
    size, known, figures = len(x), lanes_of(local.known), lanes_of(local.figures)
    lower, upper, parts = at(known, LOWER * size), at(known, UPPER * size), at(known, PARTS * size)
    n, p, width = local.borders.shape[2], len(scales), local.rows.shape[1]
    q, here, move = local.gram.shape[1] - n, lanes_of(x), lanes_of(to)
    plain, bend = at(lanes_of(local.vectors), size), at(lanes_of(local.vectors), 2 * size)
    for k in range(size):
        move[k], bend[k] = move[k] - here[k], 0.0
    for span in range(len(local.edges) - 1):
        for r in range(local.edges[span], local.edges[span + 1]):
            t, row = local.sampled[r // p], at(lanes_of(local.rows), r * width)
            cell = t * p + r % p
            weight = lanes_of(weighting)[cell] * lanes_of(scales)[r % p] * local.sampling[t]
            left, odd = weight * (lanes_of(probed)[cell] - lanes_of(errors)[cell]), 0.0 * weight
            for j in range(1, q, 2):
                left, odd = left - row[j - 1] * move[j - 1], odd + row[j] * move[j]
            for j in range(q - q % 2, q + n):
                left -= row[j] * move[j + span * n * (j >= q)]
            left = (odd - left) / _PROBE**2
            for j in range(q):
                bend[j] += left * row[j]
            for j in range(q, q + n):
                bend[j + span * n] += left * row[j]
    substitute(local.gram, local.borders, bend, local.shared)
    bent = 0.0 * figures[DAMPING]
    for k in range(size):
        bent += parts[k] * bend[k] * bend[k]
    share = _MOST_CORRECTION * sqrt(figures[_LENGTH] / _total(bent, local.shared))
    share = figures[SHARE] = where(less(share, 1.0), share, 1.0)
    figures[PREDICTED] *= share * (2.0 - share)
    for k in range(size):
        move[k] = _within(here[k] + share * (plain[k] + share * bend[k]), lower[k], upper[k])


@kernel
def measure(
    known: Array, shared: bool, x: Array, errors: Array, weighting: Array, misfit: Array
) -> None:
    """``misfit`` gets each output's squared errors, and then the prior's cost."""
    short_loops()
    size, p, of, sums = len(x), errors.shape[1], lanes_of(known), lanes_of(misfit)
    for r in range(p + 1):
        sums[r] = 0.0
    for t in range(len(errors)):
        for r in range(p):
            residual = lanes_of(errors)[t * p + r] * lanes_of(weighting)[t * p + r]
            sums[r] += residual * residual
    for k in range(size):
        off = lanes_of(x)[k] - of[CENTRE * size + k]
        sums[p] += of[PARTS * size + k] * of[PRECISION * size + k] * off * off
    for r in range(p + 1):
        sums[r] = _total(sums[r], shared)


@kernel
def judge(figures: Array, scales: Array, here: Array, tried: Array) -> bool:
    """Lanes that are waiting move to a better point. Say whether any still waits.

    A point begins with its misfit and its predictor's growth. The damping follows Nielsen's rule.
    """
    short_loops()
    own, old, new, p = lanes_of(figures), lanes_of(here), lanes_of(tried), len(scales)
    gain = old[p] - new[p]
    for r in range(p):
        gain += (old[r] - new[r]) * lanes_of(scales)[r] * lanes_of(scales)[r]
    ratio, most = gain / own[PREDICTED], where(less(old[p + 1], 1.0), 1.0, old[p + 1])
    steady = less(new[p + 1], most) + equal(new[p + 1], most)
    better = own[WAITING] * less(0.0, own[PREDICTED]) * less(0.0, ratio) * steady
    excess = 2.0 * where(less(ratio, 1.0), ratio, 1.0) - 1.0
    nielsen = _within(1.0 - excess * excess * excess, 1 / 3, 2.0) / own[SHARE]
    own[DAMPING] *= where(better, nielsen, where(own[WAITING], _RAISE, 1.0))
    own[WAITING] -= better
    for k in range(len(here) if nonzero(better) else 0):
        old[k] = where(better, new[k], old[k])
    return bool(nonzero(own[WAITING]))

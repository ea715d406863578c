"""The exponential and tanh, without branches or library calls, so that loops vectorise."""

import math

from tautnet.compiled import ordered
from tautnet.compiled.lanes import Number, clamp, power_of_two

_LOG2_E = 1.4426950408889634
_LN2_HIGH = 0.6931471803691238  # its low bits are zero, so k * _LN2_HIGH is exact
_LN2_LOW = 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_TAYLOR = tuple(1.0 / math.factorial(k) for k in range(14))


@ordered
def _exp_parts(x: Number) -> tuple[Number, Number]:
    """Return S = 2^k and q with e^x = S (1 + q), for |x| <= 708.

    The series is summed in pairs (Estrin's scheme): a free run waits on its latency.
    """
    shifted = x * _LOG2_E + _ROUNDER
    k = shifted - _ROUNDER
    r = (x - k * _LN2_HIGH) - k * _LN2_LOW
    c = _TAYLOR
    r2 = r * r
    r4 = r2 * r2
    low = (c[2] + c[3] * r) + (c[4] + c[5] * r) * r2
    middle = (c[6] + c[7] * r) + (c[8] + c[9] * r) * r2
    high = (c[10] + c[11] * r) + (c[12] + c[13] * r) * r2
    q = r + r2 * (low + r4 * (middle + r4 * high))
    return power_of_two(shifted), q


@ordered
def exp(x: Number) -> Number:
    """e^x without branches or library calls, so that loops over it vectorise."""
    scale, q = _exp_parts(clamp(x, 708.0))
    return scale + scale * q


@ordered
def tanh(x: Number) -> Number:
    """tanh x, vectorisable, to a few units in the last place."""
    scale, q = _exp_parts(2.0 * clamp(x, 20.0))
    m = (scale - 1.0) + scale * q
    return m / (m + 2.0)

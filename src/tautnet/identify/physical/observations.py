"""How measurements scatter about a value, each law as an error e with a variance V.

For every law, twice the negative log-likelihood is ``e^2 / V + log(2 pi V)``. For counts, e over
the root of V is the deviance residual, and V makes up the rest. So one optimiser serves them all.
"""

import numpy as np
from scipy import special

from tautnet.arrays import Array
from tautnet.equations.entries import COUNTS, LOG
from tautnet.errors import InputError

_LEAST_MEAN, _LEAST_DISPERSION = 1e-9, 1e-15
# From here on, the series for the error of Stirling's formula is exact, and rounds less.
_SERIES = 30.0


def check_values(name: str, law: str, values: Array) -> None:
    """Refuse measurements that the law cannot give."""
    if not len(values):
        raise InputError(f"the output {name!r} has no values")
    if law == LOG and values.min() <= 0:
        raise InputError(f"{name!r} holds {values.min():g}, and a log scale needs values above 0")
    if law in COUNTS and len(bad := values[(values < 0) | (values % 1 != 0)]):
        raise InputError(f"{name!r} holds {bad[0]:g}, and counts are whole numbers from 0 up")


def on_log_scale(values: Array, measured: Array, deviation: Array) -> tuple[Array, Array]:
    """In the measurements' own units, so that likelihoods compare between the scales."""
    return measured * np.log(np.maximum(values / measured, 1e-300)), (measured * deviation) ** 2


def of_counts(means: Array, counts: Array, dispersion: Array) -> tuple[Array, Array]:
    """Their variance is ``mean + dispersion * mean^2``. With a dispersion of 0, it is Poisson's."""
    means, k = np.maximum(means, 0.0) + _LEAST_MEAN, 1 / (dispersion + _LEAST_DISPERSION)
    gap, some = counts - means, np.maximum(counts, 1.0)
    half = special.xlog1py(counts, gap / means) - (counts + k) * np.log1p(gap / (means + k))
    stirling = np.exp(2 * (_stirling(some) + _stirling(k) - _stirling(some + k)))
    variances = np.where(counts > 0, (some + some**2 / k) * stirling, 0.5 / np.pi)
    return -np.sign(gap) * np.sqrt(2 * np.maximum(half, 0.0) * variances), variances


def _stirling(z: Array) -> Array:
    direct = special.gammaln(z) - (z - 0.5) * np.log(z) + z - np.log(2 * np.pi) / 2
    return np.where(z < _SERIES, direct, (1 - (1 - 2 / 7 / z**2) / 30 / z**2) / 12 / z)

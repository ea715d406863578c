"""Whether a record drifts: whether time itself explains an output, where no slow dynamics do."""

from collections.abc import Sequence

import numpy as np
from numpy.polynomial import legendre
from scipy import special
from scipy.linalg import lapack

from tautnet.arrays import Array
from tautnet.identify.linear.arx import Sampled, thinned_windows
from tautnet.identify.regression import least_squares

_MOST_LAGS, _BENT, _MOST_ROWS = 10, 4, 10000
_DEGREE = 4  # of the trend, a polynomial in time
_SLOW = (1 / 30, 1 / 8, 1)  # lags, as parts of the longest run
_CHANCE = 1e-4  # that one test finds an effect where there is none


def drifts(runs: Sequence[Sampled]) -> bool:
    """Whether a trend adds much to some output's ARX model, and slow lags of the inputs do not."""
    (u, y, usable), (m, p) = (
        max(runs, key=lambda run: len(run[1])),
        [z.shape[1] for z in runs[0][:2]],
    )
    lags = min(len(y) // (8 * (m + 1)), _MOST_LAGS)
    if not m or lags < 2:
        return False
    trend = legendre.legvander(np.linspace(-1, 1, len(y)), _DEGREE)
    slow = np.hstack([_lagged(u - u.mean(axis=0), part * len(y)) for part in _SLOW])
    rows = thinned_windows([(np.hstack([u, trend, slow]), y, usable)], lags, _MOST_ROWS)
    if len(rows) < 2 * (lags * (m + 1) + 2 * _BENT * m + slow.shape[1] + _DEGREE):
        return False
    # A few bends of the inputs keep a nonlinearity from hiding the trend.
    inputs = np.hstack([rows[:, :, :m], *_bends(rows[:, :_BENT, :m])]).reshape(len(rows), -1)
    trend = rows[:, 0, m:][:, : _DEGREE + 1]
    slow = rows[:, 0, m + _DEGREE + 1 : -p]
    for own in rows[:, :, -p:].transpose(2, 0, 1):
        now, past = own[:, 0], np.hstack([own[:, 1:], inputs])
        both = np.hstack([past, trend])
        law = least_squares(both, now)
        left, kept = now - both @ law, 1 - law[:lags].sum()
        pole = np.abs(np.roots(np.r_[1.0, -law[:lags]])).max(initial=0.0)
        course = trend @ law[-_DEGREE - 1 :] / kept
        # What the output does about that course, beside what the inputs explain.
        noise = _solved(np.r_[1.0, -law[:lags]], np.eye(len(y), 1) * left.std())
        if (
            pole < np.exp(-1 / (_SLOW[0] * len(y)))
            and 2 * course.std() > np.linalg.norm(noise)
            and _chance(now, np.hstack([past, trend[:, :1]]), left, _DEGREE) < _CHANCE
        ):
            every = np.hstack([both, slow])
            if _chance(now, both, now - every @ least_squares(every, now), slow.shape[1]) > _CHANCE:
                return True
    return False


def _bends(signals: Array) -> tuple[Array, Array]:
    return np.abs(signals), np.tanh(2 * signals)


def _solved(polynomial: Array, signals: Array) -> Array:
    """The signals (rows, count) filtered by one over the polynomial."""
    return np.asarray(lapack.dtbtrs(polynomial[:, None].repeat(len(signals), 1), signals, "L")[0])


def _lagged(signals: Array, lag: float) -> Array:
    return _solved(np.array([1.0, -np.exp(-1 / lag)]), signals) / lag


def _chance(y: Array, fewer: Array, left: Array, added: int) -> float:
    """The p-value of an F test of so many regressors beside the ``fewer``, which leave ``left``."""
    before, freedom = y - fewer @ least_squares(fewer, y), len(y) - fewer.shape[1] - added
    ratio = max(before @ before / (left @ left + 1e-30) - 1, 0.0) * freedom / added
    return float(special.fdtrc(added, freedom, ratio))

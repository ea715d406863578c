"""Which inputs reach an output within the sample, by a one-step regression."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from tautnet.arrays import Array
from tautnet.identify.linear.arx import Sampled, thinned_windows
from tautnet.identify.regression import least_squares

_MOST_LAGS, _MOST_ROWS = 10, 10000
_CHANCE = 1e-4  # that one test finds a feedthrough where there is none
_ROUNDING, _FORETOLD = 1e-9, 0.01  # of a standardised signal


def without_feedthrough(runs: Sequence[Sampled]) -> tuple[int, ...]:
    """The inputs whose latest value tells nothing of the outputs that the past does not.

    A feedthrough need not be linear, so its products with the latest signals are tried too.
    """
    inputs, signals = runs[0][0].shape[1], np.hstack(runs[0][:2]).shape[1]
    lags = min(sum(usable.sum() for *_, usable in runs) // (8 * signals) + 1, _MOST_LAGS)
    rows = thinned_windows(runs, lags, _MOST_ROWS)
    if len(rows) <= (lags + 4) * signals:
        return ()  # too few to tell, and a short record needs every help
    now, y, found = rows[:, 0, :inputs], rows[:, 0, inputs:], []
    past = np.c_[rows[:, 1:].reshape(len(rows), -1), np.ones(len(rows))]
    for k in range(inputs):
        known = np.c_[past, np.delete(now, k, axis=1), rows[:, 1, [k]] * rows[:, 1]]
        tried = now[:, [k]] * np.c_[np.ones(len(y)), now, rows[:, 1, inputs:]]
        left = np.c_[y, tried] - known @ least_squares(known, np.c_[y, tried])
        errors, tried = np.split(left, [y.shape[1]], axis=1)
        freedom = len(y) - known.shape[1]
        if min(_chance(errors, own, freedom) for own in (tried[:, :1], tried)) > _CHANCE:
            found.append(k)
    return tuple(found)


def foretold(runs: Sequence[Sampled]) -> tuple[int, ...]:
    """The inputs whose past gives their latest value away, which blinds that test."""
    rows, inputs = thinned_windows(runs, _MOST_LAGS, _MOST_ROWS), runs[0][0].shape[1]
    own = [np.c_[rows[:, :, k], np.ones(len(rows))] for k in range(inputs * (len(rows) > 0))]
    left = [one[:, 0] - one[:, 1:] @ least_squares(one[:, 1:], one[:, 0]) for one in own]
    return tuple(k for k, one in enumerate(left) if one.std() < _FORETOLD)


def _chance(errors: Array, tried: Array, freedom: int) -> float:
    """The least p-value of an output's F test. Errors count most where ``tried`` is large."""
    axes, sizes, _ = np.linalg.svd(tried, full_matrices=False)
    axes = axes[:, sizes > _ROUNDING * len(tried)]
    count, explained = axes.shape[1], axes.T @ errors
    if not 0 < count < freedom:
        return 1.0
    squares = (errors - axes @ explained) ** 2
    variances = np.maximum(squares.mean(axis=0), (axes**2).mean(axis=1) @ squares)
    variances = variances * len(errors) / (freedom - count) + _ROUNDING**2
    ratio = ((explained**2).mean(axis=0) / variances).max()
    return float(special.fdtrc(count, freedom - count, ratio))

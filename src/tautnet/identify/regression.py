"""Linear regressions on lagged signals, for first guesses, checks and noise models."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tautnet.arrays import Array

_RIDGE = 1e-12  # of each column's own size, so that tied columns do no harm


def standardized(signals: Array) -> Array:
    """Each column with zero mean and unit variance, or all zero if it is constant."""
    scaled = signals / np.maximum(np.abs(signals).max(axis=0), 1e-300)
    centred = scaled - scaled.mean(axis=0)
    return np.asarray(centred / np.maximum(centred.std(axis=0), 1e-13))


def windows(signals: Array, lags: int) -> Array:
    """A view (rows, lags + 1, ...) of each row from row ``lags`` on, and then those before it."""
    return np.moveaxis(sliding_window_view(signals, lags + 1, axis=0), -1, 1)[:, ::-1]


def lagged(signals: Array, first: int, last: int, start: int) -> Array:
    """Each signal at the lags ``first`` to ``last``, for the rows from ``start`` on."""
    return windows(signals, start)[:, first : last + 1].reshape(len(signals) - start, -1)


def least_squares(
    regressors: Array, targets: Array, weights: Array | float = 1.0, decay: float = 0.0
) -> Array:
    """The coefficients (regressors, ...) that minimise the weighted squared residuals.

    A ``decay`` is their prior precision in units of the error. It needs a column for each target.
    """
    weighted = regressors.T * weights
    gram, across = weighted @ regressors, weighted @ targets
    gram[np.diag_indices_from(gram)] += _RIDGE * gram.diagonal() + 1e-100
    plain = np.linalg.solve(gram, across)
    if not decay:
        return np.asarray(plain)
    squares = np.sum((targets - regressors @ plain) ** 2, axis=0)
    ridges = decay * squares[:, None, None] / max(len(targets) - len(gram), 1) * np.eye(len(gram))
    return np.asarray(np.linalg.solve(gram + ridges, across.T[..., None])[..., 0].T)


def robust_spread(residual: Array) -> float:
    """The standard deviation of Gaussian noise with the same median size."""
    return float(np.median(np.abs(residual))) / 0.6745


def coupling(u: Array, y: Array) -> Array:
    """For each input, its changes' largest correlation with those of ``y``, a sample either way."""
    du, dy = standardized(np.diff(u, axis=0)), standardized(np.diff(y))
    return np.asarray(np.abs([dy @ du, dy[1:] @ du[:-1], dy[:-1] @ du[1:]]).max(axis=0) / len(dy))

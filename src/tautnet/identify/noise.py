"""The noise model of a trained network, from the errors that it leaves."""

import numpy as np

from tautnet.arrays import Array
from tautnet.identify.regression import least_squares, windows
from tautnet.models.noise import NoiseModel
from tautnet.training.objective import EXACT

_MOST_LAGS = 10
_MOST_ROWS = 20000
# A new record may start anywhere in the training run, or somewhat beyond it.
_START_VARIANCE, _LEAST_START_VARIANCE = 2.0, 1e-2


def noise_model(errors: Array, gain: Array, visited: Array, widening: Array) -> NoiseModel:
    """Fit an autoregression to errors (samples, outputs), which are NaN where there are none.

    ``widening`` (outputs,) is how much larger the errors will be on new records.
    """
    autoregression, covariance = _autoregression(errors[:_MOST_ROWS])
    covariance = covariance + np.diag(1e-9 * covariance.diagonal() + EXACT**2)
    spread = visited - visited.mean(axis=0)
    states = len(gain)
    start = _START_VARIANCE * spread.T @ spread / len(spread) + _LEAST_START_VARIANCE * np.eye(
        states
    )
    widened = covariance * np.outer(widening, widening)
    return NoiseModel(gain.copy(), autoregression, widened, np.zeros((states, states)), start)


def _autoregression(errors: Array) -> tuple[Array, Array]:
    """The stable one of the order that Hannan and Quinn's criterion prefers, and what it leaves."""
    p, seen = errors.shape[1], ~np.isnan(errors)
    filled = np.where(seen, errors, 0.0)
    counts = np.maximum(seen.sum(axis=0), 1)
    plain = filled.T @ filled / np.sqrt(np.outer(counts, counts))
    scale = np.sqrt(plain.diagonal()) + 1e-300
    for most in range(min(_MOST_LAGS, len(errors) // (8 * p)), 0, -1):
        rows = windows(errors / scale, most)
        rows = rows[~np.isnan(rows).any(axis=(1, 2))]
        if len(rows) >= max(6 * p * most, seen.all(axis=1).sum() / 4):
            break
    else:
        return np.zeros((0, p, p)), plain
    now, count, found = rows[:, 0], len(rows), []
    for lags in range(most + 1):
        past = rows[:, 1 : lags + 1].reshape(count, lags * p)
        coefficients = least_squares(past, now).T
        left = now - past @ coefficients.T
        covariance = left.T @ left / (count - lags * p)
        price = 2 * np.log(np.log(count)) * lags * p * p / count
        criterion = np.linalg.slogdet(left.T @ left / count + 1e-14 * np.eye(p))[1] + price
        found.append((criterion, lags, coefficients, covariance))
    _, lags, coefficients, covariance = min(found, key=lambda one: one[0])
    companion = np.vstack([coefficients, np.eye(max(lags - 1, 0) * p, lags * p)])
    radius = np.abs(np.linalg.eigvals(companion)).max() if lags else 0.0
    shrinking = min(1.0, (1 - 1 / count) / max(radius, 0.5)) ** np.arange(1, lags + 1)
    matrices = coefficients.reshape(p, lags, p).transpose(1, 0, 2) * shrinking[:, None, None]
    return matrices * scale[:, None] / scale, covariance * np.outer(scale, scale)

"""Dead times, from a one-step regression."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg

from tautnet.arrays import Array, Indices

_OUTPUT_LAGS = 4
_INPUT_LAGS = 2
_MOST_ROWS = 4000
_MOST_DELAY = 250
# A shorter dead time costs no more than a state or two, which the search tries anyway.
_LEAST_DELAY = 2
# A delay is worth trying if it lowers the one-step error by this factor.
_WORTHWHILE = 0.98
# And if twice the log-likelihood gains this much, as the best of many delays seldom does by luck.
_EVIDENCE = 20.0
# Each input costs a regression on all the others.
_MOST_INPUTS = 24
# Sums of products are blind to anything below this part of them.
_ROUNDING = 1e-13

Pairs = list[tuple[Array, Array]]


def _windows(runs: Pairs, length: int) -> Array:
    """(rows, signals, length), inputs first and the newest sample last."""
    joined = [np.hstack(run) for run in runs if len(run[1]) >= length]
    views = [sliding_window_view(signals, length, axis=0) for signals in joined]
    skip = sum(map(len, views)) // _MOST_ROWS + 1
    return np.concatenate([view[::skip] for view in views])


def _regress(
    windows: Array, inputs: int, delays: dict[int, int], lags: int, columns: Array
) -> tuple[Array, Array]:
    """Explain columns by past outputs, some inputs at these delays and a constant, in that order.

    Returns the coefficients and the residuals.
    """
    newest = windows.shape[2] - 1
    past = windows[:, inputs:, newest - _OUTPUT_LAGS : newest].reshape(len(windows), -1)
    driving = [windows[:, k, newest - d - lags : newest - d] for k, d in delays.items()]
    regressors = np.hstack([past, *driving, np.ones((len(past), 1))])
    coefficients = linalg.pinv(regressors, rtol=1e-9) @ columns
    return coefficients, columns - regressors @ coefficients


def _left_by_delay(windows: Array, delays: Indices, k: int, most: int) -> Array:
    """The log of the one-step error with input k at each delay from 0 to ``most``.

    The other regressors are projected out once, which leaves a tiny regression for each delay.
    """
    inputs, count = len(delays), most + _INPUT_LAGS
    columns = np.hstack([windows[:, k, -2 : -2 - count : -1], windows[:, inputs:, -1]])
    others = {other: int(delay) for other, delay in enumerate(delays) if other != k}
    _, residuals = _regress(windows, inputs, others, _INPUT_LAGS, columns)
    moments = residuals.T @ residuals / len(residuals)
    lags = sliding_window_view(np.arange(count), _INPUT_LAGS)
    among, across = moments[lags[:, :, None], lags[:, None, :]], moments[lags, count:]
    total = moments.diagonal()[count:]
    left = total - np.sum(across * (np.linalg.pinv(among, _ROUNDING) @ across), axis=1)
    return np.asarray(np.log(np.maximum(left, _ROUNDING * total) + 1e-20).sum(axis=1))


def dead_times(runs: Pairs) -> Indices:
    """For each input, the delay in samples at which it best explains the next output."""
    inputs = runs[0][0].shape[1]
    delays = np.zeros(inputs, dtype=np.int64)
    most = min(max(len(y) for _, y in runs) // 10, _MOST_DELAY)
    if most < _LEAST_DELAY or inputs > _MOST_INPUTS:
        return delays
    windows = _windows(runs, most + _OUTPUT_LAGS + 1)
    worthwhile = max(-np.log(_WORTHWHILE), _EVIDENCE / len(windows))
    for k in range(inputs):
        left = _left_by_delay(windows, delays, k, most)
        if left.argmin() >= _LEAST_DELAY and left[0] - left.min() > worthwhile:
            delays[k] = left.argmin()
    return delays

"""Dead times, from a one-step regression."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tautnet.arrays import Array, Indices
from tautnet.identify.linear.arx import Sampled, thinned_windows
from tautnet.identify.regression import least_squares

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


def _left_by_delay(rows: Array, delays: Indices, k: int, most: int) -> Array:
    """The log of the one-step error with input k at each delay from 0 to ``most``.

    The other regressors are projected out once, which leaves a tiny regression for each delay.
    """
    inputs, count = len(delays), most + _INPUT_LAGS
    columns = np.hstack([rows[:, 1 : count + 1, k], rows[:, 0, inputs:]])
    past = rows[:, 1 : _OUTPUT_LAGS + 1, inputs:].reshape(len(rows), -1)
    others = [rows[:, d + 1 :, j][:, :_INPUT_LAGS] for j, d in enumerate(delays) if j != k]
    regressors = np.hstack([past, *others, np.ones((len(rows), 1))])
    residuals = columns - regressors @ least_squares(regressors, columns)
    moments = residuals.T @ residuals / len(residuals)
    lags = sliding_window_view(np.arange(count), _INPUT_LAGS)
    among, across = moments[lags[:, :, None], lags[:, None, :]], moments[lags, count:]
    total = moments.diagonal()[count:]
    left = total - np.sum(across * (np.linalg.pinv(among, _ROUNDING) @ across), axis=1)
    return np.asarray(np.log(np.maximum(left, _ROUNDING * total) + 1e-20).sum(axis=1))


def dead_times(runs: Sequence[Sampled]) -> Indices:
    """For each input, the delay in samples at which it best explains the next output."""
    inputs = runs[0][0].shape[1]
    delays = np.zeros(inputs, dtype=np.int64)
    most = min(max(len(y) for _, y, _ in runs) // 10, _MOST_DELAY)
    if most < _LEAST_DELAY or inputs > _MOST_INPUTS:
        return delays
    rows = thinned_windows(runs, most + _OUTPUT_LAGS, _MOST_ROWS)
    if not len(rows):
        return delays
    worthwhile = max(-np.log(_WORTHWHILE), _EVIDENCE / len(rows))
    for k in range(inputs):
        left = _left_by_delay(rows, delays, k, most)
        if left.argmin() >= _LEAST_DELAY and left[0] - left.min() > worthwhile:
            delays[k] = left.argmin()
    return delays

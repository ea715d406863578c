"""Models from a regression of each output on the past. Feedback does not bias them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tautnet.arrays import Array
from tautnet.identify.linear.system import LinearSystem
from tautnet.identify.regression import least_squares, windows

# More rows would sharpen only what training refines anyway.
_MOST_ROWS = 20000
_ROUNDING = 1e-13

# Evenly sampled inputs and outputs without gaps, and which samples may be trained on.
Sampled = tuple[Array, Array, NDArray[np.bool_]]


def thinned_windows(runs: Sequence[Sampled], lags: int, most: int) -> Array:
    """(rows, lags + 1, inputs and outputs) for about ``most`` usable rows, the newest lag first."""
    skip = sum(max(len(y) - lags, 0) for _, y, _ in runs) // most + 1
    none = np.empty((0, lags + 1, runs[0][0].shape[1] + runs[0][1].shape[1]))
    each = [
        np.dstack([windows(z, lags)[::skip][usable[lags::skip]] for z in (u, y)])
        for u, y, usable in runs
        if len(y) > lags
    ]
    return np.concatenate([none, *each])


def _regressors(runs: Sequence[Sampled], lags: int) -> tuple[Array, Array, Array]:
    """The past (rows, lags * signals) with the newest first, then ``[u; 1]``, and the outputs."""
    inputs, signals = runs[0][0].shape[1], np.hstack(runs[0][:2]).shape[1]
    rows = thinned_windows(runs, lags, _MOST_ROWS)
    now = np.column_stack([rows[:, 0, :inputs], np.ones(len(rows))])
    return rows[:, 1:].reshape(len(rows), lags * signals), now, rows[:, 0, inputs:]


def _without(now: Array, strictly_proper: Sequence[int]) -> Array:
    now = now.copy()
    now[:, list(strictly_proper)] = 0.0
    return now


def arx(
    runs: Sequence[Sampled], lags: int, strictly_proper: Sequence[int], decay: float
) -> LinearSystem:
    """The least-squares ARX model in observer form, where ``I + A - K C`` is nilpotent.

    The ``strictly_proper`` inputs have no feedthrough.
    """
    past, now, y = _regressors(runs, lags)
    p, n = y.shape[1], lags * y.shape[1]
    coefficients = least_squares(
        np.hstack([past, _without(now, strictly_proper)]), y, decay=decay
    ).T
    by_past, d = np.split(coefficients, [past.shape[1]], axis=1)
    blocks = by_past.reshape(p, lags, -1).transpose(1, 0, 2).reshape(n, -1)
    gain, c = blocks[:, -p:], np.eye(p, n)
    b = np.column_stack([blocks[:, :-p], np.zeros(n)]) + gain @ d
    return LinearSystem(np.eye(n, k=p) + gain @ c - np.eye(n), b, c, d, gain)


def predictor_subspace(
    runs: Sequence[Sampled], states: int, lags: int, strictly_proper: Sequence[int]
) -> LinearSystem | None:
    """A model whose states are the leading directions in which a long ARX model sees the past.

    This is Chiuso's PBSID. Returns None if the records are too short for it.
    """
    past, now, y = _regressors(runs, lags + 1)
    p, signals = y.shape[1], past.shape[1] // (lags + 1)
    if len(y) < 2 * past.shape[1] or states > lags * p:
        return None
    recent, seen = past[:, :-signals], _without(now, strictly_proper)
    markov = least_squares(np.hstack([recent, seen]), y, decay=1.0).T[:, : recent.shape[1]]
    futures = np.zeros((lags * p, recent.shape[1]))
    for ahead in range(lags):
        futures[ahead * p :][:p, : (lags - ahead) * signals] = markov[:, ahead * signals :]
    predicted = recent @ futures.T
    variances, axes = np.linalg.eigh(predicted.T @ predicted / len(y))
    leading = (axes / np.sqrt(np.maximum(variances, 0) + _ROUNDING))[:, ::-1][:, :states]
    x, before = predicted @ leading, past[:, signals:] @ futures.T @ leading
    c, d = np.split(least_squares(np.hstack([x, seen]), y).T, [states], axis=1)
    u = np.column_stack([past[:, : signals - p], now[:, -1]])
    errors = past[:, signals - p : signals] - before @ c.T - u @ d.T
    a, b, gain = np.split(least_squares(np.hstack([before, u, errors]), x).T, [states, -p], axis=1)
    return LinearSystem(a - np.eye(states), b, c, d, gain)

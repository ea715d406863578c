"""Models from a regression of each output on the past. Feedback does not bias them."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tautnet.arrays import Array
from tautnet.identify.linear.system import LinearSystem

# More rows would sharpen only what training refines anyway.
_MOST_ROWS = 20000
# Keeps the regression solvable on noise-free signals and on constant inputs.
_ROUNDING = 1e-13

# Evenly sampled inputs and outputs without gaps, and which samples may be trained on.
Sampled = tuple[Array, Array, NDArray[np.bool_]]


def _windows(runs: Sequence[Sampled], lags: int) -> tuple[Array, Array, Array]:
    """The past (rows, lags * signals) with the newest first, then ``[u; 1]``, and the outputs."""
    parts, inputs = [], runs[0][0].shape[1]
    skip = sum(len(y) for _, y, _ in runs) // _MOST_ROWS + 1
    for u, y, usable in runs:
        if len(y) > lags:
            view = sliding_window_view(np.hstack([u, y]), lags + 1, axis=0)
            parts.append(view[::skip][usable[lags::skip]])
    if not parts:
        parts = [np.empty((0, inputs + runs[0][1].shape[1], lags + 1))]
    windows = np.concatenate(parts).transpose(0, 2, 1)[:, ::-1]
    now = np.column_stack([windows[:, 0, :inputs], np.ones(len(windows))])
    past = windows[:, 1:].reshape(len(windows), lags * windows.shape[2])
    return past, now, windows[:, 0, inputs:]


def regress(regressors: Array, targets: Array, decay: float) -> Array:
    """Coefficients (targets, regressors), with a prior of this precision in units of the error."""
    moments, across = regressors.T @ regressors, regressors.T @ targets
    floor, eye = _ROUNDING * (np.trace(moments) + 1), np.eye(len(moments))
    plain = np.linalg.solve(moments + floor * eye, across)
    if not decay:
        return np.asarray(plain.T)
    squares = np.sum((targets - regressors @ plain) ** 2, axis=0)
    ridges = decay * squares / max(len(targets) - len(moments), 1) + floor
    return np.asarray(
        np.linalg.solve(moments + ridges[:, None, None] * eye, across.T[..., None])[..., 0]
    )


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
    past, now, y = _windows(runs, lags)
    p, n = y.shape[1], lags * y.shape[1]
    coefficients = regress(np.hstack([past, _without(now, strictly_proper)]), y, decay)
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
    past, now, y = _windows(runs, lags + 1)
    p, signals = y.shape[1], past.shape[1] // (lags + 1)
    if len(y) < 2 * past.shape[1] or states > lags * p:
        return None
    recent, seen = past[:, :-signals], _without(now, strictly_proper)
    markov = regress(np.hstack([recent, seen]), y, 1.0)[:, : recent.shape[1]]
    futures = np.zeros((lags * p, recent.shape[1]))
    for ahead in range(lags):
        futures[ahead * p :][:p, : (lags - ahead) * signals] = markov[:, ahead * signals :]
    predicted = recent @ futures.T
    variances, axes = np.linalg.eigh(predicted.T @ predicted / len(y))
    leading = (axes / np.sqrt(np.maximum(variances, 0) + _ROUNDING))[:, ::-1][:, :states]
    x, before = predicted @ leading, past[:, signals:] @ futures.T @ leading
    c, d = np.split(regress(np.hstack([x, seen]), y, 0.0), [states], axis=1)
    u = np.column_stack([past[:, : signals - p], now[:, -1]])
    errors = past[:, signals - p : signals] - before @ c.T - u @ d.T
    a, b, gain = np.split(regress(np.hstack([before, u, errors]), x, 0.0), [states, -p], axis=1)
    return LinearSystem(a - np.eye(states), b, c, d, gain)

"""Logs with rows for working hours only. Does the plant run on in the gaps, or stand still?

An ARX model of the unbroken rows predicts the first row after each gap in both ways: as the very
next step, and after all the steps of the gap, with the inputs held.
"""

import numpy as np

from tautnet.arrays import Indices
from tautnet.data.record import PAUSE_STEPS, Mask, Record
from tautnet.errors import warn

_LAGS = 2  # so that a week of five rows gives three equations
_FEWEST_GAPS = 3
_LONGEST = 300  # steps to predict, by when a plant has long left its state
_EVIDENCE = 15.0  # twice the logarithm of the likelihood ratio
_ALIKE = 4.0  # A right prediction has at most this many times the usual squared error.


def standstill(record: Record) -> tuple[float, float] | None:
    """If the plant stands still in regular gaps, the step and the shortest interval that is one."""
    intervals = np.diff(record.t)
    if len(intervals) < 10 * _FEWEST_GAPS:
        return None
    step = float(np.median(intervals))
    broken = intervals > 1.5 * step
    gaps = broken if record._stretch is None else broken & (np.diff(record._stretch) == 0)
    if not gaps.any():
        return None
    # Beside the nights, a few dropped rows are no gaps.
    typical = np.quantile(intervals[gaps], 0.5, weights=intervals[gaps], method="inverted_cdf")
    shortest = float(np.clip(typical / 2, 1.5 * step, PAUSE_STEPS * step))
    after = np.flatnonzero(gaps & (intervals > shortest)) + 1
    spacing = np.diff(record.t[after])
    if len(after) < _FEWEST_GAPS or np.mean(np.abs(spacing - np.median(spacing)) < step) < 0.6:
        return None
    if not (errors := _log_errors(record, broken, after, step)):
        return None
    count, usual, still, running = errors
    if still - usual < np.log(_ALIKE) and count * (running - still) > _EVIDENCE:
        return step, shortest
    if min(still, running) - usual > np.log(_ALIKE) and shortest < PAUSE_STEPS * step:
        warn(
            f"the record has {len(after)} regular gaps, as for days off, in which the plant "
            "neither stands still nor runs on with its inputs held. Add rows for them, with the "
            "inputs that it had then and empty outputs"
        )
    return None


def _log_errors(record: Record, broken: Mask, after: Indices, step: float) -> tuple[float, ...]:
    """How many gaps could be tested, and three logarithms of a squared error. Empty if too few.

    They are that of the unbroken rows, and that of the rows ``after`` gaps in each of the two ways.
    """
    signals = np.c_[record.y, record.u]
    signals = (signals - np.nanmean(signals, axis=0)) / np.fmax(np.nanstd(signals, axis=0), 1e-300)
    y, u = np.hsplit(signals, [len(record.outputs)])
    rows = np.arange(_LAGS, len(y))
    past = np.hstack([signals[rows - lag] for lag in range(1, _LAGS + 1)])
    regressors = np.c_[past, u[rows], np.ones(len(rows))]
    whole = ~np.isnan(np.c_[past, y[rows]]).any(axis=1)
    unbroken = whole & (np.convolve(broken, np.ones(_LAGS), "valid") == 0)
    first = whole & np.isin(rows, after)
    if unbroken.sum() < 3 * regressors.shape[1] or first.sum() < _FEWEST_GAPS:
        return ()
    law = np.linalg.lstsq(regressors[unbroken], y[rows[unbroken]])[0]
    errors = y[rows] - regressors @ law

    state, held = past[first], u[rows[first] - 1]
    skipped = np.minimum(np.rint(np.diff(record.t)[rows[first] - 1] / step) - 1, _LONGEST)
    for k in range(int(skipped.max())):
        later = np.c_[np.c_[state, held, np.ones(len(held))] @ law, held, state]
        state = np.where((k < skipped)[:, None], later[:, : state.shape[1]], state)
    running = y[rows[first]] - np.c_[state, regressors[first, state.shape[1] :]] @ law
    each = errors[unbroken], errors[first], running
    return first.sum(), *(np.log(np.mean(own**2, axis=0) + 1e-12).mean() for own in each)

"""Signals that were logged in a misleading way: a slow sensor's repeats, and a wrapped angle."""

import math

import numpy as np
from numpy.typing import NDArray

from tautnet.arrays import Array

_FEWEST_CHANGES = 10
_LONGEST_DELAY = 50
_ANGLES = (360.0, math.tau)
_COUNTS = tuple(2.0**bits for bits in range(8, 33))  # of encoders and counters


def rows_per_reading(u: Array, y: Array) -> float | None:
    """For how many rows the logger repeats each value of a slow sensor; None for a live one.

    A quantised signal also stands still, but then it moves on to the next level. A slow sensor
    stands still, skips levels, and stands still again.
    """
    known = ~np.isnan(y)
    values = y[known]
    changes = np.flatnonzero(np.diff(values)) + 1
    if not _FEWEST_CHANGES <= len(changes) <= 0.6 * len(values):
        return None
    holds = np.diff(changes)
    levels = np.unique(values[np.r_[0, changes]], return_inverse=True)[1]
    if np.mean(holds > 1) < 0.8 or np.mean(np.abs(np.diff(levels)) > 1) < 0.5:
        return None
    usual = float(np.median(holds))
    on_a_beat = bool(np.mean(np.abs(holds - usual) <= usual // 4) > 0.8)
    return None if _fast_plant(u, y, np.flatnonzero(known)[changes[:1000]], on_a_beat) else usual


def _fast_plant(u: Array, y: Array, rows: NDArray[np.intp], on_a_beat: bool) -> bool:
    """Whether the output changes, in these rows, only because stepped inputs have just done so."""
    moved = np.diff(u[: rows[-1] + 1], axis=0, prepend=u[:1]) != 0
    stepped = moved[:, moved.mean(axis=0) < 0.5].any(axis=1)
    earlier = np.maximum(rows[:, None] - np.arange(_LONGEST_DELAY + 1), 0)
    delays = np.flatnonzero(stepped[earlier].mean(axis=0) > min(0.6 + stepped.mean(), 0.9))
    if stepped.mean() > 0.6 or not len(delays) or not on_a_beat:
        return bool(stepped.mean() <= 0.6 and len(delays))

    def left(*regressors: Array) -> float:
        known = np.column_stack([*regressors, np.ones(len(rows) - 1)])
        return float(np.std(y[rows[1:]] - known @ np.linalg.lstsq(known, y[rows[1:]])[0]))

    # A sensor may keep the inputs' beat. It then skips steps, or its readings show a memory.
    causes = min((np.nan_to_num(u[earlier[1:, delay]]) for delay in delays), key=left)
    remembers = left(causes, y[rows[:-1]]) < 0.7 * left(causes) - 1e-6 * y[rows].std()
    return not remembers and stepped.sum() < 1.8 * len(rows)


def wrapping_period(signal: Array) -> float | None:
    """The period at which a signal jumps from one end of its range to the other, if it does."""
    low, high = float(np.fmin.reduce(signal)), float(np.fmax.reduce(signal))
    # A command of 0 to 255 swings from end to end too, but stays there.
    counts = low % 1 == high % 1 == 0 and np.mean((signal == low) | (signal == high)) < 0.03
    for period in _ANGLES + _COUNTS * bool(counts):
        margin = 0.02 * period  # for noise that was added after the wrapping
        fits = any(a - margin <= low and high <= a + period + margin for a in (0, -period / 2))
        if fits and high - low > 0.75 * period and _smooth_across_jumps(signal, period):
            return period
    return None


def _smooth_across_jumps(signal: Array, period: float) -> bool:
    """Whether, once unwrapped, the jumps are steps like those beside them."""
    steps = np.diff(signal[~np.isnan(signal)])
    jumps = np.flatnonzero(np.abs(steps) > period / 2)
    if not len(jumps) or np.count_nonzero(steps) < len(jumps) + _FEWEST_CHANGES:
        return False
    sizes = np.abs(steps - period * np.rint(steps / period))
    beside = np.pad(sizes, 3)[jumps[:, None] + np.array([0, 1, 2, 4, 5, 6])].max(axis=1)
    alike = (sizes[jumps] <= 3 * beside) & (sizes[jumps] < period / 4)
    return bool(alike.mean() > 0.8)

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
    on_a_beat = np.mean(np.abs(holds - usual) <= usual // 4) > 0.8
    if not on_a_beat and _only_after_steps(u, np.flatnonzero(known)[changes[:1000]]):
        return None
    return usual


def _only_after_steps(u: Array, rows: NDArray[np.intp]) -> bool:
    """Whether the output changes a fixed time after stepped inputs do, as a fast plant's would."""
    moved = np.diff(u[: rows[-1] + 1], axis=0, prepend=u[:1]) != 0
    stepped = moved[:, moved.mean(axis=0) < 0.5].any(axis=1)
    earlier = np.maximum(rows[:, None] - np.arange(_LONGEST_DELAY + 1), 0)
    return bool(stepped.mean() < 0.6 and stepped[earlier].mean(axis=0).max() > 0.9)


def wrapping_period(signal: Array) -> float | None:
    """The period at which a signal jumps from one end of its range to the other, if it does."""
    low, high = float(np.fmin.reduce(signal)), float(np.fmax.reduce(signal))
    for period in _ANGLES + _COUNTS if low % 1 == high % 1 == 0 else _ANGLES:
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

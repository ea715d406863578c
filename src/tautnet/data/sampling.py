"""The one rule for "evenly sampled": each interval is a whole number of steps."""

from collections.abc import Sequence

import numpy as np

from tautnet.arrays import Array

# How far the mean step may lie from the one expected, as two loggers' clocks do.
DRIFT = 0.01
# How far one interval may, in steps. Training takes only rounded stamps for even, so that it
# loses nothing; a model that is tied to a step also accepts a logger's jitter.
ROUNDING, JITTER = 0.02, 0.25


def whole_steps(intervals: Array, step: float) -> Array:
    """The steps in each interval, which are more than one where rows were dropped."""
    return np.maximum(np.rint(intervals / step), 1)


def stray_step(intervals: Array, step: float, tolerance: float = JITTER) -> float | None:
    """A step found among the intervals that contradicts ``step``, or None if they are even."""
    if np.abs(intervals - step).max(initial=0.0) < DRIFT * step / 2:
        return None  # the usual case, and quantiles are slow on many short records
    counts = whole_steps(intervals, step)
    excess = intervals - counts * step
    checks = (
        (np.quantile(intervals, 0.25), tolerance),
        (step + excess[np.abs(excess).argmax()], tolerance),
        (intervals.sum() / counts.sum(), DRIFT + tolerance / counts.sum()),
    )
    return next((float(found) for found, most in checks if abs(found / step - 1) > most), None)


def even_step(intervals: Sequence[Array]) -> float | None:
    """The step at which all records are evenly sampled, given each one's intervals, or None."""
    pooled = np.concatenate(intervals)
    counts = whole_steps(pooled, float(np.quantile(pooled, 0.25)))
    # Twelve digits drop the rounding that differences of times pick up.
    step = float(f"{pooled.sum() / counts.sum():.12g}")
    return step if all(stray_step(own, step, ROUNDING) is None for own in intervals) else None

"""Stretches in which a sensor repeats one value while the plant goes on.

A true signal stands still too: at a limit, at rest, or between two levels of a coarse sensor. But
it slows down first, or comes back to that value, or the inputs show why.
"""

from typing import NamedTuple

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.data.record import Mask

# A stretch has this many readings, and is this many times as long as the sensor's own long runs.
_SHORTEST, _RARER = 20, 10
_BESIDE = 20  # the readings on each side that show whether the sensor is live


class Stretch(NamedTuple):
    """Rows that all hold one value.

    Attributes:
        rows: Those after the last true reading.
        dead: Whether the value is far from any that the sensor gives when it works.
        jumps: Whether a frozen sensor comes back with a jump, and live.
    """

    rows: slice
    dead: bool
    jumps: bool


def constant_runs(values: Array) -> tuple[Indices, Indices]:
    """Where each run of equal values starts, and where it stops."""
    starts = np.flatnonzero(np.diff(values, prepend=np.nan) != 0)
    return starts, np.append(starts[1:], len(values))[: len(starts)]


def frozen_stretches(signal: Array, causes: Array | None = None) -> list[Stretch]:
    """Where a signal is frozen or dead. Its ``causes`` (samples, inputs) may excuse it."""
    known = np.flatnonzero(~np.isnan(signal))
    values = signal[known]
    starts, stops = constant_runs(values)
    levels, lengths = values[starts], stops - starts
    if len(starts) < _BESIDE or lengths.max() < _SHORTEST:
        return []
    causes = np.empty((len(signal), 0)) if causes is None else causes
    long = np.flatnonzero(lengths >= max(_SHORTEST, _RARER * np.quantile(lengths, 0.98)))
    if not long.any():
        return []
    quantum = np.median(np.diff(np.unique(levels)))
    rare_step = np.quantile(np.abs(np.diff(levels)), 0.98)
    rest = min(5 * np.quantile(lengths, 0.9), _SHORTEST)
    found = []
    for k in long[long > 0].tolist():
        first, last, value = int(starts[k]), int(stops[k]), levels[k]
        before, after = values[max(first - _BESIDE, 0) : first + 1], values[last : last + _BESIDE]
        live = _live(before[:-1], quantum) and _abrupt(before)
        rows = slice(int(known[first]), int(known[last - 1]) + 1)
        if live and _far(value, levels, rare_step):
            if _as_usual(causes, signal == value):
                found.append(Stretch(rows, dead=True, jumps=False))
            continue
        visits = lengths[levels == value]
        rests_there = value == 0 or np.sum(visits >= rest) > 1
        if rests_there or _at_a_limit(value, values, len(visits)) or not _moving(causes[rows]):
            continue
        jump = abs(after[0] - value) if len(after) else 0.0
        # A coarse sensor shows no noise. But it would not skip levels after a true rest, nor rest
        # while all the inputs go on as ever.
        if live or jump > 3 * rare_step or _as_lively(causes, rows):
            jumps = _live(after, quantum) and jump > 4 * np.abs(np.diff(after)).mean()
            found.append(Stretch(slice(rows.start + 1, rows.stop), dead=False, jumps=bool(jumps)))
    return found


def _at_a_limit(value: float, values: Array, visits: int) -> bool:
    """Whether nothing lies beyond a value, or only spikes beyond one that is often reached."""
    beyond = min(np.sum(values > value), np.sum(values < value))
    return bool(not beyond or (visits > 2 and beyond < 0.002 * len(values)))


def _live(values: Array, quantum: float) -> bool:
    """Whether readings are rougher than rounding makes them, whatever their trend."""
    if len(values) < _BESIDE // 2 or np.mean(np.diff(values) == 0) > 0.5:
        return False
    return bool(np.median(np.abs(np.diff(values, 3))) > 1.5 * quantum)


def _abrupt(values: Array) -> bool:
    """Whether the last steps are like those before, and have not died away."""
    steps = np.abs(np.diff(values))
    return bool(steps[-3:].max() > 0.3 * np.median(steps))


def _far(value: float, levels: Array, rare_step: float) -> bool:
    others = levels[levels != value]
    low, high = np.quantile(others, [0.002, 0.998])
    gap = max(low - value, value - high)
    return bool(gap > max(3 * rare_step, (high - low) / 4))


def _moving(causes: Array) -> bool:
    """Whether any input moves, early enough for the output to follow."""
    early = causes[: len(causes) * 4 // 5]
    return not early.shape[1] or bool(np.any(early != early[0]))


def _as_lively(causes: Array, rows: slice) -> bool:
    """Whether every input swings as widely in some rows as elsewhere, in each third of them."""
    spreads = [third.std(axis=0) for third in np.array_split(causes[rows], 3)]
    return bool(causes.shape[1] and np.all(spreads >= causes.std(axis=0) / 2))


def _as_usual(causes: Array, rows: Mask) -> bool:
    """Whether the inputs keep to their range in some rows, so that nothing was switched off."""
    low, high = np.quantile(causes[~rows], [0.05, 0.95], axis=0)
    inside = (low <= causes[rows]) & (causes[rows] <= high)
    return bool(np.all(inside.mean(axis=0) > 0.25))

"""Signals that were sampled on clocks of their own, put on common rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from tautnet.arrays import Array
from tautnet.data import limits
from tautnet.data.sampling import whole_steps
from tautnet.data.table import Column, Time
from tautnet.data.units import in_seconds
from tautnet.errors import InputError, warn

# Just over half a step, so that rounding cannot decide where a sample midway goes.
_REACH = 0.5 + 1e-6
_CLOSE = 0.25  # in steps: within this of a row, a sample's place is in no doubt


def clock_of(seconds: Array) -> Time:
    """The clock of a signal that comes with its own times."""
    seconds = np.asarray(seconds, np.float64)
    return Time(seconds, "s", (Column("time", "s", "number", seconds),))


def align(columns: Sequence[Column], held: int = 0) -> tuple[Time, list[Column]]:
    """Put columns that have clocks on the rows of the one with most samples.

    A sample goes to the nearest row, or gets a new one in a gap. The first ``held`` columns keep
    their last value between samples, and the others are empty there.
    """
    clocks = [column.clock for column in columns if column.clock]
    base = max(clocks, key=lambda clock: len(clock.values))
    if all(np.array_equal(clock.values, base.values) for clock in clocks):
        return base, list(columns)
    if any(np.any(np.diff(clock.values) < 0) for clock in clocks):
        raise InputError("the signals have different clocks, and one of them goes back")
    sources = [base, *clocks]  # a row is written with the base's time if it has one
    grid, stamped = np.unique(base.values), np.concatenate([c.values for c in sources])
    placed = np.concatenate([_placed(clock.values, grid) for clock in sources])
    times, first, rows = np.unique(placed, return_index=True, return_inverse=True)
    limits.check(limits.CELLS, len(times) * len(columns), "the aligned table")
    own_rows = np.split(rows, np.cumsum([len(clock.values) for clock in sources]))[1:-1]
    aligned = []
    for k, (column, own) in enumerate(zip(columns, own_rows, strict=True)):
        samples = np.full(len(times), -1)
        np.maximum.at(samples, own, np.arange(len(own)))
        aligned.append(column.take(np.maximum.accumulate(samples) if k < held else samples))
    moved = in_seconds(np.abs(placed - stamped), base.unit).max()
    merged = sum(len(own) - len(np.unique(own)) for own in own_rows)
    warn(
        f"the signals have different clocks, and are put on {len(times)} common rows. Times move "
        f"by up to {moved:.3g} s, inputs are held, and outputs are empty where not measured"
        + (f". {merged} sample(s) give way to a later one in the same row" if merged else "")
    )
    written = zip(*(clock.columns for clock in sources), strict=True)
    stamps = tuple(joined(parts).take(first) for parts in written)
    return replace(base, values=times, columns=stamps), aligned


def _placed(times: Array, grid: Array) -> Array:
    """Each time's point of the grid, which goes on at its usual step where it has a gap."""
    if len(grid) < 2 or np.array_equal(times, grid):
        return times
    step = np.median(np.diff(grid))
    ends = step * np.ceil(np.maximum([grid[0] - times[0], times[-1] - grid[-1]], step) / step)
    grid = np.concatenate([[grid[0] - ends[0]], grid, [grid[-1] + ends[1]]])
    beats = np.cumsum([0, *whole_steps(np.diff(grid), step)])
    exact = np.interp(times, grid, beats)
    nearest = np.floor(exact + 1 - _REACH)
    # Jitter sends samples that lie midway now to one side and now to the other, so that they
    # collide. They keep to one side if each stays as far from its row as the one before it.
    lag = np.unwrap(exact - nearest, period=1)
    sure = np.maximum.accumulate(np.arange(len(lag)) * (np.abs(exact - nearest) < _CLOSE))
    steady = np.rint(exact - lag + np.rint(lag[sure]))
    ways = [nearest, steady] if np.abs(exact - steady).max() < 1 else [nearest]
    return np.asarray(np.interp(max(ways, key=lambda rows: len(np.unique(rows))), beats, grid))


def joined(parts: Sequence[Column]) -> Column:
    """Parts of a column, one after another."""
    if len(parts) == 1:
        return parts[0]
    written = all(part.cells is not None for part in parts)
    cells = pd.concat([part.cells for part in parts]) if written else None
    values = np.concatenate([part.values for part in parts])
    return replace(parts[0], values=values, cells=cells, ambiguous=None)

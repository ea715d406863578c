"""Which columns of a table hold its time, and the time of each row."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from tautnet.arrays import Array
from tautnet.data.arguments import from_origin
from tautnet.data.names import fold, is_time_name, listed
from tautnet.data.sampling import DRIFT, even_step
from tautnet.data.table import Column, Table, Time
from tautnet.data.units import in_seconds, seconds_in, split_suffix
from tautnet.errors import InputError, require_positive, warn
from tautnet.readers.cells import DATE, MOMENT, YEARLESS
from tautnet.readers.options import ReadOptions
from tautnet.readers.stamps import clock_seconds, packed_stamps, stamp_seconds

# Unix time, in seconds, a spreadsheet's days and MATLAB's, from 2001 to 2039.
_UNIX_TIMES, _SERIAL_DAYS, _DATENUMS = (1e9, 2.2e9), (36_892, 51_136), (730_852, 745_096)
# Few plants are logged less often than this, in seconds, but by the quarter hour.
_SLOW, _QUARTER_HOUR, _DAY, _MONTH = 1000, 900, 86_400, 31 * 86_400
_RISING_SHARE = 0.9  # time may start again, for another run


def find_time(
    table: Table, options: ReadOptions, signals: Sequence[Column] = (), remembered: str = ""
) -> Time | None:
    """The time in a table's columns, if any. Those in use as ``signals`` are not considered."""
    if options.time:
        columns = _named(table, options.time)
    elif not is_time_name(remembered) and _has(table, remembered):
        columns = _named(table, remembered)
    else:
        columns = time_columns(table, signals)
        if len(columns) > 1:
            names = listed([column.name for column in columns])
            warn(f"{names} may each be the time; the first is used. For another, give --time")
        columns = columns[:1] or (_named(table, remembered) if remembered in table.names else [])
    if not columns:
        return None
    time = _read(_with_partner(columns, table), options)
    return time if options.time else _refined(time, table)


def stated_step(table: Table) -> float | None:
    """The step that a table without a time column states as metadata."""
    if table.step:
        name, step = table.step
        warn(f"{table.source} has no time column; its {name} of {step:g} s is used")
    return table.step and table.step[1]


def even_time(table: Table, rows: int, step: float) -> Time:
    """Time for a table that has none of its own."""
    require_positive(dt=step)
    if table.blank_rows:
        warn(f"{table.blank_rows} blank row(s) among the samples were skipped and take no time")
    values = np.arange(rows, dtype=np.float64) * float(step)
    return Time(values, "s", (Column("t", "s", "number", values),))


def _has(table: Table, name: str) -> bool:
    names = {title for column in table.columns for title in (column.name, *column.aliases)}
    return name in names or all(part in names for part in name.split(","))


def _named(table: Table, name: str) -> list[Column]:
    whole = name.count(",") != 1 or table.has(name)
    return [table.column(part) for part in ([name] if whole else name.split(","))]


def _unit(column: Column) -> str:
    suffix = split_suffix(column.name)[1]
    spelt_out = column.name if len(column.name) > 2 else ""
    return column.unit or next((word for word in (suffix, spelt_out) if seconds_in(word)), "")


def time_columns(table: Table, signals: Sequence[Column] = ()) -> list[Column]:
    """The likeliest time columns, by their names, their timestamps or their unit."""
    columns = [c for c in table.columns if not any(c.values is s.values for s in signals)]
    filled = [c for c in columns if c.kind != "number" or not np.isnan(c.values).all()]
    # T is as often a temperature, so it is the last resort.
    heat = [c.name for c in filled if split_suffix(c.name)[0] == "T" and not seconds_in(_unit(c))]
    called = [c for c in filled if is_time_name(c.name) and c.name not in heat]
    whole = (c for c in table.columns if c.kind == "number" and not np.isnan(c.values).any())
    first = [c for c in islice(whole, 1) if c in filled]
    ranks = (
        [c for c in called if fold(c.name) in ("t", "time")],
        [c for c in filled if c.kind == "time"][:1],
        called,
        [c for c in filled if fold(c.name).endswith("stamp")][:1],
        [c for c in first if _counts_time(c)],
        [c for c in filled if "time" in fold(c.name) and _counts_time(c) and _rises(c)][:1],
        [
            c
            for c in filled
            if c.name == "T" and not (c.unit or c.clock or table.step) and _ticks(c)
        ],
    )
    return next(filter(None, ranks), [])


def _ticks(column: Column) -> bool:
    """Whether a column starts at zero or rises evenly, as a clock does and a temperature not."""
    steps = np.diff(column.values)
    if column.kind != "number" or not len(steps) or column.values[0] == 0:
        return True
    return _rises(column) and even_step([steps]) is not None


def _rises(column: Column) -> bool:
    return bool(np.all(np.diff(column.values) > 0))


def _counts_time(column: Column) -> bool:
    """Whether a column rises in a unit of time, which siemens and henries are not."""
    unit = _unit(column)
    if not seconds_in(unit) or re.fullmatch(".?[SH]", unit):
        return False
    steps = np.diff(column.values)
    return not len(steps) or bool(steps.any() and np.mean(steps >= 0) >= _RISING_SHARE)


def _refined(time: Time, table: Table) -> Time:
    """Replace a clock of whole seconds or minutes by a finer elapsed time that agrees with it.

    Where the elapsed time is missing, pauses or starts again, the clock gives the jump.
    """
    for column in table.columns:
        unit = _unit(column) or "s" * bool(re.search("time|elapsed", fold(column.name)))
        fits = column.kind == "number" and len(column.values) == len(time.values) > 2
        if not (fits and seconds_in(unit)) or column.name == time.name:
            continue
        coarse, fine = np.diff(in_seconds(time.values, time.unit)), in_seconds(column.values, unit)
        tick = next((tick for tick in (60, 1) if not np.any(coarse % tick)), 0)
        lags = coarse - np.diff(fine)
        jumps = ~(np.abs(lags) <= 2 * tick) | (np.diff(fine) < 0)
        # A rounded clock is uneven. What it gains on the elapsed time, it soon loses again.
        drift = abs(lags[~jumps].sum()) - 2 * tick * (1 + jumps.sum())
        agrees = np.mean(jumps) < 1 - _RISING_SHARE and drift <= DRIFT * coarse[~jumps].sum()
        finer = np.mean((np.diff(fine) > 0) & (np.diff(fine) % (tick or 1) > 0)) > 0.5
        if tick and np.ptp(coarse) and agrees and finer:
            if not jumps.any():
                return Time(column.values, unit, (column,))
            steps = np.where(jumps, np.maximum(coarse, np.nanmedian(np.diff(fine))), np.diff(fine))
            return Time(np.cumsum([0, *steps]), "s", time.columns, origin=time.origin)
    return time


def _form(column: Column) -> str:
    """Whether a column holds each row's "date", "clock" or "stamp", or something else."""
    if column.kind != "time" or column.cells.dtype.kind == "M":
        return "stamp" if column.kind == "time" else ""
    cells = [cell.strip() for cell in column.cells.dropna().iloc[:100]]
    # 18.00.00 is a clock and 18.10.05 may be a date, but a date never has a field 00.
    dated = [DATE.match(c) and ".00" not in c[:8] for c in cells if MOMENT.fullmatch(c)]
    if not all(dated):
        return "stamp" if "T" in cells[0][8:9] or YEARLESS.match(cells[0]) else "clock"
    return "date" if all(map(DATE.fullmatch, cells)) else "stamp"


def _with_partner(columns: list[Column], table: Table) -> list[Column]:
    """Complete a date with its clock or a clock with its date, and put the date first."""
    if len(columns) == 1 and (own := _form(columns[0])) in ("date", "clock"):
        other = "clock" if own == "date" else "date"
        columns = columns + [c for c in table.columns if _form(c) == other][:1]
    return sorted(columns, key=lambda column: _form(column) == "clock")


def _read(columns: list[Column], options: ReadOptions) -> Time:
    if options.time_unit and not seconds_in(options.time_unit):
        raise InputError(f"--time-unit is ns, us, ms, s, min, h or d, not {options.time_unit!r}")
    first = columns[0]
    unit = options.time_unit or _unit(first)
    if len(columns) == 1 and not unit and (stamps := packed_stamps(first.values)) is not None:
        seconds, origin = stamp_seconds(stamps, unit, options)
        return Time(seconds, "s", (first,), origin=origin)
    if len(columns) == 1 and first.kind == "text":
        example = first.cells.dropna().iloc[-1]
        raise InputError(
            f"the time column {first.name!r} holds {example[:60]!r}, "
            "which is no number, date or clock time"
        )
    if len(columns) == 1 and first.kind == "number":
        return _counted(first, options.time_unit)
    if any(column.kind != "time" for column in columns):
        raise InputError("--time takes one column, or a column of dates and one of clock times")
    cells = first.cells
    if len(columns) == 2:
        cells = cells.astype("str").str.strip() + " " + columns[1].cells.astype("str").str.strip()
        cells = cells.mask(first.cells.isna() | columns[1].cells.isna())
    if cells.hasnans:
        raise InputError(f"the time is missing in data row {cells.isna().argmax() + 1}")
    if len(columns) == 1 and _form(first) == "clock":
        return Time(clock_seconds(cells, unit, options), "s", (first,))
    seconds, origin = stamp_seconds(cells, unit, options)
    return Time(seconds, "s", tuple(columns), origin=origin)


def _counted(column: Column, given: str | None) -> Time:
    """The time in a column of numbers, whose unit may have to be told from their size."""
    own = _unit(column)
    # A number that marks missing samples is still a valid time.
    column = replace(column, markers=(), unit=given or column.unit)
    values = column.numbers()
    if words := column.words():
        raise InputError(f"{column.cell(column.cells.isin(words).argmax())}, which is no time")
    guess = "" if given or own else _likely_unit(column.name, values)
    exact = column.cells is not None and column.cells.dtype.kind in "iu"
    if (exact or guess) and not np.isnan(values).any():
        values = from_origin(column.cells if exact else values)
    return Time(values, given or own or guess, (column,), own if given or guess else None)


def _likely_unit(name: str, values: Array) -> str:
    """The unit of Unix time or of a count of nanoseconds; a warning where the step is strange."""
    steps = np.abs(np.diff(values[:1000]))
    step = np.median(steps[steps > 0]) if np.any(steps > 0) else 0.0

    def is_likely(unit: str) -> bool:
        seconds = step * (seconds_in(unit) or 1)
        by_the_clock = abs(math.remainder(seconds, _QUARTER_HOUR)) < 1 and seconds <= _MONTH
        return seconds < _SLOW or by_the_clock

    low, high = _UNIX_TIMES
    unit = next((u for u in ("ms", "us", "ns") if low <= in_seconds(values[0], u) < high), "")
    if _is_dates(values[0], step):
        unit = "d"
        warn(
            f"the time {name!r} has no unit, and is read as MATLAB's dates or a spreadsheet's, in "
            "days. If that is wrong, give --time-unit s or ms"
        )
    elif _SERIAL_DAYS[0] <= values[0] < _SERIAL_DAYS[1] and 0 < step <= 1:
        warn(
            f"the time {name!r} has no unit, and is read as s. If it holds a spreadsheet's dates, "
            "give --time-unit d"
        )
    elif not is_likely(unit):
        unit = unit or ("ns" if step >= 1e6 and step % 86_400 else "")
        warn(
            f"the time {name!r} has no unit and a step of {step:g}, and is read as {unit or 's'}. "
            "If that is wrong, give --time-unit ns, us, ms or s"
        )
    return unit


def _is_dates(first: float, step: float) -> bool:
    """Whether numbers are days, and not seconds that are as large but have a round step."""
    is_round = abs(math.remainder(step, 1e-3)) < 1e-8
    if _DATENUMS[0] <= first < _DATENUMS[1]:
        return step in (0.25, 0.5, 1) or (step < 1 and not is_round)
    # The seconds of a day pass through a spreadsheet's range, so the step must also fit the hour.
    seconds = max(round(step * _DAY), 1)
    fits = math.isclose(step * _DAY, seconds, rel_tol=0.002) and 0 in (
        3600 % seconds,
        seconds % 3600,
    )
    return _SERIAL_DAYS[0] <= first < _SERIAL_DAYS[1] and fits and not is_round

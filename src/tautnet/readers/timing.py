"""Which columns of a table hold its time, and the time of each row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tautnet.arrays import Array
from tautnet.data.names import fold, is_time_name, listed, matches
from tautnet.data.table import Column, Table
from tautnet.data.units import seconds_in, split_suffix
from tautnet.errors import InputError, require_positive, warn
from tautnet.readers.cells import DATE, MOMENT
from tautnet.readers.options import ReadOptions
from tautnet.readers.stamps import clock_seconds, packed_stamps, stamp_seconds


@dataclass(frozen=True)
class Time:
    """The time of each row, and the columns that it came from."""

    values: Array
    unit: str
    columns: tuple[Column, ...]  # one, or a date and a clock

    @property
    def name(self) -> str:
        return ",".join(column.name for column in self.columns)


def find_time(
    table: Table, options: ReadOptions, signals: Sequence[Column] = (), remembered: str = ""
) -> Time | None:
    """The table's time, if it has any. Columns in use as ``signals`` are not considered."""
    if options.dt is not None:
        return even_time(table, options.dt)
    if options.time:
        columns = _named(table, options.time)
    elif not is_time_name(remembered) and _has(table, remembered):
        columns = _named(table, remembered)
    else:
        columns = _unnamed([c for c in table.columns if not any(c is s for s in signals)], table)
    if columns:
        return _read(_with_partner(columns, table), options)
    if table.step:
        warn(
            f"{table.source} has no time column; its {table.step[0]} of {table.step[1]:g} s is used"
        )
        return even_time(table, table.step[1])
    return None


def even_time(table: Table, step: float) -> Time:
    """Time for a table that has none of its own."""
    require_positive(dt=step)
    if table.blank_rows:
        warn(f"{table.blank_rows} blank row(s) among the samples were skipped and take no time")
    values = np.arange(len(table), dtype=np.float64) * float(step)
    return Time(values, "s", (Column("t", "s", "number", values),))


def _has(table: Table, name: str) -> bool:
    return name in table.names or all(part in table.names for part in name.split(","))


def _named(table: Table, name: str) -> list[Column]:
    whole = name.count(",") != 1 or matches(name, table.names, [c.unit for c in table.columns])
    return [table.column(part) for part in ([name] if whole else name.split(","))]


def _unit(column: Column) -> str:
    suffix = split_suffix(column.name)[1]
    spelt_out = column.name if len(column.name) > 2 else ""
    return column.unit or next((word for word in (suffix, spelt_out) if seconds_in(word)), "")


def _unnamed(columns: Sequence[Column], table: Table) -> list[Column]:
    """The time column that a table shows by its name, its timestamps or its unit."""
    filled = [c for c in columns if c.kind != "number" or not np.isnan(c.values).all()]
    # T is as often a temperature, so it is the last resort.
    heat = [c.name for c in filled if split_suffix(c.name)[0] == "T" and not seconds_in(_unit(c))]
    called = [c for c in filled if is_time_name(c.name) and c.name not in heat]
    first = [c for c in filled if c is table.columns[0]]
    ranks = (
        [c for c in called if fold(c.name) in ("t", "time")],
        [c for c in filled if c.kind == "time"][:1],
        called,
        [c for c in first if seconds_in(_unit(c)) and np.all(np.diff(c.values) >= 0)],
        [c for c in filled if c.name == "T" and not c.unit],
    )
    found = next(filter(None, ranks), [])
    if len(found) > 1:
        names = listed([column.name for column in found])
        warn(f"{names} may each be the time; the first is used. For another, give --time")
    return found[:1]


def _form(column: Column) -> str:
    """Whether a column holds each row's "date", "clock" or "stamp", or something else."""
    if column.kind != "time" or column.cells.dtype.kind == "M":
        return "stamp" if column.kind == "time" else ""
    cells = [cell.strip() for cell in column.cells.dropna().iloc[:100]]
    # 18.00.00 is a clock and 18.10.05 may be a date, but a date never has a field 00.
    dated = [DATE.match(c) and ".00" not in c[:8] for c in cells if MOMENT.fullmatch(c)]
    if not all(dated):
        return "stamp" if "T" in cells[0][8:9] else "clock"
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
        return Time(stamp_seconds(stamps, unit, options), "s", (first,))
    if len(columns) == 1 and first.kind == "text":
        example = first.cells.dropna().iloc[-1]
        raise InputError(
            f"the time column {first.name!r} holds {example[:60]!r}, "
            "which is no number, date or clock time"
        )
    if len(columns) == 1 and first.kind == "number":
        # A number that marks missing samples is still a valid time.
        column = replace(first, markers=(), unit=options.time_unit or first.unit)
        return Time(column.numbers(), unit, (column,))
    if any(column.kind != "time" for column in columns):
        raise InputError("--time takes one column, or a column of dates and one of clock times")
    cells = first.cells
    if len(columns) == 2:
        cells = cells.astype("str").str.strip() + " " + columns[1].cells.astype("str").str.strip()
    if cells.hasnans:
        raise InputError(f"the time is missing in data row {cells.isna().argmax() + 1}")
    read = clock_seconds if len(columns) == 1 and _form(first) == "clock" else stamp_seconds
    return Time(read(cells, unit, options), "s", tuple(columns))

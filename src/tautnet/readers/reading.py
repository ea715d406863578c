"""From a user's file to a record: to train on, or for a trained model to run on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.data.names import check_unit
from tautnet.data.record import Record
from tautnet.data.table import Column, Table
from tautnet.data.units import in_seconds, seconds_in, split_suffix
from tautnet.errors import InputError, warn
from tautnet.readers.options import AS_FOUND, ReadOptions
from tautnet.readers.remembered import read_as_trained
from tautnet.readers.sources import read_table
from tautnet.readers.timing import Time, even_time, find_time
from tautnet.readers.treatments import treat

__all__ = [
    "Run",
    "read_record",
    "read_records",
    "read_run",
    "read_signals",
    "read_table",
    "read_table_for",
    "warn_of_marker",
]

# Loggers mark a gap with a whole number of at least this size, such as -99 or 9999.
_SMALLEST_MARKER = 99
# A signal that switches between a few levels has no such thing as a far value.
_FEWEST_LEVELS = 30


def read_record(
    source: Any,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    *,
    time: str | None = None,
    dt: float | None = None,
    time_unit: str | None = None,
    time_zone: str | None = None,
    date_order: Literal["dmy", "mdy", "ymd"] | None = None,
    decimal: Literal["point", "comma"] | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    missing: str | float | Sequence[str | float] | None = None,
    sheet: str | None = None,
    header_line: int | None = None,
    run: int | None = None,
    hold_inputs: Sequence[str] = (),
    drop_repeats: Sequence[str] = (),
    unwrap: Mapping[str, float] | Sequence[str] = (),
) -> Record:
    """Read a record from a file as it was saved, or from a data frame.

    What can be read in two ways raises ``InputError``, which names the flag that settles it.
    Each flag is a keyword here: ``--date-order dmy`` is ``date_order="dmy"``.

    Args:
        source: The path of a file, or a data frame, an array or a mapping of names to arrays.
        inputs: Column names, or in a long file the names of series. Case, spaces and a unit need
            not match if only one fits.
        outputs: Likewise.
        time: The time column, or ``"DATE,CLOCK"``. By default a column called t or time.
        dt: Seconds between rows, in place of a time column.
        time_unit: The unit of a time column of numbers, such as ``"ms"``.
        time_zone: The zone of local timestamps that cross a clock change, such as
            ``"Europe/Berlin"``.
        date_order: Whether 01/02/2024 has the day or the month first.
        decimal: The decimal mark, which settles what 1,234 means.
        separator: The character between cells, or ``"tab"`` or ``"spaces"``.
        encoding: The text's encoding, such as ``"cp1251"``.
        missing: Numbers or words that stand for a missing value, beside the usual spellings.
        sheet: The workbook's sheet, or the file in a zip archive. By default the first sheet
            that holds a table.
        header_line: The line that holds the column names, counted from 1, or 0 if there is none.
        run: Which of a file's several runs to read, counted from 1.
        hold_inputs: Inputs that are logged only when they change, so that their empty cells are
            no gaps.
        drop_repeats: Outputs from slow sensors, whose repeats of the last value are no
            measurements.
        unwrap: The period of each angle that wraps round, as in ``{"yaw": 360}``.
    """
    if isinstance(unwrap, Mapping):
        unwrap = [f"{name},{period}" for name, period in unwrap.items()]
    options = ReadOptions(
        time=time,
        dt=dt,
        time_unit=time_unit,
        time_zone=time_zone,
        date_order=date_order,
        decimal=decimal,
        missing=_words(missing),
        sheet=None if sheet is None else str(sheet),
        header_line=header_line,
        separator=separator,
        encoding=encoding,
        run=run,
        hold_inputs=_words(hold_inputs),
        drop_repeats=_words(drop_repeats),
        unwrap=_words(unwrap),
    )
    return read_records(source, _words(inputs), _words(outputs), options)[0]


def read_records(
    source: Any, inputs: Sequence[str], outputs: Sequence[str], options: ReadOptions = AS_FOUND
) -> list[Record]:
    """Read each of a file's runs as a record."""
    table = read_table(source, options)
    u, y = ([table.column(name) for name in names] for names in (inputs, outputs))
    if (times := find_time(table, options, u + y)) is None:
        raise InputError(f"{table.source} has no time column. Give --time COLUMN or --dt SECONDS")
    return [_record(table, times, u, y, options)._with(_reading=options.flags())]


def read_signals(source: Any, options: ReadOptions, outputs: Sequence[str]) -> Record:
    """Read outputs alone. If the table has no time, the record's times only count the rows."""
    table = read_table(source, options)
    y = [table.column(name) for name in outputs]
    time = find_time(table, options, y)
    return _record(table, time or even_time(table, 1.0), [], y, options)._with(
        _timed=time is not None, _reading=options.flags()
    )


def read_table_for(
    source: Any, options: ReadOptions, remembered: Mapping[str, Any], variables: Sequence[Any]
) -> Table:
    """Read a table for a model, given its remembered flags and the variables that it needs."""

    def read(options: ReadOptions) -> Table:
        table = read_table(source, options)
        for variable in variables:
            column = table.column(variable.name)
            if not variable.categories:
                column.numbers()
        return table

    return read_as_trained(read, options, remembered)


def _words(given: Any) -> tuple[str, ...]:
    return () if given is None else tuple(map(str, [given] if np.isscalar(given) else given))


@dataclass(frozen=True)
class Run:
    """A file read for a model to run on."""

    record: Record  # with the model's signals, in its order
    time: Time
    rows: Indices  # the record's sample for each row of the file

    def time_columns(self) -> list[tuple[str, Any]]:
        """The file's own time, as labels and cells to write, with a row for each of its."""
        columns: list[tuple[str, Any]] = []
        for column in self.time.columns:
            scaled = column.kind == "number" and column.unit and seconds_in(column.unit) != 1
            label = f"{column.name} [{column.unit}]" if scaled else column.name
            cells = column.values if column.kind == "number" else column.labels()
            columns.append((label, cells[: len(self.rows)]))
        return columns


def read_run(
    source: Any,
    options: ReadOptions = AS_FOUND,
    *,
    inputs: Sequence[str],
    outputs: Sequence[str],
    units: Mapping[str, str],
    time_name: str,
    step: float,
    output_rows: int | None = None,
) -> Run:
    """Read a file by a model's column names, units, time column and step.

    Outputs are read from the first ``output_rows`` rows only (None: all) and are missing after
    that. With 0, the file needs no output columns.
    """
    table = read_table(source, options)
    names = [*inputs, *(() if output_rows == 0 else outputs)]
    signals = [table.column(name) for name in names]
    for name, column in zip(names, signals, strict=True):
        suffix = split_suffix(column.name)[1] if column.name != name else ""
        check_unit(name, column.unit or suffix, units.get(name, ""))
    time = find_time(table, options, signals, time_name) or even_time(table, step)
    if output_rows == 0:
        options = replace(
            options,
            drop_repeats=(),
            unwrap=[a for a in options.unwrap if a.rpartition(",")[0] in inputs],
        )
    record = _record(
        table, time, signals[: len(inputs)], signals[len(inputs) :], options, output_rows
    )
    y = record.y if record.outputs else np.full((len(record), len(outputs)), np.nan)
    record = record._with(y=y, inputs=tuple(inputs), outputs=tuple(outputs), _units=dict(units))
    times = in_seconds(time.values[: _length(table, signals)], time.unit)
    return Run(record, time, np.searchsorted(record.t, times))


def _length(table: Table, columns: Sequence[Column]) -> int:
    """The rows that these columns have. A file of arrays may hold records of several lengths."""
    lengths = {column.length: column.name for column in columns if column.length}
    if len(lengths) > 1:
        found = ", ".join(f"{name!r} has {length}" for length, name in lengths.items())
        raise InputError(f"the signals differ in their number of samples: {found}")
    return next(iter(lengths), len(table))


def _record(
    table: Table,
    time: Time,
    u: list[Column],
    y: list[Column],
    options: ReadOptions,
    output_rows: int | None = None,
) -> Record:
    try:
        rows = _length(table, [*time.columns, *u, *y])
        stop = rows if output_rows is None else min(rows, output_rows)
        signals = np.array(_signals(u, rows, rows)), np.array(_signals(y, rows, stop))
        treat(*signals, [c.name for c in u + y], [c.unit for c in u + y], options)
        return Record(
            time.values[:rows],
            *signals,
            inputs=[column.name for column in u],
            outputs=[column.name for column in y],
            units={column.name: column.unit for column in u + y},
            time_name=time.name,
            time_unit=time.unit,
        )
    except InputError as error:
        raise type(error)(f"{table.source}: {error}") from None


def _signals(columns: Sequence[Column], rows: int, stop: int) -> Array:
    """The columns side by side, (rows, columns), with NaN from row ``stop`` on."""
    parts = [column.numbers(stop) for column in columns]
    for column, values in zip(columns, parts, strict=True):
        warn_of_marker(column.name, values)
    if len(parts) == 1 and stop == rows:
        return parts[0][:, None]  # the record makes its own copy
    signals = np.full((rows, len(parts)), np.nan)
    for k, values in enumerate(parts):
        signals[:stop, k] = values
    return signals


def warn_of_marker(name: str, values: Array) -> None:
    """Tell of a large whole number far from all the other values, which may mark gaps."""
    for reduce in (np.fmin.reduce, np.fmax.reduce):
        extreme = float(reduce(values, initial=np.nan))
        if abs(extreme) >= _SMALLEST_MARKER and extreme.is_integer():
            rest = np.unique(values[np.isfinite(values) & (values != extreme)])
            if len(rest) > _FEWEST_LEVELS and np.abs(rest - extreme).min() > np.std(rest):
                warn(
                    f"{name!r} is {extreme:g} in {np.sum(values == extreme)} row(s), far from its "
                    f"other values. If that marks a gap, give --missing {extreme:g}"
                )

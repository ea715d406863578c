"""From a user's file to a record: to train on, or for a trained model to run on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from tautnet.arrays import Array, Indices
from tautnet.data import limits
from tautnet.data.arguments import as_dates
from tautnet.data.names import check_unit, listed
from tautnet.data.record import Record, hold_inputs, tell_of_gaps
from tautnet.data.table import Column, Table, Time, warn_of_words
from tautnet.data.units import in_seconds, seconds_in, split_suffix
from tautnet.errors import InputError, warn
from tautnet.readers.clocks import align
from tautnet.readers.markers import warn_of_marker
from tautnet.readers.options import AS_FOUND, Experiments, ReadOptions
from tautnet.readers.remembered import read_as_trained
from tautnet.readers.selection import Selection, filtered, select
from tautnet.readers.sources import open_table
from tautnet.readers.timing import time_columns
from tautnet.readers.treatments import treat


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
    where: str | None = None,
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
        where: A pandas query that picks the rows, such as ``"pump == 1"``. ``fit`` and a model
            take each unbroken stretch of them as a record, with an initial state of its own.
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
        where=where,
        hold_inputs=_words(hold_inputs),
        drop_repeats=_words(drop_repeats),
        unwrap=_words(unwrap),
    )
    table = open_table(source, options)
    run_read = _only(table, _timed_runs(table, options, _words(inputs), _words(outputs)))
    return _record(table, run_read, len(_words(inputs)), options)


def read_records(
    source: Any,
    inputs: Sequence[str],
    outputs: Sequence[str],
    options: ReadOptions = AS_FOUND,
    treated: bool = False,
    experiments: Experiments | None = None,
) -> list[Record]:
    """Read each of a file's runs as a record. Markers that will be ``treated`` draw no warning."""
    table = open_table(source, options)
    runs = _timed_runs(table, options, inputs, outputs, _by(table, experiments))
    if len(runs) > 1 and not runs[0].label:
        warn(f"{table.source} holds several runs, {_why(runs)}, and is read as {len(runs)} records")
    return [_record(table, run, len(inputs), options, None, treated, experiments) for run in runs]


def read_frame(
    frame: Any,
    inputs: Sequence[str] | None,
    outputs: Sequence[str],
    remembered: Mapping[str, Any],
    experiments: Experiments | None = None,
) -> list[Record]:
    """Read each run in a data frame. If it has no time, the records' times only count the rows."""

    def read(options: ReadOptions) -> list[Record]:
        table, causes = open_table(frame, options), _words(inputs)
        runs = select(table, options, causes, _words(outputs), by=_by(table, experiments))
        return [_record(table, run, len(causes), options, None, True, experiments) for run in runs]

    return read_as_trained(read, AS_FOUND, remembered)


def read_signals(source: Any, options: ReadOptions, outputs: Sequence[str]) -> Record:
    """Read outputs alone. If the table has no time, the record's times only count the rows."""
    table = open_table(source, options)
    run = _only(table, select(table, options, (), outputs))
    return _record(table, run, 0, options)


def read_table(source: Any, options: ReadOptions = AS_FOUND) -> Table:
    """Read a table whose rows are cases, not times. Its columns have one length."""
    table = filtered(_cases(source, options), options)
    warn_of_words([column for column in table.columns if column.kind == "number"])
    return table


def _cases(source: Any, options: ReadOptions) -> Table:
    if options.run or options.hold_inputs or options.drop_repeats or options.unwrap:
        raise InputError("--run, --hold-inputs, --drop-repeats and --unwrap are not for tables")
    table = open_table(source, options)
    if all(column.clock for column in table.columns):
        return replace(table, columns=tuple(align(table.columns)[1]))
    rows = np.arange(len(table))
    limits.check(limits.CELLS, len(rows) * len(table.columns), table.source)
    columns = (
        c.take(np.where(rows < len(c.values), rows, -1)) if len(c.values) < len(rows) else c
        for c in table.columns
    )
    return replace(table, columns=tuple(columns))


def read_table_for(
    source: Any, options: ReadOptions, remembered: Mapping[str, Any], variables: Sequence[Any]
) -> Table:
    """Read a table for a model, given its remembered flags and the variables that it needs."""

    def read(options: ReadOptions) -> Table:
        table = filtered(_cases(source, options), options)
        columns = [(table.column(one.name), one.categories) for one in variables]
        for column in (numeric := [column for column, categories in columns if not categories]):
            column.numbers()
        warn_of_words(numeric)
        return table

    return read_as_trained(read, options, remembered)


def _words(given: Any) -> tuple[str, ...]:
    return () if given is None else tuple(map(str, [given] if np.isscalar(given) else given))


@dataclass(frozen=True)
class FileRun:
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
            floats = column.kind == "number" and column.cells is None
            columns.append((label, column.values if floats else column.labels()))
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
    optional: bool = False,
    remembered: Mapping[str, Any] | None = None,
    experiments: Experiments | None = None,
) -> FileRun:
    """Read a file by a model's column names, units, time column, step and remembered flags.

    Outputs are read from the first ``output_rows`` rows only (None: all) and are missing after
    that. With 0, or if they are ``optional``, the file needs no output columns.
    """
    wanted, spare = ((), outputs) if optional or output_rows == 0 else (outputs, ())

    def read(flags: ReadOptions) -> FileRun:
        table = open_table(source, flags)
        found = select(
            table,
            flags,
            inputs,
            wanted,
            optional=spare,
            time_name=time_name,
            step=step,
            by=_by(table, experiments),
        )
        run = _only(table, found)
        signals = []
        for name, column in zip([*inputs, *outputs], run.signals, strict=True):
            suffix = split_suffix(column.name)[1] if column.name != name else ""
            if name in inputs or output_rows != 0:
                check_unit(name, column.unit or suffix, units.get(name, ""))
            signals.append(replace(column, name=name, unit=units.get(name, "")))
        time = run.time if options.time_unit else _in_the_models_unit(run.time, step)
        run = replace(run, signals=signals, time=time, timed=True)
        # Each stretch of the rows that a query keeps has a warm-up of its own.
        stop = None if output_rows and flags.where else output_rows
        record, time = (
            _record(table, run, len(inputs), flags, stop, True, experiments),
            run.passed()[0].time,
        )
        return FileRun(record, time, np.searchsorted(record.t, in_seconds(time.values, time.unit)))

    return read_as_trained(read, options, remembered or {})


def _in_the_models_unit(time: Time, step: float) -> Time:
    """Settle by the model's step a unit that was only guessed or remembered.

    A model may have been trained on a bare count, or on a file that counted otherwise.
    """
    steps = np.diff(time.values)
    if time.own_unit is None or not np.any(steps > 0):
        return time
    usual = np.median(steps[steps > 0])
    likely, other = (time.own_unit, time.unit) if time.own_unit else (time.unit, "")
    misfit = {unit: abs(np.log(usual * (seconds_in(unit) or 1) / step)) for unit in (likely, other)}
    unit = other if 4 * misfit[other] < misfit[likely] else likely
    columns = tuple(replace(column, unit=column.unit and unit) for column in time.columns)
    return replace(time, unit=unit, columns=columns)


def _by(table: Table, experiments: Experiments | None) -> str:
    return (
        experiments.by
        if experiments and (experiments.required or table.has(experiments.by))
        else ""
    )


def _timed_runs(
    table: Table, options: ReadOptions, inputs: Sequence[str], outputs: Sequence[str], by: str = ""
) -> list[Selection]:
    runs = select(table, options, inputs, outputs, by=by)
    if not all(run.timed for run in runs):
        axis = f": its samples lie along {table.how['axis']}" if "axis" in table.how else ""
        raise InputError(
            f"{table.source} has no time column{axis}. Give --time COLUMN or --dt SECONDS"
        )
    return runs


def _only(table: Table, runs: Sequence[Selection]) -> Selection:
    if len(runs) > 1:
        raise InputError(
            f"{table.source} holds {len(runs)} runs, {_why(runs)}. Choose one with --run 1 to "
            f"--run {len(runs)}; tautnet fit takes them all as separate records"
        )
    return runs[0]


def _why(runs: Sequence[Selection]) -> str:
    if runs[0].label:
        return f"one for each of {listed([run.label for run in runs])}"
    groups = list(dict.fromkeys(tuple(c.group for c in run.signals) for run in runs))
    if len(groups) > 1:
        return f"one in each of {listed([max(own) for own in groups])}"
    return f"for its time starts again in row {len(runs[0].time.values) + 1}"


def _record(
    table: Table,
    run: Selection,
    inputs: int,
    options: ReadOptions,
    output_rows: int | None = None,
    treated: bool = False,
    experiments: Experiments | None = None,
) -> Record:
    """A record of a run whose first signals are inputs. It may be ``treated`` later on."""
    run, stretch = run.passed()
    names, units = [c.name for c in run.signals], [c.unit for c in run.signals]
    rows = len(run.time.values)
    try:
        values = [
            _numbers(c, None if k < inputs else output_rows, treated)
            for k, c in enumerate(run.signals)
        ]
        warn_of_words(
            [*run.signals[:inputs], *(c.take(slice(output_rows)) for c in run.signals[inputs:])]
        )
        values = treat(values, inputs, names, units, options)
        u, lost = _side_by_side(values[:inputs], rows), None
        sparse = experiments.sparse if experiments else ()
        if stretch is not None:  # The record would count only the rows that the query has kept.
            tell_of_gaps(u, names[:inputs], run.rows, sparse)
            lost = hold_inputs(held := u.copy(), sparse)
            u = np.where(np.isin(np.arange(inputs), sparse), u, held)
        record = Record(
            run.time.values,
            u,
            _side_by_side(values[inputs:], rows),
            inputs=names[:inputs],
            outputs=names[inputs:],
            units=dict(zip(names, units, strict=True)),
            time_name=run.time.name,
            time_unit=run.time.unit,
            _sparse=sparse if experiments else None,
        )
    except InputError as error:
        raise type(error)(f"{table.source}: {error}") from None
    flags = options.flags()
    # The model's own step stands in for absent time, and leaves a later file its time column.
    if "dt" in flags and not (table.step or time_columns(table) or table.columns[0].clock):
        del flags["dt"]
    record = record._with(_reading=flags, _timed=run.timed, _label=run.label)
    if not run.timed:
        record = record._with(time_unit="")
    if run.time.origin is not None:
        elapsed = pd.to_timedelta(np.rint(1e6 * record.t), unit="us")
        record = record._with(_dates=as_dates(run.time.origin + elapsed))
    last = np.append(np.diff(in_seconds(run.time.values, run.time.unit)) > 0, True)
    each = {"_rows": run.rows, "_stretch": stretch, "_lost": lost}
    return record._with(**{name: own[last] for name, own in each.items() if own is not None})


def _numbers(column: Column, stop: int | None, treated: bool) -> Array:
    """A column's values, with NaN from row ``stop`` on."""
    values = column.numbers(stop)
    warn_of_marker(column.name, values, treated)
    later = len(column.values) - len(values)
    return np.pad(values, (0, later), constant_values=np.nan) if later else values


def _side_by_side(signals: Sequence[Array], rows: int) -> Array:
    if len(signals) == 1:
        return signals[0][:, None]  # the record makes its own copy
    return np.column_stack(signals) if signals else np.empty((rows, 0))

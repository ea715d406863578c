"""The named signals of a table with their time, whether the table is wide or long."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tautnet.arrays import Indices
from tautnet.data.names import fold, listed
from tautnet.data.record import Mask
from tautnet.data.table import Column, Table, Time
from tautnet.errors import InputError, warn
from tautnet.readers.clocks import align
from tautnet.readers.groups import parts_with, with_clocks
from tautnet.readers.long import find_long_form
from tautnet.readers.options import ReadOptions
from tautnet.readers.query import Query
from tautnet.readers.runs import chosen, find_runs
from tautnet.readers.timing import even_time, find_time, stated_step, time_columns


@dataclass(frozen=True)
class Selection:
    """Columns of one length.

    Attributes:
        signals: The inputs, then the outputs.
        time: Their time.
        timed: False if neither the table nor the options give a time, and it is a stand-in.
        rows: Their positions in the table, unless the signals have rows of their own there.
        kept: Which rows pass the user's query, if there is one.
        label: The value that they share in the column that splits the table.
    """

    signals: list[Column]
    time: Time
    timed: bool = True
    rows: Indices | None = None
    kept: Mask | None = None
    label: str = ""

    def runs(self) -> list["Selection"]:
        """The stretches between which the time starts again."""
        return [self.take(rows) for rows in find_runs(self.time.values)]

    def split(self) -> list["Selection"]:
        """By the values of the first signal, which is then dropped. Each part is sorted by time."""
        column, *signals = self.signals
        if None in (labels := column.labels()):
            raise InputError(f"{column.name!r} is empty in data row {labels.index(None) + 1}")
        rows: dict[str, list[int]] = {str(label).strip(): [] for label in labels}
        for row in np.argsort(self.time.values, kind="stable").tolist():
            rows[str(labels[row]).strip()].append(row)
        rest = replace(self, signals=signals)
        return [replace(rest.take(np.array(own)), label=label) for label, own in rows.items()]

    def take(self, rows: slice | Indices) -> "Selection":
        """A slice of the rows, or those at some positions."""
        signals, time = [c.take(rows) for c in self.signals], self.time.take(rows)
        places = None if self.rows is None else self.rows[rows]
        kept = None if self.kept is None else self.kept[rows]
        return Selection(signals, time, self.timed, places, kept, self.label)

    def passed(self) -> tuple["Selection", Indices | None]:
        """The rows that pass the query, and for each a number that changes after any other."""
        if self.kept is None:
            return self, None
        return self.take(np.flatnonzero(self.kept)), np.cumsum(~self.kept, dtype=np.int64)[
            self.kept
        ]


def select(
    table: Table,
    options: ReadOptions,
    inputs: Sequence[str],
    outputs: Sequence[str],
    *,
    optional: Sequence[str] = (),
    time_name: str = "",
    step: float = 1.0,
    by: str = "",
) -> list[Selection]:
    """Find signals and their time, in each of a table's runs or in the chosen one.

    Args:
        table: The table.
        options: The user's flags.
        inputs: The inputs' names.
        outputs: The outputs' names.
        optional: More outputs, which are empty unless the table has numbers for them.
        time_name: The time column to try first.
        step: The step for a table that has no time.
        by: A column whose values make the runs, in place of the time's starting again.
    """
    inputs = [by] * bool(by) + [*inputs]
    names = [*inputs, *outputs, *filter(table.has, optional), *filter(None, [options.time])]
    parts = parts_with(table, names)
    found = [
        _select(part, options, inputs, outputs, optional, time_name, step, by) for part in parts
    ]
    runs = chosen(
        [run for whole in found for run in (whole.split() if by else whole.runs())], options.run
    )
    if not (runs := [run for run in runs if run.kept is None or run.kept.any()]):
        raise none_kept(table, options)
    return runs


def none_kept(table: Table, options: ReadOptions) -> InputError:
    return InputError(f"--where {options.where!r} keeps no row of {table.source}")


def filtered(table: Table, options: ReadOptions) -> Table:
    """The rows that pass the user's query, of a table whose columns share their rows."""
    if options.where is None:
        return table
    if not (kept := Query(options.where).keeps(table, options)).any():
        raise none_kept(table, options)
    if any(len(column.values) != len(kept) for column in table.columns):
        raise InputError(f"--where needs columns of one length, which {table.source} has not")
    return table.take(np.flatnonzero(kept))


def _select(
    table: Table,
    options: ReadOptions,
    inputs: Sequence[str],
    outputs: Sequence[str],
    optional: Sequence[str],
    time_name: str,
    step: float,
    by: str,
) -> Selection:
    names = [*inputs, *outputs]
    query = None if options.where is None else Query(options.where)
    clocked = not (options.time or options.time_unit or options.dt is not None)
    if not options.time and options.dt is None and len({c.group for c in table.columns} - {""}) > 1:
        timed = with_clocks(table, options)
        if names and all(timed.has(name) and timed.column(name).clock for name in names):
            table, clocked = timed, clocked or len(timed.columns) < len(table.columns)
    if not all(map(table.has, names)):
        time = find_time(table, options, (), time_name) if options.dt is None else None
        if form := find_long_form(table, time, names):
            if query and all(map(table.has, query.names)) and _beside(time, table, query):
                # It picks samples, as by their quality, and so leaves gaps in each series.
                table, options = filtered(table, options), replace(options, where=None)
                return _select(table, options, inputs, outputs, optional, time_name, step, by)
            table, clocked = form.widen(table, time), True
            _warn_of_respelt(table, names)
    signals = [table.column(name) for name in names]
    more = {name: table.column(name) for name in optional if table.has(name)}
    if clocked and signals and all(column.clock for column in signals):
        more = {name: column for name, column in more.items() if column.clock}
        held = [c for c in _beside(None, table, query) if c.clock] if query else []
        common, aligned = align([*held, *signals, *more.values()], len(held) + len(inputs))
        table = replace(table, columns=(*aligned[: len(held)], *common.columns))
        found = Selection(aligned[len(held) :][: len(signals)], common)
        more = dict(zip(more, aligned[len(held) + len(signals) :], strict=True))
    else:
        found = _on_the_tables_rows(table, options, signals, time_name, step, by)
    empty = Column("", "", "number", np.full(len(found.time.values), np.nan))
    usable = {
        n: c for n, c in more.items() if c.kind == "number" and len(c.values) == len(empty.values)
    }
    outputs_too = [usable.get(name, replace(empty, name=name)) for name in optional]
    kept = query.keeps(table, options) if query else None
    if kept is not None and len(kept) != len(empty.values):
        raise InputError("the columns that --where names differ in length from the signals")
    return replace(found, signals=found.signals + outputs_too, kept=kept)


def _beside(time: Time | None, table: Table, query: Query) -> list[Column]:
    """The table's columns that a query reads, other than the time."""
    stamps = [column.name for column in time.columns] if time else []
    return [c for c in map(table.column, filter(table.has, query.names)) if c.name not in stamps]


def _on_the_tables_rows(
    table: Table, options: ReadOptions, signals: list[Column], time_name: str, step: float, by: str
) -> Selection:
    time = find_time(table, options, signals, time_name) if options.dt is None else None
    rows = np.arange(_length(table, [*(time.columns if time else ()), *signals]))
    if time:
        _check_unmixed(table, time, [] if by else signals)
        return Selection(signals, time, True, None if "series_in" in table.how else rows)
    for column in time_columns(table, signals)[:1]:
        if (runs := len(find_runs(column.values))) > 1:
            warn(f"{column.name!r} starts again, but with --dt its {runs} runs are joined")
    stated = stated_step(table) if options.dt is None else options.dt
    time = even_time(table, len(rows), step if stated is None else stated)
    return Selection(signals, time, bool(stated), None if "series_in" in table.how else rows)


def _warn_of_respelt(table: Table, names: Sequence[str]) -> None:
    for name in filter(table.has, names):
        key = fold(table.column(name).name).rstrip(".")
        if len(alike := [own for own in table.names if fold(own).rstrip(".") == key]) > 1:
            warn(f"{listed(alike)} are read as different series")


def _length(table: Table, columns: Sequence[Column]) -> int:
    """The rows that these columns have. A file of arrays may hold records of several lengths."""
    lengths = {len(column.values): column.name for column in columns}
    if len(lengths) > 1:
        found = ", ".join(f"{name!r} has {length}" for length, name in lengths.items())
        raise InputError(f"{table.source}: the signals differ in their number of samples: {found}")
    return next(iter(lengths), len(table))


def _check_unmixed(table: Table, time: Time, signals: Sequence[Column]) -> None:
    """Stop or warn where a signal is a long table's column of values."""
    form = find_long_form(table, time)
    mixed = [c.name for c in signals if form and any(c.values is v.values for v in form.values)]
    if not form or not mixed or (len(form.values) > 1 and len(find_runs(time.values)) > 1):
        return
    message = (
        f"{table.source} is in long format, so {mixed[0]!r} mixes several series. As inputs and "
        f"outputs, name the series: {listed(form.widen(table, None).names)}"
    )
    if np.any(np.diff(time.values) <= 0):
        raise InputError(message)
    warn(message)

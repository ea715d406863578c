"""What ``tautnet inspect`` says of a file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from tautnet.data.names import matches
from tautnet.data.record import Record
from tautnet.data.table import AmbiguityError, Column, Table, Time, warn_of_words
from tautnet.errors import InputError, warn
from tautnet.readers.clocks import align
from tautnet.readers.groups import parts_with, repeated_names, with_clocks
from tautnet.readers.long import find_long_form
from tautnet.readers.markers import warn_of_marker
from tautnet.readers.options import ReadOptions
from tautnet.readers.runs import chosen, find_runs
from tautnet.readers.selection import Selection, filtered, select
from tautnet.readers.sources import open_table
from tautnet.readers.timing import even_time, find_time, stated_step


def summarize(source: Any, options: ReadOptions) -> dict[str, Any]:
    """Describe a table. What is ambiguous is refused; other faults are only told of."""
    table = source if isinstance(source, Table) else open_table(source, options)
    told = bool(options.time or options.time_unit or options.dt is not None)
    time = described = None
    if len(parts := parts_with(table, repeated_names(table)[:1])) > 1:
        if options.run:
            [table], options = chosen(parts, options.run), replace(options, run=None)
        table = replace(table, how={**table.how, "runs": len(parts)})
    with _as_warning(unless=told):
        if not options.time and options.dt is None and len({c.group for c in table.columns}) > 1:
            table, told = with_clocks(table, options), False
        if options.dt is None and (told or not all(column.clock for column in table.columns)):
            time = find_time(table, options)
    if time and (form := find_long_form(table, time)):
        table, told = form.widen(table, time), False
    clocks = [column.clock for column in table.columns if column.clock and not told]
    time = max(clocks, key=lambda clock: len(clock.values), default=time)
    how = dict(table.how)
    with _as_warning(unless=told or options.run is not None):
        if (
            not time
            and (step := stated_step(table) if options.dt is None else options.dt) is not None
        ):
            time = even_time(table, len(table), step)
        if time:
            if (runs := len(find_runs(time.values))) > 1:
                how["runs"] = runs
            described = _describe_time(time.take(chosen(find_runs(time.values), options.run)[0]))
    if options.where is not None:
        if all(column.clock for column in table.columns):
            common, aligned = align(table.columns, len(table.columns))
            table = replace(table, columns=(*common.columns, *aligned))
        table = filtered(table, options)
    warn_of_words([column for column in table.columns if column.kind == "number"])
    columns = [_describe(column) for column in table.columns]
    return {"rows": len(table), "columns": columns, "time": described, "read_as": how}


def all_signals(
    table: Table, summary: dict[str, Any], outputs: Sequence[str], options: ReadOptions
) -> list[Selection]:
    """Each run of a summarized table, with every signal that can stand beside the outputs."""
    time = summary["time"]["name"] if summary["time"] else ""
    names = [c["name"] for c in summary["columns"] if c["kind"] != "time"]
    lengths = {c.name: len(c.values) for c in table.columns if not c.clock}
    if repeated := repeated_names(table):  # Each group is a run.
        shared = [c.name for c in table.columns if not c.group and c.name in names]
        own = [c.group for c in table.columns if c.group and c.name == outputs[0]]
        names = [
            *shared,
            *(
                [c.name for c in table.columns if c.group in own and c.aliases[0] in repeated]
                or repeated
            ),
        ]
    stated = {c["name"]: c["unit"] for c in summary["columns"]}
    units = [stated.get(name, "") for name in names]
    asked = [names[k] for output in outputs for k in matches(output, names, units)]
    others = [name for name in names if name not in (time, *time.split(","), *asked)]
    if asked and asked[0] in lengths:  # A file of arrays may hold records of several lengths.
        others = [name for name in others if lengths.get(name) == lengths[asked[0]]]
    return select(table, options, others, outputs)


@contextmanager
def _as_warning(unless: bool = False) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if unless or isinstance(error, AmbiguityError):
            raise
        warn(str(error))


def _describe_time(time: Time) -> dict[str, Any]:
    record = Record(time.values, time_name=time.name, time_unit=time.unit)
    record._segments()  # for its warning of pauses
    step = float(np.median(np.diff(record.t))) if len(record) > 1 else 0.0
    span = float(record.t[-1] - record.t[0])
    return {"name": time.name, "unit": record.time_unit, "step": step, "span": span}


def _describe(column: Column) -> dict[str, Any]:
    values = column.readable()
    finite = values[np.isfinite(values)]
    if column.kind == "number":
        with _as_warning():
            warn_of_marker(column.name, column.numbers())
        missing = len(values) - len(finite)
    else:
        missing = column.labels().count(None)
    described = column.kind == "number" and len(finite)
    figures: dict[str, Any] = {"min": np.min, "max": np.max, "mean": np.mean}
    return {
        "name": column.name,
        "unit": column.unit,
        "kind": column.kind,
        "missing": missing,
        **{key: float(figure(finite)) if described else None for key, figure in figures.items()},
    }

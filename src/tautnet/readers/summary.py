"""What ``tautnet inspect`` says of a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tautnet.data.record import Record
from tautnet.data.table import AmbiguityError, Column, Table
from tautnet.errors import InputError, warn
from tautnet.readers.options import ReadOptions
from tautnet.readers.reading import warn_of_marker
from tautnet.readers.sources import read_table
from tautnet.readers.timing import find_time


def summarize(source: Any, options: ReadOptions) -> dict[str, Any]:
    """Describe a table. What is ambiguous is refused; other faults are only told of."""
    table = read_table(source, options)
    time = None
    with _as_warning(unless=bool(options.time or options.time_unit or options.dt is not None)):
        time = _describe_time(table, options)
    columns = [_describe(column) for column in table.columns]
    return {"rows": len(table), "columns": columns, "time": time, "read_as": dict(table.how)}


@contextmanager
def _as_warning(unless: bool = False) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if unless or isinstance(error, AmbiguityError):
            raise
        warn(str(error))


def _describe_time(table: Table, options: ReadOptions) -> dict[str, Any] | None:
    if (time := find_time(table, options)) is None:
        return None
    record = Record(time.values[: time.columns[0].length], time_name=time.name, time_unit=time.unit)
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

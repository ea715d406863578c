"""Tables whose columns come in groups: runs side by side, or signals with a time column each."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tautnet.data.names import is_time_name
from tautnet.data.table import Column, Table
from tautnet.data.units import split_label
from tautnet.readers.options import ReadOptions
from tautnet.readers.timing import find_time, time_columns

_TAG = r"(?:run|trial|data ?set)[ _]?#?\d+"
_RUN = re.compile(rf"(?i)^({_TAG}|latest(?=:))[:/_ ]+(?=\S)|(?<=\S)[:/_ ]+({_TAG})$")
_TWIN = re.compile(r" \(c\d+\)$")


def grouped(table: Table) -> Table:
    """Group columns by the run that their names give, or else behind each repeat of the time."""
    if any(column.group for column in table.columns):
        return table
    groups = [(tag[1] or tag[2]) if (tag := _RUN.search(name)) else "" for name in table.names]
    labels = [split_label((_RUN if any(groups) else _TWIN).sub("", name)) for name in table.names]
    if not any(groups):
        time = next((name for name, _ in labels if is_time_name(name)), None)
        blocks = np.cumsum([name == time for name, _ in labels])
        if blocks[-1] < 2 or np.bincount(blocks)[1:].min() < 2:
            return table
        groups = [f"block {block}" if block else "" for block in blocks]
    columns = (
        replace(c, group=group, unit=c.unit or unit, aliases=(name, *c.aliases)) if group else c
        for c, group, (name, unit) in zip(table.columns, groups, labels, strict=True)
    )
    return replace(table, columns=tuple(columns))


def parts_with(table: Table, names: Sequence[str]) -> list[Table]:
    """A table for each group that these names call for, or else the whole table."""
    shared = replace(table, columns=tuple(c for c in table.columns if not c.group))
    if all(map(shared.has, names)):
        return [table]
    parts = [part for part in _parts(table).values() if all(map(part.has, names))]
    return parts if len(parts) > 1 or (parts and time_columns(parts[0])) else [table]


def repeated_names(table: Table) -> list[str]:
    """The signals that several groups hold, which makes runs of those groups."""
    counts = Counter(c.aliases[0] for c in table.columns if c.group)
    return [name for name, count in counts.items() if count > 1 and not is_time_name(name)]


def with_clocks(table: Table, options: ReadOptions) -> Table:
    """The table, with each group's time column made the clock of the group's other columns."""
    clocks, used = {}, set()
    for group, part in _parts(table).items():
        if any(c.group for c in time_columns(part)) and (time := find_time(part, options)):
            clocks[group] = time
            used |= {(group, column.name) for column in time.columns}
    columns = []
    for column in table.columns:
        if (time := clocks.get(column.group)) and not column.clock:
            if (column.group, column.aliases[0]) in used:
                continue
            if _filled_rows(column) <= len(time.values) <= len(column.values):
                column = replace(column.take(slice(len(time.values))), clock=time)
        columns.append(column)
    return replace(table, columns=tuple(columns)) if columns else table


def _parts(table: Table) -> dict[str, Table]:
    """Each group under its own names and up to its own end, with the columns that are in none."""
    members: dict[str, list[Column]] = {"": []}
    for c in table.columns:
        own = replace(c, name=c.aliases[0], aliases=(c.name, *c.aliases)) if c.group else c
        members.setdefault(c.group, []).append(own)
    shared, parts = members.pop(""), {}
    for group, columns in members.items():
        if filled := max(map(_filled_rows, columns)):
            rows = slice(filled if any(is_time_name(c.name) for c in columns) else None)
            kept = tuple(c if c.clock else c.take(rows) for c in (*columns, *shared))
            parts[group] = replace(table, columns=kept)
    return parts


def _filled_rows(column: Column) -> int:
    """The rows up to the last one that is not empty."""
    return len(np.trim_zeros(~column.empty(), "b"))

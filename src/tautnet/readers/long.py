"""Long tables, which have one row for each time and series, and a *key* that names the series."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from tautnet.arrays import Array, Indices
from tautnet.data import limits
from tautnet.data.names import fold
from tautnet.data.table import Column, Table, Time
from tautnet.data.units import split_unit

_KEY = re.compile(
    r"(series|entity|field|tag|metric|variable|signal|sensor|channel|parameter|point|item|topic"
    r"|measurement|device|node)(id|name|index|path)?|name|key|id"
)
_VALUE = re.compile(r"val(ue)?|state|reading|wert")
_UNIT = re.compile(r"(eng(ineering)?)?units?(ofmeasure(ment)?)?|uom")
_RUN = re.compile(r"(run|trial|experiment|batch|case|step|cycle)(id|no|name|number)?")
# What a switch or an absent device writes among the numbers of other series.
_STATES = {"on": 1.0, "off": 0.0, "open": 1.0, "closed": 0.0}
_ABSENT = ("unavailable", "unknown")
# Series that take turns change the key in at least this share of rows; a plant's mode does not.
_IN_TURN = 0.25


@dataclass(frozen=True)
class LongForm:
    """A long table's parts.

    Attributes:
        keys: The columns whose cells together name a row's series.
        series: Each row's series, numbered in the order in which they first appear.
        values: The columns that hold the samples.
    """

    keys: list[Column]
    series: Indices
    values: list[Column]

    def widen(self, table: Table, time: Time | None) -> Table:
        """A column for each series, with its own clock if the table has a time."""
        order = np.lexsort((self.series,) if time is None else (time.values, self.series))
        units = [c for c in table.columns if c.kind == "text" and _called(_UNIT, c)]
        values = list(map(_with_states, self.values))
        columns = []
        for rows in np.split(order, np.cumsum(np.bincount(self.series))[:-1]):
            parts = [key.take(rows[:1]).labels()[0] or "" for key in self.keys]
            stated = (units[0].take(rows[:1]).labels()[0] or "") if units else ""
            clock = time and time.take(rows)
            for value in values:
                words = [*filter(None, parts), *[value.name] * (len(values) > 1)] or [value.name]
                name, unit = split_unit(".".join(words))
                column = replace(value.take(rows), name=name, aliases=tuple(words), clock=clock)
                columns.append(replace(column, unit=unit or stated or value.unit))
        how = {**table.how, "series_in": [key.name for key in self.keys]}
        return replace(table, columns=tuple(columns), how=how, blank_rows=0)


def find_long_form(table: Table, time: Time | None, wanted: Sequence[str] = ()) -> LongForm | None:
    """The table's long form, if it has one. A key that holds a ``wanted`` name shows that."""
    others = [c for c in table.columns if c.kind != "time" and not c.clock]
    others = [c for c in others if not (time and c.name in [own.name for own in time.columns])]
    candidates = [
        c
        for c in others
        if (c.kind == "text" or _called(_KEY, c) or _called(_RUN, c))
        and not (_called(_VALUE, c) or _called(_UNIT, c))
    ]
    if not candidates or len({len(c.values) for c in table.columns}) > 1:
        return None
    t = np.arange(len(table), dtype=np.float64) if time is None else time.values
    coded = {c.name: pd.factorize(_cells(c), use_na_sentinel=False) for c in candidates}
    sought = {fold(part) for name in wanted for part in (name, name.rpartition(".")[0]) if part}

    def rank(column: Column) -> tuple[bool, bool, int, bool]:
        codes, labels = coded[column.name]
        few = labels[: limits.COLUMNS.most] if sought else ()
        named = any(fold(split_unit(str(label))[0]) in sought for label in few)
        return named, not _called(_RUN, column), -_clashes(codes, t), _called(_KEY, column)

    # A column of remarks or serial numbers parts all rows, but is no key for that.
    repeating = [c for c in candidates if 2 * len(coded[c.name][1]) <= len(t)]
    ranks = {c.name: rank(c) for c in candidates if c in repeating or _called(_KEY, c)}
    if not ranks:
        return None
    key = max((c for c in candidates if c.name in ranks), key=lambda c: ranks[c.name])
    keys, series = [key], coded[key.name][0]
    for other in repeating:
        codes, labels = coded[other.name]
        finer = pd.factorize(series * len(labels) + codes)[0]
        if 4 * _clashes(finer, t) < _clashes(series, t) - 1:
            keys, series = [*keys, other], finer
    form = LongForm([c for c in others if c in keys], series, _values(others, keys, series))
    shown = time is not None and not _called(_RUN, key) and _shows_series(form, key, t)
    if not form.values or not (ranks[key.name][0] or shown):
        return None
    count = (int(series.max()) + 1) * len(form.values)
    limits.check(limits.COLUMNS, count, f"{table.source}, with one column for each {key.name!r},")
    return form


def _called(pattern: re.Pattern[str], column: Column) -> bool:
    return bool(pattern.fullmatch(fold(column.name)))


def _cells(column: Column) -> Any:
    return column.values if column.cells is None else column.cells


def _clashes(series: Indices, t: Array) -> int:
    """How often time fails to go on within a series, whichever way the table is sorted."""
    order = np.argsort(series, kind="stable")
    steps = np.diff(t[order])[np.diff(series[order]) == 0]
    return int(min(np.sum(steps <= 0), np.sum(steps >= 0)))


def _values(columns: Sequence[Column], keys: Sequence[Column], series: Indices) -> list[Column]:
    """The columns of samples: those so named, or else all that neither count nor label rows."""
    filled = [c for c in columns if c not in keys and not np.isnan(c.values).all()]
    if called := [c for c in filled if _called(_VALUE, c)]:
        return called
    first = np.unique(series, return_index=True)[1][series]
    numbers = [c for c in filled if c.kind == "number" and not np.all(np.diff(c.values) == 1)]
    return [c for c in numbers if np.any(c.values != c.values[first])] or numbers


def _shows_series(form: LongForm, key: Column, t: Array) -> bool:
    """Whether the headings or the times show series, and not a record with a column of labels."""
    changes = np.diff(form.series) != 0
    if not changes.any():
        return False
    steps = np.diff(t) * (np.sign(np.median(np.diff(t))) or 1)
    hints = _called(_KEY, key) + all(_called(_VALUE, c) for c in form.values)
    in_blocks = np.mean(steps[changes] < 0) >= 0.5
    at_once = np.mean(changes & (steps == 0)) >= _IN_TURN
    in_turn = hints and len(form.values) == 1 and changes.mean() >= _IN_TURN
    return bool(hints == 2 or in_blocks or at_once or in_turn)


def _with_states(column: Column) -> Column:
    if column.cells is None or column.cells.dtype.kind in "iu":
        return column
    words = column.cells.str.lower()
    values = np.where(words.isin(_STATES), words.map(_STATES).astype(float), column.values)
    cells = column.cells.mask(words.isin(_ABSENT))
    return replace(column, kind="number", values=values, cells=cells)

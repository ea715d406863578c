"""A table as read from a file: named columns with units, and how the file was read."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from tautnet.arrays import Array
from tautnet.data.names import absent, listed, matches
from tautnet.data.units import split_label, split_unit
from tautnet.errors import InputError, warn

# A circuit's voltage or current at a node whose name looks like a unit.
_PROBE = re.compile(r"[VI]\((in|[a-z])\)")
# A word has no digits, but for a status code, as in "Error 503" and "[-11059] No Good Data".
_WORD = re.compile(r"(?is)\D*|\[-?\d+\] *[a-z]{2}.*|.*(?:err|bad|fault|fail|status|code).*")
_MOST_WORDS = 8


class AmbiguityError(InputError):
    """The file can be read in two ways. The message names the flag that settles it."""


@dataclass(frozen=True, eq=False)
class Column:
    """One column, of the kind that most of its filled cells are."""

    name: str
    unit: str
    kind: Literal["number", "text", "time"]
    values: Array  # NaN where a cell is missing or is no number
    cells: Any = None  # a pandas series of the cells by data row, unless floats hold them all
    markers: tuple[float, ...] = ()  # numbers that stand for a missing value
    ambiguous: Any = None  # which rows hold something like 1,234, if any do
    aliases: tuple[str, ...] = ()  # other names that the file gives it
    clock: "Time | None" = None  # its own times, where the columns do not share rows
    group: str = ""  # the run or the block that it is in, where it goes by its first alias

    def take(self, rows: Any) -> "Column":
        """A slice of the rows, or those at some positions, where -1 stands for an empty cell."""
        values = self.values[rows]
        cells = None if self.cells is None else self.cells.iloc[rows]
        ambiguous = None if self.ambiguous is None else self.ambiguous[rows]
        if not isinstance(rows, slice) and np.any(empty := rows < 0):
            values[empty] = np.nan
            cells = None if cells is None else cells.mask(empty)
            ambiguous = None if ambiguous is None else ambiguous & ~empty
        return replace(self, values=values, cells=cells, ambiguous=ambiguous, clock=None)

    def readable(self) -> Array:
        """The values, NaN where they are missing or are no numbers."""
        if not self.markers:
            return self.values
        return np.where(np.isin(self.values, self.markers), np.nan, self.values)

    def empty(self) -> Any:
        """Which cells hold nothing."""
        return np.isnan(self.values) if self.cells is None else self.cells.isna().to_numpy()

    def words(self) -> Counter[str]:
        """How often each word, such as a historian's ``Bad Input``, stands among the numbers."""
        if self.cells is None or (self.kind != "number" and np.isnan(self.values).all()):
            return Counter()
        others = Counter(self.cells[np.isnan(self.values)].dropna())
        return Counter({cell: count for cell, count in others.items() if _WORD.fullmatch(cell)})

    def faults(self) -> Any:
        """The rows whose cells are neither missing, words nor finite numbers."""
        if self.cells is None:
            bad = np.isinf(self.values)
        else:
            bad = (
                ~np.isfinite(self.values)
                & (self.cells.notna() & ~self.cells.isin(self.words())).to_numpy()
            )
        rows = np.flatnonzero(bad)
        return rows[~np.isin(self.values[rows], self.markers)]

    def numbers(self, stop: int | None = None) -> Array:
        """The first ``stop`` values, NaN where missing or a word. Any other cell is refused."""
        values = self.readable()[:stop]
        if self.ambiguous is not None and self.ambiguous[:stop].any():
            raise AmbiguityError(
                f"{self.cell(self.ambiguous.argmax())}, where the mark may separate decimals or "
                "thousands. Give --decimal point or --decimal comma"
            )
        if len(faults := self.faults()) and faults[0] < len(values):
            what = "infinite" if np.isinf(values[faults[0]]) else "not a number"
            raise InputError(
                f"{self.cell(faults[0])}, which is {what}. If it stands for a missing value, "
                "give it with --missing"
            )
        return values

    def labels(self) -> list[str | None]:
        """Each cell as text, None where missing. Whole numbers have no decimal point."""
        if self.cells is None:
            return [
                repr(v).removesuffix(".0") if v == v else None for v in self.readable().tolist()
            ]
        missing = self.cells.isna().to_numpy() | np.isin(self.values, self.markers)
        return [None if gap else str(cell) for cell, gap in zip(self.cells, missing, strict=True)]

    def cell(self, row: int) -> str:
        """What a row holds, for a message."""
        cell = self.values[row]
        if self.cells is not None:
            cell, row = self.cells.iloc[row], self.cells.index[row]
        return f"column {self.name!r} holds {str(cell)[:60]!r} in data row {row + 1}"


@dataclass(frozen=True)
class Time:
    """The time of each row, and the columns that it came from."""

    values: Array
    unit: str
    columns: tuple[Column, ...]  # one, or a date and a clock
    own_unit: str | None = None  # the file's, perhaps none, where a flag or a guess replaced it
    origin: Any = None  # the pandas timestamp of time 0, if the file has dates

    @property
    def name(self) -> str:
        return ",".join(column.name for column in self.columns)

    def take(self, rows: Any) -> "Time":
        """A slice of the rows, or those at some positions."""
        columns = tuple(column.take(rows) for column in self.columns)
        return replace(self, values=self.values[rows], columns=columns)


@dataclass(frozen=True)
class Table:
    """Columns. In a file of arrays or channels they may differ in length."""

    source: str
    columns: tuple[Column, ...]
    how: Mapping[str, Any] = field(default_factory=dict)  # how it was read, for ``inspect``
    step: tuple[str, float] | None = None  # the name and value of a step stated as metadata
    blank_rows: int = 0  # skipped between the samples

    def __len__(self) -> int:
        return max(len(column.values) for column in self.columns)

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def _positions(self) -> dict[str, int]:
        counts = Counter(self.names)
        return {name: k for k, name in enumerate(self.names) if counts[name] == 1}

    def take(self, rows: Any) -> "Table":
        """The rows at some positions, of columns that have one length."""
        return replace(self, columns=tuple(column.take(rows) for column in self.columns))

    def has(self, name: str) -> bool:
        """Whether any column fits a name."""
        return bool(self._fitting(name))

    def column(self, name: str) -> Column:
        """The one column that fits a name or goes by it, despite case, spaces or a unit."""
        found = self._fitting(name)
        if len(found) == 1:
            [(k, title)] = found.items()
            return replace(self.columns[k], name=title)
        if found:
            fitting = listed([self.names[k] for k in found])
            raise InputError(f"{self.source} has several columns that fit {name!r}: {fitting}")
        what = "series" if "series_in" in self.how else "column"
        raise absent(name, self.names, self.source, what)

    def _fitting(self, name: str) -> dict[int, str]:
        """The columns that fit a name, by position, each with its name or alias that does."""
        if name in self._positions:
            return {self._positions[name]: name}
        own = list(enumerate(self.names))
        other = [(k, alias) for k, c in enumerate(self.columns) for alias in c.aliases]
        exact = name not in self.names and any(alias == name for _, alias in other)
        for titles in (other,) if exact else (own, other):
            units = [self.columns[k].unit for k, _ in titles]
            if found := matches(name, [title for _, title in titles], units):
                return dict(titles[j] for j in found)
        return {}


def warn_of_words(columns: Sequence[Column]) -> None:
    """List the words that stand among numbers, all in one warning."""
    found = []
    for column in columns:
        if words := column.words():
            counts = [f"{word[:40]!r} ({count})" for word, count in words.most_common(_MOST_WORDS)]
            more = f" and {len(words) - _MOST_WORDS} more" * (len(words) > _MOST_WORDS)
            found.append(f"in {column.name!r}, {', '.join(counts)}{more}")
    if found:
        warn(f"words among numbers are read as missing values: {'; '.join(found)}")


def named(columns: Mapping[int, Column], labels: Sequence[str]) -> tuple[Column, ...]:
    """Name columns by the labels at their positions, splitting off units and parting twins."""
    labels = [" ".join(label.split()) for label in labels]
    parts = {k: split_label(labels[k]) for k in columns}
    names, whole = Counter(name for name, _ in parts.values()), Counter(labels)
    result = []
    for k, (name, unit) in parts.items():
        if not name:
            name = f"c{k + 1}"
        elif names[name] > 1:
            name = labels[k] if whole[labels[k]] == 1 else f"{name} (c{k + 1})"
        # A label that ends in a remark also names its column as it stands.
        remarked = (labels[k],) if unit and split_unit(labels[k])[0] == labels[k] else ()
        aliases = (*columns[k].aliases, *remarked)
        if unit and _PROBE.fullmatch(labels[k]) and whole[labels[k]] == 1:
            name, unit, aliases = labels[k], "", (*aliases, name)
        result.append(replace(columns[k], name=name, unit=unit or columns[k].unit, aliases=aliases))
    return tuple(result)

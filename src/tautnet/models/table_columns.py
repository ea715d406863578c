"""How a table's columns become the numbers that a network reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from tautnet.arrays import Array
from tautnet.data.names import check_unit, fold, listed
from tautnet.data.table import Table
from tautnet.equations.graph import Node, affine, constant, entrywise, join
from tautnet.errors import warn

Category = str | int | float | bool

_MISSING, _UNSEEN = -1, -2
# New rows pass the old extremes by chance, a skewed column's by much, so only a whole range counts.
_MARGIN = 1.0


@dataclass(frozen=True)
class Variable:
    """A column of numbers, or of categories, each of which becomes one 0/1 feature."""

    name: str
    unit: str = ""
    categories: tuple[Category, ...] = ()

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.categories) or 1

    @property
    def labels(self) -> list[str]:
        """The categories as a file would spell them."""
        return [repr(c).removesuffix(".0") if type(c) is float else str(c) for c in self.categories]

    def encode(self, table: Table, rows: Any = slice(None), unseen: float = np.nan) -> Array:
        """Return (rows, width): NaN for a missing cell, and ``unseen`` for an unknown category."""
        column = table.column(self.name)
        if not self.categories:
            check_unit(self.name, column.unit, self.unit)
            return np.asarray(column.numbers()[rows, None])
        cells = np.array(column.labels(), dtype=object)[rows]
        position = {None: _MISSING} | {label: k for k, label in enumerate(self.labels)}
        for cell in set(cells) - position.keys():
            if alike := self._spelt_like(cell):
                position[cell] = position[alike]
        if unknown := sorted(set(cells) - position.keys()):
            fate = "taken as missing" if np.isnan(unseen) else "counted as wrong"
            warn(f"{self.name!r} holds {listed(unknown)}, unseen in training and {fate}")
        codes = np.array([position.get(cell, _UNSEEN) for cell in cells], dtype=np.int64)[:, None]
        flags = codes == np.arange(self.width)
        return np.select([codes == _MISSING, codes == _UNSEEN], [np.nan, unseen], flags)

    def _spelt_like(self, cell: str) -> str | None:
        """The one category that differs from a cell only in case, spacing or Unicode form."""
        alike = [label for label in self.labels if fold(label) == fold(cell)]
        return alike[0] if len(alike) == 1 else None

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Variable":
        return cls(str(fields["name"]), str(fields["unit"]), tuple(fields["categories"]))


def encode(variables: Sequence[Variable], table: Table, rows: Any = slice(None)) -> Array:
    """Return the features (rows, total width) of the variables, found in the table by name."""
    return np.hstack([variable.encode(table, rows) for variable in variables])


def per_feature(variables: Sequence[Variable]) -> list[Variable]:
    """Return the variable that each feature comes from."""
    return [variable for variable in variables for _ in range(variable.width)]


def warn_of_gaps(variables: Sequence[Variable], features: Array) -> None:
    """Say how many rows will have a missing input filled in."""
    gaps = np.isnan(features)
    if gaps.any():
        owners = zip(per_feature(variables), np.atleast_1d(gaps.any(axis=0)), strict=True)
        names = list(dict.fromkeys(variable.name for variable, gap in owners if gap))
        warn(
            f"{gaps.any(axis=1).sum()} of {len(gaps)} rows lack a value of {listed(names)}; "
            "the training mean stands in"
        )


def warn_of_extrapolation(variables: Sequence[Variable], ranges: Array, features: Array) -> None:
    """Name each input that is far outside its training range. ``ranges`` is (2, features)."""
    low, high = ranges
    margin = np.where(high > low, _MARGIN * (high - low), np.inf)  # a constant has no effect
    outside = (features < low - margin) | (features > high + margin)
    owners = per_feature(variables)
    for k in np.flatnonzero(outside.any(axis=0)):
        warn(
            f"{owners[k].name!r} is far outside its training range, {low[k]:.10g} to "
            f"{high[k]:.10g}, in {outside[:, k].sum()} of {len(outside)} rows, such as "
            f"{features[outside[:, k].argmax(), k]:.10g}. The model extrapolates there"
        )


@dataclass(frozen=True)
class Scaling:
    """Each feature's mean and scale. The network works on (value - mean) / scale."""

    mean: Array
    scale: Array

    def apply(self, values: Array) -> Array:
        """Standardise. A missing value becomes 0, the mean."""
        scaled = (values - self.mean) / self.scale
        scaled[np.isnan(scaled)] = 0.0
        return scaled

    def undo(self, scaled: Array) -> Array:
        return self.mean + self.scale * scaled


def scaled_features(variables: Sequence[Variable], scaling: Scaling, u: Node) -> Node:
    """``encode`` and ``scaling.apply`` as a graph. In ``u``, a category is its position."""
    parts: list[Node] = []

    def scaled(name: str, values: Node) -> Node:
        entries = sum(part.size for part in parts) + np.arange(values.size)
        offset = constant(f"{name}_offset", scaling.mean[entries])
        return (values - offset) / constant(f"{name}_scale", scaling.scale[entries])

    for is_text, run in groupby(range(u.size), lambda k: bool(variables[k].categories)):
        if not is_text:
            parts.append(entrywise("fill", scaled("u", u[list(run)]), 0.0))
            continue
        for k in run:
            width = variables[k].width
            flags = entrywise("equal", u[[k]], constant("codes", range(width))).named(f"is{k + 1}_")
            parts.append(scaled("flag", flags) * affine("known", np.ones((1, width)), flags))
    return join(*parts).named("v")

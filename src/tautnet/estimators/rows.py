"""The training rows: their weights, their scaling and their split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from tautnet.arrays import Array, Indices
from tautnet.errors import InputError
from tautnet.models.table_columns import Scaling, Variable, per_feature

FEW_VALUES = 10  # a column with no more is a set of levels
CONSTANT = 1e-14  # a spread below this share of the largest value is rounding
SINGLE, ROUNDINGS = 2.0**-22, 4  # so are so few values this close: one number, stored in float32


@dataclass(frozen=True)
class Rows:
    """Features x (rows, features), targets y (rows, outputs) and a weight for each row.

    Rows with one number in ``group`` may share their errors. Without it, every row is independent.
    """

    x: Array
    y: Array
    weight: Array
    group: Indices | None = None

    @property
    def count(self) -> float:
        """How many observations the rows stand for."""
        return float(self.weight.sum())

    def take(self, chosen: NDArray[Any]) -> "Rows":
        group = None if self.group is None else self.group[chosen]
        return Rows(self.x[chosen], self.y[chosen], self.weight[chosen], group)

    def numbered(self) -> tuple[Indices, int]:
        """Each row's group, numbered from 0 in the order of first rows, and how many there are."""
        if self.group is None:
            return np.arange(len(self.x)), len(self.x)
        _, first, group = np.unique(self.group, return_index=True, return_inverse=True)
        return np.argsort(np.argsort(first))[group], len(first)

    def group_means(self, values: Array) -> Array:
        """Replace each row of values by the mean of its group's."""
        group, _ = self.numbered()
        sums = np.column_stack([np.bincount(group, column) for column in values.T])
        return np.asarray(sums / np.bincount(group)[:, None])[group]

    def keys(self) -> NDArray[np.void]:
        """One value for each row, which equal rows share."""
        group = [] if self.group is None else [self.group]
        return keys_of(np.column_stack([self.x, self.y, *group]))

    def merged(self) -> "Rows":
        """Join equal rows, in a fixed order, and drop those without weight.

        Whole weights are counts, so a weight of 2 gives exactly the model of a row given twice.
        Other weights say nothing of how much data there is, and are scaled to a mean of 1.
        """
        rows = self.take(self.weight > 0)
        whole = (rows.weight == np.round(rows.weight)).all()
        weight = rows.weight if whole else rows.weight / rows.weight.mean()
        _, first, same = np.unique(rows.keys(), return_index=True, return_inverse=True)
        return replace(rows.take(first), weight=np.bincount(same, weight).astype(np.float64))

    def split(
        self, fraction: float, seed: int, *, classify: bool, fold: int = 0
    ) -> tuple["Rows", "Rows"]:
        """Return rows to train on and whole groups held out, with the classes in like proportion.

        Folds below 1 / fraction hold out different groups.
        """
        group, count = self.numbered()
        order = np.random.default_rng(seed).permutation(count)
        label = self.y[np.unique(group, return_index=True)[1]].argmax(axis=1)
        if classify:
            order = order[np.argsort(label[order], kind="stable")]
        held = np.diff(np.floor((np.arange(count + 1) + fold) * fraction + 0.5)) > 0
        if classify:
            held[np.unique(label[order], return_index=True)[1]] = False
        place = np.argsort(order)[group]
        rows = np.argsort(place, kind="stable")
        return self.take(rows[~held[place[rows]]]), self.take(rows[held[place[rows]]])


def keys_of(table: Array) -> NDArray[np.void]:
    """One value for each row of numbers, which equal rows share."""
    table = np.ascontiguousarray(table)
    return table.view(f"V{table[0].nbytes}").ravel()


def group_numbers(labels: ArrayLike, rows: int, name: str) -> Indices:
    """Number the rows' groups, which may be named by anything."""
    if np.shape(labels) not in ((rows,), (rows, 1)):
        raise InputError(f"{name} has shape {np.shape(labels)}, but there are {rows} rows")
    numbers, names = pd.factorize(np.ravel(np.asarray(labels, dtype=object)), sort=True)
    if missing := np.sum(numbers < 0):
        raise InputError(f"{name} is empty in {missing} row(s), but every row needs a group")
    if len(names) < 2:
        raise InputError(f"{name} holds one group, and at least two are needed")
    return np.asarray(numbers, dtype=np.int64)


def is_constant(values: Array) -> bool:
    """Whether the numbers among these values differ only by rounding."""
    low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    width, size = high / 2 - low / 2, max(-low, high) / 2
    if width > SINGLE * size > 0:
        return False
    levels = np.unique(values[~np.isnan(values)])
    is_rounded = len(levels) <= ROUNDINGS and (levels != levels.round()).any()
    return bool(len(levels) < 2 or width <= CONSTANT * size or is_rounded)


def without_rounding(x: Array) -> Array:
    """The features, with one value in each column that is constant but for rounding."""
    constant = np.array([is_constant(column) for column in x.T])
    return np.where(constant, np.fmin.reduce(x, axis=0), x) if constant.any() else x


def standard_scaling(values: Array, weight: Array, variables: Sequence[Variable]) -> Scaling:
    """Find each column's weighted mean and standard deviation, leaving out missing cells.

    A constant column keeps the scale 1. So does a category, lest a rare one become an outlier.
    """
    known = ~np.isnan(values)
    totals = np.maximum(weight @ known, np.finfo(float).tiny)
    filled = np.where(known, values, 0.0)
    # Dividing by a power of two is exact, and keeps the squares of huge values finite.
    size = np.ldexp(0.5, np.frexp(np.abs(filled).max(axis=0))[1])
    filled /= size
    mean = weight @ filled / totals
    mean += weight @ ((filled - mean) * known) / totals  # makes a constant's mean exact
    spread = np.sqrt(weight @ np.square((filled - mean) * known) / totals)
    numeric = np.array([not variable.categories for variable in per_feature(variables)])
    return Scaling(mean * size, np.where(numeric & (spread > CONSTANT), spread * size, 1.0))

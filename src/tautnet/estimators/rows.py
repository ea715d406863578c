"""The training rows: their weights, their scaling and their split."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tautnet.arrays import Array
from tautnet.errors import InputError
from tautnet.models.table_columns import Scaling, Variable, per_feature

CONSTANT = 1e-14  # a spread below this share of the largest value is rounding
SINGLE, ROUNDINGS = 2.0**-22, 4  # so are so few values this close: one number, stored in float32


@dataclass(frozen=True)
class Rows:
    """Features x (rows, features), targets y (rows, outputs) and a weight for each row."""

    x: Array
    y: Array
    weight: Array

    @property
    def count(self) -> float:
        """How many observations the rows stand for."""
        return float(self.weight.sum())

    def take(self, chosen: NDArray[Any]) -> "Rows":
        return Rows(self.x[chosen], self.y[chosen], self.weight[chosen])

    def keys(self) -> NDArray[np.void]:
        """One value for each row, which equal rows share."""
        table = np.ascontiguousarray(np.hstack([self.x, self.y]))
        return table.view(f"V{table[0].nbytes}").ravel()

    def merged(self) -> "Rows":
        """Join equal rows, in a fixed order, and drop those without weight.

        Whole weights are counts, so a weight of 2 gives exactly the model of a row given twice.
        Other weights say nothing of how much data there is, and are scaled to a mean of 1.
        """
        rows = self.take(self.weight > 0)
        whole = (rows.weight == np.round(rows.weight)).all()
        weight = rows.weight if whole else rows.weight / rows.weight.mean()
        _, first, group = np.unique(rows.keys(), return_index=True, return_inverse=True)
        return Rows(rows.x[first], rows.y[first], np.bincount(group, weight).astype(np.float64))

    def split(self, fraction: float, seed: int, *, classify: bool) -> tuple["Rows", "Rows"]:
        """Return rows to train on and rows held out, with the classes in like proportion."""
        order = np.random.default_rng(seed).permutation(len(self.x))
        if classify:
            order = order[np.argsort(self.y[order].argmax(axis=1), kind="stable")]
        held = np.diff(np.floor(np.arange(len(order) + 1) * fraction + 0.5)) > 0
        if classify:
            held[np.unique(self.y[order].argmax(axis=1), return_index=True)[1]] = False
        if held.all() or not held.any():
            raise InputError(f"{len(order)} distinct rows are too few to hold out {fraction:.0%}.")
        return self.take(order[~held]), self.take(order[held])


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

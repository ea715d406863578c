"""The runs in a table: the stretches between which its time starts again."""

from itertools import pairwise
from typing import TypeVar

import numpy as np

from tautnet.arrays import Array
from tautnet.errors import InputError

T = TypeVar("T")
_FEWEST_ROWS = 3


def chosen(runs: list[T], number: int | None) -> list[T]:
    """All the runs, or the one with this number alone."""
    if number is not None and number > len(runs):
        raise InputError(f"--run is {number}, but there are only {len(runs)} run(s)")
    return runs if number is None else [runs[number - 1]]


def find_runs(t: Array) -> list[slice]:
    """The rows of each run in the order of time."""
    back = np.flatnonzero(t[1:] < t[:-1]) + 1
    if len(back) >= _FEWEST_ROWS - 1 and np.all(t[1:] <= t[:-1]):
        return [slice(None, None, -1)]  # the newest row comes first
    edges = np.concatenate([[0], back, [len(t)]])
    if len(back) and np.diff(edges).min() >= _FEWEST_ROWS:
        # Rows out of order go back a little, and a spoilt stamp goes back for one row.
        start, end = t[edges[:-2]], t[back - 1]
        if np.all((t[back] <= (start + end) / 2) & (t[back + 1] <= end)):
            return [slice(a, b) for a, b in pairwise(edges.tolist())]
    return [slice(None)]

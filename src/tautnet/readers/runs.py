"""The runs in a table: the stretches between which its time starts again."""

from itertools import pairwise

import numpy as np

from tautnet.arrays import Array
from tautnet.errors import InputError

_FEWEST_ROWS = 3


def find_runs(t: Array, chosen: int | None = None) -> list[slice]:
    """The rows of each run in the order of time, or of the chosen run alone."""
    runs = _split(t)
    if chosen is not None and chosen > len(runs):
        raise InputError(f"--run is {chosen}, but there are only {len(runs)} run(s)")
    return runs if chosen is None else [runs[chosen - 1]]


def _split(t: Array) -> list[slice]:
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

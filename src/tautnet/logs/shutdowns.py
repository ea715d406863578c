"""Likely shutdowns: a tag drops to zero, and others leave their running range with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tautnet.arrays import Array
from tautnet.data.record import Mask
from tautnet.data.table import Column
from tautnet.readers.query import quoted

_SHORTEST = 10  # rows
_ZERO = 0.1  # of a tag's running level
_MOST_STATES = 10  # of a tag that tells the plant's state


@dataclass(frozen=True)
class Shutdowns:
    """The rows, the column that shows them best, and a query that leaves them out."""

    rows: Mask
    column: str
    where: str


def spans(rows: Mask, shortest: int = 1) -> list[slice]:
    """The unbroken stretches among some rows."""
    edges = np.flatnonzero(np.diff(rows, prepend=False, append=False)).reshape(-1, 2)
    return [slice(a, b) for a, b in edges[edges[:, 1] - edges[:, 0] >= shortest].tolist()]


def find_shutdowns(
    signals: Mapping[str, Array], outputs: Sequence[str], columns: Sequence[Column]
) -> Shutdowns | None:
    """The likeliest shutdowns, from the tags that hold numbers. Any column may name them."""
    analogue = {name: x for name, x in signals.items() if not _is_state(x)}
    best: tuple[tuple[int, int], str, float, Mask] | None = None
    for name, signal in signals.items():
        size = np.abs(signal)
        limit = float(f"{_ZERO * np.nanquantile(size, 0.85):.1g}") if np.any(size > 0) else 0.0
        off = size < limit
        stops = spans(off, _SHORTEST)
        if sum(rows.stop - rows.start for rows in stops) <= 0.8 * off.sum():
            continue
        running = ~off
        for rows in stops:  # A plant takes a while to come back.
            recovery = min(rows.stop - rows.start, len(off) // (10 * len(stops)))
            running[rows.stop :][:recovery] = False
        if not leaves_range(signal, off, running):
            continue
        moved = {other for other, x in analogue.items() if leaves_range(x, off, running)}
        enough = 2 if moved & {*outputs} else max(3, len(analogue) / 3)
        rank = len(moved), -stops[0].start  # The cause drops before its effects.
        if len(moved) >= enough and (best is None or rank > best[0]):
            best = rank, name, limit, off
    if best is None:
        return None
    _, name, limit, off = best
    plain = np.all(signals[name] > -limit)
    where = f"{quoted(name)} >= {limit:g}" if plain else f"not abs({quoted(name)}) < {limit:g}"
    return _by_state(off, columns) or Shutdowns(off, name, where)


def _is_state(signal: Array) -> bool:
    return len(np.unique(signal[:: len(signal) // 5000 + 1])) <= 3


def leaves_range(signal: Array, off: Mask, running: Mask) -> bool:
    """Whether a signal spends much of the rows that are off well outside its running range."""
    known = ~np.isnan(signal)
    if not (np.any(known & off) and np.any(known & running)):
        return False
    low, high = np.quantile(signal[known & running], [0.02, 0.98])
    distance = np.abs(signal[known & off] - (low + high) / 2)
    return bool(np.mean(distance > 0.75 * (high - low)) > 0.3)


def _by_state(off: Mask, columns: Sequence[Column]) -> Shutdowns | None:
    """The same rows by a flag or a status, if one agrees with them."""
    best, found = 0.8, None
    for column in columns:
        codes, states = pd.factorize(column.readable() if column.kind == "number" else column.cells)
        for code in range(len(states)) if len(states) <= _MOST_STATES else ():
            rows = codes == code
            if (agreement := np.sum(rows & off) / np.sum(rows | off)) > best:
                either = len(states) == 2 and codes.min() == 0
                sign, state = (
                    ("==", states.tolist()[1 - code]) if either else ("!=", states.tolist()[code])
                )
                where = f"{quoted(column.name)} {sign} {repr(state).removesuffix('.0')}"
                best, found = agreement, Shutdowns(rows, column.name, where)
    return found

"""Tables from what is already typed: data frames, arrays and NumPy's files."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tautnet.data import limits
from tautnet.data.names import fold, listed
from tautnet.data.table import Column, Table, named
from tautnet.errors import InputError
from tautnet.readers.cells import make_column
from tautnet.readers.options import ReadOptions
from tautnet.readers.text.headings import STEP_NAMES

# A variable shorter than this share of the longest holds settings, not samples.
_SHORTEST_SHARE = 0.05


def from_frame(frame: Any, options: ReadOptions) -> Table:
    """A data frame's columns, after its index if that is named or holds times."""
    check_size(*frame.shape)
    if isinstance(frame.index, pd.PeriodIndex):
        frame = frame.to_timestamp()
    if frame.index.dtype.kind in "mM" and frame.index.name is None:
        frame = frame.rename_axis("index")
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    labels = [" ".join(map(str, c)) if isinstance(c, tuple) else str(c) for c in frame.columns]
    columns = {k: make_column(frame.iloc[:, k], options) for k in range(len(labels))}
    return Table("", named(columns, labels), {"format": "data frame"})


def from_variables(
    variables: Mapping[str, Any], options: ReadOptions, sampled: Collection[str] = ()
) -> Table:
    """Vectors become columns. A matrix ``u`` becomes u1, u2, ..., with time its longer axis.

    The variables named in ``sampled`` are signals however short they are.
    """
    arrays = dict(pair for name, value in variables.items() for pair in flatten(str(name), value))
    signals = {
        name: np.atleast_2d(array if array.shape[0] < array.shape[-1] else array.T)
        for name, array in arrays.items()
        if array.ndim in (1, 2) and array.size > 1 and array.dtype.kind not in "cV"
    }
    if not signals:
        raise InputError(f"it holds no vectors of real numbers. Variables: {listed(list(arrays))}")
    rows = max(signal.shape[1] for signal in signals.values())
    signals = {
        name: s
        for name, s in signals.items()
        if s.shape[1] >= _SHORTEST_SHARE * rows or name in sampled
    }
    check_size(rows, sum(map(len, signals.values())))
    labels, columns = [], []
    for name, signal in signals.items():
        for k, vector in enumerate(signal):
            joint = "_" if name[-1:].isdigit() else ""
            labels.append(f"{name}{joint}{k + 1}" if name and len(signal) > 1 else name)
            columns.append(vector_column(vector, options))
    how = {"skipped": [name for name in arrays if name not in signals]}
    return Table("", named(dict(enumerate(columns)), labels), how, _find_step(arrays))


def vector_column(vector: Any, options: ReadOptions) -> Column:
    """An unnamed column from a NumPy vector."""
    if vector.dtype.kind == "S":
        vector = np.strings.decode(vector, "utf-8", "replace")
    native = vector.astype(vector.dtype.newbyteorder("="), copy=False)
    return make_column(pd.Series(native, copy=False), options)


def flatten(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Name the fields of structures and record arrays as ``outer.inner``."""
    if isinstance(value, np.ndarray) and value.dtype.names:
        value = {field: value[field] for field in value.dtype.names}
    if isinstance(value, Mapping):
        for field, inner in value.items():
            yield from flatten(f"{name}.{field}" if name else field, inner)
    elif isinstance(value, list) and value and isinstance(value[0], Mapping):
        yield from flatten(name, {str(k + 1): inner for k, inner in enumerate(value)})
    elif isinstance(value, np.ndarray) and value.dtype == object and any(map(np.ndim, value.flat)):
        yield from flatten(name, {str(k + 1): inner for k, inner in enumerate(value.flat)})
    else:
        array = np.squeeze(np.asanyarray(value))
        yield (
            name,
            np.ma.filled(array.astype(float), np.nan) if np.ma.isMaskedArray(array) else array,
        )


def _find_step(arrays: Mapping[str, Any]) -> tuple[str, float] | None:
    for name, array in arrays.items():
        scalar = array.ndim == 0 and array.dtype.kind in "fiu"
        if scalar and fold(name.rpartition(".")[2]) in STEP_NAMES and array > 0:
            return name, float(array)
    return None


def check_size(rows: int, columns: int) -> None:
    limits.check(limits.SAMPLES, rows, "it")
    limits.check(limits.COLUMNS, columns, "it")
    limits.check(limits.CELLS, rows * columns, "it")


def check_channels(lengths: Sequence[int]) -> None:
    limits.check(limits.COLUMNS, len(lengths), "it")
    limits.check(limits.SAMPLES, max(lengths, default=0), "it")
    limits.check(limits.UNPACKED_BYTES, 8 * sum(lengths), "it")


def read_numpy(path: Path, options: ReadOptions) -> Table:
    loaded = np.load(path, mmap_mode="r", allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        table = from_variables({"": loaded}, options)
        return replace(table, how={**table.how, "format": "npy"})
    variables = {}
    with loaded:
        for name in loaded:
            try:
                variables[name] = loaded[name]
            except ValueError:  # a pickled object, which is never loaded, is skipped as a scalar
                variables[name] = None
    if b'"tautnet-model"' in np.asarray(variables.get("header", b"")).tobytes():
        raise InputError("it is a tautnet model, where a file of samples is needed")
    table = from_variables(variables, options)
    return replace(table, how={**table.how, "format": "npz"})

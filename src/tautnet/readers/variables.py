"""Tables from what is already typed: data frames, arrays, and MATLAB, NumPy and Parquet files."""

import struct
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tautnet.data import limits
from tautnet.data.names import fold, listed
from tautnet.data.table import Table, named
from tautnet.errors import InputError, import_extra
from tautnet.readers.cells import make_column
from tautnet.readers.options import ReadOptions
from tautnet.readers.text.headings import STEP_NAMES

# A variable shorter than this share of the longest holds settings, not samples.
_SHORTEST_SHARE = 0.05
_MAT_HEADER_BYTES, _MAT_COMPRESSED = 128, 15


def from_frame(frame: Any, options: ReadOptions) -> Table:
    """A data frame's columns, after its index if that is named or holds times."""
    _check_size(*frame.shape)
    if frame.index.dtype.kind in "mM" and frame.index.name is None:
        frame = frame.rename_axis("index")
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    labels = [" ".join(map(str, c)) if isinstance(c, tuple) else str(c) for c in frame.columns]
    columns = {k: make_column(frame.iloc[:, k], options) for k in range(len(labels))}
    return Table("", named(columns, labels), {"format": "data frame"})


def from_variables(variables: Mapping[str, Any], options: ReadOptions) -> Table:
    """Vectors become columns. A matrix ``u`` becomes u1, u2, ..., with time its longer axis."""
    arrays = dict(pair for name, value in variables.items() for pair in _flatten(str(name), value))
    signals = {
        name: np.atleast_2d(array if array.shape[0] < array.shape[-1] else array.T)
        for name, array in arrays.items()
        if array.ndim in (1, 2) and array.size > 1 and array.dtype.kind != "c"
    }
    if not signals:
        raise InputError(f"it holds no vectors of real numbers. Variables: {listed(list(arrays))}")
    rows = max(signal.shape[1] for signal in signals.values())
    signals = {name: s for name, s in signals.items() if s.shape[1] >= _SHORTEST_SHARE * rows}
    _check_size(rows, sum(map(len, signals.values())))
    labels, columns = [], []
    for name, signal in signals.items():
        for k, vector in enumerate(signal):
            joint = "_" if name[-1:].isdigit() else ""
            labels.append(f"{name}{joint}{k + 1}" if name and len(signal) > 1 else name)
            native = vector.astype(vector.dtype.newbyteorder("="), copy=False)
            column = make_column(pd.Series(native).reindex(range(rows)), options)
            columns.append(replace(column, length=len(vector)))
    how = {"skipped": [name for name in arrays if name not in signals]}
    return Table("", named(dict(enumerate(columns)), labels), how, _find_step(arrays))


def _flatten(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Name the fields of structures and record arrays as ``outer.inner``."""
    if isinstance(value, np.ndarray) and value.dtype.names:
        value = {field: value[field] for field in value.dtype.names}
    if isinstance(value, Mapping):
        for field, inner in value.items():
            yield from _flatten(f"{name}.{field}" if name else field, inner)
    elif isinstance(value, list) and value and isinstance(value[0], Mapping):
        yield from _flatten(name, {str(k + 1): inner for k, inner in enumerate(value)})
    elif isinstance(value, np.ndarray) and value.dtype == object and any(map(np.ndim, value.flat)):
        yield from _flatten(name, {str(k + 1): inner for k, inner in enumerate(value.flat)})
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


def _check_size(rows: int, columns: int) -> None:
    limits.check(limits.SAMPLES, rows, "it")
    limits.check(limits.COLUMNS, columns, "it")
    limits.check(limits.CELLS, rows * columns, "it")


def _labelled(table: Table, form: str) -> Table:
    return replace(table, how={**table.how, "format": form})


def read_numpy(path: Path, options: ReadOptions) -> Table:
    loaded = np.load(path, mmap_mode="r", allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return _labelled(from_variables({"": loaded}, options), "npy")
    with loaded:
        if b'"tautnet-model"' in np.asarray(loaded.get("header", b"")).tobytes():
            raise InputError("it is a tautnet model, where a file of samples is needed")
        return _labelled(from_variables(loaded, options), "npz")


def read_matlab(path: Path, options: ReadOptions) -> Table:
    from scipy.io import matlab

    version, _ = matlab.matfile_version(str(path), appendmat=False)
    if version == 2:
        raise InputError("it is a MATLAB 7.3 file, which is HDF5. Save it again with save -v7")
    if version == 1:
        limits.check(limits.UNPACKED_BYTES, sum(_packed_variable_sizes(path)), "it")
    loaded = matlab.loadmat(str(path), appendmat=False, simplify_cells=True)
    variables = {name: value for name, value in loaded.items() if not name.startswith("__")}
    if len(variables) == 1 and isinstance(only := next(iter(variables.values())), Mapping):
        variables = dict(only)
    return _labelled(from_variables(variables, options), "MATLAB")


def _packed_variable_sizes(path: Path) -> Iterator[int]:
    """The bytes that each compressed variable declares. SciPy can only tell by unpacking it."""
    with path.open("rb") as file:
        tag = struct.Struct("<II" if file.read(_MAT_HEADER_BYTES).endswith(b"IM") else ">II")
        while len(field := file.read(tag.size)) == tag.size:
            kind, size = tag.unpack(field)
            end = file.tell() + size
            if kind == _MAT_COMPRESSED:
                yield tag.unpack(zlib.decompressobj().decompress(file.read(1024), tag.size))[1]
            file.seek(end)


def read_parquet(path: Path, options: ReadOptions) -> Table:
    import_extra("pyarrow", "parquet")
    with import_extra("pyarrow.parquet", "parquet").ParquetFile(path) as file:
        about = file.metadata
        _check_size(about.num_rows, about.num_columns)
        groups = map(about.row_group, range(about.num_row_groups))
        limits.check(limits.UNPACKED_BYTES, sum(group.total_byte_size for group in groups), "it")
        return _labelled(from_frame(file.read().to_pandas(), options), "Parquet")

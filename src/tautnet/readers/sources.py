"""Choosing the reader for a file or an object. A file is known by its content, not its name."""

import os
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tautnet.data import limits
from tautnet.data.table import Table
from tautnet.errors import InputError
from tautnet.readers import variables
from tautnet.readers.options import AS_FOUND, ReadOptions
from tautnet.readers.text.delimited import read_text
from tautnet.readers.workbook import read_workbook

Reader = Callable[[Any, ReadOptions], Table]

_SIGNATURES: dict[bytes, Reader] = {
    b"MATLAB 5.0 MAT": variables.read_matlab,
    b"MATLAB 7.3 MAT": variables.read_matlab,
    b"\x93NUMPY": variables.read_numpy,
    b"PAR1\x15": variables.read_parquet,
}
_REFUSED = {
    b"\xd0\xcf\x11\xe0": "it is an old or encrypted Excel file. Save it as a plain .xlsx",
    b"\x1f\x8b": "it is compressed with gzip. Unpack it first",
    b"\x89HDF": "it is an HDF5 file. Save the signals as CSV, .npz or Parquet",
}


def read_table(source: Any, options: ReadOptions = AS_FOUND) -> Table:
    """Read a file, a data frame, an array or a mapping of names to arrays."""
    options.check()
    is_file = isinstance(source, str | os.PathLike)
    name = os.fspath(source) if is_file else "the data"
    try:
        table = _read_file(Path(source), options) if is_file else _read_object(source, options)
        if not table.columns or not len(table):
            raise InputError("it holds no rows of samples")
    except InputError as error:
        raise type(error)(f"cannot read {name}: {error}") from error.__cause__
    except Warning:  # the caller has turned warnings into errors
        raise
    except MemoryError as error:
        raise InputError(f"cannot read {name}: there is not enough memory") from error
    except Exception as error:  # each library has its own errors for a damaged file
        cause = getattr(error, "strerror", None) or f"it is damaged or is no table ({error})"
        raise InputError(f"cannot read {name}: {cause}") from error
    return replace(table, source=name)


def _read_object(source: Any, options: ReadOptions) -> Table:
    if isinstance(source, pd.DataFrame | pd.Series):
        return variables.from_frame(pd.DataFrame(source), options)
    if isinstance(source, Mapping | np.ndarray):
        return variables.from_variables(
            source if isinstance(source, Mapping) else {"": source}, options
        )
    raise InputError(f"give a path, a data frame or arrays, not {type(source).__name__}")


def _read_file(path: Path, options: ReadOptions) -> Table:
    path = path.expanduser()
    limits.check(limits.FILE_BYTES, path.stat().st_size, "it")
    if not path.is_file():
        raise InputError("it is a folder" if path.is_dir() else "it is not a regular file")
    reader = _reader(path)
    if options.sheet and reader is not read_workbook:
        raise InputError("--sheet was given, but it is not a workbook")
    return reader(path, options)


def _reader(path: Path) -> Reader:
    with path.open("rb") as file:
        start = file.read(16)
    if not start:
        raise InputError("it is empty")
    if start.startswith(b"PK\x03\x04"):
        return _zip_reader(path)
    for signature, reason in _REFUSED.items():
        if start.startswith(signature):
            raise InputError(reason)
    for signature, reader in _SIGNATURES.items():
        if start.startswith(signature):
            return reader
    # MATLAB's version 4, which simulators still write, has no signature but starts with a NUL.
    return variables.read_matlab if path.suffix.lower() == ".mat" and 0 in start else read_text


def _zip_reader(path: Path) -> Reader:
    with zipfile.ZipFile(path) as archive:
        limits.check(limits.UNPACKED_BYTES, sum(m.file_size for m in archive.infolist()), "it")
        names = archive.namelist()
    if "xl/workbook.xml" in names:
        return read_workbook
    if all(name.endswith(".npy") for name in names):
        return variables.read_numpy
    raise InputError("it is a zip archive, but neither an .xlsx workbook nor a .npz file")

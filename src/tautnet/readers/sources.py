"""Choosing the reader for a file or an object. A file is known by its content, not its name."""

import os
import re
import tempfile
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
from tautnet.readers.archives import unpack_gzip, unpack_zip
from tautnet.readers.groups import grouped
from tautnet.readers.matlab import read_matlab
from tautnet.readers.mdf import read_mdf
from tautnet.readers.options import ReadOptions
from tautnet.readers.parquet import read_parquet
from tautnet.readers.tdms import read_tdms
from tautnet.readers.text.delimited import read_text
from tautnet.readers.workbook import read_workbook

Reader = Callable[[Path, ReadOptions], Table]

_SIGNATURES: dict[bytes, Reader] = {
    b"MATLAB 5.0 MAT": read_matlab,
    b"MATLAB 7.3 MAT": read_matlab,
    b"\x93NUMPY": variables.read_numpy,
    b"PAR1\x15": read_parquet,
    b"\xd0\xcf\x11\xe0": read_workbook,
    b"TDSm": read_tdms,
    b"MDF     ": read_mdf,
    b"UnFinMF ": read_mdf,
}
_GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"
_REFUSED = {
    rb"\x89HDF": "it is an HDF5 file. Save the signals as CSV, .npz or Parquet",
    rb"TDSh": "it is the index of a TDMS file. Give the .tdms file beside it",
    rb"(?s).{257}ustar[\0 ]": "it is a tar archive. Unpack it first",
    rb"BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|\x28\xb5\x2f\xfd|Rar!": (
        "it is compressed, but not with gzip or zip. Unpack it first"
    ),
}


def open_table(source: Any, options: ReadOptions) -> Table:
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
    return grouped(replace(table, source=name))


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
    if reader := _reader(path):
        return _read_with(reader, path, options)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        if _start(path).startswith(_GZIP):
            path = unpack_gzip(path, Path(folder))
        else:
            path = unpack_zip(path, Path(folder), options.sheet)
            options = replace(options, sheet=None)
        if not (reader := _reader(path)):
            raise InputError("it holds another archive. Unpack it first")
        return _read_with(reader, path, options)


def _read_with(reader: Reader, path: Path, options: ReadOptions) -> Table:
    if options.sheet and reader is not read_workbook:
        raise InputError("--sheet was given, but it is not a workbook")
    return reader(path, options)


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(512)


def _reader(path: Path) -> Reader | None:
    """The reader for a file, or None for an archive that must be unpacked."""
    if not (start := _start(path)):
        raise InputError("it is empty")
    if start.startswith((_ZIP, _GZIP)):
        return _zip_reader(path) if start.startswith(_ZIP) else None
    for signature, reason in _REFUSED.items():
        if re.match(signature, start):
            raise InputError(reason)
    for signature, reader in _SIGNATURES.items():
        if start.startswith(signature):
            return reader
    # MATLAB's version 4, which simulators still write, has no signature but starts with a NUL.
    return read_matlab if path.suffix.lower() == ".mat" and 0 in start[:16] else read_text


def _zip_reader(path: Path) -> Reader | None:
    with zipfile.ZipFile(path) as archive:
        limits.check(limits.UNPACKED_BYTES, sum(m.file_size for m in archive.infolist()), "it")
        names = archive.namelist()
    if "xl/workbook.xml" in names:
        return read_workbook
    return variables.read_numpy if any(name.endswith(".npy") for name in names) else None

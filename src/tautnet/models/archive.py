"""The model file: a .npz archive of numeric arrays and one JSON header. It holds no code."""

import io
import json
import zipfile
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tautnet.data import limits
from tautnet.data.writing import FilePath, atomic_output
from tautnet.errors import InputError

FORMAT = "tautnet-model"
VERSION = 3  # the newest. A model is written in the oldest format that holds it
_HEADER = "header.npy"
_FIRST_NAME_END = 30 + len(_HEADER)  # a zip file has its first name at byte 30


Contents = tuple[str, dict[str, Any], dict[str, NDArray[Any]]]


def to_bytes(
    kind: str, header: Mapping[str, Any], arrays: Mapping[str, ArrayLike], version: int = 1
) -> bytes:
    """A model's file. The same model always gives the same bytes."""
    envelope = {"format": FORMAT, "version": version, "kind": kind, "model": header}
    text = json.dumps(envelope | {"arrays": sorted(arrays)}, sort_keys=True, allow_nan=False)
    members = {_HEADER: np.array(text.encode())} | {f"{n}.npy": arrays[n] for n in sorted(arrays)}
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in members.items():
            content = io.BytesIO()
            np.save(content, np.asarray(array, order="C"), allow_pickle=False)
            # A bare ZipInfo has a fixed date, where numpy.savez would write today's.
            archive.writestr(zipfile.ZipInfo(name), content.getvalue())
    return file.getvalue()


def write(
    path: FilePath,
    kind: str,
    header: Mapping[str, Any],
    arrays: Mapping[str, ArrayLike],
    version: int = 1,
) -> None:
    """Write a model to exactly ``path``."""
    with atomic_output(path) as scratch, open(scratch, "wb") as file:
        file.write(to_bytes(kind, header, arrays, version))


def read(path: FilePath) -> Contents:
    """Return a model file's kind, header and arrays."""
    try:
        with open(path, "rb") as file:
            return read_stream(file, path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def read_stream(file: BinaryIO, path: FilePath) -> Contents:
    """Like ``read``, from an open file. Messages call it ``path``."""
    start = file.read(_FIRST_NAME_END)
    limits.check(limits.MODEL_BYTES, file.seek(0, io.SEEK_END), str(path))
    try:
        with zipfile.ZipFile(file) as archive:
            return _unpack(archive, path)
    except InputError:
        raise
    except Exception as error:  # zipfile, zlib, NumPy and json each have their own
        # The header comes first, so even a file that was cut short shows what it was.
        if start.startswith(b"PK") and start.endswith(_HEADER.encode()):
            raise damaged(path, error) from error
        raise _foreign(path) from error


def _unpack(archive: zipfile.ZipFile, path: FilePath) -> Contents:
    limits.check(limits.MODEL_BYTES, sum(m.file_size for m in archive.infolist()), str(path))
    envelope = json.loads(_array(archive, _HEADER).item())
    if not isinstance(envelope, dict) or envelope.get("format") != FORMAT:
        raise _foreign(path)
    if envelope["version"] > VERSION:
        raise InputError(
            f"{path} is in model format {envelope['version']}, from a newer version of tautnet. "
            f"This version reads formats up to {VERSION}; upgrade it"
        )
    kind, header = envelope["kind"], envelope["model"]
    known = envelope["version"] in range(1, VERSION + 1)
    if not known or not isinstance(kind, str) or not isinstance(header, dict):
        raise damaged(path, "its header is malformed")
    # No checksum covers a zip file's list of members, so the header has its own.
    arrays = {name: _array(archive, f"{name}.npy") for name in envelope["arrays"]}
    if any(array.dtype.kind not in "fiub" for array in arrays.values()):
        raise damaged(path, "an array is not of real numbers")
    return kind, header, arrays


def _array(archive: zipfile.ZipFile, member: str) -> NDArray[Any]:
    """One array. It is read whole, for the checksum, and may claim no more than it holds."""
    content = archive.read(member)
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    array = np.frombuffer(content, dtype, offset=stream.tell())
    return array.reshape(shape, order="F" if fortran else "C").copy()


def _foreign(path: FilePath) -> InputError:
    return InputError(f"{path} is not a tautnet model file, or is damaged at its start")


def damaged(path: FilePath, cause: object) -> InputError:
    return InputError(f"{path} is a damaged model file ({cause})")

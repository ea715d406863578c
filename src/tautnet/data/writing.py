"""Writing results so that a failure never costs the user a file."""

import csv
import itertools
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from tautnet.data.outputs import Kind
from tautnet.errors import InputError

FilePath = str | os.PathLike[str]

# What a spreadsheet would run. A plain signed number is safe.
_FORMULA = re.compile(r"(?![+-]?[\d.]+([eE][+-]?\d+)?\Z)(\s*[=+@-]|[\t\r])")
# Windows would write these to a device, or to a hidden stream of another file.
_RESERVED = re.compile(r"(?i):|^(con|prn|aux|nul|com[1-9]|lpt[1-9])\.")
_ROWS_AT_ONCE = 50_000
_MOST_LINKS = 40  # as many as Linux follows
_HELD = "another program has it open, or it is protected"


def check_output(
    path: FilePath, inputs: Iterable[FilePath] = (), kind: Kind | None = None, force: bool = False
) -> None:
    """Refuse, before any work is done, a path that cannot be written or that must not be.

    Args:
        path: The output.
        inputs: The files that are read, which are never replaced.
        kind: What is written. A file of any other kind is replaced only with ``force``.
        force: The user has allowed that.
    """
    if os.path.exists(path):
        for source in inputs:
            if os.path.exists(source) and os.path.samefile(path, source):
                raise InputError(f"{path} is also an input; choose another output path")
    if os.name == "nt" and _RESERVED.search(Path(path).name):
        raise InputError(f"cannot write {path}: Windows does not allow that name for a file")
    if is_stream(path):
        return
    with _reported(path):
        _create_beside(target := _target(path)).unlink()
    if kind and not force and holds_data(target) and not kind.includes(target):
        raise InputError(
            f"{path} exists, and does not look like {kind.name} from tautnet. "
            "Choose another output path, or replace it with --force"
        )
    try:
        # This changes nothing, but Windows refuses it for a file that is open, as in Excel.
        target.replace(target)
    except PermissionError as error:
        raise InputError(f"cannot write {path}: {_HELD}") from error
    except OSError:
        pass  # there is no such file yet


def holds_data(path: FilePath) -> bool:
    """Whether writing here would replace anything."""
    return not is_stream(path) and os.path.isfile(path) and os.path.getsize(path) > 0


def beside(path: Path, word: str) -> Path:
    """A name that is free: model.WORD.npz for model.npz, or else model.WORD-2.npz and so on."""
    words = itertools.chain([word], (f"{word}-{k}" for k in itertools.count(2)))
    paths = (path.with_name(f"{path.stem}.{one}{path.suffix}") for one in words)
    return next(other for other in paths if not os.path.lexists(other))


@contextmanager
def atomic_output(path: FilePath) -> Iterator[Path]:
    """Yield a scratch path to write, which replaces ``path`` only if the block succeeds."""
    with _reported(path), (_streamed if is_stream(path) else _replaced)(path) as scratch:
        yield scratch


def is_stream(path: FilePath) -> bool:
    """Whether this is a device, a pipe or an open descriptor, which no file may stand beside."""
    is_device = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    return is_device or _descriptor(path) is not None


def write_csv(path: FilePath, columns: Sequence[tuple[str, Any]]) -> None:
    """Write (name, values) pairs as UTF-8 CSV. Numbers keep every digit; NaN and None are empty."""
    with atomic_output(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(_cell(name) for name, _ in columns)
        for start in range(0, len(columns[0][1]), _ROWS_AT_ONCE):
            parts = (np.asarray(values[start : start + _ROWS_AT_ONCE]) for _, values in columns)
            writer.writerows(zip(*(map(_cell, part.tolist()) for part in parts), strict=True))


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        # The writer quotes a line feed but not a lone carriage return, which would start a row.
        return ("'" if _FORMULA.match(value) else "") + value.replace("\r", "\n")
    return value if value == value else None


@contextmanager
def _replaced(path: FilePath) -> Iterator[Path]:
    target = _target(path)
    scratch = _create_beside(target)
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        with suppress(OSError):  # there is no old file, or the drive has no permissions to set
            shutil.copymode(target, scratch)
        try:
            scratch.replace(target)
        except PermissionError as error:  # it was opened while the work went on
            kept = scratch.replace(beside(target, "new"))
            raise InputError(f"cannot write {path}: {_HELD}. The result is in {kept}") from error
    finally:
        scratch.unlink(missing_ok=True)
    with suppress(OSError):  # Windows and some network drives cannot sync a folder
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextmanager
def _streamed(path: FilePath) -> Iterator[Path]:
    """A descriptor is written where it stands: opening it again would empty a log behind it."""
    with tempfile.TemporaryDirectory() as folder:
        scratch, descriptor = Path(folder, "output"), _descriptor(path)
        yield scratch
        destination = path if descriptor is None else os.dup(descriptor)
        with open(destination, "wb") as stream, scratch.open("rb") as content:
            shutil.copyfileobj(content, stream)


def _descriptor(path: FilePath) -> int | None:
    """The open descriptor that a path such as /dev/stdout or /dev/fd/3 stands for."""
    link = Path(path)
    for _ in range(_MOST_LINKS):
        if link.name.isdecimal() and os.path.realpath(link.parent) == os.path.realpath("/dev/fd"):
            return int(link.name)
        if not os.path.islink(link):
            break
        link = link.parent / link.readlink()
    return None


def _target(path: FilePath) -> Path:
    """The file to replace, behind any link."""
    target = Path(os.path.realpath(path))
    if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
        raise InputError(f"cannot write {path}: it names a folder")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: the folder {target.parent} does not exist")
    if target.exists() and not os.access(target, os.W_OK):
        raise InputError(f"cannot write {path}: it is read-only")
    return target


def _create_beside(target: Path) -> Path:
    scratch = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.part")
    # Never more open to others than the file that it replaces.
    scratch.touch(target.stat().st_mode & 0o666 | 0o600 if target.exists() else 0o666, False)
    return scratch


@contextmanager
def _reported(path: FilePath) -> Iterator[None]:
    """Name the user's path in a failure, not the scratch file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error

"""What tautnet raises and warns with. Each message names its cause and reads alone."""

import importlib
import math
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral, Real
from types import ModuleType


class InputError(ValueError):
    """An argument, record or file cannot be used. The command line exits with status 2."""


class TrainingError(RuntimeError):
    """There is no usable model, or its run diverged. The command line exits with status 1."""


class TautnetWarning(UserWarning):
    """Something was done to the data, or a result deserves less trust than it seems to."""


_NOTED: ContextVar[list[str] | None] = ContextVar("noted", default=None)


@contextmanager
def noting_warnings() -> Iterator[list[str]]:
    """Yield a list that collects the block's warnings, which are given all the same."""
    token = _NOTED.set(noted := list[str]())
    try:
        yield noted
    finally:
        _NOTED.reset(token)


def warn(message: str) -> None:
    """Tell the user something that does not stop the work."""
    if (noted := _NOTED.get()) is not None:
        noted.append(message)
    warnings.warn(message, TautnetWarning, stacklevel=3)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional library, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f'{module} is not installed. In a tautnet checkout, run: pip install ".[{extra}]"'
        ) from error


def require_count(name: str, value: object, least: int) -> None:
    """Refuse anything but a whole number of at least ``least``."""
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")


def require_positive(optional: bool = False, **values: object) -> None:
    """Refuse anything but finite numbers above zero, or None if they are optional."""
    for name, value in values.items():
        if not ((optional and value is None) or (_is_size(value) and value)):
            raise InputError(f"{name} must be a positive number, not {value!r}")


def require_size(name: str, value: object) -> None:
    """Refuse anything but a finite number of at least zero."""
    if not _is_size(value):
        raise InputError(f"{name} must be a finite number that is not negative, not {value!r}")


def _is_size(value: object) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < math.inf


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse anything but one of ``choices``."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")

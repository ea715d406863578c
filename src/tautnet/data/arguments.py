"""Checked arrays and names from whatever a caller gives to ``Record``."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from tautnet.arrays import Array
from tautnet.data import limits
from tautnet.data.names import listed
from tautnet.data.units import in_seconds, seconds_in
from tautnet.errors import InputError, require_positive

# Floats hold every whole number up to here. Unix time in nanoseconds is beyond.
EXACT_FLOATS = 2**53


def from_origin(counts: Any) -> Array:
    """Counts less the smallest, subtracted before they are rounded to floats."""
    counts = np.asarray(counts)
    return np.asarray(counts - counts.min(), np.float64)


def time_index(*signals: Any) -> Any:
    """The first index of timestamps or durations among data frames and series."""
    indices = (getattr(signal, "index", None) for signal in signals)
    return next((index for index in indices if _kind(index) in "mM"), None)


def _kind(values: Any) -> str:
    return str(getattr(getattr(values, "dtype", None), "kind", "O"))


def as_numbers(values: Any, name: str) -> Array:
    """A float64 copy, in which masked and pandas' missing values are NaN."""
    try:
        shape = np.shape(values)
        limits.check(limits.SAMPLES, shape[0] if shape else 0, name)
        limits.check(limits.CELLS, math.prod(shape), name)
        if hasattr(values, "iloc"):
            gaps = values.isna().any(axis=None)  # pandas 2 refuses NaN for a frame of integers
            values = values.to_numpy(na_value=np.nan) if gaps else values.to_numpy()
        values = np.ma.asarray(values)
        if values.dtype.kind in "cmM" or values.ndim not in (1, 2):
            raise ValueError(f"it is {values.dtype} of shape {values.shape}")
        return np.asarray(values.astype(np.float64, order="C").filled(np.nan))
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a vector or matrix of real numbers: {error}") from None


def as_times(t: Any, dt: float | None, unit: str, samples: int) -> tuple[Array, str]:
    """Checked times and their unit, which is seconds wherever it is known."""
    if t is not None and dt is not None:
        raise InputError("give the times or the step dt, not both")
    if isinstance(t, list | tuple) and t and isinstance(t[0], datetime):
        # Python subtracts two times of one zone by the wall clock.
        moments = [moment.astimezone(UTC) if moment.tzinfo else moment for moment in t]
        t = np.array([moment - moments[0] for moment in moments], dtype="m8[us]")
    if t is None:
        require_positive(dt=dt, optional=True)
        times = np.arange(samples, dtype=np.float64) * float(dt or 1)
    elif _kind(t) in "mM" and len(t):
        stamps = np.asarray(t, dtype=f"{_kind(t)}8[ns]")
        origin = stamps[0] if _kind(t) == "M" else np.timedelta64(0, "ns")
        times, unit = (stamps - origin) / np.timedelta64(1, "s"), "s"
    else:
        times = as_numbers(t, "t")
        if times.size and abs(times.flat[0]) > EXACT_FLOATS and np.asarray(t).dtype.kind in "iu":
            times = from_origin(t)
    if times.ndim == 2 and 1 not in times.shape:
        raise InputError(f"t must be a vector, not of shape {times.shape}")
    times = times.ravel()
    if not len(times):
        raise InputError("the record has no samples")
    if len(bad := np.flatnonzero(~np.isfinite(times))):
        raise InputError(f"time is missing or infinite in row {bad[0] + 1}")
    if len(back := np.flatnonzero(times[1:] < times[:-1])):
        k = back[0]
        raise InputError(
            f"time goes back in row {k + 2}, from {times[k]:.12g} to {times[k + 1]:.12g}. "
            "Sort the rows, or give separate runs as separate records"
        )
    return in_seconds(times, unit), "s" if seconds_in(unit) else unit


def as_dates(t: Any) -> Any:
    """The wall clock's readings, if the times are timestamps."""
    if isinstance(t, list | tuple) and t and isinstance(t[0], datetime):
        return np.array([moment.replace(tzinfo=None) for moment in t], dtype="M8[us]")
    if _kind(t) != "M":
        return None
    stamps = getattr(t, "dt", t)
    return np.array(stamps.tz_localize(None) if hasattr(stamps, "tz") else t).ravel()


def as_signals(values: Array | None, samples: int, name: str) -> Array:
    if values is None:
        return np.empty((samples, 0))
    if len(values) != samples:
        hint = "; time must be the first axis" if samples in values.shape else ""
        raise InputError(f"{name} has {len(values)} samples, but the record has {samples}{hint}")
    limits.check(limits.COLUMNS, values.size // samples, name)
    return values[:, None] if values.ndim == 1 else values


def default_names(role: str, count: int) -> tuple[str, ...]:
    letter = "u" if role == "inputs" else "y"
    return (letter,) if count == 1 else tuple(f"{letter}{k + 1}" for k in range(count))


def signal_names(given: Any, signals: Any, count: int, letter: str) -> tuple[tuple[str, ...], bool]:
    """The signals' names, and whether they are the user's own."""
    role = "inputs" if letter == "u" else "outputs"
    if given is None and hasattr(signals, "iloc"):
        labels = list(signals.columns) if signals.ndim == 2 else [signals.name]
        given = labels if all(isinstance(label, str) for label in labels) else None
    if given is None:
        return default_names(role, count), False
    names = (given,) if isinstance(given, str) else tuple(map(str, given))
    if len(names) != count:
        raise InputError(f"{role} has {len(names)} name(s), but {letter} has {count} column(s)")
    return names, True


def check_signals(names: Sequence[str], columns: Sequence[Array], units: Mapping[str, str]) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{listed(twice)} is given twice among the inputs and outputs")
    if unknown := [name for name in units if name not in names]:
        raise InputError(f"units names {listed(unknown)}, but the signals are {listed(names)}")
    for name, column in zip(names, columns, strict=True):
        if len(bad := np.flatnonzero(np.isinf(column))):
            raise InputError(f"{name!r} is infinite in row {bad[0] + 1}")

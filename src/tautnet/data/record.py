"""A measured record, and the rules for gaps in inputs, repeated times and long pauses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tautnet.arrays import Array, Indices
from tautnet.data.arguments import (
    as_dates,
    as_numbers,
    as_signals,
    as_times,
    check_signals,
    default_names,
    signal_names,
    time_index,
)
from tautnet.data.names import check_unit, find, for_shell
from tautnet.data.units import split_unit
from tautnet.errors import InputError, warn

# A silence of this many usual steps is a pause. Dropped rows and random sampling stay below it.
PAUSE_STEPS = 20

Mask = NDArray[np.bool_]
# What a record may know of each sample, beside its signals.
_OF_EACH_SAMPLE = ("_dates", "_rows", "_stretch")


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Record:
    """Inputs and outputs sampled at increasing times. It is immutable and owns its arrays.

    A missing input holds its last value, and of rows with the same time the last is kept; each
    comes with a warning. ``len(record)`` counts samples and ``record[a:b]`` selects some.

    Args:
        t: Times, (samples,): numbers, timestamps or durations. With neither ``t`` nor ``dt``,
            they come from a data frame's time index, or else count the samples.
        u: Inputs, (samples, inputs), as an array, a series or a data frame. One signal may be a
            vector. NaN marks a missing value.
        y: Outputs, (samples, outputs), in the same forms.
        dt: The step between samples, in place of ``t``.
        inputs: The inputs' names: by default those of the data frame, or u, or u1, u2 and so on.
            A model matches named signals by name, and others by position.
        outputs: The outputs' names, likewise.
        units: The unit of each signal that has one, by name.
        time_name: The name of time.
        time_unit: Its unit. Times in a known unit are converted to seconds.
    """

    t: Array
    u: Array
    y: Array
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    time_name: str
    time_unit: str
    _units: dict[str, str]
    _named_inputs: bool
    _named_outputs: bool
    _timed: bool  # False if t only counts the samples, so that a model may use its own step
    _lost: Mask  # the rows inside a long gap in an input
    _reading: dict[str, Any]  # the flags that read its file, as JSON, for a model to remember
    _dates: NDArray[np.datetime64] | None  # by the wall clock
    _rows: Indices | None  # in its file, from 0
    _stretch: Indices | None  # it changes where a query has left out rows

    def __init__(
        self,
        t: ArrayLike | None = None,
        u: ArrayLike | None = None,
        y: ArrayLike | None = None,
        *,
        dt: float | None = None,
        inputs: Sequence[str] | None = None,
        outputs: Sequence[str] | None = None,
        units: Mapping[str, str] | None = None,
        time_name: str = "t",
        time_unit: str = "",
    ) -> None:
        if t is None and dt is None:
            t = time_index(u, y)
        arrays = {k: as_numbers(v, k) for k, v in (("u", u), ("y", y)) if v is not None}
        times, time_unit = as_times(t, dt, time_unit, max(map(len, arrays.values()), default=0))
        u_values, y_values = (as_signals(arrays.get(k), len(times), k) for k in "uy")
        u_names, named_inputs = signal_names(inputs, u, u_values.shape[1], "u")
        y_names, named_outputs = signal_names(outputs, y, y_values.shape[1], "y")
        units = dict(units or {})
        check_signals((*u_names, *y_names), (*u_values.T, *y_values.T), units)
        kept = _last_at_each_time(times)
        times, u_values, y_values = times[kept], u_values[kept], y_values[kept]
        tell_of_gaps(u_values, u_names)
        lost = hold_inputs(u_values)
        self.__setstate__(
            {
                "t": times,
                "u": u_values,
                "y": y_values,
                "inputs": u_names,
                "outputs": y_names,
                "time_name": time_name,
                "time_unit": time_unit,
                "_units": {name: str(unit) for name, unit in units.items() if unit},
                "_named_inputs": named_inputs,
                "_named_outputs": named_outputs,
                "_timed": t is not None or dt is not None,
                "_lost": lost,
                "_dates": None if (dates := as_dates(t)) is None else dates[kept],
            }
        )

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        for name, value in {"_reading": {}, **dict.fromkeys(_OF_EACH_SAMPLE), **state}.items():
            if isinstance(value, np.ndarray):
                value = np.ascontiguousarray(value)
                value.flags.writeable = False
            object.__setattr__(self, name, value)

    def _with(self, **changes: Any) -> "Record":
        """A copy with some fields changed, which the caller vouches for."""
        record = object.__new__(Record)
        record.__setstate__(vars(self) | changes)
        return record

    @property
    def units(self) -> Mapping[str, str]:
        """The unit of each signal that has one."""
        return MappingProxyType(self._units)

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, rows: slice) -> "Record":
        if not isinstance(rows, slice):
            raise TypeError("a record takes a slice of samples, as in record[100:200]")
        if (rows.step or 1) < 0 or not len(self.t[rows]):
            raise InputError(f"that slice of {len(self)} samples is empty or runs backwards")
        each = {name: getattr(self, name) for name in ("t", "u", "y", "_lost", *_OF_EACH_SAMPLE)}
        return self._with(**{name: own[rows] for name, own in each.items() if own is not None})

    def __repr__(self) -> str:
        return f"Record({len(self)} samples, inputs={self.inputs}, outputs={self.outputs})"

    def _by_name(self) -> dict[str, Array]:
        """Each input and output."""
        return dict(zip(self.inputs + self.outputs, (*self.u.T, *self.y.T), strict=True))

    def _replacing(self, name: str, signal: Array) -> "Record":
        """A copy with other values of one signal. An input holds its last value over NaN."""
        role, names = ("u", self.inputs) if name in self.inputs else ("y", self.outputs)
        values = getattr(self, role).copy()
        values[:, names.index(name)] = signal
        if role == "u" and np.isnan(signal).all():
            raise InputError(f"the input {name!r} has no values")
        lost = self._lost | hold_inputs(values) if role == "u" else self._lost
        return self._with(**{role: values}, _lost=lost)

    def _stretches(self) -> list[slice]:
        """The samples of each unbroken stretch of the rows that a query has kept."""
        cuts = () if self._stretch is None else np.flatnonzero(np.diff(self._stretch)) + 1
        return [slice(int(a), int(b)) for a, b in pairwise([0, *cuts, len(self)])]

    def _parts(self) -> list["Record"]:
        """Each of those as a record, but for lone rows and those that lack an input."""
        if self._stretch is None:
            return [self]
        parts = [self[rows] for rows in self._stretches() if np.sum(~self._lost[rows]) > 1]
        if not parts:
            raise InputError("--where keeps no two rows in a row that have their inputs")
        return parts

    def _segments(self) -> list["Record"]:
        """The stretches to train on: cut at long pauses, and without long gaps in an input."""
        steps = np.diff(self.t)
        cuts = self._lost[1:] != self._lost[:-1]
        if len(steps) > 1:
            # Judging by the neighbours too spares a record whose sampling slows down for good.
            around = np.pad(steps, 1, mode="reflect")
            usual = np.maximum(np.median(steps), np.minimum(around[:-2], around[2:]))
            cuts |= steps > PAUSE_STEPS * usual
        if not cuts.any():
            return [self]
        edges = [0, *(np.flatnonzero(cuts) + 1), len(self)]
        parts = [self[a:b] for a, b in pairwise(edges) if b - a > 1 and not self._lost[a]]
        if not parts:
            raise InputError("nothing is left of the record between its pauses and input gaps")
        left_out = len(self) - sum(map(len, parts))
        last = edges[1] - 1
        when = f"{self.t[last]:g}" if self._dates is None else self._dates[last].astype("M8[s]")
        remedy = ". For an input that is logged only when it changes, give --hold-inputs NAME"
        warn(
            f"the record has pauses or input gaps of over {PAUSE_STEPS} steps, the first after "
            f"{self.time_name} = {when}. It is used as {len(parts)} segment(s), "
            "each with its own initial state"
            + (f", less {left_out} row(s)" if left_out else "")
            + (remedy if self._lost.any() else "")
        )
        return parts

    def _matched(
        self, inputs: Sequence[str], outputs: Sequence[str], units: Mapping[str, str]
    ) -> "Record":
        """This record with a model's signals, in its order. No outputs become missing ones."""
        u = self._pick(self.u, self.inputs, self._named_inputs, inputs, units, "inputs")
        y = np.full((len(self), len(outputs)), np.nan)
        if self.outputs:
            y = self._pick(self.y, self.outputs, self._named_outputs, outputs, units, "outputs")
        names = {"inputs": tuple(inputs), "outputs": tuple(outputs)}
        return self._with(u=u, y=y, _units=dict(units), **names)

    def _pick(
        self,
        values: Array,
        names: Sequence[str],
        named: bool,
        wanted: Sequence[str],
        units: Mapping[str, str],
        role: str,
    ) -> Array:
        own = [self._units.get(name, "") for name in names]
        # A model trained on unnamed signals has no names to look for.
        nameless = tuple(wanted) == default_names(role, len(wanted)) and set(wanted) - set(names)
        if named and not (nameless and len(names) == len(wanted)):
            order = [find(name, names, own, f"the record, among its {role},") for name in wanted]
        elif len(names) == len(wanted):
            order = list(range(len(names)))
        else:
            raise InputError(f"the record has {len(names)} {role}; the model has {len(wanted)}")
        for name, k in zip(wanted, order, strict=True):
            check_unit(name, own[k] or split_unit(names[k])[1], units.get(name, ""))
        return values if order == list(range(len(names))) else values[:, order]


def _last_at_each_time(times: Array) -> Mask | slice:
    last = np.append(times[1:] > times[:-1], True)
    if last.all():
        return slice(None)
    warn(
        f"{np.sum(~last)} row(s) have the same time as the next, first row {last.argmin() + 1}; "
        "the last row at each time is kept. If the clock is coarser than the sampling, give --dt"
    )
    return last


def hold_inputs(u: Array) -> Mask:
    """Fill gaps in place with the last value, and return the rows inside long gaps."""
    lost = np.zeros(len(u), dtype=bool)
    for column in u.T:
        gaps = np.isnan(column)
        if not gaps.any():
            continue
        known = np.flatnonzero(~gaps)
        before = np.cumsum(~gaps)
        column[:] = column[known[np.maximum(before - 1, 0)]]
        # An input logged at a slower rate than the rest is judged by its own usual step.
        usual = np.median(np.diff(known)) if len(known) > 1 else len(u)
        lengths = np.diff(known, prepend=-1, append=len(u)) - 1
        lost |= gaps & (lengths[before] > PAUSE_STEPS * usual)
    return lost


def tell_of_gaps(u: Array, names: Sequence[str], rows: Indices | None = None) -> None:
    """Refuse an input without values, and warn of one with gaps. ``rows`` are those in a file."""
    for name, gaps in zip(names, np.isnan(u).T, strict=True):
        if gaps.all():
            raise InputError(f"the input {name!r} has no values")
        if gaps.any():
            first = gaps.argmax() if rows is None else rows[gaps].min()
            warn(
                f"the input {name!r} is missing in {gaps.sum()} row(s), first row {first + 1}; its "
                "last value is held. If it is logged only when it changes, give --hold-inputs "
                + for_shell(name)
            )

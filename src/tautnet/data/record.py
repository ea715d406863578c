"""A measured record, and the rules for gaps in inputs, repeated times and long pauses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from types import MappingProxyType
from typing import Any, NamedTuple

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
_OF_EACH_SAMPLE = ("_dates", "_rows", "_stretch", "_empty", "_number")


class Repeats(NamedTuple):
    """The rows that a later one at the same time has replaced. Only equations use them."""

    number: Indices
    u: Array
    y: Array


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
    _empty: Mask | None  # (samples, inputs) the cells that were, if any
    _repeats: Repeats | None
    _number: Indices | None  # by which those know a sample
    _logged_unit: str  # of the time, before it was converted to seconds
    _label: str  # the value of the column that told it from other records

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
        _sparse: Sequence[int] | None = None,  # for equations, the inputs that may be empty
    ) -> None:
        if t is None and dt is None:
            t = time_index(u, y)
        arrays = {k: as_numbers(v, k) for k, v in (("u", u), ("y", y)) if v is not None}
        times, unit = as_times(t, dt, time_unit, max(map(len, arrays.values()), default=0))
        u_values, y_values = (as_signals(arrays.get(k), len(times), k) for k in "uy")
        u_names, named_inputs = signal_names(inputs, u, u_values.shape[1], "u")
        y_names, named_outputs = signal_names(outputs, y, y_values.shape[1], "y")
        units = dict(units or {})
        check_signals((*u_names, *y_names), (*u_values.T, *y_values.T), units)
        kept, repeats = _last_at_each_time(times, tell=_sparse is None), None
        if not isinstance(kept, slice):
            repeats = Repeats(
                np.cumsum(kept, dtype=np.int64)[~kept], u_values[~kept], y_values[~kept]
            )
        times, u_values, y_values = times[kept], u_values[kept], y_values[kept]
        empty = np.isnan(u_values)
        tell_of_gaps(u_values, u_names, sparse=_sparse or ())
        lost = hold_inputs(u_values, _sparse or ())
        self.__setstate__(
            {
                "t": times,
                "u": u_values,
                "y": y_values,
                "inputs": u_names,
                "outputs": y_names,
                "time_name": time_name,
                "time_unit": unit,
                "_units": {name: str(unit) for name, unit in units.items() if unit},
                "_named_inputs": named_inputs,
                "_named_outputs": named_outputs,
                "_timed": t is not None or dt is not None,
                "_lost": lost,
                "_dates": None if (dates := as_dates(t)) is None else dates[kept],
                "_empty": empty if empty.any() else None,
                "_repeats": repeats,
                "_number": repeats and np.arange(len(times)),
                "_logged_unit": time_unit,
            }
        )

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        unknown: dict[str, Any] = {
            "_reading": {},
            "_repeats": None,
            "_logged_unit": "",
            "_label": "",
        }
        for name, value in {**unknown, **dict.fromkeys(_OF_EACH_SAMPLE), **state}.items():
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
        return self._taken(rows)

    def _taken(self, rows: slice | Indices) -> "Record":
        each = {name: getattr(self, name) for name in ("t", "u", "y", "_lost", *_OF_EACH_SAMPLE)}
        return self._with(**{name: own[rows] for name, own in each.items() if own is not None})

    def _with_repeats(self) -> "Record":
        """Every row as it was given: times may repeat, and an input's empty cell is NaN."""
        u = self.u if self._empty is None else np.where(self._empty, np.nan, self.u)
        if self._repeats is None or self._number is None:
            return self._with(u=u, _empty=None)
        number, more_u, more_y = self._repeats
        mine = np.isin(number, self._number)
        samples = np.append(np.searchsorted(self._number, number[mine]), np.arange(len(self)))
        order = np.argsort(samples, kind="stable")
        u, y = (
            np.vstack([more[mine], own])[order] for more, own in ((more_u, u), (more_y, self.y))
        )
        return self._taken(samples[order])._with(u=u, y=y, _empty=None, _repeats=None)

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

    def _segments(self, pauses: bool = True) -> list["Record"]:
        """The stretches to train on: without long gaps in an input, and cut at long ``pauses``."""
        steps = np.diff(self.t)
        cuts = self._lost[1:] != self._lost[:-1]
        if pauses and len(steps) > 1:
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
            f"the record has {'pauses or ' * pauses}input gaps of over {PAUSE_STEPS} steps, the "
            f"first after {self.time_name} = {when}. It is used as {len(parts)} segment(s), "
            "each with its own initial state"
            + (f", less {left_out} row(s)" if left_out else "")
            + (remedy if self._lost.any() else "")
        )
        return parts

    def _matched(
        self, inputs: Sequence[str], outputs: Sequence[str], units: Mapping[str, str]
    ) -> "Record":
        """This record with a model's signals, in its order. No outputs become missing ones."""
        causes = self._order(self.inputs, self._named_inputs, inputs, units, "inputs")

        def picked(u: Array, y: Array) -> tuple[Array, Array]:
            if not self.outputs:
                return u[:, causes], np.full((len(y), len(outputs)), np.nan)
            effects = self._order(self.outputs, self._named_outputs, outputs, units, "outputs")
            return u[:, causes], y[:, effects]

        (u, y), repeats = picked(self.u, self.y), self._repeats
        return self._with(
            u=u,
            y=y,
            inputs=tuple(inputs),
            outputs=tuple(outputs),
            _units=dict(units),
            _empty=None if self._empty is None else self._empty[:, causes],
            _repeats=repeats and Repeats(repeats.number, *picked(repeats.u, repeats.y)),
        )

    def _order(
        self,
        names: Sequence[str],
        named: bool,
        wanted: Sequence[str],
        units: Mapping[str, str],
        role: str,
    ) -> list[int] | slice:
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
        return slice(None) if order == list(range(len(names))) else order


def _last_at_each_time(times: Array, tell: bool) -> Mask | slice:
    last = np.append(times[1:] > times[:-1], True)
    if last.all():
        return slice(None)
    if tell:
        warn(
            f"{np.sum(~last)} row(s) have the same time as the next, first row "
            f"{last.argmin() + 1}; the last row at each time is kept, though a fit of equations "
            "uses them all. If the clock is coarser than the sampling, give --dt"
        )
    return last


def hold_inputs(u: Array, sparse: Sequence[int] = ()) -> Mask:
    """Fill gaps in place with the last value. Return the rows in long ones, but of ``sparse``."""
    lost = np.zeros(len(u), dtype=bool)
    for k, column in enumerate(u.T):
        gaps = np.isnan(column)
        if gaps.all():
            column[:] = 0.0
        if gaps.all() or not gaps.any():
            continue
        known = np.flatnonzero(~gaps)
        before = np.cumsum(~gaps)
        column[:] = column[known[np.maximum(before - 1, 0)]]
        # An input logged at a slower rate than the rest is judged by its own usual step.
        usual = np.median(np.diff(known)) if len(known) > 1 else len(u)
        lengths = np.diff(known, prepend=-1, append=len(u)) - 1
        lost |= gaps & (lengths[before] > PAUSE_STEPS * usual) & (k not in sparse)
    return lost


def tell_of_gaps(
    u: Array, names: Sequence[str], rows: Indices | None = None, sparse: Sequence[int] = ()
) -> None:
    """Refuse an input without values, and warn of one with gaps. ``rows`` are those in a file."""
    for k, (name, gaps) in enumerate(zip(names, np.isnan(u).T, strict=True)):
        if k in sparse:
            continue
        if gaps.all():
            raise InputError(f"the input {name!r} has no values")
        if gaps.any():
            first = gaps.argmax() if rows is None else rows[gaps].min()
            warn(
                f"the input {name!r} is missing in {gaps.sum()} row(s), first row {first + 1}; its "
                "last value is held. If it is logged only when it changes, give --hold-inputs "
                + for_shell(name)
            )

"""Records made ready for training: checked, scaled, and with parts marked for holding out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.data.record import Record
from tautnet.data.sampling import even_step
from tautnet.errors import InputError, warn
from tautnet.identify.linear.arx import Sampled
from tautnet.models.signals import Channels, Signals
from tautnet.trajectory.grid import Timing

# The smallest model has six weights for each output; fewer values could not even check it.
LEAST_SAMPLES = 10
KEPT = -1  # the part of samples that are never held out


@dataclass(frozen=True)
class Run:
    """One unbroken stretch: times (M,), scaled inputs and outputs, and each sample's held-out part.

    ``origin`` numbers the record that it was cut from.
    """

    t: Array
    u: Array
    y: Array
    parts: Indices
    origin: int

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, rows: slice) -> "Run":
        return Run(self.t[rows], self.u[rows], self.y[rows], self.parts[rows], self.origin)


@dataclass(frozen=True)
class Dataset:
    """Runs, and how to step through them. Where a record ``drifts``, the plant is not slow."""

    runs: tuple[Run, ...]
    timing: Timing
    drifts: bool = False

    @property
    def inputs(self) -> int:
        return int(self.runs[0].u.shape[1])

    @property
    def outputs(self) -> int:
        return int(self.runs[0].y.shape[1])

    @property
    def samples(self) -> int:
        return sum(map(len, self.runs))

    def sampled(self, delays: Sequence[int]) -> list[Sampled]:
        """Each run at even times and without gaps, for regressions. The inputs come so late."""
        found = []
        for run in self.runs:
            count = int((run.t[-1] - run.t[0]) / self.timing.step + 1.5)
            t = run.t[0] + self.timing.step * np.arange(count)
            signals = np.column_stack([_interpolate(t, run.t, z) for z in (*run.u.T, *run.y.T)])
            for column, delay in enumerate(delays):
                signals[:, column] = signals[np.maximum(np.arange(count) - delay, 0), column]
            usable = (run.parts == KEPT) & ~np.isnan(run.y).all(axis=1)
            usable = (np.interp(t, run.t, usable) > 0.5) & (
                np.arange(count) >= max(delays, default=0)
            )
            found.append((signals[:, : self.inputs], signals[:, self.inputs :], usable))
        return found


def _interpolate(t: Array, times: Array, values: Array) -> Array:
    seen = ~np.isnan(values)
    return np.interp(t, times[seen], values[seen]) if seen.any() else np.zeros(len(t))


def listed(given: Record | Sequence[Record]) -> list[Record]:
    """One record or several, as a list."""
    records = list(given) if isinstance(given, list | tuple) else [given]
    if not records or not all(isinstance(record, Record) for record in records):
        raise InputError("expected a tautnet.Record, or a list of them that is not empty")
    return [record for record in records if isinstance(record, Record)]


def as_records(given: Record | Sequence[Record], like: Record | None = None) -> list[Record]:
    """One record or several, with the signals of ``like`` or of the first, cut at pauses."""
    checked = listed(given)
    like = like or checked[0]
    if not all(record.outputs for record in checked):
        raise InputError("a record to train on needs at least one output")
    matched = [record._matched(like.inputs, like.outputs, like.units) for record in checked]
    return [segment for record in matched for segment in record._segments()]


def require_samples(records: list[Record]) -> None:
    """Refuse records with too few values of an output to learn from."""
    counts = sum(np.sum(~np.isnan(record.y), axis=0) for record in records)
    for name, count in zip(records[0].outputs, np.atleast_1d(counts), strict=True):
        if count < LEAST_SAMPLES:
            raise InputError(
                f"too few rows: {name!r} has {count} values, and training needs {LEAST_SAMPLES}"
            )


def signals_of(records: list[Record]) -> Signals:
    """The names and scaling of the training signals, if there is enough of each to learn from."""
    require_samples(records)
    first = records[0]
    u, y = (np.vstack([getattr(record, role) for record in records]) for role in "uy")
    inputs = Channels.standardizing(first.inputs, u)
    outputs = Channels.standardizing(first.outputs, y)
    if np.all(outputs.low == outputs.high):
        raise InputError(f"{', '.join(first.outputs)}: constant, so there is nothing to learn")
    for name, low, high in zip(inputs.names, inputs.low, inputs.high, strict=True):
        if low == high:
            warn(f"the input {name!r} is constant, so the model cannot learn its effect")
    return Signals(
        inputs, outputs, dict(first.units), first.time_name, first.time_unit, first._reading
    )


def timing_of(records: list[Record], scheme: str | None, interpolation: str) -> Timing:
    """Euler for evenly sampled records, where it loses nothing; otherwise the fourth order."""
    intervals = [np.diff(record.t) for record in records if len(record) > 1]
    if not intervals:
        raise InputError("too few rows: every record has a single sample")
    even = even_step(intervals)
    step = even or float(f"{np.median(np.concatenate(intervals)):.12g}")
    scheme = scheme or ("euler" if even and interpolation == "hold" else "rk4")
    timing = Timing(scheme, step, interpolation=interpolation, even=bool(even))
    # Records to train on may differ in their steps; a later check decides what the model claims.
    return timing if even else replace(timing, continuous=True)


def scaled_runs(records: list[Record], signals: Signals) -> tuple[Run, ...]:
    """The records in the networks' units, with nothing held out."""
    return tuple(
        Run(
            record.t,
            signals.inputs.to_network(record.u),
            signals.outputs.to_network(record.y),
            np.broadcast_to(KEPT, len(record)),
            origin,
        )
        for origin, record in enumerate(records)
    )

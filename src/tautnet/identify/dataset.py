"""Records made ready for training: checked, scaled, and with parts marked for holding out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.data.record import Record
from tautnet.errors import InputError, warn
from tautnet.models.signals import Channels, Signals
from tautnet.models.trained import TrainedNetwork
from tautnet.trajectory.grid import Timing
from tautnet.trajectory.problem import Segment

# The smallest model has six weights for each output; fewer values could not even check it.
LEAST_SAMPLES = 10
# Intervals this close to a whole number of steps are even: time stamps are rounded.
_EVEN = 0.02
KEPT = -1  # the block of samples that are never held out
PARTS = 4  # block b is held out in fold b % PARTS


@dataclass(frozen=True)
class Run:
    """One unbroken stretch: times (M,), scaled inputs and outputs, and each sample's block.

    ``origin`` numbers the record that it was cut from.
    """

    t: Array
    u: Array
    y: Array
    blocks: Indices
    origin: int

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, rows: slice) -> "Run":
        return Run(self.t[rows], self.u[rows], self.y[rows], self.blocks[rows], self.origin)

    def held(self, fold: int | None) -> Indices:
        """The samples that this fold holds out. Fold None holds out nothing."""
        return np.flatnonzero((self.blocks != KEPT) & (self.blocks % PARTS == fold))


@dataclass(frozen=True)
class Check:
    """A run that is never trained on, and the samples of its warm-up."""

    run: Run
    warmup: int

    def errors(self, member: TrainedNetwork, timing: Timing) -> Array:
        """The errors of a free run after the warm-up."""
        run, late = self.run, int(member.delays.max(initial=0))
        # Until a delayed input has arrived, the outputs say nothing that the model could explain.
        known = run.y[: self.warmup + late].copy()
        known[:late] = np.nan
        errors = member.run(timing, run.t, run.u, known)[1] - run.y
        errors[np.isnan(errors) & ~np.isnan(run.y)] = np.inf
        errors[: len(known)] = np.nan
        return errors[self.warmup :]


@dataclass(frozen=True)
class Dataset:
    """Runs and how to step through them. Without checks, the runs' own blocks are held out."""

    runs: tuple[Run, ...]
    timing: Timing
    checks: tuple[Check, ...] = ()

    @property
    def folds(self) -> int:
        return 1 if self.checks else PARTS

    @property
    def held_blocks(self) -> Indices:
        """The block of each held-out sample, fold after fold."""
        own = [run.blocks[run.held(fold)] for fold in range(self.folds) for run in self.runs]
        return np.concatenate([*own, *(check.run.blocks[check.warmup :] for check in self.checks)])

    @property
    def inputs(self) -> int:
        return int(self.runs[0].u.shape[1])

    @property
    def outputs(self) -> int:
        return int(self.runs[0].y.shape[1])

    @property
    def samples(self) -> int:
        return sum(map(len, self.runs))

    def segments(
        self, time_scale: float, delays: Indices, fold: int | None = None
    ) -> tuple[tuple[Segment, ...], list[Indices]]:
        """The runs on the scheme's grid without the fold's targets, and their samples' rows."""
        segments, rows = [], []
        for run in self.runs:
            y = run.y.copy()
            y[run.held(fold)] = np.nan
            y[: min(delays.max(initial=0), len(y) // 2)] = np.nan  # caused by inputs not logged
            segment, at = self.timing.segment(run.t, run.u, y, time_scale)
            segments.append(segment.delayed(delays * self.timing.substeps, run.u[0]))
            rows.append(at)
        return tuple(segments), rows

    def resampled(self) -> list[tuple[Array, Array]]:
        """Each run's inputs and outputs at even times and without gaps, for first guesses."""
        pairs = []
        for run in self.runs:
            count = int((run.t[-1] - run.t[0]) / self.timing.step + 1.5)
            t = run.t[0] + self.timing.step * np.arange(count)
            signals = np.column_stack([_interpolate(t, run.t, z) for z in (*run.u.T, *run.y.T)])
            pairs.append((signals[:, : self.inputs], signals[:, self.inputs :]))
        return pairs


def _interpolate(t: Array, times: Array, values: Array) -> Array:
    seen = ~np.isnan(values)
    return np.interp(t, times[seen], values[seen]) if seen.any() else np.zeros(len(t))


def as_records(given: Record | Sequence[Record], like: Record | None = None) -> list[Record]:
    """One record or several, with the signals of ``like`` or of the first, cut at pauses."""
    records = list(given) if isinstance(given, list | tuple) else [given]
    if not records or not all(isinstance(record, Record) for record in records):
        raise InputError("expected a tautnet.Record, or a list of them that is not empty")
    checked = [record for record in records if isinstance(record, Record)]
    like = like or checked[0]
    if not all(record.outputs for record in checked):
        raise InputError("a record to train on needs at least one output")
    matched = [record._matched(like.inputs, like.outputs, like.units) for record in checked]
    return [segment for record in matched for segment in record._segments()]


def signals_of(records: list[Record]) -> Signals:
    """The names and scaling of the training signals, if there is enough of each to learn from."""
    first = records[0]
    u, y = (np.vstack([getattr(record, role) for record in records]) for role in "uy")
    for name, count in zip(first.outputs, np.sum(~np.isnan(y), axis=0), strict=True):
        if count < LEAST_SAMPLES:
            raise InputError(
                f"too few rows: {name!r} has {count} values, and training needs {LEAST_SAMPLES}"
            )
    inputs = Channels.standardizing(first.inputs, u)
    outputs = Channels.standardizing(first.outputs, y)
    if np.all(outputs.low == outputs.high):
        raise InputError(f"{', '.join(first.outputs)}: constant, so there is nothing to learn")
    for name, low, high in zip(inputs.names, inputs.low, inputs.high, strict=True):
        if low == high:
            warn(f"the input {name!r} is constant, so the model cannot learn its effect")
    return Signals(inputs, outputs, dict(first.units), first.time_name, first.time_unit)


def timing_of(records: list[Record], scheme: str | None, interpolation: str) -> Timing:
    """Euler for evenly sampled records, where it loses nothing; otherwise the fourth order."""
    intervals = [np.diff(record.t) for record in records if len(record) > 1]
    if not intervals:
        raise InputError("too few rows: every record has a single sample")
    everything = np.concatenate(intervals)
    usual = float(np.quantile(everything, 0.25))
    beats = np.maximum(np.rint(everything / usual), 1)
    even = np.all(np.abs(everything / usual - beats) < _EVEN * beats) and all(
        np.quantile(own, 0.25) < (1 + _EVEN) * usual for own in intervals
    )
    # Twelve digits drop the rounding that differences of times pick up.
    step = float(f"{everything.sum() / beats.sum() if even else np.median(everything):.12g}")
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
            np.full(len(record), KEPT),
            origin,
        )
        for origin, record in enumerate(records)
    )

"""From a user's records to one rhythm for each value of the inputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tautnet.arrays import Array
from tautnet.data.names import listed
from tautnet.data.record import PAUSE_STEPS, Record
from tautnet.errors import InputError, warn
from tautnet.models.signals import Channels, Signals
from tautnet.tracking.oscillators import phase
from tautnet.tracking.oscillators.cycle import EVEN, LAP, Cycle, fold, usual_step

_WIDEST_GAP = 1 / 3
# As parts of half an input's range: records this close are at one value of it, and within a record
# its standard deviation may be this large.
_SAME, _STEADY = 0.04, 0.2
_JOIN = 2.0  # the ends of one cycle are this many of their neighbouring steps apart at most
_OTHER_PERIOD = 0.02  # a given period that is further from the record's own may be a mistake


@dataclass(frozen=True)
class Rhythm:
    """All the samples at one value of the inputs. Inputs and outputs are scaled.

    Attributes:
        period: The mean length of the recorded cycles.
        step: A suitable interval for a model's samples.
        phases: (samples,) in cycles since the first sample.
        y: (samples, outputs)
        lengths: The length of each whole cycle.
        scatter: (outputs,) the RMS distance of the samples from their mean cycle; 0 for one cycle.
        cycle: What a network is to learn.
    """

    inputs: Array
    period: float
    step: float
    phases: Array
    y: Array
    lengths: Array
    scatter: Array
    cycle: Cycle


@dataclass(frozen=True)
class _Stretch:
    """Samples without a pause."""

    t: Array
    y: Array
    phases: Array

    @property
    def period(self) -> float:
        return float((self.t[-1] - self.t[0]) / self.phases[-1])


def rhythms_of(records: Sequence[Record], period: float | None) -> tuple[list[Rhythm], Signals]:
    """The rhythms in the records' order, and their signals. The first one's inputs scale to 0."""
    first = records[0]
    if not all(record.outputs for record in records):
        raise InputError("the record has no outputs: name the signals of the rhythm")
    records = [one._matched(first.inputs, first.outputs, first.units) for one in records]
    for record in records:
        for name, column in zip(record.outputs, record.y.T, strict=True):
            if (count := np.sum(~np.isnan(column))) < 4:
                raise InputError(f"{name!r} has {count} sample(s); a cycle needs at least 4")
    outputs = Channels.standardizing(first.outputs, np.vstack([one.y for one in records]))
    if any((np.nanmax(one.y, axis=0) == np.nanmin(one.y, axis=0)).all() for one in records):
        raise InputError("every output is constant, so there is no rhythm to learn")
    inputs, groups = _by_inputs(records)
    rhythms = []
    for u, group in groups:
        stretches = [part for one in group for part in _stretches(one, outputs, period)]
        rhythms.append(_rhythm(u, stretches, outputs.names))
    if period and not inputs.names and abs(rhythms[0].period / period - 1) > _OTHER_PERIOD:
        warn(f"the recorded cycles last {rhythms[0].period:.4g}, but the model's will {period:.4g}")
    times = first.time_name, first.time_unit
    return rhythms, Signals(inputs, outputs, dict(first.units), *times, first._reading)


def _by_inputs(records: Sequence[Record]) -> tuple[Channels, list[tuple[Array, list[Record]]]]:
    """The inputs' scaling, and each scaled value of them with its records."""
    names, levels = records[0].inputs, np.array([one.u.mean(axis=0) for one in records])
    low, high = levels.min(axis=0), levels.max(axis=0)
    wander = np.max([one.u.std(axis=0) for one in records], axis=0)
    for name, size, reach, moves in zip(names, np.abs(high), high - low, wander, strict=True):
        if reach <= 1e-9 * size or moves > _STEADY * reach / 2:
            raise InputError(
                f"the input {name!r} must be constant within each record and differ between them, "
                f"but its means span {reach:.3g} and it varies by {moves:.3g} within one. Give a "
                "record for each of two or more values"
            )
    scaled = (levels - low) / (high - low) * 2
    like = (np.abs(scaled[:, None] - scaled).max(axis=2, initial=0) <= _SAME).argmax(axis=1)
    members = [np.flatnonzero(like == one).tolist() for one in np.unique(like)]
    values = np.array([levels[own].mean(axis=0) for own in members])
    inputs = Channels(names, values[0], (high - low) / 2, low, high)
    values = inputs.to_network(values)
    if names and np.linalg.matrix_rank(values, tol=_SAME) < len(names):
        raise InputError(
            f"the inputs {listed(names)} change together from record to record, so their effects "
            "cannot be told apart. Leave one out, or add records"
        )
    return inputs, [(u, [records[k] for k in own]) for u, own in zip(values, members, strict=True)]


def _stretches(record: Record, outputs: Channels, period: float | None) -> list[_Stretch]:
    """A record's samples with their phases, cut wherever a whole cycle is missing."""
    t, y = record.t - record.t[0], outputs.to_network(record.y)
    if period is None:
        period = _own_period(t, y, None) or _whole(t, y)
    elif not record._timed:
        if own := _own_period(t, y, None):
            warn(
                f"rows without times are taken for one cycle, but these seem to repeat every "
                f"{own:.3g} rows. If they do, give the time column or the step between rows (dt)"
            )
        if (rows := _one_cycle(t, y)) == t[-1]:
            warn("the last row repeats the first, so it is taken to lie one period after it")
        t = t * period / rows
    elif t[-1] >= phase.SEVERAL * period and not phase.is_sparse(t, period):
        period = _own_period(t, y, None if record.inputs else period) or period
    cuts = np.flatnonzero((np.diff(t) > period) & (not phase.is_sparse(t, period))) + 1
    parts = zip(np.split(t, cuts), np.split(y, cuts), strict=True)
    return [_Stretch(t, y, phase.followed(t, y, period)) for t, y in parts if len(t) > 1]


def _own_period(t: Array, y: Array, near: float | None) -> float | None:
    """That of the longest part without a pause."""
    pauses = np.flatnonzero(np.diff(t) > PAUSE_STEPS * np.median(np.diff(t))) + 1
    rows = max(np.split(np.arange(len(t)), pauses), key=len)
    found = phase.own_phases(t[rows], y[rows], near)
    return None if found is None else _Stretch(t[rows], y[rows], found).period


def _whole(t: Array, y: Array) -> float:
    """The period of a record that does not repeat, if it ends where it starts."""
    before, across, after = _steps_at_the_ends(y)
    if across > _JOIN * max(before, after):
        raise InputError(
            "the record neither repeats nor ends where it starts. Give the period, or at least "
            f"{phase.SEVERAL:g} cycles"
        )
    warn(f"the record does not repeat, so it is taken for one cycle of {_one_cycle(t, y):.6g}")
    return _one_cycle(t, y)


def _one_cycle(t: Array, y: Array) -> float:
    """The period of samples that are one cycle, of which the last may repeat the first."""
    before, across, after = _steps_at_the_ends(y)
    return float(t[-1] + np.median(np.diff(t)) * (across >= min(before, after) / 2))


def _steps_at_the_ends(y: Array) -> Array:
    return np.asarray(np.sqrt(np.nansum(np.diff(y[[-2, -1, 0, 1]], axis=0) ** 2, axis=1)))


def _rhythm(inputs: Array, stretches: list[_Stretch], names: tuple[str, ...]) -> Rhythm:
    """Join stretches at the phases where they match the longest."""
    first, shifts = stretches[0], np.zeros(len(stretches))
    if len(stretches) > 1:
        longest = max(stretches, key=lambda one: one.phases[-1])
        curve = phase.mean_cycle(longest.phases, longest.y).curve
        shifts = np.array([phase.offset(curve, one.phases, one.y) for one in stretches])
    phases = np.concatenate([one.phases + shifts[k] - shifts[0] for k, one in enumerate(stretches)])
    y, cycles = np.vstack([one.y for one in stretches]), sum(one.phases[-1] for one in stretches)
    for name, column in zip(names, y.T, strict=True):
        seen = np.sort(phases[~np.isnan(column)] % 1.0)
        if (gap := np.diff(seen, append=seen[0] + 1).max()) > _WIDEST_GAP:
            raise InputError(
                f"the samples span {cycles:.3g} periods, and {gap:.0%} of the cycle has no sample "
                f"of {name!r}. Check the period and the unit of time, or set the step between "
                "rows (dt) to period / rows"
            )
    period = float(sum(one.t[-1] - one.t[0] for one in stretches) / cycles)
    lengths = np.concatenate([_lengths(one) for one in stretches])
    if len(stretches) == 1 and cycles < phase.SEVERAL:
        scatter, cycle = np.zeros(len(names)), fold(phases, y)
    else:
        mean = phase.mean_cycle(phases, y)
        scatter, cycle = mean.scatter, Cycle(LAP * EVEN, mean.curve(EVEN), mean.uncertainty)
    step = usual_step(first.t, period)
    return Rhythm(inputs, period, step, phases, y, lengths, scatter, cycle)


def _lengths(stretch: _Stretch) -> Array:
    ends = np.linspace(0, stretch.phases[-1], max(round(stretch.phases[-1]), 1) + 1)
    return np.asarray(np.diff(np.interp(ends, stretch.phases, stretch.t)) / ends[1])

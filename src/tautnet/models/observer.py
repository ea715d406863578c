"""Forecasts with intervals, for a whole record or one sample at a time, in the user's units."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from tautnet.arrays import Array
from tautnet.data.arguments import as_numbers
from tautnet.errors import InputError, warn
from tautnet.models.combination import Adaptation, Combiner
from tautnet.models.ensemble import TrimmedMean
from tautnet.models.filtering import FilterBatch, Samples, batches
from tautnet.models.signals import Signals
from tautnet.models.trained import TrainedNetwork
from tautnet.threads import count_jobs, spread
from tautnet.training.filters import Filtered
from tautnet.training.kalman import WILD
from tautnet.trajectory.grid import Timing

# After a pause of more steps than this, a black box's filters start afresh.
_LONGEST_PAUSE = 500
_MOST_NAMED = 6
_WORTH_THREADS = 5000  # rows. On 400, starting threads doubled a forecast's CPU time


@dataclass(frozen=True, eq=False)
class Forecast:
    """Predicted outputs, with a 95% interval for the measurements. It unpacks as the three.

    Attributes:
        y: (samples, outputs)
        low: The interval's lower end, of the same shape.
        high: Its upper end.
    """

    y: Array
    low: Array
    high: Array

    def __iter__(self) -> Iterator[Array]:
        return iter((self.y, self.low, self.high))


@dataclass(frozen=True)
class Forecaster:
    """The parts of a model that forecast. ``members`` include those of the ``adaptation``."""

    members: tuple[TrainedNetwork, ...]
    mean: TrimmedMean
    adaptation: Adaptation | None
    timing: Timing
    signals: Signals

    def combiner(self, horizon: int) -> Combiner:
        """A fresh one. Only the latest horizon's is kept to copy from."""
        if (kept := self._combiners.get(horizon)) is None:
            sizes = len(self.members), len(self.signals.outputs.names)
            self._combiners.clear()
            kept = self._combiners[horizon] = Combiner(*sizes, self.mean, self.adaptation, horizon)
        return kept.copy()

    @cached_property
    def _combiners(self) -> dict[int, Combiner]:
        return {}

    def filters(self, time: float | None = None) -> list[FilterBatch]:
        """The members' fresh filters, with any clock set to this time."""
        if time is None or not self.members[0].clock.any():
            return [one.copy() for one in self._filters]
        return replace(self, members=tuple(m.starting_at(time) for m in self.members))._filters

    @cached_property
    def _filters(self) -> list[FilterBatch]:
        each = ([self.members[k] for k in own] for own in batches(self.members))
        return [FilterBatch(own, self.timing, self.adaptation) for own in each]

    def joined(self, combiner: Combiner, each: Sequence[Filtered], y: Array) -> Forecast:
        """The model's forecast, from what its ``filters`` make of the scaled measurements."""
        stacked = [np.dstack([one.mean, one.variance, one.surprise == WILD]) for one in each]
        parts = [*np.vstack(stacked)[np.argsort(np.concatenate(batches(self.members)))]]
        with np.errstate(over="ignore", invalid="ignore"):
            return Forecast(
                *self.signals.clipped(self.signals.outputs.to_user(combiner.run(parts, y)))
            )

    def over(self, t: Array, u: Array, y: Array, horizon: int) -> Forecast:
        """The forecast of a whole record, from its scaled signals."""
        # A user's equations hold over any interval, and sparse samples are usual for them.
        longest = np.inf if hasattr(self.members[0].network, "stated") else _LONGEST_PAUSE
        edges = [0, *np.flatnonzero(np.diff(t) > longest * self.timing.step) + 1, len(t)]
        combiner, found, surprises = self.combiner(horizon), [], []
        for first, last in pairwise(edges):
            each = self._filtered(t[first:last], u[first:last], y[first:last], horizon)
            found.append([*self.joined(combiner, each, y[first:last])])
            surprises.append(np.median(np.vstack([one.surprise for one in each]), axis=0))
        self._name_wild_readings(np.vstack(surprises), y)
        return Forecast(*np.concatenate(found, axis=1))

    def _filtered(self, t: Array, u: Array, y: Array, horizon: int) -> list[Filtered]:
        samples = Samples.at(self.timing, t, u)

        def run(own: FilterBatch) -> Filtered:
            return own.run(samples, y, min(horizon, len(t)))

        jobs = count_jobs(None) if len(t) > _WORTH_THREADS else 1
        return [*spread(run, self.filters(t[0]), jobs)]

    def _name_wild_readings(self, surprises: Array, y: Array) -> None:
        """Those that most members left out, and that the next reading did not bear out."""
        for name, own, measured in zip(self.signals.outputs.names, surprises.T, y.T, strict=True):
            rows = np.flatnonzero(~np.isnan(measured))
            rows = rows[(own[rows] == WILD) & (np.append(own[rows], 0.0)[1:] == 0)] + 1
            if len(rows):
                more = f" and {len(rows) - _MOST_NAMED} more" * (len(rows) > _MOST_NAMED)
                warn(
                    f"the forecast leaves out {name!r} in row(s) "
                    f"{', '.join(map(str, rows[:_MOST_NAMED]))}{more}: a single reading that far "
                    "off is taken for a glitch"
                )


def _numbers(given: ArrayLike, name: str) -> Array:
    return as_numbers([given] if np.isscalar(given) else given, name)


class Observer:
    """Follows a plant one sample at a time, at the model's step. ``model.observer()`` makes one."""

    def __init__(self, model: Forecaster) -> None:
        self._filters = model.filters()
        self._model, self._signals, self._combiner = model, model.signals, model.combiner(1)
        # The latest sample's inputs, and those that a dead time still holds back.
        self._recent = np.empty((0, len(model.signals.inputs.names)))
        self._kept = 1 + max(int(member.delays.max(initial=0)) for member in model.members)

    def step(self, u: ArrayLike | None, y: ArrayLike | None) -> Array:
        """Take in one sample, and return its outputs as predicted before y was used.

        Args:
            u: A value for each input.
            y: A value for each output. NaN marks a missing one, and None a sample without any.
        """
        outputs = self._signals.outputs
        inputs = self._inputs(np.empty((1, 0)) if u is None else u)
        measured = np.full(len(outputs.names), np.nan) if y is None else _numbers(y, "y")
        if len(inputs) != 1 or measured.size != len(outputs.names) or np.isinf(measured).any():
            raise InputError(
                f"a step takes one sample: a value for each of {self._recent.shape[1]} input(s), "
                f"and a finite value or NaN for each of {len(outputs.names)} output(s)"
            )
        scaled = outputs.to_network(measured.reshape(1, -1))
        forecast = self._run(self._filters, self._combiner, inputs, scaled)
        self._recent = np.vstack([self._recent, inputs])[-self._kept :]
        return np.asarray(forecast.y[0])

    def forecast(self, planned_u: ArrayLike) -> Forecast:
        """The samples to come, from the next one on. The observer is unchanged.

        Args:
            planned_u: (samples, inputs). One input may be a vector. A model without inputs takes
                ``np.empty((samples, 0))``.
        """
        inputs = self._inputs(planned_u)
        missing = np.full((len(inputs), len(self._signals.outputs.names)), np.nan)
        return self._run(
            [one.copy() for one in self._filters], self._combiner.copy(), inputs, missing
        )

    def _inputs(self, given: ArrayLike) -> Array:
        """Scaled inputs, (samples, inputs)."""
        values, count = _numbers(given, "u"), self._recent.shape[1]
        if values.ndim < 2:
            values = values.reshape((-1, 1) if count == 1 else (1, -1))
        if values.shape[1:] != (count,) or not len(values):
            raise InputError(f"u must have the shape (samples, {count}), not {np.shape(given)}")
        if not np.isfinite(values).all():
            raise InputError("u must be finite. For a missing input, give its last value")
        return self._signals.inputs.to_network(values)

    def _run(self, filters: list[FilterBatch], combiner: Combiner, u: Array, y: Array) -> Forecast:
        """The filters stand at the latest sample, so that is passed again, without its outputs."""
        inputs, again = np.vstack([self._recent, u]), min(len(self._recent), 1)
        t = np.arange(len(inputs), dtype=np.float64) * self._model.timing.step
        samples = Samples.at(self._model.timing, t, inputs).part(
            slice(len(self._recent) - again, None)
        )
        outputs = np.vstack([np.nan * y[:again], y])
        each = [one.run(samples, outputs) for one in filters]
        return Forecast(*(part[again:] for part in self._model.joined(combiner, each, outputs)))

"""Forecasts with intervals, for a whole record or one sample at a time, in the user's units."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tautnet.arrays import Array
from tautnet.data.arguments import as_numbers
from tautnet.errors import InputError
from tautnet.models.ensemble import TrimmedMean
from tautnet.models.filtering import Filter, Filtered, Samples
from tautnet.models.signals import Signals
from tautnet.models.trained import TrainedNetwork
from tautnet.trajectory.grid import Timing

# A normal variable lies within this many standard deviations 95 times in 100.
_WIDTH = 1.959963984540054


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


def joint_forecast(members: Sequence[Filtered], mean: TrimmedMean, signals: Signals) -> Forecast:
    """An ensemble's forecast. Its variance is the members' weighted variance plus their spread.

    A member that is not finite has no say. With none left, the interval is unbounded.
    """
    means = np.array([member.mean for member in members])
    variances = np.array([member.variance for member in members])

    def average(values: Array, among: NDArray[np.bool_]) -> Array:
        weights = mean.weights[:, None, None] * among
        return np.asarray(np.sum(weights * values, axis=0, where=among) / weights.sum(axis=0))

    with np.errstate(all="ignore"):
        finite = np.isfinite(means)
        y = mean.of(np.where(finite, means, average(means, finite)))
        each = variances + (means - y) ** 2
        half = _WIDTH * np.sqrt(average(each, np.isfinite(each)))
        ends = np.fmax(y - half, -np.inf), np.fmin(y + half, np.inf)
        return Forecast(*(signals.clipped(signals.outputs.to_user(part)) for part in (y, *ends)))


def _numbers(given: ArrayLike, name: str) -> Array:
    return as_numbers([given] if np.isscalar(given) else given, name)


class Observer:
    """Follows a plant one sample at a time, at the model's step. ``model.observer()`` makes one."""

    def __init__(
        self, members: Sequence[TrainedNetwork], mean: TrimmedMean, timing: Timing, signals: Signals
    ) -> None:
        self._filters = [Filter(member, timing) for member in members]
        self._mean, self._timing, self._signals = mean, timing, signals
        # The latest sample's inputs, and those that a dead time still holds back.
        self._recent = np.empty((0, len(signals.inputs.names)))
        self._kept = 1 + max(int(member.delays.max(initial=0)) for member in members)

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
        forecast = self._run(self._filters, inputs, outputs.to_network(measured.reshape(1, -1)))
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
        return self._run([one.copy() for one in self._filters], inputs, missing)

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

    def _run(self, filters: list[Filter], u: Array, y: Array) -> Forecast:
        """The filters stand at the latest sample, so that is passed again, without its outputs."""
        inputs, again = np.vstack([self._recent, u]), min(len(self._recent), 1)
        t = np.arange(len(inputs), dtype=np.float64) * self._timing.step
        samples = Samples.at(self._timing, t, inputs).part(slice(len(self._recent) - again, None))
        outputs = np.vstack([np.nan * y[:again], y])
        forecast = joint_forecast(
            [one.run(samples, outputs) for one in filters], self._mean, self._signals
        )
        return Forecast(*(part[again:] for part in forecast))

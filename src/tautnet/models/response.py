"""What a small step in each input does to each output: how far, how soon, and how surely.

A member's own variance follows from its weights' covariance. An ensemble has the median of these,
as a member with a spare slow mode has a vast one, plus how far its members lie from it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tautnet.arrays import Array
from tautnet.data import limits
from tautnet.data.names import find
from tautnet.errors import require_positive
from tautnet.models.ensemble import TrimmedMean
from tautnet.models.signals import Signals
from tautnet.models.small_signal import TIMES, SmallSignal
from tautnet.models.trained import TrainedNetwork
from tautnet.trajectory.grid import Timing

UNSETTLED = "does not settle"
_REACH = 1.96  # of a 95% interval, in standard deviations
_STEADY = 1e-6  # a response has settled if it ends by moving less than this part of its size
# An exponential through the first samples beyond these parts of the rise begins at the dead time.
_BEGUN, _RISING = 0.1, 0.3
_MIDDLE = 0.49  # the trim that leaves a weighted median


@dataclass(frozen=True)
class Interval:
    """A value with the ends of its 95% interval. They are NaN if the model does not know them."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        ends = "" if np.isnan(self.high) else f" ({self.low:.3g} to {self.high:.3g})"
        return f"{self.value:.4g}{ends}"


@dataclass(frozen=True)
class Response:
    """What a small step in one input, from the mean inputs, does to one output.

    All three are None if the output does not settle or the input never moved. The times are
    None if the input has no effect.

    Attributes:
        gain: The final change, for each unit of the step.
        dead_time: The time until the change begins.
        lag: The time from then until it has reached 63%.
        remark: Why a figure is missing or not to be trusted, or else empty.
    """

    gain: Interval | None
    dead_time: Interval | None
    lag: Interval | None
    remark: str = ""


@dataclass(frozen=True, eq=False)
class StepResponse:
    """The outputs' changes for each unit of a small step at time 0.

    Attributes:
        t: (samples,)
        y: (samples, outputs)
        low: The lower end of a 95% interval, of the same shape.
        high: Its upper end.
    """

    t: Array
    y: Array
    low: Array
    high: Array


class Responder:
    """A model's responses from the inputs u, by default the mean ones."""

    def __init__(
        self,
        members: Sequence[TrainedNetwork],
        mean: TrimmedMean,
        timing: Timing,
        signals: Signals,
        u: Array | None = None,
    ) -> None:
        inputs = signals.inputs
        scaled = inputs.to_network(inputs.offset if u is None else u)
        widths = np.where(inputs.high > inputs.low, (inputs.high - inputs.low) / inputs.scale, 1.0)
        with np.errstate(all="ignore"):
            self._each = [SmallSignal.of(member, timing, scaled, widths) for member in members]
        self._shares = mean.shares(np.array([one.level for one in self._each]))
        self._mean, self._step, self._signals = mean, timing.step, signals
        self._ratios = signals.outputs.scale[:, None] / inputs.scale

    def step_response(self, name: str, duration: float) -> StepResponse:
        require_positive(duration=duration)
        names, units = self._signals.inputs.names, self._signals.units
        i = find(name, names, [units.get(one, "") for one in names], "the model, among its inputs,")
        count, largest = (
            duration / self._step + 1,
            max(one.moves[..., 0].size for one in self._each),
        )
        limits.check(limits.CELLS, 4 * count * largest, "a step response this long")
        with np.errstate(all="ignore"):
            each = [one.samples(int(count + 1e-6), i) for one in self._each]
            shares = self._shares[..., None]
            y = np.where(shares, shares * [own[0] for own in each], 0.0).sum(axis=0)
            half, ratios = self._half(each, y), self._ratios[:, [i]]
        t = self._step * np.arange(y.shape[1])
        return StepResponse(t, *((ratios * one).T for one in (y, y - half, y + half)))

    def direct(self) -> list[str]:
        """The inputs that have feedthrough."""
        names = self._signals.inputs.names
        return [name for name in names if self.step_response(name, self._step).y[0].any()]

    def frequency_response(self, frequencies: Array) -> tuple[NDArray[np.complex128], Array]:
        """(outputs, inputs, frequencies), and half of an interval (2, ...) for its logarithm.

        That has the gain's part and the phase's. Frequencies are in cycles per unit of time.
        """
        with np.errstate(all="ignore"):
            each = [
                one.transfer(np.exp(2j * np.pi * frequencies * self._step)) for one in self._each
            ]
            shares = self._shares[..., None, None]
            value = np.where(shares, shares * [own[0] for own in each], 0.0).sum(axis=0)
            logs = [np.log(own / value) for own in each]
            parts = [np.stack([own.real, own.imag], axis=1) for own in logs]
            return value * self._ratios[..., None], self._half(parts, np.zeros((2, *value.shape)))

    def responses(self) -> dict[str, dict[str, Response]]:
        return {output: dict(own) for output, own in self._responses.items()}

    @cached_property
    def _responses(self) -> dict[str, dict[str, Response]]:
        with np.errstate(all="ignore"):
            courses = [one.course() for one in self._each]
            return {
                output: {
                    name: self._response([own[:, j, i] for own in courses], j, i)
                    for i, name in enumerate(self._signals.inputs.names)
                }
                for j, output in enumerate(self._signals.outputs.names)
            }

    def _response(self, courses: list[Array], j: int, i: int) -> Response:
        """From each member's courses (models, times) of output j after a step in input i."""
        if self._signals.inputs.low[i] == self._signals.inputs.high[i]:
            return Response(None, None, None, "undetermined: the input never moved")
        shares, each, whole = self._shares[:, j], [], np.zeros((1, len(TIMES)))
        delays = np.array([one.member.delays[i] for one in self._each])
        first = delays[shares > 0].min()
        for one, own, share, late in zip(self._each, courses, shares, delays, strict=True):
            stated = one.member.dead_times
            if stated is not None:
                stated = stated[0, j, i] - late + np.r_[0.0, one.parts * stated[1:, j, i]]
            each.append(_figures(own, stated) + np.array([0, late, 0]))
            if share:
                whole += share * np.interp(TIMES + first - late, TIMES, own[0], left=0.0)
                if not one.rests or np.isnan(each[-1][0, 0]):
                    return Response(None, None, None, UNSETTLED)
        gain, _, lag = value = _figures(whole, None)[0] + [0, first, 0]
        if not gain:
            return Response(Interval(0.0, 0.0, 0.0), None, None, "no effect")
        heavy = shares * np.abs(
            [own[0, 0] if s else 0 for own, s in zip(each, shares, strict=True)]
        )
        dead = np.average(np.nan_to_num([own[0, 1] for own in each]), weights=heavy)
        risen = each[shares.argmax()][0, 1:].sum() if shares.max() == 1 else value[1] + lag
        value = np.array([gain, round(min(dead, risen), 12), max(risen - dead, 0.0)])
        half, units = self._half(each, value), [self._ratios[j, i], self._step, self._step]
        # A black box delays its inputs by whole samples.
        exact = [one.member.dead_times is not None for one in self._each]
        half[1] = np.hypot(half[1], 0.5 * shares[np.logical_not(exact)].sum())
        low = np.maximum(value - half, [-np.inf, 0.0, 0.0])
        ends = (np.array([value, low, value + half]) * units).T.tolist()
        remark = "undetermined" if half[0] > abs(gain) else ""
        return Response(Interval(*ends[0]), Interval(*ends[1]), Interval(*ends[2]), remark)

    def _half(self, each: list[Array], value: Array) -> Array:
        """Half of an interval about the model's value, from each member's values (models, ...)."""
        own = np.array(
            [
                np.sum(((values[1:] - values[0]).T / one.parts).T ** 2, axis=0)
                for one, values in zip(self._each, each, strict=True)
            ]
        )
        known = np.flatnonzero([len(one.parts) for one in self._each])
        if not len(known):
            return np.full(value.shape, np.nan)
        spread = (np.array([values[0] for values in each]) - value) ** 2
        median = replace(self._mean.among(known.tolist()), trim=_MIDDLE)
        variance = median.of(own[known]) + self._mean.of(spread)
        return np.asarray(_REACH * np.sqrt(np.where(np.isnan(variance), np.inf, variance)))


def _figures(courses: Array, dead: Array | None) -> Array:
    """(models, 3) the gain, the dead time and the lag. They are NaN if a course does not settle.

    What is left of the rise is interpolated in logarithms, which is exact for a single lag.
    """
    gains, rows = courses[:, -1], np.arange(len(courses))
    steady = np.abs(gains - courses[:, -3]) + np.abs(gains - courses[:, -200])
    gains = np.where(steady <= _STEADY * np.abs(courses).max(axis=1), gains, np.nan)
    left = np.log(np.maximum(1 - courses / gains[:, None], 1e-12))

    def beyond(part: float, least: int = 0) -> int:
        """The first model chooses the samples, so that the others differ smoothly from it."""
        return max(int(np.argmax(left[0] <= np.log1p(-part))), least)

    def reaching(level: float, t0: Array | float, at0: Array | float, k: int) -> Array:
        return np.asarray(t0 + (TIMES[k] - t0) * (level - at0) / (left[rows, k] - at0))

    begun, risen = beyond(_BEGUN), beyond(1 - np.exp(-1))
    if dead is None:
        dead = reaching(0.0, TIMES[begun], left[:, begun], beyond(_RISING, begun + 1))
        earliest = TIMES[max(int(np.argmax(np.abs(left[0]) > 1e-9)) - 1, 0)]
        dead = np.fmin(np.fmax(dead, earliest), TIMES[begun])
    if not risen:
        return np.column_stack([gains, 0 * gains, 0 * gains])
    t0, at0 = (dead, 0.0) if dead[0] > TIMES[risen - 1] else (TIMES[risen - 1], left[:, risen - 1])
    return np.column_stack([gains, dead + 0 * gains, reaching(-1.0, t0, at0, risen) - dead])

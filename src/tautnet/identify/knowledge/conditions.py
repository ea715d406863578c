"""The user's statements as numbers that one network must keep at or below zero.

Each is a violation, in units of a margin: training aims at 0, and the statement holds below 1.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.data.record import Record
from tautnet.errors import InputError
from tautnet.identify.knowledge.statements import Knowledge
from tautnet.models.signals import Signals
from tautnet.models.steady import Local, Plant, Poles, Steady
from tautnet.networks.network import Network
from tautnet.trajectory.grid import Timing
from tautnet.trajectory.problem import free_run
from tautnet.trajectory.schemes import SCHEMES

# Every mode should decay by one e-fold in the longest record. It holds from this much less.
_DECAY_MARGIN = 0.2
# In spreads of the output for one of the input. It keeps the sign between the sampled points.
_GAIN_MARGIN = 0.005
_REST_MARGIN, _REST_STEPS, _EXACT = 0.004, 3, 1e-8  # in spreads; Newton's; in margins
_NUDGE = 1e-5  # of an input's spread, over which a gain is taken
# While the inputs have not yet moved, so many first rows all measure the outputs at rest.
_RESTING_ROWS, _MOST_RESTS = 10, 32
# A run has settled if in a record's length it would move by less than this part of its swing.
_SETTLED, _RECORDS_TO_SETTLE, _CHUNK = 1e-3, 10, 1000
_POINTS_FOR_A_RUN = 8


class Violation(NamedTuple):
    """Values (count,), and the slopes (chosen, weights) of some of them."""

    values: Array
    slopes: Callable[[Indices], Array]

    def times(self, factor: float) -> "Violation":
        return Violation(factor * self.values, lambda chosen: factor * self.slopes(chosen))


class Rests(NamedTuple):
    """The first rows of some records, scaled, with the number and first time of the first."""

    origin: int
    time: float
    u: Array
    y: Array


@dataclass(frozen=True, eq=False)
class Requirements:
    """Statements in the networks' units.

    Attributes:
        settles: Whether every mode but an integrator must decay.
        signs: (outputs, inputs) of the static gains, or 0.
        limits: (2, outputs) the lower and upper bounds that equilibria should keep within.
        points: (count, inputs) the constant inputs at which the statements are checked.
        duration: Of the longest record, in the user's time.
    """

    settles: bool
    signs: Array
    limits: Array
    rests: Rests | None
    points: Array
    duration: float

    @classmethod
    def of(
        cls,
        knowledge: Knowledge,
        signals: Signals,
        records: Sequence[Record],
        beginnings: Collection[float],
        points: int,
    ) -> "Requirements":
        """Of segments, some of which begin a record. The signals must hold the bounds."""
        inputs, outputs = signals.inputs, signals.outputs
        every = np.vstack([inputs.low, inputs.high, *(record.u for record in records)])
        low, high = inputs.to_network(every.min(axis=0)), inputs.to_network(every.max(axis=0))
        signs = np.zeros((len(outputs.names), len(inputs.names)))
        for (cause, effect), sign in knowledge.gains.items():
            i, j = inputs.names.index(cause), outputs.names.index(effect)
            if low[i] == high[i]:
                raise InputError(f"the input {cause!r} is constant, so it can have no gain")
            signs[j, i] = 1 if sign == "+" else -1
        # At a bound that the record reaches, the clipping is the saturation. Let the network pass.
        reached = [outputs.low <= signals.limits[0], outputs.high >= signals.limits[1]]
        return cls(
            bool(knowledge.stable or knowledge.gains),
            signs,
            outputs.to_network(np.where(reached, [[-np.inf], [np.inf]], signals.limits)),
            _rests(records, beginnings, signals) if knowledge.at_rest else None,
            low + (high - low) * _unit_points(points, len(low)),
            max(float(record.t[-1] - record.t[0]) for record in records),
        )

    def on(self, network: Network, timing: Timing, time_scale: float) -> "Conditions":
        """The conditions for networks of one kind and size."""
        points = self.points[:1] if network.linear and not self.bounded else self.points
        return Conditions(replace(self, points=points), network, timing, time_scale)

    @property
    def bounded(self) -> bool:
        return bool(np.isfinite(self.limits).any())


def _unit_points(count: int, inputs: int) -> Array:
    """The middle of the unit cube, its corners, and points on its faces and inside it.

    A longer list begins with a shorter one.
    """
    if not inputs:
        return np.zeros((1, 0))
    corners = min(2**inputs, 16)
    bits = np.arange(corners)[:, None] >> np.arange(inputs) % 4 & 1
    bits[:, 4:] = np.random.default_rng(0).integers(2, size=bits[:, 4:].shape)
    spread = np.random.default_rng(1).uniform(-0.1, 1.1, (count - corners - 1, inputs))
    return np.vstack([np.full(inputs, 0.5), bits, spread.clip(0, 1)])


def _rests(segments: Sequence[Record], beginnings: Collection[float], signals: Signals) -> Rests:
    origins = np.flatnonzero([one.t[0] in beginnings for one in segments])[:_MOST_RESTS]
    if not len(origins):
        raise InputError("a record that starts at rest needs every input in its first rows")
    records, levels = [segments[k] for k in origins], []
    for record in records:
        still = np.cumprod((record.u[:_RESTING_ROWS] == record.u[0]).all(axis=1)).sum()
        first = record.y[: still if record.inputs else 1]
        if np.isnan(first).all(axis=0).any():
            raise InputError("a record that starts at rest needs every output in its first row")
        levels.append(np.nanmean(first, axis=0))
    u = signals.inputs.to_network(np.array([record.u[0] for record in records]))
    y = signals.outputs.to_network(np.array(levels))
    return Rests(int(origins[0]), float(records[0].t[0]), u, y)


@dataclass(frozen=True, eq=False)
class Conditions:
    """Requirements on the weights of one kind and size of network."""

    requirements: Requirements
    network: Network
    timing: Timing
    time_scale: float

    @property
    def span(self) -> float:
        """The longest record, in the network's time."""
        return self.requirements.duration / self.time_scale

    def plant(self, weights: Array) -> Plant:
        """Of a network's weights, or a lane's. Integrators are states that no rate depends on."""
        plant = Plant(self.network, np.array(weights[: self.network.size]), 0)
        origin = np.zeros((1, self.network.states)), np.zeros((1, self.network.inputs))
        unheard = ~plant.at(*origin)[0].by_state[0].any(axis=0)
        return replace(plant, integrators=int(np.cumprod(unheard).sum()))

    def equilibria(self, plant: Plant, guess: Array, cautious: bool = True) -> Steady | None:
        """Those at the sampled inputs, if a statement needs them."""
        of = self.requirements
        if (of.settles or of.bounded) and plant.integrators in (0, self.network.outputs):
            return plant.steady(of.points, guess, cautious)
        return None

    def violations(self, plant: Plant, steady: Steady | None) -> Iterator[Violation]:
        """The linear part's modes, which bound the state, and all that ``at_points`` gives."""
        if self.requirements.settles and plant.integrators < self.network.states:
            yield self._growth(plant.linear_poles())
        if steady:
            yield from self.at_points(steady)

    def at_points(self, steady: Steady) -> Iterator[Violation]:
        """The modes and the gains at each equilibrium."""
        modes = self.network.states > steady.plant.integrators and not self.network.linear
        if self.requirements.settles and modes:
            yield self._growth(steady.poles())
        if self.requirements.signs.any():
            yield self.gains(steady)

    def beyond(self, steady: Steady | None) -> Iterator[Violation]:
        """How far the equilibria lie below and above the bounds, in spreads."""
        for sign, limit in zip((-1, 1), self.requirements.limits, strict=True):
            if steady and not steady.plant.integrators and np.isfinite(limit).any():
                violation = reading(steady, limit).times(sign)
                yield violation._replace(values=np.fmax(violation.values, -1e6))

    def _growth(self, poles: Poles) -> Violation:
        """A mode must decay both in continuous time and as the scheme steps it."""
        step = self.timing.step / self.timing.substeps / self.time_scale
        order = SCHEMES[self.timing.scheme].order
        terms = [(step * poles.values) ** k / math.factorial(k) for k in range(order + 1)]
        factor = np.sum(terms, axis=0)
        stepped, exact = np.log(np.abs(factor) + 1e-300) / step, poles.values.real
        by_pole = np.where(stepped > exact, 1 - terms[-1] / factor, 1.0)
        growth = Violation(
            np.maximum(stepped, exact) + 1 / self.span,
            lambda chosen: (by_pole[chosen, None] * poles.slopes(chosen)).real,
        )
        return growth.times(self.span / _DECAY_MARGIN)

    def gains(self, steady: Steady) -> Violation:
        """(points * stated gains,) An integrator's gain is its drift in a record's length."""
        effects, causes = np.nonzero(self.requirements.signs)
        nudged, which = np.unique(causes, return_inverse=True)
        more = steady.nudged(_NUDGE * np.eye(self.network.inputs)[nudged])
        factors = self.requirements.signs[effects, causes] / _NUDGE / _GAIN_MARGIN
        factors = factors * (self.span if steady.plant.integrators else 1)

        def slopes(chosen: Indices) -> Array:
            points, k = np.divmod(chosen, len(effects))
            after = more.reading_slopes(points * len(nudged) + which[k])
            change = (after - steady.reading_slopes(points))[np.arange(len(k)), effects[k]]
            return np.asarray(-factors[k, None] * change)

        change = more.reading.reshape(len(steady.u), len(nudged), -1) - steady.reading[:, None]
        return Violation((1 - factors * change[:, which, effects]).ravel(), slopes)

    def _rest(self, plant: Plant, start: Array) -> Local:
        """The drift in a record's length, and the outputs' gap from the very first row."""
        rests = self.requirements.rests
        assert rests
        rate, output = plant.at(start[None], rests.u[:1], by_weights=True)
        output = output._replace(value=output.value - rests.y[0])
        pairs = zip(rate, output, strict=True)
        return Local(*(np.concatenate([self.span * a[0], b[0]]) / _REST_MARGIN for a, b in pairs))

    def unrest(self, plant: Plant, start: Array) -> Violation:
        """Of either sign. Unlike an equilibrium, it is nearly linear in the weights."""
        rest = self._rest(plant, start)
        return Violation(rest.value, rest.by_weights.__getitem__)

    def put_to_rest(self, plant: Plant, start: Array) -> Plant:
        """With the least change of the weights in use that makes the rest exact."""
        for _ in range(_REST_STEPS):
            value, _, slopes = self._rest(plant, start)
            if np.isfinite(slopes).all() and np.abs(value).max() > _EXACT:
                step = np.linalg.lstsq(slopes * (plant.weights != 0), value, None)[0]
                plant = replace(plant, weights=plant.weights - step * (plant.weights != 0))
        return plant

    def rest_near(self, plant: Plant, start: Array) -> Array:
        """The state that is most nearly at rest."""
        for _ in range(3 * _REST_STEPS):
            value, slopes, _ = self._rest(plant, start)
            if np.isfinite(slopes).all() and np.abs(value).max() > _EXACT:
                start = start - np.linalg.lstsq(slopes, value, None)[0]
        return start

    def holds(self, weights: Array, visited: Array, start: Array | None) -> bool:
        """Whether a network that ``visited`` some states keeps to every statement."""
        plant = self.plant(weights)
        if start is not None and not np.abs(self.unrest(plant, start).values).max() < 1:
            return False
        if not self.requirements.settles:
            return True
        steady = self.equilibria(plant, visited.mean(axis=0))
        kept = all((violation.values < 1).all() for violation in self.violations(plant, steady))
        return kept and self.settles(plant, steady, visited)

    def settles(self, plant: Plant, steady: Steady | None, visited: Array) -> bool:
        """Whether runs from visited states come to rest, and where their gains were checked."""
        if not steady or self.network.linear or plant.integrators:
            return True
        for k in range(max(len(steady.u) // _POINTS_FOR_A_RUN, _POINTS_FOR_A_RUN)):
            point, start = k % len(steady.u), visited[(23 * k) % len(visited)]
            end, expected = self._end(plant, steady.u[point], start), steady.reading[point]
            elsewhere = np.abs(end - expected) > 0.01 * (1 + np.abs(expected))
            if np.isnan(end).any() or (self.requirements.signs.any() and elsewhere.any()):
                return False
        return True

    def _end(self, plant: Plant, u: Array, x: Array) -> Array:
        """The outputs at which a run settles, or NaN."""
        timing, scheme = self.timing, SCHEMES[self.timing.scheme]
        samples = max(round(self.requirements.duration / timing.step), 1)
        rows, swing = min(samples, _CHUNK), 1.0
        unknown = np.full((rows + 1, self.network.outputs), np.nan)
        t, held = np.arange(rows + 1, dtype=np.float64) * timing.step, np.tile(u, (rows + 1, 1))
        segment, _ = timing.segment(t, held, unknown, self.time_scale)
        for _ in range(_RECORDS_TO_SETTLE * samples // rows):
            states, y = free_run(self.network, scheme, plant.weights, segment, x)
            x, moved = states[-1], float(np.ptp(y, axis=0).max())
            swing = max(swing, moved)
            if moved * samples / rows < _SETTLED * swing:
                return np.asarray(y[-1])
        return np.asarray(unknown[0])


def reading(steady: Steady, level: Array | float) -> Violation:
    """(points * outputs,) the readings less a level."""
    outputs = steady.reading.shape[1]
    return Violation(
        (steady.reading - level).ravel(),
        lambda k: steady.reading_slopes(k // outputs)[np.arange(len(k)), k % outputs],
    )

"""The search for an oscillator: grow a network in stages, and train it after each."""

import operator
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from tautnet.arrays import Array
from tautnet.errors import TrainingError
from tautnet.models.fit import Row
from tautnet.models.scores import rms
from tautnet.optimize.levenberg import Iterate, levenberg_marquardt
from tautnet.optimize.status import Reason, Status, time_limit
from tautnet.tracking.oscillators.cascade import Cascade, Collocation
from tautnet.tracking.oscillators.clocks import Clock
from tautnet.tracking.oscillators.courses import Course
from tautnet.tracking.oscillators.cycle import LAP, Cycle
from tautnet.tracking.oscillators.lap import Lap
from tautnet.tracking.oscillators.listeners import add_listener
from tautnet.tracking.oscillators.orbit import (
    Orbit,
    close,
    even_laps,
    floquet_multipliers,
    recovers,
)
from tautnet.trajectory.grid import Timing
from tautnet.trajectory.problem import Segment
from tautnet.trajectory.refinement import refine

_MOST_CHOSEN, _MORE_WITH_INPUTS = 24, 12
# Growth ends when this many more stages have not cut the error to this part.
_PATIENCE, _PROGRESS = 3, 0.85
# A new neuron helps more than long training does, unless the size is final.
_ITERATIONS, _LAST_ITERATIONS = 25, 100
# A stage aims for this part of the error that it starts with. Regularising it accordingly keeps a
# network that is still too small from straining its weights.
_AMBITION = 0.25
_FREE_STAGES = 3  # of training every connection, each less regularised than the last
_FAR = 8.0  # while the miss is larger, neurons are added in pairs
_LARGEST_MULTIPLIER = 0.5
_PUSHED_PHASES = 8  # at the first inputs, and a quarter as many at each of the others
_FIRST_POINTS, _MOST_POINTS = 64, 1024
# Training moves to a finer grid once halving the step changes the run by this part of the error.
_GRID_SHARE = 0.1
# Within these multiples of the tolerance and of the estimated noise, a fit needs no other start.
_FAIR_ERROR, _FAIR_NOISE = 3.0, 1.25
# Seconds for a multiply-add until an iteration has been timed, and what an iteration costs
# besides, in multiply-adds. Together they tell whether the next one would end in time.
_FIRST_PACE, _OVERHEAD = 1e-10, 2e7
_GRACE = 1.0  # seconds that the very first iteration may take, whatever the deadline


@dataclass(frozen=True)
class Candidate:
    """A trained network. A ``miss`` of 1 meets the goals.

    Attributes:
        orbits: The network at each constant value of the inputs, with time scaled to that period.
        steering: (neurons, inputs) how far the inputs move each neuron's resting state.
        steps: How many steps of rk4 resolve a lap.
        errors: (cycles, outputs) RMS values.
    """

    orbits: list[Orbit]
    steering: Array
    steps: int
    errors: Array
    miss: float


@dataclass
class Growth:
    """One call's search. Errors are in standardised units.

    Attributes:
        deadline: A ``time.monotonic()``.
        late: Whether the deadline has cut the search short.
    """

    clock: Clock
    courses: list[Course]
    tolerance: float
    neurons: int | None
    deadline: float
    late: bool = False
    history: list[Row] = field(default_factory=list)
    _began: float = field(default_factory=time.monotonic)
    _pace: float = _FIRST_PACE

    @cached_property
    def goals(self) -> Array:
        """The errors aimed for on the trained courses, (courses, outputs)."""
        return np.hypot(self.tolerance, self._noise)

    def fair(self, candidate: Candidate) -> bool:
        """Whether a candidate misses the goals narrowly, if at all."""
        allowed = np.hypot(_FAIR_ERROR * self.tolerance, _FAIR_NOISE * self._noise)
        return bool((candidate.errors <= allowed)[self._orbits].all())

    def best(self, restarts: int, seed: int) -> Candidate | None:
        """The closest candidate that attracts, with closed orbits. Starts end once it is fair."""
        best, clock = None, self.clock
        if self.neurons and self.neurons < len(clock.leak):
            raise TrainingError(
                f"no attracting cycle: keeping time takes {len(clock.leak)} neurons. Allow more"
            )
        for rng in np.random.default_rng(seed).spawn(restarts):
            for candidate in sorted(self._candidates(rng), key=lambda one: one.miss):
                if best is not None and best.miss <= candidate.miss:
                    break
                best = self._attracting(candidate, rng) or best
            if (best is not None and self.fair(best)) or self._out_of_time():
                break
        return best

    @property
    def _cycles(self) -> list[Cycle]:
        return [course.cycle for course in self.courses if course.cycle]

    @property
    def _orbits(self) -> list[bool]:
        """Which trained courses a network is judged on. Tours only keep it in check."""
        return [course.laps == 1 for course in self.courses if course.cycle]

    @cached_property
    def _noise(self) -> Array:
        return np.array([cycle.noise for cycle in self._cycles])

    @cached_property
    def _weighting(self) -> list[Array]:
        """For each cycle (outputs, samples): each output counts relative to its goal."""
        seen = [~np.isnan(cycle.values.T) for cycle in self._cycles]
        shares = self.goals.min() / self.goals / np.sqrt(self.goals.size)
        return [one * (shares[k] / np.sqrt(one.sum(axis=1)))[:, None] for k, one in enumerate(seen)]

    def _miss(self, errors: Array) -> float:
        return float(np.nan_to_num(errors / self.goals, nan=np.inf)[self._orbits].max())

    def _aim(self, errors: Array) -> float:
        return float(self.goals.min() * max(_AMBITION * self._miss(errors), 1.0))

    def _candidates(self, rng: np.random.Generator) -> list[Candidate]:
        """The cascades of one start, and the best of them with every connection trained, if needed.

        Loops among the neurons fit more with fewer, but may bring other attractors. They would
        also undo a clock's periods, so a network with inputs has none.
        """
        found = [one for one in self._grow(rng) if self.neurons in (None, len(one.steering))]
        best = min(found, key=lambda one: one.miss)
        if best.miss <= 1 or (self.fair(best) and not self.neurons) or best.steering.size:
            return found
        for _ in range(_FREE_STAGES):
            if self._out_of_time():
                break
            found.append(best := self._with_loops(best))
        return found

    def _grow(self, rng: np.random.Generator) -> Iterator[Candidate]:
        """Yield ever larger cascades, until one meets the goals or has the size asked for."""
        clock = self.clock
        read_out = np.zeros((self.goals.shape[1], len(clock.leak) + 1))
        cascade = Cascade(clock, self.courses, (), read_out, _FIRST_POINTS)
        most = _MOST_CHOSEN + _MORE_WITH_INPUTS * bool(clock.steering.size)
        misses: list[float] = []
        while True:
            cascade, size = self._train(cascade), cascade.neurons
            errors = _rms(_finer(cascade).errors)
            orbits, steering = _finer(cascade).orbits()
            fastest = max(orbit.parts()[1].max() for orbit in orbits)
            steps = max(2 * cascade.points, int(fastest * LAP))
            yield Candidate(orbits, steering, steps, errors, self._miss(errors))
            misses.append(min([*misses, self._miss(errors)]))
            stalled = len(misses) > _PATIENCE and misses[-1] >= _PROGRESS * misses[-1 - _PATIENCE]
            done = misses[-1] <= 1 or stalled or size >= most or self._out_of_time()
            last = self.neurons or (size if done else most)
            if size == last:
                return
            more = (1 + (misses[-1] > _FAR)) * (1 + bool(steering.size))
            for _ in range(size, last if done else min(size + more, last)):
                cascade = add_listener(cascade, self._weighting, rng)

    def _train(self, cascade: Cascade) -> Cascade:
        """Train on a grid fine enough that the network cannot exploit it."""

        def trained(first: Cascade) -> Cascade:
            problem = Collocation(first, self._weighting, self._aim(_rms(first.errors)))
            n, points, rates = first.neurons, first.points, sum(map(len, first.listeners))
            sweeps = len(self.goals) * points * n * (n + points) * rates
            gram = sum(one.size for one in self._weighting) * rates * (points + rates / 2)
            return problem.cascade(self._descend(problem, n, sweeps + gram))

        def accurate(coarse: Cascade) -> bool:
            pairs = zip(coarse.errors, _finer(coarse).errors, strict=True)
            return self._resolved(_rms(coarse.errors), _rms([a - b for a, b in pairs]))

        halvings = (_MOST_POINTS // cascade.points).bit_length() - 1
        return refine(trained(cascade), accurate, lambda one: trained(_finer(one)), halvings)[0]

    def _resolved(self, errors: Array, change: Array) -> bool:
        return bool((change <= _GRID_SHARE * np.maximum(errors, self.goals)).all())

    def _with_loops(self, start: Candidate) -> Candidate:
        """Train every connection of a network without inputs, likewise on a fine enough grid."""

        def errors(orbit: Orbit, steps: int) -> Array:
            segment = self._segment(steps)
            gaps = np.where(segment.weighting > 0, orbit.run(segment)[1] - segment.targets, np.nan)
            return np.asarray(gaps[segment.weighting.any(axis=1)])

        def trained(steps: int) -> tuple[Orbit, int]:
            (first,), segment = start.orbits, self._segment(steps)
            lap, network = Lap(first, segment, self._aim(start.errors)), first.network
            sweep = len(segment) * 5 * network.states**2 * network.size
            gram = np.count_nonzero(segment.weighting) * network.size**2 / 2
            x = self._descend(lap, network.states, sweep + gram, lap.move)
            return lap.orbit(x) if np.isfinite(x).all() else first, steps

        def accurate(stage: tuple[Orbit, int]) -> bool:
            coarse, fine = errors(*stage), errors(stage[0], 2 * stage[1])
            return self._resolved(rms(coarse), rms(coarse - fine))

        halvings = max(2 * _MOST_POINTS // start.steps, 1).bit_length() - 1
        first = trained(start.steps // 2)
        (orbit, steps), _ = refine(first, accurate, lambda one: trained(2 * one[1]), halvings)
        left = rms(errors(orbit, 2 * steps))[None]
        return Candidate([orbit], start.steering, 2 * steps, left, self._miss(left))

    def _segment(self, steps: int) -> Segment:
        """The first cycle on a grid of at least so many steps."""
        cycle, timing = self._cycles[0], Timing("rk4", LAP / steps, continuous=True)
        phases, ends = np.r_[0.0, cycle.phases, LAP], ((1, 1), (0, 0))
        values = np.pad(cycle.values, ends, constant_values=np.nan)
        segment, _ = timing.segment(phases, np.empty((len(phases), 0)), values)
        return replace(segment, weighting=segment.weighting * self._weighting[0].max(axis=1))

    def _descend(
        self,
        problem: Collocation | Lap,
        neurons: int,
        work: float,
        move: Callable[[Array, Array], Array] = operator.add,
    ) -> Array:
        """Train for as many iterations as the time allows, each of about so many multiply-adds."""
        work += _OVERHEAD + len(problem.x0) ** 3 / 3
        # A stage's first iteration costs double. Without the very first there is no model at all.
        if self._out_of_time(2 * work) and (self.history or 2 * work * self._pace > _GRACE):
            return problem.x0
        latest = time.monotonic()

        def note(at: Iterate) -> Status | None:
            nonlocal latest
            before, latest = latest, time.monotonic()
            if self.history:  # the very first may have compiled
                self._pace = (latest - before) / work
            row = {"iteration": len(self.history) + 1, "seconds": latest - self._began}
            self.history.append({**row, "objective": at.cost, "neurons": neurons})
            return time_limit(at.iteration) if self._out_of_time(work) else None

        outcome = levenberg_marquardt(
            problem,
            problem.x0,
            max_iter=_LAST_ITERATIONS if neurons == self.neurons else _ITERATIONS,
            ftol=1e-3,
            damping=1e-4,
            callback=note,
            move=move,
        )
        if outcome.status.reason is Reason.INTERRUPTED:
            raise KeyboardInterrupt
        return outcome.x if outcome.status.usable else problem.x0

    def _out_of_time(self, work: float = 0.0) -> bool:
        """Whether so many more multiply-adds would pass the deadline. The search then ends."""
        self.late |= time.monotonic() + work * self._pace > self.deadline
        return self.late

    def _attracting(self, candidate: Candidate, rng: np.random.Generator) -> Candidate | None:
        """Close each orbit in a free run, and see whether it attracts and recovers from pushes."""
        lap = even_laps(candidate.steps, self.goals.shape[1])
        orbits: list[Orbit] = []
        slowest = min(course.speed for course in self.courses if course.laps == 1)
        for orbit, course in zip(candidate.orbits, self.courses, strict=False):
            if (closed := close(orbit, lap)) is None:
                return None
            along, across = floquet_multipliers(closed, lap)[:2]
            if (
                abs(along - 1) > 0.01
                or abs(across) ** (course.speed / slowest) > _LARGEST_MULTIPLIER
            ):
                return None
            if not recovers(closed, candidate.steps, _PUSHED_PHASES // (4 if orbits else 1), rng):
                return None
            orbits.append(closed)
        return replace(candidate, orbits=orbits)


def _finer(cascade: Cascade) -> Cascade:
    return replace(cascade, points=2 * cascade.points)


def _rms(errors: list[Array]) -> Array:
    return np.array([rms(one.T) for one in errors])

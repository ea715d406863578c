"""The search for an oscillator: grow a network in stages, and train it after each."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from tautnet.arrays import Array
from tautnet.models.fit import Row
from tautnet.models.scores import rms
from tautnet.optimize.levenberg import Iterate, levenberg_marquardt
from tautnet.optimize.status import Reason, Status, time_limit
from tautnet.tracking.oscillators.cycle import LAP, Cycle
from tautnet.tracking.oscillators.lap import Lap
from tautnet.tracking.oscillators.neurons import add_listener, cascade, core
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

_MOST_CHOSEN = 24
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
_FIRST_STEPS, _MOST_STEPS = 64, 1024
# Training moves to a finer grid once halving the step changes the run by this part of the error.
_GRID_SHARE = 0.1
# Within these multiples of the tolerance and of the estimated noise, a fit needs no other start.
_FAIR_ERROR, _FAIR_NOISE = 3.0, 1.25
# Seconds for a multiply-add until an iteration has been timed, and what an iteration costs
# besides, in multiply-adds. Together they tell whether the next one would end in time.
_FIRST_PACE, _OVERHEAD = 1e-10, 2e7
_GRACE = 1.0  # seconds that the very first iteration may take, whatever the deadline


@dataclass(frozen=True)
class Attractor:
    """A closed orbit that attracts, on a grid of ``steps``. A ``miss`` of 1 meets the goals."""

    orbit: Orbit
    steps: int
    errors: Array
    miss: float


@dataclass
class Growth:
    """One call's search. Errors are RMS values (outputs,) in standardised units.

    Attributes:
        deadline: A ``time.monotonic()``.
        late: Whether the deadline has cut the search short.
    """

    cycle: Cycle
    tolerance: float
    neurons: int | None
    deadline: float
    late: bool = False
    history: list[Row] = field(default_factory=list)
    _began: float = field(default_factory=time.monotonic)
    _pace: float = _FIRST_PACE

    @property
    def goals(self) -> Array:
        """The errors aimed for."""
        return np.hypot(self.tolerance, self.cycle.noise)

    def fair(self, candidate: Attractor) -> bool:
        """Whether a candidate misses the goals narrowly, if at all."""
        allowed = np.hypot(_FAIR_ERROR * self.tolerance, _FAIR_NOISE * self.cycle.noise)
        return bool((candidate.errors <= allowed).all())

    def best(self, restarts: int, seed: int) -> Attractor | None:
        """The closest candidate that recovers from pushes. Starts end once it is fair."""
        best = None
        for rng in np.random.default_rng(seed).spawn(restarts):
            for candidate in sorted(self._candidates(rng), key=lambda one: one.miss):
                if best is not None and best.miss <= candidate.miss:
                    break
                if recovers(candidate.orbit, candidate.steps, rng):
                    best = candidate
            if (best is not None and self.fair(best)) or self._out_of_time():
                break
        return best

    def _candidates(self, rng: np.random.Generator) -> list[Attractor]:
        """The cascades of one start, and the best of them with every connection trained, if needed.

        Loops among the neurons fit more with fewer, but may bring other attractors.
        """
        found = [one for one in self._grow(rng) if self.neurons in (None, one.orbit.network.states)]
        best = min(found, key=lambda one: one.miss, default=None)
        if best is None or best.miss <= 1 or (self.fair(best) and not self.neurons):
            return found
        everything = np.ones((best.orbit.network.states,) * 2, dtype=bool)
        for _ in range(_FREE_STAGES):
            if self._out_of_time():
                break
            best = self._judge(*self._train(best.orbit, best.steps // 2, everything))
            if best is None:
                break
            found.append(best)
        return found

    def _grow(self, rng: np.random.Generator) -> Iterator[Attractor]:
        """Yield ever larger cascades, until one meets the goals or has the size asked for."""
        orbit, steps = core(len(self.goals), rng), _FIRST_STEPS
        misses: list[float] = []
        while True:
            size = orbit.network.states
            orbit, steps = self._train(orbit, steps, cascade(size))
            if (candidate := self._judge(orbit, steps)) is not None:
                yield candidate
            misses.append(min([*misses, np.inf if candidate is None else candidate.miss]))
            stalled = len(misses) > _PATIENCE and misses[-1] >= _PROGRESS * misses[-1 - _PATIENCE]
            done = misses[-1] <= 1 or stalled or size >= _MOST_CHOSEN or self._out_of_time()
            last = self.neurons or (size if done else _MOST_CHOSEN)
            if size == last:
                return
            wanted = last if done else min(size + 1 + (misses[-1] > _FAR), last)
            for _ in range(size, wanted):
                orbit = add_listener(orbit, self._segment(steps), rng)

    def _segment(self, steps: int) -> Segment:
        """The samples on a grid of at least so many steps, each output weighed by its goal."""
        cycle, timing = self.cycle, Timing("rk4", LAP / steps, continuous=True)
        segment, _ = timing.segment(cycle.phases, np.empty((len(cycle.phases), 0)), cycle.values)
        shares = np.sqrt(segment.weighting.sum(axis=0) * len(self.goals))
        return replace(
            segment, weighting=segment.weighting * self.goals.min() / self.goals / shares
        )

    def _errors(self, orbit: Orbit, steps: int) -> Array:
        """A free run's errors at the samples, (samples, outputs), NaN where there is none."""
        segment = self._segment(steps)
        errors = np.where(segment.weighting > 0, orbit.run(segment)[1] - segment.targets, np.nan)
        return np.asarray(errors[segment.weighting.any(axis=1)])

    def _train(self, orbit: Orbit, steps: int, connections: NDArray[np.bool_]) -> tuple[Orbit, int]:
        """Train on a grid fine enough that the network cannot exploit it, and return that too."""

        def trained(first: Orbit, steps: int) -> tuple[Orbit, int, Orbit]:
            return self._descend(first, steps, connections), steps, first

        def accurate(stage: tuple[Orbit, int, Orbit]) -> bool:
            orbit, steps, _ = stage
            coarse, fine = self._errors(orbit, steps), self._errors(orbit, 2 * steps)
            return bool(
                (rms(coarse - fine) <= _GRID_SHARE * np.maximum(rms(coarse), self.goals)).all()
            )

        def halve(stage: tuple[Orbit, int, Orbit]) -> tuple[Orbit, int, Orbit]:
            orbit, steps, first = stage
            runs = np.isfinite(rms(self._errors(orbit, 2 * steps))).all()
            return trained(orbit if runs else first, 2 * steps)

        halvings = (_MOST_STEPS // steps).bit_length() - 1
        return refine(trained(orbit, steps), accurate, halve, halvings)[0][:2]

    def _descend(self, orbit: Orbit, steps: int, connections: NDArray[np.bool_]) -> Orbit:
        """Train on one grid, for as many iterations as the time allows."""
        network, segment = orbit.network, self._segment(steps)
        n, size = network.states, network.size
        sweep = len(segment) * 5 * n**2 * size + np.count_nonzero(segment.weighting) * size**2 / 2
        work = _OVERHEAD + sweep + size**3 / 3
        # A stage's first iteration sweeps twice. Without the very first there is no model at all.
        if self._out_of_time(2 * work) and (self.history or 2 * work * self._pace > _GRACE):
            return orbit
        latest = time.monotonic()

        def note(at: Iterate) -> Status | None:
            nonlocal latest
            before, latest = latest, time.monotonic()
            if self.history:  # the very first may have compiled
                self._pace = (latest - before) / work
            row = {"iteration": len(self.history) + 1, "seconds": latest - self._began}
            self.history.append({**row, "objective": at.cost, "neurons": n})
            return time_limit(at.iteration) if self._out_of_time(work) else None

        miss = np.max(rms(self._errors(orbit, steps)) / self.goals)
        lap = Lap(orbit, segment, self.goals.min() * max(_AMBITION * miss, 1.0), connections)
        outcome = levenberg_marquardt(
            lap,
            lap.x0,
            max_iter=_LAST_ITERATIONS if n == self.neurons else _ITERATIONS,
            ftol=1e-3,
            damping=1e-4,
            callback=note,
            move=lap.move,
        )
        if outcome.status.reason is Reason.INTERRUPTED:
            raise KeyboardInterrupt
        return lap.orbit(outcome.x) if outcome.status.usable else orbit

    def _out_of_time(self, work: float = 0.0) -> bool:
        """Whether so many more multiply-adds would pass the deadline. The search then ends."""
        self.late |= time.monotonic() + work * self._pace > self.deadline
        return self.late

    def _judge(self, orbit: Orbit, steps: int) -> Attractor | None:
        """Close the orbit on a grid twice as fine as training's, and see whether it attracts."""
        steps *= 2
        lap = even_laps(steps, len(self.goals))
        closed = close(orbit, lap)
        if closed is None:
            return None
        along, across = floquet_multipliers(closed, lap)[:2]
        if abs(along - 1) > 0.01 or abs(across) > _LARGEST_MULTIPLIER:
            return None
        errors = rms(self._errors(closed, steps))
        return Attractor(closed, steps, errors, float(np.max(errors / self.goals)))

"""From a guess to the best optimum found, on a grid that is fine enough for it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tautnet.arrays import Array
from tautnet.compiled.lanes import LANES
from tautnet.errors import TrainingError, warn
from tautnet.identify.physical import descents, guesses
from tautnet.identify.physical.descents import Optimum, Watch
from tautnet.identify.physical.likelihood import Evidence
from tautnet.identify.physical.uncertainty import autoregressions
from tautnet.identify.physical.unknowns import Unknowns

# By default the search ends when so many starts share the best optimum, unless that leaves more
# than a part of a typical output's spread unexplained.
_STARTS, _AGREEING, _POOR = 32, 2, 0.25
_TELLING = 50  # values that show whether an output's residuals are white
_PLAIN_STARTS, _FUNCTION_STARTS, _OPENINGS = 3, 8, 3
# Iterations from a start, and from the best of them.
_FIRST, _LAST = 60, 200
# Halving the step may change the errors by this part of their size: in the search, and at its end.
_ROUGH, _FINE = 0.1, 0.003
_NEGLIGIBLE = 1e-7  # of an output's spread
_LEAST_STEPS = 64  # of the last grid: a shorter one saves no time that a user would notice
_MOST_STEPS, _MOST_PER_SAMPLE = 2**17, 8
# An update's prior: the standard deviation of a coordinate about its old value.
_DRIFT = 0.5
_REJECTED = 3.0**2  # three standard errors


def _by_cost(candidates: Sequence[Optimum]) -> list[Optimum]:
    return sorted((one for one in candidates if math.isfinite(one.cost)), key=lambda one: one.cost)


@dataclass
class Multistart:
    """Its ``evidence`` moves to finer grids as it goes.

    Attributes:
        memory: The factor by which coloured residuals have strengthened the prior.
    """

    evidence: Evidence
    watch: Watch
    formulation: str
    restarts: int | None
    jobs: int
    rng: np.random.Generator
    say: Callable[[str], None]
    memory: float = 1.0
    unknowns: Unknowns = field(init=False)
    best: Optimum | None = None

    def fit(self, guess: Array) -> Optimum:
        """The optimum from a first guess."""
        filtered, learnt = self.evidence.filtered, self.evidence.network.layout.learnt
        self._stabilize(guess[None])
        self.unknowns, likely = guesses.sized(self.evidence, guess)
        if not len(learnt):
            return self._finish(self._many(self.unknowns, guess, likely, self.restarts, _STARTS))
        self.evidence = replace(self.evidence, filtered=False)
        plain = self._many(self.unknowns.holding(learnt), guess, likely, None, _PLAIN_STARTS)
        # Without its functions a model may be nearly right, or bend its parameters to mimic them.
        count, origins = self.restarts or _FUNCTION_STARTS, (plain.point, guess)
        each = [guesses.with_functions(self.evidence, one, count, self.rng) for one in origins]
        self.say("Training the learnt functions")
        found = self._descend(self.unknowns, np.stack(each, 1).reshape(2 * count, -1)[:count])
        self._keep(self._tempered(found or [plain]))
        self.evidence = replace(self.evidence, filtered=filtered)
        return self._finish(self._best())

    def update(self, old: Array) -> Optimum:
        """The optimum near an older model's point."""
        self._stabilize(old[None])
        unknowns, size = guesses.sized(self.evidence, old)[0], self.evidence.network.size
        drifting = unknowns.free & ~unknowns.noisy & (np.arange(len(old)) < size)
        precision = np.where(drifting, _DRIFT**-2, 0.0)
        self.unknowns = replace(unknowns, precision=precision, centre=unknowns.coordinates(old))
        self._keep(self._tempered(self._descend(self.unknowns, old[None])))
        # The file's ``initial`` was written for other records, so these may reject it.
        shifts, free = self.evidence.shifts, self.unknowns.free.copy()
        free[shifts[:, : len(self.evidence.network.equations.states)]] = True
        if count := int(np.sum(free & ~self.unknowns.free)):
            held, freed = self._best(), replace(self.unknowns, free=free)
            found = self._descend(freed, held.point[None])
            if found and held.cost - found[0].cost > self._memory(found[0]) * (
                _REJECTED + 2 * count
            ):
                self.unknowns, self.memory = replace(freed, precision=precision), 1.0
                self._keep(self._tempered(self._descend(self.unknowns, found[0].point[None])))
        return self._finish(self._best())

    def _keep(self, found: Sequence[Optimum]) -> None:
        self.best = found[0] if found else self.best

    def _best(self) -> Optimum:
        if self.best is None:
            raise TrainingError(
                "every run of the equations diverged or left their domain. Check the signs and the "
                "starts, give states a min or max, and replace very fast states by their equilibria"
            )
        return self.best

    def _many(
        self, unknowns: Unknowns, guess: Array, likely: Array, asked: int | None, usual: int
    ) -> Optimum:
        """The best optimum from the guess and the most promising points around it."""
        count = asked or usual
        others = guesses.scattered(self.evidence, unknowns, likely, max(count, _STARTS), self.rng)
        self._stabilize(np.vstack([guess, others[: min(count, 2 * LANES) - 1]]))
        points = np.vstack([guess, others])
        errors, variances = self.evidence.innovations(points)
        # The likelihood, were all noises rescaled to suit.
        promise = np.log(np.mean(errors**2 / variances, axis=1)) + np.log(variances).mean(axis=1)
        promise[0] = -np.inf
        points = points[np.argsort(promise, kind="stable")[:count]]
        found: list[Optimum] = []
        if self.formulation == "simultaneous":
            found = self._opened(unknowns, points[: asked or _OPENINGS])
        for number, point in enumerate([] if found else points, start=1):
            self.say(f"Fitting from start {number} of up to {count}")
            found = _by_cost(found + self._descend(unknowns, point[None]))
            if found and found[0] is not self.best:
                while found and not self.watch.stop and self._refined(found[0].point, _ROUGH):
                    found = self._descend(unknowns, found[0].point[None])
            self._keep(found)
            costs = np.array([one.cost for one in found])
            if self.watch.stop or (not asked and self._agreed(costs) and not self._poor(found[0])):
                break
        # While its learnt functions are held, a model is expected to be poor.
        stuck = not found or (not self.evidence.network.layout.layers and self._poor(found[0]))
        if stuck and self.formulation == "auto" and not self.watch.stop:
            found = _by_cost(found + self._opened(unknowns, points[:_OPENINGS]))
        self._keep(found)
        return self._best()

    def _opened(self, unknowns: Unknowns, points: Array) -> list[Optimum]:
        self.say("Fitting with the states as unknowns")
        if not (unknowns.free & ~unknowns.noisy)[: self.evidence.network.size].any():
            return []
        opened = [
            descents.simultaneous(self.evidence, unknowns, point, self.watch, _FIRST, self.jobs)
            for point in points
        ]
        return self._descend(unknowns, np.array(opened))

    def _agreed(self, costs: Array) -> bool:
        tie = 0.1 + 1e-4 * len(self.evidence.output_of)
        return bool(np.sum(costs < costs.min(initial=np.inf) + tie) >= _AGREEING)

    def _poor(self, candidate: Optimum) -> bool:
        errors = self.evidence.innovations(candidate.point[None]).errors[0]
        if np.median(self.evidence.rms(errors)) < _POOR:
            return False
        # White residuals are only noise, however large.
        colours = autoregressions(self.evidence, errors)
        return len(errors) < _TELLING * len(colours) or any(len(c.coefficients) for c in colours)

    def _descend(
        self, unknowns: Unknowns, points: Array, iterations: int = _FIRST
    ) -> list[Optimum]:
        """Scoring suits a few unknowns and the filter. Lock-step suits a network's many weights."""
        evidence, found = self.evidence, list[Optimum]()
        lanes = not evidence.filtered and unknowns.free[evidence.network.layout.learnt].any()
        for first in range(0, len(points), LANES if lanes else 1):
            if found and self.watch.stop:
                break
            if lanes:
                batch = points[first : first + LANES]
                found += descents.lock_step(evidence, unknowns, batch, self.watch, iterations)
            else:
                found += [
                    descents.scoring(evidence, unknowns, points[first], self.watch, iterations)
                ]
        return _by_cost(found)

    def _memory(self, candidate: Optimum) -> float:
        """How many of its residuals count as one. At least ten independent ones remain."""
        errors, variances = self.evidence.innovations(candidate.point[None])
        colours = autoregressions(self.evidence, errors[0] / np.sqrt(variances[0]))
        memory = np.exp(np.mean([np.log(one.memory) for one in colours]))
        return float(np.clip(memory, 1.0, max(errors.size / 10, 1.0)))

    def _tempered(self, found: list[Optimum]) -> list[Optimum]:
        """Coloured residuals say less than their number suggests, so the prior counts for more."""
        self._keep(found)
        if not found or self.watch.stop:
            return found
        self.memory = self._memory(found[0])
        self.unknowns = replace(self.unknowns, precision=self.memory * self.unknowns.precision)
        points = np.array([one.point for one in found[:LANES]])
        return self._descend(self.unknowns, points, _LAST)

    def _finish(self, best: Optimum) -> Optimum:
        """Refine the grid and the optimum in turn."""
        self.say("Refining the best fit")
        # A start that was stiffer than the optimum must not leave its steps in the model.
        timing, discrete = self.evidence.timing, self.evidence.network.equations.discrete
        span = sum(np.ptp(record.t) for record, _ in self.evidence.stretches)
        least = 1 if discrete else math.ceil(_LEAST_STEPS * timing.step / span)
        if timing.substeps != least:
            self.evidence = replace(self.evidence, timing=replace(timing, substeps=least))
        self._refined(best.point, _FINE)
        while True:
            self._keep(_by_cost([self._polished(self._best())]))
            if self.watch.stop or not self._refined(self._best().point, _FINE):
                break
        if (gap := self._gaps(self._best().point[None])[0]) > _ROUGH and not self.watch.stop:
            warn(
                f"the equations are too stiff or too abrupt for {self.evidence.timing.substeps} "
                f"steps a sample: halving them changes the errors by {min(gap, 1):.0%} or more. "
                "Replace the fastest state by its equilibrium, or bound the parameter behind it"
            )
        return self._best()

    def _polished(self, best: Optimum) -> Optimum:
        evidence, unknowns = self.evidence, self.unknowns
        if evidence.filtered or not len(evidence.network.layout.learnt):
            return descents.scoring(evidence, unknowns, best.point, self.watch, _LAST, near=True)
        # For so many weights differences are slow, and lock-step leaves only the noise to be found.
        best = (self._descend(unknowns, best.point[None], _LAST) or [best])[0]
        noise = unknowns.holding(~unknowns.noisy)
        found = descents.scoring(evidence, noise, best.point, self.watch, _FIRST, near=True)
        return found._replace(status=best.status)

    def _gaps(self, points: Array) -> Array:
        """For each point, how much halving the step changes its errors, beside their size."""
        if self.evidence.network.equations.discrete:
            return np.zeros(len(points))
        coarse, fine = (e.innovations(points).errors for e in (self.evidence, self.evidence.finer))
        rms = self.evidence.rms
        gaps = [
            (rms(a - b) / np.maximum(rms(b), _NEGLIGIBLE / _FINE)).max()
            for a, b in zip(coarse, fine, strict=True)
        ]
        return np.asarray(np.nan_to_num(gaps, nan=np.inf, posinf=np.inf))

    def _may_refine(self) -> bool:
        samples = sum(len(record) for record, _ in self.evidence.stretches)
        return 2 * len(self.evidence.tracks.steps) <= max(_MOST_STEPS, _MOST_PER_SAMPLE * samples)

    def _refined(self, point: Array, tolerance: float) -> bool:
        """Halve the step until it suits the point. Return whether that took any halving."""
        before, gap = self.evidence, self._gaps(point[None])[0]
        while gap > tolerance and self._may_refine():
            self.evidence, last = self.evidence.finer, gap
            gap = self._gaps(point[None])[0]
            # Where a rate jumps, each halving gains little.
            if last / 5 < gap < _ROUGH / 3:
                tolerance = _ROUGH
        return self.evidence is not before

    def _stabilize(self, points: Array) -> None:
        """Move to the coarsest grid that suits the first point, or half of them, or else most."""
        most, chosen = 0, self.evidence
        while True:
            suited = self._gaps(points) < _ROUGH
            if suited[0] or suited.mean() >= 0.5:
                return
            if suited.sum() > most:
                most, chosen = suited.sum(), self.evidence
            if not self._may_refine() or self.watch.stop:
                self.evidence = chosen
                return
            self.evidence = self.evidence.finer

"""From a guess to the best optimum found, on a grid that is fine enough for it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tautnet.arrays import Array
from tautnet.errors import TrainingError, warn
from tautnet.identify.autocorrelation import autocorrelation_time
from tautnet.identify.physical import guesses
from tautnet.identify.physical.descents import Descent, Optimum, Way
from tautnet.identify.physical.likelihood import Likelihood
from tautnet.identify.physical.uncertainty import autoregressions
from tautnet.identify.physical.unknowns import Unknowns
from tautnet.identify.pipeline import Setting
from tautnet.models.fit import Row
from tautnet.training.batch import MOST_MEMBERS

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
    """Its ``likelihood`` moves to finer grids as it goes.

    Attributes:
        tempering: The factor by which coloured residuals have strengthened the prior.
    """

    likelihood: Likelihood
    setting: Setting
    rng: np.random.Generator
    history: list[Row] = field(default_factory=list)
    tempering: float = 1.0
    unknowns: Unknowns = None  # type: ignore[assignment]  # set as the search begins
    best: Optimum | None = None

    def fit(self, guess: Array) -> None:
        """Find the ``best`` optimum from a first guess."""
        filtered, learnt = self.likelihood.filtered, self.likelihood.network.layout.learnt
        self._stabilize(guess[None])
        self.unknowns, likely = guesses.sized(self.likelihood, guess)
        if not len(learnt):
            self._many(self.unknowns, guess, likely, self.setting.options.restarts, _STARTS)
            return
        self.likelihood = replace(self.likelihood, filtered=False)
        plain = self._many(self.unknowns.holding(learnt), guess, likely, None, _PLAIN_STARTS)
        # Without its functions a model may be nearly right, or bend its parameters to mimic them.
        count, origins = self.setting.options.restarts or _FUNCTION_STARTS, (plain.point, guess)
        each = [guesses.with_functions(self.likelihood, one, count, self.rng) for one in origins]
        self.setting.say("Training the learnt functions")
        found = self._descend(self.unknowns, np.stack(each, 1).reshape(2 * count, -1)[:count])
        self._keep(self._tempered(found or [plain]))
        self.likelihood = replace(self.likelihood, filtered=filtered)

    def update(self, old: Array) -> None:
        """Find the ``best`` optimum near an older model's point."""
        self._stabilize(old[None])
        unknowns, size = guesses.sized(self.likelihood, old)[0], self.likelihood.network.size
        drifting = unknowns.free & ~unknowns.noisy & (np.arange(len(old)) < size)
        precision = np.where(drifting, _DRIFT**-2, 0.0)
        self.unknowns = replace(unknowns, precision=precision, centre=unknowns.coordinates(old))
        self._keep(self._tempered(self._descend(self.unknowns, old[None])))
        # The file's ``initial`` was written for other records, so these may reject it.
        shifts, free = self.likelihood.shifts, self.unknowns.free.copy()
        free[shifts[:, : len(self.likelihood.network.equations.states)]] = True
        if count := int(np.sum(free & ~self.unknowns.free)):
            held, freed = self._best(), replace(self.unknowns, free=free)
            found = self._descend(freed, held.point[None])
            if found and held.cost - found[0].cost > self._autocorrelation_time(found[0]) * (
                _REJECTED + 2 * count
            ):
                self.unknowns, self.tempering = replace(freed, precision=precision), 1.0
                self._keep(self._tempered(self._descend(self.unknowns, found[0].point[None])))

    @property
    def _stopped(self) -> bool:
        return bool(self.setting.budget.stop())

    def _run(self, way: Way, unknowns: Unknowns, points: Array, iterations: int) -> list[Optimum]:
        iterations = self.setting.options.max_iter or iterations
        descent = Descent(way, self.likelihood, unknowns, points, iterations)
        [(optima, rows)], history = self.setting.workers.run([descent]), self.history
        before = history[-1]["seconds"] if history else 0.0
        history += [
            {"iteration": k, "seconds": before + row["seconds"], "objective": row["objective"]}
            for k, row in enumerate(rows, len(history) + 1)
        ]
        return optima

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
        others = guesses.scattered(self.likelihood, unknowns, likely, max(count, _STARTS), self.rng)
        self._stabilize(np.vstack([guess, others[: min(count, 2 * MOST_MEMBERS) - 1]]))
        points = np.vstack([guess, others])
        errors, variances = self.likelihood.innovations(points)
        # The likelihood, were all noises rescaled to suit.
        promise = np.log(np.mean(errors**2 / variances, axis=1)) + np.log(variances).mean(axis=1)
        promise[0] = -np.inf
        points = points[np.argsort(promise, kind="stable")[:count]]
        found: list[Optimum] = []
        if self.setting.options.formulation == "simultaneous":
            found = self._opened(unknowns, points[: asked or _OPENINGS])
        for number, point in enumerate([] if found else points, start=1):
            self.setting.say(f"Fitting from start {number} of up to {count}")
            found = _by_cost(found + self._descend(unknowns, point[None]))
            if found and found[0] is not self.best:
                while found and not self._stopped and self._refined(found[0].point, _ROUGH):
                    found = self._descend(unknowns, found[0].point[None])
            self._keep(found)
            costs = np.array([one.cost for one in found])
            if self._stopped or (not asked and self._agreed(costs) and not self._poor(found[0])):
                break
        # While its learnt functions are held, a model is expected to be poor.
        stuck = not found or (not self.likelihood.network.layout.layers and self._poor(found[0]))
        if stuck and self.setting.options.formulation == "auto" and not self._stopped:
            found = _by_cost(found + self._opened(unknowns, points[:_OPENINGS]))
        self._keep(found)
        return self._best()

    def _opened(self, unknowns: Unknowns, points: Array) -> list[Optimum]:
        self.setting.say("Fitting with the states as unknowns")
        if not (unknowns.free & ~unknowns.noisy)[: self.likelihood.network.size].any():
            return []
        opened = [one.point for one in self._run("simultaneous", unknowns, points, _FIRST)]
        return self._descend(unknowns, np.array(opened))

    def _agreed(self, costs: Array) -> bool:
        tie = 0.1 + 1e-4 * len(self.likelihood.output_of)
        return bool(np.sum(costs < costs.min(initial=np.inf) + tie) >= _AGREEING)

    def _poor(self, candidate: Optimum) -> bool:
        errors = self.likelihood.innovations(candidate.point[None]).errors[0]
        if np.median(self.likelihood.rms(errors)) < _POOR:
            return False
        # White residuals are only noise, however large.
        models = autoregressions(self.likelihood, errors)
        return len(errors) < _TELLING * len(models) or any(len(c.coefficients) for c in models)

    def _descend(
        self, unknowns: Unknowns, points: Array, iterations: int = _FIRST
    ) -> list[Optimum]:
        """Scoring suits a few unknowns and the filter. Lock-step suits a network's many weights."""
        likelihood, found = self.likelihood, list[Optimum]()
        learns = not likelihood.filtered and unknowns.free[likelihood.network.layout.learnt].any()
        way: Way = "lock-step" if learns else "scoring"
        count = MOST_MEMBERS if learns else 1
        for first in range(0, len(points), count):
            if not (found and self._stopped):
                found += self._run(way, unknowns, points[first : first + count], iterations)
        return _by_cost(found)

    def _autocorrelation_time(self, candidate: Optimum) -> float:
        errors, variances = self.likelihood.innovations(candidate.point[None])
        models = autoregressions(self.likelihood, errors[0] / np.sqrt(variances[0]))
        return autocorrelation_time(models, errors.size)

    def _tempered(self, found: list[Optimum]) -> list[Optimum]:
        """Coloured residuals say less than their number suggests, so the prior counts for more."""
        self._keep(found)
        if not found or self._stopped:
            return found
        self.tempering = self._autocorrelation_time(found[0])
        self.unknowns = replace(self.unknowns, precision=self.tempering * self.unknowns.precision)
        points = np.array([one.point for one in found[:MOST_MEMBERS]])
        return self._descend(self.unknowns, points, _LAST)

    def refit(self) -> Optimum:
        """Refine the grid and the best optimum in turn."""
        best = self._best()
        self.setting.say("Refining the best fit")
        # A start that was stiffer than the optimum must not leave its steps in the model.
        timing, discrete = self.likelihood.timing, self.likelihood.network.equations.discrete
        span = sum(np.ptp(record.t) for record, _ in self.likelihood.stretches)
        least = 1 if discrete else math.ceil(_LEAST_STEPS * timing.step / span)
        if timing.substeps != least:
            self.likelihood = replace(self.likelihood, timing=replace(timing, substeps=least))
        self._refined(best.point, _FINE)
        while True:
            self._keep(_by_cost([self.polished(self._best())]))
            if self._stopped or not self._refined(self._best().point, _FINE):
                break
        if (gap := self._gaps(self._best().point[None])[0]) > _ROUGH and not self._stopped:
            warn(
                f"the equations are too stiff or too abrupt for {self.likelihood.timing.substeps} "
                f"steps a sample: halving them changes the errors by {min(gap, 1):.0%} or more. "
                "Replace the fastest state by its equilibrium, or bound the parameter behind it"
            )
        return self._best()

    def polished(self, best: Optimum) -> Optimum:
        """The optimum near one that was found on other samples or on another grid."""
        likelihood, unknowns = self.likelihood, self.unknowns
        if likelihood.filtered or not len(likelihood.network.layout.learnt):
            return self._run("polishing", unknowns, best.point[None], _LAST)[0]
        # For so many weights differences are slow, and lock-step leaves only the noise to be found.
        best = (self._descend(unknowns, best.point[None], _LAST) or [best])[0]
        [found] = self._run(
            "polishing", unknowns.holding(~unknowns.noisy), best.point[None], _FIRST
        )
        return found._replace(status=best.status)

    def _gaps(self, points: Array) -> Array:
        """For each point, how much halving the step changes its errors, beside their size."""
        if self.likelihood.network.equations.discrete:
            return np.zeros(len(points))
        coarse, fine = (
            e.innovations(points).errors for e in (self.likelihood, self.likelihood.finer)
        )
        rms = self.likelihood.rms
        gaps = [
            (rms(a - b) / np.maximum(rms(b), _NEGLIGIBLE / _FINE)).max()
            for a, b in zip(coarse, fine, strict=True)
        ]
        return np.asarray(np.nan_to_num(gaps, nan=np.inf, posinf=np.inf))

    def _may_refine(self) -> bool:
        samples = sum(len(record) for record, _ in self.likelihood.stretches)
        return 2 * len(self.likelihood.predictor.data.steps) <= max(
            _MOST_STEPS, _MOST_PER_SAMPLE * samples
        )

    def _refined(self, point: Array, tolerance: float) -> bool:
        """Halve the step until it suits the point. Return whether that took any halving."""
        before, gap = self.likelihood, self._gaps(point[None])[0]
        while gap > tolerance and self._may_refine():
            self.likelihood, last = self.likelihood.finer, gap
            gap = self._gaps(point[None])[0]
            # Where a rate jumps, each halving gains little.
            if last / 5 < gap < _ROUGH / 3:
                tolerance = _ROUGH
        return self.likelihood is not before

    def _stabilize(self, points: Array) -> None:
        """Move to the coarsest grid that suits the first point, or half of them, or else most."""
        most, chosen = 0, self.likelihood
        while True:
            suited = self._gaps(points) < _ROUGH
            if suited[0] or suited.mean() >= 0.5:
                return
            if suited.sum() > most:
                most, chosen = suited.sum(), self.likelihood
            if not self._may_refine() or self._stopped:
                self.likelihood = chosen
                return
            self.likelihood = self.likelihood.finer

"""From a guess to the best optimum found, on a grid that is fine enough for it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tautnet.arrays import Array
from tautnet.errors import TrainingError, warn
from tautnet.identify.autocorrelation import autocorrelation_time
from tautnet.identify.physical import guesses, stepping
from tautnet.identify.physical.descents import Descent, Optimum, Way
from tautnet.identify.physical.likelihood import Likelihood
from tautnet.identify.physical.uncertainty import autoregressions
from tautnet.identify.physical.unknowns import Unknowns
from tautnet.identify.pipeline import Setting
from tautnet.models.fit import Row
from tautnet.models.integration import COARSE, FINE
from tautnet.networks.physical import EquationNetwork
from tautnet.training.batch import MOST_MEMBERS

# By default the search ends when so many starts share the best optimum, unless that leaves more
# than a part of a typical output's spread unexplained.
_STARTS, _AGREEING, _POOR = 32, 2, 0.25
_TELLING = 50  # values that show whether an output's residuals are white
_PLAIN_STARTS, _FUNCTION_STARTS, _OPENINGS = 3, 8, 3
# Iterations from a start, and from the best of them.
_FIRST, _LAST = 60, 200
# The search goes on while the share of starts that may lead to an unseen optimum exceeds this
# (Boender and Rinnooy Kan), for up to so many estimated seconds.
_UNSEEN, _THOROUGH = 0.11, 0.5
# The most fixed steps on which the states may become unknowns, unless the samples need more.
_OPENED_STEPS = 2048
# Inputs that look smooth are taken as linear, and others as held, unless the other way gains this
# in twice the log-likelihood. A dead time can make up for either, and is then half a sample off.
_EVIDENCE = 2.0
_OF_ERRORS = 1e-4  # the tolerance of the error control, beside the errors that a fit leaves
# An update's prior: the standard deviation of a coordinate about its old value.
_DRIFT = 0.5
_REJECTED = 3.0**2  # three standard errors


def _by_cost(candidates: Sequence[Optimum]) -> list[Optimum]:
    return sorted((one for one in candidates if math.isfinite(one.cost)), key=lambda one: one.cost)


def has_process_noise(network: EquationNetwork) -> bool:
    """Whether any state has some that is not a plain zero."""
    anywhere = np.full((1, len(network.layout.parameters)), np.nan)
    return bool(network.conditions(anywhere).process_noise.any())


def may_open(network: EquationNetwork) -> bool:
    """Whether the simultaneous formulation can take them."""
    return network.equations.plain and not network.equations.starts_by_inputs


@dataclass
class Multistart:
    """Its ``likelihood`` moves to finer grids as it goes.

    Attributes:
        tempering: The factor by which coloured residuals have strengthened the prior.
        tied: The search's best optimum, and then the others that fitted as well.
    """

    likelihood: Likelihood
    setting: Setting
    rng: np.random.Generator
    history: list[Row] = field(default_factory=list)
    tempering: float = 1.0
    unknowns: Unknowns = None  # type: ignore[assignment]  # set as the search begins
    best: Optimum | None = None
    tied: list[Optimum] = field(default_factory=list)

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
                "every run of the equations diverged or left their domain. Check the signs, the "
                "starts and the unit of time, and give states a min or max"
            )
        return self.best

    def _many(
        self, unknowns: Unknowns, guess: Array, likely: Array, asked: int | None, usual: int
    ) -> Optimum:
        """The best optimum from the guess and the most promising points around it."""
        count = asked or usual
        others = guesses.scattered(self.likelihood, unknowns, likely, max(count, _STARTS), self.rng)
        self._stabilize(np.vstack([guess, others[: min(count, 2 * MOST_MEMBERS) - 1]]))
        points = np.vstack([guess, *(self._by_promise(others)[: count - 1] if count > 1 else ())])
        found, began = list[Optimum](), self.setting.budget.spent
        if self.setting.options.formulation == "simultaneous":
            found = self._opened(unknowns, points[: asked or _OPENINGS])
        for number, point in enumerate([] if found else points, start=1):
            self.setting.say(f"Fitting from start {number} of up to {count}")
            found = self._ranked(found + self._descend(unknowns, point[None]))
            if found and found[0] is not self.best:
                while found and not self._stopped and self._refined(found[0].point, stepping.ROUGH):
                    found = self._descend(unknowns, found[0].point[None])
            self._keep(found)
            thorough = self.setting.budget.spent - began < _THOROUGH
            if self._stopped or (
                not asked and self._agreed(found, thorough) and not self._poor(found[0])
            ):
                break
        # While its learnt functions are held, a model is expected to be poor.
        stuck = not found or (not self.likelihood.network.layout.layers and self._poor(found[0]))
        if stuck and self.setting.options.formulation == "auto" and not self._stopped:
            found = self._ranked(found + self._opened(unknowns, points[:_OPENINGS]))
        self._keep(found)
        self.tied = [one for one in found if one.cost < found[0].cost + self._tie]
        return self._best()

    def _opened(self, unknowns: Unknowns, points: Array) -> list[Optimum]:
        fixed = self.likelihood
        if not (
            may_open(fixed.network)
            and (unknowns.free & ~unknowns.noisy)[: fixed.network.size].any()
        ):
            return []
        if fixed.tolerance:
            fixed = replace(fixed, tolerance=0.0)
            if not stepping.affordable(fixed, _OPENED_STEPS):
                return []
            fixed = stepping.stabilized(fixed, points, self.setting.budget, _OPENED_STEPS) or fixed
        self.setting.say("Fitting with the states as unknowns")
        other = replace(self, likelihood=fixed)
        opened = [one.point for one in other._run("simultaneous", unknowns, points, _FIRST)]
        return self._descend(unknowns, np.array(opened))

    def _by_promise(self, points: Array) -> Array:
        """In the order of their likelihood, were all noises rescaled to suit."""
        errors, variances = self.likelihood.innovations(points)
        promise = np.log(np.mean(errors**2 / variances, axis=1)) + np.log(variances).mean(axis=1)
        return np.asarray(points[np.argsort(promise, kind="stable")])

    @property
    def _tie(self) -> float:
        return 0.1 + 1e-4 * len(self.likelihood.output_of)

    def _ranked(self, found: list[Optimum]) -> list[Optimum]:
        """By cost. The first stays so if it ties, which favours the optimum of the user's guess."""
        ranked = _by_cost(found)
        if ranked and found[0].cost < ranked[0].cost + self._tie / 10:
            return [found[0], *(one for one in ranked if one is not found[0])]
        return ranked

    def _agreed(self, found: list[Optimum], thorough: bool) -> bool:
        costs, n = np.sort([one.cost for one in found]), len(found)
        if n < _AGREEING or costs[_AGREEING - 1] > costs[0] + self._tie:
            return False
        distinct = 1 + np.sum(np.diff(costs) > self._tie)
        return not thorough or bool(distinct * (distinct + 1) < _UNSEEN * n * (n - 1))

    def _poor(self, candidate: Optimum) -> bool:
        errors = self.likelihood.misses(candidate.point)
        if np.median(self.likelihood.rms(errors)) < _POOR:
            return False
        # White residuals are only noise, however large.
        models = autoregressions(self.likelihood, errors)
        return len(errors) < _TELLING * len(models) or any(len(c.coefficients) for c in models)

    def _descend(
        self, unknowns: Unknowns, points: Array, iterations: int = _FIRST
    ) -> list[Optimum]:
        """Scoring suits a few unknowns and the filter. Lock-step suits a network's many weights."""
        learns, found = self._learns(unknowns), list[Optimum]()
        way: Way = "lock-step" if learns else "scoring"
        count = MOST_MEMBERS if learns else 1
        for first in range(0, len(points), count):
            if not (found and self._stopped):
                found += self._run(way, unknowns, points[first : first + count], iterations)
        return _by_cost(found)

    def _learns(self, unknowns: Unknowns) -> bool:
        of = self.likelihood
        lock_step = not (of.filtered or of.tolerance or of.network.equations.starts_by_inputs)
        return lock_step and bool(unknowns.free[of.network.layout.learnt].any())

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

    def refit(self, choose_interpolation: bool) -> Optimum:
        """Refine the integration and the best optimum in turn."""
        best = self._best()
        self.setting.say("Refining the best fit")
        if self.likelihood.tolerance:
            least = self.likelihood.rms(self.likelihood.misses(best.point)).min()
            finer = replace(self.likelihood, tolerance=max(_OF_ERRORS * least, FINE))
            if finer.tolerance < COARSE and np.isfinite(finer.misses(best.point)).all():
                self.likelihood = finer
        else:  # A start that was stiffer than the optimum must not leave its steps in the model.
            self.likelihood = stepping.with_substeps(self.likelihood, 1)
        self._refined(best.point, stepping.ACCURATE)
        if not self._stopped:
            self._keep(_by_cost([self.polished(best)]))
        if choose_interpolation and not self._stopped:
            self._try_smooth_inputs()
        while not self._stopped and self._refined(self._best().point, stepping.ACCURATE):
            self._keep(_by_cost([self.polished(self._best())]))
        gap = stepping.gaps(self.likelihood, self._best().point[None])[0]
        if gap > stepping.ROUGH and not self._stopped:
            warn(
                f"the equations are too stiff or too abrupt for {self.likelihood.timing.substeps} "
                f"steps a sample: halving them changes the errors by {min(gap, 1):.0%} or more. "
                "Replace the fastest state by its equilibrium, or bound the parameter behind it"
            )
        return self._best()

    def _try_smooth_inputs(self) -> None:
        """Move to inputs that are linear between their samples, if the likelihood prefers that."""
        held, best = self.likelihood, self._best()
        driving = held.network.equations.driving
        moves, bends = (
            np.linalg.norm(
                np.vstack([np.diff(one.u[:, driving], k, 0) for one, _ in held.stretches]), axis=0
            )
            for k in (1, 2)
        )
        needed = -_EVIDENCE if np.all(bends <= moves) else _EVIDENCE
        if moves.any() and not held.network.equations.discrete:
            linear = replace(held, timing=replace(held.timing, interpolation="linear"))
            other = replace(self, likelihood=linear, history=[])
            if (found := other.polished(best)).cost < best.cost - needed:
                self.likelihood, self.best = linear, found

    def polished(self, best: Optimum) -> Optimum:
        """The optimum near one that was found on other samples or on another grid."""
        unknowns = self.unknowns
        if not self._learns(unknowns):
            return self._run("polishing", unknowns, best.point[None], _LAST)[0]
        # For so many weights differences are slow, and lock-step leaves only the noise to be found.
        best = (self._descend(unknowns, best.point[None], _LAST) or [best])[0]
        [found] = self._run(
            "polishing", unknowns.holding(~unknowns.noisy), best.point[None], _FIRST
        )
        return found._replace(status=best.status)

    def _refined(self, point: Array, tolerance: float) -> bool:
        """Halve the step until it suits the point. Return whether that took any halving."""
        before, self.likelihood = (
            self.likelihood,
            stepping.refined(self.likelihood, point, tolerance)[0],
        )
        return self.likelihood is not before

    def _stabilize(self, points: Array) -> None:
        """Where no fixed step suits any of the points, error control takes over if it can."""
        stable = stepping.stabilized(self.likelihood, points, self.setting.budget)
        if stable or not has_process_noise(self.likelihood.network):
            self.likelihood = stable or replace(self.likelihood, tolerance=COARSE)

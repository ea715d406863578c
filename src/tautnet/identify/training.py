"""Training one network on a data set, and judging it by its free run."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tautnet.arrays import Array
from tautnet.identify.dataset import Dataset
from tautnet.identify.designs import Design, Draft
from tautnet.models.fit import Row
from tautnet.models.trained import TrainedNetwork
from tautnet.networks.network import Network
from tautnet.optimize.levenberg import Iterate
from tautnet.optimize.status import Reason, Status, iteration_limit, not_finite
from tautnet.trajectory import solution
from tautnet.trajectory.nested.geodesic import Accelerated
from tautnet.trajectory.problem import Point, Problem, Replay, replay
from tautnet.trajectory.schemes import SCHEMES
from tautnet.trajectory.solve import solve

# Iterations between estimates of the noise, which sets the decay and the outputs' emphasis.
_ROUND = 10
# Simultaneous rounds are longer: the first must tighten its defects.
_SIMULTANEOUS_ROUND = 50
_LOOSE_ITERATIONS = 30
# A round that lowers the error by less than this part of it ends the training.
_SETTLED = 2e-3
# Errors below this part of a signal's spread are as good as none.
EXACT = 1e-7
# No output is emphasised more than this over a typical one, however well it is fitted.
_MOST_EMPHASIS = 10.0
# The prior on initial states, relative to the decay. It keeps a few early samples from being
# explained by a state that the plant never visits.
_START_DECAY = 0.3

OUT_OF_TIME = Status(Reason.TIME_LIMIT, "Stopped at the time limit with the best model so far.")
INTERRUPTED = Status(Reason.INTERRUPTED, "Interrupted; this is the best model so far.")
_DIVERGED = not_finite("the free run")


@dataclass(frozen=True)
class Effort:
    """How to train. ``deadline`` is a ``time.time()``, as other machines must read it too."""

    iterations: int
    simultaneous: bool = False
    deadline: float = math.inf
    jobs: int = 1
    l1: float = 0.0


@dataclass(frozen=True)
class Trained:
    """A trained draft, with the errors (samples, outputs) of its free run on held-out samples."""

    draft: Draft
    held_out: Array
    status: Status
    history: list[Row]


def iteration_cost(data: Dataset, network: Network) -> float:
    """Rough seconds for an iteration. Budgets count these, so results do not depend on a clock."""
    stages = len(SCHEMES[data.timing.scheme].quadrature) * data.timing.substeps
    sweep = stages * (300 + 2 * network.states * network.size)
    unknowns = network.size + network.states * len(data.runs)
    per_sample = sweep + 0.04 * network.outputs * network.size**2
    return 1e-9 * (data.samples * per_sample + 4e5 * len(data.runs) + 0.1 * unknowns**3)


def train(
    data: Dataset,
    fold: int | None,
    design: Design,
    draft: Draft,
    effort: Effort,
    watch: Callable[[Row], None] | None = None,
) -> Trained:
    """Train on all that the fold does not hold out. Ctrl-C ends it with the reason INTERRUPTED."""
    member = draft.member
    segments, rows = data.segments(member.time_scale, member.delays, fold)
    problem = Problem(
        member.network, SCHEMES[data.timing.scheme], segments, free=design.free(member.network)
    )
    training = _Training(problem, design, Point(member.weights, draft.starts), effort, watch)
    try:
        status = training.run()
    except KeyboardInterrupt:
        status = INTERRUPTED
    point, run = training.point, replay(problem, training.point)
    if run.objective == np.inf:
        status = _DIVERGED
    else:
        states, noise = np.vstack(run.states), _noise(problem, run)
        fresh = TrainedNetwork.trained(
            member.network, point.weights, member.time_scale, states, noise
        )
        member = replace(fresh, delays=member.delays, earlier_input=data.runs[0].u[0].copy())
    held_out = [
        (np.where(np.isnan(y), np.inf, y)[at] - own.y)[own.held(fold)]
        for own, at, y in zip(data.runs, rows, run.outputs, strict=True)
    ]
    held_out += [check.errors(member, data.timing) for check in data.checks]
    return Trained(Draft(member, point.starts), np.vstack(held_out), status, training.history)


def _noise(problem: Problem, run: Replay) -> Array:
    """The RMS error of each output."""
    pairs = zip(problem.segments, run.outputs, strict=True)
    squares = sum(np.sum((s.emphasis * (y - s.targets)) ** 2, axis=0) for s, y in pairs)
    counts = sum(segment.emphasis.sum(axis=0) for segment in problem.segments)
    return np.asarray(np.maximum(np.sqrt(squares / np.maximum(counts, 1)), EXACT / 10))


class _Training:
    """Rounds of a solver, each on the problem as weighted by the errors of the round before."""

    def __init__(
        self,
        problem: Problem,
        design: Design,
        point: Point,
        effort: Effort,
        watch: Callable[[Row], None] | None,
    ) -> None:
        self.plain, self.design, self.point, self.effort = problem, design, point, effort
        self.history: list[Row] = []
        self._watch, self._began = watch, time.perf_counter()
        self._count = float(sum(segment.emphasis.sum() for segment in problem.segments))
        self._damping: float | None = None
        self._multipliers: solution.Multipliers | None = None

    def run(self) -> Status:
        """Train until the error settles or a limit is met."""
        if replay(self.plain, self.point).objective == np.inf:
            return _DIVERGED
        if self.design.loose and self.effort.iterations:
            self._solve(self._weighted()[0], _LOOSE_ITERATIONS, loose=True)
        status = self._rounds(len(self.history) + self.effort.iterations)
        if self.effort.l1:
            problem = replace(self._weighted()[0], l1=self.effort.l1 * self._count)
            formulation = "simultaneous" if self.effort.simultaneous else "nested"
            return self._solve(problem, solution.Settings().max_iter, formulation=formulation)
        return status

    def _rounds(self, limit: int) -> Status:
        problem, error = self._weighted()
        while len(self.history) < limit:
            if time.time() >= self.effort.deadline:
                return OUT_OF_TIME
            left = limit - len(self.history)
            if self.effort.simultaneous:
                self._solve(problem, min(left, _SIMULTANEOUS_ROUND))
            else:
                self._descend(problem, min(left, _ROUND), error)
            before, (problem, error) = error, self._weighted()
            if time.time() < self.effort.deadline and (
                error < EXACT or error > before * (1 - _SETTLED)
            ):
                return Status(
                    Reason.CONVERGED,
                    f"Converged: the free-run error is {error:.2g} of the outputs' spread, and the "
                    f"last iterations lowered it by {max(1 - error / before, 0):.2%}.",
                )
        return iteration_limit(self.effort.iterations)

    def _weighted(self) -> tuple[Problem, float]:
        """The problem whose minimum is likeliest at the present noise, and that noise's mean."""
        noise = _noise(self.plain, replay(self.plain, self.point))
        error = float(np.exp(np.log(np.maximum(noise, noise.max() / _MOST_EMPHASIS**2)).mean()))
        emphasis = np.minimum(error / noise, _MOST_EMPHASIS)
        segments = tuple(replace(s, emphasis=s.emphasis * emphasis) for s in self.plain.segments)
        decay = error**2 * self.design.decays(self.plain.network)
        prior = (0.0, error**2 * self.design.decay * _START_DECAY)
        return replace(self.plain, segments=segments, decay=decay, start_prior=prior), error

    def _descend(self, problem: Problem, iterations: int, error: float) -> None:
        nested = Accelerated(problem, self.point, self.effort.jobs)

        def accepted(at: Iterate) -> Status | None:
            self.point = nested.point(at.x)
            return self._record(at.cost, at.damping)

        # A first damping near the cost itself allows steps of about one in the weights.
        damping = self._damping or error**2 * self._count
        outcome = nested.minimize(
            nested.x0, max_iter=iterations, ftol=1e-6, damping=damping, callback=accepted
        )
        self._damping = outcome.damping

    def _solve(
        self,
        problem: Problem,
        iterations: int,
        formulation: str = "simultaneous",
        loose: bool = False,
    ) -> Status:
        states = replay(problem, self.point).states
        guess = solution.Guess(self.point.weights, states, self._multipliers)
        settings = solution.Settings(
            formulation=formulation,
            max_iter=iterations,
            tol=1e-5,
            jobs=self.effort.jobs,
            loose=loose,
        )
        solved = solve(
            problem, guess, settings, lambda row: self._record(row.replayed, row.damping)
        )
        self.point = solved.point
        self._multipliers = None if loose else solved.multipliers
        if solved.status.reason is Reason.INTERRUPTED:
            raise KeyboardInterrupt
        return solved.status

    def _record(self, replayed: float, damping: float) -> Status | None:
        self.history.append(
            {
                "iteration": len(self.history) + 1,
                "seconds": time.perf_counter() - self._began,
                "objective": replayed / self._count,
                "damping": damping,
                "samples": sum(map(len, self.plain.segments)),
            }
        )
        if self._watch:
            self._watch(self.history[-1])
        return OUT_OF_TIME if time.time() >= self.effort.deadline else None

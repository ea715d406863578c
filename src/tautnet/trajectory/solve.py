"""The native solver's entry point. It runs a formulation and judges the iterates by free runs.

The simultaneous formulation can be fooled: defects too small to see will steer an unstable network
along any data. So the best free run is kept. If the defects have gone and the free run still
disagrees with the states, training goes back to that point and continues on free runs.
"""

import math
import sys
import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tautnet.arrays import Array
from tautnet.errors import InputError
from tautnet.optimize.quasi_newton import Progress, quasi_newton
from tautnet.optimize.status import (
    Reason,
    Status,
    interrupted,
    iteration_limit,
    not_finite,
    time_limit,
)
from tautnet.optimize.updates import RULES, make_rule
from tautnet.threads import serial_blas
from tautnet.trajectory.interior.loop import InteriorPoint, PrimalDual
from tautnet.trajectory.nested.shooting import Nested
from tautnet.trajectory.problem import Point, Problem, replay
from tautnet.trajectory.simultaneous.defects import Simultaneous
from tautnet.trajectory.solution import Callback, Guess, LogEntry, Multipliers, Settings, Solution

__all__ = ["Guess", "LogEntry", "Multipliers", "Settings", "Solution", "solve"]

_DEFAULTS = Settings()
# While even the solver's own objective is above ``stop_at``, few iterations are worth a free run.
_REPLAY_EVERY = 16
# A free run disagrees with the states if its objective is this many times theirs,
_DISAGREEMENT = 2.0
# and that is suspect once the defects cost less than this share of the objective.
_SUSPECT = 0.1
# Objectives this close, relatively, are as good as each other.
_TIE = 1e-4
# Scaled signals cannot be followed more closely than this in double precision.
_EXACT_FIT = 1e-20
# The largest defect of a point that counts as a solution.
_FEASIBLE = 1e-6
# Defects this small are rounding errors.
_ROUNDING = 1e-12

_STEERED = Status(Reason.STALLED, "Stalled: the defects steer a network that cannot run freely.")


def solve(
    problem: Problem, guess: Guess, settings: Settings = _DEFAULTS, callback: Callback | None = None
) -> Solution:
    """Minimise a problem's objective from a guess, which is left unchanged.

    The callback sees each iteration and may return a status to stop. Ctrl-C is not raised: it
    returns the best point so far with the reason INTERRUPTED, for the caller to act on.
    """
    with serial_blas(), np.errstate(all="ignore"):
        return _Solver(*_checked(problem, guess), settings, callback).run()


def _checked(problem: Problem, guess: Guess) -> tuple[Problem, Guess]:
    """Refuse what kernels would misread, and take weights with no room to move as given."""
    network, weights = problem.network, np.array(guess.weights, dtype=np.float64)
    shapes = [(network.size,), *((len(segment), network.states) for segment in problem.segments)]
    found = [np.shape(array) for array in (weights, *guess.states)]
    if [shape[-1:] for shape in found] != [shape[-1:] for shape in shapes]:
        raise InputError(f"the guess needs weights and states of shapes {shapes}, not {found}")
    if not np.all(np.less(*problem.state_bounds)):
        raise InputError("each lower bound on a state must be below its upper bound")
    lower, upper = (np.full(network.size, limit, float) for limit in problem.weight_bounds)
    if not (lower <= upper).all():
        raise InputError("no lower bound on a weight may be above its upper bound")
    if (held := problem.trained & (lower == upper)).any():
        weights[held] = lower[held]
        problem = replace(problem, free=problem.trained & ~held)
    return problem, replace(guess, weights=weights)


def _begin(problem: Problem, guess: Guess, settings: Settings) -> InteriorPoint[Any]:
    if settings.formulation == "simultaneous":
        return Simultaneous(problem, guess, settings).loop
    nested = Nested(problem, guess.point, settings.jobs)
    return nested.loop(nested.x0, settings.hessian == "exact", guess.multipliers is not None)


class _Judged(NamedTuple):
    """A point of a loop, and its free run's objective."""

    replayed: float
    at: PrimalDual[Any]
    loop: InteriorPoint[Any]


class _Solver:
    def __init__(
        self, problem: Problem, guess: Guess, settings: Settings, callback: Callback | None
    ) -> None:
        self._began = time.perf_counter()
        self._problem, self._explicit = problem, problem.explicit()
        self._settings, self._callback = settings, callback
        # Otherwise a free run solves a different problem, and the last iterate is the answer.
        self._replay_decides = problem.scheme.explicit and not problem.bounds_states
        self._guarded = self._replay_decides and settings.formulation == "simultaneous"
        self._guarded &= not settings.loose
        self._history: list[LogEntry] = []
        self._loop = _begin(problem, guess, settings)
        self._best = self._latest = self._judge()

    def run(self) -> Solution:
        try:
            status = self._limit() or self._iterate()
            if self._guarded and (status is _STEERED or self._misled(status)):
                status = self._retreat()
            last = self._judge_once()
        except KeyboardInterrupt:
            status, last = interrupted(len(self._history)), self._judge_once()
        as_good = last.replayed <= self._best.replayed * (
            1 + _TIE * (status.reason is Reason.CONVERGED)
        )
        return self._solution(last if as_good or not self._replay_decides else self._best, status)

    def _iterate(self) -> Status:
        settings, loop = self._settings, self._loop
        if isinstance(loop.form, Nested) and settings.hessian in RULES:
            return self._quasi_newton(loop.form, settings.hessian)
        return loop.run(
            lambda now: self._observe(now.cost, now.damping),
            max_iter=sys.maxsize,
            ftol=settings.tol,
            xtol=0.0,
            stop_at=settings.stop_at,
        ).status

    def _quasi_newton(self, nested: Nested, rule: str) -> Status:
        loop = self._loop
        if loop.barrier.inequalities:
            raise InputError(f"{rule} takes no l1 penalty and no bounds. The native solver does")

        def objective(x: Array) -> tuple[float, Array]:
            cost = nested.cost(x)
            return cost, nested.gradient(x) if cost < math.inf else np.full(len(x), np.nan)

        def accept(x: Array, now: Progress) -> Status | None:
            loop.at = replace(loop.at, primal=nested.primal(x))
            return self._observe(now.cost, 0.0)

        return quasi_newton(
            objective,
            loop.at.x,
            make_rule(rule),
            max_iter=sys.maxsize,
            gtol=self._settings.tol,
            callback=accept,
        ).status

    def _judge(self) -> _Judged:
        primal = self._loop.at.primal
        if isinstance(self._loop.form, Nested):
            replayed = primal.objective + float(np.sum(self._problem.l1 * np.abs(primal.weights)))
        else:
            replayed = replay(self._explicit, primal.point).objective
        return _Judged(replayed, self._loop.at, self._loop)

    def _judge_once(self) -> _Judged:
        if self._latest.at is not self._loop.at:
            self._latest = self._judge()
            self._best = min(self._latest, self._best, key=lambda judged: judged.replayed)
        return self._latest

    def _observe(self, objective: float, damping: float) -> Status | None:
        stop_at, iteration = self._settings.stop_at, len(self._history) + 1
        replayed = math.nan
        if stop_at is None or objective < stop_at or iteration % _REPLAY_EVERY == 0:
            replayed = self._judge_once().replayed
        seconds, feasibility = time.perf_counter() - self._began, self._loop.at.primal.feasibility
        self._history.append(
            LogEntry(iteration, seconds, objective, replayed, feasibility, damping)
        )
        told = self._callback(self._history[-1]) if self._callback else None
        return told or self._limit() or self._guard(objective, replayed)

    def _limit(self) -> Status | None:
        settings, replayed = self._settings, self._latest.replayed
        if settings.stop_at is not None and replayed < settings.stop_at and self._reached():
            return Status(
                Reason.TARGET_REACHED,
                f"Reached the target: a free run's objective, {replayed:.3g}, is below "
                f"{settings.stop_at:.3g}.",
            )
        if len(self._history) >= settings.max_iter:
            return iteration_limit(settings.max_iter)
        if time.monotonic() >= settings.deadline:
            return time_limit(len(self._history))
        return None

    def _reached(self) -> bool:
        """A free run shows nothing of the states' constraints unless the states are that run."""
        return not self._problem.bounds_states or self._latest.at.primal.violation <= _FEASIBLE

    def _guard(self, objective: float, replayed: float) -> Status | None:
        """Hurry the defects to zero while the free run disagrees, and give up if it still does."""
        if not self._guarded or not replayed > _DISAGREEMENT * objective + _EXACT_FIT:
            return None
        form, primal = self._loop.form, self._loop.at.primal
        if not isinstance(form, Simultaneous) or form.tight or objective > self._best.replayed:
            return _STEERED
        if form.penalty(primal) < _SUSPECT * objective:
            form.tighten(primal, 0.0, 0.0)
        return None

    def _misled(self, status: Status) -> bool:
        """Whether the loop came to rest, but not on a point that runs freely as it should."""
        if status.reason is Reason.CONVERGED:
            agreed = _DISAGREEMENT * self._loop.objective() + _EXACT_FIT
            return self._judge_once().replayed > agreed
        return status.reason is Reason.STALLED and self._loop.at.primal.violation > _ROUNDING

    def _retreat(self) -> Status:
        """Continue from the best free run, by the nested formulation."""
        if self._best.replayed == math.inf:
            return not_finite("every free run's objective")
        primal, note = self._best.at.primal, f" From iteration {len(self._history) + 1} on"
        settings = replace(self._settings, formulation="nested")
        self._loop = _begin(self._problem, Guess(primal.weights, primal.states), settings)
        self._guarded = False
        status = self._iterate()
        note += ", the states were free runs, as the defects had misled the solver."
        return Status(status.reason, status.message + note)

    def _solution(self, chosen: _Judged, status: Status) -> Solution:
        primal, duals = chosen.at.primal, chosen.at.duals
        form, barrier = chosen.loop.form, chosen.loop.barrier
        free, (point, replayed) = self._problem.trained, self._with_zeros(chosen)
        x = np.concatenate([point.weights[free], primal.x[free.sum() :]])
        on_weights = np.zeros(len(free))
        on_weights[free] = barrier.multipliers(duals)[: free.sum()]
        defects, on_states = form.multipliers(primal)
        return Solution(
            point,
            primal.states,
            Multipliers(defects, on_weights, on_states),
            replayed,
            barrier.residual(x, duals, form.gradient_near(primal, primal.x)),
            primal.violation,
            self._verdict(status, replayed, primal.violation),
            tuple(self._history),
            Guess(self._loop.at.primal.weights, self._loop.at.primal.states),
        )

    def _with_zeros(self, chosen: _Judged) -> tuple[Point, float]:
        """The point with the weights that the L1 penalty removed at zero, if it runs as well."""
        primal, free = chosen.at.primal, np.flatnonzero(self._problem.trained)
        removed = chosen.loop.barrier.removed(primal.x, chosen.at.mu)[: len(free)]
        if removed.any():
            weights = primal.weights.copy()
            weights[free[removed]] = 0.0
            point, limit = Point(weights, primal.point.starts), chosen.replayed * (1 + _TIE)
            stop_at = self._settings.stop_at
            if stop_at is not None and chosen.replayed < stop_at:
                limit = stop_at
            if (replayed := replay(self._explicit, point).objective) <= limit:
                return point, replayed
        return primal.point, chosen.replayed

    def _verdict(self, status: Status, replayed: float, violation: float) -> Status:
        """No success without a finite free run, nor with defects left."""
        if self._settings.loose or status.reason is Reason.INTERRUPTED:
            return status
        if replayed == math.inf:
            return not_finite("the free run's objective")
        if status.reason is Reason.CONVERGED and violation > _FEASIBLE:
            return Status(
                Reason.STALLED,
                f"Stalled: a defect of {violation:.2g} remains: no nearby run is feasible.",
            )
        return status

"""The driver of the interior-point iteration: its start, its limits and its history."""

import math
import time
from dataclasses import fields
from typing import Any

import numpy as np

from tautnet.arrays import Array
from tautnet.compiled import kernel
from tautnet.optimize.levenberg import ROUNDING
from tautnet.optimize.status import Reason, Status, iteration_limit, not_finite, time_limit
from tautnet.trajectory.interior import iteration
from tautnet.trajectory.interior.barrier import descend
from tautnet.trajectory.interior.formulation import Formulation, Primal
from tautnet.trajectory.interior.iteration import FIRST_DAMPING, NOTHING, LoopState, iterate
from tautnet.trajectory.solution import Callback, LogEntry, Settings

# The L1 kink is first rounded over weights of this size, so that none is removed before the fit
# has shown whether it is needed.
_FIRST_ROUNDING = 0.1
# The share of the merit that the barrier may cost at a cold start and at a warm one.
_COLD_SHARE, _WARM_SHARE = 1e-1, 1e-6
_WARM_VARIANCE = 1e-6  # as a share of a cold start's
# Steps that may rescue one that fails. Each about squares the distance from a constraint.
_CORRECTIONS = 3
# Dampings, as shares of the largest curvature, that leave only the constraints' directions free.
_ACROSS = (1e-8, 1e-6, 1e-4, 1e-2)

STEERED = Status(Reason.STALLED, "Stalled: the defects steer a network that cannot run freely.")
_RECORD = np.dtype([(field.name, field.type) for field in fields(LoopState)])
_compiled = kernel(iterate)


class InteriorPoint:
    """Minimises a formulation's merit within its barrier, which may be empty.

    Args:
        start: Inside the barrier.
        warm: Whether the start is near a solution.
        guarded: Whether a free run must agree with the states.
        history: The iterations so far, which this loop continues.

    Attributes:
        at: The current point, whose barrier has ``duals``.
        best: The x, duals and states of the point with the best free run.
    """

    def __init__(
        self,
        form: Formulation,
        start: Primal,
        settings: Settings,
        warm: bool = False,
        guarded: bool = False,
        bounds_states: bool = False,
        history: list[LogEntry] | None = None,
    ) -> None:
        self.form, self.at, self.exact = form, start, settings.hessian == "exact"
        self._settings, self.history, barrier = settings, history or [], form.barrier
        self._began = time.perf_counter() - (history[-1].seconds if history else 0.0)
        stop_at = math.nan if settings.stop_at is None else settings.stop_at
        flags, count = (settings.loose, guarded, bounds_states), barrier.inequalities
        variances = form.variance, form.variance * (_WARM_VARIANCE if warm else 1.0)
        self.state = s = LoopState(settings.tol, stop_at, *flags, count, *variances, 0.0)
        self._first = iteration.merit(form, self, s, self.at)
        share = (_WARM_SHARE if warm else _COLD_SHARE) * max(abs(self._first), NOTHING)
        rounding = _FIRST_ROUNDING * float(barrier.l1.max(initial=0.0)) or math.inf
        s.mu = s.found_for = min(share / max(count, 1), rounding)
        s.iterations, self.duals = len(self.history), barrier.central_duals(self.at.x, s.mu)
        self.best = self._copy()
        self.replayed()

    def objective(self) -> float:
        """The objective at the current point's own states."""
        return iteration.objective(self.form.barrier, self.at)

    def replayed(self) -> float:
        """The objective of the current point's free run."""
        if math.isnan(self.state.replayed):
            iteration.judge(self.state, self.form.replayed(self.at), self.at, self.duals, self.best)
        return self.state.replayed

    def run(self, callback: Callback | None = None) -> Status:
        """Iterate until the loop ends, or the callback returns a status."""
        status = self.limit()
        if not status and not math.isfinite(self._first):
            return not_finite("the cost at the starting point")
        box, at_once = (None if self.exact else self.form.boxed()) or (None, 1)
        while status is None:
            count = 1 if callback else min(at_once, self._settings.max_iter - len(self.history))
            log, began = np.empty((count, 4)), time.perf_counter()
            ending = self._iterate(box, log)
            status = self.note(log, began, callback) or self._ending(ending) or self.limit()
        if self.state.bounds_states and status.reason in (Reason.CONVERGED, Reason.STALLED):
            self._polish()
        return status

    def _iterate(self, box: Any, log: Array) -> int:
        barrier = self.form.barrier
        if box is None:
            now: iteration.Kept = self.at.x, self.duals, self.at.states
            return iterate(self.form, self, barrier, self.state, self.at, now, self.best, log)
        # Ctrl-C strikes as the kernel returns, so it must not touch what is in use.
        now, best = self._copy(), tuple(map(np.copy, self.best))
        record = np.array([tuple(vars(self.state).values())], _RECORD)
        ending: int = _compiled(
            box, None, barrier, record[0], self.at._replace(more=0.0), now, best, log
        )
        at = self.form.evaluate(now[0], now[2], self.at.more)
        self.state, self.at, self.duals, self.best = LoopState(*record.item(0)), at, now[1], best
        return ending

    def note(self, log: Array, began: float, callback: Callback | None) -> Status | None:
        """Add the rows logged since that ``perf_counter`` to the history, and show the last."""
        done, rows = len(self.history), log[: self.state.iterations - len(self.history)].tolist()
        each = (time.perf_counter() - began) / max(len(rows), 1)
        self.history += [
            LogEntry(done + k, began - self._began + k * each, *row)
            for k, row in enumerate(rows, 1)
        ]
        return callback(self.history[-1]) if callback and rows else None

    def limit(self) -> Status | None:
        """The status if the target or a limit has been met."""
        s, settings = self.state, self._settings
        if iteration.reached(s, self.at):
            below = f"a free run's objective, {s.replayed:.3g}, is below {s.stop_at:.3g}"
            return Status(Reason.TARGET_REACHED, f"Reached the target: {below}.")
        if len(self.history) >= settings.max_iter:
            return iteration_limit(settings.max_iter)
        return time_limit(len(self.history)) if time.monotonic() >= settings.deadline else None

    def _ending(self, ending: int) -> Status | None:
        if ending == iteration.CONVERGED:
            change = f"{self.objective():.6g}, by only {self.state.decrease:.2g}"
            return Status(Reason.CONVERGED, f"Converged: a step changes the objective, {change}.")
        if ending == iteration.STALLED:
            return Status(
                Reason.STALLED,
                f"Stalled: no step lowered the objective from {self.objective():.6g}. It may be at "
                "the limit of its precision, or not smooth here.",
            )
        return STEERED if ending == iteration.STEERED else None

    def move_to(self, at: Primal, duals: Array) -> None:
        """Make this the current point."""
        self.at, self.duals, self.state.replayed = at, duals, math.nan

    def rescue(
        self, at: Primal, duals: Array, merit: float, damping: float, goal: float
    ) -> tuple[Primal, Array, float]:
        """Bounds on the states make narrow, curved valleys for the weights.

        So before a step is given up, further steps from its end may bring it back to the floor.
        """
        for _ in range(_CORRECTIONS):
            if not goal < merit < math.inf:
                break
            corrected = self._step(at, duals, damping, goal)
            if not corrected[2] < merit:
                break
            at, duals, merit = corrected
        return at, duals, merit

    def _step(
        self, at: Primal, duals: Array, damping: float, goal: float
    ) -> tuple[Primal, Array, float]:
        form, s, step, duals = self.form, self.state, np.empty(len(at.x)), duals.copy()
        matrix, gradient, _ = form.model(at, s.variance)
        cost, _ = descend(form.barrier, s.mu, at.x, duals, matrix, gradient, damping, step)
        if not math.isnan(cost):
            at = iteration.respond(form, self, s, at, at.x + step, goal - cost)
        return at, duals, iteration.merit(form, self, s, at) + cost

    def _polish(self) -> None:
        """Step across the valley alone. The merit hardly shows that error; the multipliers do."""
        form, s = self.form, self.state
        form.damp(FIRST_DAMPING)
        stiffest = float(form.model(self.at, s.variance)[0].max(initial=0.0))
        for share in _ACROSS:
            before = iteration.barrier_cost(form.barrier, s, self.at.x, self.duals)
            before += iteration.merit(form, self, s, self.at)
            damping = share * stiffest + FIRST_DAMPING
            at, duals, merit = self._step(self.at, self.duals, damping, -math.inf)
            if merit <= before + ROUNDING * abs(before):
                self.move_to(at, duals)

    def _copy(self) -> iteration.Kept:
        return self.at.x.copy(), self.duals.copy(), self.at.states.copy()

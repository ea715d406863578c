"""The interior-point loop: Levenberg-Marquardt on a merit whose barrier and penalty tighten."""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Generic, NamedTuple

import numpy as np

from tautnet.arrays import Array
from tautnet.optimize.levenberg import ROUNDING, Iterate, NormalEquations, levenberg_marquardt
from tautnet.optimize.status import Reason, Status
from tautnet.trajectory.simultaneous.barrier import Barrier, Descent, descend, expand
from tautnet.trajectory.simultaneous.formulation import Formulation, Own, Quadratic, exact_hessian
from tautnet.trajectory.solution import Settings

_FIRST_DAMPING = 1e-2
# The L1 kink is first rounded over weights of this size, so that none is removed before the fit
# has shown whether it is needed.
_FIRST_ROUNDING = 0.1
# The share of the merit that the barrier may cost at a cold start and at a warm one.
_COLD_SHARE, _WARM_SHARE = 1e-1, 1e-6
# The fall of mu in each iteration. It need not wait for progress, as each step sees the barrier
# itself and not just its curvature.
_FALL = 0.5
# States need no more work once they realise this share of the predicted decrease.
_GOOD_GAIN = 0.1
# A cost below this is an exact fit, whatever the tolerance.
_NOTHING = 1e-24
# Second derivatives pay only near a solution: once a step gains less than this share of the merit.
_NEAR = 1e-2
# Dampings, as shares of the largest curvature, that leave only the constraints' directions free.
_ACROSS = (1e-8, 1e-6, 1e-4, 1e-2)


class Position(NamedTuple, Generic[Own]):
    """A trial, with the barrier's duals and the mu that it was found for."""

    trial: Own
    duals: Array
    mu: float


class _Model(NamedTuple):
    gradient: Array
    cost: float
    step: Callable[[float], tuple[Array, float] | None]


class _Proposal(NamedTuple):
    """Where a step ends, with the duals and the barrier's cost there, and a merit to aim for."""

    x: Array
    duals: Array
    toll: float
    goal: float
    damping: float


class InteriorPoint(Generic[Own]):
    """A formulation with a barrier on its x, as a ``Problem`` for ``levenberg_marquardt``."""

    def __init__(
        self, form: Formulation[Own], barrier: Barrier, settings: Settings, warm: bool
    ) -> None:
        self.form, self.barrier, self._settings = form, barrier, settings
        self._inequalities, start = barrier.inequalities, form.start
        share = (_WARM_SHARE if warm else _COLD_SHARE) * max(abs(form.merit(start)), _NOTHING)
        rounding = _FIRST_ROUNDING * float(barrier.l1.max(initial=0.0)) or math.inf
        self._mu = min(share / max(self._inequalities, 1), rounding)
        self.at = self._tried = Position(start, barrier.central_duals(start.x, self._mu), self._mu)
        self._proposal: _Proposal | None = None
        self._merit = self._progress = self._settling = math.inf
        self._tightened = False

    def objective(self) -> float:
        """The objective at the current trial's own states."""
        return self.at.trial.objective + float(self.barrier.l1 @ np.abs(self.at.trial.x))

    def run(self, observe: Callable[[float], Status | None]) -> Status:
        """Iterate until converged, or until ``observe(damping)`` returns a status."""

        def accept(iterate: Iterate) -> Status | None:
            self.at, self._progress = self._tried, self._merit - iterate.cost
            self.form.damp(iterate.damping)
            self._tightened = self.tighten(max(self._progress, self._settling))
            return observe(iterate.damping)

        damping = _FIRST_DAMPING
        while True:
            self._proposal, self._tightened = None, False
            self.form.damp(damping)
            outcome = levenberg_marquardt(
                self,
                self.at.trial.x,
                max_iter=sys.maxsize,
                ftol=self._settings.tol,
                xtol=0.0,
                damping=damping,
                callback=accept,
            )
            settled = outcome.status.reason in (Reason.CONVERGED, Reason.STALLED)
            if not settled or not (self._tightened or self.tighten(0.0)):
                if settled and self.form.corrections:
                    self.form.damp(_FIRST_DAMPING)
                    self._polish()
                return outcome.status
            damping = min(outcome.damping, _FIRST_DAMPING)  # or a short step looks like the end

    def tighten(self, progress: float) -> bool:
        """Lower the barrier, and stiffen what holds up progress. Returns whether any changed."""
        settings, objective = self._settings, self.objective()
        enough = max(settings.tol, ROUNDING) * objective + _NOTHING
        if settings.stop_at is not None and objective < settings.stop_at:
            progress = 0.0  # only the defects stand between this point and the goal
        falls = self._mu * self._inequalities > enough
        if falls:
            self._mu *= _FALL
        return self.form.tighten(self.at.trial, progress, enough) or falls

    def cost(self, x: Array) -> float:
        """The merit at the current point, or else at the end of the latest step.

        Constraints on the states make narrow, curved valleys for the weights. So before a step is
        given up, further steps from its end may bring it back to the valley's floor.
        """
        if (proposal := self._proposal) is None:
            return self._merit_at(self.at)
        self._tried, merit = self._take(self.at, proposal)
        for _ in range(self.form.corrections):
            if not proposal.goal < merit < math.inf:
                break
            corrected, lower = self._correct(self._tried, proposal.damping, proposal.goal)
            if not lower < merit:
                break
            self._tried, merit = corrected, lower
        return merit

    def linearize(self, x: Array) -> _Model:
        """The model around the current point."""
        models = [self.form.linearize(self.at.trial)]
        self._merit, self._settling = self._merit_at(self.at), models[0].settling
        if self._settings.hessian == "exact" and self._progress < _NEAR * abs(self._merit):
            exact = exact_hessian(self.form, self.at.trial, models[0].matrix)
            models.insert(0, models[0]._replace(matrix=exact))
        # The loop ends at a zero gradient, so it must see all else that can still fall.
        others = [self._settling, self._mu * self._inequalities]
        gradient = np.concatenate([models[0].gradient, others])
        return _Model(gradient, self._merit, partial(self._propose, models))

    def _propose(self, models: list[Quadratic], damping: float) -> tuple[Array, float] | None:
        """The step of the first model that this damping makes convex, and its predicted gain."""
        self.form.damp(damping)
        for local in models:
            if found := self._step(self.at, local, damping):
                x, predicted = self.at.trial.x + found.step, found.decrease + local.settling
                goal = self._merit - _GOOD_GAIN * predicted
                self._proposal = _Proposal(x, found.duals, found.cost, goal, damping)
                return found.step, predicted
        return None

    def _step(self, at: Position[Own], local: Quadratic, damping: float) -> Descent | None:
        x, (matrix, gradient, _) = at.trial.x, local
        if self._inequalities:
            return descend(self.barrier, self._mu, x, at.duals, matrix, gradient, damping)
        found = NormalEquations(matrix, gradient).step(damping) if len(x) else (x, 0.0)
        return found and Descent(found[0], at.duals, 0.0, found[1])

    def _take(self, at: Position[Own], proposal: _Proposal) -> tuple[Position[Own], float]:
        trial = self.form.move(at.trial, proposal.x, proposal.goal - proposal.toll)
        return Position(trial, proposal.duals, self._mu), self.form.merit(trial) + proposal.toll

    def _correct(
        self, at: Position[Own], damping: float, goal: float
    ) -> tuple[Position[Own], float]:
        found = self._step(at, self.form.linearize(at.trial), damping)
        if found is None:
            return at, math.inf
        x = at.trial.x + found.step
        return self._take(at, _Proposal(x, found.duals, found.cost, goal, damping))

    def _polish(self) -> None:
        """Step across the valley alone. The merit hardly shows that error; the multipliers do."""
        stiffest = float(self.form.linearize(self.at.trial).matrix.max(initial=0.0))
        for share in _ACROSS:
            before = self._merit_at(self.at)
            polished, merit = self._correct(self.at, share * stiffest + _FIRST_DAMPING, -math.inf)
            if merit <= before + ROUNDING * abs(before):
                self.at = polished

    def _merit_at(self, at: Position[Own]) -> float:
        x, toll = at.trial.x, 0.0
        if self._inequalities:
            toll = expand(self.barrier, self._mu, x, at.duals, np.empty(len(x)), np.empty(len(x)))
        return self.form.merit(at.trial) + toll

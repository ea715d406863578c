"""The interior-point loop: Levenberg-Marquardt on a merit whose barrier and penalty tighten."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, Generic, NamedTuple

import numpy as np

from tautnet.arrays import Array
from tautnet.optimize.levenberg import (
    ROUNDING,
    Iterate,
    NormalEquations,
    Outcome,
    levenberg_marquardt,
)
from tautnet.optimize.status import Status
from tautnet.trajectory.interior.barrier import Barrier, BarrierStep, descend, expand
from tautnet.trajectory.interior.formulation import Formulation, Own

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


@dataclass(slots=True)
class PrimalDual(Generic[Own]):
    """A point with the barrier's duals, the mu that it was found for, and its merit then."""

    primal: Own
    duals: Array
    mu: float
    merit: float

    @property
    def x(self) -> Array:
        """The unknowns."""
        return self.primal.x


class _Move(NamedTuple):
    """A step of x with the duals and the barrier's cost after it, and a merit to aim for."""

    x: Array
    duals: Array
    barrier_cost: float
    goal: float
    damping: float


class _MeritModel(NamedTuple):
    gradient: Array
    cost: float
    step: Callable[[float], tuple[_Move, float] | None]


class InteriorPoint(Generic[Own]):
    """A formulation with a barrier on its x. Without bounds or an L1 penalty the barrier is empty.

    Args:
        exact: Whether to use second derivatives near a solution.
        warm: Whether the start is near a solution.
    """

    def __init__(
        self,
        form: Formulation[Own],
        barrier: Barrier,
        start: Own,
        exact: bool = False,
        warm: bool = False,
    ) -> None:
        self.form, self.barrier, self._exact = form, barrier, exact
        self._inequalities = barrier.inequalities
        share = (_WARM_SHARE if warm else _COLD_SHARE) * max(abs(form.merit(start)), _NOTHING)
        rounding = _FIRST_ROUNDING * float(barrier.l1.max(initial=0.0)) or math.inf
        self._mu = min(share / max(self._inequalities, 1), rounding)
        self.at = self._priced(start, barrier.central_duals(start.x, self._mu))
        self._merit = self._progress = self._settling = math.inf

    def objective(self) -> float:
        """The objective at the current point's own states."""
        return self.at.primal.objective + float(self.barrier.l1 @ np.abs(self.at.x))

    def run(
        self,
        callback: Callable[[Iterate], Status | None] | None = None,
        *,
        ftol: float = 1e-10,
        damping: float = _FIRST_DAMPING,
        stop_at: float | None = None,
        **options: Any,
    ) -> Outcome:
        """Iterate, with the options of ``levenberg_marquardt``. Costs are the objective's.

        Args:
            stop_at: Below this objective, only the defects stand between a point and the goal.
        """
        tightened, objective = False, self.objective()

        def tighten(progress: float) -> bool:
            """Lower the barrier, and stiffen what holds up progress. Tells if either changed."""
            enough = max(ftol, ROUNDING) * objective + _NOTHING
            if stop_at is not None and objective < stop_at:
                progress = 0.0
            falls = self._mu * self._inequalities > enough
            if falls:
                self._mu *= _FALL
            return self.form.tighten(self.at.primal, progress, enough) or falls

        def accept(now: Iterate) -> Status | None:
            nonlocal tightened, objective
            self.at, self._progress = now.x, self._merit - now.cost
            self.form.damp(now.damping)
            objective = self.objective()
            tightened = tighten(max(self._progress, self._settling))
            return callback and callback(Iterate(now.iteration, now.x.x, objective, now.damping))

        def continues(damping: float) -> bool:
            nonlocal tightened
            changed, tightened = tightened or tighten(0.0), False
            if changed:
                self.form.damp(damping)
            elif self.form.corrections:
                self._polish()
            return changed

        self.form.damp(damping)
        outcome = levenberg_marquardt(
            self,
            self.at,
            ftol=ftol,
            gtol=-math.inf,  # at a zero gradient, the states and the barrier can still gain
            damping=damping,
            callback=accept,
            move=self._move,
            unknowns=attrgetter("x"),
            continues=continues,
            **options,
        )
        return replace(outcome, point=self.at, x=self.at.x, cost=self.objective())

    def cost(self, at: PrimalDual[Own]) -> float:
        """The merit of a point that was just reached."""
        return at.merit

    def linearize(self, at: PrimalDual[Own]) -> _MeritModel:
        """The model around a point, whose merit the latest tightening may have changed."""
        local, settling = self.form.model(at.primal)
        merit, models = self._priced(at.primal, at.duals).merit, [local]
        if self._exact and self._progress < _NEAR * abs(merit):
            models.insert(0, replace(local, matrix=self.form.hessian(at.primal, local.matrix)))
        self._merit, self._settling = merit, settling

        def step(damping: float) -> tuple[_Move, float] | None:
            """That of the first model that this damping makes convex."""
            self.form.damp(damping)
            for model in models:
                if found := self._step(at, model, damping):
                    predicted = found.decrease + settling
                    return _Move(*found[:3], merit - _GOOD_GAIN * predicted, damping), predicted
            return None

        return _MeritModel(local.gradient, merit, step)

    def _step(
        self, at: PrimalDual[Own], local: NormalEquations, damping: float
    ) -> BarrierStep | None:
        x = at.x
        if self._inequalities:
            return descend(
                self.barrier, self._mu, x, at.duals, local.matrix, local.gradient, damping
            )
        found = local.step(damping) if len(x) else (x, 0.0)
        return found and BarrierStep(found[0], at.duals, 0.0, found[1])

    def _move(self, at: PrimalDual[Own], move: _Move) -> PrimalDual[Own]:
        """Constraints on the states make narrow, curved valleys for the weights.

        So before a step is given up, further steps from its end may bring it back to the floor.
        """
        at = self._take(at, move)
        for _ in range(self.form.corrections):
            if not move.goal < at.merit < math.inf:
                break
            corrected = self._correct(at, move.damping, move.goal)
            if corrected is None or not corrected.merit < at.merit:
                break
            at = corrected
        return at

    def _take(self, at: PrimalDual[Own], move: _Move) -> PrimalDual[Own]:
        primal = self.form.move(at.primal, at.x + move.x, move.goal - move.barrier_cost)
        return PrimalDual(primal, move.duals, self._mu, self.form.merit(primal) + move.barrier_cost)

    def _correct(self, at: PrimalDual[Own], damping: float, goal: float) -> PrimalDual[Own] | None:
        found = self._step(at, self.form.model(at.primal)[0], damping)
        return found and self._take(at, _Move(*found[:3], goal, damping))

    def _polish(self) -> None:
        """Step across the valley alone. The merit hardly shows that error; the multipliers do."""
        self.form.damp(_FIRST_DAMPING)
        stiffest = float(self.form.model(self.at.primal)[0].matrix.max(initial=0.0))
        for share in _ACROSS:
            before = self._priced(self.at.primal, self.at.duals).merit
            polished = self._correct(self.at, share * stiffest + _FIRST_DAMPING, -math.inf)
            if polished and polished.merit <= before + ROUNDING * abs(before):
                self.at = polished

    def _priced(self, primal: Own, duals: Array) -> PrimalDual[Own]:
        x, merit = primal.x, self.form.merit(primal)
        if self._inequalities:
            merit += expand(self.barrier, self._mu, x, duals, np.empty(len(x)), np.empty(len(x)))
        return PrimalDual(primal, duals, self._mu, merit)

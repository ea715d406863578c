"""Levenberg-Marquardt, for any cost with a quadratic model.

At x a problem offers a quadratic model of its cost, with gradient g and curvature A:

    m(p) = cost + g'p + p'Ap/2

The step solves (A + damping D) p = -g for a positive diagonal D, and the model predicts the
decrease m(0) - m(p) = p'(damping D p - g)/2. The gain, actual over predicted decrease, sets the
next damping by Nielsen's rule. How A is stored and solved is the problem's own affair, and so may
be how a step moves a point.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.linalg import lapack

from tautnet.arrays import Array
from tautnet.optimize.status import (
    Reason,
    Status,
    interrupted,
    iteration_limit,
    not_finite,
    small_gradient,
)

MAX_RETRIES = 20  # the growth factor doubles each time, so the damping spans 60 decades
MIN_DAMPING = 1e-30  # above zero, so that multiplying can raise it again
ROUNDING = 1e-14  # a relative change this small is noise in a long sum


class LocalModel(Protocol):
    """A quadratic model of the cost around one point."""

    @property
    def gradient(self) -> Array:
        """The gradient of the cost."""

    @property
    def cost(self) -> float | None:
        """The cost here, if linearising changed the objective. None keeps the known cost."""

    def step(self, damping: float) -> tuple[Array, float] | None:
        """Return the step and its predicted decrease, or None if not positive definite."""


class CostFunction(Protocol):
    """What the loop minimises."""

    def cost(self, x: Array, /) -> float:
        """Return the cost. Infinity or NaN rejects the step."""

    def linearize(self, x: Array, /) -> LocalModel:
        """Model the cost around x, always the argument of the latest call to ``cost``."""


@dataclass(frozen=True)
class NormalEquations:
    """A dense model: Cholesky of ``matrix + damping * diag(scale)``, with a default scale of 1."""

    matrix: Array
    gradient: Array
    scale: Array | None = None
    cost: float | None = None

    def step(self, damping: float) -> tuple[Array, float] | None:
        """Return the step and its predicted decrease, or None if not positive definite."""
        shift = damping if self.scale is None else damping * self.scale
        factor = shifted_cholesky(self.matrix, shift)
        if factor is None:
            return None
        step = lapack.dpotrs(factor, -self.gradient, lower=True)[0]
        return step, 0.5 * float(step @ (shift * step - self.gradient))


def shifted_cholesky(matrix: Array, shift: Array | float) -> Array | None:
    """The lower factor of matrix + diag(shift), or None if that is not positive definite."""
    shifted = matrix.copy()
    shifted.ravel()[:: len(shifted) + 1] += shift
    # The transpose of a symmetric matrix is itself, in the order that LAPACK need not copy.
    factor, failed = lapack.dpotrf(shifted.T, lower=True, overwrite_a=True)
    return None if failed else factor


@dataclass(slots=True)
class Iterate:
    """The state after an accepted step. Iterations count from 1."""

    iteration: int
    x: Array
    cost: float
    damping: float


@dataclass(frozen=True)
class Outcome:
    """The last accepted point, and why the loop ended there."""

    x: Array
    cost: float
    status: Status
    iterations: int
    damping: float


def next_damping(damping: float, gain: float) -> float:
    """Nielsen's rule, after a step that achieved this share of its predicted decrease."""
    return max(damping * max(1 / 3, 1 - (2 * min(gain, 1.0) - 1) ** 3), MIN_DAMPING)


def levenberg_marquardt(
    problem: CostFunction,
    x0: Array,
    *,
    max_iter: int = 200,
    ftol: float = 1e-10,
    gtol: float = 0.0,
    xtol: float = 1e-12,
    damping: float = 1e-3,
    callback: Callable[[Iterate], Status | None] | None = None,
    move: Callable[[Array, Array], Array] = operator.add,
) -> Outcome:
    """Minimise a problem's cost from x0, which is left unchanged.

    Ctrl-C is not raised: it returns the last accepted point with the reason INTERRUPTED, for the
    caller to act on.

    Args:
        ftol: Converged once a step changes the cost by less than this fraction,
        gtol: or no gradient entry exceeds this,
        xtol: or a step changes the unknowns by less than this fraction.
        callback: Sees each accepted step, and may return a status to stop.
        move: Moves a point by a step of its model, which need not be a sum.
    """
    x = np.array(x0, dtype=np.float64)
    loop = _Loop(problem, Iterate(0, x, problem.cost(x), damping), ftol, gtol, xtol, move)
    status = None if math.isfinite(loop.at.cost) else not_finite("the cost at the starting point")
    try:
        while status is None:
            before = loop.at.iteration
            status = loop.advance() if before < max_iter else iteration_limit(max_iter)
            if callback is not None and loop.at.iteration > before:
                status = callback(loop.at) or status
    except KeyboardInterrupt:
        status = interrupted(loop.at.iteration)
    at = loop.at
    return Outcome(at.x, at.cost, status, at.iteration, at.damping)


@dataclass
class _Loop:
    problem: CostFunction
    at: Iterate
    ftol: float
    gtol: float
    xtol: float
    move: Callable[[Array, Array], Array]
    last_decrease: float = 0.0

    def advance(self) -> Status | None:
        """Take one step if there is one. Return a status if the loop should end."""
        at = self.at
        model = self.problem.linearize(at.x)
        if model.cost is not None:
            self.at = Iterate(at.iteration, at.x, model.cost, at.damping)
        largest = float(np.abs(model.gradient).max(initial=0.0))
        if not math.isfinite(largest):
            return Status(Reason.STALLED, "Stalled: the gradient is not finite at this point.")
        if largest <= self.gtol:
            return small_gradient(largest, self.gtol)
        return self._search(model)

    def _search(self, model: LocalModel) -> Status | None:
        """Raise the damping until a step lowers the cost."""
        at, damping, growth = self.at, self.at.damping, 2.0
        boldest = None
        for _ in range(MAX_RETRIES):
            proposal = model.step(damping)
            if proposal is not None and 0.0 < proposal[1] < math.inf:
                boldest = boldest or proposal
                step, predicted = proposal
                x = self.move(at.x, step)
                cost = self.problem.cost(x)
                if -math.inf < cost < at.cost:
                    damping = next_damping(damping, (at.cost - cost) / predicted)
                    self.at = Iterate(at.iteration + 1, x, cost, damping)
                    return self._settled(step, max(predicted, at.cost - cost))
                if predicted <= ROUNDING * abs(at.cost):
                    break
            damping = max(damping, MIN_DAMPING) * growth
            growth *= 2.0
        return (boldest and self._negligible(*boldest, floor=ROUNDING)) or Status(
            Reason.STALLED,
            f"Stalled: no step lowered the cost from {at.cost:.6g}, with damping up to "
            f"{damping:.2g}. The cost may be at the limit of its precision, or not smooth here.",
        )

    def _settled(self, step: Array, decrease: float) -> Status | None:
        # Steps that are small only because the damping is high grow as it falls.
        shrinking = decrease <= self.last_decrease
        self.last_decrease = decrease
        return self._negligible(step, decrease) if shrinking else None

    def _negligible(self, step: Array, decrease: float, floor: float = 0.0) -> Status | None:
        ftol, xtol = max(self.ftol, floor), max(self.xtol, floor)
        if decrease <= ftol * abs(self.at.cost):
            return Status(
                Reason.CONVERGED,
                f"Converged: a step changes the cost, {self.at.cost:.6g}, by {decrease:.2g}, "
                f"less than {ftol:.2g} of it.",
            )
        x = self.at.x
        if (length := math.sqrt(step @ step)) <= xtol * (xtol + math.sqrt(x @ x)):
            return Status(
                Reason.CONVERGED,
                f"Converged: the step, {length:.2g}, is less than {xtol:.2g} of the unknowns.",
            )
        return None

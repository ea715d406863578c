"""The one driver of every quasi-Newton method: a rule says which way, a line search how far.

At most six vectors of the problem's size are alive at once, beside what the rule keeps. In the
search they are x, g, d, the trial point and its gradient, which leaves one for the objective. In
the update they are x, g, s, y, the new d and one temporary.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tautnet.arrays import Array
from tautnet.optimize.line_search import LINE_SEARCHES, Conditions, search
from tautnet.optimize.status import (
    Reason,
    Status,
    interrupted,
    iteration_limit,
    not_finite,
    small_gradient,
)
from tautnet.optimize.updates import Rule, SecantPair

# Returns the cost and its gradient. An infinite or NaN cost shortens the step.
Objective = Callable[[Array], tuple[float, Array]]

LEAST_CURVATURE = 1e-10  # y's below this share of |s'g| is rounding, and would spoil the update
_NO_VECTOR = np.empty(0)


class HistoryRow(NamedTuple):
    """One row of the history. The last two are the ratios that a "convex algorithm" bounds."""

    iteration: int
    evaluations: int
    cost: float
    gradient: float  # the largest entry in size
    step_length: float = math.nan
    secant_ratio: float = math.nan  # |y| / |s|, to stay above some m > 0
    curvature_ratio: float = math.nan  # y'y / y's, to stay below some M


@dataclass(frozen=True)
class Descent:
    """The last accepted point, why the driver ended there, and the way to it from row 0."""

    x: Array
    cost: float
    gradient: Array
    status: Status
    iterations: int
    evaluations: int
    history: list[HistoryRow]


def quasi_newton(
    objective: Objective,
    x0: Array,
    rule: Rule,
    *,
    max_iter: int = 1000,
    gtol: float = 1e-6,
    stop_at: float = -math.inf,
    conditions: Conditions = LINE_SEARCHES["wolfe"],
    callback: Callable[[Array, HistoryRow], Status | None] | None = None,
) -> Descent:
    """Minimise from x0, which is left unchanged, with a rule from ``updates.make_rule``.

    The callback sees each accepted point and may return a status to stop. Ctrl-C is not raised:
    it returns the last accepted point with the reason INTERRUPTED, for the caller to act on.
    """
    run = _Driver(objective, x0, rule, conditions)
    status = None
    try:
        while status is None:
            status = _ending(run.history[-1], max_iter, gtol, stop_at) or run.advance()
            if status is None and callback is not None:
                status = callback(run.x, run.history[-1])
    except KeyboardInterrupt:
        status = interrupted(run.history[-1].iteration)
    iterations = len(run.history) - 1
    return Descent(run.x, run.cost, run.g, status, iterations, run.evaluations, run.history)


def _ending(now: HistoryRow, max_iter: int, gtol: float, stop_at: float) -> Status | None:
    if not math.isfinite(now.cost + now.gradient):
        return not_finite("the cost or its gradient at the starting point")
    if now.cost < stop_at:
        message = f"Reached the target: the cost, {now.cost:.6g}, is below {stop_at:.6g}."
        return Status(Reason.TARGET_REACHED, message)
    if now.gradient <= gtol:
        return small_gradient(now.gradient, gtol)
    return iteration_limit(max_iter) if now.iteration >= max_iter else None


class _Driver:
    def __init__(self, objective: Objective, x0: Array, rule: Rule, conditions: Conditions):
        self.objective, self.rule, self.conditions = objective, rule, conditions
        self.x = np.array(x0, dtype=np.float64)
        cost, gradient = objective(self.x.copy())
        self.cost, self.g, self.evaluations = float(cost), np.array(gradient, dtype=np.float64), 1
        self.trial_cost, self.trial_g = self.cost, _NO_VECTOR
        self.history = [HistoryRow(0, 1, self.cost, _largest(self.g))]
        self.d, self.fresh = -self.g, True

    def advance(self) -> Status | None:
        """Take one step. If the rule's direction yields none, try steepest descent."""
        length = self._search()
        if length is None and not self.fresh:
            self._restart()
            length = self._search()
        if length is None:
            return Status(
                Reason.STALLED,
                f"Stalled at a cost of {self.cost:.6g}: no acceptable step along the gradient, "
                f"whose largest entry is {self.history[-1].gradient:.2g}. The cost may be at the "
                "limit of its precision, not smooth, unbounded below, or its gradient wrong.",
            )
        self._accept(length)
        return None

    def _restart(self) -> None:
        self.d, self.fresh = -self.g, True

    def _search(self) -> float | None:
        self.slope = float(self.g.dot(self.d))
        if not -math.inf < self.slope < 0:
            return None
        if self.fresh:
            self.rule.restart(self.g)
        first = min(1.0, 1.0 / math.sqrt(-self.slope)) if self.fresh else 1.0
        return search(self._along, self.cost, self.slope, first, self.conditions)

    def _point(self, length: float) -> Array:
        point = length * self.d
        point += self.x
        return point

    def _along(self, length: float) -> tuple[float, float]:
        self.trial_g = _NO_VECTOR
        # The objective may keep or change its argument, and may reuse the array it returns.
        cost, gradient = self.objective(self._point(length))
        self.trial_cost, self.trial_g = float(cost), np.array(gradient, dtype=np.float64)
        self.evaluations += 1
        if not math.isfinite(self.trial_cost):
            return math.nan, math.nan
        return self.trial_cost, float(self.trial_g.dot(self.d))

    def _accept(self, length: float) -> None:
        y = self.g
        self.x, self.cost, self.g = self._point(length), self.trial_cost, self.trial_g
        np.subtract(self.g, y, out=y)
        s = np.multiply(self.d, length, out=self.d)
        ys, yy, ss = float(y.dot(s)), float(y.dot(y)), float(s.dot(s))
        p = yy / ys if ys > 0 else math.inf
        row = (len(self.history), self.evaluations, self.cost, _largest(self.g), length)
        self.history.append(HistoryRow(*row, math.sqrt(yy / ss) if ss else math.inf, p))
        if ys > LEAST_CURVATURE * length * -self.slope and ss > 0 and 0 < p < math.inf:
            self.d, self.fresh = self.rule.direction(SecantPair(length, s, y, self.g, ys, p)), False
        else:
            self._restart()


def _largest(vector: Array) -> float:
    return float(np.abs(vector).max())

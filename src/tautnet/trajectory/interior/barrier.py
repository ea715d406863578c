"""Bounds and the L1 penalty as primal-dual barriers, which add only diagonals to a Newton step.

A bound with slack s costs ``-mu log s``, and has a dual z with ``s z = mu`` on the central path.

The penalty ``l1 |x|`` is split as ``l1 (p + q)`` with ``x = p - q`` and a barrier on p and q. For
a given x, the best split has ``p + q = t = e + sqrt(e^2 + x^2)`` with ``e = mu / l1``, so only x
is stored. The split's duals are ``l1 (1 - y)`` and ``l1 (1 + y)``, for one y between -1 and 1.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tautnet.arrays import Array
from tautnet.compiled import kernel
from tautnet.compiled.dense import assign, dot, solve_definite
from tautnet.compiled.lanes import short_loops
from tautnet.trajectory.problem import Problem

_LOWER, _UPPER, _SPLIT = range(3)

# The share of the way to a boundary that one step may go.
_REACH = 0.995
# How far inside its bounds a start is put: a barrier cannot soon leave a point on the edge.
_MARGIN = 1e-2
# An entry is in the L1 kink if it is small and within this many times e of zero, which it is while
# its y stays a thousandth short of 1.
_KINK = 1e3
_SMALL = 1e-2
# Newton steps on a quadratic model. They cost little beside one sweep over time.
_INNER_ITERATIONS = 30
# They end once this share of the decrease that the latest one promised is real.
_KEPT = 0.9


class Barrier(NamedTuple):
    """The limits and L1 factors of a vector. Its duals are (3, len(x)): lower, upper and y."""

    lower: Array
    upper: Array
    l1: Array

    @classmethod
    def on_weights(cls, problem: Problem, more: int = 0) -> "Barrier":
        """For the trained weights, followed by ``more`` unconstrained entries."""
        free, limits = problem.trained, (*problem.weight_bounds, problem.l1)
        rows = np.empty((3, len(free) + more))
        for row, limit, rest in zip(rows, limits, (-np.inf, np.inf, 0.0), strict=True):
            row[: len(free)], row[len(free) :] = limit, rest
        return cls(*rows.compress(np.concatenate([free, np.ones(more, bool)]), axis=1))

    @property
    def inequalities(self) -> int:
        """Their number. Times mu, it bounds what the barrier costs the objective."""
        return int(np.isfinite(self[:2]).sum() + 2 * np.count_nonzero(self.l1))

    def inside(self, x: Array, warm: bool) -> Array:
        """The nearest point that is strictly within the bounds; only just, for a warm start."""
        margin = np.minimum(self.upper - self.lower, 1.0) * (_MARGIN**4 if warm else _MARGIN)
        return np.asarray(np.clip(x, self.lower + margin, self.upper - margin))

    def central_duals(self, x: Array, mu: float) -> Array:
        """The duals that complement x."""
        tilt = self.l1 * x / (mu + np.hypot(mu, self.l1 * x))
        return np.array([mu / (x - self.lower), mu / (self.upper - x), _REACH * tilt])

    def multipliers(self, duals: Array) -> Array:
        """Of the bounds: positive at an upper one and negative at a lower."""
        return np.asarray(duals[_UPPER] - duals[_LOWER])

    def removed(self, x: Array, mu: float) -> NDArray[np.bool_]:
        """Which entries only the barrier keeps from zero."""
        held = (self.l1 > 0) & (self.l1 * np.abs(x) < _KINK * mu) & (np.abs(x) < _SMALL)
        return np.asarray(held & (self.lower <= 0) & (self.upper >= 0))

    def residual(self, x: Array, duals: Array, gradient: Array) -> float:
        """The largest entry of the Lagrangian's least subgradient, from the smooth part's."""
        slope = gradient + self.multipliers(duals) + self.l1 * np.sign(x)
        return float((np.abs(slope) - self.l1 * (x == 0)).max(initial=0.0))


@kernel
def expand(
    barrier: Barrier, mu: float, x: Array, duals: Array, gradient: Array, curvature: Array
) -> float:
    """The barrier's cost at x. Fills its gradient and its primal-dual curvature."""
    short_loops()
    lower, upper, l1 = barrier
    cost = 0.0
    for i in range(len(x)):
        gradient[i] = curvature[i] = 0.0
        for side in range(2):
            slack = upper[i] - x[i] if side else x[i] - lower[i]
            if slack != math.inf:
                cost -= mu * math.log(slack) if slack > 0.0 else -math.inf
                gradient[i] += (2 * side - 1) * mu / slack
                curvature[i] += duals[side, i] / slack
        if l1[i] > 0.0:
            e, y = mu / l1[i], duals[_SPLIT, i]
            t = e + math.sqrt(e * e + x[i] * x[i])
            cost += l1[i] * (t - 2 * e) - mu * math.log(t / (2 * e))
            gradient[i] += l1[i] * x[i] / t
            curvature[i] += l1[i] * (1.0 - y * y) / (t + x[i] * y)
    return cost


@kernel
def advance(barrier: Barrier, mu: float, x: Array, step: Array, duals: Array) -> float:
    """Move the duals along with a Newton step, and return the share of it that x may take."""
    short_loops()
    lower, upper, l1 = barrier
    share = 1.0
    for i in range(len(x)):
        for side in range(2):
            slack = upper[i] - x[i] if side else x[i] - lower[i]
            if slack != math.inf:
                nearer, dual = (2 * side - 1) * step[i], duals[side, i]
                duals[side, i] = max((mu + dual * nearer) / slack, (1.0 - _REACH) * dual)
                if share * nearer > _REACH * slack:
                    share = _REACH * slack / nearer
        if l1[i] > 0.0:
            e, y = mu / l1[i], duals[_SPLIT, i]
            t = e + math.sqrt(e * e + x[i] * x[i])
            wanted = x[i] / t + (1.0 - y * y) / (t + x[i] * y) * step[i]
            duals[_SPLIT, i] = min(max(wanted, y - _REACH * (1.0 + y)), y + _REACH * (1.0 - y))
    return share


@kernel
def descend(
    barrier: Barrier,
    mu: float,
    x: Array,
    duals: Array,
    matrix: Array,
    gradient: Array,
    damping: float,
    step: Array,
) -> tuple[float, float]:
    """Roughly minimise ``g'd + d'(H + damping)d/2`` plus the barrier at x + d, by Newton steps.

    Fills ``step`` and moves the duals. Returns the barrier's cost after the step and the undamped
    model's decrease, or NaNs if H with the barrier's curvature is not positive definite.
    """
    short_loops()
    n = len(x)
    pull, curvature, newton, system = np.empty(n), np.empty(n), np.empty(n), np.empty((n, n))
    at, slope, change = np.empty(n), np.empty(n), 0.0
    for i in range(n):
        step[i], at[i], slope[i] = 0.0, x[i], gradient[i]
    before = cost = expand(barrier, mu, x, duals, pull, curvature)
    for _ in range(_INNER_ITERATIONS):
        assign(system, matrix)
        for i in range(n):
            system[i, i] += curvature[i] + damping
            newton[i] = -slope[i] - pull[i]
        if n and not solve_definite(system, newton):
            return math.nan, math.nan
        promised = change + 0.5 * (dot(newton, slope) + dot(newton, pull))
        share = advance(barrier, mu, at, newton, duals)
        for i in range(n):
            step[i] += share * newton[i]
        for i in range(n):
            at[i] = x[i] + step[i]
            slope[i] = gradient[i] + dot(matrix[i], step) + damping * step[i]
        cost = expand(barrier, mu, at, duals, pull, curvature)
        change = 0.5 * (dot(step, gradient) + dot(step, slope)) + cost - before
        if change <= _KEPT * promised:
            break
    return cost, 0.5 * damping * dot(step, step) - change

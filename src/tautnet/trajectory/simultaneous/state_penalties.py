"""What holds the simultaneous formulation's states besides the scheme: bounds, and an anchor.

With a trained read-out, hidden states can shrink and take their defects with them, which undoes
the penalty. The anchor charges for the distance from the states to the nearest sequence with unit
covariance. Its weight is in proportion to the penalty, so it outweighs what shrinking could gain,
and vanishes with the defects.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from tautnet.arrays import Array
from tautnet.trajectory.interior.barrier import Barrier, advance, expand
from tautnet.trajectory.problem import Problem

# Shrinking to a share s gains up to 2 (1 - s) penalties and costs this many times (1 - s)^2, so
# the states stay within about a tenth of their scale.
_ANCHOR_WEIGHT = 10.0
# Grid points that the anchor holds: enough for a covariance. The scheme ties the rest to them.
_ANCHORED = 128
# A barrier must repel even when the guess fits exactly.
_LEAST_COST = 1e-6


class StateIterate(NamedTuple):
    """All segments' states (points, n), their bounds' duals, and the anchored ones' deviation."""

    states: Array
    duals: Array
    deviation: Array


class StatePenalties:
    """What the bounds and the anchor cost."""

    def __init__(self, problem: Problem, spans: list[slice]) -> None:
        network = problem.network
        self._shape = (spans[-1].stop, network.states)
        self._anchored = slice(None, None, max(self._shape[0] // _ANCHORED, 1))
        count = len(range(self._shape[0])[self._anchored])
        self._averaging = np.full(count, 1 / count)
        scalable = problem.trained[network.rate.size :].any() and count > network.states
        self._anchor_per_penalty = _ANCHOR_WEIGHT / count if scalable else 0.0
        self._barrier, self._inequalities = None, 0
        self._anchor = self._mu = 0.0
        self._none = np.empty((0, network.states))
        if problem.bounds_states:
            lower, upper = (np.full(self._shape, limit, float) for limit in problem.state_bounds)
            given = [] if problem.free_start else [span.start for span in spans]
            lower[given], upper[given] = -np.inf, np.inf
            self._barrier = Barrier(lower.ravel(), upper.ravel(), np.zeros(lower.size))
            self._inequalities = self._barrier.inequalities

    @property
    def active(self) -> bool:
        """Whether there are bounds or an anchor."""
        return self._barrier is not None or self._anchor_per_penalty > 0

    def admit(self, states: Array, warm: bool) -> Array:
        """A guess's states, put inside the bounds."""
        if self._barrier is not None:
            states = self._barrier.inside(states.ravel(), warm).reshape(self._shape)
        return states

    def begin(self, states: Array, cost: float) -> StateIterate:
        """Scale the penalties to this cost, and give the states their first duals."""
        self._anchor = self._anchor_per_penalty * cost
        if self._barrier is None:
            return self.hold(states, self._none)
        self._mu = max(cost, _LEAST_COST) / max(self._inequalities, 1)
        return self.hold(states, self._barrier.central_duals(states.ravel(), self._mu))

    def tighten(self, penalty: float, worth: float, factor: float) -> bool:
        """Follow the penalty, and lower the barrier if it costs more than ``worth``."""
        self._anchor = self._anchor_per_penalty * penalty
        falls = self._mu * self._inequalities > worth
        if falls:
            self._mu /= factor
        return falls

    def hold(self, states: Array, duals: Array) -> StateIterate:
        """The states with their deviation from the nearest of unit covariance, a polar factor."""
        if not self._anchor_per_penalty:
            return StateIterate(states, duals, self._none)
        anchored = states[self._anchored]
        deviation = anchored - self._averaging @ anchored
        if math.isfinite(np.vdot(deviation, deviation)):
            left, _, right, _ = lapack.dgesvd(deviation, full_matrices=False)
            deviation -= left @ (math.sqrt(len(deviation)) * right)
        return StateIterate(states, duals, deviation)

    def cost(self, at: StateIterate) -> float:
        """The penalties' part of the merit."""
        cost = 0.0 if self._barrier is None else self._expand(self._barrier, at)[0]
        if self._anchor:
            cost += self._anchor * float(np.vdot(at.deviation, at.deviation))
        return cost

    def squares(self, at: StateIterate) -> tuple[Array, Array]:
        """The cost of a move d as ``stiffness (d + offset)^2``, up to a constant."""
        if self._barrier is None and not self._anchor:
            return self._none, self._none
        if self._barrier is None:
            stiffness, offset = np.zeros(self._shape), np.zeros(self._shape)
        else:
            _, gradient, curvature = self._expand(self._barrier, at)
            stiffness, offset = curvature / 2, gradient / np.where(curvature > 0, curvature, 1.0)
        if self._anchor:
            rows = self._anchored
            stiffness[rows] += self._anchor
            offset[rows] += self._anchor / stiffness[rows] * (at.deviation - offset[rows])
        return stiffness, offset

    def shorten(self, at: StateIterate, moves: Array) -> tuple[float, Array]:
        """The share of a Newton step that stays inside the bounds, and the duals after it."""
        if self._barrier is None:
            return 1.0, at.duals
        duals = at.duals.copy()
        return advance(self._barrier, self._mu, at.states.ravel(), moves.ravel(), duals), duals

    def multipliers(self, duals: Array) -> Array:
        """Of the bounds, (points, n)."""
        if self._barrier is None:
            return np.zeros(self._shape)
        return self._barrier.multipliers(duals).reshape(self._shape)

    def _expand(self, barrier: Barrier, at: StateIterate) -> tuple[float, Array, Array]:
        gradient, curvature, x = (
            np.empty(self._shape),
            np.empty(self._shape),
            at.states.ravel(),
        )
        cost = expand(barrier, self._mu, x, at.duals, gradient.ravel(), curvature.ravel())
        return cost, gradient, curvature

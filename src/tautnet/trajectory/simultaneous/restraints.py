"""What holds the simultaneous formulation's states besides the scheme: bounds, and an anchor.

With a trained read-out, hidden states can shrink and take their defects with them, which undoes
the penalty. The anchor charges for the distance from the states to the nearest sequence with unit
covariance. It grips in proportion to the penalty, so it outweighs what shrinking could gain, and
vanishes with the defects.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from tautnet.arrays import Array
from tautnet.trajectory.problem import Problem
from tautnet.trajectory.simultaneous.barrier import Barrier, advance, expand

# Shrinking to a share s gains up to 2 (1 - s) penalties and costs this many times (1 - s)^2, so
# the states stay within about a tenth of their scale.
_GRIP = 10.0
# Grid points that the anchor holds: enough for a covariance. The scheme ties the rest to them.
_ANCHORED = 128
# A barrier must repel even when the guess fits exactly.
_LEAST_COST = 1e-6


class Held(NamedTuple):
    """All segments' states (points, n), their bounds' duals, and the anchored ones' excess."""

    states: Array
    duals: Array
    strain: Array


class Restraints:
    """What the bounds and the anchor cost."""

    def __init__(self, problem: Problem, spans: list[slice]) -> None:
        network = problem.network
        self._shape = (spans[-1].stop, network.states)
        self._firsts = [span.start for span in spans]
        self._repeats = [span.stop - 1 for span in spans if problem.periodic]
        self._anchored = slice(None, None, max(self._shape[0] // _ANCHORED, 1))
        count = len(range(self._shape[0])[self._anchored])
        self._averaging = np.full(count, 1 / count)
        scalable = problem.trained[network.rate.size :].any() and count > network.states
        self._grip_per_penalty = _GRIP / count if scalable else 0.0
        self._barrier, self._inequalities = None, 0
        self._grip = self._mu = 0.0
        self._none = np.empty((0, network.states))
        if problem.bounds_states:
            lower, upper = (np.full(self._shape, limit, float) for limit in problem.state_bounds)
            given = self._repeats + ([] if problem.free_start else self._firsts)
            lower[given], upper[given] = -np.inf, np.inf
            self._barrier = Barrier(lower.ravel(), upper.ravel(), np.zeros(lower.size))
            self._inequalities = self._barrier.inequalities

    def admit(self, states: Array, warm: bool) -> Array:
        """A guess's states, which may be overwritten, made periodic and put inside the bounds."""
        if self._barrier is not None:
            states = self._barrier.inside(states.ravel(), warm).reshape(self._shape)
        if self._repeats:
            states[self._repeats] = states[self._firsts]
        return states

    def begin(self, states: Array, cost: float) -> Array:
        """Scale the restraints to this cost, and return the first duals."""
        self._grip = self._grip_per_penalty * cost
        if self._barrier is None:
            return self._none
        self._mu = max(cost, _LEAST_COST) / max(self._inequalities, 1)
        return self._barrier.central_duals(states.ravel(), self._mu)

    def tighten(self, penalty: float, worth: float, factor: float) -> bool:
        """Follow the penalty, and lower the barrier if it costs more than ``worth``."""
        self._grip = self._grip_per_penalty * penalty
        falls = self._mu * self._inequalities > worth
        if falls:
            self._mu /= factor
        return falls

    def hold(self, states: Array, duals: Array) -> Held:
        """The states with their strain. The nearest of unit covariance are their polar factor."""
        if not self._grip_per_penalty:
            return Held(states, duals, self._none)
        anchored = states[self._anchored]
        strain = anchored - self._averaging @ anchored
        if math.isfinite(np.vdot(strain, strain)):
            left, _, right, _ = lapack.dgesvd(strain, full_matrices=False)
            strain -= left @ (math.sqrt(len(strain)) * right)
        return Held(states, duals, strain)

    def cost(self, held: Held) -> float:
        """The restraints' part of the merit."""
        cost = 0.0 if self._barrier is None else self._expand(self._barrier, held)[0]
        if self._grip:
            cost += self._grip * float(np.vdot(held.strain, held.strain))
        return cost

    def squares(self, held: Held) -> tuple[Array, Array]:
        """The cost of a move d as ``stiffness (d + offset)^2``, up to a constant."""
        if self._barrier is None and not self._grip:
            return self._none, self._none
        if self._barrier is None:
            stiffness, offset = np.zeros(self._shape), np.zeros(self._shape)
        else:
            _, gradient, curvature = self._expand(self._barrier, held)
            stiffness, offset = curvature / 2, gradient / np.where(curvature > 0, curvature, 1.0)
        if self._grip:
            rows = self._anchored
            stiffness[rows] += self._grip
            offset[rows] += self._grip / stiffness[rows] * (held.strain - offset[rows])
        return stiffness, offset

    def shorten(self, held: Held, moves: Array) -> tuple[float, Array]:
        """The share of a Newton step that stays inside the bounds, and the duals after it."""
        if self._barrier is None:
            return 1.0, held.duals
        duals = held.duals.copy()
        return advance(self._barrier, self._mu, held.states.ravel(), moves.ravel(), duals), duals

    def multipliers(self, duals: Array) -> Array:
        """Of the bounds, (points, n)."""
        if self._barrier is None:
            return np.zeros(self._shape)
        return self._barrier.multipliers(duals).reshape(self._shape)

    def _expand(self, barrier: Barrier, held: Held) -> tuple[float, Array, Array]:
        gradient, curvature, x = np.empty(self._shape), np.empty(self._shape), held.states.ravel()
        cost = expand(barrier, self._mu, x, held.duals, gradient.ravel(), curvature.ravel())
        return cost, gradient, curvature

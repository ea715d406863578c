"""What the interior-point loop asks of a formulation."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from tautnet.arrays import Array
from tautnet.trajectory.interior.barrier import Barrier
from tautnet.trajectory.problem import Point

# Balances a central difference's truncation error against rounding.
_DIFFERENCE = 1e-5


class Primal(NamedTuple):
    """The unknowns x, which begin with the free weights, and the states with their defects c."""

    x: Array
    states: Array  # (points, n): all segments
    objective: float  # without the L1 term, which is the barrier's
    roughness: float = 0.0  # sum |c|^2 / h, which the merit divides by the defects' variance
    feasibility: float = 0.0  # the root mean square of c
    violation: float = 0.0  # the largest c
    more: Any = 0.0  # the formulation's own


class Formulation(ABC):
    """A smooth merit function of x. The defaults are those of one that leaves no defects.

    Attributes:
        spans: Each segment's rows of the states.
        variance: A step of length h with defect c first costs ``|c|^2 / (h variance)``, from a
            cold start. Infinite if there are no defects.
    """

    barrier: Barrier
    spans: list[slice]
    variance: float = np.inf

    @abstractmethod
    def evaluate(self, x: Array, states: Array, more: Any) -> Primal:
        """The point at x, with these states if they are unknowns."""

    @abstractmethod
    def model(self, at: Primal, variance: float) -> tuple[Array, Array, float]:
        """The merit's Gauss-Newton matrix and gradient, and what the states alone would gain."""

    @abstractmethod
    def gradient_near(self, at: Primal, x: Array, variance: float) -> Array:
        """The merit's gradient at an x that is the point's, or very near it."""

    @abstractmethod
    def point(self, x: Array, states: Array) -> Point:
        """The weights and the initial states."""

    @abstractmethod
    def replayed(self, at: Primal) -> float:
        """The whole objective of a free run."""

    def settle(self, x: Array, at: Primal, variance: float) -> tuple[Array, Any]:
        """A Newton step of the point's states at x, and ``more`` for ``evaluate``."""
        return np.zeros(at.states.shape), at.more

    def charge(self, at: Primal) -> float:
        """The merit's terms other than the objective and the defects."""
        return 0.0

    def damp(self, damping: float) -> None:  # noqa: B027
        """Damp any unknowns that are as free as x, yet not part of it."""

    def tighten(self, at: Primal, worth: float, variance: float, stiffened: bool) -> bool:
        """Tighten the terms of ``charge`` that cost more than ``worth``. Tells if any changed."""
        return False

    def multipliers(self, at: Primal, variance: float) -> tuple[Array, Array]:
        """Those of the defect that leaves each state, and of each state's bounds."""
        return np.zeros(at.states.shape), np.zeros(at.states.shape)

    def boxed(self) -> tuple[Any, int] | None:
        """Any form for the compiled loop, and its iterations between looks at the clock."""
        return None

    def hessian(self, at: Primal, gauss_newton: Array, variance: float) -> Array:
        """The merit's Hessian by x, from central differences of its exact gradient.

        They are taken along the Gauss-Newton matrix's axes, shorter along the stiffer. An entry
        that two axes share comes from the softer one's difference, which rounding disturbs less.
        """
        if not np.isfinite(gauss_newton).all() or not len(at.x):
            return gauss_newton
        curvatures, axes = np.linalg.eigh(gauss_newton)
        lengths = _DIFFERENCE / np.sqrt(1 + np.abs(curvatures))
        changes = [
            np.subtract(*(self.gradient_near(at, x, variance) for x in (at.x + move, at.x - move)))
            for move in (axes * lengths).T
        ]
        rotated = np.array(changes) @ axes / (2 * lengths[:, None])
        return np.asarray(axes @ (np.triu(rotated) + np.triu(rotated, 1).T) @ axes.T)

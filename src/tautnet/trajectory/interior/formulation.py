"""What the interior-point loop asks of a formulation."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from tautnet.arrays import Array
from tautnet.optimize.levenberg import NormalEquations
from tautnet.trajectory.problem import Point

# Balances a central difference's truncation error against rounding.
_DIFFERENCE = 1e-5


@dataclass(slots=True)
class Primal:
    """The unknowns x, which begin with the free weights, and what follows from them.

    Attributes:
        objective: Without the L1 term, which is the barrier's.
        feasibility: The root mean square of the defects.
        violation: The largest defect.
    """

    x: Array
    weights: Array
    states: Sequence[Array]
    objective: float
    feasibility: float
    violation: float

    @property
    def point(self) -> Point:
        """The weights and the initial states."""
        return Point(self.weights, np.array([states[0] for states in self.states]))


Own = TypeVar("Own", bound=Primal)


class Formulation(ABC, Generic[Own]):
    """A smooth merit function of x, which tends to the objective as it is tightened.

    The defaults are those of a formulation that leaves no defects.
    """

    corrections = 0  # how many further steps may rescue one that fails

    @abstractmethod
    def model(self, at: Own) -> tuple[NormalEquations, float]:
        """The Gauss-Newton model, and what the states alone would gain with x held."""

    @abstractmethod
    def move(self, at: Own, x: Array, goal: float) -> Own:
        """Go from a point to x. Work on the states may end once the merit is below ``goal``."""

    @abstractmethod
    def gradient_near(self, at: Own, x: Array) -> Array:
        """The merit's gradient at an x that is the point's, or very near it."""

    def merit(self, at: Own) -> float:
        """The objective with what the formulation charges for its constraints."""
        return at.objective

    def damp(self, damping: float) -> None:
        """Damp any unknowns that are as free as x, yet not part of it."""

    def tighten(self, at: Own, progress: float, enough: float) -> bool:
        """Stiffen each constraint that costs more than ``enough`` and holds up ``progress``.

        Returns whether any was stiffened.
        """
        return False

    def multipliers(self, at: Own) -> tuple[list[Array], list[Array]]:
        """For each segment, those of its defects and those of its states' bounds."""
        zeros = [np.zeros(states.shape) for states in at.states]
        return [part[1:] for part in zeros], zeros

    def hessian(self, at: Own, gauss_newton: Array) -> Array:
        """The merit's Hessian by x, from central differences of its exact gradient.

        They are taken along the Gauss-Newton matrix's axes, shorter along the stiffer. An entry
        that two axes share comes from the softer one's difference, which rounding disturbs less.
        """
        if not np.isfinite(gauss_newton).all() or not len(at.x):
            return gauss_newton
        curvatures, axes = np.linalg.eigh(gauss_newton)
        lengths = _DIFFERENCE / np.sqrt(1 + np.abs(curvatures))
        changes = [
            self.gradient_near(at, at.x + move) - self.gradient_near(at, at.x - move)
            for move in (axes * lengths).T
        ]
        rotated = np.array(changes) @ axes / (2 * lengths[:, None])
        return np.asarray(axes @ (np.triu(rotated) + np.triu(rotated, 1).T) @ axes.T)

"""What the interior-point loop asks of a formulation, and the nested one's answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from tautnet.arrays import Array
from tautnet.errors import InputError
from tautnet.trajectory.nested.shooting import Nested
from tautnet.trajectory.problem import Point, Problem
from tautnet.trajectory.solution import Guess, Settings

# Balances a central difference's truncation error against rounding.
_DIFFERENCE = 1e-5


@dataclass(frozen=True)
class Trial:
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
        return Guess(self.weights, self.states).point


class Quadratic(NamedTuple):
    """The merit after a step d is about ``merit - settling + gradient'd + d' matrix d / 2``."""

    matrix: Array
    gradient: Array
    settling: float = 0.0


Own = TypeVar("Own", bound=Trial)


class Formulation(Protocol[Own]):
    """A smooth merit function of x, which tends to the objective as it is tightened."""

    start: Own
    corrections: int  # how many further steps may rescue one that fails

    @property
    def tight(self) -> bool:
        """Whether a stable network's free run would by now follow the states."""

    def damp(self, damping: float) -> None:
        """Damp any unknowns that are as free as x, yet not part of it."""

    def penalty(self, trial: Own) -> float:
        """What the defects cost."""

    def merit(self, trial: Own) -> float:
        """The objective with what the formulation charges for its constraints."""

    def linearize(self, trial: Own) -> Quadratic:
        """The gradient and the Gauss-Newton matrix."""

    def gradient(self, trial: Own, x: Array) -> Array:
        """The gradient at an x very near the trial's."""

    def move(self, trial: Own, x: Array, goal: float) -> Own:
        """Go from a trial to x. Work on the states may end once the merit is below ``goal``."""

    def tighten(self, trial: Own, progress: float, enough: float) -> bool:
        """Stiffen each constraint that costs more than ``enough`` and holds up ``progress``.

        Returns whether any was stiffened.
        """

    def multipliers(self, trial: Own) -> tuple[list[Array], list[Array]]:
        """For each segment, those of its defects and those of its states' bounds."""


def exact_hessian(form: Formulation[Own], trial: Own, gauss_newton: Array) -> Array:
    """The merit's Hessian by x, from central differences of its exact gradient.

    They are taken along the Gauss-Newton matrix's axes, shorter along the stiffer. An entry that
    two axes share comes from the softer one's difference, which rounding disturbs less.
    """
    if not np.isfinite(gauss_newton).all() or not len(trial.x):
        return gauss_newton
    curvatures, axes = np.linalg.eigh(gauss_newton)
    lengths = _DIFFERENCE / np.sqrt(1 + np.abs(curvatures))
    changes = [
        form.gradient(trial, trial.x + move) - form.gradient(trial, trial.x - move)
        for move in (axes * lengths).T
    ]
    rotated = np.array(changes) @ axes / (2 * lengths[:, None])
    return np.asarray(axes @ (np.triu(rotated) + np.triu(rotated, 1).T) @ axes.T)


class FreeRun:
    """The nested formulation, whose states leave no defects."""

    tight = True
    corrections = 0

    def __init__(self, problem: Problem, guess: Guess, settings: Settings) -> None:
        if problem.constrains_states or not problem.scheme.explicit:
            raise InputError(
                "bounds on states, periodicity and collocation need the simultaneous formulation"
            )
        self._nested = Nested(replace(problem, l1=0.0), guess.point, settings.jobs)
        self.start = self._trial(self._nested.x0)

    def _trial(self, x: Array) -> Trial:
        run = self._nested.replay(x)
        return Trial(x, self._nested.point(x).weights, run.states, run.objective, 0.0, 0.0)

    def damp(self, damping: float) -> None:
        pass

    def penalty(self, trial: Trial) -> float:
        return 0.0

    def merit(self, trial: Trial) -> float:
        return trial.objective

    def linearize(self, trial: Trial) -> Quadratic:
        local = self._nested.linearize(trial.x)
        return Quadratic(local.matrix, local.gradient)

    def gradient(self, trial: Trial, x: Array) -> Array:
        return self._nested.gradient(x)

    def move(self, trial: Trial, x: Array, goal: float) -> Trial:
        return self._trial(x)

    def tighten(self, trial: Trial, progress: float, enough: float) -> bool:
        return False

    def multipliers(self, trial: Trial) -> tuple[list[Array], list[Array]]:
        zeros = [np.zeros(states.shape) for states in trial.states]
        return [part[1:] for part in zeros], zeros

"""What a solver of trajectory problems takes and returns."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tautnet.arrays import Array
from tautnet.errors import InputError, require_choice, require_count
from tautnet.optimize.status import Status
from tautnet.optimize.updates import RULES
from tautnet.trajectory.problem import Point

FORMULATIONS = ("simultaneous", "nested")
HESSIANS = ("gauss-newton", "exact", *RULES)


@dataclass(frozen=True)
class Multipliers:
    """The Lagrangian is the objective plus each multiplier times its constraint.

    A bound's multiplier is positive at an upper limit and negative at a lower one.

    Attributes:
        defects: (M - 1, states) for each segment, of ``end - reached``.
        weights: (size,) of the weights' bounds.
        states: (M, states) for each segment, of the states' bounds.
    """

    defects: Sequence[Array]
    weights: Array
    states: Sequence[Array]


@dataclass(frozen=True)
class Guess:
    """Where a solver starts.

    Attributes:
        weights: (size,) including those that are not trained.
        states: (M, states) for each segment. The nested formulation reads only the first rows.
        multipliers: Given only near a solution: the solver then starts with tight defects and a
            low barrier.
    """

    weights: Array
    states: Sequence[Array]
    multipliers: Multipliers | None = None

    @property
    def point(self) -> Point:
        """The weights and the initial states."""
        return Point(self.weights, np.array([states[0] for states in self.states]))


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to solve, and when to stop.

    Attributes:
        hessian: One of ``HESSIANS``. A quasi-Newton rule needs only the adjoint's gradient.
        tol: Converged once the objective can fall by no more than this fraction; with a
            quasi-Newton rule, once no entry of the gradient exceeds it.
        stop_at: Stop once the replayed objective is below this.
        deadline: Stop once ``time.monotonic()`` passes this.
        loose: Leave the defects loose throughout, to find a start for another solver.
    """

    formulation: str = "simultaneous"
    hessian: str = "gauss-newton"
    max_iter: int = 300
    tol: float = 1e-8
    stop_at: float | None = None
    deadline: float = math.inf
    jobs: int = 1
    loose: bool = False

    def __post_init__(self) -> None:
        require_choice("formulation", self.formulation, FORMULATIONS)
        require_choice("hessian", self.hessian, HESSIANS)
        if self.hessian in RULES and self.formulation != "nested":
            raise InputError(f'{self.hessian} needs formulation="nested"')
        require_count("max_iter", self.max_iter, 0)
        if not 0 <= self.tol < 1:
            raise InputError(f"tol must be at least 0 and below 1, not {self.tol!r}")


class LogEntry(NamedTuple):
    """One iteration, counted from 1.

    Attributes:
        objective: At the solver's own states. While there are defects it flatters the network.
        replayed: The objective of a free run, or NaN if this iteration made none.
        feasibility: The root mean square of the defects.
    """

    iteration: int
    seconds: float
    objective: float
    replayed: float
    feasibility: float
    damping: float


Callback = Callable[[LogEntry], Status | None]


@dataclass(frozen=True)
class Solution:
    """The point that replayed best, or the last one if it converged or the states are constrained.

    Attributes:
        states: (M, states) for each segment: the solver's own, which may have defects.
        objective: The objective of a free run from ``point``.
        optimality: The largest entry of the Lagrangian's gradient.
        feasibility: The largest defect.
        last: The last iterate, however it replays.
    """

    point: Point
    states: Sequence[Array]
    multipliers: Multipliers
    objective: float
    optimality: float
    feasibility: float
    status: Status
    history: tuple[LogEntry, ...]
    last: Guess

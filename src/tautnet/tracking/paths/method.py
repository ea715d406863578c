"""How ``track`` solves: the choice of solver, restarts, and mesh refinement."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from tautnet.arrays import Array
from tautnet.errors import InputError, TrainingError, require_choice
from tautnet.optimize.status import Reason
from tautnet.optimize.updates import RULES
from tautnet.tracking.paths.level import Level
from tautnet.tracking.paths.path import Path
from tautnet.trajectory.problem import Problem
from tautnet.trajectory.refinement import refine
from tautnet.trajectory.schemes import Scheme
from tautnet.trajectory.solution import FORMULATIONS, Guess, Settings, Solution
from tautnet.trajectory.solve import solve

# Each solver's usual Hessian and iteration limit. Ipopt's are the paper's.
_DEFAULTS = {"native": ("gauss-newton", 1000), "ipopt": ("exact", 3000)}
_DEFAULTS |= {rule: (rule, 10_000) for rule in RULES}
_MOST_HALVINGS = 6
_NEGLIGIBLE = 1e-4  # an RMS error this small beside the target needs no other start


@dataclass(frozen=True)
class PathSolver:
    """The arguments of ``track`` that say how to solve. ``stop_at`` is in the user's units."""

    scheme: Scheme
    formulation: str
    solver: str
    hessian: str | None
    max_iter: int | None
    stop_at: float | None
    deadline: float

    def __post_init__(self) -> None:
        require_choice("formulation", self.formulation, FORMULATIONS)
        require_choice("solver", self.solver, _DEFAULTS)
        if self.solver in RULES and self.hessian is not None:
            raise InputError(f"{self.solver} builds its own Hessian, so it takes no hessian")
        if self.solver == "native" and self.hessian is not None:
            require_choice("hessian", self.hessian, ("gauss-newton", "exact"))
        if self.formulation == "nested" and not self.scheme.explicit:
            raise InputError(
                f"{self.scheme.name} is a collocation scheme, which needs the simultaneous "
                "formulation. The nested one takes euler or rk4"
            )

    def best(self, path: Path, step: float, starts: Iterable[Array]) -> Level:
        """Solve from each initial W in turn, and keep the solution that replays best."""
        problem = path.problem(self.scheme, step)
        if self.formulation == "nested" and np.isfinite(path.state_bounds).any():
            raise InputError("state_bounds need the simultaneous formulation")
        guesses = [path.guess(problem, connections) for connections in starts]
        run = self._solver(path, problem, guesses[0])
        (segment,), solutions = problem.segments, []
        negligible = _NEGLIGIBLE**2 * np.sum((segment.weighting * segment.targets) ** 2)
        enough = negligible if self.stop_at is None else self.stop_at / path.time_scale
        for guess in guesses:
            solutions.append(run(guess))
            if solutions[-1].objective < enough or _cut_short(solutions[-1]):
                break
        best = min(solutions, key=lambda solution: solution.objective)
        if not math.isfinite(best.objective):
            raise TrainingError(f"the free run diverges at a step of {step:g}. Try a shorter step")
        if _cut_short(solutions[-1]):
            best = replace(best, status=solutions[-1].status)
        return Level(path, step, problem, best)

    def refine(self, first: Level, tolerance: float) -> Level:
        """Halve the step and solve again, until DOP853 agrees to the tolerance."""

        def done(level: Level) -> bool:
            return _cut_short(level.solution) or level.departure() <= tolerance

        def halve(level: Level) -> Level:
            path, step = level.path, level.step / 2
            problem = path.problem(self.scheme, step)
            guess = level.halved(len(problem.segments[0]))
            return Level(path, step, problem, self._solver(path, problem, guess)(guess), level)

        return refine(first, done, halve, _MOST_HALVINGS)[0]

    def _solver(self, path: Path, problem: Problem, like: Guess) -> Callable[[Guess], Solution]:
        usual_hessian, usual_limit = _DEFAULTS[self.solver]
        hessian = usual_hessian if self.hessian is None else self.hessian
        max_iter = usual_limit if self.max_iter is None else self.max_iter
        stop_at = None if self.stop_at is None else self.stop_at / path.time_scale
        if self.solver != "ipopt":
            settings = Settings(
                formulation=self.formulation,
                hessian=hessian,
                max_iter=max_iter,
                stop_at=stop_at,
                deadline=self.deadline,
            )
            return lambda guess: solve(problem, guess, settings)
        from tautnet.trajectory.ipopt.solver import Ipopt

        ipopt = Ipopt(
            problem,
            like.weights,
            formulation=self.formulation,
            hessian=hessian,
            max_iter=max_iter,
            warm=like.multipliers is not None,
            exact_zeros=True,
        )
        return lambda guess: ipopt.solve(guess, stop_at=stop_at, deadline=self.deadline)


def _cut_short(solution: Solution) -> bool:
    return solution.status.reason in (Reason.INTERRUPTED, Reason.TIME_LIMIT)

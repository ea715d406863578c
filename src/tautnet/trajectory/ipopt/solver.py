"""Ipopt through CasADi: the system of Thore's paper, and the yardstick for the native solver."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tautnet.arrays import Array
from tautnet.errors import require_choice
from tautnet.optimize.status import (
    Reason,
    Status,
    interrupted,
    iteration_limit,
    not_finite,
    time_limit,
)
from tautnet.trajectory.ipopt.program import NonlinearProgram, casadi
from tautnet.trajectory.problem import Problem, rollout
from tautnet.trajectory.solution import FORMULATIONS, Guess, LogEntry, Solution

HESSIANS = ("exact", "limited-memory")

_PAPER = {"mu_strategy": "adaptive", "limited_memory_max_history": 60}
_QUIET = {"print_level": 0, "sb": "yes", "honor_original_bounds": "yes"}
_QUIET |= {"option_file_name": ""}  # or Ipopt obeys any ipopt.opt in the working folder
# These change the linear algebra only, and halve its time on fine grids. The ordering (QAMD) sets
# the weights' dense rows aside, and the matrices are well scaled as they are.
_MUMPS = {
    "mumps_pivot_order": 6,
    "mumps_scaling": 0,
    "mumps_permuting_scaling": 0,
    "min_refinement_steps": 0,
}
# A removed weight ends near barrier / l1, which by default is 1e-4 for the paper's penalty.
_REMOVED_SIZE = 1e-8
# Start where told: by default Ipopt first moves well inside the bounds and raises the barrier.
_WARM = {
    "warm_start_init_point": "yes",
    "warm_start_bound_push": 1e-9,
    "warm_start_bound_frac": 1e-9,
    "warm_start_mult_bound_push": 1e-14,
    "mu_strategy": "monotone",
    "mu_init": 1e-11,
}
_CONVERGED = ("Solve_Succeeded", "Solved_To_Acceptable_Level")


class Ipopt:
    """A problem set up once, to be solved from any number of starts.

    Args:
        weights: Supplies the weights that are not free.
        warm: Whether each start will be near a solution, and come with its multipliers.
        exact_zeros: Whether to converge further than the paper does, until the weights that an L1
            penalty removes can be set to zero.
        options: Ipopt's own options, which override the paper's.

    Attributes:
        variables: The size of the nonlinear program.
        setup_seconds: The CPU time spent on its expressions and their derivatives.
    """

    def __init__(
        self,
        problem: Problem,
        weights: Array,
        *,
        formulation: str = "simultaneous",
        hessian: str = "exact",
        max_iter: int = 3000,
        warm: bool = False,
        exact_zeros: bool = False,
        **options: Any,
    ) -> None:
        require_choice("formulation", formulation, FORMULATIONS)
        require_choice("hessian", hessian, HESSIANS)
        began = time.process_time()
        self._problem, self._warm, self._max_iter = problem, warm, max_iter
        self._program = NonlinearProgram(problem, weights, formulation == "nested")
        self._hook = _Hook(self._program.expressions["x"].numel())
        chosen: dict[str, Any] = {"hessian_approximation": hessian, "max_iter": max_iter}
        self._prune = exact_zeros and bool(np.any(problem.l1))
        if self._prune:
            chosen |= _resolving(float(np.max(problem.l1)))
        settings = {
            "ipopt": _PAPER | _QUIET | _MUMPS | (_WARM if warm else {}) | chosen | options,
            "iteration_callback": self._hook,
            "print_time": False,
            "show_eval_warnings": False,
            "calc_lam_p": False,
        }
        self._solver = casadi.nlpsol("ipopt", "ipopt", self._program.expressions, settings)
        self.variables = self._program.variables
        self.setup_seconds = time.process_time() - began

    def solve(
        self,
        guess: Guess,
        *,
        stop_at: float | None = None,
        deadline: float = math.inf,
        overlap: Array | float = 0.0,
    ) -> Solution:
        """Return Ipopt's last iterate. Ctrl-C is not raised: it gives the reason INTERRUPTED.

        Args:
            stop_at: Rollout each iterate, and stop once that objective is below this.
            deadline: Stop once ``time.monotonic()`` passes this.
            overlap: Added to both parts of each split weight at the start.
        """
        program = self._program
        if self._warm and guess.multipliers is not None:
            arguments = program.warm_arguments(guess, guess.multipliers)
        else:
            arguments = program.arguments(guess, overlap)
        watch = _Watch(
            lambda x: rollout(self._problem, program.point(x)).objective, stop_at, deadline
        )
        self._hook.visit = watch.visit
        with _on_interrupt(watch.interrupt):
            result = self._solver(**arguments)
        x, of_bounds, of_defects, defects = (
            result[name].full().ravel() for name in ("x", "lam_x", "lam_g", "g")
        )
        stats = self._solver.stats()
        log = stats.get("iterations", {})
        if self._prune and stats["return_status"] in _CONVERGED:
            x = program.pruned(x, of_bounds, arguments["lbx"])
        last = program.guess(x, of_bounds, of_defects)
        assert last.multipliers is not None
        objective = rollout(self._problem, last.point).objective
        return Solution(
            last.point,
            last.states,
            last.multipliers,
            objective,
            log["inf_du"][-1] if log else math.nan,
            float(np.abs(defects).max(initial=0.0)),
            watch.status or self._status(stats["return_status"], objective),
            _history(log, watch.seen),
            last,
        )

    def _status(self, ending: str, objective: float) -> Status:
        if not math.isfinite(objective) or ending == "Invalid_Number_Detected":
            return not_finite("the objective at Ipopt's last point")
        if ending == "Maximum_Iterations_Exceeded":
            return iteration_limit(self._max_iter)
        if ending in _CONVERGED:
            return Status(Reason.CONVERGED, f"Converged: Ipopt ended with {ending}.")
        return Status(Reason.STALLED, f"Stalled: Ipopt ended with {ending}. Try another start.")


def _resolving(l1: float) -> dict[str, float]:
    """Tolerances in proportion to the penalty, which may be as small as Ipopt's own."""
    barrier = _REMOVED_SIZE * min(l1, 1.0)
    exact = {"acceptable_iter": 0, "acceptable_tol": 1e-8, "bound_relax_factor": 0.0}
    return {"compl_inf_tol": barrier, "mu_min": barrier / 10, "dual_inf_tol": l1 / 1000, **exact}


@dataclass
class _Watch:
    """What happens between two iterations of one solve."""

    replayed: Callable[[Array], float]
    stop_at: float | None
    deadline: float
    status: Status | None = None
    seen: list[tuple[float, float]] = field(default_factory=list)  # seconds, replayed objective
    began: float = field(default_factory=time.perf_counter)

    def visit(self, x: Any) -> bool:
        """Note an iterate, and return whether to stop."""
        objective = math.nan if self.stop_at is None else self.replayed(x.full().ravel())
        self.seen.append((time.perf_counter() - self.began, objective))
        if self.status is None and self.stop_at is not None and objective < self.stop_at:
            message = f"Reached the target: the replayed objective is {objective:.3g}."
            self.status = Status(Reason.TARGET_REACHED, message)
        if self.status is None and time.monotonic() > self.deadline:
            self.status = time_limit(len(self.seen) - 1)
        return self.status is not None

    def interrupt(self, *_signal: object) -> None:
        self.status = interrupted(max(len(self.seen) - 1, 0))


class _Hook(casadi.Callback):  # type: ignore[misc]
    """Passes the variables, and nothing else, to ``visit`` after each iteration."""

    visit: Callable[[Any], bool]

    def __init__(self, variables: int) -> None:
        super().__init__()
        self._variables = variables
        self.construct("hook", {})

    def get_n_in(self) -> int:
        return int(casadi.nlpsol_n_out())

    def get_sparsity_in(self, index: int) -> Any:
        wanted = casadi.nlpsol_out(index) == "x"
        return casadi.Sparsity.dense(self._variables) if wanted else casadi.Sparsity(0, 0)

    def eval(self, arguments: list[Any]) -> list[int]:
        return [int(self.visit(arguments[0]))]


@contextmanager
def _on_interrupt(handler: Callable[..., None]) -> Iterator[None]:
    """Take over Ctrl-C, which CasADi would swallow and report as a failure with objective 0."""
    ours = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not ours or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _history(log: dict[str, Any], seen: list[tuple[float, float]]) -> tuple[LogEntry, ...]:
    """Ipopt's log as rows. Its feasibility is the largest defect, and its first entry the start."""
    columns = (log.get(name, ()) for name in ("obj", "inf_pr", "regularization_size"))
    rows = enumerate(zip(seen, *columns, strict=False))
    return tuple(
        LogEntry(k, seconds, objective, replayed, defect, damping)
        for k, ((seconds, replayed), objective, defect, damping) in rows
        if k
    )

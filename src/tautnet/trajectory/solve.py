"""The native solver's entry point.

If the simultaneous formulation's defects have gone and its free run still disagrees with its
states, training goes back to the best free run and continues nested.
"""

import math
import sys
import time
from dataclasses import replace

import numpy as np

from tautnet.arrays import Array
from tautnet.errors import InputError
from tautnet.optimize.quasi_newton import HistoryRow, quasi_newton
from tautnet.optimize.status import Reason, Status, interrupted, not_finite
from tautnet.optimize.updates import RULES, make_rule
from tautnet.threads import serial_blas
from tautnet.trajectory.interior.formulation import Primal
from tautnet.trajectory.interior.iteration import FEASIBLE, disagrees, observe
from tautnet.trajectory.interior.loop import STEERED, InteriorPoint
from tautnet.trajectory.nested.shooting import Nested
from tautnet.trajectory.problem import Problem
from tautnet.trajectory.simultaneous.defects import Simultaneous
from tautnet.trajectory.solution import Callback, Guess, LogEntry, Multipliers, Settings, Solution

__all__ = ["Guess", "LogEntry", "Multipliers", "Settings", "Solution", "solve"]

_DEFAULTS = Settings()
# Objectives this close, relatively, are as good as each other.
_TIE = 1e-4
# Defects this small are rounding errors.
_ROUNDING = 1e-12


def solve(
    problem: Problem, guess: Guess, settings: Settings = _DEFAULTS, callback: Callback | None = None
) -> Solution:
    """Minimise a problem's objective from a guess, which is left unchanged.

    The callback sees each iteration and may return a status to stop. Ctrl-C is not raised: it
    returns the best point so far with the reason INTERRUPTED, for the caller to act on.
    """
    with serial_blas(), np.errstate(all="ignore"):
        problem, guess = _checked(problem, guess)
        # Otherwise a free run solves a different problem, and the last iterate is the answer.
        replay_decides = problem.scheme.explicit and not problem.bounds_states
        loop = _begin(problem, guess, settings, replay_decides and not settings.loose, [])
        try:
            if isinstance(loop.form, Nested) and settings.hessian in RULES:
                status = loop.limit() or _quasi_newton(loop.form, loop, settings, callback)
            else:
                status = loop.run(callback)
            if loop.state.guarded and _misled(loop, status):
                status = not_finite("every free run's objective")
                if loop.state.best < math.inf:
                    x, _, states = loop.best
                    best = Guess(loop.form.point(x, states).weights, _split(loop, states))
                    note = f" From iteration {len(loop.history) + 1} on, the states were free runs"
                    nested = replace(settings, formulation="nested")
                    loop = _begin(problem, best, nested, False, loop.history)
                    status = loop.run(callback)
                    note += ", as the defects had misled the solver."
                    status = Status(status.reason, status.message + note)
        except KeyboardInterrupt:
            status = interrupted(len(loop.history))
        return _solution(problem, loop, settings, status, replay_decides)


def _checked(problem: Problem, guess: Guess) -> tuple[Problem, Guess]:
    """Refuse what kernels would misread, and take weights with no room to move as given."""
    network, weights = problem.network, np.array(guess.weights, dtype=np.float64)
    shapes = [(network.size,), *((len(segment), network.states) for segment in problem.segments)]
    found = [np.shape(array) for array in (weights, *guess.states)]
    if [shape[-1:] for shape in found] != [shape[-1:] for shape in shapes]:
        raise InputError(f"the guess needs weights and states of shapes {shapes}, not {found}")
    if not np.all(np.less(*problem.state_bounds)):
        raise InputError("each lower bound on a state must be below its upper bound")
    lower, upper = (np.full(network.size, limit, float) for limit in problem.weight_bounds)
    if not (lower <= upper).all():
        raise InputError("no lower bound on a weight may be above its upper bound")
    if (held := problem.trained & (lower == upper)).any():
        weights[held] = lower[held]
        problem = replace(problem, free=problem.trained & ~held)
    return problem, replace(guess, weights=weights)


def _begin(
    problem: Problem, guess: Guess, settings: Settings, guarded: bool, history: list[LogEntry]
) -> InteriorPoint:
    warm = guess.multipliers is not None
    if settings.formulation == "simultaneous":
        form = Simultaneous(problem, guess, settings)
        return InteriorPoint(form, form.start, settings, warm, guarded, problem.bounds_states)
    nested = Nested(problem, guess.point, settings.jobs)
    start = nested.evaluate(nested.barrier.inside(nested.x0, warm))
    return InteriorPoint(nested, start, settings, warm, history=history)


def _quasi_newton(
    nested: Nested, loop: InteriorPoint, settings: Settings, callback: Callback | None
) -> Status:
    """Take the loop's steps by a quasi-Newton rule."""
    if nested.barrier.inequalities:
        raise InputError(
            f"{settings.hessian} takes no l1 penalty and no bounds. The native solver does"
        )

    def objective(x: Array) -> tuple[float, Array]:
        cost = nested.cost(x)
        return cost, nested.gradient(x) if cost < math.inf else np.full(len(x), np.nan)

    def accept(x: Array, _now: HistoryRow) -> Status | None:
        loop.move_to(nested.evaluate(x), loop.duals)
        log, loop.state.damping = np.empty((1, 4)), 0.0
        observe(nested, loop, nested.barrier, loop.state, loop.at, loop.duals, loop.best, log[0])
        return loop.note(log, time.perf_counter(), callback) or loop.limit()

    rule = make_rule(settings.hessian)
    return quasi_newton(
        objective, loop.at.x, rule, max_iter=sys.maxsize, gtol=settings.tol, callback=accept
    ).status


def _misled(loop: InteriorPoint, status: Status) -> bool:
    """Whether the loop came to rest, but not on a point that runs freely as it should."""
    if status.reason is Reason.CONVERGED:
        return disagrees(loop.replayed(), loop.objective())
    return status is STEERED or (status.reason is Reason.STALLED and loop.at.violation > _ROUNDING)


def _split(loop: InteriorPoint, stacked: Array) -> list[Array]:
    return [stacked[span] for span in loop.form.spans]


def _solution(
    problem: Problem, loop: InteriorPoint, settings: Settings, status: Status, replay_decides: bool
) -> Solution:
    form, s, free = loop.form, loop.state, problem.trained
    at, duals, mu, replayed = loop.at, loop.duals, s.found_for, loop.replayed()
    last = Guess(form.point(at.x, at.states).weights, _split(loop, at.states))
    if replay_decides and replayed > s.best * (1 + _TIE * (status.reason is Reason.CONVERGED)):
        (x, duals, states), mu, replayed = loop.best, s.best_found_for, s.best
        at = form.evaluate(x, states, at.more)
    x, replayed = _with_zeros(loop, at, mu, replayed)
    on_weights = np.zeros(len(free))
    on_weights[free] = form.barrier.multipliers(duals)[: np.count_nonzero(free)]
    defects, on_states = (_split(loop, rows) for rows in form.multipliers(at, s.variance))
    return Solution(
        form.point(x, at.states),
        _split(loop, at.states),
        Multipliers([rows[:-1] for rows in defects], on_weights, on_states),
        replayed,
        form.barrier.residual(x, duals, form.gradient_near(at, at.x, s.variance)),
        at.violation,
        status if settings.loose else _verdict(status, replayed, at.violation),
        tuple(loop.history),
        last,
    )


def _with_zeros(loop: InteriorPoint, at: Primal, mu: float, replayed: float) -> tuple[Array, float]:
    """x with the weights that the L1 penalty removed at zero, as many as let it run as well."""
    form, stop_at = loop.form, loop.state.stop_at
    removed = form.barrier.removed(at.x, mu)
    while removed.any():
        x = np.where(removed, 0.0, at.x)
        sparse = form.replayed(at._replace(x=x))
        if sparse <= (stop_at if replayed < stop_at else replayed * (1 + _TIE)):
            return x, sparse
        removed &= np.abs(at.x) < np.abs(at.x[removed]).max() / 3
    return at.x, replayed


def _verdict(status: Status, replayed: float, violation: float) -> Status:
    """No success without a finite free run, nor with defects left."""
    if replayed == math.inf and status.reason is not Reason.INTERRUPTED:
        return not_finite("the free run's objective")
    if status.reason is Reason.CONVERGED and violation > FEASIBLE:
        return Status(
            Reason.STALLED,
            f"Stalled: a defect of {violation:.2g} remains: no nearby run is feasible.",
        )
    return status

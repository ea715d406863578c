"""The nested formulation by a quasi-Newton method, which needs only the adjoint's gradient."""

import math
import time

import numpy as np

from tautnet.arrays import Array
from tautnet.errors import InputError
from tautnet.optimize.quasi_newton import Progress, quasi_newton
from tautnet.optimize.status import Status, time_limit
from tautnet.optimize.updates import make_rule
from tautnet.trajectory.nested.shooting import Nested
from tautnet.trajectory.problem import Problem
from tautnet.trajectory.solution import Guess, Multipliers, Row, Settings, Solution


def descend_nested(problem: Problem, guess: Guess, method: str, settings: Settings) -> Solution:
    """Minimise a free run's objective by one of ``updates.RULES``, to a gradient within ``tol``."""
    if settings.formulation != "nested":
        raise InputError(f'{method} needs formulation="nested"')
    if np.any(problem.l1) or any(np.isfinite(limit).any() for limit in problem.weight_bounds):
        raise InputError(f"{method} takes no l1 penalty and no bounds. The native solver does")
    nested, began = Nested(problem, guess.point), time.perf_counter()
    history: list[Row] = []

    def objective(x: Array) -> tuple[float, Array]:
        cost = nested.cost(x)
        return cost, nested.gradient(x) if cost < math.inf else np.full(len(x), np.nan)

    def observe(_x: Array, at: Progress) -> Status | None:
        history.append(Row(at.iteration, time.perf_counter() - began, at.cost, at.cost, 0.0, 0.0))
        return time_limit(at.iteration) if time.monotonic() >= settings.deadline else None

    with np.errstate(all="ignore"):
        found = quasi_newton(
            objective,
            nested.x0,
            make_rule(method),
            max_iter=settings.max_iter,
            gtol=settings.tol,
            stop_at=-math.inf if settings.stop_at is None else settings.stop_at,
            callback=observe,
        )
    point, states = nested.point(found.x), nested.replay(found.x).states
    zeros = [np.zeros(part.shape) for part in states]
    return Solution(
        point,
        states,
        Multipliers([part[1:] for part in zeros], np.zeros(len(point.weights)), zeros),
        found.cost,
        float(np.abs(found.gradient).max()),
        0.0,
        found.status,
        tuple(history),
        Guess(point.weights, states),
    )

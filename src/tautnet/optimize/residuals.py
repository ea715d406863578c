"""Levenberg-Marquardt for a user's own residuals."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tautnet.arrays import Array
from tautnet.errors import InputError
from tautnet.optimize import interface
from tautnet.optimize.levenberg import levenberg_marquardt

FIRST_DAMPING = 1.0  # as large as the scaled curvature: a bold first step can land on a plateau
SCALE_MEMORY = 0.5  # a column that vanishes stays damped for a while, but a wild start is forgotten


class _SingularValues:
    """The Gauss-Newton model from an SVD of J, since forming J'J would square its condition."""

    cost = None

    def __init__(self, jacobian: Array, residuals: Array, scale: Array) -> None:
        self.gradient, self.scale = jacobian.T @ residuals, scale
        if np.isfinite(self.gradient).all():
            left, self.values, self.right = np.linalg.svd(jacobian / scale, full_matrices=False)
            self.slopes = self.values * (residuals @ left)

    def step(self, damping: float) -> tuple[Array, float]:
        lengths = self.slopes / (self.values**2 + damping)
        predicted = 0.5 * float(lengths @ (self.slopes + damping * lengths))
        return -(lengths @ self.right) / self.scale, predicted


@dataclass
class _Residuals:
    fun: Callable[..., Any]
    jac: Any
    args: tuple[Any, ...]
    typical: Array  # the size of each unknown, for differences
    scale: Array  # the recent norm of each column of J, which takes out the units
    calls: int = 0
    jacobians: int = 0

    def residuals(self, x: Array) -> Array:
        self.calls += 1
        return np.array(self.fun(x.copy(), *self.args), dtype=np.float64).ravel()

    def jacobian(self, x: Array, rows: int) -> Array:
        self.jacobians += 1
        if not callable(self.jac):
            return interface.central_differences(self.residuals, x, self.typical)
        matrix = self.jac(x.copy(), *self.args)
        matrix = np.atleast_2d(matrix.toarray() if hasattr(matrix, "toarray") else matrix)
        if matrix.shape != (rows, x.size):
            raise InputError(
                f"The Jacobian has shape {matrix.shape}, but {rows} residuals and {x.size} "
                f"unknowns need {(rows, x.size)}."
            )
        return np.asarray(matrix, dtype=np.float64)

    def cost(self, x: Array) -> float:
        self.latest = self.residuals(x)
        return _half_square(self.latest)

    def linearize(self, x: Array) -> _SingularValues:
        jacobian = self.jacobian(x, self.latest.size)
        self.scale = np.maximum(SCALE_MEMORY * self.scale, np.linalg.norm(jacobian, axis=0))
        return _SingularValues(jacobian, self.latest, np.where(self.scale > 0, self.scale, 1.0))


def _half_square(residuals: Array) -> float:
    with np.errstate(over="ignore"):  # an overflow only rejects the step
        return 0.5 * float(residuals @ residuals)


def _arguments(fun: Callable[..., Any], args: Any) -> tuple[Any, ...]:
    """A list is unpacked, as by SciPy, unless ``fun`` can take it only as one argument."""
    try:
        if isinstance(args, list):
            inspect.signature(fun).bind(None, *args)
    except TypeError:
        return (args,)
    except ValueError:  # some built-in functions have no signature
        pass
    return tuple(args) if isinstance(args, list) else interface.as_arguments(args)


def least_squares(
    fun: Callable[..., Any],
    x0: ArrayLike,
    jac: Callable[..., Any] | None = None,
    *,
    args: Any = (),
    max_iter: int = 10_000,
    ftol: float = 1e-14,
    xtol: float = 1e-12,
    gtol: float = 0.0,
    callback: Callable[..., Any] | None = None,
) -> Any:
    """Minimise half the sum of squared residuals by Levenberg-Marquardt.

    Args:
        fun: ``fun(x, *args)`` returns the residuals. A step to residuals that are not finite is
            rejected.
        x0: The starting vector.
        jac: ``jac(x, *args)`` returns (residuals, unknowns). By default, central differences.
        args: A tuple or list of further arguments, or a single one.
        max_iter: The most accepted steps.
        ftol: Converge when a step changes the cost by less than this fraction.
        xtol: Converge when a step changes x by less than this fraction.
        gtol: Converge when no gradient entry exceeds this.
        callback: ``callback(x)`` or ``callback(intermediate_result)``, called after each
            iteration. It may raise StopIteration.

    Returns:
        SciPy's ``OptimizeResult``, with ``x``, ``cost``, ``fun`` (the residuals), ``jac``,
        ``grad``, ``nit``, ``nfev``, ``njev``, ``success``, ``message`` and ``status``, which is 0
        on success as in ``minimize``.
    """
    x = interface.starting_point(x0)
    typical = np.where(x == 0, 1.0, np.minimum(np.abs(x), 1.0))
    problem = _Residuals(fun, jac, _arguments(fun, args), typical, np.zeros(x.size))
    observe = callback and interface.observer(callback)
    outcome = levenberg_marquardt(
        problem,
        x,
        max_iter=max_iter,
        ftol=ftol,
        xtol=xtol,
        gtol=gtol,
        damping=FIRST_DAMPING,
        callback=observe and (lambda at: observe(at.x, cost=at.cost, nit=at.iteration)),
    )
    fields = interface.result(outcome.status, x=outcome.x, cost=outcome.cost)
    fields.fun = problem.residuals(outcome.x)
    if math.isfinite(outcome.cost):
        fields.jac = problem.jacobian(outcome.x, fields.fun.size)
        fields.grad = fields.jac.T @ fields.fun
    fields.update(nit=outcome.iterations, nfev=problem.calls, njev=problem.jacobians)
    return fields

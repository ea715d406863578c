"""The quasi-Newton methods for any function, in the form that SciPy's users know."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tautnet.arrays import Array
from tautnet.errors import InputError, require_choice, warn
from tautnet.optimize import interface
from tautnet.optimize.line_search import LINE_SEARCHES, Conditions
from tautnet.optimize.quasi_newton import HistoryRow, quasi_newton
from tautnet.optimize.updates import FirstAlpha, make_rule


@dataclass(frozen=True, kw_only=True)
class _Options:
    maxiter: int = 15_000  # as in SciPy's L-BFGS-B
    gtol: float = 1e-6
    stop_at: float = -math.inf
    line_search: str = "wolfe"
    c1: float | None = None
    c2: float | None = None
    c3: float | None = None
    alpha0: FirstAlpha = "auto"
    secant: bool = True
    disp: bool = False

    def conditions(self) -> Conditions:
        require_choice("line_search", self.line_search, LINE_SEARCHES)
        usual = LINE_SEARCHES[self.line_search]
        given = {c: getattr(self, c) for c in ("c1", "c2", "c3") if getattr(self, c) is not None}
        if unused := sorted(given.keys() - vars(usual).keys()):
            raise InputError(f"The {self.line_search} search has no constant {unused[0]}.")
        return replace(usual, **given)


def _options(given: Mapping[str, Any], tol: float | None) -> _Options:
    """Unknown options only warn, since SciPy may pass a method arguments that it adds later."""
    given = {"gtol": tol, "maxiter": given.get("max_iter")} | dict(given)
    known = [field.name for field in fields(_Options)]
    chosen: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if unknown := sorted(chosen.keys() - {*known, "max_iter"}):
        warn(f"Ignored {', '.join(unknown)}. The options are {', '.join(known)}.")
    return _Options(**{name: chosen[name] for name in known if name in chosen})


@dataclass
class _Function:
    """The user's function as the driver wants it: a checked cost and gradient."""

    fun: Callable[..., Any]
    jac: Any
    args: tuple[Any, ...]
    calls: int = 0

    def __call__(self, x: Array) -> tuple[float, Array]:
        if self.jac is True:
            self.calls += 1
            both = self.fun(x, *self.args)
            if not isinstance(both, tuple | list) or len(both) != 2:
                raise InputError("With jac=True, fun must return the value and the gradient.")
            cost, gradient = _scalar(both[0]), both[1]
        elif callable(self.jac):
            cost, gradient = self.cost(x.copy()), self.jac(x, *self.args)
        else:
            gradient = interface.central_differences(self.cost, x, np.ones(x.size))
            cost = self.cost(x)
        gradient = np.asarray(gradient, dtype=np.float64).ravel()
        if gradient.size != x.size:
            raise InputError(f"The gradient has {gradient.size} entries, but x has {x.size}.")
        return cost, gradient

    def cost(self, x: Array) -> float:
        self.calls += 1
        return _scalar(self.fun(x, *self.args))


def _scalar(value: Any) -> float:
    try:
        return float(value if isinstance(value, float) else np.asarray(value).item())
    except (ValueError, TypeError) as error:
        raise InputError(
            "fun must return one number. If it also returns the gradient, pass jac=True."
        ) from error


def minimize(
    fun: Callable[..., Any],
    x0: ArrayLike,
    args: Any = (),
    *,
    method: str = "lbfgs",
    jac: Callable[..., Any] | bool | None = None,
    bounds: Any = None,
    constraints: Any = (),
    tol: float | None = None,
    callback: Callable[..., Any] | None = None,
    options: Mapping[str, Any] | None = None,
    **more_options: Any,
) -> Any:
    """Minimise a smooth function without constraints, in memory proportional to its unknowns.

    Args:
        fun: ``fun(x, *args)`` returns a number.
        x0: The starting vector.
        args: A tuple of further arguments, or a single one.
        method: "lbfgs", which learns each unknown's scale, or "hartley", "diagonal", "gb2", "gb1",
            "ln" or "oss", which need less memory.
        jac: True if ``fun`` returns the value and the gradient, a function that returns the
            gradient, or None for central differences.
        bounds: Refused if given.
        constraints: Refused if given.
        tol: The default of ``gtol``.
        callback: ``callback(x)`` or ``callback(intermediate_result)``, called after each
            iteration. It may raise StopIteration.
        options: Also accepted as keywords. ``maxiter`` or ``max_iter`` (15,000); ``gtol`` (1e-6),
            on the largest gradient entry; ``stop_at``, a value that is low enough; ``line_search``
            ("wolfe", "strong_wolfe", "extended_wolfe" or "goldstein") and its constants ``c1``,
            ``c2``, ``c3``; ``alpha0`` ("auto", "p" or a number), the first curvature of gb1, gb2,
            hartley and diagonal; ``secant`` (True), for hartley and diagonal; ``disp``, to print
            the final message.

    Returns:
        SciPy's ``OptimizeResult``, with ``x``, ``fun``, ``jac``, ``nit``, ``nfev``, ``njev``,
        ``success``, ``status``, ``message``, and ``history``: a dictionary of arrays with an entry
        per iteration from 0.
    """
    if bounds is not None or constraints:
        raise InputError(
            f"{method} handles neither bounds nor constraints. Use SciPy's L-BFGS-B for bounds, "
            "or its SLSQP for constraints."
        )
    chosen = _options({**(options or {}), **more_options}, tol)
    function = _Function(fun, jac, interface.as_arguments(args))
    observe = callback and interface.observer(callback)
    descent = quasi_newton(
        function,
        interface.starting_point(x0),
        make_rule(str(method).lower(), chosen.alpha0, chosen.secant),
        max_iter=chosen.maxiter,
        gtol=chosen.gtol,
        stop_at=chosen.stop_at,
        conditions=chosen.conditions(),
        callback=observe and (lambda x, now: observe(x, fun=now.cost, nit=now.iteration)),
    )
    if chosen.disp:
        print(descent.status)
    columns = map(np.array, zip(*descent.history, strict=True))
    return interface.result(
        descent.status,
        x=descent.x,
        fun=descent.cost,
        jac=descent.gradient,
        nit=descent.iterations,
        nfev=function.calls,
        njev=descent.evaluations,
        history=dict(zip(HistoryRow._fields, columns, strict=True)),
    )


@dataclass(frozen=True)
class Method:
    """One method, to be given as ``scipy.optimize.minimize(..., method=)``."""

    name: str

    def __call__(self, fun: Callable[..., Any], x0: ArrayLike, args: Any = (), **rest: Any) -> Any:
        return minimize(fun, x0, args, method=self.name, **rest)

    def __str__(self) -> str:
        return self.name

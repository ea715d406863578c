"""A model as a CasADi function, for optimal control and estimation."""

from typing import Any

from tautnet.equations.graph import interpret
from tautnet.equations.symbolic import rules
from tautnet.errors import import_extra
from tautnet.export.description import describe


def to_casadi(
    model: Any, *, observer: bool = False, std: bool = False, interval: bool = False
) -> Any:
    """A ``casadi.Function`` of one sample, from ``(x, u)`` to ``(x_next, y)``.

    Start it from ``initial_state(model)``. A table model's function maps ``u`` to ``y``.

    Args:
        model: Any model, or a fitted estimator.
        observer: Give ``observer.step`` instead, from ``(z, u, y)`` to ``(z_next, predicted)``.
            Start it from ``initial_state(model, observer=True)``.
        std: Give a table model's standard deviation as a second result.
        interval: Give the observer's 95% interval as two more results, ``low`` and ``high``.
    """
    casadi = import_extra("casadi", "ipopt")
    description = describe(model, observer=observer, std=std, interval=interval)
    function, arguments = description.function, description.arguments
    symbols = [casadi.SX.sym(name, size) for name, size in arguments.items()]
    results = [casadi.densify(value) for value in interpret(function, symbols, rules(casadi))]
    return casadi.Function(function.name, symbols, results, [*arguments], [*description.results])

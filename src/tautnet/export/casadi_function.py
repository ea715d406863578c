"""A model as a CasADi function, for optimal control and estimation."""

from typing import Any

from tautnet.equations.graph import interpret
from tautnet.equations.symbolic import rules
from tautnet.errors import import_extra
from tautnet.export.description import describe


def to_casadi(model: Any) -> Any:
    """A ``casadi.Function`` of one sample, from ``(x, u)`` to ``(x_next, y)``.

    Start it from ``initial_state(model)``. A table model's function maps ``u`` to ``y``.

    Args:
        model: Any model, or a fitted estimator.
    """
    casadi, description = import_extra("casadi", "ipopt"), describe(model)
    function, step = description.function, description.step
    sizes = {"x": len(step.initial)} if step else {}
    sizes["u"] = len(description.inputs)
    symbols = [casadi.SX.sym(name, size) for name, size in sizes.items()]
    results = [casadi.densify(value) for value in interpret(function, symbols, rules(casadi))]
    names = ["x_next", "y"] if step else ["y"]
    return casadi.Function(function.name, symbols, results, list(sizes), names)

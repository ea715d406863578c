"""A model as a CasADi function, for optimal control and estimation."""

from functools import reduce
from typing import Any

from tautnet.equations.graph import Node, Rules, interpret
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
    results = [casadi.densify(value) for value in interpret(function, symbols, _rules(casadi))]
    names = ["x_next", "y"] if step else ["y"]
    return casadi.Function(function.name, symbols, results, list(sizes), names)


def _rules(casadi: Any) -> Rules:
    def softmax(_: Node, scores: Any) -> Any:
        powers = casadi.exp(scores - casadi.mmax(scores))
        return powers / casadi.sum1(powers)

    def middle(node: Node, *members: Any) -> Any:
        """A sorting network: symbols cannot be compared."""
        values = list(members)
        for end in range(len(values), 1, -1):
            for i in range(end - 1):
                pair = values[i : i + 2]
                values[i : i + 2] = casadi.fmin(*pair), casadi.fmax(*pair)
        kept = values[node.data : -node.data]
        return reduce(casadi.plus, kept) / len(kept)

    return {
        "constant": lambda node: casadi.DM(node.data),
        "add": lambda _, a, b: a + b,
        "subtract": lambda _, a, b: a - b,
        "multiply": lambda _, a, b: a * b,
        "divide": lambda _, a, b: a / b,
        "equal": lambda _, a, b: casadi.eq(a, b),
        # CasADi would simplify a == a, the usual test for NaN, to true.
        "fill": lambda _, a, b: casadi.if_else(casadi.fabs(a) < casadi.inf, a, b),
        "tanh": lambda _, a: casadi.tanh(a),
        "relu": lambda _, a: casadi.fmax(a, 0.0),
        "softmax": softmax,
        "product": lambda node, a: casadi.mtimes(casadi.DM(node.data[1]), a),
        "take": lambda node, a: a[node.data.tolist(), 0],
        "join": lambda _, *parts: casadi.vertcat(*parts),
        "middle": middle,
    }

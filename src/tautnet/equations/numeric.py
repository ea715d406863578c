"""A description evaluated by NumPy, for any number of leading axes, with exact Jacobians."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from tautnet.arrays import Array
from tautnet.equations.graph import Function, Node, Rules, interpret

# A complex step takes no difference, so it can be far below rounding.
_COMPLEX_STEP = 1e-100


def _middle(node: Node, *members: Array) -> Any:
    return np.sort(members, axis=0)[node.data : -node.data].mean(axis=0)


def _join(parts: Sequence[Array]) -> Array:
    vectors = [np.atleast_1d(part) for part in parts]  # a constant has no leading axes
    leading = np.broadcast_shapes(*(part.shape[:-1] for part in vectors))
    return np.concatenate([np.broadcast_to(v, (*leading, v.shape[-1])) for v in vectors], axis=-1)


_RULES: Rules = {
    "constant": lambda node: node.data,
    "add": lambda _, a, b: a + b,
    "subtract": lambda _, a, b: a - b,
    "multiply": lambda _, a, b: a * b,
    "divide": lambda _, a, b: a / b,
    "equal": lambda _, a, b: 1.0 * (a == b),
    "fill": lambda _, a, b: np.where(np.isnan(a), b, a),
    "less": lambda _, a, b: 1.0 * (np.real(a) < np.real(b)),
    "where": lambda _, condition, a, b: np.where(condition != 0, a, b),
    **dict.fromkeys(
        ("power", "tanh", "sqrt", "exp", "log", "sin", "cos"),
        lambda node, *operands: getattr(np, node.operation)(*operands),
    ),
    "relu": lambda _, a: np.maximum(a, 0.0),
    "softmax": lambda _, a: special.softmax(a, axis=-1),
    "product": lambda node, a: a @ node.data[1].T,
    "take": lambda node, a: a[..., node.data],
    "join": lambda _, *parts: _join(parts),
    "middle": _middle,
}


def evaluate(function: Function, *arguments: Array) -> list[Array]:
    """The function's results."""
    return interpret(function, arguments, _RULES)


def jacobians(function: Function, *arguments: Array) -> list[list[Array]]:
    """The derivative of each result by each argument, (result's size, argument's size)."""
    edges = np.cumsum([len(argument) for argument in arguments])
    points = np.concatenate(arguments) + 1j * _COMPLEX_STEP * np.eye(edges[-1])
    values = evaluate(function, *np.split(points, edges[:-1], axis=1))
    results = [np.broadcast_to(one, (len(points), np.shape(one)[-1])) for one in values]
    return [np.split(result.imag.T / _COMPLEX_STEP, edges[:-1], axis=1) for result in results]

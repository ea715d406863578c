"""A graph evaluated by NumPy, for any number of leading axes, with exact Jacobians."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy import special

from tautnet.arrays import Array
from tautnet.equations.graph import Function, Node, Rules, argument, interpret
from tautnet.equations.tangents import with_jacobians

_AS_NAMED = "add subtract multiply divide power tanh sqrt exp log sin cos"


def _join(parts: Sequence[Array]) -> Array:
    shapes = {part.shape[:-1] for part in parts}
    if len(shapes) > 1:  # a constant has no leading axes
        leading = np.broadcast_shapes(*shapes)
        parts = [np.broadcast_to(part, (*leading, part.shape[-1])) for part in parts]
    return np.concatenate(parts, axis=-1)


def _matmul(node: Node, left: Array, right: Array) -> Array:
    rows, inner, columns = node.data
    product = left.reshape(*left.shape[:-1], rows, inner) @ right.reshape(
        *right.shape[:-1], inner, columns
    )
    return product.reshape(*product.shape[:-2], node.size)


@cache
def _rules(dtype: str) -> Rules:
    return {
        **dict.fromkeys(_AS_NAMED.split(), lambda node, *a: getattr(np, node.operation)(*a)),
        "constant": lambda node: node.data.ravel().astype(dtype, copy=False),
        "equal": lambda _, a, b: (a == b).astype(dtype),
        "less": lambda _, a, b: (a < b).astype(dtype),
        "fill": lambda _, a, b: np.where(np.isnan(a), b, a),
        "where": lambda _, condition, a, b: np.where(condition, a, b),
        "relu": lambda _, a: np.maximum(a, 0.0),
        "softmax": lambda _, a: special.softmax(a, axis=-1),
        "product": lambda node, a: a @ node.data[1].T.astype(dtype, copy=False),
        "matmul": _matmul,
        "take": lambda node, a: a[..., node.data],
        "join": lambda _, *parts: _join(parts),
    }


def evaluate(
    function: Function, *arguments: Array, dtype: str = "float64", further: Rules | None = None
) -> list[Array]:
    """The function's results, with every number rounded to ``dtype`` on the way.

    ``further`` has rules for operations of the caller's own.
    """
    rules = {**_rules(dtype), **further} if further else _rules(dtype)
    # A branch that ``where`` does not take may divide by zero.
    with np.errstate(all="ignore"):
        return interpret(function, [np.asarray(one, dtype) for one in arguments], rules)


def side_by_side(function: Function, *arguments: Array) -> Array:
    """(..., results) of a function whose results are one number each."""
    leading = np.broadcast_shapes(*(one.shape[:-1] for one in arguments))
    values = np.empty((*leading, len(function.results)))
    for k, column in enumerate(evaluate(function, *arguments)):
        values[..., k : k + 1] = column
    return values


def jacobians(function: Function, *arguments: Array) -> list[list[Array]]:
    """The derivative of each result by each argument, (..., result's size, argument's size)."""
    sizes = [one.shape[-1] for one in arguments]
    nodes = tuple(argument("", size) for size in sizes)
    slopes = tuple(slope for _, slope in with_jacobians(function, nodes, range(len(nodes))))
    values = evaluate(Function("", nodes, slopes), *arguments)
    matrices = (one.reshape(*one.shape[:-1], -1, sum(sizes)).copy() for one in values)
    return [np.split(matrix, np.cumsum(sizes)[:-1], axis=-1) for matrix in matrices]

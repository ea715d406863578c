"""The derivatives of a graph, as more graph, so that every export can carry them.

This is forward differentiation in ``width`` directions at once. The tangent of a vector is a
matrix, with a row for each entry and a column for each direction. At a kink, and where a root's
slope is infinite, it takes the same slopes as ``tape.backward``.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add

import numpy as np

from tautnet.equations.graph import (
    Function,
    Node,
    argument,
    constant,
    entrywise,
    function,
    join,
    less,
    matmul,
    where,
)

# A value with its tangent, which is None where it is zero.
_Dual = tuple[Node, Node | None]

# For each operand, the slope as a function of the value and the operands.
_SLOPES: dict[str, tuple[Callable[..., Node], ...]] = {
    "multiply": (lambda _, _a, b: b, lambda _, a, _b: a),
    "divide": (lambda _, _a, b: entrywise("divide", 1.0, b), lambda y, _a, b: -1.0 * y / b),
    "power": (
        lambda y, a, b: where(a, b * y / a, entrywise("equal", b, 1.0)),
        lambda y, a, _b: where(less(0.0, a), y * entrywise("log", a), 0.0),
    ),
    "tanh": (lambda y, _: 1.0 - y * y,),
    "relu": (lambda _, a: less(0.0, a),),
    "sqrt": (lambda y, _: where(y, entrywise("divide", 0.5, y), 0.0),),
    "exp": (lambda y, _: y,),
    "log": (lambda _, a: entrywise("divide", 1.0, a),),
    "sin": (lambda _, a: entrywise("cos", a),),
    "cos": (lambda _, a: -1.0 * entrywise("sin", a),),
}


def with_jacobians(
    of: Function, operands: Sequence[Node], by: Sequence[int]
) -> list[tuple[Node, Node]]:
    """Each result at these operands, and its derivative by the operands at the positions ``by``.

    A derivative is a matrix, whose columns are those operands' entries in order.
    """
    width = sum(operands[k].size for k in by)
    seeds = np.split(np.eye(width), np.cumsum([operands[k].size for k in by])[:-1])
    tangents = {k: constant("seed", seed.ravel()) for k, seed in zip(by, seeds, strict=True)}
    forward = _Forward(width)
    results = forward.through(of, [(one, tangents.get(k)) for k, one in enumerate(operands)])
    return [(value, forward.rows(tangent, value.size)) for value, tangent in results]


@dataclass
class _Forward:
    width: int
    derived: dict[tuple[Function, tuple[bool, ...]], Function] = field(default_factory=dict)

    def through(self, of: Function, arguments: Sequence[_Dual]) -> list[_Dual]:
        duals = dict(zip(of.arguments, arguments, strict=True))
        for node in of.nodes:
            values = [duals[one][0] for one in node.operands]
            tangents = [duals[one][1] for one in node.operands]
            duals[node] = self._dual(replace(node, operands=tuple(values)), tangents)
        return [duals[result] for result in of.results]

    def rows(self, tangent: Node | None, count: int) -> Node:
        """A tangent with ``count`` rows, though it be zero, or that of one number."""
        if tangent is None:
            return constant("zeros", np.zeros(count * self.width))
        return tangent[np.arange(count * self.width) % max(tangent.size, 1)]

    def _spread(self, factor: Node) -> Node:
        """A factor for each row, as a factor for each entry."""
        return factor[np.arange(factor.size).repeat(self.width)] if factor.size > 1 else factor

    def _dual(self, node: Node, tangents: list[Node | None]) -> _Dual:
        if not any(tangents) or node.operation in ("equal", "less"):
            return node, None
        if node.operation == "call":
            return self._call(node, tangents)
        if node.operation in _SLOPES:
            return node, reduce(
                add,
                (
                    self._spread(slope(node, *node.operands)) * self.rows(tangent, node.size)
                    for slope, tangent in zip(_SLOPES[node.operation], tangents, strict=True)
                    if tangent
                ),
            )
        return node, self._tangent(node, tangents)

    def _tangent(self, node: Node, tangents: list[Node | None]) -> Node:
        operation, operands = node.operation, node.operands
        if operation == "matmul" and tangents[0] is None and tangents[1]:
            return matmul(operands[0], tangents[1], node.data[1])
        own = operation in ("join", "take", "product")
        parts = [
            self.rows(tangent, operand.size if own else node.size)
            for operand, tangent in zip(operands, tangents, strict=True)
        ]
        match operation:
            case "add" if not all(tangents):
                return parts[tangents[0] is None]
            case "add" | "subtract":
                return entrywise(operation, *parts)
            case "where":
                return where(self._spread(operands[0]), *parts[1:])
            case "join":
                return join(*parts)
            case "take":
                return parts[0][(node.data[:, None] * self.width + np.arange(self.width)).ravel()]
            case "product":
                name, matrix = node.data
                return matmul(constant(name, matrix.ravel()), parts[0], matrix.shape[1])
        raise NotImplementedError(f"{operation} has no derivative")

    def _call(self, node: Node, tangents: list[Node | None]) -> _Dual:
        """Call a function whose operands and result are each a value followed by its tangent."""
        if node.times > 1:
            tangents = [self.rows(tangents[0], node.size), *tangents[1:]]
        key = (node.data, tuple(map(bool, tangents)))
        if key not in self.derived:
            self.derived[key] = self._derive(*key)
        pairs = zip(node.operands, tangents, strict=True)
        both = self.derived[key](*(join(a, b) if b else a for a, b in pairs), times=node.times)
        return both[: node.size], both[node.size :]

    def _derive(self, of: Function, moving: tuple[bool, ...]) -> Function:
        arguments, duals = [], list[_Dual]()
        for one, moves in zip(of.arguments, moving, strict=True):
            arguments.append(both := argument(one.name, one.size * (1 + self.width * moves)))
            duals.append((both[: one.size], both[one.size :] if moves else None))
        value, tangent = self.through(of, duals)[0]
        result = join(value, self.rows(tangent, value.size))
        return function(f"{of.name}_tangent", arguments, result, f"{of.summary}, and its tangent")

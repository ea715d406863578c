"""Arithmetic on vectors: the one description of a network, which solvers and exports translate.

Each supplies a rule for each operation, and ``interpret`` applies the rules in order::

    constant                          ``data``, a vector or one number
    add, subtract, multiply, divide   entry by entry; an operand of size 1 serves every entry
    power                             likewise
    equal, less                       likewise: 1 where the comparison holds, else 0
    where                             likewise: the second operand; the third where the first is 0
    fill                              likewise: the first operand, or where it is NaN the second
    tanh, relu, sqrt, exp, log, sin, cos    entry by entry
    softmax                           over the whole vector
    product                           a matrix times the operand; ``data`` is its name and it
    matmul                            two matrices' product; ``data`` is (rows, inner, columns)
    take                              the entries at the positions ``data``
    join                              the operands, end to end
    call                              the function ``data``, ``times`` times on its own result

A matrix that is computed is the vector of its rows, end to end.

A network's graph names its weights by their positions, until ``bind`` puts numbers in::

    weights                           the weights at the positions ``data``
    dense                             a matrix of weights times the operand, plus a bias
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from tautnet.arrays import Array, Indices

Value = TypeVar("Value")
# A rule takes the node, and then the values of its operands.
Rules = Mapping[str, Callable[..., Any]]


@dataclass(frozen=True, eq=False)
class Node:
    """A vector of ``size`` numbers. Exports that people read show it under its ``name``."""

    operation: str
    size: int
    operands: tuple["Node", ...] = ()
    data: Any = None
    name: str = ""
    times: int = 1

    def named(self, name: str) -> "Node":
        return replace(self, name=name)

    def __add__(self, other: "Node | float") -> "Node":
        return entrywise("add", self, other)

    def __sub__(self, other: "Node | float") -> "Node":
        return entrywise("subtract", self, other)

    def __mul__(self, other: "Node | float") -> "Node":
        return entrywise("multiply", self, other)

    def __rmul__(self, other: float) -> "Node":
        return self if other == 1 else entrywise("multiply", other, self)

    def __rsub__(self, other: float) -> "Node":
        return entrywise("subtract", other, self)

    def __truediv__(self, other: "Node | float") -> "Node":
        return entrywise("divide", self, other)

    def __getitem__(self, positions: slice | Indices | Sequence[int]) -> "Node":
        every = np.arange(self.size)
        taken = every[positions]
        return self if np.array_equal(taken, every) else Node("take", len(taken), (self,), taken)


@dataclass(frozen=True, eq=False)
class Function:
    """Results computed from arguments alone. ``summary`` says what they are."""

    name: str
    arguments: tuple[Node, ...]
    results: tuple[Node, ...]
    summary: str = ""

    @cached_property
    def nodes(self) -> list[Node]:
        """Every node that the results need, each after its operands."""
        seen = dict.fromkeys(self.arguments)

        def visit(node: Node) -> None:
            if node not in seen:
                for operand in node.operands:
                    visit(operand)
                seen[node] = None

        for result in self.results:
            visit(result)
        return list(seen)[len(self.arguments) :]

    @cached_property
    def shared(self) -> set[Node]:
        """The nodes that are used more than once, which text should not spell out each time."""
        uses = Counter([*self.results, *(one for node in self.nodes for one in node.operands)])
        return {node for node, count in uses.items() if count > 1}

    def __call__(self, *operands: Node, times: int = 1) -> Node:
        """The one result. Each of several ``times`` takes the last result as its first operand."""
        return Node("call", self.results[0].size, _filled(operands), self, times=times)


def function(name: str, arguments: Sequence[Node], result: Node, summary: str) -> Function:
    """A function for other nodes to call. Like its callers, it leaves out empty vectors."""
    return Function(name, _filled(arguments), (result,), summary)


def argument(name: str, size: int) -> Node:
    return Node("argument", size, name=name)


def constant(name: str, values: ArrayLike) -> Node:
    numbers = np.asarray(values, dtype=np.float64)
    return Node("constant", numbers.size, data=numbers, name=name)


def entrywise(operation: str, *operands: Node | float) -> Node:
    nodes = tuple(one if isinstance(one, Node) else constant("", one) for one in operands)
    [size] = {node.size for node in nodes} - {1} or {1}
    return Node(operation, size, nodes)


def affine(name: str, matrix: Array, vector: Node, bias: Array | None = None) -> Node:
    """``matrix @ vector + bias``."""
    result = Node("product", len(matrix), (vector,), (f"{name}_weights", matrix))
    return result if bias is None else result + constant(f"{name}_bias", bias)


def matmul(left: Node, right: Node, inner: int) -> Node:
    """``left @ right``, where ``left`` has ``inner`` columns."""
    rows, columns = left.size // inner, right.size // inner
    return Node("matmul", rows * columns, (left, right), (rows, inner, columns))


def transposed(matrix: Node, rows: int) -> Node:
    return matrix[np.arange(matrix.size).reshape(rows, -1).T.ravel()]


def where(condition: Node, then: Node | float, otherwise: Node | float) -> Node:
    return entrywise("where", condition, then, otherwise)


def less(left: Node | float, right: Node | float) -> Node:
    return entrywise("less", left, right)


def clipped(values: Node, lower: Array, upper: Array) -> Node:
    """``values`` within bounds that are infinite at an open end. NaN stays NaN."""
    if np.isfinite(lower).any():
        bound = constant("lower", lower)
        values = where(less(values, bound), bound, values)
    if np.isfinite(upper).any():
        bound = constant("upper", upper)
        values = where(less(bound, values), bound, values)
    return values


def weights(name: str, positions: Indices) -> Node:
    return Node("weights", len(positions), data=positions, name=name)


def dense(name: str, matrix: Indices, vector: Node, bias: Indices | None = None) -> Node:
    """``affine`` with the positions of weights, which must lie at even strides."""
    return Node("dense", len(matrix), (vector,), (name, matrix, bias))


def weights_of(function: Function) -> Indices:
    """The positions of all the weights that a function uses."""
    parts = [np.empty(0, dtype=np.int64)]
    for node in function.nodes:
        if node.operation == "weights":
            parts.append(node.data)
        elif node.operation == "dense":
            parts += [part.ravel() for part in node.data[1:] if part is not None]
        elif node.operation == "call":
            parts.append(weights_of(node.data))
    return np.concatenate(parts)


def bind(function: Function, values: Array, prefix: str = "") -> Function:
    """The function with numbers for its weights, and a prefix on its own name and on theirs."""
    bound = {node: node for node in function.arguments}
    for node in function.nodes:
        operands = tuple(bound[operand] for operand in node.operands)
        if node.operation == "weights":
            bound[node] = constant(prefix + node.name, values[node.data])
        elif node.operation == "dense":
            name, matrix, bias = node.data
            offsets = None if bias is None else values[bias]
            layer = affine(prefix + name, values[matrix], operands[0], offsets)
            bound[node] = layer.named(node.name)
        else:
            data = bind(node.data, values, prefix) if node.operation == "call" else node.data
            bound[node] = replace(node, operands=operands, data=data)
    results = tuple(bound[result] for result in function.results)
    return replace(function, name=prefix + function.name, results=results)


def join(*parts: Node) -> Node:
    parts = _filled(parts)
    return parts[0] if len(parts) == 1 else Node("join", sum(p.size for p in parts), parts)


def mean_of(members: Sequence[Node]) -> Node:
    """The members' mean, entry by entry."""
    first, *others = members
    return sum(others, first) / len(members) if others else first


def _filled(nodes: Sequence[Node]) -> tuple[Node, ...]:
    return tuple(node for node in nodes if node.size)


def interpret(
    function: Function,
    arguments: Sequence[Value],
    rules: Rules,
    keep: Callable[[Node, Value], Value] | None = None,
) -> list[Value]:
    """The function's results. Calls are unrolled, unless the rules have one for them.

    ``keep`` is handed each named or shared value, and returns what stands for it from then on.
    """
    values = dict(zip(function.arguments, arguments, strict=True))
    for node in function.nodes:
        operands = [values[operand] for operand in node.operands]
        if node.operation == "call" and "call" not in rules:
            for _ in range(node.times):
                operands[0] = interpret(node.data, operands, rules, keep)[0]
            value = operands[0]
        else:
            value = rules[node.operation](node, *operands)
        if keep and node.operands and (node.name or node in function.shared):
            value = keep(node, value)
        values[node] = value
    return [values[result] for result in function.results]

"""A user's expression: from text to a tree, and from the tree to the graph.

Python's parser reads the text, and only the kinds of node named here are taken from its result.
Nothing is compiled or evaluated, so an expression cannot run code.
"""

import ast
import math
import operator
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial, reduce
from itertools import pairwise
from typing import NamedTuple

from tautnet.equations.graph import Node, constant, entrywise
from tautnet.errors import InputError

MOST_CHARACTERS = 4000
# Walks over the graph recurse, a few levels for each level of the tree.
MOST_DEPTH = 100
_MOST_ARGUMENTS = 8
NUMBER, NAME, NETWORK, COMPARISON = "number", "name", "network", "comparison"
DELAY = "delay"


class Expression(NamedTuple):
    """An operation on operands. ``value`` is a number, a name, or a comparison's signs."""

    operation: str
    operands: tuple["Expression", ...] = ()
    value: float | str = ""

    def walk(self) -> Iterator["Expression"]:
        """The expression, and every one within it."""
        yield self
        for operand in self.operands:
            yield from operand.walk()


_less, _equal, _where = (partial(entrywise, name) for name in ("less", "equal", "where"))


def smaller(a: Node, b: Node | float) -> Node:
    return _where(_less(b, a), b, a)


def larger(a: Node, b: Node | float) -> Node:
    return _where(_less(a, b), b, a)


def _tournament(choose: Callable[[Node, Node], Node], *values: Node) -> Node:
    """The choice among any number of values, in a graph that stays shallow."""
    if len(values) == 1:
        return values[0]
    half = len(values) // 2
    return choose(_tournament(choose, *values[:half]), _tournament(choose, *values[half:]))


def _power(base: Node, exponent: Node) -> Node:
    if exponent.operation == "constant" and exponent.data in (2, 3, 4):
        return reduce(operator.mul, [base] * int(exponent.data))
    return entrywise("power", base, exponent)


def _atan(a: Node) -> Node:
    """Three halvings of the angle bring it within reach of a short series."""
    for _ in range(3):
        a = a / (entrywise("sqrt", a * a + 1.0) + 1.0)
    square, total = a * a, constant("", 0.0)
    for k in range(21, 0, -2):
        total = 8 / k - square * total
    return a * total


_OPERATORS: dict[type[ast.AST], Callable[..., Node]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: _power,
    ast.USub: lambda a: 0.0 - a,
    ast.UAdd: lambda a: a,
    ast.Lt: _less,
    ast.Gt: lambda a, b: _less(b, a),
    ast.LtE: lambda a, b: 1.0 - _less(b, a),
    ast.GtE: lambda a, b: 1.0 - _less(a, b),
    ast.Eq: _equal,
    ast.NotEq: lambda a, b: 1.0 - _equal(a, b),
}
# Each with its number of arguments. None is two or more.
FUNCTIONS: dict[str, tuple[int | None, Callable[..., Node]]] = {
    **{name: (1, partial(entrywise, name)) for name in ("sqrt", "exp", "log", "sin", "cos")},
    "tan": (1, lambda a: entrywise("sin", a) / entrywise("cos", a)),
    "tanh": (1, partial(entrywise, "tanh")),
    "abs": (1, lambda a: _where(_less(a, 0.0), 0.0 - a, a)),
    "sign": (1, lambda a: _less(0.0, a) - _less(a, 0.0)),
    "min": (None, partial(_tournament, smaller)),
    "max": (None, partial(_tournament, larger)),
    "where": (3, _where),
}
# Functions whose names a file may also use for its own things. Only an integrator that knows the
# record can apply a delay, so here it stands for the input itself.
LIBRARY: dict[str, tuple[int, Callable[..., Node]]] = {
    "log10": (1, lambda a: entrywise("log", a) / math.log(10)),
    "atan": (1, _atan),
    DELAY: (2, lambda signal, _: signal),
}
_RULES = {kind.__name__: rule for kind, rule in _OPERATORS.items()}
_RULES |= {name: rule for name, (_, rule) in FUNCTIONS.items()}


def parse(text: str) -> Expression:
    """The tree of an expression. Its names are not looked up."""
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"it is longer than {MOST_CHARACTERS} characters. Name parts in [define]")
    if "#" in text:
        raise InputError("a comment belongs outside the quotes")
    text = text.replace("\N{MINUS SIGN}", "-")
    if "^" in text:
        raise InputError("write a power as **, not ^")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(" ".join(text.split()), mode="eval")
    except (SyntaxError, ValueError) as error:
        raise InputError(f"it is no expression: {getattr(error, 'msg', error)}") from None
    except (RecursionError, MemoryError):
        raise too_deep() from None
    return _convert(tree.body, 1)


def too_deep() -> InputError:
    return InputError(f"it is more than {MOST_DEPTH} operations deep")


def _convert(node: ast.expr, depth: int) -> Expression:
    if depth > MOST_DEPTH:
        raise too_deep()

    def of(*parts: ast.expr) -> tuple[Expression, ...]:
        return tuple(_convert(part, depth + 1) for part in parts)

    match node:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            if value > sys.float_info.max:
                raise InputError("a number in it is too large")
            return Expression(NUMBER, value=float(value))
        case ast.Name(id=name):
            return Expression(NAME, value=name)
        case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
            return Expression(type(sign).__name__, of(operand))
        case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
            return Expression(type(sign).__name__, of(left, right))
        case ast.Compare(left=left, ops=signs, comparators=others) if len(signs) <= 2:
            if all(type(sign) in _OPERATORS for sign in signs):
                names = " ".join(type(sign).__name__ for sign in signs)
                return Expression(COMPARISON, of(left, *others), names)
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
            return _call(name, of(*arguments))
    raise InputError(
        f"a part of it is not allowed ({type(getattr(node, 'op', node)).__name__}). Expressions "
        "have numbers, names, + - * / **, comparisons and the functions "
        + " ".join(FUNCTIONS | LIBRARY)
    )


def _call(name: str, operands: tuple[Expression, ...]) -> Expression:
    if name not in FUNCTIONS:
        return Expression(NETWORK, operands, name)
    wanted, count = FUNCTIONS[name][0], len(operands)
    if count != (wanted or max(count, 2)):
        raise InputError(f"{name} takes {wanted or '2 or more'} argument(s), not {count}")
    if count > _MOST_ARGUMENTS:
        raise InputError(f"{name} takes at most {_MOST_ARGUMENTS} arguments, not {count}")
    return Expression(name, operands)


class Lowering:
    """Builds expressions' nodes, each only once.

    Args:
        names: Each name's node.
        definitions: The expressions that further names stand for.
        networks: For each network, a function from its arguments' nodes to its own.
    """

    def __init__(
        self,
        names: Mapping[str, Node],
        definitions: Mapping[str, Expression],
        networks: Mapping[str, Callable[..., Node]],
    ) -> None:
        self._built = {Expression(NAME, value=name): node for name, node in names.items()}
        self._definitions = definitions
        self._networks = {name: rule for name, (_, rule) in LIBRARY.items()} | dict(networks)

    def substitute(self, nodes: Mapping[Expression, Node]) -> None:
        """Let these nodes stand for their expressions."""
        self._built |= nodes

    def __call__(self, expression: Expression) -> Node:
        if expression not in self._built:
            self._built[expression] = self._build(*expression)
        return self._built[expression]

    def _build(self, operation: str, operands: tuple[Expression, ...], value: float | str) -> Node:
        if operation == NUMBER:
            return constant("", value)
        if operation == NAME:
            return self(self._definitions[str(value)])
        if operation == COMPARISON:
            pairs = zip(str(value).split(), pairwise(map(self, operands)), strict=True)
            return reduce(operator.mul, (_RULES[sign](*pair) for sign, pair in pairs))
        rule = self._networks[str(value)] if operation == NETWORK else _RULES[operation]
        return rule(*map(self, operands))

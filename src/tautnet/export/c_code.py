"""A graph as C functions: constant arrays, and one loop for each vector that must be stored."""

import re
import textwrap
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from string import Template

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.equations.graph import Function, Node, Rules, interpret
from tautnet.errors import InputError
from tautnet.export import infix
from tautnet.export.infix import Term

_WIDTH = 100
_UNNAMED = {"join": "joined", "call": "result", "softmax": "shares"}
# For each precision: the type, and the suffix of its literals and of math.h's functions.
TYPES = {"float64": ("double", ""), "float32": ("float", "f")}

# Only those in use are written, since compilers warn of the others.
_HELPERS = {
    "dot": """\
static $real dot(int n, const $real *a, const $real *b)
{
    $real sum = 0;
    for (int i = 0; i < n; ++i) sum += a[i] * b[i];
    return sum;
}""",
    "matmul": """\
// A matrix is its rows, end to end.
static void matmul(int rows, int inner, int columns, const $real *a, const $real *b, $real *out)
{
    for (int i = 0; i < rows; ++i)
        for (int j = 0; j < columns; ++j) {
            $real sum = 0;
            for (int k = 0; k < inner; ++k) sum += a[i * inner + k] * b[k * columns + j];
            out[i * columns + j] = sum;
        }
}""",
    "fill": """\
static $real fill($real value, $real otherwise)
{
    return isnan(value) ? otherwise : value;
}""",
    "relu": """\
static $real relu($real value)
{
    return value > 0 ? value : 0;
}""",
    "softmax": """\
static void softmax(int n, const $real *scores, $real *out)
{
    $real top = scores[0], sum = 0;
    for (int i = 1; i < n; ++i) top = scores[i] > top ? scores[i] : top;
    for (int i = 0; i < n; ++i) sum += out[i] = exp$f(scores[i] - top);
    for (int i = 0; i < n; ++i) out[i] /= sum;
}""",
}


@dataclass(frozen=True)
class _Stored:
    """A vector in memory, ``offset`` entries into an array."""

    array: str
    size: int
    offset: int = 0

    @property
    def pointer(self) -> str:
        return f"{self.array} + {self.offset}" if self.offset else self.array

    @property
    def entry(self) -> Term:
        """Entry i. A vector of one number has no i, and so serves every entry of another."""
        index = f"{self.offset} + i" if self.offset else "i"
        return Term(f"{self.array}[{index if self.size > 1 else self.offset}]")


@dataclass(frozen=True)
class _Pending:
    """A vector not yet computed: the expression of its entry i. It is ``free`` of arithmetic."""

    entry: Term
    size: int
    free: bool = False


_Vector = _Stored | _Pending


def _wrapped(text: str, indent: str, hanging: str) -> str:
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=indent,
        subsequent_indent=hanging,
        break_on_hyphens=False,
        break_long_words=False,
    )


def _formula(positions: Indices) -> str | None:
    """Position i as arithmetic, if the positions lie on a grid, as a transposed matrix's do."""
    steps, i = np.diff(positions), np.arange(len(positions))
    width = int(np.argmax(np.append(steps != steps[0], True))) + 1
    first, along = int(positions[0]), int(steps[0])
    down = int(positions[width % len(positions)]) - first
    if not np.array_equal(positions, first + i // width * down + i % width * along):
        return None
    column = f"i % {width}" if width < len(positions) else "i"
    terms = [(f"i / {width}", down), (column, along)]
    parts = [text + f" * {factor}" * (factor != 1) for text, factor in terms if factor]
    return " + ".join([str(first)] * (first > 0 or not parts) + parts)


@dataclass
class Source:
    """The private part of a C file, which grows as functions are translated."""

    dtype: str = "float64"
    _helpers: dict[str, str] = field(default_factory=dict)
    _definitions: list[str] = field(default_factory=list)
    _known: dict[object, str] = field(default_factory=dict)  # of functions, and of arrays' bytes
    _names: Counter[str] = field(default_factory=Counter)
    # The numbers in the arrays of each function, and of its deepest chain of calls.
    stack: dict[Function, int] = field(default_factory=dict)

    def __str__(self) -> str:
        return "\n\n".join([*self._helpers.values(), *self._definitions])

    @property
    def real(self) -> str:
        return TYPES[self.dtype][0]

    def name(self, wish: str) -> str:
        """A new identifier. Its number keeps a user's name from being one of C's own."""
        stem = re.sub(r"[^a-z0-9]+", "_", wish.lower()).lstrip("0123456789_").rstrip("_") or "value"
        self._names[stem] += 1
        return f"{stem}_{self._names[stem]}"

    def number(self, value: float) -> str:
        """A literal, with as many digits as the type holds."""
        if not np.isfinite(value):
            return f"({self.real}){value}".replace("inf", "INFINITY").replace("nan", "NAN")
        if abs(value) > float(np.finfo(self.dtype).max):
            raise InputError(f"the model holds the number {value:g}, too large for {self.dtype}")
        return f"{np.dtype(self.dtype).type(value)!s}{TYPES[self.dtype][1]}"

    def helper(self, name: str) -> str:
        self._helpers[name] = Template(_HELPERS[name]).substitute(
            real=self.real, f=TYPES[self.dtype][1]
        )
        return name

    def array(self, name: str, values: Array | Indices) -> str:
        """Define constants, unless that is done, and return their name. A row gets a line."""
        if (key := (values.dtype, values.tobytes())) not in self._known:
            name = self._known[key] = self.name(name)
            kind, text = ("int", str) if values.dtype.kind == "i" else (self.real, self.number)
            rows = [", ".join(map(text, row)) + "," for row in np.atleast_2d(values).tolist()]
            body = "\n".join(_wrapped(row, "    ", " " * (4 * values.ndim)) for row in rows)
            shape = " * ".join(map(str, values.shape))
            self._definitions.append(f"static const {kind} {name}[{shape}] = {{\n{body}\n}};")
        return self._known[key]

    def subroutine(self, function: Function) -> str:
        """Define a function that others call, unless that is done, and return its name."""
        if function not in self._known:
            name = self._known[function] = self.name(function.name)
            arguments = [self.name(node.name) for node in function.arguments]
            body = self.body(function, arguments, ["out"])
            parameters = "".join(f"const {self.real} *{one}, " for one in arguments)
            head = _wrapped(f"static void {name}({parameters}{self.real} *out)", "", " " * 8)
            self._definitions.append(
                f"// {infix.printable(function.summary)}.\n{head}\n{{\n{body}\n}}"
            )
        return self._known[function]

    def body(self, function: Function, arguments: Sequence[str], results: Sequence[str]) -> str:
        """Statements that read the arrays ``arguments``, and write the arrays ``results``."""
        block = _Block(self, dict(zip(function.results, results, strict=True)))
        used = {*function.results, *(one for node in function.nodes for one in node.operands)}
        given = list(zip(arguments, function.arguments, strict=True))
        block.lines += [f"    (void){name};" for name, node in given if node not in used]
        stored = [_Stored(name, node.size) for name, node in given]
        values: list[_Vector] = interpret(function, stored, block.rules(), block.keep)
        for name, value in zip(results, values, strict=True):
            if value != (target := _Stored(name, value.size)):
                block.assign(target, value)
        called = (self.stack[node.data] for node in function.nodes if node.operation == "call")
        self.stack[function] = block.declared + max(called, default=0)
        return "\n".join(block.lines)


@dataclass
class _Block:
    """The statements of one function. Entrywise work waits until its result must be stored."""

    source: Source
    destinations: dict[Node, str]
    lines: list[str] = field(default_factory=list)
    declared: int = 0

    def rules(self) -> Rules:
        real, suffix = TYPES[self.source.dtype]
        forms = {name: f"{name}{suffix}({{}})" for name in infix.FUNCTIONS} | {
            "power": f"pow{suffix}({{}}, {{}})",
            "equal": f"({real})({{}} == {{}})",
            "less": f"({real})({{}} < {{}})",
            "where": "({} != 0 ? {} : {})",
            "relu": "relu({})",
            "fill": "fill({}, {})",
        }
        terms = {name: partial(infix.filled, form) for name, form in forms.items()}
        terms |= {name: partial(infix.combined, name) for name in infix.OPERATORS}
        return {
            **{name: partial(self._entrywise, term) for name, term in terms.items()},
            "constant": self._constant,
            "softmax": lambda node, a: self._routine(node, node.size, self._stored(a).pointer),
            "matmul": self._matmul,
            "product": self._product,
            "take": self._take,
            "join": lambda node, *parts: self._joined(self._room(node), parts),
            "call": self._call,
        }

    def keep(self, node: Node, value: _Vector) -> _Vector:
        free = isinstance(value, _Pending) and value.free
        return value if free else self._stored(value, node.name or "work")

    def assign(self, target: _Stored, value: _Vector) -> None:
        loop = f"for (int i = 0; i < {target.size}; ++i) " * (target.size > 1)
        statement = f"{target.entry.text} = {value.entry.text};"
        if loop and len(loop + statement) + 4 > _WIDTH:
            self.lines += [f"    {loop.rstrip()}", _wrapped(statement, " " * 8, " " * 12)]
        else:
            self.lines.append(_wrapped(loop + statement, " " * 4, " " * 8))

    def _declare(self, name: str, size: int) -> _Stored:
        name, self.declared = self.source.name(name), self.declared + size
        self.lines.append(f"    {self.source.real} {name}[{size}];")
        return _Stored(name, size)

    def _room(self, node: Node) -> _Stored:
        """Where to compute a node: a result goes straight to its destination."""
        if node in self.destinations:
            return _Stored(self.destinations[node], node.size)
        return self._declare(node.name or _UNNAMED.get(node.operation, "work"), node.size)

    def _joined(self, whole: _Stored, parts: Sequence[_Vector]) -> _Stored:
        offset = 0
        for part in parts:
            self.assign(_Stored(whole.array, part.size, offset), part)
            offset += part.size
        return whole

    def _copy(self, value: _Vector, name: str) -> _Stored:
        return self._joined(self._declare(name, value.size), [value])

    def _stored(self, value: _Vector, name: str = "work") -> _Stored:
        return value if isinstance(value, _Stored) else self._copy(value, name)

    def _routine(self, node: Node, *arguments: object) -> _Stored:
        """Call the helper that has the operation's name."""
        out = self._room(node)
        listed = ", ".join(map(str, (*arguments, out.pointer)))
        self.lines.append(f"    {self.source.helper(node.operation)}({listed});")
        return out

    def _entrywise(self, term: Callable[..., Term], node: Node, *operands: _Vector) -> _Pending:
        if node.operation in _HELPERS:
            self.source.helper(node.operation)
        # A number that serves every entry is computed before the loop.
        ready = [
            self.keep(origin, one) if one.size < node.size else one
            for origin, one in zip(node.operands, operands, strict=True)
        ]
        return _Pending(term(*(one.entry for one in ready)), node.size)

    def _constant(self, node: Node) -> _Vector:
        values = node.data.ravel()
        if node.size == 1 or np.all(values == values[0]):
            return _Pending(Term(self.source.number(values[0])), node.size, free=True)
        return _Stored(self.source.array(node.name, values), node.size)

    def _matmul(self, node: Node, *operands: _Vector) -> _Stored:
        return self._routine(node, *node.data, *(self._stored(one).pointer for one in operands))

    def _product(self, node: Node, vector: _Vector) -> _Pending:
        row = self.source.array(*node.data) + f" + i * {vector.size}" * (node.size > 1)
        call = f"{self.source.helper('dot')}({vector.size}, {row}, {self._stored(vector).pointer})"
        return _Pending(Term(call), node.size)

    def _take(self, node: Node, vector: _Vector) -> _Vector:
        whole = self._stored(vector)
        positions = node.data + whole.offset
        if np.all(np.diff(positions) == 1):
            return _Stored(whole.array, node.size, int(positions[0]))
        index = _formula(positions) or f"{self.source.array('positions', positions)}[i]"
        return _Pending(Term(f"{whole.array}[{index}]"), node.size, free=True)

    def _call(self, node: Node, *operands: _Vector) -> _Stored:
        name = self.source.subroutine(node.data)
        given = [self._stored(operand) for operand in operands]
        if node.times > 1:
            given[0] = self._copy(given[0], "carried")
        out = self._room(node)
        call = f"{name}({', '.join(one.pointer for one in (*given, out))});"
        if node.times == 1:
            self.lines.append(f"    {call}")
            return out
        self.lines += [
            f"    for (int k = 0; k < {node.times}; ++k) {{",
            f"        {call}",
            f"        for (int i = 0; i < {node.size}; ++i) {given[0].array}[i] = {out.array}[i];",
            "    }",
        ]
        return out

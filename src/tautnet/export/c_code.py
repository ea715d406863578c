"""A graph as C functions: constant arrays, and one loop for each named vector."""

import textwrap
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

from tautnet.arrays import Array, Indices
from tautnet.equations.graph import Function, Node, Rules, interpret
from tautnet.export import infix
from tautnet.export.infix import Term

_WIDTH = 100
_UNNAMED = {"join": "joined", "call": "result", "softmax": "shares"}

# Only those in use are written, since compilers warn of the others.
_HELPERS = {
    "dot": """\
static double dot(int n, const double *a, const double *b)
{
    double sum = 0.0;
    for (int i = 0; i < n; ++i) sum += a[i] * b[i];
    return sum;
}""",
    "fill": """\
static double fill(double value, double otherwise)
{
    return isnan(value) ? otherwise : value;
}""",
    "relu": """\
static double relu(double value)
{
    return value > 0.0 ? value : 0.0;
}""",
    "softmax": """\
static void softmax(int n, const double *scores, double *out)
{
    double top = scores[0], sum = 0.0;
    for (int i = 1; i < n; ++i) top = scores[i] > top ? scores[i] : top;
    for (int i = 0; i < n; ++i) sum += out[i] = exp(scores[i] - top);
    for (int i = 0; i < n; ++i) out[i] /= sum;
}""",
    "middle": """\
// The mean without the `cut` lowest and the `cut` highest values. It sorts them, NaN last.
static double middle(int n, int cut, double *values)
{
    double sum = 0.0;
    for (int i = 1; i < n; ++i) {
        const double value = values[i];
        int j = i;
        for (; j > 0 && (values[j - 1] > value || isnan(values[j - 1])); --j)
            values[j] = values[j - 1];
        values[j] = value;
    }
    for (int i = cut; i < n - cut; ++i) sum += values[i];
    return sum / (n - 2 * cut);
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
    """A vector not yet computed: the expression of its entry i."""

    entry: Term
    size: int


_Vector = _Stored | _Pending


def _wrapped(text: str, indent: str, hanging: str) -> str:
    return textwrap.fill(
        text, _WIDTH, initial_indent=indent, subsequent_indent=hanging, break_on_hyphens=False
    )


def _unique(name: str, used: Counter[str]) -> str:
    name = name.rstrip("_")
    used[name] += 1
    return name if used[name] == 1 else f"{name}_{used[name]}"


@dataclass
class Source:
    """The private part of a C file, which grows as functions are translated."""

    _helpers: dict[str, str] = field(default_factory=dict)
    _definitions: list[str] = field(default_factory=list)
    _functions: set[Function] = field(default_factory=set)
    _names: Counter[str] = field(default_factory=Counter)

    def __str__(self) -> str:
        return "\n\n".join([*self._helpers.values(), *self._definitions])

    def helper(self, name: str) -> str:
        self._helpers[name] = _HELPERS[name]
        return name

    def array(self, name: str, values: Array | Indices) -> str:
        """Define a constant vector or matrix, and return its name."""
        name = _unique(name, self._names)
        kind = "int" if values.dtype.kind == "i" else "double"
        form = "{}," if values.ndim == 1 else "{{{}}},"
        rows = [values.tolist()] if values.ndim == 1 else values.tolist()
        lines = [form.format(", ".join(map(repr, row))) for row in rows]
        body = "\n".join(_wrapped(line, "    ", " " * (3 + values.ndim)) for line in lines)
        shape = "".join(f"[{length}]" for length in values.shape)
        self._definitions.append(f"static const {kind} {name}{shape} = {{\n{body}\n}};")
        return name

    def subroutine(self, function: Function) -> str:
        """Define a function that others call, unless that is done, and return its name."""
        if function not in self._functions:
            self._functions.add(function)
            body = self.body(function, ["out"])
            parameters = "".join(f"const double *{node.name}, " for node in function.arguments)
            head = f"// {function.summary}.\nstatic void {function.name}({parameters}double *out)"
            self._definitions.append(f"{head}\n{{\n{body}\n}}")
        return function.name

    def body(self, function: Function, destinations: list[str]) -> str:
        """Statements that write each of the function's results to an array."""
        block = _Block(self, dict(zip(function.results, destinations, strict=True)))
        arguments = [_Stored(node.name, node.size) for node in function.arguments]
        results: list[_Vector] = interpret(function, arguments, block.rules(), block.keep)
        for destination, result in zip(destinations, results, strict=True):
            if result != (target := _Stored(destination, result.size)):
                block.assign(target, result)
        return "\n".join(block.lines)


@dataclass
class _Block:
    """The statements of one function. Entrywise work waits until its result must be stored."""

    source: Source
    destinations: dict[Node, str]
    lines: list[str] = field(default_factory=list)
    names: Counter[str] = field(default_factory=Counter)

    def rules(self) -> Rules:
        return {
            **{name: partial(self._arithmetic, name) for name in infix.OPERATORS},
            "constant": self._constant,
            "equal": lambda node, a, b: self._text(node, f"({a.entry.text} == {b.entry.text})"),
            "tanh": lambda node, a: self._text(node, f"tanh({a.entry.text})"),
            "relu": self._helper_call,
            "fill": self._helper_call,
            "softmax": self._softmax,
            "product": self._product,
            "take": self._take,
            "join": self._join,
            "middle": self._middle,
            "call": self._call,
        }

    def keep(self, node: Node, value: _Vector) -> _Vector:
        return self._stored(value, node.name)

    def assign(self, target: _Stored, value: _Vector) -> None:
        loop = f"for (int i = 0; i < {target.size}; ++i) " * (target.size > 1)
        statement = f"{target.entry.text} = {value.entry.text};"
        if loop and len(loop + statement) + 4 > _WIDTH:
            self.lines += [f"    {loop.rstrip()}", _wrapped(statement, " " * 8, " " * 12)]
        else:
            self.lines.append(_wrapped(loop + statement, " " * 4, " " * 8))

    def _declare(self, name: str, size: int) -> _Stored:
        name = _unique(name, self.names)
        self.lines.append(f"    double {name}[{size}];")
        return _Stored(name, size)

    def _room(self, node: Node) -> _Stored:
        """Where to compute a node: a result goes straight to its destination."""
        if node in self.destinations:
            return _Stored(self.destinations[node], node.size)
        return self._declare(node.name or _UNNAMED[node.operation], node.size)

    def _copy(self, value: _Vector, name: str) -> _Stored:
        target = self._declare(name, value.size)
        self.assign(target, value)
        return target

    def _stored(self, value: _Vector, name: str = "work") -> _Stored:
        return value if isinstance(value, _Stored) else self._copy(value, name)

    def _text(self, node: Node, text: str) -> _Pending:
        return _Pending(Term(text), node.size)

    def _arithmetic(self, operation: str, node: Node, a: _Vector, b: _Vector) -> _Pending:
        return _Pending(infix.combined(operation, a.entry, b.entry), node.size)

    def _constant(self, node: Node) -> _Vector:
        if node.size == 1:
            return _Pending(infix.number(node.data.item()), 1)
        return _Stored(self.source.array(node.name, node.data), node.size)

    def _helper_call(self, node: Node, *operands: _Vector) -> _Pending:
        entries = ", ".join(operand.entry.text for operand in operands)
        return self._text(node, f"{self.source.helper(node.operation)}({entries})")

    def _softmax(self, node: Node, scores: _Vector) -> _Stored:
        pointer, out = self._stored(scores).pointer, self._room(node)
        self.lines.append(
            f"    {self.source.helper('softmax')}({node.size}, {pointer}, {out.array});"
        )
        return out

    def _product(self, node: Node, vector: _Vector) -> _Pending:
        row = _Stored(self.source.array(*node.data), node.size).entry.text
        pointer = self._stored(vector).pointer
        return self._text(node, f"{self.source.helper('dot')}({vector.size}, {row}, {pointer})")

    def _take(self, node: Node, vector: _Vector) -> _Vector:
        whole, first = self._stored(vector), int(node.data[0])
        if node.data.tolist() == list(range(first, first + node.size)):
            return _Stored(whole.array, node.size, whole.offset + first)
        positions = self.source.array("positions", node.data + whole.offset)
        return self._text(node, f"{whole.array}[{positions}[i]]")

    def _join(self, node: Node, *parts: _Vector) -> _Stored:
        whole, offset = self._room(node), 0
        for part in parts:
            self.assign(_Stored(whole.array, part.size, offset), part)
            offset += part.size
        return whole

    def _middle(self, node: Node, *members: _Vector) -> _Pending:
        values = f"(double[]){{{', '.join(member.entry.text for member in members)}}}"
        name = self.source.helper("middle")
        return self._text(node, f"{name}({len(members)}, {node.data}, {values})")

    def _call(self, node: Node, *operands: _Vector) -> _Stored:
        name = self.source.subroutine(node.data)
        first, *others = (self._stored(operand) for operand in operands)
        carried = self._copy(first, "carried") if node.times > 1 else first
        out = self._room(node)
        call = f"{name}({', '.join(one.pointer for one in (carried, *others, out))});"
        if node.times == 1:
            self.lines.append(f"    {call}")
            return out
        self.lines += [
            f"    for (int k = 0; k < {node.times}; ++k) {{",
            f"        {call}",
            f"        for (int i = 0; i < {node.size}; ++i) {carried.array}[i] = {out.array}[i];",
            "    }",
        ]
        return out

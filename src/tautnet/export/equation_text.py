"""A model as plain equations, one for each number, to read or to type into another tool."""

import re
import textwrap
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import chain, count, islice
from typing import Any

import numpy as np

from tautnet.equations.graph import Function, Node, Rules, argument, interpret
from tautnet.export import infix
from tautnet.export.description import describe
from tautnet.export.infix import Term
from tautnet.models.step import Step, member_maps, to_network, to_user
from tautnet.models.trained import TrainedNetwork

_WIDTH = 100
Terms = list[Term]


def to_equations(model: Any, *, std: bool = False) -> str:
    """The model as text: differential equations, or a table model's layers, with every digit.

    Lines that start with ``#`` explain. An indented line continues the one before.

    Args:
        model: Any model, or a fitted estimator.
        std: Add a table model's standard deviation.
    """
    description = describe(model, std=std)
    lines = [
        f"# {line}".rstrip() for line in (*description.notes, "", *description.legend("{}{}", 1))
    ]
    if step := description.step:
        lines += ["#", *_comment(_stepping(step))]
        for number, member in enumerate(step.members, start=1):
            lines += ["", f"# Member {number}"] * (len(step.members) > 1)
            lines += _member(step, member)
    else:
        lines += _written(description.function, [name + "{}" for name in description.results])
    return "\n".join(lines) + "\n"


def _comment(text: str) -> list[str]:
    return textwrap.wrap(text, _WIDTH, initial_indent="# ", subsequent_indent="# ")


def _stepping(step: Step) -> str:
    """How to get from the equations to the model's output, in words."""
    timing, members = step.timing, len(step.members)
    text = f"The model takes {timing.substeps} {timing.scheme} step(s) a sample."
    if step.signals.inputs.names:
        held = timing.interpolation == "hold"
        text += f" Inputs {'are held' if held else 'move linearly'} between samples."
    if timing.continuous:
        text += " Any accurate solver gives nearly the same."
    else:
        text += " It was trained with these steps, and another solver gives another result."
    if members > 1:
        weights, trim = ", ".join(map(repr, step.mean.weights.tolist())), step.mean.trim
        text += f" Each output is the mean of its values in the members below, weighted {weights}."
        if trim:
            text += f" The lowest {trim!r} of the weight is left out, and so is the highest."
    for number, (low, high) in enumerate(np.transpose(step.signals.limits).tolist(), start=1):
        if np.isfinite([low, high]).any():
            text += f" Last, y{number} is clipped to [{low!r}, {high!r}]."
    return text


def _member(step: Step, member: TrainedNetwork) -> list[str]:
    inputs = step.signals.inputs
    x, u = argument("x", member.network.states), argument("u", len(inputs.names))
    v = to_network(inputs, u)
    rate, output = member_maps(member)
    results = rate(x, v) / member.time_scale, to_user(step.signals.outputs, output(x, v))
    earlier = inputs.to_user(member.earlier_input).tolist()
    delays = [
        f"# u{k + 1} acts {delay} sample(s) late, and is {earlier[k]!r} until then."
        for k, delay in enumerate(member.delays)
        if delay
    ]
    starts = [f"x{k}(0) = {value!r}" for k, value in enumerate(member.initial_state.tolist(), 1)]
    return [*delays, *_written(Function("", (x, u), results), ["dx{}/dt", "y{}"]), "", *starts]


def _written(function: Function, patterns: Sequence[str]) -> list[str]:
    """An equation for each entry of the named vectors, and then of the results."""
    lines: list[str] = []

    def define(names: Sequence[str], terms: Terms) -> Terms:
        lines.extend(["", *map(_equation, names, terms)])
        return list(map(Term, names))

    def keep(node: Node, terms: Terms) -> Terms:
        if not node.name and all(re.fullmatch(r"-?[\w.]+", term.text) for term in terms):
            return terms
        stem = re.sub(r"\W", "_", node.name or "w")
        free = (name for k in count(1) if (name := f"{stem}{k}") not in taken)
        taken.update(names := list(islice(free, node.size)))
        return define(names, terms)

    given = [[f"{one.name}{k + 1}" for k in range(one.size)] for one in function.arguments]
    pairs = zip(patterns, function.results, strict=True)
    wanted = [[pattern.format(k + 1) for k in range(one.size)] for pattern, one in pairs]
    taken = set(chain(*given, *wanted))
    results = interpret(function, [list(map(Term, names)) for names in given], _RULES, keep)
    for names, terms in zip(wanted, results, strict=True):
        define(names, terms)
    return lines


def _equation(name: str, term: Term) -> str:
    """Lines break only before a plus or a minus."""
    joined = f"{name} = {term.text}".replace(" ", "~").replace("~+~", " +~")
    words = joined.replace("~-~", " -~")
    lines = textwrap.fill(
        words, _WIDTH, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
    )
    return lines.replace("~", " ")


def _simplified(operation: str, left: Term, right: Term) -> Term:
    """Leave out what changes nothing: adding 0, and a factor of 1."""
    if right.text in (("0.0", "-0.0") if operation in ("add", "subtract") else ("1.0",)):
        return left
    if operation == "multiply" and left.text in ("1.0", "-1.0"):
        return Term(left.text[:-3] + right.bracketed_below(infix.ATOM))
    if operation == "add" and left.text == "0.0":
        return right
    if operation == "add" and right.rank == infix.SUM:
        right = Term(right.text)  # a sum needs no brackets inside a sum
    return infix.combined(operation, left, right)


def _entrywise(term: Callable[..., Term], node: Node, *operands: Terms) -> Terms:
    return [term(*(one[k % len(one)] for one in operands)) for k in range(node.size)]


def _product(node: Node, vector: Terms) -> Terms:
    def row_sum(row: Sequence[float]) -> Term:
        pairs = zip(row, vector, strict=True)
        terms = [_simplified("multiply", infix.number(w), term) for w, term in pairs if w]
        return reduce(partial(_simplified, "add"), terms, infix.number(0))

    return [row_sum(row) for row in node.data[1]]


def _softmax(_: Node, scores: Terms) -> Terms:
    powers = [f"exp({score.text})" for score in scores]
    return [Term(f"{power} / ({' + '.join(powers)})", infix.PRODUCT) for power in powers]


_FORMS = {name: name + "({})" for name in infix.FUNCTIONS} | {
    "power": "pow({}, {})",
    "equal": "({} == {})",
    "less": "({} < {})",
    "where": "where({}, {}, {})",
    "relu": "max({}, 0)",
}
_RULES: Rules = {
    **{name: partial(_entrywise, partial(_simplified, name)) for name in infix.OPERATORS},
    **{name: partial(_entrywise, partial(infix.filled, form)) for name, form in _FORMS.items()},
    "constant": lambda node: [infix.number(value) for value in node.data.flat],
    "fill": lambda _, a, _b: a,  # the notes say what becomes of a missing value
    "softmax": _softmax,
    "product": _product,
    "take": lambda node, a: [a[position] for position in node.data],
    "join": lambda _, *parts: [term for part in parts for term in part],
}

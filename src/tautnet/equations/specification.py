"""The content of an equations file, checked as a whole."""

import json
import keyword
import math
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import astuple
from functools import cached_property
from typing import Any

from tautnet.data import limits
from tautnet.data.names import listed
from tautnet.equations.entries import (
    NORMAL,
    QUOTED,
    LearntFunction,
    OutputEquation,
    Quantity,
    StateEquation,
    at,
    number,
    output_law,
    quantity,
    table,
    text,
    time_section,
    unknown,
)
from tautnet.equations.expressions import (
    DELAY,
    FUNCTIONS,
    LIBRARY,
    MOST_DEPTH,
    NAME,
    NETWORK,
    NUMBER,
    Expression,
    parse,
    too_deep,
)
from tautnet.errors import InputError

TIME = "t"
MOST_BYTES = 100_000
_CHARACTERS, _UNITS = limits.Limit(2 * MOST_BYTES, "characters"), limits.Limit(200, "hidden units")
_SECTIONS = (
    "inputs",
    "time",
    "experiments",
    "parameters",
    "define",
    "networks",
    "states",
    "outputs",
    "report",
)
_STATE_KEYS = (
    "rate",
    "next",
    "initial",
    "initial_sd",
    "start",
    "min",
    "max",
    "noise",
    "unit",
    "add",
)


class Specification:
    """The parts of some equations, each by its name. Two are equal if their ``text`` is.

    Attributes:
        text: The content as JSON, which a model file holds.
        inputs: Each input's column.
        definitions: What each constant or defined name stands for.
        discrete: Whether states have a ``next`` and not a ``rate``.
        timed: Whether a last state counts the time. It does if there is no other.
        sides: Each state's law and then each output's value, by its key.
        unit: With ``start``, the ``[time]`` section.
        by: The column that splits the rows into records, if any.
        report: The quantities to derive from the parameters.
        sources: For each key that has an expression, how a message names it.
    """

    def __init__(self, content: Mapping[str, Any]) -> None:
        table(content, "the equations", _SECTIONS)
        self.sources, self._expressions = dict[str, str](), dict[str, Expression]()
        self._declared = {TIME: "the time", **dict.fromkeys(FUNCTIONS, "a function")}
        self.parameters, self.definitions = dict[str, Quantity](), dict[str, Expression]()
        self.inputs = self._inputs(content.get("inputs", []))
        self.unit, self.start = time_section(content.get("time", {}))
        experiments = table(content.get("experiments", {}), "experiments", ("by",))
        self.by = text(experiments.get("by", ""), "experiments.by")
        for name, place, entry in self._section(content, "parameters"):
            if isinstance(entry, Mapping):
                keys = ("start", "min", "max", "unit", "each")
                self.parameters[name] = quantity(table(entry, place, keys), place)
            else:
                self.definitions[name] = Expression(NUMBER, value=number(entry, place))
        for name, place, entry in self._section(content, "define"):
            self.definitions[name] = self._expression(entry, place)
        networks = list(self._section(content, "networks"))
        self.states = {n: self._state(e, at) for n, at, e in self._section(content, "states")}
        self.outputs = self._outputs(table(content.get("outputs", {}), "outputs"))
        self.report = {n: self._expression(e, at) for n, at, e in self._section(content, "report")}
        if "pi" not in self._declared:
            self.definitions["pi"] = Expression(NUMBER, value=math.pi)
        laws = {key.rpartition(".")[2] for key in self.sources if key.startswith("states.")}
        if {"rate", "next"} <= laws:
            raise InputError("states: either all have a rate or all have a next")
        self.discrete = "next" in laws
        law = "next" if self.discrete else "rate"
        self.sides = {f"states.{name}.{law}": one.law for name, one in self.states.items()}
        self.sides |= {f"outputs.{name}.value": one.value for name, one in self.outputs.items()}
        self._arguments = {name: 0 for name, _, _ in networks}
        self._resolved: dict[str, tuple[int, frozenset[str]]] = {}
        used = {key: self._check(key, expression) for key, expression in self._expressions.items()}
        self.timed = not self.states or any(TIME in names for names in used.values())
        self.networks = {name: self._network(name, entry, at) for name, at, entry in networks}
        self._check_combinations()
        self.text = json.dumps(content, default=_plain, ensure_ascii=False)
        limits.check(_CHARACTERS, len(self.text), "the model")
        limits.check(limits.STATES, len(self.states) + self.timed, "the model")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Specification) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def uses(self, *expressions: Expression | None) -> frozenset[str]:
        """The parameters, states, inputs, networks and time that the expressions depend on."""
        return frozenset().union(*(self._resolve(one, ())[1] for one in expressions if one))

    @cached_property
    def parts(self) -> list[Expression]:
        """Every expression, and every one within those."""
        return [*dict.fromkeys(p for whole in self._expressions.values() for p in whole.walk())]

    @cached_property
    def delays(self) -> list[Expression]:
        """The calls of ``delay``."""
        return [] if DELAY in self._arguments else self._calls(DELAY)

    @cached_property
    def each(self) -> list[int]:
        """The positions of the parameters of which each record has its own."""
        return [k for k, one in enumerate(self.parameters.values()) if one.each]

    @cached_property
    def doses(self) -> list[int]:
        """The positions of the inputs that a state jumps by."""
        names = {state.dose for state in self.states.values()}
        return [k for k, name in enumerate(self.inputs) if name in names]

    @cached_property
    def driving(self) -> list[int]:
        """The positions of the inputs that act all the time. The others may have empty cells."""
        used = self.uses(*self.sides.values())
        return [k for k, name in enumerate(self.inputs) if name in used and k not in self.doses]

    @cached_property
    def steady_noise(self) -> bool:
        """Whether every output's noise is normal, and of one size throughout."""
        used = self.uses(*(one.noise for one in self.outputs.values()))
        return used <= {*self.parameters} and all(o.law == NORMAL for o in self.outputs.values())

    @cached_property
    def starts_by_inputs(self) -> bool:
        """Whether a first value depends on an input."""
        return bool(self.uses(*(one.initial for one in self.states.values())) & {*self.inputs})

    @cached_property
    def plain(self) -> bool:
        """Whether the solvers on a fixed grid can take them."""
        return self.steady_noise and not (self.each or self.doses or self.delays)

    def _calls(self, name: str) -> list[Expression]:
        return [part for part in self.parts if (part.operation, part.value) == (NETWORK, name)]

    def argument_names(self, network: str) -> list[str]:
        """What a network is first called with. An argument that is no plain name has a number."""
        numbered = enumerate(self._calls(network)[0].operands, 1)
        return [str(one.value) if one.operation == NAME else f"argument {k}" for k, one in numbered]

    def _declare(self, given: str, place: str) -> str:
        name = unicodedata.normalize("NFKC", given)  # as the parser reads it
        if not name.isidentifier():
            remedy = f'. Write inputs = {{ name = "{given}" }}' * (place == "inputs")
            raise InputError(f"{place}: {given!r} cannot stand in an expression{remedy}")
        if keyword.iskeyword(name):
            raise InputError(f"{place}: {name!r} is a reserved word. Choose another name")
        if name in self._declared:
            raise InputError(f"{place}: {name!r} is already {self._declared[name]}")
        self._declared[name] = f"in {place}"
        return name

    def _section(self, content: Mapping[str, Any], section: str) -> Iterator[tuple[str, str, Any]]:
        for given, entry in table(content.get(section, {}), section).items():
            name = self._declare(given, section)
            yield name, f"{section}.{name}", entry

    def _inputs(self, given: Any) -> dict[str, str]:
        if not isinstance(given, list | tuple | Mapping):
            raise InputError(f"inputs must be a list or a table, not {given!r:.{QUOTED}}")
        pairs = given.items() if isinstance(given, Mapping) else zip(given, given, strict=True)
        inputs = {
            self._declare(text(name, "an input"), "inputs"): text(column, f"inputs.{name}")
            for name, column in pairs
        }
        if len(set(inputs.values())) < len(inputs):
            raise InputError("inputs: a column is given twice. Give it a second name in [define]")
        return inputs

    def _expression(self, value: Any, key: str) -> Expression:
        given = value if isinstance(value, str) else repr(number(value, key))
        self.sources[key] = f"{key} = {given[:QUOTED] + '...' * (len(given) > QUOTED)!r}"
        with at(self.sources[key]):
            self._expressions[key] = parse(given)
        return self._expressions[key]

    def _optional(self, entry: Mapping[str, Any], place: str, key: str) -> Expression | None:
        return self._expression(entry[key], f"{place}.{key}") if key in entry else None

    def _state(self, entry: Any, place: str) -> StateEquation:
        table(entry, place, _STATE_KEYS)
        if ("rate" in entry) == ("next" in entry):
            raise InputError(f"{place} needs either a rate or a next")
        key = "rate" if "rate" in entry else "next"
        law = self._expression(entry[key], f"{place}.{key}")
        others = [self._optional(entry, place, k) for k in ("initial", "initial_sd", "noise")]
        fields: list[Any] = [*astuple(quantity(entry, place)), law, *others]
        fields.append(self._dose(text(entry["add"], f"{place}.add")) if "add" in entry else "")
        return StateEquation(*fields)

    def _dose(self, column: str) -> str:
        """The input's name. A column that is no input yet becomes one that no expression names."""
        if column in self.inputs:
            return column
        name = next((n for n, own in self.inputs.items() if own == column), f"add {column}")
        self.inputs[name] = column
        return name

    def _outputs(self, section: Mapping[str, Any]) -> dict[str, OutputEquation]:
        if not section:
            raise InputError('there are no outputs. Add [outputs.COLUMN] with value = "..."')
        outputs = {}
        for column, entry in section.items():
            place = f"outputs.{column}"
            if "value" not in table(entry, place, ("value", "noise", "scale", "distribution")):
                raise InputError(f"{place} needs a value")
            if column in self.inputs.values():
                raise InputError(f"{place}: the column is an input too")
            value = self._expression(entry["value"], f"{place}.value")
            outputs[column] = OutputEquation(
                value, self._optional(entry, place, "noise"), output_law(entry, place)
            )
        return outputs

    def _network(self, name: str, entry: Any, place: str) -> LearntFunction:
        hidden = table(entry, place, ("hidden", "start", "scale")).get("hidden", 6)
        if not number(hidden, f"{place}.hidden").is_integer() or hidden < 1:
            raise InputError(f"{place}.hidden must be a whole number of at least 1, not {hidden}")
        limits.check(_UNITS, hidden, place)
        start = number(entry.get("start", 0), f"{place}.start")
        if (scale := number(entry.get("scale", 1), f"{place}.scale")) <= 0:
            raise InputError(f"{place}.scale must be above zero, not {scale:g}")
        if name not in self.uses(*self.sides.values()):
            raise InputError(f"{place}: no state or output calls it, as in {name}(x)")
        return LearntFunction(self._arguments[name], int(hidden), start, scale)

    def _check(self, key: str, expression: Expression) -> frozenset[str]:
        section, _, name = key.partition(".")
        with at(self.sources[key]):
            if section == "define":
                self._resolve(Expression(NAME, value=name), ())
            used = self.uses(expression)
            initial = section == "states" and key.endswith(".initial")
            varying = sorted(used - {*self.parameters, *(self.inputs if initial else ())})
            noise = section == "states" and key.endswith(("_sd", ".noise"))
            if varying and (initial or noise or section == "report"):
                allowed = "parameters and inputs" if initial else "parameters"
                raise InputError(f"it may depend on {allowed} only, not on {listed(varying)}")
        return used

    def _check_combinations(self) -> None:
        if self.discrete and (self.doses or self.delays):
            raise InputError("states: add and delay need a rate. Write them into the next")
        if not self.plain and any(one.noise for one in self.states.values()):
            raise InputError(
                "states: process noise needs outputs with a normal noise of one size, and cannot "
                "be combined with each, add or delay"
            )

    def _check_delay(self, operands: tuple[Expression, ...], amount: frozenset[str]) -> None:
        if operands[0].value not in self.inputs or not amount <= {*self.parameters}:
            raise InputError("delay takes an input, and then a time that is a number or parameter")

    def _resolve(
        self, expression: Expression, within: tuple[str, ...], above: int = 0
    ) -> tuple[int, frozenset[str]]:
        """The depth with definitions written out, and what the expression depends on."""
        operation, operands, name = expression.operation, expression.operands, str(expression.value)
        if above > MOST_DEPTH:
            raise too_deep()
        own = frozenset([name] if operation in (NAME, NETWORK) else [])
        built_in = operation == NETWORK and name in LIBRARY and name not in self._arguments
        if built_in:
            own = frozenset()
            if len(operands) != LIBRARY[name][0]:
                raise InputError(
                    f"{name} takes {LIBRARY[name][0]} argument(s), not {len(operands)}"
                )
        elif operation == NETWORK:
            self._count_arguments(name, len(operands))
        elif operation == NAME and name == self.by and name not in self._declared:
            self.inputs[self._declare(name, "inputs")] = name
        elif operation == NAME and name in self.definitions:
            if name in within:
                circle = " -> ".join([*within[within.index(name) :], name])
                raise InputError(f"the definition is circular: {circle}")
            if name not in self._resolved:
                found = self._resolve(self.definitions[name], (*within, name), above + 1)
                self._resolved[name] = found
            return self._resolved[name][0] + 1, self._resolved[name][1]
        elif operation == NAME:
            known = [*self.parameters, *self.states, *self.inputs, *self.definitions, TIME]
            if name in self._arguments or name in FUNCTIONS:
                raise InputError(f"{name!r} must be called, as in {name}(x)")
            if name not in known:
                cause = unknown("name", name, known)
                raise InputError(f"in define.{within[-1]}, {cause}") if within[1:] else cause
        parts = [self._resolve(operand, within, above + 1) for operand in operands]
        depth = 1 + max((part[0] for part in parts), default=0)
        if depth > MOST_DEPTH:
            raise too_deep()
        if built_in and name == DELAY:
            self._check_delay(operands, parts[1][1])
            own = frozenset([f"{DELAY}()"])  # a parameter may have the same name
        return depth, own.union(*(part[1] for part in parts))

    def _count_arguments(self, name: str, count: int) -> None:
        if name not in self._arguments:
            raise unknown("function", name, [*FUNCTIONS, *LIBRARY, *self._arguments])
        if not count or self._arguments[name] not in (0, count):
            wanted = self._arguments[name] or "1 or more"
            raise InputError(f"{name} takes {wanted} argument(s), not {count}")
        self._arguments[name] = count


def _plain(value: Any) -> Any:
    """A table or a number of a type that JSON does not know."""
    return dict(value) if isinstance(value, Mapping) else float(value)

"""``tautnet.Equations``: the content of an equations file, checked."""

import difflib
import json
import keyword
import math
import sys
import tomllib
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from tautnet.data import limits
from tautnet.data.names import listed
from tautnet.data.writing import FilePath
from tautnet.equations.expressions import (
    FUNCTIONS,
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
_MOST_BYTES = 100_000
_CHARACTERS, _UNITS = limits.Limit(2 * _MOST_BYTES, "characters"), limits.Limit(200, "hidden units")
_SECTIONS = ("inputs", "parameters", "define", "networks", "states", "outputs")
_STATE_KEYS = ("rate", "next", "initial", "initial_sd", "start", "min", "max", "noise", "unit")
_QUOTED = 120  # characters of an expression that a message shows


@dataclass(frozen=True)
class Quantity:
    """A first guess, if there is one, with bounds and a unit."""

    start: float | None
    low: float
    high: float
    unit: str


@dataclass(frozen=True)
class StateEquation(Quantity):
    """``law`` is the rate, or the next value."""

    law: Expression
    initial: Expression | None
    initial_sd: Expression | None
    noise: Expression | None


@dataclass(frozen=True)
class OutputEquation:
    value: Expression
    noise: Expression | None


@dataclass(frozen=True)
class LearntFunction:
    """``start + scale * (w tanh(W z + b) + c)`` of so many arguments z."""

    arguments: int
    hidden: int
    start: float
    scale: float


class Equations:
    """A plant's own equations, for ``fit`` to find their parameters and networks.

    Args:
        content: What an equations file holds, as nested dicts.

    Attributes:
        inputs: The columns that drive the equations.
        outputs: The columns that they explain.

    Raises:
        InputError: With the key, the expression and the cause of the first mistake.
    """

    def __init__(self, content: Mapping[str, Any]) -> None:
        self._parts = Specification(content)
        self.inputs = tuple(self._parts.inputs.values())
        self.outputs = tuple(self._parts.outputs)

    @classmethod
    def read(cls, path: FilePath) -> "Equations":
        """The equations of a TOML file."""
        with _at(str(path)):
            try:
                with Path(path).open("rb") as file:
                    data = file.read(_MOST_BYTES + 1)
                if len(data) > _MOST_BYTES:
                    raise InputError(f"an equations file may have {_MOST_BYTES:,} bytes")
                content = tomllib.loads(data.decode("utf-8-sig"))
            except InputError:
                raise
            except OSError as error:
                raise InputError(f"cannot read it: {error.strerror}") from None
            except (ValueError, RecursionError) as error:
                raise InputError(f"it is not TOML in UTF-8: {error}") from None
            return cls(content)

    def __repr__(self) -> str:
        return f"<Equations: {self.inputs} -> {self.outputs}>"


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _unknown(kind: str, name: str, known: Collection[str]) -> InputError:
    folded = {one.casefold(): one for one in known}
    near = difflib.get_close_matches(name.casefold(), folded, n=1, cutoff=0.5)
    hint = f"Did you mean {folded[near[0]]!r}?" if near else f"Known: {listed(list(known))}"
    return InputError(f"unknown {kind} {name!r}. {hint}")


def _table(value: Any, place: str, keys: Collection[str] | None = None) -> Mapping[str, Any]:
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise InputError(f"{place} must be a table of names, not {value!r:.{_QUOTED}}")
    for key in value:
        if keys is not None and key not in keys:
            raise InputError(f"{place}: {_unknown('key', key, keys)}")
    return value


def _number(value: Any, place: str, infinite: bool = False) -> float:
    usable = isinstance(value, Real) and not isinstance(value, bool)
    if not (usable and (abs(value) <= sys.float_info.max or (infinite and abs(value) == math.inf))):
        raise InputError(f"{place} must be a finite number, not {value!r:.{_QUOTED}}")
    return float(value)


def _text(value: Any, place: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"{place} must be text in quotes, not {value!r:.{_QUOTED}}")
    return value


def _quantity(entry: Mapping[str, Any], place: str) -> Quantity:
    low = _number(entry.get("min", -math.inf), f"{place}.min", infinite=True)
    high = _number(entry.get("max", math.inf), f"{place}.max", infinite=True)
    if not low < high:
        raise InputError(f"{place}: min = {low:g} is not below max = {high:g}")
    start = _number(entry["start"], f"{place}.start") if "start" in entry else None
    if start is not None and not low <= start <= high:
        raise InputError(f"{place}: start = {start:g} is outside its bounds, {low:g} to {high:g}")
    return Quantity(start, low, high, _text(entry.get("unit", ""), f"{place}.unit"))


class Specification:
    """The parts of some equations, each by its name. Two are equal if their ``text`` is.

    Attributes:
        text: The content as JSON, which a model file holds.
        inputs: Each input's column.
        definitions: What each constant or defined name stands for.
        discrete: Whether states have a ``next`` and not a ``rate``.
        timed: Whether a last state counts the time. It does if there is no other.
        sides: Each state's law and then each output's value, by its key.
        sources: For each key that has an expression, how a message names it.
    """

    def __init__(self, content: Mapping[str, Any]) -> None:
        _table(content, "the equations", _SECTIONS)
        self.sources, self._expressions = dict[str, str](), dict[str, Expression]()
        self._declared = {TIME: "the time", **dict.fromkeys(FUNCTIONS, "a function")}
        self.parameters, self.definitions = dict[str, Quantity](), dict[str, Expression]()
        self.inputs = self._inputs(content.get("inputs", []))
        for name, place, entry in self._section(content, "parameters"):
            if isinstance(entry, Mapping):
                keys = ("start", "min", "max", "unit")
                self.parameters[name] = _quantity(_table(entry, place, keys), place)
            else:
                self.definitions[name] = Expression(NUMBER, value=_number(entry, place))
        for name, place, entry in self._section(content, "define"):
            self.definitions[name] = self._expression(entry, place)
        networks = list(self._section(content, "networks"))
        self.states = {n: self._state(e, at) for n, at, e in self._section(content, "states")}
        self.outputs = self._outputs(_table(content.get("outputs", {}), "outputs"))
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

    def argument_names(self, network: str) -> list[str]:
        """What a network is first called with. An argument that is no plain name has a number."""
        parts = (part for whole in self._expressions.values() for part in whole.walk())
        call = next(part for part in parts if (part.operation, part.value) == (NETWORK, network))
        numbered = enumerate(call.operands, 1)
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
        for given, entry in _table(content.get(section, {}), section).items():
            name = self._declare(given, section)
            yield name, f"{section}.{name}", entry

    def _inputs(self, given: Any) -> dict[str, str]:
        if not isinstance(given, list | tuple | Mapping):
            raise InputError(f"inputs must be a list or a table, not {given!r:.{_QUOTED}}")
        pairs = given.items() if isinstance(given, Mapping) else zip(given, given, strict=True)
        inputs = {
            self._declare(_text(name, "an input"), "inputs"): _text(column, f"inputs.{name}")
            for name, column in pairs
        }
        if len(set(inputs.values())) < len(inputs):
            raise InputError("inputs: a column is given twice. Give it a second name in [define]")
        return inputs

    def _expression(self, value: Any, key: str) -> Expression:
        text = value if isinstance(value, str) else repr(_number(value, key))
        self.sources[key] = f"{key} = {text[:_QUOTED] + '...' * (len(text) > _QUOTED)!r}"
        with _at(self.sources[key]):
            self._expressions[key] = parse(text)
        return self._expressions[key]

    def _optional(self, entry: Mapping[str, Any], place: str, key: str) -> Expression | None:
        return self._expression(entry[key], f"{place}.{key}") if key in entry else None

    def _state(self, entry: Any, place: str) -> StateEquation:
        _table(entry, place, _STATE_KEYS)
        if ("rate" in entry) == ("next" in entry):
            raise InputError(f"{place} needs either a rate or a next")
        key = "rate" if "rate" in entry else "next"
        law = self._expression(entry[key], f"{place}.{key}")
        others = [self._optional(entry, place, k) for k in ("initial", "initial_sd", "noise")]
        fields: list[Any] = [*astuple(_quantity(entry, place)), law, *others]
        return StateEquation(*fields)

    def _outputs(self, section: Mapping[str, Any]) -> dict[str, OutputEquation]:
        if not section:
            raise InputError('there are no outputs. Add [outputs.COLUMN] with value = "..."')
        outputs = {}
        for column, entry in section.items():
            place = f"outputs.{column}"
            if "value" not in _table(entry, place, ("value", "noise")):
                raise InputError(f"{place} needs a value")
            if column in self.inputs.values():
                raise InputError(f"{place}: the column is an input too")
            value = self._expression(entry["value"], f"{place}.value")
            outputs[column] = OutputEquation(value, self._optional(entry, place, "noise"))
        return outputs

    def _network(self, name: str, entry: Any, place: str) -> LearntFunction:
        hidden = _table(entry, place, ("hidden", "start", "scale")).get("hidden", 6)
        if not _number(hidden, f"{place}.hidden").is_integer() or hidden < 1:
            raise InputError(f"{place}.hidden must be a whole number of at least 1, not {hidden}")
        limits.check(_UNITS, hidden, place)
        start = _number(entry.get("start", 0), f"{place}.start")
        if (scale := _number(entry.get("scale", 1), f"{place}.scale")) <= 0:
            raise InputError(f"{place}.scale must be above zero, not {scale:g}")
        if name not in self.uses(*self.sides.values()):
            raise InputError(f"{place}: no state or output calls it, as in {name}(x)")
        return LearntFunction(self._arguments[name], int(hidden), start, scale)

    def _check(self, key: str, expression: Expression) -> frozenset[str]:
        section, _, name = key.partition(".")
        with _at(self.sources[key]):
            if section == "define":
                self._resolve(Expression(NAME, value=name), ())
            used = self.uses(expression)
            varying = sorted(used - set(self.parameters))
            if varying and section != "define" and key.endswith(("initial", "_sd", "noise")):
                raise InputError(f"it may depend on parameters only, not on {listed(varying)}")
        return used

    def _resolve(
        self, expression: Expression, within: tuple[str, ...], above: int = 0
    ) -> tuple[int, frozenset[str]]:
        """The depth with definitions written out, and what the expression depends on."""
        operation, operands, name = expression.operation, expression.operands, str(expression.value)
        if above > MOST_DEPTH:
            raise too_deep()
        own = frozenset([name] if operation in (NAME, NETWORK) else [])
        if operation == NETWORK:
            self._count_arguments(name, len(operands))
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
                cause = _unknown("name", name, known)
                raise InputError(f"in define.{within[-1]}, {cause}") if within[1:] else cause
        parts = [self._resolve(operand, within, above + 1) for operand in operands]
        depth = 1 + max((part[0] for part in parts), default=0)
        if depth > MOST_DEPTH:
            raise too_deep()
        return depth, own.union(*(part[1] for part in parts))

    def _count_arguments(self, name: str, count: int) -> None:
        if name not in self._arguments:
            raise _unknown("function", name, [*FUNCTIONS, *self._arguments])
        if not count or self._arguments[name] not in (0, count):
            wanted = self._arguments[name] or "1 or more"
            raise InputError(f"{name} takes {wanted} argument(s), not {count}")
        self._arguments[name] = count


def _plain(value: Any) -> Any:
    """A table or a number of a type that JSON does not know."""
    return dict(value) if isinstance(value, Mapping) else float(value)

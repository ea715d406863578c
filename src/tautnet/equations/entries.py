"""The entries of an equations file, each checked by itself."""

import difflib
import math
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Real
from typing import Any

from tautnet.data.names import listed
from tautnet.data.units import seconds_in
from tautnet.equations.expressions import Expression
from tautnet.errors import InputError, require_choice

QUOTED = 120  # characters of an expression that a message shows
FIRST = "first"
NORMAL, LOG, POISSON, NEGATIVE_BINOMIAL = "normal", "log", "poisson", "negative binomial"
COUNTS = (POISSON, NEGATIVE_BINOMIAL)


@dataclass(frozen=True)
class Quantity:
    """A first guess, if there is one, with bounds and a unit. ``each`` record may have its own."""

    start: float | None
    low: float
    high: float
    unit: str
    each: bool


@dataclass(frozen=True)
class StateEquation(Quantity):
    """``law`` is the rate, or the next value. ``dose`` is the input that it jumps by, if any."""

    law: Expression
    initial: Expression | None
    initial_sd: Expression | None
    noise: Expression | None
    dose: str


@dataclass(frozen=True)
class OutputEquation:
    """``law`` says how the measurements scatter about the value."""

    value: Expression
    noise: Expression | None
    law: str

    @property
    def noise_is_fitted(self) -> bool:
        """Whether it has an unknown of its own: a deviation, or the dispersion of counts."""
        return self.noise is None and self.law != POISSON


@dataclass(frozen=True)
class LearntFunction:
    """``start + scale * (w tanh(W z + b) + c)`` of so many arguments z."""

    arguments: int
    hidden: int
    start: float
    scale: float


@contextmanager
def at(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def unknown(kind: str, name: str, known: Collection[str]) -> InputError:
    folded = {one.casefold(): one for one in known}
    near = difflib.get_close_matches(name.casefold(), folded, n=1, cutoff=0.5)
    hint = f"Did you mean {folded[near[0]]!r}?" if near else f"Known: {listed(list(known))}"
    return InputError(f"unknown {kind} {name!r}. {hint}")


def table(value: Any, place: str, keys: Collection[str] | None = None) -> Mapping[str, Any]:
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise InputError(f"{place} must be a table of names, not {value!r:.{QUOTED}}")
    for key in value:
        if keys is not None and key not in keys:
            raise InputError(f"{place}: {unknown('key', key, keys)}")
    return value


def number(value: Any, place: str, infinite: bool = False) -> float:
    usable = isinstance(value, Real) and not isinstance(value, bool)
    if not (usable and (abs(value) <= sys.float_info.max or (infinite and abs(value) == math.inf))):
        raise InputError(f"{place} must be a finite number, not {value!r:.{QUOTED}}")
    return float(value)


def text(value: Any, place: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"{place} must be text in quotes, not {value!r:.{QUOTED}}")
    return value


def quantity(entry: Mapping[str, Any], place: str) -> Quantity:
    low = number(entry.get("min", -math.inf), f"{place}.min", infinite=True)
    high = number(entry.get("max", math.inf), f"{place}.max", infinite=True)
    if not low < high:
        raise InputError(f"{place}: min = {low:g} is not below max = {high:g}")
    start = number(entry["start"], f"{place}.start") if "start" in entry else None
    if start is not None and not low <= start <= high:
        raise InputError(f"{place}: start = {start:g} is outside its bounds, {low:g} to {high:g}")
    if not isinstance(each := entry.get("each", False), bool):
        raise InputError(f"{place}.each must be true or false, not {each!r:.{QUOTED}}")
    return Quantity(start, low, high, text(entry.get("unit", ""), f"{place}.unit"), each)


def output_law(entry: Mapping[str, Any], place: str) -> str:
    """One of the laws, from an output's ``scale`` and ``distribution``."""
    scale = text(entry.get("scale", "linear"), f"{place}.scale").lower()
    law = text(entry.get("distribution", NORMAL), f"{place}.distribution").lower()
    require_choice(f"{place}.scale", scale, ("linear", LOG))
    require_choice(f"{place}.distribution", law, (NORMAL, *COUNTS))
    if law in COUNTS and (scale == LOG or "noise" in entry):
        raise InputError(f"{place}: counts have a noise of their own, so give no noise or scale")
    return LOG if scale == LOG else law


def time_section(entry: Any) -> tuple[str, float | str | None]:
    """The unit, or else an empty one, and the start: a time, ``FIRST`` or None."""
    unit = text(table(entry, "time", ("unit", "start")).get("unit", ""), "time.unit")
    if unit and not seconds_in(unit):
        raise InputError(f"time.unit must be s, min, h or day, not {unit!r:.{QUOTED}}")
    if isinstance(start := entry.get("start"), str) and start != FIRST:
        raise InputError(f'time.start must be a number or "{FIRST}", not {start!r:.{QUOTED}}')
    return unit, start if start in (None, FIRST) else number(start, "time.start")

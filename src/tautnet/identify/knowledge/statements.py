"""``tautnet.Knowledge``: the user's statements, checked, and as a model file holds them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

from tautnet.data.names import find
from tautnet.errors import InputError
from tautnet.models.signals import Signals

_SWITCHES = ("stable", "integrates", "at_rest")


@dataclass(frozen=True, kw_only=True)
class Knowledge:
    """What is known of a plant beside its record. ``fit`` returns a model that keeps to it.

    Attributes:
        stable: It settles. Bounded inputs give bounded outputs, and under constant inputs the model
            has settled after ten times the longest training record.
        integrates: It has one exact integrator for each output.
        at_rest: Each record starts in equilibrium.
        feedthrough: Whether an input may reach an output within the sample. By default each one
            may only if the record shows that it does.
        gains: For pairs (input, output), "+" if more of the input raises the output in the end,
            and "-" if it lowers it. Unless the plant integrates, that implies that it settles.
        bounds: For some outputs, (low, high). None is an open end.
    """

    stable: bool = False
    integrates: bool = False
    at_rest: bool = False
    feedthrough: bool | None = None
    gains: Mapping[tuple[str, str], str] = field(default_factory=dict)
    bounds: Mapping[str, tuple[float | None, float | None]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in _SWITCHES:
            if getattr(self, name) not in (True, False):
                raise InputError(f"{name} must be True or False, not {getattr(self, name)!r}")
        if self.feedthrough not in (True, False, None):
            raise InputError(f"feedthrough must be True, False or None, not {self.feedthrough!r}")
        if self.stable and self.integrates:
            raise InputError("a plant that integrates does not settle: give stable or integrates")
        if not (isinstance(self.gains, Mapping) and isinstance(self.bounds, Mapping)):
            raise InputError('give gains as {("u", "y"): "+"}, and bounds as {"y": (0, None)}')
        for pair, sign in self.gains.items():
            named = isinstance(pair, tuple) and [type(name) for name in pair] == [str, str]
            if not named or sign not in ("+", "-"):
                raise InputError(f'a gain is (input, output): "+" or "-", not {pair!r}: {sign!r}')
        object.__setattr__(self, "gains", dict(self.gains))
        object.__setattr__(self, "bounds", {k: _range(k, ends) for k, ends in self.bounds.items()})

    @property
    def _dynamic(self) -> bool:
        """Whether it says more than clipping the outputs can grant."""
        return bool(self.stable or self.integrates or self.at_rest or self.gains)

    def _named(self, signals: Signals) -> "Knowledge":
        """With each name as the record spells it."""
        inputs, outputs, units = signals.inputs.names, signals.outputs.names, signals.units

        def spelt(name: str, among: Sequence[str], role: str) -> str:
            own = [units.get(one, "") for one in among]
            return among[find(name, among, own, f"the record, among its {role},")]

        gains = {
            (spelt(cause, inputs, "inputs"), spelt(effect, outputs, "outputs")): sign
            for (cause, effect), sign in self.gains.items()
        }
        bounds = {spelt(name, outputs, "outputs"): ends for name, ends in self.bounds.items()}
        if len(gains) < len(self.gains) or len(bounds) < len(self.bounds):
            raise InputError("a gain or a range is given twice, under two spellings of a name")
        return replace(self, gains=gains, bounds=bounds)

    def _beside(self, old: "Knowledge") -> "Knowledge":
        """With the old statements too. Of two on the same columns, the new one holds."""
        return Knowledge(
            **{name: getattr(self, name) or getattr(old, name) for name in _SWITCHES},
            feedthrough=old.feedthrough if self.feedthrough is None else self.feedthrough,
            gains={**old.gains, **self.gains},
            bounds={**old.bounds, **self.bounds},
        )

    def _json(self, duration: float) -> dict[str, Any]:
        every = {name: bool(getattr(self, name)) for name in _SWITCHES} | {
            "gains": [[*pair, sign] for pair, sign in self.gains.items()],
            "bounds": {name: list(ends) for name, ends in self.bounds.items()},
            "duration": duration,
        }
        stated = {} if self.feedthrough is None else {"feedthrough": bool(self.feedthrough)}
        return {key: value for key, value in every.items() if value} | stated

    @classmethod
    def _of_json(cls, saved: Mapping[str, Any]) -> tuple["Knowledge", float]:
        """With the duration of the longest record, to which "settles" refers."""
        try:
            saved = dict(saved)
            duration = float(saved.pop("duration", 0.0))
            gains = {(cause, effect): sign for cause, effect, sign in saved.get("gains", ())}
            saved["gains"] = gains
            return cls(**saved), duration
        except (TypeError, ValueError) as error:
            raise InputError(f"the model's knowledge is damaged: {error}") from None


def _range(name: object, ends: Any) -> tuple[float | None, float | None]:
    pair = isinstance(name, str) and isinstance(ends, tuple | list) and len(ends) == 2
    if not pair or not all(end is None or isinstance(end, Real) for end in ends):
        raise InputError(f"bounds are output: (low, high), not {name!r}: {ends!r}")
    low, high = (
        far if end is None else float(end)
        for end, far in zip(ends, (-math.inf, math.inf), strict=True)
    )
    if not low < high:
        raise InputError(f"the bounds of {name!r}, {low:g} and {high:g}, leave no range")
    if math.isinf(low) and math.isinf(high):
        raise InputError(f"the bounds of {name!r} are open at both ends")
    return (low if math.isfinite(low) else None, high if math.isfinite(high) else None)

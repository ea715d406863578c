"""The flags of ``fit`` that state what is known of the plant."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from tautnet.cli.options import split_names
from tautnet.errors import InputError

if TYPE_CHECKING:
    from tautnet import Knowledge

_Repeated = Annotated[list[str] | None, Parameter(negative=())]


@dataclass(frozen=True, kw_only=True)
class KnowledgeFlags:
    """What the user states.

    Attributes:
        stable: The plant settles.
        integrates: Each output integrates.
        at_rest: Each record starts in equilibrium.
        feedthrough: Inputs may reach the outputs within the sample, or they may not. By default
            the record decides.
        gain: INPUT,OUTPUT,+ if more of the input raises the output in the end, or - if it lowers
            it. May be repeated.
        bounds: OUTPUT,LOW,HIGH is the output's range; an empty end is open. May be repeated.
    """

    stable: bool = False
    integrates: bool = False
    at_rest: bool = False
    feedthrough: Annotated[bool | None, Parameter(negative="--no-feedthrough")] = None
    gain: _Repeated = None
    bounds: _Repeated = None

    def parsed(self) -> "Knowledge | None":
        """The statements, or None if there are none."""
        from tautnet import Knowledge

        if self == NOTHING:
            return None
        gains, bounds = dict(map(_gain, self.gain or ())), dict(map(_bounds, self.bounds or ()))
        if len(gains) < len(set(self.gain or ())) or len(bounds) < len(set(self.bounds or ())):
            raise InputError("--gain or --bounds says two things of the same columns")
        return Knowledge(
            stable=self.stable,
            integrates=self.integrates,
            at_rest=self.at_rest,
            feedthrough=self.feedthrough,
            gains=gains,
            bounds=bounds,
        )


NOTHING = KnowledgeFlags()
Known = Annotated[KnowledgeFlags, Parameter(name="*", group="What you know")]


def _gain(text: str) -> tuple[tuple[str, str], str]:
    match split_names(text):
        case (cause, effect, "+" | "-" as sign):
            return (cause, effect), sign
    raise InputError(f"--gain takes INPUT,OUTPUT,+ or INPUT,OUTPUT,-, not {text!r}")


def _bounds(text: str) -> tuple[str, tuple[float | None, float | None]]:
    try:
        written, *ends = text.rsplit(",", 2)
        (name,), (low, high) = split_names(written), (float(e) if e.strip() else None for e in ends)
    except ValueError:
        raise InputError(
            f"--bounds takes OUTPUT,LOW,HIGH, as in level,0,10 or flow,0, and not {text!r}"
        ) from None
    return name, (low, high)

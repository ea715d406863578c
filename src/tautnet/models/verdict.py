"""What a fitted model is fit for, and what limits it, in plain words."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tautnet.arrays import Array
from tautnet.data.names import listed
from tautnet.models.response import UNSETTLED, Responder, Response
from tautnet.models.signals import Signals

# Parts of an output's spread that a free run may leave unexplained: a good one, and a rough one.
_GOOD, POOR = 0.3, 0.7
# A loop tuned with the usual gain margin of two survives a gain that is off by this part.
_TUNABLE = 0.5
_MOST_NAMED = 4
WRONG_EQUATIONS = "wrong equations"
_WRONG = "The equations miss something, so their parameters and error bars do not hold."
_FINDINGS = {
    "feedback": "A controller was on, so only the moves of its setpoint showed the plant.",
    "drift": "The record drifts. The model takes that for a disturbance, and does not continue it.",
    "poor input": "An input was too plain to show the dynamics, so others may fare far worse.",
    "tied inputs": "Some inputs moved together, so it holds only while they do.",
}


@dataclass(frozen=True)
class Training:
    """What a model keeps of its fit.

    Attributes:
        errors: For each output, the free run's expected error as a part of its spread.
        findings: The kinds of fault that the training records showed.
        warnings: Those that the fit gave.
    """

    errors: tuple[float, ...] = ()
    findings: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def verdict(training: Training, responder: Responder | None, signals: Signals) -> str:
    """A few sentences, of which the first names the uses. With no responder, it just runs."""
    left, findings = np.array(training.errors), training.findings
    paths = {
        f"{name!r} to {output!r}": response
        for output, own in (responder.responses() if responder else {}).items()
        for name, response in own.items()
    }
    uses = ["forecasts"] if responder else []
    if left.max() < POOR or not responder:
        uses.append("simulation" if left.max() < _GOOD else "rough simulation")
    if (known := [name for name, one in paths.items() if _known(one)]) and (
        "poor input" not in findings
    ):
        uses.append("tuning a controller" + f" for {_some(known)}" * (len(known) < len(paths)))
    limits = [
        *_errors(signals, left),
        *(_responses(responder, paths) if responder else ()),
        *(text for kind, text in _FINDINGS.items() if kind in findings),
        "It holds within the ranges and speeds of its training record.",
    ]
    fit_for = f"{', '.join(uses[:-1])} and {uses[-1]}" if uses[1:] else f"{uses[0]} only"
    if WRONG_EQUATIONS in findings:
        return " ".join([_WRONG, *limits])
    return " ".join([f"Fit for {fit_for}.", *limits])


def _known(response: Response) -> bool:
    gain = response.gain
    return bool(gain and gain.high - gain.value < _TUNABLE * abs(gain.value))


def _errors(signals: Signals, left: Array) -> Iterator[str]:
    if not (worst := left[j := int(left.argmax())]) < _GOOD:
        missed = f"by {worst:.0%} of its spread" if worst < 1 else "by more than its spread"
        yield f"A free run misses {signals.outputs.names[j]!r} {missed}."


def _responses(responder: Responder, paths: dict[str, Response]) -> Iterator[str]:
    if restless := [name for name, one in paths.items() if one.remark == UNSETTLED]:
        yield f"The response of {_some(restless)} does not settle, so small errors add up."
    if vague := [name for name, one in paths.items() if one.lag and not _known(one)]:
        yield f"The record leaves the gain of {_some(vague)} unsure: hold larger steps for longer."
    if direct := responder.direct():
        yield f"It has feedthrough from {listed(direct)}, which makes a P or PI loop algebraic."


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
    return ", ".join(names[:_MOST_NAMED]) + more

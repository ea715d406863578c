"""The model that keeps the user's statements, and what they cost where the record disagrees."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from tautnet.data.record import Record
from tautnet.errors import warn
from tautnet.identify.knowledge.conditions import Requirements
from tautnet.identify.knowledge.statements import Knowledge
from tautnet.identify.result import RecordFit
from tautnet.identify.trial import Candidate
from tautnet.identify.validation import AHEAD, FREE
from tautnet.models.recurrent import RecurrentModel
from tautnet.models.scores import rms
from tautnet.models.trained import TrainedNetwork

Result = TypeVar("Result", bound=RecordFit)

# The error may grow by so much before it is mentioned: if a model without the knowledge plainly
# breaks a statement, and if not. Two trials differ by some tens of per cent anyway.
_DEAR, _VERY_DEAR = 1.25, 2.0
_FINE = 0.005  # of an output's spread: an error that no statement is blamed for
_SETTLES, _AT_REST = "it settles", "it starts at rest"
_RESTING_ROWS = 30


def stated(result: Result, knowledge: Knowledge, of: Requirements | None = None) -> Result:
    """The result with its statements saved, its bounds in force, and any rest as its start."""
    model, members = result.model, result.model._members

    def resting(member: TrainedNetwork, of: Requirements) -> TrainedNetwork:
        assert of.rests
        conditions = of.on(member.network, model._timing, member.time_scale)
        start = conditions.rest_near(conditions.plant(member.weights), member.initial_state)
        return replace(member, initial_state=start, earlier_input=of.rests.u[0])

    if of and of.rests:
        members = tuple(resting(member, of) for member in members)
    signals = replace(model._signals, bounds=knowledge.bounds)
    saved = knowledge._json(of.duration if of else 0.0)
    return replace(
        result, model=replace(model, _members=members, _signals=signals, _knowledge=saved)
    )


def warn_of_values_outside(knowledge: Knowledge, records: Sequence[Record]) -> None:
    """Say where the record itself leaves a stated range."""
    for name, (low, high) in knowledge.bounds.items():
        y = np.concatenate([record.y[:, record.outputs.index(name)] for record in records])
        beyond = np.abs(y - np.clip(y, low, high))
        if (cost := rms(beyond[:, None])[0]) > _FINE * np.nanstd(y):
            warn(
                f"the record contradicts the bounds of {name!r}: {np.sum(beyond > 0)} value(s) lie "
                f"outside, by up to {np.nanmax(beyond):.3g}. That costs {cost:.3g} in RMS error"
            )


def warn_of_cost(
    held: Candidate, free: Candidate, model: RecurrentModel, knowledge: Knowledge, of: Requirements
) -> None:
    """Compare the held-out errors of the best candidate with those of one without the knowledge."""
    broken, scale = list(_broken(free, model, knowledge, of)), model._signals.outputs.scale
    kinds = {FREE: "free run's"} | ({AHEAD: "forecast's"} if _SETTLES in broken else {})
    for kind, name in kinds.items():
        before, after = rms(free.errors[kind]), rms(held.errors[kind])
        ratios = np.nan_to_num(after / (before + _FINE))
        if ratios[j := int(ratios.argmax())] > (_DEAR if broken else _VERY_DEAR):
            claims = f"the statement that {', and that '.join(broken)}" if broken else "a statement"
            warn(
                f"the record contradicts {claims}: keeping to what you stated raises the {name} "
                f"RMS error of {model.outputs[j]!r} from {before[j] * scale[j]:.3g} to "
                f"{after[j] * scale[j]:.3g}. Check the statements, and the record"
                + ". If an input steps in the first row, add a row before it"
                * (_AT_REST in broken)
            )
            return


def _broken(
    free: Candidate, model: RecurrentModel, knowledge: Knowledge, of: Requirements
) -> Iterator[str]:
    """The statements that a candidate's last member plainly breaks."""
    member, timing = free.members[-1], model._timing
    conditions = of.on(member.network, timing, member.time_scale)
    plant = conditions.plant(member.weights)
    steady = conditions.equilibria(plant, member.visited.mean(axis=0))
    poles = steady.poles().values if steady else np.zeros(1)
    if of.settles and not knowledge.integrates and (plant.integrators or np.mean(poles.real > 0)):
        yield _SETTLES
        return
    if knowledge.integrates and not plant.integrators:
        yield "it integrates"
    if steady and of.signs.any():
        wrong = conditions.gains(steady).values.reshape(len(steady.u), -1) > 1
        for j, i in np.argwhere(of.signs)[wrong.mean(axis=0) > 0.25]:
            verb = "raises" if of.signs[j, i] > 0 else "lowers"
            yield f"{model.inputs[i]!r} {verb} {model.outputs[j]!r}"
    if of.rests:
        t = np.arange(_RESTING_ROWS, dtype=np.float64) * timing.step
        u = np.tile(of.rests.u[0], (_RESTING_ROWS, 1))
        moves = np.ptp(replace(member, earlier_input=u[0]).run(timing, t, u)[1], axis=0)
        if not (moves < 5 * member.noise + 10 * _FINE).all():
            yield _AT_REST

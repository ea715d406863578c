"""The model that keeps the user's statements, and what they cost where the record disagrees."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tautnet.arrays import Array
from tautnet.data.record import Record
from tautnet.errors import TautnetWarning, TrainingError, warn
from tautnet.identify.knowledge.conditions import Requirements
from tautnet.identify.knowledge.statements import Knowledge
from tautnet.identify.result import RecordFit
from tautnet.models.recurrent import RecurrentModel
from tautnet.models.scores import rms
from tautnet.models.trained import TrainedNetwork
from tautnet.optimize.status import Reason

# The error may grow by so much before it is mentioned: if a model without the knowledge plainly
# breaks a statement, and if not. Two searches differ by some tens of per cent anyway.
_DEAR, _VERY_DEAR = 1.25, 2.0
_FINE = 0.005  # of an output's spread: an error that no statement is blamed for
_SETTLES, _AT_REST = "it settles", "it starts at rest"
_RESTING_ROWS = 30
_HORIZON, _FORECAST_ROWS = 10, 4000


def stated(result: RecordFit, knowledge: Knowledge, conditions: Requirements | None) -> RecordFit:
    """The result with its statements saved and its bounds in force. Every network is checked."""
    model = result.model
    if conditions:
        kept = [one for member in model._members for one in _checked(member, model, conditions)]
        if not kept and model._baseline and (kept := _checked(model._baseline, model, conditions)):
            warn("no network kept to what you stated, so the linear model is returned")
            result = replace(
                result, rmse=result.linear_rmse, held_out_rmse=result.linear_held_out_rmse
            )
        if not kept:
            raise TrainingError("no usable model keeps to what you stated. Try fewer statements")
        model = replace(model, _members=tuple(kept))
    signals = replace(model.signals, bounds=knowledge.bounds)
    saved = knowledge._json(conditions.duration if conditions else 0.0)
    return replace(result, model=replace(model, _signals=signals, _knowledge=saved))


def _checked(
    member: TrainedNetwork, model: RecurrentModel, of: Requirements
) -> list[TrainedNetwork]:
    """The network, starting from its rest if it has one, or nothing if it breaks a statement."""
    inspector, start = of.on(member.network, model._timing, member.time_scale), None
    if of.rests:
        start = inspector.rest_near(inspector.plant(member.weights), member.initial_state)
        member = replace(member, initial_state=start, earlier_input=of.rests.u[0])
    return [member] if inspector.holds(member.weights, member.visited, start) else []


def kept_anyway(free: RecordFit, knowledge: Knowledge, of: Requirements) -> bool:
    """Whether every network of a fit without the knowledge keeps to it all the same."""
    model = free.model
    if of.rests or free.status.reason is Reason.INTERRUPTED:  # no rest is exact by chance
        return False
    return all(
        of.on(one.network, model._timing, one.time_scale).plant(one.weights).integrators
        == knowledge.integrates * len(model.outputs)
        and _checked(one, model, of)
        for one in model._members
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
    held: RecordFit, free: RecordFit, knowledge: Knowledge, of: Requirements, record: Record
) -> None:
    """Compare with a fit that had no knowledge, by the free run and by forecasts on a record."""
    broken, floor = list(_broken(free, knowledge, of)), _FINE * held.model.signals.outputs.scale
    # A statement that spoils only the training error has merely prevented overfitting.
    kind, before, after = "free run's", free.rmse, held.rmse
    ratios = np.fmin(after / (before + floor), held.held_out_rmse / (free.held_out_rmse + floor))
    if _SETTLES in broken and not (ratios > _DEAR).any():
        kind = f"{_HORIZON}-sample forecast's"
        before, after = (_ahead(one.model, record) for one in (free, held))
        ratios = after / (before + floor)
    j = int(np.nan_to_num(ratios).argmax())
    if ratios[j] > (_DEAR if broken else _VERY_DEAR):
        claims = f"the statement that {', and that '.join(broken)}" if broken else "a statement"
        warn(
            f"the record contradicts {claims}: "
            f"keeping to what you stated raises the {kind} RMS error of {held.model.outputs[j]!r} "
            f"from {before[j]:.3g} to {after[j]:.3g}. Check the statements, and the record"
            + ". If an input steps in the first row, add a row before it"
            * (_AT_REST in broken)
        )


def _ahead(model: RecurrentModel, record: Record) -> Array:
    record = record[:_FORECAST_ROWS]
    with warnings.catch_warnings(action="ignore", category=TautnetWarning):
        return rms(model.forecast(record, _HORIZON).y - record.y)


def _broken(free: RecordFit, knowledge: Knowledge, of: Requirements) -> Iterator[str]:
    """The statements that the leading network of a free fit plainly breaks."""
    model, member = free.model, free.model._members[0]
    inspector = of.on(member.network, model._timing, member.time_scale)
    plant, scale = inspector.plant(member.weights), model.signals.outputs.scale
    steady = inspector.equilibria(plant, member.visited.mean(axis=0))
    # A search returns a mode that does not decay only on evidence.
    poles = steady.poles().values if steady else np.zeros(1)
    if of.settles and not knowledge.integrates and (plant.integrators or np.mean(poles.real > 0)):
        yield _SETTLES
        return
    if knowledge.integrates and not plant.integrators:
        yield "it integrates"
    if steady and of.signs.any():
        wrong = inspector.gains(steady).values.reshape(len(steady.u), -1) > 1
        for j, i in np.argwhere(of.signs)[wrong.mean(axis=0) > 0.25]:
            verb = "raises" if of.signs[j, i] > 0 else "lowers"
            yield f"{model.inputs[i]!r} {verb} {model.outputs[j]!r}"
    if of.rests:
        u = np.tile(model.signals.inputs.to_user(of.rests.u[0]), (_RESTING_ROWS, 1))
        with warnings.catch_warnings(action="ignore", category=TautnetWarning):
            moves = np.ptp(model.run(Record(u=u, dt=model.step)).y, axis=0)
        if not (moves < 5 * free.rmse + 10 * _FINE * scale).all():
            yield _AT_REST

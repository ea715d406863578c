"""A search or an update that keeps to the user's knowledge."""

import warnings
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from tautnet.data.record import Record
from tautnet.errors import InputError, TautnetWarning, TrainingError
from tautnet.identify.knowledge import outcome
from tautnet.identify.knowledge.conditions import Requirements
from tautnet.identify.knowledge.statements import Knowledge
from tautnet.identify.knowledge.training import FINAL_POINTS, SEARCH_POINTS, KnowledgeConstraint
from tautnet.identify.result import RecordFit
from tautnet.identify.search.constraint import Constraint
from tautnet.models.recurrent import RecurrentModel
from tautnet.models.signals import Signals
from tautnet.networks.ctrnn import CTRNN
from tautnet.networks.state_space import StateSpace
from tautnet.optimize.status import Reason

# Takes the constraints of the search and of its last stage, and a share of any time limit.
Searcher = Callable[[Constraint, Constraint, float], RecordFit]

_FREE_SHARE = 0.2  # for the search without knowledge, which shows what that costs
# Tracking equilibria and their poles makes a short record's iterations some ten times dearer.
_SETTLING_SHARE = 0.4


def check_network(knowledge: Knowledge, network: StateSpace | CTRNN, outputs: int) -> None:
    """Refuse a network that cannot have an integrator for each output."""
    fits = isinstance(network, StateSpace) and (network.states or outputs) >= outputs
    if knowledge.integrates and not fits:
        raise InputError(f"to integrate, a state-space network needs {outputs} state(s) or more")


def search_with(
    knowledge: Knowledge,
    search: Searcher,
    segments: Sequence[Record],
    beginnings: Collection[float],
    signals: Signals,
) -> RecordFit:
    """Search on the segments of records that begin at these times."""
    knowledge, conditions = _prepared(knowledge, segments, beginnings, signals)
    final = _constraint(knowledge, conditions)
    first = replace(final, conditions=replace(conditions, points=conditions.points[:SEARCH_POINTS]))
    with np.errstate(all="ignore"):
        found = search(first, final, 1 - _FREE_SHARE * knowledge._dynamic)
        held = outcome.stated(found, knowledge, conditions)
        if not knowledge._dynamic or held.status.reason is Reason.INTERRUPTED:
            return held
        # The model is complete, so nothing that befalls the comparison may lose it.
        with suppress(TrainingError, KeyboardInterrupt):
            with warnings.catch_warnings(action="ignore", category=TautnetWarning):
                free = search(Constraint(), Constraint(), _FREE_SHARE)
            better = np.log(free.held_out_rmse / held.held_out_rmse).sum() < 0
            if better and outcome.kept_anyway(free, knowledge, conditions):
                return outcome.stated(free, knowledge, conditions)
            outcome.warn_of_cost(held, free, knowledge, first.conditions, max(segments, key=len))
    return held


def update_with(
    knowledge: Knowledge | None,
    update: Callable[[Constraint], RecordFit],
    records: Sequence[Record],
    old: RecurrentModel,
) -> RecordFit:
    """Update a model with its own knowledge, or with other."""
    own, duration = Knowledge._of_json(old.knowledge)
    if knowledge and knowledge.integrates != own.integrates:
        raise InputError("an update cannot change whether the model integrates. Fit anew")
    if (knowledge or own) == Knowledge():
        return outcome.stated(update(Constraint()), Knowledge(), None)
    records = [old._record(record, None) for record in records]
    beginnings = {record.t[0] for record in records}
    knowledge, conditions = _prepared(knowledge or own, records, beginnings, old.signals)
    conditions = replace(conditions, duration=max(conditions.duration, duration))
    with np.errstate(all="ignore"):
        return outcome.stated(update(_constraint(knowledge, conditions)), knowledge, conditions)


def bounded(knowledge: Knowledge | None, fit: Callable[[], RecordFit]) -> RecordFit:
    """Fit equations, whose outputs may be clipped. All else is theirs to state."""
    if knowledge and knowledge._dynamic:
        raise InputError("equations state the dynamics themselves, so they take only bounds")
    result = fit()
    if not knowledge:
        return result
    model = result.model
    return outcome.stated(result, knowledge._named(model.inputs, model.outputs, model.units), None)


def _prepared(
    knowledge: Knowledge,
    segments: Sequence[Record],
    beginnings: Collection[float],
    signals: Signals,
) -> tuple[Knowledge, Requirements]:
    knowledge = knowledge._named(signals.inputs.names, signals.outputs.names, signals.units)
    outcome.warn_of_values_outside(knowledge, segments)
    signals = replace(signals, bounds=knowledge.bounds)
    return knowledge, Requirements.of(knowledge, signals, segments, beginnings, FINAL_POINTS)


def _constraint(knowledge: Knowledge, conditions: Requirements) -> KnowledgeConstraint:
    outputs, otherwise = len(conditions.signs), 0 if conditions.settles else None
    share = _SETTLING_SHARE if conditions.settles else 1.0
    return KnowledgeConstraint(conditions, outputs if knowledge.integrates else otherwise, share)

"""From a finished search to the model, its errors and what the user should be warned of."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tautnet.arrays import Array
from tautnet.errors import TrainingError, warn
from tautnet.identify.dataset import Dataset
from tautnet.identify.finishing import Finished, Finisher
from tautnet.identify.result import RecordFit
from tautnet.identify.search.layout import FOLDS
from tautnet.identify.search.race import Search
from tautnet.identify.search.ranking import Candidate, together
from tautnet.identify.search.starts import systems_of
from tautnet.identify.search.training import TOLERANCE
from tautnet.identify.search.validation import FREE
from tautnet.models.fit import history_columns
from tautnet.models.recurrent import RecurrentModel
from tautnet.models.scores import rms
from tautnet.models.signals import Signals
from tautnet.models.trained import TrainedNetwork, combine
from tautnet.optimize.status import Reason, Status, iteration_limit

# Leaving more than this part of an output's spread unexplained deserves a warning.
_POOR = 0.7
# The linear model's share of the last stage, when it is only a yardstick.
_BASELINE_SHARE = 0.05
# The log of how much worse than that a model may run on its own training records.
_WORSE = 0.3

Networks = list[tuple[TrainedNetwork, Array]]


def conclude(search: Search, finisher: Finisher, signals: Signals, most: int | None) -> RecordFit:
    """Finish the linear model, and up to ``most`` networks if they beat it or were asked for."""
    most = most or (1 if search.space.family.sized else search.plan.policy.team * FOLDS)
    linear, team = search.ranking.best(search.linear)[0], _team(search, most)
    timing = finisher.data.timing
    chosen = [Finished.of(search.layout, one) for one in team]
    if team != [linear]:
        apart = replace(finisher, effort=replace(finisher.effort, l1=0.0), budget=0.0)
        [yardstick] = apart.finish([Finished.of(search.layout, linear)], _BASELINE_SHARE)
        finisher.interrupted = apart.interrupted
    final, continuous = finisher.make_continuous(finisher.finish(chosen))
    final = [one for one in final if one.sound.any()] or final
    validation, data = together(team), finisher.data
    networks = _networks(final, most)
    baseline = networks if team == [linear] else _networks([yardstick], 1)
    errors = [training_error(networks, data)] * 2
    if baseline is not networks:
        errors[1] = training_error(baseline, data)
    # Training on all the data can go wrong where the search did not.
    simulates = search.space.family.allows_linear and search.ranking.shares[FREE]
    if simulates and data.timing == timing and np.log(errors[0] / errors[1]).mean() > _WORSE:
        final, networks, validation, errors[0] = (
            [yardstick],
            baseline,
            linear.verdict.validation,
            errors[1],
        )
    history = final[0].trained.history
    model = RecurrentModel(
        tuple(network for network, _ in networks),
        replace(data.timing, continuous=continuous),
        signals,
        baseline[0][0],
        history_columns(history),
    )
    held_out = (one.expected()[FREE] for one in (validation, linear.verdict.validation))
    scaled = (*errors, *held_out)
    _warn_of_weaknesses(model, final[0], scaled[0])
    if final[0].design.structure.integrators and not search.space.integrators:
        warn(
            "no model that settles does as well, so this one integrates: held inputs make it drift"
        )
    status = _status(search, finisher, final[0])
    return RecordFit(model, status, history, *(error * signals.outputs.scale for error in scaled))


def _team(search: Search, most: int) -> list[Candidate]:
    """Networks must beat the linear models by more than luck."""
    ranking, size = search.ranking, search.plan.policy.team
    linear = ranking.team(search.linear, min(most, size))
    if not search.nonlinear:
        return linear
    networks = ranking.team(
        search.nonlinear, min(-(-most // min(search.layout.networks, FOLDS)), size)
    )
    wins = networks[0].verdict.sound.any() and ranking.beats(together(networks), together(linear))
    return networks if wins or not search.space.family.allows_linear else linear


def _networks(final: Sequence[Finished], most: int) -> Networks:
    """Each design's best network comes before any design's second best."""
    each = [one.networks(FOLDS) for one in final]
    networks = [own[rank] for rank in range(FOLDS) for own in each if rank < len(own)]
    if not networks:
        raise TrainingError(
            "no usable model: the free run diverged on the training record. "
            "Try fewer units, more restarts or another seed"
        )
    return networks[:most]


def training_error(networks: Networks, data: Dataset) -> Array:
    """The scaled error of a fresh free run, from each record's trained initial state."""
    errors, late = [], max(network.delays.max(initial=0) for network, _ in networks)
    for run in data.runs:
        outputs = []
        for network, starts in networks:
            member = replace(network, initial_state=starts[run.origin], earlier_input=run.u[0])
            outputs.append(member.run(data.timing, run.t, run.u, run.y[:0])[1])
        simulated = np.nan_to_num(combine(np.array(outputs)), nan=np.inf)
        errors.append((simulated - run.y)[min(late, len(run) // 2) :])
    return rms(np.vstack(errors))


def _status(search: Search, finisher: Finisher, best: Finished) -> Status:
    reason, done = best.trained.reason, len(best.trained.history)
    if finisher.interrupted:
        return Status(Reason.INTERRUPTED, "Interrupted; this is the best model so far.")
    if search.cut_short or reason is Reason.TIME_LIMIT:
        stage = "the search, which may take 60% of it" if search.cut_short else "training"
        return Status(Reason.TIME_LIMIT, f"The time limit cut short {stage}. More may fit better.")
    if reason is Reason.CONVERGED or best.design.lags:
        message = f"Converged: the last iterations lowered the error by less than {TOLERANCE:.1%}."
        return Status(Reason.CONVERGED, message)
    if finisher.effort.iterations <= search.plan.policy.heat:
        return iteration_limit(finisher.effort.iterations)
    message = f"Finished the planned work after {done} iterations. A time limit allows more."
    return Status(Reason.STOPPED, message)


def _warn_of_weaknesses(model: RecurrentModel, best: Finished, left: Array) -> None:
    design = best.design
    if design.unstable:
        size = ""
        if design.network.linear:
            system = systems_of(best.layout, design, best.trained.draft)[0]
            size = (
                f" (a pole of size {np.exp(system.growth(model.scheme == 'euler')):.4g} per sample)"
            )
        warn(
            f"the record shows an unstable plant{size}: no model that settles forecasts as well. "
            "No free run can follow it for long, so judge the model by its forecasts (horizon)"
        )
    elif not best.sound.any():
        warn("the model is unstable: it ran away on a variation of the training run")
    else:
        for name, part in zip(model.outputs, left, strict=True):
            if part > _POOR:
                warn(
                    f"the model explains little of {name!r}: its error is {part:.0%} of the spread"
                )
    if model.scheme != "euler" and not model.continuous:
        warn(f"the model holds only near its training step of {model.step:.6g}")

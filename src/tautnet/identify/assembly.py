"""From refitted candidates to a model, with its errors and its status."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from tautnet.arrays import Array
from tautnet.errors import TrainingError
from tautnet.identify.dataset import Dataset, Run
from tautnet.identify.finishing import finished, with_error_bars
from tautnet.identify.refit import Refit, Refitted
from tautnet.identify.result import RecordFit
from tautnet.identify.settling import Fate, settles_late
from tautnet.identify.validation import FREE, NEXT
from tautnet.identify.weighing import expected_error
from tautnet.models.combination import Adaptation
from tautnet.models.ensemble import TrimmedMean
from tautnet.models.fit import history_columns
from tautnet.models.recurrent import RecurrentModel
from tautnet.models.scores import default_warmup, rms
from tautnet.models.signals import Signals
from tautnet.models.trained import TrainedNetwork
from tautnet.models.warmup import warmed_up
from tautnet.optimize.status import Reason, Status, iteration_limit
from tautnet.training.trainer import TOLERANCE

_WITH_ERROR_BARS = 4  # candidates
_MOST_WARM = 100_000  # samples of a run from a warm-up
_FAR_WORSE = 2.0  # times the training error of a candidate's best member


class Entrant(NamedTuple):
    """A network that may join the model.

    Attributes:
        source: The candidate that it is a member of.
        errors: (samples, outputs) of a fresh free run over each training record. They are NaN
            without a measurement, and within the dead time at a record's start.
        warm_error: Gives the RMS errors (outputs,) of a run that must find its start, as a user's
            does. Only a choice between members needs them.
    """

    member: TrainedNetwork
    source: Refitted
    errors: Array
    warm_error: Callable[[], Array]
    admissible: bool
    fate: Fate
    fold: int


def entrants(refit: Refit, one: Refitted, most: int) -> list[Entrant]:
    """A refitted candidate's best members. Of those that are not admissible, at most one."""
    final, found = one.final, list[Entrant]()
    errors = np.array([np.log(own.noise).mean() for own in final.members])
    ranked = np.lexsort((errors, ~final.admissible))[: max(final.admissible.sum(), 1)]
    ranked = ranked[~(errors[ranked] > errors[ranked[0]] + np.log(_FAR_WORSE))]
    ranked = ranked[np.argsort(final.fates[ranked], kind="stable")][:most]
    chosen = [k for k in ranked if np.isfinite(final.members[k].noise).all()]
    for k, member in zip(chosen, finished(refit, one, chosen), strict=True):
        fate = Fate(final.fates[k] or settles_late(member, refit.data))
        errors = _free_run_errors(member, refit.data)
        warm = cache(partial(_warm_error, member, refit.data))
        found.append(Entrant(member, one, errors, warm, bool(final.admissible[k]), fate, k))
    return found


def _free_run_errors(member: TrainedNetwork, data: Dataset) -> Array:
    errors = []
    for k, (run, start) in enumerate(zip(data.runs, member.starts, strict=True)):
        started = replace(member, initial_state=start, earlier_input=run.u[0]) if k else member
        errors.append(_errors(started, data, run))
        errors[-1][: min(member.delays.max(initial=0), len(run) // 2)] = np.nan
    return np.vstack(errors)


def _warm_error(member: TrainedNetwork, data: Dataset) -> Array:
    run = max(data.runs, key=len)[:_MOST_WARM]
    warmup = default_warmup(len(run))
    with np.errstate(all="ignore"):
        started = warmed_up(member, data.timing, run.t, run.u, run.y[:warmup])
        return rms(_errors(started, data, run)[warmup:])


def _errors(member: TrainedNetwork, data: Dataset, run: Run) -> Array:
    """Of a free run from the member's initial state. They are infinite once it has diverged."""
    outputs = member.run(data.timing, run.t, run.u)[1]
    return np.asarray(np.where(np.isnan(outputs), np.inf, outputs) - run.y)


def assembled(
    refit: Refit,
    chosen: Sequence[Entrant],
    mean: TrimmedMean | None,
    baseline: Entrant | None,
    forecasters: Sequence[TrainedNetwork],
    signals: Signals,
    continuous: bool,
) -> RecordFit:
    """The fit of these members, of which the first leads. Without a ``mean`` they count alike."""
    if not chosen:
        raise TrainingError(
            "no usable model: the free run diverged on the training record. "
            "Try fewer units, more restarts or another seed"
        )
    leader, scale = chosen[0].source.final, signals.outputs.scale
    *members, linear_member = _with_error_bars(refit, chosen, baseline)
    model = RecurrentModel(
        tuple(filter(None, members)),
        replace(refit.data.timing, continuous=continuous),
        signals,
        linear_member,
        history_columns(leader.history),
        _weighted=mean,
        _adaptation=Adaptation.of([*chosen[0].source.validated.errors[NEXT].T], forecasters),
    )
    held_out = [one.source.validated.errors[FREE] for one in chosen]
    own = rms(combined(model._mean, [one.errors for one in chosen])) * scale
    expected = expected_error(combined(model._mean, held_out), refit.searched.parts) * scale
    linear = linear_expected = np.full(len(scale), np.nan)
    if baseline:
        linear = rms(baseline.errors) * scale
        held = baseline.source.validated.errors[FREE]
        linear_expected = expected_error(held, refit.searched.parts) * scale
    if leader.structure.process:
        status = Status(Reason.CONVERGED, "Converged.")
    elif leader.settled:
        message = f"Converged: the last iterations lowered the error by less than {TOLERANCE:.1%}."
        status = Status(Reason.CONVERGED, message)
    elif refit.setting.max_iter <= refit.setting.policy.iterations:
        status = iteration_limit(refit.setting.max_iter)
    else:
        message = f"Finished after {len(leader.history)} iterations. A time limit allows more."
        status = Status(Reason.STOPPED, message)
    return RecordFit(model, status, leader.history, own, linear, expected, linear_expected)


def _with_error_bars(
    refit: Refit, chosen: Sequence[Entrant], baseline: Entrant | None
) -> list[TrainedNetwork | None]:
    """The members, and then the baseline. Those of the heaviest candidates speak for the others."""
    every, found = [*chosen, *filter(None, [baseline])], dict[int, TrainedNetwork]()
    sources = [*{id(one.source): one.source for one in chosen}.values()][:_WITH_ERROR_BARS]
    for source in {id(one): one for one in [*sources, every[-1].source]}.values():
        own = {one.fold: one for one in every if one.source is source}
        members = with_error_bars(refit, source, {k: one.member for k, one in own.items()})
        found |= {id(one.member): new for one, new in zip(own.values(), members, strict=True)}
    return [one and found.get(id(one.member), one.member) for one in (*chosen, baseline)]


def combined(mean: TrimmedMean, errors: Sequence[Array]) -> Array:
    """An ensemble's errors from its members'. They are NaN wherever any of those is."""
    return np.where(np.isnan(errors).any(axis=0), np.nan, mean.of(np.array(errors)))

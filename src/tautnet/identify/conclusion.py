"""From a finished search to the model, its errors and what the user should be warned of."""

from dataclasses import dataclass, replace

import numpy as np

from tautnet.arrays import Array
from tautnet.errors import warn
from tautnet.identify.candidates import Entry, beats
from tautnet.identify.dataset import Dataset
from tautnet.identify.finishing import Finisher
from tautnet.identify.regression import unstable_pole
from tautnet.identify.search import Search
from tautnet.identify.selection import choose
from tautnet.identify.training import INTERRUPTED, OUT_OF_TIME
from tautnet.models.fit import Fit, history_columns
from tautnet.models.recurrent import RecurrentModel
from tautnet.models.scores import rms
from tautnet.models.signals import Signals
from tautnet.models.trained import combine

# The most networks in an ensemble by default, for each fold.
_MEMBERS = 4
# Leaving more than this part of an output's spread unexplained deserves a warning.
_POOR = 0.7


@dataclass(frozen=True, eq=False)
class RecordFit(Fit):
    """What ``fit`` returns: a ``Fit`` with more free-run errors, each per output.

    Attributes:
        linear_rmse: The linear model's error on the training records.
        held_out_rmse: The error on samples that were held out while the networks competed. The
            choice among them makes it optimistic, and holding out rare events pessimistic.
        linear_held_out_rmse: The linear model's error on the same samples.
    """

    linear_rmse: Array
    held_out_rmse: Array
    linear_held_out_rmse: Array


def conclude(search: Search, finisher: Finisher, signals: Signals, most: int | None) -> RecordFit:
    """Finish the linear model, and up to ``most`` networks if they beat it or were asked for."""
    out_of_time = search.out_of_time
    linear, linear_errors = choose(search.linear, 1)
    if _network_wins(search, linear_errors):
        default = 1 if search.space.sized else _MEMBERS * search.data.folds
        chosen, errors = choose(search.nonlinear, most or default)
        baseline = finisher.finish_baseline(linear)
        final, continuous = finisher.make_continuous(finisher.finish(chosen))
    else:
        final, continuous = finisher.make_continuous(finisher.finish(linear))
        baseline, errors = final, linear_errors
    data, history, status = finisher.data, final[0].history, final[0].trained.status
    if finisher.interrupted:
        status = INTERRUPTED
    elif out_of_time and not status.converged:
        status = OUT_OF_TIME
    members, timing = tuple(e.member for e in final), replace(data.timing, continuous=continuous)
    model = RecurrentModel(members, timing, signals, baseline[0].member, history_columns(history))
    scaled = (_error(final, data), _error(baseline, data), rms(errors), rms(linear_errors))
    _warn_of_weaknesses(model, final[0], data, scaled[0])
    return RecordFit(model, status, history, *(error * signals.outputs.scale for error in scaled))


def _network_wins(search: Search, linear_errors: Array) -> bool:
    """The leader is judged, since an ensemble is picked on the very errors that would judge it."""
    if not search.nonlinear or not search.space.allows_linear:
        return bool(search.nonlinear)
    return beats(search.data, search.nonlinear[0].held_out, linear_errors)


def _error(entries: list[Entry], data: Dataset) -> Array:
    """The scaled error of a fresh free run, from each run's trained initial state."""
    errors = []
    for k, run in enumerate(data.runs):
        outputs = []
        for entry in entries:
            start = entry.trained.draft.starts[k]
            member = replace(entry.member, initial_state=start, earlier_input=run.u[0])
            outputs.append(member.run(data.timing, run.t, run.u, run.y[:0])[1])
        errors.append(combine(np.array(outputs)) - run.y)
    return rms(np.vstack(errors))


def _warn_of_weaknesses(model: RecurrentModel, best: Entry, data: Dataset, left: Array) -> None:
    if not best.result.bounded:
        warn("the model is unstable: it ran away on a variation of the training run")
    if pole := unstable_pole(data.resampled()):
        warn(
            f"the record looks like an unstable plant logged in closed loop (a pole of size "
            f"{pole:.3g} per sample). No free run can follow that for long: judge the model by a "
            "k-step score (horizon)"
        )
    for name, part in zip(model.outputs, left, strict=True):
        if part > _POOR:
            warn(f"the model explains little of {name!r}: its error is {part:.0%} of the spread")
    if model.scheme != "euler" and not model.continuous:
        warn(f"the model holds only near its training step of {model.step:.6g}")

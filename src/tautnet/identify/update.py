"""Going on from an old model on new records."""

import math
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tautnet.arrays import Array
from tautnet.compiled.lanes import LANES, in_lanes
from tautnet.data.record import Record
from tautnet.errors import TautnetWarning, TrainingError, warn
from tautnet.identify import dataset
from tautnet.identify.conclusion import Networks, training_error
from tautnet.identify.dataset import Dataset
from tautnet.identify.finishing import Finished
from tautnet.identify.request import Request
from tautnet.identify.result import RecordFit
from tautnet.identify.search.constraint import Constraint
from tautnet.identify.search.design import Design, Draft
from tautnet.identify.search.history import continued
from tautnet.identify.search.layout import Layout, whole_layout
from tautnet.identify.search.training import Effort, cohort_of, placed, prior_of, train
from tautnet.identify.search.trial import soundness
from tautnet.models.fit import Row, history_columns
from tautnet.models.recurrent import RecurrentModel
from tautnet.models.scores import default_warmup, rms
from tautnet.models.signals import Channels
from tautnet.models.trained import TrainedNetwork
from tautnet.optimize.status import Reason, Status, iteration_limit
from tautnet.threads import serial_blas

# Each lane tries a precision of the weights about their old values. States are whitened and time
# is natural, so the first lets a gain or a time constant move by some tenths.
_PRECISIONS = np.geomspace(30.0, 3e5, LANES)
# The firmest is kept whose squared errors exceed the least by no more than this many variances.
_BY_CHANCE = 8.0
# The errors' correlation, which scales that, falls as the model catches up. So it is taken again.
_ROUNDS, _ITERATIONS = 3, 15
_HELD_OUT = 0.3


def checked_update(
    update: Callable[[list[Record]], RecordFit],
    given: Record | Sequence[Record],
    old: RecurrentModel,
) -> RecordFit:
    """The update on all the records. Its held-out errors are those of one without their end."""
    records = [old._record(record, None) for record in dataset.listed(given)]
    dataset.require_samples(records)
    *others, last = records
    cut = len(last) - int(_HELD_OUT * len(last))
    warmup = default_warmup(len(last))
    with serial_blas(), np.errstate(all="ignore"):
        final, unseen = update(records), last[cut - warmup :]
    if final.status.reason is Reason.INTERRUPTED or np.isnan(unseen.y[:warmup]).all():
        return final
    with (
        warnings.catch_warnings(action="ignore", category=TautnetWarning),
        serial_blas(),
        np.errstate(all="ignore"),
    ):
        partial = update([*others, last[:cut]]).model
        before, after, linear = (
            _error(one, unseen, warmup) for one in (old, partial, partial.baseline)
        )
    if np.log(after / before).mean() > 0.1:
        warn("on the end of the record, the update did worse than the old model")
    return replace(
        final, held_out_rmse=after, linear_held_out_rmse=linear, earlier_held_out_rmse=before
    )


def _error(model: RecurrentModel | None, record: Record, warmup: int) -> Array:
    if model is None:
        return np.full(len(record.outputs), np.nan)
    run = model.run(record, warmup)
    return rms((np.nan_to_num(run.y, nan=np.inf) - run.record.y)[warmup:])


def update_networks(
    given: list[Record],
    old: RecurrentModel,
    request: Request,
    constraint: Constraint,
    say: Callable[[str], None],
) -> RecordFit:
    """Train each of the model's networks on, with a prior about its old weights."""
    # An update runs twice: once to be kept, and once to be judged.
    deadline = time.time() + (request.time_limit or math.inf) / 2
    effort = Effort(
        min(request.max_iter or _ITERATIONS, _ITERATIONS), request.solver, deadline, constraint
    )
    signals, timing = old.signals, old._timing
    records = [part for record in given for part in record._segments()]
    data = Dataset(dataset.scaled_runs(records, signals), timing)
    layout, members = (
        whole_layout(data),
        [*old._members, *(old.baseline._members if old.baseline else ())],
    )
    done: list[Finished] = []
    for member in members:
        say(f"Updating network {len(done) + 1} of {len(members)}")
        share = (effort.deadline - time.time()) / (len(members) - len(done))
        done.append(_moved(layout, member, replace(effort, deadline=time.time() + share)))
    each = [one.networks(1) for one in done]
    if not all(each):
        raise TrainingError("no usable model: the old one diverges on these records. Fit anew")
    # The new records may show only a part of the states that the network knows.
    networks: Networks = [
        (replace(new, visited=np.vstack([new.visited[::2], member.visited[::2]])), starts)
        for [(new, starts)], member in zip(each, members, strict=True)
    ]
    networks, baseline = networks[: len(old._members)], networks[len(old._members) :]
    inputs, outputs = (
        _spanning(channels, [getattr(record, role) for record in records])
        for channels, role in ((signals.inputs, "u"), (signals.outputs, "y"))
    )
    history, none = done[0].trained.history, np.full(len(old.outputs), np.nan)
    model = RecurrentModel(
        tuple(network for network, _ in networks),
        timing,
        replace(signals, inputs=inputs, outputs=outputs),
        baseline[0][0] if baseline else None,
        history_columns(history),
        _knowledge=old.knowledge,
    )
    own, linear = (
        training_error(own, data) * outputs.scale if own else none for own in (networks, baseline)
    )
    return RecordFit(model, _status(done, effort), history, own, linear, none, none)


def _moved(layout: Layout, member: TrainedNetwork, effort: Effort) -> Finished:
    network, noise = member.network, member.noise_model
    gain = noise.gain if noise else np.zeros((network.states, network.outputs))
    weights = in_lanes(np.append(member.weights, gain)[:, None])
    design = Design(network, tuple(member.delays.tolist()), 1.0, bool(gain.any()), unstable=True)
    spans, visited = len(layout.laid(design.delays).tracks.spans), member.visited[..., None]
    starts = in_lanes(np.tile(visited.mean(axis=0), (spans, 1, 1)))
    draft = Draft(weights, starts, member.time_scale, visited.repeat(LANES, -1))
    draft = placed(cohort_of(layout, design, draft), draft, _ITERATIONS)
    precisions = _PRECISIONS[: layout.networks]
    prior = replace(prior_of(design), decay=precisions, centre=weights.copy())
    history: list[Row] = []
    for _ in range(_ROUNDS):
        # Weights that are zero are so by the old model's structure.
        trained = train(
            layout, design, draft, effort, trained=np.flatnonzero(weights[:, 0]), prior=prior
        )
        draft, history = trained.draft, continued(history, trained.history)
    sound = soundness(layout, design, trained, effort)
    counts = layout.laid(design.delays).tracks.counts
    fits = np.where(sound, (2 * counts * np.log(trained.noise)).sum(axis=0), np.inf)
    firmest = np.flatnonzero(~(fits > fits.min() + _BY_CHANCE))[-1]
    return Finished(layout, design, trained._replace(history=history), np.arange(LANES) == firmest)


def _spanning(channels: Channels, values: Sequence[Array]) -> Channels:
    every = np.vstack([channels.low, channels.high, *values])
    return replace(channels, low=np.nanmin(every, axis=0), high=np.nanmax(every, axis=0))


def _status(done: list[Finished], effort: Effort) -> Status:
    reasons = {one.trained.reason for one in done}
    if Reason.TIME_LIMIT in reasons:
        return Status(Reason.TIME_LIMIT, "The time limit cut the update short.")
    if reasons == {Reason.CONVERGED}:
        return Status(Reason.CONVERGED, "Converged: more iterations would gain nothing.")
    if effort.iterations < _ITERATIONS:
        return iteration_limit(effort.iterations)
    return Status(Reason.STOPPED, "Finished the planned iterations.")

"""``oscillator``: a network that holds a rhythm for good."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tautnet.arrays import Array
from tautnet.data.record import Record
from tautnet.errors import InputError, TrainingError, require_count, require_positive, warn
from tautnet.models.fit import Fit, history_columns
from tautnet.models.recurrent import RecurrentModel
from tautnet.models.scores import rms
from tautnet.models.signals import Channels, Signals
from tautnet.models.trained import TrainedNetwork
from tautnet.networks.ctrnn import CTRNNetwork, additive_weights
from tautnet.optimize.status import Reason, Status
from tautnet.threads import serial_blas
from tautnet.tracking.oscillators.clocks import clock_for
from tautnet.tracking.oscillators.courses import courses_of
from tautnet.tracking.oscillators.cycle import LAP
from tautnet.tracking.oscillators.family import family_of
from tautnet.tracking.oscillators.growth import Candidate, Growth
from tautnet.tracking.oscillators.orbit import Orbit, close, even_laps, floquet_multipliers
from tautnet.tracking.oscillators.rhythms import Rhythm, rhythms_of
from tautnet.trajectory.accuracy import departure
from tautnet.trajectory.grid import Timing
from tautnet.trajectory.problem import Segment
from tautnet.trajectory.refinement import refine
from tautnet.trajectory.schemes import RK4

_MOST_NEURONS = 64  # the Gauss-Newton matrix grows as the fourth power: 150 MB here
# How near rk4 must stay to the differential equation over a lap, in standard deviations. At
# another step, or in another solver, the hundredth lap is then still in phase.
_AGREEMENT = 1e-5
_MOST_HALVINGS = 9
# A lap closed on a grid this much finer than it needs is closed on any finer one too.
_FINER = 8
# A network that leaves more of the variance than this has not learned the rhythm.
_UNEXPLAINED = 0.5


@dataclass(frozen=True, eq=False)
class OscillatorFit(Fit):
    """A trained oscillator. Its ``rmse`` compares each sample with a free run at the same phase.

    Attributes:
        rhythms: For each recorded value of the ``inputs``: the model's ``period`` and ``rmse``
            there, the number of ``cycles``, their ``recorded_period`` with its standard deviation
            ``period_spread``, and their RMS ``scatter`` about the mean cycle.
    """

    rhythms: list[dict[str, Any]]


def oscillator(
    record: Record | Sequence[Record] | ArrayLike,
    period: float | None = None,
    *,
    neurons: int | None = None,
    tolerance: float = 0.005,
    step: float | None = None,
    restarts: int = 3,
    time_limit: float | None = None,
    seed: int = 0,
) -> OscillatorFit:
    """Train a CTRNN whose attracting cycle passes through the samples.

    The model starts on its cycle, at the phase of the first sample. It is returned only if its
    Floquet multipliers, but for the one at 1, are within 0.5, and it recovers from pushes. With
    inputs, its period and shape follow them, and it is checked between the recorded values too.

    Args:
        record: A record of one or more cycles, a list of such records, or an array (samples,
            outputs). Cycles are aligned by phase and averaged. Samples may be missing. If there
            are inputs, each record holds them constant.
        period: The length of the model's cycle, in the record's unit of time. By default the
            recorded cycles' mean. With inputs, it applies only to records of one cycle.
            Samples without times share a given period evenly, and the last may repeat the first.
        neurons: The network's size. By default it grows until it meets the tolerance.
        tolerance: The RMS error aimed for, beyond the samples' own noise, as a part of each
            output's standard deviation.
        step: The interval at which the model gives samples. By default the first record's, or
            1/200 of the period if that is uneven or does not divide a single cycle.
        restarts: The most networks to grow. The search ends with the first that is good enough.
        time_limit: Seconds after which the best network so far is taken.
        seed: Fixes the random choices.

    Returns:
        A ``Fit`` with ``rhythms`` too: for each recorded value of the inputs, a dict of the
        model's period and error there, and of how much the recorded cycles differ.

    Raises:
        TrainingError: If no network was found that follows the samples and attracts.
    """
    _check(period, neurons, tolerance, step, restarts, time_limit, seed)
    deadline = time.monotonic() + (time_limit or math.inf)
    with serial_blas(), np.errstate(over="ignore", invalid="ignore"):
        rhythms, signals = rhythms_of(_records(record), period)
        if period is None or signals.inputs.names:
            period = rhythms[0].period
        step = step or min(rhythms[0].step, period)
        if not 1e-6 <= step / period <= 1:
            raise InputError(f"the step, {step:g}, must lie between period / 1e6 and the period")
        clock = clock_for(family := family_of(rhythms))
        search = Growth(clock, courses_of(clock, family), tolerance, neurons, deadline)
        found = _accept(search.best(restarts, seed), search)
        orbit, timing, lap = _on_its_own_grid(found, step, period)
    noise = np.maximum(np.hypot(found.errors[0], rhythms[0].scatter), tolerance)
    network, weights = _with_inputs(orbit, found.steering)
    model = RecurrentModel(
        (TrainedNetwork.trained(network, weights, period / LAP, orbit.run(lap)[0], noise),),
        timing,
        signals,
        _history=history_columns(search.history),
        _period=float(period),
        _floquet_multipliers=floquet_multipliers(orbit, lap),
    )
    errors, rows = [], []
    for own, rhythm in zip([orbit, *found.orbits[1:]], rhythms, strict=False):
        length = period * _slower(own, orbit)
        errors.append(_errors(model, own.start, length, rhythm))
        rows.append(_row(signals, rhythm, length, errors[-1]))
    left = rms(np.vstack(errors))
    status = _status(found, search, left, rhythms, signals.outputs)
    return OscillatorFit(model, status, search.history, left * signals.outputs.scale, rows)


def _records(given: Any) -> list[Record]:
    if isinstance(given, list | tuple) and given and all(isinstance(r, Record) for r in given):
        return list(given)
    return [given if isinstance(given, Record) else Record(y=given)]


def _with_inputs(orbit: Orbit, steering: Array) -> tuple[CTRNNetwork, Array]:
    """The inputs drive the neurons alone. In the read-out, a step of them would be a jump."""
    connections, leak, bias, read_out = orbit.parts()
    n, inputs = steering.shape
    rate = additive_weights(connections, leak, np.column_stack([leak[:, None] * steering, bias]))
    read_out = np.insert(read_out, [n] * inputs, 0.0, axis=1)
    return CTRNNetwork(n, inputs, len(read_out)), np.r_[rate, read_out.ravel()]


def _slower(orbit: Orbit, first: Orbit) -> float:
    """One orbit's period over another's. Each was sped up until its own was a lap."""
    return float(orbit.parts()[1][0] / first.parts()[1][0])


def _errors(model: RecurrentModel, start: Array, period: float, rhythm: Rhythm) -> Array:
    """A free run's errors at the samples. As it repeats, one lap serves for every cycle."""
    phases, where = np.unique((np.r_[0.0, rhythm.phases] % 1).round(12), return_inverse=True)
    model = replace(model, _members=(replace(model._members[0], initial_state=start),))
    u = np.tile(model._signals.inputs.to_user(rhythm.inputs), (len(phases), 1))
    run = model.simulate(Record(t=period * phases, u=u))
    return np.asarray(model._signals.outputs.to_network(run)[where[1:]] - rhythm.y)


def _row(signals: Signals, rhythm: Rhythm, period: float, errors: Array) -> dict[str, Any]:
    def named(channels: Channels, values: Array) -> dict[str, float]:
        return dict(zip(channels.names, values.tolist(), strict=True))

    return {
        "inputs": named(signals.inputs, signals.inputs.to_user(rhythm.inputs)),
        "period": period,
        "rmse": named(signals.outputs, rms(errors) * signals.outputs.scale),
        "cycles": len(rhythm.lengths),
        "recorded_period": rhythm.period,
        "period_spread": float(rhythm.lengths.std()),
        "scatter": named(signals.outputs, rhythm.scatter * signals.outputs.scale),
    }


def _check(
    period: float | None,
    neurons: int | None,
    tolerance: float,
    step: float | None,
    restarts: int,
    time_limit: float | None,
    seed: int,
) -> None:
    require_positive(tolerance=tolerance)
    require_positive(period=period, step=step, time_limit=time_limit, optional=True)
    require_count("restarts", restarts, 1)
    require_count("seed", seed, 0)
    if neurons is not None:
        require_count("neurons", neurons, 1)
        if neurons > _MOST_NEURONS:
            raise InputError(f"an oscillator has at most {_MOST_NEURONS} neurons, not {neurons}")


def _remedy(search: Growth) -> str:
    return "Check the period, or allow more " + ("time" if search.late else "neurons or restarts")


def _accept(found: Candidate | None, search: Growth) -> Candidate:
    if search.late and not search.history:
        raise TrainingError(
            f"the time limit is too short for one iteration on {search.goals.shape[1]:,} outputs"
        )
    if found is None:
        raise TrainingError(f"no network with an attracting cycle was found. {_remedy(search)}")
    return found


def _on_its_own_grid(found: Candidate, step: float, period: float) -> tuple[Orbit, Timing, Segment]:
    """Choose the model's substeps, and close the first lap exactly as the model will run it."""
    first, network = found.orbits[0], found.orbits[0].network

    def closed(steps: int) -> tuple[Orbit | None, int, Segment]:
        own = round(math.ceil(steps * step / period) * period / step)
        lap = even_laps(min(own, _FINER * steps), network.outputs)
        return close(first, lap), steps, lap

    def agrees(on: tuple[Orbit | None, int, Segment]) -> bool:
        orbit, _, lap = on
        if orbit is None:
            return False
        runs = [(orbit, lap)]
        for other in found.orbits[1:]:
            runs.append((other, even_laps(int(len(lap) * _slower(other, first)), network.outputs)))
        return all(
            departure(network, one.weights, RK4, own, one.start).max() <= _AGREEMENT
            for one, own in runs
        )

    (orbit, steps, lap), agreed = refine(
        closed(found.steps // 2), agrees, lambda on: closed(2 * on[1]), _MOST_HALVINGS
    )
    if orbit is None or not agreed:
        raise TrainingError("the cycle found is too stiff to simulate. Try another seed")
    return orbit, Timing("rk4", step, math.ceil(steps * step / period), continuous=True), lap


def _status(
    found: Candidate, search: Growth, errors: Array, rhythms: list[Rhythm], outputs: Channels
) -> Status:
    """Say how well the samples are followed. Refuse a model that explains too little of them."""
    if (left := np.mean(errors[outputs.high > outputs.low] ** 2)) > _UNEXPLAINED:
        raise TrainingError(
            "no attracting cycle that follows the samples was found: the best leaves "
            f"{min(left, 1):.0%} of their variance. {_remedy(search)}"
        )
    worst = np.argmax(np.max(found.errors / search.goals, axis=0))
    result = (
        f"with {len(found.steering)} neurons, the RMS error of {outputs.names[worst]!r} is "
        f"{errors[worst]:.2%} of its standard deviation"
    )
    counts = [np.sum(~np.isnan(one.y[:, worst])) for one in rhythms]
    scatter = np.average([one.scatter[worst] ** 2 for one in rhythms], weights=counts) ** 0.5
    if scatter:
        result += f", and the recorded cycles differ from their own mean by {scatter:.2%}"
    else:
        result += f"; the tolerance and its noise allow {search.goals[:, worst].max():.2%}"
    if found.miss <= 1:
        reached = "the mean cycle" if scatter else "the tolerance"
        return Status(Reason.TARGET_REACHED, f"Reached {reached}: {result}.")
    if not search.fair(found):
        warn(f"the cycle attracts, but follows the samples loosely: {result}")
    if search.late:
        return Status(Reason.TIME_LIMIT, f"Stopped at the time limit: {result}.")
    if search.fair(found):
        return Status(Reason.CONVERGED, f"Converged near the tolerance: {result}.")
    return Status(Reason.STALLED, f"Stalled: {result}. More neurons or restarts may fit better.")

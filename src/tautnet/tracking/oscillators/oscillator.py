"""``oscillator``: a network that holds a rhythm for good."""

import math
import time

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline

from tautnet.arrays import Array
from tautnet.data.record import Record
from tautnet.errors import InputError, TrainingError, require_count, require_positive, warn
from tautnet.models.fit import Fit, history_columns
from tautnet.models.recurrent import RecurrentModel
from tautnet.models.scores import rms
from tautnet.models.signals import Channels, Signals
from tautnet.models.trained import TrainedNetwork
from tautnet.optimize.status import Reason, Status
from tautnet.threads import serial_blas
from tautnet.tracking.oscillators.cycle import LAP, fold, sample_times, usual_step
from tautnet.tracking.oscillators.growth import Attractor, Growth
from tautnet.tracking.oscillators.orbit import Orbit, close, even_laps, floquet_multipliers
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
_FINEST = 8192  # samples of a lap, between which a spline is as good as a run
# A network that leaves more of the variance than this has not learned the rhythm.
_UNEXPLAINED = 0.5


def oscillator(
    record: Record | ArrayLike,
    period: float,
    *,
    neurons: int | None = None,
    tolerance: float = 0.005,
    step: float | None = None,
    restarts: int = 3,
    time_limit: float | None = None,
    seed: int = 0,
) -> Fit:
    """Train a CTRNN without inputs whose attracting cycle passes through the samples.

    The model starts on its cycle, at the phase of the first sample. It is returned only if its
    Floquet multipliers, but for the one at 1, are within 0.5, and it recovers from pushes.

    Args:
        record: One cycle: a record of outputs, or an array (samples, outputs). Samples without
            times share the period evenly. The last may repeat the first, and some may be missing.
        period: The length of a cycle, in the record's unit of time.
        neurons: The network's size. By default it grows until it meets the tolerance.
        tolerance: The RMS error aimed for, beyond the samples' own noise, as a part of each
            output's standard deviation.
        step: The interval at which the model gives samples. By default the record's, if that is
            even and divides the period, and otherwise 1/200 of the period.
        restarts: The most networks to grow. The search ends with the first that is good enough.
        time_limit: Seconds after which the best network so far is taken.
        seed: Fixes the random choices.

    Raises:
        TrainingError: If no network was found that follows the samples and attracts.
    """
    _check(period, neurons, tolerance, step, restarts, time_limit, seed)
    deadline = time.monotonic() + (time_limit or math.inf)
    record = record if isinstance(record, Record) else Record(y=record)
    t = sample_times(record, period)
    cycle = fold(record, t, period)
    search = Growth(cycle, tolerance, neurons, deadline)
    with serial_blas(), np.errstate(over="ignore", invalid="ignore"):
        found = _accept(search.best(restarts, seed), search)
        orbit, timing, lap = _on_its_own_grid(found, step or usual_step(t, period), period)
    states, _ = orbit.run(lap)
    noise = np.maximum(found.errors, tolerance)
    no_inputs = Channels.unscaled((), record.u)
    model = RecurrentModel(
        (TrainedNetwork.trained(orbit.network, orbit.weights, period / LAP, states, noise),),
        timing,
        Signals(
            no_inputs,
            cycle.channels,
            dict(record.units),
            record.time_name,
            record.time_unit,
            record._reading,
        ),
        _history=history_columns(search.history),
        _period=float(period),
        _floquet_multipliers=floquet_multipliers(orbit, lap),
    )
    errors = (_at_samples(model, t, period, timing) - record.y) / cycle.channels.scale
    rmse = rms(errors) * cycle.channels.scale
    return Fit(model, _status(found, search), search.history, rmse)


def _at_samples(model: RecurrentModel, t: Array, period: float, timing: Timing) -> Array:
    """A free run's outputs. As it repeats, one fine lap of it serves a record of any length."""
    if max(len(t), t[-1] / timing.step * timing.substeps) <= 4 * _FINEST:
        return model.simulate(Record(t=t))
    fine = np.linspace(0.0, period, _FINEST + 1)
    return np.asarray(CubicSpline(fine, model.simulate(Record(t=fine)))(t % period))


def _check(
    period: float,
    neurons: int | None,
    tolerance: float,
    step: float | None,
    restarts: int,
    time_limit: float | None,
    seed: int,
) -> None:
    require_positive(period=period, tolerance=tolerance)
    require_positive(step=step, time_limit=time_limit, optional=True)
    require_count("restarts", restarts, 1)
    require_count("seed", seed, 0)
    if step is not None and not 1e-6 <= step / period <= 1:
        raise InputError(f"the step, {step:g}, must lie between period / 1e6 and the period")
    if neurons is not None:
        require_count("neurons", neurons, 1)
        if neurons > _MOST_NEURONS:
            raise InputError(f"an oscillator has at most {_MOST_NEURONS} neurons, not {neurons}")
        if neurons == 1:
            raise TrainingError("no attracting cycle: one neuron cannot oscillate. Allow more")


def _accept(found: Attractor | None, search: Growth) -> Attractor:
    channels = search.cycle.channels
    remedy = "Check the period, or allow more " + ("time" if search.late else "neurons or restarts")
    if search.late and not search.history:
        raise TrainingError(
            f"the time limit is too short for one iteration on {len(channels.names):,} outputs"
        )
    if found is None:
        raise TrainingError(f"no network with an attracting cycle was found. {remedy}")
    left = np.mean(found.errors[channels.high > channels.low] ** 2)
    if left > _UNEXPLAINED:
        raise TrainingError(
            "no attracting cycle that follows the samples was found: the best leaves "
            f"{min(left, 1):.0%} of their variance. {remedy}"
        )
    return found


def _on_its_own_grid(found: Attractor, step: float, period: float) -> tuple[Orbit, Timing, Segment]:
    """Choose the model's substeps, and close the lap exactly as the model will run it."""
    network = found.orbit.network

    def closed(steps: int) -> tuple[Orbit | None, int, Segment]:
        own = round(math.ceil(steps * step / period) * period / step)
        lap = even_laps(min(own, _FINER * steps), network.outputs)
        return close(found.orbit, lap), steps, lap

    def agrees(on: tuple[Orbit | None, int, Segment]) -> bool:
        orbit, _, lap = on
        if orbit is None:
            return False
        return bool(departure(network, orbit.weights, RK4, lap, orbit.start).max() <= _AGREEMENT)

    first = closed(found.steps // 2)
    (orbit, steps, lap), agreed = refine(
        first, agrees, lambda on: closed(2 * on[1]), _MOST_HALVINGS
    )
    if orbit is None or not agreed:
        raise TrainingError("the cycle found is too stiff to simulate. Try another seed")
    return orbit, Timing("rk4", step, math.ceil(steps * step / period), continuous=True), lap


def _status(found: Attractor, search: Growth) -> Status:
    worst = np.argmax(found.errors / search.goals)
    result = (
        f"with {found.orbit.network.states} neurons, the RMS error of "
        f"{search.cycle.channels.names[worst]!r} is {found.errors[worst]:.2%} of its standard "
        f"deviation; the tolerance and its noise allow {search.goals[worst]:.2%}"
    )
    if found.miss <= 1:
        return Status(Reason.TARGET_REACHED, f"Reached the tolerance: {result}.")
    if not search.fair(found):
        warn(f"the cycle attracts, but follows the samples loosely: {result}")
    if search.late:
        return Status(Reason.TIME_LIMIT, f"Stopped at the time limit: {result}.")
    if search.fair(found):
        return Status(Reason.CONVERGED, f"Converged near the tolerance: {result}.")
    return Status(Reason.STALLED, f"Stalled: {result}. More neurons or restarts may fit better.")

"""The extended Kalman filter of one trained network, in scaled signals."""

import copy
from dataclasses import dataclass

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.data import limits
from tautnet.models.combination import Adaptation
from tautnet.models.kalman import FilterGrid, FilterSystem, FilterWork, run_filter
from tautnet.models.noise import NoiseModel
from tautnet.models.trained import LEAST_NOISE, TrainedNetwork
from tautnet.networks.maps import SCRATCH, without_weights
from tautnet.trajectory.grid import Timing
from tautnet.trajectory.problem import Segment
from tautnet.trajectory.schemes import SCHEMES

# The noise starts with the covariance that it reaches in 2^10 samples. That is the stationary one,
# except near a unit root, where it stays finite.
_DOUBLINGS = 10
# A filter whose variance has grown by this factor has no digits left, and starts again.
_GROWTH = 1e12
# Without a noise model, the part of the training error's variance that each sample adds to the
# states. It lets the warm-up forget, so that it follows the latest outputs. On five plants, 0.1
# and 10 forecast about as well, but their intervals were far too narrow or too wide.
_FORGETTING = 1.0


@dataclass(frozen=True)
class FilterStart:
    """The constants of a member's filter, whose state is z = [x, v[k], ..., v[k - L + 1]].

    Attributes:
        noise: The member's noise model, or the one that stands in for it.
        state: z at the first sample.
        covariance: Its covariance.
        autoregression: (outputs, outputs * L) the next v from those in z.
        unlogged_states: The covariance that x gains in each sample while a dead time lasts, from
            the inputs before the record.
        unlogged_outputs: The variance that those inputs add to each output.
        ceiling: A prediction's square plus its variance, beyond which the filter starts again.
    """

    noise: NoiseModel
    state: Array
    covariance: Array
    autoregression: Array
    unlogged_states: Array
    unlogged_outputs: Array
    ceiling: float


def prior(member: TrainedNetwork, timing: Timing) -> FilterStart:
    """What a member's filter knows before the first sample."""
    noise, n = member.noise_model or _moving_warmup(member, timing), member.network.states
    autoregression = np.hstack([*noise.autoregression] or [0.0 * noise.covariance])
    size = n + autoregression.shape[1]
    state, covariance = np.zeros(size), np.zeros((size, size))
    state[:n], covariance[:n, :n] = member.initial_state, noise.initial_covariance
    covariance[n:, n:] = _stationary(_companion(autoregression), noise.covariance)
    ceiling = _GROWTH * max(1.0, float(covariance.max()), float(np.abs(state).max()) ** 2)
    return FilterStart(
        noise, state, covariance, autoregression, *_unlogged(member, timing), ceiling
    )


def _moving_warmup(member: TrainedNetwork, timing: Timing) -> NoiseModel:
    """The warm-up's own errors and prior, for a filter to repeat it at every sample."""
    n, p = member.network.states, member.network.outputs
    errors, spread = np.maximum(member.noise, LEAST_NOISE) ** 2, np.diag(member.spread**2)
    diffusion = _FORGETTING * errors.mean() * spread * member.time_scale / timing.step
    return NoiseModel(np.zeros((n, p)), np.zeros((0, p, p)), np.diag(errors), diffusion, spread)


def _companion(autoregression: Array) -> Array:
    outputs, size = autoregression.shape
    return np.vstack([autoregression, np.eye(size - outputs, size)])


def _stationary(companion: Array, shocks: Array) -> Array:
    power = companion / max(1.0, np.abs(np.linalg.eigvals(companion)).max())
    total = np.pad(shocks, (0, len(companion) - len(shocks)))
    for _ in range(_DOUBLINGS):
        total, power = total + power @ total @ power.T, power @ power
    return np.asarray((total + total.T) / 2)


def _unlogged(member: TrainedNetwork, timing: Timing) -> tuple[Array, Array]:
    """Each delayed input may have been a standard deviation off, for the whole of its delay."""
    network = member.network
    states, outputs = np.zeros((network.states,) * 2), np.zeros(network.outputs)

    def sample(u: Array) -> tuple[Array, Array]:
        t, none = np.array([0.0, timing.step]), np.full((2, network.outputs), np.nan)
        segment, _ = timing.segment(t, np.array([u, u]), none, member.time_scale)
        x, y = member.free_run(timing, segment, member.initial_state)
        return x[-1], y[0]

    for k in np.flatnonzero(member.delays):
        half = np.eye(network.inputs)[k] / 2
        above, below = sample(member.earlier_input + half), sample(member.earlier_input - half)
        x, y = above[0] - below[0], above[1] - below[1]
        states += member.delays[k] * np.outer(x, x)
        outputs += member.delays[k] * y**2
    return states, outputs


@dataclass(frozen=True)
class Samples:
    """Times and inputs on a model's grid, for all its members.

    Attributes:
        segment: In the user's unit of time, and without delays.
        rows: Each sample's grid point.
        shares: For each step, the part of the gain that acts at its end.
    """

    segment: Segment
    rows: Indices
    shares: Array

    @classmethod
    def at(cls, timing: Timing, t: Array, u: Array) -> "Samples":
        """A long interval counts as several samples, and a short one has less of the gain."""
        segment, rows = timing.segment(t, u, np.empty((len(t), 0)))
        parts = np.diff(rows)
        lengths = np.add.reduceat(segment.steps, rows[:-1]) / timing.step
        beats = np.clip(np.rint(lengths), 1, parts).astype(np.int64)
        interval = np.repeat(np.arange(len(parts)), parts)
        done = (np.arange(rows[-1]) - rows[interval]) * beats[interval]
        ends = (done + beats[interval]) // parts[interval] > done // parts[interval]
        return cls(segment, rows, ends * np.minimum(lengths / beats, 1.0)[interval])

    def part(self, rows: slice) -> "Samples":
        """Some of the samples. The inputs before them still act through a dead time."""
        return Samples(self.segment, self.rows[rows], self.shares)


@dataclass(frozen=True)
class Filtered:
    """What a filter makes of some samples. Arrays are (samples, outputs).

    Attributes:
        surprise: For each reading, 0, ``kalman.WILD`` or ``kalman.LASTING``.
    """

    mean: Array
    variance: Array
    surprise: Array
    negative_log_likelihood: float


class Filter:
    """A member's filter.

    Attributes:
        state: z, once the latest sample has been measured. It starts as the prior's.
        covariance: Its covariance.
    """

    def __init__(
        self, member: TrainedNetwork, timing: Timing, adaptation: Adaptation | None = None
    ) -> None:
        known, network = prior(member, timing), member.network
        how = adaptation or Adaptation(np.full(network.outputs, np.inf))
        noise, companion = known.noise, _companion(known.autoregression)
        gain = np.pad(noise.gain, [(0, 0), (0, len(companion) - network.outputs)])
        arrays = (
            *network.split(member.weights),
            SCHEMES[timing.scheme].table,
            np.vstack([gain, companion]).T,
            noise.covariance,
            noise.diffusion if noise.diffusion.any() else np.empty((0, 0)),
            known.state,
            known.covariance,
            known.unlogged_states,
            known.unlogged_outputs,
        )
        shapes = (without_weights(one.descriptor) for one in (network.rate, network.output))
        self._system = FilterSystem._make(
            [*shapes, *map(_plain, arrays), known.ceiling, _plain(how.gate), how.memory]
        )
        self._alarm = np.repeat([[1.0], [0.0]], network.outputs, axis=1)
        self._member, self._delays = member, member.delays * timing.substeps
        self.state, self.covariance = known.state, known.covariance

    def copy(self) -> "Filter":
        """A filter that goes on from here without changing this one."""
        return copy.copy(self)

    def run(self, samples: Samples, y: Array, horizon: int = 1) -> Filtered:
        """Filter through the samples. Row i is predicted from y up to row ``i - horizon``."""
        member, rows, blind = self._member, samples.rows, self.copy()
        segment = samples.segment.delayed(self._delays, member.earlier_input)
        steps, early = segment.steps / member.time_scale, int(self._delays.max(initial=0))
        grid = FilterGrid(steps, segment.stage_inputs, segment.inputs, samples.shares, rows, early)
        window = (rows[horizon:] - rows[:-horizon]).max(initial=1) if horizon > 1 else 1
        self.state, self.covariance = _plain(self.state), _plain(self.covariance)
        self._alarm, (mean, variance, surprise) = _plain(self._alarm), np.zeros((3, *y.shape))
        likelihood = run_filter(
            self._system, grid, _plain(y), int(horizon), self.state, self.covariance, self._alarm,
            mean, variance, surprise, self._work(window),
        )  # fmt: skip
        if horizon > 1:
            first = blind.run(samples.part(slice(horizon)), np.nan * y[:horizon])
            mean[:horizon], variance[:horizon] = first.mean, first.variance
        return Filtered(mean, variance, surprise, likelihood)

    def _work(self, window: int) -> FilterWork:
        system, n, p = self._system, self._member.network.states, self._member.network.outputs
        stages, size = len(system.table), len(self.state)
        limits.check(limits.CELLS, window * n * n, "a forecast this far ahead")
        shapes = [
            (window, n, n),
            (window if len(system.diffusion) else 0, n, n),
            (stages, n),
            *[(stages, n, n)] * 2,
            (2, n, n),
            (2, size, size),
            (3, size),
            (p, n),
            (p, size),
            (2, p),
            (max(system.rate[SCRATCH], system.output[SCRATCH]),),
        ]
        return FilterWork._make(map(np.empty, shapes))


def _plain(array: Array) -> Array:
    """A copy of the one type that the kernel is compiled for."""
    return np.array(array, dtype=np.float64, order="C")

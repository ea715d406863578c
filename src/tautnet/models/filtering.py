"""The Kalman filters of a model's members, in scaled signals. ``training.kalman`` runs them."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.models.combination import Adaptation
from tautnet.models.noise import NoiseModel
from tautnet.models.trained import LEAST_NOISE, TrainedNetwork
from tautnet.networks.network import Network
from tautnet.training.batch import MOST_MEMBERS
from tautnet.training.filters import Filtered, Filters, filter_grid
from tautnet.training.kalman import FilterModel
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


def _enlarged(array: Array, *shape: int) -> Array:
    """With zeros after its entries."""
    larger = np.zeros(shape)
    larger[tuple(map(slice, array.shape))] = array
    return larger


def _stationary(companion: Array, shocks: Array) -> Array:
    power = companion / max(1.0, np.abs(np.linalg.eigvals(companion)).max())
    total = _enlarged(shocks, *companion.shape)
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


class FilterBatch:
    """The filters of a few members, which run side by side as networks of one size."""

    def __init__(
        self, members: Sequence[TrainedNetwork], timing: Timing, how: Adaptation | None = None
    ) -> None:
        self._members, self._timing, self._adapts = members, timing, how is not None
        self._network, weights = members[0].network.common(
            [(m.network, m.weights) for m in members]
        )
        known = [prior(member, timing) for member in members]
        lagged = max(one.autoregression.shape[1] for one in known)
        how = how or Adaptation(np.full(self._network.outputs, np.inf))
        each = [
            _filter_model(self._network, lagged, *own, timing, how)
            for own in zip(weights, members, known, strict=True)
        ]
        self._filters = Filters(FilterModel._make(map(np.array, zip(*each, strict=True))))

    @property
    def state(self) -> Array:
        """(members, N) z, once the latest sample has been measured."""
        return self._filters.state

    def copy(self) -> "FilterBatch":
        """Filters that go on from here without changing these."""
        other = copy.copy(self)
        other._filters = self._filters.copy()
        return other

    def run(self, samples: Samples, y: Array, horizon: int = 1) -> Filtered:
        """Filter through the samples. Row i is predicted from y up to row ``i - horizon``."""
        timing, blind, segments = self._timing, self._filters.copy(), []
        for one in self._members:
            late = samples.segment.delayed(one.delays * timing.substeps, one.earlier_input)
            segments.append([replace(late, steps=late.steps / one.time_scale)])
        where = samples.shares, samples.rows, np.array([[0, len(y)]])
        grid = filter_grid(self._network, SCHEMES[timing.scheme], segments, *where)
        # Linearising a look ahead once in a horizon is exact for a linear network on an even grid.
        # For others, a forecast that adapts rescales the variance by its latest errors anyway.
        lengths = samples.segment.steps, np.diff(samples.rows)
        if horizon > 1 and (self._adapts or self._network.linear):
            even = all(np.allclose(one, one[:1], 1e-12, 0) for one in lengths)
            grid = grid._replace(refresh=int(horizon) if even else 1)
        found = self._filters.run(grid, y, horizon)
        if horizon > 1:
            first = blind.run(grid._replace(spans=np.array([[0, horizon]])), np.nan * y[:horizon])
            found.mean[:, :horizon], found.variance[:, :horizon] = first.mean, first.variance
        return found


def _filter_model(
    network: Network,
    lagged: int,
    weights: Array,
    member: TrainedNetwork,
    known: FilterStart,
    timing: Timing,
    how: Adaptation,
) -> FilterModel:
    """A member's, with zeros for the states and lags that only others in its batch have."""
    n, p, noise = network.states, network.outputs, known.noise
    own = np.r_[: member.network.states, n : n + known.autoregression.shape[1]]
    start = np.zeros((n + lagged + 1, n + lagged))
    start[0, own], start[1 + own[:, None], own] = known.state, known.covariance
    return FilterModel(
        weights,
        _enlarged(noise.gain, n, p),
        _enlarged(known.autoregression, p, lagged),
        noise.covariance,
        _enlarged(noise.diffusion, n, n),
        _enlarged(known.unlogged_states, n, n),
        known.unlogged_outputs,
        np.array([member.delays.max(initial=0) * timing.substeps]),
        start,
        np.array([known.ceiling]),
        how.gate,
        np.array([how.memory]),
    )


def batches(members: Sequence[TrainedNetwork]) -> list[list[int]]:
    """The members' positions, in batches. Like sizes go together, as the largest sets the time."""
    found: list[list[int]] = []
    for k in sorted(range(len(members)), key=lambda k: -members[k].network.states):
        network = members[k].network
        own = [one for one in found if members[one[0]].network.can_join(network)]
        if own and len(own[-1]) < MOST_MEMBERS:
            own[-1].append(k)
        else:
            found.append([k])
    return found

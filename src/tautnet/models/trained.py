"""One trained network of a model, in scaled signals."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from tautnet.arrays import Array, Indices
from tautnet.models.noise import NoiseModel
from tautnet.networks.network import Network
from tautnet.trajectory.grid import Timing
from tautnet.trajectory.problem import Point, Segment, free_run
from tautnet.trajectory.schemes import SCHEMES

# States kept from the training run. They are the first guesses of a warm-up, and its prior.
_VISITED = 64
# No output counts as more exact than this, and no state as surer, relative to its own spread.
LEAST_NOISE = 1e-6
_LEAST_SPREAD = 0.05
# The spread of a state that nothing may move.
FIXED = 1e-15


def visited_states(states: Array) -> Array:
    """Those of a training run's states (M, states) that a member keeps."""
    return states[np.arange(_VISITED) * (len(states) - 1) // (_VISITED - 1)]


@dataclass(frozen=True)
class TrainedNetwork:
    """A network with its weights: ``dx/dt = rate(x, u) / time_scale`` and ``y = output(x, u)``.

    Attributes:
        initial_state: (states,) where a run without warm-up starts.
        visited: (count, states) some states of the training run.
        noise: (outputs,) the RMS error of the training run.
        delays: (inputs,) how many samples late each input acts.
        earlier_input: (inputs,) what delayed inputs were before a run without warm-up.
        noise_model: What a forecast needs besides. Only ``fit`` gives one.
        deviations: (count, weights) rows whose outer products sum to the weights' covariance.
            There are none if it is unknown.
        dead_times: For a process model, (1 + count, outputs, inputs) in samples: each path's, and
            then how each of the ``deviations`` changes it.
        starts: (runs, states) where each training run started. A file does not keep them.
        damping: Where training left Levenberg-Marquardt's damping. Nor does it keep that.
    """

    network: Network
    weights: Array
    time_scale: float
    initial_state: Array
    visited: Array
    noise: Array
    delays: Indices
    earlier_input: Array
    noise_model: NoiseModel | None = None
    starts: Array = field(default_factory=lambda: np.empty((0, 0)))
    damping: float = np.inf
    deviations: Array = field(default_factory=lambda: np.empty((0, 0)))
    dead_times: Array | None = None

    @classmethod
    def trained(
        cls, network: Network, weights: Array, time_scale: float, states: Array, noise: Array
    ) -> "TrainedNetwork":
        """A member without delays, from the states (M, states) of its training run."""
        delays, earlier = np.zeros(network.inputs, dtype=np.int64), np.zeros(network.inputs)
        return cls(
            network,
            weights,
            time_scale,
            states[0].copy(),
            visited_states(states),
            noise,
            delays,
            earlier,
        )

    @property
    def gain(self) -> Array:
        """(states, outputs) how the innovation form corrects the state; zero for other models."""
        shape = self.network.states, self.network.outputs
        return self.noise_model.gain if self.noise_model else np.zeros(shape)

    @property
    def point(self) -> Point:
        """As the trainer takes it: the weights and then the gain, with the runs' starts."""
        return Point(np.append(self.weights, self.gain), self.starts)

    @property
    def clock(self) -> NDArray[np.bool_]:
        """(states,) which state is the time, in equations that depend on it."""
        return np.asarray(np.arange(self.network.states) == getattr(self.network, "clock", None))

    @property
    def spread(self) -> Array:
        """(states,) how far each state moved in training."""
        spread = np.where(self.clock, 0.0, self.visited).std(axis=0)
        least = _LEAST_SPREAD * max(spread.max(), LEAST_NOISE)
        return np.where(self.clock, FIXED, np.maximum(spread, least))

    def starting_at(self, time: float) -> "TrainedNetwork":
        """The member with its clock, if it has one, set to a record's first time."""
        first, visited = (np.where(self.clock, time, x) for x in (self.initial_state, self.visited))
        return replace(self, initial_state=first, visited=visited)

    def run(self, timing: Timing, t: Array, u: Array) -> tuple[Array, Array]:
        """States and outputs of a free run from the initial state, at the times t."""
        segment, rows = self.segment(timing, t, u, np.full((len(t), self.network.outputs), np.nan))
        x, y = self.free_run(timing, segment, self.starting_at(t[0]).initial_state)
        return (x[rows], y[rows]) if len(rows) < len(x) else (x, y)

    def segment(self, timing: Timing, t: Array, u: Array, y: Array) -> tuple[Segment, Indices]:
        """The samples as this network meets them, and each one's grid point."""
        segment, rows = timing.segment(t, u, y, self.time_scale)
        return segment.delayed(self.delays * timing.substeps, self.earlier_input), rows

    def free_run(self, timing: Timing, segment: Segment, start: Array) -> tuple[Array, Array]:
        """States and outputs at each of the segment's grid points."""
        return free_run(self.network, SCHEMES[timing.scheme], self.weights, segment, start)

"""One trained network of a model, in scaled signals."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tautnet.arrays import Array, Indices
from tautnet.models.noise import NoiseModel
from tautnet.models.warmup import arrive_with_filter
from tautnet.networks.network import Network
from tautnet.optimize.levenberg import Outcome
from tautnet.trajectory.grid import Timing
from tautnet.trajectory.nested.shooting import Nested
from tautnet.trajectory.problem import Point, Problem, Segment, free_run
from tautnet.trajectory.schemes import SCHEMES
from tautnet.trajectory.sensitivities import misfits, pack

# States kept from the training run. They are the first guesses of a warm-up, and its prior.
_VISITED = 64
# The width of the prior around each, as a part of their spread.
_BUMP = 0.5
# First guesses refined in a warm-up. More than one, as a sensor may hide the state's sign.
_GUESSES = 3
_WARMUP_ITERATIONS = 25
# No output counts as more exact than this, and no state as surer, relative to its own spread.
_LEAST_NOISE = 1e-6
_LEAST_SPREAD = 0.05
# A stated start is rejected by three standard errors, beyond what freeing it gains by chance.
_REJECTED = 9.0
# The spread of a state that nothing may move.
_FIXED = 1e-15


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

    @classmethod
    def trained(
        cls, network: Network, weights: Array, time_scale: float, states: Array, noise: Array
    ) -> "TrainedNetwork":
        """A member without delays, from the states (M, states) of its training run."""
        visited = states[np.linspace(0, len(states) - 1, _VISITED).astype(np.int64)]
        delays, earlier = np.zeros(network.inputs, dtype=np.int64), np.zeros(network.inputs)
        return cls(network, weights, time_scale, states[0].copy(), visited, noise, delays, earlier)

    @property
    def clock(self) -> NDArray[np.bool_]:
        """(states,) which state is the time, in equations that depend on it."""
        return np.asarray(np.arange(self.network.states) == getattr(self.network, "clock", None))

    @property
    def spread(self) -> Array:
        """(states,) how far each state moved in training."""
        spread = np.where(self.clock, 0.0, self.visited).std(axis=0)
        least = _LEAST_SPREAD * max(spread.max(), _LEAST_NOISE)
        return np.where(self.clock, _FIXED, np.maximum(spread, least))

    def starting_at(self, time: float) -> "TrainedNetwork":
        """The member with its clock, if it has one, set to a record's first time."""
        first, visited = (np.where(self.clock, time, x) for x in (self.initial_state, self.visited))
        return replace(self, initial_state=first, visited=visited)

    def run(self, timing: Timing, t: Array, u: Array, known: Array) -> tuple[Array, Array]:
        """States and outputs of a free run, at the times t.

        ``known`` (warm-up, outputs) holds the first outputs, from which the start is estimated.
        """
        member = self.starting_at(t[0]).warmed_up(timing, t, u, known)
        segment, rows = member.segment(
            timing, t, u, np.full((len(t), self.network.outputs), np.nan)
        )
        x, y = self.free_run(timing, segment, member.initial_state)
        return x[rows], y[rows]

    def warmed_up(self, timing: Timing, t: Array, u: Array, known: Array) -> "TrainedNetwork":
        """The member that starts where ``run`` does, given the same arguments."""
        warmup, noise = len(known), self.noise_model
        if not warmup:
            return self
        member = replace(self.starting_at(t[0]), earlier_input=u[0])
        first = t[:warmup], u[:warmup], known
        if noise and (noise.gain.any() or noise.diffusion.any() or self.delays.any()):
            return arrive_with_filter(member, noise, timing, *first)
        start = member.estimate_start(timing, member.segment(timing, *first)[0])
        return replace(member, initial_state=start)

    def segment(self, timing: Timing, t: Array, u: Array, y: Array) -> tuple[Segment, Indices]:
        """The samples as this network meets them, and each one's grid point."""
        segment, rows = timing.segment(t, u, y, self.time_scale)
        return segment.delayed(self.delays * timing.substeps, self.earlier_input), rows

    def free_run(self, timing: Timing, segment: Segment, start: Array) -> tuple[Array, Array]:
        """States and outputs at each of the segment's grid points."""
        return free_run(self.network, SCHEMES[timing.scheme], self.weights, segment, start)

    def estimate_start(self, timing: Timing, segment: Segment) -> Array:
        """The likeliest initial state, given the segment's targets.

        The prior is a bump around each state seen in training. It decides what a few samples
        cannot show, such as a slow hidden state, and keeps to states that the network knows.
        A first value that a user's equations state is kept, unless the targets reject it.
        """
        spread = self.spread
        weighted = replace(
            segment, weighting=segment.weighting / np.maximum(self.noise, _LEAST_NOISE)
        )
        fixed = np.zeros(self.network.size, dtype=bool)
        problem = Problem(self.network, SCHEMES[timing.scheme], (weighted,), free=fixed)

        def refined(state: Array, spread: Array = spread) -> Outcome:
            near = replace(problem, start_prior=(state, (_BUMP * spread) ** -2.0))
            nested = Nested(near, Point(self.weights, state[None]))
            return nested.minimize(state, max_iter=_WARMUP_ITERATIONS, ftol=1e-6)

        known = np.vstack([self.initial_state, self.visited])
        run = pack(problem, weighted, self.weights, np.empty((len(segment), len(spread))))
        guesses = known[np.argsort(misfits(run, known), kind="stable")[:_GUESSES]]
        best = min(map(refined, guesses), key=lambda outcome: outcome.cost)
        stated = np.asarray(getattr(self.network, "stated", False))
        if stated.any():
            kept = refined(self.initial_state, np.where(stated, _FIXED, spread))
            # Coloured errors are the model's own, and a whole warm-up may share one.
            coloured = self.noise_model is not None and len(self.noise_model.autoregression) > 0
            memory = max(np.count_nonzero(segment.weighting), 1) if coloured else 1
            if kept.cost - best.cost < memory * (_REJECTED + 2 * stated.sum()):
                return kept.x
        return best.x


def trimmed(members: int) -> int:
    """How many of the lowest outputs, and of the highest, an ensemble's mean leaves out."""
    return members // 4


def combine(outputs: Array) -> Array:
    """An ensemble's output from its members' (members, samples, outputs).

    The mean of the middle half is nearly as precise as the mean, and ignores a stray member.
    """
    cut = trimmed(len(outputs))
    kept = np.sort(outputs, axis=0)[cut:-cut] if cut else outputs
    return np.asarray(kept.mean(axis=0))

"""A network's periodic orbit: closing it, its Floquet multipliers, and whether it recovers."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tautnet.arrays import Array
from tautnet.networks.ctrnn import CTRNNetwork, additive_weights
from tautnet.networks.maps import evaluate
from tautnet.tracking.oscillators.cycle import LAP
from tautnet.trajectory import stepping
from tautnet.trajectory.grid import sampled_segment
from tautnet.trajectory.problem import Problem, Segment, free_run
from tautnet.trajectory.schemes import RK4
from tautnet.trajectory.sweeps.sweeper import Sweeper

# Penalties on the weights, in units of the squared error aimed for. A large read-out cancels large
# signals, which a push would unbalance, so it pays more than the rate's weights.
RATE_DECAY, READ_OUT_DECAY = 5e-4, 1e-2

_NEWTON_STEPS = 16
_STILL_GOOD = 0.15  # Newton's matrix is kept while each step cuts the gap to this part
_NUDGE = 1e-7
# Pushes are tried at twice the promised tenth too, as only a sample of directions can be tried.
_PUSHES = (0.1, -0.1, 0.2, -0.2)
_RECOVERY_LAPS = 20
_SETTLED = 1e-2  # a run that a lap moves by this part of the shortest step has found its attractor


@dataclass(frozen=True)
class Orbit:
    """A CTRNN without inputs, and a state to which it should return after the time ``LAP``."""

    network: CTRNNetwork
    weights: Array
    start: Array

    @classmethod
    def of(
        cls, connections: Array, leak: Array, bias: Array, read_out: Array, start: Array
    ) -> "Orbit":
        """The inverse of ``parts``."""
        weights = np.concatenate([additive_weights(connections, leak, bias), read_out.ravel()])
        return cls(CTRNNetwork(len(start), 0, len(read_out)), weights, start)

    def parts(self) -> tuple[Array, Array, Array, Array]:
        """W (n, n), C's diagonal (n,), the bias (n,), and the read-out (outputs, n + 1)."""
        connections, roots, drive, read_out = self.network.parts(self.weights)
        return connections, roots**2, drive[:, -1], read_out

    def faster(self, factor: float) -> "Orbit":
        """The network that takes the same path so many times as fast."""
        *rates, read_out = self.parts()
        connections, leak, bias = (part * factor for part in rates)
        return Orbit.of(connections, leak, bias, read_out, self.start)

    def run(self, segment: Segment) -> tuple[Array, Array]:
        """The states and outputs of a free run."""
        return free_run(self.network, RK4, self.weights, segment, self.start)

    def states(self, segment: Segment, start: Array) -> Array:
        """The states alone of a free run from any start, in half the time."""
        states = np.empty((len(segment), len(start)))
        states[0] = start
        rate, weights = self.network.rate.descriptor, self.network.split(self.weights)[0]
        stepping.run(rate, weights, RK4.table, segment.steps, segment.stage_inputs, states)
        return states

    def sweep(self, segment: Segment, by_weights: bool = True) -> tuple[Array, Array]:
        """``[r J]'[r J]`` and ``[0 dx/dz]`` at a run's end, for z the weights and the start."""
        sweeper = Sweeper(Problem(self.network, RK4, (segment,)), by_start=True)
        states = self.states(segment, self.start)
        [(whole, _)] = sweeper.stretches(self.weights, states, by_weights=by_weights)
        return whole.gram, whole.mean


def even_laps(steps: int, outputs: int, laps: int = 1) -> Segment:
    """Laps of so many equal steps each, without targets."""
    points = steps * laps + 1
    no_targets = np.full((points, outputs), np.nan)
    return sampled_segment(RK4, np.full(points - 1, LAP / steps), np.empty((points, 0)), no_targets)


def close(orbit: Orbit, lap: Segment, tolerance: float = 1e-11) -> Orbit | None:
    """Make the run over ``lap`` end where it starts, or return None if Newton's method fails.

    The unknowns are the network's speed and the start, which moves only across the flow.
    """
    n, matrix, before = orbit.network.states, np.empty(0), 0.0
    for _ in range(_NEWTON_STEPS):
        states = orbit.states(lap, orbit.start)
        gap = states[-1] - orbit.start
        size = np.abs(gap).max()
        if not size < np.ptp(states, axis=0).max():  # it diverged, or has come to rest
            return None
        if size < tolerance:
            return orbit
        if size > _STILL_GOOD * before:
            matrix = _closing_matrix(orbit, lap, states[-1])
        if not np.isfinite(matrix).all():
            return None
        change, before = np.linalg.lstsq(matrix, np.append(-gap, 0.0))[0], size
        orbit = replace(orbit, start=orbit.start + change[:n])
        orbit = orbit.faster(np.exp(np.clip(change[n], -1, 1)))
    return None


def _closing_matrix(orbit: Orbit, lap: Segment, end: Array) -> Array:
    """Newton's matrix for ``close``. By differences it costs far less than a sweep."""
    n, (rate, _) = orbit.network.states, orbit.network.split(orbit.weights)
    ends = [orbit.states(lap, orbit.start + move)[-1] for move in _NUDGE * np.eye(n)]
    by_start = (np.array(ends) - end).T / _NUDGE - np.eye(n)
    first, last = evaluate(orbit.network.rate, rate, np.array([orbit.start, end]), np.empty((2, 0)))
    return np.block([[by_start, LAP * last[:, None]], [first, 0.0]])


def floquet_multipliers(orbit: Orbit, lap: Segment) -> NDArray[np.complex128]:
    """The multipliers of a closed orbit, largest first. One is 1: a shift along the cycle."""
    _, onward = orbit.sweep(lap, by_weights=False)
    values = np.linalg.eigvals(onward[:, 1:]).astype(np.complex128)
    return values[np.argsort(-np.abs(values), kind="stable")]


def recovers(orbit: Orbit, steps: int, phases: int, rng: np.random.Generator) -> bool:
    """Whether runs pushed off a closed orbit, at so many phases and in several ways, return to it.

    The state is scaled, moved in a random direction by a part of its length, and has each entry
    moved by a part of that neuron's swing.
    """
    lap = even_laps(steps, orbit.network.outputs)
    cycle = orbit.states(lap, orbit.start)
    chords = np.linalg.norm(np.diff(cycle, axis=0), axis=1)
    for state in cycle[np.arange(phases) * steps // phases]:
        aim = rng.normal(size=len(state))
        across = aim * np.linalg.norm(state) / np.linalg.norm(aim)
        swing = np.sign(aim) * np.ptp(cycle, axis=0) / 2
        for push in np.multiply.outer(_PUSHES, [state, across, swing]).reshape(-1, len(state)):
            end = state + push
            for _ in range(_RECOVERY_LAPS):
                begin, end = end, orbit.states(lap, end)[-1]
                if np.linalg.norm(end - begin) < _SETTLED * chords.min():
                    break
            if not (np.linalg.norm(cycle[:-1] - end, axis=1) < chords).any():
                return False
    return True

"""One member's response to small steps from its rest, at its weights and at others near them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tautnet.arrays import Array
from tautnet.errors import TrainingError
from tautnet.models.operating_point import rest_of
from tautnet.models.steady import Plant
from tautnet.models.trained import TrainedNetwork
from tautnet.trajectory.grid import Timing
from tautnet.trajectory.schemes import SCHEMES

_NUDGE = 1e-5  # of a weight's size, and of a quarter of an input's range
# A course has so many samples at each of several strides, each this many times the last.
_COUNT, _COARSER, _STRIDES = 512, 16, 6


@dataclass(frozen=True)
class SmallSignal:
    """Linear models of one sample, on a first axis: the member's, and one for each deviation.

    Attributes:
        moves: (models, states, states + inputs) the next state.
        reads: (models, outputs, states + inputs)
        parts: (models - 1,) the part of its deviation by which each is moved.
        level: (outputs,) at the rest.
        rests: Whether the member has one. If not, these hold at the middle of its training states.
    """

    member: TrainedNetwork
    moves: Array
    reads: Array
    parts: Array
    level: Array
    rests: bool

    @classmethod
    def of(cls, member: TrainedNetwork, timing: Timing, u: Array, widths: Array) -> "SmallSignal":
        """At the scaled inputs u, whose ranges have these ``widths``."""
        network, x, rests = member.network, member.visited.mean(axis=0), True
        try:
            x = rest_of(member, u, x[None])
        except TrainingError:
            rests = False
        deviations = member.deviations if len(member.deviations) else network.deviations
        # The weights of a user's equations may be of any size.
        sizes = np.abs(member.weights) + np.fmin(np.linalg.norm(deviations, axis=0), 1.0) + 1e-300
        parts = _NUDGE / np.maximum(np.abs(deviations / sizes).max(axis=1), _NUDGE)
        steps = _NUDGE * widths / 4
        nudges = np.vstack([0 * u, np.diag(steps), -np.diag(steps)])
        rates, reads = [], []
        for weights in [member.weights, *(member.weights + parts[:, None] * deviations)]:
            plant = Plant(network, weights, 0)
            own = plant.steady(u[None], x, False).x if rests and not network.linear else x[None]
            rate, output = (
                np.c_[one.by_state[0], np.subtract(*np.split(one.value[1:], 2)).T / (2 * steps)]
                for one in plant.at(own.repeat(len(nudges), 0), u + nudges)
            )
            rates.append(rate)
            reads.append(output)
        level = Plant(network, member.weights, 0).at(x[None], u[None])[1].value[0]
        moves = _over_a_sample(np.array(rates) / member.time_scale, timing)
        return cls(member, moves, np.array(reads), parts, level, rests or network.linear)

    def samples(self, count: int, source: int) -> Array:
        """(models, outputs, count) after a unit step in one input, with its dead time."""
        n, late = self.moves.shape[1], min(int(self.member.delays[source]), count)
        states = _stepped(self.moves[..., :n], self.moves[..., [n + source]], count - late)[0]
        y = self.reads[..., :n] @ states[..., 0].swapaxes(1, 2) + self.reads[..., [n + source]]
        return np.pad(y, [(0, 0), (0, 0), (late, 0)])[..., :count]

    def transfer(self, points: NDArray[np.complex128]) -> NDArray[np.complex128]:
        """(models, outputs, inputs, points) ``C (zI - A)^-1 B + D``, with the dead times."""
        n = self.moves.shape[1]
        (a, b), (c, d) = (np.split(one, [n], axis=2) for one in (self.moves, self.reads))
        each = [
            (c @ np.linalg.solve(z * np.eye(n) - a, b) + d) / z**self.member.delays for z in points
        ]
        return np.stack(each, axis=-1)

    def course(self) -> Array:
        """(models, outputs, inputs, times) at ``TIMES``, which count from the member's delays."""
        n = self.moves.shape[1]
        states = np.concatenate([*self._strides()], axis=1)
        y = self.reads[:, None, :, :n] @ states + self.reads[:, None, :, n:]
        return np.asarray(y.transpose(0, 2, 3, 1))

    def _strides(self) -> Iterator[Array]:
        a, b = np.split(self.moves, [self.moves.shape[1]], axis=2)
        for k in range(_STRIDES):
            states, powers = _stepped(a, b, _COUNT)
            yield states[:, _COUNT // _COARSER if k else 0 : _COUNT]
            a, b = powers[_COARSER], states[:, _COARSER]


TIMES = np.unique(np.arange(_COUNT) * float(_COARSER) ** np.arange(_STRIDES)[:, None])


def _over_a_sample(rates: Array, timing: Timing) -> Array:
    """An explicit scheme steps a linear system by its exponential's first terms."""
    count, n, size = rates.shape
    step = np.zeros((count, size, size))
    step[:, :n], total = rates * timing.step / timing.substeps, np.eye(size)
    for order in range(SCHEMES[timing.scheme].order, 0, -1):
        total = np.eye(size) + step @ total / order
    return np.asarray(np.linalg.matrix_power(total, timing.substeps)[:, :n])


def _stepped(a: Array, b: Array, count: int) -> tuple[Array, dict[int, Array]]:
    """At least so many states (models, samples, states, inputs), by doubling, and a's powers."""
    states, reached, powers = 0 * b[:, None], b, {1: a}
    while (done := states.shape[1]) < count:
        power = powers[done]
        states = np.concatenate([states, reached[:, None] + power[:, None] @ states], axis=1)
        reached, powers[2 * done] = reached + power @ reached, power @ power
    return states, powers

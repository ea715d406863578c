"""The neurons that keep the time, and that all others listen to.

Without inputs, two neurons excite themselves and turn each other. An input can only add to a
neuron's drive, which hardly changes such a pair's period. So a clock with inputs has one excited
neuron and two that brake it. A drive s moves these to opposite sides of tanh, where its slope is
less: the braking weakens, and the rhythm slows. Their mean effects cancel, also while s changes.

Sensors are neurons that hear only the inputs. They let s be the function of the inputs that gives
each period. They and the brakes share one leak, so a step of the inputs reaches all the others as
a smooth change.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq

from tautnet.arrays import Array
from tautnet.errors import TrainingError
from tautnet.tracking.oscillators.cycle import LAP
from tautnet.tracking.oscillators.family import Family
from tautnet.tracking.oscillators.orbit import Orbit, close, even_laps

_PAIR = np.array([[1.2, -1.7], [1.7, 1.2]])  # it has one cycle, of about one lap
_PAIR_LEAK = 0.72
_PAIR_BIAS = np.array([0.3, 0.0])  # without it, the first listener would hear no even harmonics

_LEAK = 0.5  # of the brakes and the sensors: a step has faded to a twentieth after the slowest lap
_OWN_LEAK, _EXCITATION, _SWING = 0.5, 1.8, 0.6  # of the excited neuron, and its weight on a brake
_HEADROOM = 1.2  # the speed at s = 0 over the fastest wanted: at 0 itself, s would have no effect
_MOST_SENSORS = 8
_RIDGE = 5e-3  # keeps the sensors' part in s small, as it follows a step later than the rest
_RECORDED = 1e3  # a recorded period counts so many times as much as an interpolated one

_SETTLING_LAPS, _STEPS = 8, 256


@dataclass(frozen=True)
class Clock:
    """The network ``dv/dt = connections tanh(v) - leak (v - steering u) + bias``."""

    connections: Array
    leak: Array
    bias: Array
    steering: Array

    def run(self, u: Array, start: Array, step: float, steps: int) -> Array:
        """The states (steps + 1, neurons) at constant inputs."""
        return self._at(u, start).faster(step * steps / LAP).states(even_laps(steps, 1), start)

    def orbit(self, u: Array) -> tuple[float, NDArray[np.complex128]]:
        """The angular frequency, and the Fourier series in which the first neuron is a cosine."""
        start = self.bias / self.leak + self.steering @ u + np.eye(len(self.leak))[0]
        states = self.run(u, start, LAP / _STEPS, _SETTLING_LAPS * _STEPS)
        rises = np.flatnonzero((states[:-1, 0] < 0) & (states[1:, 0] >= 0))
        lap, closed = even_laps(_STEPS, 1), None
        if len(rises) > 1:
            closed = close(self._at(u, states[-1]).faster((rises[-1] - rises[-2]) / _STEPS), lap)
        if closed is None:
            raise TrainingError("no attracting cycle was found for periods so far apart")
        series = np.fft.rfft(closed.states(lap, closed.start)[:-1], axis=0, norm="forward")[:-1]
        turn = np.exp(-1j * np.angle(series[1, 0]) * np.arange(len(series)))
        return float(self.leak[0] / closed.parts()[1][0]), series * turn[:, None]

    def _at(self, u: Array, start: Array) -> Orbit:
        bias = self.bias + self.leak * (self.steering @ u)
        return Orbit.of(self.connections, self.leak, bias, np.zeros((1, len(start) + 1)), start)


def clock_for(family: Family) -> Clock:
    """A clock that runs at the family's speeds."""
    if not family.inputs.shape[1]:
        return Clock(_PAIR, np.full(2, _PAIR_LEAK), _PAIR_BIAS, np.empty((2, 0)))
    braking = ((_HEADROOM * family.speeds.max()) ** 2 + _LEAK**2) * _EXCITATION
    braking /= 2 * _SWING * (_LEAK + _OWN_LEAK)
    core = np.array([[_EXCITATION, -braking, -braking], [_SWING, 0, 0], [_SWING, 0, 0]])
    leak, sides = np.array([_OWN_LEAK, _LEAK, _LEAK]), np.array([0.0, 1.0, -1.0])

    def excess(s: float, speed: float) -> float:
        return Clock(core, leak, np.zeros(3), sides[:, None]).orbit(np.array([s]))[0] - speed

    slowest = 0.0
    while excess(slowest, 1.0) > 0:
        slowest += 0.1
    wanted = np.array([brentq(excess, 0, slowest, (one,), xtol=1e-8) for one in family.speeds])
    # Each sensor is centred on a recorded value, and looks along one input.
    u, count = family.inputs, min(family.recorded, _MOST_SENSORS)
    centres = u[np.linspace(0, family.recorded - 1, count).astype(np.int64)]
    hearing = np.eye(u.shape[1])[np.arange(count) % u.shape[1]]
    rest = -np.sum(hearing * centres, axis=1)
    features = np.column_stack([np.tanh(u @ hearing.T + rest), u, np.ones(len(u))])
    weight = np.where(np.arange(len(u)) < family.recorded, _RECORDED, 1.0)
    rows = np.vstack([weight[:, None] * features, _RIDGE * np.eye(count, features.shape[1])])
    fit = np.outer(sides, np.linalg.lstsq(rows, np.r_[weight * wanted, np.zeros(count)])[0])
    return Clock(
        np.pad(np.hstack([core, _LEAK * fit[:, :count]]), ((0, count), (0, 0))),
        np.r_[leak, np.full(count, _LEAK)],
        _LEAK * np.r_[fit[:, -1], rest],
        np.vstack([fit[:, count:-1], hearing]),
    )

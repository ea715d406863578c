"""A clock and its listeners, with their periodic states on every course.

A listener is driven by the neurons before it and drives none of them. It leaves the clock's cycle
as it was, and adds one Floquet multiplier, ``exp(-leak * period)``. As each listener forgets its
own past, a cascade of them returns to the clock's rhythm from any state, whatever its weights.

The states at evenly spaced phases are unknowns, and the differential equation must hold at each,
with the derivative of their Fourier series. For listener i, at the angular frequency w, that is

    (w d/dphase + leak_i) v_i = sum over j < i of W_ij tanh(v_j) + bias_i

So these constraints are solved exactly, one listener after another, by dividing Fourier series.
No lap has to be closed, and no error grows along one.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag, circulant

from tautnet.arrays import Array
from tautnet.optimize.levenberg import NormalEquations
from tautnet.tracking.oscillators.clocks import Clock
from tautnet.tracking.oscillators.courses import Course
from tautnet.tracking.oscillators.cycle import Cycle
from tautnet.tracking.oscillators.orbit import RATE_DECAY, READ_OUT_DECAY, Orbit

# The least leak, over the highest angular frequency. It keeps a multiplier under 0.3. With inputs,
# a long chain of such slow listeners would take many laps to follow a step.
_LEAST_LEAK, _LEAST_STEERED_LEAK = 0.2, 1.5


@dataclass(frozen=True)
class Cascade:
    """A network in training.

    Attributes:
        listeners: For each, its weights from all earlier neurons, its bias, and the root of its
            leak beyond the least.
        read_out: (outputs, neurons + 1)
        points: The phases in a lap at which the equation holds.
    """

    clock: Clock
    courses: list[Course]
    listeners: tuple[Array, ...]
    read_out: Array
    points: int

    @property
    def neurons(self) -> int:
        return len(self.clock.leak) + len(self.listeners)

    @property
    def trained(self) -> list[tuple[Course, Cycle]]:
        return [(course, course.cycle) for course in self.courses if course.cycle]

    @property
    def fastest(self) -> float:
        return max(course.speed for course in self.courses)

    @cached_property
    def least_leak(self) -> float:
        return (_LEAST_STEERED_LEAK if self.clock.steering.size else _LEAST_LEAK) * self.fastest

    @cached_property
    def leaks(self) -> Array:
        """Those of the listeners."""
        return np.array([self.least_leak + own[-1] ** 2 for own in self.listeners])

    @cached_property
    def states(self) -> list[Array]:
        """For each trained course (neurons, points)."""
        return [self._states(course) for course, _ in self.trained]

    @cached_property
    def errors(self) -> list[Array]:
        """For each trained course (outputs, samples), NaN where there is no sample."""
        return [
            interpolated(self.read_out[:, :-1] @ states + self.read_out[:, -1:], cycle.phases)
            - cycle.values.T
            for states, (_, cycle) in zip(self.states, self.trained, strict=True)
        ]

    def orbits(self) -> tuple[list[Orbit], Array]:
        """The network at each constant value of the inputs, and the ``steering`` of its neurons."""
        clock, more = self.clock, (0, len(self.listeners))
        connections, steering = (
            np.pad(clock.connections, more),
            np.pad(clock.steering, (more, (0, 0))),
        )
        for i, own in enumerate(self.listeners, len(clock.leak)):
            connections[i, :i] = own[:i]
        leak, bias = (
            np.r_[clock.leak, self.leaks],
            np.r_[clock.bias, [x[-2] for x in self.listeners]],
        )
        orbits = []
        for course in (one for one in self.courses if one.laps == 1):
            drive, start = bias + leak * (steering @ course.inputs), self._states(course)[:, 0]
            orbit = Orbit.of(connections, leak, drive, self.read_out, start.copy())
            orbits.append(orbit.faster(1 / course.speed))
        return orbits, steering

    def _states(self, course: Course) -> Array:
        first = len(self.clock.leak)
        states = np.pad(
            course.states(self.points * course.laps), ((0, len(self.listeners)), (0, 0))
        )
        firing = np.tanh(states)
        for i, (own, leak) in enumerate(zip(self.listeners, self.leaks, strict=True), first):
            states[i] = response(own[:i] @ firing[:i] + own[i], course.speed, leak)
            firing[i] = np.tanh(states[i])
        return states


def response(drives: Array, speed: float, leaks: Array | float) -> Array:
    """The periodic solutions of ``speed dv/dphase = drive - leak v``, over the last axis."""
    orders = np.arange(drives.shape[-1] // 2 + 1)
    poles = np.asarray(leaks)[..., None] + 1j * speed * orders
    return np.asarray(np.fft.irfft(np.fft.rfft(drives) / poles, drives.shape[-1]))


def interpolated(signals: Array, phases: Array) -> Array:
    """Periodic signals (..., points) at other phases, by their Fourier series."""
    series = np.fft.rfft(signals, norm="forward")
    series[..., 1 : (signals.shape[-1] + 1) // 2] *= 2
    waves = np.cumprod(
        np.where(np.arange(series.shape[-1])[:, None], np.exp(1j * phases), 1), axis=0
    )
    return np.asarray(series.real @ waves.real.copy() - series.imag @ waves.imag.copy())


class Collocation:
    """A problem for ``levenberg_marquardt``. Its x is the listeners and the read-out.

    Args:
        weighting: For each trained course (outputs, samples), whose squares sum to about 1.
        aim: The RMS error aimed for.
    """

    def __init__(self, first: Cascade, weighting: list[Array], aim: float) -> None:
        self._at, self._weighting = first, weighting
        parts = *first.listeners, first.read_out.ravel()
        self.x0, sizes = np.concatenate(parts), [len(one) for one in parts]
        self._ends = np.cumsum(sizes)[:-1]
        self._decay = aim**2 * np.repeat([*[RATE_DECAY] * len(self._ends), READ_OUT_DECAY], sizes)
        self._rest = np.isin(np.arange(len(self.x0)), self._ends - 1)  # a leak's root rests at 1
        self._sampling = [
            interpolated(np.eye(first.points * course.laps), cycle.phases)
            for course, cycle in first.trained
        ]
        shape = 2, len(first.listeners), sum(sizes[:-1])
        self._scratch = {len(s): np.zeros((*shape, len(s)), np.float32) for s in self._sampling}

    def cascade(self, x: Array) -> Cascade:
        """The network that x stands for."""
        *listeners, read_out = np.split(x, self._ends)
        shape = self._at.read_out.shape
        return replace(self._at, listeners=tuple(listeners), read_out=read_out.reshape(shape))

    def cost(self, x: Array) -> float:
        """The sum of squared residuals."""
        self._at = self.cascade(x)
        misfit = sum(np.sum(one**2) for one in self._residuals())
        return float(misfit + self._decay @ (x - self._rest) ** 2)

    def linearize(self, x: Array) -> NormalEquations:
        """The Gauss-Newton model at the point of the latest ``cost``."""
        at, inner = self._at, len(x) - self._at.read_out.size
        matrix, gradient = np.diag(self._decay), self._decay * (x - self._rest)
        for k, residuals in enumerate(self._residuals()):
            states, sampling, weighting = (
                at.states[k],
                self._sampling[k],
                self._weighting[k][:, None],
            )
            rows = self._sensitivities(at.trained[k][0].speed, states) @ sampling * weighting
            flat = rows.swapaxes(0, 1).reshape(inner, residuals.size)
            # Each output has its own row of the read-out, and only its errors depend on that.
            own = np.vstack([states, np.ones(len(sampling))]) @ sampling * weighting
            matrix[:inner, :inner] += flat @ flat.T
            matrix[inner:, :inner] += (own @ rows.mT).reshape(at.read_out.size, inner)
            matrix[inner:, inner:] += block_diag(*(own @ own.mT))
            gradient += np.r_[flat @ residuals.ravel(), (own @ residuals[..., None]).ravel()]
        matrix[:inner, inner:] = matrix[inner:, :inner].T
        return NormalEquations(2 * matrix, 2 * gradient)

    def _sensitivities(self, speed: float, states: Array) -> Array:
        """The outputs by the listeners' weights: (outputs, weights, points).

        Single precision halves the time, and only the direction of a step depends on it.
        """
        at, points, first = self._at, states.shape[1], len(self._at.clock.leak)
        of_states, of_firing = self._scratch[points]
        firing, done = np.tanh(states).astype(np.float32), 0
        impulses = response(np.eye(1, points), speed, at.leaks).astype(np.float32)
        for j, own in enumerate(at.listeners):
            i, drives = first + j, np.empty((done + len(own), points), np.float32)
            heard = own[first:i].astype(np.float32) @ of_firing[:j, :done].reshape(j, done * points)
            drives[:done], drives[done:-2] = heard.reshape(done, points), firing[:i]
            drives[-2], drives[-1], done = 1.0, -2 * own[-1] * states[i], len(drives)
            np.matmul(drives, circulant(impulses[j]).T, out=of_states[j, :done])
            np.multiply(of_states[j, :done], 1 - firing[i] ** 2, out=of_firing[j, :done])
        return np.tensordot(at.read_out[:, first:-1].astype(np.float32), of_states, 1)

    def _residuals(self) -> list[Array]:
        pairs = zip(self._weighting, self._at.errors, strict=True)
        return [np.where(weighting > 0, weighting * errors, 0.0) for weighting, errors in pairs]

"""Building an oscillator that attracts from the outset: a core of two neurons, then listeners.

A listener is driven by the neurons before it and drives none of them. It leaves the cycle as it
was, and adds one Floquet multiplier, ``exp(-leak * LAP)``. As each listener forgets its own past,
a cascade of them returns to the core's rhythm from any state, whatever its weights.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tautnet.arrays import Array
from tautnet.tracking.oscillators.cycle import LAP
from tautnet.tracking.oscillators.orbit import Orbit, close, even_laps
from tautnet.trajectory.problem import Segment

# Two neurons that excite themselves and turn each other. They have one cycle, of about one lap.
_CORE = np.array([[1.2, -1.7], [1.7, 1.2]])
_CORE_LEAK = 0.72
_CORE_BIAS = np.array([0.3, 0.0])  # without it, the first listener would hear no even harmonics
_SETTLING_LAPS = 6
_CORE_STEPS = 64

_CANDIDATES = 400
_SOURCES = 3  # neurons that a candidate listens to, on average
_LEAKS = (0.7, 8.0)  # from smoothing the fundamental to passing the eighth harmonic
_SWINGS = (0.7, 3.0)  # standard deviations of its state: from a mild tanh to a saturated one
_WEIGHT_PRICE = 1e-2  # of two equally useful candidates, prefer the one with small weights
_LEAST_NOVELTY = 1e-3  # the variance below which a new signal would need a huge read-out


def core(outputs: int, rng: np.random.Generator) -> Orbit:
    """The two-neuron oscillator at a random phase, with a read-out of zero."""
    leak, read_out = np.full(2, _CORE_LEAK), np.zeros((outputs, 3))
    orbit = Orbit.of(_CORE, leak, _CORE_BIAS, read_out, rng.normal(size=2))
    settled = orbit.run(even_laps(_CORE_STEPS, outputs, _SETTLING_LAPS))[0][-1]
    orbit = replace(orbit, start=settled)
    return close(orbit, even_laps(_CORE_STEPS, outputs)) or orbit


def cascade(neurons: int) -> NDArray[np.bool_]:
    """The connections that can be trained without touching the core or closing a loop."""
    connections = np.tri(neurons, k=-1, dtype=bool)
    connections[: len(_CORE)] = False
    return connections


def add_listener(orbit: Orbit, lap: Segment, rng: np.random.Generator) -> Orbit:
    """Add the neuron, of many random ones, whose signal best explains the remaining errors."""
    states, outputs = orbit.run(lap)
    firing, n = np.tanh(states), orbit.network.states
    leaks, swings = (a * (b / a) ** rng.random(_CANDIDATES) for a, b in (_LEAKS, _SWINGS))
    heard = rng.random((n, _CANDIDATES)) < _SOURCES / n
    heard[rng.integers(n, size=_CANDIDATES), np.arange(_CANDIDATES)] = True
    weights = rng.normal(size=heard.shape) * heard
    signals = _periodic_response(firing @ weights, leaks, lap.steps)
    gains = swings / np.maximum(signals.std(axis=0), np.finfo(float).eps)
    weights, signals = weights * gains, signals * gains
    shifts = swings * rng.normal(size=_CANDIDATES) - signals.mean(axis=0)
    signals += shifts

    seen = lap.weighting.any(axis=1)
    errors = (lap.weighting * (outputs - lap.targets))[seen]
    known = np.column_stack([np.ones(len(states)), states, firing])[seen]
    merit = sum(_explained(errors, new[seen], known) for new in (signals, np.tanh(signals)))
    best = np.argmax(merit / (1 + _WEIGHT_PRICE * np.sum(weights**2, axis=0)))

    connections, leak, bias, read_out = orbit.parts()
    return Orbit.of(
        np.pad(np.vstack([connections, weights[:, best]]), ((0, 0), (0, 1))),
        np.append(leak, leaks[best]),
        np.append(bias, leaks[best] * shifts[best]),
        np.insert(read_out, n, 0.0, axis=1),
        np.append(orbit.start, signals[0, best]),
    )


def _periodic_response(drives: Array, leaks: Array, steps: Array) -> Array:
    """The periodic solutions of ``dv/dt = drive - leak v``, in the shape of ``drives``."""
    kept = np.exp(-np.outer(steps, leaks))
    gained = (1 - kept) / leaks * (drives[1:] + drives[:-1]) / 2
    v = np.zeros_like(drives)
    for k in range(len(steps)):
        v[k + 1] = kept[k] * v[k] + gained[k]
    start = v[-1] / (1 - np.exp(-leaks * LAP))
    return np.asarray(v + start * np.exp(-np.outer(np.r_[0.0, np.cumsum(steps)], leaks)))


def _explained(errors: Array, candidates: Array, known: Array) -> Array:
    """How much of the squared errors each candidate column removes that ``known`` cannot."""
    basis, _ = np.linalg.qr(known)
    novel = candidates - basis @ (basis.T @ candidates)
    size = np.sum(novel**2, axis=0) + _LEAST_NOVELTY * len(novel)
    return np.asarray(np.sum((errors.T @ novel) ** 2, axis=0) / size)

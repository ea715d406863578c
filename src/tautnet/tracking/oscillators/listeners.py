"""Choosing the next listener of a cascade."""

from dataclasses import replace

import numpy as np

from tautnet.arrays import Array
from tautnet.tracking.oscillators.cascade import Cascade, interpolated, response

_CANDIDATES = 400
_SOURCES = 3  # neurons that a candidate listens to, on average
_LEAKS = (
    0.5,
    8.0,
)  # beyond the least: from smoothing the fundamental to passing the eighth harmonic
_SWINGS = (0.7, 3.0)  # standard deviations of its state: from a mild tanh to a saturated one
_WEIGHT_PRICE = 1e-2  # of two equally useful candidates, prefer the one with small weights
_LEAST_NOVELTY = 1e-3  # the variance below which a new signal would need a huge read-out


def add_listener(cascade: Cascade, weighting: list[Array], rng: np.random.Generator) -> Cascade:
    """Add the neuron, of many random ones, whose signal best explains the remaining errors."""
    n = cascade.neurons
    leaks, swings = (a * (b / a) ** rng.random(_CANDIDATES) for a, b in (_LEAKS, _SWINGS))
    leaks = cascade.least_leak + leaks * cascade.fastest
    heard = rng.random((_CANDIDATES, n)) < _SOURCES / n
    heard[np.arange(_CANDIDATES), rng.integers(n, size=_CANDIDATES)] = True
    weights = rng.normal(size=heard.shape) * heard
    known, signals = [], []
    for (course, cycle), states in zip(cascade.trained, cascade.states, strict=True):
        firing = np.tanh(states)
        known.append(interpolated(np.vstack([states, firing]), cycle.phases))
        signals.append(interpolated(response(weights @ firing, course.speed, leaks), cycle.phases))
    new, counted = np.hstack(signals).T, np.hstack(weighting).max(axis=0)[:, None]
    gains = swings / np.maximum(new.std(axis=0), np.finfo(float).eps)
    shifts = swings * rng.normal(size=_CANDIDATES) - gains * new.mean(axis=0)
    weights, new, counted = weights * gains[:, None], new * gains + shifts, counted / counted.max()

    errors = np.nan_to_num(np.hstack(weighting) * np.hstack(cascade.errors)).T
    old = counted * np.column_stack([np.ones(len(errors)), np.hstack(known).T])
    merit = sum(_explained(errors, counted * one, old) for one in (new, np.tanh(new)))
    best = np.argmax(merit / (1 + _WEIGHT_PRICE * np.sum(weights**2, axis=1)))
    own = np.r_[
        weights[best], leaks[best] * shifts[best], (leaks[best] - cascade.least_leak) ** 0.5
    ]
    read_out = np.insert(cascade.read_out, n, 0.0, axis=1)
    return replace(cascade, listeners=(*cascade.listeners, own), read_out=read_out)


def _explained(errors: Array, candidates: Array, known: Array) -> Array:
    """How much of the squared errors each candidate column removes that ``known`` cannot."""
    basis, _ = np.linalg.qr(known)
    novel = candidates - basis @ (basis.T @ candidates)
    size = np.sum(novel**2, axis=0) + _LEAST_NOVELTY * len(novel)
    return np.asarray(np.sum((errors.T @ novel) ** 2, axis=0) / size)

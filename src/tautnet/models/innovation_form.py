"""A linearization with the disturbances' states, and the steady Kalman gain that goes with it."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from tautnet.arrays import Array
from tautnet.equations.graph import Function, Node, affine, argument, constant, join
from tautnet.equations.numeric import evaluate, jacobians
from tautnet.errors import TrainingError
from tautnet.models.observer_step import FilterGraph, require_observer
from tautnet.models.operating_point import Linearization
from tautnet.models.step import Dynamics, Step, assembled, free_dynamics

# Every state gets this part of the innovations' size as variance of its own. Without any, the
# Riccati equation may keep a solution whose predictor is unstable.
_NUDGE = 1e-14
# A million samples. After many more, a state that no output shows would swamp the others' digits.
_DOUBLINGS = 20


def innovation_form(step: Step, linear: Linearization) -> Linearization:
    """``linear`` with further states for past disturbances, and with ``K``.

    An ensemble's members each have a filter. ``K`` is that of the one filter for their combined
    output, with their noises taken as independent.
    """
    require_observer(step)
    filters = [FilterGraph(member, step.timing) for member in step.members]
    sizes = [one.member.network.outputs + one.member.network.states for one in filters]
    noise, edges = argument("noise", sum(sizes)), np.cumsum([0, *sizes])
    noisy = assembled(
        step.members,
        step.mean,
        step.timing,
        step.signals,
        lambda k, _: _disturbed(filters[k], noise[edges[k] : edges[k + 1]]),
        [noise],
    )
    parts = zip(noisy.layout, step.layout, strict=True)
    own = np.concatenate([wide[: len(narrow)] for (wide, _), (narrow, _) in parts])
    x = np.zeros(len(noisy.initial))
    x[own] = linear.x
    (a, b, g), (c, d, h) = jacobians(noisy.function, x, linear.u, np.zeros(noise.size))
    felt = np.flatnonzero(a.any(axis=0) | c.any(axis=0))
    kept = np.concatenate([own, np.setdiff1d(felt, own)])
    a, b, c, g = a[np.ix_(kept, kept)], b[kept], c[:, kept], g[kept]

    v, scale = step.signals.inputs.to_network(linear.u), step.signals.outputs.scale
    points = zip(filters, step.network_states, strict=True)
    spread = block_diag(*(_covariance(one, linear.x[at], v) for one, at in points))
    # The members that an ensemble leaves out here show in no output, and may be unstable.
    seen, gain = c.any(axis=0), np.zeros(c.T.shape)
    while (more := seen | a[seen].any(axis=0)).sum() > seen.sum():
        seen = more
    shown = a[np.ix_(seen, seen)], c[:, seen] / scale[:, None], g[seen], h / scale[:, None]
    gain[seen] = _steady_gain(*shown, spread) / scale
    return replace(linear, A=a, B=b, C=c, D=d, x=x[kept], K=gain)


def _disturbed(own: FilterGraph, noise: Node) -> Dynamics:
    """The model of ``NoiseModel``, on x and the past v, under the noise [e, w]."""
    free, known = free_dynamics(own.member, own.timing, ""), own.known
    n, p = known.noise.gain.shape

    def advance(z: Node, v: Node, change: Node) -> Node:
        pushed = affine("gain", known.noise.gain, z[n : n + p]) + noise[p:]
        return join(free.advance(z[:n], v, change) + pushed, z[n:])

    def read(z: Node, v: Node) -> tuple[Node, Node]:
        newest = affine("autoregression", known.autoregression, z[n:]) + noise[:p]
        return join(z[:n], newest, z[n:-p]), free.read(z[:n], v)[1] + newest

    return Dynamics(known.state, "", advance, read)


def _covariance(own: FilterGraph, x: Array, v: Array) -> Array:
    """Of [e, w], over a sample from this point."""
    gained = np.zeros((len(x), len(x)))
    if own.known.noise.diffusion.any():
        node = own.transition(constant("x", x), constant("v", v), constant("", []))[2]
        gained = evaluate(Function("", (), (node,)))[0].reshape(gained.shape)
    return np.asarray(block_diag(own.known.noise.covariance, gained))


def _steady_gain(a: Array, c: Array, g: Array, h: Array, spread: Array) -> Array:
    """The Kalman gain of ``x+ = a x + g e`` and ``y = c x + h e``, where e has that covariance.

    Each pass doubles the samples that the Riccati recursion has taken. The gain settles even where
    the covariance does not, as when an ensemble shows only the mean of its members' integrators.
    """
    eye, cross, shocks = np.eye(len(a)), g @ spread @ h.T, h @ spread @ h.T
    shocks += (_NUDGE * np.trace(shocks) + 1e-30) * np.eye(len(c))
    gain = np.linalg.solve(shocks, cross.T).T
    power, seen = a - gain @ c, c.T @ np.linalg.solve(shocks, c)
    covariance = g @ spread @ g.T - gain @ cross.T + _NUDGE * np.trace(shocks) * eye
    with np.errstate(all="ignore"):
        for _ in range(_DOUBLINGS):
            carried = np.linalg.solve(eye + covariance @ seen, np.hstack([power, covariance]))
            moved, reduced = np.hsplit(carried, 2)
            covariance = covariance + power @ reduced @ power.T
            seen, power = seen + power.T @ seen @ moved, power @ moved
        gain = np.linalg.solve(c @ covariance @ c.T + shocks, (a @ covariance @ c.T + cross).T).T
    if not np.isfinite(gain).all():
        raise TrainingError("the model has an unstable state here that its outputs do not show")
    return np.asarray(gain)

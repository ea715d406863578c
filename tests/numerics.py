"""Plain twins of the kernels, and random problems to compare them on."""

import numpy as np

from tautnet.networks.ctrnn import AdditiveMap, CTRNNetwork
from tautnet.networks.state_space import StateSpaceNetwork
from tautnet.trajectory.grid import sampled_segment
from tautnet.trajectory.problem import Point, Problem

NETWORKS = {
    "state-space": StateSpaceNetwork(3, 2, 2, hidden=5, output_hidden=3),
    "linear": StateSpaceNetwork(1, 1, 1),
    "autonomous": StateSpaceNetwork(2, 0, 1, hidden=9),
    "ctrnn": CTRNNetwork(4, 1, 2),
}


def central_differences(function, x, step=1e-6):
    """The derivative by a vector x, on the last axis."""
    moves = step * np.eye(len(x))
    return np.stack([(function(x + m) - function(x - m)) / (2 * step) for m in moves], axis=-1)


def dense_map(function, weights, x, u):
    if isinstance(function, AdditiveMap):
        n = function.states
        connections, roots, drive = np.split(weights, [n * n, n * n + n])
        u = np.concatenate([u, np.ones((*x.shape[:-1], 1))], axis=-1)
        return np.tanh(x) @ connections.reshape(n, n).T - roots**2 * x + u @ drive.reshape(n, -1).T
    layer = function.layer(weights)
    z = np.concatenate([x, u, np.ones((*x.shape[:-1], 1))], axis=-1)
    return z @ layer.linear.T + np.tanh(z @ layer.inner.T) @ layer.outer.T


def random_problem(network, scheme, lengths=(9, 140), seed=0, **options):
    """Uneven steps, missing targets and several segments."""
    rng = np.random.default_rng(seed)
    segments = []
    for length in lengths:
        targets = rng.normal(size=(length, network.outputs))
        targets[rng.random(targets.shape) < 0.2] = np.nan
        inputs = rng.normal(size=(length, network.inputs))
        steps = rng.uniform(0.5, 1.5, length - 1) * 2 / max(lengths)
        segments.append(sampled_segment(scheme, steps, inputs, targets, "linear"))
    point = Point(
        0.4 * rng.normal(size=network.size), rng.normal(size=(len(lengths), network.states))
    )
    return Problem(network, scheme, tuple(segments), **options), point

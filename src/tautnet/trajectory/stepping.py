"""Steps of a scheme: one after another for a free run, or many at once with their Jacobians.

Throughout, ``rate`` is a map's shape, ``table`` a scheme's table, ``steps`` (M - 1,) the step
lengths, ``inputs`` (stages, M - 1, inputs) the stage inputs and ``states`` (M, states).
"""

from typing import NamedTuple

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.compiled import inlined, kernel
from tautnet.networks.maps import JACOBIANS, SCRATCH, VALUE, call
from tautnet.networks.network import Network
from tautnet.trajectory.schemes import BLEND, QUADRATURE, Scheme

# Numbers in one batch's Jacobian by the weights: small enough for the second-level cache, and
# large enough to spread the cost of the calls around it.
_BATCH_NUMBERS = 16384


@kernel
def run(
    rate: Indices, weights: Array, table: Array, steps: Array, inputs: Array, states: Array
) -> None:
    """Fill ``states`` from its first row by an explicit scheme."""
    stages, n = len(table), states.shape[1]
    point, slopes = np.empty(n), np.empty((stages, n))
    u, slope, scratch = np.empty(inputs.shape[2]), np.empty(n), np.empty(rate[SCRATCH])
    for k in range(len(steps)):
        for s in range(stages):
            for i in range(n):
                total = states[k, i]
                for earlier in range(s):
                    total += steps[k] * table[s, earlier] * slopes[earlier, i]
                point[i] = total
            for i in range(len(u)):
                u[i] = inputs[s, k, i]
            call(rate[VALUE], rate, weights, 1, point, u, slope, slope, slope, scratch)
            share = steps[k] * table[s, QUADRATURE]
            for i in range(n):
                slopes[s, i] = slope[i]
                states[k + 1, i] = states[k + min(s, 1), i] + share * slope[i]


class Batch(NamedTuple):
    """Room for a batch of steps. ``linearize`` leaves its results in the first four fields.

    ``reached`` (count, n) is ``start + h sum quadrature_i K_i``; the step's defect is
    ``end - reached``. Then come its Jacobians: ``by_start`` and ``by_end`` (count, n, n), and
    ``by_weights`` (count, n, width) by the first ``width`` weights of the rate.
    """

    reached: Array
    by_start: Array
    by_end: Array
    by_weights: Array
    points: Array  # (stages, count, n): X_i
    slopes: Array  # (stages, count, n): K_i
    slopes_by_point: Array  # (stages, count, n, n): the rate's own Jacobians at X_i
    slopes_by_weights: Array  # (stages, count, n, size)
    adjoints: Array  # (stages, n, n): the derivative of one step's ``reached`` by K_i
    scratch: Array


def new_batch(network: Network, scheme: Scheme, width: int | None = None) -> Batch:
    """Room for as many steps as suit the cache, which is ``len(batch.reached)``."""
    n, size, stages = network.states, network.rate.size, len(scheme.quadrature)
    count = min(max(_BATCH_NUMBERS // (n * size), 8), 128)
    return Batch(
        np.empty((count, n)),
        np.empty((count, n, n)),
        np.zeros((count, n, n)),
        np.empty((count, n, size if width is None else width)),
        np.empty((stages, count, n)),
        np.empty((stages, count, n)),
        np.empty((stages, count, n, n)),
        np.empty((stages, count, n, size)),
        np.empty((stages, n, n)),
        np.empty(count * network.rate.shape[SCRATCH]),
    )


@kernel
def reach(
    rate: Indices,
    weights: Array,
    table: Array,
    steps: Array,
    inputs: Array,
    states: Array,
    first: int,
    count: int,
    batch: Batch,
    entry: int | np.int64,
) -> None:
    """Fill ``batch.reached`` for ``count`` steps from step ``first``, each from its own states.

    ``entry`` picks the rate's kernel: ``VALUE``, or ``JACOBIANS`` to fill the stages' too.
    """
    reached, points, slopes = batch.reached, batch.points, batch.slopes
    n = states.shape[1]
    for s in range(len(table)):
        blend = table[s, BLEND]
        for k in range(count):
            for i in range(n):
                total = (1.0 - blend) * states[first + k, i] + blend * states[first + k + 1, i]
                for earlier in range(s):
                    total += steps[first + k] * table[s, earlier] * slopes[earlier, k, i]
                points[s, k, i] = total
        by_point, by_weights = batch.slopes_by_point[s], batch.slopes_by_weights[s]
        u = inputs[s][first:]
        call(rate[entry], rate, weights, count, points[s], u, slopes[s], by_point, by_weights,
             batch.scratch)  # fmt: skip
        for k in range(count):
            share = steps[first + k] * table[s, QUADRATURE]
            for i in range(n):
                before = reached[k, i] if s else states[first + k, i]
                reached[k, i] = before + share * slopes[s, k, i]


@inlined
def _chain_stages(table: Array, step: float, k: int, batch: Batch) -> None:
    """Differentiate step k backwards through its stages, filling all three of its Jacobians."""
    by_start, by_end, by_weights = batch.by_start, batch.by_end, batch.by_weights
    adjoints, by_point, direct = batch.adjoints, batch.slopes_by_point, batch.slopes_by_weights
    stages, n, width = len(table), by_start.shape[1], by_weights.shape[2]
    for i in range(n):
        for j in range(n):
            by_start[k, i, j] = i == j
            by_end[k, i, j] = 0.0
            for s in range(stages):
                adjoints[s, i, j] = step * table[s, QUADRATURE] * (i == j)
        for p in range(width):
            by_weights[k, i, p] = 0.0
        for s in range(stages - 1, -1, -1):
            for j in range(n):
                through = 0.0  # the derivative by X_s
                for q in range(n):
                    through += adjoints[s, i, q] * by_point[s, k, q, j]
                by_start[k, i, j] += (1.0 - table[s, BLEND]) * through
                by_end[k, i, j] += table[s, BLEND] * through
                for earlier in range(s):
                    adjoints[earlier, i, j] += step * table[s, earlier] * through
                adjoint = adjoints[s, i, j]
                if adjoint != 0.0:
                    for p in range(width):
                        by_weights[k, i, p] += adjoint * direct[s, k, j, p]


@kernel
def linearize(
    rate: Indices,
    weights: Array,
    table: Array,
    steps: Array,
    inputs: Array,
    states: Array,
    first: int,
    count: int,
    batch: Batch,
) -> None:
    """Fill ``batch.reached`` and its three Jacobians for ``count`` steps from step ``first``."""
    reach(rate, weights, table, steps, inputs, states, first, count, batch, np.int64(JACOBIANS))
    if len(table) > 1 or table[0, BLEND] != 0.0:
        for k in range(count):
            _chain_stages(table, steps[first + k], k, batch)
        return
    # Euler has no stages to chain, and is the scheme that long records use.
    by_start, by_weights = batch.by_start, batch.by_weights
    by_point, direct = batch.slopes_by_point, batch.slopes_by_weights
    for k in range(count):
        step = steps[first + k]
        for i in range(states.shape[1]):
            for j in range(states.shape[1]):
                by_start[k, i, j] = (i == j) + step * by_point[0, k, i, j]
            for p in range(by_weights.shape[2]):
                by_weights[k, i, p] = step * direct[0, k, i, p]

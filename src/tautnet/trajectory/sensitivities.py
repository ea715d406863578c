"""Derivatives of a free run: forward sensitivities for Gauss-Newton, and the adjoint gradient.

Both sweep a segment in batches, so that no array of samples by weights is ever states_at.
"""

from typing import NamedTuple

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.compiled import kernel
from tautnet.networks.maps import SCRATCH, SIZE, VALUE, call, differentiate_into
from tautnet.trajectory import stepping
from tautnet.trajectory.problem import Problem, Segment, squared_error
from tautnet.trajectory.stepping import Batch, linearize, new_batch

# Rows of the Jacobian handed to BLAS at once: enough for its full speed, yet still in cache.
_ROWS = 512
# Sensitivities to an initial state decay without end, and denormal arithmetic is slow.
_NEGLIGIBLE = 1e-100


class PackedRun(NamedTuple):
    """A segment and its free run, as kernels read them."""

    rate: Indices
    rate_weights: Array
    output: Indices
    output_weights: Array
    table: Array
    steps: Array
    stage_inputs: Array
    inputs: Array
    targets: Array
    emphasis: Array
    states: Array


def pack(problem: Problem, segment: Segment, weights: Array, states: Array) -> PackedRun:
    """A segment with these weights and states."""
    rate, output = problem.network.split(weights)
    return PackedRun(
        problem.network.rate.shape,
        rate,
        problem.network.output.shape,
        output,
        problem.scheme.table,
        segment.steps,
        segment.stage_inputs,
        segment.inputs,
        segment.targets,
        segment.emphasis,
        states,
    )


@kernel
def misfits(run: PackedRun, starts: Array) -> Array:
    """The squared error of a free run from each of many starts. It overwrites ``run.states``."""
    x, y, output = run.states, np.empty_like(run.targets), run.output
    costs, scratch = np.empty(len(starts)), np.empty(len(x) * output[SCRATCH])
    for s in range(len(starts)):
        for i in range(x.shape[1]):
            x[0, i] = starts[s, i]
        stepping.run(run.rate, run.rate_weights, run.table, run.steps, run.stage_inputs, x)
        call(output[VALUE], output, run.output_weights, len(x), x, run.inputs, y, y, y, scratch)
        costs[s] = squared_error(y, run.targets, run.emphasis)
    return costs


@kernel
def linearize_run(
    run: PackedRun, first: int, count: int, batch: Batch
) -> tuple[Array, Array, Array]:
    """Linearise the steps that leave ``count`` grid points, and return their outputs' Jacobians."""
    x, outputs = run.states, run.targets.shape[1]
    leaving = min(count, len(run.steps) - first)
    linearize(
        run.rate, run.rate_weights, run.table, run.steps, run.stage_inputs, x, first, leaving, batch
    )
    y = np.empty((count, outputs))
    by_state = np.empty((count, outputs, x.shape[1]))
    by_weights = np.empty((count, outputs, run.output[SIZE]))
    x, u = x[first : first + count], run.inputs[first:]
    differentiate_into(run.output, run.output_weights, x, u, y, by_state, by_weights)
    return y, by_state, by_weights


@kernel
def _sweep(run: PackedRun, first: int, last: int, batch: Batch, carried: Array, rows: Array) -> int:
    """Write a row ``[dr/d(rate weights, start, output weights), r]`` for each residual r.

    ``carried[k % 2]`` is dx_k/d(rate weights, start). Returns the number of rows.
    """
    n, columns = carried.shape[1:]
    by_start, by_weights = batch.by_start, batch.by_weights
    filled = 0
    for begin in range(first, last, len(by_start)):
        count = min(len(by_start), last - begin)
        y, y_by_state, y_by_weights = linearize_run(run, begin, count, batch)
        for k in range(count):
            now, then = (begin + k) & 1, (begin + k + 1) & 1
            for r in range(y.shape[1]):
                emphasis = run.emphasis[begin + k, r]
                if emphasis == 0.0:
                    continue
                for p in range(columns):
                    rows[filled, p] = 0.0
                for j in range(n):
                    factor = emphasis * y_by_state[k, r, j]
                    for p in range(columns):
                        rows[filled, p] += factor * carried[now, j, p]
                for p in range(y_by_weights.shape[2]):
                    rows[filled, columns + p] = emphasis * y_by_weights[k, r, p]
                rows[filled, -1] = emphasis * (y[k, r] - run.targets[begin + k, r])
                filled += 1
            if begin + k == len(run.steps):
                break
            for i in range(n):
                for p in range(columns - n):
                    carried[then, i, p] = by_weights[k, i, p]
                for j in range(n):
                    carried[then, i, columns - n + j] = 0.0
                for j in range(n):
                    factor = by_start[k, i, j]
                    for p in range(columns):
                        carried[then, i, p] += factor * carried[now, j, p]
    return filled


def gram(
    problem: Problem, segment: Segment, weights: Array, states: Array, first: int, last: int
) -> tuple[Array, Array]:
    """Gauss-Newton terms of grid points ``first`` to ``last``, with x[first] as their start.

    Returns ``[J r]'[J r]``, with J by (rate weights, start, output weights), and the derivative of
    x[last] by (rate weights, start).
    """
    network = problem.network
    n, size = network.states, network.rate.size
    run, batch = pack(problem, segment, weights, states), new_batch(network, problem.scheme)
    carried = np.zeros((2, n, size + n))
    carried[first % 2, :, size:] = np.eye(n)
    span = max(_ROWS // network.outputs, 1)
    rows = np.empty((span * network.outputs, network.size + n + 1))
    total = np.zeros((rows.shape[1],) * 2)
    with np.errstate(over="ignore", invalid="ignore"):
        for begin in range(first, last, span):
            block = rows[: _sweep(run, begin, min(begin + span, last), batch, carried, rows)]
            total += block.T @ block
            carried[np.abs(carried) < _NEGLIGIBLE] = 0.0
    return total, carried[last % 2]


@kernel
def _adjoint(
    run: PackedRun, batch: Batch, pull: Array, by_rate: Array, by_output: Array, costate: Array
) -> None:
    n = len(costate)
    later = np.empty(n)
    for end in range(len(run.states), 0, -len(batch.reached)):
        begin = max(end - len(batch.reached), 0)
        y, y_by_state, y_by_weights = linearize_run(run, begin, end - begin, batch)
        for k in range(end - begin - 1, -1, -1):
            for i in range(n):
                later[i], costate[i] = costate[i], 0.0
            for i in range(n if begin + k < len(run.steps) else 0):
                for j in range(n):
                    costate[j] += later[i] * batch.by_start[k, i, j]
                for p in range(len(by_rate)):
                    by_rate[p] += later[i] * batch.by_weights[k, i, p]
            for r in range(y.shape[1]):
                factor = pull[begin + k, r]
                for j in range(n):
                    costate[j] += factor * y_by_state[k, r, j]
                for p in range(len(by_output)):
                    by_output[p] += factor * y_by_weights[k, r, p]


def adjoint(
    problem: Problem, segment: Segment, weights: Array, states: Array, pull: Array
) -> tuple[Array, Array]:
    """The gradient of ``sum(pull * outputs)`` by the weights, and by the initial state."""
    network = problem.network
    by_weights, by_start = np.zeros(network.size), np.zeros(network.states)
    run, batch = pack(problem, segment, weights, states), new_batch(network, problem.scheme)
    _adjoint(run, batch, pull, *network.split(by_weights), by_start)
    return by_weights, by_start

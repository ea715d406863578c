"""The free run of an explicit scheme.

Throughout, ``rate`` is a map's shape, ``table`` a scheme's table, ``steps`` (M - 1,) the step
lengths, ``inputs`` (stages, M - 1, inputs) the stage inputs and ``states`` (M, states).
"""

from typing import NamedTuple

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.compiled import kernel, row_routine
from tautnet.compiled.lanes import Pointer, entries_of
from tautnet.networks.maps import SCRATCH, VALUE, call, evaluate_into
from tautnet.trajectory.schemes import QUADRATURE


class PackedRun(NamedTuple):
    """A segment with weights and states, as kernels read them. All are C-contiguous."""

    rate: Indices  # the maps' shapes
    output: Indices
    rate_width: int  # by how many of the rate's and the output's first weights to differentiate
    output_width: int
    implicit: bool  # whether the scheme is
    output_first: int  # where the output's weights begin
    table: Array
    steps: Array
    stage_inputs: Array
    inputs: Array
    targets: Array
    weighting: Array
    weights: Array
    states: Array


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


@row_routine
def squared_error(outputs: Pointer, targets: Pointer, weighting: Pointer, count: int) -> float:
    """The objective's first sum, over so many numbers."""
    total = 0.0
    for k in range(count):
        total += (weighting[k] * (outputs[k] - targets[k])) ** 2
    return total


@kernel
def run_scored(packed: PackedRun, y: Array) -> float:
    """Fill the states from their first row, and the outputs y. Returns the squared error."""
    weights, states = packed.weights, packed.states
    run(packed.rate, weights, packed.table, packed.steps, packed.stage_inputs, states)
    evaluate_into(packed.output, weights[packed.output_first :], states, packed.inputs, y)
    targets, weighting = entries_of(packed.targets), entries_of(packed.weighting)
    return squared_error(entries_of(y), targets, weighting, y.size)

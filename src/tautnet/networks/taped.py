"""The kernels of any map, by interpreting its tape."""

from dataclasses import dataclass

import numpy as np

from tautnet.arrays import Indices
from tautnet.compiled import row_routine
from tautnet.compiled.lanes import Pointer, at
from tautnet.equations.tape import MEMORY, RESULT, backward, forward
from tautnet.networks.maps import INPUTS, ROWS, SCRATCH, SIZE, STATES, map_descriptor

# After a map's own entries come the number of its weights, which SIZE may hide, and its tape.
_WEIGHTS, _TAPE = SCRATCH + 1, SCRATCH + 2


@row_routine
def _sample(
    descriptor: Pointer, w: Pointer, k: int, x: Pointer, u: Pointer, value: Pointer, memory: Pointer
) -> None:
    n, m, rows, tape = (
        descriptor[STATES],
        descriptor[INPUTS],
        descriptor[ROWS],
        at(descriptor, _TAPE),
    )
    for i in range(n + m):
        memory[i] = x[k * n + i] if i < n else u[k * m + i - n]
    forward(tape, w, memory)
    for r in range(rows):
        value[k * rows + r] = memory[tape[RESULT] + r]


def _value(
    descriptor: Pointer,
    w: Pointer,
    count: int,
    x: Pointer,
    u: Pointer,
    value: Pointer,
    _by_state: Pointer,
    _by_weights: Pointer,
    memory: Pointer,
) -> None:
    for k in range(count):
        _sample(descriptor, w, k, x, u, value, memory)


def _jacobians(
    descriptor: Pointer,
    w: Pointer,
    count: int,
    x: Pointer,
    u: Pointer,
    value: Pointer,
    by_state: Pointer,
    by_weights: Pointer,
    memory: Pointer,
) -> None:
    n, rows, size, tape = (
        descriptor[STATES],
        descriptor[ROWS],
        descriptor[_WEIGHTS],
        at(descriptor, _TAPE),
    )
    pull, unwanted = at(memory, tape[MEMORY]), at(memory, 2 * tape[MEMORY])
    for k in range(count):
        _sample(descriptor, w, k, x, u, value, memory)
        for row in range(k * rows, (k + 1) * rows):
            by_w = at(by_weights, row * size) if descriptor[SIZE] else unwanted
            for p in range(size):
                by_w[p] = 0.0
            for i in range(tape[MEMORY]):
                pull[i] = 0.0
            pull[tape[RESULT] + row - k * rows] = 1.0
            backward(tape, w, memory, pull, by_w)
            for i in range(n):
                by_state[row * n + i] = pull[i]


@dataclass(frozen=True, eq=False)
class TapedMap:
    """A map from state and input to ``rows`` values, with ``size`` weights."""

    states: int
    inputs: int
    rows: int
    size: int
    tape: Indices

    @property
    def descriptor(self) -> Indices:
        scratch = 2 * int(self.tape[MEMORY]) + self.size
        sizes = (self.states, self.inputs, self.rows, self.size, scratch, self.size)
        return np.concatenate([map_descriptor(_value, _jacobians, *sizes), self.tape])

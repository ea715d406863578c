"""A function of the graph as a list of instructions, and the two routines that interpret it.

Compiling a kernel for each network would take seconds. An instruction acts on a whole vector, and
on every lane at once, so interpreting costs little more than the arithmetic.

The values lie in one run of memory, the arguments first. A tape is the header below, and then for
each instruction its operation, the place and size of its result, and its operands::

    entrywise    the place and stride of each operand
    CONSTANT     the number's bits
    WEIGHTS      the first weight, and the stride
    DENSE        the vector's place and size; the matrix's first weight, row stride and column
                 stride; the bias's first weight, or -1, and its stride
"""

from itertools import accumulate

import numpy as np

from tautnet.arrays import Indices
from tautnet.compiled import routine, row_routine
from tautnet.compiled.elementary import exp, tanh
from tautnet.compiled.lanes import (
    Number,
    Pointer,
    at,
    cos,
    equal,
    less,
    log,
    nonzero,
    power,
    short_loops,
    sin,
    sqrt,
    where,
)
from tautnet.equations.graph import Function, Node, Rules, interpret

COUNT, MEMORY, RESULT, HEADER = range(4)
_WIDTH = 10
_DENSE, _WEIGHTS, _CONSTANT, _COPY, _TANH, _ADD, _SUBTRACT, _MULTIPLY, _DIVIDE = range(9)
_WHERE, _LESS, _EQUAL, _POWER, _SQRT, _EXP, _LOG, _SIN, _COS = range(9, 18)
_ENTRYWISE = "tanh add subtract multiply divide where less equal power sqrt exp log sin cos"


class _Recorder:
    """Rules whose values are the places of a vector's entries, so taking some moves nothing."""

    def __init__(self, used: int, first_weight: int) -> None:
        self.used, self.rows, self._first_weight = used, list[list[int]](), first_weight
        self.rules: Rules = {
            **dict.fromkeys(_ENTRYWISE.split(), self._entrywise),
            "dense": self._dense,
            "weights": lambda node: self._each(_WEIGHTS, node.data - first_weight),
            "constant": self._constant,
            "take": lambda node, places: places[node.data],
            "join": lambda _, *parts: np.concatenate(parts),
        }

    def consecutive(self, places: Indices) -> int:
        """The first place of these values, once they lie side by side."""
        return int((places if np.all(np.diff(places) == 1) else self._each(_COPY, places))[0])

    def _emit(self, operation: int, size: int, *operands: int) -> Indices:
        self.rows.append([operation, self.used, size, *operands, *[0] * _WIDTH][:_WIDTH])
        self.used += size
        return np.arange(self.used - size, self.used)

    def _each(self, operation: int, *operands: Indices) -> Indices:
        """One instruction if every operand has an even stride, or else one for each entry."""
        if all(len(places) == 1 for places in operands):  # as nearly all in a user's equations
            return self._emit(operation, 1, *(n for places in operands for n in (places.item(), 0)))
        operands = tuple(np.broadcast_arrays(*operands))
        if any(np.diff(places, 2).any() for places in operands):
            entries = zip(*(places[:, None] for places in operands), strict=True)
            return np.concatenate([self._each(operation, *entry) for entry in entries])
        strided = [number for places in operands for number in _strided(places)]
        return self._emit(operation, len(operands[0]), *strided)

    def _entrywise(self, node: Node, *operands: Indices) -> Indices:
        return self._each(_TANH + _ENTRYWISE.split().index(node.operation), *operands)

    def _constant(self, node: Node) -> Indices:
        bits = node.data.ravel().view(np.int64).tolist()
        return np.concatenate([self._emit(_CONSTANT, 1, one) for one in bits])

    def _dense(self, node: Node, vector: Indices) -> Indices:
        _, matrix, bias = node.data
        first, *strides = _strided(matrix - self._first_weight)
        biases = (-1, 0) if bias is None else _strided(bias - self._first_weight)
        place = self.consecutive(vector)
        return self._emit(_DENSE, node.size, place, len(vector), first, *strides, *biases)


def _strided(places: Indices) -> list[int]:
    """The first entry, and the stride along each axis."""
    steps = [np.diff(places, axis=axis) for axis in range(places.ndim)]
    if any(step.size and np.ptp(step) for step in steps):
        raise ValueError("a layer's weights must lie at even strides")
    return [int(places.flat[0]), *(int(step.flat[0]) if step.size else 0 for step in steps)]


def record(function: Function, first_weight: int = 0) -> Indices:
    """The tape of a function with one result. It counts weights from ``first_weight``."""
    edges = list(accumulate((one.size for one in function.arguments), initial=0))
    recorder = _Recorder(edges[-1], first_weight)
    arguments = np.split(np.arange(edges[-1]), edges[1:-1])
    result = recorder.consecutive(interpret(function, arguments, recorder.rules)[0])
    header = [len(recorder.rows), recorder.used, result]
    return np.array(header + [number for row in recorder.rows for number in row], dtype=np.int64)


@routine
def forward(tape: Pointer, w: Pointer, memory: Pointer) -> None:
    """Fill the memory from the arguments at its start. The result is at ``tape[RESULT]``."""
    short_loops()
    for k in range(tape[COUNT]):
        code = at(tape, HEADER + k * _WIDTH)
        operation, out, size = code[0], at(memory, code[1]), code[2]
        a, a_step, b, b_step = at(memory, code[3]), code[4], at(memory, code[5]), code[6]
        if operation == _DENSE:
            row, across, bias, bias_step = at(w, code[5]), code[7], code[8], code[9]
            for i in range(size):
                total = w[bias + i * bias_step] if bias >= 0 else 0.0
                for j in range(a_step):
                    total += row[j * across] * a[j]
                out[i], row = total, at(row, b_step)
        elif operation == _TANH:
            for i in range(size):
                out[i] = tanh(a[i * a_step])
        elif operation == _ADD:
            for i in range(size):
                out[i] = a[i * a_step] + b[i * b_step]
        elif operation == _MULTIPLY:
            for i in range(size):
                out[i] = a[i * a_step] * b[i * b_step]
        elif operation == _SUBTRACT:
            for i in range(size):
                out[i] = a[i * a_step] - b[i * b_step]
        elif operation == _CONSTANT:
            out[0] = np.int64(code[3]).view(np.float64)
        elif operation <= _COPY:
            source = at(w, code[3]) if operation == _WEIGHTS else a
            for i in range(size):
                out[i] = source[i * a_step]
        else:
            for i in range(size):
                out[i] = _value(
                    operation, a[i * a_step], b[i * b_step], memory[code[7] + i * code[8]]
                )


@routine
def _value(operation: int, a: Number, b: Number, c: Number) -> Number:
    if operation == _DIVIDE:
        return a / b
    if operation == _WHERE:
        return where(a, b, c)
    if operation == _LESS:
        return less(a, b)
    if operation == _EQUAL:
        return equal(a, b)
    if operation == _POWER:
        return power(a, b)
    if operation == _SQRT:
        return sqrt(a)
    if operation == _EXP:
        return exp(a)
    if operation == _LOG:
        return log(a)
    return sin(a) if operation == _SIN else cos(a)


@routine
def backward(tape: Pointer, w: Pointer, memory: Pointer, pull: Pointer, by_w: Pointer) -> None:
    """Pull a cotangent back through the values that ``forward`` left, adding to ``by_w``.

    ``pull`` is laid out as the memory, and holds zeros but for the result's cotangent. It ends
    with the arguments' cotangents, and zeros after them.
    """
    short_loops()
    for k in range(tape[COUNT] - 1, -1, -1):
        code = at(tape, HEADER + k * _WIDTH)
        operation, out, value, size = code[0], at(pull, code[1]), at(memory, code[1]), code[2]
        first, a_step, second, b_step = code[3], code[4], code[5], code[6]
        a, by_a, by_b = at(memory, first), at(pull, first), at(pull, second)
        if operation == _DENSE:
            across, bias, bias_step = code[7], code[8], code[9]
            for i in range(size):
                d, out[i] = out[i], 0.0
                if nonzero(d):
                    row, by_row = at(w, second + i * b_step), at(by_w, second + i * b_step)
                    for j in range(a_step):
                        by_row[j * across] += d * a[j]
                        by_a[j] += d * row[j * across]
                    if bias >= 0:
                        by_w[bias + i * bias_step] += d
        elif operation == _TANH:
            for i in range(size):
                by_a[i * a_step] += out[i] * (1.0 - value[i] * value[i])
                out[i] = 0.0
        elif operation == _ADD:
            for i in range(size):
                d, out[i] = out[i], 0.0
                by_a[i * a_step] += d
                by_b[i * b_step] += d
        else:
            for i in range(size):
                d, out[i] = out[i], 0.0
                if not nonzero(d) or operation in (_CONSTANT, _LESS, _EQUAL):
                    continue
                if operation == _WEIGHTS:
                    by_w[first + i * a_step] += d
                elif operation == _WHERE:
                    by_b[i * b_step] += where(a[i * a_step], d, 0.0)
                    pull[code[7] + i * code[8]] += where(a[i * a_step], 0.0, d)
                else:
                    p, q = _slopes(operation, a[i * a_step], memory[second + i * b_step], value[i])
                    # A branch that ``where`` did not take may hold NaN.
                    by_a[i * a_step] += where(d, d * p, 0.0)
                    by_b[i * b_step] += where(d, d * q, 0.0)


@row_routine
def _slopes(operation: int, a: Number, b: Number, value: Number) -> tuple[Number, Number]:
    by_a, by_b = 1.0, 0.0
    if operation == _MULTIPLY:
        by_a, by_b = b, a
    elif operation == _SUBTRACT:
        by_b = -1.0
    elif operation == _DIVIDE:
        by_a, by_b = 1.0 / b, 0.0 - value / b
    elif operation == _POWER:
        by_a = where(a, b * value / a, equal(b, 1.0))
        by_b = where(less(0.0, a), value * log(a), 0.0)
    elif operation == _SQRT:
        by_a = where(value, 0.5 / value, 0.0)
    elif operation == _EXP:
        by_a = value
    elif operation == _LOG:
        by_a = 1.0 / a
    elif operation == _SIN:
        by_a = cos(a)
    elif operation == _COS:
        by_a = 0.0 - sin(a)
    return by_a, by_b

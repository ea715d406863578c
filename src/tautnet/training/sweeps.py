"""Sweeps over time on lanes: the run, and its derivatives.

A run is a predictor. With F a step of the scheme, and K the last states x outputs weights::

    error[t] = output(x[t], u[t]) - target[t]        x[t + 1] = F(x[t], u[t]) - K (gate[t] error[t])

With K = 0 or shut gates it is a free run. Each span of rows runs from an initial state of its own.
"""

from typing import NamedTuple

from tautnet.arrays import Array, Indices
from tautnet.compiled import kernel, routine, row_routine
from tautnet.compiled.lanes import (
    Number,
    Pointer,
    aligned,
    at,
    entries_of,
    lanes_of,
    less,
    short_loops,
    where,
)
from tautnet.equations.tape import MEMORY, RESULT, backward, forward
from tautnet.training.algebra import add_product

# Sensitivities to an initial state decay without end, and denormal arithmetic is slow.
_NEGLIGIBLE_SQUARE, _FLUSH_EVERY = 1e-200, 16


class Program(NamedTuple):
    """A network and a scheme on some rows. Every array of floats but the table ends in lanes."""

    rate: Indices  # the tapes
    output: Indices
    table: Array  # (stages, stages + 2): coupling, share of the next input, and quadrature
    steps: Array  # (rows,) in the network's time
    inputs: Array  # (rows, inputs)
    targets: Array  # (rows, outputs)
    work: Array  # (4, work_size), zero at first


def work_size(rate: Indices, output: Indices, stages: int, weights: int, states: int) -> int:
    """Enough for the tapes' memory, their cotangents, those of the weights, or a few vectors."""
    return max(stages * int(rate[MEMORY]) + int(output[MEMORY]), weights, (stages + 2) * states)


class _Machine(NamedTuple):
    """A program as pointers."""

    n: int
    m: int
    p: int
    stages: int
    rate: Pointer
    output: Pointer
    table: Pointer
    steps: Pointer
    inputs: Pointer
    w: Pointer
    memory: Pointer  # the output's, and then each stage's
    pull: Pointer
    by_w: Pointer
    spare: Pointer  # two states, and then one for each stage


@row_routine
def _machine(program: Program, weights: Array, n: int) -> _Machine:
    rate, output, table, steps, inputs, targets, work = program
    first, size = lanes_of(work), work.shape[1]
    return _Machine(
        n, inputs.shape[1], targets.shape[1], len(table),
        entries_of(rate), entries_of(output), entries_of(table),
        lanes_of(steps), lanes_of(inputs), lanes_of(weights),
        first, at(first, size), at(first, 2 * size), at(first, 3 * size),
    )  # fmt: skip


@row_routine
def _output(c: _Machine, t: int, x: Pointer) -> Pointer:
    short_loops()
    for i in range(c.n):
        c.memory[i] = x[i]
    for i in range(c.m):
        c.memory[c.n + i] = c.inputs[t * c.m + i]
    forward(c.output, c.w, c.memory)
    return at(c.memory, c.output[RESULT])


@row_routine
def _step(c: _Machine, t: int, x: Pointer, reached: Pointer) -> None:
    short_loops()
    first, size, h = at(c.memory, c.output[MEMORY]), c.rate[MEMORY], c.steps[t]
    slopes, u = at(first, c.rate[RESULT]), at(c.inputs, t * c.m)
    for s in range(c.stages):
        memory, row = at(first, s * size), at(c.table, s * (c.stages + 2))
        for i in range(c.n):
            total = x[i]
            for earlier in range(s):
                total += h * row[earlier] * slopes[earlier * size + i]
            memory[i] = total
        for i in range(c.m):
            memory[c.n + i] = u[i] + row[c.stages] * (u[c.m + i] - u[i])
        forward(c.rate, c.w, memory)
        for i in range(c.n):
            reached[i] = (reached[i] if s else x[i]) + h * row[c.stages + 1] * slopes[s * size + i]


@row_routine
def _pull_output(c: _Machine, by_x: Pointer, stride: int, by_w: Pointer) -> None:
    """Add to ``by_x`` and ``by_w`` what the cotangent in ``pull`` gives, after ``_output``."""
    short_loops()
    backward(c.output, c.w, c.memory, c.pull, by_w)
    for i in range(c.n):
        by_x[i * stride] += c.pull[i]
    for i in range(c.n + c.m):
        c.pull[i] = 0.0


@row_routine
def _pull_step(
    c: _Machine, t: int, cotangent: Pointer, by_x: Pointer, stride: int, by_w: Pointer
) -> None:
    """Set ``by_x`` and add to ``by_w``, after ``_step``."""
    short_loops()
    by_points, width = at(c.spare, 2 * c.n), c.stages + 2
    for i in range(c.n):
        by_x[i * stride] = cotangent[i]
    for s in range(c.stages - 1, -1, -1):
        for i in range(c.n):
            total = c.table[s * width + c.stages + 1] * cotangent[i]
            for later in range(s + 1, c.stages):
                total += c.table[later * width + s] * by_points[later * c.n + i]
            c.pull[c.rate[RESULT] + i] = c.steps[t] * total
        backward(c.rate, c.w, at(c.memory, c.output[MEMORY] + s * c.rate[MEMORY]), c.pull, by_w)
        for i in range(c.n):
            by_points[s * c.n + i] = c.pull[i]
            by_x[i * stride] += c.pull[i]
        for i in range(c.n + c.m):
            c.pull[i] = 0.0


@kernel
def run(
    program: Program,
    weights: Array,
    gates: Array,
    spans: Indices,
    starts: Array,
    states: Array,
    errors: Array,
) -> None:
    """Fill the spans' rows of ``states`` and ``errors``. Gates without rows are all shut."""
    short_loops()
    c = _machine(program, weights, states.shape[1])
    n, p, gate, targets = c.n, c.p, lanes_of(gates), lanes_of(program.targets)
    gain = at(c.w, len(weights) - n * p)
    for span in range(len(spans)):
        first, last = spans[span, 0], spans[span, 1]
        for i in range(n):
            lanes_of(states)[first * n + i] = lanes_of(starts)[span * n + i]
        for t in range(first, last):
            x, error = at(lanes_of(states), t * n), at(lanes_of(errors), t * p)
            y = _output(c, t, x)
            for r in range(p):
                error[r] = y[r] - targets[t * p + r]
            if t + 1 < last:
                _step(c, t, x, at(x, n))
                for r in range(p if len(gates) else 0):
                    for i in range(n):
                        x[n + i] -= gain[i * p + r] * (gate[t * p + r] * error[r])


@routine
def _collect(by_w: Pointer, trained: Pointer, q: int, row: Pointer, width: int) -> None:
    """Move the trained weights' cotangents into a row. The others are never read."""
    short_loops()
    for k in range(q):
        source = at(by_w, trained[k])
        row[k], source[0] = source[0], 0.0
    for k in range(q, width):
        row[k] = 0.0


class Carried(NamedTuple):
    """Room for ``derivatives``, with n states and p outputs."""

    slopes: Array  # (2, n + p, width) take turns holding the state's and the errors' Jacobians
    cotangents: Array  # (n + p, n + 1) a column for each state, and one for the gradient
    by_weights: Array  # (n + 1, weights) likewise a row for each, zero at first

    @classmethod
    def of(cls, n: int, p: int, weights: int, width: int) -> "Carried":
        return cls(aligned(2, n + p, width), aligned(n + p, n + 1), aligned(n + 1, weights))


@row_routine
def _add(gradient: Pointer, factor: Number, row: Pointer, q: int, n: int, span: int) -> None:
    short_loops()
    for k in range(q):
        gradient[k] += factor * row[k]
    for k in range(q, q + n):
        gradient[k + span * n] += factor * row[k]


@routine
def _flush(values: Pointer, count: int) -> None:
    short_loops()
    for k in range(count):
        values[k] = where(less(values[k] * values[k], _NEGLIGIBLE_SQUARE), 0.0, values[k])


@kernel
def derivatives(
    program: Program,
    weights: Array,
    gates: Array,
    spans: Indices,
    states: Array,
    errors: Array,
    weighting: Array,
    scales: Array,
    trained: Indices,
    sampling: Array,
    carried: Carried,
    rows: Array,
    gradient: Array,
) -> None:
    """Add ``J'r`` to the gradient, and write the rows of J whose ``sampling`` is not 0.

    r is ``weighting * scales * errors``, and J its derivative by the trained weights and the span's
    start. The state's Jacobian is carried forward from one sampled row to the next. The rows
    between are swept backward, which takes n operations for each weight where a forward sweep
    takes n squared. With no sampled row, that is the adjoint method.
    """
    short_loops()
    c = _machine(program, weights, states.shape[1])
    n, p, q, width, gate = c.n, c.p, len(trained), rows.shape[1], lanes_of(gates)
    fed, size, gain = p if len(gates) else 0, len(weights), len(weights) - n * p
    now, a = lanes_of(carried.slopes), lanes_of(carried.cotangents)
    then, by_weights = at(now, (n + p) * width), lanes_of(carried.by_weights)
    row, total, later = lanes_of(rows), lanes_of(gradient), at(c.spare, n)
    for span in range(len(spans)):
        t, last = spans[span, 0], spans[span, 1]
        for i in range(n):
            for k in range(width):
                now[i * width + k] = 1.0 if k == q + i else 0.0
        while t < last:
            _output(c, t, at(lanes_of(states), t * n))
            for r in range(p):
                for j in range(n):
                    a[j * p + r] = 0.0
                c.pull[c.output[RESULT] + r] = 1.0
                _pull_output(c, at(a, r), p, by_weights)
                _collect(by_weights, entries_of(trained), q, at(now, (n + r) * width), width)
            add_product(at(now, n * width), a, now, width, p, p, n, width)
            for r in range(p):
                slope = at(now, (n + r) * width)
                weight = lanes_of(weighting)[t * p + r] * lanes_of(scales)[r]
                _add(total, weight * weight * lanes_of(errors)[t * p + r], slope, q, n, span)
                if sampling[t]:
                    weight *= sampling[t]
                    for k in range(q + n):
                        row[k] = weight * slope[k]
                    row = at(row, width)
            until = t + 1
            while until < last and not sampling[until]:
                until += 1
            # No state is wanted after the span, and the gradient only if there are rows between.
            lowest, count = 0 if until < last else n, n + (until > t + 1)
            for j in range(n):
                for i in range(n + 1):
                    a[j * (n + 1) + i] = 1.0 if i == j else 0.0
            for s in range(until - 1, t - 1, -1):
                x, error = at(lanes_of(states), s * n), at(lanes_of(errors), s * p)
                if s + 1 < last:
                    _step(c, s, x, c.spare)
                if s > t:
                    _output(c, s, x)
                for i in range(lowest, count):
                    by_w = at(by_weights, i * size)
                    for j in range(n):
                        later[j] = a[j * (n + 1) + i]
                    if s + 1 < last:
                        _pull_step(c, s, later, at(a, i), n + 1, by_w)
                    for r in range(p if i == n else fed):
                        weight = lanes_of(weighting)[s * p + r] * lanes_of(scales)[r]
                        pull = weight * weight * error[r] if i == n and s > t else 0.0
                        for j in range(n if fed else 0):
                            pull -= c.w[gain + j * p + r] * gate[s * p + r] * later[j]
                            by_w[gain + j * p + r] -= gate[s * p + r] * error[r] * later[j]
                        if s > t:
                            c.pull[c.output[RESULT] + r] = pull
                        else:
                            a[(n + r) * (n + 1) + i] = pull
                    if s > t and (fed or i == n):
                        _pull_output(c, at(a, i), n + 1, by_w)
                if s % _FLUSH_EVERY == 0:
                    _flush(a, n * (n + 1))
            for i in range(lowest, count):
                by_w = at(by_weights, i * size)
                _collect(by_w, entries_of(trained), q, at(then, i * width), width)
            reached, factors = at(then, lowest * width), at(a, lowest)
            add_product(reached, factors, now, width, n + 1, count - lowest, n + fed, width)
            if count > n:
                _add(total, 1.0, at(then, n * width), q, n, span)
            if t // _FLUSH_EVERY != until // _FLUSH_EVERY:
                _flush(then, n * width)
            now, then, t = then, now, until

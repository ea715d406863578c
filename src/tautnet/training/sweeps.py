"""Sweeps over time on lanes: the run, its forward sensitivities and its adjoint.

A run is a predictor. With F a step of the scheme, and K the last states x outputs weights::

    error[t] = output(x[t], u[t]) - target[t]        x[t + 1] = F(x[t], u[t]) - K (gate[t] error[t])

With K = 0 or shut gates it is a free run. Each span of rows runs from an initial state of its own.
"""

from typing import NamedTuple

from tautnet.arrays import Array, Indices
from tautnet.compiled import kernel, routine, row_routine
from tautnet.compiled.lanes import Pointer, at, entries_of, lanes_of, less, short_loops, where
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
def _pull_output(c: _Machine, by_x: Pointer, stride: int) -> None:
    """Add to ``by_x`` and ``by_w`` what the cotangent in ``pull`` gives, after ``_output``."""
    short_loops()
    backward(c.output, c.w, c.memory, c.pull, c.by_w)
    for i in range(c.n):
        by_x[i * stride] += c.pull[i]
    for i in range(c.n + c.m):
        c.pull[i] = 0.0


@row_routine
def _pull_step(c: _Machine, t: int, cotangent: Pointer, by_x: Pointer, stride: int) -> None:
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
        backward(c.rate, c.w, at(c.memory, c.output[MEMORY] + s * c.rate[MEMORY]), c.pull, c.by_w)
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


@kernel
def sensitivities(
    program: Program,
    weights: Array,
    gates: Array,
    spans: Indices,
    states: Array,
    errors: Array,
    weighting: Array,
    trained: Indices,
    sampling: Array,
    carried: Array,
    factors: Array,
    rows: Array,
    gradient: Array,
) -> None:
    """Add ``J'r`` to the gradient, and write the rows of J whose ``sampling`` is not 0.

    r is ``weighting * errors``, and J its derivative by the trained weights and the span's start.
    ``carried`` (2, states + outputs, width) takes turns holding those of the state and the errors.
    """
    short_loops()
    c = _machine(program, weights, states.shape[1])
    n, p, q, width, gate = c.n, c.p, len(trained), rows.shape[1], lanes_of(gates)
    fed, gain = p if len(gates) else 0, len(weights) - n * p
    now, then, a = lanes_of(carried), at(lanes_of(carried), (n + p) * width), lanes_of(factors)
    row, total, unit = lanes_of(rows), lanes_of(gradient), at(c.spare, n)
    for span in range(len(spans)):
        first, last = spans[span, 0], spans[span, 1]
        for i in range(n):
            for k in range(width):
                now[i * width + k] = 1.0 if k == q + i else 0.0
        for t in range(first, last):
            x, error = at(lanes_of(states), t * n), at(lanes_of(errors), t * p)
            _output(c, t, x)
            for r in range(p):
                for j in range(n):
                    a[j * p + r] = 0.0
                c.pull[c.output[RESULT] + r] = 1.0
                _pull_output(c, at(a, r), p)
                _collect(c.by_w, entries_of(trained), q, at(now, (n + r) * width), width)
            add_product(at(now, n * width), a, now, width, p, p, n, width)
            for r in range(p):
                slope, weight = at(now, (n + r) * width), lanes_of(weighting)[t * p + r]
                residual = weight * weight * error[r]
                for k in range(q):
                    total[k] += residual * slope[k]
                for k in range(q, q + n):
                    total[k + span * n] += residual * slope[k]
                if sampling[t]:
                    weight *= sampling[t]
                    for k in range(q + n):
                        row[k] = weight * slope[k]
                    row = at(row, width)
            if t + 1 == last:
                break
            _step(c, t, x, c.spare)
            for i in range(n):
                for j in range(n):
                    unit[j] = 1.0 if i == j else 0.0
                _pull_step(c, t, unit, at(a, i), n)
                for r in range(fed):
                    a[(n + r) * n + i] = 0.0 - c.w[gain + i * p + r] * gate[t * p + r]
                    c.by_w[gain + i * p + r] = 0.0 - gate[t * p + r] * error[r]
                _collect(c.by_w, entries_of(trained), q, at(then, i * width), width)
            add_product(then, a, now, width, n, n, n + fed, width)
            now, then = then, now
            for k in range(n * width if t % _FLUSH_EVERY == 0 else 0):
                now[k] = where(less(now[k] * now[k], _NEGLIGIBLE_SQUARE), 0.0, now[k])


@kernel
def adjoint(
    program: Program,
    weights: Array,
    gates: Array,
    spans: Indices,
    states: Array,
    errors: Array,
    weighting: Array,
    trained: Indices,
    gradient: Array,
) -> None:
    """Write the same ``J'r`` as ``sensitivities``, at the cost of a few runs."""
    short_loops()
    c = _machine(program, weights, states.shape[1])
    n, p, q, gate = c.n, c.p, len(trained), lanes_of(gates)
    gain, later = len(weights) - n * p, at(c.spare, n)
    for span in range(len(spans)):
        first, last = spans[span, 0], spans[span, 1]
        costate = at(lanes_of(gradient), q + span * n)
        for t in range(last - 1, first - 1, -1):
            x, error = at(lanes_of(states), t * n), at(lanes_of(errors), t * p)
            for i in range(n):
                later[i] = costate[i]
            if t + 1 < last:
                _step(c, t, x, c.spare)
                _pull_step(c, t, later, costate, 1)
            _output(c, t, x)
            for r in range(p):
                weight = lanes_of(weighting)[t * p + r]
                pull = weight * weight * error[r]
                for i in range(n if len(gates) else 0):
                    pull -= c.w[gain + i * p + r] * gate[t * p + r] * later[i]
                    c.by_w[gain + i * p + r] -= gate[t * p + r] * error[r] * later[i]
                c.pull[c.output[RESULT] + r] = pull
            _pull_output(c, costate, 1)
    _collect(c.by_w, entries_of(trained), q, lanes_of(gradient), q)

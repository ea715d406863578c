"""Many steps of a scheme at once, each from its own states, with their Jacobians.

Sweeps take a segment in batches, so that no array of samples by weights is ever held.
"""

from typing import NamedTuple

import numpy as np

from tautnet.arrays import Array
from tautnet.compiled import inlined, routine
from tautnet.compiled.lanes import Pointer, at, entries_of, short_loops
from tautnet.compiled.rows import add_row, add_sum, set_row, set_sum
from tautnet.networks.maps import SCRATCH, SIZE, call
from tautnet.trajectory.schemes import BLEND, QUADRATURE
from tautnet.trajectory.stepping import PackedRun

# Numbers in one batch's Jacobians: small enough for the second-level cache, and large enough to
# spread the cost of the calls around it.
_BATCH_NUMBERS = 16384


class Batch(NamedTuple):
    """Pointers into ``memory``, which lives as long as the batch is used.

    ``reached`` is ``start + h sum quadrature_i K_i``, so a step's defect is ``end - reached``.
    """

    memory: Array
    capacity: int  # steps, which is the first axis below but for the stages
    reached: Pointer  # (capacity, n)
    by_start: Pointer  # (capacity, n, n): its Jacobians
    by_end: Pointer
    by_weights: Pointer  # (capacity, n, rate_width)
    y: Pointer  # (capacity, outputs)
    y_by_state: Pointer  # (capacity, outputs, n)
    y_by_weights: Pointer  # (capacity, outputs, the output's size)
    points: Pointer  # (capacity, n): X_i of one stage
    slopes: Pointer  # (stages, capacity, n): K_i
    slopes_by_point: Pointer  # (stages, capacity, n, n): the rate's own Jacobians at X_i
    slopes_by_weights: Pointer  # (stages, capacity, n, the rate's size)
    adjoints: (
        Pointer  # (stages, n, n): one step's ``reached`` by each K_i but the last, and by an X_i
    )
    scratch: Pointer


@inlined
def new_batch(run: PackedRun) -> Batch:
    """A batch of as many steps as suit the cache."""
    stages, n, q, size = len(run.table), run.states.shape[1], run.targets.shape[1], run.rate[SIZE]
    count = min(max(_BATCH_NUMBERS // (n * (n + size) + q * run.output[SIZE]), 1), 64)
    by_start = count * n
    by_end = by_start + count * n * n
    by_weights = by_end + count * n * n
    y = by_weights + count * n * run.rate_width
    y_by_state = y + count * q
    y_by_weights = y_by_state + count * q * n
    points = y_by_weights + count * q * run.output[SIZE]
    slopes = points + count * n
    by_point = slopes + stages * count * n
    direct = by_point + stages * count * n * n
    adjoints = direct + stages * count * n * size
    scratch = adjoints + stages * n * n
    memory = np.empty(scratch + count * max(run.rate[SCRATCH], run.output[SCRATCH]))
    m = entries_of(memory)
    return Batch(
        memory, count, m, at(m, by_start), at(m, by_end), at(m, by_weights), at(m, y),
        at(m, y_by_state), at(m, y_by_weights), at(m, points), at(m, slopes), at(m, by_point),
        at(m, direct), at(m, adjoints), at(m, scratch),
    )  # fmt: skip


@routine
def reach(run: PackedRun, first: int, count: int, batch: Batch, entry: np.int64) -> int:
    """Fill ``y`` for ``count`` grid points from ``first``, and ``reached`` for their steps.

    Leading points without a target are left out of ``y``; their number is returned. ``entry``
    picks the maps' kernels: ``VALUE``, or ``JACOBIANS`` to fill the maps' own Jacobians too.
    """
    short_loops()
    n, m, q, stages = run.states.shape[1], run.inputs.shape[1], run.targets.shape[1], len(run.table)
    rate, output, weights = entries_of(run.rate), entries_of(run.output), entries_of(run.weights)
    x, steps = at(entries_of(run.states), first * n), at(entries_of(run.steps), first)
    weighting, blank = at(entries_of(run.weighting), first * q), 0
    while blank < count * q and weighting[blank] == 0.0:
        blank += 1
    blank //= q
    call(output[entry], output, at(weights, run.output_first), count - blank, at(x, blank * n),
         at(entries_of(run.inputs), (first + blank) * m), at(batch.y, blank * q),
         at(batch.y_by_state, blank * q * n), at(batch.y_by_weights, blank * q * output[SIZE]),
         batch.scratch)  # fmt: skip
    count, pitch = min(count, len(run.steps) - first), batch.capacity * n
    set_row(batch.reached, count * n, 1.0, x)
    for s in range(stages):
        row, blend = at(entries_of(run.table), s * (stages + 2)), run.table[s, BLEND]
        set_row(batch.points, count * n, 1.0 - blend, x)
        if blend:
            add_row(batch.points, count * n, blend, at(x, n))
        for earlier in range(s):
            for k in range(count if row[earlier] else 0):
                slope = at(batch.slopes, earlier * pitch + k * n)
                add_row(at(batch.points, k * n), n, steps[k] * row[earlier], slope)
        u = at(entries_of(run.stage_inputs), (s * len(run.steps) + first) * m)
        slopes, share = at(batch.slopes, s * pitch), run.table[s, QUADRATURE]
        call(rate[entry], rate, weights, count, batch.points, u, slopes,
             at(batch.slopes_by_point, s * pitch * n),
             at(batch.slopes_by_weights, s * pitch * rate[SIZE]), batch.scratch)  # fmt: skip
        for k in range(count):
            add_row(at(batch.reached, k * n), n, steps[k] * share, at(slopes, k * n))
    return int(blank)


@routine
def chain(run: PackedRun, first: int, count: int, batch: Batch) -> None:
    """After ``reach`` with ``JACOBIANS``, differentiate each step backwards through its stages."""
    short_loops()
    n, last, size, width = run.states.shape[1], len(run.table) - 1, run.rate[SIZE], run.rate_width
    square, through = n * n, at(batch.adjoints, last * n * n)
    for k in range(min(count, len(run.steps) - first)):
        step, by_weights = entries_of(run.steps)[first + k], at(batch.by_weights, k * n * width)
        by_start, by_end = at(batch.by_start, k * square), at(batch.by_end, k * square)
        for s in range(last, -1, -1):
            row, stage = at(entries_of(run.table), s * (last + 3)), s * batch.capacity + k
            share, blend = step * row[last + 3 + QUADRATURE], row[last + 3 + BLEND]
            by_point, direct = (
                at(batch.slopes_by_point, stage * square),
                at(batch.slopes_by_weights, stage * n * size),
            )
            if s == last:  # no stage reads this one, so its adjoint is a multiple of the identity
                set_row(through, square, share, by_point)
                for i in range(n if width else 0):
                    set_row(at(by_weights, i * width), width, share, at(direct, i * size))
                set_row(by_start, square, 1.0 - blend, through)
                set_row(by_end, square * run.implicit, blend, through)
                for earlier in range(s):
                    set_row(
                        at(batch.adjoints, earlier * square), square, step * row[earlier], through
                    )
                continue
            for i in range(n):
                adjoint = at(batch.adjoints, s * square + i * n)
                adjoint[i] += share
                set_sum(at(through, i * n), n, adjoint, by_point, n, n)
                add_sum(at(by_weights, i * width), width, adjoint, direct, n, size)
            add_row(by_start, square, 1.0 - blend, through)
            add_row(by_end, square * run.implicit, blend, through)
            for earlier in range(s):
                add_row(at(batch.adjoints, earlier * square), square, step * row[earlier], through)
        for i in range(n):
            by_start[i * n + i] += 1.0

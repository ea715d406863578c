"""A free run's error from many starts, and its gradient by the adjoint method."""

import numpy as np

from tautnet.arrays import Array
from tautnet.compiled import kernel
from tautnet.compiled.lanes import at, entries_of, short_loops
from tautnet.compiled.rows import add_sum, set_sum
from tautnet.networks.maps import JACOBIANS
from tautnet.trajectory.problem import pack
from tautnet.trajectory.stepping import PackedRun, run_scored
from tautnet.trajectory.sweeps.batches import chain, new_batch, reach

__all__ = ["adjoint", "misfits", "pack"]


def misfits(run: PackedRun, starts: Array) -> Array:
    """The squared error of a free run from each of many starts. It overwrites ``run.states``."""
    costs, y = np.empty(len(starts)), np.empty(run.targets.shape)
    for index, start in enumerate(starts):
        run.states[0] = start
        costs[index] = run_scored(run, y)
    return costs


@kernel
def adjoint(run: PackedRun, pull: Array, by_weights: Array, by_start: Array) -> None:
    """Add the gradient of ``sum(pull * outputs)`` by the weights, and that by the start.

    The run is packed for all weights. ``by_start`` is zero, as is ``pull`` where there is no
    target.
    """
    short_loops()
    batch, (points, n), q = new_batch(run), run.states.shape, pull.shape[1]
    costate, later, by_rate = entries_of(by_start), batch.adjoints, entries_of(by_weights)
    rate, output = run.rate_width, run.output_width
    for end in range(points, 0, -batch.capacity):
        begin = max(end - batch.capacity, 0)
        blank = reach(run, begin, end - begin, batch, np.int64(JACOBIANS))
        chain(run, begin, end - begin, batch)
        for k in range(end - begin - 1, -1, -1):
            if begin + k < points - 1:
                for i in range(n):
                    later[i] = costate[i]
                set_sum(costate, n, later, at(batch.by_start, k * n * n), n, n)
                add_sum(by_rate, rate, later, at(batch.by_weights, k * n * rate), n, rate)
            if k >= blank:
                factors, by_output = (
                    at(entries_of(pull), (begin + k) * q),
                    at(by_rate, run.output_first),
                )
                add_sum(costate, n, factors, at(batch.y_by_state, k * q * n), q, n)
                add_sum(
                    by_output, output, factors, at(batch.y_by_weights, k * q * output), q, output
                )

"""Free runs over a record from which rows were left out. Each stretch has its own start."""

import numpy as np

from tautnet.arrays import Array
from tautnet.data.record import Record
from tautnet.models.controlled import ControlledRun
from tautnet.models.scores import default_warmup
from tautnet.models.trained import TrainedNetwork
from tautnet.models.warmup import warmed_up
from tautnet.networks.physical import EquationNetwork
from tautnet.trajectory.grid import Timing


def usual_warmup(record: Record) -> int:
    """The default warm-up, for the record's typical stretch."""
    lengths = np.array([rows.stop - rows.start for rows in record._stretches()])
    return max(default_warmup(int(np.median(np.repeat(lengths, lengths)))), 1)


def _warmups(record: Record, warmup: int) -> list[tuple[slice, int]]:
    """Each stretch with its warm-up. Among several, that counts from the first measured row."""
    stretches, measured = record._stretches(), np.asarray(~np.isnan(record.y).all(axis=1))
    if len(stretches) == 1 or not warmup:
        return [(rows, warmup) for rows in stretches]
    return [
        (rows, min(int(seen.argmax()) + warmup, len(seen)) if (seen := measured[rows]).any() else 0)
        for rows in stretches
    ]


def can_warm_up(record: Record, warmup: int) -> bool:
    """Whether a warm-up of this length would see any output."""
    return any(not np.isnan(record.y[rows][:n]).all() for rows, n in _warmups(record, warmup))


def free_run(
    member: TrainedNetwork, timing: Timing, record: Record, u: Array, y: Array, warmup: int
) -> tuple[Array, Array]:
    """A member's states and outputs, given the record's scaled signals."""
    runs = []
    for rows, count in _warmups(record, warmup):
        given, known = (timing, record.t[rows], u[rows]), y[rows][:count]
        if isinstance(member.network, EquationNetwork) and member.network.controlled:
            runs.append(ControlledRun(member, member.network, timing, record[rows]).run(known))
        else:
            runs.append(warmed_up(member, *given, known).run(*given))
    states, outputs = map(np.concatenate, zip(*runs, strict=True))
    return states, outputs


def to_score(record: Record, warmup: int) -> Record:
    """The record without the outputs that a warm-up has seen, beyond its first ``warmup`` rows."""
    if record._stretch is None:
        return record
    y = record.y.copy()
    for rows, count in _warmups(record, warmup):
        y[max(rows.start, warmup) : rows.start + count] = np.nan
    return record._with(y=y)

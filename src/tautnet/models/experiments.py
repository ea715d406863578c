"""Records as a user's equations take them: in their own time, with every replicate and dose."""

import numpy as np

from tautnet.data.record import Mask, Record, hold_inputs
from tautnet.data.units import seconds_in
from tautnet.equations.specification import Specification
from tautnet.errors import InputError
from tautnet.readers.options import Experiments


def reading_for(equations: Specification) -> Experiments:
    """What a reader must know of them."""
    sparse = sorted({*range(len(equations.inputs))} - {*equations.driving})
    return Experiments(equations.by, tuple(sparse))


def in_time(record: Record, unit: str, epoch: str) -> Record:
    """With its time in this unit, if both have one. Dates count from the ``epoch``, if given."""
    own, wanted, t = seconds_in(record.time_unit), seconds_in(unit), record.t
    if not wanted:
        return record
    t = t * own / wanted if own and own != wanted else t
    if epoch and record._dates is not None:
        t = t - t[0] + (record._dates[0] - np.datetime64(epoch)) / np.timedelta64(1, "s") / wanted
    return record._with(t=t, time_unit=unit)


def all_rows(record: Record, equations: Specification) -> Record:
    """Every row of a record that has the equations' columns. An empty dose is zero."""
    rows = record._with_repeats()
    u, empty = rows.u.copy(), np.isnan(rows.u)
    for k, column in enumerate(equations.inputs.values()):
        if k not in (*equations.driving, *equations.doses):
            _check_filled(rows, equations, [*equations.inputs][k], column, empty[:, k])
    u[:, equations.doses] = np.nan_to_num(u[:, equations.doses])
    hold_inputs(u)
    # Only a gap in an input that acts all the time loses any rows.
    passive = np.delete(empty, equations.driving, axis=1).any()
    return rows._with(
        u=u, _lost=hold_inputs(rows.u[:, equations.driving]) if passive else rows._lost
    )


def _check_filled(
    rows: Record, equations: Specification, name: str, column: str, empty: Mask
) -> None:
    """An input that only ``initial`` or ``noise`` uses must be there where they do."""
    whose = f" of the record {rows._label!r}" * bool(rows._label)
    if empty.all() and name in equations.uses(*(one.initial for one in equations.states.values())):
        raise InputError(f"a first value needs {column!r}, which is empty in every row{whose}")
    for (output, own), y in zip(equations.outputs.items(), rows.y.T, strict=True):
        if name in equations.uses(own.noise) and (lacking := empty & ~np.isnan(y)).any():
            raise InputError(
                f"the noise of {output!r} needs {column!r}, which is empty at "
                f"{rows.time_name} = {rows.t[lacking.argmax()]:g}{whose}"
            )


def from_start(rows: Record, equations: Specification) -> Record:
    """With a row at the time when ``initial`` holds, if that is before the first."""
    start = equations.start
    if not isinstance(start, float) or start == rows.t[0]:
        return rows
    if start > rows.t[0]:
        raise InputError(
            f"the record begins at {rows.time_name} = {rows.t[0]:g}, before time.start = "
            f"{start:g}. Leave the earlier rows out with --where, or give an earlier start"
        )
    longer = rows._taken(np.r_[0, : len(rows)])
    t, u, y = longer.t.copy(), longer.u.copy(), longer.y.copy()
    t[0], u[0, equations.doses], y[0] = start, 0.0, np.nan
    return longer._with(t=t, u=u, y=y)

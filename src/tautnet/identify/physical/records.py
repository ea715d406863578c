"""The records of a fit of equations: their columns, the unit of their time, and its start."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tautnet.data.names import matches
from tautnet.data.record import Record
from tautnet.data.units import seconds_in
from tautnet.equations.specification import Specification
from tautnet.errors import InputError, warn
from tautnet.identify.dataset import timing_of
from tautnet.identify.physical.likelihood import Stretch
from tautnet.identify.physical.observations import check_values
from tautnet.models.experiments import all_rows, from_start, in_time
from tautnet.models.recurrent import RecurrentModel
from tautnet.models.signals import Channels, Signals
from tautnet.trajectory.grid import Timing


def with_columns(
    records: Sequence[Record], equations: Specification, start: RecurrentModel | None
) -> list[Record]:
    """Every row of the equations' columns. A record without a label gets its number."""
    inputs, outputs = tuple(equations.inputs.values()), tuple(equations.outputs)
    units, found = start.units if start else _units(records[0], inputs, outputs), []
    for number, record in enumerate(records, 1):
        if start and not record._timed:
            record = record._with(t=record.t * start.step, _timed=True)
        record = record._matched(inputs, outputs, units)._with(_label=record._label or str(number))
        found.append(all_rows(record, equations))
    return found


def _units(record: Record, inputs: Sequence[str], outputs: Sequence[str]) -> dict[str, str]:
    """The record's units, by the equations' names for its columns."""
    names = [*record.inputs, *record.outputs]
    units = [record.units.get(name, "") for name in names]
    found = {name: matches(name, names, units) for name in (*inputs, *outputs)}
    return {name: units[at[0]] for name, at in found.items() if at and units[at[0]]}


def prepared(
    records: list[Record], equations: Specification, start: RecurrentModel | None
) -> tuple[list[Stretch], Signals]:
    """The records in the equations' time. Only a long gap in an input breaks one."""
    unit = start._signals.time_unit if start else _time_unit(records, equations)
    dates = [one._dates[0] for one in records if one._dates is not None]
    epoch = start._signals.epoch if start else str(min(dates, default=""))
    stretches, seen = [], Counter[str]()
    for record in (in_time(one, unit, epoch) for one in records):
        if not start:
            _check_start(record, equations)
        for part in record._segments(pauses=False):
            seen[record._label] += 1
            label = record._label + f".{seen[record._label]}" * (seen[record._label] > 1)
            first = part.t[0] == record.t[0]
            stretches.append(
                Stretch((from_start(part, equations) if first else part)._with(_label=label), first)
            )
    signals = _signals([record for record, _ in stretches], equations, start)
    return stretches, replace(signals, epoch=epoch)


def _time_unit(records: list[Record], equations: Specification) -> str:
    """That of the rates. Where the file and the records leave it in doubt, the user must say."""
    if equations.unit:
        return equations.unit
    words = re.findall(r"[^\W\d]+", " ".join(one.unit for one in equations.parameters.values()))
    named = {seconds_in(word): word for word in words if word not in "SHD" and seconds_in(word)}
    logged = {"dates" if one._dates is not None else one._logged_unit for one in records} - {""}
    sizes = {None if unit == "dates" else seconds_in(unit) or 1.0 for unit in logged}
    likely: str = next(iter([*named.values(), *sorted(logged - {"dates"})]), "day")
    if sizes <= {1.0} or (equations.discrete and not equations.timed):
        if sizes == {1.0} and records[0].time_unit == "s" and named and 1.0 not in named:
            warn(
                "the record's time is in seconds, and so are the rates, whatever their units say. "
                f'For rates per {likely}, give [time] unit = "{likely}"'
            )
        return records[0].time_unit
    if sizes == {*named} and len(named) == 1:
        return likely
    raise InputError(
        f"the record's time is in {' and '.join(sorted(logged))}, and the equations do not say "
        f'which unit their rates are in. Add the line unit = "{likely}" under [time], with s, '
        "min, h or day"
    )


def _check_start(record: Record, equations: Specification) -> None:
    stated = any(one.initial for one in equations.states.values())
    counted = record._dates is None and record._timed and record._stretch is None
    if equations.start is None and stated and counted and 0 < record.t[0] < np.ptp(record.t):
        raise InputError(
            f"the first row is at {record.time_name} = {record.t[0]:g}, so it is unclear when the "
            "states have their initial values. Under [time], add start = 0 if that is at time 0, "
            'or start = "first" if it is at the first row'
        )


def _signals(
    records: list[Record], equations: Specification, start: RecurrentModel | None
) -> Signals:
    """Inputs stay unscaled, so that a comparison or a root sees them exactly."""
    first = records[0]
    u, y = (np.vstack([getattr(record, role) for record in records]) for role in "uy")
    for (name, output), values in zip(equations.outputs.items(), y.T, strict=True):
        check_values(name, output.law, values[~np.isnan(values)])
    if start:
        return start._signals.spanning(u, y)
    inputs, outputs = Channels.unscaled(first.inputs, u), Channels.standardizing(first.outputs, y)
    time = first.time_name, first.time_unit
    return Signals(inputs, outputs, dict(first.units), *time, first._reading)


def timing(
    stretches: list[Stretch],
    equations: Specification,
    interpolation: str | None,
    start: RecurrentModel | None,
) -> Timing:
    """Inputs are held, unless the user or an old model says otherwise."""
    # A start before the first sample says nothing of the sampling.
    times = [np.unique(one.t[~(one.t == equations.start) | (len(one) < 4)]) for one, _ in stretches]
    records = [stretches[0].record._with(t=t) for t in times]
    interpolation = interpolation or (start._timing.interpolation if start else "hold")
    if not equations.discrete:
        return replace(timing_of(records, "rk4", interpolation), continuous=True)
    found = timing_of(records, "euler", "hold")
    if not found.even:
        raise InputError("states with a next need evenly sampled records. Give each a rate instead")
    return start._timing if start else found

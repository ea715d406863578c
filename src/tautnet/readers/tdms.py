"""NI's TDMS files: groups of channels, timed as waveforms or by a channel of their group."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tautnet.data.table import Column, Table, Time, named
from tautnet.data.units import in_seconds, seconds_in, split_label
from tautnet.errors import InputError, import_extra, warn
from tautnet.readers.clocks import clock_of
from tautnet.readers.options import ReadOptions
from tautnet.readers.timing import time_columns
from tautnet.readers.variables import check_channels, vector_column

# LabVIEW counts from 1904, so a waveform that starts in that year was never given a date.
_EPOCH, _DATED = np.datetime64("1904", "us"), np.datetime64("1905", "us")
_DEFAULT_STEP = ("wf_increment", 1.0)


def read_tdms(path: Path, options: ReadOptions) -> Table:
    with path.open("rb") as stream, import_extra("nptdms", "tdms").TdmsFile.open(stream) as file:
        rows = _whole_rows(file)
        groups = [[c for c in group.channels() if rows[c.path]] for group in file.groups()]
        starts = [_start(channel) for group in groups for channel in group]
        columns = [c for group in groups if group for c in _columns(group, rows, starts, options)]
    channels = [channel for group in groups for channel in group]
    counts = Counter(channel.name for channel in channels)
    labels = [f"{c.group_name}/" * (counts[c.name] > 1) + c.name for c in channels]
    table = Table("", named(dict(enumerate(columns)), labels), {"format": "TDMS"})
    if axes := [unit for unit in map(_axis_unit, channels) if not seconds_in(unit)]:
        return replace(table, how={**table.how, "axis": f"an axis in {axes[0]}"})
    by_default = any(c.properties.get("wf_increment") == 1 for c in channels)
    return table if time_columns(table) or not by_default else replace(table, step=_DEFAULT_STEP)


def _whole_rows(file: Any) -> dict[str, int]:
    """Each channel's length, without a last block that was not written to its end."""
    rows = {c.path: len(c) for group in file.groups() for c in group.channels()}
    last = file.file_status.channel_statuses or {}
    if cut := any(status.read_length < status.expected_length for status in last.values()):
        rows |= {path: rows[path] - status.read_length for path, status in last.items()}
    if not any(rows.values()):
        raise InputError("it is cut short, or holds no samples")
    if cut:
        warn("the TDMS file is cut short, and is read up to its last whole block")
    check_channels(list(rows.values()))
    return rows


def _columns(
    group: Sequence[Any], rows: dict[str, int], starts: Sequence[Any], options: ReadOptions
) -> list[Column]:
    """A group's columns. A waveform without a date starts with the group's first that has one."""
    dated = [start for start in starts if start >= _DATED] or [_DATED]
    first = min((start for start in map(_start, group) if start >= _DATED), default=min(dated))
    columns = []
    for channel in group:
        values, start = channel[: rows[channel.path]], _start(channel)
        start = start if start >= _DATED else first + (start - min(starts))
        name, unit = split_label(channel.name)
        column = replace(
            vector_column(values, options),
            name=name,
            unit=unit or str(channel.properties.get("unit_string", "")),
            aliases=(name, channel.name, f"{channel.group_name}/{channel.name}"),
            clock=_clock(channel, len(values), (start - min(dated)) / np.timedelta64(1, "s")),
            group=channel.group_name,
        )
        columns.append(column)
    # A time channel overrules the increments of the channels that are as long as it.
    timed = {len(column.values) for column in time_columns(Table("", tuple(columns)))}
    return [replace(c, clock=None) if len(c.values) in timed else c for c in columns]


def _start(channel: Any) -> Any:
    return channel.properties.get("wf_start_time", _EPOCH)


def _axis_unit(channel: Any) -> str:
    return str(channel.properties.get("wf_xunit_string") or "s")


def _clock(channel: Any, rows: int, start: float) -> Time | None:
    about, unit = channel.properties, _axis_unit(channel)
    step = about.get("wf_increment", 0)
    # LabVIEW writes an increment of 1 for a plain array too.
    plain = step == 1 and _start(channel) < _DATED and not about.get("wf_xunit_string")
    if step <= 0 or plain or not seconds_in(unit):
        return None
    axis = about.get("wf_start_offset", 0.0) + step * np.arange(rows)
    return clock_of(start + in_seconds(axis, unit))

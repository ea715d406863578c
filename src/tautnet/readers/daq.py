"""Measurement files whose channels have clocks of their own: NI's TDMS and ASAM's MDF."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tautnet.data import limits
from tautnet.data.names import is_time_name
from tautnet.data.table import Column, Table, named
from tautnet.errors import import_extra
from tautnet.readers.clocks import clock_of
from tautnet.readers.options import ReadOptions
from tautnet.readers.variables import vector_column


def read_tdms(path: Path, options: ReadOptions) -> Table:
    with import_extra("nptdms", "tdms").TdmsFile.open(path) as file:
        channels = [c for group in file.groups() for c in group.channels() if len(c)]
        _check_size([len(channel) for channel in channels])
        # A time channel overrules the increment, which is written as 1 where there is none.
        timed = {c.group_name for c in channels if is_time_name(c.name) or c.dtype.kind == "M"}
        starts = [
            c.properties["wf_start_time"] for c in channels if "wf_start_time" in c.properties
        ]
        counts = Counter(channel.name for channel in channels)
        labels, columns = [], []
        for channel in channels:
            about, clock = channel.properties, None
            if about.get("wf_increment", 0) > 0 and channel.group_name not in timed:
                start = about.get("wf_start_offset", 0.0)
                if "wf_start_time" in about:
                    start += (about["wf_start_time"] - min(starts)) / np.timedelta64(1, "s")
                clock = clock_of(start + about["wf_increment"] * np.arange(len(channel)))
            whole = f"{channel.group_name}/{channel.name}"
            labels.append(whole if counts[channel.name] > 1 else channel.name)
            column = vector_column(channel[:], options)
            unit = str(about.get("unit_string", ""))
            columns.append(replace(column, unit=unit, clock=clock, aliases=(whole, channel.name)))
    return _table(columns, labels, "TDMS")


def read_mdf(path: Path, options: ReadOptions) -> Table:
    library = import_extra("asammdf", "mdf")
    with path.open("rb") as stream, library.MDF(stream) as file:
        wanted: list[Any] = [
            (None, g, k)
            for g, group in enumerate(file.groups)
            for k in range(len(group.channels))
            if k != file.masters_db.get(g) and group.channel_group.cycles_nr
        ]
        _check_size([file.groups[g].channel_group.cycles_nr for _, g, _ in wanted])
        signals = file.select(wanted, copy_master=False, ignore_value2text_conversions=True)
    signals = [s for s in signals if s.samples.ndim == 1 and s.samples.dtype.kind in "biuf"]
    columns = []
    for signal in signals:
        values = signal.samples.astype(np.float64)
        if signal.invalidation_bits is not None:
            values[np.asarray(signal.invalidation_bits, bool)] = np.nan
        column = vector_column(values, options)
        columns.append(replace(column, unit=signal.unit, clock=clock_of(signal.timestamps)))
    return _table(columns, [signal.name for signal in signals], "MDF")


def _check_size(lengths: Sequence[int]) -> None:
    limits.check(limits.COLUMNS, len(lengths), "it")
    limits.check(limits.SAMPLES, max(lengths, default=0), "it")
    limits.check(limits.UNPACKED_BYTES, 8 * sum(lengths), "it")


def _table(columns: Sequence[Column], labels: Sequence[str], form: str) -> Table:
    return Table("", named(dict(enumerate(columns)), labels), {"format": form})

"""ASAM's MDF files: groups of channels, each group along a master channel of its own."""

import gc
import io
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tautnet.arrays import Array
from tautnet.data.table import Table, named
from tautnet.data.units import bare_unit, in_seconds
from tautnet.errors import InputError, import_extra, warn
from tautnet.readers.clocks import clock_of
from tautnet.readers.options import ReadOptions
from tautnet.readers.variables import check_channels, vector_column

_OTHER_AXES = {2: "angle", 3: "distance", 4: "index"}  # by the master's sync type
_ALL_INVALID = 1  # among a channel's flags
_FRAME = re.compile(r"(CAN|LIN|FLX|ETH)_\w*Frame\b")
_NO_VALUE = re.compile(
    rb"(?i)(?<![a-z])(?<!no.)(s?n/?a|snv|(not.?|un)(avail|valid|defined)\w*|invalid|error|fault"
    rb"|fehler|init)(?![a-z])"
)
_UNDECODED = (
    "it holds raw bus frames, as a CAN logger writes them. Decode them into signals with the "
    "bus's DBC file first, as asammdf's extract_bus_logging does"
)


def read_mdf(path: Path, options: ReadOptions) -> Table:
    with _opened(path) as file:
        filled = [g for g, group in enumerate(file.groups) if group.channel_group.cycles_nr]
        frames = [g for g in filled if any(_FRAME.match(c.name) for c in file.groups[g].channels)]
        if frames and frames == filled:
            raise InputError(_UNDECODED)
        if frames:
            warn(f"part of the MDF file is skipped: {_UNDECODED}")
        channels = {g: list(file.groups[g].channels) for g in filled if g not in frames}
        masters = {g: channels[g][k] for g, k in file.masters_db.items() if g in channels}
        axes = {g: _OTHER_AXES.get(getattr(masters.get(g), "sync_type", 1)) for g in channels}
        wanted = [
            (None, g, k)
            for g in channels
            for k in range(len(channels[g]))
            if axes[g] or k != file.masters_db.get(g)
        ]
        check_channels([file.groups[g].channel_group.cycles_nr for _, g, _ in wanted])
        signals = file.select(wanted, raw=True, copy_master=False)
    columns, labels = [], []
    for (_, g, k), signal in zip(wanted, signals, strict=True):
        if signal.samples.ndim == 1 and signal.samples.dtype.kind in "biuf":
            values = _physical(signal)
            if getattr(channels[g][k], "flags", 0) & _ALL_INVALID:
                values[:] = np.nan
            timed = g in masters and not axes[g]
            clock = clock_of(in_seconds(signal.timestamps, masters[g].unit)) if timed else None
            bare = signal.name.partition("\\")[0]  # INCA adds the device
            column = vector_column(values, options)
            columns.append(replace(column, unit=signal.unit, clock=clock, aliases=(bare,)))
            labels.append(signal.name)
    other = [f"the {axis} {masters[g].name!r}" for g, axis in axes.items() if axis]
    how = {"format": "MDF"} | ({"axis": other[0]} if other else {})
    return Table("", named(dict(enumerate(columns)), labels), how)


def _opened(path: Path) -> Any:
    library = import_extra("asammdf", "mdf")
    # A logger leaves its file unfinalised, and the library finishes it in place: so it gets a copy.
    copy = io.BytesIO(path.read_bytes())
    # The library prints a traceback when it discards a file that it could not open.
    hook, sys.unraisablehook = sys.unraisablehook, lambda _: None
    try:
        try:
            return library.MDF(copy)
        except Exception as error:  # it has many kinds for this
            cause = str(error) or type(error).__name__
        gc.collect()
    finally:
        sys.unraisablehook = hook
    raise InputError(f"it is an MDF file that is cut short or damaged ({cause})")


def _physical(signal: Any) -> Array:
    """A channel's values, with NaN where they are invalid or are status codes.

    A conversion may give a code a text. Among measurements that is a status. In a channel of
    states, such as gears, the code is the value, unless its text says that there is none.
    """
    values: Array = signal.samples.astype(np.float64)
    if signal.conversion:
        codes, rows = np.unique(signal.samples, return_inverse=True)
        numbers = signal.conversion.convert(codes, ignore_value2text_conversions=True)
        texts = signal.conversion.convert(codes, as_object=True)
        worded = np.zeros(len(codes), bool)
        if texts.dtype.kind in "OS":
            texts = [text if isinstance(text, bytes) else b"" for text in texts]
            measured = not all(texts) and (bare_unit(signal.unit) or np.any(numbers != codes))
            worded[:] = [bool(text if measured else _NO_VALUE.search(text)) for text in texts]
        values = np.where(worded, np.nan, numbers.astype(np.float64))[rows]
    if signal.invalidation_bits is not None:
        values[np.asarray(signal.invalidation_bits, bool)] = np.nan
    return values

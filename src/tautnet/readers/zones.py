"""Local timestamps at a change of the clocks."""

import zoneinfo
from datetime import datetime
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from tautnet.data.table import AmbiguityError
from tautnet.errors import InputError, warn

_HOUR = 3600.0
# Clocks change at night. This spares most gaps a look at every zone.
_NIGHT = (22, 23, 0, 1, 2, 3, 4)


def localize(stamps: Any, name: str) -> Any:
    """Give local timestamps their zone. In the repeated hour, the order of the rows decides."""
    try:
        zone = zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(f"--time-zone takes a zone such as Europe/Berlin, not {name!r}") from None
    summer = np.ones(len(stamps), bool)
    first = stamps.dt.tz_localize(zone, ambiguous=summer, nonexistent="NaT")
    if first.hasnans:
        row = int(first.isna().argmax())
        raise InputError(f"{stamps.iloc[row]} in data row {row + 1} does not exist in {name}")
    twice = stamps.dt.tz_localize(zone, ambiguous="NaT").isna().to_numpy()
    seconds = _seconds(stamps)
    direction = -1 if len(seconds) > 1 and np.median(np.diff(seconds)) < 0 else 1
    seconds, twice, passes = seconds[::direction], twice[::direction], summer[::direction]
    for start, stop in pairwise([0, *np.flatnonzero(np.diff(twice)) + 1, len(twice)]):
        if twice[start]:
            count = _first_pass(seconds[start:stop], start == 0, stop == len(twice))
            passes[start + count : stop] = False
    return stamps.dt.tz_localize(zone, ambiguous=summer)


def _first_pass(seconds: Any, begins_log: bool, ends_log: bool) -> int:
    """How many of the rows in a repeated hour were written before the clock went back."""
    steps = np.diff(seconds)
    if np.any(steps < 0):
        return int(steps.argmin()) + 1
    if len(steps) and not steps.any():  # hourly samples
        return len(seconds) // 2
    return 0 if begins_log and not ends_log else len(seconds)


def check_clock_changes(stamps: Any) -> None:
    """Look for a step that is an hour off, at a moment when some zone's clocks change."""
    steps = np.diff(_seconds(stamps))
    if len(steps) < 2 or (usual := np.median(steps)) < 0:
        return
    off = np.abs(np.abs(steps - usual) - _HOUR) <= min(usual / 2, 60)
    remedy = "Give --time-zone, such as Europe/Berlin, or UTC if the clock did not change"
    rows = np.flatnonzero(off | ((steps < 0) & (steps >= -_HOUR)))
    for k in rows[stamps.iloc[rows + 1].dt.hour.isin(_NIGHT)]:
        after = stamps.iloc[k + 1]
        if steps[k] <= 0 and _HOUR in _shifts(_quarter(after)):
            raise AmbiguityError(f"time goes back an hour at {after}. {remedy}")
        if steps[k] > usual and -_HOUR in _shifts(_quarter(after - pd.Timedelta(hours=1))):
            warn(f"time jumps an hour at {after}, which is read as a gap. {remedy}")


def _seconds(stamps: Any) -> Any:
    return ((stamps - stamps.iloc[0]) / pd.Timedelta(seconds=1)).to_numpy(np.float64)


def _quarter(stamp: Any) -> Any:
    return stamp.floor("15min").to_pydatetime()


def _shifts(moment: datetime) -> set[float]:
    """For each zone, 3600 if this local time comes twice there, -3600 if never, and else 0."""
    later = moment.replace(fold=1)
    return {(zone.utcoffset(moment) - zone.utcoffset(later)).total_seconds() for zone in _zones()}


@cache
def _zones() -> list[Any]:
    return list(map(zoneinfo.ZoneInfo, zoneinfo.available_timezones()))

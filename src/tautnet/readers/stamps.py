"""Dates and clock times to seconds. pandas parses; this module settles what it would guess."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from tautnet.arrays import Array
from tautnet.data.table import AmbiguityError
from tautnet.data.units import seconds_in
from tautnet.errors import InputError, warn
from tautnet.readers.cells import CLOCK, DATE, MONTH, YEARLESS, ZONE
from tautnet.readers.options import ReadOptions
from tautnet.readers.zones import check_clock_changes, localize

_DAY, _HOUR = 86_400.0, 3600.0
_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)"
_FIELDS = {"dmy": (3, 2, 1), "mdy": (3, 1, 2), "ymd": (1, 2, 3)}
_PACKED = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_ABBREVIATION = r" ([A-Z]{3,4})$"
# What loggers write, and the ISO form that pandas parses fast.
_RESPELLINGS = (
    (rf"^({DATE.pattern})[_/:-](?=\d\d?[:.-]\d\d)", r"\1 "),
    (r"^(\S+)(?:T|,? +)(\d\d?)([.-])(\d\d)\3(\d\d)", r"\1 \2:\4:\5"),
    (r"(\d:\d\d:\d\d)[,:](\d+)", r"\1.\2"),
)
_SHORT_WORDED = rf"^(\d\d)[-/ ]({MONTH})[-/ ](\d\d)(?!\d)"
_LEAP_DAY = r"(?i)^(?:0?2\D29|29\D0?2|feb\w* +29|29\Wfeb)"


def stamp_seconds(cells: Any, unit: str, options: ReadOptions) -> tuple[Array, Any]:
    """Seconds since the earliest of a series of timestamps, and that one if its date is certain.

    ``unit`` may show their format.
    """
    if cells.dtype.kind == "M":
        return _elapsed(cells, options)
    text = _respelt(cells, options)
    if not YEARLESS.match(text.iloc[0]):
        stamps, certain = _ordered(text, cells, unit, options)
        seconds, origin = _elapsed(stamps, options)
        return seconds, origin if certain else None
    if options.time_zone:
        raise InputError(f"--time-zone needs a year, which {cells.iloc[0]!r} does not have")
    # Any year of the right length will do. Where the dates fall back by most of it, the next began.
    leap = text.str.contains(_LEAP_DAY).any()
    joint = " " if re.search("[a-z]{3}", text.iloc[0], re.I) else "/"
    text = text.str.replace(YEARLESS.pattern, rf"\1{joint}{2000 if leap else 2001} ", regex=True)
    stamps = _ordered(text.str.replace("./", ".", regex=False), cells, unit, options)[0]
    seconds = _elapsed(stamps.dt.tz_localize(None).dt.tz_localize("UTC"), options)[0]
    seconds = seconds + (365 + leap) * _DAY * np.cumsum(np.diff(seconds, prepend=0) < -300 * _DAY)
    return np.asarray(seconds - seconds.min()), None


def _ordered(text: Any, cells: Any, unit: str, options: ReadOptions) -> tuple[Any, bool]:
    """Timestamps whose intervals are certain, and whether the order of day and month is too."""
    if re.match(_SHORT_WORDED, text.iloc[0]):
        fields = text.str.extract(_SHORT_WORDED)
        # Read with the day first, such dates would be whole years apart.
        if not options.date_order and fields[0].nunique() == 1 < fields[2].nunique():
            raise AmbiguityError(
                f"dates such as {cells.iloc[0]!r} may have the day or the year first. Give "
                "--date-order dmy or --date-order ymd"
            )
        if options.date_order == "ymd":
            text = text.str.replace(_SHORT_WORDED, r"\3-\2-\1", regex=True)
    if not re.match(_YEAR_LAST + r"(?!\d)", text.iloc[0]):
        return _parse(text, cells), True
    readings, failure = {}, None
    for order in _possible_orders(text.iloc[0], unit, options):
        try:
            readings[order] = _parse(_year_first(text, order), cells)
        except InputError as error:
            failure = error
    if failure and not readings:
        raise failure
    first, *others = readings.values()
    alike = all((s - s.iloc[0]).equals(first - first.iloc[0]) for s in others)
    if others and (options.time_zone or not alike):
        raise AmbiguityError(
            f"dates such as {cells.iloc[0]!r} may have the day or the month first. Give "
            + " or ".join(f"--date-order {order}" for order in readings)
        )
    return first, all(map(first.equals, others))


def packed_stamps(values: Array) -> Any:
    """Timestamps for numbers such as 20240131235900, which do not count evenly; otherwise None."""
    first = f"{values[0]:.0f}"
    form = _PACKED.get(len(first)) if first.startswith(("19", "20")) else None
    if form is None or not np.all(values == np.round(values)):
        return None
    stamps = pd.to_datetime(pd.Series(values).map("{:.0f}".format), format=form, errors="coerce")
    return None if stamps.hasnans else stamps


def _respelt(cells: Any, options: ReadOptions) -> Any:
    text = cells.str.strip()
    for spelling, iso in _RESPELLINGS:
        if any(
            re.search(spelling, text.iloc[k]) for k in {0, len(text) // 2, min(1, len(text) - 1)}
        ):
            text = text.str.replace(spelling, iso, regex=True)
    if re.search(_ABBREVIATION, text.iloc[0]):
        zones = text.str.extract(_ABBREVIATION, expand=False).dropna().unique()
        if len(zones) > 1 and not options.time_zone:
            raise AmbiguityError(
                f"the zone changes from {zones[0]} to {zones[1]}. Give --time-zone"
            )
        text = text.str.replace(_ABBREVIATION, "Z" if zones[0] == "UTC" else "", regex=True)
    return text


def _possible_orders(date: str, unit: str, options: ReadOptions) -> list[str]:
    shown = "".join(dict.fromkeys(re.findall("[dmy]", unit.lower())))
    if options.date_order or shown in _FIELDS:
        return [options.date_order or shown]
    if re.match(r"\d+\.", date):
        return ["dmy"]  # no country writes the month first with dots
    return ["dmy", "mdy"] if re.match(r"\d+\D\d+\D\d{4}", date) else list(_FIELDS)


def _year_first(text: Any, order: str) -> Any:
    year, month, day = _FIELDS[order]
    text = text.str.replace(_YEAR_LAST, rf"\{year}-\{month}-\{day}", regex=True)
    return text.str.replace(r"^([7-9]\d-)", r"19\1", regex=True).str.replace(
        r"^(\d\d-)", r"20\1", regex=True
    )


def _parse(text: Any, written: Any) -> Any:
    """Timestamps, which are in UTC if the text has offsets."""
    # The general parser is slow, and would guess the order of fields in a date of digits.
    worded = bool(re.search(r"(?i)[a-z]{3}|[ap]m", text.iloc[0]))
    if worded:
        text = text.where(text.str.contains(r"[A-Za-z]{3}|^\d{4}\D(?:0?[1-9]|1[0-2])\D"))
    form = "mixed" if worded else "ISO8601"
    try:
        with warnings.catch_warnings(action="error", category=FutureWarning):  # pandas 2 only warns
            stamps = pd.to_datetime(text, format=form, errors="coerce", cache=False)
    except (ValueError, FutureWarning):  # the offsets differ
        stamps = pd.to_datetime(text, format=form, errors="coerce", utc=True)
    if stamps.dt.tz is not None and (bare := ~text.str.contains(f"{ZONE}$", na=True)).any():
        row = int(bare.argmax())
        raise InputError(
            f"{written.iloc[row]!r} in data row {row + 1} has no zone, though others have"
        )
    if stamps.hasnans and (late := text.str.contains("[ T]24:", na=False)).any():
        midnight = text.str.replace("([ T])24:", r"\g<1>00:", regex=True)
        return _parse(midnight, written) + pd.to_timedelta(late.astype(int), unit="D")
    _check_parsed(stamps, written)
    return stamps


def _check_parsed(parsed: Any, written: Any) -> None:
    if parsed.hasnans:
        row = int(parsed.isna().argmax())
        raise InputError(f"{written.iloc[row]!r} in data row {row + 1} is not a valid time")


def _elapsed(stamps: Any, options: ReadOptions) -> tuple[Array, Any]:
    if stamps.dt.tz is None and options.time_zone:
        stamps = localize(stamps, options.time_zone)
    elif stamps.dt.tz is None:
        check_clock_changes(stamps)
    seconds: Array = ((stamps - stamps.min()) / pd.Timedelta(seconds=1)).to_numpy(np.float64)
    return seconds, stamps.min()


def clock_seconds(cells: Any, unit: str, options: ReadOptions) -> Array:
    """Seconds since the first of a series of clock times that have no date, or of durations."""
    text = cells.str.strip()
    zones = text.str.extract(r"[\dMm] ?([+-])(\d\d):?(\d\d)?$")
    east = zones[1].astype(float) * _HOUR + zones[2].astype(float).fillna(0) * 60
    east = east.mask(zones[0].isin(["-"]), -east).fillna(0)
    sign = 1 - 2 * text.str.startswith("-").astype(int)
    text = text.str.replace(f"^-|{ZONE}$", "", regex=True)
    _check_parsed(text.where(text.str.fullmatch(CLOCK.pattern)), cells)
    fields = text.str.extract(
        r"(?i)(\d+)[:.](\d\d)(?::(\d\d)|\.(\d\d)(?<=\.\d\d\.\d\d))?[.,:]?(\d*) ?([ap]m)?"
    )
    first, second = fields[0].astype(float), fields[1].astype(float)
    third, half = fields[2].astype(float).fillna(fields[3].astype(float)), fields[5].str.lower()
    fraction = ("0." + fields[4]).astype(float)
    hours = first.where(half.isna(), first % 12 + 12 * (half == "pm"))
    whole = hours * _HOUR + second * 60 + third.fillna(0)
    wrap = _DAY
    if (
        third.hasnans
        and half.hasnans
        and _is_minutes_and_seconds(text, fraction.any(), third, unit)
    ):
        whole, wrap = whole.where(third.notna(), first * 60 + second), _HOUR
    wrapping = whole.max() <= wrap  # a stopwatch that has passed the day does not
    whole, fraction = sign * whole - east, sign * fraction
    seconds: Array = ((whole - whole.iloc[0]) + (fraction - fraction.iloc[0])).to_numpy()
    wraps = np.cumsum(wrapping & (np.diff(seconds, prepend=0) < -wrap / 2))
    if wraps[-1]:
        warn(
            f"the clock starts again {wraps[-1]} time(s), as at midnight; time is read as going on"
        )
    return np.asarray((seconds + wrap * wraps).round(9), np.float64)


def _is_minutes_and_seconds(text: Any, fractional: bool, third: Any, unit: str) -> bool:
    """Whether 12:30 is minutes and seconds, not hours and minutes."""
    if fractional or unit.lower().startswith("mm:") or seconds_in(unit) == 1:
        return True
    if unit.lower().startswith("h") or seconds_in(unit) == 60 or third.notna().any():
        return False
    raise AmbiguityError(
        f"times such as {text.iloc[0]!r} may end in minutes or in seconds. "
        "Give --time-unit min or --time-unit s"
    )

"""Numbers such as -999, which a logger writes in place of a missing value."""

import numpy as np

from tautnet.arrays import Array
from tautnet.errors import warn

_NINES = np.array([10.0**digits - last for digits in range(2, 10) for last in (1, 0.1, 0.01)])
# With the ends of 16 bits, and what instruments give for an overflow. 99 is as often a percentage.
_SIZES = np.r_[_NINES[3:], 32767, 32768, 65535, 1e30, 9.9e37, 9.91e37, 3.4028235e38]
_CUSTOMARY = np.r_[-_NINES[:3], -999.25, -_SIZES, _SIZES]
# A signal that switches between a few levels has no spread to measure a gap by.
_FEWEST_LEVELS = 30


def _customary(values: Array) -> Array:
    """Those that loggers use, as single precision may have rounded them."""
    beyond = values[np.abs(values) >= _NINES[0]]
    return np.asarray(beyond[np.isclose(beyond[:, None], _CUSTOMARY, rtol=1e-7).any(axis=1)])


def _extremes(values: Array) -> Array:
    return np.array([reduce(values, initial=np.nan) for reduce in (np.fmin.reduce, np.fmax.reduce)])


def markers(values: Array) -> list[float]:
    """The customary markers among the values that lie too far out to be measurements."""
    if not len(_customary(_extremes(values))):
        return []
    levels = np.unique(values[np.isfinite(values)])
    suspects = _customary(np.union1d(levels[:3], levels[-3:]))
    rest, found = np.setdiff1d(levels, suspects), []
    for value in suspects.tolist() if len(rest) else ():
        gap, nines = (
            max(rest[0] - value, value - rest[-1]),
            -1e9 < value < 0 and f"{value}"[1] == "9",
        )
        least = rest.std() if nines and len(rest) > _FEWEST_LEVELS else 3 * np.ptp(rest)
        if gap > least and (len(rest) > 1 or nines):
            found.append(value)
    return found


def warn_of_marker(name: str, values: Array, treated: bool = False) -> None:
    """Tell of a large whole number far from all the other values, which may mark gaps.

    If the values will be ``treated``, that takes care of the customary markers.
    """
    if treated and (known := markers(values)):
        values = values[~np.isin(values, known)]
    for extreme in _extremes(values).tolist():
        if abs(extreme) >= _NINES[0] and extreme.is_integer():
            rest = np.unique(values[np.isfinite(values) & (values != extreme)])
            if len(rest) <= _FEWEST_LEVELS:
                continue
            gap, count = np.abs(rest - extreme).min(), np.sum(values == extreme)
            # A record flood stands apart too, but only once, and not so far.
            telling = count > 1 or set(f"{abs(extreme):.0f}") == {"9"} or gap > np.ptp(rest)
            if gap > np.std(rest) and telling:
                warn(
                    f"{name!r} is {extreme:g} in {count} row(s), far from its "
                    f"other values. If that marks a gap, give --missing {extreme:g}"
                )

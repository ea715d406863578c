"""What the user may ask to have done to a signal: hold it, drop its repeats, or unwrap it."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from tautnet.arrays import Array
from tautnet.data.names import listed, matches
from tautnet.errors import InputError
from tautnet.readers.options import ReadOptions


def treat(
    signals: Sequence[Array],
    inputs: int,
    names: Sequence[str],
    units: Sequence[str],
    options: ReadOptions,
) -> list[Array]:
    """The signals, of which the first are inputs, treated as the options say.

    No row is changed by a later one, so a forecast learns nothing of the future from this.
    """
    treated = list(signals)

    def chosen(flag: str, given: Sequence[str], role: str, among: slice) -> Iterator[Array]:
        """Copies of the named signals, to be changed in place."""
        for text in given:
            whole = matches(text, names[among], units[among])
            for name in [text] if whole else text.split(","):
                if len(found := matches(name, names[among], units[among])) != 1:
                    raise InputError(
                        f"{flag} names {name!r}, but the {role} are {listed(names[among])}"
                    )
                k = range(len(names))[among][found[0]]
                treated[k] = treated[k].copy()
                yield treated[k]

    for name, period in map(angle, options.unwrap):
        for signal in chosen("--unwrap", [name], "signals", slice(None)):
            signal[:] = unwrap(signal, period)
    for signal in chosen("--hold-inputs", options.hold_inputs, "inputs", slice(inputs)):
        signal[:] = signal[np.maximum.accumulate(np.arange(len(signal)) * ~np.isnan(signal))]
    for signal in chosen("--drop-repeats", options.drop_repeats, "outputs", slice(inputs, None)):
        signal[:] = drop_repeats(signal)
    return treated


def unwrap(signal: Array, period: float) -> Array:
    """The signal with whole turns added, so that it never jumps."""
    whole, known = signal.copy(), np.isfinite(signal)
    whole[known] = np.unwrap(signal[known], period=period)
    return whole


def drop_repeats(signal: Array) -> Array:
    """The signal with NaN wherever it equals its last value."""
    fresh, rows = signal.copy(), np.flatnonzero(~np.isnan(signal))
    fresh[rows[1:][np.diff(signal[rows]) == 0]] = np.nan
    return fresh


def angle(text: str) -> tuple[str, float]:
    """The name and the period in NAME,PERIOD."""
    name, _, written = text.rpartition(",")
    try:
        period = math.tau if written.strip() == "2pi" else float(written)
    except ValueError:
        period = math.nan
    if not name or not 0 < period < math.inf:
        raise InputError(f"--unwrap takes NAME,PERIOD, such as yaw,360 or yaw,2pi, not {text!r}")
    return name, period

"""``inspect --outputs``: which rows of a log are of use, and which of its tags."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tautnet.arrays import Array, Indices
from tautnet.data.record import PAUSE_STEPS, Mask
from tautnet.data.table import Column
from tautnet.errors import InputError
from tautnet.logs import sensors
from tautnet.logs.frozen import constant_runs, frozen_stretches
from tautnet.logs.roles import FEWEST_ROWS, Role, roles
from tautnet.logs.shutdowns import Shutdowns, find_shutdowns, leaves_range, spans
from tautnet.readers.clocks import joined
from tautnet.readers.markers import markers
from tautnet.readers.query import quoted
from tautnet.readers.selection import Selection
from tautnet.readers.treatments import drop_repeats, unwrap

ROLES = ("input", "copy", "follows", "none")
_SHORTEST_GAP, _SHORTEST_HOLD = 5, 5  # readings


@dataclass(frozen=True)
class Stretch:
    """Rows of a file, counted from 1, and what one column shows there."""

    first_row: int
    last_row: int
    column: str
    why: str


@dataclass(frozen=True)
class Candidate:
    """A tag, its role, and the tag that it copies or the output that it drives or follows."""

    name: str
    role: str
    of: str | None


@dataclass(frozen=True)
class Screening:
    """What a log holds.

    Attributes:
        unusable: The stretches of a shutdown, or in which a tag is frozen, dead or missing.
        step_tests: The stretches in which an input is stepped from one constant value to another.
        candidates: Every other tag of numbers, the best first.
        conditions: What a query must ask of a row, to leave out what ``fit`` would not.
    """

    unusable: list[Stretch]
    step_tests: list[Stretch]
    candidates: list[Candidate]
    conditions: list[str]


def screen(runs: Sequence[Selection], outputs: int) -> Screening:
    """Screen a file's runs, whose last signals are the outputs."""
    columns, rows, stretch = _joined(runs)
    names = [column.name for column in columns[-outputs:]]
    for column in columns[-outputs:]:
        if np.isnan(column.numbers()).all():
            raise InputError(f"the output {column.name!r} has no values")
    if len(rows) < FEWEST_ROWS:
        raise InputError(
            f"too few rows to screen: there are {len(rows)}, and it takes {FEWEST_ROWS}"
        )
    signals = {c.name: _cleaned(c) for c in columns if c.kind == "number" or c.name in names}
    shutdowns = find_shutdowns(signals, names, columns)
    found = _screen(signals, names, rows, stretch, shutdowns)
    if shutdowns and not any(one.role == "input" for one in found.candidates):
        # What is switched off is then the plant's only input, and those rows are its test.
        whole = _screen(signals, names, rows, stretch, None)
        return whole if any(one.role == "input" for one in whole.candidates) else found
    return found


def _joined(runs: Sequence[Selection]) -> tuple[list[Column], Indices, Indices]:
    """All runs' columns, each row's place in the file, and a number that changes at a break."""
    parts, places, breaks = [], [], []
    for whole in runs:
        run, stretch = whole.passed()
        steps = np.diff(run.time.values)
        cuts = steps > PAUSE_STEPS * np.median(steps) if len(steps) else steps > 0
        breaks.append(np.r_[True, cuts if stretch is None else cuts | (np.diff(stretch) > 0)])
        places.append(np.arange(len(steps) + 1) if run.rows is None else run.rows)
        parts.append(run.signals)
    columns = [joined(each) for each in zip(*parts, strict=True)]
    return columns, np.concatenate(places), np.cumsum(np.concatenate(breaks))


def _cleaned(column: Column) -> Array:
    """A column's numbers, without markers, and unwrapped if they are an angle."""
    values = column.readable()
    values = np.where(np.isin(values, markers(values)) | np.isinf(values), np.nan, values)
    period = sensors.wrapping_period(values)
    return unwrap(values, period) if period else values


def _screen(
    given: Mapping[str, Array],
    outputs: Sequence[str],
    places: Indices,
    stretch: Indices,
    shutdowns: Shutdowns | None,
) -> Screening:
    def located(rows: slice, column: str, why: str) -> Stretch:
        return Stretch(int(places[rows].min()) + 1, int(places[rows].max()) + 1, column, why)

    off = shutdowns.rows if shutdowns else np.zeros(len(places), bool)
    signals = {name: np.where(off, np.nan, signal) for name, signal in given.items()}
    faults = [(rows, name, why) for name in given for rows, why in _faults(given[name], off)]
    for rows, name, _ in faults:
        signals[name][rows] = np.nan
    tags = [name for name in signals if name not in outputs]
    u = np.array([signals[name] for name in tags]).reshape(len(tags), len(off)).T
    best: dict[str, tuple[Role, str]] = {}
    for output in outputs:
        if np.nanmin(given[output]) == np.nanmax(given[output]):
            faults.append((slice(None), output, "dead"))
        usable = ~off
        for rows, name, _ in faults:
            usable[rows] &= name != output
        y, parts = _readings(u, signals[output])[usable], (stretch + np.cumsum(~usable))[usable]
        for name, role in zip(tags, roles(u[usable], y, parts), strict=True):
            best[name] = min(best.get(name, (role, output)), (role, output), key=_rank)
    candidates = [
        Candidate(
            name,
            role.role,
            output
            if role.role in ("input", "follows")
            else None
            if role.of is None
            else tags[role.of],
        )
        for name, (role, output) in sorted(best.items(), key=lambda item: _rank(item[1]))
    ]
    inputs = [one.name for one in candidates if one.role == "input"]
    # A valve in manual holds its value, and a pump that is switched off truly gives zero.
    faults = [
        (rows, name, why)
        for rows, name, why in faults
        if not (why == "frozen" and name in best and best[name][0].controlled)
        and not (why == "dead" and name in inputs and _shows_in(given, outputs, rows))
    ]
    unusable = [located(*fault) for fault in faults]
    conditions = []
    if shutdowns:
        unusable += [located(rows, shutdowns.column, "shutdown") for rows in spans(off)]
        conditions.append(shutdowns.where)
    for rows, name, why in faults:
        if name in inputs and why != "missing":
            value, tag = float(given[name][rows][0]), quoted(name)
            conditions.append(
                f"({tag} != {value!r} or {tag}.diff() != 0)"
                if why == "frozen"
                else f"{tag} != {value!r}"
            )
    tests = [located(rows, name, "step test") for name in inputs for rows in _steps(signals[name])]
    return Screening(
        sorted(unusable, key=lambda one: one.first_row),
        sorted(tests, key=lambda one: one.first_row),
        candidates,
        list(dict.fromkeys(conditions)),
    )


def _rank(entry: tuple[Role, str]) -> tuple[int, float]:
    return ROLES.index(entry[0].role), -entry[0].strength


def _shows_in(signals: Mapping[str, Array], outputs: Sequence[str], rows: slice) -> bool:
    """Whether any output leaves its usual range in some rows."""
    inside = np.zeros(len(signals[outputs[0]]), bool)
    inside[rows] = True
    return any(leaves_range(signals[name], inside, ~inside) for name in outputs)


def _faults(signal: Array, off: Mask) -> Iterator[tuple[slice, str]]:
    """Where a tag is missing for longer than usual, frozen or dead, while the plant runs."""
    known = ~np.isnan(signal)
    usual = np.median(np.diff(np.flatnonzero(known))) if known.sum() > 1 else 1
    yield from ((rows, "missing") for rows in spans(~known & ~off, int(_SHORTEST_GAP * usual)))
    for one in frozen_stretches(np.where(off, np.nan, signal)):
        yield one.rows, "dead" if one.dead else "frozen"


def _readings(u: Array, y: Array) -> Array:
    """An output without a slow sensor's repeats, and without spikes."""
    y = drop_repeats(y) if sensors.rows_per_reading(u, y) else y.copy()
    known = np.flatnonzero(~np.isnan(y))
    if len(known) > FEWEST_ROWS:
        apart = np.abs(
            y[known] - np.median(sliding_window_view(np.pad(y[known], 2, "reflect"), 5), axis=1)
        )
        y[known[apart > 5 * np.quantile(np.abs(np.diff(y[known])), 0.9) + np.std(y[known]) / 2]] = (
            np.nan
        )
    return y


def _steps(signal: Array) -> list[slice]:
    """The stretches in which a signal only steps, by a fair part of its spread, and holds."""
    starts, stops = constant_runs(signal)
    held = stops - starts >= _SHORTEST_HOLD
    stepped = held[:-1] & held[1:]
    large = np.abs(np.diff(signal[starts])) > np.nanstd(signal) / 4
    chains = (chain for chain in spans(stepped) if large[chain].any())
    return [slice(starts[chain.start], stops[chain.stop]) for chain in chains]

"""``inspect --outputs``: which rows of a log are of use, and which of its tags."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tautnet.arrays import Array, Indices
from tautnet.data.record import PAUSE_STEPS, Mask
from tautnet.data.table import Column
from tautnet.errors import InputError
from tautnet.logs import sensors
from tautnet.logs.frozen import constant_runs, frozen_stretches
from tautnet.logs.roles import FEWEST_ROWS, roles
from tautnet.logs.shutdowns import Shutdowns, find_shutdowns, leaves_range, spans
from tautnet.readers.clocks import joined
from tautnet.readers.markers import markers
from tautnet.readers.query import quoted
from tautnet.readers.selection import Selection
from tautnet.readers.treatments import drop_repeats, unwrap

Fault = tuple[slice, str, str]  # the rows, the column and why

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
    def located(found: Iterable[Fault]) -> list[Stretch]:
        each = (
            Stretch(int(places[rows].min()) + 1, int(places[rows].max()) + 1, name, why)
            for rows, name, why in found
        )
        return sorted(each, key=lambda one: one.first_row)

    off = shutdowns.rows if shutdowns else np.zeros(len(places), bool)
    faults = [(rows, name, why) for name in given for rows, why in _faults(given[name], off)]
    flat = (name for name in outputs if np.nanmin(given[name]) == np.nanmax(given[name]))
    faults += [(slice(None), name, "dead") for name in flat]
    signals = {name: np.where(off, np.nan, signal) for name, signal in given.items()}
    usable = dict.fromkeys(given, ~off)
    for rows, name, _ in faults:
        signals[name][rows], usable[name][rows] = np.nan, False
    candidates, controlled = _candidates(signals, {name: usable[name] for name in outputs}, stretch)
    inputs = [one.name for one in candidates if one.role == "input"]
    # A valve in manual holds its value, and a pump that is switched off truly gives zero.
    faults = [
        (rows, name, why)
        for rows, name, why in faults
        if not (why == "frozen" and name in controlled)
        and not (why == "dead" and name in inputs and _shows_in(given, outputs, rows))
    ]
    conditions = [
        _other_than(name, float(given[name][rows][0]), anywhere=why == "dead")
        for rows, name, why in faults
        if name in inputs and why != "missing"
    ]
    if shutdowns:
        faults += [(rows, shutdowns.column, "shutdown") for rows in spans(off)]
        conditions.insert(0, shutdowns.where)
    tests = [(rows, name, "step test") for name in inputs for rows in _steps(signals[name])]
    return Screening(located(faults), located(tests), candidates, list(dict.fromkeys(conditions)))


def _candidates(
    signals: Mapping[str, Array], outputs: Mapping[str, Mask], stretch: Indices
) -> tuple[list[Candidate], set[str]]:
    """Each tag in its best role for any output, given their usable rows; and those in a loop."""
    tags = [name for name in signals if name not in outputs]
    u = np.array([signals[name] for name in tags]).reshape(len(tags), len(stretch)).T
    ranked, controlled = [], set()
    for output, usable in outputs.items():
        y, parts = _readings(u, signals[output]), stretch + np.cumsum(~usable)
        for name, one in zip(tags, roles(u[usable], y[usable], parts[usable]), strict=True):
            of = tags[one.of] if one.of is not None else None if one.role == "none" else output
            ranked.append((ROLES.index(one.role), -one.strength, Candidate(name, one.role, of)))
            controlled |= {name} if one.controlled else set()
    best: dict[str, Candidate] = {}
    for *_, candidate in sorted(ranked, key=lambda entry: entry[:2]):
        best.setdefault(candidate.name, candidate)
    return list(best.values()), controlled


def _other_than(name: str, value: float, anywhere: bool) -> str:
    """A query that leaves out a value: ``anywhere``, or only where it is repeated."""
    tag = quoted(name)
    return f"{tag} != {value!r}" if anywhere else f"({tag} != {value!r} or {tag}.diff() != 0)"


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
        values = y[known]
        middles = np.median(sliding_window_view(np.pad(values, 2, "reflect"), 5), axis=1)
        furthest = 5 * np.quantile(np.abs(np.diff(values)), 0.9) + values.std() / 2
        y[known[np.abs(values - middles) > furthest]] = np.nan
    return y


def _steps(signal: Array) -> list[slice]:
    """The stretches in which a signal only steps, by a fair part of its spread, and holds."""
    starts, stops = constant_runs(signal)
    held = stops - starts >= _SHORTEST_HOLD
    stepped = held[:-1] & held[1:]
    large = np.abs(np.diff(signal[starts])) > np.nanstd(signal) / 4
    chains = (chain for chain in spans(stepped) if large[chain].any())
    return [slice(starts[chain.start], stops[chain.stop]) for chain in chains]

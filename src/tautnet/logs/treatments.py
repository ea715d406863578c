"""What ``fit`` does about the faults that it recognises, and does again to a later record."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tautnet.arrays import Array
from tautnet.data.names import matches
from tautnet.data.record import Mask, Record
from tautnet.errors import warn
from tautnet.logs import sensors
from tautnet.logs.frozen import frozen_stretches
from tautnet.logs.schedule import standstill
from tautnet.readers.markers import markers
from tautnet.readers.treatments import angle, drop_repeats, unwrap

Found = Iterator[tuple[str, tuple[float, ...]]]


@dataclass(frozen=True)
class Treatment:
    """One fault of one signal.

    Attributes:
        kind: A key of ``KINDS``.
        name: The signal.
        sizes: The numbers that the kind needs.
    """

    kind: str
    name: str
    sizes: tuple[float, ...]

    @property
    def valid(self) -> bool:
        """Whether its kind can apply it, which a damaged model file may not allow."""
        sizes = self.sizes
        counted = self.kind in KINDS and len(sizes) == KINDS[self.kind].count
        return counted and sizes[0] != 0 and bool(np.isfinite(sizes).all())

    def __str__(self) -> str:
        return KINDS[self.kind].words.format(*self.sizes, name=self.name)


@dataclass(frozen=True)
class Kind:
    """A kind of fault.

    Attributes:
        find: The signals of a record that have it, each with its sizes.
        mend: The record without it, given the signal's name and the sizes.
        count: How many sizes there are.
        words: What is done, as a template for the name and the sizes.
        lasting: Whether it is in the nature of the sensor or the logger, and so in every record.
    """

    find: Callable[[Record], Found]
    mend: Callable[..., Record]
    count: int
    words: str
    lasting: bool = True


def treated(
    records: Sequence[Record], known: Sequence[Treatment], kinds: Collection[str]
) -> tuple[list[Record], tuple[Treatment, ...]]:
    """The records without their faults, and the treatments. A warning tells of each new one.

    Args:
        records: Records of one plant. A fault that shows in one is treated in all.
        known: Treatments of lasting faults, to apply in any case.
        kinds: The kinds of fault to look for.
    """
    records, treatments = list(records), list[Treatment]()
    for label, kind in KINDS.items():
        old = [one for one in known if one.kind == label and kind.lasting]
        records = [_mended(record, old) for record in records]
        with np.errstate(all="ignore"):
            found = [pair for record in records if label in kinds for pair in kind.find(record)]
        new = _distinct(Treatment(label, *pair) for pair in found)
        for one in new:
            warn(str(one))
        records = [_mended(record, new) for record in records]
        treatments += [*old, *new]
    return records, tuple(treatments)


def for_training(
    records: Sequence[Record], known: Sequence[Treatment] | None, kinds: Collection[str]
) -> tuple[list[Record], tuple[Treatment, ...] | None]:
    """Each unbroken stretch of the records, and the treatments that a model of them must keep.

    With no ``kinds`` of fault to look for, they get only the ``known`` treatments, of an old model.
    """
    treatments = None
    if known or (kinds and known is not None):
        known = known or tuple(_unwrapped_on_request(records[0]))
        records, treatments = treated(records, known, kinds)
    return [part for record in records for part in record._parts()], treatments


def as_in_training(record: Record, known: Sequence[Treatment] | None) -> Record:
    """A later record with a model's treatments, and without new markers or frozen outputs."""
    return record if known is None else treated([record], known, ("marker", "frozen sensor"))[0][0]


def renamed(
    treatments: Sequence[Treatment], record: Record, names: Sequence[str]
) -> tuple[Treatment, ...]:
    """The treatments under a model's names, which equations may spell otherwise than a record."""
    own = record.inputs + record.outputs
    fitting = {_fitting(record, name): name for name in names}
    if len(own) == len(names) and not record._named_outputs:
        fitting = dict(zip(own, names, strict=True))
    return _distinct(replace(one, name=fitting.get(one.name, one.name)) for one in treatments)


def _distinct(treatments: Iterable[Treatment]) -> tuple[Treatment, ...]:
    """The first of each kind for each signal, which may however have several markers."""
    first: dict[object, Treatment] = {}
    for one in treatments:
        first.setdefault(one if one.kind == "marker" else (one.kind, one.name), one)
    return tuple(first.values())


def _fitting(record: Record, name: str) -> str | None:
    names = record.inputs + record.outputs
    found = matches(name, names, [record.units.get(own, "") for own in names])
    return names[found[0]] if found else None


def _mended(record: Record, treatments: Sequence[Treatment]) -> Record:
    for one in treatments:
        if name := one.name if one.kind == "standstill" else _fitting(record, one.name):
            record = KINDS[one.kind].mend(record, name, *one.sizes)
    return record


def _marked(record: Record) -> Found:
    for name, signal in record._by_name().items():
        yield from ((name, (marker,)) for marker in markers(signal))


def _unmarked(record: Record, name: str, marker: float) -> Record:
    signal = record._by_name()[name]
    marked = np.isclose(signal, marker, rtol=1e-7)
    return record._replacing(name, np.where(marked, np.nan, signal)) if marked.any() else record


def _frozen_rows(record: Record, name: str) -> Mask:
    """An input also holds its value when a loop is in manual, but then goes on without a jump."""
    signal, rows = record._by_name()[name], np.zeros(len(record), bool)
    if name in record.outputs:
        stretches = frozen_stretches(signal, record.u)
    else:
        stretches = [
            one
            for one in frozen_stretches(signal)
            if one.jumps and not record._lost[one.rows].any()
        ]
    for one in stretches:
        rows[one.rows] = True
    return rows


def _frozen(record: Record, names: Sequence[str]) -> Found:
    for name in names:
        if len(rows := np.flatnonzero(_frozen_rows(record, name))):
            first = rows[0] if record._rows is None else record._rows[rows].min()
            yield name, (float(len(rows)), first + 1.0)


def _thawed(record: Record, name: str, *_sizes: float) -> Record:
    return record._replacing(
        name, np.where(_frozen_rows(record, name), np.nan, record._by_name()[name])
    )


def _still(record: Record) -> Found:
    if sizes := standstill(record):
        yield record.time_name, sizes


def _without_gaps(record: Record, _name: str, step: float, shortest: float) -> Record:
    intervals = np.diff(record.t)
    if not np.any(intervals <= shortest):
        return record  # It has another step, which the model will refuse or follow.
    return record._with(
        t=record.t - np.r_[0, np.cumsum((intervals - step) * (intervals > shortest))]
    )


def _wrapped(record: Record) -> Found:
    """An input that turns round and round, as the wind does, is left unless an output follows."""
    slow = dict(_slow(record))  # Their repeats would make every step look like a jump.
    signals = {n: drop_repeats(x) if n in slow else x for n, x in record._by_name().items()}
    periods = {n: period for n, x in signals.items() if (period := sensors.wrapping_period(x))}
    signals |= {name: unwrap(signals[name], period) for name, period in periods.items()}
    for name, period in periods.items():
        _, low, high = sizes = _turns(signals[name], period)
        outputs = (signals[own] for own in record.outputs)
        if high - low < 1.25 * period or any(_alike(signals[name], y) for y in outputs):
            yield name, sizes


def _alike(first: Array, second: Array) -> bool:
    known = ~np.isnan(first + second)
    return bool(known.sum() > 1 and abs(np.corrcoef(first[known], second[known])[0, 1]) > 0.9)


def _unwrapped_on_request(record: Record) -> Iterator[Treatment]:
    """The angles that the reader has unwrapped. Other records must be put on their turn."""
    for text, period in map(angle, record._reading.get("unwrap", ())):
        for name in filter(None, (_fitting(record, part) for part in {text, *text.split(",")})):
            if not np.isnan(signal := record._by_name()[name]).all():
                yield Treatment("wrapped angle", name, _turns(signal, period))


def _turns(signal: Array, period: float) -> tuple[float, ...]:
    whole = unwrap(signal, period)
    return period, float(np.nanmin(whole)), float(np.nanmax(whole))


def _on_its_turn(record: Record, name: str, period: float, low: float, high: float) -> Record:
    """Each stretch starts within the range ``low`` to ``high``, or as near as whole turns allow."""
    signal, middle = record._by_name()[name].copy(), (low + high) / 2
    for rows in record._stretches():
        whole = unwrap(signal[rows], period)
        first = whole[np.isnan(whole).argmin()]
        goal = np.clip(first, min(low + period / 2, middle), max(high - period / 2, middle))
        signal[rows] = whole + period * np.rint((goal - first) / period)
    return record._replacing(name, signal)


def _slow(record: Record) -> Found:
    for name, y in zip(record.outputs, record.y.T, strict=True):
        if rows := sensors.rows_per_reading(record.u, y):
            yield name, (rows,)


def _without_repeats(record: Record, name: str, _rows: float) -> Record:
    return record._replacing(name, drop_repeats(record._by_name()[name]))


# In the order in which they are treated, since one fault may hide the next.
KINDS = {
    "marker": Kind(
        _marked,
        _unmarked,
        1,
        "{name!r} has {0:.8g} as a marker for a missing value, and is read so",
    ),
    "wrapped angle": Kind(
        _wrapped,
        _on_its_turn,
        3,
        "{name!r} is an angle that wraps round at {0:.6g}, so it is unwrapped, and spans {1:.4g} "
        "to {2:.4g}",
    ),
    "frozen sensor": Kind(
        lambda record: _frozen(record, record.outputs),
        _thawed,
        2,
        "{name!r} is frozen in {0:.0f} rows, first in row {1:.0f}, so those count as missing",
        lasting=False,
    ),
    "frozen input": Kind(
        lambda record: _frozen(record, record.inputs),
        _thawed,
        2,
        "the input {name!r} is frozen in {0:.0f} rows, first in row {1:.0f}, so it counts as "
        "missing there",
        lasting=False,
    ),
    "slow sensor": Kind(
        _slow,
        _without_repeats,
        1,
        "{name!r} is a slow sensor that repeats each value for about {0:.0f} rows, so the repeats "
        "count as missing",
    ),
    "standstill": Kind(
        _still,
        _without_gaps,
        2,
        "the plant stands still in the regular gaps of {name!r}, as on days off, so each gap "
        "counts as one step of {0:.6g}",
    ),
}

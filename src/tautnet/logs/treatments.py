"""What ``fit`` does about the faults that it recognises, and does again to a later record."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tautnet.arrays import Array
from tautnet.data.names import matches
from tautnet.data.record import Record
from tautnet.errors import warn
from tautnet.logs import sensors
from tautnet.readers.treatments import angle, drop_repeats, unwrap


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
    """

    find: Callable[[Record], Iterator[tuple[str, tuple[float, ...]]]]
    mend: Callable[..., Record]
    count: int
    words: str


def treated(
    records: Sequence[Record], known: Sequence[Treatment] = (), kinds: Sequence[str] | None = None
) -> tuple[list[Record], tuple[Treatment, ...]]:
    """The records without their faults, and the treatments. A warning tells of each new one.

    Args:
        records: Records of one plant. A fault that shows in one is treated in all.
        known: Treatments to apply in any case.
        kinds: The kinds of fault to look for. By default all.
    """
    records, treatments = list(records), list[Treatment]()
    for label, kind in KINDS.items():
        own = [one for one in known if one.kind == label]
        records = [_mended(record, own) for record in records]
        if kinds is None or label in kinds:
            new: dict[str, Treatment] = {}
            for record in records:
                with np.errstate(all="ignore"):
                    for name, sizes in kind.find(record):
                        new.setdefault(name, Treatment(label, name, sizes))
            for one in new.values():
                warn(str(one))
            records = [_mended(record, list(new.values())) for record in records]
            own += new.values()
        treatments += own
    return records, tuple(treatments)


def for_training(
    records: Sequence[Record], known: Sequence[Treatment] | None, as_logged: bool, equations: bool
) -> tuple[list[Record], tuple[Treatment, ...] | None]:
    """Each unbroken stretch of the records, and the treatments that a model of them must keep.

    Records that are taken ``as_logged`` get only the ``known`` treatments, of an old model.
    """
    treatments = None
    if known or not (as_logged or known is None):
        known = known or tuple(_unwrapped_on_request(records[0]))
        records, treatments = treated(records, known, () if as_logged else None)
    return [part for record in records for part in record._parts()], treatments


def as_in_training(record: Record, known: Sequence[Treatment] | None) -> Record:
    """A later record with a model's treatments."""
    return record if known is None else treated([record], known, ())[0][0]


def renamed(
    treatments: Sequence[Treatment], record: Record, names: Sequence[str]
) -> tuple[Treatment, ...]:
    """The treatments under a model's names, which equations may spell otherwise than a record."""
    own = record.inputs + record.outputs
    fitting = {_fitting(record, name): name for name in names}
    if len(own) == len(names) and not record._named_outputs:
        fitting = dict(zip(own, names, strict=True))
    once: dict[tuple[str, str, float], Treatment] = {}
    for one in treatments:
        name = fitting.get(one.name, one.name)
        once.setdefault((one.kind, name, one.sizes[0]), replace(one, name=name))
    return tuple(once.values())


def _fitting(record: Record, name: str) -> str | None:
    names = record.inputs + record.outputs
    found = matches(name, names, [record.units.get(own, "") for own in names])
    return names[found[0]] if found else None


def _mended(record: Record, treatments: Sequence[Treatment]) -> Record:
    for one in treatments:
        if name := _fitting(record, one.name):
            record = KINDS[one.kind].mend(record, name, *one.sizes)
    return record


def _wrapped(record: Record) -> Iterator[tuple[str, tuple[float, ...]]]:
    for name, signal in record._by_name().items():
        if period := sensors.wrapping_period(signal):
            yield name, _turns(signal, period)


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


def _slow(record: Record) -> Iterator[tuple[str, tuple[float, ...]]]:
    for name, y in zip(record.outputs, record.y.T, strict=True):
        if rows := sensors.rows_per_reading(record.u, y):
            yield name, (rows,)


def _without_repeats(record: Record, name: str, _rows: float) -> Record:
    return record._replacing(name, drop_repeats(record._by_name()[name]))


# In the order in which they are treated, since one fault may hide the next.
KINDS = {
    "wrapped angle": Kind(
        _wrapped,
        _on_its_turn,
        3,
        "{name!r} is an angle that wraps round at {0:.6g}, so it is unwrapped, and spans {1:.4g} "
        "to {2:.4g}",
    ),
    "slow sensor": Kind(
        _slow,
        _without_repeats,
        1,
        "{name!r} is a slow sensor that repeats each value for about {0:.0f} rows, so the repeats "
        "count as missing",
    ),
}

"""Run every check on some records, and put what they find into words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tautnet.data.names import for_shell, listed
from tautnet.data.record import Record
from tautnet.identify.diagnosis import excitation, feedback
from tautnet.identify.regression import standardized
from tautnet.logs import roles, sensors

# The checks see about this many rows of a record, and this many records, which bounds their work.
_ROWS, _RECORDS = 4000, 8
_MOST_NAMED = 6

# A free run is biased in proportion to the share of an input's news that feedback explains.
_BIASING = 0.3


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong with a record.

    Attributes:
        kind: "slow sensor", "wrapped angle", "poor input", "tied inputs", "follower" or
            "feedback".
        message: What was seen, what follows from it, and the remedy.
        controlled: For feedback, the positions of the inputs that it mostly drives.
    """

    kind: str
    message: str
    controlled: tuple[int, ...] = ()

    def __str__(self) -> str:
        return self.message


def findings(records: Sequence[Record]) -> list[Finding]:
    """What would mislead a model of these records, which have the same signals. One of a kind."""
    longest = _longest(records)
    with np.errstate(all="ignore"):
        logging = [*_slow_sensors(longest), *_wrapped_angles(longest)]
        inputs = [*_poor_inputs(records), *_tied_inputs(records)]
        # These tests take the outputs at their word.
        loops = [] if logging else [*_followers(longest), *_feedback(longest)]
    return [*logging, *inputs, *loops]


def _longest(records: Sequence[Record]) -> list[Record]:
    return sorted(records, key=len, reverse=True)[:_RECORDS]


def _slow_sensors(records: Sequence[Record]) -> Iterator[Finding]:
    slow = {
        name: rows
        for record in records
        for name, y in zip(record.outputs, record.y.T, strict=True)
        if (rows := sensors.rows_per_reading(record.u, y))
    }
    if slow:
        flags = " ".join(f"--drop-repeats {for_shell(name)}" for name in slow)
        yield Finding(
            "slow sensor",
            f"each value of {listed(list(slow))} is repeated for about {min(slow.values()):.0f} "
            f"rows, as a slow sensor's is, and a model would learn that as a lag: give {flags}",
        )


def _wrapped_angles(records: Sequence[Record]) -> Iterator[Finding]:
    wrapped = {
        name: "2pi" if period % 1 else f"{period:.0f}"
        for record in records
        for name, signal in zip(
            record.outputs + record.inputs, (*record.y.T, *record.u.T), strict=True
        )
        if (period := sensors.wrapping_period(signal))
    }
    if wrapped:
        flags = " ".join(f"--unwrap {for_shell(f'{n},{p}')}" for n, p in wrapped.items())
        periods = " or ".join(dict.fromkeys(wrapped.values()))
        yield Finding(
            "wrapped angle",
            f"there are jumps of {periods} in {listed(list(wrapped))}, as in a wrapped angle, and "
            f"no smooth model can follow them: give {flags}, or use the sine and cosine",
        )


def _thinned(records: Sequence[Record], rows: int) -> list[Record]:
    """About so many rows in all. The stride is odd, since periods seldom are."""
    stride = sum(map(len, records)) // rows | 1
    return [record[::stride] for record in records]


def _poor_inputs(records: Sequence[Record]) -> Iterator[Finding]:
    thinned = _thinned(records, _ROWS * len(records))
    poor = [
        f"{name!r} is {shape}"
        for k, name in enumerate(records[0].inputs)
        if (shape := excitation.poor_shape([(record.t, record.u[:, k]) for record in thinned]))
    ]
    if poor:
        yield Finding(
            "poor input",
            f"the input {_some(poor)}, and one frequency or a ramp cannot identify the dynamics. "
            "Expect far larger errors on any other input: record steps or several frequencies",
        )


def _tied_inputs(records: Sequence[Record]) -> Iterator[Finding]:
    names = records[0].inputs
    ties = [
        f"{names[k]!r} is tied to {listed([names[other] for other in others])}"
        for k, others in excitation.tied(np.vstack([r.u for r in _thinned(records, 4 * _ROWS)]))
    ]
    if ties:
        yield Finding(
            "tied inputs",
            f"the input {_some(ties)}, so their effects cannot be told apart and the model holds "
            "only while they move together: vary them separately, or leave one out",
        )


def _followers(records: Sequence[Record]) -> Iterator[Finding]:
    middles = _middles(records)
    u, y = (np.vstack([getattr(record, role) for record in middles]) for role in "uy")
    stretch = np.repeat(np.arange(len(middles)), [*map(len, middles)])
    pairs = {
        records[0].inputs[k]: name
        for name, output in zip(records[0].outputs[:_MOST_NAMED], y.T, strict=False)
        for k in roles.followers(u, output, stretch)
    }
    if pairs:
        clauses = [f"{source!r} only follows {name!r}" for source, name in pairs.items()]
        yield Finding(
            "follower",
            f"the input {_some(clauses)}, as a sensor downstream does. A model that leans on it "
            "has a small error, but wrong gains for the other inputs: leave it out",
        )


def _middles(records: Sequence[Record]) -> list[Record]:
    return [record[max(len(record) - _ROWS, 0) // 2 :][:_ROWS] for record in records]


def _liveliest(record: Record) -> Record:
    """The rows about the inputs' sharpest moves. Only a move of the setpoint shows a controller."""
    jumps = np.cumsum(np.sum(standardized(np.diff(record.u, axis=0)) ** 4, axis=1))
    within = jumps[_ROWS - 1 :] - jumps[: 1 - _ROWS]
    rows = np.flatnonzero(within >= 0.9 * within.max())
    return record[rows[len(rows) // 2] :][:_ROWS]


def _feedback(records: Sequence[Record]) -> Iterator[Finding]:
    middles = [*_middles(records), *(_liveliest(one) for one in records if len(one) > _ROWS)]
    pairs = dict(pair for record in middles for pair in feedback.loops(record.u, record.y))
    if pairs:
        strong = (feedback.loops(record.u, record.y, _BIASING) for record in middles)
        inputs, outputs = records[0].inputs, records[0].outputs
        loops = [f"{inputs[i]!r} reacts to {outputs[j]!r}" for i, j in sorted(pairs.items())]
        yield Finding(
            "feedback",
            f"the record shows feedback: the input {_some(loops)}, as under a controller. Only "
            "changes of the setpoint then show the plant itself, so record larger ones if the "
            "responses' intervals are wide",
            tuple(sorted({driven for own in strong for driven, _ in own})),
        )


def _some(clauses: list[str]) -> str:
    more = f" (and {len(clauses) - _MOST_NAMED} more)" if len(clauses) > _MOST_NAMED else ""
    return " and ".join(clauses[:_MOST_NAMED]) + more

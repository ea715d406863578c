"""Logs that label each value, as a program prints them: ``Duty: 0.86%, Force: 20.0N``."""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain

import pandas as pd

from tautnet.data import limits
from tautnet.data.table import Table, named
from tautnet.data.units import is_unit
from tautnet.errors import warn
from tautnet.readers.cells import CLOCK, DATE, make_column
from tautnet.readers.options import ReadOptions
from tautnet.readers.text.separators import find_separator, split

_NUMBER = r"[+-]?(?:\d+(?:[.,]\d+)?|\.\d+)(?:[eE][+-]?\d+)?"
_VALUE = re.compile(rf'"? *[:=]\s*({_NUMBER}|(?i:nan|inf)\b)')
_LEAD = re.compile(
    rf"[\s\[]*(?:(?P<time>(?:(?:{DATE.pattern})[T ]+)?(?:{CLOCK.pattern})Z?)|(?P<c1>{_NUMBER}))"
    r"[]\s,;|:>-]+"
)
_BREAK = re.compile(r"[,;|\t]|  |: ")
_UNLABELLED = re.compile(r"(?<![\w.])\d+(?:\.\d+)?\s*(?:[,;|\t]|$)|[,;|\t]\s*[+-]?\d")
_DECORATION = ' \t\r\n,;|>{}"'
_LINES_TO_JUDGE, _LABELLED_SHARE = 50, 0.7

Key = tuple[str, str]  # a label and its unit; for what leads a line, no label and its name


def is_labelled(lines: Sequence[str]) -> bool:
    """Whether most of the last lines are of labelled values, and their labels recur."""
    last = [_cells(line) for line in [line for line in lines if line.strip()][-_LINES_TO_JUDGE:]]
    keys = [key for cells in last for key in cells]
    mostly = sum(map(bool, last)) > _LABELLED_SHARE * len(last)
    return mostly and 2 * len(set(keys)) <= len(keys)


def read_labelled(content: bytes, head: Sequence[str], options: ReadOptions) -> Table:
    """A column for each label. A sample may span lines, and ends where a label comes again."""
    limits.check(limits.SAMPLES, content.count(b"\n"), "it")
    found: dict[Key, dict[int, str]] = defaultdict(dict)
    samples: list[set[str]] = [set()]  # the labels of each
    skipped = []
    for line in map(bytes.decode, io.BytesIO(content)):
        cells = _cells(line)
        skipped += [line.strip()] if line.strip() and not cells else []
        own = {label for label, _ in cells if label}
        if own & samples[-1]:
            samples.append(set())
        samples[-1] |= own
        for key, cell in cells.items():
            found[key].setdefault(len(samples) - 1, cell)
        limits.check(limits.COLUMNS, len(found), "it")
    limits.check(limits.CELLS, len(samples) * len(found), "it")
    # A capture starts and stops in the middle of a sample.
    usual = {label for label, count in Counter(chain(*samples)).items() if 2 * count > len(samples)}
    first, last = usual <= samples[0], usual <= samples[-1]
    rows = range(not first, len(samples) - (not last))
    if count := len(skipped) + (not first) + (not last):
        example = f", such as {skipped[0][:60]!r}" if skipped else ""
        warn(f"{count} line(s) that hold no whole sample were skipped{example}")
    places = _places(head)
    columns, labels = [], []
    for key, written in found.items():
        if len(written := pd.Series(written, dtype=object).reindex(rows)) > written.isna().sum():
            column = make_column(written.reset_index(drop=True), options)
            columns.append(replace(column, aliases=places.get(key, ())))
            labels.append(f"{key[0]} [{key[1]}]" if all(key) else "".join(key))
    return Table("", named(dict(enumerate(columns)), labels), {"names": "from the labels"})


def _cells(line: str) -> dict[Key, str]:
    """A line's values by label, or none if it is not wholly of labelled values."""
    lead = _LEAD.match(line)
    start, *rest = _VALUE.split(line[lead.end() if lead else 0 :])
    if not rest or _UNLABELLED.search(start + ":") or _UNLABELLED.search(rest[-1]):
        return {}
    cells = {("", name): lead[name] for name in _LEAD.groupindex if lead and lead[name]}
    label = _BREAK.split(start.strip(_DECORATION))[-1].strip(_DECORATION)
    for k in range(0, len(rest), 2):
        unit, following = _parted(rest[k + 1] + "," * (k + 2 == len(rest)))
        if not label[:1].isalpha() or unit[:1].isdigit():
            return {}
        cells[label, unit], label = rest[k], following
    return cells


@lru_cache(maxsize=1000)
def _parted(between: str) -> tuple[str, str]:
    """The text between two values, as the first one's unit and the second one's label."""
    parts = _BREAK.split(between)
    if len(parts) == 1:
        parts = between.split(" ", 1)
        words = parts[-1].split(" ", 1)
        if not parts[0] and len(words) > 1 and is_unit(words[0]):
            parts = words
    unit = re.split(r"(?<=\S) [+-]?\d", parts[0])[0]  # the value may follow in another unit
    return unit.strip(_DECORATION), parts[-1].strip(_DECORATION)


def _places(head: Sequence[str]) -> dict[Key, tuple[str, ...]]:
    """Each value's name by position, such as c2, where it stands in a cell of its own."""
    line = max(head[-_LINES_TO_JUDGE:-1], key=lambda line: len(_cells(line)), default="")
    parts = iter(enumerate(split(line, find_separator(head, False)), start=1))
    return {
        key: next(((f"c{k}",) for k, part in parts if part == cell), ())
        for key, cell in _cells(line).items()
    }

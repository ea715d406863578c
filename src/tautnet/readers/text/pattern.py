"""What a text table's lines of samples look like, and how other lines differ.

Each line has a *shape*: one letter a cell, for value, text or empty. The commonest shape is the
samples', and its value columns are the *core*. Other lines are judged by their core cells alone,
so metadata beside the samples does no harm.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import mode

from tautnet.errors import InputError
from tautnet.readers.cells import CLOCK, DATE, EMPTY, MOMENT, TEXT, VALUE, classify
from tautnet.readers.text.separators import SEPARATORS, SPACES, split

# Metadata seldom has this many lines in a row that look like samples.
RUN = 3
COMMENT = re.compile(r"\s*(?:[#%!]+|//)\s*")
SUMMARY = re.compile(
    r"(grand )?totals?|sum(me)?|mean|average|avg|median|(min|max)(imum)?|st\.?d\.? ?(dev|ev)?"
    r"|count|points|samples|rows|.*[:=]",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Pattern:
    """What the lines of samples look like."""

    separator: str
    missing: Sequence[str]
    usual: str  # their shape, without empty cells at the end
    width: int  # their number of cells, empty ones included
    stamped: bool  # they start with a date and a clock, which may share one name
    dated: int | None  # the first column of timestamps

    @cached_property
    def core(self) -> list[int]:
        kind = VALUE if VALUE in self.usual else TEXT
        return [k for k, own in enumerate(self.usual) if own == kind]

    def in_core(self, cells: Sequence[str]) -> list[str]:
        return [cells[k] if k < len(cells) else "" for k in self.core]

    def kinds(self, cells: Sequence[str]) -> str:
        return shape_of(self.in_core(cells), self.missing)

    def is_words(self, cells: Sequence[str]) -> bool:
        return VALUE not in self.kinds(cells)

    def is_sample(self, cells: Sequence[str]) -> bool:
        """Whether a line may be a sample, though perhaps one with gaps or a spoilt cell."""
        kinds = self.kinds(cells)
        if VALUE not in self.usual:
            return len(cells) >= len(self.usual)
        if VALUE not in kinds:
            if any(cell.strip("-:") for cell in self.in_core(cells)):
                return TEXT not in kinds  # a row of NaN
            return set(shape_of(cells, self.missing)) == {VALUE, EMPTY}  # slower signals alone
        if kinds[0] == TEXT and self._is_dated(cells):
            return True  # one series of a long table may hold words
        # Metadata beside the samples takes two columns, so "gain,2,2" is not that.
        keyed = self.core[0] == 1 and self.usual[0] != TEXT and classify(cells[0]) == TEXT
        return kinds[0] != TEXT and not keyed

    def _is_dated(self, cells: Sequence[str]) -> bool:
        filled = sum(map(bool, cells)) >= len(self.usual.replace(EMPTY, ""))
        if self.dated is None or TEXT not in self.usual or not filled:
            return False
        return self.dated < len(cells) and bool(DATE.match(cells[self.dated]))

    def is_typical(self, cells: Sequence[str]) -> bool:
        whole = len(cells) > self.core[-1]
        clean = VALUE not in self.usual or TEXT not in self.kinds(cells)
        return whole and clean and self.is_sample(cells)

    def is_footer(self, line: str) -> bool:
        """Whether a line at the end is a remark or a summary, not a sample with a spoilt cell."""
        cells = split(line, self.separator)
        label = next(filter(None, cells), "")
        if self.usual[0] == TEXT:  # here "max" may be a sample's label
            short = len(cells) < len(self.usual) and not self.is_typical(cells)
            return short or label.lower() in ("total", "grand total")
        if SUMMARY.fullmatch(label):
            return True
        partial = self.is_words(cells) or len(cells) <= self.core[-1]
        return partial and not self.is_sample(cells)

    def heading(self, line: str) -> list[str]:
        """Split a line of names or units, which may be commented out or spaced differently."""
        bare = line[mark.end() :] if (mark := COMMENT.match(line)) else line
        own = self._aligned(split(bare, self.separator))
        ways = [own, split(line, self.separator)]
        if self.separator == SPACES:
            ways[1:1] = [
                re.split(r"\s{2,}|\t", bare.strip()),
                re.findall(r"(?:[^\s(\[]+ ?)?(?:\[.*?\]|\(.*?\))|\S+", bare),
            ]
            ways += [[cells[0], "", *cells[1:]] for cells in ways if cells and self.stamped]
        if len(own) == 1:
            ways += [split(bare, other) for other in SEPARATORS if other != SPACES or mark]
        fitting = (cells for cells in ways if len(cells) == self.width)
        # Words that are spaced otherwise than the samples cannot be assigned to columns.
        return next(fitting, [] if self.separator == SPACES else own)

    def _aligned(self, cells: list[str]) -> list[str]:
        """Tabs that align columns by eye may be doubled, in the names or in the samples."""
        words = list(filter(None, cells))
        slots = [kind != EMPTY for kind in self.usual.ljust(self.width, EMPTY)]
        shifted = len(words) == sum(slots) and not all(self.in_core(cells)) and cells[0]
        if self.separator != "\t" or not shifted:
            return cells
        return [words.pop(0) if filled else "" for filled in slots]


def shape_of(cells: Sequence[str], missing: Sequence[str]) -> str:
    return "".join(classify(cell, missing) for cell in cells)


def find_pattern(rows: Sequence[Sequence[str]], separator: str, missing: Sequence[str]) -> Pattern:
    """The pattern of the samples among a table's first lines."""
    shapes = [shape_of(cells, missing).rstrip(EMPTY) for cells in rows]
    counts = Counter(filter(None, reversed(shapes)))
    first = next((k for k, s in enumerate(shapes) if VALUE in s and s[0] != TEXT), 0)
    later = set(shapes[first:])

    def weight(shape: str) -> tuple[float, int]:
        """Many "key,value" lines above must not outweigh a few samples, nor a wide line many."""
        each = min(shape.count(VALUE), 4) ** 2 * (1 if shape in later else 0.1)
        return counts[shape] * each, counts[shape]

    usual = max(counts, key=weight, default="")
    labels = len(usual) > 1 and counts[usual] >= max(RUN, counts.total() / 2)
    if VALUE not in usual and not labels:
        raise InputError("it holds no rows of samples")
    width = mode(len(cells) for cells, shape in zip(rows, shapes, strict=True) if shape == usual)
    if usual[0] == EMPTY and TEXT + usual[1:] in shapes[shapes.index(usual) :]:
        usual = TEXT + usual[1:]  # a first column of labels that is mostly empty
    stamped = any(len(c) > 1 and DATE.fullmatch(c[0]) and CLOCK.fullmatch(c[1]) for c in rows)
    typical = next((c for c, shape in zip(rows, shapes, strict=True) if shape == usual), ())
    moments = (k for k, cell in enumerate(typical) if MOMENT.fullmatch(cell))
    return Pattern(separator, missing, usual, width, stamped, next(moments, None))

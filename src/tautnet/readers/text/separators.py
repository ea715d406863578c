"""Which character separates a text table's cells, and splitting single lines by it."""

import csv
import re
from collections.abc import Sequence

from tautnet.readers.cells import TEXT, VALUE, classify, quantity

SPACES = " "
# Where two read a line equally well, the earlier wins: a comma may be a decimal mark, a tab not.
SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", SPACES: "spaces"}
_VOTING_LINES = 30


def split(line: str, separator: str) -> list[str]:
    """One line's cells, unquoted and stripped."""
    line = line.rstrip("\r\n")
    if separator == SPACES:
        line = line.replace("\t", " ").strip(" ")
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return list(map(str.strip, cells))


def find_separator(lines: Sequence[str], decimal_comma: bool) -> str:
    """Let lines vote for the separator that leaves least of them unexplained as values."""
    filled = [line for line in lines if line.strip()]
    votes = dict.fromkeys(SEPARATORS, 0.0)
    for line in filled[:: -max(1, len(filled) // _VOTING_LINES)]:
        excluded = "," if decimal_comma and '"' not in line else ""
        readings = {s: _read(line, s) for s in SEPARATORS if s != excluded}
        best = min(readings, key=lambda separator: readings[separator][0])
        votes[best] += readings[best][1]
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    return max(",;\t|", key="".join(filled[-1:]).count)


def _read(line: str, separator: str) -> tuple[tuple[bool, int, bool], float]:
    """How badly a separator splits a line, and the weight of the line's vote."""
    cells = split(line, separator)
    kinds = [VALUE if quantity(cell) else classify(cell) for cell in cells]
    text = "".join(cell for cell, kind in zip(cells, kinds, strict=True) if kind == TEXT)
    cuts_prose = separator == SPACES and bool(re.search("[,;|]", text) or (text and "\t" in line))
    unexplained = len(re.sub(r'[\s,;|"]', "", text))
    # "gain: 2" says less about the table than a line that starts with a value.
    weight = kinds.count(VALUE) * (0.1 if kinds[:1] == [TEXT] else 1)
    return (cuts_prose, unexplained, len(cells) == 1), weight

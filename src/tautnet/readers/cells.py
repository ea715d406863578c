"""What a cell holds (a number, a time, text or nothing), and columns made from such cells."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tautnet.data.arguments import EXACT_FLOATS
from tautnet.data.table import Column
from tautnet.data.units import is_unit
from tautnet.readers.options import ReadOptions

VALUE, TEXT, EMPTY = "v", "t", "."

# The commonest spellings, which the fast parser is told of. The pattern has the rest.
USUAL_MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "null", "NULL", "#N/A", "?", "-")
_MISSING = re.compile(
    r"[-\u2013\u2014.?,;]*|[+-]?nan(\(ind\))?|nat|n[/.]?a\.?|<na>|null|none|missing|\\n|-?1\.#(ind|qnan)0*"
    r"|#(n/a|nv|div/0!|value!|num!|ref!|null!|name\?)",
    re.IGNORECASE,
)

_CLOCK = r"\d+:\d\d(?::\d\d)?(?:[.,:]\d+)?(?: ?[AaPp][Mm])?|\d\d?\.[0-5]\d\.[0-5]\d(?:[.,]\d+)?"
MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?"
    rf"|(?:[A-Z][a-z]{{2}},? )?(?:\d\d?[-/ ]{MONTH}[-/ ]\d\d(?:\d\d)?|{MONTH} \d\d?,? \d{{4}})"
    rf"|\d{{4}}[-/ ]{MONTH}[-/ ]\d\d?"
)
_YEARLESS = rf"\d\d?[-/]\d\d?|\d\d?\.\d\d?\.|{MONTH} +\d\d?|\d\d?[- ]{MONTH}"
ZONE = r" ?(?:Z|[+-]\d\d(?::?\d\d)?| [A-Z]{3,4})"
CLOCK, DATE = re.compile(_CLOCK), re.compile(_DATE)
YEARLESS = re.compile(rf"^({_YEARLESS}) +(?=\d\d?:)")
MOMENT = re.compile(
    rf"(?:(?:{_DATE})(?:[T_/:-]|,? +)|(?:{_YEARLESS}) +|-)?(?:{_CLOCK})(?:{ZONE})?"
    rf"|(?:{_DATE})(?:[T_ -]\d\d-\d\d-\d\d(?:\.\d+)?)?|\d{{8}}T\d{{6}}[.\d]*Z?"
)

_OTHER = {".": ",", ",": "."}
_SPACERS = "'\u2019\u00a0\u202f\u2009"  # these only ever group thousands
_PLAIN = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+[{mark}]?\d*|[{mark}]\d+)(?:[ed][+-]?\d+)?|inf(?:inity)?)", re.I
    )
    for mark in _OTHER
}
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(?:[{other}{_SPACERS}]\d{{3}})+(?:[{mark}]\d*)?")
    for mark, other in _OTHER.items()
}
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_QUANTITY = re.compile(r"([+-]?[\d.,]*\d(?:[eE][+-]?\d+)?) ?([^\d\s.,+-]\S*)")
_TRUTH = {"true": 1.0, "false": 0.0}
_SPELT = {*_TRUTH, "inf", "infinity"}
_CELLS_TO_JUDGE = 200


def _tidy(cell: str) -> str:
    return cell.strip().replace("\u2212", "-")


def _is_number(cell: str, mark: str) -> bool:
    return bool(_PLAIN[mark].fullmatch(cell) or _GROUPED[mark].fullmatch(cell))


def classify(cell: str, missing: Sequence[str] = ()) -> str:
    """VALUE for a number or a time, EMPTY for a missing value, and otherwise TEXT."""
    if _PLAIN["."].fullmatch(cell):
        return VALUE
    cell = _tidy(cell)
    if _is_number(cell, ".") or _is_number(cell, ",") or MOMENT.fullmatch(cell):
        return VALUE
    return EMPTY if cell in missing or _MISSING.fullmatch(cell) else TEXT


def quantity(cell: str) -> tuple[str, str] | None:
    """The number and the unit of a cell such as ``0.86V``."""
    match = _QUANTITY.fullmatch(cell)
    return (match[1], match[2]) if match and is_unit(match[2]) else None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of most cells that are numbers under one mark only, or None if there are none."""
    votes: Counter[str] = Counter()
    for cell in (_tidy(cell) for cell in cells if not cell[:1].isalpha()):
        fitting = [mark for mark in _OTHER if _is_number(cell, mark)]
        votes.update(fitting if len(fitting) == 1 else ())
    return max(votes, key=votes.__getitem__, default=None)


def stated_mark(options: ReadOptions) -> str | None:
    return {"point": ".", "comma": ",", None: None}[options.decimal]


def to_number(cell: str, mark: str) -> float:
    """A cell's value under a decimal mark, or NaN."""
    if not _is_number(cell, mark):
        return _TRUTH.get(cell.lower(), np.nan)
    digits = re.sub(f"[{_OTHER[mark]}{_SPACERS}]", "", cell)
    return float(digits.replace(mark, ".").lower().replace("d", "e"))


def is_times(cells: Any) -> bool:
    """Whether a series of text holds dates or clock times, judged by its start."""
    filled = [c.strip() for c in cells.dropna().iloc[:_CELLS_TO_JUDGE] if classify(c) != EMPTY]
    return 2 * sum(bool(MOMENT.fullmatch(cell)) for cell in filled) > len(filled)


def make_column(
    cells: Any, options: ReadOptions, mark: str | None = ".", grouped: bool = False
) -> Column:
    """An unnamed column from a pandas series of numbers, timestamps, durations or text.

    Args:
        cells: The series.
        options: The user's flags.
        mark: The decimal mark of the rest of the table, for a column that does not show its own.
        grouped: Whether the table's mark is so sure that the other can only group thousands.
    """
    markers = tuple(
        to_number(word, decimal_mark([word]) or mark or ".") for word in options.missing
    )
    cells = cells.reset_index(drop=True)
    if cells.dtype.kind not in "fiumM":
        cells = cells.astype("str").mask(cells.isna())
        if re.fullmatch(r"\d{16,19}", str(cells.iloc[0]) if len(cells) else ""):
            with suppress(ValueError, OverflowError):
                cells = cells.astype(np.int64)
    if cells.dtype.kind in "fiu":
        values = cells.to_numpy(np.float64, na_value=np.nan)
        rounded = cells.dtype.kind != "f" and np.any(np.abs(values[:1]) > EXACT_FLOATS)
        return Column("", "", "number", values, cells if rounded else None, markers)
    if cells.dtype.kind == "m":
        return Column("", "s", "number", (cells / pd.Timedelta(seconds=1)).to_numpy(np.float64))
    if cells.dtype.kind == "M" or is_times(cells):
        return Column("", "", "time", np.full(len(cells), np.nan), cells)
    return replace(_from_text(cells, options, mark, grouped), markers=markers)


def _from_text(cells: Any, options: ReadOptions, mark: str | None, grouped: bool) -> Column:
    codes, distinct = pd.factorize(cells.fillna(""))
    words = np.array([_tidy(word) for word in distinct.tolist()], object)
    # Labels may be many, and need no closer look.
    plain = np.array([not word[:1].isalpha() or word.lower() in _SPELT for word in words], bool)
    numbers, unit = _without_unit(words[plain].tolist())
    mark = stated_mark(options) or decimal_mark(numbers) or mark
    values = np.full(len(words), np.nan)
    values[plain] = [to_number(word, mark or ".") for word in numbers]
    doubtful, truths = np.zeros((2, len(words)), bool)
    truths[plain] = [word.lower() in _TRUTH for word in numbers]
    if not (options.decimal or grouped):
        doubtful[plain] = _doubtful(numbers, mark)
    empty = np.isnan(values)
    empty[empty] = [w in options.missing or bool(_MISSING.fullmatch(w)) for w in words[empty]]
    numeric = 2 * np.sum((~np.isnan(values) & ~truths)[codes]) >= np.sum(~empty[codes])
    if not numeric:  # among labels, "none" is one more label
        empty[empty] = [word.lower() != "none" or word in options.missing for word in words[empty]]
    values[doubtful] = np.nan
    written = None
    if unit or not numeric or np.any(np.isnan(values) & ~empty):
        written = pd.Series(words[codes], dtype=object).mask(empty[codes])
    ambiguous = doubtful[codes] if doubtful.any() else None
    if not numeric:
        return Column("", "", "text", values[codes], written, ambiguous=ambiguous)
    return Column("", unit, "number", values[codes], written, ambiguous=ambiguous)


def _without_unit(words: list[str]) -> tuple[list[str], str]:
    """Take off a unit that stands behind most words. A word with another unit stays no number."""
    first = [quantity(word) for word in words[:_CELLS_TO_JUDGE] if classify(word) != EMPTY]
    unit, count = next(iter(Counter(found[1] for found in first if found).most_common(1)), ("", 0))
    if 2 * count <= len(first):
        return words, ""
    return [word.removesuffix(unit).rstrip() for word in words], unit


def _doubtful(words: Sequence[str], mark: str | None) -> Any:
    """Which words are like 1,234, with neither a decimal nor a thousands mark established."""
    either = np.array([bool(_EITHER.fullmatch(word)) for word in words], bool)
    if mark is None:
        return either
    grouped = np.array(
        [_OTHER[mark] in w and bool(_GROUPED[mark].fullmatch(w)) for w in words], bool
    )
    return either & grouped & ~np.any(grouped & ~either)

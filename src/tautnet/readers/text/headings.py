"""Names, units and a stated step, from the lines above a text table's samples."""

import re
from collections.abc import Sequence

from tautnet.data.names import fold, is_time_name
from tautnet.data.units import bare_unit, is_description, is_unit
from tautnet.readers.cells import TEXT, VALUE, classify, decimal_mark, to_number
from tautnet.readers.text.pattern import COMMENT, Pattern, shape_of

STEP_NAMES = ("dt", "ts", "deltax", "sampleinterval", "samplinginterval", "xincrement")
_GLOSS_KEY = re.compile(r"(description|descriptor|comment|(data)?type|format):?")
_UNITS_KEY = re.compile(r"(?:(?P<time>horizontal|[xh]|time)|vertical|[yv])?units?(?:label)?:?")


def find_headings(
    lines: Sequence[str], rows: Sequence[Sequence[str]], pattern: Pattern
) -> dict[int, list[str]]:
    """The lines that may hold names or units. Below a sample, only lines of words may."""
    headings, below_sample = {}, False
    for k, line in enumerate(lines):
        if VALUE in pattern.usual and pattern.is_sample(rows[k]):
            below_sample = below_sample or pattern.is_typical(rows[k])
        elif any(rows[k]) and (not below_sample or pattern.is_words(rows[k])):
            headings[k] = pattern.heading(line)
    return headings


def find_header(
    headings: dict[int, list[str]], pattern: Pattern, lines: Sequence[str]
) -> int | None:
    """The nearest line that labels the core columns and is not a gloss on a line above it."""

    def is_unnamed(k: int, above: int) -> bool:
        """Whether a line leaves the timestamps without the name that the line above gives."""
        own, upper = (pattern.in_core(headings[j]) for j in (k, above))
        distinct = len(set(upper)) == len(upper) and pattern.is_words(headings[above])
        return pattern.dated == pattern.core[0] and not own[0] and distinct

    def glosses(k: int, above: int) -> bool:
        cells, upper = headings[k], headings[above]
        if any(map(is_time_name, cells)) and len(set(cells)) == len(cells):
            return False
        if _is_units(cells, pattern):
            return True
        if k - above == 1 and (_GLOSS_KEY.fullmatch(fold(cells[0])) or is_unnamed(k, above)):
            return True
        if has_readings(cells, pattern) and (pattern.is_words(upper) or len(cells) > 2):
            return True
        units = any(map(is_time_name, upper)) and any(map(is_unit, cells))
        under_units = not cells[0] and any(map(is_unit, upper))
        remark = COMMENT.match(lines[k]) and not COMMENT.match(lines[above])
        return k - above == 1 and pattern.is_words(upper) and bool(units or under_units or remark)

    found = [k for k, cells in headings.items() if _labels_core(cells, pattern)]
    nearest = found[-1:]
    while len(found) > 1 and glosses(found[-1], found[-2]):
        found.pop()
    if not found or (found[-1:] == nearest and _is_setting(headings[found[-1]], pattern)):
        return None
    # In a block of headings, the names are on the line that names the time.
    header = above = found[-1]
    while not _names_time(headings[header], pattern) and (above := above - 1) in headings:
        labels = pattern.in_core(headings[above])
        distinct = len(set(labels)) == len(labels) and pattern.is_words(headings[above])
        telling = len(labels) > 2 or pattern.dated is not None
        if above in found and distinct and telling and _names_time(headings[above], pattern):
            return above
    return header


def _names_time(cells: Sequence[str], pattern: Pattern) -> bool:
    return any(is_time_name(cell) or fold(cell) == "date" for cell in pattern.in_core(cells))


def find_other_names(
    headings: dict[int, list[str]], header: int | None, pattern: Pattern
) -> list[list[str]]:
    """The lines about the header that label the columns too, as tags and descriptions do."""
    top = header
    while top is not None and top - 1 in headings:
        top -= 1
    return [
        cells
        for k, cells in headings.items()
        if top is not None and top <= k != header and _labels_core(cells, pattern)
        if pattern.is_words(cells) and not _is_units(cells, pattern)
    ]


def _labels_core(cells: Sequence[str], pattern: Pattern) -> bool:
    if len(cells) <= pattern.core[-1] or (VALUE in pattern.usual and pattern.is_sample(cells)):
        return False
    labelled = [bool(label.strip("-=:")) for label in pattern.in_core(cells)]
    if pattern.core[0] == 0 and not cells[0]:  # a data frame's index is written without a name
        labelled.pop(0)
    return 2 * sum(labelled) > len(labelled)


def _is_setting(cells: Sequence[str], pattern: Pattern) -> bool:
    """Whether a line is a key and its value, such as "Gain,2", though not "time,1"."""
    key, *values = filter(None, cells)
    if len(values) != 1 or pattern.is_words(cells):
        return False
    return not (is_time_name(key) and values[0].isdigit())


def has_readings(cells: Sequence[str], pattern: Pattern) -> bool:
    """Whether only values follow a line's key or first core cell, and not channel numbers."""
    keyed = pattern.core[0] > 0 and pattern.usual[0] != TEXT
    rest = pattern.in_core(cells)[0 if keyed else 1 :]
    channels = all(map(str.isdigit, rest)) and len(set(rest)) == len(rest)
    return set(shape_of(rest, ())) == {VALUE} and not channels


def _is_units(cells: Sequence[str], pattern: Pattern) -> bool:
    """Whether a line says so, is mostly of units, or repeats one, as names would not."""
    filled = list(filter(None, pattern.in_core(cells)))
    units = [cell for cell in filled if is_unit(cell) and not is_description(cell)]
    mostly, repeats = 2 * len(units) > len(filled), len(set(units)) < len(units)
    return mostly or repeats or bool(_UNITS_KEY.fullmatch(fold(cells[0])))


def find_units(headings: dict[int, list[str]], header: int | None) -> list[str]:
    """Units from a line under the names, or from metadata such as "Vertical Units,V,V"."""
    units: dict[int, str] = {}
    below = [k for k in headings if header is not None and k > header]
    under = max(below, key=lambda k: _count_units(headings[k]), default=None)
    for k, cells in headings.items():
        key = _UNITS_KEY.fullmatch(fold(cells[0])) if cells and k != header else None
        if key and key["time"]:
            units[0] = "".join(cells[1:2])
        elif key:
            units |= dict(enumerate(cells[1:], start=1))
        elif k == under and _count_units(cells):
            units |= {j: cell for j, cell in enumerate(cells) if classify(cell) == TEXT}
    return [bare_unit(units.get(k, "")) for k in range(max(units, default=-1) + 1)]


def _count_units(cells: Sequence[str]) -> int:
    """How many cells are units, in a line that is not one of descriptions."""
    words = [cell for cell in cells if cell.strip("-")]
    described = sum(map(is_description, words))
    if 2 * described >= len(words) > 0:
        return 0
    return sum(is_unit(cell) and not is_description(cell) for cell in words)


def find_step(rows: Sequence[Sequence[str]]) -> tuple[str, float] | None:
    """A step stated as metadata, in a line such as "Delta_X,0.001,0.001"."""
    for key, *rest in filter(None, rows):
        if fold(key).rstrip(":") in STEP_NAMES and len(values := set(rest) - {""}) == 1:
            value = values.pop()
            if (mark := decimal_mark([value])) and (step := to_number(value, mark)) > 0:
                return key, step
    return None

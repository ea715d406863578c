"""Finding the block of samples among the first lines of a text table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tautnet.data.names import is_time_name
from tautnet.data.table import AmbiguityError
from tautnet.errors import InputError, warn
from tautnet.readers.cells import EMPTY, TEXT, VALUE, classify, quantity
from tautnet.readers.options import ReadOptions
from tautnet.readers.text.headings import (
    find_header,
    find_headings,
    find_other_names,
    find_step,
    find_units,
    has_readings,
)
from tautnet.readers.text.pattern import COMMENT, RUN, SUMMARY, Pattern, find_pattern, shape_of
from tautnet.readers.text.separators import split
from tautnet.readers.text.twincat import scope_heading


@dataclass(frozen=True)
class TextLayout:
    """Where a table's parts are. Lines count from 0."""

    pattern: Pattern
    start: int
    header: int | None
    names: list[str]
    units: list[str]
    other_names: list[list[str]]
    step: tuple[str, float] | None


def find_layout(lines: Sequence[str], separator: str, options: ReadOptions) -> TextLayout:
    """Lay out a table from its first lines. A header line that was given is the first of them."""
    rows = [split(line, separator) for line in lines]
    given = bool(options.header_line)
    pattern = find_pattern(rows[given:], separator, options.missing)
    # A table of words starts with its names, but not one of numbers that have units behind them.
    worded = VALUE not in pattern.usual and not all(map(quantity, next(filter(any, rows))))
    run = _first_run(rows, pattern, int(given or worded))
    if options.header_line is None and (scope := scope_heading(rows[:run], rows[run])):
        return TextLayout(pattern, run, None, *scope, [], None)
    headings = find_headings(lines[:run], rows, pattern)
    if options.header_line is None:
        header = find_header(headings, pattern, lines)
    else:
        header = 0 if given else None
    start = _find_start(rows, pattern, header, run)
    names = [] if header is None else pattern.heading(lines[header])
    names = [name if name.strip(",;") else "" for name in names]
    headings = {k: cells for k, cells in headings.items() if k < start}
    units, others = find_units(headings, header), find_other_names(headings, header, pattern)
    layout = TextLayout(pattern, start, header, names, units, others, find_step(rows[:run]))
    if header is None and options.header_line is None:
        _check_nameless(lines, layout, options)
    _warn_of_skipped(rows[:start], pattern, header, (options.header_line or 1) - 1)
    return layout


def _first_run(rows: Sequence[Sequence[str]], pattern: Pattern, first: int) -> int:
    """The first typical line that more samples follow."""
    filled = [k for k in range(first, len(rows)) if any(rows[k])]
    lone = None
    for position, k in enumerate(filled):
        if pattern.is_typical(rows[k]):
            if all(pattern.is_sample(rows[j]) for j in filled[position : position + RUN]):
                return k
            lone = k if lone is None else lone
    if lone is None:
        raise InputError("it holds no rows of samples")
    return lone


def _find_start(
    rows: Sequence[Sequence[str]], pattern: Pattern, header: int | None, run: int
) -> int:
    """The first sample. Those with gaps or a spoilt cell may come before the run."""

    def whole(cells: Sequence[str]) -> bool:
        return len(cells) > pattern.core[-1] and pattern.is_sample(cells)

    if header is None:
        return next(
            k for k in range(run + 1) if pattern.is_typical(rows[k]) or all(map(whole, rows[k:run]))
        )
    start = next(k for k in range(header + 1, run + 1) if pattern.is_sample(rows[k]))
    before = rows[start - 1]
    # Right under the names or units, a line of readings is a sample with a spoilt cell.
    spoilt = start - header in (2, 3) and pattern.usual[0] != EMPTY
    spoilt = spoilt and has_readings(before, pattern)
    if spoilt and not (SUMMARY.fullmatch(before[0]) or COMMENT.match(before[0])):
        return start - 1
    return start


def _warn_of_skipped(
    rows: Sequence[Sequence[str]], pattern: Pattern, header: int | None, offset: int
) -> None:
    """Tell of lines above the samples that may have been samples or names after all."""
    shapes = [shape_of(cells, ()).replace(EMPTY, "") for cells in rows]
    numeric = [k for k, shape in enumerate(shapes) if set(shape) == {VALUE} and k != header]
    if header is None:
        doubtful = [k for k in range(len(rows))[-1:] if len(shapes[k]) > 1]
    else:
        doubtful = [k for k in range(header + 1, len(rows)) if VALUE in pattern.kinds(rows[k])]
    if doubtful := doubtful or (numeric if len(numeric) >= RUN else []):
        line = pattern.separator.join(rows[doubtful[0]])
        warn(
            f"line {offset + doubtful[0] + 1} does not fit the samples, which start on line "
            f"{offset + len(rows) + 1}, and was skipped: {line[:60]!r}"
        )


def _check_nameless(lines: Sequence[str], layout: TextLayout, options: ReadOptions) -> None:
    """Stop or warn where a table without names can be read in a second way."""
    first, *others = filter(None, lines[layout.start :])
    title = lines[layout.start - 1].strip() if layout.start else ""
    pairs = all(re.fullmatch(r"\s*[+-]?\d+(,\d+)?\s*", line) for line in (first, *others))
    if title and pairs and layout.pattern.usual == 2 * VALUE and not options.decimal:
        raise AmbiguityError(
            f"{first!r} may be two whole numbers or one with a decimal comma. "
            "Give --decimal point or --decimal comma"
        )
    above = split(title, layout.pattern.separator)
    if len(above) > 1 and any(map(is_time_name, above)) and set(map(classify, above)) == {TEXT}:
        raise InputError(
            f"line {layout.start} has {len(above)} names, but the samples have "
            f"{layout.pattern.width} cells. If commas are both the separator and the decimal "
            "mark, save it with semicolons. To read it without names, give --header-line 0"
        )
    cells = list(filter(None, split(first, layout.pattern.separator)))
    if len(cells) > 1 and cells == [str(k) for k in range(len(cells))]:
        warn(f"{first[:60]!r} is read as a sample. If it holds the names, give --header-line")

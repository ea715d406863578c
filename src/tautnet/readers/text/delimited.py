"""Text tables: decode, find the block of samples, and let pandas parse it."""

import io
import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tautnet.data import limits
from tautnet.data.encodings import detected
from tautnet.data.table import Column, Table, named
from tautnet.errors import InputError, warn
from tautnet.readers.cells import (
    TEXT,
    USUAL_MISSING,
    VALUE,
    classify,
    decimal_mark,
    is_times,
    make_column,
    stated_mark,
)
from tautnet.readers.options import SEPARATOR_NAMES, ReadOptions
from tautnet.readers.text.labelled import is_labelled, read_labelled
from tautnet.readers.text.layout import TextLayout, find_layout
from tautnet.readers.text.pattern import Pattern
from tautnet.readers.text.separators import SEPARATORS, SPACES, find_separator, split

# The layout is judged from a file's head, which ends after so many lines that start with a
# number, or after so many bytes, though a wide table gets a few lines whatever their size.
_HEAD_SAMPLES, _HEAD_BYTES, _FEWEST_HEAD_LINES = 600, 200_000, 12
_LONGEST_FOOTER = 100
_ROWS_FOR_MARK = 100
_SCAN_BYTES = 1 << 17  # small enough to stay in the cache
# Older releases of pandas lose a number's last digit unless they are asked not to.
_EXACT = {"float_precision": "round_trip"} if pd.__version__.startswith(("2.", "3.0.")) else {}
_QUOTED = re.compile(r'(?<![^\n,;\t])"(?:[^"]|"")*+"(?![^\r\n,;\t])')


def read_text(path: Path, options: ReadOptions) -> Table:
    content, encoding = _decode(path, options.encoding)
    separator = SEPARATOR_NAMES.get(options.separator or "", options.separator)
    table = parse_table(content, options, separator)
    return replace(table, how={"format": "text", "encoding": encoding, **table.how})


def _decode(path: Path, encoding: str | None) -> tuple[bytes, str]:
    """The file as UTF-8 with a line feed at each line end, and the encoding that it had."""
    content = path.read_bytes()
    if encoding:
        try:
            content = content.decode(encoding).removeprefix("\ufeff").encode()
        except (LookupError, UnicodeError) as error:
            raise InputError(f"--encoding {encoding} does not fit: {error}") from None
    else:
        if (match := detected(content)) is None:
            raise InputError(
                "it is not text in UTF-8, UTF-16 or Windows-1252. For another, give --encoding"
            )
        encoding = match.encoding.replace("_", "-")
        content = str(match).encode() if encoding != "utf-8" or match.bom else content
    if b"\r" in content and not _count(content, b"\r", [b"\n\n"])[1]:
        content = re.sub(rb"\r(?!\r?\n)", b"\n", content)
    if b"\0" in content:
        # Stray NULs go, but a block that a crash zeroed must not join two numbers into one.
        content = re.sub(rb"(?<=[\d.])\0{2,}+(?=[\d.])", b"<NUL>", content).replace(b"\0", b"")
    return content.removesuffix(b"\x1a"), encoding


def parse_table(
    content: bytes, options: ReadOptions, separator: str | None, stored: bool = False
) -> Table:
    """Read a table from UTF-8 text. ``stored`` says that its numbers were a workbook's."""
    lines, offsets = _head(content, options)
    if not separator and options.header_line is None and is_labelled(lines):
        return read_labelled(content, lines, options)
    separator = separator or find_separator(lines, options.decimal == "comma")
    limits.check(limits.COLUMNS, max(len(split(line, separator)) for line in lines), "it")
    layout = find_layout(lines, separator, options)
    samples = [split(line, separator) for line in lines[layout.start :]]
    width = max(len(layout.names), *map(len, samples))
    body, blank_rows = _body(content, offsets[layout.start], width, layout.pattern)
    columns, mark = _columns(body, width, samples, layout, options, stored)
    labels = layout.names + [""] * (len(columns) - len(layout.names))
    units = layout.units + [""] * len(columns)
    kept = {
        k: replace(column, unit=column.unit or units[k])
        for k, column in enumerate(columns)
        if labels[k] or not column.empty().all()
    }
    for cells in layout.other_names:
        others = named(kept, cells + [""] * len(columns))
        kept = {
            k: replace(column, aliases=(*column.aliases, other.name))
            for (k, column), other in zip(kept.items(), others, strict=True)
        }
    first_line = content.count(b"\n", 0, offsets[0]) + 1
    how = {
        "separator": SEPARATORS.get(separator, separator),
        "decimal": "comma" if mark == "," else "point",
        "header_line": None if layout.header is None else first_line + layout.header,
        "first_data_line": content.count(b"\n", 0, offsets[layout.start]) + 1,
    }
    return Table("", named(kept, labels), how, layout.step, blank_rows)


def _head(content: bytes, options: ReadOptions) -> tuple[list[str], list[int]]:
    """The first lines, from the header if it was given, and the byte at which each starts."""
    stream = io.BytesIO(content)
    first = sum(map(len, islice(stream, max((options.header_line or 0) - 1, 0))))
    numeric = 0
    for count, line in enumerate(stream):
        limits.check(limits.LINE_BYTES, len(line), f"line {count + 1}")
        numeric += line.lstrip(b' \t"+-')[:1].isdigit()
        long = count >= _FEWEST_HEAD_LINES and stream.tell() - first > _HEAD_BYTES
        if long or numeric == _HEAD_SAMPLES:
            break
    # A line break inside quotes becomes a space, which keeps every offset.
    head = _QUOTED.sub(
        lambda cell: re.sub("[\r\n]", " ", cell[0]), content[first : stream.tell()].decode()
    )
    lines = head.split("\n")
    sizes = [len(line.encode()) + 1 for line in lines]
    return [line.rstrip("\r") for line in lines], np.cumsum([first, *sizes]).tolist()


def _body(content: bytes, start: int, width: int, pattern: Pattern) -> tuple[io.BytesIO, int]:
    """A stream of the samples without footer, comments or blank rows, and how many were blank."""
    end = _end_of_samples(content, start, pattern)
    breaks, all_numeric = _count(memoryview(content)[start:end], b"\n", [b"09", b"--"])
    limits.check(limits.SAMPLES, breaks + 1, "it")
    limits.check(limits.CELLS, (breaks + 1) * width, "it")
    if content[end:].strip():
        content = content[:end]
    # Labels may start with # too, and so do a spreadsheet's errors.
    comment = rb"[#%] " if pattern.usual[0] == TEXT else rb"#(?![A-Z/0]+[!?]|N/A|NV)|%|//"
    blank = rb'[ \t\r,;|"]*' if len(pattern.usual) > 1 else rb"[ \t\r,;|]*"
    skipped = re.compile(rb"\n(?![-\d])(?:(%b)(?=\n)|[ \t]*(?:%b).*)" % (blank, comment))
    matches = () if all_numeric else skipped.finditer(content, start, end)
    found = [match[1] is not None for match in matches]
    if found:
        content, start = skipped.sub(b"", content[start:end]), 0
    stream = io.BytesIO(content)
    stream.seek(start)
    return stream, sum(found)


def _count(
    content: bytes | memoryview, byte: bytes, usual_next: Sequence[bytes]
) -> tuple[int, bool]:
    """How often a byte occurs, and whether the next is always in one of some (low, high) ranges.

    This spares most files a regular expression, which takes a third as long as parsing them.
    """
    codes = np.frombuffer(content, np.uint8)
    count, usual = 0, True
    for offset in range(0, len(codes), _SCAN_BYTES):
        block = codes[offset : offset + _SCAN_BYTES + 1]
        found = block[:-1] == ord(byte)
        count += int(np.count_nonzero(found))
        for low, high in usual_next:
            found &= block[1:] - low > high - low  # unsigned, so a lower byte wraps round
        usual = usual and not found.any()
    return count, usual


def _end_of_samples(content: bytes, start: int, pattern: Pattern) -> int:
    end = len(content)
    footer: list[str] = []
    while (line_start := content.rfind(b"\n", start, end) + 1) and len(footer) < _LONGEST_FOOTER:
        line = content[line_start:end].decode().rstrip("\r")
        if line.strip(" \t,;|") and not (line == '""' and len(pattern.usual) == 1):
            cut_short = end == len(content) and _is_cut_short(content, line_start, pattern)
            if not cut_short and not pattern.is_footer(line):
                break
            footer += [line] if line.strip(' \t,;|"') else []
        end = line_start - 1
    if footer:
        warn(f"{len(footer)} line(s) after the last whole sample were skipped: {footer[-1][:60]!r}")
    return end


def _is_cut_short(content: bytes, start: int, pattern: Pattern) -> bool:
    """Whether an unfinished last line is narrower than the one before, as when a logger stops."""
    before = content[content.rfind(b"\n", 0, start - 1) + 1 : start - 1]
    widths = [len(split(line.decode(), pattern.separator)) for line in (content[start:], before)]
    return widths[0] < min(widths[1], pattern.core[-1] + 1)


def _columns(
    body: io.BytesIO,
    width: int,
    samples: list[list[str]],
    layout: TextLayout,
    options: ReadOptions,
    stored: bool,
) -> tuple[list[Column], str | None]:
    """Parse the samples, and return their columns and decimal mark."""
    separator = layout.pattern.separator
    mark = stated_mark(options) or decimal_mark(chain(*samples[:_ROWS_FOR_MARK]))
    # With semicolons, a point that only ever has three digits behind it may group thousands.
    doubtful = mark is None and separator == ";" and b"." in body.getvalue()
    frame = _parse(body, width, separator, mark, as_text=doubtful)
    frame = _without_remarks(frame, layout)
    _check_widths(frame, layout, body)
    text = frame.select_dtypes(exclude="number")
    mark = mark or decimal_mark(
        cell for k in text if not is_times(text[k]) for cell in text[k].dropna().unique().tolist()
    )
    # Among semicolons, as in a workbook, columns with either decimal mark stand side by side.
    grouped = mark is not None and separator != ";" and not stored
    mark = mark or (None if doubtful else ".")
    return [make_column(frame[k], options, mark, grouped) for k in frame], mark


def _parse(body: io.BytesIO, width: int, separator: str, mark: str | None, as_text: bool) -> Any:
    """A data frame in which each column is all numbers, or else all text as written."""
    start = body.tell()
    spaced = b" " in body.getvalue()  # skipping spaces slows the parser even where there are none

    def parse(**settings: Any) -> Any:
        body.seek(start)
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                body,
                sep=r"\s+" if separator == SPACES else separator,
                names=range(width),
                decimal=mark or ".",
                skipinitialspace=spaced,
                keep_default_na=False,
                na_values=USUAL_MISSING,
                **_EXACT,
                **settings,
            )
        body.seek(start)
        return frame

    try:
        frame = parse(dtype=str if as_text else None)
    except pd.errors.ParserError as error:
        body.seek(start)
        widest = max(len(split(line.decode(), separator)) for line in body)
        if widest <= width:
            raise InputError("a quotation mark among the samples is never closed") from error
        limits.check(limits.COLUMNS, widest, "it")
        body.seek(start)
        return _parse(body, widest, separator, mark, as_text)
    if mixed := [k for k in frame if not _is_numbers(frame[k]) and not _is_text(frame[k])]:
        frame = parse(dtype=dict.fromkeys(mixed, str))
    return frame


def _is_numbers(cells: Any) -> bool:
    return cells.dtype.kind in "fiu"


def _is_text(cells: Any) -> bool:
    return bool(pd.api.types.infer_dtype(cells) == "string")


def _without_remarks(frame: Any, layout: TextLayout) -> Any:
    """Drop repeats of the header and lone remarks, which loggers write when they restart."""
    core = layout.pattern.core
    if len(core) < 2 or (_is_numbers(frame[0]) and _is_numbers(frame[core[0]])):
        return frame
    last = frame[core[-1]]
    headings = [layout.pattern.in_core(cells) for cells in (layout.names, layout.units)]
    suspects = last.isna()
    if not _is_numbers(last):
        suspects |= last.isin([cells[-1] for cells in headings])
    remarks = {}
    for row, *cells in frame[suspects].itertuples():
        cells = [str(cell).strip() if cell == cell else "" for cell in cells]
        lone = layout.pattern.usual[0] != TEXT and not any(cells[1:])
        repeated = layout.pattern.in_core(cells) in headings
        if any(cells) and (lone or repeated) and not layout.pattern.is_sample(cells):
            remarks[row] = next(filter(None, cells))
    if remarks:
        warn(
            f"{len(remarks)} line(s) of text among the samples were skipped, "
            f"the first starting {next(iter(remarks.values()))[:60]!r}"
        )
    return frame.drop(index=list(remarks)).reset_index(drop=True) if remarks else frame


def _check_widths(frame: Any, layout: TextLayout, body: io.BytesIO) -> None:
    """Refuse rows whose cells have slid sideways, since they would be read as other signals."""
    pattern = layout.pattern
    width = pattern.width
    if layout.names:
        width = max([len(pattern.usual), *(k + 1 for k, name in enumerate(layout.names) if name)])
    if width in frame:
        extra = frame[width].dropna().astype(str)
        for row, cell in extra.head(_HEAD_SAMPLES).items():
            if classify(cell) == VALUE or (classify(cell) == TEXT and pattern.usual[-1] == TEXT):
                raise InputError(
                    f"data row {row + 1} has more than the {width} cells of the others. Look "
                    f"before {cell[:60]!r} for a stray separator or a lost line end"
                )
    if pattern.separator == SPACES and frame[pattern.width - 1].hasnans:
        for line in body:
            cells = split(line.decode(), SPACES)
            if len(cells) < pattern.width and pattern.is_sample(cells):
                raise InputError(
                    f"the line {line.decode().strip()[:60]!r} has too few cells, and spaces do "
                    "not show which is absent. Write NaN in the gap"
                )

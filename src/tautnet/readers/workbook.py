"""Excel workbooks.

A sheet has titles, rows of units, totals and numbers kept as text, just as a text file has. So it
is written out, with every digit, for the one reader that finds the table among those.
"""

import csv
import datetime
import io
import re
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from tautnet.data import limits
from tautnet.data.names import fold, listed
from tautnet.data.sampling import ROUNDING
from tautnet.data.table import Table
from tautnet.errors import InputError, warn
from tautnet.readers.cells import VALUE, classify
from tautnet.readers.options import ReadOptions
from tautnet.readers.text.delimited import parse_table

# A sheet with less than this share of the fullest sheet's values is taken for notes.
_NOTES_SHARE = 0.25
_ROWS_TO_JUDGE = 200
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')
_MOMENTS = (datetime.date, datetime.time, datetime.timedelta)
_EPOCH = datetime.datetime(1899, 12, 31)
_FINE_STEP = 0.001 / ROUNDING  # below it, rounding to a millisecond makes even samples uneven
_CHUNK_BYTES, _LONGEST_TAG = 1 << 22, 200


def read_workbook(path: Path, options: ReadOptions) -> Table:
    with path.open("rb") as file:
        form = "xlsx" if file.read(2) == b"PK" else "xls"
    if form == "xlsx":  # the old format's largest sheet is within the limit
        _check_extent(path)
    with path.open("rb") as file:  # given a path, the library would trust its extension
        book = CalamineWorkbook.from_filelike(file)
    name = _named_sheet(book, options.sheet) if options.sheet else _first_table(book)
    cells = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
    rows = zip(*map(_with_durations, zip(*cells, strict=True)), strict=True)
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(map(_text, r) for r in rows)
    table = parse_table(text.getvalue().encode(), options, "\t", stored=True)
    lines = {key: value for key, value in table.how.items() if key.endswith("_line")}
    return replace(table, how={"format": form, "sheet": name, **lines})


def _check_extent(path: Path) -> None:
    """Refuse a sheet with one far-off cell: the library would allocate the whole rectangle."""
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            letters, rows, tail = {b"A"}, 0, b""
            with archive.open(name) as member:
                while chunk := member.read(_CHUNK_BYTES):
                    cells = _FILLED_CELL.findall(tail + chunk)
                    letters.update(column for column, _ in cells)
                    rows = max([rows, *(int(row) for _, row in cells)])
                    tail = chunk[-_LONGEST_TAG:]
            last = max(letters, key=lambda column: (len(column), column))
            columns = sum((letter - 64) * 26**k for k, letter in enumerate(reversed(last)))
            limits.check(limits.SHEET_CELLS, rows * columns, f"a sheet up to {last.decode()}{rows}")


def _named_sheet(book: Any, wanted: str) -> str:
    names: list[str] = book.sheet_names
    for name in names:
        if fold(name) == fold(wanted) and (name == wanted or wanted not in names):
            return name
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise InputError(f"it has no sheet {wanted!r}. Sheets: {listed(names)}")


def _first_table(book: Any) -> str:
    values = {}
    for sheet in book.sheets_metadata:
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible:
            rows = book.get_sheet_by_name(sheet.name).to_python(nrows=_ROWS_TO_JUDGE)
            values[sheet.name] = sum(classify(_text(cell)) == VALUE for row in rows for cell in row)
    least = _NOTES_SHARE * max(values.values())
    first, *others = (str(name) for name, count in values.items() if count >= least)
    if others and least:
        warn(f"the sheet {first!r} is read. For {listed(others)}, give --sheet")
    return first


def _with_durations(cells: Sequence[Any]) -> Sequence[Any]:
    """A column, in which elapsed times past 24 hours are no longer dates in the year 1900."""
    moments = [cell for cell in cells if isinstance(cell, _MOMENTS)]
    steps = np.diff([_since_epoch(cell).total_seconds() for cell in moments]).round(4)
    if len(steps) and np.any(steps % 1) and np.median(steps) < _FINE_STEP and np.ptp(steps):
        warn(
            "time cells are read to the nearest millisecond, which is coarse for these. Format "
            "them as numbers and give --time-unit d, or give --dt"
        )
    if {cell.year for cell in moments if isinstance(cell, datetime.date)} != {1900}:
        return cells
    return [_since_epoch(cell) if isinstance(cell, _MOMENTS) else cell for cell in cells]


def _since_epoch(cell: Any) -> Any:
    """The duration that a cell stores. Excel's calendar has a 29 February 1900."""
    if isinstance(cell, datetime.timedelta):
        return cell
    if isinstance(cell, datetime.time):
        cell = datetime.datetime.combine(_EPOCH, cell)
    elif not isinstance(cell, datetime.datetime):
        cell = datetime.datetime.combine(cell, datetime.time())
    return cell - _EPOCH + datetime.timedelta(days=cell >= datetime.datetime(1900, 3, 1))


def _text(cell: Any) -> str:
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(abs(cell).total_seconds(), 60)
        return "-" * (cell.days < 0) + f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    if isinstance(cell, float):
        # A stored number is never in doubt, so 1.234 gets a fourth decimal.
        return re.sub(r"\.\d{3}$", r"\g<0>0", repr(cell).removesuffix(".0"))
    return " ".join(str(cell).splitlines())

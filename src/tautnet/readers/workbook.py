"""Excel workbooks. A sheet is written out as text, so that one reader finds every table."""

import csv
import datetime
import io
import re
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from tautnet.data import limits
from tautnet.data.names import fold, listed
from tautnet.data.table import Table
from tautnet.errors import InputError, warn
from tautnet.readers.cells import VALUE, classify
from tautnet.readers.options import ReadOptions
from tautnet.readers.text.delimited import parse_table

# A sheet with less than this share of the fullest sheet's values is taken for notes.
_NOTES_SHARE = 0.25
_ROWS_TO_JUDGE = 200
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')
_CHUNK_BYTES, _LONGEST_TAG = 1 << 22, 200


def read_workbook(path: Path, options: ReadOptions) -> Table:
    _check_extent(path)
    with path.open("rb") as file:  # given a path, the library would trust its extension
        book = CalamineWorkbook.from_filelike(file)
    name = _named_sheet(book, options.sheet) if options.sheet else _first_table(book)
    rows = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(map(_text, r) for r in rows)
    table = parse_table(text.getvalue().encode(), options, "\t")
    lines = {key: value for key, value in table.how.items() if key.endswith("_line")}
    return replace(table, how={"format": "xlsx", "sheet": name, **lines})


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


def _text(cell: Any) -> str:
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    if isinstance(cell, float):
        # A stored number is never in doubt, so 1.234 gets a fourth decimal.
        return re.sub(r"\.\d{3}$", r"\g<0>0", repr(cell).removesuffix(".0"))
    return " ".join(str(cell).splitlines())

"""What a user may say about a file. The command line imports this, so it imports no numerics."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from tautnet.errors import InputError


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a file, where the file itself does not say.

    Parameters
    ----------
    time
        The time column, or DATE,CLOCK. By default a column called t or time.
    dt
        Seconds between rows, in place of a time column.
    time_unit
        The unit of a time column of numbers, such as ms or h.
    time_zone
        The zone of local timestamps that cross a clock change, such as Europe/Berlin.
    date_order
        Whether 01/02/2024 has the day or the month first.
    decimal
        The decimal mark, which settles what 1,234 means.
    missing
        A number or word that stands for a missing value. May be repeated.
    sheet
        The name of the workbook's sheet. By default the first that holds a table.
    header_line
        The line that holds the column names, counted from 1, or 0 if there is none.
    """

    time: str | None = None
    dt: float | None = None
    time_unit: str | None = None
    time_zone: str | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal["point", "comma"] | None = None
    missing: Sequence[str] = ()
    sheet: str | None = None
    header_line: int | None = None

    def check(self) -> None:
        """Refuse options that contradict each other or mean nothing."""
        if self.time and self.dt is not None:
            raise InputError("give --time or --dt, not both")
        if self.time_unit and self.dt is not None:
            raise InputError("--dt is in seconds; --time-unit is for a time column")
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise InputError(f"--date-order is dmy, mdy or ymd, not {self.date_order!r}")
        if self.decimal not in (None, "point", "comma"):
            raise InputError(f"--decimal is point or comma, not {self.decimal!r}")
        if (self.header_line or 0) < 0:
            raise InputError("--header-line counts from 1, or is 0 for a table without names")


AS_FOUND = ReadOptions()

"""What a user may say about a file. The command line imports this, so it imports no numerics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from tautnet.errors import InputError, require_count

SEPARATOR_NAMES = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ",", "spaces": " "}
SEPARATOR_NAMES |= {"\\t": "\t", "space": " "}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a file, where the file itself does not say.

    Attributes:
        time: The time column, or DATE,CLOCK. By default a column called t or time.
        dt: Seconds between rows, in place of a time column.
        time_unit: The unit of a time column of numbers, such as ms or h.
        time_zone: The zone of local timestamps that cross a clock change, such as Europe/Berlin.
        date_order: Whether 01/02/2024 has the day or the month first.
        decimal: The decimal mark, which settles what 1,234 means.
        separator: The character between cells, or tab or spaces.
        encoding: The text's encoding, such as cp1251 or shift-jis.
        missing: A number or word that stands for a missing value. May be repeated.
        sheet: The workbook's sheet, or the file in a zip archive. By default the first sheet
            that holds a table.
        header_line: The line that holds the column names, counted from 1, or 0 if there is none.
        run: Which of a file's several runs to read, counted from 1.
        where: Keep only the rows that pass this pandas query, such as "pump == 1". Each
            unbroken stretch of them is a record.
        hold_inputs: An input that is logged only when it changes, so that its empty cells are
            no gaps. May be repeated.
        drop_repeats: An output from a slow sensor, whose repeats of the last value are no
            measurements. May be repeated.
        unwrap: NAME,PERIOD for an angle that wraps round, such as yaw,360 or yaw,2pi. May be
            repeated.
    """

    time: str | None = None
    dt: float | None = None
    time_unit: str | None = None
    time_zone: str | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal["point", "comma"] | None = None
    separator: str | None = None
    encoding: str | None = None
    missing: Sequence[str] = ()
    sheet: str | None = None
    header_line: int | None = None
    run: int | None = None
    where: str | None = None
    hold_inputs: Sequence[str] = ()
    drop_repeats: Sequence[str] = ()
    unwrap: Sequence[str] = ()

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
        if self.separator not in (None, *SEPARATOR_NAMES) and len(self.separator or "") != 1:
            raise InputError(f"--separator is one character, tab or spaces, not {self.separator!r}")
        if not isinstance(self.where, str | None):
            raise InputError(f"--where is a query as text, not {type(self.where).__name__}")
        if self.run is not None:
            require_count("--run", self.run, 1)

    def flags(self) -> dict[str, Any]:
        """The options that were given, as JSON for a model to remember. No choice of rows is."""
        return {
            name: list(value) if isinstance(value, list | tuple) else value
            for name, value in vars(self).items()
            if value not in (None, (), []) and name not in ("run", "where")
        }

    def over(self, remembered: Mapping[str, Any]) -> "ReadOptions":
        """These options, with a model's remembered flags where none was given."""
        overridden = set(self.flags())
        if self.dt is not None:
            overridden |= {"time", "time_unit"}
        if self.time or self.time_unit:
            overridden.add("dt")
        kept = remembered.keys() & vars(self).keys() - overridden - {"where"}
        return replace(self, **{name: remembered[name] for name in kept})


AS_FOUND = ReadOptions()


class Experiments(NamedTuple):
    """What a user's equations say of a file. They take its repeated times for replicates.

    Attributes:
        by: The column whose values split the rows into records, if any.
        sparse: The positions of the inputs that may have empty cells.
        required: Whether the file must have that column.
    """

    by: str
    sparse: tuple[int, ...]
    required: bool = True

"""``tautnet inspect``: how a file is read, and what each of its columns holds."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from tautnet.cli.console import print_json, print_table
from tautnet.cli.options import AS_FOUND, Reading, split_names
from tautnet.errors import warn


def inspect(
    file: Path, /, *, outputs: str | None = None, reading: Reading = AS_FOUND, json: bool = False
) -> None:
    """Show how a file is read, and each column's unit, range and missing count.

    Args:
        file: A file of samples: text, a workbook, a MATLAB file and so on.
        outputs: The columns to model, separated by commas. Also find the unusable rows and the
            likely inputs, and suggest a fit command.
        json: Print JSON.
    """
    from tautnet.readers.sources import open_table
    from tautnet.readers.summary import all_signals, summarize

    table, names = open_table(file, reading), split_names(outputs)
    summary = summarize(table, reading)
    if not names:
        (print_json if json else _print)(summary)
        return
    from tautnet.cli.screening import command, print_screening
    from tautnet.logs.screening import screen

    runs = all_signals(table, summary, names, reading)
    if not runs[0].timed:
        warn(f"{file} has no time column. In the command, give --dt the seconds between its rows")
        reading = replace(reading, dt=1)
    found = screen(runs, len(names))
    suggested = command(file, names, found, reading)
    if json:
        lists = {key: value for key, value in asdict(found).items() if key != "conditions"}
        print_json(summary | lists | {"command": suggested})
    else:
        _print(summary)
        print_screening(found, suggested)


def _print(summary: dict[str, Any]) -> None:
    print(f"{summary['rows']} rows, {len(summary['columns'])} columns")
    for key, value in summary["read_as"].items():
        shown = ", ".join(value) if isinstance(value, list) else value
        print(f"{key.replace('_', ' ')}: {shown or 'none'}")
    if time := summary["time"]:
        unit = time["unit"] or "(unit unknown)"
        print(f"time: {time['name']}, step {time['step']:.6g} {unit}, span {time['span']:.6g}")
    else:
        print("time: none found")
    print()
    fields = ("name", "unit", "kind", "missing", "min", "max", "mean")
    rows = [["" if c[field] is None else c[field] for field in fields] for c in summary["columns"]]
    print_table(fields, rows)

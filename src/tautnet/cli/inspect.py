"""``tautnet inspect``: how a file is read, and what each of its columns holds."""

from pathlib import Path

from tautnet.cli.console import print_json, print_table
from tautnet.cli.options import AS_FOUND, Reading


def inspect(file: Path, /, *, reading: Reading = AS_FOUND, json: bool = False) -> None:
    """Show how a file is read, and each column's unit, range and missing count.

    Args:
        file: A file of samples: text, a workbook, a MATLAB file and so on.
        json: Print JSON.
    """
    from tautnet.readers.summary import summarize

    summary = summarize(file, reading)
    if json:
        print_json(summary)
        return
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

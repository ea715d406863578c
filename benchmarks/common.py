"""What the benchmarks share. Run each from the project's root: python -m benchmarks.NAME"""

import os
import subprocess
import sys
from itertools import chain
from pathlib import Path

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "benchmarks" / "results"


def data_folder():
    """The folder of public data sets. Without it, the benchmark is skipped."""
    folder = Path(os.environ.get("TAUTNET_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        print(f"skipped: no public data at {folder}; set TAUTNET_DATA")
        sys.exit(0)
    return folder


def print_table(header, rows):
    """Print a Markdown table, with floats to three digits, each row as it comes."""
    for line in chain([header, ["---"] * len(header)], rows):
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in line)
        print("| " + " | ".join(cells) + " |", flush=True)


def checkout(commit):
    """The folder that holds that commit's package."""
    folder = RESULTS / commit
    if not folder.exists():
        folder.mkdir(parents=True)
        archive = subprocess.run(["git", "archive", commit, "src"], capture_output=True, check=True)
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder / "src"


def python(source, *arguments, **variables):
    variables |= {"PYTHONPATH": str(source), "TAUTNET_DATA": str(data_folder())}
    command = [sys.executable, "-m", *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, check=True)
    return done.stdout

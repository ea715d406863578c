"""Time and memory of ``read_record`` beside a plain ``pandas.read_csv`` of the same file.

    python -m benchmarks.reading [--quick]

Each reading runs in a fresh process, after its imports, and is timed by CPU time.
"""

import argparse
import multiprocessing
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv

from benchmarks.common import print_table
from tautnet import read_record

REPEATS = 3


def peak_megabytes():
    """This process's peak resident memory. getrusage would count the parent's too."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1000


def measure(reader, path, settings):
    before, start = peak_megabytes(), time.process_time()
    if reader == "tautnet":
        rows = len(read_record(path, ["u"], ["y"]))
    elif settings.pop("long", False):
        frame = pd.read_csv(path)
        rows = len(frame.pivot(index="t", columns="series", values="value"))
    else:
        rows = len(pd.read_csv(path, **settings))
    return time.process_time() - start, peak_megabytes() - before, rows


def compare(form, rows, path, **settings):
    """A row of the table. pandas is told the file's form; tautnet has to find it."""
    runs = {"tautnet": [], "pandas": []}
    for _ in range(REPEATS):
        for reader, results in runs.items():
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                results.append(pool.apply(measure, (reader, path, settings)))
    ours, theirs = (np.min(results, axis=0).tolist() for results in runs.values())
    if ours[2] != rows:
        raise SystemExit(f"{form}: read {ours[2]} of {rows} rows")
    sizes = (round(path.stat().st_size / 1e6), round(ours[1]), round(theirs[1]))
    return (form, f"{rows:,}", ours[0], theirs[0], ours[0] / theirs[0], *sizes)


def signals(rows):
    u, y = np.random.default_rng(0).normal(size=(2, rows))
    return pd.DataFrame({"t": np.arange(rows) / 1000, "u": u, "y": y})


def cases(path, rows):
    for count in (rows, rows * 10):
        pyarrow.csv.write_csv(pyarrow.table(signals(count)), path)
        yield compare("17 digits", count, path)
    frame = signals(rows).round(4)
    frame.to_csv(path, index=False)
    yield compare("4 decimals", rows, path)
    frame.to_csv(path, index=False, sep=";", decimal=",", lineterminator="\r\n")
    yield compare("Semicolons, decimal commas, CRLF", rows, path, sep=";", decimal=",")
    for count in (rows // 10, rows):
        frame[:count].melt("t", var_name="series").to_csv(path, index=False)
        yield compare("Long, two series; pandas pivots", count, path, long=True)
    frame["t"] = pd.date_range("2024-01-01", periods=rows, freq="s")
    frame.to_csv(path, index=False)
    yield compare("ISO timestamps, parsed by both", rows, path, parse_dates=["t"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tenth of the rows")
    rows = 100_000 if parser.parse_args().quick else 1_000_000
    header = ("Form", "Rows", "tautnet, s", "pandas, s", "Ratio")
    with tempfile.TemporaryDirectory() as folder:
        table = list(cases(Path(folder) / "record.csv", rows))
    print_table((*header, "File, MB", "tautnet, MB", "pandas, MB"), table)


if __name__ == "__main__":
    main()

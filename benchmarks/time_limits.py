"""Whether a time limit holds on inputs that are long, wide, many and near the size cap.

python -m benchmarks.time_limits [fit] [train] [oscillator] [--case WORD]

Each run has its own process and a cap on its memory. A small run of the same command comes first in
that process, so that importing and compiling are not timed. The time that reading the files
takes is measured apart, and taken off.
"""

import argparse
import contextlib
import io
import multiprocessing
import resource
import sys
import tempfile
import time

import numpy as np
from scipy.signal import lfilter

from benchmarks.common import print_table
from tautnet.cli.main import main as tautnet
from tautnet.readers.reading import read_table

LIMIT = 3.0
ALLOWED = 1.5 * LIMIT + 1
AT_ONCE = 2.0  # seconds within which a refusal must come
MEMORY_CAP = 4_000_000_000  # of address space, half of which the libraries reserve
PATIENCE = 180  # seconds for a whole process, compiling included


def named(stem, columns):
    return {f"{stem}{k}": column for k, column in enumerate(columns)}


def records(samples=300, inputs=1, count=1):
    rng, files = np.random.default_rng(0), [f"{number}.npz" for number in range(count)]
    for file in files:
        u = named("u", rng.normal(size=(inputs, samples)))
        y = np.tanh(lfilter([0, 0.3], [1, -1.4, 0.6], u["u0"])) + 0.01 * rng.normal(size=samples)
        np.savez(file, t=np.arange(samples) * 0.1, y=y, **u)
    return [*files, "--inputs", ",".join(u), "--outputs", "y"]


def table(rows=500, inputs=8, targets=1):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(inputs, rows))
    phases = np.arange(targets)[:, None]
    y = named("y", np.sin(x[0] + phases) * x[1] + 0.05 * rng.normal(size=(targets, rows)))
    np.savez("table.npz", **named("x", x), **y)
    return ["table.npz", "--target", ",".join(y)]


def cycle(samples=100, outputs=2):
    angle = 2 * np.pi * np.arange(samples) / samples
    y = named("y", (np.tanh(2 * np.sin((1 + k % 3) * angle + k)) for k in range(outputs)))
    np.savez("cycle.npz", t=angle, **y)
    return ["cycle.npz", "--outputs", ",".join(y), "--period", str(2 * np.pi)]


# For each command: what writes its input, and each case's input and flags.
JOBS = {
    "fit": (
        records,
        {
            "long: 1,000,000 samples": ({"samples": 10**6}, ""),
            "wide: 200 inputs": ({"samples": 2000, "inputs": 200}, ""),
            "many: 1,000 records": ({"samples": 100, "count": 1000}, ""),
            "cap: 200 states": ({"samples": 2000}, "--states 200 --hidden 10"),
            "cap: 4,830 weights": ({"samples": 2000}, "--states 4 --hidden 480"),
        },
    ),
    "train": (
        table,
        {
            "long: 2,000,000 rows": ({"rows": 2 * 10**6}, ""),
            "wide: 90 inputs": ({"rows": 20_000, "inputs": 90}, ""),
            "wide: 5,000 inputs": ({"rows": 2000, "inputs": 5000}, ""),
            "many: 20 targets": ({"rows": 20_000, "targets": 20}, ""),
            "many: 500 targets": ({"rows": 5000, "targets": 500}, ""),
            "many: 1,000,000 restarts": ({}, "--restarts 1000000"),
            "cap: 1,000,000 weights": ({"rows": 5000}, "--hidden 1000,1000"),
            "cap: 9,600,000 weights": ({"rows": 5000}, "--hidden 3100,3100"),
            "cap: lm, 2,400 weights": ({"rows": 5000}, "--hidden 44,44 --solver lm"),
            "cap: lm, 6,900 weights": ({"rows": 5000}, "--hidden 78,78 --solver lm"),
        },
    ),
    "oscillator": (
        cycle,
        {
            "long: 200,000 samples": ({"samples": 200_000}, ""),
            "wide: 100 outputs": ({"outputs": 100}, ""),
            "many: 1,000 restarts": ({}, "--restarts 1000 --tolerance 1e-9"),
            "cap: 64 neurons": ({}, "--neurons 64"),
        },
    ),
}


def timed(command, arguments, limit):
    """The exit status, the last message, and the seconds on the clock and of this process."""
    said, start = io.StringIO(), clocks()
    for file in arguments:
        if file.endswith(".npz"):
            read_table(file)
    read = clocks()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(said):
        status = tautnet([command, *arguments, "--time-limit", str(limit), "-o", "model.npz"])
    seconds = (clocks() - read) - (read - start)
    return status, said.getvalue().strip().rpartition("\n")[2], *seconds.clip(0).tolist()


def clocks():
    return np.array([time.perf_counter(), time.process_time()])


def run_case(command, case, results):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    write, cases = JOBS[command]
    sizes, flags = cases[case]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        timed(command, write(), 0.5)
        outcome = timed(command, [*write(**sizes), *flags.split()], LIMIT)
    results.send([*outcome, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000])


def measure(command, case, failures):
    results, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.Process(target=run_case, args=(command, case, sender))
    process.start()
    process.join(PATIENCE)
    process.kill()
    if not results.poll():
        failures.append(case)
        return [command, case, "", "", "", "no", "crashed or hung"]
    status, message, seconds, cpu, megabytes = results.recv()
    kept = seconds <= (AT_ONCE if status == 2 else ALLOWED) and "out of memory" not in message
    failures += [case] * (not kept)
    ending = message if status else "a model"
    return [command, case, seconds, cpu, megabytes, "yes" if kept else "no", ending]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    parser.add_argument("--case", default="", help="only the cases with this word")
    asked, failures = parser.parse_args(), []
    cases = [
        (name, case) for name in asked.commands for case in JOBS[name][1] if asked.case in case
    ]
    header = ["Command", "Input", "Seconds", "Of CPU", "Peak MB", "Kept", "Ending"]
    print_table(header, (measure(*case, failures) for case in cases))
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()

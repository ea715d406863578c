"""Time to accuracy beside jax-sysid: a race on Silverbox, and error against time on each rig.

python -m benchmarks.against_jax_sysid race [--seeds 3] [--python PATH]
python -m benchmarks.against_jax_sysid rigs [--plot FILE] [--python PATH]

jax-sysid pins old packages, so it gets an environment of its own, unless --python names one.
Both run on the same single core. Each is timed after a first fit, which compiles.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
import venv
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

import tautnet
from benchmarks.common import RESULTS, ROOT, print_table
from benchmarks.records import SPLITS, error

SAMPLES = 8192  # of the race
SIZED = tautnet.StateSpace(states=2, hidden=5)
LIMITS, EPOCHS = (0.5, 2.0, 8.0, None), (100, 1000)
LEAST_SECONDS = 0.1  # Less is lost in the scatter of the peer's compiling, which is subtracted.
# The title, the unit with its factor, the best published error, and the states that the peer gets.
RIGS = {
    "cascaded_tanks": ("Cascaded Tanks", "V", 1, 0.191, 2),
    "drives": ("Electric drives, low", "ticks/s", 1, None, 3),
    "silverbox": ("Silverbox, multisine", "mV", 1e3, 0.23, 2),
    "wiener_hammerstein": ("Wiener-Hammerstein", "mV", 1e3, 0.24, 6),
    "process_noise": ("The same with process noise", "V", 1, 0.016, 6),
    "bouc_wen": ("Bouc-Wen", "µm", 1e6, None, 3),
    "disk": ("Unbalanced disk", "rad", 1, None, 2),
    "emps": ("EMPS", "mm", 1e3, 1.8, 2),
}


def peer_python():
    folder = RESULTS / "jax-sysid"
    if not folder.exists():
        venv.create(folder, with_pip=True)
    install = ["-m", "pip", "install", "--quiet", "jax-sysid==1.1.0"]
    subprocess.run([folder / "bin" / "python", *install], check=True)
    return folder / "bin" / "python"


def peer(python, train, test, **settings):
    """The CPU seconds and the test error, for each number of epochs."""
    signals = {}
    for name in "uy":
        every = np.vstack([getattr(one, name) for one in train])
        for k, one in enumerate([test, *train]):
            signals[f"{name}{k}"] = (getattr(one, name) - every.mean()) / every.std()
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "signals.npz", **signals)
        command = [python, ROOT / "benchmarks" / "jax_sysid_peer.py", path, json.dumps(settings)]
        printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return np.array(json.loads(printed.splitlines()[-1])) * [1, every.std()]


def own(train, test, warmup, network=None, **options):
    """The same for one fit. One that finds no model in time has an infinite error."""
    began = time.process_time()
    try:
        model = tautnet.fit(train, network, jobs=1, **options).model
    except tautnet.TrainingError:
        return time.process_time() - began, np.inf
    return time.process_time() - began, error(model, test, warmup)[0]


def race(python, given):
    split, seeds = SPLITS["silverbox"], range(given.seeds)
    records = [split.read("train")[:SAMPLES]], split.read("test_multisine")
    settings = {"states": 2, "epochs": EPOCHS[-1:], "warmup": split.warmup}
    theirs, goal = np.median([peer(python, *records, seed=k, **settings)[0] for k in seeds], axis=0)
    own(*records, split.warmup, time_limit=2.0)
    rows = [["jax-sysid", "", 1e3 * goal, theirs, 1.0]]
    for name, network in (("tautnet, no size given", None), ("tautnet, size given", SIZED)):
        for limit in 0.05 * 1.25 ** np.arange(26):
            runs = [own(*records, split.warmup, network, seed=k, time_limit=limit) for k in seeds]
            seconds, reached = np.median(runs, axis=0)
            if reached <= goal:
                break
        rows.append([name, limit, 1e3 * reached, seconds, theirs / seconds * (reached <= goal)])
    print_table(["Median", "Time limit", "Test error, mV", "CPU s", "Times sooner"], rows)


def plot(curves, path):
    """``curves`` holds each rig's and tool's seconds and errors."""
    figure = Figure((8, 10), layout="constrained")
    for axes, (title, unit, _, published, _) in zip(
        figure.subplots(4, 2, sharex=True).flat, RIGS.values(), strict=True
    ):
        for tool, (seconds, errors) in curves[title].items():
            axes.loglog(np.maximum(seconds, LEAST_SECONDS), errors, "o-", label=tool)
        if published:
            axes.axhline(published, color="grey", linestyle="--", label="best published")
        axes.set(title=title, ylabel=f"Test error, {unit}")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5), numticks=20))
        axes.yaxis.set_minor_locator(NullLocator())
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")
    figure.supxlabel("CPU seconds")
    figure.axes[0].legend()
    figure.savefig(path)


def rigs(python, given):
    curves = defaultdict(dict)

    def rows():
        for name, (title, _, factor, _, states) in RIGS.items():
            split = SPLITS[name]
            records = split.training(), split.read(split.tests[0])
            own(*records, split.warmup, time_limit=1.0)
            runs = {
                "tautnet": [own(*records, split.warmup, time_limit=limit) for limit in LIMITS],
                "jax-sysid": peer(
                    python, *records, seed=0, states=states, epochs=EPOCHS, warmup=split.warmup
                ),
            }
            for tool, each in runs.items():
                pairs = np.array(sorted(map(tuple, each))) * [1, factor]
                curves[title][tool] = pairs.T
                yield [title, tool, "; ".join(f"{e:.3g} in {s:.3g} s" for s, e in pairs)]

    print_table(["Rig", "Tool", "Test errors"], rows())
    plot(curves, given.plot)


def main():
    parts = {"race": race, "rigs": rigs}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seeds", type=int, default=3, help="of the race")
    parser.add_argument("--plot", type=Path, default=RESULTS / "time-to-accuracy.png")
    parser.add_argument("--python", type=Path)
    given = parser.parse_args()
    warnings.simplefilter("ignore", tautnet.TautnetWarning)
    python = given.python or peer_python()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    parts[given.part](python, given)


if __name__ == "__main__":
    main()

"""How soon tautnet reaches jax-sysid's final Silverbox test error, from the same samples.

python -m benchmarks.against_jax_sysid [--seeds 5] [--python PATH]

jax-sysid pins old packages, so it gets an environment of its own, unless --python names one.
Both run on the same single core.
"""

import argparse
import os
import subprocess
import tempfile
import time
import venv
import warnings
from pathlib import Path

import numpy as np

import tautnet
from benchmarks.common import RESULTS, ROOT, data_folder, print_table
from benchmarks.records import error

SAMPLES = 8192
NETWORK = tautnet.StateSpace(states=2, hidden=8)


def peer_python():
    folder = RESULTS / "jax-sysid"
    if not folder.exists():
        venv.create(folder, with_pip=True)
    install = ["-m", "pip", "install", "--quiet", "jax-sysid==1.1.0"]
    subprocess.run([folder / "bin" / "python", *install], check=True)
    return folder / "bin" / "python"


def peer(python, train, test, seed):
    """Seconds, and the test error in the output's unit."""
    signals = {}
    for name in "uy":
        own = getattr(train, name)
        signals[name] = (own - own.mean()) / own.std()
        signals[f"test_{name}"] = (getattr(test, name) - own.mean()) / own.std()
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "signals.npz", **signals)
        command = [python, ROOT / "benchmarks" / "jax_sysid_peer.py", path, str(seed)]
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    seconds, scaled = map(float, printed.split()[-2:])
    return seconds, scaled * train.y.std()


def own(train, test, seed, **options):
    began = time.perf_counter()
    model = tautnet.fit(train, NETWORK, seed=seed, jobs=1, **options).model
    return time.perf_counter() - began, error(model, test, 50)[0]


def time_to_reach(goal, train, test, seed):
    """The whole call's seconds, with the shortest time limit that reaches the goal."""
    for limit in np.geomspace(0.1, 25.6, 17):
        seconds, reached = own(train, test, seed, time_limit=limit)
        if reached <= goal:
            return seconds
    return np.inf


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--python", type=Path)
    given = parser.parse_args()
    train, test = (
        tautnet.read_record(data_folder() / "sysid" / f"silverbox_{part}.csv", ["u"], ["y"])
        for part in ("train", "test_multisine")
    )
    train, python = train[:SAMPLES], given.python or peer_python()
    warnings.simplefilter("ignore", tautnet.TautnetWarning)
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    own(train, test, 0, max_iter=1)  # loads the compiled kernels
    rows = []
    for seed in range(given.seeds):
        seconds, goal = peer(python, train, test, seed)
        reached, (whole, final) = time_to_reach(goal, train, test, seed), own(train, test, seed)
        rows.append([seed, goal * 1e3, seconds, reached, seconds / reached, final * 1e3, whole])
    rows.append(["median", *np.median(rows, axis=0)[1:]])
    header = ["Seed", "jax-sysid, mV", "Its seconds", "tautnet's seconds to match", "Times sooner"]
    print_table([*header, "tautnet's defaults, mV", "Their seconds"], rows)


if __name__ == "__main__":
    main()

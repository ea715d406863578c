"""tautnet beside jax-sysid on Silverbox, each to its own end, cold and warm.

python -m benchmarks.against_jax_sysid [--seeds 3] [--python PATH]

jax-sysid pins old packages, so it gets an environment of its own, unless --python names one.
Both run on the same single core, and fit twice in a new process. The first fit includes compiling,
with no cache for either tool.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import venv
import warnings
from pathlib import Path

import numpy as np

import tautnet
from benchmarks.common import RESULTS, ROOT, print_table
from benchmarks.records import SPLITS, error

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
    """The test error in mV, and the seconds of the two fits."""
    signals = {}
    for name in "uy":
        own = getattr(train, name)
        signals[name] = (own - own.mean()) / own.std()
        signals[f"test_{name}"] = (getattr(test, name) - own.mean()) / own.std()
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "signals.npz", **signals)
        command = [python, ROOT / "benchmarks" / "jax_sysid_peer.py", path, str(seed)]
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    cold, warm, scaled = map(float, printed.split()[-3:])
    return 1e3 * scaled * train.y.std(), cold, warm


def records():
    split = SPLITS["silverbox"]
    return split.read("train")[:SAMPLES], split.read("test_multisine")


def fit_twice(seed):
    warnings.simplefilter("ignore", tautnet.TautnetWarning)
    (train, test), seconds = records(), []
    for _ in range(2):
        began = time.perf_counter()
        model = tautnet.fit(train, NETWORK, seed=seed, jobs=1).model
        seconds.append(time.perf_counter() - began)
    print(1e3 * error(model, test, 50)[0], *seconds)


def own(seed):
    program = f"from benchmarks.against_jax_sysid import fit_twice; fit_twice({seed})"
    with tempfile.TemporaryDirectory() as cache:
        variables = os.environ | {"NUMBA_CACHE_DIR": cache}
        printed = subprocess.check_output([sys.executable, "-c", program], env=variables, text=True)
    return tuple(map(float, printed.split()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--python", type=Path)
    given = parser.parse_args()
    (train, test), python = records(), given.python or peer_python()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    runs = [(peer(python, train, test, seed), own(seed)) for seed in range(given.seeds)]
    rows = zip(("jax-sysid", "tautnet"), *np.median(runs, axis=0).T, strict=True)
    print_table(["Median", "Test error, mV", "Seconds, cold", "Seconds, warm"], rows)


if __name__ == "__main__":
    main()

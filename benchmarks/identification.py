"""``fit`` with no settings on public records of laboratory rigs.

python -m benchmarks.identification [--only PART ...] [--seeds 3]

Each fit runs on one core in a process of its own, with its kernels loaded.
"""

import argparse
import json
import tempfile
import time
from functools import partial

import numpy as np
from scipy.linalg import blas

from benchmarks.common import ROOT, print_table, python
from benchmarks.records import SPLITS
from tautnet.compiled.lanes import LANES, aligned
from tautnet.threads import serial_blas
from tautnet.training import algebra

SOURCE = ROOT / "src"
LONG = ("silverbox", "wiener_hammerstein", "bouc_wen", "disk", "process_noise", "emps")


def fit(*arguments):
    return json.loads(python(SOURCE, "benchmarks.one_fit", *arguments))


def listed(values):
    return ", ".join(f"{value:.3g}" for value in values)


def rigs(names, seeds, limit=()):
    def rows():
        for name in names:
            fits = [fit(name, seed, *limit) for seed in range(seeds)]
            spent = [np.median([one[key] for one in fits]) for key in ("seconds", "megabytes")]
            tests = ("100 mV", "200 mV", "300 mV") if name == "mirror" else SPLITS[name].tests
            for k, test in enumerate(tests):
                own, linear = ([one[key][k] for one in fits] for key in ("errors", "linear"))
                yield [name, test, np.median(own), listed(own), np.median(linear), *spent]

    print_table(["Record", "Test", "Median", "Each seed", "Linear", "CPU s", "Peak MB"], rows())


def first_run(_seeds):
    def seconds(folder):
        began = time.perf_counter()
        python(SOURCE, "tautnet", "demo", "--out", folder, NUMBA_CACHE_DIR=folder)
        return time.perf_counter() - began

    with tempfile.TemporaryDirectory() as folder:
        print_table(["Seconds, compiling", "The next run"], [[seconds(folder), seconds(folder)]])


def gram(*_):
    def rate(work, products):
        times = []
        for _ in range(20):
            began = time.process_time()
            work()
            times.append(time.process_time() - began)
        return 2e-9 * products / min(times)

    large = np.asfortranarray(np.random.default_rng(0).normal(size=(1000, 1000)))
    with serial_blas():
        peak = rate(partial(blas.dsyrk, 1.0, large), 1000**3 / 2)

    def row(columns):
        rows, width = 8 * columns, algebra.padded(columns)
        given = aligned(rows, width), np.array([0, rows]), aligned(columns, width)
        given[0][:] = 1.0
        own = rate(
            partial(algebra.form_gram, *given, aligned(1, 2, width)), LANES * rows * columns**2 / 2
        )
        return [columns, own, peak, own / peak]

    print_table(["Unknowns", "Gram, GFLOP/s", "dsyrk", "Share"], map(row, (40, 100, 250)))


PARTS = {
    "short": partial(rigs, ("cascaded_tanks", "drives")),
    "long": partial(rigs, LONG),
    "mirror": partial(rigs, ["mirror"], limit=[900]),
    "first-run": first_run,
    "gram": gram,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    for part in given.only:
        PARTS[part](given.seeds)
        print()


if __name__ == "__main__":
    main()

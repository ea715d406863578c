"""``fit`` with no settings on public records of laboratory rigs.

python -m benchmarks.identification [--only PART ...] [--seeds 3]

Each rig's fit runs on one core in a process of its own, with its kernels loaded.
"""

import argparse
import cProfile
import gc
import json
import pstats
import tempfile
import time
import warnings
from functools import partial

import numpy as np
from numba.core.registry import CPUDispatcher
from scipy.linalg import blas

import tautnet
from benchmarks.common import ROOT, checkout, print_table, python
from benchmarks.records import SPLITS
from tautnet.compiled.lanes import LANES, aligned
from tautnet.threads import serial_blas
from tautnet.training import algebra

SOURCE, PEER = ROOT / "src", "9c96a24"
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


def first_run(seeds):
    def seconds(source, folder):
        began = time.perf_counter()
        python(source, "tautnet", "demo", "--out", folder, NUMBA_CACHE_DIR=folder)
        return time.perf_counter() - began

    def both(source):
        with tempfile.TemporaryDirectory() as folder:
            return seconds(source, folder), seconds(source, folder)

    runs = [[both(source) for source in (SOURCE, checkout(PEER))] for _ in range(seeds)]
    own, peer = np.median(runs, axis=0)
    rows = [["tautnet", *own], [PEER, *peer], ["Ratio", *own / peer]]
    print_table(["Median", "Seconds, compiling", "The next run"], rows)


def timed(train, clock=time.process_time, **options):
    began = clock()
    model = tautnet.fit(train, **options).model
    return clock() - began, model


def kernels(seeds):
    """A profile gives the kernels' seconds. It slows Python, so a second fit gives the total."""
    train = SPLITS["cascaded_tanks"].training()
    timed(train, jobs=1)
    compiled = {
        cProfile.label(one.py_func.__code__)
        for one in gc.get_objects()
        if type(one) is CPUDispatcher
    }

    def row(seed):
        with cProfile.Profile() as profile:
            timed(train, jobs=1, seed=seed)
        each = pstats.Stats(profile).stats
        inside = sum(each[label][2] for label in compiled & each.keys())
        total = timed(train, jobs=1, seed=seed)[0]
        return [seed, inside, total, inside / total]

    print_table(["Seed", "Kernels, s", "The fit, s", "Share"], map(row, range(seeds)))


def cores(_seeds):
    def row(name):
        split = SPLITS[name]
        train, test = split.training(), split.read(split.tests[0])
        timed(train, time_limit=2.0)
        (one, first), (two, second) = (timed(train, time.perf_counter, jobs=k) for k in (1, 2))
        same = np.array_equal(*(model.simulate(test, split.warmup) for model in (first, second)))
        return [name, one, two, one / two, same]

    header = ["Record", "Seconds, one core", "Two cores", "Speed-up", "The same model"]
    print_table(header, map(row, ("cascaded_tanks", "silverbox")))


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
    "kernels": kernels,
    "cores": cores,
    "gram": gram,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    warnings.simplefilter("ignore", tautnet.TautnetWarning)
    for part in given.only:
        PARTS[part](given.seeds)
        print()


if __name__ == "__main__":
    main()

"""``fit`` with no settings on public records, beside an earlier release on the same core.

python -m benchmarks.identification [--only PART ...] [--against COMMIT] [--seeds 5]

Each fit runs in a process of its own, with its kernels loaded. The release's errors depend only on
the seed, so they are kept in benchmarks/results/. Its times are measured in every run.
"""

import argparse
import json
import tempfile
import time
from functools import partial

import numpy as np
from scipy.linalg import blas

from benchmarks.common import ROOT, checkout, print_table, python
from benchmarks.records import SPLITS, geometric_mean
from tautnet.compiled.lanes import LANES, aligned
from tautnet.threads import serial_blas
from tautnet.training import algebra

SHORT = ("cascaded_tanks", "drives")
GOALS = {"silverbox": 0.23e-3, "wiener_hammerstein": 0.27e-3}
LIMITS = 2.0 ** np.arange(9)


def fit(source, *arguments):
    return json.loads(python(source, "benchmarks.one_fit", *arguments))


def kept_fit(source, name, seed):
    path = source.parent / f"{name}-{seed}.json"
    if not path.exists():
        path.write_text(json.dumps(fit(source, name, seed)))
    return json.loads(path.read_text())


def listed(values):
    return ", ".join(f"{value:.3g}" for value in values)


def beside(names, seeds, old, new):
    """The release is timed on its first seed, and today's code on all."""
    ratios = []

    def row(name):
        theirs = [fit(old, name, 0), *(kept_fit(old, name, seed) for seed in range(1, seeds))]
        ours = [fit(new, name, seed) for seed in range(seeds)]
        then, now = ([geometric_mean(one["errors"]) for one in own] for own in (theirs, ours))
        before, after = theirs[0]["seconds"], np.median([one["seconds"] for one in ours])
        ratios.append(np.median(now) / np.median(then))
        return [name, before, after, before / after, np.median(then), np.median(now), listed(now)]

    header = ["Record", "CPU s then", "Now", "Times less", "Error then", "Now", "Each seed"]
    print_table(header, map(row, names))
    print(f"\nErrors now over then, as a geometric mean: {geometric_mean(ratios):.3g}")


def goals(_seeds, old, new):
    """Both get the same favour: the limit is doubled until the test error meets the goal."""

    def seconds(source, name):
        runs = (fit(source, name, 0, limit) for limit in LIMITS)
        return next((run["seconds"] for run in runs if run["errors"][0] <= GOALS[name]), np.inf)

    pairs = ((name, seconds(old, name), seconds(new, name)) for name in GOALS)
    rows = ([name, GOALS[name], then, now, then / now] for name, then, now in pairs)
    print_table(["Record", "Goal", "CPU s then", "Now", "Times sooner"], rows)


def alone(names, seeds, _old, new, limit=()):
    def rows():
        for name in names:
            fits = [fit(new, name, seed, *limit) for seed in range(seeds)]
            spent = [np.median([one[key] for one in fits]) for key in ("seconds", "megabytes")]
            tests = ("100 mV", "200 mV", "300 mV") if name == "mirror" else SPLITS[name].tests
            for k, test in enumerate(tests):
                own, linear = ([one[key][k] for one in fits] for key in ("errors", "linear"))
                yield [name, test, np.median(own), listed(own), np.median(linear), *spent]

    print_table(["Record", "Test", "Median", "Each seed", "Linear", "CPU s", "Peak MB"], rows())


def first_run(_seeds, *sources):
    def seconds(source):
        with tempfile.TemporaryDirectory() as folder:
            for _ in range(2):
                began = time.perf_counter()
                python(source, "tautnet", "demo", "--out", folder, NUMBA_CACHE_DIR=folder)
                yield time.perf_counter() - began

    rows = ([when, *seconds(source)] for when, source in zip(("then", "now"), sources, strict=True))
    print_table(["tautnet demo", "Seconds, compiling", "Seconds, the next run"], rows)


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
            partial(algebra.add_gram, *given, aligned(1, 2, width)), LANES * rows * columns**2 / 2
        )
        return [columns, own, peak, own / peak]

    print_table(["Unknowns", "Gram, GFLOP/s", "dsyrk", "Share"], map(row, (40, 100, 250)))


PARTS = {
    "short": partial(beside, SHORT),
    "long": lambda _seeds, *sources: beside(("bouc_wen", "disk"), 1, *sources),
    "goals": goals,
    "rigs": lambda seeds, *sources: alone((*GOALS, "process_noise"), 1, *sources),
    "emps": partial(alone, ["emps"]),
    "mirror": lambda _seeds, *sources: alone(["mirror"], 1, *sources, limit=[900]),
    "first-run": first_run,
    "gram": gram,
    "circle": lambda _seeds, _old, new: print(python(new, "benchmarks.circle_speed").decode()),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--against", default="19e3807")
    parser.add_argument("--seeds", type=int, default=5)
    given = parser.parse_args()
    for part in given.only:
        PARTS[part](given.seeds, checkout(given.against), ROOT / "src")
        print()


if __name__ == "__main__":
    main()

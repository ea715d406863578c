"""Gains, lags and dead times on simulated plants: how often their intervals hold, and the speed.

python -m benchmarks.responses intervals [--records 200] [--default 200] [--jobs N]
python -m benchmarks.responses speed
"""

import argparse
import time
import warnings

import joblib
import numpy as np
from scipy import optimize, signal

import tautnet
from benchmarks.common import print_table
from benchmarks.plants import LEAD_IN, process_path, process_record

FIGURES = ("gain", "lag", "dead_time")


def held(seed, request):
    """For each figure, whether its interval holds the truth, and its width as a part of the lag."""
    warnings.simplefilter("ignore", tautnet.TautnetWarning)
    record, truth = process_record(seed, controlled=seed % 2)
    response = tautnet.fit(record, request, jobs=1).model.responses()["y"]["u"]
    found = [getattr(response, name) for name in FIGURES]
    return [
        (one.low <= true <= one.high, one.high - one.low) if one else (False, np.nan)
        for one, true in zip(found, truth, strict=True)
    ]


def intervals(given):
    process, default = (
        np.array(
            joblib.Parallel(given.jobs)(joblib.delayed(held)(k, request) for k in range(count))
        )
        for request, count in ((tautnet.Process(), given.records), (None, given.default))
    )

    def rows():
        for name, found in (("Process", process), ("Default", default)):
            for loop, own in (("open", found[::2]), ("closed", found[1::2]), ("both", found)):
                yield [name, loop, len(own), *own[..., 0].mean(axis=0)]

    print_table(["Model", "Loop", "Records", "Gain held", "Lag", "Dead time"], rows())
    ratios = default[:, 0, 1] / process[: len(default), 0, 1]
    print(
        f"\nThe default model's interval for the gain is {np.nanmean(ratios):.2f} times as wide on "
        f"average (median {np.nanmedian(ratios):.2f}), and missing in {np.isnan(ratios).sum()}."
    )


def by_scipy(u, y, order=4):
    """The same paths with an autoregressive disturbance, from the one start that suits them."""

    def errors(theta):
        paths = zip(u.T, theta.reshape(-1, 3), strict=True)
        v = y - sum(signal.lfilter(*process_path(k, np.exp(t), d), own) for own, (k, t, d) in paths)
        past = np.lib.stride_tricks.sliding_window_view(v, order + 1)
        known = np.column_stack([past[:, :-1], np.ones(len(past))])
        return past[:, -1] - known @ np.linalg.lstsq(known, past[:, -1])[0]

    low, start = (np.tile(one, u.shape[1]) for one in ([-np.inf, -2, 0], [0, np.log(20), 8.5]))
    return optimize.least_squares(errors, start, bounds=(low, np.inf)).x[::3]


def speed(_given):
    rng, truth = np.random.default_rng(0), [(0.8, 12, 4.3), (-1.5, 40, 11), (0.4, 25, 17.6)]
    u = np.repeat(rng.uniform(-1, 1, (20000 + LEAD_IN, 3)), 50, axis=0)[: 20000 + LEAD_IN]
    y = sum(signal.lfilter(*process_path(*own), one) for own, one in zip(truth, u.T, strict=True))
    y += signal.lfilter([0.02], [1, -0.98], rng.normal(size=len(y))) + 0.03 * rng.normal(
        size=len(y)
    )
    u, y = u[LEAD_IN:], y[LEAD_IN:]

    def ours(rows=None):
        fit = tautnet.fit(tautnet.Record(u=u[:rows], y=y[:rows], dt=1), tautnet.Process(), jobs=1)
        return [one.gain.value for one in fit.model.responses()["y"].values()]

    ours(2000)  # loads the kernels
    rows = []
    for name, method in (("SciPy, one start", lambda: by_scipy(u, y)), ("tautnet", ours)):
        began = time.process_time()
        miss = np.abs(np.array(method()) / np.array(truth)[:, 0] - 1).max()
        rows.append([name, miss, time.process_time() - began])
    print_table(["Method", "Worst gain error", "CPU s"], rows)
    print(f"\ntautnet takes {rows[1][2] / rows[0][2]:.2f} times as long.")


def main():
    parts = {"intervals": intervals, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--records", type=int, default=200)
    parser.add_argument("--default", type=int, default=200, help="of those, for the default model")
    parser.add_argument("--jobs", type=int, default=-1)
    given = parser.parse_args()
    parts[given.part](given)


if __name__ == "__main__":
    main()

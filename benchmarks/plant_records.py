"""``fit`` on logs of real plants, beside the ARX model that does best on the test record itself.

python -m benchmarks.plant_records [--seeds 3] [--only NAME ...] [--budget FACTOR]
"""

import argparse
import itertools
import time
import warnings

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import tautnet
from benchmarks.common import print_table
from benchmarks.records import HORIZONS, WARMUP, error, geometric_mean, plant, plant_index
from tautnet.identify.fitting import fit_with
from tautnet.identify.policy import Policy

ORDERS = (1, 2, 3, 4, 6, 8, 10)


def arx_error(train, test, order, warmup, horizon):
    """Of least squares on standardised signals. A horizon of None is the free run."""
    both = [np.hstack([record.u, record.y]) for record in (train, test)]
    mean, spread, m = both[0].mean(axis=0), both[0].std(axis=0), train.u.shape[1]
    old, new = ((signals - mean) / np.where(spread, spread, 1) for signals in both)

    def regressors(windows):
        return np.hstack([windows[..., :-1].reshape(len(windows), -1), windows[:, :m, -1]])

    windows = sliding_window_view(old, order + 1, axis=0)
    law = np.linalg.lstsq(regressors(windows), windows[:, m:, -1])[0]
    steps = horizon or len(new) - warmup
    paths = sliding_window_view(new, order + steps, axis=0)[warmup - order - (horizon or 1) + 1 :]
    paths = paths.copy()
    for k in range(steps):
        paths[:, m:, order + k] = regressors(paths[..., k : order + k + 1]) @ law
    predicted = paths[:, m:, -1] if horizon else paths[0, m:, order:].T
    return np.sqrt(np.mean((predicted - new[warmup:, m:]) ** 2, axis=0)) * spread[m:]


def yardstick(train, test, horizon=None):
    with np.errstate(all="ignore"):
        errors = [geometric_mean(arx_error(train, test, k, WARMUP, horizon)) for k in ORDERS]
    return np.nanmin(errors)


def reach(model, train):
    """How far, in spreads, inputs held at a corner of their range take the model from the mean."""
    rows, ends = min(5 * len(train), 5000), zip(train.u.min(0), train.u.max(0), strict=True)
    held = (tautnet.Record(u=np.tile(u, (rows, 1)), dt=1.0) for u in itertools.product(*ends))
    runs = [np.abs(model.run(one).y[rows // 2 :] - train.y.mean(0)) for one in held]
    return np.nan_to_num(np.max(runs / train.y.std(0)), nan=np.inf)


def figures(name, seed, policy):
    """One row of the table."""
    train, test = plant(name)
    began, options = time.process_time(), tautnet.FitOptions(seed=seed, jobs=1)
    with warnings.catch_warnings(record=True, action="always") as said:
        fit = fit_with(options, train, policy=policy)
    told = any(word in str(one.message) for one in said for word in ("integrates", "unstable"))
    seconds, free = time.process_time() - began, geometric_mean(error(fit.model, test, WARMUP))
    scores = {horizon: fit.model.score(test, WARMUP, horizon=horizon) for horizon in HORIZONS}
    return [
        free / yardstick(train, test),
        *(geometric_mean(one.k_step_rmse) / yardstick(train, test, k) for k, one in scores.items()),
        free / geometric_mean(fit.held_out_rmse),
        *(np.mean(one.coverage) for one in scores.values()),
        seconds,
        0.0 if told else reach(fit.model, train),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", nargs="+", default=list(plant_index().index))
    parser.add_argument("--budget", type=float, default=1.0, help="times the usual one")
    given = parser.parse_args()
    warnings.simplefilter("ignore", tautnet.TautnetWarning)
    policy = Policy(budget=given.budget * Policy.budget)
    tautnet.fit(next(plant(given.only[0]))[:100], jobs=1)  # loads the kernels

    def joined(rows):
        return [*geometric_mean(rows[:, :4], 0), *rows[:, 4:6].mean(0), np.median(rows[:, 6])]

    def rows():
        table = []
        for name in given.only:
            seeds = np.array([figures(name, k + 1, policy) for k in range(given.seeds)])
            table.append([*joined(seeds), np.ptp(seeds[:, 0]), seeds[:, 7].max()])
            yield [name, *table[-1]]
        table = np.array(table)
        yield ["All", *joined(table), *table[:, 7:].mean(0)]
        yield ["Worst", *table[:, :4].max(0), *table[:, 4:6].min(0), *table[:, 6:].max(0)]

    header = ["Plant", "Free run", "1 ahead", "10 ahead", "Over held out", "Inside, 1 ahead"]
    print_table([*header, "10 ahead", "CPU s", "Between seeds", "Reach"], rows())
    print("\nReach is 0 for a model that says that it integrates or is unstable.")


if __name__ == "__main__":
    main()

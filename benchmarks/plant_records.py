"""``fit`` on logs of real plants, beside the ARX model that does best on the test record itself.

python -m benchmarks.plant_records [--seeds 3] [--only NAME ...]
"""

import argparse
import time
import warnings

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import tautnet
from benchmarks.common import print_table
from benchmarks.records import PLANTS, geometric_mean

ORDERS = (1, 2, 3, 4, 6, 8, 10)
HORIZONS = (1, 10)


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


def yardstick(train, test, warmup, horizon):
    with np.errstate(all="ignore"):
        errors = [geometric_mean(arx_error(train, test, k, warmup, horizon)) for k in ORDERS]
    return np.nanmin(errors)


def figures(split, seed):
    [train], test, warmup = split.training(), split.read("test"), split.warmup
    began = time.process_time()
    fit = tautnet.fit(train, seed=seed, jobs=1)
    seconds = time.process_time() - began
    scores = [fit.model.score(test, warmup, horizon=horizon) for horizon in HORIZONS]
    errors = map(geometric_mean, [scores[0].rmse, *(score.k_step_rmse for score in scores)])
    best = (yardstick(train, test, warmup, horizon) for horizon in (None, *HORIZONS))
    return [
        *(own / theirs for own, theirs in zip(errors, best, strict=True)),
        max(geometric_mean(score.k_step_rmse / score.last_value_rmse) for score in scores),
        geometric_mean(scores[0].rmse / fit.held_out_rmse),
        *(np.mean(score.coverage) for score in scores),
        seconds,
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=PLANTS, default=list(PLANTS))
    given = parser.parse_args()
    warnings.simplefilter("ignore", tautnet.TautnetWarning)

    def rows():
        table = []
        for name in given.only:
            table.append(np.median([figures(PLANTS[name], k) for k in range(given.seeds)], axis=0))
            yield [name, *table[-1]]
        yield ["Mean", *geometric_mean(np.array(table)[:, :5], 0), *np.mean(table, axis=0)[5:]]

    header = ["Record", "Free run", "1 ahead", "10 ahead", "Worst over the last value"]
    print_table([*header, "Real over held out", "Inside, 1 ahead", "10 ahead", "CPU s"], rows())


if __name__ == "__main__":
    main()

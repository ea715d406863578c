"""Default regression accuracy on the 20 standard splits, beside scikit-learn, on one thread.

python -m benchmarks.tables [--quick] [--resume] [--spikes]
"""

import argparse
import json
import time
import warnings
from functools import partial

import numpy as np
from sklearn import neural_network
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import tautnet
from benchmarks.common import RESULTS, data_folder, print_table

TABLES = ("yacht", "concrete", "kin8nm")


def scaled_mlp(**options):
    mlp = neural_network.MLPRegressor(max_iter=1000, random_state=0, **options)
    return TransformedTargetRegressor(
        make_pipeline(StandardScaler(), mlp), transformer=StandardScaler()
    )


MODELS = {
    "tautnet": tautnet.MLPRegressor,
    "scikit-learn MLP, Adam": scaled_mlp,
    "scikit-learn MLP, L-BFGS": lambda: scaled_mlp(solver="lbfgs"),
    "Gradient boosting": lambda: HistGradientBoostingRegressor(
        max_iter=500, min_samples_leaf=5, random_state=0
    ),
}


def splits(rows, count):
    """The splits of Hernández-Lobato and Adams, as train and test row numbers."""
    state = np.random.RandomState(1)
    for _ in range(count):
        yield np.split(state.choice(range(rows), rows, replace=False), [round(0.9 * rows)])


def measure(model, train, test):
    start = time.process_time()
    model.fit(train[:, :-1], train[:, -1])
    seconds = time.process_time() - start
    errors = model.predict(test[:, :-1]) - test[:, -1]
    covered = None
    if isinstance(model, tautnet.MLPRegressor):
        covered = np.mean(np.abs(errors) <= 1.96 * model.predict(test[:, :-1], return_std=True)[1])
    return {"rmse": np.sqrt(np.mean(errors**2)), "covered": covered, "seconds": seconds}


def summary(runs):
    rmse, covered, seconds = ([run[key] for run in runs] for key in ("rmse", "covered", "seconds"))
    error = np.std(rmse, ddof=1) / np.sqrt(len(rmse))
    coverage = "" if None in covered else f"{np.mean(covered):.1%}"
    return [f"{np.mean(rmse):#.3g} ± {error:.2g}", coverage, f"{np.mean(seconds):.1f}"]


def with_spikes(train, seed):
    """Move 1% of the targets by 3 to 10 standard deviations. Return the table and those rows."""
    rng, dirty = np.random.default_rng(seed), train.copy()
    rows = rng.choice(len(train), round(len(train) / 100), replace=False)
    sizes = rng.choice([-1, 1], len(rows)) * rng.uniform(3, 10, len(rows))
    dirty[rows, -1] += sizes * train[:, -1].std()
    return dirty, set(rows)


def spikes(name):
    """Rows named over all splits; and on three, the test error of one network."""
    table, counts, errors = load(name), np.zeros(3, int), []
    for seed, (train, test) in enumerate(splits(len(table), 20)):
        dirty, moved = with_spikes(table[train], seed)
        in_clean, in_dirty = (
            set(tautnet.MLPRegressor(1, max_iter=1, restarts=1).fit(t[:, :-1], t[:, -1]).spikes_)
            for t in (table[train], dirty)
        )
        counts += len(in_dirty & moved), len(moved), len(in_clean) + len(in_dirty - moved)
        if seed < 3:
            runs = ((table[train], False), (dirty, False), (dirty, True))
            make = partial(tautnet.MLPRegressor, 20, restarts=1, max_iter=60)
            errors.append([measure(make(keep_spikes=k), t, table[test])["rmse"] for t, k in runs])
    return [name, "{} of {}".format(*counts), counts[2], *np.mean(errors, axis=0)]


def load(name):
    return np.loadtxt(data_folder() / "tables" / f"{name}.csv", delimiter=",", skiprows=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="two splits of the two small tables")
    parser.add_argument("--resume", action="store_true", help="keep the fits of an earlier run")
    parser.add_argument("--spikes", action="store_true", help="measure the search for spikes")
    arguments = parser.parse_args()
    if arguments.spikes:
        warnings.simplefilter("ignore", tautnet.TautnetWarning)
        header = ["Table", "Spikes named", "Others named", "RMSE, clean", "With spikes", "If kept"]
        with threadpool_limits(1):
            print_table(header, map(spikes, TABLES))
        return
    warnings.simplefilter("ignore", ConvergenceWarning)
    RESULTS.mkdir(exist_ok=True)
    store = RESULTS / ("tables-quick.json" if arguments.quick else "tables.json")
    done = json.loads(store.read_text()) if arguments.resume and store.exists() else {}
    tautnet.MLPRegressor(max_iter=1).fit([[0], [1]], [0, 1])  # compiles, outside the timing
    rows = []
    for name in TABLES[:2] if arguments.quick else TABLES:
        table = load(name)
        for label, make in MODELS.items():
            runs = done.setdefault(f"{name}: {label}", [])
            for train, test in list(splits(len(table), 2 if arguments.quick else 20))[len(runs) :]:
                with threadpool_limits(1):
                    runs.append(measure(make(), table[train], table[test]))
                store.write_text(json.dumps(done))
            rows.append([name, label, *summary(runs)])
    print_table(["Table", "Model", "Test RMSE", "In the 95% interval", "Seconds per fit"], rows)


if __name__ == "__main__":
    main()

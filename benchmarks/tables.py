"""Default regression accuracy on the standard splits, beside scikit-learn, on one thread.

python -m benchmarks.tables [--quick] [--resume] [--spikes] [--groups]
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
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import tautnet
from benchmarks.common import RESULTS, data_folder, print_table
from tautnet.estimators.rows import Rows
from tautnet.estimators.settings import TableSettings
from tautnet.estimators.training import fit_table
from tautnet.models.table_columns import Variable

# Each table's file, and how many of the standard splits are run.
TABLES = {
    "yacht": ("yacht.csv", 20),
    "concrete": ("concrete.csv", 20),
    "airfoil": ("airfoil.dat", 20),
    "kin8nm": ("kin8nm.csv", 5),
    "power_plant": ("power_plant.txt", 5),
}
TUNED_ROWS = 1000


class GaussianProcess:
    """A length for each input, and a noise level. They are tuned on at most 1,000 of the rows."""

    def fit(self, x, y):
        self.scaler = StandardScaler().fit(x)
        x, some = (
            self.scaler.transform(x),
            np.random.default_rng(0).permutation(len(x))[:TUNED_ROWS],
        )
        kernel = ConstantKernel() * RBF(np.ones(x.shape[1])) + WhiteKernel(0.1)
        tuned = GaussianProcessRegressor(kernel, normalize_y=True).fit(x[some], y[some]).kernel_
        self.process = GaussianProcessRegressor(tuned, normalize_y=True, optimizer=None).fit(x, y)
        return self

    def predict(self, x):
        return self.process.predict(self.scaler.transform(x))


def scaled_mlp(**options):
    mlp = neural_network.MLPRegressor(max_iter=1000, random_state=0, **options)
    return TransformedTargetRegressor(
        make_pipeline(StandardScaler(), mlp), transformer=StandardScaler()
    )


MODELS = {
    "tautnet": tautnet.MLPRegressor,
    "scikit-learn MLP, Adam": scaled_mlp,
    "scikit-learn MLP, L-BFGS": lambda: scaled_mlp(solver="lbfgs"),
    "Gaussian process": GaussianProcess,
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
    path = data_folder() / "tables" / TABLES[name][0]
    commas, headed = path.suffix == ".csv", path.suffix != ".txt"
    return np.loadtxt(path, delimiter="," if commas else None, skiprows=int(headed))


def grouped_tables():
    """Each table with its rows' groups."""
    for label, name, shared in (("Yacht by hull", "yacht", 5), ("Concrete by mix", "concrete", 7)):
        table = load(name)
        yield label, table, np.unique(table[:, :shared], axis=0, return_inverse=True)[1]
    table = np.loadtxt(data_folder() / "physics/theoph.csv", delimiter=",", skiprows=1)
    yield "Theoph by subject", table[:, 1:], table[:, 0].astype(int)


def new_groups(label, table, groups):
    """RMS errors over five folds of whole groups: as `train` prints them, and as they turn out."""
    x, y, squares = table[:, :-1], table[:, -1], []
    columns = [Variable(f"x{k}") for k in range(x.shape[1])], [Variable("y")]
    for train, test in GroupKFold(5).split(x, groups=groups):
        figures = []
        for given in (groups[train], None):
            rows = Rows(x[train], y[train, None], np.ones(len(train)), given)
            fit = fit_table(rows, *columns, TableSettings(), holdout=0.2)
            figures += [fit.held_out["outputs"][0]["rmse"], fit.model.predict(x[test]) - y[test]]
        figures.append(GaussianProcess().fit(x[train], y[train]).predict(x[test]) - y[test])
        squares.append([np.mean(np.square(one)) * len(test) / len(x) for one in figures])
    return [label, *np.sqrt(np.sum(squares, axis=0))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="two splits of the two small tables")
    parser.add_argument("--resume", action="store_true", help="keep the fits of an earlier run")
    parser.add_argument("--spikes", action="store_true", help="measure the search for spikes")
    parser.add_argument("--groups", action="store_true", help="measure errors on new groups")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    warnings.simplefilter("ignore", tautnet.TautnetWarning)
    if arguments.groups:
        header = ["Table", "Printed", "Real", "Printed, no groups", "Real", "Gaussian process"]
        with threadpool_limits(1):
            print_table(header, (new_groups(*one) for one in grouped_tables()))
        return
    if arguments.spikes:
        header = ["Table", "Spikes named", "Others named", "RMSE, clean", "With spikes", "If kept"]
        with threadpool_limits(1):
            print_table(header, map(spikes, ("yacht", "concrete", "kin8nm")))
        return
    RESULTS.mkdir(exist_ok=True)
    store = RESULTS / ("tables-quick.json" if arguments.quick else "tables.json")
    done = json.loads(store.read_text()) if arguments.resume and store.exists() else {}
    tautnet.MLPRegressor(max_iter=1).fit([[0], [1]], [0, 1])  # compiles, outside the timing
    rows = []
    for name in list(TABLES)[: 2 if arguments.quick else None]:
        table, count = load(name), 2 if arguments.quick else TABLES[name][1]
        for label, make in MODELS.items():
            runs = done.setdefault(f"{name}: {label}", [])
            for train, test in list(splits(len(table), count))[len(runs) :]:
                with threadpool_limits(1):
                    runs.append(measure(make(), table[train], table[test]))
                store.write_text(json.dumps(done))
            rows.append([name, label, *summary(runs)])
    print_table(["Table", "Model", "Test RMSE", "In the 95% interval", "Seconds per fit"], rows)


if __name__ == "__main__":
    main()

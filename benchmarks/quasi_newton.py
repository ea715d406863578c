"""Table 1 of Di Fiore, Fanelli and Zellini, beside the paper's figures and SciPy's L-BFGS-B.

python -m benchmarks.quasi_newton [--quick] [--variants] [--spread]
"""

import argparse
import time
from functools import partial

import numpy as np
import pandas as pd
import scipy.optimize
from sklearn.datasets import load_iris
from threadpoolctl import threadpool_limits

from benchmarks.common import data_folder, print_table
from tautnet import optimize
from tautnet.networks.mlp import MLP
from tautnet.networks.mlp_loss import Loss

TARGET, MAX_ITER = 0.1, 15_000

# The range of iterations over the paper's two Iris and three Ionosphere starts.
PAPER = {
    "OSS": ("42,248-49,528", "2,894-3,375"),
    "LN": ("40,608-41,291", "4,054-5,171"),
    "GB1": ("24,891-34,433", "3,976-4,415"),
    "GB2": ("17,057-20,086", "3,794-4,519"),
    "Hartley": ("12,390-15,437", "873-1,007"),
}


def ours(method, fun, x0, alpha0=1.0, **options):
    options |= {"alpha0": alpha0, "stop_at": TARGET, "maxiter": MAX_ITER}
    return optimize.minimize(fun, x0, jac=True, method=method, options=options)


def lbfgs(pairs, fun, x0):
    def stop(intermediate_result):
        if intermediate_result.fun < TARGET:
            raise StopIteration

    options = {"maxcor": pairs, "maxiter": MAX_ITER, "maxfun": 10**6, "ftol": 0, "gtol": 1e-6}
    return scipy.optimize.minimize(
        fun, x0, jac=True, method="L-BFGS-B", callback=stop, options=options
    )


METHODS = {name: partial(ours, name.lower()) for name in (*PAPER, "Diagonal")} | {
    "SciPy L-BFGS-B, 10 pairs": partial(lbfgs, 10),
    "SciPy L-BFGS-B, 3 pairs": partial(lbfgs, 3),
}
VARIANTS = {
    **{
        f"{name}, alpha0 = {alpha0}": partial(ours, name.lower(), alpha0=alpha0)
        for name in ("GB2", "Hartley")
        for alpha0 in ("p", "auto")
    },
    **{
        f"{name}, goldstein": partial(ours, name.lower(), line_search="goldstein") for name in PAPER
    },
    "Hartley, strong_wolfe": partial(ours, "hartley", line_search="strong_wolfe"),
    "Hartley, extended_wolfe": partial(ours, "hartley", line_search="extended_wolfe"),
    "Hartley, non-secant": partial(ours, "hartley", secant=False),
}


def paper_loss(x, labels, hidden):
    """Logistic units throughout, on raw inputs, with targets of 0.1 and 0.9."""
    targets = 0.1 + 0.8 * pd.get_dummies(labels).to_numpy(float)
    network = MLP((x.shape[1], hidden, targets.shape[1]), "logistic")
    return Loss(network, x, targets, kind="logistic_squared")


def tasks():
    yield "Iris", paper_loss(*load_iris(return_X_y=True), 39)
    table = pd.read_csv(data_folder() / "tables" / "ionosphere.csv")
    yield "Ionosphere", paper_loss(table.iloc[:, :-1].to_numpy(float), table.iloc[:, -1], 38)


def measure(solve, loss, starts):
    """Count the successes, and give their median iterations, evaluations and seconds."""
    successes = []
    for seed in range(starts):
        x0 = np.random.default_rng(seed).uniform(-0.5, 0.5, loss.network.size)
        loss.value_and_gradient(x0)
        begin = time.process_time()
        result = solve(loss.value_and_gradient, x0)
        if result.fun < TARGET:
            successes.append((result.nit, result.nfev, time.process_time() - begin))
    if not successes:
        return [f"0 of {starts}", "", "", ""]
    iterations, evaluations, seconds = np.median(successes, axis=0)
    counts = (f"{iterations:,.0f}", f"{evaluations:,.0f}")
    return [f"{len(successes)} of {starts}", *counts, f"{seconds:.2f}"]


def spread(loss, starts):
    """LN's evaluations from starts that no choice has seen. A failure counts as infinitely many."""
    counts = []
    for seed in range(2000, 2000 + starts):
        x0 = np.random.default_rng(seed).uniform(-0.5, 0.5, loss.network.size)
        result = ours("ln", loss.value_and_gradient, x0)
        counts.append(result.nfev if result.fun < TARGET else np.inf)
    medians = np.median(np.random.default_rng(0).choice(counts, (10_000, 20)), axis=1)
    rows = (
        [name, *(f"{count:,.0f}" for count in np.quantile(of, (0.05, 0.5, 0.95), method="lower"))]
        for name, of in ((f"One of {starts} starts", counts), ("The median of 20 of them", medians))
    )
    print_table(["Evaluations", "5%", "Median", "95%"], rows)
    print(f"\n{np.isfinite(counts).sum()} of {starts} reached the target.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="2 starts in place of 20")
    parser.add_argument("--variants", action="store_true", help="other first alphas and searches")
    parser.add_argument("--spread", action="store_true", help="LN on Ionosphere, from 160 starts")
    arguments = parser.parse_args()
    if arguments.spread:
        with threadpool_limits(1):
            spread(dict(tasks())["Ionosphere"], 4 if arguments.quick else 160)
        return
    header = ["Method", "Reached", "Iterations", "Evaluations", "Seconds", "Paper's iterations"]
    for column, (task, loss) in enumerate(list(tasks())):
        print(f"\n{task}, {loss.network}\n")
        with threadpool_limits(1):
            rows = (
                [
                    name,
                    *measure(solve, loss, 2 if arguments.quick else 20),
                    PAPER.get(name, ("", ""))[column],
                ]
                for name, solve in (VARIANTS if arguments.variants else METHODS).items()
            )
            shown = slice(-1 if arguments.variants else None)
            print_table(header[shown], (row[shown] for row in rows))


if __name__ == "__main__":
    main()

"""The MLP's speed beside scikit-learn's, and how time and memory grow, on one thread.

python -m benchmarks.mlp_speed [--quick]
"""

import argparse
import time
import tracemalloc
import warnings
from functools import partial
from unittest import mock

import numpy as np
import scipy.optimize
from sklearn import neural_network
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

import tautnet
from benchmarks.common import print_table
from tautnet import optimize
from tautnet.networks.mlp import MLP
from tautnet.networks.mlp_loss import Loss
from tautnet.optimize.updates import RULES

NETWORKS = (
    (150, MLP((4, 39, 3), "logistic")),
    (351, MLP((34, 38, 2), "logistic")),
    (2000, MLP((8, 20, 1), "tanh")),
)


def seconds(work, calls=1, repeats=1, clock=time.process_time):
    """The least time of one call."""
    times = []
    for _ in range(repeats):
        start = clock()
        for _ in range(calls):
            work()
        times.append((clock() - start) / calls)
    return min(times)


def peak_bytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def peer_objective(network, x, y):
    """The function that scikit-learn hands to L-BFGS, and the same weights in our order."""
    peer = neural_network.MLPRegressor(
        hidden_layer_sizes=network.sizes[1:-1], activation=network.activation, solver="lbfgs"
    ).set_params(alpha=0, max_iter=1)
    with mock.patch("scipy.optimize.minimize", wraps=scipy.optimize.minimize) as spy:
        peer.fit(x, y.squeeze())
    objective = partial(*spy.call_args.args, *spy.call_args.kwargs["args"])
    objective()
    layers = zip(peer.coefs_, peer.intercepts_, strict=True)
    return objective, np.concatenate([np.vstack(layer).T.ravel() for layer in layers])


def gradients():
    rng, rows = np.random.default_rng(0), []
    for count, network in NETWORKS:
        x, y = (rng.normal(size=(count, network.sizes[end])) for end in (0, -1))
        theirs, weights = peer_objective(network, x, y)
        ours = partial(Loss(network, x, y).value_and_gradient, weights)
        np.testing.assert_allclose(np.sort(ours()[1]) / count, np.sort(theirs()[1]), atol=1e-12)
        # In turns, so that a change in the machine's load meets both.
        turns = [[1e6 * seconds(work, 100) for work in (theirs, ours)] for _ in range(31)]
        peer, own = np.median(turns, axis=0)
        rows.append([f"{network} {network.activation}", count, round(peer), round(own), peer / own])
    print_table(["Loss and gradient", "Rows", "scikit-learn, µs", "tautnet, µs", "Ratio"], rows)


def franke(x, y):
    x, y = 9 * x, 9 * y
    return (
        0.75 * np.exp(-((x - 2) ** 2 + (y - 2) ** 2) / 4)
        + 0.75 * np.exp(-((x + 1) ** 2) / 49 - (y + 1) / 10)
        + 0.5 * np.exp(-((x - 7) ** 2 + (y - 3) ** 2) / 4)
        - 0.2 * np.exp(-((x - 4) ** 2) - (y - 7) ** 2)
    )


SMOOTH = {
    "Franke": (2, franke),
    "sin 6x cos 4y": (2, lambda x, y: np.sin(6 * x) * np.cos(4 * y)),
    "Friedman 1": (
        5,
        lambda a, b, c, d, e: 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e,
    ),
}


# Fixed beforehand, and the same for every function: each solver's default limit, and one more.
RUNS = {
    "L-BFGS, 200": partial(neural_network.MLPRegressor, solver="lbfgs", tol=0, max_iter=200),
    "L-BFGS, 5,000": partial(neural_network.MLPRegressor, solver="lbfgs", tol=0, max_iter=5000),
    "lm, 20": partial(tautnet.MLPRegressor, solver="lm", max_iter=20),
    "lm, 200": partial(tautnet.MLPRegressor, solver="lm", max_iter=200),
}


def race(make, inputs, function, seed):
    """The seconds of one whole `fit`, and its error on new rows over the target's spread."""
    x = np.random.default_rng(seed).uniform(size=(4000, inputs))
    y = function(*x.T)
    x, y = (x - x.mean(axis=0)) / x.std(axis=0), (y - y.mean()) / y.std()
    model = make(hidden_layer_sizes=(20,), activation="tanh", alpha=0, random_state=seed)
    taken = seconds(lambda: model.fit(x[:2000], y[:2000]))
    return taken, np.sqrt(np.mean((model.predict(x[2000:]) - y[2000:]) ** 2))


def races(seeds):
    race(RUNS["lm, 20"], *SMOOTH["Franke"], seed=0)  # loads the kernels
    rows = []
    for name, problem in SMOOTH.items():
        for label, make in RUNS.items():
            taken, errors = np.array([race(make, *problem, seed) for seed in range(seeds)]).T
            rows.append([name, label, np.median(taken), np.median(errors), errors.max()])
    print_table(["Function", "Solver, most iterations", "Seconds", "Test error", "Worst"], rows)


def growth(counts):
    rng, rows = np.random.default_rng(0), []
    for solver, iterations in (("lm", 10), ("hartley", 100)):
        for count in counts:
            x = rng.normal(size=(count, 8))
            model = tautnet.MLPRegressor(20, solver=solver, alpha=0, max_iter=iterations, n_jobs=1)
            fit = partial(model.fit, x, np.sin(x[:, 0] * x[:, 1]))
            megabytes = peak_bytes(fit) / 1e6
            one = seconds(fit, repeats=3) / model.n_iter_
            model.set_params(n_jobs=2)
            two = seconds(fit, repeats=3, clock=time.perf_counter) / model.n_iter_
            jacobian = 8 * count * MLP(model.model_.summary()["layers"]).size / 1e6
            rows.append([solver, f"{count:,}", 1e3 * one, 1e3 * two, megabytes, jacobian])
    times = ["ms per iteration", "On two threads"]
    print_table(["Solver", "Rows", *times, "Peak MB", "MB of a whole Jacobian"], rows)


def vectors(size):
    curvature, x0 = np.linspace(1, 100, size), np.ones(size)

    def quadratic(x):
        gradient = curvature * x
        return 0.5 * x @ gradient, gradient

    solvers = {name: partial(optimize.minimize, method=name) for name in RULES}
    solvers["SciPy L-BFGS-B"] = partial(scipy.optimize.minimize, method="L-BFGS-B")
    runs = (partial(s, quadratic, x0, jac=True, options={"maxiter": 12}) for s in solvers.values())
    peaks = [f"{peak_bytes(run) / x0.nbytes:.2f}" for run in runs]
    print_table([f"n = {size:,}", *solvers], [["Peak, in vectors of n", *peaks]])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one seed and smaller sizes")
    quick = parser.parse_args().quick
    warnings.simplefilter("ignore", ConvergenceWarning)
    with threadpool_limits(1):
        for part in (
            gradients,
            partial(races, 1 if quick else 5),
            partial(growth, (2000, 20_000) if quick else (20_000, 200_000)),
            partial(vectors, 100_000 if quick else 1_000_000),
        ):
            part()
            print()


if __name__ == "__main__":
    main()

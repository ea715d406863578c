"""The default of minimize beside SciPy's L-BFGS-B, on standard problems, as given and badly scaled.

python -m benchmarks.minimize [--method NAME] [--seed N]
"""

import argparse

import numpy as np
import scipy.optimize
from scipy.special import expit
from sklearn.datasets import load_breast_cancer
from threadpoolctl import threadpool_limits

from benchmarks.common import print_table
from tautnet import optimize

DECADES = 2  # each unknown's unit is changed by up to this many powers of ten, either way


def rosenbrock(x):
    return np.r_[10 * (x[1::2] - x[::2] ** 2), 1 - x[::2]]


def chained_rosenbrock(x):
    return np.r_[10 * (x[1:] - x[:-1] ** 2), 1 - x[:-1]]


def powell_singular(x):
    a, b, c, d = x.reshape(-1, 4).T
    return np.r_[a + 10 * b, 5**0.5 * (c - d), (b - 2 * c) ** 2, 10**0.5 * (a - d) ** 2]


def wood(x):
    a, b, c, d = x
    valleys = [10 * (b - a**2), 1 - a, 90**0.5 * (d - c**2), 1 - c]
    return np.array([*valleys, 10**0.5 * (b + d - 2), (b - d) / 10**0.5])


def beale(x):
    return np.array([1.5, 2.25, 2.625]) - x[0] * (1 - x[1] ** np.arange(1, 4))


def brown_badly_scaled(x):
    return np.array([x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2])


def box(x):
    t = np.arange(1, 11) / 10
    return np.exp(-t * x[0]) - np.exp(-t * x[1]) - x[2] * (np.exp(-t) - np.exp(-10 * t))


def brown_dennis(x):
    t = np.arange(1, 21) / 5
    return (x[0] + t * x[1] - np.exp(t)) ** 2 + (x[2] + x[3] * np.sin(t) - np.cos(t)) ** 2


def watson(x):
    powers = np.vander(np.arange(1, 30) / 29, len(x), increasing=True)
    slope = powers[:, :-1] @ (np.arange(1, len(x)) * x[1:])
    return np.r_[slope - (powers @ x) ** 2 - 1, x[0], x[1] - x[0] ** 2 - 1]


def penalty(x):
    return np.r_[1e-5**0.5 * (x - 1), x @ x - 0.25]


def variably_dimensioned(x):
    total = np.arange(1, len(x) + 1) @ (x - 1)
    return np.r_[x - 1, total, total**2]


def boundary_value(x):
    h = 1 / (len(x) + 1)
    t = h * np.arange(1, len(x) + 1)
    return 2 * x - np.r_[0, x[:-1]] - np.r_[x[1:], 0] + h**2 * (x + t + 1) ** 3 / 2


_GRID = np.arange(1, 21) / 21
# Residuals and starting points. All but the chained Rosenbrock are Moré, Garbow and Hillstrom's.
SQUARES = {
    "Rosenbrock": (rosenbrock, [-1.2, 1]),
    "Beale": (beale, [1, 1]),
    "Brown, badly scaled": (brown_badly_scaled, [1, 1]),
    "Box": (box, [0, 10, 20]),
    "Wood": (wood, [-3, -1, -3, -1]),
    "Brown and Dennis": (brown_dennis, [25, 5, -5, -1]),
    "Watson": (watson, np.zeros(9)),
    "Penalty I": (penalty, np.arange(1, 11)),
    "Variably dimensioned": (variably_dimensioned, 1 - np.arange(1, 21) / 20),
    "Boundary value": (boundary_value, _GRID * (_GRID - 1)),
    "Chained Rosenbrock": (chained_rosenbrock, np.zeros(20)),
    "Extended Powell": (powell_singular, np.tile([3, -1, 0, 1], 10)),
}


def sum_of_squares(residuals, units):
    """The cost of unknowns in these units, and its gradient by complex steps."""

    def function(x):
        with np.errstate(all="ignore"):
            costs = [np.sum(residuals(z * units) ** 2) for z in x + 1e-100j * np.eye(len(x))]
        return max(costs[0].real, 0.0), np.imag(costs) * 1e100

    return function


def logistic_regression():
    """Ridge logistic regression on the raw columns of scikit-learn's breast cancer table."""
    x, y = load_breast_cancer(return_X_y=True)
    x = np.c_[x, np.ones(len(x))]

    def function(w):
        z = x @ w
        return np.logaddexp(0, z).sum() - y @ z + 0.5 * w @ w, x.T @ (expit(z) - y) + w

    return function, np.zeros(x.shape[1])


def problems(seed):
    rng = np.random.default_rng(seed)
    for name, (residuals, start) in SQUARES.items():
        units = 10 ** rng.uniform(-DECADES, DECADES, len(start))
        yield name, sum_of_squares(residuals, 1.0), np.array(start, float)
        yield f"{name}, other units", sum_of_squares(residuals, units), start / units


def race(function, start, **options):
    """The peer's value and evaluations; ours; and our evaluations until we matched its value."""
    peer = scipy.optimize.minimize(function, start, jac=True, method="L-BFGS-B")
    ours = optimize.minimize(function, start, jac=True, **options)
    # The peer's own test takes costs this close for equal.
    level = peer.fun + 2.2e-9 * max(abs(peer.fun), 1)
    matched = ours.history["evaluations"][ours.history["cost"] <= level]
    return peer.fun, peer.nfev, ours.fun, ours.nfev, matched[0] if len(matched) else np.inf


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", help="another method than the default")
    parser.add_argument("--seed", type=int, default=0, help="draws the other units")
    arguments = parser.parse_args()
    options = {"method": arguments.method} if arguments.method else {}
    with threadpool_limits(1):
        rows = [[name, *race(*rest, **options)] for name, *rest in problems(arguments.seed)]
        function, start = logistic_regression()
        logistic = race(function, start, **options)
        near = optimize.minimize(function, start, jac=True, stop_at=59.071, **options)
    header = ["Problem", "L-BFGS-B's value", "Evaluations", "Ours", "Evaluations", "To its value"]
    print_table(header, rows)
    for label, part in ("As given", rows[::2]), ("In other units", rows[1::2]):
        _, peer, _, whole, matched = np.array([row[1:] for row in part]).T
        print(
            f"\n{label}: {np.isfinite(matched).sum()} of {len(part)} reach its value. Mean ratio "
            f"of evaluations: {np.mean(matched / peer):.2f} to that value, "
            f"{np.mean(whole / peer):.2f} to the end."
        )
    print("\nLogistic regression: L-BFGS-B {:.4f} in {}; ours {:.4f} in {}".format(*logistic))
    print(f"Ours is at {near.fun:.4f} after {near.nfev}.")


if __name__ == "__main__":
    main()

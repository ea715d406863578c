"""The building and the reaction, as an expert would fit them with SciPy and with CasADi.

Each takes a record and a guess, and returns the figure that it reached: the building's negative
log-likelihood, or the reaction's sum of squares. Positive parameters are fitted as logarithms,
which makes both peers faster and surer. Guesses of zero have none, and get the rates' true scale.
"""

import casadi
import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

IPOPT = {"print_time": False, "show_eval_warnings": False}
IPOPT["ipopt"] = {"print_level": 0, "sb": "yes", "tol": 1e-4, "max_iter": 100}
RATE_SCALE = 1e-5
# No logarithm may stray further than this from its guess, or the integrators crawl.
REACH = 7.0


def reaction_rate(y, k):
    return [
        -(k[0] + k[1]) * y[0],
        k[0] * y[0],
        k[1] * y[0] - (k[2] + k[3]) * y[2] + k[4] * y[4],
        k[2] * y[2],
        k[3] * y[2] - k[4] * y[4],
    ]


def reaction_coordinates(guess, exp):
    """The first coordinates, their bounds, and the rates that coordinates stand for."""
    if guess[:5].any():
        return np.zeros(5), (-REACH, REACH), lambda x: guess[:5] * exp(x)
    return np.zeros(5), (0, np.inf), lambda x: RATE_SCALE * x


def reaction_scipy(record, guess):
    x0, bounds, rates = reaction_coordinates(guess, np.exp)

    def residuals(x):
        k, span = rates(x).tolist(), (0, record.t[-1])
        run = solve_ivp(
            lambda _, y: reaction_rate(y, k), span, record.y[0], "LSODA", record.t, rtol=1e-7
        )
        return (run.y.T - record.y).ravel()

    return 2 * least_squares(residuals, x0, bounds=bounds, ftol=1e-6, method="dogbox").cost


def rk4(rate, x, h, steps):
    """``rate`` takes the state, and the share of the whole interval that has passed."""
    for step in range(steps):
        k1 = rate(x, step / steps)
        k2 = rate(x + h / steps / 2 * k1, (step + 0.5) / steps)
        k3 = rate(x + h / steps / 2 * k2, (step + 0.5) / steps)
        k4 = rate(x + h / steps * k3, (step + 1) / steps)
        x = x + h / steps / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return x


def ipopt(x, objective, x0, bounds):
    solver = casadi.nlpsol("fit", "ipopt", {"x": x, "f": objective}, IPOPT)
    return float(solver(x0=x0, lbx=bounds[0], ubx=bounds[1])["f"])


def reaction_casadi(record, guess):
    x0, bounds, rates = reaction_coordinates(guess, casadi.exp)
    y, k, h = casadi.SX.sym("y", 5), casadi.SX.sym("k", 5), casadi.SX.sym("h")
    reached = rk4(lambda y, _: casadi.vertcat(*reaction_rate(y, k)), y, h, 16)
    run = casadi.Function("step", [y, k, h], [reached]).mapaccum(len(record) - 1)
    x = casadi.MX.sym("x", 5)
    errors = run(record.y[0], rates(x), np.diff(record.t)[None]) - record.y[1:].T
    return ipopt(x, casadi.sumsqr(errors), x0, bounds)


def building_matrices(p):
    Ro, Ri, Cw, Ci = (p[k] for k in range(4))
    a = [[-(1 / Ro + 1 / Ri) / Cw, 1 / Ri / Cw], [1 / Ri / Ci, -1 / Ri / Ci]]
    return a, [[1 / Ro / Cw, 0], [0, 1 / Ci]]


def building_scipy(record, guess):
    """The equations are linear and the samples even, so one interval's integration serves all."""
    drives = np.hstack([record.u[:-1], np.diff(record.u, axis=0)])
    h, measured = record.t[1] - record.t[0], record.y[:, 0].tolist()

    def residuals(x):
        p = guess * np.exp(x)
        a, b = map(np.array, building_matrices(p))

        def rate(t, z):
            moves, spread = np.split(z.reshape(2, 8), [6], axis=1)
            driven = np.hstack([np.zeros((2, 2)), b, b * t / h])
            spreading = a @ spread + spread @ a.T + np.diag([p[4] ** 2, 0])
            return np.hstack([a @ moves + driven, spreading]).ravel()

        end = solve_ivp(rate, (0, h), np.eye(2, 8).ravel(), "LSODA", rtol=1e-6, atol=1e-10)
        f, g, q = np.split(end.y[:, -1].reshape(2, 8), [2, 6], axis=1)
        state, covariance, found = np.array([p[6], 26.7]), 0.01 * np.eye(2), []
        for y, drive in zip(measured, [*drives @ g.T, 0], strict=True):
            error, variance = y - state[1], covariance[1, 1] + p[5] ** 2
            gain = covariance[1] / variance
            state = f @ (state + gain * error) + drive
            covariance = f @ (covariance - gain[:, None] * covariance[1]) @ f.T + q
            found.append((error, variance))
        errors, variances = np.transpose(found)
        # The shift makes each logarithm a square.
        return np.r_[errors / np.sqrt(variances), np.sqrt(np.log(2 * np.pi * variances) + 30)]

    found = least_squares(residuals, np.zeros(7), bounds=(-REACH, REACH), ftol=1e-7, max_nfev=60)
    return found.cost - 15 * len(record)


def building_casadi(record, guess):
    """As with SciPy, one interval's integration serves all."""
    p, h = casadi.SX.sym("p", 7), record.t[1] - record.t[0]
    a, b = (casadi.blockcat(matrix) for matrix in building_matrices(p))

    def rate(z, share):
        driven = casadi.horzcat(np.zeros((2, 2)), b, b * share)
        spreading = a @ z[:, 6:] + z[:, 6:] @ a.T + casadi.diag(casadi.vertcat(p[4] ** 2, 0))
        return casadi.horzcat(a @ z[:, :6] + driven, spreading)

    interval = casadi.Function("interval", [p], [rk4(rate, casadi.SX(np.eye(2, 8)), h, 64)])
    z, end = casadi.SX.sym("z", 2, 3), casadi.SX.sym("end", 2, 8)
    noise, row = casadi.SX.sym("noise"), casadi.SX.sym("row", 5)
    error, variance = row[0] - z[1, 0], z[1, 2] + noise**2
    f, gain = end[:, :2], z[:, 2] / variance
    state = f @ (z[:, 0] + gain * error) + end[:, 2:6] @ row[1:]
    covariance = f @ (z[:, 1:] - gain @ z[1, 1:]) @ f.T + end[:, 6:]
    term = (error**2 / variance + casadi.log(2 * np.pi * variance)) / 2
    step = casadi.Function("step", [z, end, noise, row], [casadi.horzcat(state, covariance), term])
    x = casadi.MX.sym("x", 7)
    values = guess * casadi.exp(x)
    first = casadi.horzcat(casadi.vertcat(values[6], 26.7), 0.01 * np.eye(2))
    rows = np.hstack([record.y, record.u, np.diff(record.u, axis=0, append=0)]).T
    terms = step.mapaccum(len(record))(first, interval(values), values[5], rows)[1]
    return ipopt(x, casadi.sum2(terms), np.zeros(7), (-REACH, REACH))

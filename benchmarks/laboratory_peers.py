"""The laboratory's problems as an expert would write them for SciPy.

Each takes its table, and gives the residuals as a function of the parameters in the file's order.
"""

import numpy as np
from scipy.integrate import odeint

# The published optima were found with 1e-9. SciPy's differences need more digits than tautnet's.
RTOL = 1e-8


def run(rate, start, t, atol=1e-10):
    """The states at the times t, from the start at time 0."""
    return odeint(rate, start, np.r_[0.0, t], rtol=RTOL, atol=atol, mxstep=20000)[1:]


def boehm(table):
    t, y, s, q = table.time.to_numpy(), table.to_numpy()[:, 1:], 0.107, 0.45 / 1.4

    def residuals(k):
        kdeg, exp_het, exp_hom, imp_het, imp_hom, kphos = k

        def rate(x, t):
            A, B, X, Y, Z, a, b, c = x.tolist()
            p = kphos * 1.25e-7 * np.e ** (-kdeg * t)
            return (
                -p * A * (2 * A + B) + q * (2 * exp_hom * a + exp_het * b),
                -p * B * (2 * B + A) + q * (2 * exp_hom * c + exp_het * b),
                p * A * A - imp_hom * X, p * A * B - imp_het * Y, p * B * B - imp_hom * Z,
                imp_hom * X / q - exp_hom * a, imp_het * Y / q - exp_het * b,
                imp_hom * Z / q - exp_hom * c,
            )  # fmt: skip

        A, B, X, Y, Z = run(rate, [143.8668, 63.7332, 0, 0, 0, 0, 0, 0], t).T[:5]
        U, W = Y + s * (A + 2 * X), Y + (1 - s) * (B + 2 * Z)
        errors = 100 * np.c_[(Y + 2 * s * X) / U, (Y + 2 * (1 - s) * Z) / W, U / (U + W)] - y
        # With each output's deviation at its best, the sum of squares rises with the likelihood.
        sizes = np.sqrt(np.mean(errors**2, axis=0))
        return (errors / sizes * sizes.prod() ** (1 / 3)).ravel()

    return residuals


def bruno(table):
    names = ["b10", "bcar", "bcry", "ohb10", "zea"]
    columns = "time", names, [f"{name}_sd" for name in names]
    parts = [[own[c].to_numpy() for c in columns] for _, own in table.groupby("experiment")]

    def residuals(k):
        found = []
        for number, (t, y, sd) in enumerate(parts):
            k5, kb1, kb2, kc1, kc2, kc4 = np.multiply(k[6:12], k[12] if number in (2, 5) else 1)
            matrix = np.diag([-kb2, -kb1, -kc1 - kc2, -kc4, -k5])
            matrix[[0, 0, 3, 3], [1, 2, 2, 4]] = kb1, kc1, kc2, k5
            start = k[number] * np.eye(5)[(0, 1, 1, 2, 3, 4)[number]]
            found.append(((run(lambda x, _, a=matrix: a @ x, start, t) - y) / sd)[~np.isnan(y)])
        return np.concatenate(found)

    return residuals


def crauste(table):
    names = ["Naive", "EarlyEffector", "LateEffector", "Memory"]
    t, y, sd = (table[c].to_numpy() for c in ("time", names, [f"{n}_sd" for n in names]))

    def residuals(k):
        dEL, dLM, dNE, mEE, mLE, mLL, mN, mP, mPE, mPL, rE, rP = k

        def rate(x, _):
            N, E, L, _, P = x.tolist()
            return (
                -mN * N - dNE * N * P, dNE * N * P + rE * E * P - mEE * E * E - dEL * E,
                dEL * E - mLL * L * L - mLE * E * L - dLM * L, dLM * L,
                rP * P * P - mPE * E * P - mPL * L * P - mP * P,
            )  # fmt: skip

        return ((run(rate, [8090, 0, 0, 0, 1], t)[:, :4] - y) / sd)[~np.isnan(y)]

    return residuals


def perelson(table):
    t, measured = table.to_numpy().T

    def residuals(k):
        c, delta = k

        def rate(x, _):
            T, Vi, Vn = x.tolist()
            return 3.9e-7 * 11000 * Vi - delta * T, -c * Vi, 480 * delta * T - c * Vn

        return np.log10(run(rate, [15061.32075, 1.86e6, 0], t, 1e-4)[:, 1:].sum(axis=1) / measured)

    return residuals


def _subjects(table, *columns):
    return [own[[*columns]].to_numpy().T for _, own in table.groupby("Subject", sort=False)]


def _oral(ka, ke, volume, t, dose, measured):
    def rate(x, _):
        gut, c = x.tolist()
        return -ka * gut, ka * gut / volume - ke * c

    return run(rate, [dose[0], 0], t)[:, 1] - measured


def theoph(table):
    subjects = _subjects(table, "Time", "Dose", "conc")
    return lambda k: np.concatenate([_oral(*k, *one) for one in subjects])


def theoph_each(table):
    """The subjects share nothing, so the ``parts`` are fitted one by one."""
    subjects = _subjects(table, "Time", "Dose", "conc")

    def residuals(k):
        return np.concatenate([own(k[n::12]) for n, own in enumerate(residuals.parts)])

    residuals.parts = [lambda k, one=one: _oral(*k, *one) for one in subjects]
    return residuals


def phenobarb(table):
    subjects = [one.T.tolist() for one in _subjects(table, "time", "dose", "conc")]

    def residuals(k):
        found, speed = [], -k[0] / k[1]
        for rows in subjects:
            amount, then = 0.0, rows[0][0]
            for now, dose, measured in rows:
                if now > then:
                    amount = odeint(lambda x, _: speed * x[0], amount, (then, now), rtol=RTOL)[1, 0]
                if measured == measured:
                    found.append(amount / k[1] - measured)
                amount, then = amount + (dose if dose == dose else 0.0), now
        return np.array(found)

    return residuals


def robertson(table):
    t, y = table.t.to_numpy(), table[["a", "b"]].to_numpy()

    def residuals(k):
        k1, k2, k3 = k

        def rate(x, _):
            A, B, C = x.tolist()
            return k3 * B * C - k1 * A, k1 * A - k3 * B * C - k2 * B * B, k2 * B * B

        return ((run(rate, [1, 0, 0], t, 1e-12)[:, :2] - y) / [0.005, 3e-7]).ravel()

    return residuals


def hires(table):
    t, y = table.t.to_numpy(), table.to_numpy()[:, 1:]

    def residuals(k):
        k1, k2, k3, kp = k

        def rate(x, _):
            y1, y2, y3, y4, y5, y6, y7, y8 = x.tolist()
            r = kp * y6 * y8
            return (
                -k1 * y1 + k2 * y2 + k3 * y3 + 0.0007, k1 * y1 - (k2 + k3) * y2,
                -(k1 + k3) * y3 + k2 * y4 + 0.035 * y5, k3 * y2 + k1 * y3 - (k2 + 0.69) * y4,
                -(k1 + 0.035) * y5 + k2 * (y6 + y7), -r + 0.69 * (y4 + y7) + k1 * y5 - k2 * y6,
                r - 1.81 * y7, 1.81 * y7 - r,
            )  # fmt: skip

        states = run(rate, [1, 0, 0, 0, 0, 0, 0, 0.0057], t)[:, [0, 1, 5, 7]]
        return ((states - y) / [0.005, 0.002, 0.005, 5e-5]).ravel()

    return residuals


def dead_time(table):
    t, u, y = table.to_numpy().T
    moves = np.flatnonzero(np.diff(u)) + 1

    def residuals(k):
        gain, tau, late = k
        edges, found, state = np.minimum(np.r_[0, t[moves] + late, np.inf], t[-1] + 1), [], 0.0
        for first, last, level in zip(edges, edges[1:], gain * u[np.r_[0, moves]], strict=False):
            times = np.r_[first, t[(first <= t) & (t < last)], last]
            own = odeint(lambda x, _, to=level: (to - x[0]) / tau, state, times, rtol=RTOL)[:, 0]
            found.append(own[1:-1])
            state = own[-1]
        return np.concatenate(found) - y

    return residuals

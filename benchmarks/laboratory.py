"""The laboratory's equations: published optima and their speed beside SciPy, and the intervals.

python -m benchmarks.laboratory speed [--only NAME ...]
python -m benchmarks.laboratory intervals [--records 200] [--only NAME ...]
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from scipy.integrate import odeint
from scipy.optimize import least_squares
from threadpoolctl import threadpool_limits

import tautnet
from benchmarks import laboratory_peers
from benchmarks.common import ROOT, data_folder, print_table
from benchmarks.records import geometric_mean
from tautnet.models.frames import to_train_on
from tautnet.models.integration import _translated

# Each problem's table, and its least sum of squares. Boehm's is its negative log-likelihood.
PROBLEMS = {
    "boehm": ("boehm", 138.222),
    "bruno": ("bruno", 65.1114),
    "crauste": ("crauste", 19.6659),
    "perelson": ("perelson", 0.241404),
    "theoph": ("theoph", 274.449),
    "theoph_each": ("theoph", 47.0658),
    "phenobarb": ("phenobarb", 27101.9),
    "robertson": ("robertson_10000", 61.8824),
    "hires": ("hires", 125.385),
    "dead_time": ("dead_time", 0.343228),
}


class Problem:
    def __init__(self, name):
        stem, self.optimum = PROBLEMS[name]
        self.name, self.table = name, pd.read_csv(data_folder() / "physics" / f"{stem}.csv")
        self.equations = tautnet.Equations.read(ROOT / "examples" / "equations" / f"{name}.toml")
        self.residuals = getattr(laboratory_peers, name)(self.table)
        self.records = to_train_on(self.table, None, None, None, self.equations)[0]
        parts, count = self.equations._parts.parameters.values(), len(self.records)
        self.given = np.array(
            [(p.start, p.low, p.high) for p in parts for _ in range(count if p.each else 1)]
        )

    def objective(self, parameters):
        """By SciPy's integration, whoever found the parameters."""
        errors = self.residuals(parameters)
        if self.name == "boehm":
            return len(errors) / 2 * np.log(2 * np.pi * np.e * np.mean(errors**2))
        return errors @ errors

    def by_tautnet(self, **options):
        found = tautnet.fit(self.records, self.equations, jobs=1, **options).parameters.values()
        return [one.value for one in found][: len(self.given)]

    def by_scipy(self):
        def fitted(residuals, given):
            with np.errstate(all="ignore"):
                start, low, high = np.log(given).T
                # Levenberg-Marquardt is the faster, but takes no bounds.
                method = "trf" if np.isfinite([low, high]).any() else "lm"
                found = least_squares(
                    lambda x: residuals(np.exp(start + x - 1).tolist()), np.ones(len(start)),
                    bounds=(low - start + 1, high - start + 1), method=method,
                    diff_step=1e-5, ftol=1e-6,
                )  # fmt: skip
            return np.exp(start + found.x - 1)

        parts = getattr(self.residuals, "parts", [self.residuals])
        each = [fitted(one, self.given[k :: len(parts)]) for k, one in enumerate(parts)]
        return np.transpose(each).ravel()


def speed(given):
    """The least of three times. SciPy is told that the inputs are held, and so is tautnet."""

    def timed(problem, method, repeats=3, **options):
        seconds = []
        for _ in range(repeats):
            _translated.cache_clear()
            began, found = time.process_time(), method(**options)
            seconds.append(time.process_time() - began)
        return problem.objective(found) / problem.optimum, min(seconds)

    def rows():
        ratios = []
        for problem in map(Problem, given.only or PROBLEMS):
            one = timed(problem, problem.by_tautnet, restarts=1, interpolation="hold")
            peer, usual = timed(problem, problem.by_scipy), timed(problem, problem.by_tautnet, 1)
            ratios.append(peer[1] / one[1])
            objectives = (f"{own[0]:.4f}" for own in (usual, one, peer))
            yield [problem.name, *objectives, usual[1], one[1], peer[1], ratios[-1]]
        yield ["Geometric mean", *[""] * 6, geometric_mean(ratios)]

    header = ["Problem", "Objective over the optimum", "One start", "SciPy"]
    print_table([*header, "CPU s", "One start", "SciPy", "Times sooner"], rows())


def _positive(**starts):
    return {name: {"start": start, "min": 0} for name, start in starts.items()}


def _epidemic(draw, **output):
    def case(rng):
        def rate(x, _):
            return -0.5e-5 * x[0] * x[1], 0.5e-5 * x[0] * x[1] - 0.2 * x[1]

        mean = 0.05 * odeint(rate, [1e5 - 10, 10], np.arange(0, 80.0, 2), rtol=1e-10)[:, 1]
        noise = _positive(part=0.3) if "noise" in output else {}
        content = {
            "parameters": _positive(beta=0.4, gamma=0.15, I0=20) | noise,
            "states": {
                "S": {"initial": "1e5 - I0", "rate": "-beta * S * I / 1e5"},
                "I": {"initial": "I0", "rate": "beta * S * I / 1e5 - gamma * I"},
            },
            "outputs": {"y": {"value": "0.05 * I"} | output},
        }
        return tautnet.Record(y=draw(rng, mean), dt=2), content, (0.5, 0.2, 10)

    return case


def _poisson(rng, mean):
    return rng.poisson(mean)


def _overdispersed(rng, mean):
    return rng.negative_binomial(10, 10 / (10 + mean))


def _late(source, **inputs):
    """A lag's response to steps that come late, by a time that is no whole number of samples."""

    def case(rng):
        t, late = np.arange(120.0), rng.uniform(5, 12)
        steps = np.diff(rng.uniform(-1, 1, 4), prepend=0) if inputs else np.eye(4)[0]
        begun = t[:, None] - (np.arange(4) * 25 + 10) * bool(inputs)
        y = -2 * np.expm1(-np.maximum(begun - late, 0) / 8) @ steps + 0.05 * rng.normal(size=120)
        content = inputs | {
            "parameters": _positive(K=1, tau=5, L=4),
            "states": {"x": {"initial": 0, "rate": f"(K * {source} - x) / tau"}},
            "outputs": {"y": {"value": "x"}},
        }
        return tautnet.Record(t, (begun >= 0) @ steps if inputs else None, y), content, (2, 8, late)

    return case


CASES = {
    "poisson": _epidemic(_poisson, distribution="poisson"),
    "negative_binomial": _epidemic(_overdispersed, distribution="negative binomial"),
    "proportional": _epidemic(
        lambda rng, m: m * rng.normal(1, 0.1, len(m)), noise="part * 0.05 * I"
    ),
    "log": _epidemic(lambda rng, m: m * rng.lognormal(0, 0.3, len(m)), scale="log"),
    "poisson_unstated": _epidemic(_poisson),
    "negative_binomial_unstated": _epidemic(_overdispersed),
    "dead_time": _late("delay(u, L)", inputs=["u"]),
    "switch": _late("(t > L)"),
}


def coverage(name, records):
    """For each parameter, the part of the intervals that hold the truth and are finite."""
    held = []
    for seed in range(records):
        record, content, truth = CASES[name](np.random.default_rng(seed))
        found = tautnet.fit(record, tautnet.Equations(content), jobs=1).parameters.values()
        held.append(
            [one.low <= x <= one.high < np.inf for one, x in zip(found, truth, strict=False)]
        )
    return np.mean(held, axis=0)


def intervals(given):
    each = ((name, coverage(name, given.records)) for name in given.only or CASES)
    rows = ([name, held.mean(), held.min(), held.max()] for name, held in each)
    print_table(["Case", "Intervals that hold", "Least parameter", "Most"], rows)


def main():
    parts = {"speed": speed, "intervals": intervals}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--records", type=int, default=200)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        parts[given.part](given)


if __name__ == "__main__":
    main()

"""Fits of equations: their speed beside SciPy and CasADi, their error bars, and two real plants.

python -m benchmarks.equations speed|commands|intervals|plants
"""

import os
import subprocess
import sys
import tempfile
import time
import tomllib
import warnings
from pathlib import Path

import numpy as np
from scipy.integrate import odeint
from scipy.signal import lfilter
from threadpoolctl import threadpool_limits

import tautnet
from benchmarks import equations_peers
from benchmarks.common import ROOT, data_folder

EXAMPLES = ROOT / "examples" / "equations"
GUESSES, RUNS = 20, 200
# The file, the interpolation, the published parameters, the optimum and how near counts.
PUBLISHED = {
    "reaction": (
        "pinene.csv", "hold",
        [5.926e-5, 2.963e-5, 2.047e-5, 27.45e-5, 3.998e-5, 0.6645], 19.872, 0.002,
    ),
    "building": (
        "armadillo.csv", "linear",
        [0.017593, 0.001984, 1.4653e7, 1.637e6, 1.774e-3, 0.03433, 26.595], -331.058, 0.1,
    ),
}  # fmt: skip


def read(name, path):
    equations = tautnet.Equations.read(EXAMPLES / f"{name}.toml")
    return tautnet.read_record(data_folder() / path, equations.inputs, equations.outputs), equations


def timed(work, *arguments, **options):
    began = time.process_time()
    return work(*arguments, **options), time.process_time() - began


def fitter(name, **options):
    content = tomllib.loads((EXAMPLES / f"{name}.toml").read_text())

    def fit(record, guess):
        for entry, start in zip(content["parameters"].values(), guess, strict=True):
            entry["start"] = start
        equations = tautnet.Equations(content)
        found = tautnet.fit(record, equations, interpolation=PUBLISHED[name][1], **options)
        if name == "reaction":
            return len(record) * np.sum(found.rmse**2)
        return found.negative_log_likelihood

    return fit, np.array([entry["start"] for entry in content["parameters"].values()], float)


def speed():
    """From the file's guess, and from random ones. Every time includes setting the problem up."""
    for name, (table, _, truth, optimum, tolerance) in PUBLISHED.items():
        record, (default, own) = read(name, f"physics/{table}")[0], fitter(name)
        guesses = truth * 10 ** np.random.default_rng(0).uniform(-1, 1, (GUESSES, len(truth)))
        methods = {"tautnet": default, "tautnet, one start": fitter(name, restarts=1)[0]}
        methods |= {one: getattr(equations_peers, f"{name}_{one}") for one in ("scipy", "casadi")}
        for label, method in methods.items():
            method(record, 1.01 * np.array(truth))  # loads libraries and kernels
            figures, seconds = np.transpose([timed(method, record, g) for g in (own, *guesses)])
            hits = np.abs(figures - optimum) < tolerance
            print(
                f"{name:9}{label:19} own guess {figures[0]:.3f} in {1e3 * seconds[0]:.0f} ms; "
                f"random {hits[1:].sum()}/{GUESSES}, median {1e3 * np.median(seconds[1:]):.0f} ms, "
                f"{1e3 * seconds[1:].sum() / hits[1:].sum():.0f} ms for each optimum",
                flush=True,
            )


def commands():
    """Whole commands, each run twice so that the second finds its kernels compiled."""
    for name, (table, interpolation, *_) in PUBLISHED.items():
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "tautnet", "fit", data_folder() / "physics" / table]
            command += ["--equations", EXAMPLES / f"{name}.toml", "--interpolation", interpolation]
            for attempt in range(2):
                began, out = os.times(), Path(folder, f"{attempt}.npz")
                subprocess.run([*command, "-o", out], check=True, capture_output=True)
            *_, user, system, wall = np.subtract(os.times(), began)
            print(f"{name}: {wall:.1f} s, of which {user + system:.1f} s on the processor")


def intervals():
    """A Duffing oscillator's position, under white noise and under two kinds of coloured."""
    truth, names = np.array([1.0, 0.3, 0.5, 0.8]), ("stiffness", "damping", "cubic", "gain")
    equations = tautnet.Equations(
        {
            "inputs": ["u"],
            "parameters": {name: {"start": 0.6, "min": 0} for name in names},
            "states": {
                "x": {"rate": "v"},
                "v": {"rate": "gain * u - stiffness * x - damping * v - cubic * x**3"},
            },
            "outputs": {"y": {"value": "x"}},
        }
    )
    rng, step = np.random.default_rng(0), 0.25
    u, states = rng.normal(0, 1.5, 40).repeat(8), [np.array([0.5, 0.0])]

    def rate(z, _t, force):
        return z[1], truth @ [-z[0], -z[1], -(z[0] ** 3), force]

    for force in u[:-1]:
        states.append(odeint(rate, states[-1], [0, step], (force,))[1])
    colours = {"white": [1], "pole at 0.9": [1, -0.9], "resonant": [1, -1.7, 0.8]}
    for label, denominator in colours.items():
        held = np.zeros(len(truth))
        for _ in range(RUNS):
            noise = lfilter([1], denominator, rng.normal(size=50 * len(u)))
            y = np.array(states)[:, 0] + 0.05 * noise[-len(u) :] / noise.std()
            found = tautnet.fit(tautnet.Record(u=u, y=y, dt=step), equations).parameters.values()
            values, errors = np.transpose([(one.value, one.standard_error) for one in found])
            held += (np.abs(values - truth) < 1.96 * errors) & np.isfinite(errors)
        print(f"{label}: {held.mean() / RUNS:.1%}; by parameter {held / RUNS}", flush=True)


def plants():
    """Errors of free runs on the test records, after ``score``'s usual warm-up."""

    def error(model, name, path, **options):
        return model.score(read(name, path)[0], **options).rmse[0]

    train, equations = read("cell", "physics/cell_train.csv")
    found, seconds = timed(tautnet.fit, train, equations)
    print(f"cell: {seconds:.0f} s, training {1e3 * found.rmse[0]:.1f} mV")
    for test in ("test", "test_us06", "test_hwfet", "10C_test"):
        both = (error(found.model, "cell", f"physics/cell_{test}.csv", warmup=w) for w in (None, 0))
        print(f"  {test}: {1e3 * next(both):.1f} mV; without warm-up {1e3 * next(both):.1f} mV")
    half, hour = len(train) // 2, 1800
    parked = tautnet.Record(u=np.r_[train.u[:half, 0], np.zeros(24 * hour)], dt=2)
    print(f"  parked, it moves {1e3 * np.ptp(found.model.simulate(parked)[half + hour :]):.2g} mV")
    cold = read("cell", "physics/cell_10C_update.csv")[0]
    updated, seconds = timed(tautnet.fit, cold, start=found.model)
    after = error(updated.model, "cell", "physics/cell_10C_test.csv")
    print(f"  10C_test after an update of {seconds:.0f} s: {1e3 * after:.1f} mV")
    found, seconds = timed(tautnet.fit, *read("tanks", "sysid/cascaded_tanks_train.csv"))
    test = error(found.model, "tanks", "sysid/cascaded_tanks_test.csv")
    print(f"tanks: {seconds:.0f} s, training {found.rmse[0]:.3f} V, test {test:.3f} V")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        {one.__name__: one for one in (speed, commands, intervals, plants)}[sys.argv[1]]()

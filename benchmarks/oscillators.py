"""Oscillators with default settings, judged on their hundredth lap by SciPy's DOP853.

The judge uses the model's matrices only: none of tautnet's kernels, schemes or checks.
"""

import argparse
import time

import numpy as np
from scipy.integrate import solve_ivp

import tautnet
from benchmarks.common import data_folder, print_table

LAPS = 100
PUSH = 0.1


def van_der_pol(mu, samples=200):
    def slope(_t, x):
        return [x[1], mu * (1 - x[0] ** 2) * x[1] - x[0]]

    def peak(_t, x):
        return x[1]

    peak.direction = -1
    run = solve_ivp(slope, (0, 100), [2, 0], "DOP853", events=peak, dense_output=True, rtol=1e-10)
    first, last = run.t_events[0][-2:]
    t = np.arange(samples) * (last - first) / samples
    return t, run.sol(first + t).T, last - first


def wave(shape, samples=100, period=2.0):
    t = np.arange(samples) * period / samples
    return t, np.column_stack(shape(2 * np.pi * t / period)), period


def rhythms():
    """Times, values and period, by name."""
    yield "circle", wave(lambda p: (np.sin(p), np.cos(p)))
    yield "figure eight", wave(lambda p: (np.sin(p), np.sin(2 * p)))
    gait = np.loadtxt(data_folder() / "rhythm/gait_winter_normal.csv", delimiter=",", skiprows=1)
    yield "gait (degrees)", (gait[:, 0], gait[:, 2:], len(gait) * gait[1, 0])


def sharp_rhythms():
    yield "van der Pol, mu 5", van_der_pol(5.0)
    yield "square, tanh(8 sin)", wave(lambda p: (np.tanh(8 * np.sin(p)),))
    yield "spike", wave(lambda p: (np.exp(30 * (np.cos(p - 2) - 1)),))


class Judge:
    """A model's differential equation, from its matrices."""

    def __init__(self, model):
        (member,) = model._members
        parts = member.network.parts(member.weights)
        self.connections, self.roots, self.drive, self.read_out = parts
        self.scale, self.start = member.time_scale, member.initial_state
        self.channels = model._signals.outputs

    def slope(self, _t, v):
        leak = self.roots**2 * v
        return (self.connections @ np.tanh(v) - leak + self.drive[:, -1]) / self.scale

    def run(self, start, t):
        run = solve_ivp(self.slope, (0, t[-1]), start, "DOP853", t_eval=t, rtol=1e-9, atol=1e-9)
        return run.y.T

    def outputs(self, states):
        return self.channels.to_user(states @ self.read_out[:, :-1].T + self.read_out[:, -1])


def judge(model, t, y, period, rng):
    """The hundredth lap's errors, the period's relative error, and the error after a push."""
    equation = Judge(model)
    states = equation.run(equation.start, (LAPS - 1) * period + t)
    errors = equation.outputs(states) - y
    own = model.simulate(duration=LAPS * period)[(LAPS - 1) * len(t) :][: len(t)] - y
    errors = np.maximum(np.abs(errors), np.abs(own))
    flow = equation.slope(0, equation.start)
    lag = (states[0] - equation.start) @ flow / (flow @ flow)

    cycle = equation.outputs(equation.run(equation.start, np.linspace(0, period, 20_000)))
    state = states[rng.integers(len(t))]
    aim = rng.normal(size=len(state))
    pushed = state + PUSH * np.linalg.norm(state) * aim / np.linalg.norm(aim)
    after = equation.outputs(equation.run(pushed, 10 * period + t))
    rows = np.rint(t / period * (len(cycle) - 1)).astype(int)
    shifted = cycle[(np.arange(len(cycle))[:, None] + rows) % (len(cycle) - 1)]
    left = np.sqrt(np.mean((shifted - after) ** 2, axis=1)) / (np.ptp(y, axis=0) / 2)
    return errors, abs(lag) / ((LAPS - 1) * period), left.max(axis=1).min()


def measure(name, t, y, period, seeds):
    rows, failures = [], 0
    for seed in range(seeds):
        began = time.process_time()
        try:
            model = tautnet.oscillator(tautnet.Record(t=t, y=y), period, seed=seed).model
        except tautnet.TrainingError:
            failures += 1
            continue
        seconds = time.process_time() - began
        errors, drift, left = judge(model, t, y, period, np.random.default_rng(seed))
        rms = np.sqrt(np.mean(errors**2, axis=0)).max()
        largest = (errors / (np.ptp(y, axis=0) / 2)).max()
        multiplier = abs(model.floquet_multipliers[1])
        rows.append(
            (len(model.weights), seconds, rms, 100 * largest, drift, multiplier, 100 * left)
        )
    if not rows:
        return (name, f"0/{seeds}", *[""] * 7)
    neurons, seconds, *rest = np.array(rows).T
    sizes = f"{neurons.min():.0f} to {neurons.max():.0f}"
    times = f"{np.median(seconds):.1f}, {seconds.max():.1f}"
    return (name, f"{seeds - failures}/{seeds}", sizes, times, *(f"{c.max():.2g}" for c in rest))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--sharp", action="store_true", help="harder, sharp-edged rhythms instead")
    given = parser.parse_args()
    tautnet.oscillator(wave(lambda p: (np.sin(p),))[1], 1.0)  # loads the kernels
    header = ("Rhythm", "Found", "Neurons", "CPU (s): median, max", "RMS error")
    worst = ("Largest error (%)", "Period error", "Multiplier", "Left of a push (%)")
    cases = sharp_rhythms() if given.sharp else rhythms()
    rows = (measure(name, *rhythm, given.seeds) for name, rhythm in cases)
    print_table((*header, *worst), rows)


if __name__ == "__main__":
    main()

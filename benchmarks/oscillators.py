"""Oscillators with default settings, judged on their hundredth lap by SciPy's DOP853.

The judge uses the model's matrices only: none of tautnet's kernels, schemes or checks.
"""

import argparse
import time

import numpy as np
from scipy.integrate import solve_ivp
from scipy.interpolate import CubicSpline
from scipy.optimize import least_squares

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

    def __init__(self, model, inputs=()):
        (member,) = model._members
        parts = member.network.parts(member.weights)
        self.connections, self.roots, self.drive, self.read_out = parts
        self.scale, self.start = member.time_scale, member.initial_state
        self.u = np.r_[model._signals.inputs.to_network(np.array(inputs)), 1.0]
        self.channels = model._signals.outputs

    def slope(self, _t, v):
        leak = self.roots**2 * v
        return (self.connections @ np.tanh(v) - leak + self.drive @ self.u) / self.scale

    def run(self, start, t):
        run = solve_ivp(self.slope, (0, t[-1]), start, "DOP853", t_eval=t, rtol=1e-9, atol=1e-9)
        return run.y.T

    def outputs(self, states):
        signals = np.hstack([states, np.tile(self.u, (len(states), 1))])
        return self.channels.to_user(signals @ self.read_out.T)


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


class Gait:
    """A cycle whose size is in proportion to a speed, and whose period falls with it."""

    def __init__(self, cycle, period):
        phases = np.linspace(0, 1, len(cycle) + 1)
        self.shape = CubicSpline(phases, np.vstack([cycle, cycle[:1]]), bc_type="periodic")
        self.period = lambda speed: period * (2 - speed)

    def record(self, speed, strides, rng, spread=0.0, noise=0.0):
        """A record from a random phase, and the mean length of its strides."""
        ends = np.r_[0, np.cumsum(self.period(speed) * (1 + spread * rng.normal(size=strides)))]
        t = np.arange(0, ends[-1], 0.01)
        y = speed * self.shape(rng.random() + np.interp(t, ends, np.arange(strides + 1)))
        y += noise * rng.normal(size=y.shape)
        return tautnet.Record(t=t, u=np.full(len(t), speed), y=y), ends[-1] / strides

    def errors(self, speed, t, y):
        """The worst output's RMS error at the best phase and period, and that period's error."""

        def gaps(unknown):
            return y - speed * self.shape(unknown[0] + t / (self.period(speed) * unknown[1]))

        first = min(([shift / 50, 1] for shift in range(50)), key=lambda x: np.sum(gaps(x) ** 2))
        best = least_squares(lambda unknown: gaps(unknown).ravel(), first).x
        return np.sqrt(np.mean(gaps(best) ** 2, axis=0)).max(), abs(best[1] - 1)

    def steady(self, model, speed):
        """`errors` of the tenth to the twelfth stride."""
        equation, t = Judge(model, [speed]), np.linspace(0, 3, 300) * self.period(speed)
        states = equation.run(equation.start, 9 * self.period(speed) + t)
        return self.errors(speed, t, equation.outputs(states))

    def stepped(self, model, old, new, phase):
        """After a step: the fourth stride's error, the highest rate over the steady ones', and how
        far an output leaves the range of both cycles."""
        before, after = Judge(model, [old]), Judge(model, [new])
        t, stride = np.arange(1200) * self.period(new) / 200, slice(600, 800)
        start = before.run(before.start, np.array([(6 + phase) * self.period(old)]))[0]
        runs = [one.outputs(one.run(start, t)) for one in (before, after)]
        y, steady = np.vstack([runs[0][:1], runs[1]]), [runs[0], runs[1][-200:]]
        fastest = np.max([np.abs(np.diff(one, axis=0)).max(axis=0) for one in steady], axis=0)
        beyond = np.maximum(y - np.vstack(steady).max(axis=0), np.vstack(steady).min(axis=0) - y)
        error, _ = self.errors(new, t[:200], runs[1][stride])
        return error, (np.abs(np.diff(y, axis=0)) / fastest).max(), beyond.max()


def recorded(gait, seed):
    record, length = gait.record(1.0, 30, np.random.default_rng(seed), spread=0.04, noise=0.5)
    model = tautnet.oscillator(tautnet.Record(t=record.t, y=record.y), seed=seed).model
    ranges = np.ptp(model.simulate(duration=20.0), axis=0)
    true = np.ptp(gait.shape(np.linspace(0, 1, 1000)), axis=0)
    return {
        "30 strides: error of a range (%)": 100 * np.abs(ranges / true - 1).max(),
        "30 strides: error of the period (%)": 100 * abs(model.period / length - 1),
    }


def steered(gait, seed):
    rng, began = np.random.default_rng(seed), time.process_time()
    records = [gait.record(speed, 10, rng, noise=0.2)[0] for speed in (0.7, 1.0, 1.3)]
    model = tautnet.oscillator(records, seed=seed).model
    figures = {"Three speeds: CPU (s)": time.process_time() - began, "Neurons": len(model.weights)}
    for label, speeds in (("At them", (0.7, 1.0, 1.3)), ("Between", (0.85, 1.15))):
        error, period = np.max([gait.steady(model, speed) for speed in speeds], axis=0)
        figures |= {f"{label}: RMS error": error, f"{label}: error of the period (%)": 100 * period}
    for old, new in ((0.85, 1.15), (0.7, 1.3)):
        steps = [(*pair, phase / 7) for pair in ((old, new), (new, old)) for phase in range(7)]
        worst = np.max([gait.stepped(model, *step) for step in steps], axis=0)
        names = ("RMS error of the fourth stride", "highest rate, relative", "overshoot")
        figures |= {f"Steps {old} to {new}: {n}": w for n, w in zip(names, worst, strict=True)}
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--sharp", action="store_true", help="harder, sharp-edged rhythms instead")
    parser.add_argument("--strides", action="store_true", help="recorded and steered gaits instead")
    given = parser.parse_args()
    tautnet.oscillator(wave(lambda p: (np.sin(p),))[1], 1.0)  # loads the kernels
    if given.strides:
        *_, (_, (_, cycle, period)) = rhythms()
        gait = Gait(cycle, period)
        runs = [recorded(gait, seed) | steered(gait, seed) for seed in range(given.seeds)]
        columns = {name: np.array([run[name] for run in runs], float) for name in runs[0]}
        rows = ((name, np.median(values), values.max()) for name, values in columns.items())
        print_table(("Figure", "Median", "Worst"), rows)
        return
    header = ("Rhythm", "Found", "Neurons", "CPU (s): median, max", "RMS error")
    worst = ("Largest error (%)", "Period error", "Multiplier", "Left of a push (%)")
    cases = sharp_rhythms() if given.sharp else rhythms()
    rows = (measure(name, *rhythm, given.seeds) for name, rhythm in cases)
    print_table((*header, *worst), rows)


if __name__ == "__main__":
    main()

"""How often ``inspect --outputs`` and the treatments are right, on simulated logs and real plants.

python -m benchmarks.logs [--cases 100] [--seed 0]
"""

import argparse
import time
import warnings
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import tautnet
from benchmarks.common import data_folder, print_table
from tautnet.identify.diagnosis import findings
from tautnet.logs.screening import screen
from tautnet.logs.treatments import KINDS, treated
from tautnet.readers.options import AS_FOUND
from tautnet.readers.sources import open_table
from tautnet.readers.summary import all_signals, summarize


@dataclass
class Log:
    """A historian's table, whose output is PV, and the truth about it."""

    frame: pd.DataFrame
    inputs: list[set[str]]  # each true input, with its copies
    off: np.ndarray
    frozen: slice


def lagged(signal, lag):
    return lfilter([1 - np.exp(-1 / lag)], [1, -np.exp(-1 / lag)], signal - signal[0]) + signal[0]


def wander(rng, rows, lag):
    pole = np.exp(-1 / lag)
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.normal(size=rows))


def simulated_log(seed, controlled, rows=None):
    """A plant with a valve and two loads, among copies, sensors downstream and unrelated tags."""
    rng = np.random.default_rng(seed)
    rows = rows or int(rng.choice([5000, 10000, 20000]))
    scale = np.exp(rng.uniform(np.log(3), np.log(40)))
    lags, delays = (
        scale * rng.uniform(0.5, 1.5, 3),
        1 + (scale * rng.uniform(0, 0.6, 3)).astype(int),
    )
    gains = rng.choice([-1, 1], 3) * rng.uniform(0.5, 1, 3)

    def steps(hold):
        return np.repeat(rng.uniform(-1.7, 1.7, rows), int(hold))[:rows]

    flow = 50 + 3 * wander(rng, rows, 5 * scale)
    ambient = 20 + 2 * np.sin(np.arange(rows) / (20 * scale)) + wander(rng, rows, 3 * scale)
    valve, setpoint = 50 + 4 * steps(3 * scale), 80 + 2 * steps(20 * scale)
    upset = rng.uniform(0.1, 0.8) * wander(rng, rows, 8 * scale)
    noise = np.exp(rng.uniform(np.log(0.02), np.log(0.3))) * rng.normal(size=rows)
    off = np.zeros(rows, bool)
    for start in (rng.uniform(0.1, 0.2), rng.uniform(0.7, 0.8)):
        off[int(start * rows) :][: int(rng.uniform(0.03, 0.08) * rows)] = True
    causes, y = np.c_[valve - 50, flow - 50, ambient - 20], np.full(rows, 80.0)
    poles, bend, each = np.exp(-1 / lags), rng.uniform(0, 0.02), np.arange(3)
    strength, state, integral = (
        0.4 * lags[0] / (gains[0] * (delays[0] + lags[0] / 3)),
        np.zeros(3),
        0,
    )
    for k in range(1, rows):
        acting = causes[np.maximum(k - delays, 0), each]
        state = poles * state + (1 - poles) * gains * (acting + bend * acting**2 * (each == 1))
        y[k] = 80 + state.sum() + upset[k]
        if controlled:
            error = setpoint[k] - y[k] - noise[k]
            integral += strength * error / lags[0]
            causes[k, 0] = strength * error + integral
    y -= 55 * lagged(1.0 * off, scale)
    valve, flow = (50 + causes[:, 0]) * ~off, flow * ~off

    def read(signal, error):
        return signal + error * rng.normal(size=rows)

    tags = {
        "PV": y + noise,
        "OP": valve,
        "FLOW": read(flow, rng.uniform(0, 0.5)),
        "AMBIENT": ambient,
    }
    tags |= {"STEAM": read(0.1 * valve, 0.03), "AMPS": read(0.4 * flow, rng.uniform(0.1, 0.4))}
    tags |= {"SP": setpoint} if controlled else {}
    tags["DOWNSTREAM"] = read(lagged(y, scale * rng.uniform(0.2, 1)) - 2, rng.uniform(0.01, 0.2))
    tags["JACKET"] = lagged(np.roll(valve, delays[0]), lags[0]) + 0.1 * wander(rng, rows, scale)
    tags["SPARE"] = read(y, rng.uniform(0.05, 0.3))
    tags |= {f"X{k}": 10 * k + wander(rng, rows, 10 * 2**k) for k in range(8)}
    frame = pd.DataFrame(tags).round(int(rng.choice([2, 4])))
    frozen = slice(start := int(rng.uniform(0.4, 0.5) * rows), start + int(rng.integers(40, 400)))
    frame.iloc[frozen, 0] = frame.PV[start - 1]
    state = {"RUN": 1 - off, "STATE": np.where(off, "stopped", "running"), "UNIT": "A"}
    name = str(rng.choice(list(state)))
    frame[name] = state[name]
    frame = frame[rng.permutation(frame.columns)]
    frame.insert(0, "Time", pd.date_range("2026-01-05", periods=rows, freq="min"))
    return Log(frame, [{"OP", "STEAM"}, {"FLOW", "AMPS"}, {"AMBIENT"}], off, frozen)


def screened(frame):
    table = open_table(frame, AS_FOUND)
    return screen(all_signals(table, summarize(table, AS_FOUND), ["PV"], AS_FOUND), 1)


def mistakes(log):
    """What the screening gets wrong."""
    found = screened(log.frame)
    inputs = {one.name for one in found.candidates if one.role == "input"}
    rows = {why: np.zeros(len(log.off), bool) for why in ("shutdown", "frozen", "dead", "missing")}
    for one in found.unusable:
        rows[one.why][one.first_row - 1 : one.last_row] = True
    missed = not rows["frozen"][log.frozen].all()
    rows["frozen"][log.frozen.start - 2 : log.frozen.stop + 2] = False
    wrong = {
        "an input missed": any(not own & inputs for own in log.inputs),
        "a false input": bool(inputs.difference(*log.inputs)),
        "an input twice": any(own <= inputs for own in log.inputs[:2]),
        "shutdowns": np.any(rows["shutdown"] != log.off),
        "frozen rows missed": missed,
        "sound rows": rows["frozen"].any() or rows["dead"].any(),
    }
    return [name for name, happened in wrong.items() if happened]


def on_real_plants(folder):
    """The treatments and the inputs that are called followers, in each plant's files."""
    for plant in pd.read_csv(folder / "index.csv").itertuples():
        for path in (folder / f"{plant.name}_{part}.csv" for part in ("train", "test")):
            record = tautnet.read_record(path, plant.inputs.split(), plant.outputs.split(), dt=1)
            said = [*treated([record], (), KINDS)[1]]
            yield path.name, said + [one for one in findings([record]) if one.kind == "follower"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100, help="of each family")
    parser.add_argument("--seed", type=int, default=0)
    given, rows = parser.parse_args(), []
    warnings.simplefilter("ignore", tautnet.TautnetWarning)
    for name, controlled in (("Open loop", False), ("PI control", True)):
        each = [mistakes(simulated_log((given.seed, k), controlled)) for k in range(given.cases)]
        counts = Counter(mistake for own in each for mistake in own)
        rows.append([name, each.count([]), ", ".join(f"{k} in {n}" for k, n in counts.items())])
    print_table(["Family", "Logs without a mistake", "Mistakes"], rows)
    for length in (40_000, 400_000):
        frame, began = simulated_log(given.seed, True, length).frame, time.process_time()
        screened(frame)
        print(f"{length} rows of {frame.shape[1]} tags: {time.process_time() - began:.1f} CPU s")
    folder = data_folder() / "plants"
    files = dict(on_real_plants(folder))
    print(f"{sum(not said for said in files.values())} of {len(files)} real records draw no word")
    for name, said in files.items():
        for one in said:
            print(f"{name}: {one}")


if __name__ == "__main__":
    main()

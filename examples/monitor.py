"""Watch a live plant, and flag a frozen sensor, a bias and a drift.

The observer's interval says where the next reading should be. A sudden fault leaves it. The
observer then follows the readings, so a fault that lasts, or creeps in, shows beside the free run.
"""

from collections import deque

import numpy as np

import tautnet

NOISE, WINDOW = 0.01, 20

rng = np.random.default_rng(0)


def plant(samples):
    """Stands in for the real machine: a valve that moves now and then, and a lag."""
    valve, level = rng.uniform(-1, 1, samples // 10).repeat(10), np.zeros(samples)
    for k in range(samples - 1):
        level[k + 1] = 0.8 * level[k] + 0.2 * np.tanh(valve[k])
    return valve, level + NOISE * rng.normal(size=samples)


def first_alarm(fit, valves, readings):
    """The first sample that raises one, and what it looks like."""
    observer, blind = fit.model.observer(), fit.model.observer()
    values, outside, gaps = (deque(maxlen=WINDOW) for _ in range(3))
    for now, (valve, reading) in enumerate(zip(valves, readings, strict=True)):
        _, low, high = observer.forecast([valve])
        observer.step(valve, reading)
        free_run = blind.step(valve, reading if now < WINDOW else None)
        # How far outside the interval it lies, in widths of the interval.
        outside.append((max(low - reading, reading - high) / (high - low)).item())
        values.append(reading)
        gaps.append(reading - free_run.item())
        if now < 2 * WINDOW:
            continue
        if len(set(list(values)[-5:])) == 1:
            return now, "frozen"
        if abs(np.median(gaps)) > 4 * fit.held_out_rmse.item():
            return now, "bias" if max(outside) > 1 else "drift"
    return None, "sound"


valves, readings = plant(800)
fit = tautnet.fit(tautnet.Record(u=valves, y=readings, dt=1.0), tautnet.StateSpace(1, 3))

valves, readings = plant(600)
since = np.maximum(np.arange(600) - 200, 0)
faults = {
    "sound": readings,
    "frozen": np.where(since, readings[200], readings),
    "bias": readings + 0.15 * (since > 0),
    "drift": readings + 0.0005 * since,
}
for fault, measured in faults.items():
    when, found = first_alarm(fit, valves, measured)
    print(f"{fault}: " + (f"'{found}' at sample {when}" if when else "no alarm"))
    assert found == fault

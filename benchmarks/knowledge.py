"""Real plants fitted without and with what their engineer knows, and then held at constant inputs.

python -m benchmarks.knowledge [--plants building heaters river] [--seed 0]
"""

import argparse
import time
import warnings

import numpy as np

import tautnet
from benchmarks.common import data_folder, print_table
from benchmarks.records import error

WEATHER, HEATERS, SENSORS = ["T_ext", "P_hea", "I_sol"], ["Q1", "Q2"], ["T1", "T2"]
WARMING = {(cause, "T_int"): "+" for cause in WEATHER}
HEATING = {(cause, effect): "+" for cause in HEATERS for effect in SENSORS}
# The files, their columns, the statements, and the inputs that are held for so many samples.
PLANTS = {
    "building": (
        "building",
        WEATHER,
        ["T_int"],
        {"stable": True, "gains": WARMING},
        [10, 0, 0],
        3000,
    ),
    "heaters": (
        "tclab",
        HEATERS,
        SENSORS,
        {"stable": True, "at_rest": True, "gains": HEATING},
        [0, 0],
        3000,
    ),
    "river": ("fulda", ["rain", "tmean"], ["Q"], {"bounds": {"Q": (0, None)}}, [0, 15], 200),
}


def switched_off_before(record):
    """The log begins as a heater is switched on, so the rest before that needs a row."""
    t = np.r_[2 * record.t[0] - record.t[1], record.t]
    u, y = np.vstack([0 * record.u[0], record.u]), np.vstack([record.y[0], record.y])
    return tautnet.Record(t, u, y, inputs=record.inputs, outputs=record.outputs)


def rows(name, seed):
    stem, inputs, outputs, stated, held, samples = PLANTS[name]
    train, test = (
        tautnet.read_record(data_folder() / f"plants/{stem}_{part}.csv", inputs, outputs)
        for part in ("train", "test")
    )
    train = switched_off_before(train) if stated.get("at_rest") else train
    for knowledge in (None, tautnet.Knowledge(**stated)):
        began = time.process_time()
        fit = tautnet.fit(train, knowledge=knowledge, seed=seed, jobs=1)
        seconds = time.process_time() - began
        y = fit.model.run(tautnet.Record(u=np.tile(held, (samples, 1)), dt=fit.model.step)).y
        figures = fit.held_out_rmse, error(fit.model, test, None), y[-1], y.min(axis=0)
        cells = (", ".join(f"{value:.3g}" for value in one) for one in figures)
        yield [name, "yes" if knowledge else "no", *cells, seconds]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plants", nargs="+", choices=PLANTS, default=list(PLANTS))
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    warnings.filterwarnings("ignore", ".*outside the training range")
    header = ["Plant", "Knowledge", "Held-out RMSE", "Test RMSE", "Held: last", "Lowest", "CPU s"]
    print_table(header, (row for name in given.plants for row in rows(name, given.seed)))


if __name__ == "__main__":
    main()

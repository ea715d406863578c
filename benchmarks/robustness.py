"""Identification with no settings on simulated plants, against its linear model and the truth.

python -m benchmarks.robustness [--plants 30] [--cases 8] [--families NAME...] [--seed 0] [--jobs N]

``--plants 0`` leaves out the varied plants, and ``--cases 0`` the families of troubled records.
"""

import argparse
import time
import warnings

import joblib
import numpy as np

import tautnet
from benchmarks import plants
from benchmarks.common import print_table
from benchmarks.records import error

LENGTHS = (300, 500, 1000, 2000)
NOISES = (0.003, 0.03, 0.2)
WARMUP, HORIZON = 50, 5
FAMILIES = {family.__name__: family for family in plants.FAMILIES}


def trial(number, seed):
    warnings.simplefilter("ignore", tautnet.TautnetWarning)
    kind, samples = plants.KINDS[number % len(plants.KINDS)], LENGTHS[number % len(LENGTHS)]
    noise = NOISES[number % len(NOISES)]
    train, new = plants.records(kind, (seed, number), samples, noise)
    truth = plants.records(kind, (seed, number), samples, noise, clean=True)[1]
    began = time.process_time()
    model = tautnet.fit(train, jobs=1).model
    seconds = time.process_time() - began
    own, linear = (
        float(error(one, new, WARMUP)[0] / train.y.std()) for one in (model, model.baseline)
    )
    return [
        kind.__name__,
        samples,
        noise,
        own,
        linear,
        own / linear,
        error(model, truth, WARMUP)[0] / error(model.baseline, truth, WARMUP)[0],
        seconds,
        model.describe().split(";")[0],
    ]


def fitted(record):
    """The default model, and the warnings that its fit gave."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", tautnet.TautnetWarning)
        model = tautnet.fit(record, jobs=1).model
    return model, [str(w.message) for w in caught if w.category is tautnet.TautnetWarning]


def without_repeats(record):
    """The record as --drop-repeats reads it."""
    y = np.where(np.diff(record.y, axis=0, prepend=np.nan) == 0, np.nan, record.y)
    return tautnet.Record(t=record.t, u=record.u, y=y)


def step_response(model, record):
    """For each unit of a small step from rest at the mean input, by two free runs."""
    level, size = record.u.mean(), 0.1 * record.u.std()
    runs = (np.r_[np.full(3000, level), np.full(600, level + step)] for step in (0, size))
    still, moved = (model.run(tautnet.Record(u=u, dt=1.0)).y[3000:, 0] for u in runs)
    return (moved - still) / size


def troubled(name, number, seed):
    """The figures of one case, by their headings. Advice to drop repeats is followed."""
    warnings.simplefilter("ignore", tautnet.TautnetWarning)
    case = FAMILIES[name]((seed, number))
    began = time.process_time()
    model, said = fitted(case.train)
    row = {"Family": name, "Samples": len(case.train), "CPU s": time.process_time() - began}
    if any("--drop-repeats" in message for message in said):
        model = fitted(without_repeats(case.train))[0]

    def free_run(one):
        return float(error(one, case.truth, WARMUP)[0] / case.truth.y.std())

    if case.truth:
        row["Error"] = free_run(model)
    if case.sound:
        row["Over sound"] = row["Error"] / free_run(fitted(case.sound)[0])
    if case.truth and case.gain:
        step = step_response(model, case.train) / case.gain
        row["Gain error"] = abs(step[-1] - 1)
        row["Right"] = bool(step[0] == 0 and step.min() > -0.02 and row["Gain error"] < 0.15)
    if case.new:
        ahead = model.score(case.new, WARMUP, horizon=HORIZON).k_step_rmse[0]
        row["Forecast"] = ahead / case.true_forecast_error(HORIZON, WARMUP)
    warned = "; ".join(" ".join(message.split()[:7]) for message in said)
    return row | {"Model": model.describe().split(";")[0], "Warnings": warned}


def shown(header, work, jobs, cells=lambda row: row):
    """Print each row as it is finished, and return them all."""
    rows = []
    finished = joblib.Parallel(jobs, return_as="generator")(work)
    print_table(header, (rows.append(row) or cells(row) for row in finished))
    return rows


def varied_plants(count, seed, jobs):
    work = (joblib.delayed(trial)(number, seed) for number in range(count))
    header = ["Plant", "Samples", "Noise", "Error", "Linear", "Ratio", "Without noise"]
    header += ["CPU s", "Model"]
    rows = shown(header, work, jobs)
    errors, ratios = (np.array([row[k] for row in rows]) for k in (3, 5))
    print(
        f"\nErrors are parts of the training output's spread. Diverged: {np.isinf(errors).sum()}."
    )
    print("Without noise: the ratio on the same new record, before its noise is added.")
    print(
        f"Over 10% worse than linear: {np.sum(~(ratios <= 1.1))}. Worst ratio: {ratios.max():.3g}."
    )
    print()


def troubled_records(names, count, seed, jobs):
    work = (joblib.delayed(troubled)(name, k, seed) for name in names for k in range(count))
    figures = ["Error", "Over sound", "Gain error", "Forecast"]
    header = ["Family", "Samples", *figures, "Right", "CPU s", "Model", "Warnings"]
    rows = shown(header, work, jobs, lambda row: [row.get(key, "") for key in header])

    def summary(name):
        own = [row for row in rows if row["Family"] == name]
        columns = (
            [np.inf if np.isnan(row[key]) else row[key] for row in own if key in row]
            for key in figures
        )
        cells = (f"{np.median(c):.3g} ({max(c):.3g})" if c else "" for c in columns)
        counts = (sum(bool(row.get(key)) for row in own) for key in ("Right", "Warnings"))
        return [name, *cells, *(f"{n} of {count}" if n else "" for n in counts)]

    print(
        "\nError: the free run's on a noise-free record, over its spread. Over sound: that, over"
        "\nthe error with a sound sensor (aim: 2 with spikes). Gain error: the static gain's, as a"
        f"\npart (aim: 0.15). Forecast: the error {HORIZON} samples ahead, over the true model's"
        "\n(aim: 1.5 if unstable). Each is the median, with the worst in brackets. Right: the"
        "\nstep response starts at 0, never goes 2% the wrong way, and ends within 15%.\n"
    )
    print_table(["Family", *figures, "Right", "Warned"], map(summary, names))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plants", type=int, default=30)
    parser.add_argument("--cases", type=int, default=8, help="of each family")
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1)
    given = parser.parse_args()
    if given.plants:
        varied_plants(given.plants, given.seed, given.jobs)
    if given.cases:
        troubled_records(given.families, given.cases, given.seed, given.jobs)


if __name__ == "__main__":
    main()

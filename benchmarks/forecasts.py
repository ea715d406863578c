"""Forecasts beside peers: their speed beside an earlier release, and their error beside Chronos-2.

python -m benchmarks.forecasts speed [--against COMMIT]
python -m benchmarks.forecasts chronos [--origins 30]        needs: pip install chronos-forecasting
"""

import argparse
import time
import warnings

import numpy as np

import tautnet
from benchmarks.common import ROOT, checkout, print_table, python
from benchmarks.records import HORIZONS, WARMUP, geometric_mean, plant, plant_index

TIMED = ("actuator", "heating", "industrial_dryer", "tclab", "wind_turbine")
CONTEXT = 512


def timed(given):
    """Prints the rows a CPU second of a default model, by whichever tautnet is on the path."""
    for name in TIMED:
        train, test = plant(name)
        model, times = tautnet.fit(train, seed=1, jobs=1).model, []
        for _ in range(4):
            began = time.process_time()
            model.forecast(test, 10)
            times.append(time.process_time() - began)
        print(len(test) / min(times))


def speed(given):
    then, now = (
        np.array(python(source, "benchmarks.forecasts", "timed").split(), float)
        for source in (checkout(given.against), ROOT / "src")
    )
    rows = [[name, a, b, b / a] for name, a, b in zip(TIMED, then, now, strict=True)]
    print_table(["Plant", "Rows a second, then", "Now", "Ratio"], rows)
    print(f"\nGeometric mean of the ratios: {geometric_mean([row[-1] for row in rows]):.2f}")


def chronos(given):
    """Chronos also sees the end of the training record, and the inputs up to 10 ahead."""
    from chronos import Chronos2Pipeline

    peer, far = Chronos2Pipeline.from_pretrained("amazon/chronos-2"), max(HORIZONS)

    def ratios(name):
        train, test = plant(name)
        model = tautnet.fit(train, seed=1, jobs=1).model
        origins = np.unique(np.linspace(WARMUP, len(test) - far, given.origins).astype(int))
        u, y = (np.vstack([getattr(train, z), getattr(test, z)]) for z in "uy")

        def task(now):
            past = slice(max(now - CONTEXT, 0), now)
            return {
                "target": y[past].T,
                "past_covariates": {f"u{k}": one for k, one in enumerate(u[past].T)},
                "future_covariates": {f"u{k}": one for k, one in enumerate(u[now:][:far].T)},
            }

        _, medians = peer.predict_quantiles([task(len(train) + k) for k in origins], far)
        for horizon in HORIZONS:
            rows = origins + horizon - 1
            made = model.forecast(test, horizon).y[rows], np.array(medians)[:, :, horizon - 1]
            ours, theirs = (np.sqrt(np.mean((one - test.y[rows]) ** 2, axis=0)) for one in made)
            yield geometric_mean(ours / theirs)

    def rows():
        table, index = [], plant_index()
        single = index.index[~(index.inputs + index.outputs).str.contains(" ")]
        for name in given.only or single:
            table.append([*ratios(name)])
            yield [name, *table[-1]]
        yield ["All", *geometric_mean(table, 0)]
        yield ["Chronos is ahead on", *np.sum(np.array(table) > 1, axis=0)]

    print_table(["Plant", "Error over Chronos-2's, 1 ahead", "10 ahead"], rows())


def main():
    parts = {"speed": speed, "chronos": chronos, "timed": timed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--against", default="9c96a24")
    parser.add_argument("--origins", type=int, default=30)
    parser.add_argument("--only", nargs="+", help="by default, plants of one input and one output")
    given = parser.parse_args()
    warnings.simplefilter("ignore", tautnet.TautnetWarning)
    parts[given.part](given)


if __name__ == "__main__":
    main()

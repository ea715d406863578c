"""What each constant of the search's policy is worth, on simulated plants and training records.

python -m benchmarks.ablation [--only NAME ...]

No test record is used: each training record's last 30% tests a fit to the rest.
"""

import argparse
import time
import warnings
from dataclasses import replace

import numpy as np

import tautnet
from benchmarks import plants
from benchmarks.common import print_table
from benchmarks.records import SPLITS, error, geometric_mean
from tautnet.identify.search import policy

OTHERS = {
    "budget": 0.5,
    "finish": 0.0,
    "colour": 0.0,
    "parts": 4,
    "heat": 25,
    "leaders": (2,),
    "patience": 1,
    "forecast_share": 0.0,
    "size_price": 0.0,
    "decay": 0.05,
    "team": 1,
    "significance": 0.0,
}
SIMULATED = (plants.overflowing, plants.wiener, plants.hammerstein, plants.oscillating)


def cases():
    for number, kind in enumerate(SIMULATED):
        yield plants.records(kind, (1, number), 500, 0.03)
    for name in ("drives", "ball_beam", "industrial_dryer", "power_plant"):
        *others, last = SPLITS[name].training()
        cut = int(0.7 * len(last))
        yield [*others, last[:cut]], last[cut - 10 :]


def errors(chosen):
    policy.POLICY, began = chosen, time.process_time()
    found = [
        geometric_mean(error(tautnet.fit(train, jobs=1).model, test, 10)) for train, test in cases()
    ]
    return np.array(found), time.process_time() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=OTHERS, default=list(OTHERS))
    names, usual = parser.parse_args().only, policy.POLICY
    warnings.simplefilter("ignore", tautnet.TautnetWarning)
    errors(replace(usual, budget=0.01))  # loads the kernels
    base, seconds = errors(usual)

    def row(name):
        own, spent = errors(replace(usual, **{name: OTHERS[name]}))
        figures = geometric_mean(own / base), max(own / base), spent / seconds
        return [name, getattr(usual, name), OTHERS[name], *figures]

    print_table(["Constant", "Value", "Other", "Error", "Worst", "CPU time"], map(row, names))


if __name__ == "__main__":
    main()

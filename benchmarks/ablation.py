"""What each number of the search's policy is worth, on the logs of real plants.

python -m benchmarks.ablation [--only NAME ...] [--keep FOLDER]

Searches that differ in one number share most of their trials, so those are trained once and kept.
Work is therefore counted as the search counts it, in estimated seconds.
"""

import argparse
import tempfile
import warnings
from dataclasses import dataclass, field, fields
from pathlib import Path

import numpy as np

import tautnet
from benchmarks.common import print_table
from benchmarks.records import WARMUP, error, geometric_mean, plant, plant_index
from tautnet.identify.checkpoint import Checkpoint
from tautnet.identify.fitting import fit_with
from tautnet.identify.policy import Policy

# Where it can, the other value switches its rule off.
OTHERS = {
    "budget": 4.0,
    "progress": 1.6,
    "screened": 2000,
    "smoothness": 0.0,
    "iterations": 4,
    "parents": 1,
    "outlook": 0.0,
    "variations": 2,
    "restart_gain": 0.0,
    "decay": 1.0,
    "start_precision": 0.003,
    "forecast_share": 0.0,
    "forecast_floor": 0.0,
    "free_share": 0.7,
    "loop_scale": 1.0,
    "size_price": 0.0,
    "drift_price": 0.0,
    "runaway_price": 0.0,
    "temperature": 0.0,
    "underfit": np.inf,
    "trim": 0.0,
    "members": 1,
}


@dataclass(frozen=True)
class Counting(Checkpoint):
    """It notes the cost of every trial, be it new or kept."""

    costs: list = field(default_factory=list)

    def keep(self, task, reached):
        self.costs.append(task.cost(reached))
        super().keep(task, reached)

    def recall(self, task):
        if (reached := super().recall(task)) is not None:
            self.costs.append(task.cost(reached))
        return reached


def errors(policy, folder):
    """Each plant's free-run error, and the work of all the fits."""
    kept, options, found = Counting(folder), tautnet.FitOptions(seed=1, jobs=1), []
    for train, test in map(plant, plant_index().index):
        model = fit_with(options, train, checkpoint=kept, policy=policy).model
        found.append(geometric_mean(error(model, test, WARMUP)))
    return np.array(found), sum(kept.costs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    names = [one.name for one in fields(Policy)]
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--keep", type=Path, help="a folder for the trials, which take 5 GB")
    given = parser.parse_args()
    warnings.simplefilter("ignore", tautnet.TautnetWarning)
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.keep or Path(scratch)
        usual, work = errors(Policy(), folder)

        def row(name):
            own, spent = errors(Policy(**{name: OTHERS[name]}), folder)
            finite = (own / usual)[np.isfinite(own)]
            ratios = geometric_mean(finite), max(finite), len(own) - len(finite), spent / work
            return [name, getattr(Policy, name), OTHERS[name], *ratios]

        header = ["Number", "Value", "Changed to", "Mean error", "Worst", "Diverged", "Work"]
        print_table(header, map(row, given.only))


if __name__ == "__main__":
    main()

"""``fit`` in the nested and the simultaneous formulation, with 2 states and 8 units.

python -m benchmarks.formulations [--seeds 3]
"""

import argparse
import time
import warnings

import numpy as np
from scipy.integrate import solve_ivp

import tautnet
from benchmarks.common import print_table
from benchmarks.records import error
from tautnet.identify.demo_plant import spring_record


def van_der_pol():
    t = np.arange(1500) * 0.1

    def rate(_, x):
        return [x[1], 1.5 * (1 - x[0] ** 2) * x[1] - x[0]]

    record = tautnet.Record(t, y=solve_ivp(rate, t[[0, -1]], [2, 0], t_eval=t, rtol=1e-9).y[0])
    return record[:1000], record[1000:]


def cell(train, test, formulation, seeds):
    errors, seconds = [], []
    for seed in range(seeds):
        began, network = time.process_time(), tautnet.StateSpace(2, 8)
        model = tautnet.fit(train, network, formulation=formulation, seed=seed, jobs=1).model
        seconds.append(time.process_time() - began)
        errors.append(error(model, test, 50)[0] / test.y.std())
    return f"{np.median(errors):.2%} ({max(errors):.2%}); {np.median(seconds):.1f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds, formulations = parser.parse_args().seeds, ("nested", "simultaneous")
    warnings.simplefilter("ignore", tautnet.TautnetWarning)
    plants = {
        "Stiffening spring": (spring_record(1000, 0), spring_record(1000, 1)),
        "Van der Pol, no input": van_der_pol(),
    }
    rows = (
        [name, *(cell(*own, one, seeds) for one in formulations)] for name, own in plants.items()
    )
    print_table(["Plant", *formulations], rows)


if __name__ == "__main__":
    main()

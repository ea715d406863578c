"""How often the checks of a record speak up, on simulated records whose faults are known.

python -m benchmarks.diagnosis [--cases 100] [--seed 0]
"""

import argparse
import time
import warnings
from collections import Counter

import numpy as np

import tautnet
from benchmarks import plants
from benchmarks.common import print_table
from tautnet.identify.diagnosis import findings, without_spikes


def row(family, cases, seed):
    said, spikes, caught, seconds = Counter(), 0, 0, 0.0
    for case in (family((seed, number)) for number in range(cases)):
        began = time.process_time()
        (record,) = without_spikes([case.train])
        said.update(finding.kind for finding in findings([record]))
        seconds += time.process_time() - began
        left_out = np.isnan(record.y)
        true = case.train.y != (case.sound if family is plants.spiked else case.train).y
        spikes, caught = spikes + true.sum(), caught + (true & left_out).sum()
        said["false spike"] += int((left_out & ~true).any())
    words = ", ".join(f"{kind} in {count}" for kind, count in (+said).items()) or "none"
    return [family.__name__, words, f"{caught} of {spikes}" * bool(spikes), 1e3 * seconds / cases]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100, help="of each family")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    warnings.simplefilter("ignore", tautnet.TautnetWarning)
    rows = (row(family, given.cases, given.seed) for family in plants.FAMILIES)
    print_table(["Family", "Findings", "Spikes found", "CPU ms a record"], rows)


if __name__ == "__main__":
    main()

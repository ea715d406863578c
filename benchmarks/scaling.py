"""How a simultaneous iteration's time and memory grow with the record, and what a second core adds.

Each case runs in a process of its own, so that its peak memory is its own. Times are those of the
fastest iteration. Slower ones retry their step, as often as the record happens to need, and so do
not do the same work in every case.
"""

import argparse
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np

from benchmarks.common import print_table
from tautnet.networks.state_space import Layer, StateSpaceNetwork, layer_weights
from tautnet.trajectory.grid import sampled_segment
from tautnet.trajectory.problem import Problem, free_run
from tautnet.trajectory.schemes import EULER
from tautnet.trajectory.solve import Guess, Settings, solve

STATES, HIDDEN = 4, 12
NETWORK = StateSpaceNetwork(STATES, 1, 1, HIDDEN)
ITERATIONS = 4


def synthetic(samples, records):
    """Noisy records of a stable network, and that network without its units as the guess."""
    rng, width = np.random.default_rng(0), STATES + 2
    spin = rng.normal(size=(STATES, STATES))
    linear = np.c_[(spin - spin.T) / 2 - np.eye(STATES) / 2, 3 * np.ones(STATES), np.zeros(STATES)]
    inner, outer = 0.4 * rng.normal(size=(HIDDEN, width)), 0.1 * rng.normal(size=(STATES, HIDDEN))
    read_out = Layer(np.eye(1, width), np.zeros((0, width)), np.zeros((1, 0)))
    plant, weights = (layer_weights(Layer(linear, inner, w), read_out) for w in (outer, 0 * outer))
    segments, states = [], []
    for u in rng.normal(size=(records, samples // records, 1)):
        segment = sampled_segment(EULER, np.full(len(u) - 1, 0.1), u, u)
        y = free_run(NETWORK, EULER, plant, segment, np.zeros(STATES))[1]
        segments.append(replace(segment, targets=y + 0.01 * rng.normal(size=y.shape)))
        states.append(free_run(NETWORK, EULER, weights, segment, np.zeros(STATES))[0])
    return Problem(NETWORK, EULER, tuple(segments)), Guess(weights, states)


def measure(samples, records, jobs):
    """The least seconds of an iteration, and the process's peak megabytes."""
    solve(*synthetic(500, 1), Settings(max_iter=1))  # loads the kernels
    history = solve(*synthetic(samples, records), Settings(max_iter=ITERATIONS, jobs=jobs)).history
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    seconds = np.diff([row.seconds for row in history])
    return float(seconds.min()), round(peak / (1e6 if sys.platform == "darwin" else 1e3))


def apart(*case):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure, *case).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a fifth of the samples")
    long = 200_000 if parser.parse_args().quick else 1_000_000
    rows = []
    for samples, records in ((long // 10, 1), (long, 1), (long, 50)):
        (one, small), (two, large) = (apart(samples, records, jobs) for jobs in (1, 2))
        rows.append([f"{samples:,}", records, one, two, one / two, max(small, large)])
    print(f"{STATES} states, {NETWORK.size} weights\n")
    print_table(["Samples", "Records", "s, one core", "s, two cores", "Speed-up", "Peak MB"], rows)
    print(f"\nTen times the samples take {rows[1][2] / rows[0][2]:.1f} times as long.")


if __name__ == "__main__":
    main()

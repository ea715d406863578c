"""How a simultaneous iteration's time and memory grow with the record, and what a second core adds.

Each case runs in a process of its own, so that its peak memory is its own. Times are those of the
fastest iteration. Slower ones retry their step, as often as the record happens to need, and so do
not do the same work in every case.
"""

import argparse
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np
from scipy.signal import lfilter

import tautnet
from benchmarks.common import print_table
from tautnet.networks.layers import Layer, layer_weights
from tautnet.networks.state_space import StateSpaceNetwork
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
    seconds = np.diff([row.seconds for row in history])
    return float(seconds.min()), peak_megabytes()


def whole_fit(samples):
    """The CPU seconds of ``fit`` with no settings, and the process's peak megabytes."""
    rng = np.random.default_rng(0)
    u = rng.normal(size=samples)
    y = np.tanh(lfilter([0, 0.3], [1, -1.5, 0.7], u)) + 0.01 * rng.normal(size=samples)
    record = tautnet.Record(u=u, y=y, dt=1.0)
    tautnet.fit(record[:100], tautnet.StateSpace(2, 2), max_iter=2)  # loads the kernels
    began = time.process_time()
    tautnet.fit(record, jobs=1)
    return time.process_time() - began, peak_megabytes()


def peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return round(peak / (1e6 if sys.platform == "darwin" else 1e3))


def apart(work, *case):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *case).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a fifth of the samples")
    parser.add_argument("--fit", action="store_true", help="a whole fit, in place of an iteration")
    given = parser.parse_args()
    long = 200_000 if given.quick else 1_000_000
    if given.fit:
        fits = ([f"{samples:,}", *apart(whole_fit, samples)] for samples in (long // 10, long))
        print_table(["Samples", "CPU s", "Peak MB"], fits)
        return
    rows = []
    for samples, records in ((long // 10, 1), (long, 1), (long, 50)):
        (one, small), (two, large) = (apart(measure, samples, records, jobs) for jobs in (1, 2))
        rows.append([f"{samples:,}", records, one, two, one / two, max(small, large)])
    print(f"{STATES} states, {NETWORK.size} weights\n")
    print_table(["Samples", "Records", "s, one core", "s, two cores", "Speed-up", "Peak MB"], rows)
    print(f"\nTen times the samples take {rows[1][2] / rows[0][2]:.1f} times as long.")


if __name__ == "__main__":
    main()

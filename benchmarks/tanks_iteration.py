"""CPU time of one iteration on the simultaneous Cascaded Tanks problem: native against Ipopt."""

import argparse
import os
import time
from functools import partial

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from benchmarks.common import data_folder, print_table
from tautnet.networks.layers import Layer, layer_weights
from tautnet.networks.state_space import StateSpaceNetwork
from tautnet.trajectory.grid import sampled_segment
from tautnet.trajectory.ipopt.solver import Ipopt
from tautnet.trajectory.problem import Problem, free_run
from tautnet.trajectory.schemes import EULER
from tautnet.trajectory.solve import Guess, Settings, solve

STATES, HIDDEN = 2, 8


def tanks():
    """The training record, and two lags in series with idle units as the guess."""
    table = np.loadtxt(data_folder() / "sysid/cascaded_tanks_train.csv", delimiter=",", skiprows=1)
    u, y = np.hsplit((table[:, 1:] - table[:, 1:].mean(axis=0)) / table[:, 1:].std(axis=0), 2)
    network = StateSpaceNetwork(STATES, 1, 1, HIDDEN)
    lags = np.array([[-1.0, 0.0, 2.0, 0.0], [1.0, -1.0, 0.0, 0.0]])
    inner = 0.3 * np.random.default_rng(0).normal(size=(HIDDEN, 4))
    read_out = Layer(np.eye(1, 4, 1), np.zeros((0, 4)), np.zeros((1, 0)))
    weights = layer_weights(Layer(lags, inner, np.zeros((STATES, HIDDEN))), read_out)
    segment = sampled_segment(EULER, np.full(len(u) - 1, 0.05), u, y)
    states, _ = free_run(network, EULER, weights, segment, np.zeros(STATES))
    return Problem(network, EULER, (segment,), decay=1e-4), Guess(weights, [states])


def per_iteration(name, run):
    began = time.process_time()
    solution = run()
    milliseconds = 1e3 * (time.process_time() - began) / len(solution.history)
    return [name, len(solution.history), milliseconds, solution.objective]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer iterations")
    iterations = 15 if parser.parse_args().quick else 100
    problem, guess = tanks()
    ipopt = Ipopt(problem, guess.weights, max_iter=iterations)
    native = partial(solve, problem, guess, Settings(max_iter=iterations))
    native()  # loads the kernels
    # One run is too short to time well, so this is the median of nine.
    ours = sorted(per_iteration("Native", native) for _ in range(9))[4]
    theirs = per_iteration("Ipopt, exact Hessian", lambda: ipopt.solve(guess))
    print(f"{len(guess.states[0])} samples, {STATES} states, {problem.network.size} weights\n")
    print_table(["Solver", "Iterations", "ms each", "Replayed objective"], [ours, theirs])
    print(f"\nA native iteration is {theirs[2] / ours[2]:.0f} times faster.")


if __name__ == "__main__":
    main()

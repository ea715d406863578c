"""CPU time to a replayed objective below 1e-5 on the circle: the native solver against Ipopt."""

import argparse
import os
import time
from functools import partial

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from benchmarks.circle import GOOD, Circle
from benchmarks.common import print_table
from tautnet.threads import serial_blas
from tautnet.trajectory.solve import Guess, Settings, solve

CASES = (("S", 0.1), ("L", 0.1), ("L", 0.01))
FIRST = 1000  # The solver's constants were tuned on earlier starts.
PATIENCE = 60.0  # seconds, after which a start counts as a failure


def timed(run):
    """Seconds, which are infinite for a failure, and iterations."""
    began = time.process_time()
    solution = run()
    seconds = time.process_time() - began
    return seconds if solution.objective < GOOD else np.inf, len(solution.history)


def race(window, step, starts, ipopt_starts):
    circle = Circle(window, step)
    problem, ipopt, settings = circle.problem(), circle.ipopt(), Settings(stop_at=GOOD)
    solve(problem, circle.guess(0), settings)  # loads the kernels
    ours, theirs = [], []
    for start in range(FIRST, FIRST + starts):
        guess = circle.guess(start)
        ours.append(timed(partial(solve, problem, guess, settings)))
        if start < FIRST + ipopt_starts:
            limits = {"stop_at": GOOD, "deadline": time.monotonic() + PATIENCE}
            theirs.append(
                timed(partial(ipopt.solve, guess, overlap=circle.overlap(start), **limits))
            )
    cells = [f"{window}, dt {step}"]
    for runs in (np.array(ours), np.array(theirs)):
        seconds, iterations = np.median(runs, axis=0)
        cells += [
            f"{np.isfinite(runs[:, 0]).sum()}/{len(runs)}",
            round(iterations),
            f"{1e3 * seconds:.1f}",
        ]
    return [*cells, f"1/{np.median(theirs, axis=0)[0] / np.median(ours, axis=0)[0]:.0f}"]


def converge(starts):
    circle = Circle("S", 0.1)
    problem, ipopt, rows = circle.problem(), circle.ipopt(warm=True), []
    for start in range(starts):
        found = solve(problem, circle.guess(start), Settings(max_iter=3000))
        polished = ipopt.solve(Guess(found.point.weights, found.states, found.multipliers))
        gain = max(1 - polished.objective / found.objective, 0.0)
        figures = (found.objective, found.optimality, found.feasibility, gain)
        rows.append([found.status.converged, len(found.history), *figures])
    print(f"\nS to convergence: {sum(row[0] for row in rows)}/{starts} converged\n")
    print_table(
        ["", "Iterations", "Objective", "Optimality", "Feasibility", "Share that Ipopt then gains"],
        [
            [name, *map(float, of(rows, axis=0)[1:])]
            for name, of in (("Median", np.median), ("Worst", np.max))
        ],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer starts")
    quick = parser.parse_args().quick
    header = [
        "Case",
        "Native solved",
        "Iterations",
        "ms",
        "Ipopt solved",
        "Iterations",
        "ms",
        "Ratio",
    ]
    ipopt_starts = {0.1: 7, 0.01: 1} if quick else {0.1: 30, 0.01: 5}
    with serial_blas():  # once for all starts, as in track
        print_table(header, (race(w, step, 30, ipopt_starts[step]) for w, step in CASES))
        converge(5 if quick else 30)


if __name__ == "__main__":
    main()

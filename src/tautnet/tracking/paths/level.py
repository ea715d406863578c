"""A solution on one grid, its check by an error-controlled solver, and the move to a finer grid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.interpolate import make_interp_spline

from tautnet.arrays import Array
from tautnet.optimize.status import Reason
from tautnet.tracking.paths.path import Path
from tautnet.trajectory.accuracy import reference_run
from tautnet.trajectory.problem import Problem, Rollout, rollout
from tautnet.trajectory.refinement import refine
from tautnet.trajectory.schemes import RK4
from tautnet.trajectory.solution import Guess, Multipliers, Solution

# A network trained by collocation is run by rk4, with substeps until it is this near to DOP853,
# as a part of the target's size.
_RUN_AGREEMENT = 1e-6
_MOST_HALVINGS = 6


@dataclass(frozen=True)
class Level:
    """The solution of ``problem``, which is ``path`` at this step, and the one it refines."""

    path: Path
    step: float
    problem: Problem
    solution: Solution
    coarser: "Level | None" = None

    @cached_property
    def reference(self) -> Array:
        """The outputs at the grid points by DOP853."""
        path, (segment,) = self.path, self.problem.segments

        def inputs(t: Array) -> Array:
            return path.inputs.at(t * path.time_scale)

        between = inputs if path.network.inputs else "hold"
        weights = self.solution.point.weights
        return reference_run(path.network, weights, segment, path.start, between)

    @property
    def size(self) -> float:
        """The target's largest magnitude, or 1 if it is zero throughout."""
        return float(np.abs(self.problem.segments[0].targets).max()) or 1.0

    def gap(self, outputs: Array) -> float:
        """The largest distance of outputs at the grid points from DOP853's, within the window."""
        gaps = np.abs(outputs - self.reference)[self.problem.segments[0].weighting > 0]
        return float(np.where(np.isnan(gaps), np.inf, gaps).max())

    def departure(self) -> float:
        """The gap of the trajectory that training saw: the free run, or the collocated states.

        A stop at ``stop_at`` rests on a free run, and leaves defects that no finer grid removes.
        """
        if self.problem.scheme.explicit or self.solution.status.reason is Reason.TARGET_REACHED:
            return self.gap(rollout(self.problem, self.solution.point).outputs[0])
        return self.gap(self.solution.states[0][:, self.path.outputs])

    def run(self) -> tuple[int, Rollout]:
        """The substeps with which a model runs these weights, and that run."""
        if self.problem.scheme.explicit:
            return 1, rollout(self.problem, self.solution.point)

        def at(substeps: int) -> tuple[int, Rollout]:
            return substeps, rollout(
                self.path.problem(RK4, self.step, substeps), self.solution.point
            )

        def near(run: tuple[int, Rollout]) -> bool:
            return self.gap(run[1].outputs[0][:: run[0]]) <= _RUN_AGREEMENT * self.size

        return refine(at(1), near, lambda run: at(2 * run[0]), _MOST_HALVINGS)[0]

    def halved(self, points: int) -> Guess:
        """The solution as a warm start at half the step, on a grid of so many points."""
        (states,), known = self.solution.states, self.solution.multipliers
        at = np.arange(points) / 2
        finer = np.clip(_sample(states, at, 3), *self.path.state_bounds)
        finer[0] = states[0]
        # A defect's multiplier is the costate at its step's end. A bound's is a rate times a step.
        defects = _sample(known.defects[0], np.maximum(at[1:] - 1, 0), 1)
        multipliers = Multipliers([defects], known.weights, [_sample(known.states[0], at, 1) / 2])
        return Guess(self.solution.point.weights, [finer], multipliers)


def _sample(rows: Array, at: Array, degree: int) -> Array:
    """Interpolate between rows, which are numbered from 0."""
    spline = make_interp_spline(np.arange(len(rows)), rows, k=min(degree, len(rows) - 1))
    return np.ascontiguousarray(spline(at))

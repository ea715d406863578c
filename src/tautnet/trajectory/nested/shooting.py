"""The nested formulation: weights and initial states are the unknowns of a free run."""

from dataclasses import replace
from typing import Any

import numpy as np

from tautnet.arrays import Array
from tautnet.errors import InputError
from tautnet.optimize.levenberg import NormalEquations, Outcome, levenberg_marquardt
from tautnet.optimize.status import Reason
from tautnet.trajectory.interior.barrier import Barrier
from tautnet.trajectory.interior.formulation import Formulation, Primal
from tautnet.trajectory.interior.loop import InteriorPoint
from tautnet.trajectory.problem import Point, Problem, Rollout, pack, rollout
from tautnet.trajectory.sensitivities import adjoint
from tautnet.trajectory.solution import Settings
from tautnet.trajectory.sweeps.sweeper import Sweeper


class Nested(Formulation):
    """A problem as a function of one vector: the free weights, then the free initial states.

    The bounds and the L1 term are left to the ``barrier``, so ``cost`` is smooth.
    """

    def __init__(self, problem: Problem, start: Point, jobs: int = 1) -> None:
        if problem.bounds_states or not problem.scheme.explicit:
            raise InputError("bounds on states and collocation need the simultaneous formulation")
        self.problem, self._l1 = replace(problem, l1=0.0), problem.l1
        self._sweeper = Sweeper(problem, jobs, problem.free_start)
        self.spans = self._sweeper.spans
        self.barrier = Barrier.on_weights(problem, start.starts.size * problem.free_start)
        self._all = np.concatenate([start.weights, start.starts.ravel()])
        free = np.full(len(self._all), problem.free_start)
        free[: len(start.weights)] = problem.trained
        self._free = np.flatnonzero(free)
        self.x0 = self._all[self._free]
        mean, precision = problem.start_prior
        self._rest, self._stiffness = (
            _stacked(start, *parts)[self._free]
            for parts in ((0.0, mean), (problem.decay, precision))
        )
        self._latest: tuple[Array, Rollout] | None = None

    def point(self, x: Array, states: Array | None = None) -> Point:
        """The weights and initial states that x stands for."""
        network, values = self.problem.network, self._all.copy()
        values[self._free] = x
        return Point(values[: network.size], values[network.size :].reshape(-1, network.states))

    def rollout(self, x: Array) -> Rollout:
        """The free run at x. The latest one is kept, as the derivatives need it next."""
        if self._latest is None or not np.array_equal(x, self._latest[0]):
            self._latest = x.copy(), rollout(self.problem, self.point(x))
        return self._latest[1]

    def cost(self, x: Array) -> float:
        """The objective without the L1 term."""
        return self.rollout(x).objective

    def gradient(self, x: Array) -> Array:
        """The gradient by the adjoint method, at the cost of a few free runs."""
        run = self.rollout(x)
        problem, weights, gradient = self.problem, self.point(x).weights, np.zeros(len(self._all))
        by_starts = gradient[len(weights) :].reshape(len(run.states), -1)
        for segment, states, y, by_start in zip(
            problem.segments, run.states, run.outputs, by_starts, strict=True
        ):
            pull = np.ascontiguousarray(2 * segment.weighting**2 * (y - segment.targets))
            adjoint(pack(problem, segment, weights, states), pull, gradient, by_start)
        return np.asarray(gradient[self._free] + 2 * self._stiffness * (x - self._rest))

    def linearize(self, x: Array) -> NormalEquations:
        """The gradient and the Gauss-Newton matrix."""
        own, n = self._sweeper.trained, self.problem.network.states * self.problem.free_start
        kept, total = np.concatenate([own, np.arange(-n, 0)]), np.zeros((len(x) + 1,) * 2)
        where, states = np.arange(len(kept)), np.concatenate(self.rollout(x).states)
        with np.errstate(over="ignore", invalid="ignore"):
            for whole, _ in self._sweeper.stretches(self.point(x).weights, states):
                total[where[:, None], where] += 2 * whole.gram.take(kept, 0).take(kept, 1)
                where[len(own) :] += n
        matrix = total[1:, 1:] + np.diag(2 * self._stiffness)
        return NormalEquations(matrix, total[0, 1:] + 2 * self._stiffness * (x - self._rest))

    def evaluate(self, x: Array, states: Array | None = None, more: Any = None) -> Primal:
        run = self.rollout(x)
        return Primal(x, np.concatenate(run.states), run.objective)

    def model(self, at: Primal, variance: float) -> tuple[Array, Array, float]:
        local = self.linearize(at.x)
        return local.matrix, local.gradient, 0.0

    def gradient_near(self, at: Primal, x: Array, variance: float) -> Array:
        return self.gradient(x)

    def replayed(self, at: Primal) -> float:
        return self.cost(at.x) + float(np.sum(self._l1 * np.abs(self.point(at.x).weights)))

    def minimize(
        self, x0: Array, max_iter: int = 200, ftol: float = 1e-10, **options: Any
    ) -> Outcome:
        """Minimise as one stage of a larger job, which Ctrl-C must end too.

        Bounds or an L1 term take the interior-point loop, which has no other ``options``.
        """
        if self.barrier.inequalities:
            settings = Settings(formulation="nested", max_iter=max_iter, tol=ftol, **options)
            loop = InteriorPoint(self, self.evaluate(self.barrier.inside(x0, False)), settings)
            status = loop.run()
            return Outcome(
                loop.at.x, loop.replayed(), status, len(loop.history), loop.state.damping
            )
        outcome = levenberg_marquardt(self, x0, max_iter=max_iter, ftol=ftol, **options)
        if outcome.status.reason is Reason.INTERRUPTED:
            raise KeyboardInterrupt
        return outcome


def _stacked(like: Point, per_weight: Array | float, per_state: Array | float) -> Array:
    """A value for each weight, then for each entry of each initial state."""
    starts = np.broadcast_to(per_state, like.starts.shape)
    return np.concatenate([np.broadcast_to(per_weight, like.weights.shape), starts.ravel()])

"""The nested formulation: weights and initial states are the unknowns of a free run.

A long segment is differentiated in pieces, which can run on separate threads. Each piece treats
its first state as an unknown. With S the true derivative of that state, the chain rule then turns
the piece's Gauss-Newton matrix G into ``T' G T``, where T is the identity but for S in the rows
of that state.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from tautnet.arrays import Array
from tautnet.errors import InputError
from tautnet.optimize.levenberg import NormalEquations, Outcome
from tautnet.optimize.status import Reason
from tautnet.threads import spread
from tautnet.trajectory.interior.barrier import Barrier
from tautnet.trajectory.interior.formulation import Formulation, Primal
from tautnet.trajectory.interior.loop import InteriorPoint
from tautnet.trajectory.problem import Point, Problem, Replay, replay
from tautnet.trajectory.sensitivities import adjoint, gram

# Grid points in a piece. It is fixed, so that the sums do not depend on the number of threads.
_PIECE = 8192


class Nested(Formulation[Primal]):
    """A problem as a function of one vector: the free weights, then the free initial states.

    The bounds and the L1 term are left to the barrier of ``loop``, so ``cost`` is smooth.
    """

    def __init__(self, problem: Problem, start: Point, jobs: int = 1) -> None:
        if problem.bounds_states or not problem.scheme.explicit:
            raise InputError("bounds on states and collocation need the simultaneous formulation")
        self.problem, self._jobs = replace(problem, l1=0.0), jobs
        self._barrier = Barrier.on_weights(problem, start.starts.size * problem.free_start)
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
        self._latest: tuple[Array, Replay] | None = None

    def point(self, x: Array) -> Point:
        """The weights and initial states that x stands for."""
        network, values = self.problem.network, self._all.copy()
        values[self._free] = x
        return Point(values[: network.size], values[network.size :].reshape(-1, network.states))

    def replay(self, x: Array) -> Replay:
        """The free run at x. The latest one is kept, as the derivatives need it next."""
        if self._latest is None or not np.array_equal(x, self._latest[0]):
            self._latest = x.copy(), replay(self.problem, self.point(x))
        return self._latest[1]

    def cost(self, x: Array) -> float:
        """The objective without the L1 term."""
        return self.replay(x).objective

    def gradient(self, x: Array) -> Array:
        """The gradient by the adjoint method, at the cost of a few free runs."""
        run = self.replay(x)
        return self.pull_back(x, run, run.outputs, x)

    def pull_back(self, x: Array, run: Replay, outputs: list[Array], other: Array) -> Array:
        """``2 J'r``, with J at x, whose run is given, and r at ``other``, which has ``outputs``."""
        problem, weights = self.problem, self.point(x).weights

        def sweep(index: int) -> tuple[Array, Array]:
            segment = problem.segments[index]
            pull = 2 * segment.emphasis**2 * (outputs[index] - segment.targets)
            return adjoint(problem, segment, weights, run.states[index], pull)

        parts = [sweep(index) for index in range(len(outputs))]
        gradient = np.hstack([sum(part[0] for part in parts), *(part[1] for part in parts)])
        return np.asarray(gradient[self._free] + 2 * self._stiffness * (other - self._rest))

    def linearize(self, x: Array) -> NormalEquations:
        """The gradient and the Gauss-Newton matrix."""
        with np.errstate(over="ignore", invalid="ignore"):
            total = 2 * self._gram(self.point(x).weights, self.replay(x).states)
        matrix = total.take(self._free, 0).take(self._free, 1) + np.diag(2 * self._stiffness)
        return NormalEquations(
            matrix, total[self._free, -1] + 2 * self._stiffness * (x - self._rest)
        )

    def model(self, at: Primal) -> tuple[NormalEquations, float]:
        return self.linearize(at.x), 0.0

    def move(self, at: Primal, x: Array, goal: float) -> Primal:
        return self.primal(x)

    def gradient_near(self, at: Primal, x: Array) -> Array:
        return self.gradient(x)

    def primal(self, x: Array) -> Primal:
        """x with its free run."""
        run = self.replay(x)
        return Primal(x, self.point(x).weights, run.states, run.objective, 0.0, 0.0)

    def loop(self, x0: Array, exact: bool = False, warm: bool = False) -> InteriorPoint[Primal]:
        """The interior-point loop at x0, which is put inside its bounds."""
        start = self.primal(self._barrier.inside(x0, warm))
        return InteriorPoint(self, self._barrier, start, exact, warm)

    def minimize(self, x0: Array, damping: float = 1e-3, **options: Any) -> Outcome:
        """Levenberg-Marquardt within the bounds, as a stage of a job that Ctrl-C must end too."""
        outcome = self.loop(x0).run(damping=damping, **options)
        if outcome.status.reason is Reason.INTERRUPTED:
            raise KeyboardInterrupt
        return outcome

    def _gram(self, weights: Array, states: list[Array]) -> Array:
        """``[J r]'[J r]`` over all segments, with J by all weights and initial states."""
        problem, network = self.problem, self.problem.network
        n, rate, size = network.states, network.rate.size, network.size
        pieces = [
            (index, first, min(first + _PIECE, len(segment)))
            for index, segment in enumerate(problem.segments)
            for first in range(0, len(segment), _PIECE)
        ]

        def differentiate(piece: tuple[int, int, int]) -> tuple[Array, Array]:
            index, first, last = piece
            return gram(problem, problem.segments[index], weights, states[index], first, last)

        total = np.zeros((len(self._all) + 1,) * 2)
        state = slice(rate, rate + n)
        every, carried = np.arange(len(total)), np.empty(0)
        results = spread(differentiate, pieces, self._jobs)
        for (index, first, _), (matrix, onward) in zip(pieces, results, strict=True):
            if first:
                _substitute(onward, state, carried)
                _substitute(matrix, state, carried)
                _substitute(matrix.T, state, carried)
            carried = onward
            start = size + index * n
            where = np.concatenate([every[:rate], every[start : start + n], every[rate:size], [-1]])
            total[where[:, None], where] += matrix
        return total


def _stacked(like: Point, per_weight: Array | float, per_state: Array | float) -> Array:
    """A value for each weight, then for each entry of each initial state."""
    starts = np.broadcast_to(per_state, like.starts.shape)
    return np.concatenate([np.broadcast_to(per_weight, like.weights.shape), starts.ravel()])


def _substitute(matrix: Array, state: slice, derivative: Array) -> None:
    """Multiply by T in place: columns by a piece's first state become columns by the unknowns."""
    through = matrix[:, state] @ derivative
    matrix[:, state] = 0.0
    matrix[:, : state.stop] += through

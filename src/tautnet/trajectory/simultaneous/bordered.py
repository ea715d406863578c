"""The linear algebra of the simultaneous formulation.

With the defects penalised and their multipliers eliminated, the Gauss-Newton step solves::

    [ T0  U0              B0 ] [ dx0 ]       T, U: block tridiagonal over time
    [ U0' T1  U1          B1 ] [ dx1 ]       B:    states by weights
    [     U1' T2  .       B2 ] [ dx2 ] = -g  K:    weights by weights
    [          .   .      .  ] [  .  ]
    [ B0' B1' B2'  .      K  ] [ dw  ]

Eliminating the states leaves ``K - B' T^-1 B``. Formed like that it cancels, for K and B grow with
the penalty and their difference does not. So the states are eliminated in covariance form, as by
a Kalman filter. With z = [1; dx_first; dw], all terms before grid point k, minimised over the
earlier states, are::

    (dx_k - S z)' P^-1 (dx_k - S z) + |Z z|^2

A step ``(I - E) dx_k+1 = A dx_k + G dw - c``, whose defect costs ``c' Q^-1 c``, changes only S, P::

    S <- (I - E)^-1 (A S + [-c, 0, G])        P <- (I - E)^-1 (A P A' + Q) (I - E)^-T

and a square ``(a' dx_k + b' z)^2``, with ``v = 1 + a' P a``, adds one row to Z::

    row = (a' S + b') / sqrt(v)      S <- S - P a row / sqrt(v)      P <- P - P a a' P / v

Z'Z is the reduced matrix and gradient. It is summed by BLAS a few hundred rows at a time, and is
sound for any Q: with Q = 0 it is the nested formulation's. A long segment is cut into pieces, each
swept from P = 0 with its first state as an unknown, and ``joining`` then eliminates those states.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import accumulate, islice, pairwise
from typing import TypeVar

import numpy as np

from tautnet.arrays import Array
from tautnet.compiled.boxes import boxed
from tautnet.threads import spread
from tautnet.trajectory.problem import Problem
from tautnet.trajectory.sensitivities import pack
from tautnet.trajectory.simultaneous.elimination import Terms
from tautnet.trajectory.simultaneous.joining import Joint, Stretch, join, solve_small
from tautnet.trajectory.simultaneous.sweeper import Columns, Ends, Measures, Piece, Sweeper

Result = TypeVar("Result")

# Grid points in a piece. It is fixed, so that the sums do not depend on the number of threads.
_PIECE = 8192

_STATES_ONLY, _WITH_TRAIL = Columns(), Columns(trail=True)


class Bordered:
    """Sweeps over a problem. Arrays over time stack all its segments: (points, n)."""

    def __init__(self, problem: Problem, jobs: int = 1) -> None:
        self._problem, self._jobs = problem, jobs
        self.start_damping = 0.0  # what moving a free start by one costs
        network = problem.network
        self._n = n = network.states
        edges = accumulate(map(len, problem.segments), initial=0)
        self.spans = [slice(*pair) for pair in pairwise(edges)]
        self._pieces: list[Piece] = []
        for segment, span in zip(problem.segments, self.spans, strict=True):
            template = boxed(pack(problem, segment, np.empty(network.size), np.empty((0, n))))
            for first in range(0, len(segment), _PIECE):
                last = min(first + _PIECE, len(segment))
                self._pieces.append(Piece(len(self._pieces), template, span, first, last))
        trained, size = problem.trained, network.rate.size
        rate, output = np.flatnonzero(trained[:size]), np.flatnonzero(trained[size:])
        self._layout = Columns(int(rate.max(initial=-1)) + 1, int(output.max(initial=-1)) + 1)
        self._kept = np.concatenate([[0], n + 1 + rate, n + 1 + self._layout.rate + output])
        self._idle: dict[Columns, list[Sweeper]] = defaultdict(list)
        self._joined = len(self._pieces) > len(self.spans)
        self._given_start = Ends(np.zeros((n, n + 1)), np.zeros(n))

    def measure(self, weights: Array, states: Array) -> Measures:
        """How well these states fit the targets and the scheme."""
        return reduce(_together, self._each(_WITH_TRAIL, Sweeper.measure, weights, states))

    def reduce(self, weights: Array, states: Array, terms: Terms) -> Array:
        """G such that the model, minimised over all states, is ``[1; dw]' G [1; dw]``."""
        start, total = slice(1, self._n + 1), None
        for gram, _, _ in self._segments(weights, states, terms, self._layout):
            if self._problem.free_start:
                gram = gram - gram[start].T @ solve_small(gram[start, start], gram[start])
            total = gram if total is None else total + gram
        return np.asarray(total).take(self._kept, 0).take(self._kept, 1)

    def settle(self, weights: Array, states: Array, terms: Terms) -> tuple[Array, Array]:
        """The states' step with the weights held, and the costate of the step from each state.

        A costate is minus half the multiplier of that step's defect.
        """
        moves, costates = np.empty(states.shape), np.zeros(states.shape)
        if self._joined:
            ends = self._ends(weights, states, terms)
        elif self._problem.free_start:
            ends = [self._released(states[span.start]) for span in self.spans]
        else:
            ends = [self._given_start] * len(self.spans)
        list(self._each(_WITH_TRAIL, Sweeper.smooth, weights, states, terms, ends, moves, costates))
        return moves, costates

    def _released(self, start: Array) -> Ends:
        """A free start's prior and damping as P and S, which spares ``_ends`` its own sweep."""
        (mean, precision), opening = self._problem.start_prior, np.eye(self._n, self._n + 1)
        opening[:, -1] = precision * (mean - start)
        return Ends((opening.T / (precision + self.start_damping)).T, self._given_start.costate)

    def _moved(self, move: Array, costate: Array) -> Ends:
        """The ends of a piece whose first state's move is known."""
        return Ends(np.column_stack([np.zeros((self._n, self._n)), move]), costate)

    def _ends(self, weights: Array, states: Array, terms: Terms) -> list[Ends]:
        """For each piece, the move of its first state and the costate at its end."""
        ends = []
        for gram, _, joints in self._segments(weights, states, terms, _STATES_ONLY):
            z, costate = np.eye(1, self._n + 1)[0], np.zeros(self._n)
            if self._problem.free_start:
                z[1:] = -solve_small(gram[1:, 1:], gram[1:, 0])
            later = []
            for joint in reversed(joints):
                move, earlier = joint.resolve(z, costate)
                later.append(self._moved(move, costate))
                costate = earlier
            ends += [self._moved(z[1:], costate), *reversed(later)]
        return ends

    def _segments(
        self, weights: Array, states: Array, terms: Terms, layout: Columns
    ) -> Iterator[tuple[Array, Stretch, list[Joint]]]:
        """Each segment's Z'Z with its two ends' terms, its pieces joined, and their joints."""
        stretches = self._each(layout, Sweeper.stretch, weights, states, terms)
        for span in self.spans:
            whole, joints = next(stretches), []
            for stretch in islice(stretches, (span.stop - span.start - 1) // _PIECE):
                whole, joint = join(whole, stretch)
                joints.append(joint)
            yield self._close(whole, states[span.start]), whole, joints

    def _close(self, whole: Stretch, start: Array) -> Array:
        gram, n = whole.gram, self._n
        if self._problem.free_start:
            mean, precision = self._problem.start_prior
            prior = np.eye(n, n + 1, 1)
            damping = self.start_damping * prior.T @ prior
            prior[:, 0] = start - mean
            gram[: n + 1, : n + 1] += (prior.T * precision) @ prior + damping
        return gram

    def _each(
        self, layout: Columns, work: Callable[..., Result], *given: object
    ) -> Iterator[Result]:
        """Call a method of ``Sweeper`` on every piece, with one that no other thread is using."""
        idle = self._idle[layout]

        def on(piece: Piece) -> Result:
            try:
                sweeper = idle.pop()
            except IndexError:
                longest = max(each.last - each.first for each in self._pieces)
                sweeper = Sweeper(self._problem, layout, longest)
            result = work(sweeper, piece, *given)
            idle.append(sweeper)
            return result

        return spread(on, self._pieces, self._jobs)


def _together(a: Measures, b: Measures) -> Measures:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], max(a[3], b[3])

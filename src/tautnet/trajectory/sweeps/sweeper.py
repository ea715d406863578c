"""The linear algebra of a Gauss-Newton step.

With the defects penalised and their multipliers eliminated, the step solves::

    [ T0  U0              B0 ] [ dx0 ]       T, U: block tridiagonal over time
    [ U0' T1  U1          B1 ] [ dx1 ]       B:    states by weights
    [     U1' T2  .       B2 ] [ dx2 ] = -g  K:    weights by weights
    [          .   .      .  ] [  .  ]
    [ B0' B1' B2'  .      K  ] [ dw  ]

Eliminating the states leaves ``K - B' T^-1 B``. Formed like that it cancels, for K and B grow with
the penalty and their difference does not. So the states are eliminated in covariance form, as by
a Kalman filter. With z = [1; dw; dx_first], all terms before grid point k, minimised over the
earlier states, are::

    (dx_k - S z)' P^-1 (dx_k - S z) + |Z z|^2

A step ``(I - E) dx_k+1 = A dx_k + G dw - c``, whose defect costs ``c' Q^-1 c``, changes only S, P::

    S <- (I - E)^-1 (A S + [-c, G, 0])        P <- (I - E)^-1 (A P A' + Q) (I - E)^-T

and a square ``(a' dx_k + b' z)^2``, with ``v = 1 + a' P a``, adds one row to Z::

    row = (a' S + b') / sqrt(v)      S <- S - P a row / sqrt(v)      P <- P - P a a' P / v

Z'Z is the reduced matrix and gradient. It is summed by BLAS a few hundred rows at a time, and is
sound for any Q. With Q = 0, S holds a free run's sensitivities and Z is ``[r J]``, which is the
nested formulation. A long segment is cut into pieces, each swept from P = 0 with its first state
as an unknown, and ``joining`` then eliminates those states.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import accumulate, islice, pairwise
from typing import NamedTuple

import numpy as np

from tautnet.arrays import Array
from tautnet.compiled.rows import padded
from tautnet.threads import spread
from tautnet.trajectory.problem import Problem, pack
from tautnet.trajectory.stepping import PackedRun
from tautnet.trajectory.sweeps.elimination import Terms, eliminate, measure
from tautnet.trajectory.sweeps.joining import Condensed, Joint, join

# Grid points in a piece. It is fixed, so that the sums do not depend on the number of threads.
_PIECE = 8192

_NO_VECTOR, _NO_ROWS = np.empty(0), np.empty((0, 0))
FREE_RUN = Terms(0.0)

# The sums of the squared errors, of the defects' |c|^2 / h and of their |c|^2; the largest defect.
Measures = tuple[float, float, float, float]
# For each segment, ``[P | S]`` (n, n + 1) at its first state. By default that state is given.
Openings = Sequence[Array] | None


class _Piece(NamedTuple):
    segment: int
    first: int
    last: int


class Sweeper:
    """Sweeps over a problem. Arrays over time stack all its segments: (points, n).

    Args:
        by_start: Whether z always ends with the first state. Otherwise it does only for joining.

    Attributes:
        spans: Each segment's rows in the stacked arrays.
        trained: The entries of z that are the constant and the trained weights.
    """

    def __init__(self, problem: Problem, jobs: int = 1, by_start: bool = False) -> None:
        network, segments, self._jobs = problem.network, problem.segments, jobs
        self._n = network.states
        self.spans = [slice(*pair) for pair in pairwise(accumulate(map(len, segments), initial=0))]
        self._pieces = [
            _Piece(index, first, min(first + _PIECE, len(segment)))
            for index, segment in enumerate(segments)
            for first in range(0, len(segment), _PIECE)
        ]
        self._joined = len(self._pieces) > len(segments)
        self._starts = self._n * (by_start or self._joined)
        free, first = problem.trained, network.size - network.output.size
        rate, output = free[: network.rate.size].nonzero()[0], free[first:].nonzero()[0]
        widths = (int(rate[-1]) + 1 if len(rate) else 0, int(output[-1]) + 1 if len(output) else 0)
        self.trained = np.concatenate([[0], 1 + rate, 1 + widths[0] + output])
        self._with_weights, self._states_only = (
            [pack(problem, segment, _NO_VECTOR, _NO_ROWS, own)[:-2] for segment in segments]
            for own in (widths, (0, 0))
        )

    def packed(self, segment: int, weights: Array, states: Array) -> list[PackedRun]:
        """A segment's run, to be differentiated with the trained weights and without."""
        return [
            PackedRun(*own[segment], weights, states)
            for own in (self._with_weights, self._states_only)
        ]

    def measure(self, weights: Array, states: Array) -> Measures:
        """How well these states fit the targets and the scheme."""

        def on(piece: _Piece) -> Measures:
            index, first, last = piece
            run = PackedRun(*self._states_only[index], weights, states[self.spans[index]])
            return measure(run, first, last)

        return reduce(_together, spread(on, self._pieces, self._jobs))

    def stretches(
        self,
        weights: Array,
        states: Array,
        terms: Terms = FREE_RUN,
        openings: Openings = None,
        by_weights: bool = True,
    ) -> Iterator[tuple[Condensed, list[Joint]]]:
        """Each segment with its pieces joined, and their joints."""
        n, templates = self._n, self._with_weights if by_weights else self._states_only

        def on(piece: _Piece) -> Condensed:
            index, first, last = piece
            run = PackedRun(*templates[index], weights, states[self.spans[index]])
            end = n + 1 + run.rate_width + run.output_width + self._starts
            carried, own, gram = (
                np.zeros((n, padded(end))),
                self._own(terms, index),
                np.zeros((end - n,) * 2),
            )
            if self._starts:
                carried[:, end - n : end] = np.eye(n)
            if openings and not first:
                carried[:, : n + 1] = openings[index]
            eliminate(run, own, first, last, carried, gram, _NO_VECTOR, _NO_ROWS, _NO_ROWS)
            return Condensed(gram, carried[:, :n], carried[:, n:end])

        stretches = spread(on, self._pieces, self._jobs)
        for span in self.spans:
            whole, joints = next(stretches), []
            for stretch in islice(stretches, (span.stop - span.start - 1) // _PIECE):
                whole, joint = join(whole, stretch)
                joints.append(joint)
            yield whole, joints

    def settle(
        self, weights: Array, states: Array, terms: Terms, openings: Openings = None
    ) -> tuple[Array, Array]:
        """The states' step with the weights held, and the costate of the step from each state.

        A costate is minus half the multiplier of that step's defect.
        """
        n, moves, costates = self._n, np.empty(states.shape), np.zeros(states.shape)
        # At each joint, by segment and grid point: the state's move and the costate.
        known: dict[tuple[int, int], tuple[Array, Array]] = {}
        if self._joined:
            z = np.eye(1, n + 1)[0]
            for index, (_, joints) in enumerate(
                self.stretches(weights, states, terms, openings, False)
            ):
                costate = np.zeros(n)
                for count in range(len(joints), 0, -1):
                    _, costate = known[index, count * _PIECE] = joints[count - 1].resolve(
                        z, costate
                    )

        def on(piece: _Piece) -> None:
            index, first, last = piece
            span, carried = self.spans[index], np.zeros((n, padded(n + 1)))
            if first:
                carried[:, n] = known[index, first][0]
            elif openings:
                carried[:, : n + 1] = openings[index]
            costate = known[index, last][1] if (index, last) in known else np.zeros(n)
            run = PackedRun(*self._states_only[index], weights, states[span])
            written = moves[span][first:last], costates[span][first : min(last, len(run.steps))]
            eliminate(
                run, self._own(terms, index), first, last, carried, _NO_ROWS, costate, *written
            )

        list(spread(on, self._pieces, self._jobs))
        return moves, costates

    def _own(self, terms: Terms, index: int) -> Terms:
        (variance, stiffness, offset), span = terms, self.spans[index]
        return Terms(variance, stiffness[span], offset[span]) if len(offset) else terms


def _together(a: Measures, b: Measures) -> Measures:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], max(a[3], b[3])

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

from collections.abc import Callable, Iterator
from itertools import islice, pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from tautnet.arrays import Array
from tautnet.networks.maps import without_weights
from tautnet.threads import spread
from tautnet.trajectory.elimination import Sweep, Terms, eliminate, measure, substitute
from tautnet.trajectory.joining import Joint, Stretch, join, solve_small
from tautnet.trajectory.lanes import padded
from tautnet.trajectory.problem import Problem
from tautnet.trajectory.sensitivities import Run, pack
from tautnet.trajectory.stepping import Batch, new_batch

Result = TypeVar("Result")

# Grid points in a piece. It is fixed, so that the sums do not depend on the number of threads.
_PIECE = 8192
# Numbers of Z handed to BLAS at once: enough for its full speed, yet still in cache.
_NUMBERS = 65536
# Dependence on a first state decays without end, and denormal arithmetic is slow.
_NEGLIGIBLE = 1e-100


class Measures(NamedTuple):
    """The sum of squared errors; over the defects c, the sums of ``|c|^2 / h`` and of ``|c|^2``."""

    misfit: float
    roughness: float
    squares: float
    largest_defect: float


class _Piece(NamedTuple):
    """Grid points ``first`` to ``last`` of the segment that has ``span`` in the stacked arrays."""

    number: int
    template: Run
    span: slice
    first: int
    last: int


class _Layout(NamedTuple):
    """How many of the rate's and the output's weights a sweep carries; whether it keeps a trail."""

    rate: int = 0
    output: int = 0
    trail: bool = False


_STATES_ONLY, _WITH_TRAIL = _Layout(), _Layout(trail=True)


class Bordered:
    """Sweeps over a problem. Arrays over time stack all its segments: (points, n)."""

    def __init__(self, problem: Problem, jobs: int = 1) -> None:
        self._problem, self._jobs = problem, jobs
        self.start_damping = 0.0  # what moving a free start by one costs
        network = problem.network
        self._n = n = network.states
        self._rate_size = network.rate.size
        self._shapes = [(without_weights(m.shape), m.shape) for m in (network.rate, network.output)]
        edges = np.cumsum([0, *map(len, problem.segments)]).tolist()
        self.spans = [slice(*pair) for pair in pairwise(edges)]
        self._pieces: list[_Piece] = []
        for segment, span in zip(problem.segments, self.spans, strict=True):
            template = pack(problem, segment, np.empty(0), np.empty(0))
            for first in range(0, len(segment), _PIECE):
                last = min(first + _PIECE, len(segment))
                self._pieces.append(_Piece(len(self._pieces), template, span, first, last))
        rate, output = (
            np.flatnonzero(part) for part in np.split(problem.trained, [network.rate.size])
        )
        self._layout = _Layout(int(rate.max(initial=-1)) + 1, int(output.max(initial=-1)) + 1)
        self._kept = np.concatenate([[0], n + 1 + rate, n + 1 + self._layout.rate + output])
        self._rooms: dict[_Layout, list[tuple[Batch, Sweep]]] = {}
        self._joined = problem.periodic or len(self._pieces) > len(self.spans)
        self._no_costate = np.zeros(n)

    def measure(self, weights: Array, states: Array) -> Measures:
        """How well these states fit the targets and the scheme."""

        def work(piece: _Piece, batch: Batch, _: Sweep) -> tuple[float, float, float, float]:
            return measure(self._run(piece, weights, states), piece.first, piece.last, batch)

        misfit, roughness, squares, largest = zip(*self._each(work, _WITH_TRAIL), strict=True)
        return Measures(sum(misfit), sum(roughness), sum(squares), max(largest))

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
        ends = self._ends(weights, states, terms) if self._joined else []

        def work(piece: _Piece, batch: Batch, sweep: Sweep) -> None:
            number, _, span, first, last = piece
            sweep.carried.fill(0.0)
            costate = self._no_costate
            if ends:
                sweep.carried[:, self._n], costate = ends[number]
            elif self._problem.free_start:
                self._release(sweep.carried, states[span.start])
            run = self._run(piece, weights, states)
            eliminate(run, self._own(terms, span), first, last, batch, sweep, 0)
            first, last = span.start + first, span.start + last
            substitute(
                sweep, costate, moves[first:last], costates[first : min(last, span.stop - 1)]
            )

        list(self._each(work, _WITH_TRAIL))
        for span in self.spans if self._problem.periodic else ():
            moves[span.stop - 1] = moves[span.start]
        return moves, costates

    def _release(self, carried: Array, start: Array) -> None:
        """Begin a sweep with the start's prior and damping as P and S, which spares ``_ends``."""
        mean, precision = self._problem.start_prior
        variance = 1 / (precision + self.start_damping)
        np.fill_diagonal(carried, variance)
        carried[:, self._n] = variance * precision * (mean - start)

    def _ends(self, weights: Array, states: Array, terms: Terms) -> list[tuple[Array, Array]]:
        """For each piece, the move of its first state and the costate at its end."""
        ends = []
        for gram, whole, joints in self._segments(weights, states, terms, _STATES_ONLY):
            z, costate = np.eye(1, self._n + 1)[0], np.zeros(self._n)
            if self._problem.free_start:
                z[1:] = -solve_small(gram[1:, 1:], gram[1:, 0])
            if self._problem.periodic:
                costate = solve_small(whole.covariance, whole.mean @ z - z[1:])
            later = []
            for joint in reversed(joints):
                move, earlier = joint.resolve(z, costate)
                later.append((move, costate))
                costate = earlier
            ends += [(z[1:], costate), *reversed(later)]
        return ends

    def _segments(
        self, weights: Array, states: Array, terms: Terms, layout: _Layout
    ) -> Iterator[tuple[Array, Stretch, list[Joint]]]:
        """Each segment's Z'Z with its two ends' terms, its pieces joined, and their joints."""

        def work(piece: _Piece, batch: Batch, sweep: Sweep) -> Stretch:
            run, own = self._run(piece, weights, states, layout), self._own(terms, piece.span)
            return _stretch(run, own, piece, batch, sweep, layout)

        stretches = self._each(work, layout)
        for span in self.spans:
            whole, joints = next(stretches), []
            for stretch in islice(stretches, (span.stop - span.start - 1) // _PIECE):
                whole, joint = join(whole, stretch)
                joints.append(joint)
            yield self._close(whole, states[span.start]), whole, joints

    def _close(self, whole: Stretch, start: Array) -> Array:
        gram, n = whole.gram, self._n
        if self._problem.periodic:
            gap = whole.mean - np.eye(n, len(gram), 1)
            gram = gram + gap.T @ solve_small(whole.covariance, gap)
        if self._problem.free_start:
            mean, precision = self._problem.start_prior
            prior = np.eye(n, n + 1, 1)
            damping = self.start_damping * prior.T @ prior
            prior[:, 0] = start - mean
            gram[: n + 1, : n + 1] += (prior.T * precision) @ prior + damping
        return gram

    def _each(
        self, work: Callable[[_Piece, Batch, Sweep], Result], layout: _Layout
    ) -> Iterator[Result]:
        """Do the work on every piece, in a room that no other thread is using."""
        rooms = self._rooms.setdefault(layout, [])

        def in_a_room(piece: _Piece) -> Result:
            try:
                room = rooms.pop()
            except IndexError:
                room = self._new_room(layout)
            result = work(piece, *room)
            rooms.append(room)
            return result

        return spread(in_a_room, self._pieces, self._jobs)

    def _new_room(self, layout: _Layout) -> tuple[Batch, Sweep]:
        network, scheme, n = self._problem.network, self._problem.scheme, self._n
        width = padded(n + 1 if layout.trail else 2 * n + 1 + layout.rate + layout.output)
        longest, each = max(piece.last - piece.first for piece in self._pieces), n + network.outputs
        points = longest * layout.trail
        rows = each * (points or min(longest, max(_NUMBERS // (width * network.outputs), 64)))
        sweep = Sweep(
            np.zeros((n, width)),
            np.zeros((n, width)),
            np.empty((rows, width)),
            np.empty((rows, n)),
            np.empty((1 if scheme.explicit else 2, points, n, n)),
            np.empty((points * n, width)),
            np.zeros(points + 1, dtype=np.int64),
        )
        return new_batch(network, scheme, layout.rate), sweep

    def _run(
        self, piece: _Piece, weights: Array, states: Array, layout: _Layout = _STATES_ONLY
    ) -> Run:
        rate, output = self._shapes[0][layout.rate > 0], self._shapes[1][layout.output > 0]
        size, given = self._rate_size, piece.template[4:-1]
        return Run(rate, weights[:size], output, weights[size:], *given, states[piece.span])

    @staticmethod
    def _own(terms: Terms, span: slice) -> Terms:
        slack, stiffness, offset = terms
        return Terms(slack, stiffness[span], offset[span]) if len(offset) else terms


def _stretch(
    run: Run, terms: Terms, piece: _Piece, batch: Batch, sweep: Sweep, layout: _Layout
) -> Stretch:
    """Eliminate a piece's states, all but the first."""
    carried, rows, n = sweep.carried, sweep.rows, len(sweep.carried)
    carried.fill(0.0)
    carried.ravel()[n + 1 :: carried.shape[1] + 1] = 1.0
    columns = slice(n, 2 * n + 1 + layout.rate + layout.output)
    points, gram = len(rows) // (n + run.targets.shape[1]), None
    for first in range(piece.first, piece.last, points):
        last = min(first + points, piece.last)
        block = rows[: eliminate(run, terms, first, last, batch, sweep, layout.output), columns]
        gram = block.T @ block if gram is None else gram + block.T @ block
        if last < piece.last:
            carried[np.abs(carried) < _NEGLIGIBLE] = 0.0
    ending = carried.copy()
    return Stretch(np.asarray(gram), ending[:, :n], ending[:, columns])

"""Sweeps over one piece of a segment, in the notation of ``bordered``.

Arrays over time stack all the problem's segments: (points, n).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tautnet.arrays import Array
from tautnet.compiled.boxes import Box, boxed
from tautnet.compiled.rows import padded
from tautnet.networks.maps import without_weights
from tautnet.trajectory.problem import Problem
from tautnet.trajectory.sensitivities import PackedRun
from tautnet.trajectory.simultaneous.elimination import (
    Sweep,
    Terms,
    Workspace,
    eliminate,
    measure,
    substitute,
)
from tautnet.trajectory.simultaneous.joining import Stretch
from tautnet.trajectory.stepping import new_batch

# Numbers of Z handed to BLAS at once: enough for its full speed, yet still in cache.
_NUMBERS = 65536
# Dependence on a first state decays without end, and denormal arithmetic is slow.
_NEGLIGIBLE = 1e-100

# The sums of the squared errors, of the defects' |c|^2 / h and of their |c|^2; the largest defect.
Measures = tuple[float, float, float, float]


class Piece(NamedTuple):
    """Grid points ``first`` to ``last`` of the segment that has ``span`` in the stacked arrays."""

    number: int
    template: Box[PackedRun]
    span: slice
    first: int
    last: int


class Ends(NamedTuple):
    """``[P | S]`` (n, n + 1) at a piece's first state, and the costate at its end."""

    opening: Array
    costate: Array


class Columns(NamedTuple):
    """How many of the rate's and the output's weights a sweep carries; whether it keeps a trail."""

    rate: int = 0
    output: int = 0
    trail: bool = False


class Sweeper:
    """What one thread needs to sweep pieces of up to ``longest`` points in one layout."""

    def __init__(self, problem: Problem, layout: Columns, longest: int) -> None:
        network, scheme = problem.network, problem.scheme
        self._n = n = network.states
        self._columns = slice(n, n + 1 if layout.trail else 2 * n + 1 + layout.rate + layout.output)
        width, points = padded(self._columns.stop), longest * layout.trail
        self._at_once = points or min(longest, max(_NUMBERS // (width * network.outputs), 64))
        rows = self._at_once * (n + network.outputs)
        self._sweep = Sweep(
            np.zeros((n, width)),
            np.zeros((n, width)),
            np.empty((rows, width)),
            np.empty((rows, n)),
            np.empty((1 if scheme.explicit else 2, points, n, n)),
            np.empty((points * n, width)),
            np.zeros(points + 1, dtype=np.int64),
        )
        rate, output = (
            part.shape if carried else without_weights(part.shape)
            for part, carried in ((network.rate, layout.rate), (network.output, layout.output))
        )
        batch = new_batch(network, scheme, layout.rate)
        self._workspace = boxed(Workspace(rate, output, layout.output, batch, self._sweep))
        self._unknown_start = np.eye(n, width, n + 1)

    def measure(self, piece: Piece, weights: Array, states: Array) -> Measures:
        """How well the states fit the targets and the scheme."""
        _, template, span, first, last = piece
        return measure(template, weights, states[span], first, last, self._workspace)

    def stretch(self, piece: Piece, weights: Array, states: Array, terms: Terms) -> Stretch:
        """Eliminate all the states but the first."""
        _, template, span, begin, end = piece
        carried, own, gram = self._sweep.carried, _own(terms, span), None
        carried[:] = self._unknown_start
        for first in range(begin, end, self._at_once):
            last = min(first + self._at_once, end)
            written = eliminate(template, weights, states[span], own, first, last, self._workspace)
            block = self._sweep.rows[:written, self._columns]
            gram = block.T @ block if gram is None else gram + block.T @ block
            if last < end:
                carried[np.abs(carried) < _NEGLIGIBLE] = 0.0
        ending = carried.copy()
        return Stretch(np.asarray(gram), ending[:, : self._n], ending[:, self._columns])

    def smooth(
        self,
        piece: Piece,
        weights: Array,
        states: Array,
        terms: Terms,
        ends: Sequence[Ends],
        moves: Array,
        costates: Array,
    ) -> None:
        """Write the piece's rows of the states' step and of the costates. It needs a trail."""
        number, template, span, first, last = piece
        self._sweep.carried[:, : self._n + 1], costate = ends[number]
        eliminate(template, weights, states[span], _own(terms, span), first, last, self._workspace)
        rows, leaving = slice(span.start + first, span.start + last), costates[: span.stop - 1]
        substitute(self._workspace, costate, moves[rows], leaving[rows])


def _own(terms: Terms, span: slice) -> Terms:
    variance, stiffness, offset = terms
    return Terms(variance, stiffness[span], offset[span]) if len(offset) else terms

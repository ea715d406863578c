"""An ensemble's output: the weighted mean of its members', without the lowest and the highest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tautnet.arrays import Array
from tautnet.equations import graph
from tautnet.equations.graph import Node, constant, join, less, matmul, where

# A smaller part is left out. It may be no more than rounding, even in single precision.
_ROUNDING = 1e-6
_BLOCK = 16384  # outputs that are sorted at a time, which takes six times their memory


@dataclass(frozen=True, eq=False)
class TrimmedMean:
    """Sort the members by their output, and give each as much of the unit interval as it weighs.

    A member counts for its part that lies between ``trim`` and ``1 - trim``. So members that run
    away have no say while they weigh less than ``trim`` together. NaN counts as the highest value.

    Attributes:
        weights: (members,) positive, with a sum of 1.
    """

    weights: Array
    trim: float

    @classmethod
    def equal(cls, members: int) -> "TrimmedMean":
        """Equal weights, with the lowest and the highest quarter left out in whole members."""
        return cls(np.full(members, 1 / members), members // 4 / members)

    def among(self, kept: Sequence[int]) -> "TrimmedMean":
        """That of some of the members."""
        weights = self.weights[list(kept)]
        return TrimmedMean(weights / weights.sum(), self.trim)

    def of(self, outputs: Array) -> Array:
        """From the members' outputs (members, ...)."""
        if len(outputs) == 1:
            return np.asarray(outputs[0])
        flat = outputs.reshape(len(outputs), -1)
        blocks = np.array_split(flat, flat.shape[1] // _BLOCK + 1, axis=1)
        means = [sorted_mean(block, self._spread_over(block), self.trim) for block in blocks]
        return np.concatenate(means).reshape(outputs.shape[1:])

    def shares(self, outputs: Array) -> Array:
        """(members, ...) how much each of these outputs counts."""
        return _shares(outputs, self._spread_over(outputs), self.trim)

    def _spread_over(self, outputs: Array) -> Array:
        return np.broadcast_to(self.weights, outputs.T.shape).T

    def graph(self, outputs: Sequence[Node]) -> Node:
        """The same in arithmetic."""
        if len(outputs) == 1:
            return outputs[0]
        weights = constant("member_weights", self.weights.repeat(outputs[0].size))
        return trimmed_mean(join(*outputs), weights, len(outputs), self.trim)


def _shares(outputs: Array, weights: Array, trim: float) -> Array:
    order, shares = np.argsort(outputs, axis=0), np.empty(outputs.shape)
    above = np.cumsum(np.take_along_axis(weights, order, 0), axis=0).clip(trim, 1 - trim)
    np.put_along_axis(shares, order, np.diff(above, axis=0, prepend=trim), 0)
    shares[shares <= _ROUNDING * bool(trim)] = 0.0
    return np.asarray(shares / shares.sum(axis=0))


def sorted_mean(outputs: Array, weights: Array, trim: float) -> Array:
    """The trimmed mean of outputs (members, ...), with a weight for each of them."""
    shares = _shares(outputs, weights, trim)
    return np.asarray((shares * np.where(shares, outputs, 0.0)).sum(axis=0))


def total(values: Node, members: int) -> Node:
    """The sum of the members' vectors, which lie end to end."""
    return matmul(constant("ones", np.ones(members)), values, members) if members > 1 else values


def for_each(values: Node, members: int) -> Node:
    """The vector once for each member, end to end."""
    return values[np.tile(np.arange(values.size), members)]


def trimmed_mean(values: Node, weights: Node, members: int, trim: float) -> Node:
    """Of the members' vectors. Comparing every pair of members stands in for sorting them."""
    if trim:
        size, ranked = values.size // members, where(less(values, np.inf), values, np.inf)
        other, own, entry = np.indices((members, members, size)).reshape(3, -1)
        theirs, mine = ranked[other * size + entry], ranked[own * size + entry]
        heavy = weights[other * size + entry]
        low = total(heavy * less(theirs, mine), members)
        high = 1.0 - total(heavy * less(mine, theirs), members)
        ends = np.array([trim]), np.array([1 - trim])
        inside = graph.clipped(high, *ends) - graph.clipped(low, *ends)
        # Members with the same output share one part of the interval.
        weights = where(less(_ROUNDING, inside), weights * inside / (high - low), 0.0)
    return total(where(weights, weights * values, 0.0), members) / total(weights, members)

"""An ensemble's output: the weighted mean of its members', without the lowest and the highest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tautnet.arrays import Array
from tautnet.equations import graph
from tautnet.equations.graph import Node, affine, constant, join, less, matmul, where

# A smaller part is left out. It may be no more than rounding, even in single precision.
_ROUNDING = 1e-6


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
        order = np.argsort(outputs, axis=0)
        above = np.cumsum(self.weights[order], axis=0).clip(self.trim, 1 - self.trim)
        shares = np.diff(above, axis=0, prepend=self.trim)
        counted = shares > _ROUNDING
        ranked = np.where(counted, np.take_along_axis(outputs, order, 0), 0.0)
        return np.asarray((shares * ranked).sum(axis=0) / shares.sum(axis=0, where=counted))

    def graph(self, outputs: Sequence[Node]) -> Node:
        """The same in arithmetic. Comparing every pair of members stands in for sorting them."""
        count, size = len(outputs), outputs[0].size
        if count == 1:
            return outputs[0]
        values, weights = join(*outputs), constant("member_weights", self.weights)
        summing = np.asarray(np.kron(self.weights, np.eye(size)), dtype=np.float64)
        if not self.trim:
            return affine("mean", summing, values)
        ranked = where(less(values, np.inf), values, np.inf)
        other, own, entry = np.indices((count, count, size)).reshape(3, -1)
        theirs, mine = ranked[other * size + entry], ranked[own * size + entry]
        low = matmul(weights, less(theirs, mine), count)
        high = 1.0 - matmul(weights, less(mine, theirs), count)
        ends = np.array([self.trim]), np.array([1 - self.trim])
        inside = graph.clipped(high, *ends) - graph.clipped(low, *ends)
        # Members with the same output share one part of the interval.
        shares = where(less(_ROUNDING, inside), inside / (high - low), 0.0)
        total = affine("mean", summing, where(shares, shares * values, 0.0))
        return total / matmul(weights, shares, count)

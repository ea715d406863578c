"""What a search can vary, and how trained networks grow into another design."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator

from tautnet.arrays import Array, Indices
from tautnet.compiled.lanes import LANES
from tautnet.identify.search.layout import Layout
from tautnet.networks.family import Family
from tautnet.networks.network import Network, Structure


@dataclass(frozen=True)
class Design:
    """A network, and how to train it.

    Attributes:
        delays: Each input's dead time in samples.
        decay: The weights' prior precision, in units of the error's variance.
        corrected: Whether a gain on the measured outputs is trained too, so that the errors are
            those of a one-step forecast and not of a free run.
        lags: If not zero, the design is an ARX model of this order.
        unstable: Whether a linear model may keep modes that do not decay within a record.
        settling: If it may not, the e-folds by which they must.
    """

    network: Network
    delays: tuple[int, ...]
    decay: float
    corrected: bool = False
    structure: Structure = Structure()  # noqa: RUF009
    lags: int = 0
    unstable: bool = False
    settling: float = 1.0

    @property
    def settles(self) -> bool:
        return not (self.unstable or self.structure.integrators)

    @cached_property
    def trained(self) -> Indices:
        """The positions of the trained weights, the gain's among them. The others are zero."""
        gain = np.full(self.network.states * self.network.outputs, self.corrected)
        return np.flatnonzero(np.concatenate([self.network.free(self.structure), gain]))

    @property
    def parameters(self) -> int:
        """How many numbers are fitted. An ARX model has far fewer than its network has weights."""
        inputs, outputs = self.network.inputs, self.network.outputs
        arx = outputs * (self.lags * (inputs + outputs) + inputs + 1)
        return arx if self.lags else len(self.trained)

    def masked(self, weights: Array) -> Array:
        """Weights (weights, lanes) with zeros for those that are not trained."""
        kept, trained = np.zeros_like(weights), self.trained
        kept[trained] = weights[trained]
        return kept


@dataclass(frozen=True)
class Draft:
    """A design's networks. Arrays end in an axis of lanes.

    Attributes:
        weights: As a ``Cohort`` takes them, as are the ``starts``.
        time_scale: The networks' unit of time, in the user's.
        visited: (count, states) some states of the training run.
        damping: Where training left it, if it is to go on.
    """

    weights: Array
    starts: Array
    time_scale: float
    visited: Array
    damping: Array | None = None

    def lanes(self, chosen: Indices) -> "Draft":
        """With these of its lanes, repeated until they fill all."""
        own = np.resize(chosen, LANES)
        arrays = (array[..., own] for array in (self.weights, self.starts, self.visited))
        weights, starts, visited = arrays
        return Draft(weights, starts, self.time_scale, visited)


def grown(
    family: Family, layout: Layout, parent: Design, draft: Draft, design: Design, rng: Generator
) -> Draft | None:
    """A draft of the design that at first behaves as its parent, if the family can make one."""
    old, new = parent.network, design.network
    if old == new:
        damping = draft.damping if parent == design else None
        return replace(draft, weights=design.masked(draft.weights), damping=damping)
    columns = []
    for lane in range(layout.networks):
        weights, gain = np.split(draft.weights[:, lane], [old.size])
        found = family.inherit(old, weights, draft.visited[..., lane], new, rng)
        if found is None:
            return None
        inherited, embedding = found
        columns.append(np.append(inherited, embedding @ gain.reshape(old.states, -1)))
    weights = design.masked(np.column_stack(columns * (LANES // layout.networks)))
    return Draft(weights, embedding @ draft.starts, draft.time_scale, embedding @ draft.visited)

"""A batch: up to four networks of one kind and size, each with the segments that it runs over.

Several members take a vector lane each. A single member deals its segments over all the lanes.
"""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.compiled.lanes import LANES, aligned, in_lanes
from tautnet.networks.network import Network
from tautnet.training import sweeps
from tautnet.trajectory.problem import Point, Segment
from tautnet.trajectory.schemes import Scheme

# Every processor has lanes for so many members, and so many segments keep any of them busy.
MOST_MEMBERS, PARALLEL_SEGMENTS = 4, 8
# Forecasts to a horizon cost at most this many runs. Beyond that, some look a little less far.
_MOST_RUNS = 5


class BatchedData:
    """Each member's segments, laid end to end. Arrays of floats end in an axis of lanes.

    Attributes:
        shared: Whether the lanes all belong to one member.
        owners: (lanes,) each lane's member. Spare lanes repeat the first ones.
        table: The scheme as ``sweeps.Program`` holds it.
        spans: (spans, 2) the first row of each lane's k-th segment, and the row after the longest.
        steps: (rows,) zero where a shorter segment has ended.
        inputs: (rows, inputs)
        targets: (rows, outputs)
        weighting: (rows, outputs) each error's factor in training.
        gates: (rows, outputs) how much of each error a gain may act on.
    """

    def __init__(
        self,
        members: Sequence[Sequence[Segment]],
        scheme: Scheme,
        interpolation: str,
        gates: Sequence[Array] | None = None,
    ) -> None:
        """``gates`` has each member's (rows, outputs). By default they are open at each target."""
        self.members, self.scheme, self.shared = members, scheme, len(members) == 1
        self.owners = np.arange(LANES) % len(members)
        self._slots = [self._slots_of(number) for number in range(len(members))]
        lengths = np.zeros(max(spans.max() for spans, _ in self._slots) + 1, dtype=np.int64)
        sizes = [[len(segment) for segment in own] for own in members]
        for (spans, _), own in zip(self._slots, sizes, strict=True):
            np.maximum.at(lengths, spans, own)
        edges = np.cumsum([0, *lengths])
        self.spans = np.column_stack([edges[:-1], edges[1:]])
        self._rows = [
            list(zip(edges[spans].tolist(), own, lanes.tolist(), strict=True))
            for (spans, lanes), own in zip(self._slots, sizes, strict=True)
        ]  # each segment's first row, length and lane
        self.inputs, self.targets, self.weighting = (
            self.laid([np.vstack([getattr(segment, name) for segment in own]) for own in members])
            for name in ("inputs", "targets", "weighting")
        )
        self.steps = self.laid(
            [np.concatenate([np.append(one.steps, 0.0) for one in own]) for own in members]
        )
        self.gates = in_lanes(np.sign(self.weighting)) if gates is None else self.laid(gates)
        self.table = scheme.table.copy()
        self.table[:, -2] = scheme.nodes * (interpolation == "linear")

    def _slots_of(self, member: int) -> tuple[Indices, Indices]:
        """Each segment's span and lane. Like lengths lie together, as the longest sets the time."""
        targets = [np.count_nonzero(segment.weighting) for segment in self.members[member]]
        ranks = np.argsort(np.argsort(np.negative(targets), kind="stable"))
        return np.divmod(ranks, LANES) if self.shared else (ranks, np.full(len(ranks), member))

    def _repeated(self, lanes: Array) -> Array:
        if not self.shared and len(self.members) < LANES:
            lanes[..., len(self.members) :] = lanes[..., self.owners[len(self.members) :]]
        return lanes

    def laid(self, each: Sequence[Array]) -> Array:
        """(rows, ..., lanes) from each member's values for its own rows."""
        lanes = aligned(self.spans[-1, 1], *each[0].shape[1:])
        for values, own in zip(each, self._rows, strict=True):
            for first, count, lane in own:
                lanes[first : first + count, ..., lane], values = values[:count], values[count:]
        return self._repeated(lanes)

    def rows_of(self, lanes: Array) -> list[Array]:
        """The inverse of ``laid``."""
        return [
            np.concatenate([lanes[first : first + count, ..., lane] for first, count, lane in own])
            for own in self._rows
        ]

    def laid_starts(self, each: Sequence[Array]) -> Array:
        """(spans, states, lanes) from each member's (segments, states)."""
        lanes = aligned(len(self.spans), each[0].shape[1])
        for values, (spans, own) in zip(each, self._slots, strict=True):
            lanes[spans, :, own] = values
        return self._repeated(lanes)

    def starts_of(self, lanes: Array) -> list[Array]:
        """The inverse of ``laid_starts``."""
        return [lanes[spans, :, own] for spans, own in self._slots]

    def by_lane(self, each: Sequence[Array | float] | Array) -> Array:
        """(..., lanes) from one value for each member."""
        values = np.asarray(each)[self.owners]
        return in_lanes(values.transpose(*range(1, values.ndim), 0))

    def total(self, values: Array) -> Array:
        """Each member's sum of values (..., lanes), in each of its lanes."""
        return values.sum(axis=-1, keepdims=True).repeat(LANES, -1) if self.shared else values

    @cached_property
    def counts(self) -> Array:
        """(outputs,) each member's number of targets, by their squared weighting."""
        return self.total(np.einsum("tpl,tpl->pl", self.weighting, self.weighting))

    @cached_property
    def trained_gates(self) -> Array:
        """The gates, shut wherever a target is not trained on."""
        return in_lanes(self.gates * (self.weighting > 0))

    @cached_property
    def trained_spans(self) -> Indices:
        """The spans without the rows after their last target, which training need not run."""
        wanted = np.flatnonzero(np.r_[True, self.weighting.any(axis=(1, 2))])
        first, last = self.spans.T
        ends = np.maximum(wanted[np.searchsorted(wanted, last, "right") - 1], first + 1)
        return np.column_stack([first, ends])

    def heads(self, rows: int) -> "BatchedData":
        """The same data with targets in only so many first rows of each segment."""
        heads = copy.copy(self)
        for cached in ("counts", "trained_gates", "trained_spans"):
            vars(heads).pop(cached, None)
        heads.weighting = in_lanes(self.weighting)
        for first, last in self.spans:
            heads.weighting[first + rows : last] = 0.0
        return heads


class Sweep(NamedTuple):
    """States (rows, states) and outputs less targets (rows, outputs), on lanes."""

    states: Array
    errors: Array


class Batch:
    """Runs networks on batched data, each in its own unit of time.

    A member's ``Point`` has the network's weights and then its gain by rows, and an initial state
    for each segment. Results have a row for each grid point of the member's segments, end to end.
    """

    def __init__(self, network: Network, data: BatchedData, time_scales: Sequence[float]) -> None:
        self.network, self.data, self.time_scales = network, data, time_scales
        self.size = network.size + network.states * network.outputs
        room = sweeps.work_size(*network.tapes, len(data.table), self.size, network.states)
        steps = aligned(len(data.steps))
        np.divide(data.steps, data.by_lane(time_scales), out=steps)
        self.program = sweeps.Program(
            *network.tapes, data.table, steps, data.inputs, data.targets, aligned(4, room)
        )

    def states(self, points: Sequence[Point]) -> list[Array]:
        """The states of each member's predictor."""
        return self.data.rows_of(self._predicted(*self.packed(points)).states)

    def errors(self, points: Sequence[Point], horizon: int = 1) -> list[Array]:
        """The errors of predictions that see the targets up to ``horizon`` rows earlier."""
        weights, starts = self.packed(points)
        run = self._predicted(weights, starts)
        if horizon > 1:
            # Free runs from the predictor's states. The earliest comes last, so its rows stand.
            stride = -(-horizon // _MOST_RUNS)
            origins = [np.arange(first, last, stride) for first, last in self.data.spans]
            ends = np.repeat(self.data.spans[:, 1], list(map(len, origins)))[::-1]
            firsts = np.concatenate(origins)[::-1]
            spans = np.column_stack([firsts, np.minimum(firsts + horizon + stride // 2, ends)])
            starts = aligned(len(firsts), self.network.states)
            run.states.take(firsts, 0, out=starts, mode="clip")  # the default mode makes a copy
            self.sweep(weights, starts, spans=spans, into=run)
        return self.data.rows_of(run.errors)

    def held_out_errors(self, points: Sequence[Point]) -> list[Array]:
        """The errors of runs that see only the targets that are trained on."""
        return self.data.rows_of(self.sweep(*self.packed(points), self.data.trained_gates).errors)

    def free_runs(self, points: Sequence[Point]) -> tuple[list[Array], list[Array]]:
        """Each member's last states (segments, states), if these are of one length, and errors."""
        run = self.sweep(*self.packed(points))
        ends = self.data.starts_of(run.states[self.data.spans[:, 1] - 1])
        return ends, self.data.rows_of(run.errors)

    def packed(self, points: Sequence[Point]) -> tuple[Array, Array]:
        """Weights (size, lanes) and initial states (spans, states, lanes)."""
        weights = self.data.by_lane([point.weights for point in points])
        return weights, self.data.laid_starts([point.starts for point in points])

    def room(self) -> Sweep:
        """Zeros for a sweep to fill."""
        rows, network = len(self.data.steps), self.network
        return Sweep(aligned(rows, network.states), aligned(rows, network.outputs))

    def sweep(
        self,
        weights: Array,
        starts: Array,
        gates: Array | None = None,
        spans: Indices | None = None,
        into: Sweep | None = None,
    ) -> Sweep:
        """Run on lanes, freely unless there are gates. Of spans that overlap, the later stands."""
        into, spans = into or self.room(), self.data.spans if spans is None else spans
        gates = self.data.gates[:0] if gates is None else gates
        sweeps.run(self.program, weights, gates, spans, starts, *into)
        return into

    def _predicted(self, weights: Array, starts: Array) -> Sweep:
        corrected = weights[self.network.size :].any()
        return self.sweep(weights, starts, self.data.gates if corrected else None)

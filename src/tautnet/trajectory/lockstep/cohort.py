"""A cohort: networks of one kind and size, one in each lane, with the rows that they run over."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.compiled.lanes import LANES, aligned, in_lanes
from tautnet.networks.network import Network
from tautnet.trajectory.lockstep import sweeps
from tautnet.trajectory.problem import Segment
from tautnet.trajectory.schemes import Scheme


@dataclass(frozen=True, eq=False)
class Tracks:
    """Each lane's segments, laid end to end. Arrays of floats end in an axis of lanes.

    Attributes:
        table: The scheme as ``sweeps.Program`` holds it.
        spans: (spans, 2) the first row of each lane's k-th segment, and the row after the longest.
        steps: (rows,) zero where a shorter segment has ended.
        inputs: (rows, inputs)
        targets: (rows, outputs)
        gates: (rows, outputs) how much of each error the gain may act on; zero without a target.
        weighting: (rows, outputs) each error's factor in training.
        shared: Whether the lanes are stretches for one network, and not a network each.
    """

    table: Array
    spans: Indices
    steps: Array
    inputs: Array
    targets: Array
    gates: Array
    weighting: Array
    shared: bool = False

    @classmethod
    def of(
        cls,
        lanes: Sequence[Sequence[Segment]],
        scheme: Scheme,
        interpolation: str,
        shared: bool = False,
    ) -> "Tracks":
        """Tracks of an explicit scheme, from the segments of up to ``LANES`` lanes."""
        count, like = max(map(len, lanes)), lanes[0][0]
        lengths = [max(len(own[k]) for own in lanes if k < len(own)) for k in range(count)]
        edges = np.cumsum([0, *lengths])
        steps, inputs = aligned(edges[-1]), aligned(edges[-1], like.inputs.shape[1])
        targets, weighting = (aligned(edges[-1], like.targets.shape[1]) for _ in range(2))
        for lane, own in enumerate(lanes):
            for first, segment in zip(edges, own, strict=False):
                rows = slice(first, first + len(segment))
                steps[first : rows.stop - 1, lane] = segment.steps
                inputs[rows, :, lane] = segment.inputs
                targets[rows, :, lane], weighting[rows, :, lane] = (
                    segment.targets,
                    segment.weighting,
                )
        table = scheme.table.copy()
        table[:, -2] = scheme.nodes * (interpolation == "linear")
        spans = np.column_stack([edges[:-1], edges[1:]])
        return cls(
            table, spans, steps, inputs, targets, in_lanes(np.sign(weighting)), weighting, shared
        )

    def total(self, values: Array) -> Array:
        """Each network's sum of values (..., lanes), in each of its lanes."""
        return values.sum(axis=-1, keepdims=True).repeat(LANES, -1) if self.shared else values

    @cached_property
    def counts(self) -> Array:
        """(outputs,) each network's number of targets, by their squared weighting."""
        return self.total(np.einsum("tpl,tpl->pl", self.weighting, self.weighting))


class Prediction(NamedTuple):
    """States (rows, states) and outputs less targets (rows, outputs), on lanes."""

    states: Array
    errors: Array


class Cohort:
    """Runs networks on tracks, each in its own unit of time.

    Its ``weights`` (size + states * outputs, lanes) are a network's, and then its gain by rows.
    Its ``starts`` are (spans, states, lanes). Both must be ``aligned``.
    """

    def __init__(self, network: Network, tracks: Tracks, time_scales: Array) -> None:
        self.network, self.tracks = network, tracks
        size = network.size + network.states * network.outputs
        work = aligned(4, sweeps.work_size(*network.tapes, len(tracks.table), size, network.states))
        steps = in_lanes(tracks.steps / time_scales)
        self.program = sweeps.Program(
            *network.tapes, tracks.table, steps, tracks.inputs, tracks.targets, work
        )

    def gates(self, corrected: bool) -> Array:
        """The gates of a run that the gain corrects, or of a free one."""
        return self.tracks.gates if corrected else self.tracks.gates[:0]

    def room(self) -> Prediction:
        """Zeros for a run to fill."""
        rows, network = len(self.tracks.steps), self.network
        return Prediction(aligned(rows, network.states), aligned(rows, network.outputs))

    def run(
        self,
        weights: Array,
        starts: Array,
        corrected: bool = False,
        spans: Indices | None = None,
        into: Prediction | None = None,
    ) -> Prediction:
        """Run over the tracks' spans, or others. Where they overlap, the later one's rows stand."""
        into, spans = into or self.room(), self.tracks.spans if spans is None else spans
        sweeps.run(self.program, weights, self.gates(corrected), spans, starts, *into)
        return into

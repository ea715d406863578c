"""The Kalman filters of a batch: up to four networks of one kind and size, on the same samples."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.compiled.lanes import LANES, aligned, in_lanes
from tautnet.data import limits
from tautnet.networks.network import Network
from tautnet.training import kalman, sweeps
from tautnet.training.algebra import padded
from tautnet.training.kalman import WILD, FilterGrid, FilterModel
from tautnet.trajectory.problem import Segment
from tautnet.trajectory.schemes import Scheme


class Filtered(NamedTuple):
    """What the filters make of some samples. Arrays are (members, samples, outputs).

    Attributes:
        surprise: For each reading, 0, ``kalman.WILD`` or ``kalman.LASTING``.
        innovations: Each error of a prediction that also knows the row's earlier outputs.
        innovation_variances: Zero where nothing was measured.
    """

    mean: Array
    variance: Array
    surprise: Array
    innovations: Array
    innovation_variances: Array

    @property
    def negative_log_likelihood(self) -> Array:
        """(members,) of the readings that were used."""
        used = (self.innovation_variances != 0) & (self.surprise != WILD)
        variances = np.where(used, self.innovation_variances, 1.0)
        terms = np.log(2 * np.pi * variances) + self.innovations**2 / variances
        return np.asarray(terms.sum(axis=(1, 2), where=used) / 2)


def _on_lanes(each: Array | Sequence[Array]) -> Array:
    """From a first axis of members. Spare lanes repeat the first ones."""
    values = np.asarray(each)[np.arange(LANES) % len(each)]
    return in_lanes(values.transpose(*range(1, values.ndim), 0))


def filter_grid(
    network: Network,
    scheme: Scheme,
    members: Sequence[Sequence[Segment]],
    shares: Array,
    rows: Indices,
    spans: Indices,
) -> FilterGrid:
    """From each member's segments, whose grid points count on from one segment to the next."""
    edges = np.cumsum([0, *map(len, members[0])])
    steps = np.zeros((len(members), edges[-1], 2))
    inputs = np.zeros((*steps.shape, network.inputs))
    for k, segments in enumerate(members):
        for first, last, one in zip(edges, edges[1:], segments, strict=False):
            steps[k, first : last - 1, 0], inputs[k, first:last, 0] = one.steps, one.inputs
            inputs[k, first : last - 1, 1] = one.stage_inputs[-1]
    table, count = scheme.table.copy(), 2 * edges[-1]
    table[:, -2] = scheme.nodes
    program = sweeps.Program(
        *network.tapes,
        table,
        _on_lanes(steps.reshape(len(members), count)),
        _on_lanes(inputs.reshape(len(members), count, network.inputs)),
        aligned(0, network.outputs),
        aligned(4, sweeps.work_size(*network.tapes, len(table), network.size, network.states)),
    )
    width = padded(network.states + network.outputs)
    return FilterGrid(program, np.array(shares), np.array(rows), np.array(spans), width, 1)


class Filters:
    """Each run goes on from where the last one ended."""

    def __init__(self, models: FilterModel, starts: Array | None = None) -> None:
        """``models`` has a first axis of members, and so do any ``starts`` (spans, states)."""
        self._members, self._model = len(models.weights), FilterModel._make(map(_on_lanes, models))
        if not models.diffusion.any():
            self._model = self._model._replace(diffusion=aligned(0, 0))
        (n, p), spans = models.gain.shape[1:], 1 if starts is None else starts.shape[1]
        self._beliefs, self._alarms = aligned(spans, *models.prior.shape[1:]), aligned(p, 2)
        self._beliefs[:], self._alarms[:, 0] = self._model.prior, 1.0
        if starts is not None:
            self._beliefs[:, 0, :n] = _on_lanes(starts)

    @property
    def state(self) -> Array:
        """(members, N) z, once the latest sample has been measured."""
        return np.asarray(self._beliefs[-1, 0].T[: self._members])

    def copy(self) -> "Filters":
        """Filters that go on from here without changing these."""
        return copy.copy(self)

    def run(
        self, grid: FilterGrid, y: Array, horizon: int = 1, states: Array | None = None
    ) -> Filtered:
        """As ``kalman.run_filter``. ``states`` (samples, states) gets the first member's."""
        (n, p), rows = self._model.gain.shape[:2], grid.rows
        window = (rows[horizon:] - rows[:-horizon]).max(initial=1) if horizon > 1 else 1
        limits.check(limits.CELLS, 2 * LANES * window * n * n, "a forecast this far ahead")
        room = aligned(kalman.room_size(n, p, self._beliefs.shape[2], window))
        self._beliefs, self._alarms = in_lanes(self._beliefs), in_lanes(self._alarms)
        results, filtered = aligned(5, *y.shape), aligned(0 if states is None else len(y), n)
        kalman.run_filter(
            self._model, grid, np.array(y, dtype=np.float64, order="C"), int(horizon),
            self._beliefs, self._alarms, room, results, filtered,
        )  # fmt: skip
        if states is not None:
            states[:] = filtered[..., 0]
        return Filtered._make(results.transpose(0, 3, 1, 2)[:, : self._members])

"""One network's errors on the same segments at many points, each point in a lane of its own."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tautnet.arrays import Array
from tautnet.compiled.lanes import LANES, aligned
from tautnet.networks.network import Network
from tautnet.training.batch import MOST_MEMBERS, Batch, BatchedData
from tautnet.training.filters import Filters, filter_grid
from tautnet.training.kalman import FilterGrid, FilterModel
from tautnet.trajectory.problem import Segment
from tautnet.trajectory.schemes import Scheme


class Predictor:
    """Runs freely, or as the extended Kalman filter. It is for one thread at a time.

    Attributes:
        data: The segments, for a full batch of members.
    """

    def __init__(
        self, network: Network, segments: Sequence[Segment], scheme: Scheme, interpolation: str
    ) -> None:
        self.data = data = BatchedData([segments] * MOST_MEMBERS, scheme, interpolation)
        self._batch = Batch(network, data, [1.0] * MOST_MEMBERS)
        cells, spans = (
            np.arange(rows * width).reshape(rows, width, 1)
            for rows, width in (data.targets.shape[:2], (len(segments), 1))
        )
        self._y = np.vstack([np.where(one.weighting, one.targets, np.nan) for one in segments])
        self._seen = ~np.isnan(self._y)
        self._measured = data.rows_of(cells.repeat(LANES, -1))[0][self._seen]
        self._order = np.argsort(data.starts_of(spans.repeat(LANES, -1))[0].ravel())
        self._run, self._weights = self._batch.room(), aligned(self._batch.size)
        self._starts = aligned(len(segments), network.states)

    def errors(
        self, weights: Array, starts: Array, noises: Sequence[Array] = ()
    ) -> tuple[Array, Array]:
        """The errors (points, measured values), and their variances if they are the filter's.

        Args:
            weights: (points, size)
            starts: (points, segments, states)
            noises: For the filter, the variances of the first states, of the process noise and of
                the measurements, each with a row for each point.
        """
        errors, variances = np.empty((2, len(weights), len(self._measured)))
        for first in range(0, len(weights), LANES):
            own = np.minimum(np.arange(first, first + LANES), len(weights) - 1)
            if noises:
                models = _white(weights[own], starts[own, 0], *(one[own] for one in noises))
                found = Filters(models, starts[own]).run(self._grid, self._y)
                errors[own] = -found.innovations[:, self._seen]
                variances[own] = found.innovation_variances[:, self._seen]
            else:
                self._weights[: weights.shape[1]] = weights[own].T
                self._starts[:] = starts[own][:, self._order].transpose(1, 2, 0)
                self._batch.sweep(self._weights, self._starts, into=self._run)
                errors[own] = self._run.errors.reshape(-1, LANES)[self._measured].T
        return errors, variances

    def states(self, weights: Array, starts: Array, noises: Sequence[Array] = ()) -> Array:
        """(grid points, states) at a single point, from the arguments of ``errors``."""
        if not noises:
            self.errors(weights, starts)
            return self.data.rows_of(self._run.states)[0]
        states = np.empty((len(self._y), starts.shape[2]))
        Filters(_white(weights, starts[:, 0], *noises), starts).run(self._grid, self._y, 1, states)
        return states

    @cached_property
    def _grid(self) -> FilterGrid:
        segments, count = self.data.members[0], len(self._y)
        edges = np.cumsum([0, *map(len, segments)])
        every = np.ones(count), np.arange(count), np.column_stack([edges[:-1], edges[1:]])
        return filter_grid(self._batch.network, self.data.scheme, [segments], *every)


def _white(
    weights: Array, start: Array, unsure: Array, process: Array, noise: Array
) -> FilterModel:
    """For noises that are white and independent. These filters trust every reading."""
    count, n, p = len(weights), start.shape[1], noise.shape[1]
    prior, never = np.zeros((count, n + p + 1, n + p)), np.full((count, p), np.inf)
    prior[:, 0, :n], prior[:, 1:] = start, np.hstack([unsure, noise])[:, None] * np.eye(n + p)
    gain, lags, unlogged, none = (np.zeros((count, *s)) for s in ((n, p), (p, p), (n, n), (p,)))
    shocks, diffusion = noise[:, None] * np.eye(p), process[:, None] * np.eye(n)
    return FilterModel(
        weights, gain, lags, shocks, diffusion, unlogged, none, none, prior, never, never, none
    )

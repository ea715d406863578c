"""One network's errors on the same segments at many points, each point in a lane of its own."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from tautnet.arrays import Array
from tautnet.compiled.lanes import LANES, aligned
from tautnet.networks.network import Network
from tautnet.training import filtering
from tautnet.training.batch import MOST_MEMBERS, Batch, BatchedData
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
        self._batch, n, p = (
            Batch(network, data, [1.0] * MOST_MEMBERS),
            network.states,
            network.outputs,
        )
        cells, spans = (
            np.arange(rows * width).reshape(rows, width, 1)
            for rows, width in (data.targets.shape[:2], (len(segments), 1))
        )
        measured = data.rows_of(cells.repeat(LANES, -1))[0][data.rows_of(data.gates)[0] > 0]
        self._measured = measured.astype(np.int64)
        self._order = np.argsort(data.starts_of(spans.repeat(LANES, -1))[0].ravel())
        self._room, self._run = aligned(filtering.room_size(n, p)), self._batch.room()
        self._variances = aligned(len(data.steps), p)
        self._given = aligned(self._batch.size + (len(segments) + 2) * n + p)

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
        count, data, batch = len(weights), self.data, self._batch
        gains = np.zeros((count, batch.size - weights.shape[1]))
        parts = [np.hstack([weights, gains]), starts[:, self._order].reshape(count, -1), *noises]
        table, edges = np.hstack(parts), [0, *accumulate(one.shape[1] for one in parts)]
        w, first_states, *others = (self._given[a:b] for a, b in pairwise(edges))
        errors, variances = np.empty((2, count, len(self._measured)))
        for first in range(0, count, LANES):
            own = np.minimum(np.arange(first, first + LANES), count - 1)
            self._given[: edges[-1]] = table[own].T
            if noises:
                uncertainty, diffusion, noise = others
                given = batch.program, w, data.gates, data.spans, first_states, uncertainty
                filtering.innovations(
                    *given, diffusion, noise, self._room, *self._run, self._variances
                )
                variances[own] = self._variances.reshape(-1, LANES)[self._measured].T
            else:
                batch.sweep(w, first_states.reshape(*starts.shape[1:], LANES), into=self._run)
            errors[own] = self._run.errors.reshape(-1, LANES)[self._measured].T
        return errors, variances

    def states(self) -> Array:
        """(grid points, states) of the last call of ``errors``, if that was for one point."""
        return self.data.rows_of(self._run.states)[0]

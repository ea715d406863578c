"""Where members end up when their inputs are held at the corners of the trained range."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from tautnet.arrays import Array, Indices
from tautnet.identify.dataset import Dataset
from tautnet.identify.structure import Structure
from tautnet.models.small_signal import TIMES, SmallSignal
from tautnet.models.steady import Plant
from tautnet.models.trained import TrainedNetwork
from tautnet.training.batch import Batch, BatchedData
from tautnet.trajectory.problem import Point
from tautnet.trajectory.schemes import SCHEMES


class Fate(IntEnum):
    """The worst that a held input does to a member."""

    SETTLES = 0
    SETTLES_LATE = 1  # so slowly that it may have taken a wandering disturbance for the plant
    SETTLES_FAR = 2  # from its record, as the linear model that it grew from does, or nearly
    OSCILLATES = 3
    INTEGRATES = 4  # or nearly, or is unstable by its structure
    RUNS_AWAY = 5
    CREEPS = 6  # on where the record shows no slow dynamics, so it has learnt a drift


# In spreads of the output: too far from its mean, and too little to count as moving.
_FAR, _STILL = 10.0, 0.02
_ENDLESS = 1e8
_LOPSIDED = 4 / 3  # of a plant with half the gain on one side: the other's, over the mean
_LASTING = 0.95  # of its swing in one block, that a limit cycle keeps in the next
_UNFINISHED = 1.3  # a far rest that is so much further than a run got is as good as none
_BLOCKS = 4  # of a run, whose means show its slow course
# A slow course is a creep if the inputs change it by less than this part.
_STEERED = 1 / 3
# A response is late if this part of it is still to come after this part of the longest run.
_TO_COME, _LATE = 1 / 3, 1 / 8


def settles_late(member: TrainedNetwork, data: Dataset) -> bool:
    """Whether some output's response to small steps from the mean inputs is late."""
    level, then = np.zeros(data.inputs), np.searchsorted(TIMES, _LATE * max(map(len, data.runs)))
    with np.errstate(all="ignore"):
        course = SmallSignal.of(member, data.timing, level, level + 1).course()[0]
        to_come, whole = np.abs(course[..., -1] - course[..., then]), np.abs(course).max(axis=-1)
        return not np.all(to_come.sum(axis=1) <= _TO_COME * whole.sum(axis=1))


class HeldInputs:
    """Constant inputs: the mean, and up to so many corners."""

    def __init__(self, data: Dataset, corners: int, rows: int, records: int = 1) -> None:
        """Each is held for as long as so many ``records``, within so many ``rows`` in all."""
        u, self._timing = np.vstack([run.u for run in data.runs]), data.timing
        self._drifts = data.drifts
        self.exhaustive = 2**data.inputs <= corners
        if self.exhaustive:
            high = np.arange(2**data.inputs)[:, None] >> np.arange(data.inputs) & 1
        else:  # every two inputs still meet in all four ways
            high = linalg.hadamard(corners)[:, 1 + np.arange(data.inputs) % (corners - 1)] > 0
        ends = np.where(high, u.max(axis=0), u.min(axis=0))
        self._points = np.vstack([u.mean(axis=0), ends]) if data.inputs else ends
        length = min(records * max(*map(len, data.runs), 400), rows // len(self._points))
        t = data.timing.step * np.arange(length, dtype=np.float64)
        self._segments = [
            data.timing.segment(t, np.tile(point, (length, 1)), np.zeros((length, data.outputs)))[0]
            for point in self._points
        ]
        self._batched: dict[int, BatchedData] = {}

    def fates(
        self, structure: Structure, members: Sequence[TrainedNetwork], errors: Array
    ) -> Indices:
        """(members,) from the record's first state. A creep within ``errors`` does no harm."""
        if structure.unstable:
            return np.full(len(members), Fate.INTEGRATES)
        each = zip(members, *self._runs(structure, members), strict=True)
        return np.array([self._fate(structure, *one, errors) for one in each])

    def go_nearly_far(self, structure: Structure, members: Sequence[TrainedNetwork]) -> bool:
        """Whether most go so far that a lopsided plant of their mean gain would go too far."""
        reaches = [np.abs(y).max() for y in self._runs(structure, members)[1]]
        return bool(np.median(reaches) * _LOPSIDED > _FAR)

    def _runs(
        self, structure: Structure, members: Sequence[TrainedNetwork]
    ) -> tuple[list[Array], list[Array]]:
        """Each member's last states, and its outputs."""
        count, timing = len(members), self._timing
        if count not in self._batched:
            scheme = SCHEMES[timing.scheme]
            self._batched[count] = BatchedData([self._segments] * count, scheme, "hold")
        batch = Batch(structure.network, self._batched[count], [m.time_scale for m in members])
        return batch.free_runs(
            [Point(m.point.weights, m.starts[[0] * len(self._points)]) for m in members]
        )

    def _fate(
        self, structure: Structure, member: TrainedNetwork, ends: Array, y: Array, errors: Array
    ) -> Fate:
        y = y.reshape(len(self._points), -1, y.shape[1]).transpose(0, 2, 1).copy()
        block = y.shape[2] // _BLOCKS
        if not np.abs(y).max() < _ENDLESS:
            return Fate.RUNS_AWAY
        blocks = y[..., -_BLOCKS * block :].reshape(*y.shape[:2], _BLOCKS, block)
        means = blocks.mean(axis=3).swapaxes(1, 2)
        course = means[:, 1:-1] - means[:, -1:]
        shared, steered = np.abs(course.mean(axis=0)), np.ptp(course, axis=0)
        slow = (
            np.abs(course).max(axis=0) if self._drifts else shared * (_STEERED * shared > steered)
        )
        if member.network.inputs and np.any(slow > errors + _STILL):
            return Fate.CREEPS
        if not member.network.inputs:  # its own record is such a run
            return Fate.SETTLES if structure.settles else Fate.INTEGRATES
        if structure.sparsity.integrators:
            return Fate.INTEGRATES
        late, fate = y[..., -2 * block :], Fate.SETTLES
        reach, moving = np.abs(late).max(), np.ptp(late, axis=2).max(axis=1) > _STILL
        if moving.any():
            plant = Plant(member.network, member.weights, 0)
            rest, late = plant.steady(self._points[moving], ends[moving], False), late[moving]
            stable = self._stable(rest.poles().values.reshape(len(late), -1) / member.time_scale)
            turns = np.diff(late > late.mean(axis=2, keepdims=True)).sum(axis=2).max(axis=1)
            if np.any(~stable & (turns < 2)):
                return Fate.RUNS_AWAY
            before, after = np.ptp(late.reshape(*late.shape[:2], 2, block), axis=3).max(axis=1).T
            lasting = (turns >= 2) & (after > _LASTING * before) & (not member.network.linear)
            fate = Fate.OSCILLATES if np.any(~stable | lasting) else Fate.SETTLES
            final = np.abs(rest.reading[stable]).max(initial=reach)
            if final > max(_FAR, _UNFINISHED * reach):
                fate = Fate.INTEGRATES
            reach = final
        if reach <= _FAR:
            return fate
        return max(fate, Fate.SETTLES_FAR) if structure.may_go_far else Fate.RUNS_AWAY

    def _stable(self, rates: NDArray[np.complex128]) -> NDArray[np.bool_]:
        """(points,) from the poles (points, states). A random walk's counts as stable."""
        step = self._timing.step / self._timing.substeps
        growth = np.abs(1 + step * rates) - 1 if self._timing.scheme == "euler" else rates.real
        return np.asarray(np.all(growth < 1e-12, axis=1))

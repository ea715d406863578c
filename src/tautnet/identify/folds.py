"""Cross-validation: the runs that each member of a candidate trains on, and what it holds out.

The record is cut into parts in time, and each of four folds holds out every fourth part. A held-out
part is always run forward from what came before it. A long record has samples to spare, so a single
fold holds out the end of each of several windows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import joblib
import numpy as np
from numpy.typing import NDArray

from tautnet.arrays import Array, Indices
from tautnet.identify.dataset import KEPT, Dataset, Run
from tautnet.identify.policy import Policy
from tautnet.identify.settling import HeldInputs
from tautnet.identify.structure import Structure
from tautnet.models.scores import default_warmup
from tautnet.models.trained import TrainedNetwork
from tautnet.training.batch import MOST_MEMBERS, PARALLEL_SEGMENTS, Batch, BatchedData
from tautnet.training.trainer import iteration_cost
from tautnet.trajectory.problem import Segment
from tautnet.trajectory.schemes import SCHEMES

FOLDS = MOST_MEMBERS
PARTS = 2 * FOLDS
_MOST_WINDOWS = 96  # in a search
_MOST_JUDGED = 20000  # rows, where none is held out


@dataclass(frozen=True, eq=False)
class Folds:
    """The runs of each member, in order of time, and the ``data`` that they were cut from."""

    runs: tuple[tuple[Run, ...], ...]
    data: Dataset
    _batched: dict[object, BatchedData] = field(default_factory=dict, init=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """Batched data suit only the processor that made them."""
        return Folds, (self.runs, self.data)

    @classmethod
    def held_out(
        cls, data: Dataset, validation: Sequence[Run], policy: Policy, coarsen: bool
    ) -> "Folds":
        """With runs for ``validation``, every fold holds out those."""
        stride = _stride(data, policy) if coarsen else 1
        long = data.samples > stride * policy.screened
        runs, apart = (
            windows_of([_coarsened(run, stride) for run in own], 2 * policy.screened, long)
            for own in (data.runs, validation)
        )
        timing = replace(data.timing, step=data.timing.step * stride)
        data = replace(data, runs=tuple(runs), timing=timing)
        if apart:
            apart = _labelled([replace(run, origin=-1) for run in apart], 1)
            return cls(((*runs, *apart),) * (1 if long else FOLDS), data)
        if long:
            return cls((tuple(_with_tail(run, k % PARTS) for k, run in enumerate(runs)),), data)
        return cls(tuple(_fold(_labelled(runs, 2), fold) for fold in range(FOLDS)), data)

    @classmethod
    def whole(cls, data: Dataset, members: int) -> "Folds":
        """So many members that each train on all the runs."""
        return cls((data.runs,) * members, data)

    @classmethod
    def in_stretches(cls, data: Dataset) -> "Folds":
        """One member that trains on all the runs, cut so that they can be run side by side."""
        count = -(-len(data.runs) // PARALLEL_SEGMENTS) * PARALLEL_SEGMENTS
        return cls((tuple(_cut(data.runs, count)),), data)

    def batched(self, delays: tuple[int, ...]) -> BatchedData:
        """The runs on the scheme's grid, with targets wherever they are not held out.

        The first outputs after a dead time have causes that were not logged, and are left out.
        """
        if delays not in self._batched:
            each = [[self._on_grid(run, delays) for run in own] for own in self.runs]
            segments = [[segment for segment, _ in own] for own in each]
            gates, timing = [np.vstack([gate for _, gate in own]) for own in each], self.data.timing
            self._batched[delays] = BatchedData(
                segments, SCHEMES[timing.scheme], timing.interpolation, gates
            )
        return self._batched[delays]

    def batch(self, structure: Structure, members: Sequence[TrainedNetwork]) -> Batch:
        """For running these members, one in each fold."""
        scales = [member.time_scale for member in members]
        return Batch(structure.network, self.batched(structure.delays), scales)

    def _on_grid(self, run: Run, delays: tuple[int, ...]) -> tuple[Segment, Array]:
        timing, y = self.data.timing, run.y.copy()
        y[: min(max(delays, default=0), len(y) // 2)] = np.nan
        segment, rows = timing.segment(run.t, run.u, y)
        # A short interval gets less of the gain.
        gates, weighting = segment.weighting.copy(), segment.weighting
        gates[rows[:-1]] *= np.fmin(np.diff(run.t) / timing.step, 1)[:, None]
        weighting[rows[run.parts != KEPT]] = 0.0
        return segment.delayed(np.array(delays) * timing.substeps, run.u[0]), gates

    def cost(self, structure: Structure) -> float:
        """The estimated seconds of one iteration."""
        timing = self.data.timing
        side_by_side = 1 if self.runs[1:] else min(len(self.runs[0]), FOLDS)
        rows = sum(map(len, self.runs[0])) * timing.substeps // side_by_side
        stages = len(SCHEMES[timing.scheme].table)
        return iteration_cost(structure.network, len(structure.trained), rows, stages)

    @cached_property
    def held_inputs(self) -> HeldInputs:
        """Few enough to try on every candidate."""
        return HeldInputs(self.data, corners=8, rows=6000)

    @cached_property
    def holds_out(self) -> bool:
        return bool(np.any(self._samples[1] != KEPT))

    @cached_property
    def _samples(self) -> tuple[Indices, NDArray[np.int8], NDArray[np.bool_]]:
        """The grid point, the part and the missing outputs of every sample, fold after fold."""
        runs, rows, first = [run for own in self.runs for run in own], [], 0
        for run in runs:
            rows.append(first + self.data.timing.segment(run.t, run.u, run.y)[1])
            first = rows[-1][-1] + 1
        parts, y = (np.concatenate([getattr(run, name) for run in runs]) for name in ("parts", "y"))
        return np.concatenate(rows), parts.astype(np.int8), np.isnan(y)

    def at_samples(self, each: Sequence[Array]) -> Array:
        """(samples, outputs) from the members' errors on the grid. NaN where none was measured."""
        rows, _, missing = self._samples
        return np.where(missing, np.nan, np.concatenate(each)[rows])

    @cached_property
    def judged(self) -> Indices:
        """Which of those samples a candidate is judged on: the held-out ones, if there are any."""
        held = np.flatnonzero(self._samples[1] != KEPT)
        return held if len(held) else np.arange(min(self.data.samples, _MOST_JUDGED))

    @cached_property
    def parts(self) -> Indices:
        """The part that each judged sample belongs to."""
        return self._samples[1][self.judged].astype(np.int64) % PARTS

    @cached_property
    def digest(self) -> str:
        """Other samples give another."""
        runs = [
            np.asarray(part).tobytes()
            for own in self.runs
            for run in own
            for part in vars(run).values()
        ]
        return str(joblib.hash([runs, repr(self.data.timing), self.data.drifts]))


def _labelled(runs: Sequence[Run], divisor: int) -> list[Run]:
    """Number the parts. Each run keeps some of a warm-up, to place its first state."""
    kept = [max(default_warmup(len(run)) // divisor, 1) for run in runs]
    ends = np.cumsum([len(run) - first for run, first in zip(runs, kept, strict=True)])
    labels = np.split(np.arange(ends[-1]) * PARTS // max(ends[-1], 1), ends[:-1])
    return [
        replace(run, parts=np.concatenate([np.full(first, KEPT), own]))
        for run, first, own in zip(runs, kept, labels, strict=True)
    ]


def _with_tail(run: Run, part: int) -> Run:
    """With its last quarter held out."""
    late = np.arange(len(run)) >= len(run) - len(run) // FOLDS
    return replace(run, parts=np.where(late, part, KEPT))


def _fold(runs: Sequence[Run], fold: int) -> tuple[Run, ...]:
    pieces = []
    for run in runs:
        held = (run.parts != KEPT) & (run.parts % FOLDS == fold)
        labelled = replace(run, parts=np.where(held, run.parts, KEPT))
        # What follows starts afresh, or it would tell the free run where a held-out part ends.
        edges = [0, *(np.flatnonzero(held[:-1] & ~held[1:]) + 1), len(run)]
        pieces += [labelled[first:last] for first, last in pairwise(edges)]
    return tuple(pieces)


def _cut(runs: Sequence[Run], count: int) -> list[Run]:
    """The runs in so many pieces, of lengths as even as they can be."""
    lengths, pieces = np.array([len(run) for run in runs]), np.ones(len(runs), dtype=int)
    for _ in range(count - len(runs)):
        pieces[np.argmax(lengths / pieces)] += 1
    return [
        run[len(run) * k // own : len(run) * (k + 1) // own]
        for run, own in zip(runs, np.minimum(pieces, lengths), strict=True)
        for k in range(own)
    ]


def windows_of(runs: Sequence[Run], most: int, long: bool) -> list[Run]:
    """Up to ``most`` samples, in a few long windows that are spread over the runs."""
    samples = sum(map(len, runs))
    if not runs or (not long and samples <= most and len(runs) <= _MOST_WINDOWS):
        return list(runs)
    count = int(np.clip(-(-most * len(runs) // samples), min(len(runs), PARTS), _MOST_WINDOWS))
    chosen = [runs[k] for k in np.unique(np.linspace(0, len(runs) - 1, count).astype(int))]
    pieces = _cut(chosen, PARALLEL_SEGMENTS)
    # Short windows leave their share of the samples to the long ones.
    lengths = np.sort([len(piece) for piece in pieces])
    shares = (most - np.cumsum(lengths) + lengths) // np.arange(len(pieces), 0, -1)
    return [piece[: shares.max()] for piece in pieces]


def _stride(data: Dataset, policy: Policy) -> int:
    """How many samples of a long and heavily oversampled record can stand as one."""
    step = data.timing.step
    regular = all(len(run) > (run.t[-1] - run.t[0]) / step + 0.5 for run in data.runs)
    stride = 1
    while data.timing.even and regular and data.samples > stride * policy.screened * 5 // 8:
        cells = np.vstack([_cells(np.hstack([run.u, run.y]), 2 * stride) for run in data.runs])
        whole = cells[~np.isnan(cells).any(axis=(1, 2))]
        if 2 * len(whole) <= len(cells) or whole.var(axis=1).mean(axis=0).max() > policy.smoothness:
            break
        stride *= 2
    return stride


def _cells(signals: Array, stride: int) -> Array:
    count = len(signals) // stride
    return signals[: count * stride].reshape(count, stride, signals.shape[1])


def _coarsened(run: Run, stride: int) -> Run:
    """Every ``stride``-th sample, with the mean of the input that acts until the next."""
    if stride == 1:
        return run
    if len(run) < stride:
        return run[:1]
    u = _cells(run.u, stride).mean(axis=1)
    return replace(run[: len(u) * stride : stride], u=u)

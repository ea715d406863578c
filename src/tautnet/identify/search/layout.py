"""Records laid out in vector lanes, with the parts that are held out.

A short record cannot spare any one part. So each lane trains a network of its own, and holds out a
quarter of it. A long record is cut into stretches, one network runs in all lanes, and the end of
the record, or of each of many, is held out. Either way, a held-out part is run forward from what
came before it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.compiled.lanes import LANES, in_lanes
from tautnet.identify.dataset import KEPT, Dataset, Run
from tautnet.identify.search.policy import Policy
from tautnet.models.scores import default_warmup
from tautnet.trajectory.grid import Timing
from tautnet.trajectory.lockstep.cohort import Tracks
from tautnet.trajectory.problem import Segment
from tautnet.trajectory.schemes import SCHEMES

FOLDS = 4
# Held-out samples fall into blocks, long enough to be nearly independent and many enough to tell
# luck from merit.
BLOCKS = 16
_SHORT = 4000  # samples
_MOST_STRETCHES = 96  # in a search
# A grid may be coarsened while averaging over its cells loses this part of a signal's variance.
_SMOOTH = 0.02
_LEAST_COARSE = 2500


class Laid(NamedTuple):
    """Tracks whose weighting leaves out the held-out rows, and each row's block (rows, lanes)."""

    tracks: Tracks
    blocks: Indices


@dataclass(frozen=True, eq=False)
class Layout:
    """The runs of each lane. If ``shared``, they train one network together."""

    lanes: tuple[tuple[Run, ...], ...]
    timing: Timing
    shared: bool
    data: Dataset  # the runs that the lanes were cut from
    _laid: dict[tuple[object, ...], Laid] = field(default_factory=dict, init=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle would lose the tracks' alignment."""
        return Layout, (self.lanes, self.timing, self.shared, self.data)

    @property
    def networks(self) -> int:
        return 1 if self.shared else LANES

    def runs(self, network: int = 0) -> Sequence[Run]:
        """All that one network sees."""
        return [run for own in self.lanes for run in own] if self.shared else self.lanes[network]

    def segment(
        self, run: Run, delays: Sequence[int], whole: bool = False
    ) -> tuple[Segment, Indices]:
        """A run on the scheme's grid, and its samples' rows.

        The first outputs after a dead time have causes that were not logged, and are left out
        unless the ``whole`` is asked for.
        """
        y = run.y.copy()
        y[: 0 if whole else min(max(delays, default=0), len(y) // 2)] = np.nan
        segment, rows = self.timing.segment(run.t, run.u, y)
        return segment.delayed(np.array(delays) * self.timing.substeps, run.u[0]), rows

    def laid(self, delays: tuple[int, ...], whole: bool = False) -> Laid:
        if (delays, whole) not in self._laid:
            self._laid[delays, whole] = self._lay(delays, whole)
        return self._laid[delays, whole]

    def _lay(self, delays: tuple[int, ...], whole: bool) -> Laid:
        grids = [[self.segment(run, delays, whole) for run in own] for own in self.lanes]
        segments = [[segment for segment, _ in own] for own in grids]
        timing = self.timing
        tracks = Tracks.of(segments, SCHEMES[timing.scheme], timing.interpolation, self.shared)
        blocks, gates = np.full(tracks.steps.shape, KEPT), tracks.gates
        for lane, own in enumerate(grids):
            for first, (_, rows), run in zip(
                tracks.spans[:, 0], own, self.lanes[lane], strict=False
            ):
                blocks[first + np.arange(rows[-1] + 1), lane] = np.repeat(
                    run.blocks, np.diff(rows, append=rows[-1] + 1)
                )
                gates[first + rows[:-1], :, lane] *= np.fmin(np.diff(run.t) / timing.step, 1)[
                    :, None
                ]
        weighting = in_lanes(tracks.weighting * (blocks == KEPT)[:, None])
        return Laid(replace(tracks, weighting=weighting), blocks)


def whole_layout(data: Dataset) -> Layout:
    """All the samples, with none held out."""
    if _short(data):
        return Layout((data.runs,) * LANES, data.timing, False, data)
    return Layout(_dealt(_stretches(data.runs, data.samples)), data.timing, True, data)


def search_layout(
    data: Dataset, validation: Sequence[Run], policy: Policy, coarsen: bool
) -> Layout:
    """A cheap version of the data, with parts held out."""
    stride = _stride(data) if coarsen else 1
    timing = replace(data.timing, step=data.timing.step * stride)
    runs, apart = ([_coarsened(run, stride) for run in own] for own in (data.runs, validation))
    if not _short(data):
        runs, apart = (_stretches(own, policy.screened, _MOST_STRETCHES) for own in (runs, apart))
    elif sum(map(len, apart)) > _SHORT:
        apart = _stretches(apart, _SHORT, _MOST_STRETCHES)
    whole = Dataset(tuple(runs), timing)
    if apart:
        apart = [replace(run, origin=-1) for run in apart]
        runs += _labelled(apart, [max(default_warmup(len(run)), 1) for run in apart])
    elif not _short(data) and len(data.runs) < FOLDS:
        # A quarter of the stretches are run to their end, which shows a drift that short runs hide.
        kept = len(runs) - len(runs) // FOLDS
        runs[kept:] = _labelled(runs[kept:], [max(len(run) // 8, 1) for run in runs[kept:]])
    elif not _short(data):
        runs = _labelled(runs, [len(run) - len(run) // FOLDS for run in runs])
    else:
        # Each run's first samples place its initial state, so every fold keeps them.
        runs = _labelled(runs, [max(default_warmup(len(run)) // 2, 1) for run in runs])
        folds = tuple(_fold(runs, lane % FOLDS, policy.parts) for lane in range(LANES))
        return Layout(folds, timing, False, whole)
    shared = not _short(data)
    return Layout(_dealt(runs) if shared else (tuple(runs),) * LANES, timing, shared, whole)


def _short(data: Dataset) -> bool:
    return data.samples <= _SHORT


def _labelled(runs: Sequence[Run], kept: Sequence[int]) -> list[Run]:
    """Number the blocks, in all but so many first samples of each run."""
    ends = np.cumsum([len(run) - first for run, first in zip(runs, kept, strict=True)])
    labels = np.split(np.arange(ends[-1]) * BLOCKS // max(ends[-1], 1), ends[:-1])
    return [
        replace(run, blocks=np.concatenate([np.full(first, KEPT), own]))
        for run, first, own in zip(runs, kept, labels, strict=True)
    ]


def _fold(runs: Sequence[Run], fold: int, parts: int) -> tuple[Run, ...]:
    """The runs with every ``FOLDS``-th of so many parts held out."""
    pieces = []
    for run in runs:
        held = (run.blocks != KEPT) & (run.blocks * parts // BLOCKS % FOLDS == fold)
        labelled = replace(run, blocks=np.where(held, run.blocks, KEPT))
        # What follows starts afresh, or it would tell the free run where a held-out part ends.
        edges = [0, *(np.flatnonzero(held[:-1] & ~held[1:]) + 1), len(run)]
        pieces += [labelled[first:last] for first, last in pairwise(edges)]
    return tuple(sorted(pieces, key=lambda piece: -np.sum(piece.blocks == KEPT)))


def _stretches(runs: Sequence[Run], samples: int, most: int | None = None) -> list[Run]:
    """Up to ``samples`` in windows spread over the runs, of a number that fills the lanes."""
    if most and len(runs) > most:
        runs = [runs[k] for k in np.linspace(0, len(runs) - 1, most).astype(int)]
    lengths, parts = np.array([len(run) for run in runs]), np.ones(len(runs), dtype=int)
    while parts.sum() % LANES or (len(runs) and (lengths / parts).max() > lengths.sum() / 2):
        parts[np.argmax(lengths / parts)] += 1
    longest = samples // max(parts.sum(), 1) if lengths.sum() > 1.5 * samples else samples
    return [
        run[len(run) * k // count : len(run) * (k + 1) // count][:longest]
        for run, count in zip(runs, np.minimum(parts, lengths), strict=True)
        for k in range(count)
    ]


def _dealt(runs: Sequence[Run]) -> tuple[tuple[Run, ...], ...]:
    """Runs of like length side by side, as the longest sets the time that they all take."""
    ranked = sorted(runs, key=len, reverse=True)
    return tuple(tuple(ranked[lane::LANES]) for lane in range(LANES))


def _stride(data: Dataset) -> int:
    """How many samples of a heavily oversampled record can stand as one."""
    step = data.timing.step
    regular = all(len(run) > (run.t[-1] - run.t[0]) / step + 0.5 for run in data.runs)
    stride = 1
    while data.timing.even and regular and data.samples >= 2 * stride * _LEAST_COARSE:
        cells = np.vstack([_cells(np.hstack([run.u, run.y]), 2 * stride) for run in data.runs])
        whole = cells[~np.isnan(cells).any(axis=(1, 2))]
        if 2 * len(whole) <= len(cells) or whole.var(axis=1).mean(axis=0).max() > _SMOOTH:
            break
        stride *= 2
    return stride


def _cells(signals: Array, stride: int) -> Array:
    count = len(signals) // stride
    return signals[: count * stride].reshape(count, stride, signals.shape[1])


def _coarsened(run: Run, stride: int) -> Run:
    """Every ``stride``-th sample, with the mean of the input that acts until the next."""
    if len(run) < stride:
        return run[:1]
    u = _cells(run.u, stride).mean(axis=1)
    return replace(run[: len(u) * stride : stride], u=u)

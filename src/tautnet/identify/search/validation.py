"""What a draft does on rows that it was not trained on, and on inputs that it has not seen."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tautnet.arrays import Array, Indices
from tautnet.compiled.lanes import LANES, in_lanes
from tautnet.identify.dataset import KEPT
from tautnet.identify.linear.arx import regress
from tautnet.identify.search.design import Design, Draft
from tautnet.identify.search.layout import BLOCKS, FOLDS, Layout
from tautnet.identify.search.training import cohort_of
from tautnet.trajectory.lockstep import sweeps
from tautnet.trajectory.lockstep.cohort import Cohort
from tautnet.trajectory.lockstep.objective import EXACT

FREE, NEXT, AHEAD = range(3)  # a free run, and forecasts one sample and a horizon ahead

# Errors this many spreads large are all as bad.
_HOPELESS = 1e3
# The forecasts to a horizon cost at most this many runs. Beyond that, some look less far ahead.
_MOST_RUNS = 5
_LAGS = 9  # over all outputs, of the stand-in for a free run's noise model
# Standardised outputs this large are far outside any record, yet within an integrator's drift.
_BOUND, _LOUDER = 30.0, 1.3
# A nudge to the initial state must not end up amplified, and still growing faster than a double
# integrator's, which doubles from the first half of a run to the second.
_NUDGE, _AMPLIFIED, _GROWTH = 1e-7, 10.0, 2.5


@dataclass(frozen=True, eq=False)
class Validation:
    """Errors (3, rows, outputs, lanes) for FREE, NEXT and AHEAD. They are NaN without a target.

    ``blocks`` (rows, lanes) says which are held out.
    """

    errors: Array
    blocks: Indices

    @cached_property
    def _sums(self) -> tuple[Array, Array]:
        """Squared errors (3, BLOCKS + 1, outputs) and their counts. The last are not held out."""
        by_lane = self.errors.transpose(1, 3, 0, 2).reshape(self.blocks.size, -1)
        seen, labels = ~np.isnan(by_lane), self.blocks.ravel() % (BLOCKS + 1)
        sums: list[Array] = [
            np.array([np.bincount(labels, column, BLOCKS + 1) for column in values.T])
            for values in (np.where(seen, by_lane**2, 0.0), seen)
        ]
        squares, counts = (one.reshape(3, -1, BLOCKS + 1).transpose(0, 2, 1) for one in sums)
        return squares, counts

    def rms(self, parts: int) -> Array:
        """(3, parts, outputs) in so many parts of the held-out rows. NaN in an empty one."""
        squares, counts = (s[:, :-1].reshape(3, parts, -1, s.shape[2]).sum(2) for s in self._sums)
        return np.asarray(np.sqrt(squares / counts))

    def expected(self) -> Array:
        """(3, outputs) for the next record: over all parts, or in the last if that went worse."""
        return np.asarray(np.fmax(self.rms(1)[:, 0], self.rms(FOLDS)[:, -1]))

    def held_out(self, kind: int) -> Array:
        """(samples, outputs) one lane's held-out errors after another's, with NaN between."""
        held = self.blocks != KEPT
        errors = np.where(held[:, None], self.errors[kind], np.nan).transpose(2, 0, 1)
        return np.asarray(errors[(held | np.roll(held, 1, axis=0)).T])

    def trained_rms(self) -> Array:
        """(3, outputs) on the rows that are not held out."""
        return np.asarray(np.sqrt(self._sums[0][:, -1] / self._sums[1][:, -1]))

    def scores(self, shares: Array, parts: int) -> Array:
        """Each part's log error. Outputs count alike, and the kinds of error by their shares."""
        logs = np.log(np.maximum(self.rms(parts), EXACT))
        seen = ~np.isnan(logs)
        filled = seen[NEXT].any(axis=1)
        means = np.where(seen, logs, 0.0).sum(axis=2) / np.maximum(seen.sum(axis=2), 1)
        return np.asarray(shares @ means[:, filled]) if filled.any() else np.zeros(1)


def validate(layout: Layout, design: Design, draft: Draft, horizon: int) -> Validation:
    """The free run sees no held-out output, and a forecast none later than its origin."""
    cohort, blocks = cohort_of(layout, design, draft), layout.laid(design.delays).blocks
    weights, starts, tracks = in_lanes(draft.weights), in_lanes(draft.starts), cohort.tracks
    run, seen = cohort.run(weights, starts, design.corrected), tracks.gates > 0
    horizon *= layout.timing.substeps
    if design.corrected:
        free, gates = cohort.room(), in_lanes(tracks.gates * (blocks == KEPT)[:, None])
        sweeps.run(cohort.program, weights, gates, tracks.spans, starts, *free)
        errors = [free.errors, run.errors, _ahead(cohort, weights, run.states, horizon)]
    else:
        left = np.where(seen, _limited(run.errors), 0.0)
        leads = (layout.timing.substeps, horizon)
        errors = [left, *(_whitened(left, blocks != KEPT, lead, leads[0]) for lead in leads)]
    return Validation(np.where(seen, _limited(np.array(errors)), np.nan), blocks)


def _limited(errors: Array) -> Array:
    return np.fmax(np.fmin(errors, _HOPELESS), -_HOPELESS)


def _ahead(cohort: Cohort, weights: Array, states: Array, horizon: int) -> Array:
    """Free runs from the predictor's states. The earliest origin comes last, so its rows stand."""
    stride = -(-horizon // _MOST_RUNS)
    origins = [np.arange(first, last, stride) for first, last in cohort.tracks.spans]
    ends = np.repeat(cohort.tracks.spans[:, 1], list(map(len, origins)))[::-1]
    firsts = np.concatenate(origins)[::-1]
    spans = np.column_stack([firsts, np.minimum(firsts + horizon + stride // 2, ends)])
    return cohort.run(weights, in_lanes(states[firsts]), spans=spans).errors


def _whitened(errors: Array, held: NDArray[np.bool_], lead: int, spacing: int) -> Array:
    """What a regression on their own past leaves of a free run's errors, ``lead`` rows ahead.

    As for the noise model that it stands for, its few coefficients come from the held-out rows.
    """
    rows, outputs, _ = errors.shape
    lags = max(_LAGS // outputs, 2)
    now, past = errors.transpose(0, 2, 1), np.zeros((rows, LANES, lags * outputs))
    for k in range(lags):
        lag = min(lead + k * spacing, rows)
        past[lag:, :, k * outputs : (k + 1) * outputs] = now[: rows - lag]
    fitted = past.reshape(rows * LANES, -1) @ regress(past[held], now[held], 0.0).T
    return np.asarray((now - fitted.reshape(now.shape)).transpose(0, 2, 1))


def stays_bounded(layout: Layout, design: Design, draft: Draft) -> NDArray[np.bool_]:
    """(lanes,) run on the inputs played louder and backwards, then mirrored, then nudged."""
    cohort = cohort_of(layout, design, draft)
    weights, tracks, program = in_lanes(draft.weights), cohort.tracks, cohort.program

    def errors(u: Array, nudge: float = 0.0) -> Array:
        cohort.program = program._replace(inputs=in_lanes(u))
        return cohort.run(weights, in_lanes(draft.starts + nudge)).errors

    u, bound = tracks.inputs, _BOUND + 2 * np.abs(tracks.targets).max()
    variations = _LOUDER * u[::-1], np.clip(-u, u.min(axis=0), u.max(axis=0))
    sound = np.all([np.abs(errors(one)).max(axis=(0, 1)) < bound for one in variations], axis=0)
    # A slowly unstable network can follow its own record, balanced on the edge.
    first, last = max(tracks.spans, key=lambda span: span[1] - span[0])
    gap = np.abs(errors(u, _NUDGE) - errors(u))[first:last].max(axis=1) / _NUDGE
    early, late = gap[: len(gap) // 2 + 1].max(axis=0), gap[len(gap) // 2 :].max(axis=0)
    sound &= late <= np.maximum(_GROWTH * early, _AMPLIFIED)
    return np.asarray(tracks.total(~sound) == 0)

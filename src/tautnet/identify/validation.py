"""What members do on rows that they were not trained on, and on inputs that they have not seen."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tautnet.arrays import Array, Indices
from tautnet.identify.folds import Folds
from tautnet.identify.regression import least_squares
from tautnet.identify.structure import Structure
from tautnet.models.trained import TrainedNetwork

FREE, NEXT, AHEAD = range(3)  # a free run, and forecasts one sample and a horizon ahead

# Errors this many spreads large are all as bad.
HOPELESS = 1e3
_LAGS = 9  # over all outputs, of the stand-in for a free run's noise model
# Standardised outputs this large are far outside any record, yet within an integrator's drift.
_BOUND, _LOUDER = 30.0, 1.3
# A nudge to the initial state must not end up amplified, and still growing faster than a double
# integrator's, which doubles from the first half of a run to the second.
_NUDGE, _AMPLIFIED, _GROWTH = 1e-7, 10.0, 2.5


def held_out_errors(
    folds: Folds, structure: Structure, members: Sequence[TrainedNetwork], horizon: int
) -> Array:
    """(3, judged samples, outputs) for FREE, NEXT and AHEAD. They are NaN without a measurement.

    The free run sees no held-out output, and a forecast none later than its origin.
    """
    batch, points, rows = folds.batch(structure, members), [m.point for m in members], folds.judged

    def limited(each: list[Array]) -> Array:
        return folds.at_samples([np.fmax(np.fmin(own, HOPELESS), -HOPELESS) for own in each])

    if not structure.innovation:
        free = limited(batch.errors(points))
        return np.array([free[rows], *(_forecast(free, rows, lead) for lead in (1, horizon))])
    ahead = batch.errors(points, horizon * folds.data.timing.substeps)
    each = batch.held_out_errors(points), batch.errors(points), ahead
    return np.array([limited(errors)[rows] for errors in each])


def _forecast(errors: Array, rows: Indices, lead: int) -> Array:
    """What a regression on their own past leaves of a free run's errors, ``lead`` samples ahead.

    As for the noise model that it stands for, its few coefficients come from the judged rows.
    """
    lags = lead + np.arange(max(_LAGS // errors.shape[1], 2))
    known = np.vstack([np.nan_to_num(errors), 0 * np.nan_to_num(errors[:1])])
    past = known[np.maximum(rows[:, None] - lags, -1)].reshape(len(rows), -1)
    return np.asarray(errors[rows] - past @ least_squares(past, known[rows]))


def stays_bounded(
    folds: Folds, structure: Structure, members: Sequence[TrainedNetwork]
) -> NDArray[np.bool_]:
    """(members,) run on the inputs played louder and backwards, then mirrored, then nudged."""
    batch, points = folds.batch(structure, members), [member.point for member in members]
    inputs = [np.vstack([segment.inputs for segment in own]) for own in batch.data.members]
    bound = _BOUND + 2 * np.abs(batch.data.targets).max()
    louder = batch.outputs(points, [_LOUDER * u[::-1] for u in inputs])
    mirrored = batch.outputs(points, [np.clip(-u, u.min(axis=0), u.max(axis=0)) for u in inputs])
    # A slowly unstable network can follow its own record, balanced on the edge.
    plain = batch.outputs(points, inputs)
    nudged = batch.outputs([replace(one, starts=one.starts + _NUDGE) for one in points], inputs)
    bounded = []
    for k, segments in enumerate(batch.data.members):
        gaps = np.abs(nudged[k] - plain[k]).max(axis=1) / _NUDGE
        gap = max(
            np.split(gaps, np.cumsum([len(one) for one in segments[:-1]], dtype=int)), key=len
        )
        early, late = gap[: len(gap) // 2 + 1].max(), gap[len(gap) // 2 :].max()
        largest = np.abs([louder[k], mirrored[k]]).max()
        bounded.append(largest < bound and late <= max(_GROWTH * early, _AMPLIFIED))
    return np.array(bounded)

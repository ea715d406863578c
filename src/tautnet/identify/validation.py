"""What members do on rows that they were not trained on."""

from collections.abc import Sequence

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.identify.folds import Folds
from tautnet.identify.regression import least_squares
from tautnet.identify.structure import Structure
from tautnet.models.trained import TrainedNetwork

FREE, NEXT, AHEAD = range(3)  # a free run, and forecasts one sample and a horizon ahead

# Errors this many spreads large are all as bad.
HOPELESS = 1e3
# The stand-in for a free run's noise model has so many lags over all outputs. A long record gives
# each output as many, with these rows for each coefficient.
_LAGS, _ROWS_EACH = 9, 100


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
    count = max(_LAGS, len(rows) // _ROWS_EACH) // errors.shape[1]
    lags = lead + np.arange(np.clip(count, 2, _LAGS))
    known = np.vstack([np.nan_to_num(errors), 0 * np.nan_to_num(errors[:1])])
    past = known[np.maximum(rows[:, None] - lags, -1)].reshape(len(rows), -1)
    return np.asarray(errors[rows] - past @ least_squares(past, known[rows]))

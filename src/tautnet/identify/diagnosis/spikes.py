"""Glitches: single measurements, or bursts of a few, that the plant never produced.

An ARX model gives residuals r = a(q) y - b(q) u. A glitch of size w in row k adds w a[j] to
r[k + j] and nothing else, whereas a real event moves the state, and so the rows that follow.
Suspects are picked by that pattern and their sizes are fitted together. One is a glitch if its
size is far beyond the residuals that then remain around it, and no input accounts for it.
"""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tautnet.arrays import Array
from tautnet.data.record import Mask, Record
from tautnet.errors import warn
from tautnet.identify.regression import (
    coupling,
    lagged,
    least_squares,
    robust_spread,
    standardized,
)

Rows = NDArray[np.intp]

_LAGS, _INPUTS = 4, 6  # of the ARX model
_BLOCK, _FEWEST = 2000, 40  # rows for each model, which bounds the memory
_BURST, _ROUNDS = 3, 8
# In standard errors. Gaussian noise passes the first once in two million rows.
_SUSPECT, _GLITCH = 5.0, 8.0
_TAILS = 2.5  # For Gaussian noise this asks a little less than _GLITCH.
_BEYOND_DOUBT = 3.0  # times what a glitch needs
_AROUND = 8  # rows on each side that show how fast the signal moves there
_MOST = 0.1  # With more suspects than this part of the rows, they are the signal.
_LONGEST_DELAY = 50
_MOST_NAMED = 10


def without_spikes(
    records: Sequence[Record], role: str = "record", deadline: float = math.inf
) -> list[Record]:
    """The records with their outputs' glitches as missing values. One warning names the rows.

    Records that are reached after ``time.time()`` passes the deadline are left as they are.
    """
    cleaned: list[Record] = []
    places = []
    for number, record in enumerate(records, 1):
        if number > 1 and time.time() > deadline:
            warn(f"the time limit left no time to look for spikes from {role} {number} on")
            cleaned += records[number - 1 :]
            break
        y = record.y
        for k, name in enumerate(record.outputs):
            if len(rows := glitches(record.t, record.u, record.y[:, k])):
                y = y if y.flags.writeable else y.copy()
                y[rows, k] = np.nan
                several = len(records) > 1 and record._stretch is None
                owner = f" of {role} {number}" if several or role != "record" else ""
                rows = rows if record._rows is None else record._rows[rows]
                places.append(f"{name!r}{owner} in row(s) {_some([str(row + 1) for row in rows])}")
        cleaned.append(record if y is record.y else record._with(y=y))
    if places:
        warn(
            f"spikes are left out as glitches: {_some(places, '; ')}. Neither the inputs nor the "
            "rows around them show any trace of them, so check the sensor"
        )
    return cleaned


def _some(items: list[str], separator: str = ", ") -> str:
    more = f" and {len(items) - _MOST_NAMED} more" if len(items) > _MOST_NAMED else ""
    return separator.join(items[:_MOST_NAMED]) + more


def glitches(t: Array, u: Array, y: Array) -> Rows:
    """The rows in which one output (samples,) has a glitch."""
    known = np.flatnonzero(~np.isnan(y))
    if len(known) < _FEWEST:
        return known[:0]
    found = []
    for block in np.array_split(np.arange(len(known)), -(-len(known) // _BLOCK)):
        # Blocks overlap, so that only the record's own ends lack neighbours.
        rows = known[max(block[0] - _AROUND, 0) : block[-1] + 1 + _AROUND]
        own = rows[_in_block(t[rows], standardized(u[rows]), y[rows])]
        found.append(own[(own >= known[block[0]]) & (own <= known[block[-1]])])
    return np.concatenate(found)


def _in_block(t: Array, u: Array, y: Array) -> Rows:
    levels = np.unique(y)
    if len(levels) < 3:
        return np.zeros(0, np.intp)
    centre = np.median(y)
    size = np.median(np.abs(levels - centre))
    y = np.clip(y - centre, -1e6 * size, 1e6 * size) / size
    # A quantised signal may flicker by a level, and a noise-free one errs by rounding.
    floor = max(float(np.median(np.diff(levels)) / size) / 3, 1e-3)
    chosen = np.argsort(-coupling(u, y))[: min(_INPUTS, len(y) // _FEWEST)]
    model = _Regression(u[:, chosen], y)
    rows = np.zeros(0, np.intp)
    for _ in range(_ROUNDS):
        fit = model.without(rows)
        least = _SUSPECT * max(robust_spread(fit.residual), floor)
        renewed = np.union1d(rows[fit.strengths > least], _peaks(fit, least))
        if np.array_equal(renewed, rows) or len(renewed) > _MOST * len(y):
            break
        rows = renewed
    # A suspect that is cleared goes back into the residuals, which may clear its neighbours.
    while len(rows):
        fit = model.without(rows)
        spread = max(robust_spread(fit.residual), floor)
        if spread > 0.8 * fit.mended.std():
            return rows[:0]  # the rest is only noise, so the spikes are all that the plant does
        left = np.abs(_around(fit.residual, rows, _LAGS)).max(axis=1)
        # Where real events have heavy tails, as floods do, a glitch must dwarf those too.
        least = max(_GLITCH * spread, _TAILS * np.quantile(np.abs(fit.residual), 0.995))
        clarity = fit.strengths / np.maximum(least, _SUSPECT * left)
        guilty = (clarity > 1) & _stand_out(t, y, fit.mended, rows, clarity > _BEYOND_DOUBT)
        if guilty.all():
            return rows[~_follow_an_input(u, rows)]
        rows = rows[guilty]
    return rows


class _Explanation(NamedTuple):
    a: Array
    mended: Array  # the output less the suspects' sizes
    strengths: Array  # each size, over its standard error in unit noise
    residual: Array  # what is left in each row


class _Regression:
    """The ARX model of one output, which is taken to be level before its first row."""

    def __init__(self, u: Array, y: Array) -> None:
        outputs = lagged(np.r_[np.full(_LAGS, np.median(y[:7])), y], 1, _LAGS, _LAGS)
        inputs = lagged(np.vstack([u[[0] * _LAGS], u]), 0, _LAGS, _LAGS)
        self._y, self._regressors = y, np.c_[outputs, inputs, np.ones(len(y))]

    def without(self, rows: Rows) -> _Explanation:
        """Fit it where the suspects cannot reach, and then fit their sizes."""
        y, reached = self._y, rows[:, None] + np.arange(_LAGS + 1)
        sound = np.bincount(reached.ravel(), minlength=len(y))[: len(y)] == 0
        coefficients = least_squares(self._regressors, y, sound * 1.0)
        a, residual = np.r_[1, -coefficients[:_LAGS]], y - self._regressors @ coefficients
        patterns = np.zeros((len(rows), len(y) + _LAGS))
        np.put_along_axis(patterns, reached, a, axis=1)
        patterns = patterns[:, : len(y)]
        covariance = np.linalg.pinv(patterns @ patterns.T, hermitian=True)
        sizes = covariance @ (patterns @ residual)
        strengths = np.abs(sizes) / np.sqrt(covariance.diagonal())
        mended = y - np.bincount(rows, sizes, len(y))
        return _Explanation(a, mended, strengths, residual - sizes @ patterns)


def _around(values: Array, rows: Rows, reach: int) -> Array:
    """(rows, 2 reach + 1) the values on each side of some rows, mirrored at the ends."""
    return sliding_window_view(np.pad(values, reach, "reflect"), 2 * reach + 1)[rows]


def _peaks(fit: _Explanation, least: float) -> Rows:
    """The rows of the bursts whose pattern matches the residuals best in their neighbourhood."""
    count, reach = len(fit.mended), _LAGS + _BURST
    scores, steps = np.zeros((_BURST, count)), np.r_[0, np.diff(fit.mended), np.zeros(_BURST)]
    for extra in range(_BURST):
        pattern = np.convolve(fit.a, np.ones(extra + 1))
        match = np.convolve(fit.residual, pattern[::-1])[-count:] / np.linalg.norm(pattern)
        there, back = steps[:count], steps[extra + 1 :][:count]
        scores[extra] = np.abs(match) * (match * there >= 0) * (match * back <= 0)
    best = scores.max(axis=0)
    starts = np.flatnonzero(best > least)
    starts = starts[best[starts] == _around(best, starts, reach).max(axis=1), None]
    rows = (starts + np.arange(_BURST))[np.arange(_BURST) <= scores.argmax(axis=0)[starts]]
    return np.asarray(rows[rows < count])


def _stand_out(t: Array, y: Array, mended: Array, rows: Rows, sure: Mask) -> Mask:
    """Whether each is a spike to the eye too, which an error of the linear model is not.

    Unless the model is ``sure``, it jumps further than the signal moves around it, and comes back.
    Beside a gap or at an end it might be a step, so there it must also leave the signal's range.
    """
    nearby = _around(mended, rows, _AROUND)
    before, own, after = nearby.T[_AROUND - 1 : _AROUND + 2]
    step, middle = np.median(np.abs(np.diff(nearby)), axis=1), (before + after) / 2
    moves = np.max([step, np.abs(after - before) - 2 * step, np.abs(own - middle)], axis=0)
    far = np.abs(y[rows] - middle) > 3 * moves
    intervals = np.diff(t, prepend=-np.inf, append=np.inf)
    flanked = intervals[rows] + intervals[rows + 1] < 5 * np.median(intervals)
    outside = np.abs(y[rows] - (mended.max() + mended.min()) / 2) > 0.75 * np.ptp(mended)
    return np.asarray((far | sure) & (flanked | outside))


def _follow_an_input(u: Array, rows: Rows) -> Mask:
    """Which spikes come a fixed time after rare values or jumps of an input.

    The surprises -log p of m unrelated rows sum to m s with a chance below exp(-m (s - 1 - log s)).
    """
    earlier = rows[:, None] - np.arange(_LONGEST_DELAY + 1)
    follow = np.zeros(len(rows), bool)
    # Every feature and delay is one more try. The more spikes, the surer a mistake is to matter.
    needed = np.log(3 * u.shape[1] * earlier.shape[1] * len(rows) ** 2 + 1)
    for signal in u.T:
        for feature in (signal, -signal, np.abs(np.diff(signal, prepend=signal[0]))):
            below = np.searchsorted(np.sort(feature), feature[np.maximum(earlier, 0)])
            surprise = -np.log1p(-below / len(feature)) * (earlier >= 0)
            surprise = surprise[:, surprise.sum(axis=0).argmax()]
            mean = max(float(surprise.mean()), 1.0)
            if len(rows) * (mean - 1 - np.log(mean)) > needed:
                follow |= surprise > 1
    return follow

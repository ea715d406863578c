"""Where each sample of a record lies in its cycle, and the mean of the cycles.

Real cycles differ in length. Laid over one another at a fixed period they drift apart, and their
mean is blurred. So the phase is a broken line over time, with a corner in each cycle, and it is
fitted in turn with the mean cycle. Phases are counted in cycles, and y is (samples, outputs),
standardised, with NaN where there is no sample.
"""

from dataclasses import dataclass

import numpy as np
from scipy import signal, sparse
from scipy.interpolate import CubicSpline
from scipy.sparse.linalg import spsolve

from tautnet.arrays import Array

SEVERAL = 1.5  # cycles: a shorter record cannot show that it repeats

_UNLIKE = 0.5  # at a period, the samples differ by less than this part of what they usually do
_MOST_CANDIDATES = 4
_CLEARLY = 2.0  # a longer period must divide the variance about the mean cycle by this
_NEAR = 0.2  # how far the record's period may lie from a given one
_FINE = 2**18  # points: shorter records are refined, as a period need not be a whole number of rows
_SPARSE = 4  # with fewer samples in a cycle, its phase cannot be told
_SLIP = np.linspace(-1 / 6, 1 / 6, 43)  # what the phase may gain in half a cycle
_ROUNDS = 6
_DAMPING = 0.01  # holds a corner in place if no samples are near it
_HARMONICS, _BINS, _KNOTS = 64, 4096, 512
_PENALTIES = np.logspace(-13, 1, 57)
_CAUTION = 1.4  # plain generalised cross-validation often smooths too little
_EXACT = 1e-6  # a variance that no period need improve on


@dataclass(frozen=True)
class MeanCycle:
    """A smooth curve over the phase, the samples' RMS scatter about it, and its standard error."""

    curve: CubicSpline
    scatter: Array
    uncertainty: Array


def mean_cycle(phases: Array, y: Array) -> MeanCycle:
    """Fit a Fourier series with a penalty on its third derivative, set by cross-validation."""
    bins, where = np.unique(np.rint(phases * _BINS) % _BINS, return_inverse=True)
    gather, seen = sparse.csr_array((np.ones(len(y)), (where, np.arange(len(y))))), ~np.isnan(y)
    count = np.maximum(seen.sum(axis=0), 1)
    level = np.nansum(y, axis=0) / count
    y = np.where(seen, y - level, 0.0)
    basis, knots = _harmonics(bins / _BINS), np.arange(_KNOTS + 1) / _KNOTS
    patterns, pattern = np.unique(gather @ seen.astype(float), axis=1, return_inverse=True)
    series, freedom = np.empty((basis.shape[1], len(count))), np.empty(len(count))
    for number, counts in enumerate(patterns.T):  # outputs with the same gaps share the algebra
        own = pattern.ravel() == number
        values, vectors = np.linalg.eigh(basis.T * counts @ basis)
        sums = vectors.T @ (basis.T @ (gather @ y[:, own]))
        gains = 1 / (values.clip(0) + count[own][0] * _PENALTIES[:, None])
        left = np.sum(y[:, own] ** 2, axis=0) - (2 * gains - values * gains**2) @ sums**2
        used = gains @ values
        spare = np.maximum(count[own][0] - _CAUTION * used, 1e-9)
        best = np.argmin(np.maximum(left, 1e-12) / spare[:, None] ** 2, axis=0)
        series[:, own], freedom[own] = vectors @ (gains[best].T * sums), used[best]
    table = _harmonics(knots % 1.0) @ series
    table[-1] = table[0]
    errors = (CubicSpline(knots, table, bc_type="periodic")(phases) - y) * seen
    scatter = np.sqrt(np.sum(errors**2, axis=0) / count)
    uncertainty = scatter * np.sqrt(freedom / np.maximum(count - freedom, 1))
    return MeanCycle(CubicSpline(knots, table + level, bc_type="periodic"), scatter, uncertainty)


def _harmonics(phases: Array) -> Array:
    orders = np.arange(1, _HARMONICS + 1)
    waves = np.exp(2j * np.pi * np.outer(phases, orders)) / orders**3
    return np.column_stack([np.full(len(phases), 10.0), waves.real, waves.imag])


def own_phases(t: Array, y: Array, near: float | None) -> Array | None:
    """The phases at the record's own period, or None if it does not repeat.

    A half or a third of the period can look like one, so several are tried.
    """
    periods = _likely_periods(t, y)
    if near is not None:
        periods = [one for one in periods if abs(one / near - 1) < _NEAR][:1]
    best, least = None, np.inf
    for period in periods[:_MOST_CANDIDATES]:
        phases = followed(t, y, period)
        mean = mean_cycle(phases, y)
        left = float(np.mean(mean.scatter**2 + mean.uncertainty**2)) + _EXACT
        if _CLEARLY * left < least:
            best, least = phases, left
    return best


def _likely_periods(t: Array, y: Array) -> list[float]:
    """The lags at which the record is more like itself than at any shorter one, as in YIN."""
    count = max(len(t), min(4 * len(t), _FINE))
    grid, step = np.linspace(t[0], t[-1], count, retstep=True)
    lags = np.arange(1, int(count / SEVERAL))
    differences = np.zeros(len(lags))
    for column in y.T[~np.isnan(y).all(axis=0)]:
        x = np.interp(grid, t[~np.isnan(column)], column[~np.isnan(column)])
        energy, products = np.cumsum(x**2), signal.correlate(x, x, method="fft")[count - 1 + lags]
        overlap = energy[count - 1 - lags] + energy[-1] - energy[lags - 1]
        differences += (overlap - 2 * products) / (count - lags)
    unlike = differences * lags / np.cumsum(differences).clip(1e-300)
    dips = signal.find_peaks(-unlike, height=-_UNLIKE, prominence=_UNLIKE / 4)[0]
    lowest = unlike[dips] <= np.minimum.accumulate(unlike[dips])
    return list(step * lags[dips[lowest]])


def followed(t: Array, y: Array, period: float) -> Array:
    """The phases of cycles that last about this long. The first is 0."""
    steady = (t - t[0]) / period
    if steady[-1] < SEVERAL or is_sparse(t, period):
        return np.asarray(steady)
    corners = np.linspace(0, steady[-1], round(steady[-1]) + 1)
    position = steady / corners[1]
    before = np.minimum(position.astype(np.int64), len(corners) - 2)
    shares = np.r_[before + 1 - position, position - before]
    line = sparse.csr_array((shares, (np.tile(np.arange(len(t)), 2), np.r_[before, before + 1])))
    phases = steady + line @ _tracked(steady, y, corners)
    for _ in range(_ROUNDS):
        curve = mean_cycle(phases, y).curve
        errors, slopes = np.nan_to_num(y - curve(phases)), curve(phases, 1) * ~np.isnan(y)
        normal = line.T @ sparse.diags_array(np.sum(slopes**2, axis=1)) @ line
        normal += (_DAMPING * normal.diagonal().mean() + 1e-12) * sparse.eye_array(len(corners))
        change = spsolve(normal.tocsc(), line.T @ np.sum(slopes * errors, axis=1))
        phases += line @ change.clip(_SLIP[0], _SLIP[-1])
    return np.asarray(phases - phases[0])


def is_sparse(t: Array, period: float) -> bool:
    """Whether a cycle has too few samples to show its own phase."""
    return bool(_SPARSE * np.median(np.diff(t)) > period)


def _tracked(steady: Array, y: Array, corners: Array) -> Array:
    """What the phase has gained at each corner, by matching one cycle along the whole record."""
    centres = np.arange(0.5, steady[-1] - 0.25, 0.5)
    windows = [slice(*ends) for ends in np.searchsorted(steady, centres[:, None] + [-0.5, 0.5])]
    sizes = np.array([window.stop - window.start for window in windows])
    full = np.flatnonzero(sizes >= np.median(sizes))
    middle, gained = full[len(full) // 2], np.zeros(len(centres))
    curve = mean_cycle(steady[windows[middle]], y[windows[middle]]).curve
    for k in [*range(middle + 1, len(centres)), *range(middle - 1, -1, -1)]:
        shifts = gained[k - np.sign(k - middle)] + _SLIP[np.argsort(np.abs(_SLIP))]
        gained[k] = _best(curve, steady[windows[k]], y[windows[k]], shifts)
    return np.asarray(np.interp(corners, centres, gained))


def offset(curve: CubicSpline, phases: Array, y: Array) -> float:
    """What to add to the phases for the samples to lie on the curve."""
    shift = 0.0
    for reach in (1 / 2, 1 / 64, 1 / 2048):
        shift = _best(curve, phases, y, shift + np.linspace(-reach, reach, 65))
    return shift


def _best(curve: CubicSpline, phases: Array, y: Array, shifts: Array) -> float:
    some = np.linspace(0, len(y) - 1, min(len(y), _KNOTS)).astype(np.int64)
    misfits = np.nansum((curve(shifts[:, None] + phases[some]) - y[some]) ** 2, axis=(1, 2))
    return float(shifts[np.argmin(misfits)])

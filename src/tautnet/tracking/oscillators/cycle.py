"""A user's samples of a rhythm, as standardised values at phases of one lap."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.interpolate import CubicSpline

from tautnet.arrays import Array, Indices
from tautnet.data.sampling import stray_step
from tautnet.errors import warn
from tautnet.tracking.oscillators.phase import SEVERAL

LAP = 2 * np.pi  # one period in the network's own time, which keeps its weights near 1

# More samples than this are averaged in as many bins: a small network resolves nothing finer.
_BINS = 256
# Fewer are merged only where they nearly coincide, as a repeated first sample does.
_FINE_BINS = 4096
# Differences of this order cancel a smooth rhythm and leave its noise.
_ORDER = 6
# Fewer samples than this show no noise, and each interval between them is split in so many.
_FEW, _FILL = 24, 4
# Samples per lap of a model whose record has no even step: straight lines between them suffice.
_SMOOTH = 200
EVEN = np.arange(128) / 128  # the phases, in cycles, at which a smooth curve is learnt


@dataclass(frozen=True)
class Cycle:
    """One lap to learn.

    Attributes:
        phases: (M,) rising from 0, the first sample's phase, towards ``LAP``.
        values: (M, outputs) standardised, NaN where there is no sample.
        noise: (outputs,) how far the values may lie from the true curve.
    """

    phases: Array
    values: Array
    noise: Array


def fold(laps: Array, y: Array) -> Cycle:
    """Lay the samples of about one cycle, whose times are given in periods, over one lap."""
    longest, span = np.diff(laps).max(), f"the samples span {laps[-1]:.3g} periods"
    if laps[-1] > 1 + longest:
        warn(f"{span}; they are laid over one another. If they are one cycle, check the period")
    elif laps[-1] < 1 - 3 * longest:
        warn(f"{span}; the network fills in the rest. If they are one cycle, check the period")
    bins = _BINS if len(laps) > _BINS else _FINE_BINS
    laps = laps - np.floor(laps + 0.5 / bins)  # a sample just short of a lap joins the first
    _, where = np.unique(np.rint(laps * bins), return_inverse=True)
    phases = _means(where, laps) % 1.0
    values = np.column_stack([_means(where, column) for column in y.T])
    order = np.argsort(phases)
    phases, values = LAP * phases[order], values[order]
    if len(phases) < _FEW:
        phases, values = _filled(phases, values)
    return Cycle(phases, values, np.array([_noise(phases, column) for column in values.T]))


def _means(where: Indices, values: Array) -> Array:
    seen = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.bincount(where, np.where(seen, values, 0.0)) / np.bincount(where, seen)


def _filled(phases: Array, values: Array) -> tuple[Array, Array]:
    """Add points of a periodic spline, or the network could do anything between the samples."""
    positions = np.arange(_FILL * len(phases)) / _FILL
    finer = np.interp(positions, np.arange(len(phases) + 1), np.r_[phases, phases[0] + LAP])
    columns = []
    for column in values.T:
        x, y = phases[~np.isnan(column)], column[~np.isnan(column)]
        columns.append(CubicSpline(np.r_[x, x[0] + LAP], np.r_[y, y[0]], bc_type="periodic")(finer))
    return finer[finer < LAP], np.column_stack(columns)[finer < LAP]


def _noise(phases: Array, values: Array) -> float:
    """The standard deviation of white noise, from divided differences. Jumps count as outliers."""
    phases, values = phases[~np.isnan(values)], values[~np.isnan(values)]
    if len(values) < _FEW:
        return 0.0
    nodes = sliding_window_view(np.r_[phases, phases[:_ORDER] + LAP], _ORDER + 1)
    samples = sliding_window_view(np.r_[values, values[:_ORDER]], _ORDER + 1)
    factors = 1 / np.prod(nodes[:, :, None] - nodes[:, None] + np.eye(_ORDER + 1), axis=2)
    sizes = np.abs(np.sum(factors * samples, axis=1)) / np.linalg.norm(factors, axis=1)
    usual = sizes[sizes <= 5 * np.median(sizes)]  # 3.4 standard deviations of a normal variable
    return float(np.sqrt(np.mean(usual**2)))


def usual_step(t: Array, period: float) -> float:
    """The samples' own step if it is even, and for one cycle divides it; otherwise a fine one."""
    steps = np.diff(t)
    usual = float(np.median(steps))
    if t[-1] - t[0] >= SEVERAL * period and usual < period and stray_step(steps, usual) is None:
        return usual
    count = max(round(period / usual), 1)
    return period / (count if stray_step(steps, period / count) is None else _SMOOTH)

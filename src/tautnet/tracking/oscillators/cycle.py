"""A user's samples of a rhythm, as standardised values at phases of one lap."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.interpolate import CubicSpline

from tautnet.arrays import Array, Indices
from tautnet.data.record import Record
from tautnet.data.sampling import stray_step
from tautnet.errors import InputError, warn
from tautnet.models.signals import Channels

LAP = 2 * np.pi  # one period in the network's own time, which keeps its weights near 1

# More samples than this are averaged in as many bins: a small network resolves nothing finer.
_BINS = 256
# Fewer are merged only where they nearly coincide, as a repeated first sample does.
_FINE_BINS = 4096
_WIDEST_GAP = 1 / 3
# Differences of this order cancel a smooth rhythm and leave its noise.
_ORDER = 6
# Fewer samples than this show no noise, and each interval between them is split in so many.
_FEW, _FILL = 24, 4
# Samples per lap of a model whose record has no even step: straight lines between them suffice.
_SMOOTH = 200


@dataclass(frozen=True)
class Cycle:
    """One lap to learn.

    Attributes:
        phases: (M,) rising from 0, the first sample's phase, to ``LAP``.
        values: (M, outputs) standardised, NaN where there is no sample.
        noise: (outputs,) the scatter of the values about a smooth curve.
        channels: The outputs' names and scaling.
    """

    phases: Array
    values: Array
    noise: Array
    channels: Channels


def sample_times(record: Record, period: float) -> Array:
    """The time since the first sample. Rows without times share one period evenly."""
    if record.inputs:
        raise InputError(f"an oscillator has no inputs, but the record has {record.inputs[0]!r}")
    if not record.outputs:
        raise InputError("the record has no outputs: name the signals of the rhythm")
    for name, column in zip(record.outputs, record.y.T, strict=True):
        if (count := np.sum(~np.isnan(column))) < 4:
            raise InputError(f"{name!r} has {count} sample(s); a cycle needs at least 4")
    if record._timed:
        return np.asarray(record.t - record.t[0])
    rows = len(record)
    if _ends_on_its_start(Channels.standardizing(record.outputs, record.y).to_network(record.y)):
        warn("the last row repeats the first, so it is taken to lie one period after it")
        rows -= 1
    return np.arange(len(record), dtype=np.float64) * (period / rows)


def _ends_on_its_start(values: Array) -> bool:
    before, across, after = np.nansum(np.diff(values[[-2, -1, 0, 1]], axis=0) ** 2, axis=1)
    return bool(across < min(before, after) / 4)


def fold(record: Record, t: Array, period: float) -> Cycle:
    """Lay the samples, taken at the times t, over one lap."""
    channels = Channels.standardizing(record.outputs, record.y)
    if (channels.high == channels.low).all():
        raise InputError("every output is constant, so there is no rhythm to learn")
    _check_span(record, t / period)
    bins = _BINS if len(t) > _BINS else _FINE_BINS
    laps = t / period
    laps = laps - np.floor(laps + 0.5 / bins)  # a sample just short of a lap joins the first
    _, where = np.unique(np.rint(laps * bins), return_inverse=True)
    phases = _means(where, laps) % 1.0
    values = np.column_stack([_means(where, y) for y in channels.to_network(record.y).T])
    order = np.argsort(phases)
    phases, values = LAP * phases[order], values[order]
    if len(phases) < _FEW:
        phases, values = _filled(phases, values)
    noise = np.array([_noise(phases, column) for column in values.T])
    ends = ((1, 1), (0, 0))
    padded = np.pad(values, ends, constant_values=np.nan)
    return Cycle(np.r_[0.0, phases, LAP], padded, noise, channels)


def _check_span(record: Record, laps: Array) -> None:
    """Notice a period that does not belong to the samples, whose times are given in periods."""
    span = f"the samples span {laps[-1]:.3g} periods"
    for name, column in zip(record.outputs, record.y.T, strict=True):
        phases = np.sort(laps[~np.isnan(column)] % 1.0)
        gap = np.diff(phases, append=phases[0] + 1).max()
        if gap > _WIDEST_GAP:
            raise InputError(
                f"{span}, and {gap:.0%} of the cycle has no sample of {name!r}. Check the period "
                "and the unit of time, or set the step between rows (dt) to period / rows"
            )
    longest = np.diff(laps).max()
    if laps[-1] > 1 + longest:
        warn(f"{span}; they are laid over one another. If they are one cycle, check the period")
    elif laps[-1] < 1 - 3 * longest:
        warn(f"{span}; the network fills in the rest. If they are one cycle, check the period")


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
    """The samples' own step if it is even and divides the period; otherwise a fine one."""
    count = max(round(period / np.median(np.diff(t))), 1)
    return period / (count if stray_step(np.diff(t), period / count) is None else _SMOOTH)

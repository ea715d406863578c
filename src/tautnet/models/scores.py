"""How well a run matches a record, and whether what is left looks like noise."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, special

from tautnet.arrays import Array
from tautnet.data.record import Record
from tautnet.errors import InputError
from tautnet.models.observer import Forecast

_WARMUP = 50
_LAGS = 20
# A residual test fails below this p-value.
_SIGNIFICANT = 0.01
# Beside an error of this part of the spread, passing a test shows only that the test is weak.
_POOR = 0.5
# With a larger standard error than this, a correlation of one half could pass for chance.
_WEAK = 0.15
_MOST_ROWS = 50000


@dataclass(frozen=True)
class Score:
    """Errors of a free run. Each array has an entry per output.

    Attributes:
        outputs: The outputs' names.
        warmup: The samples that set the initial state. They are not scored.
        samples: How many measured samples were scored.
        rmse: The root-mean-square error, in the output's unit.
        nrmse: ``rmse`` over the measured output's standard deviation.
        whiteness: The p-value of a Ljung-Box test. Below 0.01, the residual is not white noise.
        independence: The p-value of a test that the residual is uncorrelated with the recent
            inputs. Below 0.01, the inputs explain more than the model does. NaN without inputs,
            or if the record is too short or too slow for the test to fail.
        horizon: The k of the k-step score, if one was asked for.
        k_step_rmse: The error of forecasts k samples ahead. It is no free run.
        last_value_rmse: The error of repeating the value that was last measured k samples before.
        coverage: The part of the measurements that lie in the forecasts' 95% intervals.
    """

    outputs: tuple[str, ...]
    warmup: int
    samples: tuple[int, ...]
    rmse: Array
    nrmse: Array
    whiteness: Array
    independence: Array
    horizon: int | None = None
    k_step_rmse: Array | None = None
    last_value_rmse: Array | None = None
    coverage: Array | None = None


def verdict(p: float, nrmse: float) -> str:
    """Whether a residual passes a test, in words."""
    if np.isnan(p):
        return "cannot tell"
    answer = "no" if p < _SIGNIFICANT else "yes" if nrmse < _POOR else "cannot tell"
    return f"{answer} ({'p < 0.001' if p < 0.001 else f'p = {p:.2g}'})"


def default_warmup(samples: int) -> int:
    """Enough samples to place the state, and few enough to leave most for the score."""
    return min(_WARMUP, samples // 5)


def rms(errors: Array) -> Array:
    """The root mean square of each column, leaving out NaN."""
    seen = ~np.isnan(errors)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(np.sqrt(np.sum(errors**2, axis=0, where=seen) / seen.sum(axis=0)))


def correlation(later: Array, earlier: Array, lags: int) -> Array:
    """The correlation of ``later[k]`` with ``earlier[k - lag]``, for lags from 0, skipping NaN."""
    pair = [np.nan_to_num(signal - np.nanmean(signal)) for signal in (later, earlier)]
    norm = np.linalg.norm(pair[0]) * np.linalg.norm(pair[1])
    length = fft.next_fast_len(len(later) + lags)
    products = fft.irfft(fft.rfft(pair[0], length) * fft.rfft(pair[1], length).conj(), length)
    return np.asarray(products[: lags + 1] / (norm or 1.0))


def correlation_error(residual: Array, signal: Array) -> float:
    """Bartlett's standard error of the correlation of two unrelated signals, each coloured."""
    count = int(np.sum(~np.isnan(residual)))
    first, second = (correlation(one, one, count // 4) for one in (residual, signal))
    return float(np.sqrt(max(2 * float(first @ second) - 1, 1.0) / count))


def _residual_tests(residual: Array, inputs: Array) -> tuple[float, float]:
    count = int(np.sum(~np.isnan(residual)))
    lags = min(_LAGS, count // 4)
    if not lags or not np.nanmax(np.abs(residual)) < 1e150:
        return np.nan, np.nan
    own = correlation(residual, residual, lags)
    statistic = count * (count + 2) * np.sum(own[1:] ** 2 / (count - np.arange(lags) - 1))
    return float(special.chdtrc(lags, statistic)), independence(residual, inputs)


def independence(residual: Array, inputs: Array) -> float:
    """An F test of each input's latest values, beside the residual's own past.

    It is NaN if it passes, though signals as slow as these could be much alike by chance.
    """
    lags, chances = min(_LAGS, np.sum(~np.isnan(residual)) // 8), []
    for u in inputs.T[np.ptp(inputs, axis=0) > 0] if lags else ():
        both = [(one - np.nanmean(one)) / (np.nanstd(one) or 1.0) for one in (residual, u)]
        own, past = (sliding_window_view(one[:_MOST_ROWS], lags + 1) for one in both)
        seen = ~np.isnan(own[:, -1])
        now, known = own[seen, -1], np.c_[np.nan_to_num(own[seen, :-1]), np.ones(seen.sum())]
        fits = [(*np.linalg.lstsq(x, now, 1e-6), x) for x in (known, np.c_[known, past[seen]])]
        before, after = (np.sum((now - x @ law) ** 2) + 1e-20 for law, *_, x in fits)
        added, freedom = fits[1][2] - fits[0][2], len(now) - fits[1][2]
        chance = special.fdtrc(added, freedom, max(before / after - 1, 0) * freedom / max(added, 1))
        # Bonferroni's bound allows for the several inputs.
        chance = np.minimum(chance * inputs.shape[1], 1.0)
        weak = correlation_error(residual, u) > _WEAK
        chances.append(np.nan if weak and chance >= _SIGNIFICANT else chance)
    failed = [chance for chance in chances if chance < _SIGNIFICANT]
    return float(np.min(failed or chances or [np.nan]))


def score_outputs(record: Record, simulated: Array, warmup: int) -> Score:
    """Score a free run."""
    measured = record.y[warmup:]
    samples = np.sum(~np.isnan(measured), axis=0)
    if not samples.all():
        name = record.outputs[samples.argmin()]
        raise InputError(f"{name!r} has no measured value after the warm-up of {warmup} samples")
    errors = measured - np.where(np.isnan(simulated), np.inf, simulated)[warmup:]
    white, free = np.transpose([_residual_tests(e, record.u[warmup:]) for e in errors.T])
    with np.errstate(divide="ignore", invalid="ignore"):
        relative = rms(errors) / np.nanstd(measured, axis=0)
    counts = tuple(samples.tolist())
    return Score(record.outputs, warmup, counts, rms(errors), relative, white, free)


def with_forecast(score: Score, y: Array, forecast: Forecast, horizon: int) -> Score:
    """The score with that of forecasts of the measured outputs y, on the same rows."""
    seen, rows = ~np.isnan(y), slice(score.warmup, None)
    latest = np.maximum.accumulate(np.where(seen, np.arange(len(y))[:, None], 0))
    repeated = np.full(y.shape, np.nan)
    repeated[horizon:] = np.take_along_axis(y, latest, axis=0)[:-horizon]
    inside = (forecast.low <= y) & (y <= forecast.high)
    return replace(
        score,
        horizon=horizon,
        k_step_rmse=rms((y - np.where(np.isnan(forecast.y), np.inf, forecast.y))[rows]),
        last_value_rmse=rms((y - repeated)[rows]),
        coverage=inside[rows].sum(axis=0) / seen[rows].sum(axis=0),
    )

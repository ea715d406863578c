"""Forecasts that follow their own errors: spikes, lasting changes, pauses and lost members."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import tautnet
from tautnet import Record, TautnetWarning
from tautnet.models import combination
from tautnet.models.ensemble import TrimmedMean
from tautnet.models.filtering import FilterBatch, Samples
from tests.models.test_forecast import first_order, noisy_record, plant_record
from tests.random_models import STEP, adapting, random_model, with_noise

NOISE = 0.05


def changed(record, y):
    return Record(record.t, record.u, y)


def rms(values):
    return np.sqrt(np.mean(values**2))


@pytest.mark.filterwarnings("ignore:the forecast leaves out")
@pytest.mark.parametrize("horizon", [1, 4])
def test_the_weights_and_the_interval_follow_the_formulas(horizon, monkeypatch):
    monkeypatch.setattr(combination, "_CELLS", 500)  # so that there are several batches
    monkeypatch.setattr(combination, "_OFFSET_EVIDENCE", 1e9)
    fixed = with_noise(random_model("ensemble"))
    model = replace(fixed, _adaptation=combination.Adaptation(np.full(2, 1e9)))
    record = noisy_record(model, missing=0)
    (u, y), outputs = model._scaled(record), model._signals.outputs
    filters = [FilterBatch([one], model._timing, model._adaptation) for one in model._members]
    each = [one.run(Samples.at(model._timing, record.t, u), y, horizon) for one in filters]
    means = outputs.to_user(np.vstack([one.mean for one in each]))
    variances = np.vstack([one.variance for one in each]) * outputs.scale**2

    def lately(ratios, memory=0.97):
        rows = pd.DataFrame(np.vstack([np.ones_like(ratios[0]), ratios]))
        return rows.ewm(alpha=1 - memory, adjust=False).mean().shift(horizon - 1, fill_value=1)[:-1]

    expected = variances * [lately(own) for own in (record.y - means) ** 2 / variances]
    astray = (means - np.median(means, axis=0)) ** 2 - 9 * np.median(expected, axis=0)
    weights = (expected + np.maximum(astray, 0) * (horizon > 1)) ** -3
    weights /= weights.sum(axis=0)
    order = np.argsort(means, axis=0)
    ranked, above = np.take_along_axis(means, order, 0), np.take_along_axis(weights, order, 0)
    middle = 2 * np.sum(np.diff(above.cumsum(0).clip(0.25, 0.75), axis=0, prepend=0.25) * ranked, 0)
    variance = np.sum(weights * (expected + 2 * (means - middle) ** 2), axis=0)
    memory = 0.97 ** (1 / np.sqrt(horizon))
    variance *= lately((record.y - middle) ** 2 / variance, memory)
    half = stats.t.ppf(0.975, (1 + memory) / (1 - memory) / horizon) * np.sqrt(variance)
    assert_allclose(
        [*model.forecast(record, horizon)], [middle, middle - half, middle + half], rtol=1e-4
    )


@pytest.mark.parametrize("horizon", [1, 10])
def test_on_clean_data_one_linear_member_gives_the_kalman_filters_forecast(horizon):
    model, (record, _) = first_order(0.9, 0.5), plant_record(0.9, 0.5, 3000)
    assert_allclose(adapting(model).forecast(record, horizon).y, model.forecast(record, horizon).y)
    assert adapting(model).score(record, horizon=horizon).coverage == pytest.approx(0.945, abs=0.02)


@pytest.mark.parametrize("value", [2.0, 99.9, 1e300])
def test_a_single_wild_reading_counts_as_missing_and_is_named(value):
    model, (record, _) = adapting(first_order(0.9, 0.5)), plant_record(0.9, 0.5, 200)
    spiked, blank = record.y.copy(), record.y.copy()
    spiked[100], blank[100] = record.y[100] + value, np.nan
    with pytest.warns(TautnetWarning, match=r"'y' in row\(s\) 101:"):
        found = model.forecast(changed(record, spiked), 5)
    assert_array_equal([*found], [*model.forecast(changed(record, blank), 5)])


@pytest.mark.parametrize("offset", [2, 10, 1000])
def test_a_lasting_offset_is_followed_within_30_rows_and_is_not_called_a_glitch(offset):
    model, (record, _) = adapting(first_order(0.8, 0.0)), plant_record(0.8, 0.0, 500)
    y = record.y + offset * NOISE * (np.arange(500) >= 100)[:, None]
    with warnings.catch_warnings(action="error"):
        forecast = model.forecast(changed(record, y))
    assert rms((forecast.y - y)[130:160]) < 3 * NOISE
    assert np.mean((forecast.low < y) & (y < forecast.high)) > 0.9


@pytest.mark.filterwarnings("ignore:the forecast leaves out")
@pytest.mark.parametrize("factor", [0.1, 10])
def test_the_interval_follows_a_change_in_the_noise(factor):
    model = adapting(first_order(0.8, 0.0))
    record, _ = plant_record(0.8, 0.0, 3000, noise=factor * NOISE)
    assert model.score(record, 300, horizon=1).coverage == pytest.approx(0.945, abs=0.02)


def test_a_member_that_runs_away_has_no_say_and_recovers():
    right, (record, e) = first_order(1.3, 0.9), plant_record(1.3, 0.9, 1500, feedback=3)
    [good], [poor] = right._members, first_order(0.5, 0.3, noise=0.5)._members
    model = replace(right, _members=(good, poor), _adaptation=adapting(right)._adaptation)
    y = record.y.copy()
    y[200:700] = np.nan
    errors = (record.y - model.forecast(changed(record, y)).y)[:, 0]
    assert np.abs(errors[300:700]).max() < 3 * np.abs(record.y).max()
    assert rms(errors[1200:]) < 1.02 * rms(e[1200:])


def test_the_heaviest_member_loses_its_say_before_its_errors_are_known():
    rows, gate = np.arange(60)[:, None], combination.Adaptation(np.full(1, 6.0))
    wild = np.where(rows < 40, 0.0, 1e3)
    members = [
        np.hstack([mean, size + 0 * rows, 0 * rows])
        for mean, size in ((wild, 0.01), (0.1 + 0 * rows, 1.0))
    ]
    forecast = combination.Combiner(2, 1, TrimmedMean.equal(2), gate, 10).run(members, 0.0 * rows)[
        0
    ]
    assert_allclose(forecast[:, 0], np.where(rows < 40, 0.0, 0.1)[:, 0], atol=1e-3)


def test_the_observer_repeats_the_forecast_through_spikes_and_gaps():
    model = adapting(with_noise(random_model("ensemble")))
    record, observer = noisy_record(model), model.observer()
    y = record.y.copy()
    y[30] = 20 * model._signals.outputs.scale
    with pytest.warns(TautnetWarning, match="glitch"):
        expected = np.array([*model.forecast(changed(record, y))])
    for k, u in enumerate(record.u):
        assert_allclose([*observer.forecast([u])], expected[:, [k]], rtol=1e-9)
        assert_allclose(observer.step(u, y[k]), expected[0, k], rtol=1e-9)


def test_after_a_long_pause_the_filters_start_afresh_however_long_it_is():
    model, (record, e) = adapting(first_order(0.9, 0.5)), plant_record(0.9, 0.5, 200)
    hour, years = (
        model.forecast(Record(record.t + pause * (record.t > 100 * STEP), record.u, record.y))
        for pause in (3600.0, 1e8)
    )
    assert_allclose([*hour], [*years], atol=1e-5)
    assert_allclose((record.y - hour.y)[150:, 0], e[150:], atol=1e-6)


def test_a_fit_follows_a_gain_that_has_changed_and_keeps_that_when_saved(tmp_path):
    train, _ = plant_record(0.8, 0.0, 400, noise=0.01)
    tautnet.fit(train, max_iter=4, jobs=1).model.save(tmp_path / "model.npz")
    model, (record, e) = tautnet.load(tmp_path / "model.npz"), plant_record(0.8, 0, 400, seed=1)
    y = 0.65 * (record.y - e[:, None]) + 0.2 * e[:, None]
    with warnings.catch_warnings(action="ignore"):
        score = model.score(Record(record.t, record.u / 2, y), horizon=1)
    assert score.k_step_rmse < min(0.6 * score.rmse, score.last_value_rmse)
    assert score.coverage > 0.85

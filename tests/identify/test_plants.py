"""Logs of plants: disturbed, delayed, unstable, or taken with the controller on."""

import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import tautnet
from tautnet import Record, StateSpace, TautnetWarning
from tautnet.identify.linear.arx import arx
from tautnet.identify.linear.system import LinearSystem
from tautnet.identify.noise import noise_model
from tautnet.identify.refit import Refit
from tautnet.identify.settling import Fate

pytestmark = pytest.mark.filterwarnings("ignore:.*outside the training range")

LINEAR = StateSpace(hidden=0)


def steps(rng, samples):
    return np.repeat(rng.uniform(-1.5, 1.5, samples), rng.integers(5, 30, samples))[:samples]


def closed_loop(seed, pole, feedback, colour, samples=800):
    rng = np.random.default_rng(seed)
    reference, y, u = steps(rng, samples), np.zeros(samples + 1), np.zeros(samples)
    disturbance = lfilter([0.02], [1, -colour], rng.normal(size=samples))
    for k in range(samples):
        u[k] = reference[k] - feedback * y[k]
        y[k + 1] = pole * y[k] + 0.2 * u[k] + disturbance[k]
    return Record(u=u, y=y[:-1], dt=1.0)


def test_a_closed_loop_record_gives_the_plant_and_not_the_controller():
    with pytest.warns(TautnetWarning, match="feedback"):
        model = tautnet.fit(closed_loop(0, 0.9, 1.5, 0.9, 3000), LINEAR, jobs=1).model
    low, high = (model.simulate(Record(u=np.full(400, u), dt=1.0))[-1, 0] for u in (0.0, 0.5))
    assert (high - low) / 0.5 == pytest.approx(2.0, rel=0.15)


def test_an_unstable_plant_gets_a_model_that_forecasts_as_the_true_one():
    with pytest.warns(TautnetWarning) as caught:
        model = tautnet.fit(closed_loop(0, 1.05, 2.0, 0.0), LINEAR, jobs=1).model
    assert any("unstable plant" in str(warning.message) for warning in caught)
    true = 0.02 * np.linalg.norm(1.05 ** np.arange(5))
    assert model.score(closed_loop(1, 1.05, 2.0, 0.0), horizon=5).k_step_rmse < 1.2 * true


@pytest.mark.parametrize(("noise", "kept"), [(1e-4, True), (0.1, False)])
def test_a_network_that_fails_its_last_held_inputs_stays_if_far_better(monkeypatch, noise, kept):
    failing = SimpleNamespace(fates=lambda _, members, __: np.full(len(members), Fate.RUNS_AWAY))
    monkeypatch.setattr(Refit, "held_inputs", failing)
    rng = np.random.default_rng(0)
    u = rng.uniform(-3, 3, 400)
    y = np.tanh(lfilter([0, 0.8], [1, -0.5], u)) + noise * rng.normal(size=400)
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit = tautnet.fit(Record(u=u, y=y, dt=1.0), jobs=1)
    assert any("held inputs" in str(warning.message) for warning in caught) == kept
    assert fit.rmse < 0.01 if kept else fit.rmse > 0.2


@pytest.mark.parametrize("sound_before", [False, True])
def test_a_refit_that_runs_away_is_undone_or_the_next_networks_get_a_turn(
    monkeypatch, sound_before
):
    tried = []

    def fates(structure, members, _errors):
        tried.append(structure)
        fails = len(tried) <= (1 if sound_before else 2)  # after the refit, and then before it
        return np.full(len(members), Fate.RUNS_AWAY * fails)

    monkeypatch.setattr(Refit, "held_inputs", SimpleNamespace(fates=fates))
    rng = np.random.default_rng(0)
    u = rng.uniform(-3, 3, 300)
    y = np.tanh(lfilter([0, 0.8], [1, -0.5], u)) + 0.03 * rng.normal(size=300)
    fit = tautnet.fit(Record(u=u, y=y, dt=1.0), StateSpace(1), ensemble=1, jobs=1, max_iter=8)
    assert not tried[0].network.linear
    assert any(not one.network.linear for one in tried[2:]) != sound_before
    assert fit.rmse < 0.7 * fit.linear_rmse


def test_a_lag_with_a_smooth_input_is_not_called_unstable():
    rng, t = np.random.default_rng(0), np.arange(400)
    u = sum(np.sin(rate * t + rate * 40) for rate in (0.03, 0.07, 0.13, 0.21))
    y = lfilter([0, 0.2], [1, -0.8], u) + 1e-3 * rng.normal(size=400)
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit = tautnet.fit(Record(u=u, y=y, dt=1.0), StateSpace(1, 0), jobs=1)
    assert not [warning for warning in caught if "unstable" in str(warning.message)]
    assert fit.rmse < 1.2e-3


def test_a_run_starts_where_the_record_did_despite_a_dead_time():
    rng = np.random.default_rng(0)
    u = np.r_[0.0, 2 + steps(rng, 499)]
    y = lfilter([0] * 31 + [0.3], [1, -0.7], u) + 0.01 * rng.normal(size=500)
    record = Record(u=u, y=y, dt=1.0)
    fit = tautnet.fit(record, StateSpace(1, 0), jobs=1)
    assert np.abs(fit.model.simulate(record, 0)[:31]).max() < 0.03
    assert fit.rmse == pytest.approx(0.01, rel=0.2)


@pytest.mark.parametrize("options", [{}, {"focus": "forecast", "horizon": 3}])
def test_forecasts_learn_a_coloured_disturbance_and_their_intervals_hold(options):
    def record(seed):
        rng = np.random.default_rng(seed)
        u, drift = steps(rng, 1000), lfilter([0.05], [1, -0.95], rng.normal(size=1000))
        return Record(u=u, y=lfilter([0, 0.4], [1, -0.6], u) + drift, dt=1.0)

    fit = tautnet.fit(record(0), LINEAR, jobs=1, **options)
    score = fit.model.score(record(1), horizon=1)
    assert score.k_step_rmse < 1.1 * 0.05
    assert 0.92 < score.coverage[0] < 0.995
    assert 0.6 < score.rmse / fit.held_out_rmse < 1.5


def test_arx_in_observer_form_predicts_as_its_regression():
    rng = np.random.default_rng(0)
    u, y = rng.normal(size=(2, 60, 2))
    system = arx([(u, y, np.ones(60, bool))], 2, (), 0.0)
    regressors = np.hstack([u[2:], u[1:-1], u[:-2], y[1:-1], y[:-2], np.ones((58, 1))])
    x, predicted = np.zeros(4), []
    for now, measured in zip(np.c_[u, np.ones(60)], y, strict=True):
        predicted.append(system.C @ x + system.D @ now)
        x = x + system.A @ x + system.B @ now + system.K @ (measured - predicted[-1])
    assert_allclose(predicted[2:], regressors @ np.linalg.lstsq(regressors, y[2:])[0], atol=1e-8)


@pytest.mark.parametrize("seed", range(5))
def test_slowing_a_model_keeps_its_predictor_and_its_other_poles(seed):
    shapes = [(4, 4), (4, 2), (1, 4), (1, 2), (4, 1)]
    system = LinearSystem(*map(np.random.default_rng(seed).standard_normal, shapes))
    slowed = system.slowed(-0.1, euler=True)
    before, after = (np.sort(np.abs(1 + np.linalg.eigvals(one.A))) for one in (system, slowed))
    assert_allclose(after, np.minimum(before, np.exp(-0.1)), atol=1e-6)
    assert_allclose(slowed.A - slowed.K @ slowed.C, system.A - system.K @ system.C, atol=1e-9)


def test_the_noise_model_finds_an_autoregression_through_gaps():
    rng = np.random.default_rng(0)
    errors = lfilter([0.1], [1, -1.2, 0.5], rng.normal(size=5000))[:, None]
    errors[rng.random(5000) < 0.02] = np.nan
    found = noise_model(errors, np.zeros((1, 1)), rng.normal(size=(9, 1)), np.ones(1))
    assert_allclose(found.autoregression.ravel(), [1.2, -0.5], atol=0.04)
    assert_allclose(found.covariance, 0.01, rtol=0.1)

"""Forecasts, against a textbook Kalman filter and against their own promises."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, stats

from tautnet import InputError, Record, TautnetWarning
from tautnet.equations.numeric import evaluate
from tautnet.models.filtering import FilterBatch, Samples
from tautnet.models.noise import NoiseModel
from tautnet.networks.state_space import StateSpaceNetwork
from tautnet.trajectory.grid import Timing
from tests.random_models import (
    KINDS,
    STEP,
    adapting,
    model_of,
    random_member,
    random_model,
    with_noise,
)

pytestmark = pytest.mark.filterwarnings("ignore:the forecast leaves out")


def noisy_record(model, samples=60, missing=0.2):
    rng = np.random.default_rng(1)
    t, u = np.arange(samples) * STEP, rng.normal(size=(samples, len(model.inputs)))
    y = model.simulate(Record(t, u))
    y += 0.05 * model._signals.outputs.scale * rng.normal(size=y.shape)
    return Record(t, u, np.where(rng.random(y.shape) < missing, np.nan, y))


def linear_model(timing, **noise):
    member = random_member(StateSpaceNetwork(3, 2, 2))
    return with_noise(model_of([member], timing), **noise)


def textbook(model, record, horizon):
    """Means, variances and the likelihood, with whole matrices and exact discretisation."""
    (member,), signals = model._members, model._signals
    noise, (rate, output) = member.noise_model, member.network.layers(member.weights)
    a, b = np.hsplit(rate.linear, [3])
    c, d = np.hsplit(output.linear, [3])
    h = STEP / member.time_scale
    phi, drive, gained = np.eye(3) + h * a, h * b, h * noise.diffusion
    if model.scheme == "rk4":
        phi, drive = np.hsplit(linalg.expm(h * np.vstack([rate.linear, np.zeros((3, 6))]))[:3], 2)
        van_loan = linalg.expm(h * np.block([[-a, noise.diffusion], [0 * a, a.T]]))
        gained = phi @ van_loan[:3, 3:]
    lags = list(noise.autoregression) or [np.zeros((2, 2))]
    size = 2 * len(lags)
    companion = np.vstack([np.hstack(lags), np.eye(size - 2, size)])
    shocks = linalg.block_diag(noise.covariance, np.zeros((size - 2, size - 2)))
    move, sense = linalg.block_diag(phi, companion), np.hstack([c, np.eye(2, size)])
    move[:3, 3:5] = noise.gain
    u = np.column_stack([signals.inputs.to_network(record.u), np.ones(len(record))])
    y = signals.outputs.to_network(record.y) - u @ d.T

    def advance(z, cov, k):
        added = linalg.block_diag(gained, shocks)
        return move @ z + np.r_[drive @ u[k], np.zeros(size)], move @ cov @ move.T + added

    z = np.r_[member.initial_state, np.zeros(size)]
    stationary = linalg.solve_discrete_lyapunov(companion, shocks)
    cov, likelihood = linalg.block_diag(noise.initial_covariance, stationary), 0.0
    priors = [(z, cov)]
    for k, seen in enumerate(~np.isnan(y)):
        if seen.any():
            error, spread = (y[k] - sense @ z)[seen], sense[seen] @ cov @ sense[seen].T
            gain = cov @ sense[seen].T @ np.linalg.inv(spread)
            z, cov = z + gain @ error, cov - gain @ spread @ gain.T
            likelihood -= stats.multivariate_normal(cov=spread).logpdf(error)
        z, cov = advance(z, cov, k)
        priors.append((z, cov))
    means, variances = [], []
    for row in range(len(y)):
        first = max(row - horizon + 1, 0)
        z, cov = priors[first]
        for k in range(first, row):
            z, cov = advance(z, cov, k)
        means.append(sense @ z + d @ u[row])
        variances.append(np.diag(sense @ cov @ sense.T))
    return np.array(means), np.array(variances), likelihood


@pytest.mark.parametrize("horizon", [1, 7])
@pytest.mark.parametrize(
    ("timing", "noise", "tolerance"),
    [
        (Timing("euler", STEP), {"lags": 0}, 1e-7),
        (Timing("euler", STEP), {"lags": 3, "diffusion": 0.01}, 1e-7),
        (Timing("rk4", STEP, 3, continuous=True), {"lags": 1, "diffusion": 0.1}, 1e-5),
    ],
)
def test_a_linear_model_forecasts_as_a_textbook_kalman_filter(timing, noise, tolerance, horizon):
    model = linear_model(timing, **noise)
    record, (inputs, outputs) = noisy_record(model), (model._signals.inputs, model._signals.outputs)
    mean, variance, likelihood = textbook(model, record, horizon)
    half = stats.norm.ppf(0.975) * np.sqrt(variance)
    found = outputs.to_network(np.array([*model.forecast(record, horizon)]))
    assert_allclose(found, [mean, mean - half, mean + half], atol=tolerance)
    samples = Samples.at(timing, record.t, inputs.to_network(record.u))
    filtered = FilterBatch(model._members, timing).run(samples, outputs.to_network(record.y))
    assert filtered.negative_log_likelihood[0] == pytest.approx(likelihood, rel=tolerance * 10)


@pytest.mark.filterwarnings("ignore:this model has no noise model")
@pytest.mark.parametrize(
    "noise", [with_noise, lambda model: model, lambda m: adapting(with_noise(m))]
)
@pytest.mark.parametrize("kind", KINDS)
def test_a_forecast_reads_no_later_output_and_no_later_input(kind, noise):
    model = noise(random_model(kind))
    record = noisy_record(model, missing=0)
    u, y = record.u.copy(), record.y.copy()
    y[30:] += 0.1 * model._signals.outputs.scale
    u[34:] += 1
    before, after = (np.array([*model.forecast(r, 4)]) for r in (record, Record(record.t, u, y)))
    assert_array_equal(after[:, :34], before[:, :34])
    assert np.all(model.forecast(Record(record.t, record.u, y), 4).y[34] != before[0, 34])


@pytest.mark.parametrize("kind", KINDS)
def test_the_observer_repeats_the_forecasts_of_a_record(kind):
    model = with_noise(random_model(kind), diffusion=0.01)
    record, observer = noisy_record(model, 20), model.observer()
    one, five = model.forecast(record), np.array([*model.forecast(record, 5)])
    for k, (u, y) in enumerate(zip(record.u, record.y, strict=True)):
        if k + 5 <= len(record):
            ahead = np.array([*observer.forecast(record.u[k : k + 5])])
            assert_allclose(ahead[:, -1], five[:, k + 4], rtol=1e-8)
        assert_allclose(observer.step(u, y), one.y[k], rtol=1e-9)


@pytest.mark.parametrize("kind", ["delayed", "interpolated", "ensemble"])
def test_without_outputs_a_forecast_is_the_free_run(kind):
    model = with_noise(random_model(kind))
    record = noisy_record(model, missing=1)
    assert_allclose(model.forecast(record, 3).y, model.simulate(record), rtol=1e-10)


@pytest.mark.parametrize("kind", ["euler", "rk4"])
def test_dropped_rows_count_as_missing_outputs(kind):
    model, kept = with_noise(random_model(kind)), np.r_[:20, 24:60]
    whole = noisy_record(model)
    u, y = whole.u.copy(), whole.y.copy()
    u[20:24], y[20:24] = u[19], np.nan
    blank = np.array([*model.forecast(Record(whole.t, u, y))])
    assert_allclose([*model.forecast(Record(whole.t[kept], u[kept], y[kept]))], blank[:, kept])


def test_a_short_interval_has_its_share_of_the_gain():
    timing = Timing("rk4", 1.0, 2, continuous=True)
    samples = Samples.at(timing, np.array([0, 1, 1.25, 3.25, 4.5]), np.empty((5, 0)))
    assert_allclose(samples.shares, [0, 1, 0.25, 0, 1, 0, 1, 0, 0, 1])


def first_order(pole, gain, noise=0.05, delay=0):
    """x+ = pole x + 0.2 u + gain e and y = x + e, with signals that need no scaling."""
    member, one = random_member(StateSpaceNetwork(1, 1, 1)), np.eye(1)
    member = replace(
        member,
        weights=np.array([pole - 1, 0.2, 0, 1, 0, 0]),
        time_scale=STEP,
        delays=np.array([delay]),
        noise=np.array([noise]),
        noise_model=NoiseModel(gain * one, np.empty((0, 1, 1)), noise**2 * one, 0 * one, one),
    )
    model = model_of([member], Timing("euler", STEP), ["u"], ["y"])
    plain = {"offset": np.zeros(1), "scale": np.ones(1)}
    inputs, outputs = (replace(c, **plain) for c in (model._signals.inputs, model._signals.outputs))
    outputs = replace(outputs, low=np.array([-50.0]), high=np.array([50.0]))
    return replace(model, _signals=replace(model._signals, inputs=inputs, outputs=outputs))


def plant_record(pole, gain, samples, feedback=0.0, noise=0.05, delay=0, seed=0):
    """A run of ``first_order``'s plant from rest, and its innovations."""
    rng = np.random.default_rng(seed)
    e, u = noise * rng.normal(size=samples), np.repeat(rng.normal(size=samples), 5)[:samples]
    x, y = 0.0, np.empty(samples)
    for k in range(samples):
        y[k] = x + e[k]
        u[k] -= feedback * y[k]
        x = pole * x + 0.2 * (u[k - delay] if k >= delay else 0) + gain * e[k]
    return Record(u=u, y=y, dt=STEP), e


def test_an_unstable_plant_is_forecast_to_its_noise_and_found_again_after_a_long_gap():
    model, (record, e) = first_order(1.3, 0.9), plant_record(1.3, 0.9, 4000, feedback=3)
    y = record.y.copy()
    y[500:3500] = np.nan
    forecast = model.forecast(Record(record.t, record.u, y))
    for rows in (slice(50, 500), slice(3550, None)):
        assert_allclose((record.y - forecast.y)[rows, 0], e[rows], atol=1e-8)
    assert (forecast.low[3490], forecast.high[3490]) == (-np.inf, np.inf)


def test_one_input_and_one_output_may_be_plain_numbers():
    observer = first_order(0.5, 0.0, noise=1e-6).observer()
    observer.step(1.0, 2.0)
    assert_allclose(observer.forecast([0.0, 0.0]).y, [[1.2], [0.6]])


def test_intervals_hold_95_percent_and_widen_over_planned_inputs():
    model, (record, _) = first_order(0.95, 0.6), plant_record(0.95, 0.6, 8000)
    for horizon in (1, 10):
        assert model.score(record, horizon=horizon).coverage == pytest.approx(0.95, abs=0.015)
    y = record.y[:100].copy()
    y[80:] = np.nan
    _, low, high = model.forecast(Record(record.t[:100], record.u[:100], y))
    assert np.all(np.diff((high - low)[80:, 0]) > 0)


def test_inputs_from_before_the_record_do_not_spoil_a_forecast():
    model, (record, e) = first_order(0.99, 0.0, delay=15), plant_record(0.99, 0.0, 300, delay=15)
    late = record[100:]
    error = (late.y - model.forecast(late).y)[:, 0] - e[100:]
    assert np.abs(error[25:]).max() < 0.05


def test_a_member_that_is_not_finite_has_no_say():
    model = with_noise(random_model("euler"))
    (sound,), record = model._members, noisy_record(model)
    broken = replace(sound, weights=np.nan * sound.weights)
    pair = replace(model, _members=(sound, broken))
    assert_allclose([*pair.forecast(record, 2)], [*model.forecast(record, 2)])


def test_an_ensembles_interval_holds_its_members_spread():
    model = with_noise(random_model("ensemble"))
    record = noisy_record(model)
    y, _, high = np.stack([[*member.forecast(record, 3)] for member in model.members], axis=1)
    counts = np.rint(20 * model.member_weights).astype(int)
    middle = stats.trim_mean(y.repeat(counts, axis=0), 0.25)
    variance = np.average(((high - y) / 1.96) ** 2 + (y - middle) ** 2, 0, counts)
    forecast = model.forecast(record, 3)
    assert_allclose(forecast.y, middle)
    assert_allclose(forecast.high - forecast.y, 1.96 * np.sqrt(variance), rtol=1e-4)


def test_bounds_clip_every_run_and_forecast():
    model = with_noise(random_model("ensemble"))
    record = noisy_record(model)
    level = float(np.nanmedian(record.y[:, 1]))
    bounded = replace(model, _signals=replace(model._signals, bounds={"y2": (None, level)}))

    def results(one):
        runs = one.simulate(record), *one.band(record), *one.forecast(record, 2)
        return np.array([*runs, *one.observer().forecast(record.u)])

    assert_array_equal(results(bounded), np.minimum(results(model), [np.inf, level]))


def test_a_score_holds_the_forecasts_beside_the_last_value():
    model = with_noise(random_model("euler"))
    record = noisy_record(model)
    score, forecast = model.score(record, 10, horizon=3), model.forecast(record, 3)
    assert_allclose(score.k_step_rmse**2, np.nanmean((record.y - forecast.y)[10:] ** 2, axis=0))
    for y, found in zip(record.y.T, score.last_value_rmse, strict=True):
        errors = [y[k] - y[: k - 2][~np.isnan(y[: k - 2])][-1] for k in range(10, 60)]
        assert found**2 == pytest.approx(np.nanmean(np.square(errors)))


def test_a_model_without_a_noise_model_forecasts_and_says_so():
    model = random_model("euler")
    record = noisy_record(model, 100, missing=0)
    exact = Record(record.t, record.u, model.simulate(record))[15:]
    with pytest.warns(TautnetWarning, match="new fit would do better"):
        forecast = model.forecast(exact, 3)
    assert np.abs((forecast.y - exact.y) / model._signals.outputs.scale)[40:].max() < 1e-3


@pytest.mark.parametrize(
    ("u", "y", "cause"),
    [
        ([1.0], [0, 0], r"shape \(samples, 2\)"),
        ([1.0, np.nan], [0, 0], "must be finite"),
        ([1.0, 2.0], [0], "each of 2 output"),
        ([1.0, 2.0], [0, np.inf], "finite value or NaN"),
        (np.ones((2, 2)), [0, 0], "one sample"),
    ],
)
def test_a_bad_sample_is_named_and_leaves_the_observer_as_it_was(u, y, cause):
    model = with_noise(random_model("euler"))
    observer = model.observer()
    with pytest.raises(InputError, match=cause):
        observer.step(u, y)
    assert_array_equal(observer.step([1, 2], None), model.observer().step([1, 2], None))


def error_after(model, record, warmup):
    return np.sqrt(np.mean((model.simulate(record, warmup) - record.y)[warmup:] ** 2))


@pytest.mark.parametrize("pole", [1.0, 0.98])
def test_a_run_after_the_warm_up_is_as_good_as_one_from_the_filtered_state(pole):
    model, errors = first_order(pole, 0.8), []
    plain = replace(model, _members=(replace(model._members[0], noise_model=None),))
    for seed in range(20):
        record = plant_record(pole, 0.8, 65, seed=seed)[0]
        y = np.where(np.arange(65)[:, None] < 50, record.y, np.nan)
        filtered = model.forecast(Record(record.t, record.u, y)).y
        best = np.sqrt(np.mean((filtered - record.y)[50:] ** 2))
        errors.append([best, error_after(model, record, 50), error_after(plain, record, 50)])
    best, found, fitted = np.mean(errors, axis=0)
    assert found < 1.05 * best < 0.9 * fitted


def test_a_fast_mode_does_not_move_the_start_off_the_first_output_to_mend_a_small_miss():
    model, record = first_order(0.9, 0.5, noise=1e-3), plant_record(0.9, 0.5, 60, noise=1e-3)[0]
    shifted = Record(record.t, record.u, record.y + np.linspace(0, 0.01, 60)[:, None])
    assert model.simulate(shifted, 50)[0] == pytest.approx(record.y[0], abs=3e-3)


@pytest.mark.parametrize("pole", [0.6, 0.85, 0.99])
def test_a_dead_time_neither_spoils_the_warm_up_nor_sends_its_start_away(pole):
    model = first_order(pole, 0.0, noise=1e-3, delay=12)
    record = plant_record(pole, 0.0, 200, noise=1e-3, delay=12)[0][100:]
    error = np.abs(model.simulate(record, 40) - record.y)
    assert error[40:].max() < 0.02 * record.y.std()
    assert error[:40].max() < 2 * np.ptp(record.y)


@pytest.mark.parametrize("kind", ["rk4", "ensemble"])
def test_a_filtered_warm_up_is_a_free_run_that_reads_no_later_sample(kind):
    model = with_noise(random_model(kind))
    record = noisy_record(model)
    step, expected = model._graph(record[:20], 20), model.simulate(record, 20)
    state = step.initial
    for u, y in zip(record.u, expected, strict=True):
        state, found = evaluate(step.function, state, u)
        assert_allclose(found, y, rtol=1e-9)

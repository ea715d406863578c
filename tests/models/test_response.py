from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import tautnet
from tautnet import InputError, Record, StateSpace
from tests.models.test_forecast import first_order
from tests.random_models import STEP, random_model


def only(model):
    ((response,),) = (own.values() for own in model.responses().values())
    return response


@pytest.mark.parametrize(("pole", "delay"), [(0.9, 0), (0.9, 7), (0.2, 900), (0.9999, 0)])
def test_a_lag_has_its_gain_dead_time_and_time_constant(pole, delay):
    found = only(first_order(pole, 0, delay=delay))
    expected = 0.2 / (1 - pole), delay * STEP, -STEP / np.log(pole)
    assert_allclose([found.gain.value, found.dead_time.value, found.lag.value], expected, atol=1e-5)
    assert np.isnan(found.gain.low)  # this model has no covariance


@pytest.mark.parametrize("pole", [1.0, 1.01, -1.5])
def test_an_integrator_and_an_unstable_plant_have_none(pole):
    assert only(first_order(pole, 0)) == tautnet.Response(None, None, None, "does not settle")


@pytest.mark.parametrize("kind", ["euler", "delayed", "rk4", "ctrnn", "ensemble"])
def test_the_step_response_is_that_of_the_linearisation(kind):
    model = random_model(kind)
    linear, gains = tautnet.linearize(model), model.responses()
    for i, name in enumerate(model.inputs):
        x, expected = np.zeros(len(linear.A)), []
        for _ in range(41):
            expected.append(linear.C @ x + linear.D[:, i])
            x = linear.A @ x + linear.B[:, i]
        step = model.step_response(name, 40 * STEP)
        assert_allclose(step.t, STEP * np.arange(41))
        assert_allclose(step.y, expected, rtol=1e-6, atol=1e-8)
        final = linear.C @ np.linalg.solve(np.eye(len(x)) - linear.A, linear.B) + linear.D
        assert_allclose([own[name].gain.value for own in gains.values()], final[:, i], rtol=1e-5)


def test_the_interval_follows_the_weights_covariance():
    model = first_order(0.9, 0)
    (member,) = model._members
    deviations = 0.002 * np.random.default_rng(0).normal(size=(3, len(member.weights)))
    found = only(replace(model, _members=(replace(member, deviations=deviations),)))
    moved = [replace(member, weights=member.weights + 1e-4 * row) for row in deviations]
    gains = [only(replace(model, _members=(one,))).gain.value for one in moved]
    spread = np.linalg.norm(np.subtract(gains, found.gain.value)) / 1e-4
    assert found.gain.high - found.gain.value == pytest.approx(1.96 * spread, rel=1e-3)


def test_one_member_that_is_hardly_determined_does_not_widen_an_ensembles_interval():
    model = first_order(0.9, 0)
    (member,) = model._members
    deviations = 0.002 * np.random.default_rng(0).normal(size=(3, len(member.weights)))
    sure, unsure = (replace(member, deviations=size * deviations) for size in (1, 30))
    alone, among = (
        only(replace(model, _members=members)).gain for members in ((sure,), (sure, unsure, sure))
    )
    assert among.high == pytest.approx(alone.high)


def test_a_fitted_networks_intervals_match_its_scatter_under_coloured_noise():
    def gain(seed):
        rng = np.random.default_rng(seed)
        u, v = rng.normal(size=40).repeat(15), lfilter([0.05], [1, -0.8], rng.normal(size=600))
        record = Record(u=u, y=lfilter([0, 0.2], [1, -0.8], u) + v, dt=1)
        model = tautnet.fit(record, StateSpace(1, 0), jobs=1).model
        step, found = model.step_response("u", 200), only(model).gain
        assert step.high[-1, 0] == pytest.approx(found.high, rel=1e-3)
        return 1.96 * (found.value - 1) / (found.high - found.value)

    assert 0.6 < np.sqrt(np.mean([gain(seed) ** 2 for seed in range(12)])) < 1.6


@pytest.mark.parametrize(
    ("name", "duration", "cause"),
    [("none", 1, "none"), ("u", -1, "duration"), ("u", 1e12, "limit")],
)
def test_a_bad_step_is_refused(name, duration, cause):
    with pytest.raises(InputError, match=cause):
        first_order(0.9, 0).step_response(name, duration)


@pytest.mark.parametrize("kind", ["delayed", "ensemble"])
def test_the_frequency_response_is_that_of_the_linearisation(kind):
    model, frequencies = random_model(kind), np.array([0.01, 0.2]) / STEP
    linear, found = tautnet.linearize(model), model._responder.frequency_response(frequencies)[0]
    for k, z in enumerate(np.exp(2j * np.pi * frequencies * STEP)):
        states = np.linalg.solve(z * np.eye(len(linear.A)) - linear.A, linear.B)
        assert_allclose(found[..., k], linear.C @ states + linear.D, rtol=1e-6)

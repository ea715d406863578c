import numpy as np
import pytest
from numpy.testing import assert_allclose

import tautnet
from tautnet.models.response import step_response
from tests.models.test_forecast import first_order
from tests.random_models import STEP, random_model


@pytest.mark.parametrize(("pole", "delay"), [(0.9, 0), (0.9, 7), (0.9999, 0)])
def test_a_lag_has_its_gain_and_time_constant(pole, delay):
    gains, times = step_response(tautnet.linearize(first_order(pole, 0, delay=delay)))
    assert_allclose(gains, [[0.2 / (1 - pole)]])
    assert_allclose(times / STEP, [[delay - 1 / np.log(pole)]], atol=0.02)


@pytest.mark.parametrize("pole", [1.0, 1.01, -1.5])
def test_an_integrator_and_an_unstable_plant_have_neither(pole):
    linear = tautnet.linearize(first_order(pole, 0), [0.0], x=[0.0])
    assert np.isnan(step_response(linear)).all()


def test_an_ensembles_gains_are_the_slopes_of_its_resting_outputs():
    model = random_model("ensemble")
    u = model._signals.inputs.offset
    slopes = [
        (tautnet.linearize(model, u + du).y - tautnet.linearize(model, u - du).y) / 2e-5
        for du in 1e-5 * np.eye(2)
    ]
    assert_allclose(step_response(tautnet.linearize(model))[0], np.transpose(slopes), rtol=1e-4)

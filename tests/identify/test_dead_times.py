import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.signal import lfilter

from tautnet.identify.linear.dead_times import dead_times


def delayed_plant(delays, noise, seed):
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.normal(size=(300, len(delays))), 4, axis=0)
    late = (
        lfilter([0] * (d + 1) + [0.3, 0.2], [1, -1.2, 0.5], u[:, k]) for k, d in enumerate(delays)
    )
    return u, sum(late)[:, None] + noise * rng.normal(size=(len(u), 1)), np.ones(len(u), bool)


@pytest.mark.parametrize("noise", [0.0, 0.01])
@pytest.mark.parametrize("delays", [(0,), (7,), (110,), (0, 30), (12, 5, 40)])
def test_each_input_gets_its_own_dead_time(delays, noise):
    assert_array_equal(dead_times([delayed_plant(delays, noise, seed=0)]), delays)


def test_a_constant_input_gets_none():
    u, *others = delayed_plant((9,), 0.01, seed=1)
    assert_array_equal(
        dead_times([(np.c_[u, np.zeros(len(u)), np.ones(len(u))], *others)]), [9, 0, 0]
    )

import numpy as np
import pytest
from scipy.signal import lsim

from tautnet.networks.layers import Layer, layer_weights
from tautnet.networks.state_space import StateSpaceNetwork
from tautnet.trajectory.accuracy import departure, reference_run
from tautnet.trajectory.grid import sampled_segment
from tautnet.trajectory.schemes import EULER, RK4

NETWORK = StateSpaceNetwork(1, 1, 1)
START = np.array([0.5])


def lag(pole):
    """The weights of dx/dt = pole x + u, y = x."""
    rows = ([[pole, 1.0, 0.0]], [[1.0, 0.0, 0.0]])
    return layer_weights(*(Layer(np.array(r), np.empty((0, 3)), np.empty((1, 0))) for r in rows))


def segment_of(scheme, t, u, interpolation="hold"):
    return sampled_segment(scheme, np.diff(t), u[:, None], np.zeros((len(t), 1)), interpolation)


@pytest.mark.parametrize("interpolation", ["hold", "linear"])
def test_reference_run_matches_the_exact_solution(interpolation):
    t = np.linspace(0, 3, 31)
    u = np.repeat(np.random.default_rng(0).normal(size=11), 3)[:31]
    segment = segment_of(RK4, t, u, interpolation)
    _, exact, _ = lsim((-2.0, 1.0, 1.0, 0.0), u, t, START, interp=interpolation == "linear")
    found = reference_run(NETWORK, lag(-2.0), segment, START, interpolation)
    np.testing.assert_allclose(found[:, 0], exact, atol=1e-8)


def test_reference_run_follows_an_input_function():
    t = np.linspace(0, 3, 7)
    segment = segment_of(RK4, t, np.cos(t))
    found = reference_run(NETWORK, lag(0.0), segment, START, lambda times: np.cos(times)[:, None])
    np.testing.assert_allclose(found[:, 0], 0.5 + np.sin(t), atol=1e-8)


@pytest.mark.parametrize("scheme", [EULER, RK4], ids=lambda scheme: scheme.name)
def test_departure_falls_at_the_order_of_the_scheme(scheme):
    grids = [np.linspace(0, 2, count + 1) for count in (40, 80)]
    coarse, fine = (
        departure(NETWORK, lag(-2.0), scheme, segment_of(scheme, t, 0 * t), START)[0] for t in grids
    )
    assert np.log2(coarse / fine) == pytest.approx(scheme.order, abs=0.15)


@pytest.mark.parametrize("pole", [-1e9, 1e4], ids=["stiff", "exploding"])
def test_a_run_that_fails_departs_infinitely(pole):
    t = np.linspace(0, 2, 21)
    assert departure(NETWORK, lag(pole), RK4, segment_of(RK4, t, t), START)[0] == np.inf

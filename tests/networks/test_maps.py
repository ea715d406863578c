import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tautnet import InputError
from tautnet.networks.ctrnn import CTRNN, AdditiveMap, additive_weights
from tautnet.networks.layers import LayerMap, layer_weights
from tautnet.networks.maps import differentiate, evaluate
from tautnet.networks.state_space import StateSpace
from tests.numerics import central_differences, dense_map

small = st.integers(1, 4)
maps = st.builds(LayerMap, small, st.integers(0, 3), small, st.integers(0, 19)) | st.builds(
    AdditiveMap, small, st.integers(0, 3)
)


def draw(function, samples, seed):
    rng = np.random.default_rng(seed)
    shapes = [function.size, (samples, function.states), (samples, function.inputs)]
    return [rng.normal(size=shape) for shape in shapes]


@given(maps, st.integers(1, 150), st.integers(0, 99))
def test_kernel_equals_its_matrices(function, samples, seed):
    weights, x, u = draw(function, samples, seed)
    expected = dense_map(function, weights, x, u)
    assert_allclose(evaluate(function, weights, x, u), expected, atol=1e-13)
    assert_allclose(differentiate(function, weights, x, u)[0], expected, atol=1e-13)


@given(maps, st.integers(0, 99))
def test_jacobians_match_finite_differences(function, seed):
    weights, x, u = draw(function, 3, seed)
    _, by_state, by_weights = differentiate(function, weights, x, u)
    moved = central_differences(lambda d: evaluate(function, weights, x + d, u), 0 * x[0])
    assert_allclose(by_state, moved, atol=1e-7)
    moved = central_differences(lambda w: evaluate(function, w, x, u), weights)
    assert_allclose(by_weights, moved, atol=1e-7)


def test_ctrnn_is_the_additive_equation():
    rng = np.random.default_rng(0)
    w, leak, drive = rng.normal(size=(3, 3)), rng.uniform(1, 2, 3), rng.normal(size=(3, 2))
    v, u = rng.normal(size=3), 0.7
    rate = evaluate(AdditiveMap(3, 1), additive_weights(w, leak, drive), v[None], np.array([[u]]))
    assert_allclose(rate[0], w @ np.tanh(v) - leak * v + drive @ [u, 1])


def test_layer_weights_inverts_layer():
    function = LayerMap(2, 1, 3, 4)
    weights = np.arange(function.size, dtype=float)
    assert_array_equal(layer_weights(function.layer(weights)), weights)


@pytest.mark.parametrize(
    "build", [lambda: StateSpace(0), lambda: StateSpace(2, -1), lambda: CTRNN(2.5)]
)
def test_impossible_sizes_are_refused(build):
    with pytest.raises(InputError, match="whole number"):
        build()

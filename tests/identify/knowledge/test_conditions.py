import numpy as np
import pytest

from tautnet.identify.knowledge.conditions import Requirements, Rests
from tautnet.networks.ctrnn import CTRNNetwork
from tautnet.networks.state_space import StateSpaceNetwork
from tautnet.trajectory.grid import Timing


def conditions_of(network, scheme="euler", signs=((1, -1), (0, 1))):
    rng = np.random.default_rng(0)
    conditions = Requirements(
        settles=True,
        signs=np.array(signs, float),
        limits=np.array([[0, -np.inf], [np.inf, 1]]),
        rests=Rests(0, 0.0, rng.normal(size=(1, 2)), rng.normal(size=(1, 2))),
        points=rng.uniform(-1, 1, (3, network.inputs)),
        duration=200.0,
    )
    return conditions.on(network, Timing(scheme, 1.0), 4.0)


def random_weights(network, integrators):
    weights = 0.3 * np.random.default_rng(1).normal(size=network.size)
    if isinstance(network, CTRNNetwork):
        network.parts(weights)[1][:] += 1
        return weights
    rate, output = network.layers(weights)
    rate.linear[:, :4] -= np.eye(4)
    rate.linear[2:, 2:4] += [[0, 1], [-1, 0]]
    output.linear[:, :2] += np.eye(2)
    rate.linear[:, :integrators] = rate.inner[:, :integrators] = 0
    return weights


@pytest.mark.parametrize(
    ("network", "scheme", "integrators"),
    [
        (StateSpaceNetwork(4, 2, 2), "euler", 0),
        (StateSpaceNetwork(4, 2, 2, 3, 2), "euler", 0),
        (StateSpaceNetwork(4, 2, 2, 3, 2), "rk4", 2),
        (CTRNNetwork(4, 2, 2), "rk4", 0),
    ],
)
def test_slopes_agree_with_finite_differences(network, scheme, integrators):
    conditions, weights = conditions_of(network, scheme), random_weights(network, integrators)

    def violations(weights):
        plant = conditions.plant(weights)
        assert plant.integrators == integrators
        steady = conditions.equilibria(plant, np.zeros(4))
        rest = conditions.unrest(plant, np.full(4, 0.2))
        return [*conditions.violations(plant, steady), *conditions.beyond(steady), rest]

    way = np.random.default_rng(2).normal(size=network.size) * (weights != 0)
    for here, up, down in zip(
        *(violations(weights + h * way) for h in (0, 1e-4, -1e-4)), strict=True
    ):
        expected = (up.values - down.values) / 2e-4
        chosen = np.flatnonzero(here.values > -1e6)
        assert np.abs(expected).max() > 0.01
        np.testing.assert_allclose(
            here.slopes(chosen) @ way, expected[chosen], atol=2e-3 * np.abs(expected).max()
        )


def van_der_pol(push):
    """A stable linear part, whose damping one unit takes away while the speed is low."""
    network = StateSpaceNetwork(2, 1, 1, 2)
    weights = np.zeros(network.size)
    rate, output = network.layers(weights)
    rate.linear[:], output.linear[0, 0] = [[0, 1, 0, 0], [-1, -0.5, 0.1, 0]], 1
    rate.inner[:, 1], rate.outer[1] = [1, 20], push
    return network, weights


@pytest.mark.parametrize(
    ("push", "settles"),
    [([0.2, 0], True), ([1, 0], False), ([2, -0.15], False)],
    ids=["damped", "unstable equilibrium", "limit cycle around a stable one"],
)
def test_only_a_network_that_settles_holds(push, settles):
    network, weights = van_der_pol(push)
    of = Requirements(True, np.zeros((1, 1)), np.zeros((2, 1)), None, np.zeros((1, 1)), 100.0)
    visited = np.array([[3.0, 0], [-3.0, 0]])
    assert of.on(network, Timing("rk4", 0.2), 1.0).holds(weights, visited, None) == settles

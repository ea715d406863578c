from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

from tautnet.trajectory.grid import sampled_segment
from tautnet.trajectory.problem import free_run
from tautnet.trajectory.schemes import EULER, RK4, SCHEMES
from tautnet.trajectory.sweeps.elimination import Terms
from tautnet.trajectory.sweeps.sweeper import Sweeper
from tests.numerics import NETWORKS, central_differences, dense_map, random_problem
from tests.transcription import Transcription


@pytest.mark.parametrize("scheme", [EULER, RK4], ids=lambda scheme: scheme.name)
def test_free_run_converges_at_the_scheme_s_order(scheme):
    network = NETWORKS["ctrnn"]
    _, point = random_problem(network, scheme)
    rate, start = network.split(point.weights)[0], point.starts[0]
    exact = solve_ivp(
        lambda t, x: dense_map(network.rate, rate, x, np.array([t])),
        (0, 1),
        start,
        method="DOP853",
        rtol=1e-13,
        atol=1e-13,
    ).y[:, -1]

    def error(steps):
        t = np.linspace(0, 1, steps + 1) ** 1.5
        segment = sampled_segment(scheme, np.diff(t), t[:, None], np.zeros((len(t), 2)), "linear")
        states, _ = free_run(network, scheme, point.weights, segment, start)
        return np.linalg.norm(states[-1] - exact)

    assert np.log2(error(20) / error(40)) == pytest.approx(scheme.order, abs=0.15)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("name", NETWORKS)
def test_step_jacobians_match_finite_differences(name, scheme):
    network, scheme = NETWORKS[name], SCHEMES[scheme]
    problem, point = random_problem(network, scheme, lengths=(2,))
    problem = replace(
        problem, segments=(replace(problem.segments[0], weighting=np.zeros((2, network.outputs))),)
    )
    states = np.linspace(-1, 1, 2 * network.states).reshape(2, -1)
    dense = Transcription(problem, point.weights, states)
    slopes = central_differences(lambda z: dense.defects(z)[0], dense.z0)
    by_weights, by_start, by_end = np.split(
        slopes, [network.size, network.size + network.states], 1
    )
    expected = -np.linalg.solve(by_end, np.c_[dense.defects(dense.z0)[0], by_weights, by_start])
    [(step, _)] = Sweeper(problem, by_start=True).stretches(point.weights, states, Terms(1.0))
    assert_allclose(step.mean, expected, atol=1e-8)


def test_a_wrong_tableau_is_refused():
    with pytest.raises(ValueError, match="does not integrate"):
        replace(RK4, quadrature=(0.25,) * 4)

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

from tautnet.trajectory.nested.shooting import Nested
from tautnet.trajectory.problem import Point, rollout
from tautnet.trajectory.schemes import EULER, RK4
from tautnet.trajectory.sensitivities import misfits, pack
from tests.numerics import NETWORKS, central_differences, random_problem


def residuals(nested, x):
    problem = nested.problem
    pairs = zip(problem.segments, nested.rollout(x).outputs, strict=True)
    errors = [(segment.weighting * (y - segment.targets)).ravel() for segment, y in pairs]
    return np.concatenate([*errors, np.sqrt(problem.decay) * nested.point(x).weights])


def assert_derivatives_match(nested):
    x = nested.x0
    r, jacobian = residuals(nested, x), central_differences(lambda z: residuals(nested, z), x)
    local, close = nested.linearize(x), 1e-7 * np.abs(jacobian.T @ jacobian).max()
    assert nested.cost(x) == pytest.approx(r @ r)
    assert_allclose(local.matrix, 2 * jacobian.T @ jacobian, atol=close)
    assert_allclose(local.gradient, 2 * jacobian.T @ r, atol=close)
    assert_allclose(nested.gradient(x), local.gradient, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("scheme", [EULER, RK4], ids=lambda scheme: scheme.name)
@pytest.mark.parametrize("name", NETWORKS)
def test_derivatives_match_finite_differences(name, scheme):
    assert_derivatives_match(Nested(*random_problem(NETWORKS[name], scheme, decay=0.3)))


def test_fixed_weights_and_starts_are_not_unknowns():
    network = NETWORKS["ctrnn"]
    free = np.arange(network.size) % 3 == 0
    nested = Nested(*random_problem(network, EULER, free=free, free_start=False))
    assert len(nested.x0) == free.sum()
    assert_derivatives_match(nested)


def test_pieces_of_a_long_segment_join_exactly_on_any_number_of_threads():
    problem, point = random_problem(NETWORKS["autonomous"], EULER, lengths=(17001, 1, 30))
    one, two = Nested(problem, point), Nested(problem, point, jobs=2)
    assert_derivatives_match(two)
    assert_array_equal(one.linearize(one.x0).matrix, two.linearize(two.x0).matrix)


@pytest.mark.parametrize("name", NETWORKS)
def test_misfits_from_many_starts_are_those_of_separate_runs(name):
    problem, point = random_problem(NETWORKS[name], RK4, lengths=(30,))
    starts = np.random.default_rng(0).normal(size=(5, problem.network.states))
    run = pack(problem, problem.segments[0], point.weights, np.empty((30, starts.shape[1])))
    separate = [rollout(problem, Point(point.weights, start[None])).objective for start in starts]
    assert_allclose(misfits(run, starts), separate, rtol=1e-12)


def test_a_diverging_run_costs_infinity():
    problem, point = random_problem(NETWORKS["linear"], EULER)
    nested = Nested(problem, point)
    assert nested.cost(np.full_like(nested.x0, 1e6)) == np.inf


def test_minimize_keeps_to_the_bounds_and_ends_at_scipys_minimum():
    limits = {"weight_bounds": (-0.05, 0.1), "free_start": False, "decay": 0.1}
    nested = Nested(*random_problem(NETWORKS["linear"], EULER, **limits))
    found = nested.minimize(nested.x0, max_iter=500, ftol=1e-13)
    bounds = [(-0.05, 0.1)] * len(found.x)
    peer = minimize(nested.cost, 0.9 * found.x, jac=nested.gradient, bounds=bounds, tol=1e-15)
    assert found.status.converged
    assert np.isin(peer.x, (-0.05, 0.1)).any()
    assert found.cost == pytest.approx(peer.fun, rel=1e-9)
    assert_allclose(found.x, peer.x, atol=1e-4)

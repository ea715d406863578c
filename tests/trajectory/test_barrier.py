import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

from tautnet.compiled.dense import solve_definite
from tautnet.trajectory.interior.barrier import Barrier, descend


def random_model(rng, size):
    root = rng.normal(size=(2 * size, size))
    return root.T @ root, 3 * rng.normal(size=size)


@pytest.mark.parametrize("size", [1, 7, 150])
def test_a_definite_system_is_solved_as_numpy_solves_it(size):
    matrix, right = random_model(np.random.default_rng(size), size)
    expected = np.linalg.solve(matrix, right)
    assert solve_definite(matrix, right)
    assert_allclose(right, expected, rtol=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_descents_end_at_scipys_minimum_of_the_split_problem(seed):
    rng, size, damping = np.random.default_rng(seed), 8, 0.1
    matrix, gradient = random_model(rng, size)
    barrier = Barrier(np.full(size, -0.2), np.full(size, 0.3), rng.uniform(0.5, 2, size))
    x, step = np.zeros((2, size))
    duals = barrier.central_duals(x, 1.0)
    for mu in 0.7 ** np.arange(70):
        descend(barrier, mu, x, duals, matrix, gradient + matrix @ x, damping, step)
        x += step

    def cost(parts):
        w = parts[:size] - parts[size:]
        return gradient @ w + w @ matrix @ w / 2 + np.tile(barrier.l1, 2) @ parts

    limits = [(0, 0.3)] * size + [(0, 0.2)] * size
    parts = minimize(cost, np.zeros(2 * size), bounds=limits, tol=1e-15).x
    assert_allclose(x, parts[:size] - parts[size:], atol=1e-6)


def test_a_descent_reports_its_models_decrease_and_leaves_its_arguments_alone():
    matrix, gradient = random_model(np.random.default_rng(0), 6)
    barrier, x, mu = Barrier(np.full(6, -0.1), np.full(6, np.inf), np.zeros(6)), np.zeros(6), 0.01
    given, duals, step = (x, matrix, gradient), barrier.central_duals(x, mu), np.empty(6)
    copies = [array.copy() for array in given]
    barrier_cost, decrease = descend(barrier, mu, x, duals, matrix, gradient, 0.5, step)
    assert barrier_cost == pytest.approx(-mu * np.log(step + 0.1).sum())
    after = gradient @ step + step @ matrix @ step / 2 + barrier_cost
    assert decrease == pytest.approx(-mu * 6 * np.log(0.1) - after)
    assert decrease > 0
    for array, copy in zip(given, copies, strict=True):
        assert_array_equal(array, copy)


def test_no_descent_is_offered_until_damping_makes_the_model_convex():
    barrier, x = Barrier(np.full(2, -1.0), np.ones(2), np.zeros(2)), np.zeros(2)
    given = barrier, 1e-6, x, barrier.central_duals(x, 1e-6), np.diag([1.0, -1.0]), np.ones(2)
    step = np.empty(2)
    assert np.isnan(descend(*given, 0.5, step)).all()
    descend(*given, 5.0, step)
    assert step == pytest.approx([-1 / 6, -1 / 4], abs=1e-5)

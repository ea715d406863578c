import tracemalloc

import numpy as np
import pytest
import scipy.optimize
from scipy.optimize import rosen, rosen_der

from benchmarks.minimize import logistic_regression
from benchmarks.quasi_newton import paper_loss
from tautnet import InputError, TautnetWarning, optimize
from tautnet.optimize.line_search import LINE_SEARCHES
from tautnet.optimize.updates import RULES

START = np.array([-1.2, 1.0, -1.2, 1.0, 0.5])


def both(x):
    return rosen(x), rosen_der(x)


@pytest.mark.parametrize("line_search", LINE_SEARCHES)
@pytest.mark.parametrize("method", RULES)
def test_every_method_and_search_solves_rosenbrock(method, line_search):
    result = optimize.minimize(both, [-1.2, 1], jac=True, method=method, line_search=line_search)
    assert isinstance(result, scipy.optimize.OptimizeResult)
    assert (result.success, result.status) == (True, 0)
    np.testing.assert_allclose(result.x, 1, atol=1e-4)
    np.testing.assert_array_equal(result.jac, rosen_der(result.x))


@pytest.mark.parametrize("method", RULES)
def test_scipy_passes_args_tol_and_callback(method):
    seen = []
    result = scipy.optimize.minimize(
        lambda x, at: (np.cosh(x - at).sum(), np.sinh(x - at)),
        np.zeros(3),
        args=(np.array([1, 2, 3]),),
        jac=True,
        method=getattr(optimize, method),
        tol=1e-11,
        callback=seen.append,
    )
    np.testing.assert_allclose(result.x, [1, 2, 3], atol=1e-11)
    assert len(seen) == result.nit


@pytest.mark.parametrize("name", ["maxiter", "max_iter"])
def test_the_iteration_limit_is_no_success(name):
    result = scipy.optimize.minimize(rosen, START, method=optimize.gb2, options={name: 3})
    assert (result.nit, result.success, result.status) == (3, False, 1)


def test_without_a_gradient_it_takes_differences_and_counts_them():
    calls = []
    result = optimize.minimize(lambda x: calls.append(x) or rosen(x), [-1.2, 1])
    np.testing.assert_allclose(result.x, 1, atol=1e-4)
    assert result.nfev == len(calls) == 5 * result.njev


def test_a_callback_can_take_the_result_and_stop():
    def callback(intermediate_result):
        assert intermediate_result.fun == rosen(intermediate_result.x)
        if intermediate_result.nit == 4:
            raise StopIteration

    result = optimize.minimize(rosen, START, jac=rosen_der, callback=callback)
    assert (result.nit, result.success, result.status) == (4, False, 99)


def test_history_holds_the_convex_algorithm_ratios():
    points = [START]
    result = optimize.minimize(both, START, jac=True, callback=points.append, stop_at=0.5)
    s, y = np.diff(points, axis=0), np.diff([rosen_der(x) for x in points], axis=0)
    history = result.history
    assert history["cost"][-1] < 0.5 <= history["cost"][-2]
    np.testing.assert_allclose(history["cost"], [rosen(x) for x in points])
    np.testing.assert_allclose(history["secant_ratio"][1:] ** 2, (y * y).sum(1) / (s * s).sum(1))
    np.testing.assert_allclose(history["curvature_ratio"][1:], (y * y).sum(1) / (y * s).sum(1))


@pytest.mark.parametrize(
    "given", [{"bounds": [(0, 1)] * 5}, {"constraints": {"type": "eq", "fun": np.sum}}]
)
def test_bounds_and_constraints_are_refused(given):
    with pytest.raises(InputError, match="neither bounds nor constraints"):
        scipy.optimize.minimize(rosen, START, method=optimize.hartley, **given)


@pytest.mark.parametrize(
    ("fun", "x0", "options", "cause"),
    [
        (both, START, {}, "jac=True"),
        (rosen, START, {"jac": True}, "value and the gradient"),
        (rosen, START, {"jac": lambda x: x[:2]}, "2 entries"),
        (rosen, [np.nan, 1], {}, "not finite"),
        (rosen, np.ones((2, 2)), {}, "vector"),
        (rosen, START, {"line_search": "exact"}, "one of wolfe"),
        (rosen, START, {"c2": 1e-6}, "c1 < c2"),
        (rosen, START, {"line_search": "goldstein", "c2": 0.5}, "no constant c2"),
    ],
)
def test_mistakes_are_named(fun, x0, options, cause):
    with pytest.raises(InputError, match=cause):
        optimize.minimize(fun, x0, **options)


def test_an_unknown_option_warns():
    with pytest.warns(TautnetWarning, match="Ignored gtoll"):
        optimize.minimize(both, START, jac=True, gtoll=1)


def test_a_function_may_spoil_its_argument_and_reuse_its_gradient():
    buffer, start = np.empty(5), START.copy()

    def untidy(x):
        value, buffer[:] = both(x)
        x[:] = np.nan
        return value, buffer

    expected = optimize.minimize(both, START, jac=True).x
    np.testing.assert_array_equal(optimize.minimize(untidy, start, jac=True).x, expected)
    np.testing.assert_array_equal(start, START)


@pytest.mark.parametrize("method", RULES)
def test_steps_out_of_the_domain_are_shortened(method):
    def barrier(x):
        return (np.sum(50 * x - np.log(x)), 50 - 1 / x) if x.min() > 0 else (np.nan, x)

    result = optimize.minimize(barrier, [3.0, 0.5], jac=True, method=method)
    np.testing.assert_allclose(result.x, 0.02, atol=1e-8)


@pytest.mark.parametrize(
    ("fun", "status"),
    [
        (lambda x: (x.sum(), np.ones(5)), 2),
        (lambda x: (x @ x, -2 * x), 2),
        (lambda x: (np.nan, x), 3),
    ],
    ids=["unbounded", "wrong gradient", "undefined"],
)
def test_failures_are_reported(fun, status):
    result = optimize.minimize(fun, START, jac=True)
    assert (result.success, result.status) == (False, status)


def test_ctrl_c_reaches_the_caller():
    def interrupt(x):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        optimize.minimize(both, START, jac=True, callback=interrupt)


@pytest.mark.parametrize("method", RULES)
def test_memory_at_a_million_unknowns(method):
    curvature, x0 = np.linspace(1, 100, 10**6), np.ones(10**6)

    def quadratic(x):
        gradient = curvature * x
        return 0.5 * x @ gradient, gradient

    tracemalloc.start()
    iterations = 10 if method == "lbfgs" else 4  # enough to fill its memory
    result = optimize.minimize(quadratic, x0, jac=True, method=method, maxiter=iterations)
    vectors = tracemalloc.get_traced_memory()[1] / x0.nbytes
    tracemalloc.stop()
    assert result.nit == iterations
    assert vectors < {"lbfgs": 29.1, "hartley": 13.1, "diagonal": 13.1}.get(method, 6.1)


def test_the_default_solves_an_unscaled_regression_sooner_than_scipy_gives_up():
    function, start = logistic_regression()
    peer = scipy.optimize.minimize(function, start, jac=True, method="L-BFGS-B")
    result = optimize.minimize(function, start, jac=True)
    assert result.success
    assert result.fun == pytest.approx(59.070127, abs=1e-6)
    assert result.history["evaluations"][result.history["cost"] < 59.071][0] < peer.nfev


@pytest.mark.parametrize("seed", range(3))
def test_the_default_copes_with_unknowns_in_any_units(seed):
    units = 10 ** np.random.default_rng(seed).uniform(-3, 3, 10)
    result = optimize.minimize(
        lambda x: (rosen(x * units), units * rosen_der(x * units)), np.zeros(10), jac=True
    )
    np.testing.assert_allclose(result.x * units, 1, atol=1e-3)
    assert result.nfev < 400


def test_hartley_needs_fewer_iterations_than_ln_on_the_papers_iris_task():
    from sklearn.datasets import load_iris

    loss = paper_loss(*load_iris(return_X_y=True), 39)
    starts = [np.random.default_rng(seed).uniform(-0.5, 0.5, 315) for seed in range(3)]
    options = {"alpha0": 1, "stop_at": 0.1}
    hartley, ln = (
        [method(loss.value_and_gradient, x0, jac=True, **options) for x0 in starts]
        for method in (optimize.hartley, optimize.ln)
    )
    assert np.median([result.fun for result in hartley]) < 0.1
    assert np.median([r.nit for r in hartley]) < np.median([r.nit for r in ln]) / 2

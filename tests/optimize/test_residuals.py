import numpy as np
import pytest
import scipy.optimize

from benchmarks import nist
from tautnet import InputError, optimize

T = np.linspace(0, 4, 30)
Y = 3e6 * np.exp(-0.7 * T) + 1e4 * np.sin(9 * T)


def decay(b, y=Y):
    return b[0] * np.exp(-1e5 * b[1] * T) - y


@pytest.mark.parametrize("solver", ["tautnet", "tautnet, no Jacobian given"])
def test_four_digits_on_52_of_nists_54_starts(data, solver):
    digits = [case.digits(nist.SOLVERS[solver]) for case in nist.cases(data)]
    assert len(digits) == 54
    assert sum(found >= 4 for found in digits) >= 52


def test_a_list_of_arguments_is_unpacked_unless_the_function_takes_it_whole():
    def line(b, t, y):
        return b[0] * t - y

    ours, scipys = (
        one.least_squares(line, [1.0], args=[T, Y]) for one in (optimize, scipy.optimize)
    )
    assert ours.x == pytest.approx(scipys.x)
    assert optimize.least_squares(lambda b, y: b - y, [0.0], args=[1, 2, 6]).x == pytest.approx(3)


def test_badly_scaled_unknowns_agree_with_scipy():
    start = np.array([1e6, 1e-5])
    result = optimize.least_squares(decay, start, args=(Y,))
    expected = scipy.optimize.least_squares(decay, start, method="lm", x_scale=start, ftol=1e-14)
    assert result.success
    np.testing.assert_allclose(result.x, expected.x, rtol=1e-5)
    np.testing.assert_array_equal(result.fun, decay(result.x))
    assert result.cost == pytest.approx(expected.cost)
    assert result.jac.shape == (30, 2)
    np.testing.assert_array_equal(start, [1e6, 1e-5])


def test_a_singular_jacobian_and_an_unused_unknown():
    result = optimize.least_squares(lambda b: [b[0] + b[1] - 2], [5, 1, 7], lambda b: [[1, 1, 0]])
    assert result.success
    np.testing.assert_allclose(result.x, [3, -1, 7])


def test_steps_to_undefined_residuals_are_rejected():
    result = optimize.least_squares(lambda b: np.log(b) + 9 if b[0] > 0 else b * np.nan, [1.0])
    assert result.x[0] == pytest.approx(np.exp(-9))


@pytest.mark.parametrize(
    ("fun", "options", "status"),
    [
        (lambda b: b * np.nan, {}, 3),
        (lambda b: b, {"jac": lambda b: np.full((2, 2), np.inf)}, 2),
        (lambda b: b, {"jac": lambda b: -np.eye(2)}, 2),
        (decay, {"max_iter": 2}, 1),
    ],
)
def test_failures_are_reported(fun, options, status):
    result = optimize.least_squares(fun, [1e6, 1e-5], **options)
    assert (result.success, result.status) == (False, status)


def test_a_transposed_jacobian_is_named():
    with pytest.raises(InputError, match=r"shape \(2, 30\)"):
        optimize.least_squares(decay, [1e6, 1e-5], lambda b: np.ones((2, 30)))

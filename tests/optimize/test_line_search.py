import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tautnet.optimize.line_search import (
    LINE_SEARCHES,
    MAX_TRIALS,
    LinePoint,
    cubic_minimizer,
    search,
)

# Each returns f(t) and f'(t). The first two are from Moré and Thuente's tests.
FUNCTIONS = [
    lambda t: (-t / (t * t + 2), (t * t - 2) / (t * t + 2) ** 2),
    lambda t: ((t + 0.1) ** 5 - 2 * (t + 0.1) ** 4, 5 * (t + 0.1) ** 4 - 8 * (t + 0.1) ** 3),
    lambda t: ((t - 1) ** 2, 2 * (t - 1)),
    lambda t: (-2 * t - math.log(1 - t), -2 + 1 / (1 - t)) if t < 1 else (math.inf, math.nan),
]


@pytest.mark.parametrize("name", LINE_SEARCHES)
@pytest.mark.parametrize("function", FUNCTIONS)
@given(exponent=st.floats(-4, 4))
def test_the_step_meets_the_conditions_and_was_tried_last(name, function, exponent):
    tried = []
    cost, slope = function(0.0)
    t = search(
        lambda t: tried.append(t) or function(t), cost, slope, 10**exponent, LINE_SEARCHES[name]
    )
    assert t == tried[-1]
    value, new_slope = function(t)
    share, flatness = (value - cost) / (t * slope), new_slope / slope
    assert {
        "wolfe": share >= 1e-4 and flatness <= 0.9,
        "strong_wolfe": share >= 1e-4 and abs(flatness) <= 0.9,
        "extended_wolfe": share >= 1e-4 and 1e-4 <= abs(flatness) <= 0.9,
        "goldstein": 0.25 <= share <= 0.75,
    }[name]


def test_only_the_extended_conditions_refuse_the_exact_minimum():
    assert search(FUNCTIONS[2], 1.0, -2.0, 1.0, LINE_SEARCHES["strong_wolfe"]) == 1
    assert search(FUNCTIONS[2], 1.0, -2.0, 1.0, LINE_SEARCHES["extended_wolfe"]) < 1


def test_a_line_without_a_minimum_fails_after_bounded_trials():
    tried = []
    found = search(lambda t: tried.append(t) or (-t, -1.0), 0.0, -1.0, 1.0, LINE_SEARCHES["wolfe"])
    assert (found, len(tried)) == (None, MAX_TRIALS)


def test_interpolation_is_exact_on_a_cubic():
    a, b = (LinePoint(t, t**3 - 3 * t, 3 * t * t - 3) for t in (0.2, 2.5))
    assert cubic_minimizer(a, b) == pytest.approx(1)

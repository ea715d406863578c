"""The trimmed, weighted mean, beside SciPy's on members repeated in proportion to their weights."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import trim_mean

from tautnet.equations import graph
from tautnet.equations.numeric import evaluate
from tautnet.models.ensemble import TrimmedMean

# Small whole numbers, so that members often tie.
MEMBERS = st.lists(st.tuples(st.integers(-3, 3), st.integers(1, 9)), min_size=2, max_size=7)


def in_arithmetic(mean, outputs):
    each = [graph.argument(f"y{k}", 1) for k in range(len(outputs))]
    function = graph.function("mean", each, mean.graph(each), "")
    with np.errstate(all="ignore"):
        return evaluate(function, *outputs[:, None])[0]


@given(MEMBERS, st.sampled_from([0.0, 0.125, 0.25]))
def test_it_is_the_trimmed_mean_of_repeated_members(members, trim):
    outputs, counts = np.array(members, dtype=float).T
    mean = TrimmedMean(counts / counts.sum(), trim)
    expected = trim_mean(np.repeat(outputs, 8 * counts.astype(int)), trim)
    assert_allclose(mean.of(outputs), expected, atol=1e-12)
    assert_allclose(in_arithmetic(mean, outputs), expected, atol=1e-12)


@given(st.sampled_from([np.nan, np.inf, -np.inf, 1e300]))
def test_a_light_member_that_runs_away_has_no_say(stray):
    mean, outputs = TrimmedMean(np.array([0.4, 0.2, 0.4]), 0.25), np.array([1.0, stray, 1.0])
    assert_allclose([mean.of(outputs), *in_arithmetic(mean, outputs)], 1.0)


def test_a_long_run_is_trimmed_row_by_row():
    outputs = np.random.default_rng(0).normal(size=(8, 20001, 2))
    assert_allclose(TrimmedMean.equal(8).of(outputs), trim_mean(outputs, 0.25), atol=1e-12)


def test_equal_members_lose_their_lowest_and_highest_quarter():
    assert_allclose(TrimmedMean.equal(4).of(np.array([1.0, 2.0, 3.0, np.nan])), 2.5)

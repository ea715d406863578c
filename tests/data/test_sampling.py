import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tautnet.data.sampling import even_step, stray_step


@given(st.floats(1e-6, 1e5), st.integers(0, 999))
def test_rounded_stamps_with_dropped_rows_are_even(step, seed):
    random = np.random.default_rng(seed)
    t = step * (np.flatnonzero(random.random(300) > 0.2) + 0.0)
    intervals = np.diff(t + step * random.uniform(-0.004, 0.004, len(t)))
    assert even_step([intervals[:100], intervals[100:]]) == pytest.approx(step, rel=1e-4)


def test_jitter_is_uneven_to_train_on_but_even_to_run_on():
    intervals = np.tile([0.9, 1.1], 50)
    assert even_step([intervals]) is None
    assert stray_step(intervals, 1.0) is None


def test_records_at_two_rates_have_no_common_step():
    assert even_step([np.ones(50), np.full(50, 2.0)]) is None


@pytest.mark.parametrize(
    ("intervals", "stray"), [([2.0] * 9, 2), ([1.0] * 9 + [3.4], 1.4), ([1.05] * 99, 1.05)]
)
def test_the_contradicting_step_is_named(intervals, stray):
    assert stray_step(np.array(intervals), 1.0) == pytest.approx(stray)

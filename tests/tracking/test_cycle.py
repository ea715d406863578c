import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tautnet import Record, TautnetWarning
from tautnet.tracking.oscillators.cycle import fold, sample_times, usual_step


@pytest.mark.filterwarnings("ignore:the last row repeats")
@given(st.integers(8, 400), st.booleans(), st.floats(0, 6))
def test_rows_without_times_share_the_period(count, repeated, shift):
    phases = np.arange(count + repeated) * 2 * np.pi / count + shift
    t = sample_times(Record(y=np.column_stack([np.sin(phases), np.cos(phases)])), 3.0)
    np.testing.assert_allclose(t, np.arange(count + repeated) * 3.0 / count)
    assert usual_step(t, 3.0) == pytest.approx(3.0 / count)


@pytest.mark.filterwarnings("ignore:the samples span")
@given(st.integers(30, 3000), st.integers(1, 3), st.integers(0, 99))
def test_folded_samples_stay_on_their_curve(count, laps, seed):
    jitter = np.random.default_rng(seed).uniform(0, 0.9, count * laps)
    t = (np.arange(count * laps) + jitter - jitter[0]) / count
    cycle = fold(Record(t=t, y=np.sin(2 * np.pi * t)), t, 1.0)
    assert (np.diff(cycle.phases) >= 0).all()
    values = cycle.channels.to_user(cycle.values)[1:-1, 0]
    np.testing.assert_allclose(values, np.sin(cycle.phases[1:-1]), atol=2e-4)


@pytest.mark.parametrize("noise", [0.0, 0.01, 0.2])
def test_noise_is_measured_apart_from_jumps(noise):
    t = np.arange(250) / 250
    y = np.sign(t - 0.501) + np.sin(6 * np.pi * t) + np.random.default_rng(1).normal(0, noise, 250)
    cycle = fold(Record(t=t, y=y), t, 1.0)
    assert cycle.noise[0] * y.std() == pytest.approx(noise, rel=0.2, abs=1e-6)


@pytest.mark.parametrize(("period", "told"), [(0.5, "over one another"), (1.2, "fills in")])
def test_a_period_that_does_not_fit_the_samples_is_pointed_out(period, told):
    t = np.arange(100) / 100
    with pytest.warns(TautnetWarning, match=told):
        fold(Record(t=t, y=np.sin(2 * np.pi * t)), t, period)

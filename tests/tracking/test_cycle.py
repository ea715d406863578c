import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tautnet import Record, TautnetWarning
from tautnet.tracking.oscillators.cycle import fold
from tautnet.tracking.oscillators.rhythms import rhythms_of


def rhythm_of(record, period=None):
    (rhythm,), signals = rhythms_of(record if isinstance(record, list) else [record], period)
    return rhythm, signals.outputs.to_user(rhythm.cycle.values)


def wave(phases, fundamental=1.0):
    angle = 2 * np.pi * np.asarray(phases)
    return fundamental * np.sin(angle) + np.sin(2 * angle + 1) + 0.3 * np.cos(4 * angle)


def strides(count, seed, step=0.01, fundamental=1.0, start=0.0):
    """Noisy cycles whose lengths vary by 4% about 0.8, and their mean length."""
    rng = np.random.default_rng(seed)
    ends = np.r_[0, np.cumsum(0.8 * (1 + 0.04 * rng.normal(size=count)))]
    t = np.arange(0, ends[-1], step)
    y = wave(start + np.interp(t, ends, np.arange(count + 1)), fundamental)
    return Record(t=t, y=y + 0.05 * rng.normal(size=len(t))), ends[-1] / count


@pytest.mark.filterwarnings("ignore:the last row repeats")
@given(st.integers(8, 400), st.booleans(), st.floats(0, 6))
def test_rows_without_times_share_the_period(count, repeated, shift):
    phases = np.arange(count + repeated) * 2 * np.pi / count + shift
    rhythm, _ = rhythm_of(Record(y=np.column_stack([np.sin(phases), np.cos(phases)])), 3.0)
    np.testing.assert_allclose(rhythm.phases, np.arange(count + repeated) / count)
    assert rhythm.step == pytest.approx(3.0 / count)


@given(st.integers(30, 3000), st.integers(0, 99))
def test_folded_samples_stay_on_their_curve(count, seed):
    jitter = np.random.default_rng(seed).uniform(0, 0.9, count)
    t = (np.arange(count) + jitter - jitter[0]) / count
    with warnings.catch_warnings(action="ignore"):
        cycle = fold(t, np.sin(2 * np.pi * t)[:, None])
    assert (np.diff(cycle.phases) >= 0).all()
    np.testing.assert_allclose(cycle.values[:, 0], np.sin(cycle.phases), atol=2e-4)


@pytest.mark.parametrize(
    ("count", "step", "fundamental", "period"),
    [
        (30, 0.01, 1, None),
        (30, 0.01, 1, 0.81),
        (4, 0.01, 1, None),
        (60, 0.06, 1, None),
        (30, 0.01, 0.2, None),
    ],
    ids=["many", "a period that is off", "few", "coarse", "nearly half the period"],
)
def test_cycles_of_unequal_length_keep_their_shape(count, step, fundamental, period):
    record, length = strides(count, 0, step, fundamental)
    rhythm, values = rhythm_of(record, period)
    assert (rhythm.period, len(rhythm.lengths)) == (pytest.approx(length, rel=0.005), count)
    true = wave(np.arange(128) / 128, fundamental)
    assert np.ptp(values) == pytest.approx(np.ptp(true), rel=0.03)
    assert 0.04 < rhythm.scatter[0] * record.y.std() < 0.075
    assert 0.01 < rhythm.lengths.std() / length < 0.05


def test_records_and_the_parts_around_a_pause_are_joined_in_phase():
    (first, _), (second, _), (third, _) = (strides(5, k, start=0.3 * k) for k in range(3))
    paused = Record(t=np.r_[second.t, third.t + 100], y=np.vstack([second.y, third.y]))
    rhythm, values = rhythm_of([first, paused])
    assert len(rhythm.lengths) == 15
    assert np.abs(values[:, 0] - wave(np.arange(128) / 128)).max() < 0.12


def test_samples_too_sparse_to_align_are_laid_at_the_given_period():
    t = np.r_[0, np.sort(np.random.default_rng(0).uniform(0, 300, 200))]
    rhythm, values = rhythm_of(Record(t=t, y=wave(t)), 1.0)
    np.testing.assert_allclose(values[:, 0], wave(rhythm.cycle.phases / (2 * np.pi)), atol=2e-3)


@pytest.mark.parametrize("noise", [0.0, 0.01, 0.2])
def test_noise_is_measured_apart_from_jumps(noise):
    t = np.arange(250) / 250
    y = np.sign(t - 0.501) + np.sin(6 * np.pi * t) + np.random.default_rng(1).normal(0, noise, 250)
    cycle = fold(t, y[:, None])
    assert cycle.noise[0] == pytest.approx(noise, rel=0.2, abs=1e-6)


@pytest.mark.parametrize(
    ("cycles", "timed", "period", "told"),
    [
        (1, True, 0.8, "over one another"),
        (1, True, 1.2, "fills in"),
        (1, True, None, "one cycle of 1$"),
        (5, True, 1.1, "cycles last 1,"),
        (5, False, 1.0, "repeat every 100 rows"),
    ],
)
def test_a_period_that_may_not_fit_the_samples_is_pointed_out(cycles, timed, period, told):
    t = np.arange(100 * cycles) / 100
    with pytest.warns(TautnetWarning, match=told):
        rhythm_of(Record(t=t if timed else None, y=np.sin(2 * np.pi * t)), period)

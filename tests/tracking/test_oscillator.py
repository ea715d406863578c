import numpy as np
import pytest

import tautnet
from benchmarks.oscillators import Judge, van_der_pol
from tautnet import InputError, Record, TautnetWarning, TrainingError

PHASES = np.arange(60) * 2 * np.pi / 60


def eight(phases):
    return np.column_stack([np.sin(phases + 0.4), np.sin(2 * phases + 0.8)])


def lap(model, number, t):
    """The model's outputs at the times t of a lap, counted from 1."""
    return model.simulate(Record(t=np.r_[0, (number - 1) * model.period + t]))[1:]


@pytest.fixture(scope="module")
def fit():
    return tautnet.oscillator(eight(PHASES), period=0.25)


def test_the_hundredth_lap_is_in_phase_with_the_samples(fit, tmp_path):
    fit.model.save(tmp_path / "eight.npz")
    model = tautnet.load(tmp_path / "eight.npz")
    run = model.simulate(duration=100 * 0.25)
    assert (fit.status.reason, model.period, len(run)) == ("target_reached", 0.25, 6001)
    assert np.abs(run[5940:6000] - eight(PHASES)).max() < 0.02
    np.testing.assert_allclose(run[5940:6000], run[:60], atol=1e-7)
    np.testing.assert_allclose(fit.rmse, np.sqrt(np.mean((run[:60] - eight(PHASES)) ** 2, axis=0)))


def test_the_multipliers_are_those_of_the_differential_equation(fit):
    equation, period = Judge(fit.model), np.array([0.25])
    start, moves = equation.start, 1e-4 * np.eye(len(equation.start))
    ends = [equation.run(start + d, period) - equation.run(start - d, period) for d in moves]
    expected = np.sort(np.abs(np.linalg.eigvals(np.vstack(ends) / 2e-4)))[::-1]
    np.testing.assert_allclose(np.abs(fit.model.floquet_multipliers[:2]), expected[:2], atol=5e-3)
    np.testing.assert_allclose(equation.run(start, period)[0], start, atol=1e-3)
    assert expected[1] < 0.5


def test_the_cycle_is_reached_from_far_away(fit):
    equation = Judge(fit.model)
    cycle = equation.run(equation.start, np.linspace(0, 0.25, 5000))
    for start in np.random.default_rng(0).normal(scale=10, size=(3, len(equation.start))):
        end = equation.run(start, np.array([15 * 0.25]))
        assert np.linalg.norm(cycle - end, axis=1).min() < 0.02


def test_one_seed_gives_one_model(fit):
    again, other = (tautnet.oscillator(eight(PHASES), 0.25, seed=seed) for seed in (0, 1))
    assert np.array_equal(again.model.weights, fit.model.weights)
    assert not np.array_equal(other.model.weights, fit.model.weights)


def test_the_gait_is_held_within_a_degree(data):
    names = ["hip_deg", "knee_deg", "ankle_deg"]
    record = tautnet.read_record(data / "rhythm/gait_winter_normal.csv", outputs=names)
    model = tautnet.oscillator(record, 1.1396).model
    assert np.sqrt(np.mean((lap(model, 100, record.t) - record.y) ** 2, axis=0)).max() < 1


@pytest.mark.parametrize(
    "rhythm",
    [
        van_der_pol(2.0, 80),
        (PHASES, np.tanh(5 * np.sin(PHASES))[:, None], 2 * np.pi),
        (PHASES, np.exp(15 * np.cos(PHASES - 2))[:, None], 2 * np.pi),
    ],
    ids=["van der Pol", "square", "spike"],
)
def test_sharp_rhythms(rhythm):
    t, y, period = rhythm
    model = tautnet.oscillator(Record(t=t, y=y), period).model
    assert (np.abs(lap(model, 100, t) - y) < 0.02 * np.ptp(y, axis=0)).all()


def test_uneven_noisy_samples_of_unlike_sizes_with_gaps():
    rng = np.random.default_rng(0)
    t, sizes = np.r_[0, np.sort(rng.random(149))], np.array([1e-6, 1e5])
    y = (eight(2 * np.pi * t) + 0.03 * rng.normal(size=(150, 2)) + 50) * sizes
    y[rng.integers(150, size=10), 0] = np.nan
    model = tautnet.oscillator(Record(t=t + 1000, y=y), 1.0).model
    errors = lap(model, 100, t) / sizes - 50 - eight(2 * np.pi * t)
    assert np.sqrt(np.mean(errors**2, axis=0)).max() < 0.02


def test_a_few_samples_give_a_smooth_cycle_at_the_step_asked_for():
    model = tautnet.oscillator(eight(PHASES[::6]), 1.0, step=0.003).model
    run = model.simulate(duration=100.0)
    assert np.abs(run - eight(2 * np.pi * 0.003 * np.arange(len(run)))).max() < 0.04


@pytest.mark.parametrize("neurons", [2, 9])
def test_a_given_size_is_kept(neurons):
    circle = np.column_stack([np.sin(PHASES), np.cos(PHASES)])
    fit = tautnet.oscillator(circle, 1.0, neurons=neurons)
    assert fit.model.weights.shape == (neurons, neurons)
    assert fit.rmse.max() < 0.015


def test_a_time_limit_that_has_passed_allows_one_iteration_unless_that_is_long():
    with pytest.warns(TautnetWarning, match="loosely"):
        fit = tautnet.oscillator(np.sin(PHASES), 1.0, neurons=30, time_limit=1e-9)
    assert (fit.status.reason, len(fit.history), len(fit.model.weights)) == ("time_limit", 1, 30)
    with pytest.raises(TrainingError, match="too short for one iteration on 900 outputs"):
        tautnet.oscillator(np.sin(PHASES[:, None] + np.arange(900)), 1.0, time_limit=1e-9)


def test_the_error_on_a_long_record_is_that_of_a_free_run_over_all_of_it():
    record = Record(t=np.arange(40_000) * 0.013, y=np.sin(2 * np.pi * np.arange(40_000) * 0.013))
    fit = tautnet.oscillator(record, 1.0)
    errors = fit.model.simulate(Record(t=record.t)) - record.y
    assert fit.rmse == pytest.approx(np.sqrt(np.mean(errors**2)), rel=0.01)


def test_the_lynx_and_hare_summary_agrees_with_itself(data):
    years, *counts = np.loadtxt(data / "rhythm/lynx_hare.csv", delimiter=",", skiprows=1).T
    fit = tautnet.oscillator(Record(t=years, y=np.transpose(counts)))
    (rhythm,), shares = fit.rhythms, fit.rmse / np.std(counts, axis=1)
    assert (9.5 < fit.model.period < 11, rhythm["cycles"]) == (True, 2)
    assert any(f" is {share:.2%} of" in str(fit.status) for share in shares)
    np.testing.assert_allclose(fit.rmse, list(rhythm["scatter"].values()), rtol=0.2)


def test_a_loose_fit_comes_with_a_warning():
    three_signals = np.column_stack([np.sin(PHASES), np.cos(PHASES), np.sin(PHASES) ** 3])
    with pytest.warns(TautnetWarning, match="loosely"):  # two states span only two of them
        fit = tautnet.oscillator(three_signals, 1.0, neurons=2, restarts=1)
    assert not fit.status.converged


@pytest.mark.parametrize(
    ("samples", "options"),
    [
        (np.random.default_rng(0).normal(size=(80, 2)), {}),
        (Record(t=PHASES / 2 / np.pi, y=np.sin(7 * PHASES)), {"neurons": 2}),
        (np.sin(PHASES), {"neurons": 1}),
    ],
    ids=["noise", "too few neurons", "one neuron"],
)
def test_no_cycle_is_an_error(samples, options):
    with pytest.raises(TrainingError, match="attracting cycle"):
        tautnet.oscillator(samples, 1.0, restarts=1, **options)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"period": 0}, "period must be"),
        ({"period": np.nan}, "period must be"),
        ({"period": 1000}, "has no sample"),
        ({"neurons": 0}, "neurons"),
        ({"neurons": 500}, "at most"),
        ({"step": 99}, "step"),
        ({"seed": -1}, "seed"),
        ({"record": np.ones((9, 2))}, "constant"),
        ({"record": [1, 2, 3]}, "at least 4"),
        ({"record": Record(u=PHASES, y=PHASES)}, "'u' must be constant within"),
        ({"record": Record(t=PHASES, y=PHASES), "period": None}, "neither repeats nor ends"),
        ({"record": [Record(u=np.full((60, 2), k), y=eight(PHASES)) for k in (1, 2)]}, "together"),
    ],
)
def test_bad_input_is_named(changes, cause):
    given = {"record": Record(t=PHASES, y=eight(PHASES)), "period": 2 * np.pi}
    with pytest.raises(InputError, match=cause):
        tautnet.oscillator(**(given | changes))

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, stats

import tautnet
from tautnet import InputError, Record, TautnetWarning, TrainingError
from tautnet.models.scores import score_outputs
from tests.random_models import KINDS, STEP, random_model, with_noise


def driven(model, t=None):
    t = np.arange(120) * STEP if t is None else t
    u = np.random.default_rng(0).normal(size=(len(t), len(model.inputs)))
    return Record(t, u, model.simulate(Record(t, u)))


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_model_runs_as_it_did(kind, tmp_path):
    model = random_model(kind)
    model.save(tmp_path / "model.npz")
    loaded, record = tautnet.load(tmp_path / "model.npz"), driven(model)
    assert_array_equal(loaded.simulate(record, 10), model.simulate(record, 10))
    assert (loaded.outputs, loaded.units, repr(loaded)) == (model.outputs, model.units, repr(model))


@pytest.mark.parametrize("kind", ["euler", "rk4", "interpolated", "linear"])
def test_a_warm_up_finds_the_state_and_later_outputs_are_never_read(kind):
    model = random_model(kind)
    record = driven(model)[15:]
    y = record.y.copy()
    y[20:] = 1e9
    assert_allclose(model.simulate(Record(record.t, record.u, y), 20), record.y, rtol=1e-3)
    assert not np.allclose(model.simulate(record, 0), record.y, rtol=1e-2)


def test_a_discrete_model_refuses_another_step_but_bridges_dropped_rows():
    model = random_model("euler")
    for factor in (0.5, 1.05, 2):
        with pytest.raises(InputError, match=r"only at its training step of 0\.05"):
            driven(model, np.arange(120) * STEP * factor)
    t, kept = np.arange(30) * STEP, np.r_[:10, 13:30]
    whole = model.simulate(Record(t, np.ones((30, 2))))
    assert_allclose(model.simulate(Record(t[kept], np.ones((27, 2)))), whole[kept])


def test_a_continuous_model_holds_at_any_step():
    model = random_model("rk4")
    fine = model.simulate(Record(np.arange(401) * 0.005, np.ones((401, 2))))
    coarse = model.simulate(Record(np.arange(5) * 0.5, np.ones((5, 2))))
    assert_allclose(coarse, fine[::100], rtol=1e-5)


def test_a_diverging_run_is_an_error_but_has_a_k_step_score():
    model = random_model("linear")
    weights = model._members[0].weights.copy()
    weights[0] = 3.0
    model = replace(model, _members=(replace(model._members[0], weights=weights),))
    record = driven(random_model("linear"))
    with pytest.raises(TrainingError, match="diverged at t = "):
        model.simulate(record)
    score = with_noise(model, diffusion=1.0).score(record, horizon=1)
    assert np.all(np.isinf(score.rmse))
    assert np.all(score.k_step_rmse < 5 * record.y.std(axis=0))


def test_leaving_the_training_range_is_warned_of():
    with pytest.warns(TautnetWarning, match="input 'u2' spans .* outside the training range"):
        random_model("euler").simulate(Record(u=[[0.0, 0.0], [0.0, 40.0]], dt=STEP))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"record": Record(u=np.ones((5, 2))), "warmup": 3}, "needs measured outputs"),
        ({"record": Record(u=np.ones((5, 2))), "warmup": 9}, "the record has 5"),
        ({"record": Record(u=np.ones((5, 3)))}, "3 inputs"),
        ({"duration": 1.0}, "needs a record"),
        ({}, "either a record or a duration"),
    ],
)
def test_a_run_that_cannot_be_made_names_its_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        random_model("euler").simulate(**arguments)


def test_residual_tests_tell_noise_from_missed_dynamics():
    u, white = np.random.default_rng(0).normal(size=(2, 2000))
    colored = signal.lfilter([1], [1, -0.9], white)
    residuals = np.column_stack([white, colored, white + 0.3 * np.roll(u, 3)])
    score = score_outputs(Record(u=u, y=residuals), 0 * residuals, warmup=0)
    assert_allclose(score.rmse, np.sqrt(np.mean(residuals**2, axis=0)))
    assert (score.whiteness > 0.01).tolist() == [True, False, True]
    assert (score.independence > 0.01).tolist() == [True, True, False]
    e, lags = white - white.mean(), np.arange(1, 21)
    correlations = np.array([e[lag:] @ e[:-lag] for lag in lags]) / (e @ e)
    ljung_box = 2000 * 2002 * np.sum(correlations**2 / (2000 - lags))
    assert score.whiteness[0] == pytest.approx(stats.chi2.sf(ljung_box, 20))


def test_a_pickle_holds_the_model_file(tmp_path):
    model = random_model("ensemble")
    model.save(tmp_path / "model.npz")
    pickled, record = pickle.dumps(model), driven(model)
    assert (tmp_path / "model.npz").read_bytes() in pickled
    assert_array_equal(pickle.loads(pickled).simulate(record, 0), record.y)


def test_the_test_for_inputs_fails_a_slow_error_or_says_that_it_cannot_tell():
    rng = np.random.default_rng(0)
    u, noise = rng.uniform(-1, 1, 10).repeat(60), 0.01 * rng.normal(size=600)
    missed, wander = signal.lfilter([0, 0.01], [1, -0.97], u), np.cumsum(noise)
    score = score_outputs(Record(u=u, y=np.c_[missed + noise, wander]), np.zeros((600, 2)), 0)
    assert score.independence[0] < 1e-6
    assert np.isnan(score.independence[1])

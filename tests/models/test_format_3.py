"""Weighted ensembles and forecasts that adapt, in a file."""

from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tautnet
from tests.exported import measured
from tests.models.test_loading import FIXTURES, envelope_of, rewrite
from tests.random_models import adapting, random_model, with_noise

# Written by the first version with format 3. Never write them again: they stand for users' models.
SAVED = FIXTURES.with_name("format3")


@pytest.mark.parametrize("command", [("simulate", "--warmup", 0), ("forecast", "--horizon", 3)])
@pytest.mark.parametrize("name", ["ensemble", "single", "process"])
def test_format_3_gives_its_recorded_outputs(run, tmp_path, name, command):
    model, out = SAVED / f"{name}.npz", tmp_path / "out.csv"
    done = run(command[0], model, SAVED / "record.csv", *command[1:], "-o", out)
    assert (done.status, envelope_of(model)["version"]) == (0, 3), done.err
    found, expected = map(pd.read_csv, (out, SAVED / f"{name}.{command[0]}.csv"))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("name", ["ensemble", "single", "process"])
def test_format_3_gives_its_recorded_responses(name):
    found = tautnet.load(SAVED / f"{name}.npz").responses()["level"]["valve"]
    expected = pd.read_csv(SAVED / "responses.csv", index_col=0).loc[name]
    assert_allclose(np.ravel(astuple(found)[:3]), expected, rtol=1e-3, atol=1e-6)


def test_format_3_keeps_an_experiments_parameters_and_the_date_that_time_counts_from(run, tmp_path):
    files, out = (SAVED / "doses.npz", SAVED / "doses.csv"), tmp_path / "out.csv"
    assert run("simulate", *files, "--run", 2, "--warmup", 0, "-o", out).status == 0
    found, expected = map(pd.read_csv, (out, SAVED / "doses.simulate.csv"))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-6)


def test_deviations_of_the_wrong_size_are_named(tmp_path):
    path, wrong = SAVED / "process.npz", {"member0.deviations": np.ones((2, 3))}
    with pytest.raises(tautnet.InputError, match=r"member0\.deviations is not"):
        tautnet.load(rewrite(path, tmp_path / "bad.npz", envelope_of(path), **wrong))


@pytest.fixture
def saved(tmp_path):
    model = adapting(with_noise(random_model("ensemble")))
    model.save(tmp_path / "model.npz")
    return model, tmp_path / "model.npz"


def test_the_weights_and_the_forecasters_are_saved_whole(saved):
    model, loaded, record = saved[0], tautnet.load(saved[1]), measured(saved[0], 30)
    assert_array_equal(loaded.simulate(record), model.simulate(record))
    assert_array_equal([*loaded.forecast(record, 2)], [*model.forecast(record, 2)])


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"ensemble.weights": np.ones(5)}, "sum to 1"),
        ({"ensemble.weights": np.full(4, 0.25)}, r"shape \(5,\)"),
        ({"adaptation.gate": np.zeros(2)}, "positive gate"),
        ({"forecaster0.weights": np.ones(3)}, "forecaster0.weights is not"),
    ],
)
def test_a_bad_part_is_named(saved, tmp_path, arrays, cause):
    with pytest.raises(tautnet.InputError, match=cause):
        tautnet.load(rewrite(saved[1], tmp_path / "bad.npz", envelope_of(saved[1]), **arrays))

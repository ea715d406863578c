"""What format 2 adds, when it is used, and what a bad file may hold."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import tautnet
from tests.exported import measured
from tests.models.test_loading import FIXTURES, envelope_of, rewrite
from tests.random_models import random_model, with_noise

# Written by the first version with format 2. Never write them again: they stand for users' models.
SAVED = FIXTURES.with_name("format2")
RECORD = SAVED / "record.csv"
RECURRENT = ("linear", "ensemble", "ctrnn", "known", "equations")
USES = {
    **{f"{name}.simulate": ("simulate", RECORD, "--warmup", 0) for name in RECURRENT},
    **{f"{name}.forecast": ("forecast", RECORD, "--horizon", 3) for name in RECURRENT},
    "regressor.predict": ("predict", SAVED / "table.csv"),
}


@pytest.mark.parametrize("use", USES)
def test_format_2_gives_its_recorded_outputs(run, tmp_path, use):
    (command, *arguments), model = USES[use], SAVED / f"{use.split('.')[0]}.npz"
    done = run(command, model, *arguments, "-o", tmp_path / "out.csv")
    assert (done.status, envelope_of(model)["version"]) == (0, 2), done.err
    found, expected = map(pd.read_csv, (tmp_path / "out.csv", SAVED / f"{use}.csv"))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-7, atol=1e-9)


def with_signals(model, **fields):
    return replace(model, _signals=replace(model._signals, **fields))


NEWER = {
    "noise": with_noise,
    "no lags": lambda model: with_noise(model, lags=0, diffusion=0.1),
    "bounds": lambda model: with_signals(model, bounds={"y2": (0.0, None)}),
    "reading": lambda model: with_signals(model, reading={"missing": ["-999"]}),
    "knowledge": lambda model: replace(model, _knowledge={"stable": True}),
}


@pytest.mark.filterwarnings("ignore:this model has no noise model")
@pytest.mark.parametrize("addition", NEWER)
def test_each_addition_is_saved_whole_as_format_2(tmp_path, addition):
    model = NEWER[addition](replace(random_model("ensemble"), _weighted=None))
    model.save(tmp_path / "model.npz")
    loaded, record = tautnet.load(tmp_path / "model.npz"), measured(model, 30)
    assert envelope_of(tmp_path / "model.npz")["version"] == 2
    assert_array_equal([*loaded.forecast(record, 2)], [*model.forecast(record, 2)])
    assert loaded.knowledge == model.knowledge
    assert loaded._signals.reading == model._signals.reading
    assert loaded._signals.bounds == model._signals.bounds


@pytest.mark.parametrize("name", ["state_space", "ctrnn", "ensemble", "oscillator"])
def test_a_model_of_format_1_is_written_again_byte_for_byte(tmp_path, name):
    tautnet.load(FIXTURES / f"{name}.npz").save(tmp_path / "model.npz")
    assert (tmp_path / "model.npz").read_bytes() == (FIXTURES / f"{name}.npz").read_bytes()


@pytest.mark.parametrize(
    ("fields", "arrays", "cause"),
    [
        ({}, {"gain": np.ones((2, 2))}, r"gain is not a finite array of shape \(3, 2\)"),
        ({}, {"autoregression": np.ones((3, 2, 2))}, "autoregression is not"),
        ({}, {"diffusion": np.full((3, 3), np.nan)}, "diffusion is not a finite"),
        ({}, {"covariance": -np.eye(2)}, "not symmetric and semidefinite"),
        ({}, {"initial_covariance": np.tri(3)}, "not symmetric and semidefinite"),
        ({"bounds": {"y1": [2, 1]}}, {}, "leave no range"),
        ({"bounds": {"y1": [np.nan, None]}}, {}, "leave no range"),
        ({"bounds": {"y1": ["a", "b"]}}, {}, "leave no range"),
        ({"bounds": {"u1": [0, 1]}}, {}, "an output that it does not have"),
        ({"reading": []}, {}, "its reading is"),
        ({"knowledge": 3}, {}, "its knowledge is"),
    ],
)
def test_a_bad_addition_is_named(tmp_path, fields, arrays, cause):
    source = tmp_path / "model.npz"
    with_noise(random_model("euler")).save(source)
    envelope = envelope_of(source)
    envelope["model"] |= fields
    members = {f"member0.noise_model.{name}": array for name, array in arrays.items()}
    with pytest.raises(tautnet.InputError, match=f"damaged.*{cause}"):
        tautnet.load(rewrite(source, tmp_path / "bad.npz", envelope, **members))

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tautnet
from tautnet.data.writing import write_csv
from tautnet.equations.specification import Specification
from tautnet.models.noise import NoiseModel
from tautnet.models.signals import Channels, Signals
from tautnet.models.trained import TrainedNetwork
from tautnet.networks.physical import EquationNetwork
from tautnet.trajectory.grid import Timing
from tests.exported import measured, random_table_model
from tests.random_models import random_model, with_noise


@pytest.fixture
def files(tmp_path):
    """A model, and a record whose last rows hold planned inputs alone."""
    model = with_noise(random_model("euler"))
    model.save(tmp_path / "model.npz")
    record = measured(model, 80)
    y = np.where(np.arange(80)[:, None] < 70, record.y, np.nan)
    signals = zip(("u1", "u2", "y1", "y2"), [*record.u.T, *y.T], strict=True)
    write_csv(tmp_path / "log.csv", [("t", record.t), *signals])
    return tmp_path / "model.npz", tmp_path / "log.csv"


def test_the_forecast_has_a_row_for_each_row_and_is_what_score_scores(run, files, tmp_path):
    assert run("forecast", *files, "--horizon", 4, "-o", tmp_path / "out.csv").status == 0
    found, log = pd.read_csv(tmp_path / "out.csv"), pd.read_csv(files[1])
    assert list(found) == ["t", "y1", "y1_low", "y1_high", "y2", "y2_low", "y2_high"]
    record = tautnet.read_record(files[1], ["u1", "u2"], ["y1", "y2"])
    expected = tautnet.load(files[0]).forecast(record, 4)
    assert_allclose(found.to_numpy()[:, 4:], np.array([*expected])[:, :, 1].T)
    scores = json.loads(run("score", *files, "--horizon", 4, "--warmup", 10, "--json").out)
    errors = {"k_step_rmse": log.y2 - found.y2, "last_value_rmse": log.y2.diff(4)}
    for key, error in errors.items():
        assert scores["outputs"][1][key] ** 2 == pytest.approx((error[10:] ** 2).mean())
    assert "last value again" in run("score", *files, "--horizon", 4).out


def test_a_model_without_a_noise_model_says_that_a_new_fit_would_do_better(run, files, tmp_path):
    random_model("euler").save(files[0])
    done = run("forecast", *files, "-o", tmp_path / "out.csv")
    assert (done.status, done.err.count("A new fit would do better")) == (0, 1)


def test_bad_input_is_named_and_writes_nothing(run, files, tmp_path):
    out = tmp_path / "out.csv"
    refusals = {
        "--horizon must be": run("forecast", *files, "--horizon", 0, "-o", out),
        "states have no names": run("simulate", *files, "--states", "-o", out),
    }
    random_table_model().save(files[0])
    refusals["use tautnet predict"] = run("forecast", *files, "-o", out)
    for cause, done in refusals.items():
        assert (done.status, cause in done.err) == (2, True)
    assert not out.exists()


def test_the_band_of_one_network_is_said_to_be_empty(run, files, tmp_path):
    assert "one network" in run("simulate", *files, "--band", "-o", tmp_path / "out.csv").err
    random_model("ensemble").save(files[0])
    assert "one network" not in run("simulate", *files, "--band", "-o", tmp_path / "out.csv").err


def test_a_model_that_is_far_off_is_not_called_free_of_inputs(run, files):
    log = pd.read_csv(files[1])
    log[["y1", "y2"]] = 1e4 + 1e3 * np.random.default_rng(0).normal(size=(80, 2))
    log.to_csv(files[1], index=False)
    shown = run("score", *files, "--warmup", 0).out
    assert "cannot tell" in shown
    assert "yes" not in shown


def clocked_model():
    """dx/dt = cos(t) and y = 2 x, trained from t = 0."""
    states = {"x": {"rate": "cos(t)", "initial": 0}, "y": {"rate": "0 - y", "initial": 1}}
    content = {"parameters": {"k": {"start": 2}}, "states": states}
    network = EquationNetwork.of(Specification(content | {"outputs": {"y": {"value": "k * x"}}}))
    weights, t = np.ones(network.size), np.linspace(0, 10, 101)
    weights[network.layout.parameters], weights[network.layout.offsets] = 2.0, 0.0
    run = np.column_stack([np.sin(t), np.exp(-t), t])
    member = TrainedNetwork.trained(network, weights, 1.0, run, np.full(1, 1e-3))
    inputs = Channels.unscaled((), np.empty((1, 0)))
    signals = Signals(inputs, Channels.unscaled(("y",), 2 * run[:, :1]), {})
    return tautnet.RecurrentModel((member,), Timing("rk4", 0.1, continuous=True), signals)


@pytest.mark.filterwarnings("ignore:the simulated output")
def test_a_stated_start_is_kept_unless_the_warm_up_rejects_it():
    model, t = clocked_model(), np.linspace(0, 3, 31)
    for offset, start in ((5e-4, 0.0), (1.0, 0.5)):
        found = model.run(tautnet.Record(t, y=2 * np.sin(t) + offset), 10).named_states["x"][0]
        assert found == pytest.approx(start, abs=1e-5)


@pytest.mark.parametrize("gain", [0.0, 0.3])
def test_equations_keep_the_records_time_and_name_their_states(run, tmp_path, gain):
    model, t = clocked_model(), np.linspace(100, 106, 61)
    covariances = 1e-6 * np.eye(1), np.zeros((3, 3)), np.diag([1.0, 0, 0])
    noise = NoiseModel(gain * np.eye(3, 1), np.empty((0, 1, 1)), *covariances)
    replace(model, _members=(replace(model._members[0], noise_model=noise),)).save(tmp_path / "m")
    write_csv(tmp_path / "log.csv", [("t", t), ("y", 2 * np.sin(t))])
    files = tmp_path / "m", tmp_path / "log.csv", "-o", tmp_path / "out.csv"
    assert run("simulate", *files, "--warmup", 10, "--states").status == 0
    found = pd.read_csv(files[-1])
    assert list(found) == ["t", "y", "x", "y_state"]
    assert_allclose(found.x, np.sin(t), atol=1e-3)
    assert run("forecast", *files, "--horizon", 5).status == 0
    assert_allclose(pd.read_csv(files[-1]).y[5:], 2 * np.sin(t[5:]), atol=1e-3)
    assert run("report", *files, "--force").status == 0
    assert "<td>cos(t)</td>" in files[-1].read_text(encoding="utf-8")

"""``demo``, ``fit``, ``simulate`` and ``score``, as a user runs them."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tautnet
from tautnet.cli.main import main
from tests.random_models import STEP, random_model

COLUMNS = ("--inputs", "force", "--outputs", "position")
SMALL = ("--states", 2, "--hidden", 2, "--max-iter", 3, "--jobs", 1)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    assert main(["demo", "--out", str(folder)]) == 0
    return folder


def test_the_demo_leaves_a_good_model_its_records_and_a_plot(demo, run):
    assert (demo / "plot.png").read_bytes().startswith(b"\x89PNG")
    done = run("score", demo / "model.npz", demo / "test.csv", "--warmup", 50, "--json")
    [output] = json.loads(done.out)["outputs"]
    assert (output["name"], output["unit"], output["samples"]) == ("position", "m", 950)
    assert output["rmse"] < 0.005 < 0.1 < output["linear_rmse"]


def test_simulate_matches_score_and_reads_no_output_after_the_warm_up(demo, run, tmp_path):
    measured = pd.read_csv(demo / "test.csv")
    blind = measured.astype(object)
    blind.iloc[50:, 2] = None
    blind.to_csv(tmp_path / "blind.csv", index=False)
    model, out = demo / "model.npz", tmp_path / "out.csv"
    assert run("simulate", model, tmp_path / "blind.csv", "--warmup", 50, "-o", out).status == 0
    simulated = pd.read_csv(out)
    assert list(simulated) == ["t", "position"]
    assert_allclose(simulated["t"], measured.iloc[:, 0])
    error = np.sqrt(np.mean((simulated["position"] - measured.iloc[:, 2])[50:] ** 2))
    shown = run("score", model, demo / "test.csv", "--warmup", 50, "--horizon", 3).out
    assert "Free run" in shown
    assert "3-step" in shown
    assert f"{error:.4g}" in shown


def test_a_model_without_inputs_runs_for_a_duration_with_its_band(run, tmp_path):
    model, out = tmp_path / "model.npz", tmp_path / "out.csv"
    random_model("autonomous").save(model)
    assert run("simulate", model, "--duration", 1, "--band", "-o", out).status == 0
    written = pd.read_csv(out)
    assert list(written) == ["t", "y1", "y2", "y1_low", "y2_low", "y1_high", "y2_high"]
    assert_allclose(written["t"], np.arange(21) * STEP)
    assert_allclose(written[["y1", "y2"]], tautnet.load(model).simulate(duration=1))


def test_the_summary_has_both_errors_and_why_training_stopped(demo, run, tmp_path):
    files = (demo / "test.csv", demo / "test.csv")
    done = run("fit", *files, *COLUMNS, *SMALL, "-o", tmp_path / "model.npz", "--json")
    summary = json.loads(done.out)
    assert summary["status"] == "iteration_limit"
    assert summary["outputs"][0]["rmse"] < summary["outputs"][0]["linear_rmse"]
    assert [path.name for path in tmp_path.iterdir()] == ["model.npz"]


@pytest.mark.parametrize(
    ("rows", "flags", "cause"),
    [
        (["0,1,2", "1,2,3"], ["--outputs", "speed"], "no column 'speed'"),
        (["0,1,2", "2,2,3", "1,3,4"], ["--outputs", "y"], "time goes back"),
        (["0,1,2", "1,2,3", "2,3,5"], ["--outputs", "y"], "too few rows"),
        (["0,1,2", "1,inf,3"], ["--outputs", "y"], "infinite"),
        (["0,1,2"], ["--outputs", "y", "--model", "ctrnn", "--hidden", 3], "no hidden units"),
        (["0,1,2"], ["--outputs", "y", "--states", "two"], "states"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(rows, flags, cause, run, tmp_path):
    (tmp_path / "log.csv").write_text("\n".join(["t,u,y", *rows]))
    done = run("fit", tmp_path / "log.csv", "--inputs", "u", *flags, "-o", tmp_path / "model.npz")
    assert (done.status, done.out, done.err.count("error:")) == (2, "", 1)
    assert cause in done.err
    assert not (tmp_path / "model.npz").exists()


def test_help_imports_no_numerical_library():
    program = (
        "import sys; from tautnet.cli.main import main; main(['--help']); main(['fit', '--help']);"
        "sys.exit(' '.join({'numpy', 'numba', 'scipy', 'pandas'} & set(sys.modules)) or None)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "simulate" in done.stdout


def test_silverbox_beats_the_survey(data, run, tmp_path):
    folder, model = data / "sysid", tmp_path / "model.npz"
    flags = ("--inputs", "u", "--outputs", "y", "--states", 2, "--hidden", 8, "-o", model)
    assert run("fit", folder / "silverbox_train.csv", *flags).status == 0
    done = run("score", model, folder / "silverbox_test_multisine.csv", "--warmup", 50, "--json")
    assert json.loads(done.out)["outputs"][0]["rmse"] < 0.25e-3


def test_the_search_is_kept_until_the_model_is_saved(demo, run, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("no space left")

    monkeypatch.setattr(tautnet.RecurrentModel, "save", full_disk)
    assert run("fit", demo / "test.csv", *COLUMNS, *SMALL, "-o", tmp_path / "m.npz").status == 2
    assert list((tmp_path / "m.npz.search").iterdir())

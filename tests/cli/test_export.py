import sys

import numpy as np
import pandas as pd
import pytest

import tautnet
from tautnet.data.writing import write_csv
from tests.exported import pulses, run_c_files
from tests.random_models import random_model


@pytest.fixture
def saved(tmp_path):
    random_model("ensemble").save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def test_the_c_matches_simulate(run, saved, tmp_path):
    record = pulses(tautnet.load(saved))
    write_csv(tmp_path / "in.csv", [("t", record.t), *zip(record.inputs, record.u.T, strict=True)])
    run("simulate", saved, tmp_path / "in.csv", "--warmup", 0, "-o", tmp_path / "out.csv")
    assert run("export", saved, "--to", "c", "-o", tmp_path / "model.c").status == 0
    expected = pd.read_csv(tmp_path / "out.csv")[["y1", "y2"]]
    np.testing.assert_allclose(run_c_files(record.u, tmp_path), expected, rtol=0, atol=1e-8)


def test_equations_go_to_a_file(run, saved, tmp_path):
    assert run("export", saved, "--to", "equations", "-o", tmp_path / "model.txt").status == 0
    assert (tmp_path / "model.txt").read_text() == tautnet.to_equations(tautnet.load(saved))


@pytest.mark.parametrize(("form", "name"), [("onnx", "plant.h"), ("c", "plant.c")])
def test_the_model_file_is_never_overwritten(run, saved, form, name):
    model = saved.rename(saved.with_name("plant.h"))
    finished = run("export", model, "--to", form, "-o", model.with_name(name))
    assert (finished.status, "also an input" in finished.err) == (2, True)
    assert tautnet.load(model).outputs == ("y1", "y2")


@pytest.mark.parametrize(
    ("form", "flag", "cause"),
    [
        ("fmu", "--float32", "needs --to c"),
        ("c", "--observer", "no noise model"),
        ("onnx", "--std", "only a table model"),
    ],
)
def test_a_flag_that_cannot_apply_is_refused(run, saved, form, flag, cause):
    finished = run("export", saved, "--to", form, flag, "-o", saved.with_suffix(f".{form}"))
    assert (finished.status, cause in finished.err) == (2, True)
    assert list(saved.parent.iterdir()) == [saved]


def test_a_missing_extra_is_one_line(run, saved, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    finished = run("export", saved, "--to", "onnx", "-o", tmp_path / "model.onnx")
    assert finished.status == 2
    assert finished.err.count("\n") == 1
    assert "[export]" in finished.err

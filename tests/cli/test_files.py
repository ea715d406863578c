"""An output replaces only an earlier one of its kind, and wildcards work without a shell."""

import json
import os
import shutil
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import scipy.io

import tautnet
from tautnet.cli.files import save_model

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format1"
MODEL, RECORD = FIXTURES / "state_space.npz", FIXTURES / "record.csv"
TABLE = FIXTURES / "table.csv"
SIZE = ("--inputs", "force", "--outputs", "position", "--states", 1, "--hidden", 0, "--jobs", 1)
COMMANDS = {
    "model.npz": ("fit", RECORD, *SIZE),
    "simulated.csv": ("simulate", MODEL, RECORD),
    "walk.csv": ("simulate", FIXTURES / "oscillator.npz", "--duration", 3),
    "predicted.csv": ("predict", FIXTURES / "regressor.npz", TABLE, "--std"),
    "classes.csv": ("predict", FIXTURES / "classifier.npz", TABLE),
    "report.html": ("report", FIXTURES / "regressor.npz", TABLE),
    "plant.c": ("export", MODEL, "--to", "c"),
    "plant.fmu": ("export", MODEL, "--to", "fmu"),
    "plant.onnx": ("export", MODEL, "--to", "onnx"),
    "plant.txt": ("export", MODEL, "--to", "equations"),
    "plant.mat": ("export", MODEL, "--to", "mat"),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def users_files():
    np.savez("arrays.npz", header=[1.0])
    scipy.io.savemat("own.mat", {"A": 1.0})
    paths = (RECORD, TABLE, Path("arrays.npz"), Path("own.mat"))
    return [b"/* by hand */\n", b"<!DOCTYPE html>\n", *(path.read_bytes() for path in paths)]


@pytest.mark.parametrize("name", COMMANDS)
def test_only_an_earlier_output_is_replaced(run, name):
    command, out = (*COMMANDS[name], "-o", name), Path(name)
    for content in [*users_files(), *[MODEL.read_bytes()] * (name != "model.npz")]:
        out.write_bytes(content)
        done = run(*command)
        assert (done.status, out.read_bytes()) == (2, content)
        assert f"{name} exists" in done.err
    assert run(*command, "--force").status == 0
    assert out.read_bytes() != content
    assert run(*command).status == 0


@pytest.mark.parametrize(
    "command",
    [
        ("fit", "absent.csv", *SIZE),
        ("train", "absent.csv", "--target", "y"),
        ("oscillator", "absent.csv", "--outputs", "y", "--period", 1),
        ("forecast", MODEL, "absent.csv"),
    ],
    ids=lambda command: command[0],
)
def test_the_refusal_comes_before_the_input_is_read(run, command):
    shutil.copy(RECORD, "log.csv")
    assert "--force" in run(*command, "-o", "log.csv").err


def test_an_empty_file_is_replaced(run):
    Path("out").touch()
    assert run("simulate", MODEL, RECORD, "-o", "out").status == 0


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("t,position\n0,0.125\n1,0.25\n", 2),  # a log of the output alone
        ("t,position,Force [N]\n0,0.1234567890123456,1\n", 2),
        ("valve,position\n1,0.1234567890123456\n3,0.1\n2,0.1\n", 2),
        ("Date,Clock,position\n2024-01-02,10:00:00,0.1234567890123456\n", 0),
        ("t,level,level_low,level_high\n0,0.1234567890123456,0,1\n", 0),
    ],
)
def test_results_are_told_from_logs(run, text, status):
    Path("out.csv").write_text(text)
    assert run("simulate", MODEL, RECORD, "-o", "out.csv").status == status


def test_a_header_that_was_never_named_is_kept(run):
    Path("plant.h").write_text("by hand")
    assert run("export", MODEL, "--to", "c", "-o", "plant.c").status == 2
    with pytest.raises(tautnet.InputError, match=r"plant\.h exists"):
        tautnet.to_c(tautnet.load(MODEL), "plant.c")
    assert (os.listdir(), Path("plant.h").read_text()) == (["plant.h"], "by hand")


@pytest.mark.parametrize("name", ["train.csv", "test.csv", "model.npz", "plot.png"])
def test_the_demo_keeps_a_users_files(run, name):
    shutil.copy(MODEL if name == "model.npz" else RECORD, name)
    assert (run("demo", "--out", ".").status, os.listdir()) == (2, [name])


def test_an_interrupted_model_takes_a_free_name():
    model = tautnet.load(MODEL)
    saved = [save_model(model, Path("m.npz"), interrupted=True).name for _ in range(3)]
    assert saved == ["m.npz", "m.interrupted.npz", "m.interrupted-2.npz"]


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows locks an open file")
def test_an_output_that_is_open_is_refused_first(run):
    shutil.copy(MODEL, "held.npz")
    with open("held.npz", "rb"):
        assert "has it open" in run("fit", "absent.csv", *SIZE, "-o", "held.npz").err


def test_an_output_that_is_opened_meanwhile_is_saved_beside(run, monkeypatch):
    replace = Path.replace

    def locked(source, target):
        is_held = source.suffix == ".part" and Path(target).name == "y.csv"
        return (Mock(side_effect=PermissionError) if is_held else replace)(source, target)

    monkeypatch.setattr(Path, "replace", locked)
    done = run("simulate", MODEL, RECORD, "-o", "y.csv")
    assert (done.status, os.listdir(), "y.new.csv" in done.err) == (2, ["y.new.csv"], True)
    assert len(pd.read_csv("y.new.csv")) == len(pd.read_csv(RECORD))


def test_wildcards(run):
    names = ["run [1].csv", "run [2].csv"]
    for name, rows in zip(names, (slice(100), slice(100, None)), strict=True):
        pd.read_csv(RECORD)[rows].to_csv(name, index=False)
    assert run("fit", "run [?].csv", *SIZE, "-o", "a.npz").status == 0
    assert run("fit", *names, *SIZE, "-o", "b.npz").status == 0
    assert Path("a.npz").read_bytes() == Path("b.npz").read_bytes()
    assert json.loads(run("inspect", "*1*", "--json").out)["rows"] == 100
    assert "matches 2 files" in run("inspect", "run*").err
    assert "no file matches" in run("inspect", "log*").err
    assert "also an input" in run("fit", "run*", *SIZE, "-o", names[0], "--force").err

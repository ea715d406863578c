"""What every command shares: names in any script, and failures as one message."""

import io
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from tautnet.cli.main import main

QUICK = ("--hidden", "2", "--max-iter", "3", "--restarts", "1", "-o", "m.npz")


def write_table(name):
    x = np.linspace(0, 1, 30)
    rows = "".join(f"{a},{a**2}\n" for a in x)
    Path("table.csv").write_text(f"x,{name}\n{rows}", encoding="utf-8")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("command", [["inspect"], ["train", "--target", "Δθ é", *QUICK]])
def test_letters_that_the_code_page_lacks_are_escaped(monkeypatch, command):
    write_table("Δθ é")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    assert main([*command, "table.csv"]) == 0
    assert "\\u0394\\u03b8 é" in sys.stdout.buffer.getvalue().decode("cp1252")


def test_dollars_in_a_name_are_no_mathematics(run):
    write_table(name := "price_$ - cost_$")
    assert run("train", "table.csv", "--target", name, *QUICK).status == 0
    assert run("report", "m.npz", "table.csv", "-o", "report.html").status == 0
    assert f">residual of {name}</text>" in Path("report.html").read_text(encoding="utf-8")


def test_running_out_of_memory_is_one_message(run, monkeypatch):
    write_table("y")
    monkeypatch.setattr(np, "hstack", Mock(side_effect=MemoryError))
    done = run("train", "table.csv", "--target", "y", *QUICK)
    assert (done.status, done.err.startswith("error: out of memory")) == (2, True)


def test_the_second_process_compiles_what_a_fitted_model_runs_on():
    script = """
from tautnet.cli import ahead
from tautnet.networks.maps import differentiate_into
from tautnet.trajectory.stepping import run_scored
from tautnet.trajectory.sweeps.elimination import eliminate
ahead._run_a_model()
kernels = differentiate_into, run_scored, eliminate
before = [one.signatures for one in kernels]
import tautnet
from tautnet.identify.demo_plant import spring_record
model = tautnet.fit(spring_record(200, 0), tautnet.StateSpace(2, 2), max_iter=1, jobs=1).model
model.responses()
model.simulate(spring_record(100, 1), warmup=20)
assert all(before) and before == [one.signatures for one in kernels]
"""
    subprocess.run([sys.executable, "-c", script], check=True)

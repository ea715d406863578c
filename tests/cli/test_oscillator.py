import json

import numpy as np
import pytest


def write(path, header, *columns):
    np.savetxt(path, np.column_stack(columns), delimiter=",", header=header, comments="")
    return path


@pytest.mark.parametrize("repeated", [False, True])
@pytest.mark.parametrize("timed", [False, True])
def test_a_file_becomes_a_rhythm_that_lasts(run, tmp_path, timed, repeated):
    t = np.arange(40 + repeated) * 0.05
    header = ("t" if timed else "row") + ",a [mm],b"
    cycle = write(tmp_path / "c.csv", header, t, 30 * np.sin(np.pi * t), np.cos(np.pi * t))
    model, out = tmp_path / "m.npz", tmp_path / "out.csv"
    done = run("oscillator", cycle, "--outputs", "a,b", "--period", 2, "-o", model, "--json")
    summary = json.loads(done.out)
    assert (done.status, summary["step"], summary["units"]) == (0, 0.05, {"a": "mm"})
    assert ("repeats the first" in done.err) == (repeated and not timed)
    assert run("simulate", model, "--duration", 200, "-o", out).status == 0
    time, a, b = np.loadtxt(out, delimiter=",", skiprows=1)[-40:].T
    assert np.hypot(a / 30 - np.sin(np.pi * time), b - np.cos(np.pi * time)).max() < 0.02


def test_files_at_two_speeds_give_a_model_with_that_input(run, tmp_path):
    t, model = np.arange(200) * 0.05, tmp_path / "m.npz"
    files = [
        write(tmp_path / f"{v}.csv", "t,speed,a", t, v + 0 * t, v * np.sin(2 * np.pi * v * t))
        for v in (0.5, 0.6)
    ]
    options = ("--outputs", "a", "--inputs", "speed", "--tolerance", 0.05)
    done = run("oscillator", *files, *options, "-o", model)
    assert "Period at speed = 0.6: 1.666" in done.out, done.err
    assert run("simulate", model, files[1], "-o", tmp_path / "out.csv").status == 0
    late = np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1)[100:, -1]
    assert late.std() == pytest.approx(0.6 / np.sqrt(2), rel=0.05)
    assert run("report", model, files[0], "-o", tmp_path / "report.html").status == 0


@pytest.mark.parametrize(
    ("options", "status", "said"),
    [
        (("--outputs", "a", "--period", 6.3), 0, "Floquet"),
        (("--outputs", "noise", "--period", 6.3), 1, "no attracting cycle"),
        (("--outputs", "a", "--period", -1), 2, "period"),
        (("--outputs", "nothing", "--period", 6.3), 2, "nothing"),
    ],
)
def test_only_success_writes_a_model(run, tmp_path, options, status, said):
    t, noise = np.arange(63) * 0.1, np.random.default_rng(0).normal(size=63)
    cycle = write(tmp_path / "c.csv", "t,a,noise", t, np.sin(t * 2 * np.pi / 6.3), noise)
    done = run("oscillator", cycle, *options, "-o", tmp_path / "m.npz")
    assert done.status == status
    assert said in (done.err if status else done.out)
    assert (tmp_path / "m.npz").exists() == (status == 0)

import json
import shlex

import numpy as np
import pandas as pd
import pytest

import tautnet
from benchmarks.logs import lagged, mistakes, screened, simulated_log, wander
from tautnet.cli.main import _application
from tautnet.cli.options import split_names
from tautnet.identify.diagnosis import findings
from tautnet.readers.reading import read_records


@pytest.fixture(scope="module")
def log():
    return simulated_log(0, controlled=True, rows=5000)


def roles(frame):
    return {one.name: one.role for one in screened(frame).candidates}


@pytest.mark.parametrize(("seed", "controlled"), [(1, False), (2, False), (3, True), (4, True)])
def test_inputs_shutdowns_and_frozen_rows_are_found(seed, controlled):
    assert not mistakes(simulated_log(seed, controlled, rows=5000))


def test_every_tag_has_its_role(log):
    found = roles(log.frame)
    assert [*found.values()][:8] == ["input"] * 3 + ["copy"] * 3 + ["follows"] * 2
    assert found["DOWNSTREAM"] == found["SPARE"] == "follows"
    assert found["SP"] == "none"


def test_fit_names_the_inputs_that_only_follow(log):
    frame = log.frame[~log.off][-700:]
    record = tautnet.read_record(frame, ["OP", "FLOW", "DOWNSTREAM", "AMBIENT"], "PV")
    [found] = [one for one in findings([record]) if one.kind == "follower"]
    assert "the input 'DOWNSTREAM' only follows 'PV', as" in found.message


def test_a_heater_that_is_switched_off_is_a_step_test_and_no_shutdown():
    rng = np.random.default_rng(0)
    heater = 80.0 * (np.arange(2000) % 500 < 400)
    y = 20 + lagged(heater, 5) / 2 + 0.1 * rng.normal(size=2000)
    found = screened(pd.DataFrame({"heater": heater, "wall": lagged(y, 3), "PV": y}))
    assert not found.unusable
    assert [(one.name, one.role) for one in found.candidates] == [
        ("heater", "input"),
        ("wall", "follows"),
    ]
    assert [(one.first_row, one.last_row) for one in found.step_tests] == [(1, 2000)]


def test_unrelated_tags_and_a_dead_output_give_no_input():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: wander(rng, 1500, 300) for name in ["PV", *"abcdefgh"]})
    assert set(roles(frame.assign(row=frame.index, empty=np.nan)).values()) == {"none"}
    assert [one.why for one in screened(frame.assign(PV=3.0)).unusable] == ["dead"]


def test_the_suggested_command_reads_the_sound_rows_whatever_the_names(log, run, tmp_path):
    names = {"OP": "-valve, `$(a)`", "FLOW": 'it\'s "b"', "AMBIENT": "c) ; d"}
    frame = log.frame[["Time", "PV", *names]].assign(**{"on`?": np.where(log.off, "'x", 'y"')})
    frame.loc[2800:2900, "AMBIENT"] = frame.AMBIENT[2799]
    frame.rename(columns=names).to_csv(path := tmp_path / "a log.csv", index=False)
    flags = "--outputs", "PV", "--where", "Time > '2026-01-05 00:09' or PV < 0", "--missing=-1"
    found = json.loads(run("inspect", path, *flags, "--json").out)
    assert run("inspect", path, *flags).out.splitlines()[-1] == found["command"]
    assert {"first_row": 2801, "last_row": 2901, "column": "c) ; d", "why": "frozen"} in found[
        "unusable"
    ]
    given = _application().parse_args(shlex.split(found["command"])[1:])[1].arguments
    inputs = split_names(given["inputs"])
    assert sorted(inputs) == sorted(names.values())
    [record] = read_records(*given["files"], inputs, ["PV"], given["reading"])
    left_out = {*range(10), *np.flatnonzero(log.off), *range(2800, 2901)}
    assert set(record._rows) == set(range(5000)) - left_out


def test_a_long_file_is_screened_by_its_series(log):
    frame = log.frame[["Time", "PV", "OP", "FLOW", "X1"]][:2000]
    assert roles(frame.melt("Time", var_name="tag")) == roles(frame)


def test_a_sensor_downstream_is_no_input_for_a_laboratorys_samples():
    frame = simulated_log(5, controlled=False, rows=5000).frame[["PV", "OP", "FLOW", "DOWNSTREAM"]]
    found = roles(frame.assign(PV=frame.PV.where(frame.index % 20 == 0)))
    assert found == {"OP": "input", "FLOW": "input", "DOWNSTREAM": "follows"}

import json

import numpy as np
import pandas as pd
import pytest

from tautnet import Record
from tests.exported import pulses
from tests.random_models import random_model


@pytest.fixture
def files(tmp_path):
    """Two models, and a log of the first's plant, which is started three times."""
    true, other = random_model("linear"), random_model("euler")
    true.save(tmp_path / "true.npz")
    other.save(tmp_path / "other.npz")
    record = pulses(true, 150)
    y = np.vstack([true.simulate(Record(record.t, record.u[::way]))[50:] for way in (1, -1, 1)])
    u = np.vstack([record.u[::way][50:] for way in (1, -1, 1)])
    log = pd.DataFrame(np.c_[u, y], columns=[*true.inputs, *true.outputs])
    log.assign(t=log.index * true.step, on=log.index % 100 < 90).to_csv(tmp_path / "log.csv")
    return [tmp_path / name for name in ("true.npz", "other.npz", "log.csv")]


def test_models_are_compared_on_the_same_rows(run, files):
    flags = "--where", "on", "--horizon", 2
    both = json.loads(run("score", *files, *flags, "--json").out)["models"]
    for path, found in zip(files, both, strict=False):
        alone = json.loads(run("score", path, files[2], *flags, "--json").out)
        assert found == {"model": str(path), "outputs": alone["outputs"]}
    lines = run("score", *files, "--where", "on").out.splitlines()
    assert [line.split()[0] for line in lines[2:]] == ["y1", "y1", "y2", "y2"]
    assert "true.npz" in lines[2]
    assert run("score", files[0]).status == 2


def test_each_stretch_has_a_warm_up_of_its_own(run, files, tmp_path):
    given = files[0], files[2], "--where", "on"
    whole = json.loads(run("score", files[0], files[2], "--json").out)["outputs"][0]
    parted = json.loads(run("score", *given, "--json").out)["outputs"][0]
    assert parted["samples"] == 3 * (90 - 18)
    assert parted["nrmse"] < 1e-4 < 0.01 < whole["nrmse"]
    assert run("simulate", *given, "-o", tmp_path / "y.csv").status == 0
    written, log = pd.read_csv(tmp_path / "y.csv"), pd.read_csv(files[2]).query("on")
    np.testing.assert_allclose(written[["t", "y1"]], log[["t", "y1"]], atol=1e-4)

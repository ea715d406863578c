"""The commands for tables: train, predict and score."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tautnet

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format1"
QUICK = ("--hidden", 4, "--restarts", 2)


@pytest.fixture(autouse=True)
def frame(tmp_path, monkeypatch):
    """A table with a unit, text, gaps, and columns that are no inputs, saved as table.csv."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    depth, metal = rng.uniform(-1, 1, 150), rng.choice(["brass", "steel", "tin"], 150)
    wear = depth**2 + (metal == "steel") + 0.05 * rng.normal(size=150)
    frame = pd.DataFrame({"depth [mm]": depth, "metal": metal, "rig": 4, "wear": wear})
    frame["serial"] = [f"part {k}" for k in range(150)]
    frame["grade"] = np.where(wear > 0.9, "worn", "good")
    frame.loc[3, "rig"] = frame.loc[5, "wear"] = np.nan
    frame.loc[np.abs(depth - depth.mean()).argmin(), "depth [mm]"] = np.nan
    frame.to_csv("table.csv", index=False)
    return frame


@pytest.fixture
def train(run):
    return lambda target, *more: run("train", "table.csv", "--target", target, "-o", "m.npz", *more)


def test_regression_from_training_to_scores(run, train, frame):
    done = train("wear", "--ignore", "grade", "--json", *QUICK)
    summary = json.loads(done.out)
    assert (summary["inputs"], summary["rows"]) == (["depth", "metal"], 149)
    assert summary["held_out"]["rows"] == 30
    assert 0.03 < summary["held_out"]["outputs"][0]["rmse"] < 0.1
    for told in ("'rig': constant", "'serial': too many", "1 of 150 rows", "training mean"):
        assert told in done.err

    frame[["metal", "depth [mm]"]].to_csv("new.csv", index=False)
    assert run("predict", "m.npz", "new.csv", "-o", "out.csv", "--std").status == 0
    out = pd.read_csv("out.csv")
    assert (list(out), len(out), out.isna().any(axis=None)) == (["wear", "wear_std"], 150, False)
    scores = json.loads(run("score", "m.npz", "table.csv", "--json").out)["outputs"][0]
    errors = (out.wear - frame.wear).abs()
    assert scores["rmse"] == pytest.approx(np.sqrt((errors**2).mean()))
    assert scores["coverage"] == pytest.approx((errors <= 1.96 * out.wear_std).sum() / 149)


def test_classification_from_training_to_scores(run, train, frame):
    assert "Held-out error, on 30 rows" in train("grade", "--inputs", "depth,metal", *QUICK).out
    run("predict", "m.npz", "table.csv", "-o", "out.csv", "--probabilities")
    out = pd.read_csv("out.csv")
    assert list(out) == ["grade", "p_good", "p_worn"]
    np.testing.assert_allclose(out.p_good + out.p_worn, 1)
    frame.loc[:9, "grade"] = "broken"
    frame.to_csv("new.csv", index=False)
    done = run("score", "m.npz", "new.csv", "--json")
    accuracy = json.loads(done.out)["outputs"][0]["accuracy"]
    assert 0.88 < accuracy == pytest.approx((out.grade == frame.grade).mean())
    assert "'broken', unseen in training and counted as wrong" in done.err


def test_the_held_out_error_shows_overfitting_even_with_repeated_rows(train):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 4)), columns=list("abcy"))
    pd.concat([noise] * 3).to_csv("table.csv", index=False)
    summary = json.loads(train("y", "--decay", 0, "--json").out)
    assert summary["held_out"]["outputs"][0]["rmse"] > 0.8
    np.testing.assert_allclose(tautnet.load("m.npz").predict(noise), noise.y, atol=1e-3)


def test_the_command_and_the_estimator_give_one_model(train, frame):
    numbers = frame[["depth [mm]", "wear"]].dropna()
    numbers.to_csv("table.csv", index=False)
    assert "Held-out" not in train("wear", "--holdout", 0, "--seed", 5, *QUICK).out
    estimator = tautnet.MLPRegressor(4, restarts=2, random_state=5)
    estimator.fit(numbers[["depth [mm]"]], numbers.wear)
    np.testing.assert_array_equal(tautnet.load("m.npz")._weights, estimator.model_._weights)


@pytest.mark.parametrize(
    ("values", "flags", "classes"),
    [(2, [], ("0", "1")), (3, [], ()), (3, ["--task", "classification"], ("0", "1", "2"))],
)
def test_whole_numbers_as_a_target(train, values, flags, classes):
    x = np.linspace(0, 0.999, 60)
    pd.DataFrame({"x": x, "y": np.floor(values * x)}).to_csv("table.csv", index=False)
    done = train("y", *flags, *QUICK)
    assert tautnet.load("m.npz").classes == classes
    assert ("--task classification" in done.err) == (not classes)


def test_an_unseen_category_is_taken_as_missing(run, train):
    train("wear", "--inputs", "depth,metal", *QUICK)
    Path("new.csv").write_text("depth,metal\n0.5,gold\n0.5,\n0.5,steel\n")
    assert "'gold', unseen" in run("predict", "m.npz", "new.csv", "-o", "out.csv").err
    gold, missing, steel = pd.read_csv("out.csv").wear
    assert gold == pytest.approx(missing)
    assert steel == pytest.approx(1.25, abs=0.05)


def test_categories_that_are_spelt_alike(run, train, frame):
    frame.loc[0, "metal"] = "Tin"
    frame.to_csv("table.csv", index=False)
    assert "'Tin', 'tin' are spelt alike" in train("wear", "--inputs", "depth,metal", *QUICK).err
    Path("new.csv").write_text("depth,metal\n0.5,STEEL\n0.5,steel\n0.5,TIN\n")
    assert "holds 'TIN', unseen" in run("predict", "m.npz", "new.csv", "-o", "out.csv").err
    upper, lower, _ = pd.read_csv("out.csv").wear
    assert upper == pytest.approx(lower)


def test_a_target_that_is_partly_numbers_is_refused_by_one_that_is_not(run, tmp_path):
    rows = [f"{k},{k / 10}{'-' * (k % 4 > 0)}" for k in range(40)]
    (tmp_path / "t.csv").write_text("\n".join(["x,y", *rows]))
    done = run("train", tmp_path / "t.csv", "--target", "y", "-o", tmp_path / "m.npz")
    assert "'0.1-'" in done.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["waer"], "Nearest: 'wear'"),
        (["wear", "--hidden", "4,x"], "--hidden"),
        (["wear", "--solver", "adam"], "hartley"),
        (["wear", "--hidden", "300,300", "--solver", "lm"], "Use the solver hartley"),
        (["wear", "--inputs", "wear"], "both an input and a target"),
        (["wear", "--inputs", "rig"], "no column is left"),
        (["wear,grade"], "only target"),
        (["grade", "--task", "regression"], "not a number"),
        (["rig", "--task", "classification"], "has 1"),
        (["serial"], "new in most rows, such as 'part 0'"),
        (["wear", "--holdout", 1], "holdout"),
    ],
)
def test_bad_training_input_gives_one_message_and_no_file(train, arguments, cause):
    done = train(*arguments)
    assert (done.status, done.out, Path("m.npz").exists()) == (2, "", False)
    assert cause in done.err.splitlines()[-1]


@pytest.mark.parametrize(
    ("model", "text", "flags", "cause"),
    [
        ("regressor", "a,metal\n1,steel\n", [], "no column 'b'"),
        ("regressor", "a,b [m],metal\n1,1,steel\n", [], "trained on mm"),
        ("regressor", "a,b,metal\n1,1,steel\n", ["--probabilities"], "--std"),
        ("classifier", "a,b,metal\n1,1,steel\n", ["--std"], "--probabilities"),
        ("state_space", "t,u\n0,1\n", [], "tautnet simulate"),
    ],
)
def test_bad_prediction_input_gives_one_message_and_no_file(run, model, text, flags, cause):
    Path("new.csv").write_text(text)
    done = run("predict", FIXTURES / f"{model}.npz", "new.csv", "-o", "out.csv", *flags)
    assert (done.status, Path("out.csv").exists()) == (2, False)
    assert cause in done.err


def test_spikes_are_named_by_their_rows_in_the_file(train, frame):
    frame.loc[[20, 90], "wear"] = [-999, 9]
    frame.to_csv("table.csv", index=False)
    done = train("wear", "--inputs", "depth,metal", "--json", *QUICK)
    summary = json.loads(done.out)
    assert (summary["spikes"], summary["rows"]) == ([21, 91], 147)
    assert summary["held_out"]["outputs"][0]["rmse"] < 0.1
    assert "data row(s) 21, 91. If they are real, give --keep-spikes" in done.err
    kept = train("wear", "--inputs", "depth,metal", "--json", "--keep-spikes", *QUICK)
    assert json.loads(kept.out)["rows"] == 149


def test_a_column_that_varies_only_by_rounding_is_left_out(train, frame):
    frame.assign(rig=np.resize([2.1, float(np.float32(2.1))], 150)).to_csv("table.csv", index=False)
    assert "'rig': constant" in train("wear", "--inputs", "depth,rig", *QUICK).err


@pytest.mark.filterwarnings("ignore:1 of 150 rows lack")
def test_the_model_remembers_its_reading_flags_and_a_later_flag_overrides(run, train, frame):
    def version():
        with np.load("m.npz") as file:
            return json.loads(file["header"].item())["version"]

    frame.to_csv("plain.csv", index=False)
    train("wear", "--inputs", "depth,metal", *QUICK)
    assert version() == 1
    expected = tautnet.load("m.npz").predict("plain.csv")
    scores = run("score", "m.npz", "plain.csv").out
    frame.to_csv("table.csv", index=False, na_rep="-77")
    train("wear", "--inputs", "depth,metal", "--missing", -77, *QUICK)
    assert version() == 2
    np.testing.assert_array_equal(tautnet.load("m.npz").predict("table.csv"), expected)
    assert run("score", "m.npz", "table.csv").out == scores
    assert "lack a value" in run("predict", "m.npz", "table.csv", "-o", "out.csv").err
    np.testing.assert_allclose(pd.read_csv("out.csv").wear, expected, rtol=1e-12)
    assert "such as -77" in run("predict", "m.npz", "table.csv", "-o", "o.csv", "--missing", 5).err


def test_training_does_not_import_scikit_learn():
    code = (
        "import sys; from tautnet.cli.main import main; "
        "assert main('train table.csv --target wear --max-iter 2 -o m.npz'.split()) == 0; "
        "assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_penguins(run, data):
    file = data / "tables" / "penguins.csv"
    done = run("train", file, "--target", "species", "-o", "m.npz", "--restarts", 2, "--json")
    assert json.loads(done.out)["held_out"]["outputs"][0]["accuracy"] > 0.95
    run("predict", "m.npz", file, "-o", "out.csv")
    assert pd.read_csv("out.csv").species.notna().sum() == 344


def test_the_error_on_new_groups_is_printed_and_their_column_is_no_input(run):
    rng = np.random.default_rng(0)
    batch = np.arange(200) // 10
    x = rng.uniform(-1, 1, (20, 2))[batch] + 0.1 * rng.normal(size=(200, 2))
    y = x[:, 0] + 0.5 * rng.normal(size=20)[batch]
    table = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "lot": [f"L{k}" for k in batch], "y": y})
    table.to_csv("lots.csv", index=False)
    command = ("train", "lots.csv", "--target", "y", "-o", "m.npz", *QUICK, "--groups")
    summary = json.loads(run(*command, "lot", "--json").out)
    assert (summary["inputs"], summary["held_out"]["rows"]) == (["a", "b"], 200)
    assert summary["held_out"]["outputs"][0]["rmse"] == pytest.approx(0.5, rel=0.3)
    for column, cause in [("y", "no input or target"), ("batch", "batch")]:
        done = run(*command, column)
        assert (done.status, cause in done.err) == (2, True)

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import tautnet
from tautnet import Record, TautnetWarning
from tautnet.logs.treatments import KINDS, as_in_training, treated

LINEAR = tautnet.StateSpace(1, 0)
ROWS = np.arange(1000)


def steps(seed=0, hold=10):
    return np.repeat(np.random.default_rng(seed).uniform(-1, 1, 1000), hold)[:1000]


def lag(u, pole=0.8, noise=0.01):
    y = lfilter([0, 1 - pole], [1, -pole], u)
    return y + noise * np.random.default_rng(1).normal(size=len(u))


def wrapped(angle):
    return (angle + 180) % 360 - 180


def treat(*records):
    with warnings.catch_warnings(action="ignore", category=TautnetWarning):
        return treated(records, (), KINDS)


@pytest.mark.parametrize("quantum", [1e-6, 0.05])
@pytest.mark.parametrize("last", [500, 1000])
def test_a_frozen_output_loses_just_its_frozen_rows(quantum, last):
    y = np.round((5 + lag(steps())) / quantum) * quantum
    y[300:last] = y[299]
    [record], [found] = treat(Record(u=steps(), y=y))
    lost = np.flatnonzero(np.isnan(record.y))
    assert found.kind == "frozen sensor"
    assert set(range(300, last)) <= set(lost) <= set(range(296, last + 4))


def test_a_dead_output_is_missing_but_one_that_is_switched_off_is_true():
    off = (ROWS >= 300) & (ROWS < 400)
    y = (5 + lag(steps())) * ~off
    assert_array_equal(np.isnan(treat(Record(u=steps(), y=y))[0][0].y[:, 0]), off)
    assert not treat(Record(u=(5 + steps()) * ~off, y=y))[1]


def test_a_frozen_input_is_a_gap_but_a_valve_in_manual_is_not():
    u = lag(steps(hold=100), 0.95)
    frozen, manual = u.copy(), np.r_[u[:300], np.full(150, u[299]), u[300:850]]
    frozen[300:450] = u[299]
    assert_array_equal(np.flatnonzero(treat(Record(u=frozen, y=lag(u)))[0][0]._lost), ROWS[300:450])
    assert not treat(Record(u=manual, y=lag(manual)))[1]


@pytest.mark.parametrize("hold", [10, 200])
@pytest.mark.parametrize("pole", [0, 0.5, 0.99])
@pytest.mark.parametrize(("noise", "quantum"), [(0, 1e-9), (0, 0.02), (0.01, 1e-4), (0.01, 0.1)])
def test_sensors_that_saturate_round_or_rest_keep_every_sample(hold, pole, noise, quantum):
    y = lag(u := steps(hold=hold), pole, noise)
    deadband = np.sign(y) * np.maximum(np.abs(y) - 0.1, 0)
    for true in (y, np.clip(y, *np.quantile(y, [0.1, 0.7])), deadband):
        assert not treat(Record(u=u, y=np.round(true / quantum) * quantum))[1]


@pytest.mark.parametrize(("hold", "every"), [(10, 8), (10, 10), (5, 20), (1, 5)])
def test_a_slow_sensor_keeps_its_readings_whatever_the_inputs_beat(hold, every):
    y = lag(u := steps(hold=hold), 0.95)
    [record], _ = treat(Record(u=u, y=y[ROWS // every * every]))
    assert_array_equal(record.y[:, 0], np.where(ROWS % every, np.nan, y))


@pytest.mark.parametrize("marker", [-999, -99.9, 9999, -32768, np.float32(-999.9), 9.9e37])
@pytest.mark.parametrize("u", [steps(), np.sign(steps())], ids=["levels", "binary"])
def test_a_marker_in_an_input_holds_the_last_value(u, marker):
    marked = np.where(np.isin(ROWS, [15, 16, 503]), marker, u)
    [record], [found] = treat(Record(u=marked, y=lag(u)))
    assert_array_equal(record.u[:, 0], u)
    assert as_in_training(Record(u=[0.5, marker]), [found]).u[1] == 0.5


def test_round_values_that_may_be_true_are_no_markers():
    u = 30 + 10 * steps()
    for true in (
        np.where(u > 39, 100, u),
        np.where(u > 39, 99, u),
        999.0 * (u > 30),
        u * 999 / u.max(),
    ):
        assert not treat(Record(u=true, y=lag(true)))[1]


def test_records_share_the_turn_of_an_angle():
    angles = [180 + 60 * lag(steps()) + shift for shift in (-20, 20)]
    records, _ = treat(*(Record(u=steps(), y=wrapped(angle)) for angle in angles))
    assert_allclose([record.y[:, 0] for record in records], angles)


def test_an_input_that_turns_round_is_unwrapped_only_if_an_output_turns_with_it():
    angle = np.cumsum(5 + 10 * steps())
    assert not treat(Record(u=wrapped(angle), y=lag(np.sin(np.radians(angle)))))[1]
    [record], _ = treat(Record(u=wrapped(angle), y=wrapped(lag(angle))))
    assert_allclose(np.c_[record.u, record.y], np.c_[angle, lag(angle)])


def test_a_command_that_swings_between_its_limits_is_no_angle():
    for seed in range(10):
        error = np.sign(steps(seed, 30))
        u = np.rint(np.clip(128 + 100 * error + 40 * lag(0 * error, noise=1), 0, 255))
        assert not treat(Record(u=u, y=lag(u)))[1]


def weekdays(plant_runs_on, load=None):
    days = pd.date_range("2026-01-05", periods=420)
    u, working = steps(hold=1)[:420], days.day_of_week < 5
    acting = np.where(working, u, load or pd.Series(u).where(working).ffill())
    y = lag(acting)[working] if plant_runs_on else lag(u[working])
    return Record(days[working], u[working], y)


def test_a_plant_that_stands_still_on_days_off_is_told_from_one_that_runs_on():
    [record], [found] = treat(weekdays(False))
    assert_array_equal(np.diff(record.t), 86400)
    assert_array_equal(np.diff(as_in_training(weekdays(False)[3:9], [found]).t), 86400)
    frame = pd.DataFrame({"u": record.u[:, 0], "y": record.y[:, 0]}, record._dates)
    [picked] = treat(tautnet.read_record(frame, "u", "y", where="index.dt.month != 6"))[1]
    assert picked.sizes == found.sizes
    with warnings.catch_warnings(action="error"):
        assert not treated([weekdays(True)], (), KINDS)[1]
    with pytest.warns(TautnetWarning, match="59 regular gaps"):
        assert not treated([weekdays(True, load=-2)], (), KINDS)[1]


def test_fit_says_what_it_treats_and_a_later_file_gets_the_same(run, tmp_path):
    def write(name, u, first=0):
        angle = 170 + 60 * lag(u)
        logged = {"u": np.where(ROWS == 45, -999, u), "yaw": wrapped(angle)[ROWS // 4 * 4]}
        pd.DataFrame({"t": ROWS, **logged})[first:].to_csv(tmp_path / name, index=False)
        return angle[first:]

    write("train.csv", steps())
    later = write("later.csv", steps(2), first=int(np.argmax(lag(steps(2))[::4] > 0.3)) * 4)
    given = "--inputs", "u", "--outputs", "yaw", "--states", 1, "--hidden", 0, "--jobs", 1
    done = run("fit", tmp_path / "train.csv", *given, "-o", tmp_path / "m.npz")
    assert all(words in done.out for words in ("-999 as a marker", "wraps", "slow sensor"))
    assert "--missing" not in done.err
    assert (
        run("simulate", tmp_path / "m.npz", tmp_path / "later.csv", "-o", tmp_path / "y.csv").status
        == 0
    )
    assert_allclose(pd.read_csv(tmp_path / "y.csv").yaw, later, atol=3)
    model, frame = tautnet.load(tmp_path / "m.npz"), pd.read_csv(tmp_path / "later.csv")
    assert pickle.loads(pickle.dumps(model)).score(frame).rmse < 0.8


def test_a_later_freeze_is_not_scored_unless_the_model_takes_records_as_logged():
    y = lag(steps())
    frozen = Record(u=steps(), y=np.where((ROWS >= 300) & (ROWS < 500), y[299], y))
    model = tautnet.fit(frozen[:290], LINEAR, jobs=1).model
    with pytest.warns(TautnetWarning, match="frozen in 200 rows, first in row 301"):
        assert model.score(frozen).rmse < 0.012
    raw = tautnet.fit(frozen, LINEAR, jobs=1, as_logged=True)
    assert raw.rmse > 0.1
    assert pickle.loads(pickle.dumps(raw.model)).score(frozen).samples == (950,)


def test_real_plants_keep_every_sample(data):
    for plant in pd.read_csv(data / "plants" / "index.csv").itertuples():
        table = pd.read_csv(data / "plants" / f"{plant.name}_train.csv")
        table = table.rename(columns=lambda name: name.split(" [")[0])
        assert not treat(Record(u=table[plant.inputs.split()], y=table[plant.outputs.split()]))[1]

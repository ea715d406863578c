import numpy as np
import pandas as pd
import pytest
from matplotlib import dates, pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import tautnet
from tautnet import InputError, Record

LINEAR = {"network": tautnet.StateSpace(1, 0), "jobs": 1}
COLUMNS = {"inputs": ["heat"], "outputs": ["room"]}


def log(start=20.0, rows=300, seed=0):
    rng = np.random.default_rng(seed)
    heat = np.repeat(rng.uniform(0, 2, rows // 20), 20)
    room = 20 + lfilter([0, 0.2], [1, -0.97], heat) + (start - 20) * 0.97 ** np.arange(rows)
    index = pd.date_range("2026-03-29", periods=rows, freq="min", tz="Europe/Berlin")
    noise = 0.01 * rng.normal(size=rows)
    return pd.DataFrame({"mode": "auto", "room": room + noise, "heat": heat}, index)


@pytest.fixture(scope="module")
def model():
    return tautnet.fit(log(), **COLUMNS, **LINEAR).model


def test_results_have_the_frames_index(model):
    frame = log(26, seed=1)
    record = Record(u=frame[["heat"]], y=frame[["room"]])
    assert model.step == 60
    made = model.simulate(frame), *model.band(frame), *model.forecast(frame, 3)
    plain = model.simulate(record), *model.band(record), *model.forecast(record, 3)
    for found, expected in zip(made, plain, strict=True):
        pd.testing.assert_frame_equal(found, pd.DataFrame(expected, frame.index, ["room"]))
    assert model.score(frame).rmse == model.score(record).rmse < 0.02


@pytest.mark.filterwarnings("ignore:.*same time")
@pytest.mark.parametrize(
    "rows", [np.arange(300)[::-1], np.sort(np.r_[0:300, 0, 7, 299]), np.r_[299, 299:-1:-1, 0]]
)
def test_each_row_gets_its_own_result_in_any_order(model, rows):
    frame = log(26, seed=1)
    pd.testing.assert_frame_equal(
        model.simulate(frame.iloc[rows]), model.simulate(frame).iloc[rows], check_freq=False
    )


def test_time_may_be_a_column_or_absent_and_the_frame_long(model):
    frame = log(26, seed=1)
    expected = model.simulate(frame).to_numpy()
    stamped = frame.rename_axis("stamp").reset_index()
    long = stamped.melt("stamp", ["heat", "room"], var_name="tag")
    for other in (stamped, frame.reset_index(drop=True), long):
        assert_allclose(model.simulate(other), expected)
    assert model.simulate(long).index[0] == pd.Timestamp("2026-03-29")


def test_simulate_starts_from_the_first_outputs(model, run, tmp_path):
    frame = log(26, seed=1)
    assert_allclose(model.simulate(frame).room, frame.room, atol=0.05)
    stored = model.simulate(frame, warmup=0)
    assert stored.room.iloc[0] == pytest.approx(20, abs=0.05)
    assert_array_equal(model.simulate(frame[["heat"]]), stored)
    model.save(tmp_path / "m.npz")
    for given, flags, first in [
        (frame, (), 26),
        (frame, ("--warmup", 0), 20),
        (frame.heat, (), 20),
    ]:
        given.to_csv(tmp_path / "log.csv")
        files = tmp_path / "m.npz", tmp_path / "log.csv", "-o", tmp_path / "y.csv"
        assert run("simulate", *files, *flags).status == 0
        assert pd.read_csv(tmp_path / "y.csv").room[0] == pytest.approx(first, abs=0.05)


def test_charts_and_the_page_show_the_dates(model, tmp_path):
    (axes,) = tautnet.plot(model, log())
    assert axes.lines[0].get_xdata()[0] == dates.date2num(np.datetime64("2026-03-29"))
    pyplot.close("all")
    tautnet.write_report(model, log(), tmp_path / "page.html")
    assert "2026-Mar-29" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_an_update_takes_frames_by_the_models_names(model):
    fit = tautnet.fit([log(seed=2), log(24, seed=3)], start=model, validation=log(seed=4), jobs=1)
    assert fit.model.score(log(seed=5)).rmse < 0.02


def test_columns_must_be_named_for_a_frame_and_only_for_one():
    with pytest.raises(InputError, match="name the data frame's columns"):
        tautnet.fit(log(), **LINEAR)
    with pytest.raises(InputError, match="Nearest: 'room'"):
        tautnet.fit(log(), outputs="rooms")
    with pytest.raises(InputError, match="a record names its own"):
        tautnet.fit(Record(y=log().room), **COLUMNS)

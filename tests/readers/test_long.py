"""Long tables, signals on different clocks, and several runs in one file."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tautnet import InputError, TautnetWarning, read_record
from tautnet.readers.options import AS_FOUND, ReadOptions
from tautnet.readers.reading import read_records, read_run
from tautnet.readers.summary import summarize

NAN = np.nan
T = np.arange(12) * 30
U, Y = np.random.default_rng(1).normal(size=(2, 12)).round(2)


def long(**series):
    """A frame with a row for each sample of each (seconds, values), one series after another."""
    start = pd.Timestamp("2023-06-21 10:00", tz="UTC")
    parts = [
        pd.DataFrame({"series": name, "time": start + pd.to_timedelta(t, "s"), "value": values})
        for name, (t, values) in series.items()
    ]
    return pd.concat(parts, ignore_index=True)


BOTH = long(fan=(T, U), air=(T, Y))
INFLUX = "#group,false,false,true,false,false,true,true\n#default,_result,,,,,,\n"
INFLUX += ",result,table,_start,_time,_value,_field,_measurement\n"
FORMS = {
    "by series": BOTH.to_csv(index=False),
    "by time": BOTH.sort_values("time").to_csv(index=False, sep=";", decimal=","),
    "newest first": BOTH[::-1].to_csv(index=False),
    "in no order": BOTH.sample(frac=1, random_state=0).to_csv(),
    "other headings": BOTH.set_axis(["Messstelle", "Zeitpunkt", "Messwert"], axis=1).to_csv(),
    "no headings": BOTH.to_csv(index=False, header=False),
    "with a quality": BOTH.assign(quality=["Good", "Good", "Fair"] * 8).to_csv(index=False),
    "annotated tables": "\n".join(
        INFLUX
        + "".join(
            f",,{k},2023-06-21T00:00:00Z,{r.time},{r.value},{name},rig\n" for r in part.itertuples()
        )
        for k, (name, part) in enumerate(BOTH.groupby("series", sort=False))
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_series_become_columns(saved, form):
    warnings.filterwarnings("ignore", ".*text among the samples")
    record = read_record(saved(FORMS[form]), "fan", "air")
    assert_array_equal([record.t, record.u[:, 0], record.y[:, 0]], [T, U, Y])
    summary = summarize(saved(FORMS[form]), AS_FOUND)
    assert {column["name"] for column in summary["columns"]} == {"fan", "air"}
    assert (summary["rows"], summary["time"]["step"]) == (12, 30)


def test_the_column_of_values_is_not_a_signal(saved):
    with pytest.raises(InputError, match=r"long format.*'fan', 'air'") as refusal:
        read_record(saved(FORMS["by series"]), outputs="value")
    assert "sort" not in str(refusal.value).lower()
    in_turn = long(fan=(T, U), air=(T + 4, Y)).sort_values("time")
    with pytest.warns(TautnetWarning, match="'value' mixes several series"):
        read_record(in_turn, outputs="value")
    with pytest.warns(TautnetWarning, match="'air', 'Air' are read as different series"):
        read_record(long(air=(T, Y), Air=(T, U)), outputs="air")
    with pytest.raises(InputError, match=r"no series 'aire'\. Nearest: 'air'"):
        read_record(BOTH, outputs="aire")


def test_a_column_of_labels_does_not_make_a_table_long():
    wide = pd.DataFrame({"t": T, "mode": ["heat", "cool"] * 6, "y": Y})
    assert len(read_record(wide, outputs="y")) == 12
    assert [column["name"] for column in summarize(wide, AS_FOUND)["columns"]] == list(wide)


def test_units_tags_and_several_values():
    assert read_record(BOTH.assign(unit=["%"] * 12 + ["K"] * 12), "fan", "air").units["air"] == "K"
    rooms = pd.concat([BOTH.assign(room="hall"), BOTH.assign(room="shed", value=-BOTH.value)])
    assert_array_equal(read_record(rooms, outputs="air.shed").y[:, 0], -Y)
    with pytest.raises(InputError, match=r"several.*'air\.hall', 'air\.shed'"):
        read_record(rooms, outputs="air")
    nodes = BOTH.rename(columns={"value": "low"}).assign(high=BOTH.value * 2).sort_values("time")
    assert_array_equal(read_record(nodes, "fan.low", "air.high").y[:, 0], 2 * Y)


def test_switches_and_absent_devices(saved):
    frame = long(pump=(T[::4], ["on", "off", "on"]), air=(T, ["unavailable", *Y[1:]]))
    text = frame[["series", "value", "time"]].to_csv(index=False)
    with pytest.warns(TautnetWarning, match="different clocks"):
        record = read_record(saved(text), "pump", "air")
    assert_array_equal([record.u[:, 0], record.y[:, 0]], [np.repeat([1, 0, 1], 4), [NAN, *Y[1:]]])


@given(st.integers(1, 4), st.integers(1, 4), st.integers(-14, 14), st.integers(0, 14))
def test_clocks_are_aligned(every_u, every_y, lag, jitter):
    """One series is on the fastest clock, and the other is slower, late or early."""
    every_u, every_y = (1, every_y) if every_u <= every_y else (every_u, 1)
    shift = np.resize([lag, jitter], 12)
    t_u, t_y = (T, T + shift) if every_u == 1 else (T + shift, T)
    frame = long(u=(t_u[::every_u], U[::every_u]), y=(t_y[::every_y], Y[::every_y]))
    with warnings.catch_warnings(action="ignore"):
        record = read_record(frame, "u", "y")
    assert_allclose(np.diff(record.t), 30)
    assert_array_equal(record.u[:, 0], np.repeat(U[::every_u], every_u))
    assert_array_equal(record.y[:, 0], np.where(np.arange(12) % every_y, NAN, Y))


@pytest.mark.parametrize(("lag", "drift"), [(0.5, 0), (-0.5, 0), (0.3, 0.001)])
def test_jittery_clocks_half_a_step_apart_lose_no_sample(lag, drift):
    k, jitter = np.arange(400), np.random.default_rng(0).normal(0, 0.03, (2, 400))
    frame = long(u=(k + jitter[0], k / 7), y=(k * (1 + drift) + lag + jitter[1], k / 9))
    with pytest.warns(TautnetWarning) as told:
        record = read_record(frame, "u", "y")
    assert "give way" not in str(told[0].message)
    assert_allclose(np.diff(record.t), 1, atol=0.2)
    measured = ~np.isnan(record.y[:, 0])
    assert_array_equal(record.y[measured, 0], k / 9)
    assert_allclose(record.u[measured, 0], k / 7, atol=1.01 / 7)


def test_a_gap_in_the_fastest_clock_is_filled_on_its_beat():
    frame = long(u=(np.delete(T, 5), np.delete(U, 5)), y=(T[3:8] + 4, Y[3:8]))
    with pytest.warns(TautnetWarning, match="12 common rows. Times move by up to 4 s"):
        record = read_record(frame, "u", "y")
    assert (record.t.tolist(), record.u[5, 0], record.y[5, 0]) == (T.tolist(), U[4], Y[5])


def test_a_run_without_outputs_keeps_their_rows():
    model = {"inputs": ["u"], "outputs": ["y"], "units": {}, "time_name": "time", "step": 30}
    with pytest.warns(TautnetWarning, match="different clocks"):
        run = read_run(long(u=(T[::3], U[::3]), y=(T, Y)), **model, output_rows=0)
    assert np.isnan(run.record.y).all()
    assert run.time_columns()[0][1][1] == "2023-06-21 10:00:30+00:00"
    assert run.rows.tolist() == list(range(12))


def test_steps_of_a_simulation_are_separate_records(saved):
    warnings.filterwarnings("ignore", ".*text among the samples")
    steps = [
        f"Step Information: C={k}n  (Run: {k}/3)\n"
        + "".join(f"{t}\t{u}\t{k * y}\n" for t, u, y in zip(T, U, Y, strict=True))
        for k in (1, 2, 3)
    ]
    path = saved("time\tV(a1)\tV(out)\n" + "".join(steps))
    with pytest.warns(TautnetWarning, match="3 records"):
        records = read_records(path, ["V(a1)"], ["V(out)"])
    assert_array_equal([record.y[:, 0] for record in records], np.outer([1, 2, 3], Y))
    assert_array_equal(read_record(path, outputs="V(out)", run=2).y[:, 0], 2 * Y)
    assert summarize(path, AS_FOUND)["read_as"]["runs"] == 3
    with pytest.raises(InputError, match=r"holds 3 runs.*--run 1") as refusal:
        read_record(path, outputs="V(out)")
    assert "sort" not in str(refusal.value).lower()
    with pytest.warns(TautnetWarning, match="3 runs are joined"):
        read_record(path, outputs="V(out)", dt=1)
    with pytest.raises(InputError, match="only 3 run"):
        read_records(path, [], ["V(out)"], ReadOptions(run=4))


def test_labelled_runs_are_not_series():
    frame = pd.DataFrame({"trial": np.repeat(["a", "b"], 12), "t": [*T, *T], "y": [*U, *Y]})
    with pytest.warns(TautnetWarning, match="2 records"):
        assert_array_equal(read_records(frame, [], ["y"])[1].y[:, 0], Y)


@pytest.mark.parametrize("stamp", [0, 100])
def test_one_stray_stamp_starts_no_run(stamp):
    with pytest.raises(InputError, match="time goes back in row 7"):
        read_records({"t": np.where(T == 180, stamp, T), "y": Y}, [], ["y"])


def test_too_many_series_are_refused(saved):
    path = saved("tag,time,value\n" + "".join(f"s{k},0,{k % 7}\n" for k in range(20_001)))
    with pytest.raises(InputError, match="20,001 columns; the limit is 20,000"):
        read_record(path, "s1", "s2")
    with pytest.raises(InputError, match="the limit is 20,000"):
        summarize(path, AS_FOUND)

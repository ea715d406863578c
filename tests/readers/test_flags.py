"""Flags that treat a signal, and the flags that a model remembers."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tautnet import InputError, Record, TautnetWarning, read_record
from tautnet.readers.options import AS_FOUND, ReadOptions
from tautnet.readers.reading import read_run

NAN = np.nan
MODEL = {"inputs": ["u"], "outputs": ["y"], "units": {}, "time_name": "t", "step": 0.5}


def test_an_input_that_is_logged_on_change_keeps_all_rows():
    u = np.r_[1, 2, 3, [NAN] * 60, 4]
    log = {"t": np.arange(64), "u": u, "y": np.arange(64)}
    with pytest.warns(TautnetWarning, match="--hold-inputs u"):
        record = read_record(log, "u", "y")
    with pytest.warns(TautnetWarning, match="less 61 row.*--hold-inputs"):
        record._segments()
    [held] = read_record(log, "u", "y", hold_inputs="u")._segments()
    assert held.u[:, 0].tolist() == [1, 2, *[3] * 61, 4]
    assert np.isnan(u[3])


def test_repeats_are_dropped_across_gaps():
    log = {"y": [5, 5, NAN, 5, 6, 6, 5], "z": [1] * 7}
    record = read_record(log, outputs=["y", "z"], dt=1, drop_repeats="y")
    assert_array_equal(record.y.T, [[5, NAN, NAN, NAN, 6, NAN, 5], [1] * 7])


@pytest.mark.parametrize(("period", "flag"), [(360, {"y": 360}), (2 * np.pi, ["y,2pi"])])
def test_an_angle_is_unwrapped_across_gaps(period, flag):
    angle = period * (0.1 + 3 * np.sin(np.arange(200) / 30))
    angle[50] = NAN
    assert_allclose(read_record({"y": angle % period}, [], "y", dt=1, unwrap=flag).y[:, 0], angle)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"hold_inputs": "y"}, "--hold-inputs names 'y', but the inputs are 'u'"),
        ({"drop_repeats": "u"}, "the outputs are 'y'"),
        ({"unwrap": "y"}, "NAME,PERIOD"),
        ({"unwrap": {"y": 0}}, "NAME,PERIOD"),
    ],
)
def test_a_treatment_that_fits_nothing_is_refused(flags, cause):
    with pytest.raises(InputError, match=cause):
        read_record({"u": [1, 2], "y": [3, 4]}, "u", "y", dt=1, **flags)


def test_a_record_keeps_its_flags(saved):
    path = saved("t;u;y\n0;1,234;-9\n500;1;2\n")
    flags = {"time_unit": "ms", "decimal": "comma", "missing": ["-9"], "unwrap": ["y,360"]}
    record = read_record(path, "u", "y", run=1, **flags)
    assert json.loads(json.dumps(record[:1]._reading)) == flags
    again = read_run(path, **MODEL, remembered=flags).record
    assert_array_equal(np.c_[again.t, again.u, again.y], [[0, 1.234, NAN], [0.5, 1, 2]])
    later = read_run(path, ReadOptions(decimal="point"), **MODEL, remembered=flags, output_rows=0)
    assert later.record.u[0, 0] == 1234
    older = Record(y=[1, 2])
    del vars(older)["_reading"]
    assert pickle.loads(pickle.dumps(older))._reading == {}


def test_a_step_is_remembered_only_where_it_overruled_the_file(saved):
    assert read_record(saved("u,y\n1,2\n1,2\n"), "u", "y", dt=2)._reading == {}
    assert read_record(saved("t,y\n1,2\n1,2\n"), [], "y", dt=2)._reading == {"dt": 2}
    assert ReadOptions(time="x").over({"dt": 2}) == ReadOptions(time="x")
    assert ReadOptions(dt=2).over({"time": "x", "time_unit": "h"}) == ReadOptions(dt=2)


@pytest.mark.parametrize(
    "flags",
    [
        {"sheet": "Run 1"},
        {"header_line": 3},
        {"decimal": "comma"},
        {"time": "x"},
        {"time_unit": "ms"},
    ],
)
@pytest.mark.parametrize("time", ["t", "t [s]"])
def test_a_tidy_file_still_runs_whatever_read_the_training_file(saved, flags, time):
    path = saved(f"{time},u,y\n" + "".join(f"{k / 2},1.125,{k}\n" for k in range(9)))
    record = read_run(path, **MODEL, remembered=flags).record
    assert (record.t[-1], record.u[0, 0], len(record)) == (4, 1.125, 9)


def test_a_failure_names_the_remembered_flags(saved):
    with pytest.raises(InputError, match=r"model's --sheet Log, .*not a workbook.*no column 'y'"):
        read_run(saved("t,u\n0,1\n1,1\n"), AS_FOUND, **MODEL, remembered={"sheet": "Log"})


@pytest.mark.parametrize("step", [0.02, 2e7])
def test_a_model_runs_on_nanoseconds_whether_or_not_it_took_them_for_seconds(saved, step):
    stamps = [1_766_779_200_123_456_789 + 20_000_000 * k for k in range(5)]
    path = saved("t,u,y\n" + "".join(f"{stamp},1,2\n" for stamp in stamps))
    run = read_run(path, **MODEL | {"step": step})
    assert_allclose(np.diff(run.record.t), step, rtol=1e-12)
    [(label, cells)] = run.time_columns()
    assert (label, list(map(int, cells))) == ("t", stamps)


def test_a_model_that_took_descriptions_for_units_still_runs(saved):
    path = saved("t,u,y\n,feed valve %,outlet temp\n,%,K\n0,1,2\n0.5,3,4\n1,5,6\n")
    run = read_run(path, **MODEL | {"units": {"u": "feed valve %", "y": "outlet temp"}})
    assert run.record.y[:, 0].tolist() == [2, 4, 6]

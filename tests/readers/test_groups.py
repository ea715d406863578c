"""Runs side by side, and signals that each have a time column."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tautnet import InputError, TautnetWarning, read_record
from tautnet.readers.options import AS_FOUND, ReadOptions
from tautnet.readers.reading import read_records, read_run
from tautnet.readers.summary import summarize
from tests.saved_forms import FRAME, T, U, Y


def side_by_side(label, lengths):
    names = {"t": "Time (s)", "u": "u (V)", "y": "y (m)"}
    runs = [
        FRAME[:rows].rename(columns={own: label.format(name, k) for own, name in names.items()})
        for k, rows in enumerate(lengths, start=1)
    ]
    return pd.concat(runs, axis=1).to_csv(index_label="row")


@pytest.mark.parametrize("lengths", [(8, 40), (40, 8), (30, 40, 35)])
@pytest.mark.parametrize("label", ["{} Run #{}", "Run {1}: {0}", "{}"])
def test_runs_side_by_side_are_records(saved, label, lengths):
    path = saved(side_by_side(label, lengths))
    with pytest.warns(TautnetWarning, match=f"{len(lengths)} records"):
        records = read_records(path, ["u"], ["y"])
    for record, rows in zip(records, lengths, strict=True):
        assert_array_equal(np.column_stack([record.t, record.u, record.y]), FRAME[:rows])
        assert record.units == {"u": "V", "y": "m"}
    assert summarize(path, AS_FOUND)["read_as"]["runs"] == len(lengths)
    assert summarize(path, ReadOptions(run=1))["rows"] == lengths[0]
    model = {"inputs": ["u"], "outputs": ["y"], "units": {}, "time_name": "Time", "step": 0.25}
    assert len(read_run(path, ReadOptions(run=2), **model).record) == lengths[1]
    with pytest.raises(InputError, match="--run 1"):
        read_run(path, **model)


@pytest.mark.parametrize("flags", [{}, {"time": "Time (s) Run #1"}, {"dt": 0.25}])
def test_one_run_is_chosen_by_its_whole_names(saved, flags):
    path = saved(side_by_side("{} Run #{}", (30, 40)))
    record = read_record(path, "u (V) Run #1", "y (m) Run #1", **flags)
    assert_array_equal(np.column_stack([record.t, record.u, record.y]), FRAME[:30])


def test_runs_may_share_columns():
    frame = {"t": T, "u": U, "y trial 1": Y, "y trial 2": -Y}
    assert_array_equal(read_record(frame, "u", "y", run=2).y[:, 0], -Y)
    assert_array_equal(read_record(frame, "y trial 1", "y trial 2").t, T)
    assert len(read_records(frame, ["u"], [])) == 1


def test_each_signal_keeps_to_its_own_time_column(saved):
    slow = FRAME[["t", "y"]][::2].reset_index(drop=True)
    path = saved(pd.concat([FRAME[["t", "u"]], slow], axis=1).to_csv(index=False))
    with pytest.warns(TautnetWarning, match="different clocks"):
        record = read_record(path, "u", "y")
    assert_array_equal(record.y[:, 0], np.where(np.arange(40) % 2, np.nan, Y))
    assert_array_equal(read_record(path, outputs="y").t, T[::2])


@pytest.mark.parametrize(("origin", "ticks"), [(0, 250), (133_500_000_000_000_000, 2_500_000)])
@pytest.mark.parametrize("separator", ";\t")
def test_a_twincat_scope_export(saved, separator, origin, ticks):
    about = {"Name": "uy", "SampleTime[ms]": (250, 250), "Unit": ("(None)", "mm"), "Offset": "00"}
    text = "Name;rig;\n\n" + "".join(f"{key};{a};{key};{b}\n" for key, (a, b) in about.items())
    text += "\n" + "".join(
        "{0};{1};{0};{2}\n".format(origin + k * ticks, U[k], Y[k]) for k in range(40)
    )
    record = read_record(saved(text.replace(";", separator)), "u", "y")
    assert_allclose(np.column_stack([record.t, record.u, record.y]), FRAME)
    assert record.units == {"y": "mm"}

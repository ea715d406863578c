import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from tautnet import InputError, TautnetWarning, read_record
from tautnet.readers.options import ReadOptions
from tautnet.readers.query import quoted
from tautnet.readers.reading import read_records, read_table

LOG = """Stamp;P1.RUN;mode;ok;flow [l/s];y
01.03.2026 00:00;1;AUTO;true;1,5;0
01.03.2026 06:00;1;AUTO;true;2,5;1
01.03.2026 12:00;0;MAN;false;Bad Input;2
01.03.2026 18:00;0;;true;0;3
02.03.2026 00:00;1;A&B;false;3,5;4
02.03.2026 06:00;1;AUTO;true;4,5;5
"""


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("`P1.RUN` == 1", [0, 1, 4, 5]),
        ('`P1.RUN` == 1 and Stamp < "2026-03-02"', [0, 1]),
        ("`P1.RUN` == 0 | flow > 4 & ok", [2, 3, 5]),
        ("Stamp == '2026-03-01 12:00' or Stamp.dt.hour == 6", [1, 2, 5]),
        ("mode == 'AUTO'", [0, 1, 5]),
        ("mode in ['MAN', 'A&B']", [2, 4]),
        ("mode.str.startswith('A')", [0, 1, 4, 5]),
        ("flow != 'Bad Input'", [0, 1, 3, 4, 5]),
        ("~flow.isna() and ok == False", [4]),
        ("1 < `flow [l/s]` <= 2.5", [0, 1]),
        ("abs(y - 2) ** 2 > 3 and y % 2 == 0", [0, 4]),
        ("`P1.RUN`.rolling(2).min() == 1", [1, 5]),
    ],
)
def test_a_query_keeps_its_rows_and_is_not_remembered(saved, where, rows):
    record = read_record(saved(LOG), outputs="y", where=where)
    assert_array_equal(record.y[:, 0], rows)
    assert_array_equal(record.t, 21600 * np.array(rows))
    assert len(record._stretches()) == 1 + np.sum(np.diff(rows) > 1)
    assert not record._reading


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("", "no query"),
        ("y = 1", "no query"),
        ("y > ", "no query"),
        ("`y > 1", "no query"),
        ("y > @options", "no query"),
        ("P1.RUN == 1", "backticks"),
        ("flwo > 1", "Nearest: 'flow'"),
        ("mode == AUTO", "no column 'AUTO'"),
        ("'y' == 1", "names no column"),
        ("y + 1", "true or false"),
        ("y > 'high'", "--where"),
        ("Stamp < 'soon'", "--where"),
        ("y > 9", "keeps no row"),
        ("y > 9 ** 9 ** 9", "--where"),
        ("y.to_csv('made') == 1", "cannot use .to_csv"),
        ("y.__class__ == 1", "cannot use .__class__"),
        ("open('made', 'w') == y", "only functions"),
        ("[open for y in y]", "only compares"),
        ("y.isin(lambda: 1)", "only compares"),
    ],
)
def test_a_bad_query_is_refused_and_runs_nothing(saved, run, monkeypatch, where, cause):
    path = saved(LOG)
    monkeypatch.chdir(path.parent)
    with pytest.raises(InputError, match=cause):
        read_record(path, outputs="y", where=where)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("name", ["a`b", "it's", 'x" or "1', "a & b # c", "__import__('os')", "@y"])
def test_any_name_stays_a_name(name):
    frame = pd.DataFrame({"t": range(4), name: [0, 1, 1, 0], "y": range(4)})
    assert_array_equal(read_record(frame, outputs="y", where=f"{quoted(name)} > 0").t, [1, 2])


def test_a_long_file_is_picked_by_its_series_its_time_or_its_quality():
    wide = pd.DataFrame({"time": range(8), "pump": [1, 1, 1, 0, 0, 1, 1, 1], "y": range(8)})
    long = wide.melt("time", var_name="tag").assign(quality="Good")
    long.loc[14, "quality"] = "Bad"
    assert_array_equal(
        read_record(long, outputs="y", where="pump == 1 and time > 0").t, [1, 2, 5, 6, 7]
    )
    assert len(read_record(long, outputs="y", where="time != 3")._stretches()) == 2
    assert 6 not in read_record(long, outputs="y", where="quality == 'Good'").y


def test_runs_tables_and_inspect_are_picked_too(saved, run):
    path = saved("t,y\n" + "".join(f"{k % 4},{k}\n" for k in range(12)))
    with pytest.warns(TautnetWarning, match="2 records"):
        records = read_records(path, [], ["y"], ReadOptions(where="y > 5"))
    assert [len(record) for record in records] == [2, 4]
    assert len(read_table(path, ReadOptions(where="t == 0"))) == 3
    assert json.loads(run("inspect", path, "--where", "y < 2", "--json").out)["rows"] == 2


def test_words_are_missing_values_listed_once_with_their_counts(saved):
    cells = ["1", "Bad Input", "Bad Input", "[-11059] No Good Data", "Error 503", "***", "2"]
    path = saved("t,y,other\n" + "".join(f"{k},{cell},{cell}\n" for k, cell in enumerate(cells)))
    with pytest.warns(TautnetWarning, match=r"in 'y', 'Bad Input' \(2\), '\[-11059") as said:
        assert_array_equal(read_record(path, outputs="y").y[:, 0], [1, *[np.nan] * 5, 2])
    assert len(said) == 1
    assert "other" not in str(said[0].message)


@pytest.mark.parametrize("cell", ["<0.5", "1.2.3", "12 mV", "EUR 1.50", "O.5", "inf"])
def test_what_may_be_a_number_is_refused(saved, cell):
    with pytest.raises(InputError, match="data row 3"):
        read_record(saved(f"t,y\n0,1\n1,2\n2,{cell}\n3,4\n4,5\n"), outputs="y")

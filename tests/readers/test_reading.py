"""Reading for a trained model, and ten real files against their known layouts."""

import warnings

import numpy as np
import openpyxl
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal

from tautnet import InputError, TautnetWarning, read_record
from tautnet.models import archive
from tautnet.readers.options import AS_FOUND
from tautnet.readers.reading import read_run, read_signals, read_table

NAN = np.nan
MODEL = {"inputs": ["u"], "outputs": ["y"], "units": {"u": "V"}, "time_name": "x", "step": 0.5}


@pytest.mark.parametrize("later", ["", "junk", "inf", '"1,234"'])
@pytest.mark.parametrize("row", ["{t},1.5,{y}", "{y},{t},1.5"])
def test_outputs_after_the_warmup_are_never_read(saved, row, later):
    cells = ["y", 5, 6, *[later] * 30]
    rows = [row.format(t=k - 1 if k else "t", y=y) for k, y in enumerate(cells)]
    text = "\n".join(rows).replace("1.5", "u", 1) + "\n"
    record = read_run(saved(text), **MODEL, output_rows=2).record
    assert_array_equal(record.y[:, 0], [5, 6, *[NAN] * 30])


def test_without_a_warmup_no_outputs_and_no_time_are_needed(saved):
    run = read_run(saved("U\n1\n2\n3\n"), **MODEL, output_rows=0)
    assert (run.record.inputs, run.record.y.shape) == (("u",), (3, 1))
    assert_array_equal(run.record.t, [0, 0.5, 1])
    with pytest.raises(InputError, match="no column 'y'"):
        read_run(saved("U\n1\n2\n3\n"), **MODEL)


def test_each_row_keeps_the_time_that_the_file_gave(saved):
    with pytest.warns(TautnetWarning, match="same time"):
        run = read_run(saved("u,x [ms]\n1,0\n1,250\n1,250\n1,500\n"), **MODEL, output_rows=0)
    [(label, cells)] = run.time_columns()
    assert (label, cells.tolist()) == ("x [ms]", [0, 250, 250, 500])
    assert run.record.t[run.rows].tolist() == [0, 0.25, 0.25, 0.5]
    run = read_run(
        saved("day,at,u\n13.01.2024,10:00,1\n13.01.2024,10:01,1\n"), **MODEL, output_rows=0
    )
    assert run.time_columns() == [("day", ["13.01.2024"] * 2), ("at", ["10:00", "10:01"])]


@pytest.mark.parametrize("name", ["u [mV]", "u_mV"])
def test_another_unit_is_refused(saved, name):
    with pytest.raises(InputError, match="in mV, but the model was trained on V"):
        read_run(saved(f"t,{name}\n0,1\n1,1\n"), **MODEL, output_rows=0)


def test_signals_need_no_time(saved):
    assert not read_signals(saved("y\n1\n2\n"), AS_FOUND, ["y"])._timed
    assert read_signals(saved("t,y\n0,1\n5,2\n"), AS_FOUND, ["y"]).t[1] == 5


def test_a_likely_marker_of_gaps_is_pointed_out():
    y = np.r_[np.sin(np.arange(99)), -9999]
    with pytest.warns(TautnetWarning, match="--missing -9999"):
        read_record({"y": y}, outputs="y", dt=1)
    assert np.isnan(read_record({"y": y}, outputs="y", dt=1, missing=-9999).y[-1])


def test_one_record_high_is_no_marker_but_a_recurring_one_may_be():
    y = np.round(30 * np.random.default_rng(0).lognormal(size=500))
    high = 1.5 * y.max() // 1
    assert read_record({"y": [*y, high]}, outputs="y", dt=1).y[-1] == high
    with pytest.warns(TautnetWarning, match="in 2 row"):
        read_record({"y": [*y, high, high]}, outputs="y", dt=1)


AIR = "CO(GT) PT08.S1(CO) NMHC(GT) C6H6(GT) PT08.S2(NMHC) NOx(GT) PT08.S3(NOx) NO2(GT)"
MARKERS = ["RSHO", "RGTRO", "RLEK", "RLM", "RHEE", "RMT5"]
# Separator, lines above the samples, rows, the first column of numbers, then names and units.
LAYOUTS = {
    "picoscope_Hysterese.csv": (
        ",",
        3,
        7817,
        0,
        {"Frequency": "ms", "Channel A": "V", "Channel B": "V"},
    ),
    "logger_Temperaturen.txt": (
        "\t",
        2,
        2407,
        0,
        {"Zeit": "Sekunden"} | {f"Kanal {k}": "mV" for k in range(1, 8)},
    ),
    "scope_0.csv": (",", 2, 2000, 0, {"x-axis": "second", "1": "Volt", "2": "Volt"}),
    "labview_long_single_header_multi_ch.lvm": (
        "\t",
        22,
        16384,
        1,
        {"F": "g", "m_1": "m/s^2", "m_2": "m/s^2"},
    ),
    "midc_20181014.txt": (
        ",",
        1,
        1440,
        2,
        {"Global PSP": "W/m^2", "Global PSP (Accumulated)": "kWhr/m^2"}
        | {f"Temperature @ {height}m": "deg C" for height in (2, 50, 80)},
    ),
    "AirQualityUCI.csv": (
        ";",
        1,
        9357,
        2,
        dict.fromkeys(f"{AIR} PT08.S4(NO2) PT08.S5(O3) T RH AH".split(), ""),
    ),
    "gait_rawdata.txt": (
        "\t",
        1,
        301,
        0,
        dict.fromkeys(["TimeStamp", *(f"{m}.Pos{axis}" for m in MARKERS for axis in "XY")], "")
        | dict.fromkeys(["FP2.ForX", "FP2.ForY", "FP2.MomZ"], ""),
    ),
    "tanks_dataBenchmark.csv": (
        ",",
        1,
        1024,
        0,
        dict.fromkeys(["uEst", "uVal", "yEst", "yVal", "Ts"], ""),
    ),
}


def assert_columns(columns, units, values):
    assert {column.name: column.unit for column in columns} == units
    assert_array_equal(np.column_stack([column.numbers() for column in columns]), values)


@pytest.mark.parametrize("name", LAYOUTS)
def test_real_text_files(data, name):
    separator, above, rows, first, units = LAYOUTS[name]
    path, used = data / "as-saved" / name, slice(first, first + len(units))
    lines = path.read_text().replace("\0", "").splitlines()[above : above + rows]
    cells = [line.split(separator)[used] for line in lines]
    values = [[float(cell.replace(",", ".").strip() or "nan") for cell in row] for row in cells]
    assert_columns(read_table(path).columns[used], units, values)


def test_real_workbook(data):
    path = data / "as-saved" / "ENB2012_data.xlsx"
    names, *rows = (row[:10] for row in openpyxl.load_workbook(path).worksheets[0].values)
    assert_columns(read_table(path).columns, dict.fromkeys(names, ""), rows[:768])


def test_real_matlab_file(data):
    path, names = data / "as-saved" / "matv5_DATA_EMPS.mat", ["qg", "qm", "t", "vir"]
    values = np.hstack([scipy.io.loadmat(path)[name] for name in names])
    assert_columns(read_table(path).columns, dict.fromkeys(names, ""), values)


@pytest.mark.parametrize(
    ("name", "step"),
    {
        "picoscope_Hysterese.csv": 2.56e-6,
        "logger_Temperaturen.txt": 3,
        "scope_0.csv": 1e-9,
        "labview_long_single_header_multi_ch.lvm": 0.000977,
        "midc_20181014.txt": 60,
        "AirQualityUCI.csv": 3600,
        "gait_rawdata.txt": 0.01,
        "matv5_DATA_EMPS.mat": 0.001,
    }.items(),
)
def test_real_files_show_their_time(data, name, step):
    warnings.filterwarnings("ignore", ".*Delta_X")
    assert_allclose(np.diff(read_record(data / "as-saved" / name).t), step, rtol=0.01)


def test_the_tanks_file_as_published_gives_the_tidy_records_model(data, run, tmp_path):
    files = {
        ("uEst", "yEst"): (data / "as-saved" / "tanks_dataBenchmark.csv", "--dt", 4),
        ("u", "y"): (data / "sysid" / "cascaded_tanks_train.csv",),
    }
    size = ("--states", 2, "--hidden", 4, "--max-iter", 10, "--jobs", 1)
    for (u, y), file in files.items():
        assert (
            run("fit", *file, "--inputs", u, "--outputs", y, *size, "-o", tmp_path / u).status == 0
        )
    published, tidy = (archive.read(tmp_path / u)[2] for u, _ in files)
    names = [name for name in tidy if "seconds" not in name]
    assert "member0.weights" in names
    for name in names:
        assert_array_equal(published[name], tidy[name], err_msg=name)

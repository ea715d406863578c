"""Archives, workbooks, MATLAB's structures and measurement files, each written by its library."""

import datetime
import gzip
import struct
import sys
import zipfile

import asammdf
import h5py
import nptdms
import numpy as np
import openpyxl
import pyarrow.parquet
import pytest
import scipy.io
import xlwt
from numpy.testing import assert_allclose, assert_array_equal

from tautnet import InputError, TautnetWarning, read_record
from tautnet.data import limits
from tautnet.readers.reading import read_table
from tests.saved_forms import SAMPLES, TIDY, VECTORS, T, U, Y, workbook

RIG = {
    "X": [{"Name": "", "Data": T[::2], "Unit": "s"}, {"Name": "", "Data": T, "Unit": "s"}],
    "Y": [
        {"Name": "u", "Data": U, "Unit": "V", "XIndex": 2, "Path": "Root/Drive"},
        {"Name": "Out1", "Data": Y, "Unit": "m", "XIndex": 2, "Path": "Root/y"},
        {"Name": "Out1", "Data": Y[::2], "Unit": "m", "XIndex": 1, "Path": "Root/slow"},
    ],
}


def zipped(path, **members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def old_workbook(path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("log")
    for (row, column), cell in np.ndenumerate(np.array([list("tuy"), *SAMPLES], object)):
        sheet.write(row, column, cell)
    book.save(path)


def matlab_73(path, variables):
    """Write as MATLAB does: transposed, with text as UTF-16 and arrays of structures by field."""

    def put(group, name, value):
        if isinstance(value, dict | list):
            node, kind = group.create_group(name), "struct"
            for field in value if isinstance(value, dict) else value[0]:
                if isinstance(value, dict):
                    put(node, field, value[field])
                else:
                    stored = [put(store, str(len(store)), item[field]).ref for item in value]
                    node.create_dataset(field, data=[stored], dtype=h5py.ref_dtype)
        else:
            kind = "char" if isinstance(value, str) else "double"
            data = np.frombuffer(value.encode("utf-16-le"), "<u2") if kind == "char" else value
            node = group.create_dataset(name, data=np.atleast_2d(data).T)
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        store = file.create_group("#refs#")
        for name, value in variables.items():
            put(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def modelica(path):
    variables = {
        "Aclass": ["Atrajectory", "1.1", "", "binNormal"],
        "name": ["Time", "R", "u", "minus.y", "y"],
        "description": ["Time in [s]", "Load [Ohm]", "Drive [V]", "", "Travel [m|mm]"],
        "dataInfo": np.array(
            [[0, 1, 0, 0], [1, 2, 0, 0], [2, 2, 0, 0], [2, 3, 0, 0], [2, -3, 0, 0]]
        ),
        "data_1": [[0, 5], [T[-1], 5]],
        "data_2": np.column_stack([T, U, -Y]),
    }
    scipy.io.savemat(path, variables, format="4")


def plotted(path):
    variables = {"Aclass": ["Atrajectory", "1.0", "", "binNormal"], "names": ["Time", "u", "y"]}
    scipy.io.savemat(path, variables | {"data": SAMPLES}, format="4")


def tdms(path, every=1):
    channels = [
        nptdms.ChannelObject("rig", name, values, {"wf_increment": step, "unit_string": unit})
        for name, values, step, unit in [("u", U, 0.25, "V"), ("y", Y[::every], every / 4, "m")]
    ]
    with nptdms.TdmsWriter(path) as writer:
        writer.write_segment(channels)


def mdf(path, every=1):
    with asammdf.MDF(version="4.10") as file:
        file.append([asammdf.Signal(U, T, name="u", unit="V")])
        file.append([asammdf.Signal(Y[::every], T[::every], name="y", unit="m")])
        file.save(path, compression=2)


def scope(*signals):
    return {"time": T, "signals": [{"values": v, "dimensions": 1, "label": n} for n, v in signals]}


PLAIN = {
    "log.csv.gz": lambda path: path.write_bytes(gzip.compress(TIDY.encode())),
    "log.zip": lambda path: zipped(path, **{"a/log.csv": TIDY, "__MACOSX/a/._log.csv": "x"}),
    "log.xls": old_workbook,
    "plotted.mat": plotted,
    "7.3.mat": lambda path: matlab_73(path, VECTORS | {"note": "words"}),
    "workspace.mat": lambda path: scipy.io.savemat(
        path, {"u": scope(("", U)), "y": scope(("", Y))}
    ),
}
WITH_UNITS = {
    "scope.mat": lambda path: scipy.io.savemat(path, {"s": scope(("u [V]", U), ("y (m)", Y))}),
    "rig.mat": lambda path: scipy.io.savemat(path, {"rec": RIG}),
    "rig 7.3.mat": lambda path: matlab_73(path, {"rec": RIG}),
    "result.mat": modelica,
    "log.tdms": tdms,
    "log.mf4": mdf,
}


@pytest.mark.parametrize("name", PLAIN | WITH_UNITS)
def test_formats(tmp_path, name):
    (PLAIN | WITH_UNITS)[name](tmp_path / name)
    record = read_record(tmp_path / name, "u", "y")
    assert_array_equal(np.column_stack([record.t, record.u, record.y]), SAMPLES)
    assert record.units == ({"u": "V", "y": "m"} if name in WITH_UNITS else {})


@pytest.mark.parametrize(
    ("file", "name"),
    [("rig.mat", "Y.1.Data"), ("scope.mat", "signals.1.values"), ("result.mat", "data_2_2")],
)
def test_a_signal_also_goes_by_its_place_in_the_file(tmp_path, file, name):
    WITH_UNITS[file](tmp_path / file)
    assert_array_equal(read_record(tmp_path / file, name, dt=1).u[:, 0], U)


@pytest.mark.parametrize("file", ["log.tdms", "log.mf4", "rig.mat"])
def test_channels_at_two_rates(tmp_path, file):
    WITH_UNITS[file](tmp_path / file, *[2] * (file != "rig.mat"))
    with pytest.warns(TautnetWarning, match="different clocks"):
        record = read_record(tmp_path / file, "u", "slow" if file == "rig.mat" else "y")
    assert_array_equal([record.t, record.y[:, 0]], [T, np.where(np.arange(40) % 2, np.nan, Y)])


@pytest.mark.parametrize(
    ("file", "library", "extra"),
    [("7.3.mat", "h5py", "matlab"), ("log.tdms", "nptdms", "tdms"), ("log.mf4", "asammdf", "mdf")],
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, file, library, extra):
    (PLAIN | WITH_UNITS)[file](tmp_path / file)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InputError, match=rf"{library} is not installed.*\[{extra}\]"):
        read_table(tmp_path / file)


def test_one_of_an_archives_files_is_chosen(tmp_path):
    zipped(tmp_path / "a.zip", **{"notes.txt": "words", "log.csv": TIDY})
    with pytest.raises(InputError, match=r"'notes\.txt', 'log\.csv'\. Name one with --sheet"):
        read_table(tmp_path / "a.zip")
    assert len(read_record(tmp_path / "a.zip", sheet="log.csv")) == len(T)
    zipped(tmp_path / "b.zip", inner=(tmp_path / "a.zip").read_bytes())
    with pytest.raises(InputError, match="another archive"):
        read_table(tmp_path / "b.zip")


def append_object(path, name, kind):
    """Add to a version 5 file what MATLAB saves for an object: its class and a handle."""

    def element(code, content):
        return struct.pack("=II", code, len(content)) + content + bytes(-len(content) % 8)

    handle = [element(6, struct.pack("=II", 13, 0)), element(5, struct.pack("=ii", 6, 1))]
    handle += [element(1, b""), element(6, struct.pack("=6I", 0xDD000000, 2, 1, 1, 1, 1))]
    words = [element(1, word) for word in (name, b"MCOS", kind)]
    parts = [element(6, struct.pack("=II", 17, 0)), *words, element(14, b"".join(handle))]
    path.write_bytes(path.read_bytes() + element(14, b"".join(parts)))


def test_an_objects_handle_is_no_signal(tmp_path):
    path = tmp_path / "a.mat"
    scipy.io.savemat(path, {"gain": 2})
    append_object(path, b"speed", b"timeseries")
    with pytest.raises(InputError, match=r"'speed'.*timeseries.*t = speed\.Time.*plain\.mat t y"):
        read_table(path)
    scipy.io.savemat(path, VECTORS)
    append_object(path, b"log", b"table")
    with pytest.warns(TautnetWarning, match=r"writetable\(log"):
        assert read_table(path).names == ["t", "u", "y"]
    matlab_73(path, {"speed": np.arange(6)})
    with h5py.File(path, "r+") as file:
        file["speed"].attrs.update(MATLAB_class=np.bytes_("iddata"), MATLAB_object_decode=3)
    with pytest.raises(InputError, match=r"'speed'.*iddata"):
        read_table(path)


@pytest.mark.parametrize(("form", "first"), [("h:mm:ss", 0), ("[h]:mm:ss", -5), ("h:mm:ss", 9)])
def test_elapsed_times_in_a_workbook(tmp_path, form, first):
    book = openpyxl.Workbook()
    book.active.append(["t", "y"])
    for k in range(12):
        book.active.append([(first + k) / 4, k])
        book.active.cell(k + 2, 1).number_format = form
    book.save(tmp_path / "a.xlsx")
    assert_array_equal(read_record(tmp_path / "a.xlsx").t, 6 * 3600 * np.arange(12))


def test_rounded_time_cells_are_told_of(tmp_path):
    rows = [[datetime.timedelta(microseconds=2500 * k), k] for k in range(20)]
    workbook(tmp_path / "a.xlsx", [["t", "y"], *rows])
    with pytest.warns(TautnetWarning, match="nearest millisecond"):
        assert_allclose(read_record(tmp_path / "a.xlsx").t, 0.0025 * np.arange(20), atol=6e-4)


def repeated_text(path, **settings):
    table = pyarrow.table({"y": np.zeros(2000), "note": ["x" * 1000] * 2000})
    pyarrow.parquet.write_table(table, path, **settings)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: path.write_bytes(gzip.compress(b"0,0\n" * 300_000)),
        lambda path: zipped(path, log=b"0,0\n" * 300_000),
        lambda path: matlab_73(path, {"y": np.zeros(200_000)}),
        repeated_text,
        lambda path: repeated_text(
            path, use_dictionary=False, column_encoding={"note": "DELTA_BYTE_ARRAY"}
        ),
    ],
    ids=["gzip", "zip", "MATLAB 7.3", "Parquet dictionary", "Parquet deltas"],
)
def test_the_size_limit_counts_unpacked_bytes(tmp_path, monkeypatch, write):
    write(tmp_path / "file")
    monkeypatch.setattr(limits, "UNPACKED_BYTES", limits.Limit(10**6, "bytes unpacked"))
    with pytest.raises(InputError, match=r"limit (is|of) 1,000,000"):
        read_table(tmp_path / "file")

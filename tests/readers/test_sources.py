"""One record gives identical arrays in every form."""

import sys
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_array_equal

from tautnet import InputError, TautnetWarning, read_record
from tautnet.readers.reading import read_table
from tests import saved_forms as forms


def assert_clean(record):
    assert_array_equal(np.column_stack([record.t, record.u, record.y]), forms.SAMPLES)


@pytest.mark.parametrize("form", forms.TEXTS)
def test_text(saved, form):
    assert_clean(read_record(saved(forms.TEXTS[form]), ["u"], ["y"]))


@pytest.mark.parametrize("form", forms.WARNED)
def test_text_that_needs_a_word_to_the_user(saved, form):
    text, words = forms.WARNED[form]
    with pytest.warns(TautnetWarning, match=words):
        assert_clean(read_record(saved(text), ["u"], ["y"]))


@pytest.mark.parametrize("form", forms.NAMELESS)
def test_text_without_names(saved, form):
    text, names = forms.NAMELESS[form]
    t, u, y = names.split()
    assert_clean(read_record(saved(text), [u], [y], time=t))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("unit", ["°C", "µm", "m²", "‰"])
def test_encodings(saved, encoding, unit):
    record = read_record(saved(f"t,u,y [{unit}]\n" + forms.body(), encoding), ["u"], ["y"])
    assert_clean(record)
    assert record.units == {"y": unit}


def test_a_short_greek_heading_is_not_taken_for_windows_1252(saved):
    assert read_table(saved("t,Δp,y [Ω]\n1,2,3\n")).names == ["t", "Δp", "y"]


@pytest.mark.parametrize(
    "form", ["title", "units row", "metadata table", "blank rows", "totals", "repeated header"]
)
def test_a_sheet_holds_what_a_text_file_does_beside_its_table(tmp_path, form):
    warnings.filterwarnings("ignore", ".*were skipped")
    lines = (forms.TEXTS.get(form) or forms.WARNED[form][0]).splitlines()
    rows = [[float(c) if c[-1:].isdigit() else c for c in line.split(",")] for line in lines]
    forms.workbook(tmp_path / "a.xlsx", rows, notes=False)
    assert_clean(read_record(tmp_path / "a.xlsx", "u", "y"))


@pytest.mark.parametrize("name", forms.BINARIES)
def test_binary_formats(tmp_path, name):
    forms.BINARIES[name](tmp_path / name)
    assert_clean(read_record(tmp_path / name, ["u"], ["y"]))


@pytest.mark.parametrize(
    "source",
    [
        forms.FRAME,
        forms.FRAME.set_index("t"),
        forms.FRAME.convert_dtypes(),
        forms.FRAME.astype(object),
        forms.FRAME.set_axis(range(100, 60, -1)),
        forms.FRAME.assign(t=pd.to_timedelta(forms.T, unit="s")),
        forms.FRAME.assign(t=forms.STAMPS),
        forms.VECTORS,
    ],
)
def test_objects(source):
    assert_clean(read_record(source, "u", "y"))


@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, np.transpose])
def test_a_bare_array_has_numbered_columns(layout):
    assert_clean(read_record(layout(forms.SAMPLES), "c2", "c3", time="c1"))


def test_a_file_is_known_by_its_content(tmp_path, saved):
    forms.workbook(tmp_path / "book.csv")
    assert_clean(read_record(tmp_path / "book.csv", "u", "y"))
    assert_clean(read_record(saved(forms.TIDY).rename(tmp_path / "text.xlsx"), "u", "y"))


def test_sheets_are_chosen_by_name_or_number(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        (2 * forms.FRAME).to_excel(book, sheet_name="Train", index=False)
        forms.FRAME.to_excel(book, sheet_name="Test", index=False)
    assert_clean(read_record(path, "u", "y", sheet="test"))
    assert_clean(read_record(path, "u", "y", sheet=2))
    with pytest.warns(TautnetWarning, match="'Train' is read. For 'Test', give --sheet"):
        assert read_record(path, "u", "y").t[1] == 0.5
    with pytest.raises(InputError, match=r"no sheet 'Other'. Sheets: 'Train', 'Test'"):
        read_record(path, "u", "y", sheet="Other")


def test_a_stored_number_is_never_ambiguous(tmp_path):
    forms.workbook(tmp_path / "a.xlsx", [["t", "u"], [0, 1.234], [1, "1,5"], [2, 2.125]])
    with pytest.raises(InputError, match="'1,5' in data row 2"):
        read_record(tmp_path / "a.xlsx", "u")


def test_matrices_and_records_of_two_lengths(tmp_path):
    path = tmp_path / "a.mat"
    scipy.io.savemat(path, {"u": np.array([forms.U, -forms.U]), "short": forms.Y[:30], "Ts": 0.25})
    assert read_table(path).names == ["u1", "u2", "short"]
    with pytest.warns(TautnetWarning, match="Ts of 0.25 s"):
        assert_array_equal(read_record(path, "u2").u[:, 0], -forms.U)
    assert len(read_record(path, outputs="short", dt=1)) == 30
    with pytest.raises(InputError, match="'u1' has 40, 'short' has 30"):
        read_record(path, "u1", "short", dt=1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"t,u,y\n", "no rows of samples"),
        (b"Some words.\nMore words.\n", "no rows of samples"),
        (bytes(range(256)) * 4, "not text"),
        (b"PK\x03\x04 cut short", "damaged"),
        (b"\x1f\x8b\x08", "damaged"),
        (b"\x89HDF\r\n", "HDF5"),
        (b"BZh91AY&SY", "not with gzip or zip"),
        (bytes(257) + b"ustar\0", "tar archive"),
    ],
)
def test_what_is_no_table_is_named(tmp_path, content, cause):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path / "file")


def test_paths_that_are_no_files(tmp_path):
    with pytest.raises(InputError, match=r"No such file|File not found|cannot find the file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="folder"):
        read_table(tmp_path)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("a pickle was loaded",)


def test_pickles_are_never_loaded_and_other_members_do_no_harm(tmp_path):
    extras = {"notes": np.array([Trap(), Trap()]), "raw": np.array([b"\xff\xfe"] * forms.ROWS)}
    np.savez(tmp_path / "a.npz", **forms.VECTORS, **extras)
    assert_clean(read_record(tmp_path / "a.npz", "u", "y"))
    assert read_table(tmp_path / "a.npz").how["skipped"] == ["notes"]
    forms.FRAME.assign(raw=b"\xff", lists=[[1, 2]] * forms.ROWS).to_parquet(tmp_path / "a.parquet")
    assert_clean(read_record(tmp_path / "a.parquet", "u", "y"))


def test_an_absent_library_is_named(tmp_path, monkeypatch):
    forms.FRAME.to_parquet(tmp_path / "a.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match=r"pyarrow is not installed.*\[parquet\]"):
        read_table(tmp_path / "a.parquet")

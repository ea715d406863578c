"""Text that could be misread is read rightly or refused."""

import contextlib
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tautnet import InputError, TautnetWarning, read_record
from tautnet.readers.options import AS_FOUND, ReadOptions
from tautnet.readers.reading import read_table
from tautnet.readers.summary import summarize
from tests import saved_forms as forms

# Enough rows to lie beyond the part of a file from which its layout is judged.
LATE = 3000


def numbers(path, name="u", **options):
    return read_table(path, ReadOptions(**options)).column(name).numbers().tolist()


@pytest.mark.parametrize(
    ("text", "as_point", "as_comma"),
    [
        ("t;u\n0;1,234\n1;12\n", [1234, 12], [1.234, 12]),
        ("t;u\n0;1.234\n1;12\n", [1.234, 12], [1234, 12]),
        ("t\tu\n0\t1,234\n1\t5,678\n", [1234, 5678], [1.234, 5.678]),
        ('t,u\n0,"1,234"\n1,12\n', [1234, 12], [1.234, 12]),
    ],
)
def test_a_mark_before_three_digits_is_ambiguous(saved, text, as_point, as_comma):
    with pytest.raises(InputError, match=r"'1[.,]234' in data row 1.*--decimal point"):
        numbers(saved(text))
    assert numbers(saved(text), decimal="point") == as_point
    assert numbers(saved(text), decimal="comma") == as_comma


def test_other_cells_settle_the_decimal_mark(saved):
    assert numbers(saved("t;u\n0,5;1,234\n1;12\n")) == [1.234, 12]
    assert numbers(saved("t;u\n0.5;1.234\n1;12\n")) == [1.234, 12]
    assert numbers(saved("t;u\n0.5;1,25\n1.5;12\n2.5;3\n")) == [1.25, 12, 3]
    assert numbers(saved('t,u\n0,"1,234"\n1,"1,234,567"\n')) == [1234, 1234567]


@pytest.mark.parametrize("row", ['39.1,"3,750"', "39.1\t3,750"])
def test_the_row_shows_that_a_comma_groups_thousands(saved, row):
    assert numbers(saved(f"x{row[4]}u\n{row}\n{row}\n")) == [3750, 3750]


def test_separator_and_encoding_may_be_given(saved):
    path = saved("время~сила\n0~1,5\n1~2,25\n", "cp1251")
    assert numbers(path, "сила", separator="~", encoding="cp1251") == [1.5, 2.25]
    with pytest.raises(InputError, match="--encoding utf-8 does not fit"):
        numbers(path, encoding="utf-8")
    with pytest.raises(InputError, match="unknown encoding"):
        numbers(path, encoding="nonesuch")
    with pytest.raises(InputError, match="--separator is one character"):
        numbers(path, separator="::")
    assert numbers(saved("t u\n0 1\n1 2\n"), separator="spaces") == [1, 2]


def test_one_column_with_decimal_commas(saved):
    path = saved("u\n1,5\n2,25\n3,5\n")
    with pytest.raises(InputError, match="--decimal comma"):
        numbers(path)
    assert numbers(path, decimal="comma") == [1.5, 2.25, 3.5]


@pytest.mark.parametrize("late", ["2,5", "2.5", "2,5;;;"])
def test_decimals_that_come_late(saved, late):
    assert numbers(saved("t;u\n" + "0;1\n" * LATE + f"1;{late}\n"))[-2:] == [1, 2.5]


@pytest.mark.parametrize(
    "cell", ["", "NaN", "NA", "n/a", "#N/A", "#DIV/0!", "null", "None", "-", "---", "?", "1.#QNAN"]
)
@pytest.mark.parametrize("row", [0, 3, 6])
def test_spellings_of_missing(saved, cell, row):
    cells = ["1.5"] * row + [cell] + ["1.5"] * (6 - row)
    path = saved("u,t\n" + "".join(f"{u},{t}\n" for t, u in enumerate(cells)))
    assert_array_equal(np.isnan(numbers(path)), np.arange(7) == row)


def test_a_row_of_missing_values_is_a_sample_and_a_blank_row_is_not(saved):
    path = saved("u,y\nNaN,NaN\n1,2\n,\nNaN,NaN\n3,4\nNaN,NaN\n")
    with pytest.warns(TautnetWarning, match="1 blank row"):
        record = read_record(path, outputs="y", dt=1)
    assert_array_equal(record.y[:, 0], [np.nan, 2, np.nan, 4, np.nan])


def test_own_marks_of_missing_spare_the_time(saved):
    path = saved("t;y\n-200;1,5\n0;-200,0\n1;OVER\n2;inf\n3;2\n")
    record = read_record(path, outputs="y", missing=[-200, "OVER", "inf"])
    assert_array_equal(record.y[:, 0], [1.5, np.nan, np.nan, np.nan, 2])
    assert record.t[0] == -200


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("4.6,1.2.3,1\n", "'1.2.3' in data row 20"),
        ("4.6,1e999,1\n", "infinite"),
        ("4.6,1,234.5,1\n", "data row 20 has more than the 3 cells"),
        ("4.6,1.5\0\0\0\0\0\0007,1\n", "NUL"),
        ('4.6,"1,1\n', "quotation mark"),
        ("a,b,c\n", "'a' in data row 20"),
    ],
)
def test_a_spoilt_row_is_refused(saved, line, cause):
    with pytest.raises(InputError, match=cause):
        read_record(saved(forms.inserted(line)), "u", "y")


def test_a_spoilt_first_sample_is_not_taken_for_names(saved):
    with pytest.raises(InputError, match="'about 1' in data row 1"):
        numbers(saved("a,b,c\nabout 1,2.5,3\n" + forms.body()), "a")
    with pytest.raises(InputError, match="'about 1' in data row 1"):
        numbers(saved("kind,a,b,c\nx,about 1,2.5,3\n" + forms.body("x,{},{},{}")), "a")


@pytest.mark.parametrize("line", ["1,2,3\n", "1,2,3,4,5,6,7\n"])
def test_a_late_wide_row_is_refused(saved, line):
    with pytest.raises(InputError, match=f"data row {LATE + 1} has more"):
        numbers(saved("t,u\n" + "0,1\n" * LATE + line + "0,1\n"))


def test_a_gap_among_aligned_columns_is_refused(saved):
    with pytest.raises(InputError, match="too few cells"):
        numbers(saved("t u y\n0 1 2\n1   2\n2 1 2\n3 1 2\n"))


def test_junk_in_a_column_that_is_not_used_does_no_harm(saved):
    assert len(read_record(saved(forms.inserted("4.6,1,oops\n")), "u")) == forms.ROWS + 1


def test_numbers_as_names_need_the_header_line(saved):
    path = saved("0,1,2\n" + forms.body())
    with pytest.warns(TautnetWarning, match="--header-line"):
        assert len(read_table(path)) == forms.ROWS + 1
    assert numbers(path, "1", header_line=1) == forms.U.tolist()


def test_a_header_that_does_not_fit_is_told_of(saved):
    with pytest.warns(TautnetWarning, match="line 1 does not fit"):
        assert read_table(saved("a,b\n" + forms.body())).names == ["c1", "c2", "c3"]
    with pytest.raises(InputError, match="line 1 has 3 names, but the samples have 6 cells"):
        read_table(saved(forms.TIDY.replace(".", ",")))


def test_signals_logged_in_turn(saved):
    path = saved("u,y\n" + ",1\n2,\n" * 5)
    assert_array_equal(numbers(path), [np.nan, 2] * 5)
    assert_array_equal(numbers(path, "y"), [1, np.nan] * 5)


def test_header_line_skips_an_earlier_table(saved):
    path = saved("a,b,c\n" + "1,2,3\n" * LATE + forms.TIDY)
    assert numbers(path, header_line=LATE + 2) == forms.U.tolist()


def test_names_and_units(saved):
    table = read_table(saved("Speed (km/h),V(out),x[0],T [K],T [°C],a,a\n" + "1,2,3,4,5,6,7\n" * 3))
    assert table.names == ["Speed", "V(out)", "x[0]", "T [K]", "T [°C]", "a (c6)", "a (c7)"]
    assert [column.unit for column in table.columns] == ["km/h", "", "", "K", "°C", "", ""]


def test_units_given_as_metadata(saved):
    text = "Model,X2\nHorizontal Units,ms\nVertical Units,V,mA\nScale,1,2\n\nTIME,CH1,CH2\n"
    record = read_record(saved(text + forms.body()), "CH1", "CH2")
    assert (record.units, record.t[1]) == ({"CH1": "V", "CH2": "mA"}, 0.00025)


def test_labels_stay_as_written(saved):
    table = read_table(saved('id,ok,u\n#a,TRUE,1\nNone,false,2\n"b, c",,3\nmax,TRUE,4\n'))
    assert table.column("id").labels() == ["#a", "None", "b, c", "max"]
    assert table.column("ok").labels() == ["TRUE", "false", None, "TRUE"]
    assert_array_equal(table.column("ok").numbers(), [1, 0, np.nan, 1])


def test_a_table_of_labels_only(saved):
    table = read_table(saved("cap,smell\nflat,none at all\nbell,foul\nflat,foul\n"))
    assert (table.names, len(table)) == (["cap", "smell"], 3)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("property") / "log.txt"


@st.composite
def saved_tables(draw):
    """A random table in a random mixture of forms: its bytes, values, names and units."""
    width = draw(st.integers(2, 5))
    value = st.one_of(
        st.floats(allow_infinity=False, allow_nan=False),
        st.integers(-9999, 9999).map(float),
        st.integers(-99999, 99999).map(lambda k: k / 1000),
        st.just(np.nan),
    )
    rows = draw(st.lists(st.lists(value, min_size=width - 1, max_size=width - 1), min_size=3))
    rows = [[k / 2, *row] for k, row in enumerate(rows)]
    separator = draw(st.sampled_from([",", ";", "\t", "  ", ", "]))
    mark = "." if "," in separator else draw(st.sampled_from(".,"))
    gap = draw(st.sampled_from(["NaN", "#N/A"] + [""] * (separator != "  ")))
    names = ["time", "force", "Höhe", "b2", "out"][:width]
    units = ["s", "N", "µm", "°C", "m/s"][:width]
    heading, names, units = draw(
        st.sampled_from(
            [
                ([names], names, [""] * width),
                ([names, units], names, units),
                ([[f"{n} [{u}]" for n, u in zip(names, units, strict=True)]], names, units),
                ([], [f"c{k + 1}" for k in range(width)], [""] * width),
            ]
        )
    )
    above = st.sampled_from(["", "Rig 7", "# gain: 2.5", f"Serial{separator}1234", "a; b, c"])
    titles = draw(st.lists(above, max_size=4)) if heading else []
    cells = [
        [repr(v).removesuffix(".0").replace(".", mark) if v == v else gap for v in r] for r in rows
    ]
    end = draw(st.sampled_from(["", separator]))
    lines = titles + [separator.join(line) + end for line in heading + cells]
    text = draw(st.sampled_from(["\n", "\r\n", "\r"])).join([*lines, ""])
    encoding = draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return text.encode(encoding), np.array(rows), names, units


@settings(max_examples=200)
@given(saved_tables())
def test_any_mixture_of_forms_is_read_exactly(scratch, drawn):
    content, values, names, units = drawn
    scratch.write_bytes(content)
    warnings.filterwarnings("ignore", "'0.+1.*is read as a sample")  # as a data frame's names are
    columns = {column.name: column for column in read_table(scratch).columns}
    for name, unit, expected in zip(names, units, values.T, strict=True):
        if not np.isnan(expected).all():
            assert_array_equal(columns[name].numbers(), expected)
            assert columns[name].unit == unit


EDITS = st.lists(
    st.tuples(
        st.floats(0, 1), st.integers(0, 30), st.text('0123456789.,;:\t\n "#-e/\0é', max_size=4)
    ),
    min_size=1,
    max_size=4,
)


@settings(max_examples=200)
@given(st.sampled_from(list(forms.TEXTS.values())), EDITS)
def test_damaged_text_gives_a_table_or_a_cause(scratch, text, edits):
    for share, length, insertion in edits:
        at = int(share**3 * len(text))
        text = text[:at] + insertion + text[at + length :]
    scratch.write_bytes(text.encode())
    with warnings.catch_warnings(action="ignore", category=TautnetWarning):
        try:
            summary = summarize(scratch, AS_FOUND)
        except InputError as error:
            assert "damaged or is no table" not in str(error)  # noqa: PT017
            return
        assert 0 < summary["rows"] <= text.count("\n") + text.count("\r") + 1
        with contextlib.suppress(InputError):
            assert np.all(np.diff(read_record(scratch, "u", "y").t) > 0)

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from tautnet import InputError, TautnetWarning, read_record

DAY = 86_400


@pytest.fixture
def times(saved):
    """The times read from a file whose first column holds these cells."""

    def read(*cells, name="time", **options):
        text = f"{name};y\n" + "".join(f"{cell};1\n" for cell in cells)
        return read_record(saved(text), outputs="y", **options).t.tolist()

    return read


def test_day_or_month_first_is_refused_until_settled(times):
    dates = ("01/02/2024", "02/02/2024", "03/02/2024")
    with pytest.raises(InputError, match="--date-order dmy or --date-order mdy"):
        times(*dates)
    assert times(*dates, date_order="dmy") == [0, DAY, 2 * DAY]
    assert times(*dates, date_order="mdy") == [0, 31 * DAY, 60 * DAY]
    assert times(*dates, name="Date (DD/MM/YYYY)") == [0, DAY, 2 * DAY]
    assert times(*dates, "13/02/2024")[1] == DAY


def test_the_order_is_not_asked_for_where_it_changes_nothing(times):
    assert times("01/02/2024 10:00", "01/02/2024 10:01") == [0, 60]


def test_dates_packed_into_numbers(times):
    assert times(20240131235900, 20240201000000) == [0, 60]
    assert times("20240131T235900", "20240201T000000") == [0, 60]
    assert times(20240131, 20240132) == [20240131, 20240132]


def test_a_short_year_may_come_first(times):
    with pytest.raises(InputError, match="--date-order ymd"):
        times("24/01/15", "24/01/16")
    assert times("24/01/15", "24/01/16", date_order="ymd") == [0, DAY]


def test_hours_or_minutes_first(times):
    with pytest.raises(InputError, match="--time-unit min or --time-unit s"):
        times("10:00", "10:30")
    assert times("10:00", "10:30", time_unit="min") == [0, 1800]
    assert times("10:00", "10:30", time_unit="s") == [0, 30]
    assert times("11:30 AM", "12:30 PM", "1:30 PM") == [0, 3600, 7200]
    assert times("23:00:00", "25:00:00") == [0, 7200]


@pytest.mark.parametrize("step", [600, 3600])
@pytest.mark.parametrize("day", ["2024-03-31", "2024-10-27"])
def test_clock_changes(times, day, step):
    stamps = pd.date_range(day, periods=30, freq=f"{step}s", tz="Europe/Berlin")
    even = (np.arange(30) * step).tolist()
    local, lettered = (stamps.strftime("%Y-%m-%d %H:%M:%S" + zone) for zone in ("", " %Z"))
    assert times(*stamps.astype(str)) == even
    assert times(*local, time_zone="Europe/Berlin") == even
    assert times(*lettered, time_zone="Europe/Berlin") == even
    with pytest.raises(InputError, match="--time-zone"):
        times(*lettered)
    # The tests turn the warning of a jump forward into an error.
    with pytest.raises((InputError, TautnetWarning), match=r"an hour.*--time-zone"):
        times(*local)


@pytest.mark.parametrize(
    ("cells", "options", "cause"),
    [
        (["2024-01-01", "2024-01-02", "2024-02-30"], {}, "'2024-02-30' in data row 3"),
        (["2024-01-01", "2024-01-02", "soon", "2024-01-04"], {}, "'soon' in data row 3"),
        (["2024-01-01", "", "2024-01-03"], {}, "missing in data row 2"),
        (["2024-01-01 10:00Z", "2024-01-01 11:00"], {}, "row 2 has no zone"),
        (["13/01/2024", "01/14/2024"], {}, "not a valid time"),
        (["2024-01-01", "2024-01-02"], {"time_zone": "Nowhere/Town"}, "Nowhere/Town"),
        ([0, 2, 1], {}, "time goes back in row 3"),
        ([0, 1], {"time_unit": "weeks"}, "--time-unit is"),
        ([0, 1], {"time": "time", "dt": 1}, "not both"),
        ([0, 1], {"dt": -1}, "positive"),
        ([0, 1], {"name": "x"}, "no time column. Give --time COLUMN or --dt"),
    ],
)
def test_bad_times_name_their_cause(times, cells, options, cause):
    with pytest.raises(InputError, match=cause):
        times(*cells, **options)


@pytest.mark.parametrize(
    "name", ["t (min)", "Time_min", "time/min", "Elapsed [minutes]", "Minutes"]
)
def test_units_of_time(times, name):
    assert times(0, 2, name=name) == [0, 120]


def test_flags_overrule_the_file(times):
    assert times(0, 2, name="t [s]", time_unit="ms") == [0, 0.002]
    assert times(0, 2, dt=5) == [0, 5]


@pytest.mark.parametrize("header", ["T,t,y", "T,Time,y", "T [K],time_s,y", "T,Zeit,y"])
def test_a_temperature_is_not_the_time(saved, header):
    assert_array_equal(read_record(saved(header + "\n21,0,1\n20,1,1\n22,2,1\n")).t, [0, 1, 2])


def test_a_rising_temperature_is_not_the_time(saved):
    assert_array_equal(read_record(saved("time_s,T,y\n0,20,1\n1,21,1\n2,22,1\n")).t, [0, 1, 2])


def test_a_signal_is_not_the_time(saved):
    with pytest.raises(InputError, match="no time column"):
        read_record(saved("u,T\n1,20\n1,21\n"), "u", "T")

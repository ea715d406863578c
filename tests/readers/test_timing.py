from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tautnet import InputError, Record, TautnetWarning, read_record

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


def test_a_lone_t_is_the_time_only_if_it_ticks(times):
    assert times(0, 1, 2.5, name="T") == [0, 1, 2.5]
    assert times(5, 6, 7, name="T") == [5, 6, 7]
    with pytest.raises(InputError, match="no time column"):
        times(20.1, 20.8, 21.3, name="T")


def test_a_signal_is_not_the_time(saved):
    with pytest.raises(InputError, match="no time column"):
        read_record(saved("u,T\n1,20\n1,21\n"), "u", "T")


@pytest.mark.parametrize("per_second", [10**3, 10**6, 10**9])
def test_unix_time_shows_its_unit_by_its_size(times, per_second):
    counts = 1_766_779_200 * per_second + 123 + np.arange(4) * (per_second // 4)
    assert times(*counts) == [0, 0.25, 0.5, 0.75]


def test_nanoseconds_lose_their_origin_before_they_are_rounded(times):
    counts = 1_766_779_200_123_456_789 + np.arange(5) * 1000
    even = (np.arange(5) / 1e6).tolist()
    assert times(*counts) == times(*counts, name="t [ns]") == even
    assert Record(counts, y=np.ones(5), time_unit="ns").t.tolist() == even


def test_a_strange_step_without_a_unit_is_told_of(times):
    with pytest.warns(TautnetWarning, match="read as ns.*--time-unit"):
        assert times(7 * 10**9, 7_020_000_000, name="bagTimestamp") == [0, 0.02]
    with pytest.warns(TautnetWarning, match="step of 4000, and is read as s"):
        assert times(0, 4000) == [0, 4000]
    with pytest.warns(TautnetWarning, match="spreadsheet's dates, give --time-unit d"):
        times(45_364.25, 45_364.5)
    assert times(0, 3600) == [0, 3600]
    assert times(0, 30 * DAY) == [0, 30 * DAY]


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        ((" 03/20  23:00:00", " 03/20  24:00:00", " 03/21  01:00:00"), 3600),
        (("12/31 23:00", "12/31 24:00", "01/01 01:00"), 3600),
        (("02/28 12:00", "03/01 12:00"), DAY),
        (("02/28 12:00", "02/29 12:00", "03/01 12:00"), DAY),
        (("Dec 31 23:59:59", "Jan  1 00:00:00"), 1),
        (("30.04. 23:59", "01.05. 00:00"), 60),
        (("2023-06-30 23:30", "2023-06-30 24:00", "2023-07-01 00:30"), 1800),
        (("2023/06/30/23:59:59.75", "2023/07/01/00:00:00.00"), 0.25),
        (("2023-06-30_23-59-59", "2023-07-01_00-00-00"), 1),
        (("30/Jun/2023:23:59:59 +0200", "01/Jul/2023:00:00:00 +0200"), 1),
        (("01:45:00+01:00", "03:00:00+02:00", "03:15:00+02:00"), 900),
        (("01:45:00-04:00", "01:00:00-05:00"), 900),
        (("-0:00:01.5", "-0:00:00.5", "0:00:00.5"), 1),
        (("2023-07-01 00:02", "2023-07-01 00:01", "2023-07-01 00:00"), 60),
    ],
)
def test_forms_of_stamps(times, cells, seconds):
    assert times(*cells) == [k * seconds for k in range(len(cells))]


def test_the_order_of_a_date_with_a_named_month(times):
    dates = ("24-Jan-11", "24-Jan-12")
    assert times(*dates, date_order="ymd") == [0, DAY]
    assert times(*dates, date_order="dmy") == [0, 365 * DAY]
    assert times("24-Jan-11", "25-Jan-11") == [0, DAY]
    with pytest.raises(InputError, match="--date-order ymd"):
        times(*dates)


@pytest.mark.parametrize("rows", [slice(10), slice(14), slice(9, 30), slice(13, 30)])
def test_a_log_may_start_or_end_in_the_repeated_hour(times, rows):
    stamps = pd.date_range("2024-10-27", periods=30, freq="900s", tz="Europe/Berlin")[rows]
    found = times(*stamps.strftime("%Y-%m-%d %H:%M"), time_zone="Europe/Berlin")
    assert found == [900 * k for k in range(len(stamps))]


def test_clocks_change_on_other_days_than_sunday(times):
    stamps = pd.date_range("2024-03-29", periods=20, freq="900s", tz="Asia/Jerusalem")
    with pytest.warns(TautnetWarning, match="jumps an hour"):
        times(*stamps.strftime("%Y-%m-%d %H:%M"))
    hours = pd.date_range("2024-11-17", periods=6, freq="h").delete(2)  # a Sunday, but no change
    assert times(*hours)[-1] == 5 * 3600


def test_a_list_of_times_in_one_zone_crosses_a_clock_change():
    stamps = pd.date_range("2024-03-31 01:30", periods=4, freq="900s", tz="UTC") - pd.Timedelta(
        "1h"
    )
    moments = [s.astimezone(ZoneInfo("Europe/Berlin")) for s in stamps.to_pydatetime()]
    assert Record(moments, y=np.ones(4)).t.tolist() == [0, 900, 1800, 2700]


def test_a_conductance_is_not_the_time(times):
    with pytest.raises(InputError, match="no time column"):
        times(1, 2, 3, name="conductance [mS]")
    assert times(0, 2, name="time [mS]") == [0, 0.002]


@pytest.mark.parametrize("name", ["tout", "timestamps"])
def test_simulators_names_for_time(times, name):
    assert times(0, 2, name=name) == [0, 2]


@pytest.mark.parametrize(
    ("first", "step"), [(739_000, 0.1), (739_000, 1), (739_000, DAY), (45_364, 60), (45_364, 3600)]
)
def test_serial_dates_are_days(first, step):
    with pytest.warns(TautnetWarning, match="MATLAB's dates"):
        record = read_record({"t": first + np.arange(9) * step / DAY})
    assert_allclose(record.t, np.arange(9) * step, atol=1e-4)


def test_a_counter_as_large_as_a_date_is_not_one(times):
    assert times(739_000, 739_010) == [739_000, 739_010]
    assert times(739_000, 739_000.02) == [739_000, 739_000.02]
    with pytest.warns(TautnetWarning, match="read as s"):
        assert times(45_364, 45_364.0334) == [45_364, 45_364.0334]


def cycler(t, elapsed):
    clock = pd.Timestamp("2024-03-14 09:00") + pd.to_timedelta(np.floor(t), "s")
    return pd.DataFrame({"Wall": clock, "Dwell (s)": 0.5, "Test Time (ms)": 1000 * elapsed})


@pytest.mark.parametrize("step", [0.125, 1.5])
def test_an_exact_elapsed_time_beats_a_rounded_clock(step):
    t = np.arange(200) * step
    record = read_record(cycler(t, t))
    assert (record.time_name, record.t.tolist()) == ("Test Time", t.tolist())
    assert_allclose(read_record(cycler(t, t % t[50])).t, t, atol=1.5)  # it starts again
    assert_allclose(read_record(cycler(t, np.where(t == t[90], np.nan, t))).t, t, atol=1)
    assert_array_equal(read_record(cycler(t, t).drop(columns="Wall")).t, t)
    paused = t + 600 * (t > t[100])
    assert_allclose(read_record(cycler(paused, t)).t, paused, atol=1)


def test_a_duration_that_disagrees_with_the_clock_is_not_the_time():
    t = np.arange(200) * 1.5
    assert read_record(cycler(t, 0.7 * t)).time_name == "Wall"
    assert read_record(cycler(t, t), time="Wall").time_name == "Wall"


def test_a_stated_step_beats_a_temperature():
    with pytest.warns(TautnetWarning, match="Ts of 2 s"):
        assert read_record({"T": np.arange(20, 23), "Ts": 2}).t.tolist() == [0, 2, 4]

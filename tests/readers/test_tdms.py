import nptdms
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tautnet import InputError, TautnetWarning, read_record
from tautnet.readers.options import ReadOptions
from tautnet.readers.reading import read_records
from tests.saved_forms import T, U, Y

START, UNDATED = np.datetime64("2025-03-01T10:00", "us"), np.datetime64("1904", "us")
HOUR = np.timedelta64(1, "h")


def wave(start=START, step=0.25, **more):
    return {"wf_increment": step, "wf_start_time": start, **more}


@pytest.fixture
def tdms(tmp_path):
    """Save segments, each a list of (group, channel, values, properties)."""

    def save(*segments):
        with nptdms.TdmsWriter(tmp_path / "log.tdms") as writer:
            for channels in segments:
                writer.write_segment([nptdms.ChannelObject(*channel) for channel in channels])
        return tmp_path / "log.tdms"

    return save


BOTH = [("g", "u", U, wave()), ("g", "y", Y, wave())]
IN_MS = wave(step=250.0, wf_xunit_string="ms")
FILES = {
    "a temperature": [*BOTH, ("g", "T", 20 + T / 9, wave())],
    "an undated input": [("g", "u", U, wave(UNDATED)), BOTH[1]],
    "an undated channel that is not used": [*BOTH, ("calc", "z", Y, wave(UNDATED))],
    "an axis in ms": [("g", "u", U, IN_MS), ("g", "y", Y, IN_MS)],
    "a stamp for each block": [("g", "Timestamp", START + np.arange(4) * HOUR), *BOTH],
    "a time channel": [("g", "Time", T), ("g", "u", U, wave(step=2.0)), ("g", "y", Y)],
    "a time channel called T": [
        ("g", n, v, {"wf_increment": 1.0}) for n, v in {"T": T, "u": U, "y": Y}.items()
    ],
    "time in a group of its own": [("clock", "Time", T), ("g", "u", U), ("g", "y", Y)],
    "a time channel in each group": [("a", "t", T), ("a", "u", U), ("b", "t", T), ("b", "y", Y)],
    "another group's time": [("a", "t", T[:9]), ("b", "Time", T), ("b", "u", U), ("b", "y", Y)],
}


@pytest.mark.parametrize("kind", FILES)
def test_timing(tdms, kind):
    record = read_record(tdms(FILES[kind]), "u", "y")
    assert_array_equal([record.t, record.u[:, 0], record.y[:, 0]], [T, U, Y])


def test_a_temperature_may_be_the_output(tdms):
    assert_array_equal(read_record(tdms(FILES["a temperature"]), "u", "T").t, T)


def test_groups_at_two_rates(tdms):
    path = tdms([("a", "Time", T), ("a", "u", U), ("b", "Time", T[::4]), ("b", "y", Y[::4])])
    with pytest.warns(TautnetWarning, match="different clocks"):
        assert_array_equal(read_record(path, "u", "y").y[::4, 0], Y[::4])


def test_an_axis_that_is_no_time_is_named(tdms):
    with pytest.raises(InputError, match="an axis in Hz"):
        read_record(tdms([("g", "y", Y, wave(wf_xunit_string="Hz"))]), outputs="y")


def test_the_default_increment_is_told_of(tdms):
    with pytest.warns(TautnetWarning, match="wf_increment of 1 s"):
        assert read_record(tdms([("g", "y", Y, {"wf_increment": 1.0})]), outputs="y").t[1] == 1


@pytest.mark.parametrize("options", [ReadOptions(), ReadOptions(dt=0.25)])
def test_groups_with_the_same_channels_are_runs(tdms, options):
    runs = [
        [(f"run {k}", "u", U[k:], wave(UNDATED)), (f"run {k}", "y", Y[k:], wave(START + k * HOUR))]
        for k in range(3)
    ]
    with pytest.warns(TautnetWarning, match="'run 0', 'run 1', 'run 2'.*3 records"):
        records = read_records(path := tdms(*runs), ["u"], ["y"], options)
    for k, record in enumerate(records):
        assert_array_equal([record.u[:, 0], record.y[:, 0]], [U[k:], Y[k:]])
        assert_allclose(np.diff(record.t), 0.25)
    assert len(read_record(path, "u", "y", run=3)) == len(read_record(path, "run 2/u")) == 38
    with pytest.raises(InputError, match=r"holds 3 runs.*--run 1"):
        read_record(path, "u", "y")


def test_a_cut_file_is_read_up_to_its_last_whole_block(tdms):
    halves = [
        [("g", "u", U[k : k + 20], wave()), ("g", "y", Y[k : k + 20], wave())] for k in (0, 20)
    ]
    content = (path := tdms(*halves)).read_bytes()
    path.write_bytes(content[:-100])
    with pytest.warns(TautnetWarning, match="cut short"):
        record = read_record(path, "u", "y")
    assert_array_equal([record.u[:, 0], record.y[:, 0]], [U[:20], Y[:20]])
    for size in (10, 100, len(content) // 2 - 100):
        path.write_bytes(content[:size])
        with pytest.raises(InputError, match="cut short"):
            read_record(path, "u", "y")

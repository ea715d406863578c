import gc
import struct

import numpy as np
import pytest
from asammdf import MDF, Signal
from numpy.testing import assert_array_equal

from tautnet import InputError, TautnetWarning, read_record
from tests.saved_forms import T, U, Y

NAN = np.nan
BOTH = [Signal(U, T, name="u"), Signal(Y, T, name="y")]


@pytest.fixture
def mdf(tmp_path):
    def save(*groups, version="4.10"):
        with MDF(version=version) as file:
            for signals in groups:
                file.append(signals)
            return file.save(tmp_path / "log.mf4", overwrite=True)

    return save


def texts(words, **more):
    pairs = list(enumerate(words.items()))
    return {f"val_{k}": c for k, (c, _) in pairs} | {f"text_{k}": w for k, (_, w) in pairs} | more


DOUBLED = {"a": 2.0, "b": 0.0}


@pytest.mark.parametrize(
    ("conversion", "unit", "expected"),
    [
        (texts({255: "Nicht verbaut"}, default_addr=DOUBLED), "", [0, 2, NAN, 4]),
        (texts({255: "Nicht verbaut"}), "kPa", [0, 1, NAN, 2]),
        (texts({0: "Neutral", 255: "Signal not available"}), "", [0, 1, NAN, 2]),
        (texts({0: "No error", 1: "On", 2: "Final", 255: "SNA"}), "%", [0, 1, NAN, 2]),
        (DOUBLED, "", [0, 2, 510, 4]),
    ],
)
def test_a_status_code_is_missing_and_a_state_is_not(mdf, conversion, unit, expected):
    codes = np.array([0, 1, 255, 2], "u1")
    path = mdf([Signal(codes, T[:4], name="y", unit=unit, conversion=conversion)])
    assert_array_equal(read_record(path, outputs="y").y[:, 0], expected)


@pytest.mark.parametrize("version", ["3.30", "4.10"])
def test_a_name_needs_no_device(mdf, version):
    path = mdf([Signal(Y, T, name="nmot\\ETKC:1")], version=version)
    assert_array_equal(read_record(path, outputs="nmot").y[:, 0], Y)


def test_an_angle_is_no_time(mdf):
    path = mdf([Signal(Y, T, name="y", master_metadata=("crank", 2))])
    with pytest.raises(InputError, match=r"the angle 'crank'.*--time"):
        read_record(path, outputs="y")
    record = read_record(path, outputs="y", time="crank")
    assert (record.t.tolist(), record.time_unit) == (T.tolist(), "deg")


def test_raw_frames_need_decoding(mdf):
    frames = np.zeros(len(T), [("CAN_DataFrame.ID", "u4"), ("CAN_DataFrame.DataBytes", "u1", 8)])
    bus = [Signal(frames, T, name="CAN_DataFrame")]
    with pytest.raises(InputError, match="DBC"):
        read_record(mdf(bus), "u", "y")
    with pytest.warns(TautnetWarning, match="DBC"):
        assert len(read_record(mdf(bus, BOTH), "u", "y")) == len(T)


@pytest.mark.parametrize("lost", [0, 5])
def test_an_unfinalised_file_is_read_and_left_as_it_is(mdf, lost):
    """A logger that loses power leaves its samples last, with no length and no count."""
    content = bytearray((path := mdf(BOTH)).read_bytes())
    content += bytes(-len(content) % 8)
    content[:8], content[60] = b"UnFinMF ", 0b101
    struct.pack_into("<Q", content, content.index(b"##DG") + 40, len(content))
    struct.pack_into("<Q", content, content.index(b"##CG") + 80, 0)
    content += struct.pack("<4s4xQQ", b"##DT", 24, 0) + np.column_stack([T, U, Y]).tobytes()
    path.write_bytes(content := content[: len(content) - lost])
    assert_array_equal(read_record(path, "u", "y").y[:, 0], Y[:-1] if lost else Y)
    assert path.read_bytes() == content


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("share", [0.01, 0.5, 0.99])
def test_a_cut_file_gets_one_message(mdf, run, share):
    content = (path := mdf(BOTH)).read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    done = run("inspect", path)
    gc.collect()
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert "cut short" in done.err

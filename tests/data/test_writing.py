import csv
import os
import stat
from unittest.mock import Mock

import numpy as np
import pytest

from tautnet import InputError
from tautnet.data.writing import atomic_output, check_output, write_csv
from tautnet.readers.reading import read_table

posix = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX links, modes or descriptors")


def test_numbers_come_back_exactly(tmp_path):
    values = np.r_[np.random.default_rng(0).normal(size=60_000) ** 21, np.nan, 5e-324]
    write_csv(tmp_path / "a.csv", [("k", np.arange(len(values))), ("=y", values)])
    np.testing.assert_array_equal(read_table(tmp_path / "a.csv").column("=y").numbers(), values)


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1"])
def test_formulas_are_written_as_text(tmp_path, text):
    write_csv(tmp_path / "a.csv", [(text, [text, "-1.5", "a\r=1"])])
    with (tmp_path / "a.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [[f"'{text}"], [f"'{text}"], ["-1.5"], ["a\n=1"]]


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "out"
    path.write_text("old")
    with pytest.raises(ZeroDivisionError), atomic_output(path) as scratch:
        scratch.write_text(str(1 / 0))
    assert (path.read_text(), os.listdir(tmp_path)) == ("old", ["out"])


@posix
def test_links_and_permissions_survive(tmp_path):
    (tmp_path / "real").touch(mode=0o600)
    (tmp_path / "link").symlink_to("real")
    with atomic_output(tmp_path / "link") as scratch:
        scratch.write_text("new")
    assert (tmp_path / "real").read_text() == "new"
    assert stat.S_IMODE((tmp_path / "real").stat().st_mode) == 0o600


@posix
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_csv(pipe, [("y", [1.5])])
        assert reader.read() == "y\n1.5\n"


def test_bad_output_paths_are_found_beforehand(tmp_path):
    source = tmp_path / "in.csv"
    source.touch()
    (tmp_path / "hard").hardlink_to(source)
    causes = dict.fromkeys(["in.csv", "hard"], "also an input")
    if os.name == "posix":
        (tmp_path / "soft").symlink_to(source)
        causes |= {"soft": "also an input", "x" * 300: "long"}
    before = os.listdir(tmp_path)
    for name, cause in (causes | {".": "folder", "no/out": "not exist"}).items():
        with pytest.raises(InputError, match=cause):
            check_output(tmp_path / name, [source])
    check_output(tmp_path / "out", [source, tmp_path / "absent"])
    assert os.listdir(tmp_path) == before


@pytest.mark.parametrize("mode", ["a", "w"])
@posix
def test_an_open_descriptor_is_written_where_it_stands(tmp_path, mode):
    """As /dev/stdout is, under ``>> log`` and ``> log``."""
    with (tmp_path / "log").open(mode) as log:
        (tmp_path / "stdout").symlink_to(f"/dev/fd/{log.fileno()}")
        print("before", file=log, flush=True)
        write_csv(tmp_path / "stdout", [("y", [1.5])])
        print("after", file=log)
    assert (tmp_path / "log").read_text() == "before\ny\n1.5\nafter\n"


@posix
def test_a_drive_that_refuses_chmod_takes_the_file_and_keeps_it_private(tmp_path, monkeypatch):
    (path := tmp_path / "out").touch(mode=0o600)
    monkeypatch.setattr(os, "chmod", Mock(side_effect=PermissionError))
    write_csv(path, [("y", [1.5])])
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("y\n1.5\n", 0o600)


@posix
def test_the_file_is_synced_before_the_rename_and_its_folder_after(tmp_path, monkeypatch):
    synced = []

    def sync(descriptor):
        synced.append((os.fstat(descriptor).st_ino, (tmp_path / "out").exists()))
        if len(synced) == 2:
            raise OSError("this drive cannot sync a folder")

    monkeypatch.setattr(os, "fsync", sync)
    write_csv(tmp_path / "out", [("y", [1.5])])
    assert synced == [((tmp_path / "out").stat().st_ino, False), (tmp_path.stat().st_ino, True)]


@pytest.mark.skipif(os.name != "nt", reason="only Windows reserves names")
@pytest.mark.parametrize("name", ["run 12:30.csv", "aux.csv"])
def test_a_reserved_name_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="does not allow that name"):
        check_output(tmp_path / name)

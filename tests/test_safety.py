"""Nothing is lost to an interruption, a full disk or a file that is too large."""

import ctypes
import importlib
import json
import os
import resource
import shutil
import signal
import struct
import subprocess
import sys
import time
import zipfile
import zlib
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet
import pytest
import scipy.io

import tautnet
from tautnet.data import limits

FIXTURES = Path(__file__).parent / "fixtures" / "format1"
RECORD, TABLE = FIXTURES / "record.csv", FIXTURES / "table.csv"
FIT = ("fit", RECORD, "--inputs", "force", "--outputs", "position", "--jobs", 1)
QUICK_FIT = (*FIT, "--states", 2, "--hidden", 2, "--max-iter", 3, "--decay", 1)

TRAIN = ("train", TABLE, "--target", "z", "--restarts", 1, "--max-iter", 3)
PREDICT = ("predict", FIXTURES / "regressor.npz", TABLE)
OLD = (FIXTURES / "state_space.npz").read_bytes()
MEMORY_CAP = 400_000_000  # beyond what the imports take

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits")


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").write_bytes(OLD)
    return tmp_path / "out"


def start(*arguments, setup="", **settings):
    """Start a command in its own process, after running some lines of set-up there."""
    code = f"import os, resource, signal, sys\n{setup}\nimport tautnet.__main__"
    code = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n" + code
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **settings)


def finish(process):
    try:
        _, errors = process.communicate(timeout=300)
    finally:
        process.kill()
    assert "Traceback" not in errors
    return process.returncode, errors


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stop_in_mid_fit(out, stop):
    process = start(*FIT, "--time-limit", 200, "-o", out)
    finished_trials = out.with_name("out.search")
    while process.poll() is None and len(list(finished_trials.glob("*"))) < 3:
        time.sleep(0.05)
    process.send_signal(stop)
    status, _ = finish(process)
    assert (status, out.read_bytes()) == (130 if stop == signal.SIGINT else -stop, OLD)
    if stop == signal.SIGINT:
        assert tautnet.load(out.with_name("out.interrupted")).outputs == ("position",)


def test_a_stop_that_lands_in_a_callback_is_not_lost(run, out, monkeypatch):
    def load(_path):
        ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))()
        for _ in range(1000):
            time.sleep(0.01)

    monkeypatch.setattr(tautnet, "load", load)
    done = run("simulate", FIXTURES / "state_space.npz", RECORD, "-o", out.with_name("y.csv"))
    assert (done.status, done.err) == (130, "interrupted\n")


@pytest.mark.parametrize(("stop", "expected"), [("SIGINT", 130), ("SIGKILL", -signal.SIGKILL)])
def test_a_stop_in_mid_save(out, stop, expected):
    setup = f"os.fsync = lambda _: signal.raise_signal(signal.{stop})"  # written, not yet renamed
    status, _ = finish(start(*TRAIN, "-o", out, setup=setup))
    assert (status, out.read_bytes()) == (expected, OLD)
    assert len(os.listdir(out.parent)) == (2 if stop == "SIGKILL" else 1)


@pytest.mark.parametrize("command", [QUICK_FIT, TRAIN, PREDICT], ids=lambda command: command[0])
def test_a_full_disk(run, out, command):
    """A limit on file size makes a write fail part of the way, as a full disk does."""
    assert run(*command, "-o", out.with_name("with room")).status == 0  # kernels are now cached
    room = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, room[1]))
    try:
        done = run(*command, "-o", out, "--force")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, room)
    assert (done.status, out.read_bytes()) == (2, OLD)
    assert f"error: cannot write {out}" in done.err
    assert not list(out.parent.rglob("*.part"))


def test_after_a_kill_or_a_failed_write_a_model_is_whole_and_the_same_fit_ends_the_same(tmp_path):
    arguments = (0, FIXTURES / "state_space.npz", *FIT, "--states", 1, "--hidden", 0, "--delays", 0)
    arguments += ("--max-iter", 1, "--as-logged")
    command = [sys.executable, Path(__file__).with_name("faulty_runs.py"), *map(str, arguments)]
    site = {"PYTHONPATH": str(Path(tautnet.__file__).parents[1])}
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | site, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    trials = [json.loads(line) for line in done.stdout.splitlines()]
    endings = {tuple(trial["broken"]) for trial in trials}
    killed = {
        (-stop, model) for stop in (signal.SIGKILL, signal.SIGPROF) for model in ("old", "new")
    }
    assert endings <= killed | {(0, "new"), (2, "old"), (2, "new")}, trials
    assert endings >= {(-signal.SIGKILL, "old"), (-signal.SIGKILL, "new"), (2, "old")}
    assert not [trial for trial in trials if trial["again"] != [0, "new"]]


def test_a_failed_fit_leaves_the_old_model(run, out):
    short = out.with_name("short.csv")
    short.write_text("t,u,y\n0,1,2\n1,2,3\n")
    assert run("fit", short, "--inputs", "u", "--outputs", "y", "-o", out).status == 2
    assert out.read_bytes() == OLD


@pytest.mark.parametrize("command", [QUICK_FIT, TRAIN, PREDICT], ids=lambda command: command[0])
def test_the_output_path_is_checked_first(run, out, command):
    """The input is unreadable too, so these messages come before any work."""
    arguments = [out if argument in (RECORD, TABLE) else argument for argument in command]
    assert "is also an input" in run(*arguments, "-o", out).err
    assert "does not exist" in run(*arguments, "-o", out.parent / "absent" / "model").err
    assert out.read_bytes() == OLD


def test_a_read_only_install_with_no_home(tmp_path, out):
    """Files stand where the cache folders would go, which stops even the superuser."""
    package = tmp_path / "site" / "tautnet"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(tautnet.__file__).parent, package, ignore=ignored)
    for module in list(package.rglob("__init__.py")):
        module.with_name("__pycache__").touch()
    before = set(package.rglob("*"))
    environment = {"PYTHONPATH": str(package.parent), "HOME": str(out), "TMPDIR": str(tmp_path)}
    setup = f"import tautnet; assert tautnet.__file__.startswith({str(package)!r})"
    simulate = ("simulate", FIXTURES / "state_space.npz", RECORD, "-o", tmp_path / "y.csv")
    assert finish(start(*simulate, "--warmup", 0, setup=setup, env=environment))[0] == 0
    found, expected = map(pd.read_csv, (tmp_path / "y.csv", FIXTURES / "state_space.csv"))
    pd.testing.assert_frame_equal(found, expected)
    assert set(package.rglob("*")) == before


def sparse(path, size):
    with path.open("wb") as file:
        file.truncate(size)


def packed(path, member, limit):
    """A small zip file whose list of members gives one a size past the limit."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(member, bytes(1000))
        archive.getinfo(member).file_size = limit.most + 1


def far_cell(path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(path)


def matlab_zeros(path):
    """The start of a compressed variable that declares more than the limit."""
    scipy.io.savemat(path, {}, appendmat=False)
    variable = zlib.compress(struct.pack("=II", 14, limits.UNPACKED_BYTES.most + 8) + bytes(1000))
    path.write_bytes(path.read_bytes() + struct.pack("=II", 15, len(variable)) + variable)


def parquet_zeros(path):
    group = pyarrow.table({"u": np.zeros(limits.SAMPLES.most // 50, np.int8)})
    with pyarrow.parquet.ParquetWriter(path, group.schema) as writer:
        for _ in range(51):
            writer.write_table(group)


def wide_and_long(path):
    path.write_text(("1," * 9999 + "1\n") * 15 + "1\n" * (limits.CELLS.most // 10_000))


TABLES = {
    "file": (limits.FILE_BYTES, lambda path: sparse(path, limits.FILE_BYTES.most + 1)),
    "line": (limits.LINE_BYTES, lambda path: path.write_text("1" * 2 * limits.LINE_BYTES.most)),
    "rows": (limits.SAMPLES, lambda path: path.write_bytes(b"1\n" * (limits.SAMPLES.most + 1))),
    "columns": (limits.COLUMNS, lambda path: path.write_text("1," * limits.COLUMNS.most + "1\n")),
    "cells": (limits.CELLS, wide_and_long),
    "sheet": (limits.SHEET_CELLS, far_cell),
    "xlsx": (limits.UNPACKED_BYTES, lambda p: packed(p, "xl/workbook.xml", limits.UNPACKED_BYTES)),
    "npz": (limits.UNPACKED_BYTES, lambda path: packed(path, "u.npy", limits.UNPACKED_BYTES)),
    "mat": (limits.UNPACKED_BYTES, matlab_zeros),
    "parquet": (limits.SAMPLES, parquet_zeros),
}


@pytest.fixture
def refused(run):
    """Check that a command names a limit, while this process may grow only a little."""

    def check(limit, *arguments):
        importlib.import_module("tautnet.identify.fitting")
        importlib.import_module("tautnet.estimators.settings")
        pages = int(Path("/proc/self/statm").read_text().split()[0])
        room = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(
            resource.RLIMIT_AS, (pages * resource.getpagesize() + MEMORY_CAP, room[1])
        )
        try:
            done = run(*arguments)
        finally:
            resource.setrlimit(resource.RLIMIT_AS, room)
        assert (done.status, done.err.count("error:")) == (2, 1)
        assert f"{limit.most:,}" in done.err

    return check


@pytest.mark.parametrize("case", TABLES)
def test_limits_on_tables(refused, out, case):
    limit, write = TABLES[case]
    write(out)
    refused(limit, "inspect", out)
    out.unlink()


def test_limits_on_models(refused, out):
    result = ("-o", out.with_name("result"))
    refused(limits.STATES, *FIT, "--states", 10**6, *result)
    refused(limits.WEIGHTS, *FIT, "--states", 2, "--hidden", 10**9, *result)
    refused(limits.WEIGHTS, *TRAIN, "--hidden", "100000,100000", *result)
    refused(limits.SAMPLES, "simulate", FIXTURES / "oscillator.npz", "--duration", 1e12, *result)
    packed(out, "header.npy", limits.MODEL_BYTES)
    refused(limits.MODEL_BYTES, "simulate", out, RECORD, *result)


def test_arrays_past_the_limit_are_not_copied():
    with pytest.raises(tautnet.InputError, match="the limit is 50,000,000"):
        tautnet.Record(y=np.broadcast_to(0.0, 10**12))

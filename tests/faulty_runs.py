"""Run one command many times, each with a fault, and then again without.

    python faulty_runs.py SEED OLD_MODEL COMMAND...

It works in the current folder, and prints a line of JSON for each fault. Each run is a fork of this
process, and so pays for no imports.
"""

import contextlib
import errno
import io
import itertools
import json
import os
import random
import resource
import signal
import sys
import traceback
from functools import partial
from pathlib import Path

from tautnet.cli.main import main

CHANGES = {"os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod", "os.truncate"}
TRACEBACK = 99
EACH = 3  # random faults of each kind
LAST = 6  # changes to the disk that all get a fault: those around the save


def on_change(action):
    """Call ``action(n)`` just before the n-th change to the disk."""
    count = itertools.count()

    def hook(event, arguments):
        if event in CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            action(next(count))

    sys.addaudithook(hook)


def kill_at_change(number):
    on_change(lambda n: n == number and signal.raise_signal(signal.SIGKILL))


def fail_change(number):
    def fail(n):
        if n == number:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    on_change(fail)


def kill_after(seconds):
    """Nothing handles this timer's signal, so it ends the process wherever it is."""
    signal.setitimer(signal.ITIMER_PROF, seconds)


def fill_disk_at(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def run(command, folder):
    with (
        contextlib.chdir(folder),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        return main([*command, "-o", "model.npz"])


def forked(command, folder, prepare=lambda: None):
    """The exit status of a run in its own process, and its CPU seconds."""
    if not (child := os.fork()):
        try:
            prepare()
            os._exit(run(command, folder))
        except BaseException:
            traceback.print_exc()
            os._exit(TRACEBACK)
    _, status, usage = os.wait4(child, 0)
    return os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime


def trials(rng, old, command):
    def fresh(name):
        Path(name).mkdir()
        Path(name, "model.npz").write_bytes(old)
        return Path(name)

    assert run(command, fresh("unbroken")) == 0
    new = Path("unbroken", "model.npz").read_bytes()
    with open("changes", "wb", buffering=0) as tally:
        _, seconds = forked(
            command, fresh("counted"), partial(on_change, lambda _: tally.write(b"."))
        )
        changes = range(tally.tell())
    some = sorted({*rng.choices(changes, k=EACH), *changes[-LAST:]})
    faults = [(fault, number) for number in some for fault in (kill_at_change, fail_change)]
    faults += [(kill_after, rng.uniform(0.05, 1) * seconds) for _ in range(EACH)]
    faults += [(fill_disk_at, rng.randrange(len(new))) for _ in range(EACH)]

    def model(folder):
        return {old: "old", new: "new"}.get((folder / "model.npz").read_bytes(), "neither")

    for fault, value in faults:
        folder = fresh(f"{fault.__name__} {value}")
        broken = [forked(command, folder, partial(fault, value))[0], model(folder)]
        again = [forked(command, folder)[0], model(folder)]
        yield {"fault": folder.name, "broken": broken, "again": again}


if __name__ == "__main__":
    seed, old_model, *arguments = sys.argv[1:]
    for trial in trials(random.Random(int(seed)), Path(old_model).read_bytes(), arguments):
        print(json.dumps(trial), flush=True)

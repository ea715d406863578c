"""A real Dask scheduler and two worker processes, on 127.0.0.1."""

import socket
import subprocess
import sys

import pytest
from numpy.testing import assert_array_equal

import tautnet
from tautnet.identify.demo_plant import spring_record

distributed = pytest.importorskip("distributed")


def quick_fit(**options):
    record, network = spring_record(200, seed=0), tautnet.StateSpace(2, 3)
    return tautnet.fit(record, network, max_iter=5, restarts=4, jobs=1, **options).model.weights


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("tautnet.identify.workers._CONNECT_SECONDS", 1.5)


@pytest.fixture
def scheduler():
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster:
        yield cluster


@pytest.fixture
def workers(scheduler, tmp_path):
    command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address]
    flags = ["--host=127.0.0.1", "--nthreads=1", "--no-nanny", "--no-dashboard"]
    started = [subprocess.Popen(command + flags, cwd=tmp_path) for _ in range(2)]
    scheduler.wait_for_workers(2, timeout=120)
    yield started
    for worker in started:
        worker.kill()
        worker.wait()


def test_the_model_equals_the_local_one_even_if_a_worker_is_killed(scheduler, workers):
    local, lines = quick_fit(), []
    assert_array_equal(quick_fit(cluster=scheduler.scheduler_address), local)
    assert scheduler.scheduler.n_tasks > 20

    def kill_a_worker_midway(line):
        lines.append(line)
        if len(lines) == 14:
            workers[0].kill()

    cluster = scheduler.scheduler_address
    assert_array_equal(quick_fit(cluster=cluster, progress=kill_a_worker_midway), local)
    assert workers[0].poll() is not None


def test_an_unreachable_scheduler_is_named(impatient):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(tautnet.InputError, match=f"cannot reach a Dask scheduler at {address}"):
            quick_fit(cluster=address)


def test_a_scheduler_without_workers_is_named(scheduler, impatient):
    with pytest.raises(tautnet.InputError, match="no workers"):
        quick_fit(cluster=scheduler.scheduler_address)


def test_the_search_goes_on_here_when_the_last_worker_is_lost(scheduler, workers, impatient):
    def kill_all(_line):
        for worker in workers:
            worker.kill()

    with pytest.warns(tautnet.TautnetWarning, match="lost its workers"):
        weights = quick_fit(cluster=scheduler.scheduler_address, progress=kill_all)
    assert_array_equal(weights, quick_fit())

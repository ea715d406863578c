"""Where trials run: on threads of this process, or on a Dask cluster."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from functools import partial
from threading import Event
from typing import Any

from tautnet.errors import InputError, TrainingError, import_extra, warn
from tautnet.identify.search.checkpoint import Checkpoint
from tautnet.identify.search.trial import Trial, Verdict
from tautnet.threads import serial_blas

# Seconds to wait for a scheduler, and for it to have a worker.
_CONNECT_SECONDS = 5
_POLL_SECONDS = 0.5

Runner = Callable[[dict[int, Trial]], Iterator[tuple[int, Verdict]]]


def _locally(jobs: int, trials: dict[int, Trial]) -> Iterator[tuple[int, Verdict]]:
    if min(jobs, len(trials)) <= 1:
        yield from ((number, trial.run()) for number, trial in trials.items())
        return
    pool, abandoned = ThreadPoolExecutor(jobs), Event()
    try:
        numbers = {pool.submit(t.run, lambda _: abandoned.is_set()): k for k, t in trials.items()}
        yield from ((numbers[future], future.result()) for future in as_completed(numbers))
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)


def _remotely(trial: Trial) -> Verdict:
    with serial_blas():
        return trial.run()


class _Cluster:
    """The scheduler reruns a lost worker's trials. Without any worker, they run here."""

    def __init__(self, client: Any, jobs: int) -> None:
        self._client, self._jobs, self._lost = client, jobs, False

    def __call__(self, trials: dict[int, Trial]) -> Iterator[tuple[int, Verdict]]:
        left = dict(trials)
        for number, verdict in () if self._lost else self._gathered(trials):
            del left[number]
            yield number, verdict
        yield from _locally(self._jobs, left)

    def _gathered(self, trials: dict[int, Trial]) -> Iterator[tuple[int, Verdict]]:
        client, wait = self._client, import_extra("distributed", "dask").wait
        numbers = {client.submit(partial(_remotely, t), pure=False): k for k, t in trials.items()}
        deadline, served = max(trial.effort.deadline for trial in trials.values()), time.time()
        while numbers and time.time() < deadline + _POLL_SECONDS:
            with suppress(TimeoutError):
                wait(list(numbers), _POLL_SECONDS, "FIRST_COMPLETED")
            for future in [future for future in numbers if future.done()]:
                if future.status == "error":
                    raise TrainingError(
                        f"a trial failed on the cluster ({future.exception()!r}). Each worker "
                        "needs this version of tautnet, and the same kind of processor"
                    )
                # A result that is lost with its worker is computed again.
                with suppress(Exception):
                    verdict = future.result(_CONNECT_SECONDS)
                    yield numbers.pop(future), verdict
                    served = time.time()
            if client.status == "running" and client.nthreads():
                served = time.time()
            elif time.time() > served + _CONNECT_SECONDS:
                warn("the cluster has lost its workers, so the search goes on here")
                self._lost = True
                return


@contextmanager
def runner(jobs: int, cluster: str | None) -> Iterator[Runner]:
    """Yield a function that runs numbered trials, and gives their verdicts as they come."""
    if cluster is None:
        yield partial(_locally, jobs)
        return
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(cluster, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {cluster}: {error}") from error
    with client, client.as_current():
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            raise InputError(f"the Dask scheduler at {cluster} has no workers") from None
        yield _Cluster(client, jobs)


def verdicts(
    run: Runner, trials: list[Trial], checkpoint: Checkpoint | None
) -> Iterator[tuple[int, Verdict]]:
    """Each trial's position and verdict: from the checkpoint, or else run and kept there."""
    pending = {}
    for number, trial in enumerate(trials):
        if checkpoint and (kept := checkpoint.recall(trial)):
            yield number, kept
        else:
            pending[number] = trial
    for number, verdict in run(pending) if pending else ():
        if checkpoint:
            checkpoint.keep(trials[number], verdict)
        yield number, verdict

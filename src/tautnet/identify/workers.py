"""Where trials run: on threads of this process, or on a Dask cluster."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent import futures
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from tautnet.errors import InputError, TrainingError, import_extra, warn
from tautnet.identify.budget import Budget
from tautnet.identify.checkpoint import Checkpoint, Result, Task
from tautnet.threads import serial_blas

# Seconds to wait for a scheduler, and for it to have a worker.
_CONNECT_SECONDS = 5
# On Windows, Ctrl-C does not end a wait, so none lasts longer than this.
_POLL_SECONDS = 0.2


@dataclass
class Workers:
    """Runs the trials of one fit, on its budget, and keeps them in any checkpoint."""

    budget: Budget
    jobs: int
    checkpoint: Checkpoint | None = None
    client: Any = None

    def run(
        self, tasks: Sequence[Task[Result]], seen: Callable[[Result], None] = lambda _: None
    ) -> list[Result]:
        """The tasks' results in order. ``seen`` is told of each as it comes.

        Once the budget says stop, only the first task is sure to have one, if an untrained one.
        """
        budget, kept = self.budget, self.checkpoint
        recalled = {k: kept.recall(task) for k, task in enumerate(tasks)} if kept else {}
        done = {number: result for number, result in recalled.items() if result is not None}
        try:
            with closing(
                self._results({k: t for k, t in enumerate(tasks) if k not in done})
            ) as new:
                for number, result in new:
                    done[number], whole = result, not budget.stop()
                    if kept and whole:
                        kept.keep(tasks[number], result)
                    seen(result)
        except KeyboardInterrupt:
            if budget.interrupted or not (done or budget.spent):
                raise
            budget.interrupted = True
        if tasks and 0 not in done:
            done[0] = tasks[0].run(budget)
        budget.spent += sum(tasks[number].cost(done[number]) for number in sorted(done))
        return [done[number] for number in sorted(done)]

    def _results(self, tasks: dict[int, Task[Result]]) -> Generator[tuple[int, Result], None, None]:
        left = dict(tasks)
        for number, result in (
            self._remotely(tasks) if self.client and not self.budget.stop() else ()
        ):
            del left[number]
            yield number, result
        if min(self.jobs, len(left)) > 1:
            yield from self._on_threads(left)
        else:
            yield from ((k, t.run(self.budget)) for k, t in left.items() if not self.budget.stop())

    def _on_threads(self, tasks: dict[int, Task[Result]]) -> Iterator[tuple[int, Result]]:
        def run(task: Task[Result]) -> Result | None:
            return None if self.budget.stop() else task.run(self.budget)

        with futures.ThreadPoolExecutor(self.jobs) as pool:
            numbers = {pool.submit(run, task): number for number, task in tasks.items()}
            before = self.budget.interrupted
            try:
                while numbers:
                    for future in futures.wait(numbers, _POLL_SECONDS, "FIRST_COMPLETED").done:
                        number, result = numbers.pop(future), future.result()
                        if result is not None:
                            yield number, result
            finally:
                # Whatever ends the wait, the threads must not train on.
                self.budget.interrupted = before or bool(numbers)
                pool.shutdown()
                self.budget.interrupted = before

    def _remotely(self, tasks: dict[int, Task[Result]]) -> Iterator[tuple[int, Result]]:
        """The scheduler reruns a lost worker's trials. With no worker left, they run here."""
        client, wait, served = self.client, import_extra("distributed", "dask").wait, time.time()
        numbers = {
            client.submit(partial(_on_a_worker, task, self.budget), pure=False): number
            for number, task in tasks.items()
        }
        while numbers and self.budget.left > -2 * _POLL_SECONDS:
            with suppress(TimeoutError):
                wait(list(numbers), _POLL_SECONDS, "FIRST_COMPLETED")
            for future in [future for future in numbers if future.done()]:
                if future.status == "error":
                    raise TrainingError(
                        f"a trial failed on the cluster ({future.exception()!r}). Each worker "
                        "needs this version of tautnet"
                    )
                # A result that is lost with its worker is computed again.
                with suppress(Exception):
                    result = future.result(_CONNECT_SECONDS)
                    yield numbers.pop(future), result
                    served = time.time()
            if client.status == "running" and client.nthreads():
                served = time.time()
            elif time.time() > served + _CONNECT_SECONDS:
                warn("the cluster has lost its workers, so the search goes on here")
                self.client = None
                return


def _on_a_worker(task: Task[Result], budget: Budget) -> Result:
    with serial_blas():
        return task.run(budget)


@contextmanager
def connected(cluster: str | None) -> Iterator[Any]:
    """Yield a client of this Dask scheduler, or None without one."""
    if cluster is None:
        yield None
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
        yield client

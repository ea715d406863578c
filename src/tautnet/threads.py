"""Threads for kernels, which release the interpreter lock."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks for it)
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from tautnet.errors import require_count

Item = TypeVar("Item")
Result = TypeVar("Result")


def count_jobs(jobs: int | None) -> int:
    """The number of cores to use: all of them when ``jobs`` is None or, as in joblib, -1."""
    if jobs is None or jobs == -1:
        return int(cpu_count())
    require_count("jobs", jobs, 1)
    return jobs


def spread(work: Callable[[Item], Result], items: Sequence[Item], jobs: int) -> Iterator[Result]:
    """``work(item)`` for each item in order, computed on up to ``jobs`` threads."""
    return map(work, items) if min(jobs, len(items)) <= 1 else _threaded(work, items, jobs)


def _threaded(work: Callable[[Item], Result], items: Sequence[Item], jobs: int) -> Iterator[Result]:
    with ThreadPoolExecutor(jobs) as pool:
        yield from pool.map(work, items)


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


def _limit() -> Any:
    return _controller().limit(limits=1, user_api="blas")


@contextmanager
def _limit_from_own_thread() -> Iterator[None]:
    """threadpoolctl lets only the thread that set a limit lift it, and a caller may leave first."""
    with ThreadPoolExecutor(1) as keeper:
        limit = keeper.submit(lambda: _limit().__enter__()).result()
        try:
            yield
        finally:
            keeper.submit(limit.__exit__, None, None, None).result()


class _SerialBlas:
    """Most BLAS builds have one limit a process: the first caller sets it, the last lifts it."""

    def __init__(self) -> None:
        self._lock, self._callers, self._shared = Lock(), 0, ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._callers:
                self._shared.enter_context(_limit_from_own_thread())
            self._callers += 1
        try:
            with _limit():  # other builds have one for each thread
                yield
        finally:
            with self._lock:
                self._callers -= 1
                if not self._callers:
                    self._shared.close()


# Keeps BLAS on one thread: the matrices are small, and its threads would reorder sums.
serial_blas = _SerialBlas()

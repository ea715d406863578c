"""Threads for kernels, which release the interpreter lock."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import TypeVar, cast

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


def serial_blas() -> AbstractContextManager[object]:
    """Keep BLAS on one thread: the matrices are small, and its threads would reorder sums."""
    return cast(AbstractContextManager[object], _controller().limit(limits=1, user_api="blas"))

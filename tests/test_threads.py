from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from threadpoolctl import threadpool_info

from tautnet.threads import serial_blas


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_overlapping_calls_keep_blas_serial_and_then_give_its_threads_back():
    entered, first_left = Event(), Event()

    def second():
        with serial_blas():
            entered.set()
            first_left.wait()
            return blas_threads()

    if (before := blas_threads()) == {1}:
        pytest.skip("BLAS has only one thread here")
    with ThreadPoolExecutor(1) as pool:
        with serial_blas():
            during = pool.submit(second)
            entered.wait()
        first_left.set()
        assert (during.result(), blas_threads()) == ({1}, before)

"""Concurrent I/O. On S3, each small request mostly waits."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

IO_THREAD_COUNT = 16


def map_in_threads[T, R](
    function: Callable[[T], R], items: Iterable[T], thread_count: int = IO_THREAD_COUNT
) -> list[R]:
    """Keeps the order of `items`. An exception or an interrupt cancels the calls that have not started."""
    pool = ThreadPoolExecutor(thread_count)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)

"""Running work on several threads, with the same result on any number."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 256


def _read_thread_limit() -> int | None:
    """OMP_NUM_THREADS may list a number for each level of nesting. As in OpenMP, nonsense is no limit."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(outermost) if outermost.isdecimal() and int(outermost) > 0 else None


# Read once, as BLAS does: a local Dask cluster later sets the variable to 1 here, for its workers' sake.
THREAD_LIMIT = _read_thread_limit()


class _Local(threading.local):
    stop: threading.Event | None = None  # that of the `map` this thread is working for


_local = _Local()


def parallel_map(
    function: Callable[[Item], Result], items: Sequence[Item], count: int | None
) -> list[Result]:
    """The results in order, on up to `count` threads of which the caller's is one.

    Threads take the items in order. A map within a map stays on its thread. Of several errors, the earliest
    item's is raised.
    """
    if len(items) < 2 or _local.stop is not None:
        return [function(item) for item in unless_stopped(items)]
    results: list[Any] = [None] * len(items)
    errors: dict[int, Exception] = {}
    waiting, stop = iter(range(len(items))), threading.Event()

    def work() -> None:
        _local.stop = stop
        try:
            for number in waiting:
                try:
                    results[number] = function(items[number])
                except Exception as error:
                    errors[number] = error
                if errors or stop.is_set():
                    return
        finally:
            _local.stop = None

    with single_threaded_blas():
        helpers = _start_helpers(work, count, len(items))
        try:
            work()
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
        finally:
            stop.set()
    if errors:
        raise errors[min(errors)]
    return results


def _start_helpers(work: Callable[[], None], count: int | None, n_items: int) -> list[Future[None]]:
    """Python shuts its thread pools when the main thread ends. From then on the caller works alone."""
    helpers: list[Future[None]] = []
    if threading.main_thread().is_alive():
        try:
            for _ in range(min(count or _default_count(), n_items) - 1):
                helpers.append(_pool().submit(work))
        except RuntimeError as error:
            if "shutdown" not in str(error):  # the main thread may be ending just now
                raise
    return helpers


@contextmanager
def on_this_thread() -> Iterator[None]:
    """Keep every `map` on the calling thread, where something else shares out the cores."""
    before, _local.stop = _local.stop, _local.stop or threading.Event()
    try:
        with single_threaded_blas():
            yield
    finally:
        _local.stop = before


def unless_stopped(items: Iterable[Item]) -> Iterator[Item]:
    """The items, until the `map` that this thread works for is interrupted."""
    for item in items:
        if _local.stop is not None and _local.stop.is_set():
            raise CancelledError
        yield item


@cache
def _default_count() -> int:
    from joblib import cpu_count  # slow to import, and a small job never needs it

    return min(int(cpu_count()), THREAD_LIMIT or MOST_THREADS, MOST_THREADS)


@cache
def _pool() -> Executor:
    from concurrent.futures import ThreadPoolExecutor  # cannot be imported once the main thread has ended

    return ThreadPoolExecutor(MOST_THREADS, thread_name_prefix="sojourn")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


@cache
def _blas_libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


class _BlasUsers:
    """The limit is process-wide, so the first of several callers sets it and the last lifts it."""

    lock = threading.Lock()
    count = 0
    usual: tuple[int, ...] = ()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep NumPy's own threads from competing with ours, or from changing the order of a sum."""
    with _BlasUsers.lock:
        if _BlasUsers.count == 0:
            _BlasUsers.usual = tuple(library.get_num_threads() for library in _blas_libraries())
            for library in _blas_libraries():
                library.set_num_threads(1)
        _BlasUsers.count += 1
    try:
        yield
    finally:
        with _BlasUsers.lock:
            _BlasUsers.count -= 1
            if _BlasUsers.count == 0:
                for library, count in zip(_blas_libraries(), _BlasUsers.usual, strict=True):
                    library.set_num_threads(count)

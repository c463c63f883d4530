"""Running work on several threads, with the same result on any number."""

import itertools
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import cache
from queue import SimpleQueue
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
    # Once the main thread has ended, Python may start no other.
    if len(items) < 2 or _local.stop is not None or not threading.main_thread().is_alive():
        return [function(item) for item in unless_stopped(items)]
    job = _Map(function, items)
    with single_threaded_blas():
        _helpers.offer(job.work, min(count or _default_count(), len(items)) - 1)
        try:
            job.work()
            job.unfinished.acquire()
        finally:
            job.stop.set()
    if job.errors:
        raise job.errors[min(job.errors)]
    return job.results


class _Map:
    """The items of one `parallel_map`, for any threads that come to `work`."""

    def __init__(self, function: Callable[[Any], Any], items: Sequence[Any]) -> None:
        self._function, self._items = function, items
        self._waiting, self._n_finished = iter(range(len(items))), itertools.count(1)
        self.results: list[Any] = [None] * len(items)
        self.errors: dict[int, BaseException] = {}
        self.stop, self.unfinished = threading.Event(), threading.Lock()
        self.unfinished.acquire()

    def work(self) -> None:
        """Take items until none is left. One that is taken is run, as a later one may wait for it."""
        _local.stop, goes_on = self.stop, not (self.errors or self.stop.is_set())
        try:
            for number in self._waiting:
                try:
                    if goes_on:
                        self.results[number] = self._function(self._items[number])
                except BaseException as error:
                    self.errors[number] = error
                    if (
                        not isinstance(error, Exception)
                        and threading.current_thread() is threading.main_thread()
                    ):
                        raise  # Ctrl-C does not wait for the others
                if next(self._n_finished) == len(self._items):
                    self.unfinished.release()
                goes_on = not (self.errors or self.stop.is_set())
        finally:
            _local.stop = None


class _Helpers:
    """Threads that wait for work. A future would take as long to hand over as a block takes to run."""

    def __init__(self) -> None:
        self._queue: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._count, self._lock = 0, threading.Lock()

    def offer(self, work: Callable[[], None], count: int) -> None:
        """Have up to `count` threads call `work`. If the system gives fewer, those do it all."""
        if count > self._count:
            with self._lock, suppress(RuntimeError):
                while count > self._count:
                    threading.Thread(target=self._serve, name=f"sojourn-{self._count}", daemon=True).start()
                    self._count += 1
        for _ in range(min(count, self._count)):
            self._queue.put(work)

    def _serve(self) -> None:
        while True:
            self._queue.get()()


_helpers = _Helpers()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.__init__)  # type: ignore[misc]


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
    try:
        from joblib import cpu_count  # slow to import, and a small job never needs it
    except ModuleNotFoundError:  # benchmarks/gpu.py runs from a checkout, where little may be installed
        from os import cpu_count

    return min(int(cpu_count() or 1), THREAD_LIMIT or MOST_THREADS, MOST_THREADS)


@cache
def _blas_libraries() -> list[tuple[Callable[[], int], Callable[[int], None]]]:
    """For each, the functions that get and set its number of threads."""
    try:
        from threadpoolctl import ThreadpoolController
    except ModuleNotFoundError:  # as above
        return []

    libraries = ThreadpoolController().select(user_api="blas").lib_controllers
    return [(library.get_num_threads, library.set_num_threads) for library in libraries]


class _BlasUsers:
    """The limit is process-wide, so the first of several callers sets it and the last lifts it."""

    lock = threading.Lock()
    count = 0
    usual: Sequence[int] = ()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep NumPy's own threads from competing with ours, or from changing the order of a sum."""
    with _BlasUsers.lock:
        if _BlasUsers.count == 0:
            _BlasUsers.usual = [get() for get, _ in _blas_libraries()]
            for _, set_count in _blas_libraries():
                set_count(1)
        _BlasUsers.count += 1
    try:
        yield
    finally:
        with _BlasUsers.lock:
            _BlasUsers.count -= 1
            if _BlasUsers.count == 0:
                for (_, set_count), count in zip(_blas_libraries(), _BlasUsers.usual, strict=True):
                    set_count(count)

"""Partitions that stay on the workers of a Dask cluster. Dask does all the scheduling."""

import pkgutil
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from itertools import cycle
from typing import Any, Protocol
from weakref import WeakSet

from sojourn.common.extras import require
from sojourn.engine.cpu.pool import on_this_thread
from sojourn.errors import SojournError
from sojourn.partitions.base import Locator, Partitions, Selector, catching

PATIENCE = 10  # seconds to wait for a scheduler's answer
_WORKER_PATIENCE = 60
_PART_CELLS = 1 << 24
_TRIES = 4
_VERSION = "sojourn:__version__"

_checked_clients: WeakSet[Any] = WeakSet()


class DaskClient(Protocol):
    """A `dask.distributed.Client`."""

    def scheduler_info(self) -> Any: ...


def is_client(engine: object) -> bool:
    return "distributed" in sys.modules and isinstance(engine, sys.modules["distributed"].Client)


@contextmanager
def connect(address: str) -> Iterator[Any]:
    distributed = require("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=PATIENCE, set_as_default=False)
    except OSError:
        raise SojournError(
            f"no Dask scheduler answered at {address} within {PATIENCE} s; "
            "check the address, and that `dask scheduler` is running there"
        ) from None
    except (ValueError, TypeError) as error:
        raise SojournError(
            f"{address!r} is not a scheduler's address, as is tcp://HOST:8786: {error}"
        ) from None
    with client:
        yield client


def slots(client: Any) -> list[str]:
    """A worker's address for each thread of the cluster."""
    _require_running(client)
    try:
        client.wait_for_workers(1, timeout=_WORKER_PATIENCE)
    except TimeoutError:
        raise SojournError(
            f"the Dask scheduler has had no workers for {_WORKER_PATIENCE} s; start some with `dask worker`"
        ) from None
    if client not in _checked_clients:
        _require_same_version(client)
        _checked_clients.add(client)
    threads = client.nthreads()
    return [worker for turn in range(max(threads.values())) for worker in threads if turn < threads[worker]]


def count_parts(client: Any, n_cells: int) -> int:
    """As few as keep every thread equally busy, since each partition costs a task in every step."""
    threads = len(slots(client))
    return threads * -(-n_cells // (threads * _PART_CELLS))


def _require_running(client: Any) -> None:
    if client.status != "running":
        raise SojournError(f"the Dask client is {client.status}: it cannot reach its scheduler")


def _require_same_version(client: Any) -> None:
    """A worker that cannot unpickle a task dies, and Dask then waits for another.

    The scheduler unpickles tasks too. The question put to each is a function of the standard library, so
    that a machine without sojourn can answer it.
    """
    ours = pkgutil.resolve_name(_VERSION)
    workers = client.run(pkgutil.resolve_name, _VERSION, on_error="return")
    answers = {f"worker {address}": answer for address, answer in workers.items()}
    try:
        answers["scheduler"] = client.run_on_scheduler(pkgutil.resolve_name, _VERSION)
    except (ImportError, AttributeError) as error:
        answers["scheduler"] = error
    for machine, theirs in answers.items():
        if theirs != ours and not isinstance(theirs, OSError):  # Dask itself copes with a lost worker
            fault = (
                f"has sojourn {theirs}" if isinstance(theirs, str) else f"cannot import sojourn ({theirs})"
            )
            raise SojournError(f"the Dask {machine} {fault}; install sojourn {ours} on every machine")


class OnWorkers(Partitions):
    """`place` puts the partitions on the workers. Dask makes again what a lost worker had computed; what it
    had been sent is placed again from here.
    """

    def __init__(
        self,
        client: Any,
        place: Callable[[], list[Any]],
        locator: Locator | None = None,
        origin: "OnWorkers | None" = None,
    ) -> None:
        super().__init__(locator)
        self.client, self._place, self._origin = client, place, origin
        self._futures: list[Any] = []

    @property
    def futures(self) -> list[Any]:
        self._futures = self._futures or self._place()
        return self._futures

    def count(self) -> int:
        return len(self.futures)

    def mapped(self, function: Callable[[Any], Any]) -> "OnWorkers":
        return OnWorkers(self.client, partial(self.submit, function), self.locator, self)

    def release_for(self, successor: "OnWorkers") -> None:
        """Make the partitions that are mapped from these now, so that the workers can drop these."""
        successor._futures = successor._place()
        self._futures = []

    def _results(self, function: Callable[..., Any], only: Selector) -> Iterator[Any]:
        for _ in range(_TRIES):
            _require_running(self.client)
            try:
                with explaining_deaths():
                    return iter(list(self.client.gather(self.submit(function, only))))
            except CancelledError:
                self._forget()
        raise SojournError(f"the cluster lost the data {_TRIES} times in a row; see the workers' logs")

    def submit(self, function: Callable[..., Any], only: Selector = None) -> list[Any]:
        task, futures = partial(_run, function), self.futures
        lists = [futures] if only is None else [[futures[number] for number in only], list(only.values())]
        return list(self.client.map(task, *lists, pure=False))

    def _forget(self) -> None:
        self._futures = []
        if self._origin is not None:
            self._origin._forget()


def sending(client: Any, partitions: Callable[[], Iterable[Any]]) -> Callable[[], list[Any]]:
    """A function that puts partitions from this machine on the workers, one at a time."""

    def place() -> list[Any]:
        pairs = zip(partitions(), cycle(slots(client)))
        return [client.scatter([own], workers=[worker], hash=False)[0] for own, worker in pairs]

    return place


def _run(function: Callable[..., Any], partition: Any, *arguments: Any) -> Any:
    """A task has one of its worker's threads."""
    with on_this_thread():
        return catching(function, partition, *arguments)


@contextmanager
def explaining_deaths() -> Iterator[None]:
    try:
        yield
    except require("distributed", "dask").KilledWorker:
        raise SojournError(
            "one part of the data killed every worker that took it, most likely for lack of memory; "
            "a sequence must fit on one worker, and the workers' logs say more"
        ) from None

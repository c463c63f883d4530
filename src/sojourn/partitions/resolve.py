"""From a user's data and `engine=` to where the data lie, and who computes."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from sojourn.data import frames
from sojourn.data.sequences import Sequences
from sojourn.engine.base import Engine
from sojourn.engine.choice import choose_engine
from sojourn.errors import DataError, SojournError
from sojourn.partitions.base import InMemory, Partitions, located
from sojourn.partitions.dask_cluster import OnWorkers, count_parts, is_client, sending
from sojourn.partitions.dask_frame import shuffled
from sojourn.partitions.iterable import Source, is_source
from sojourn.path import Path


def resolve(x: Any, engine: object) -> tuple[Partitions, Engine]:
    """The data as partitions, and the engine that runs on each.

    A Dask client says where the data lie: each of its workers then runs the default engine.
    """
    if engine is None and type(x) in (np.ndarray, Sequences):
        return InMemory(Sequences.of(x)), choose_engine()
    client = engine if is_client(engine) else None
    chosen = choose_engine(None if client else engine)
    if isinstance(x, Partitions):
        return x, chosen
    table = Sequences.from_table(x) if frames.is_dask_frame(x) else x
    if client and isinstance(table, frames.DaskTable):
        return shuffled(table, client), chosen
    if is_source(table):
        source = Source(x)
        return OnWorkers(
            client, sending(client, source.__iter__), source.locator
        ) if client else source, chosen
    data = Sequences.of(table)
    return _Scattered(data, client) if client else InMemory(data), chosen


def in_memory(x: Any, purpose: str) -> Sequences:
    """The data, for a `purpose` that needs all their rows at once."""
    partitions = resolve(x, None)[0]
    if not isinstance(partitions, InMemory):
        raise SojournError(f"{purpose} needs the data in memory, not a source that is read in parts")
    whole: Sequences = partitions.whole
    return whole


class _Scattered(OnWorkers):
    """Data in memory, sent to the workers in partitions of about equal size."""

    def __init__(self, data: Sequences, client: Any) -> None:
        count = count_parts(client, data.n_rows * data.n_columns)
        middles = data.stops - data.lengths / 2
        edges = np.unique(middles.searchsorted(np.linspace(0, data.n_rows, count + 1)))

        def partitions() -> Iterator[Sequences]:
            return (data.as_stacked().subset(np.arange(first, stop)) for first, stop in pairwise(edges))

        def locator(error: DataError, number: int, row: int) -> DataError:
            row += int(data.begins[edges[number]])
            return located(error, data.place(row), row)

        super().__init__(client, sending(client, partitions), locator)
        self._order = data.order

    def path(self, decode: Callable[[Any], Path]) -> Path:
        return Path.joined(list(self.map(decode))).put_back(self._order)

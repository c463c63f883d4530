"""Where a job runs: on data in memory, on a source of parts, or on a cluster."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, cast

import numpy as np

from sojourn import frames
from sojourn.arrays import Array
from sojourn.engine.cluster import OnWorkers, count_parts, is_client
from sojourn.engine.dask_frames import FrameOnWorkers
from sojourn.engine.parts import Parts, placed
from sojourn.engine.source import Source, is_source
from sojourn.engine.threads import Threads, engine_or_default
from sojourn.errors import DataError, SojournError
from sojourn.sequences import LazySequences, Sequences


def place(x: Any, engine: Any, after: Any = None) -> tuple[Sequences | Parts, Threads]:
    """The data where the engine will find them, and the threads for whatever runs on this machine.

    Data that go on `after` earlier rows must be in memory.
    """
    client = engine if is_client(engine) else None
    threads = engine_or_default(None if client else engine)
    if after is not None and (client or comes_in_parts(x) or comes_in_parts(after)):
        raise SojournError("after= needs the data in this machine's memory, not in parts or on a cluster")
    if isinstance(x, Parts):
        return x, threads
    if comes_in_parts(x):
        source = Source(x)
        return OnWorkers.sent(client, source.__iter__, source.blame) if client else source, threads
    data = Sequences.of(x)
    if client is None:
        return data, threads
    return _shuffled(data, client) if isinstance(data, LazySequences) else _cut(data, client), threads


def comes_in_parts(x: Any) -> bool:
    return isinstance(x, Parts) or (not frames.is_dask_frame(x) and is_source(x))


def _shuffled(data: LazySequences, client: Any) -> FrameOnWorkers:
    """Shuffled once, and kept on the workers for as long as `data` is kept."""
    if data.placed is None or data.placed.client is not client:
        data.placed = FrameOnWorkers(data, client)
    return data.placed  # type: ignore[no-any-return]


class CutOnWorkers(OnWorkers):
    """The parts of data in memory. Their results are stacked, and `order` is that of the whole."""

    order: Array | None = None


def _cut(data: Sequences, client: Any) -> OnWorkers:
    """Parts of about equal size, cut between sequences."""
    n_parts = count_parts(client, data.n_rows * data.n_columns)
    middles = data.stops - data.lengths / 2
    edges = np.unique(middles.searchsorted(np.linspace(0, data.n_rows, n_parts + 1)))

    def parts() -> Iterator[Sequences]:
        return (data.as_stacked().subset(np.arange(first, stop)) for first, stop in pairwise(edges))

    def blame(error: DataError, number: int, row: int) -> DataError:
        row += int(data.begins[edges[number]])
        return placed(error, data.place(row), row)

    cut = cast(CutOnWorkers, CutOnWorkers.sent(client, parts, blame))
    cut.order = data.order
    return cut

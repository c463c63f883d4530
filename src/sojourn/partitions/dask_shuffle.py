"""Shuffling a Dask frame so that each partition holds whole sequences, in order of first appearance.

The order makes a fit see the same sample of rows, and so give the same result, however the frame was divided.
"""

from typing import Any

import numpy as np

from sojourn.common.arrays import Array
from sojourn.errors import DataError
from sojourn.partitions.dask_cluster import count_parts, explaining_deaths

RECORD = "sojourn record"
"""The column that says where a row came from: its partition or file, shifted, and its row there."""
FIRST = "sojourn first"
"""The record of the first row of a row's sequence."""
ROW_BITS = 40

_MARKS = 256  # taken from each partition, to find even cuts
_COPIES = 4  # of a sequence, while it is sorted


def regrouped(client: Any, frame: Any, by: str | None, part_rows: int | None = None) -> list[Any]:
    """A future for each new partition, whose index is FIRST. Rows with an empty `by` go to the first."""
    shuffled = frame if by is None else frame.shuffle(by, ignore_index=True)
    marked = shuffled.map_partitions(_with_firsts, by, meta=_with_firsts(frame._meta, by))
    with explaining_deaths():
        marked = client.persist(marked)
        surveys = client.gather(client.map(_survey, partitions(client, marked), pure=False))
    marks, weights, longest = map(np.concatenate, zip(*surveys, strict=True))
    if len(marks) == 0:
        raise DataError("the data are empty: there are no rows")
    size, rows = max(longest.tolist()) if by else longest.sum(axis=0)
    _require_room(client, size, rows, by)

    order = marks.argsort()
    marks, before = marks[order], np.cumsum(weights[order]) - weights[order]
    n_rows = round(weights.sum())
    n_parts = -(-n_rows // part_rows) if part_rows else count_parts(client, n_rows * len(frame.columns))
    targets = np.arange(1, n_parts) / n_parts * n_rows
    cuts = np.unique(marks[before.searchsorted(targets).clip(max=len(marks) - 1)])
    cuts = cuts[cuts > marks[marks >= 0].min(initial=marks.max())]
    return partitions(client, marked.set_index(FIRST, divisions=[-1, *cuts.tolist(), 1 << 62]))


def partitions(client: Any, frame: Any) -> list[Any]:
    return list(client.compute(frame.to_delayed()))


def origin(record: int) -> tuple[int, int]:
    """The partition or file, and the row there."""
    return divmod(int(record), 1 << ROW_BITS)


def _with_firsts(partition: Any, by: str | None) -> Any:
    if by is None:
        return partition.assign(**{FIRST: np.zeros(len(partition), np.int64)})
    groups, keys = partition[by].factorize()
    firsts = np.full(len(keys) + 1, 1 << 62)
    np.minimum.at(firsts, groups, partition[RECORD].to_numpy(np.int64))
    firsts[-1] = -1
    return partition.assign(**{FIRST: firsts[groups]})


def _survey(partition: Any) -> tuple[Array, Array, Array]:
    """Evenly spaced values of FIRST, the rows that each stands for, and the longest sequence's size."""
    firsts = np.sort(partition[FIRST].to_numpy())
    marks = firsts[:: len(firsts) // _MARKS + 1]
    rows = np.unique(firsts, return_counts=True)[1].max(initial=0)
    size = rows * (partition.memory_usage().sum() // max(len(firsts), 1))
    return marks, np.full(len(marks), len(firsts) / max(len(marks), 1)), np.array([[size, rows]])


def _require_room(client: Any, size: int, rows: int, by: str | None) -> None:
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    room = min((worker["memory_limit"] or np.inf for worker in workers), default=np.inf)
    if _COPIES * size > room:
        what = f"a sequence has {rows:,} rows" if by else f"without `by`, all {rows:,} rows are one sequence"
        raise DataError(
            f"{what}, which needs about {_COPIES * size / 1e6:,.0f} MB on one worker, but a worker has "
            f"{room / 1e6:,.0f} MB; name the column that divides the rows, or give the workers more memory"
        )

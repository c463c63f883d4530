"""Decide whether the files of a pattern are apart, each with its own sequences, or pieces of one table."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from sojourn.common.arrays import Array
from sojourn.tables.dates import read_times
from sojourn.tables.direction import Timeline, group_numbers
from sojourn.tables.partitioned.on_cluster import OnCluster
from sojourn.tables.partitioned.on_disk import OnDisk
from sojourn.tables.recipe import Recipe
from sojourn.tables.table import Table, TableColumn


def with_files_settled(recipe: Recipe, store: OnDisk | OnCluster, head: Table) -> Recipe:
    """The completed recipe, with `by_file` set unless something says that sequences go on across files.

    That is --files joined, --by, or a time that no two files share. A bin's time is its place in the genome.
    """
    if sum(file.n_rows > 0 for file in store.files.files) < 2:
        return recipe
    if recipe.files or (recipe.by and not recipe.bins):
        return replace(recipe, by_file=recipe.files == "apart")
    time = [head.column(name) for name in recipe.time] or _rising_suspects(recipe, head)
    return replace(recipe, by_file=not time or _any_shared(store.hashes([*recipe.grouping(head), *time])))


def _rising_suspects(recipe: Recipe, head: Table) -> list[TableColumn]:
    """The columns such as `t` that may be the time, and that rise through the first rows of all files."""

    def rises(column: TableColumn) -> bool:
        line = Timeline.of(group_numbers(head, []), [read_times(head, column, recipe.dates, strict=False)])
        return line.n_rises > 0 and not line.n_falls

    return [] if recipe.file_order else list(filter(rises, map(head.column, recipe.suspects)))


def _any_shared(by_file: Iterable[Array]) -> bool:
    """Whether two of these arrays of distinct values have one in common."""
    seen: list[Array] = []
    for count, values in enumerate(by_file, start=1):
        seen.append(values)
        # Files that share their times mostly show it early, so look after 2, 4, 8 and so on.
        if count.bit_count() == 1 and _has_repeats(seen):
            return True
    return _has_repeats(seen)


def _has_repeats(arrays: list[Array]) -> bool:
    values = np.concatenate(arrays)
    values.sort()
    return bool((values[1:] == values[:-1]).any())

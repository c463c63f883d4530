"""Files on disk or on a cluster, as partitions that are each a `Series`."""

from collections.abc import Collection
from functools import partial

from sojourn.partitions.base import Partitions, located
from sojourn.tables.partitioned.on_cluster import OnCluster
from sojourn.tables.partitioned.on_disk import OnDisk
from sojourn.tables.recipe import Recipe
from sojourn.tables.series import Series, as_steps, read_rows
from sojourn.tables.table import Table


def read_partitions(
    store: OnDisk | OnCluster,
    recipe: Recipe,
    symbolic: Collection[str],
    *,
    part_rows: int | None,
    all_columns: bool,
) -> Partitions:
    """As `read_series`, for each partition in its turn. An error about a step names its file and row.

    The partitions' tables hold only the recipe's columns, unless `all_columns` is set.
    """
    columns = store.files.columns
    used = {*recipe.columns, *recipe.covariates, recipe.by, *recipe.time, *recipe.suspects, recipe.labels}
    used.add(recipe.weights)
    used.update(recipe.bins.names if recipe.bins else ())
    kept = [column for column in columns if all_columns or column.name in used]
    by = recipe.grouping(store.files.table(store.database, columns))
    for column in () if recipe.by_file else by:
        store.files.require_same_type(column)
    partitions = store.partitions(by, kept, part_rows, partial(_read, recipe, symbolic))
    partitions.locator = lambda error, number, step: located(
        error, partitions.one(number, Series.place, step)
    )
    return partitions


def _read(recipe: Recipe, symbolic: Collection[str], table: Table) -> Series:
    return as_steps(read_rows(table, recipe, symbolic))

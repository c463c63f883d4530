"""Open a command's data: a table, a FASTA file, a pattern of files, or files on a cluster.

`open_input` gives any of them as partitions of observations, of which a small file has one. `open_series`
is for the commands that need all rows in memory.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from sojourn.cli.options import PartitionOptions
from sojourn.common.standard_input import STANDARD_INPUT, input_name
from sojourn.errors import DataError, SojournError
from sojourn.files.fasta import is_fasta
from sojourn.partitions.base import InMemory, Partitions, Selector, located
from sojourn.partitions.dask_cluster import connect
from sojourn.tables.continuation import continued
from sojourn.tables.genome import open_genome
from sojourn.tables.observations import Coverage, Observations, require_coverage
from sojourn.tables.open import open_table
from sojourn.tables.partitioned.glob import files_of, is_large, is_pattern, open_bounded
from sojourn.tables.partitioned.joining import with_files_settled
from sojourn.tables.partitioned.on_cluster import OnCluster
from sojourn.tables.partitioned.on_disk import OnDisk
from sojourn.tables.partitioned.series import read_partitions
from sojourn.tables.partitioned.write import Writer, keep_as_folder, merge, paths_beside, write_partition
from sojourn.tables.recipe import Recipe
from sojourn.tables.series import read_rows, read_series
from sojourn.tables.table import Table
from sojourn.tables.wide import lengthened


@dataclass(frozen=True)
class Reader(ABC):
    """Decides how data are read, for a saved model or a new one. `asked` is what the options say."""

    asked: Recipe

    @property
    def opening(self) -> Recipe:
        """The options with which files are opened, before there is a table to plan for."""
        return self.asked

    @abstractmethod
    def plan(self, table: Table) -> tuple[Recipe, Collection[str]]:
        """The completed recipe for a table, and the columns to read as symbols."""

    @abstractmethod
    def check_bases(self, path: str) -> None:
        """Refuse a FASTA file, if the model cannot be one of bases."""


@dataclass(frozen=True)
class Input:
    """Open data, as `partitions` that are each `Observations`. Use `table` for its name and columns only."""

    table: Table
    recipe: Recipe
    partitions: Partitions

    def map(self, function: Callable[..., Any], arguments: Selector = None) -> list[Any]:
        """As `Partitions.map` over all partitions, and then check what only the whole must have."""
        found = list(self.partitions.map(partial(_with_coverage, function), arguments))
        require_coverage([coverage for _, coverage in found], self.recipe, self.table.name)
        return [result for result, _ in found]

    def write(self, writer: Writer, path: Path | None) -> None:
        """Have `writer` write the results of every partition, as one output."""
        self.map(lambda series: writer(series, path))


@dataclass(frozen=True)
class _PartitionedInput(Input):
    """Each partition's results are written where it lies, and then gathered."""

    options: PartitionOptions
    copies_rows: bool

    def write(self, writer: Writer, path: Path | None) -> None:
        database, folder = self.table.database, self.options.output_folder(path)
        # Workers cannot reach this machine's scratch folder, so they write beside the output.
        beside = path if path and self.options.scheduler else database.scratch / "output"
        with paths_beside(beside, self.partitions.count()) as paths:
            with_records = self.copies_rows and folder is None
            self.map(partial(write_partition, writer, with_records), dict(enumerate(paths)))
            if folder:
                keep_as_folder(paths, folder)
            else:
                merge(database, paths, path, self.table.separator if self.copies_rows else ",")


def _with_coverage(function: Callable[..., Any], series: Observations, *more: Any) -> tuple[Any, Coverage]:
    return function(series, *more), series.coverage


@contextmanager
def open_input(
    data: str,
    reader: Reader,
    options: PartitionOptions,
    *,
    after: str | None = None,
    in_memory_for: Mapping[str, object] | None = None,
    copies_rows: bool = False,
) -> Iterator[Input]:
    """Open `data` as partitions. A DataError raised inside names its file and row.

    `in_memory_for` has the values of options that need all rows in memory, by name. If one is set, as with
    `after`, a large file is read whole. `copies_rows` says that the output will repeat the input's rows.
    """
    needs = {
        **(in_memory_for or {}),
        "--after": after,
        "a FASTA file": is_fasta(data),
        "--wide": reader.opening.wide,
    }
    if not _is_partitioned(data, options, [name for name, value in needs.items() if value]):
        with open_series(data, reader, after) as series:
            yield Input(series.table, series.recipe, InMemory(series))
        return
    with _open_store(data, reader.opening, options.scheduler) as store:
        head = store.head()
        recipe, symbolic = reader.plan(head)  # what the first rows decide holds for all
        recipe = with_files_settled(replace(recipe, files=options.files or recipe.files), store, head)
        partitions = read_partitions(
            store, recipe, symbolic, part_rows=options.part_rows, all_columns=copies_rows
        )
        yield _PartitionedInput(head, recipe, partitions, options, copies_rows)


@contextmanager
def open_series(data: str, reader: Reader, after: str | None = None) -> Iterator[Observations]:
    """Read all of a table or FASTA file. A DataError raised inside names its file and row.

    The sequences go on from those in the table `after`.
    """
    if after is not None and (is_fasta(data) or is_fasta(after)):
        raise SojournError("--after goes with tables; a FASTA record is a whole sequence")
    with ExitStack() as stack:
        series: Observations
        if is_fasta(data):
            reader.check_bases(data)
            series = stack.enter_context(open_genome(data, reader.asked))
        else:
            table = lengthened(stack.enter_context(open_table(data, reader.opening)), reader.opening.wide)
            if after is None:
                series = read_series(table, *reader.plan(table))
            else:
                later = read_rows(table, *reader.plan(table))
                same_columns = replace(reader, asked=replace(reader.asked, columns=later.recipe.columns))
                earlier = stack.enter_context(open_table(after, reader.opening))
                series = continued(read_rows(earlier, *same_columns.plan(earlier)), later)
        with series.locating_errors():
            yield series


def _is_partitioned(data: str, options: PartitionOptions, needing_memory: list[str]) -> bool:
    if not (options.scheduler or options.part_rows or is_pattern(data)):
        return not needing_memory and is_large(data)
    if needing_memory:
        raise SojournError(
            f"{needing_memory[0]} needs all rows in memory, so does not go with "
            "a pattern, --scheduler or --part-rows"
        )
    if options.scheduler and data == STANDARD_INPUT:
        raise SojournError("the workers of --scheduler cannot read standard input; give files")
    return True


@contextmanager
def _open_store(data: str, asked: Recipe, scheduler: str | None) -> Iterator[OnDisk | OnCluster]:
    name, paths = input_name(data), files_of(data)
    with open_bounded(paths) as database:
        try:
            if scheduler:
                with connect(scheduler) as client:
                    yield OnCluster(name, paths, asked, database, client)
            else:
                yield OnDisk(name, paths, asked, database)
        except DataError as error:
            raise error if error.place else located(error, name) from None

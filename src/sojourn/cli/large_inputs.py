"""From a command's pattern, large file or scheduler to parts, each of which is read as a small table is."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from sojourn.cli import inputs
from sojourn.common.atomic import check_outputs
from sojourn.data.sequences import Sequences
from sojourn.errors import DataError, SojournError
from sojourn.files.fasta import is_fasta
from sojourn.model import HMM
from sojourn.partitions.base import Partitions, located
from sojourn.partitions.dask_cluster import connect
from sojourn.tables.labels import step_labels
from sojourn.tables.open import STANDARD_INPUT
from sojourn.tables.partitioned.glob import files_of, is_large, is_pattern, open_bounded
from sojourn.tables.partitioned.on_cluster import OnCluster
from sojourn.tables.partitioned.on_disk import OnDisk
from sojourn.tables.partitioned.series import read_part
from sojourn.tables.recipe import Recipe
from sojourn.tables.series import Series, is_missing
from sojourn.tables.symbols import read_symbols
from sojourn.tables.table import Table


@dataclass(frozen=True)
class Request:
    data: str
    scheduler: str | None
    part_rows: int | None

    def is_in_parts(self, needing_memory: dict[str, Any]) -> bool:
        """`needing_memory` has options that cannot be met in parts. With one, a large file is read whole."""
        given = [option for option, value in needing_memory.items() if value]
        if is_fasta(self.data):
            given.append("a FASTA file")
        if not (self.scheduler or self.part_rows or is_pattern(self.data)):
            return not given and is_large(self.data)
        if given:
            raise SojournError(
                f"{given[0]} needs all rows in memory, so does not go with "
                "a pattern, --scheduler or --part-rows"
            )
        if self.scheduler and self.data == STANDARD_INPUT:
            raise SojournError("the workers of --scheduler cannot read standard input; give files")
        return True

    @contextmanager
    def open(self, *outputs: Path | None) -> Iterator[OnDisk | OnCluster]:
        paths, name = files_of(self.data), "standard input" if self.data == STANDARD_INPUT else self.data
        check_outputs(outputs, paths)
        with ExitStack() as stack:
            database = stack.enter_context(open_bounded(paths))
            try:
                if self.scheduler:
                    yield OnCluster(name, paths, database, stack.enter_context(connect(self.scheduler)))
                else:
                    yield OnDisk(name, paths, database)
            except DataError as error:
                raise error if error.place else located(error, name) from None


class Reader(NamedTuple):
    """How to read a part. What the first rows decided holds for all."""

    recipe: Recipe
    symbolic: Sequence[str]
    model: HMM | None = None
    with_labels: bool = False

    @classmethod
    def for_model(cls, head: Table, model: HMM, remembered: Recipe, changes: Recipe) -> "Reader":
        recipe = remembered.reused(head, changes).completed(head)
        known = inputs.as_model_names(recipe.columns, remembered.columns)
        return cls(
            recipe, [name for name in recipe.columns if inputs.reads_text(model, known.get(name))], model
        )

    def tables(
        self, files: OnDisk | OnCluster, part_rows: int | None, whole_rows: bool = False
    ) -> Partitions:
        recipe, columns = self.recipe, files.union.columns
        used = {*recipe.columns, *recipe.covariates, recipe.by, recipe.time, recipe.labels}
        by = next((column for column in columns if column.name == recipe.by), None)
        if by:
            files.union.require_alike(by)
        parts = files.tables(
            by, [column for column in columns if whole_rows or column.name in used], part_rows
        )
        parts.locator = lambda error, number, step: located(error, parts.one(number, self._place, step))
        return parts

    def _place(self, table: Table, step: int) -> str:
        return read_part(table, self.recipe, self.symbolic).place(step)

    def then(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """From a function of a part's series and sequences, to one of its table."""
        return partial(self._apply, function)

    def _apply(self, function: Callable[..., Any], table: Table, *arguments: Any) -> Any:
        series = read_part(table, self.recipe, self.symbolic)
        return function(series, self._sequences(series), *arguments)

    def _sequences(self, series: Series) -> Sequences:
        labels = None
        if self.with_labels and self.recipe.labels and _has_labels(series):
            labels = step_labels(series, self.model.states if self.model else ())
        return inputs.as_sequences(series, self.model, labels)


def _has_labels(series: Series) -> bool:
    """A part need not have any."""
    column = series.table.column(series.recipe.labels or "")
    return not is_missing(read_symbols(series.table, column)).all()

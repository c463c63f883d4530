"""The recipe that a model file remembers: which columns, grouped, ordered and transformed how."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Self, get_args

from sojourn.common.formatting import printable
from sojourn.data.calendar import UNITS
from sojourn.errors import DataError, SojournError
from sojourn.tables.bins import Bins, find_bins
from sojourn.tables.dates import DateOrder, date_columns
from sojourn.tables.default_columns import default_column, track_columns
from sojourn.tables.numbers import DecimalMark
from sojourn.tables.table import Table, TableColumn
from sojourn.tables.time_columns import choose_time

Transform = Literal["log-return", "diff", "log"]
Files = Literal["apart", "joined"]
_LISTS = ("columns", "covariates", "time", "wide", "fixed", "shared")
_UNSAVED = ("filtered", "sheet", "encoding", "suspects", "bins", "by_file")
OWN_UNIT = "own"
_CHOICES = {
    "transform": get_args(Transform),
    "decimal": get_args(DecimalMark),
    "dates": get_args(DateOrder),
    "files": get_args(Files),
    "time_unit": (*UNITS, OWN_UNIT),
}
SHORTEST_WINDOW = 4
_LEAST = {"window": SHORTEST_WINDOW, "bin_size": 1, "max_gap": 0}
SAMPLED_STATE = (
    "state",
    "hidden_state",
)  # the last column that `sojourn sample` writes; it writes no time


@dataclass(frozen=True)
class Recipe:
    """How to turn a table into sequences. `decimal` and `dates` count only where cells are ambiguous.

    `covariates` are read beside the columns, and not transformed. With a `window`, each step summarises that
    many rows. `labels` names the column of known states, which only fitting and evaluating look at.
    `weights` names the one that says how many times each sequence counts. With `each_row`, every row is a
    sequence. `wide` lists the columns that `wide.lengthened` turns into steps, before all else.

    `fixed` and `shared` are the options of the fit, by which later commands count its parameters. A model in
    continuous time has a `time_unit`: that in which dates were counted, or OWN_UNIT for numbers.

    `files` says whether those of a pattern are apart or joined, where the data are not to decide. In a
    genomic track, a gap of over `max_gap` bases ends a sequence. `bin_size` is for ChromHMM's files.

    `filtered` asks for steps that let no row's result depend on a later row. `sheet` and `encoding`
    say how to open one file. `suspects` are unused columns that may be the time, and must not fall while
    rows stay in file order. `bins` are those of a track, and `by_file` keeps each sequence within one file.
    These six are never saved.
    """

    columns: tuple[str, ...] = ()
    by: str | None = None
    time: tuple[str, ...] = ()
    file_order: bool = False
    transform: Transform | None = None
    decimal: DecimalMark | None = None
    dates: DateOrder | None = None
    covariates: tuple[str, ...] = ()
    window: int | None = None
    labels: str | None = None
    files: Files | None = None
    max_gap: int | None = None
    bin_size: int | None = None
    weights: str | None = None
    each_row: bool = False
    wide: tuple[str, ...] = ()
    time_unit: str | None = None
    fixed: tuple[str, ...] = ()
    shared: tuple[str, ...] = ()
    filtered: bool = False
    sheet: str | None = None
    encoding: str | None = None
    suspects: tuple[str, ...] = field(default=(), compare=False)
    bins: Bins | None = field(default=None, compare=False)
    by_file: bool = field(default=False, compare=False)

    @classmethod
    def from_dict(cls, saved: dict[str, Any], source: str) -> Self:
        """Check a recipe from the model file `source`, which a person may have written."""
        if isinstance(saved.get("time"), str):
            saved = saved | {"time": [saved["time"]]}
        for key, value in saved.items():
            if problem := _problem(key, value):
                raise SojournError(f"{source}: the recipe's {key!r} is {value!r:.80}, but {problem}")
        lists: dict[str, Any] = {key: tuple(saved.get(key) or ()) for key in _LISTS}
        return cls(**{**saved, **lists})

    def to_dict(self) -> dict[str, Any]:
        saved = {key: getattr(self, key) for key in _SAVED}
        written = {key: list(value) if key in _LISTS else value for key, value in saved.items() if value}
        return written | {"time": self.time[0]} if len(self.time) == 1 else written

    @property
    def unit(self) -> str:
        """What a summary calls the model's steps."""
        return "windows" if self.window else "rows"

    @property
    def date_unit(self) -> str | None:
        """The `time_unit`, if the times were dates."""
        return None if self.time_unit == OWN_UNIT else self.time_unit

    def title_of(self, name: str) -> str:
        """What the values read from a column are, such as: log-return of close."""
        return f"{self.transform} of {name}" if self.transform and name not in self.covariates else name

    def title_drawn(self, name: str) -> str:
        """The name for a column of draws. Under the prices' name, returns would be transformed twice."""
        is_transformed = self.transform and name not in self.covariates
        return f"{name}_{str(self.transform).replace('-', '_')}" if is_transformed else name

    def describe(self) -> str:
        """Such as: log-return of close, by ticker, in order of date."""
        phrases = [self.title_of(", ".join(self.columns))]
        if self.wide:
            phrases[0] += f" across {', '.join(self.wide)}"
        if self.covariates:
            phrases.append(f"given {', '.join(self.covariates)}")
        if self.window:
            phrases.append(f"in windows of {self.window:,} rows")
        if self.labels:
            phrases.append(f"labelled in {self.labels}")
        if self.weights:
            phrases.append(f"weighted by {self.weights}")
        groups = ["file"] if self.by_file else []
        if self.by and not (self.bins and self.by == self.bins.chromosome):
            groups.append(self.by)
        if self.bins:
            groups.append("chromosome")
        if groups:
            phrases.append(f"by {' and '.join(groups)}")
        if self.each_row:
            phrases.append("each row a sequence")
        elif self.bins:
            counted = " counted from 1" if self.bins.from_one else ""
            gaps = f"gaps of over {self.max_gap:,} bases" if self.max_gap else "gaps"
            phrases.append(f"in bins{counted}, broken at {gaps}")
        else:
            phrases.append(f"in order of {' and '.join(self.time)}" if self.time else "in file order")
        return printable(", ".join(phrases))

    def grouping(self, table: Table) -> list[TableColumn]:
        """The columns in which the rows of a sequence are all alike, by a completed recipe."""
        names = dict.fromkeys(filter(None, (self.by, self.bins.chromosome if self.bins else None)))
        files = [table.file_column] if self.by_file and table.file_column else []
        return files + [table.column(name) for name in names]

    def completed(self, table: Table, needs_columns: bool = True) -> Self:
        """With the defaults chosen for this table, and every name spelled as the table spells it."""
        if self.file_order and self.time:
            raise SojournError("--time and --file-order contradict each other; pass one")
        if self.each_row and (self.by or self.time or self.window):
            raise SojournError(
                "with --each-row every row is a sequence, so leave out --by, --time and --window"
            )
        columns = listed_columns(table, self.columns)
        covariates = list(dict.fromkeys(listed_columns(table, self.covariates)))
        labels = table.column(self.labels) if self.labels else None
        weights = table.column(self.weights) if self.weights else None
        by = table.column(self.by) if self.by else None
        time = listed_columns(table, self.time)
        suspects: list[TableColumn] = []
        bins = self._bins_in(table, time, columns)
        if bins:
            by, time = by or table.column(bins.chromosome), [table.column(bins.start)]
        elif self.file_order:
            suspects = listed_columns(table, self.suspects)
        elif not (time or self.each_row):
            time, suspects = choose_time(table, [*columns, *filter(None, (labels, weights))], by, self.dates)
        roles = [column for column in (by, *time, labels, weights) if column]
        if needs_columns and not columns and bins:
            columns = track_columns(table, roles + covariates + listed_columns(table, bins.names))
        elif needs_columns and not columns:
            columns = [default_column(table, roles + covariates)]
        used = columns + roles + [column for column in covariates if column not in (by, *time)]
        if twice := next((column for column in used if used.count(column) > 1), None):
            raise SojournError(f"the column {twice.name!r} is named twice, but can play only one part")
        return replace(
            self,
            columns=tuple(column.name for column in columns),
            by=by.name if by else None,
            time=tuple(column.name for column in time),
            covariates=tuple(column.name for column in covariates),
            labels=labels.name if labels else None,
            weights=weights.name if weights else None,
            suspects=tuple(column.name for column in suspects if column not in used),
            bins=bins,
        )

    def _bins_in(self, table: Table, time: list[TableColumn], modelled: list[TableColumn]) -> Bins | None:
        """The table's bins, unless the options order the rows otherwise, or model their positions."""
        bins = None if self.file_order or self.each_row else find_bins(table)
        if bins is None or any(column.name in bins.names for column in modelled):
            return None
        return bins if all(column.name == bins.start for column in time) else None

    def reused(self, table: Table, changes: Self) -> Self:
        """This remembered recipe for another table, with whatever `changes` sets.

        If its time column is gone, another that plainly holds the time takes its place.
        """
        recipe = self if self.labels and table.find(self.labels) else replace(self, labels=None)
        if self.weights and not table.find(self.weights):
            recipe = replace(recipe, weights=None)
        gone = [name for name in self.time if not table.find(name)]
        recipe = replace(recipe, suspects=tuple(filter(table.find, self.suspects)))
        if changes.file_order or gone:
            recipe = replace(recipe, time=())
        if changes.time:
            recipe = replace(recipe, file_order=False)
        if self.by and not changes.by and not table.find(self.by):
            if recipe.file_order or changes.file_order or not find_bins(table):
                whole = "each file" if len(table.file_names) > 1 else "it"
                cause = f"{table.name} has no column {self.by!r}"
                warnings.warn(f"{cause}, so {whole} is one sequence", stacklevel=2)
            recipe = replace(recipe, by=None)
        recipe = replace(recipe, **{key: value for key, value in vars(changes).items() if value})
        if changes.max_gap == 0:
            recipe = replace(recipe, max_gap=None)
        if recipe.file_order and not changes.file_order:  # that was said of another file
            used = {*recipe.columns, *recipe.covariates, recipe.by}
            dated = date_columns(table, [column for column in table.columns if column.name not in used])
            return replace(recipe, suspects=tuple(column.name for column in dated))
        if not gone or recipe.time or recipe.file_order:
            return recipe
        recipe = recipe.completed(table, needs_columns=False)
        # The covariates that `sojourn sample` draws from, with no modelled column, need no time either.
        if recipe.time or table.columns[-1].name in SAMPLED_STATE or not self.columns:
            return recipe
        cause = f"there is no column {gone[0]!r}, which the model takes the time from"
        if recipe.suspects:
            fix = f"pass --time with the columns that hold it, such as {recipe.suspects[0]!r}"
        else:
            fix = "pass --time with another column, or --file-order if the oldest row is first"
        raise DataError(f"{cause}; {fix}", place=table.name)


_SAVED = tuple(entry.name for entry in fields(Recipe) if entry.name not in _UNSAVED)


def listed_columns(table: Table, names: Iterable[str]) -> list[TableColumn]:
    """`a,b` lists two columns, unless the table has one of that very name."""
    columns = []
    for listed in names:
        columns += [table.column(name) for name in ([listed] if table.find(listed) else listed.split(","))]
    return columns


def _problem(key: str, value: object) -> str | None:
    """What is wrong with an entry of a saved recipe; None if nothing is."""
    if key in _CHOICES:
        return None if value in (None, *_CHOICES[key]) else f"must be one of {', '.join(_CHOICES[key])}"
    if key == "time" and value is None:
        return None
    if key in _LISTS:
        is_names = isinstance(value, list) and all(isinstance(name, str) for name in value)
        return None if is_names else "must be a list of names"
    if key in ("by", "labels", "weights"):
        return None if isinstance(value, str | None) else "must be a column's name"
    if key in _LEAST:
        is_size = value is None or (isinstance(value, int) and value >= _LEAST[key])
        return None if is_size else f"must be a whole number from {_LEAST[key]}"
    if key in ("file_order", "each_row"):
        return None if isinstance(value, bool) else "must be true or false"
    return f"a recipe has only {', '.join(_SAVED)}"

"""Classifying the recordings, or the tables, that a list names."""

import math
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array
from sojourn.common.progress import ProgressBar
from sojourn.common.standard_input import STANDARD_INPUT
from sojourn.data.sequences import Sequences
from sojourn.emissions import Categorical, Emission, Gaussian, Independent, Mixture
from sojourn.emissions.shared.covariance import column_moments
from sojourn.errors import DataError, ModelError
from sojourn.files import audio
from sojourn.parameters.parameter import Prior
from sojourn.tables.default_columns import default_column
from sojourn.tables.numbers import holds_numbers, survey
from sojourn.tables.open import open_table
from sojourn.tables.recipe import Recipe, listed_columns
from sojourn.tables.series import read_series
from sojourn.tables.symbols import lookalikes
from sojourn.tables.table import Table
from sojourn.tasks.classifier import SequenceClassifier
from sojourn.transitions import LeftToRight

_RECORDING_STATES, _TABLE_STATES, _MOST_STATES = 8, 4, 256
_ITERATIONS, _TOLERANCE_PER_ROW = 50, 1e-3
_VARIANCE_PRIOR_SHARE, _VARIANCE_PRIOR_ROWS = 0.5, 10
_PSEUDO_COUNT = 0.1
_WHOLE = re.compile(r"^(-?\d+)[.,]0+$")


@dataclass(frozen=True)
class Listing:
    """A table with a file in each row. Its paths are relative to its own folder."""

    table: Table
    paths: list[Path]

    @classmethod
    def of(cls, table: Table, source: str) -> Self:
        folder = Path() if source == STANDARD_INPUT else Path(source).parent
        column = table.column("path")
        cells = table.array(column.text)
        table.reject_any(np.ma.getmaskarray(cells), column, "is not a path")
        paths = [folder / cell.replace("\\", "/") for cell in cells.tolist()]
        absent = np.array([not path.is_file() for path in _with_progress(paths)])
        table.reject_any(absent, column, f"is not a file; paths begin at the list's folder, {folder}")
        return cls(table, paths)

    def labels(self, required: bool, classes: Sequence[str] = ()) -> list[str | None]:
        """None where a row has none. 2 and 2.0 are one label, spelled as in `classes` or its first row."""
        if not (required or self.table.find("label")):
            return [None] * len(self.paths)
        column = self.table.column("label")
        cells = self.table.array(column.text)
        if required:
            self.table.reject_any(np.ma.getmaskarray(cells), column, "is not a label, which training needs")
        spellings = {_WHOLE.sub(r"\1", name): name for name in classes}
        labels = [cell and spellings.setdefault(_WHOLE.sub(r"\1", cell), cell) for cell in cells.tolist()]
        for first, second in lookalikes(sorted({*classes, *filter(None, labels)})):
            message = f"{self.table.name}: the labels {first!r} and {second!r} are two classes"
            warnings.warn(message, stacklevel=2)
        return labels

    @contextmanager
    def naming_files(self, data: Sequences) -> Iterator[None]:
        """Make an error about a row of the data name the file that it came from."""
        try:
            yield
        except DataError as error:
            at = None if error.row is None else int(data.stops.searchsorted(error.row, side="right"))
            raise DataError(
                error.cause, place=self.table.name if at is None else str(self.paths[at])
            ) from None


@dataclass(frozen=True)
class FileReader:
    """How files become sequences: recordings at a `rate`, or else tables by a `recipe`."""

    rate: int | None = None
    recipe: Recipe = field(default_factory=Recipe)
    symbolic: tuple[str, ...] = ()

    @classmethod
    def choose(cls, first: Path, rate: int | None, recipe: Recipe) -> Self:
        """The first file of a list decides what the options leave open."""
        if _is_recording(first):
            if recipe != Recipe():
                raise DataError("options for tables do not go with recordings", place=str(first))
            return cls(rate or audio.RATE)
        if rate:
            raise DataError("--rate is for recordings, but this is taken for a table", place=str(first))
        with open_table(first, recipe) as table:
            recipe = recipe.completed(table, needs_columns=False)
            columns = recipe.columns or _default_columns(table, recipe)
            symbolic = tuple(name for name in columns if not holds_numbers(table, table.column(name)))
        return cls(None, replace(recipe, columns=columns), symbolic)

    @classmethod
    def from_dict(cls, saved: dict[str, Any], source: Path) -> Self:
        """A classifier saved from Python has no reader."""
        match saved:
            case {"rate": int(rate)} if audio.LOWEST_RATE <= rate <= audio.HIGHEST_RATE:
                return cls(rate)
            case {"recipe": dict(recipe), "symbolic": list(symbolic)} if recipe.get("columns"):
                return cls(None, Recipe.from_dict(recipe, str(source)), tuple(symbolic))
        raise ModelError(f'{source}: "reader" must give the rate of recordings, or the recipe of tables')

    def to_dict(self) -> dict[str, Any]:
        return (
            {"rate": self.rate} if self.rate else {"recipe": self.recipe.to_dict(), "symbolic": self.symbolic}
        )

    def read(self, paths: Sequence[Path], n_states: int) -> Sequences:
        """A recording with fewer frames than a model has states to pass through is slowed down."""
        for path in paths:
            if _is_recording(path) != bool(self.rate):
                kind = f"recordings ({', '.join(audio.SUFFIXES)})" if self.rate else "tables"
                raise DataError(f"the files must all be {kind}, but this one is not", place=str(path))
        if self.rate:
            recordings = (audio.read_features(path, self.rate) for path in _with_progress(paths))
            return Sequences(
                [frames.repeat(math.ceil(n_states / len(frames)), axis=0) for frames in recordings]
            )
        tables = list(map(self._read_table, _with_progress(paths)))
        stacked = {name: np.concatenate([table[name] for table in tables]) for name in self.recipe.columns}
        return Sequences(stacked, lengths=[len(table[self.recipe.columns[0]]) for table in tables])

    def _read_table(self, path: Path) -> dict[str, Array]:
        with open_table(path, self.recipe) as table:
            return read_series(table, self.recipe.reused(table, Recipe()), self.symbolic).values


def train(
    listing: Listing, reader: FileReader, states: int | None, components: int, topology: str | None, seed: int
) -> SequenceClassifier:
    """Fit a model for each label: by default left-to-right for recordings, and fully connected for tables."""
    labels = listing.labels(required=True)
    if len(set(labels)) < 2:
        cause = "every row has the same label, so there is nothing to tell apart"
        raise DataError(cause, place=listing.table.name)
    states = states or (_RECORDING_STATES if reader.rate else _TABLE_STATES)
    limits.require(states, _MOST_STATES, "states for a class")
    data = reader.read(listing.paths, states)
    in_order = topology == "left-to-right" if topology else bool(reader.rate)
    emission, priors = _emission_for(data, reader.symbolic, components)
    if in_order and reader.rate:
        priors["transitions.end"] = Prior(_PSEUDO_COUNT)
    with listing.naming_files(data):
        return SequenceClassifier.fit(
            data,
            labels,
            emission,
            states,
            transitions=LeftToRight(end="last" if reader.rate else None) if in_order else None,
            priors=priors | dict.fromkeys(("start", "transitions.matrix"), Prior(_PSEUDO_COUNT)),
            restarts=1 if in_order else 4,
            max_iter=_ITERATIONS,
            tol=_TOLERANCE_PER_ROW * data.n_rows / len(set(labels)),
            seed=seed,
        )


def _emission_for(
    data: Sequences, symbolic: tuple[str, ...], components: int
) -> tuple[Emission, dict[str, Prior]]:
    """The emission for a class, and priors on its variances, since a class may have few examples."""

    def prior(numbers: Sequences) -> Prior:
        variance = column_moments(numbers.numbers())[1]
        return Prior(_VARIANCE_PRIOR_SHARE * np.where(variance > 0, variance, 1.0), _VARIANCE_PRIOR_ROWS)

    gaussian = Gaussian(structure="diag")
    numeric = gaussian if components == 1 else Mixture(gaussian, components)
    if not symbolic:
        return numeric, {"variance": prior(data)}
    names, text = data.names or (), Categorical(smoothing=_PSEUDO_COUNT, unseen="missing")
    emission = Independent({name: text if name in symbolic else gaussian for name in names})
    return emission, {
        f"emission.{name}.variance": prior(data.select([name])) for name in names if name not in symbolic
    }


def _default_columns(table: Table, recipe: Recipe) -> tuple[str, ...]:
    """All columns of numbers but the time and row counters; failing that, the only one of text."""
    taken = listed_columns(table, recipe.bins.names if recipe.bins else recipe.time)
    surveys = survey(table, [column for column in table.columns if column not in taken])
    measured = [column for column, found in surveys.items() if found.holds_numbers and not found.counts_rows]
    return tuple(column.name for column in measured or [default_column(table, taken)])


def _with_progress(paths: Sequence[Path]) -> Iterator[Path]:
    with ProgressBar() as bar:
        for n_done, path in enumerate(paths):
            bar.show("reading", n_done / len(paths))
            yield path


def _is_recording(path: Path) -> bool:
    return path.suffix.lower() in audio.SUFFIXES

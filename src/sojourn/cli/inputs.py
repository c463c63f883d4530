"""From a command's files to the library's models and sequences."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from sojourn.emissions.categorical import Categorical
from sojourn.files import model_file
from sojourn.files.reading import open_table
from sojourn.files.recipe import Recipe
from sojourn.files.series import Series, read_series
from sojourn.model import HMM
from sojourn.sequences import Sequences
from sojourn.text import printable


def read_model(path: Path) -> tuple[HMM, Recipe]:
    """The model and its recipe. A model saved from Python has none, but may know its columns."""
    model, saved = model_file.read(path)
    recipe = Recipe.from_dict(saved, str(path))
    return model, replace(recipe, columns=recipe.columns or model.columns or ())


@contextmanager
def open_series(data: str, model: HMM, remembered: Recipe, changes: Recipe) -> Iterator[Series]:
    """The table `data`, read as the model's training data were. Errors inside name the file's rows."""
    with open_table(data) as table:
        emission = model.emission
        symbols = (emission.symbols or ()) if isinstance(emission, Categorical) else ()
        has_text = any(isinstance(symbol, str) for symbol in symbols)
        recipe = remembered.reused(table, changes).completed(table)
        series = read_series(table, recipe, symbolic=recipe.columns if has_text else ())
        with series.naming_rows():
            yield series


def as_sequences(series: Series, model: HMM | None = None) -> Sequences:
    """The table may spell the model's columns in another case, or --column may have named others."""
    sequences = Sequences(series.values, lengths=series.lengths)
    if model is None or not model.columns:
        return sequences
    model.emission.require_columns(sequences, len(model.columns))
    given = {name.casefold(): name for name in series.values}
    if len(given) == len(model.columns) and all(name.casefold() in given for name in model.columns):
        sequences = sequences.select([given[name.casefold()] for name in model.columns])
    return sequences.named(model.columns)


def state_names(model: HMM) -> list[str]:
    return [str(name) for name in model.states]


def column_title(name: str, recipe: Recipe) -> str:
    return f"{recipe.transform} of {name}" if recipe.transform else name


def describe_recipe(recipe: Recipe) -> str:
    """Such as: log-return of close, by ticker, in order of date."""
    parts = [column_title(", ".join(recipe.columns), recipe)]
    if recipe.by:
        parts.append(f"by {recipe.by}")
    parts.append(f"in order of {recipe.time}" if recipe.time else "in file order")
    return printable(", ".join(parts))

"""A saved model on the command line: loading it, and pairing a file's columns with its own."""

import re
import warnings
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sojourn.cli.inputs import Reader
from sojourn.common.arrays import Array
from sojourn.common.formatting import printable
from sojourn.covariates.linear import WithFormula
from sojourn.data.column import Column, Symbol
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import Emission, require_columns
from sojourn.emissions.independent import Independent
from sojourn.emissions.linked import Linked
from sojourn.emissions.shared.symbols import Symbols
from sojourn.emissions.shared.wrapper import Wrapper
from sojourn.errors import DataError
from sojourn.files import model_file
from sojourn.model import HMM
from sojourn.tables.observations import Observations
from sojourn.tables.recipe import OWN_UNIT, Recipe
from sojourn.tables.table import Table, normalise_name
from sojourn.transitions.base import TIME

_BETWEEN_ENTRIES = re.compile(r"=(?![^\[]*\])")


@dataclass(frozen=True)
class ModelReader(Reader):
    """Reads data as a model's training data were, except where the options say otherwise."""

    model: HMM
    remembered: Recipe

    @property
    def opening(self) -> Recipe:
        asked, remembered = self.asked, self.remembered
        return replace(
            asked, bin_size=asked.bin_size or remembered.bin_size, wide=asked.wide or remembered.wide
        )

    def plan(self, table: Table) -> tuple[Recipe, dict[str, tuple[Symbol, ...]]]:
        recipe = self.remembered.reused(table, self.asked).completed(table)
        known = as_model_names(recipe.columns, self.remembered.columns)
        textual = (name for name in recipe.columns if reads_text(self.model, known.get(name)))
        symbols = {name: symbols_of(self.model, known.get(name)) for name in textual}
        return recipe, symbols | text_factors(self.model, recipe.covariates)

    def check_bases(self, path: str) -> None:
        if _categorical(self.model.emission) is None:
            raise DataError(f"bases need a categorical model, not a {self.model.title}", place=path)


def read_model(path: Path) -> tuple[HMM, Recipe]:
    """The model and its recipe. A model saved from Python has none, but may know its columns."""
    model, saved = model_file.read(path)
    recipe = Recipe.from_dict(saved, str(path))
    if model.transitions.in_continuous_time and not recipe.time:
        recipe = replace(recipe, time=(TIME,))
    return model, replace(
        recipe, columns=recipe.columns or _modelled(model), covariates=recipe.covariates or _covariates(model)
    )


def _modelled(model: HMM) -> tuple[str, ...]:
    """The columns that the model explains, if it knows their names."""
    schema = model.emission.column_schema
    others = {*schema.covariates, *(name for name in model.chain_covariates if name not in schema.inputs)}
    return tuple(name for name in model.columns or schema.inputs if name not in others)


def _covariates(model: HMM) -> tuple[str, ...]:
    """The columns that the model reads, but does not model. The times of a chain's moves are not one."""
    schema = model.emission.column_schema
    driving = (name for name in model.chain_covariates if name not in schema.inputs)
    return without_time(model, tuple(dict.fromkeys((*schema.covariates, *driving))))


def without_time(model: HMM, names: tuple[str, ...]) -> tuple[str, ...]:
    """These columns but the one in which a model in continuous time is given its rows' times."""
    return tuple(name for name in names if name != TIME or not model.transitions.in_continuous_time)


def _categorical(emission: Emission, column: str | None = None) -> Symbols | None:
    """The family of symbols behind a column, if it has one."""
    if isinstance(emission, Independent) and column and column in emission.columns:
        return _categorical(emission[column])
    if isinstance(emission, Wrapper | Linked):
        return _categorical(emission.family, column)
    return emission if isinstance(emission, Symbols) else None


def symbols_of(model: HMM, column: str | None = None) -> tuple[Symbol, ...]:
    """The symbols that the model knows for a column; none if it is not categorical."""
    family = _categorical(model.emission, column)
    return (*(family.symbols or ()), *dict(family.sets or ())) if family else ()


def text_factors(model: HMM, covariates: Collection[str]) -> dict[str, tuple[Symbol, ...]]:
    """The levels of those of a table's `covariates` that the model knows as text."""
    formulas = [own.design_formula for _, own in model.walk_components() if isinstance(own, WithFormula)]
    levels = {name: own for formula in formulas for name, own in formula.levels.items()}
    known = as_model_names(covariates, _covariates(model))
    found = {name: levels.get(known.get(name, name), ()) for name in covariates}
    return {name: own for name, own in found.items() if any(isinstance(level, str) for level in own)}


def reads_text(model: HMM, column: str | None) -> bool:
    return any(isinstance(symbol, str) for symbol in symbols_of(model, column))


def as_model_names(given: Collection[str], wanted: Collection[str]) -> dict[str, str]:
    """Pair columns with the model's by name, and those that are left over in order."""
    spelled = {normalise_name(name): name for name in wanted} | {name: name for name in wanted}
    pairs = {}
    for name in given:
        if match := spelled.get(name) or spelled.get(normalise_name(name)):
            pairs[name] = match
    unpaired = (name for name in given if name not in pairs)
    free = (name for name in wanted if name not in pairs.values())
    return pairs | dict(zip(unpaired, free, strict=False))


def as_sequences(series: Observations, model: HMM | None, labels: Column | None = None) -> Sequences:
    """The observations for the library, with the model's names for their columns if there is one yet.

    The table may spell those in another case, or --column may have named others.
    """
    columns = series.columns(symbols_of(model) if model else None)
    sequences = Sequences(columns, lengths=series.lengths, labels=labels)
    if series.weights is not None:
        sequences = sequences.with_weights(Column(series.weights, f"column {series.recipe.weights!r}"))
    if model is None:
        return sequences
    modelled = _modelled(model)
    require_columns(model.emission, sequences.select(list(series.modelled)), len(modelled) or None)
    names = as_model_names(series.modelled, modelled)
    names |= as_model_names(series.recipe.covariates, _covariates(model))
    sequences = sequences.named([names.get(name, name) for name in columns])
    if model.transitions.in_continuous_time:
        sequences = sequences.with_times(visit_times(series))
        if TIME in (model.columns or ()) and TIME not in (sequences.names or ()):
            sequences = model.transitions.with_times_as_column(sequences).with_times(sequences.times)
    return sequences.select(model.columns) if model.columns else sequences


def visit_times(series: Observations) -> Array:
    """The rows' times, for a model in continuous time."""
    recipe = series.recipe
    if recipe.window:
        raise DataError("a window has no one time, so it does not go with rates", place=series.table.name)
    if series.times is None:
        cause = "a model in continuous time needs each row's time; name its column with --time"
        raise DataError(cause, place=series.table.name)
    if TIME in series.values and recipe.time != (TIME,):
        cause = f"rates keep the name {TIME!r} for the rows' times, so rename the column that has it"
        raise DataError(cause, place=series.table.name)
    if recipe.time_unit == OWN_UNIT and series.times.dtype.kind == "M":
        cause = "the times are dates, but the model's were numbers; its rates are taken to be for a day"
        warnings.warn(f"{series.table.name}: {cause}", stacklevel=2)
    return series.times


def describe(recipe: Recipe, model: HMM) -> str:
    """How the table is read; and in continuous time, the unit."""
    if not (model.transitions.in_continuous_time and recipe.time):
        return recipe.describe()
    unit = recipe.date_unit or f"the unit of {' and '.join(map(repr, recipe.time))}"
    return f"{recipe.describe()}; rates and durations in {printable(unit)}"


def duration_unit(recipe: Recipe, model: HMM) -> str:
    """What the length of a stay is counted in."""
    if not model.transitions.in_continuous_time:
        return recipe.unit
    return printable(recipe.date_unit or " and ".join(recipe.time) or TIME)


def restrictions(fixed: Collection[str], shared: Collection[str]) -> dict[str, Any]:
    """--fixed and --shared, as the library takes them. Entries that `=` joins are all one."""
    groups = [[name.strip() for name in _BETWEEN_ENTRIES.split(text)] for text in shared]
    return {"fixed": list(fixed), "shared": groups}


def column_titles(series: Observations, model: HMM) -> dict[str, str]:
    """What each modelled column shows, by the model's name for it, where that is a transform."""
    recipe = series.recipe
    if not recipe.transform:
        return {}
    known = as_model_names(series.modelled, _modelled(model))
    # A window's feature, such as close_sd, is taken from the transformed values, and not the other way.
    return {
        known.get(name, name): f"{name} ({recipe.transform})" if recipe.window else recipe.title_of(name)
        for name in series.modelled
    }


def state_names(model: HMM) -> list[str]:
    return [str(name) for name in model.states]

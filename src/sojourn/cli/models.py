"""A saved model on the command line: loading it, and pairing a file's columns with its own."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from sojourn.cli.inputs import Reader
from sojourn.data.column import Column, Symbol
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import Emission, require_columns
from sojourn.emissions.categorical import Categorical
from sojourn.emissions.independent import Independent
from sojourn.emissions.shared.wrapper import Wrapper
from sojourn.errors import DataError
from sojourn.files import model_file
from sojourn.model import HMM
from sojourn.tables.observations import Observations
from sojourn.tables.recipe import Recipe
from sojourn.tables.table import Table, normalise_name


@dataclass(frozen=True)
class ModelReader(Reader):
    """Reads data as a model's training data were, except where the options say otherwise."""

    model: HMM
    remembered: Recipe

    @property
    def opening(self) -> Recipe:
        return replace(self.asked, bin_size=self.asked.bin_size or self.remembered.bin_size)

    def plan(self, table: Table) -> tuple[Recipe, dict[str, tuple[Symbol, ...]]]:
        recipe = self.remembered.reused(table, self.asked).completed(table)
        known = as_model_names(recipe.columns, self.remembered.columns)
        textual = (name for name in recipe.columns if reads_text(self.model, known.get(name)))
        return recipe, {name: symbols_of(self.model, known.get(name)) for name in textual}

    def check_bases(self, path: str) -> None:
        if _categorical(self.model.emission) is None:
            raise DataError(f"bases need a categorical model, not a {self.model.title}", place=path)


def read_model(path: Path) -> tuple[HMM, Recipe]:
    """The model and its recipe. A model saved from Python has none, but may know its columns."""
    model, saved = model_file.read(path)
    recipe = Recipe.from_dict(saved, str(path))
    return model, replace(
        recipe, columns=recipe.columns or _modelled(model), covariates=recipe.covariates or _covariates(model)
    )


def _modelled(model: HMM) -> tuple[str, ...]:
    """The columns that the model explains, if it knows their names."""
    covariates = _covariates(model)
    return tuple(
        name for name in model.columns or model.emission.column_schema.inputs if name not in covariates
    )


def _covariates(model: HMM) -> tuple[str, ...]:
    """The columns that the model reads, but does not model."""
    schema = model.emission.column_schema
    driving = (name for name in model.transitions.covariate_names() if name not in schema.inputs)
    return tuple(dict.fromkeys((*schema.covariates, *driving)))


def _categorical(emission: Emission, column: str | None = None) -> Categorical | None:
    """The categorical family behind a column, if it has one."""
    if isinstance(emission, Independent) and column and column in emission.columns:
        return _categorical(emission[column])
    if isinstance(emission, Wrapper):
        return _categorical(emission.family, column)
    return emission if isinstance(emission, Categorical) else None


def symbols_of(model: HMM, column: str | None = None) -> tuple[Symbol, ...]:
    """The symbols that the model knows for a column; none if it is not categorical."""
    family = _categorical(model.emission, column)
    return family.symbols or () if family else ()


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
    if model is None:
        return sequences
    modelled = _modelled(model)
    require_columns(model.emission, sequences.select(list(series.modelled)), len(modelled) or None)
    names = as_model_names(series.modelled, modelled)
    names |= as_model_names(series.recipe.covariates, _covariates(model))
    sequences = sequences.named([names.get(name, name) for name in columns])
    return sequences.select(model.columns) if model.columns else sequences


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

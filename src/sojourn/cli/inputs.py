"""From a command's files to the library's models and sequences."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from sojourn.common.formatting import printable
from sojourn.data.column import Column, Symbol
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import Emission
from sojourn.emissions.categorical import Categorical
from sojourn.emissions.independent import Independent
from sojourn.emissions.shared.wrapper import Wrapper
from sojourn.errors import DataError, SojournError
from sojourn.files import model_file
from sojourn.files.fasta import BASES, is_fasta
from sojourn.model import HMM
from sojourn.tables.continuation import continued
from sojourn.tables.genome import BASE, Genome, open_genome, spelled_as
from sojourn.tables.open import open_table
from sojourn.tables.recipe import Recipe
from sojourn.tables.series import Series, as_steps, read_rows
from sojourn.tables.table import normalise_name


def read_model(path: Path) -> tuple[HMM, Recipe]:
    """The model and its recipe. A model saved from Python has none, but may know its columns."""
    model, saved = model_file.read(path)
    recipe = Recipe.from_dict(saved, str(path))
    read = model.columns or model.emission.inputs() or ()
    covariates = _covariates(model)
    columns = tuple(name for name in read if name not in covariates)
    return model, replace(
        recipe, columns=recipe.columns or columns, covariates=recipe.covariates or covariates
    )


def _covariates(model: HMM) -> tuple[str, ...]:
    """The columns that the model reads, but does not model."""
    emission = model.emission
    driving = (name for name in model.transitions.covariate_names() if name not in (emission.inputs() or ()))
    return tuple(dict.fromkeys((*emission.covariate_names(), *driving)))


@contextmanager
def open_series(
    data: str, model: HMM, remembered: Recipe, changes: Recipe, after: str | None = None
) -> Iterator[Series]:
    """The table or FASTA file `data`, read as the model's training data were. Errors inside name its rows.

    Its sequences go on from those in the table `after`.
    """
    if after is not None and (is_fasta(data) or is_fasta(after)):
        raise SojournError("--after goes with tables; a FASTA record is a whole sequence")
    if is_fasta(data):
        if _categorical(model.emission) is None:
            raise DataError(f"bases need a categorical model, not a {model.title}", place=data)
        with open_genome(data, changes) as genome, genome.naming_rows():
            yield genome
        return
    with ExitStack() as stack:

        def read(path: str, asked: Recipe) -> Series:
            table = stack.enter_context(open_table(path))
            recipe = remembered.reused(table, asked).completed(table)
            known = as_model_names(recipe.columns, remembered.columns)
            symbolic = [name for name in recipe.columns if reads_text(model, known.get(name))]
            return read_rows(table, recipe, symbolic)

        rows = read(data, changes)
        if after is None:
            series = as_steps(rows)
        else:
            series = continued(read(after, replace(changes, columns=rows.recipe.columns)), rows)
        with series.naming_rows():
            yield series


def _categorical(emission: Emission, column: str | None = None) -> Categorical | None:
    """The categorical family behind a column, if it has one."""
    if isinstance(emission, Independent) and column and column in emission.columns:
        return _categorical(emission[column])
    if isinstance(emission, Wrapper):
        return _categorical(emission.family, column)
    return emission if isinstance(emission, Categorical) else None


def symbols_of(model: HMM, column: str | None = None) -> tuple[Symbol, ...]:
    family = _categorical(model.emission, column)
    return family.symbols or () if family else ()


def reads_text(model: HMM, column: str | None) -> bool:
    return any(isinstance(symbol, str) for symbol in symbols_of(model, column))


def as_model_names(given: Collection[str], wanted: Collection[str]) -> dict[str, str]:
    """Pair columns with the model's by name, and those that are left over in order."""
    spelled = {normalise_name(name): name for name in wanted} | {name: name for name in wanted}
    pairs = {
        name: match for name in given if (match := spelled.get(name) or spelled.get(normalise_name(name)))
    }
    others = (name for name in given if name not in pairs)
    return pairs | dict(zip(others, (name for name in wanted if name not in pairs.values()), strict=False))


def as_sequences(series: Series, model: HMM | None = None, labels: Column | None = None) -> Sequences:
    """The table may spell the model's columns in another case, or --column may have named others."""
    sequences = Sequences(series.values, lengths=series.lengths, labels=labels)
    if isinstance(series, Genome):
        levels = spelled_as(symbols_of(model) if model else BASES)
        sequences.columns[0] = Column(series.values[BASE], "the sequence", levels)
    if model is None:
        return sequences
    covariates = _covariates(model)
    modelled = [name for name in model.columns or model.emission.inputs() or () if name not in covariates]
    model.emission.require_columns(sequences.select(list(series.modelled)), len(modelled) or None)
    names = as_model_names(series.modelled, modelled) | as_model_names(series.recipe.covariates, covariates)
    sequences = sequences.named([names.get(name, name) for name in series.values])
    return sequences.select(model.columns) if model.columns else sequences


def state_names(model: HMM) -> list[str]:
    return [str(name) for name in model.states]


def column_title(name: str, recipe: Recipe) -> str:
    return f"{recipe.transform} of {name}" if recipe.transform and name not in recipe.covariates else name


def describe_recipe(recipe: Recipe) -> str:
    """Such as: log-return of close, by ticker, in order of date."""
    parts = [column_title(", ".join(recipe.columns), recipe)]
    if recipe.covariates:
        parts.append(f"given {', '.join(recipe.covariates)}")
    if recipe.window:
        parts.append(f"in windows of {recipe.window:,} rows")
    if recipe.labels:
        parts.append(f"labelled in {recipe.labels}")
    if recipe.by:
        parts.append(f"by {recipe.by}")
    parts.append(f"in order of {recipe.time}" if recipe.time else "in file order")
    return printable(", ".join(parts))

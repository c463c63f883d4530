"""Which emission `sojourn fit` uses, and so which columns it reads as symbols."""

import numpy as np

from sojourn import emissions
from sojourn.emissions.base import Emission
from sojourn.emissions.bernoulli import Bernoulli
from sojourn.emissions.categorical import Categorical
from sojourn.emissions.gaussian import Gaussian
from sojourn.errors import SojournError
from sojourn.files.numbers import holds_numbers
from sojourn.files.recipe import Recipe
from sojourn.files.series import Series
from sojourn.files.symbols import mixes_in_text
from sojourn.files.table import Table

Family = type[Emission]


def named(name: str | None) -> Family | None:
    return None if name is None else emissions.family(name)


def symbolic_columns(table: Table, recipe: Recipe, family: Family | None) -> tuple[str, ...]:
    """A column of numbers with a bad cell is not one of them, so reading it names that cell."""
    if family not in (None, Categorical) or (
        family is None and (len(recipe.columns) > 1 or recipe.transform)
    ):
        return ()
    columns = [table.column(name) for name in recipe.columns]
    return tuple(
        column.name
        for column in columns
        if not holds_numbers(table, column) or (family is Categorical and mixes_in_text(table, column))
    )


def default(series: Series) -> Family:
    columns = series.values.values()
    if any(values.dtype == object for values in columns):
        return Categorical
    is_binary = all(((values == 0) | (values == 1) | np.isnan(values)).all() for values in columns)
    return Bernoulli if is_binary else Gaussian


def blank_emission(family: Family, structure: str | None) -> Emission:
    """An emission with its parameters still to be fitted."""
    if structure is None:
        return family()
    if family is not Gaussian:
        raise SojournError(f"--structure is for a gaussian emission, not a {family.short_name} one")
    return Gaussian(structure=structure)

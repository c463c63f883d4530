"""Which emission `sojourn fit` uses, and so which columns it reads as symbols."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from sojourn import emissions
from sojourn.common.arrays import Array
from sojourn.emissions import Bernoulli, Categorical, Emission, Gaussian, Independent, Mixture
from sojourn.emissions.regression import Regression
from sojourn.emissions.zero_inflated import ZeroInflated
from sojourn.errors import SojournError
from sojourn.files.fasta import BASES
from sojourn.tables.genome import Genome
from sojourn.tables.numbers import holds_numbers
from sojourn.tables.recipe import Recipe, listed_columns
from sojourn.tables.series import Series
from sojourn.tables.symbols import mixes_in_text
from sojourn.tables.table import Table


class Family(NamedTuple):
    kind: type[Emission]
    is_inflated: bool = False

    @classmethod
    def named(cls, name: str) -> Self:
        base, is_inflated = re.subn(r"(?i)^zero[-_]?inflated[-_ ]?(?=\w)", "", name.strip())
        return cls(emissions.family(base), bool(is_inflated))


_GAUSSIAN = Family(Gaussian)


@dataclass(frozen=True)
class EmissionOptions:
    """`families` holds each NAME or COL=NAME given to --emission."""

    families: tuple[str, ...] = ()
    structure: str | None = None
    components: int | None = None
    lags: int | None = None
    covariates: tuple[str, ...] = ()

    def common(self) -> Family | None:
        """The family named for every column that has none of its own."""
        names = [name for name in self.families if "=" not in name]
        if len(names) > 1:
            raise SojournError(
                f"--emission has both {names[0]} and {names[1]}; give each a column, as in COL={names[0]}"
            )
        return Family.named(names[0]) if names else None

    def by_column(self, table: Table) -> dict[str, Family]:
        chosen: dict[str, Family] = {}
        for columns, _, name in (given.rpartition("=") for given in self.families if "=" in given):
            for column in listed_columns(table, [columns]):
                if column.name in chosen:
                    raise SojournError(f"--emission gives the column {column.name!r} two families")
                chosen[column.name] = Family.named(name)
        return chosen

    def symbolic_columns(self, table: Table, recipe: Recipe) -> list[str]:
        """A column of numbers with a bad cell is not one of them, so reading it names that cell."""
        own, common = self.by_column(table), self.common()

        def is_symbolic(name: str) -> bool:
            column, family = table.column(name), own.get(name, common)
            if family is None:
                return not (recipe.transform or recipe.window or holds_numbers(table, column))
            return family.kind is Categorical and (
                not holds_numbers(table, column) or mixes_in_text(table, column)
            )

        return list(filter(is_symbolic, recipe.columns))

    def build(self, series: Series) -> Emission:
        """An emission with its parameters still to be fitted."""
        emission = self._for_bases() if isinstance(series, Genome) else self._for_columns(series)
        return emission if self.components in (None, 1) else Mixture(emission, self.components)

    def _for_bases(self) -> Emission:
        if self.structure or self.lags or {name.lower() for name in self.families} - {"categorical"}:
            raise SojournError(
                "the bases of a FASTA file are categorical: leave out --emission, --structure and --lags"
            )
        return Categorical(symbols=BASES)

    def _for_columns(self, series: Series) -> Emission:
        own, common, columns = self.by_column(series.table), self.common(), series.modelled
        if own and series.windows:
            raise SojournError(
                "--window replaces the columns by their summaries, so COL=FAMILY has no meaning"
            )
        is_regression = bool(self.lags or self.covariates)
        joint = common or (_GAUSSIAN if is_regression else _default(columns.values()))
        has_symbols = joint.kind is Categorical or any(cells.dtype == object for cells in columns.values())
        if own or (has_symbols and len(columns) > 1):
            families = {name: own.get(name) or common or _default([cells]) for name, cells in columns.items()}
            emission: Emission = Independent(
                {name: self._blank(family, [name], series) for name, family in families.items()}
            )
        else:
            families, emission = {"": joint}, self._blank(joint, list(columns), series)
        gaussian_only = {"--structure": self.structure, "--lags": self.lags, "--covariate": self.covariates}
        for option, value in gaussian_only.items():
            if value and _GAUSSIAN not in families.values():
                raise SojournError(f"{option} is for a gaussian emission, and no column has one")
        return emission

    def _blank(self, family: Family, columns: list[str], series: Series) -> Emission:
        if family != _GAUSSIAN:
            return ZeroInflated(family.kind()) if family.is_inflated else family.kind()
        # A covariance for each state, over so many summaries, would learn the training subjects by heart.
        structure = self.structure or ("tied" if series.windows else None)
        if not (self.lags or self.covariates):
            return Gaussian(structure=structure)
        covariates = [column.name for column in listed_columns(series.table, self.covariates)]
        return Regression(columns, covariates, self.lags or 0, structure)


def _default(columns: Iterable[Array]) -> Family:
    columns = list(columns)
    if any(values.dtype == object for values in columns):
        return Family(Categorical)
    is_binary = all(((values == 0) | (values == 1) | np.isnan(values)).all() for values in columns)
    return Family(Bernoulli if is_binary else Gaussian)

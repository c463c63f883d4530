"""Which emission `sojourn fit` uses, and so which columns it reads as symbols."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from sojourn import emissions
from sojourn.cli.fit_options import EmissionOptions
from sojourn.cli.inputs import Input, Reader
from sojourn.emissions import Bernoulli, Categorical, Emission, Gaussian, Independent, Mixture, StudentT
from sojourn.emissions.regression import Regression
from sojourn.emissions.zero_inflated import ZeroInflated
from sojourn.errors import DataError, SojournError
from sojourn.files.fasta import BASES
from sojourn.tables.numbers import survey
from sojourn.tables.observations import ColumnKind, Observations
from sojourn.tables.recipe import Recipe, listed_columns
from sojourn.tables.symbols import mixes_in_text, require_repeats
from sojourn.tables.table import Table, TableColumn


class _Family(NamedTuple):
    kind: type[Emission]
    is_inflated: bool = False

    @classmethod
    def named(cls, name: str) -> Self:
        base, n_prefixes = re.subn(r"(?i)^zero[-_]?inflated[-_ ]?(?=\w)", "", name.strip())
        return cls(emissions.family(base), n_prefixes > 0)


_GAUSSIAN = _Family(Gaussian)
_DEFAULTS = {
    ColumnKind.BINARY: _Family(Bernoulli),
    ColumnKind.NUMBERS: _GAUSSIAN,
    ColumnKind.SYMBOLS: _Family(Categorical),
}


@dataclass(frozen=True)
class NewModelReader(Reader):
    """Reads data for the emission that the options ask for."""

    options: EmissionOptions

    def plan(self, table: Table) -> tuple[Recipe, list[str]]:
        columns = [column.name for column in listed_columns(table, self.asked.columns)]
        by_column = _families_by_column(self.options, table)
        columns += [name for name in by_column if name not in columns]
        recipe = replace(self.asked, columns=tuple(columns)).completed(table)
        common = _common_family(self.options)
        surveys = survey(table, listed_columns(table, recipe.columns))

        def is_symbolic(column: TableColumn) -> bool:
            """A column of numbers with a bad cell is not, so reading it names that cell."""
            found, family = surveys[column], by_column.get(column.name, common)
            if family is not None:
                return family.kind is Categorical and (
                    not found.holds_numbers or bool(found.code) or mixes_in_text(table, column)
                )
            # One that is empty so far may hold numbers later, and text read as numbers is at least an error.
            if recipe.transform or recipe.window or not found.has_values:
                return False
            if not found.holds_numbers:
                require_repeats(table, column)
            elif found.code:
                raise DataError(
                    f"{found.code!r} may be a number with a multiplier or a symbol; "
                    "pass --emission gaussian or --emission categorical",
                    place=f"{table.name}, column {column.name!r}",
                )
            return not found.holds_numbers

        return recipe, [column.name for column in surveys if is_symbolic(column)]

    def check_bases(self, path: str) -> None:
        others = {name.lower() for name in self.options.families or ()} - {"categorical"}
        if others or self.options.structure or self.options.lags:
            raise SojournError(
                "the bases of a FASTA file are categorical: leave out --emission, --structure and --lags"
            )


def build(options: EmissionOptions, source: Input | Observations, kinds: dict[str, ColumnKind]) -> Emission:
    """An emission for columns of these `kinds`, with its parameters still to be fitted."""
    is_bases = ColumnKind.BASES in kinds.values()
    emission = Categorical(symbols=BASES) if is_bases else _for_columns(options, source, kinds)
    return emission if options.components in (None, 1) else Mixture(emission, options.components)


def _common_family(options: EmissionOptions) -> _Family | None:
    """The family named for every column that has none of its own."""
    names = [name for name in options.families or () if "=" not in name]
    if len(names) > 1:
        raise SojournError(
            f"--emission has both {names[0]} and {names[1]}; give each a column, as in COL={names[0]}"
        )
    return _Family.named(names[0]) if names else None


def _families_by_column(options: EmissionOptions, table: Table) -> dict[str, _Family]:
    """The families given as COL=FAMILY, by the table's names for those columns."""
    chosen: dict[str, _Family] = {}
    for columns, _, name in (given.rpartition("=") for given in options.families or () if "=" in given):
        for column in listed_columns(table, [columns]):
            if column.name in chosen:
                raise SojournError(f"--emission gives the column {column.name!r} two families")
            chosen[column.name] = _Family.named(name)
    return chosen


def _for_columns(
    options: EmissionOptions, source: Input | Observations, kinds: dict[str, ColumnKind]
) -> Emission:
    """One family for all the columns together where that can be, and otherwise one for each."""
    by_column, common = _families_by_column(options, source.table), _common_family(options)
    if by_column and source.recipe.window:
        raise SojournError("--window replaces the columns by their summaries, so COL=FAMILY has no meaning")
    is_regression = options.lags or options.covariates
    joint = common or (_GAUSSIAN if is_regression else _DEFAULTS[max(kinds.values())])
    has_symbols = joint.kind is Categorical or ColumnKind.SYMBOLS in kinds.values()
    emission: Emission
    if by_column or (has_symbols and len(kinds) > 1):
        families = {name: by_column.get(name) or common or _DEFAULTS[kind] for name, kind in kinds.items()}
        used = set(families.values())
        emission = Independent(
            {name: _unfitted(family, [name], options, source) for name, family in families.items()}
        )
    else:
        used = {joint}
        emission = _unfitted(joint, list(kinds), options, source)
    _refuse_unused_options(options, used)
    return emission


def _refuse_unused_options(options: EmissionOptions, used: set[_Family]) -> None:
    has_gaussian, kinds = _GAUSSIAN in used, {family.kind for family in used}
    for option, value, owner, is_used in (
        ("--structure", options.structure, "gaussian or student-t", has_gaussian or StudentT in kinds),
        ("--lags", options.lags, "gaussian", has_gaussian),
        ("--covariate", options.covariates, "gaussian", has_gaussian),
    ):
        if value and not is_used:
            raise SojournError(f"{option} is for a {owner} emission, and no column has one")


def _unfitted(
    family: _Family, columns: list[str], options: EmissionOptions, source: Input | Observations
) -> Emission:
    if family == _GAUSSIAN:
        return _gaussian(columns, options, source)
    emission: Emission
    if family.kind is StudentT:  # as in `_gaussian`, a window has too many features for the full structure
        emission = StudentT(structure=options.structure or ("diag" if source.recipe.window else None))
    else:
        emission = family.kind()
    return ZeroInflated(emission) if family.is_inflated else emission


def _gaussian(columns: list[str], options: EmissionOptions, source: Input | Observations) -> Emission:
    # A covariance for each state, over a window's many features, would overfit the training subjects.
    structure = options.structure or ("tied" if source.recipe.window else None)
    if not (options.lags or options.covariates):
        return Gaussian(structure=structure)
    covariates = [column.name for column in listed_columns(source.table, options.covariates or ())]
    return Regression(columns, covariates, options.lags or 0, structure)

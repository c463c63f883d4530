"""How `sojourn fit` reads a table for a new model: which columns, and which of them as text."""

from dataclasses import dataclass, replace

from sojourn.cli.fit_options import EmissionOptions, TransitionOptions
from sojourn.cli.inputs import Reader
from sojourn.cli.support import fit_formulas, fit_states, fit_transitions
from sojourn.cli.support.fit_families import common_family, families_by_column, read_trials
from sojourn.covariates.formula import Formula, factor_advice
from sojourn.data.column import spells_number
from sojourn.emissions.shared.symbols import Symbols
from sojourn.errors import DataError, SojournError
from sojourn.tables.numbers import read_numbers, survey
from sojourn.tables.recipe import Recipe, listed_columns
from sojourn.tables.symbols import mixes_in_text, require_repeats
from sojourn.tables.table import Table, TableColumn


@dataclass(frozen=True)
class NewModelReader(Reader):
    """Reads data for the model that the options ask for."""

    emission: EmissionOptions
    transitions: TransitionOptions

    def plan(self, table: Table) -> tuple[Recipe, list[str]]:
        effects = fit_formulas.read_effects(table, self.emission.covariates)
        columns = [column.name for column in listed_columns(table, self.asked.columns)]
        named = [*families_by_column(self.emission, table), *(name for e in effects for name in e.columns)]
        columns += [name for name in dict.fromkeys(named) if name not in columns]
        covariates = self._covariates(table, effects, columns)
        recipe = replace(self.asked, columns=tuple(columns), covariates=covariates).completed(table)
        return recipe, [
            *self._symbolic(table, recipe),
            *_factors(table, recipe, self._formula(table, effects)),
        ]

    def _formula(self, table: Table, effects: list[fit_formulas.Effect]) -> Formula:
        """The terms of the emission, the moves and the start, as one formula."""
        terms = fit_transitions.terms(self.transitions, table)
        return Formula((), (*(term for effect in effects for term in effect.terms), *terms))

    def _covariates(
        self, table: Table, effects: list[fit_formulas.Effect], modelled: list[str]
    ) -> tuple[str, ...]:
        """A modelled column is among them, and so refused, if a formula for all would read it in its row."""
        trials = read_trials(self.emission, table)
        for_all = [term for effect in effects if not effect.columns for term in effect.terms]
        for_all += fit_formulas.read_offset(table, self.emission.offset)
        for_all += fit_transitions.terms(self.transitions, table)
        names = [name for effect in effects for name in fit_formulas.columns_read(effect.terms, ())]
        names = [name for name in names if name not in modelled]
        names += fit_formulas.columns_read(for_all, modelled)
        return tuple(dict.fromkeys([*names, trials] if isinstance(trials, str) else names))

    def _symbolic(self, table: Table, recipe: Recipe) -> list[str]:
        """The modelled columns to read as text."""
        options = self.emission
        by_column, common = families_by_column(options, table), common_family(options)
        surveys = survey(table, listed_columns(table, recipe.columns))
        given = [*fit_states.listed(options.symbols), *fit_states.read_sets(options.sets, are_text=True)]

        def is_symbolic(column: TableColumn) -> bool:
            """A column of numbers with a bad cell is not, so reading it names that cell."""
            found, family = surveys[column], by_column.get(column.name, common)
            if family is not None:
                return issubclass(family.kind, Symbols) and (
                    not (found.holds_numbers and all(map(spells_number, given)))
                    or bool(found.code)
                    or mixes_in_text(table, column)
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

        return [column.name for column in surveys if is_symbolic(column)]

    def check_bases(self, path: str) -> None:
        asked, options, moves = self.asked, self.emission, self.transitions
        others = {name.lower() for name in options.families or ()} - {"categorical"}
        if others or options.structure or options.lags:
            raise SojournError(
                "the bases of a FASTA file are categorical: leave out --emission, --structure and --lags"
            )
        of_tables = (
            moves.covariates,
            moves.start_covariates,
            moves.rates,
            asked.weights,
            asked.wide,
            asked.each_row,
        )
        if any(of_tables) or replace(options, families=None, components=None, lags=None) != EmissionOptions():
            raise SojournError("a FASTA file has only bases, so leave out the options that are for a table")


def _factors(table: Table, recipe: Recipe, formula: Formula) -> list[str]:
    """The covariates that hold text."""
    surveys = survey(table, [table.column(name) for name in recipe.covariates])
    textual = [
        column
        for column, found in surveys.items()
        if found.has_values
        and (not found.holds_numbers or _has_levels_of_text(table, column, recipe, formula))
    ]
    for column in textual:
        require_repeats(table, column, "a covariate must hold numbers, or levels that repeat")
    return [column.name for column in textual]


def _has_levels_of_text(table: Table, column: TableColumn, recipe: Recipe, formula: Formula) -> bool:
    """Whether a column of mostly numbers has text too. That is refused unless it is in `factor(...)`."""
    is_bare = any(own.name == column.name and not (own.basis or own.transforms) for own in formula.variables)
    is_factor = column.name in formula.named_factors
    if recipe.window or not (is_bare or is_factor):
        return False
    try:
        read_numbers(table, column, recipe.decimal)
    except DataError as error:
        if "is not a number" not in error.cause:
            raise
        if not is_factor:
            raise DataError(f"{error.cause}; {factor_advice(column.name)}", place=error.place) from None
        return True
    return False

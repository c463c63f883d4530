"""Which emission `sojourn fit` uses."""

from collections.abc import Callable
from typing import Any

from sojourn.cli.fit_options import EmissionOptions
from sojourn.cli.support import fit_formulas, fit_states
from sojourn.cli.support.fit_families import Family, common_family, families_by_column, read_trials
from sojourn.covariates.linear import Linear
from sojourn.covariates.syntax import Term, Variable
from sojourn.data.column import spells_number
from sojourn.data.schema import Schema
from sojourn.emissions import (
    Bernoulli,
    Binomial,
    Categorical,
    Coded,
    Emission,
    Gaussian,
    Independent,
    MeanAdjusted,
    Mixture,
    NegativeBinomial,
    Ordinal,
    Poisson,
    Regression,
    StudentT,
    ZeroInflated,
)
from sojourn.errors import SojournError
from sojourn.files.fasta import BASES
from sojourn.tables.observations import ColumnKind
from sojourn.tables.recipe import Recipe
from sojourn.tables.table import Table

_GAUSSIAN = Family(Gaussian)
_DEFAULTS = {
    ColumnKind.BINARY: Family(Bernoulli),
    ColumnKind.NUMBERS: _GAUSSIAN,
    ColumnKind.SYMBOLS: Family(Categorical),
}
_COUNTS = (Poisson, NegativeBinomial)

Links = dict[str, list[Term]]
"""The terms that each parameter follows."""


def build(
    options: EmissionOptions,
    table: Table,
    recipe: Recipe,
    kinds: dict[str, ColumnKind],
    schema: Callable[[], Schema],
    is_named: bool,
) -> Emission:
    """An emission for columns of these `kinds`, with its parameters still to be fitted.

    `schema` surveys the data, which takes a pass. `is_named` asks for an emission that names its columns.
    """
    if ColumnKind.BASES in kinds.values():
        return _mixed(Categorical(symbols=BASES), options)
    families = _families(options, table, recipe, kinds)
    _refuse_unused_options(options, set(families.values()))
    columns, links = list(kinds), _links(options, table, families)
    first = columns[0]
    is_alike = all((families[name], links[name]) == (families[first], links[first]) for name in columns)
    has_symbols = families[first].kind in (Categorical, Ordinal)

    def unfitted(names: list[str]) -> Emission:
        family, are_text = families[names[0]], kinds[names[0]] == ColumnKind.SYMBOLS
        arguments = _arguments(family, options, table, recipe, are_text)
        return _unfitted(family, names, arguments, links[names[0]], options.lags or 0)

    emission: Emission
    if options.observed or options.mean_adjusted or options.codes:
        _require_alone(options, columns)
    if options.observed:
        emission = fit_states.observed(options, schema().columns[0], kinds[first] == ColumnKind.SYMBOLS)
    elif options.mean_adjusted:
        emission = MeanAdjusted(options.lags or 0, switching=fit_states.listed(options.switching))
    elif families_by_column(options, table) or not is_alike or (has_symbols and len(columns) > 1):
        emission = Independent({name: unfitted([name]) for name in columns})
    else:
        emission = unfitted(columns)
    if is_named and not emission.column_schema.inputs:
        if len(columns) > 1:
            raise SojournError(
                "moves that follow a modelled column need a family for each: use -e COL=FAMILY"
            )
        emission = Independent({first: emission})
    emission = _mixed(emission, options)
    return Coded(emission, _read_codes(options)) if options.codes else emission


def _mixed(emission: Emission, options: EmissionOptions) -> Emission:
    return emission if options.components in (None, 1) else Mixture(emission, options.components)


def _families(
    options: EmissionOptions, table: Table, recipe: Recipe, kinds: dict[str, ColumnKind]
) -> dict[str, Family]:
    """That of each column. Columns of numbers get one default between them, unless some have their own."""
    by_column, common = families_by_column(options, table), common_family(options)
    if by_column and recipe.window:
        raise SojournError("--window replaces the columns by their summaries, so COL=FAMILY has no meaning")
    if by_column or ColumnKind.SYMBOLS in kinds.values():
        return {name: by_column.get(name) or common or _DEFAULTS[kind] for name, kind in kinds.items()}
    return dict.fromkeys(kinds, common or (_GAUSSIAN if options.lags else _DEFAULTS[max(kinds.values())]))


def _links(options: EmissionOptions, table: Table, families: dict[str, Family]) -> dict[str, Links]:
    """Those of each column. A formula that names no column is for the Gaussian ones, or failing those all."""
    links: dict[str, Links] = {name: {} for name in families}
    default = [name for name, family in families.items() if family == _GAUSSIAN] or list(families)
    effects = fit_formulas.read_effects(table, options.covariates)
    if offset := fit_formulas.read_offset(table, options.offset):
        counts = tuple(name for name, family in families.items() if family.kind in _COUNTS)
        effects.append(fit_formulas.Effect(counts, None, offset))
    for effect in effects:
        for name in effect.columns or default:
            if name not in families:
                raise SojournError(
                    "--window replaces the columns by their summaries, so COL ~ has no meaning"
                )
            links[name].setdefault(effect.parameter or families[name].location, []).extend(effect.terms)
    return links


def _refuse_unused_options(options: EmissionOptions, used: set[Family]) -> None:
    kinds = {family.kind for family in used}
    is_real = _GAUSSIAN in used or StudentT in kinds
    for option, value, owner, is_used in (
        ("--structure", options.structure, "gaussian or student-t", is_real),
        ("--lags", options.lags, "gaussian or student-t", is_real),
        ("--mean-adjusted", options.mean_adjusted, "gaussian", _GAUSSIAN in used),
        ("--offset", options.offset, "poisson or negative-binomial", kinds.intersection(_COUNTS)),
        ("--trials", options.trials, "binomial", Binomial in kinds),
        ("--symbols", options.symbols, "categorical or ordinal", kinds & {Categorical, Ordinal}),
        ("--set", options.sets, "categorical", Categorical in kinds),
        ("--observed", options.observed, "categorical", Categorical in kinds),
    ):
        if value and not is_used:
            raise SojournError(f"{option} is for a {owner} emission, and no column has one")
    if Binomial in kinds and not options.trials:
        raise SojournError("a binomial needs --trials: their column, or one number for all rows")


def check(options: EmissionOptions) -> None:
    """Refuse options that do not go together."""
    for option, value, needed, is_given in (
        ("--misread", options.misread, "--observed", options.observed),
        ("--switching", options.switching, "--mean-adjusted", options.mean_adjusted),
        ("--mean-adjusted", options.mean_adjusted, "--lags", options.lags),
    ):
        if value and not is_given:
            raise SojournError(f"{option} goes with {needed}")
    others = {
        "--covariate": options.covariates,
        "--components": options.components,
        "--structure": options.structure,
        "--codes": options.codes,
    }
    if (options.observed or options.mean_adjusted) and (other := next(filter(others.get, others), None)):
        raise SojournError(f"{'--observed' if options.observed else '--mean-adjusted'} takes no {other}")


def _require_alone(options: EmissionOptions, columns: list[str]) -> None:
    if len(columns) > 1:
        option = "--observed" if options.observed else "--codes" if options.codes else "--mean-adjusted"
        raise SojournError(f"{option} is for one column, but there are {len(columns)}")


def _read_codes(options: EmissionOptions) -> list[float]:
    codes = fit_states.listed(options.codes)
    if odd := [code for code in codes if not spells_number(code)]:
        raise SojournError(f"--codes has {odd[0]!r}, which is not a number")
    return list(map(float, codes))


def _arguments(
    family: Family, options: EmissionOptions, table: Table, recipe: Recipe, are_text: bool
) -> dict[str, Any]:
    """The settings that the options give a family."""
    symbols = fit_states.read_symbols(options.symbols, are_text)
    by_family: dict[type[Emission], dict[str, Any]] = {
        # A covariance for each state, over a window's many features, would overfit the training subjects.
        Gaussian: {"structure": options.structure or ("tied" if recipe.window else None)},
        StudentT: {"structure": options.structure or ("diag" if recipe.window else None)},
        Binomial: {"trials": read_trials(options, table)},
        Categorical: {"symbols": symbols, "sets": fit_states.read_sets(options.sets, are_text)},
        Ordinal: {"symbols": symbols},
    }
    if family.kind is Ordinal and are_text and not symbols:
        raise SojournError("text has no order, so list an ordinal's symbols, as in --symbols low,mid,high")
    return {name: value for name, value in by_family.get(family.kind, {}).items() if value}


def _unfitted(
    family: Family, columns: list[str], arguments: dict[str, Any], links: Links, lags: int
) -> Emission:
    """One family for these columns together."""
    if family == _GAUSSIAN and (lags or links) and links.keys() <= {"mean"}:
        formula = fit_formulas.as_formula(links.get("mean", ()))
        arguments["formula" if isinstance(formula, str) else "covariates"] = formula
        return Regression(columns, lags=lags, **arguments)
    if lags and (family == _GAUSSIAN or family.kind is StudentT):
        earlier: list[Term] = [(Variable(name, lag),) for lag in range(1, lags + 1) for name in columns]
        links = links | {family.location: links.get(family.location, []) + earlier}
    linears = {parameter: Linear(fit_formulas.as_formula(terms)) for parameter, terms in links.items()}
    zero = linears.pop("zero", None) if family.is_inflated else None
    emission = family.kind.linked(arguments, linears) if linears else family.kind(**arguments)
    if family.is_inflated:
        emission = ZeroInflated(emission, zero)
    return emission.with_response(tuple(columns))

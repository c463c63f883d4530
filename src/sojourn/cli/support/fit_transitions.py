"""Which transitions and start `sojourn fit` uses."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sojourn.cli.fit_options import TransitionOptions
from sojourn.cli.support.fit_formulas import as_formula, read_terms
from sojourn.cli.support.fit_states import first_guess, read_moves, state_numbers
from sojourn.covariates.linear import Linear
from sojourn.covariates.syntax import Term
from sojourn.data.column import Symbol
from sojourn.errors import SojournError
from sojourn.tables.table import Table
from sojourn.transitions import Dense, Durations, LeftToRight, Logistic, Rates, SecondOrder, Transitions


def check(options: TransitionOptions) -> None:
    """Refuse options that do not go together."""
    kinds = {
        f"--topology {options.topology}": options.topology not in (None, "full"),
        "--durations": options.durations,
        "--rates": options.rates,
        "--transition-covariate": options.covariates and not options.rates,
        "--moves": options.moves and not (options.rates or options.covariates),
    }
    starts = {
        "--start": options.start,
        "--start-in": options.first_states,
        "--start-covariate": options.start_covariates,
    }
    for rivals, what in ((kinds, "transitions"), (starts, "start")):
        if len(given := [option for option, value in rivals.items() if value]) > 1:
            raise SojournError(f"{given[0]} and {given[1]} are different kinds of {what}; pass one")
    for option, value, needed, is_given in (
        ("--skips", options.skips, "--topology left-to-right", options.topology == "left-to-right"),
        ("--longest", options.longest, "--durations", options.durations),
        ("--exact", options.exact or None, "--rates", options.rates),
        ("--time-unit", options.time_unit, "--rates", options.rates),
    ):
        if value is not None and not is_given:
            raise SojournError(f"{option} goes with {needed}")


def option_naming_states(options: TransitionOptions) -> str | None:
    """One of the options for which `build` and `start` need the states, if any is given."""
    naming = {"--moves": options.moves, "--exact": options.exact, "--start-in": options.first_states}
    return next(filter(naming.get, naming), None)


def terms(options: TransitionOptions, table: Table) -> tuple[Term, ...]:
    """Those that the moves or the start follow."""
    return read_terms(table, [*(options.covariates or ()), *(options.start_covariates or ())])


def build(options: TransitionOptions, table: Table, states: Sequence[Symbol]) -> Transitions | None:
    """Transitions with their parameters still to be fitted; None for the usual ones."""
    formula = as_formula(read_terms(table, options.covariates))
    allowed = read_moves("--moves", options.moves, states) if options.moves else None
    if options.rates:
        exact = state_numbers("--exact", options.exact, states)
        return Rates(exact=exact, covariates=formula, allowed=allowed, unit=options.time_unit or "days")
    if options.covariates:
        return Logistic(formula, allowed=allowed)
    if allowed is not None:
        return Dense(first_guess(allowed))
    if options.durations:
        return Durations(options.durations, longest=options.longest)
    if options.topology == "left-to-right":
        return LeftToRight(options.skips or 0)
    return SecondOrder() if options.topology == "second-order" else None


def start(options: TransitionOptions, table: Table, states: Sequence[Symbol]) -> Any:
    """The `start` of the library's `fit`."""
    if options.start_covariates:
        return Linear(as_formula(read_terms(table, options.start_covariates)))
    if options.first_states:
        is_first = np.isin(np.arange(len(states)), state_numbers("--start-in", options.first_states, states))
        return is_first / is_first.sum()
    return options.start

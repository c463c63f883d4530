"""Which transitions `sojourn fit` uses."""

from sojourn.cli.fit_options import TransitionOptions
from sojourn.errors import SojournError
from sojourn.tables.recipe import listed_columns
from sojourn.tables.table import Table
from sojourn.transitions import Durations, LeftToRight, Logistic, SecondOrder, Transitions


def check(options: TransitionOptions) -> None:
    """Refuse options that do not go together."""
    kinds = {
        f"--topology {options.topology}": options.topology not in (None, "full"),
        "--durations": options.durations,
        "--transition-covariate": options.covariates,
    }
    given = [option for option, value in kinds.items() if value]
    if len(given) > 1:
        raise SojournError(f"{given[0]} and {given[1]} are different kinds of transitions; pass one")
    if options.skips is not None and options.topology != "left-to-right":
        raise SojournError("--skips goes with --topology left-to-right")
    if options.longest is not None and not options.durations:
        raise SojournError("--longest goes with --durations")


def build(options: TransitionOptions, table: Table) -> Transitions | None:
    """Transitions with their parameters still to be fitted; None for the usual ones."""
    if options.covariates:
        return Logistic([column.name for column in listed_columns(table, options.covariates)])
    if options.durations:
        return Durations(options.durations, longest=options.longest)
    if options.topology == "left-to-right":
        return LeftToRight(options.skips or 0)
    return SecondOrder() if options.topology == "second-order" else None

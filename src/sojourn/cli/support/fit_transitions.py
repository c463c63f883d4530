"""Which transitions `sojourn fit` uses."""

from dataclasses import dataclass

from sojourn.errors import SojournError
from sojourn.tables.recipe import listed_columns
from sojourn.tables.table import Table
from sojourn.transitions import Durations, LeftToRight, Logistic, SecondOrder, Transitions


@dataclass(frozen=True)
class ChainOptions:
    topology: str | None = None
    skips: int | None = None
    durations: str | None = None
    longest: int | None = None
    covariates: tuple[str, ...] = ()
    start: str | None = None

    def __post_init__(self) -> None:
        kinds = {
            f"--topology {self.topology}": self.topology not in (None, "full"),
            "--durations": self.durations,
            "--transition-covariate": self.covariates,
        }
        if len(given := [option for option, value in kinds.items() if value]) > 1:
            raise SojournError(f"{given[0]} and {given[1]} are different kinds of transitions; pass one")
        if self.skips is not None and self.topology != "left-to-right":
            raise SojournError("--skips goes with --topology left-to-right")
        if self.longest is not None and not self.durations:
            raise SojournError("--longest goes with --durations")

    def build(self, table: Table) -> Transitions | None:
        """Transitions with their parameters still to be fitted; None for the usual ones."""
        if self.covariates:
            return Logistic([column.name for column in listed_columns(table, self.covariates)])
        if self.durations:
            return Durations(self.durations, longest=self.longest)
        if self.topology == "left-to-right":
            return LeftToRight(self.skips or 0)
        return SecondOrder() if self.topology == "second-order" else None

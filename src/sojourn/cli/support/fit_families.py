"""The families that --emission names, and the parameter of each that covariates move."""

import re
from typing import NamedTuple, Self

from sojourn import emissions
from sojourn.cli.fit_options import EmissionOptions
from sojourn.emissions import Binomial, Categorical, Emission, Gamma, Weibull
from sojourn.errors import SojournError
from sojourn.parameters.parameter import Parameter
from sojourn.tables.recipe import listed_columns
from sojourn.tables.table import Table


class Family(NamedTuple):
    kind: type[Emission]
    is_inflated: bool = False

    @classmethod
    def named(cls, name: str) -> Self:
        base, n_prefixes = re.subn(r"(?i)^zero[-_]?inflated[-_ ]?(?=\w)", "", name.strip())
        return cls(emissions.family(base), n_prefixes > 0)

    @property
    def location(self) -> str:
        """The parameter that sets the level: the first, unless that is a shape."""
        if self.kind in (Gamma, Weibull):
            return "scale"
        return next(name for name, own in vars(self.kind).items() if isinstance(own, Parameter))


def common_family(options: EmissionOptions) -> Family | None:
    """The family named for every column that has none of its own, or that another option implies."""
    names = [name for name in options.families or () if "=" not in name]
    if len(names) > 1:
        raise SojournError(
            f"--emission has both {names[0]} and {names[1]}; give each a column, as in COL={names[0]}"
        )
    if names or options.families:
        return Family.named(names[0]) if names else None
    if options.observed or options.symbols or options.sets:
        return Family(Categorical)
    return Family(Binomial) if options.trials else None


def families_by_column(options: EmissionOptions, table: Table) -> dict[str, Family]:
    """The families given as COL=FAMILY, by the table's names for those columns."""
    chosen: dict[str, Family] = {}
    for columns, _, name in (given.rpartition("=") for given in options.families or () if "=" in given):
        for column in listed_columns(table, [columns]):
            if column.name in chosen:
                raise SojournError(f"--emission gives the column {column.name!r} two families")
            chosen[column.name] = Family.named(name)
    return chosen


def read_trials(options: EmissionOptions, table: Table) -> str | int | None:
    """The number of trials, or the table's name for their column."""
    text = options.trials
    if text is None:
        return None
    return int(text) if re.fullmatch(r"\d{1,18}", text) and not table.find(text) else table.column(text).name

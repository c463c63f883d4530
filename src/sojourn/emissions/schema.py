"""`ColumnSchema`: what an emission does with the columns of the data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias

from sojourn.data.column import Symbol

Support: TypeAlias = Literal["line", "circle"] | tuple[Symbol, ...]
"""Where a column's values lie: among numbers, among angles, or among these symbols."""


@dataclass(frozen=True)
class ColumnSchema:
    """The columns that an emission reads, and where its blocks hold them.

    Most families take whichever columns they are given, and treat them all alike. Their schema lists no
    columns until `named` supplies the names.
    """

    inputs: tuple[str, ...] = ()
    """The columns that are read by name."""
    covariates: tuple[str, ...] = ()
    """The inputs that are not modelled, and must be given in order to sample."""
    modelled: tuple[str, ...] = ()
    """The inputs whose distribution the emission gives."""
    in_block: tuple[tuple[str, int], ...] = ()
    """For each column of a block, the input that it holds, and from how many rows back."""
    supports: tuple[Support, ...] = ("line",)
    """That of each modelled column; or, while there are no names, the one that they all have."""
    max_lag: int = 0
    """How many earlier rows it takes to prepare a row."""
    regressors: tuple[tuple[str, int], ...] = ()
    """The cells that formulas read, which follow the modelled ones in a block."""
    only_lagged: tuple[str, ...] = ()
    """The columns of which formulas use only earlier rows."""
    lags: int = 0
    """How many earlier rows of all the modelled columns follow those."""
    is_linear: bool = True
    """Whether a block's regressors are the data's own numbers, and the mean is linear in them."""
    is_plain: bool = False
    """Whether a block's cells are the observed numbers and nothing else."""

    def named(self, names: Iterable[str]) -> Self:
        """The schema for columns with these names. One that has its own names keeps them."""
        if self.inputs:
            return self
        given, read = tuple(names), {name for name, _ in self.regressors}
        unread = tuple(name for name in given if name not in read)
        return self.for_responses(unread or tuple(name for name in given if name not in self.covariates))

    def for_responses(self, modelled: tuple[str, ...]) -> Self:
        """The schema that models the columns with these names."""
        covariates = tuple(dict.fromkeys(name for name, _ in self.regressors if name not in modelled))
        earlier = ((name, lag) for lag in range(1, self.lags + 1) for name in modelled)
        return replace(
            self,
            inputs=modelled + covariates,
            covariates=covariates,
            modelled=modelled,
            in_block=(*((name, 0) for name in modelled), *self.regressors, *earlier),
            supports=self.supports * len(modelled),
        )

    def numbered(self, count: int) -> Self:
        """`named`, for `count` columns whose names do not matter."""
        return self.named(map(str, range(count - len(self.covariates))))

    @property
    def lagged_covariates(self) -> set[str]:
        return {name for name, lag in self.in_block if lag and name in self.covariates}

    def support(self, column: int) -> Support:
        """That of the modelled column with this number."""
        return self.supports[column if self.inputs else 0]

    def position(self, name: str, lag: int = 0) -> int:
        """The first column of a block that holds this input."""
        return self.in_block.index((name, lag))

    def block_titles(self, titles: Sequence[str]) -> list[str]:
        """A title for each column of a block, given one for each input."""
        schema = self.numbered(len(titles))
        title_of = dict(zip(schema.inputs, [*titles, *schema.inputs[len(titles) :]], strict=False))
        return [f"{title_of[name]} lag {lag}" if lag else title_of[name] for name, lag in schema.in_block]


def default_names(count: int) -> list[str]:
    """What columns without names are called: x, or x0, x1 and so on."""
    return ["x"] if count == 1 else [f"x{d}" for d in range(count)]

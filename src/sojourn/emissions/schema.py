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
    is_plain: bool = False
    """Whether a block's cells are the observed numbers and nothing else."""

    def named(self, names: Iterable[str]) -> Self:
        """The schema for columns with these names. One that has its own names keeps them."""
        if self.inputs:
            return self
        inputs = tuple(names)
        modelled = tuple(name for name in inputs if name not in self.covariates)
        in_block = [(name, 0) for name in inputs]
        in_block += [(name, lag) for lag in range(1, self.max_lag + 1) for name in modelled]
        supports = self.supports * len(modelled)
        return replace(self, inputs=inputs, modelled=modelled, in_block=tuple(in_block), supports=supports)

    def numbered(self, count: int) -> Self:
        """`named`, for `count` columns whose names do not matter."""
        return self.named(map(str, range(count)))

    def support(self, column: int) -> Support:
        """That of the modelled column with this number."""
        return self.supports[column if self.inputs else 0]

    def position(self, name: str, lag: int = 0) -> int:
        """The first column of a block that holds this input."""
        return self.in_block.index((name, lag))

    def block_titles(self, titles: Sequence[str]) -> list[str]:
        """A title for each column of a block, given one for each input."""
        schema = self.numbered(len(titles))
        title_of = dict(zip(schema.inputs, titles, strict=True))
        return [f"{title_of[name]} lag {lag}" if lag else title_of[name] for name, lag in schema.in_block]


def default_names(count: int) -> list[str]:
    """What columns without names are called: x, or x0, x1 and so on."""
    return ["x"] if count == 1 else [f"x{d}" for d in range(count)]

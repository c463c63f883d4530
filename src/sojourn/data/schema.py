"""`Schema`: what can be known of data before any row is prepared, wherever the rows lie."""

from collections.abc import Sequence
from typing import Any, Protocol, Self

from sojourn.common.arrays import Array
from sojourn.errors import DataError


class SchemaColumn(Protocol):
    @property
    def title(self) -> str:
        """What to call the column in a message."""

    @property
    def is_categorical(self) -> bool:
        """Whether it holds text or categories."""

    @property
    def categories(self) -> Sequence[Any] | None:
        """Those of a frame's categorical column, in their order."""

    def sketch(self) -> Array:
        """Its distinct numbers in order, or a sample of them that does not depend on where the rows lie."""

    def distinct(self) -> list[Any]:
        """The values that occur, in sorted order."""

    def fault_of(self, value: Any, why: str) -> DataError:
        """An error about a value that occurs, which names its first row if that is known."""


class Schema(Protocol):
    """The columns, labels and size of all the data. `Sequences` are their own schema."""

    @property
    def names(self) -> tuple[str, ...] | None:
        """The columns' names, if they have any."""

    @property
    def columns(self) -> Sequence[SchemaColumn]: ...

    @property
    def labels(self) -> SchemaColumn | None: ...

    @property
    def is_series(self) -> bool:
        """Whether the data came as a series, whose name need not be the model's."""

    @property
    def n_columns(self) -> int: ...

    @property
    def n_rows(self) -> int: ...

    @property
    def longest(self) -> int:
        """The rows in the longest sequence."""

    def select(self, names: Sequence[str]) -> Self:
        """Only these columns, in this order."""

    def named(self, names: Sequence[str]) -> Self:
        """The same columns under these names."""


def position_of(name: str, names: Sequence[str] | None) -> int:
    """Which column has this name; an error if none has."""
    if names and name in names:
        return names.index(name)
    present = ", ".join(map(repr, names)) if names else "no column names"
    raise DataError(f"there is no column {name!r}; the data have {present}")


def column_title(position: int, names: Sequence[str] | None) -> str:
    return f"column {names[position]!r}" if names else f"column {position}"

"""Data that come in consecutive parts, each of whole sequences, so that no part needs another."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from sojourn.errors import DataError

Only: TypeAlias = Mapping[int, Any] | None
"""The numbers of the parts to visit, in ascending order, each with an argument; or None for all parts."""

Blame: TypeAlias = Callable[[DataError, int, int], DataError]
"""From an error, a part's number and a row of that part, to an error that says where the row came from."""


class Parts:
    """Whatever holds parts: memory, a source read again on each pass, files, or a cluster's workers."""

    def __init__(self, blame: Blame | None = None) -> None:
        self.blame: Blame = blame or (lambda error, number, row: placed(error, f"part {number}, row {row}"))

    def outcomes(self, function: Callable[..., Any], only: Only) -> Iterator[Any]:
        """What `attempt` gives for each part."""
        raise NotImplementedError

    def count(self) -> int:
        return sum(1 for _ in self.map(id))

    def converted(self, function: Callable[[Any], Any]) -> "Parts":
        """The parts that `function` makes of these, row for row. They stay where these are."""
        raise NotImplementedError

    def map(self, function: Callable[..., Any], only: Only = None) -> Iterator[Any]:
        """`function(part)` for each part in order, or `function(part, argument)` for `only` some."""
        for position, outcome in enumerate(self.outcomes(function, only)):
            if isinstance(outcome, DataError) and outcome.row is not None:
                raise self.blame(outcome, position if only is None else list(only)[position], outcome.row)
            if isinstance(outcome, Exception):
                raise outcome
            yield outcome

    def one(self, number: int, function: Callable[[Any, Any], Any], argument: Any) -> Any:
        return next(self.map(function, {number: argument}))


def attempt(function: Callable[..., Any], part: Any, *arguments: Any) -> Any:
    """The result, or the complaint about bad input as a value, which later attempts pass on."""
    if isinstance(part, Exception):
        return part
    try:
        return function(part, *arguments)
    except ValueError as error:
        return error


def placed(error: DataError, place: str, row: int | None = None) -> DataError:
    return type(error)(error.cause, row, place)

"""`Partitions`: data as consecutive pieces, each of whole sequences, so that no piece needs another.

A holder of partitions defines `_results` and `mapped`. That buys fitting, scoring and decoding.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

from sojourn.data.schema import Schema
from sojourn.errors import DataError
from sojourn.partitions.schema import survey
from sojourn.path import Path, StoredPath

Selector: TypeAlias = Mapping[int, Any] | None
"""The numbers of the partitions to visit, in ascending order, each with an argument; None for all."""

Locator: TypeAlias = Callable[[DataError, int, int], DataError]
"""From an error, a partition's number and a row in it, to an error that says where the row came from."""


class Partitions(ABC):
    """Whatever holds partitions: memory, a source read again on each pass, files, or a cluster's workers."""

    def __init__(self, locator: Locator | None = None) -> None:
        self.locator = locator or _by_number

    @abstractmethod
    def _results(self, function: Callable[..., Any], only: Selector) -> Iterator[Any]:
        """What `catching` gives for each partition that is to be visited."""

    @abstractmethod
    def mapped(self, function: Callable[[Any], Any]) -> "Partitions":
        """The partitions that `function` makes of these, row for row. They stay where these are."""

    def map(self, function: Callable[..., Any], only: Selector = None) -> Iterator[Any]:
        """`function(partition)` for each in order, or `function(partition, argument)` for `only` some."""
        for position, result in enumerate(self._results(function, only)):
            if isinstance(result, DataError) and result.row is not None:
                raise self.locator(result, position if only is None else list(only)[position], result.row)
            if isinstance(result, Exception):
                raise result
            yield result

    def one(self, number: int, function: Callable[[Any, Any], Any], argument: Any) -> Any:
        """`function(partition, argument)` for one partition."""
        return next(self.map(function, {number: argument}))

    def count(self) -> int:
        return sum(1 for _ in self.map(id))

    # These three are for partitions that are `Sequences`.

    def schema(self) -> Schema:
        return survey(self.map)

    def path(self, decode: Callable[[Any], Path]) -> Path | StoredPath:
        """The path through all the partitions, given the function that decodes one."""
        return Path.joined(list(self.map(decode)))

    def locating_errors(self) -> AbstractContextManager[None]:
        """Give an error about a row its full place, if `map` has not."""
        return nullcontext()


class InMemory(Partitions):
    """Data in memory: one partition, `whole`."""

    def __init__(self, whole: Any) -> None:
        super().__init__(lambda error, number, row: error)
        self.whole = whole

    def _results(self, function: Callable[..., Any], only: Selector) -> Iterator[Any]:
        if only is None:
            return iter([function(self.whole)])
        return (function(self.whole, argument) for argument in only.values())

    def path(self, decode: Callable[[Any], Path]) -> Path:
        return decode(self.whole)

    def mapped(self, function: Callable[[Any], Any]) -> "InMemory":
        return InMemory(function(self.whole))

    def schema(self) -> Schema:
        schema: Schema = self.whole
        return schema

    def locating_errors(self) -> AbstractContextManager[None]:
        context: AbstractContextManager[None] = self.whole.locating_errors()
        return context


def catching(function: Callable[..., Any], partition: Any, *arguments: Any) -> Any:
    """The function's result, or its complaint about bad input as a value, which later steps pass on."""
    if isinstance(partition, Exception):
        return partition
    try:
        return function(partition, *arguments)
    except ValueError as error:
        return error


def located(error: DataError, place: str, row: int | None = None) -> DataError:
    """The same error at another place."""
    return type(error)(error.cause, row, place)


def _by_number(error: DataError, number: int, row: int) -> DataError:
    return located(error, f"part {number}, row {row}")

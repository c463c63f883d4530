"""Some of the partitions that another holder has."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from sojourn.partitions.base import Partitions, Selector


class Subset(Partitions):
    """The partitions of `whole` with these ascending `numbers`, numbered from 0. The others are None."""

    def __init__(self, whole: Partitions, numbers: Sequence[int]) -> None:
        super().__init__(lambda error, number, row: whole.locator(error, numbers[number], row))
        self._whole, self._numbers = whole, numbers

    def count(self) -> int:
        return len(self._numbers)

    def _results(self, function: Callable[..., Any], only: Selector) -> Iterator[Any]:
        if only is None:
            return self._whole._results(partial(_without_argument, function), dict.fromkeys(self._numbers))
        return self._whole._results(function, {self._numbers[n]: argument for n, argument in only.items()})

    def mapped(self, function: Callable[[Any], Any]) -> "Subset":
        return Subset(self._whole.mapped(partial(_unless_none, function)), self._numbers)


def _without_argument(function: Callable[[Any], Any], partition: Any, _: None) -> Any:
    return function(partition)


def _unless_none(function: Callable[[Any], Any], partition: Any) -> Any:
    return None if partition is None else function(partition)

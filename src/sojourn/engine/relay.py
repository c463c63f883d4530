"""Blocks that depend on their neighbours. Only the step that needs a neighbour's result waits for it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeAlias

from sojourn.arrays import Array
from sojourn.engine.threads import Threads

Turn: TypeAlias = AbstractContextManager[None]


def relay(engine: Threads, run: Callable[[int, Turn], Any], bundles: list[Array], step: int) -> list[Any]:
    """`run(number, turn)` for each bundle. Its turn comes after those of earlier bundles that hold a
    stretch `step` before one of its own. Threads take bundles in order, so a wait always ends.
    """
    holder = {stretch: number for number, bundle in enumerate(bundles) for stretch in bundle.tolist()}
    done = [threading.Event() for _ in bundles]

    @contextmanager
    def turn(number: int) -> Iterator[None]:
        for stretch in bundles[number].tolist():
            if (other := holder.get(stretch - step, number)) < number:
                done[other].wait()
        yield
        done[number].set()

    def run_and_release(number: int) -> Any:
        try:
            return run(number, turn(number))
        finally:
            done[number].set()

    return engine.map(run_and_release, range(len(bundles)))

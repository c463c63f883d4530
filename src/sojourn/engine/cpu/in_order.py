"""Blocks that depend on their neighbours. Only the step that needs a neighbour's result waits for it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeAlias

from sojourn.common.arrays import Array
from sojourn.engine.base import Engine

Turn: TypeAlias = AbstractContextManager[None]


def map_in_order(
    engine: Engine, run: Callable[[int, Turn], Any], lane_groups: list[Array], step: int
) -> list[Any]:
    """`run(number, turn)` for each lane group, on the engine's threads.

    `run` does inside `with turn:` what needs its neighbours. That waits for every earlier group that holds a
    chunk `step` before one of its own. Threads take the groups in order, so a wait always ends.
    """
    holder = {chunk: number for number, lane_group in enumerate(lane_groups) for chunk in lane_group.tolist()}
    done = [threading.Event() for _ in lane_groups]

    @contextmanager
    def turn(number: int) -> Iterator[None]:
        for chunk in lane_groups[number].tolist():
            if (other := holder.get(chunk - step, number)) < number:
                done[other].wait()
        yield
        done[number].set()

    def run_and_release(number: int) -> Any:
        try:
            return run(number, turn(number))
        finally:
            done[number].set()

    return engine.map(run_and_release, range(len(lane_groups)))


def map_after(
    engine: Engine, preludes: list[Callable[[], None]], tasks: list[Callable[[], Any]], needs: list[set[int]]
) -> list[Any]:
    """The tasks' results. Each waits for just the preludes that it `needs`, so that no thread idles."""
    running = [threading.Lock() for _ in preludes]
    for lock in running:
        lock.acquire()

    def run(number: int) -> Any:
        if number < len(preludes):
            try:
                return preludes[number]()
            finally:
                running[number].release()
        for needed in needs[number - len(preludes)]:
            with running[needed]:
                pass
        return tasks[number - len(preludes)]()

    return engine.map(run, range(len(preludes) + len(tasks)))[len(preludes) :]

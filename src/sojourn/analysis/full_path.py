"""The most probable path through a model with silent states, those included."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sojourn.common.arrays import IntArray
from sojourn.data.column import Symbol
from sojourn.data.types import SequenceData
from sojourn.engine.base import Engine
from sojourn.errors import ModelError
from sojourn.model import HMM, require_model
from sojourn.transitions.silent import Silent


class FullPath(NamedTuple):
    """Every state that the sequences pass through.

    Attributes:
        states: For each sequence, its states in order of time, numbered among all N of the `Silent` graph.
        names: The same by name: the model's for a state that emits, and the graph's for a silent one.
        log_probability: log P(these paths, data).
    """

    states: list[IntArray]
    names: list[list[Symbol]]
    log_probability: float


def full_path(model: HMM, x: SequenceData, *, engine: Engine | str | None = None) -> FullPath:
    """The most probable path, with its silent states.

    `model.decode` gives the most probable states of the rows, summed over the silent paths between them. The
    two can differ where several silent paths join the same states.

    Args:
        model: A model with `Silent` transitions.
        x: The data, in any form that `Sequences` takes.
        engine: By default, every core.

    Returns:
        A path for each sequence, from any `begin` state to any `final` one.

    Examples:
        >>> hub = sj.Silent([[0.8, 0, 0.2], [0, 0.6, 0.4], [0.5, 0.5, 0]], silent=[2], names=["hub"])
        >>> model = sj.HMM(hub, sj.Poisson([1, 20]), states=["few", "many"])
        >>> sj.full_path(model, [0, 2, 25]).names
        [['few', 'few', 'hub', 'many']]
    """
    require_model(model, "full_path")
    if not isinstance(graph := model.transitions, Silent):
        raise ModelError(f"full_path needs Silent transitions; with {type(graph).__name__}, use decode")
    if model.is_stationary:  # the start is that of the summed chain
        model = model.with_start("free").replace(start=model.start)
    path = model.replace(transitions=graph.on_best_paths()).decode(x, engine=engine)
    stacked = graph.emitting[path.states if path.order is None else path.states[path.order]]
    first, last = ([] if state is None else [state] for state in (graph.begin, graph.final))
    visits = [[*first, *own.tolist(), *last] for own in np.split(stacked, path.stops[:-1])]
    pairs = sorted({pair for own in visits for pair in pairwise(own)})
    between = dict(zip(pairs, graph.passages(np.array(pairs)), strict=True))
    states = [
        [own[0], *(state for pair in pairwise(own) for state in (*between[pair], pair[1]))] for own in visits
    ]
    numbers = [*graph.emitting.tolist(), *graph.silent.tolist()]
    names = dict(zip(numbers, (*model.states, *graph.silent_names), strict=True))
    return FullPath(
        list(map(np.array, states)),
        [list(map(names.__getitem__, own)) for own in states],
        path.log_probability,
    )

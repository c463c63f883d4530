"""The ways through a graph's silent states. `kernels/silent_paths.py` defines routes, exits and steps."""

from collections.abc import Callable, Iterator
from graphlib import CycleError, TopologicalSorter

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, ranges
from sojourn.errors import ModelError
from sojourn.kernels.silent_paths import share_counts, sum_routes

_CYCLE_SHOWN = 12


class Routes:
    """Every route of a graph, whatever its probabilities.

    Args:
        sources, targets: (E,) the ends of the edges.
        is_passed: For each state, whether it is silent and no exit.
        name_of: A state's name in a message.

    Attributes:
        origins, exits: The two ends of each route. A state's routes are consecutive, in order of their exits.
    """

    def __init__(
        self, sources: Array, targets: Array, is_passed: Array, name_of: Callable[[int], str]
    ) -> None:
        size = len(is_passed)
        self._targets, by_source = targets, np.argsort(sources, kind="stable")
        degrees = np.bincount(sources, minlength=size)
        first_edges = degrees.cumsum() - degrees
        # Where each state's routes lie, and their exits. A state that is an exit has only route 0 as a rest.
        firsts, counts = np.zeros(size, np.intp), np.ones(size, np.intp)
        exits = np.zeros(1, np.intp)
        keys, steps = [np.array([-1])], []
        n_routes, n_steps = 1, 0
        for states in _later_first(sources, targets, is_passed, name_of):
            edges = by_source[ranges(first_edges[states], degrees[states])]
            n_rests = counts[targets[edges]]
            n_steps += int(n_rests.sum())
            limits.require(n_steps, limits.SILENT_PATHS, "moves, once the silent states are summed out,")
            rests, edges = ranges(firsts[targets[edges]], n_rests), edges.repeat(n_rests)
            reached = np.where(rests > 0, exits[rests], targets[edges])
            new, routes = np.unique(sources[edges] * size + reached, return_inverse=True)
            keys.append(new)
            steps.append(np.array([routes + n_routes, edges, rests], np.int32))
            if n_routes + len(new) > len(exits):
                exits = np.resize(exits, 2 * (n_routes + len(new)))
            exits[n_routes : n_routes + len(new)] = new % size
            bounds = new.searchsorted([states * size, (states + 1) * size])
            firsts[states], counts[states] = n_routes + bounds[0], bounds[1] - bounds[0]
            n_routes += len(new)
        self.origins, self.exits = np.divmod(np.concatenate(keys), size)
        self._firsts, self._counts = firsts, counts
        every = np.concatenate(steps, axis=1)
        self._steps: tuple[Array, Array, Array] = every[0], every[1], every[2]

    def sums(self, log_moves: Array, is_best: bool = False) -> Array:
        """Each route's log-probability over all its paths, or that of its likeliest."""
        out = np.empty(len(self.exits))
        sum_routes(*self._steps, log_moves, is_best, out)
        return out

    def edge_counts(self, log_moves: Array, route_counts: Array) -> Array:
        """(E,): the expected uses of the edges, which are linear in those of the routes."""
        out = np.zeros(len(log_moves))
        share_counts(*self._steps, log_moves, self.sums(log_moves), route_counts.astype(float), out)
        return out

    def best_passages(self, log_moves: Array, pairs: Array) -> Iterator[list[int]]:
        """The silent states on the likeliest path of each (origin, exit) pair."""
        routes, edges, rests = self._steps
        best = self.sums(log_moves, is_best=True)
        chosen = np.zeros(len(best), np.intp)
        winners = np.flatnonzero(log_moves[edges] + best[rests] == best[routes])[::-1]
        chosen[routes[winners]] = winners
        for origin, exit in pairs.tolist():
            first = self._firsts[origin]
            step = chosen[first + self.exits[first : first + self._counts[origin]].searchsorted(exit)]
            passed = []
            while rests[step]:
                passed.append(int(self._targets[edges[step]]))
                step = chosen[rests[step]]
            yield passed


def _later_first(
    sources: Array, targets: Array, is_passed: Array, name_of: Callable[[int], str]
) -> Iterator[Array]:
    """Groups of states, each after all the silent states that it leads to. The exits come last."""
    sorter: TopologicalSorter[int] = TopologicalSorter(dict.fromkeys(np.flatnonzero(is_passed).tolist(), ()))
    within = is_passed[sources] & is_passed[targets]
    for source, target in zip(sources[within].tolist(), targets[within].tolist(), strict=True):
        sorter.add(source, target)
    try:
        sorter.prepare()
    except CycleError as error:
        names = [name_of(state) for state in error.args[1][::-1]]
        cycle = " -> ".join(
            names if len(names) <= _CYCLE_SHOWN else [*names[:_CYCLE_SHOWN], "...", names[-1]]
        )
        raise ModelError(f"the silent states {cycle} form a cycle, which could go on without a row") from None
    while ready := sorter.get_ready():
        yield np.array(ready)
        sorter.done(*ready)
    yield np.flatnonzero(~is_passed)

"""The distribution that a chain settles into, and fitting transitions to sequences that begin in it."""

from collections.abc import Callable

import numpy as np

from sojourn.common.arrays import Array, divide
from sojourn.errors import ModelError
from sojourn.kernels.chain import Chain
from sojourn.kernels.stationary import relative_values, remove_states
from sojourn.parameters.estimation import FitSettings
from sojourn.transitions.base import Transitions

_MOST_DENSE_STATES = 150
_MOST_STEPS = 40
_LOG_UNDERFLOW = -750.0  # what a probability of 0 scores, so that a count of 0 there adds nothing
_NO_GAIN, _LITTLE_MORE = 1e-13, 1e-4  # as shares of the objective, and of what has been gained already
_TOO_WEAK = "there is no single stationary distribution: the states are too weakly connected"

Solution = tuple[Array, Callable[[Array], Array]]
"""The (R, S) distributions, and the function from (R, S) rewards to their `relative_values`."""


class LongRun:
    """The stationary distributions of R chains of S states, numbered as one graph of R S states.

    Args:
        sources, targets: (E,) the ends of the edges.
        moves: (E,) their probabilities, which sum to 1 over those from each state.
        shape: (R, S).
    """

    def __init__(self, sources: Array, targets: Array, moves: Array, shape: tuple[int, int]) -> None:
        self.sources, self.targets, self.moves = sources, targets, moves
        solve = _by_removal if shape[1] <= _MOST_DENSE_STATES else _by_factors
        self.start, self._relative_values = solve(sources, targets, moves, shape)

    def start_gradient(self, start_counts: Array) -> Array:
        """(E,): the derivative of `start_counts @ log(start)` by each edge's probability, centred by row."""
        sources, counts = self.sources, start_counts.reshape(self.start.shape)
        ahead = self._relative_values(divide(counts, self.start) - counts.sum(axis=1, keepdims=True)).ravel()
        rise = ahead[self.targets] - ahead[sources]
        usual = np.bincount(sources, self.moves * rise)
        return np.asarray(self.start.ravel()[sources] * (rise - usual[sources]))

    def pseudo_counts(self, start_counts: Array, move_counts: Array, damping: float) -> tuple[Array, Array]:
        """What makes the ordinary update heed the first rows too.

        Returns:
            (E,) counts that have the gradient of the moves and first rows together, and may be negative; and
            (R S,) how many moves to imagine from each state, in proportion to the present probabilities.
            Those have no gradient: they keep counts positive and, with `damping`, shorten the step.
        """
        gradient, moves = self.start_gradient(start_counts), self.moves
        counts = move_counts + moves * gradient
        wanted = -2 * np.minimum(divide(counts, moves), 0)
        if damping:
            wanted += damping * np.abs(gradient) * (moves > 0)
        imagined = np.zeros(self.start.size)
        np.maximum.at(imagined, self.sources, wanted)
        return counts, imagined


class StationaryDistribution:
    """`chain` begins in its stationary distribution: with end probabilities, that of a chain that goes on."""

    def __init__(self, transitions: Transitions, n_states: int) -> None:
        chain = transitions.chain(np.full(n_states, 1 / n_states))
        if chain.varies:
            raise ModelError("a stationary distribution has no meaning when covariates drive the transitions")
        going_on = np.bincount(chain.sources, chain.probabilities, chain.size)
        if not going_on.all():
            state = chain.emits[going_on.argmin()]
            raise ModelError(f"there is no stationary distribution: state {state} always ends the sequence")
        _require_one_closed_set(chain)
        self.transitions, self._moves = transitions, chain.probabilities / going_on[chain.sources]
        self._long_run = LongRun(chain.sources, chain.targets, self._moves, (1, chain.size))
        self.chain = chain.with_start(self._long_run.start[0])

    def start_gradient(self, start_counts: Array) -> Array:
        """(E,): the derivative of `start_counts @ log(start)` by each edge's probability, centred by row."""
        return self._long_run.start_gradient(start_counts)

    def update(
        self, start_counts: Array, move_counts: Array, end_counts: Array, settings: FitSettings
    ) -> Transitions:
        """The transitions that best explain the moves and the first rows together.

        The ordinary update is repeated on `LongRun.pseudo_counts`, with more damping where it overshoots.
        """
        here, damping, n_states = self, 0.0, self.chain.n_emitters
        first = best = self._score(start_counts, move_counts, end_counts, settings)
        for _ in range(_MOST_STEPS):
            chain = here.chain
            counts, imagined = here._long_run.pseudo_counts(start_counts, move_counts, damping)
            end = 0.0 if here.transitions.end is None else chain.end
            imagined = divide(imagined, np.subtract(1, end))
            proposal = here.transitions.update(
                np.maximum(counts + imagined[chain.sources] * chain.probabilities, 0),
                end_counts + imagined * end,
                settings,
            )
            try:
                there = StationaryDistribution(proposal, n_states)
            except ModelError:
                damping = max(4 * damping, 0.25)
                continue
            gain = there._score(start_counts, move_counts, end_counts, settings) - best
            surrogate = np.zeros_like(start_counts), counts, end_counts, settings
            promised = there._score(*surrogate) - here._score(*surrogate)
            if gain > 0:
                here, best = there, best + gain
            if abs(promised) <= max(_NO_GAIN * abs(best), _LITTLE_MORE * (best - first)):
                break
            damping = damping / 2 if gain > promised / 3 else max(4 * damping, 0.25)
        return here.transitions

    def _score(
        self, start_counts: Array, move_counts: Array, end_counts: Array, settings: FitSettings
    ) -> float:
        chain = self.chain
        counts = np.concatenate([start_counts, move_counts, end_counts])
        logs = np.concatenate([chain.log_start, chain.log_probabilities, chain.log_end])
        return float(counts @ np.nan_to_num(logs, neginf=_LOG_UNDERFLOW)) + self.transitions.log_prior(
            settings
        )


def _closed_sets(sources: Array, targets: Array, size: int) -> list[Array]:
    """Up to two of the sets of states that are never left along these edges, as masks."""
    from scipy.sparse import csgraph, csr_array

    graph = csr_array((np.ones(len(sources)), (sources, targets)), shape=(size, size))
    count, groups = csgraph.connected_components(graph, connection="strong")
    closed = np.setdiff1d(np.arange(count), groups[sources][groups[sources] != groups[targets]])
    return [groups == group for group in closed[:2]]


def _require_one_closed_set(chain: Chain) -> None:
    if len(chain.possible) == chain.size**2:
        return
    closed = _closed_sets(chain.sources[chain.possible], chain.targets[chain.possible], chain.size)
    if len(closed) > 1:
        one, other = sorted(chain.emits[members.argmax()] for members in closed)
        raise ModelError(
            f"there is no single stationary distribution: once in state {one}, or in state {other}, "
            "the chain never reaches where the other leads; give start probabilities instead"
        )


def _by_removal(sources: Array, targets: Array, moves: Array, shape: tuple[int, int]) -> Solution:
    size = shape[1]
    flows, orders, start = np.zeros((*shape, size)), np.empty(shape, np.intp), np.empty(shape)
    flows.reshape(-1, size)[sources, targets % size], orders[:] = moves, np.arange(size)
    if not remove_states(flows, orders, start):
        raise ModelError(_TOO_WEAK)

    def values(rewards: Array) -> Array:
        relative_values(flows, orders, rewards)
        return rewards

    return start, values


def _by_factors(sources: Array, targets: Array, moves: Array, shape: tuple[int, int]) -> Solution:
    """For one large and sparse chain. The equations hold one recurrent state, the anchor, at odds of 1."""
    from scipy.sparse import csc_array, diags_array
    from scipy.sparse.linalg import splu

    # Stays are left out, so that nothing is taken from 1 and sticky chains keep their precision.
    size, flows = shape[1], np.where(sources == targets, 0.0, moves)
    leaving, arriving = (np.bincount(ends, flows, size) for ends in (sources, targets))
    recurrent = _closed_sets(sources[moves > 0], targets[moves > 0], size)[0]
    anchor = int(np.where(recurrent, divide(arriving, leaving, np.inf), -1).argmax())
    leaving[anchor] = 1
    free = (sources != anchor) & (targets != anchor)
    edges = csc_array((-flows * free, (targets, sources)), shape=(size, size))
    try:
        factors = splu(csc_array(edges + diags_array(leaving)), permc_spec="MMD_AT_PLUS_A")
    except RuntimeError:
        raise ModelError(_TOO_WEAK) from None
    odds = factors.solve(np.bincount(targets, flows * (sources == anchor), size))
    odds[anchor] = 1
    odds = np.where(recurrent, np.maximum(odds, 0), 0)

    def values(rewards: Array) -> Array:
        rewards[0, anchor] = 0
        return np.asarray(factors.solve(rewards[0], "T"))

    return odds[None] / odds.sum(), values

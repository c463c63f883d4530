"""The distribution that a chain settles into, and fitting transitions to sequences that begin in it."""

from collections.abc import Callable

import numpy as np

from sojourn.common.arrays import Array, divide
from sojourn.errors import ModelError
from sojourn.kernels.chain import Chain
from sojourn.kernels.stationary import (
    add_pseudo_counts,
    edge_gradient,
    first_row_rewards,
    relative_values,
    remove_states,
)
from sojourn.parameters.estimation import FitSettings
from sojourn.transitions.base import Transitions

_MOST_DENSE_STATES = 150
_MOST_STEPS, _FEW_SEQUENCES = 40, 1.5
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
        rewards, gradient = np.empty(self.start.shape), np.empty(len(self.moves))
        first_row_rewards(self.start, start_counts.reshape(rewards.shape).copy(), rewards)
        values, usual = self._relative_values(rewards).ravel(), np.zeros(rewards.size)
        edge_gradient(self.sources, self.targets, self.moves, self.start.ravel(), values, usual, gradient)
        return gradient

    def pseudo_counts(self, start_counts: Array, move_counts: Array, damping: float) -> tuple[Array, Array]:
        """Counts with which the ordinary update heeds the first rows too.

        They have the gradient of the moves and first rows together. Moves are also imagined from each state,
        in proportion to the present probabilities. Those have no gradient: they keep the counts positive
        and, with `damping`, shorten the step.

        Returns:
            The counts (E,), and the moves (R S,) that they imagine from each state.
        """
        counts, imagined = np.array(move_counts, float), np.zeros(self.start.size)
        add_pseudo_counts(
            self.sources, self.moves, self.start_gradient(start_counts), damping, counts, imagined
        )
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
        require_one_closed_set(chain)
        self.transitions, self._moves = transitions, chain.probabilities / going_on[chain.sources]
        sources, targets = np.array([chain.sources, chain.targets], np.intp)
        self._long_run = LongRun(sources, targets, self._moves, (1, chain.size))
        self.chain = chain.with_start(self._long_run.start[0])

    def start_gradient(self, start_counts: Array) -> Array:
        """(E,): the derivative of `start_counts @ log(start)` by each edge's probability, centred by row."""
        return self._long_run.start_gradient(start_counts)

    def update(
        self, start_counts: Array, move_counts: Array, end_counts: Array, settings: FitSettings
    ) -> Transitions:
        """The transitions that best explain the moves and the first rows together.

        The ordinary update is repeated on `LongRun.pseudo_counts`, with more damping where it overshoots. One
        first row weighs so little that one update serves.
        """
        here, damping, n_states = self, 0.0, self.chain.n_emitters
        if start_counts.sum() < _FEW_SEQUENCES:
            return self._proposal(start_counts, move_counts, end_counts, settings, damping)[0]
        first = best = self._score(start_counts, move_counts, end_counts, settings)
        for _ in range(_MOST_STEPS):
            proposal, counts = here._proposal(start_counts, move_counts, end_counts, settings, damping)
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

    def _proposal(
        self,
        start_counts: Array,
        move_counts: Array,
        end_counts: Array,
        settings: FitSettings,
        damping: float,
    ) -> tuple[Transitions, Array]:
        """The ordinary update on pseudo-counts; and those counts (E,), less the imagined moves."""
        counts, imagined = self._long_run.pseudo_counts(start_counts, move_counts, damping)
        if self.transitions.end is not None:  # as many ends are imagined as go with those moves
            end_counts = end_counts + divide(imagined * self.chain.end, 1 - self.chain.end)
        updated = self.transitions.update(counts, end_counts, settings)
        return updated, counts - imagined[self.chain.sources] * self._moves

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


def require_one_closed_set(chain: Chain) -> None:
    """Refuse a chain that has more than one stationary distribution."""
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
    flows, orders, start = np.zeros((*shape, shape[1])), np.empty(shape, np.intp), np.empty(shape)
    if not remove_states(sources, targets, moves, flows, orders, start):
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

"""The distribution that a chain settles into, and fitting transitions to sequences that begin in it."""

from collections.abc import Callable

import numpy as np

from sojourn.common.arrays import Array, divide
from sojourn.errors import ModelError
from sojourn.kernels.chain import Chain
from sojourn.parameters.estimation import FitSettings
from sojourn.transitions.base import Transitions

_MOST_DENSE_STATES = 150
_MOST_STEPS = 40
_LOG_UNDERFLOW = -750.0  # what a probability of 0 scores, so that a count of 0 there adds nothing
_NO_GAIN, _LITTLE_MORE = 1e-13, 1e-4  # as shares of the objective, and of what has been gained already


class StationaryDistribution:
    """`chain` begins in its stationary distribution: with end probabilities, that of a chain that goes on."""

    def __init__(self, transitions: Transitions, n_states: int) -> None:
        chain = transitions.chain(np.full(n_states, 1 / n_states))
        if chain.varies:
            raise ModelError("a stationary distribution has no meaning when covariates drive the transitions")
        self.transitions, sources, targets = transitions, chain.sources, chain.targets
        going_on = np.bincount(sources, chain.probabilities, chain.size)
        if not going_on.all():
            state = chain.emits[going_on.argmin()]
            raise ModelError(f"there is no stationary distribution: state {state} always ends the sequence")
        self._moves = chain.probabilities / going_on[sources]

        # Stays are left out, so that nothing is taken from 1 and sticky chains keep their precision.
        flows = np.where(sources == targets, 0.0, self._moves)
        leaving, arriving = (np.bincount(ends, flows, chain.size) for ends in (sources, targets))
        recurrent = _recurrent_states(chain)
        self._anchor = int(np.where(recurrent, divide(arriving, leaving, np.inf), -1).argmax())
        leaving[self._anchor] = 1
        free = (sources != self._anchor) & (targets != self._anchor)
        self._solve = _solver(chain, leaving, -flows * free)
        odds = self._solve(np.bincount(targets, flows * (sources == self._anchor), chain.size), True)
        odds[self._anchor] = 1
        odds = np.where(recurrent, np.maximum(odds, 0), 0)
        self.chain = chain.with_start(odds / odds.sum())

    def start_gradient(self, start_counts: Array) -> Array:
        """(E,): the derivative of `start_counts @ log(start)` by each edge's probability, centred by row."""
        chain = self.chain
        rewards = divide(start_counts, chain.start) - start_counts.sum()
        rewards[self._anchor] = 0
        ahead = self._solve(rewards, False)
        rise = ahead[chain.targets] - ahead[chain.sources]
        usual = np.bincount(chain.sources, self._moves * rise, chain.size)
        return np.asarray(chain.start[chain.sources] * (rise - usual[chain.sources]))

    def update(
        self, start_counts: Array, move_counts: Array, end_counts: Array, settings: FitSettings
    ) -> Transitions:
        """The transitions that best explain the moves and the first rows together.

        The first rows' term is replaced by pseudo-counts of the same gradient, and the ordinary update is
        repeated. Damping counts, in proportion to the present probabilities, have no gradient: they shorten
        steps and keep counts positive without moving the fixed point.
        """
        here, damping, n_states = self, 0.0, self.chain.n_emitters
        first = best = self._score(start_counts, move_counts, end_counts, settings)
        for _ in range(_MOST_STEPS):
            chain, gradient, moves = here.chain, here.start_gradient(start_counts), here._moves
            counts = move_counts + moves * gradient
            shortfall = np.maximum(-divide(counts, moves), 0)
            damping_counts = np.zeros(chain.size)
            np.maximum.at(
                damping_counts, chain.sources, 2 * shortfall + damping * np.abs(gradient) * (moves > 0)
            )
            end = 0.0 if here.transitions.end is None else chain.end
            damping_counts = divide(damping_counts, np.subtract(1, end))
            proposal = here.transitions.update(
                np.maximum(counts + damping_counts[chain.sources] * chain.probabilities, 0),
                end_counts + damping_counts * end,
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


def _recurrent_states(chain: Chain) -> Array:
    """The one set of states that is never left."""
    if len(chain.possible) == chain.size**2:
        return np.ones(chain.size, bool)
    from scipy.sparse import csgraph, csr_array

    sources, targets = chain.sources[chain.possible], chain.targets[chain.possible]
    graph = csr_array((np.ones(len(sources)), (sources, targets)), shape=(chain.size, chain.size))
    count, groups = csgraph.connected_components(graph, connection="strong")
    closed = np.setdiff1d(np.arange(count), groups[sources][groups[sources] != groups[targets]])
    if len(closed) > 1:
        one, other = sorted(chain.emits[(groups == group).argmax()] for group in closed[:2])
        raise ModelError(
            f"there is no single stationary distribution: once in state {one}, or in state {other}, "
            "the chain never reaches where the other leads; give start probabilities instead"
        )
    return np.asarray(groups == closed[0])


def _solver(chain: Chain, diagonal: Array, weights: Array) -> Callable[[Array, bool], Array]:
    """Solves with the matrix of these edge weights plus a diagonal, or with its transpose."""
    too_weak = ModelError("there is no single stationary distribution: the states are too weakly connected")
    if chain.size <= _MOST_DENSE_STATES:
        matrix = chain.matrix(weights) + np.diag(diagonal)
        if np.linalg.slogdet(matrix.T)[0] <= 0:
            raise too_weak
        inverse = np.linalg.inv(matrix.T)
        return lambda vector, transposed: np.asarray(inverse @ vector if transposed else vector @ inverse)
    from scipy.sparse import csc_array, diags_array
    from scipy.sparse.linalg import splu

    edges = csc_array((weights, (chain.targets, chain.sources)), shape=(chain.size, chain.size))
    try:
        factors = splu(csc_array(edges + diags_array(diagonal)), permc_spec="MMD_AT_PLUS_A")
    except RuntimeError:
        raise too_weak from None
    return lambda vector, transposed: np.asarray(factors.solve(vector, "N" if transposed else "T"))

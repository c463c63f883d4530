"""Guesses near a fitted model: one state is freed by merging it into another, and takes half of a third.

Among a few states, the moves can be drawn at random. Among many, few of them would gain; so the gain of each
split and the loss of each merge are estimated first (after Siddiqi, Gordon and Moore, 2007).
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sojourn.common.arrays import Array, divide
from sojourn.errors import DataError, ModelError
from sojourn.inference.problem import Rows
from sojourn.kernels.clustering import k_means
from sojourn.learn.init.clusterings import CLUSTERINGS, Features
from sojourn.learn.init.initial_models import Guess, Initialiser
from sojourn.learn.race import Track, ranked
from sojourn.learn.run import FitOptions
from sojourn.learn.training_set import TrainingSet
from sojourn.model import HMM
from sojourn.parameters.estimation import FitSettings
from sojourn.transitions.dense import Dense

_MEMBER = 0.3  # the least probability of a state in a row that it may lose in a split
_FEWEST_TO_SPLIT, _SPLIT_RESTARTS, _SPLIT_ITERATIONS = 20, 8, 6
_WORST_MISFIT = -100.0  # in a row's log-density, relative to the best


class _Split(NamedTuple):
    state: int
    rows: Array
    shares: Array | float
    """How much of its probability in each of those rows the state loses."""
    gain: float = 0.0


class Variations:
    """The guesses near one model. `weights` (K, n) are its smoothed probabilities in the sample's rows."""

    def __init__(self, initialiser: Initialiser, model: HMM, options: FitOptions) -> None:
        self._initialiser, self._options, self._rng = initialiser, options, options.rng
        self._problem = model.problem(initialiser.sample)
        self.weights = self._problem.chain.by_state(options.engine.smoothed(self._problem)).T.copy()

    def _guess(self, moves: list[tuple[int, int, _Split]], shows_moves: bool) -> Guess:
        """Each move is the state to free, the one that takes its rows, and the split that refills it."""
        moved = self.weights.copy()
        for freed, heir, split in moves:
            moved[heir] += moved[freed]
            moved[freed] = 0
            moved[freed, split.rows] = moved[split.state, split.rows] * split.shares
            moved[split.state] -= moved[freed]
        return Guess(moved[self._order_after(moves, moved)], shows_moves)

    def _order_after(self, moves: list[tuple[int, int, _Split]], moved: Array) -> list[int]:
        """(K,): the states. Where they are stages, one that was refilled goes beside its other half."""
        order, initialiser = list(range(len(moved))), self._initialiser
        if initialiser.is_staged:
            lateness = divide(moved @ initialiser.position, moved.sum(axis=1))
            for freed, _, split in moves:
                order.remove(freed)
                order.insert(order.index(split.state) + int(lateness[freed] > lateness[split.state]), freed)
        return order

    def random(self, count: int) -> Iterator[Guess]:
        """Up to `count` guesses. Most free a state that overlaps or is small, and split a large one."""
        weights, rng, size = self.weights, self._rng, len(self.weights)
        squares = np.square(weights).sum(axis=1) + 1e-12
        overlap = weights @ weights.T / np.sqrt(np.outer(squares, squares))
        np.fill_diagonal(overlap, -1)
        share = weights.mean(axis=1)
        spare = overlap.max(axis=1) + 0.02 / (1 + 20 * share * size)
        appeal = np.log(np.outer(spare, share) + 1e-12) + rng.gumbel(size=(size, size))
        np.fill_diagonal(appeal, -np.inf)
        if self._initialiser.is_staged and size > 2:  # the last stage is never left, and so has no double
            appeal[-1] = appeal[:, -1] = -np.inf
        n_pairs = np.count_nonzero(appeal != -np.inf)
        features = self._initialiser.features(rng)
        for pair in np.resize(np.argsort(-appeal, axis=None)[:n_pairs], count).tolist():
            freed, state = divmod(pair, size)
            heir = int(overlap[freed].argmax())
            rows = np.flatnonzero(weights[state] + (heir == state) * weights[freed] > _MEMBER)
            if len(rows) > 1:
                split = _Split(state, rows[self._halves(features, rows) == 1], 1.0)
                yield self._guess([(freed, heir, split)], shows_moves=rng.random() < 0.5)

    def _halves(self, features: Features, rows: Array) -> Array:
        """0 or 1 for each of some rows: by one of the clusterings, or by the states before and after them."""
        kind = self._rng.integers(len(CLUSTERINGS) + 2)
        if kind < len(CLUSTERINGS):
            return CLUSTERINGS[kind](features.of_rows(rows), 2, self._rng)
        neighbours = self.weights.take(rows + (1 if kind % 2 else -1), axis=1, mode="clip")
        return k_means(neighbours.T.round(6), 2, self._rng)

    def planned(self) -> Iterator[Guess]:
        """The best splits paired with the cheapest merges, one at a time and several together."""
        emission = self._initialiser.template.emission
        if emission.n_states or emission.memory:  # values for K states are not for two
            return
        owners = self.weights.argmax(axis=0)
        found = (
            self._best_split(state, np.flatnonzero(owners == state)) for state in range(len(self.weights))
        )
        splits = sorted(filter(None, found), key=lambda split: -split.gain)
        for first_split, first_merge, most in (
            (0, 0, 8),
            (0, 0, 3),
            (0, 0, 1),
            (0, 1, 1),
            (1, 0, 1),
            (1, 2, 1),
        ):
            moves = self._pair(splits[first_split:], self._merges[first_merge:], most)
            if len(moves) > most // 2:
                yield self._guess(moves, shows_moves=True)

    @staticmethod
    def _pair(
        splits: list[_Split], merges: list[tuple[float, int, int]], most: int
    ) -> list[tuple[int, int, _Split]]:
        """Moves that share no state. After the first, each must be expected to gain."""
        moves: list[tuple[int, int, _Split]] = []
        used: set[int] = set()
        for split in splits:
            if split.state not in used and len(moves) < most:
                free = (merge for merge in merges if not {*merge[1:]} & {*used, split.state})
                if (merge := next(free, None)) and (not moves or merge[0] < split.gain):
                    moves.append((*merge[1:], split))
                    used |= {*merge[1:], split.state}
        return moves

    @cached_property
    def _log_densities(self) -> Array:
        return self._problem.log_densities_of(self._initialiser.block).T

    @cached_property
    def _merges(self) -> list[tuple[float, int, int]]:
        """Each state's cheapest merge, as the loss, that state and its heir; cheapest first."""
        weights, logs = self.weights, self._log_densities
        fits = weights @ np.maximum(logs - logs.max(axis=0), _WORST_MISFIT).T
        misfits = np.maximum(fits.diagonal()[:, None] - fits, 0)  # of the rows of i under the density of j
        # A merged density lies between the two. It also saves telling them apart at each move between them.
        moves = weights[:, :-1] @ weights[:, 1:].T
        rows, switches = weights.sum(axis=1), np.minimum(moves, moves.T)
        saved = 2 * switches * np.log1p(divide(np.minimum.outer(rows, rows), switches)) / 2
        losses = divide(misfits * misfits.T, misfits + misfits.T) - saved
        np.fill_diagonal(losses, np.inf)
        pairs = {(min(i, j), max(i, j)) for i, j in enumerate(losses.argmin(axis=1).tolist())}
        return sorted((float(losses[i, j]), i, j) for i, j in pairs)

    def _best_split(self, state: int, rows: Array) -> _Split | None:
        """From a short search for two states in one state's rows, joined end to end."""
        if len(rows) < _FEWEST_TO_SPLIT:
            return None
        sample, options = self._initialiser.sample, self._options
        own = Rows(sample.values[rows], np.array([len(rows)]), sample.titles)
        template = HMM(Dense(), self._initialiser.template.emission.for_split(), "uniform", range(2))
        data = TrainingSet.of_rows(own, template)
        try:
            pair = Initialiser(template, data, FitSettings(constants=options.settings.constants), self._rng)
        except (DataError, ModelError):  # as for the rows of a code, which are all one value
            return None
        track = Track(pair, own, data, replace(options, settings=pair.settings, progress=lambda _: None))
        track.advance(track.begin(pair.guesses(range(_SPLIT_RESTARTS), self._rng)), _SPLIT_ITERATIONS)
        if (best := ranked(track.runs)[0]).is_collapsed:
            return None
        gain = best.current.log_likelihood - self._log_densities[state, rows].sum()
        return _Split(state, rows, options.engine.smoothed(best.model.problem(own))[:, 1], gain)

"""Initial models, made from the data: first a guess of each row's state, then the model that fits it."""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sojourn.common.arrays import Array, divide
from sojourn.emissions.base import Emission
from sojourn.kernels.buffers import aligned
from sojourn.learn.collapse import rows_by_level
from sojourn.learn.init import subsample
from sojourn.learn.init.clusterings import CLUSTERINGS, Features, by_context, by_value
from sojourn.learn.stack import Stack
from sojourn.learn.training_set import TrainingSet
from sojourn.model import HMM
from sojourn.parameters.estimation import FitSettings
from sojourn.transitions.dense import Dense, random_matrices

_FEWEST_ROWS, _ROWS_PER_STATE = 3000, 500
# Every row lends a trace of weight to every state, so that none starts empty or with a probability of zero.
_TRACE = 1e-9
_RANDOM_MOVES = 0.05  # the share of a counted matrix that is random, so that no move starts out impossible
_PLAIN_EVERY = 12


def initial_sample(data: TrainingSet, template: HMM) -> subsample.Sample:
    """The rows from which a fit guesses parameters and derives its constants."""
    return data.spread_over(max(_FEWEST_ROWS, _ROWS_PER_STATE * template.n_states))


class Guess(NamedTuple):
    """Rough states for the rows of the sample."""

    weights: Array
    """(K, n): each state's probability in each row."""
    shows_moves: bool = False
    """Whether the moves between them suggest the transition matrix. If not, it is drawn at random."""
    values: Mapping[str, Array] | None = None
    """By path, values that take the place of those that the weights suggest."""


class Initialiser:
    """Fills in a template's unset parameters from a sample of the rows. Those that are set stay.

    `skeleton` is one such model, whose only zeros are structural. `settings` are those given, with the
    constants that the components derive from the sample. `position` (n,) says how far (0 to 1) each of its
    rows is through its sequence, and `is_staged` whether the graph takes the states in order.
    """

    def __init__(
        self,
        template: HMM,
        data: TrainingSet,
        settings: FitSettings,
        rng: np.random.Generator,
        also: subsample.Sample | None = None,
    ) -> None:
        """`also` gives subsequences to add at the end of the sample."""
        self.template = template
        sample = initial_sample(data, template)
        self.sample, self.position = sample if also is None else subsample.stacked([sample, also])
        self.is_staged = template.transitions.initial_states(np.zeros(1), template.n_states) is not None
        self.block = np.asfortranarray(self.sample.values, dtype=float)
        try:
            template.emission.check(self.block, self.sample.titles)
        except ValueError:
            data.check(template.emission)  # names the first bad row of all, by its true number
            raise
        self.settings = settings
        self.skeleton = self.plain(rng)
        self.settings = settings.with_constants("emission", self.skeleton.emission.fit_constants(self.block))
        constants = self.skeleton.transitions.fit_constants(self.sample.covariates)
        self.settings = self.settings.with_constants("transitions", constants)
        # While an emission is initialised, the values that the user gave stay, and priors wait.
        given = frozenset(item.path for item in template.emission.walk() if item.value is not None)
        self._initial_settings = replace(self.settings.child("emission"), fixed=given, priors={})
        self._guesses_matrix = type(template.transitions) is Dense and template.transitions.matrix is None
        self._states = np.arange(template.n_states)[:, None]
        self._plain_features: Features | None = None

    def with_start(self, kind: str) -> "Initialiser":
        """The same, for models with another kind of start."""
        other = copy.copy(self)
        other.template = self.template.with_start(kind)
        other.skeleton = other._around(self.skeleton.emission, np.random.default_rng(0))
        return other

    def features(self, rng: np.random.Generator) -> Features:
        """Those of the sample. A family may choose among several at random."""
        raw = self.template.emission.clustering_features(self.block, rng)
        if raw is not self.block:
            return Features(raw)
        self._plain_features = self._plain_features or Features(raw)
        return self._plain_features

    def guesses(self, numbers: range, rng: np.random.Generator) -> Iterator[Guess]:
        """These guesses, of an endless and varied series."""
        size, labels = self.template.n_states, self.sample.labels
        # A word passes through all its stages. Most patients do not, so their rows are clustered more often.
        every = 2 if self.template.transitions.in_continuous_time else 4
        for number in numbers:
            stages, clustering = None, CLUSTERINGS[number % len(CLUSTERINGS)]
            if self.is_staged:  # later guesses warp time, so that they differ from equal segments
                warp = math.exp(rng.normal(0, 0.4)) if number else 1.0
                stages = self.template.transitions.initial_states(self.position**warp, size)
            elif labels is None and number % _PLAIN_EVERY == _PLAIN_EVERY - 3:
                yield self._by_plain_emission(rng)
                continue
            if stages is None:
                states = clustering(self.features(rng), size, rng)
            elif (number + 1) % every == 0:
                clustering = CLUSTERINGS[number // every % len(CLUSTERINGS)]
                states = _in_time_order(clustering(self.features(rng), size, rng), self.position, size)
            else:
                states = stages
            weights = states == self._states
            if labels is not None:
                weights = _guided_by_labels(weights, labels, trust_clusters=number % 2 == 1)
            yield Guess(weights, clustering is by_context or number // len(CLUSTERINGS) % 2 == 1)

    def _by_plain_emission(self, rng: np.random.Generator) -> Guess:
        """Each row shared among the states by their densities, under the family's own guess."""
        logs = self.template.emission.guess(self.block, self.template.n_states, rng).log_density(self.block).T
        odds = np.exp(logs - logs.max(axis=0, initial=-np.finfo(float).max))
        odds = odds.reshape(self.template.n_states, -1, len(self.block)).sum(axis=1)  # over any histories
        return Guess(divide(odds, odds.sum(axis=0)))

    def on_levels(self, rng: np.random.Generator) -> list[Guess]:
        """If some exact values last, a guess that gives each a state. Clustering by distance merges them."""
        size, settings = self.template.n_states, self.settings.child("emission")
        levels = rows_by_level(self.skeleton.emission, self.sample, settings)[: size - 1]
        if not len(levels) or self.sample.labels is not None:
            return []
        states, rest = levels.argmax(axis=0), np.flatnonzero(~levels.any(axis=0))
        if len(rest):
            features = self.features(rng).of_rows(rest)
            states[rest] = len(levels) + by_value(features, size - len(levels), rng)
        return [Guess(_in_time_order(states, self.position, size) == self._states)]

    def from_earlier(self, earlier: HMM | None) -> list[Guess]:
        """A guess with the free values of an earlier fit, if there is one and they suit the skeleton."""
        if earlier is None or earlier.emission.column_schema != self.skeleton.emission.column_schema:
            return []
        known, values = {item.path: item.value for item in earlier.walk()}, {}
        for item in self.skeleton.free(self.settings):
            value = known.get(item.path, item.value if item.path == "start" else None)
            if value is None or value.shape != item.value.shape:
                return []
            # Packing keeps the skeleton's zeros and ties, and revives any other zero.
            values[item.path] = item.constraint.unpack(item.constraint.pack(value, item.value), item.value)
        return [Guess(np.ones((self.template.n_states, len(self.block))), values=values)]

    def warm_models(self, earlier: HMM | None, rng: np.random.Generator) -> list[HMM]:
        """The models of `from_earlier`."""
        return [self.model(guess, rng) for guess in self.from_earlier(earlier)]

    def plain(self, rng: np.random.Generator) -> HMM:
        """A model of each component's own guess."""
        return self._around(self.template.emission.guess(self.block, self.template.n_states, rng), rng)

    def model(self, guess: Guess, rng: np.random.Generator) -> HMM:
        """The model that fits a guess."""
        if guess.values is not None:
            return self.skeleton.with_values(guess.values)
        weights = (guess.weights + _TRACE).T
        emission = self.template.emission.initialise(self.block, weights, rng, self._initial_settings)
        model = self._around(emission, rng)
        return self.without_chance_zeros(self._with_matrices(model, [guess], weights, rng))

    def stack(self, guesses: Sequence[Guess], rng: np.random.Generator) -> Stack:
        """The models that fit some guesses, if the skeleton `can_stack`."""
        count, size = len(guesses), self.template.n_states
        weights = aligned(count * size, len(self.block)).T
        np.concatenate([guess.weights for guess in guesses], out=weights.T)
        weights += _TRACE
        unset, like = (Stack.of_copies(model, count).model for model in (self.template, self.skeleton))
        settings = replace(self._initial_settings, n_models=count)
        emission = unset.emission.initialise(self.block, weights, rng, settings)
        model = self._with_matrices(like.replace(emission=emission), guesses, weights, rng)
        stack = Stack(self.without_chance_zeros(model, like), count)
        if (covariates := self.sample.covariates) is not None:
            # They serve a guess only to find a centre, and a skeleton that can be stacked has shown none.
            transitions, own = self.template.transitions, self.settings.child("transitions")
            stack = stack.with_transitions(
                [transitions.guess(covariates[:0], size, rng, own) for _ in guesses]
            )
        for number, guess in enumerate(guesses):
            stack = stack if guess.values is None else stack.with_member_values(number, guess.values)
        return stack

    def without_chance_zeros(self, model: HMM, like: HMM | None = None) -> HMM:
        """The model with only the skeleton's zeros. A fit to some rows rules out what only others show."""
        pairs = zip(model.free(self.settings), (like or self.skeleton).free(self.settings), strict=True)
        revived = {
            own.path: own.constraint.unpack(own.constraint.pack(own.value, other.value), other.value)
            for own, other in pairs
            if not own.constraint.has_units and ((own.value == 0) | (own.value == 1)).any()
        }
        return model.with_values(revived) if revived else model

    def _around(self, emission: Emission, rng: np.random.Generator) -> HMM:
        """The template with this emission, and a guessed start and transitions."""
        template, settings = self.template, self.settings.child("transitions")
        transitions = template.transitions.guess(self.sample.covariates, template.n_states, rng, settings)
        initial = template.initial.guess(self.sample.start_covariates, template.n_states)
        return template.replace(emission=emission, transitions=transitions, initial=initial)

    def _with_matrices(
        self, model: HMM, guesses: Sequence[Guess], weights: Array, rng: np.random.Generator
    ) -> HMM:
        """A model or a stack, with a matrix for each guess if that is unset. `weights` are (n, R K)."""
        if not self._guesses_matrix:
            return model
        size = self.template.n_states
        matrices, by_guess = (
            random_matrices(len(guesses), size, rng),
            weights.T.reshape(len(guesses), size, -1),
        )
        if len(weights) > 1 and (shown := [r for r, guess in enumerate(guesses) if guess.shows_moves]):
            counts = np.array([by_guess[r, :, :-1] @ by_guess[r, :, 1:].T for r in shown])
            counted = counts / counts.sum(axis=2, keepdims=True)
            matrices[shown] = (1 - _RANDOM_MOVES) * counted + _RANDOM_MOVES * matrices[shown]
        return model.replace(transitions=model.transitions.replace(matrix=matrices.reshape(-1, size)))


def _in_time_order(states: Array, position: Array, size: int) -> Array:
    """Renumber states by how early their rows come."""
    earliness = np.bincount(states, position, size) / np.maximum(np.bincount(states, minlength=size), 1)
    return np.asarray(earliness.argsort().argsort()[states])


def _guided_by_labels(weights: Array, labels: Array, trust_clusters: bool) -> Array:
    """Renumber clusters (K, n) to agree with the labels, and let the labels win where there are any."""
    from scipy.optimize import linear_sum_assignment

    known = labels == np.arange(len(weights))[:, None]
    weights = weights[linear_sum_assignment(known @ weights.T.astype(float), maximize=True)[1]]
    if not trust_clusters:  # a labelled state then takes only a row's worth from the rest, to keep it broad
        weights = np.where(known.any(axis=1, keepdims=True), 1 / len(labels), weights)
    return np.where(labels >= 0, known, weights)

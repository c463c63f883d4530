"""Initial models, made from the data."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

import numpy as np

from sojourn.common.arrays import Array
from sojourn.common.kmeans import standardise
from sojourn.emissions.base import Emission
from sojourn.engine.base import Engine
from sojourn.learn.collapse import rows_by_level
from sojourn.learn.init import subsample
from sojourn.learn.init.clusterings import CLUSTERINGS, by_value
from sojourn.learn.training_set import TrainingSet
from sojourn.model import HMM
from sojourn.parameters.estimation import FitSettings

_FEWEST_ROWS, _ROWS_PER_STATE = 3000, 500
# Every row lends a trace of weight to every state, so that none starts empty or with a probability of zero.
_TRACE = 1e-9


def initial_sample(data: TrainingSet, template: HMM) -> subsample.Sample:
    """The rows from which a fit guesses parameters and derives its constants."""
    return data.spread_over(max(_FEWEST_ROWS, _ROWS_PER_STATE * template.n_states))


class Initialiser:
    """Fills in a template's unset parameters from a sample of the rows. Those that are set stay.

    `skeleton` is one such model, whose only zeros are structural. `settings` are those given, with the
    constants that the components derive from the sample.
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
        self.sample, self._position = sample if also is None else subsample.stacked([sample, also])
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

    def without_chance_zeros(self, model: HMM) -> HMM:
        """The model with only its structural zeros. A fit to some rows rules out what only others show."""
        vector = model.to_vector(self.settings, like=self.skeleton)
        revived = self.skeleton.from_vector(vector, self.settings)
        return model.with_values({item.path: item.value for item in revived.free(self.settings)})

    def plain(self, rng: np.random.Generator) -> HMM:
        """Each component's own guess."""
        return self._around(self.template.emission.guess(self.block, self.template.n_states, rng), rng)

    def make(self, number: int, rng: np.random.Generator) -> HMM:
        """Initial model `number` of a varied series."""
        size, kind = self.template.n_states, number % (len(CLUSTERINGS) + 1)
        # Later ones warp time, so that they differ from equal segments.
        warp = np.exp(rng.normal(0, 0.4)) if number else 1.0
        states = self.template.transitions.initial_states(self._position**warp, size)
        if states is None or number % 4 == 3:
            if kind == len(CLUSTERINGS) and self.sample.labels is None:
                return self.plain(rng)
            clusters = CLUSTERINGS[kind % len(CLUSTERINGS)](self._features(rng), size, rng)
            states = clusters if states is None else _in_time_order(clusters, self._position, size)
        weights = np.eye(size)[states]
        if self.sample.labels is not None:
            weights = _guided_by_labels(weights, self.sample.labels, trust_clusters=number % 2 == 1)
        return self.from_weights(weights, rng)

    def on_levels(self, rng: np.random.Generator) -> list[HMM]:
        """If some exact values last, a model that gives each a state. Clustering by distance merges them."""
        size = self.template.n_states
        levels = rows_by_level(self.skeleton.emission, self.sample, self.settings.child("emission"))[
            : size - 1
        ]
        if not len(levels) or self.sample.labels is not None:
            return []
        states, rest = levels.argmax(axis=0), ~levels.any(axis=0)
        if rest.any():
            states[rest] = len(levels) + by_value(self._features(rng)[rest], size - len(levels), rng)
        return [self.from_weights(np.eye(size)[_in_time_order(states, self._position, size)], rng)]

    def _features(self, rng: np.random.Generator) -> Array:
        return standardise(self.template.emission.clustering_features(self.block, rng))

    def from_weights(self, weights: Array, rng: np.random.Generator) -> HMM:
        """A model fitted to the sample, given (n, K) rough probabilities of the states in its rows."""
        weights = np.asfortranarray(weights + _TRACE)
        emission = self.template.emission.initialise(self.block, weights, rng, self._initial_settings)
        return self.without_chance_zeros(self._around(emission, rng))

    def _around(self, emission: Emission, rng: np.random.Generator) -> HMM:
        """The template with this emission, and guessed transitions."""
        template, settings = self.template, self.settings.child("transitions")
        transitions = template.transitions.guess(self.sample.covariates, template.n_states, rng, settings)
        return template.replace(emission=emission, transitions=transitions)

    def variations(self, model: HMM, count: int, rng: np.random.Generator, engine: Engine) -> Iterator[HMM]:
        """Initial models near a fitted model: merge one state into its nearest, and split another in two."""
        weights = engine.smoothed(model.problem(self.sample))
        squares = np.square(weights).sum(axis=0) + 1e-12
        overlap = weights.T @ weights / np.sqrt(np.outer(squares, squares))
        np.fill_diagonal(overlap, -1)
        # Spare states overlap with another or hold few rows; states worth splitting hold many.
        share = weights.mean(axis=0)
        spare = overlap.max(axis=1) + 0.02 / (1 + 20 * share * len(share))
        pairs = np.array(list(permutations(range(len(share)), 2)))
        appeal = np.log(spare[pairs[:, 0]] * share[pairs[:, 1]] + 1e-12) + rng.gumbel(size=len(pairs))
        features = self._features(rng)
        for freed, split in np.resize(pairs[np.argsort(-appeal)], (count, 2)):
            moved = weights.copy()
            moved[:, overlap[freed].argmax()] += moved[:, freed]
            moved[:, freed] = 0
            members = np.flatnonzero(moved[:, split] > 0.3)
            if len(members) > 1:
                clustering = CLUSTERINGS[rng.integers(len(CLUSTERINGS))]
                leaving = members[clustering(standardise(features[members]), 2, rng) == 1]
                moved[leaving, freed], moved[leaving, split] = moved[leaving, split], 0
                yield self.from_weights(moved, rng)


def _in_time_order(states: Array, position: Array, size: int) -> Array:
    """Renumber states by how early their rows come."""
    earliness = np.bincount(states, position, size) / np.maximum(np.bincount(states, minlength=size), 1)
    return np.asarray(earliness.argsort().argsort()[states])


def _guided_by_labels(weights: Array, labels: Array, trust_clusters: bool) -> Array:
    """Renumber clusters to agree with the labels, and let the labels win where there are any."""
    from scipy.optimize import linear_sum_assignment

    known = labels[:, None] == np.arange(weights.shape[1])
    weights = weights[:, linear_sum_assignment(known.T @ weights, maximize=True)[1]]
    if not trust_clusters:  # a labelled state then takes only a row's worth from the rest, to keep it broad
        weights = np.where(known.any(axis=0), 1 / len(labels), weights)
    return np.where(labels[:, None] >= 0, known, weights)

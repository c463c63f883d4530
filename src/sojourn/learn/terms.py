"""EM's objective as a sum of terms: that of the emission, that of the chain, and one for each prior.

A term depends on one run of the unconstrained vector. It offers its exact gradient if it has one, and else
the logarithms that it sums, for `gradient.py` to take differences of.
"""

from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from sojourn.common.arrays import Array
from sojourn.engine.base import Expectations
from sojourn.model import HMM
from sojourn.parameters.component import Component
from sojourn.parameters.estimation import FitSettings


class Term:
    """A function of `skeleton`'s free parameters, which begin at `begin` in the model's vector.

    Its methods are given `skeleton` with other values. A `block` and its `weights` are what the E-step passes
    to the statistics of the emission, or of the transitions.
    """

    has_gradient: bool

    def __init__(self, skeleton: Component, settings: FitSettings, begin: int) -> None:
        self.skeleton, self.settings = skeleton, settings
        items = skeleton.free(settings)
        self.names = np.repeat([item.name for item in items], [item.n_free for item in items])
        self.coordinates = slice(begin, begin + len(self.names))

    def within(self, model: HMM) -> Any:
        """The part of a model that stands for `skeleton`."""
        raise NotImplementedError

    def at(self, vector: Array) -> Any:
        """`skeleton`, given the term's own coordinates."""
        return self.skeleton.from_vector(vector, self.settings)

    def statistics(self, part: Any, block: Any, weights: Array) -> Any:
        """What `gradient` needs of a block."""
        return None

    def gradient(self, part: Any, statistics: Any, expected: Expectations) -> dict[str, Array]:
        """The derivative by each parameter's value."""
        raise NotImplementedError

    def logs_by_row(self, part: Any, block: Any) -> Array | float:
        """What a block's weights multiply."""
        return 0.0

    def counted_logs(self, part: Any, expected: Expectations) -> tuple[Array, Array]:
        """The rest of the term, as counts and the logarithms that they multiply."""
        return np.zeros(0), np.zeros(0)


class EmissionTerm(Term):
    """The log-densities, weighted by the states' probabilities."""

    def __init__(self, model: HMM, settings: FitSettings, begin: int) -> None:
        super().__init__(model.emission, settings.child("emission"), begin)
        self.has_gradient = model.emission.has_gradient

    def within(self, model: HMM) -> Any:
        return model.emission

    def statistics(self, part: Any, block: Any, weights: Array) -> Any:
        return part.statistics(block, weights)

    def gradient(self, part: Any, statistics: Any, expected: Expectations) -> dict[str, Array]:
        return dict(part.gradient(statistics))

    def logs_by_row(self, part: Any, block: Any) -> Array:
        return np.asarray(part.log_density(block))


class ChainTerm(Term):
    """The log-probabilities of the first states, the moves and the ends. Its part is a whole model."""

    def __init__(self, model: HMM, settings: FitSettings, begin: int) -> None:
        of_others = {item.path for item in model.walk() if item.path.startswith(("emission.", "start."))}
        super().__init__(model, replace(settings, fixed=settings.fixed | of_others), begin)
        self.has_gradient = model.transitions.has_gradient

    def within(self, model: HMM) -> Any:
        return model

    def statistics(self, part: HMM, block: Any, weights: Array) -> Any:
        return part.transitions.statistics(block, weights)

    def gradient(self, part: HMM, statistics: Any, expected: Expectations) -> dict[str, Array]:
        return part.initial.gradient(part, statistics, expected)

    def logs_by_row(self, part: HMM, block: Any) -> Array | float:
        return part.chain.log_probabilities_into(block) if part.chain.varies else 0.0

    def counted_logs(self, part: HMM, expected: Expectations) -> tuple[Array, Array]:
        chain = part.chain
        moves = np.zeros(len(chain.sources)) if chain.varies else chain.log_probabilities
        counts = expected.start_counts, expected.transition_counts, expected.end_counts
        return np.concatenate(counts), np.concatenate([chain.log_start, moves, chain.log_end])


class StartTerm(Term):
    """The log-factors of a start that follows covariates, weighted by the first rows' probabilities.

    Its part is a whole model, since a stationary start has the parameters of the transitions.
    """

    has_gradient = True

    def __init__(self, model: HMM, settings: FitSettings) -> None:
        own = "transitions." if model.is_stationary else "start."
        of_others = {item.path for item in model.walk() if not item.path.startswith(own)}
        super().__init__(model, replace(settings, fixed=settings.fixed | of_others), 0)

    def within(self, model: HMM) -> Any:
        return model

    def statistics(self, part: Any, block: Any, weights: Array) -> Any:
        return part.initial.statistics(part, block, weights)

    def gradient(self, part: Any, statistics: Any, expected: Expectations) -> dict[str, Array]:
        return dict(part.initial.own_gradient(part, statistics))

    def logs_by_row(self, part: Any, block: Any) -> Array:
        return np.asarray(part.log_start_factors(block))


class PriorTerm(Term):
    """The priors on the own parameters of one component, which is at `position` in `walk_components`."""

    def __init__(self, owner: Component, settings: FitSettings, begin: int, position: int) -> None:
        of_children = {item.path for item in owner.walk() if item.path not in owner.declared()}
        super().__init__(owner, replace(settings, fixed=settings.fixed | of_children), begin)
        self.has_gradient, self._position = owner.has_prior_gradient, position

    @property
    def is_needed(self) -> bool:
        """A prior is in the settings or, as with smoothing, in the component itself."""
        is_named = not self.settings.priors.keys().isdisjoint(self.skeleton.declared())
        return len(self.names) > 0 and (is_named or self.skeleton.log_prior(FitSettings()) != 0)

    def within(self, model: HMM) -> Any:
        return next(islice(model.walk_components(), self._position, None))[1]

    def gradient(self, part: Component, statistics: Any, expected: Expectations) -> dict[str, Array]:
        zeros = {name: np.zeros_like(getattr(part, name)) for name in part.declared()}
        return zeros | part.prior_gradient(self.settings)

    def counted_logs(self, part: Component, expected: Expectations) -> tuple[Array, Array]:
        return np.ones(1), np.array([part.log_prior(self.settings)])


def data_terms(model: HMM, settings: FitSettings) -> list[Term]:
    """The emission's term, the chain's, and that of a start that follows covariates."""
    of_start = [StartTerm(model, settings)] if model.log_start_factors else []
    chain = ChainTerm(
        model, settings, 0 if model.is_stationary else sum(len(term.names) for term in of_start)
    )
    return [EmissionTerm(model, settings, chain.coordinates.stop), chain, *of_start]


def prior_terms(model: HMM, settings: FitSettings) -> list[Term]:
    """A term for each component that has a prior on a free parameter."""
    terms, begin = [], 0
    for position, (prefix, owner) in enumerate(model.walk_components()):
        if owner.declared():
            terms.append(
                PriorTerm(owner, settings.child(prefix[:-1]) if prefix else settings, begin, position)
            )
            begin = terms[-1].coordinates.stop
    return [term for term in terms if term.is_needed]


def count_differenced(model: HMM, settings: FitSettings) -> int:
    """The number of free parameters whose derivatives take differences over the data."""
    return sum(len(term.names) for term in data_terms(model, settings) if not term.has_gradient)

"""The protocol that every kind of transitions follows."""

from typing import Any, Self

import numpy as np

from sojourn.arrays import Array
from sojourn.component import Component
from sojourn.constraints import Probability
from sojourn.kernels.chain import Chain
from sojourn.parameters import Parameter

_END = Parameter(Probability(structural=True), "state")


class Transitions(Component):
    """How K states follow one another. They lower to a `Chain`, which may have more states than K.

    `end`, if given, is the probability that a sequence stops after each state; the moves share the rest.
    A block here is the (n, C) covariates of the rows moved into, and None if there are no covariates.
    """

    end: Array | None = None
    matrix: Any
    """(K, K): the probability of each next state, where there is one such matrix."""

    def declared(self) -> dict[str, Parameter]:
        return self._declared if self.end is None else {**self._declared, "end": _END}

    def _spoken(self, name: str) -> str:
        return name if name == "end" else f"transitions.{name}"

    def ending(self, end: Any) -> Self:
        """A copy with these end probabilities."""
        return type(self)(**self.arguments() | {"end": end})

    def chain(self, start: Array) -> Chain:
        """The chain that begins in state k with probability `start[k]`."""
        raise NotImplementedError

    def statistics(self, block: Array | None, uses: Array) -> Any:
        """What `update` needs to know of the expected uses of the chain's edges: (E,), or by row (n, E)."""
        return uses

    def update(self, statistics: Any, lasts: Array) -> Self:
        """New transitions that fit better, given also how often each chain state ended a sequence."""
        raise NotImplementedError

    def guess(self, block: Array | None, n_states: int, rng: np.random.Generator) -> Self:
        """New transitions with the unset parameters filled, differently on each call."""
        raise NotImplementedError

    def covariate_names(self) -> tuple[str, ...]:
        return ()

    def probabilities_by_row(self, block: Array) -> Array:
        """(n, E): the probabilities of the chain's edges, for transitions with covariates."""
        raise NotImplementedError

    def partition(self, position: Array, n_states: int) -> Array | None:
        """Rough states for rows this far (0 to 1) through their sequence, if the topology suggests any.

        Such states have an order of their own, which a fit keeps.
        """
        return None

    def initial_start(self, n_states: int) -> Array:
        """The start probabilities that a fit begins with."""
        return np.full(n_states, 1 / n_states)

    def expected_durations(self) -> Array | None:
        """(K,): the mean number of rows in a stay, where that is one number."""
        return None

    def describe(self, states: list[str]) -> dict[str, Array]:
        """Titled (K,) values for a summary."""
        return {} if self.end is None else {"end": self.end}

    def estimate_end(self, leaving: Array, lasts: Array) -> Array | None:
        """The new `end`, from how often each state was left and how often it was the last."""
        return None if self.end is None else self.estimate("end", lasts, leaving + lasts)

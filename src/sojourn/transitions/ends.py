"""End probabilities: the chance that a sequence stops after each state. Any transitions may have them."""

import inspect
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, divide, log
from sojourn.errors import ModelError
from sojourn.kernels.chain import Chain
from sojourn.parameters.component import Component
from sojourn.parameters.constraints import Probability
from sojourn.parameters.estimation import NO_DATA, FitSettings
from sojourn.parameters.parameter import Parameter

_END = Parameter(Probability(structural=True), "state")
_INITIAL_END = 0.05

EndArgument: TypeAlias = ArrayLike | Literal[True] | None
"""End probabilities (K,), or True for a fit to find them."""


class WithEnd(Component):
    """The base of `Transitions`. It declares the parameter `end`, but only if `end=` was given."""

    takes_priors: ClassVar[tuple[str, ...]] = ("end",)
    end: Array | None = None
    """(K,): the probability that a sequence stops after each state. The moves share the rest."""
    _has_end = False

    def __init__(self, end: EndArgument = None, **arguments: Any) -> None:
        self._assign(_has_end=end is not None and end is not False)
        super().__init__(**arguments, end=None if isinstance(end, bool) else end)

    def declared(self) -> dict[str, Parameter]:
        return {**self._declared, "end": _END} if self._has_end else self._declared

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | ({"end": True} if self._has_end and self.end is None else {})

    def with_end(self, end: EndArgument) -> Self:
        """A copy with these end probabilities."""
        if "end" not in inspect.signature(type(self)).parameters:
            raise ModelError(f"{type(self).__name__} takes no end probabilities")
        return type(self)(**self.arguments() | {"end": end})

    def chain_with_end(self, chain: Chain) -> Chain:
        """For `chain`: add any end probabilities to a chain whose moves sum to 1, scaling them down."""
        if self.end is None:
            return chain
        end = self.end[chain.emits]
        log_going_on = log(1 - end)[chain.sources]
        return replace(chain, log_end=log(end), log_weights=chain.log_probabilities + log_going_on)

    def estimate_end(self, settings: FitSettings, move_counts: Array, end_counts: Array) -> Array | None:
        """For `update`: the new `end`, from (K,) counts of moves from each state and of ends in it."""
        if self.end is None or "end" in settings.fixed:
            return self.end
        going_on, stopping = np.stack([move_counts, end_counts]) + self._end_pseudo_counts(settings)
        return divide(stopping, np.where(going_on + stopping > NO_DATA, going_on + stopping, 0), self.end)

    def end_gradient(self, move_counts: Array, end_counts: Array) -> dict[str, Array]:
        """For `gradient`: its entry for any `end`, from the same counts as `estimate_end` takes."""
        if self.end is None:
            return {}
        return {"end": divide(end_counts, self.end) - divide(move_counts, 1 - self.end)}

    def guess_end(self, n_states: int) -> Array | None:
        """For `guess`: the `end` that a fit begins with."""
        return np.full(n_states, _INITIAL_END) if self._has_end and self.end is None else self.end

    def _end_pseudo_counts(self, settings: FitSettings) -> Array:
        """(2, K): a prior adds alike to the counts of going on and of stopping."""
        assert self.end is not None
        return np.tile(settings.pseudo_counts(self, "end") * (self.end < 1), (2, 1))

    def _log_prior(self, name: str, settings: FitSettings) -> float:
        if name != "end" or self.end is None:
            return super()._log_prior(name, settings)
        counts = self._end_pseudo_counts(settings)
        return float((counts * log(np.where(counts > 0, [1 - self.end, self.end], 1))).sum())

    def prior_gradient(self, settings: FitSettings) -> dict[str, Array]:
        of_end = {} if self.end is None else self.end_gradient(*self._end_pseudo_counts(settings))
        return super().prior_gradient(settings) | of_end

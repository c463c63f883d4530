"""The protocol that every kind of transitions follows."""

from dataclasses import replace
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, divide, log
from sojourn.errors import ModelError
from sojourn.kernels.chain import Chain
from sojourn.parameters.component import Component
from sojourn.parameters.constraints import Probability
from sojourn.parameters.estimation import NO_DATA, FitSettings
from sojourn.parameters.parameter import Parameter

_END = Parameter(Probability(structural=True), "state")
_FIRST_END = 0.05
STATES_SHOWN = 20

Ending: TypeAlias = ArrayLike | None
"""End probabilities (K,), or True for a fit to find them."""


class Transitions(Component):
    """How K states follow one another. They lower to a `Chain`, which may have more states than K.

    `end`, if given, is the probability that a sequence stops after each state; the moves share the rest.
    `end=True` leaves them for a fit to find.
    A block here is the (n, C) covariates of the rows moved into, and None if there are no covariates.
    """

    takes_priors: ClassVar[tuple[str, ...]] = ("end",)
    end: Array | None = None
    matrix: Any = None
    """(K, K): the probability of each next state, where there is one such matrix."""

    _has_end = False

    def __init__(self, end: Ending = None, **arguments: Any) -> None:
        self._assign(_has_end=end is not None and end is not False)
        super().__init__(**arguments, end=None if isinstance(end, bool) else end)

    def declared(self) -> dict[str, Parameter]:
        return {**self._declared, "end": _END} if self._has_end else self._declared

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | ({"end": True} if self._has_end and self.end is None else {})

    def require_set(self) -> None:
        if unset := self.unset():
            raise ModelError(f"the transitions have no value for {', '.join(unset)}: give one, or fit first")

    def _display_name(self, name: str) -> str:
        return name if name == "end" else f"transitions.{name}"

    def ending(self, end: Any) -> Self:
        """A copy with these end probabilities."""
        return type(self)(**self.arguments() | {"end": end})

    def beginning(self, stationary: bool) -> Self:
        """These transitions, for a model that begins in its stationary distribution or one that does not."""
        return self

    def chain(self, start: Array) -> Chain:
        """The chain that begins in state k with probability `start[k]`."""
        raise NotImplementedError

    def path_chain(self, settled: Chain) -> Chain:
        """A chain like `settled`, the stationary one, but with one path for each path of the K states.

        Viterbi needs it where a chain state remembers rows before the first, which must be summed over.
        """
        return settled

    def statistics(self, block: Array | None, uses: Array) -> Any:
        """What `update` needs to know of the expected uses of the chain's edges: (E,), or by row (n, E)."""
        return uses

    def update(self, statistics: Any, lasts: Array, settings: FitSettings) -> Self:
        """New transitions that fit better, given also how often each chain state ended a sequence."""
        raise NotImplementedError

    def guess(
        self, block: Array | None, n_states: int, rng: np.random.Generator, settings: FitSettings
    ) -> Self:
        """New transitions with the unset parameters filled, differently on each call."""
        raise NotImplementedError

    def fit_constants(self, block: Array | None) -> dict[str, Array]:
        """What a fit derives once from its data, by name."""
        return {}

    def widened(self, uses: Array, settings: FitSettings) -> Self:
        """These transitions; or, if the uses of the edges show the chain to be too small, a larger one."""
        return self

    @property
    def grows(self) -> bool:
        """Whether the chain stands for an infinite one, and must be as large as the data need."""
        return False

    def grown(self, mass: Array, rows_ahead: int = 0) -> Self:
        """These transitions, or a larger chain if `mass` on its states is within `rows_ahead` of its edge.

        Each state of the model keeps its chain states, in order, and the new ones follow them.
        """
        return self

    def covariate_names(self) -> tuple[str, ...]:
        return ()

    def partition(self, position: Array, n_states: int) -> Array | None:
        """Rough states for rows this far (0 to 1) through their sequence, if the topology suggests any.

        Such states have an order of their own, which a fit keeps.
        """
        return None

    @property
    def tells_states_apart(self) -> bool:
        """Whether the states keep their order in a fit, even if no parameter has a value."""
        return self.partition(np.zeros(1), 1) is not None

    @property
    def smoothed(self) -> tuple[str, ...]:
        """The parameters that take pseudo-counts in a fit to labels."""
        return self.takes_priors

    def rows_to_inform(self, name: str) -> int:
        """How long a sequence must be to say anything of this parameter."""
        return 1 if name == "end" else 2

    def initial_start(self, n_states: int) -> Array:
        """The start probabilities that a fit begins with."""
        return np.full(n_states, 1 / n_states)

    def expected_durations(self) -> Array | None:
        """(K,): the mean number of rows in a stay, where that is one number."""
        return None

    def describe(self, states: list[str]) -> dict[str, Array]:
        """Titled (K,) values for a summary."""
        return {} if self.end is None else {"end": self.end}

    def estimate_rows(self, settings: FitSettings, name: str, counts: Array) -> Array:
        return keep_possible(settings.estimate_rows(self, name, counts), getattr(self, name))

    def estimate_end(self, settings: FitSettings, leaving: Array, lasts: Array) -> Array | None:
        """The new `end`, from how often each state was left and how often it was the last."""
        if self.end is None or "end" in settings.fixed:
            return self.end
        going_on, stopping = np.stack([leaving, lasts]) + self._end_pseudo_counts(settings)
        return divide(stopping, np.where(going_on + stopping > NO_DATA, going_on + stopping, 0), self.end)

    def guess_end(self, n_states: int) -> Array | None:
        return np.full(n_states, _FIRST_END) if self._has_end and self.end is None else self.end

    def _end_pseudo_counts(self, settings: FitSettings) -> Array:
        """(2, K): a prior adds alike to the counts of going on and of stopping."""
        assert self.end is not None
        return np.tile(settings.pseudo_counts(self, "end") * (self.end < 1), (2, 1))

    def _log_prior(self, name: str, settings: FitSettings) -> float:
        if name != "end" or self.end is None:
            return super()._log_prior(name, settings)
        counts = self._end_pseudo_counts(settings)
        return float((counts * log(np.where(counts > 0, [1 - self.end, self.end], 1))).sum())

    def weigh_ends(self, chain: Chain) -> Chain:
        """Give a chain whose moves sum to 1 the end probabilities."""
        if self.end is None:
            return chain
        end = self.end[chain.emits]
        going_on = log(1 - end)[chain.sources]
        return replace(chain, log_end=log(end), log_weights=chain.log_probabilities + going_on)


def keep_possible(new: Array, old: Array) -> Array:
    """`new`, with the least positive number where it has underflowed: only the user's zeros forbid a move."""
    return np.where(old > 0, np.maximum(new, np.finfo(float).tiny), new)


def describe_moves(title: str, matrix: Array, states: list[str]) -> dict[str, Array]:
    """A line for each state moved to, unless there are too many."""
    shown = states if len(states) <= STATES_SHOWN else []
    return {title.format(name): matrix[:, j] for j, name in enumerate(shown)}

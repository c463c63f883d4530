"""States that show as a code in a column of measurements, as death may be written 999."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from sojourn.common.arrays import Array, log
from sojourn.emissions.base import RELATIONS, Emission, Statistics, require_emission
from sojourn.emissions.shared.wrapper import Wrapper
from sojourn.errors import ModelError
from sojourn.parameters.constraints import Real
from sojourn.parameters.estimation import FitSettings, prefixed
from sojourn.parameters.parameter import Parameter
from sojourn.parameters.registry import built_in


@built_in
class Coded(Wrapper):
    """Another family's states, and after them a state for each code, which emits that value and no other.

    Args:
        family: A family of one column of numbers. None of its states emits a code.
        codes: The C values. A model of K states gives the family K - C.

    Examples:
        >>> breath = sj.Coded(sj.Gaussian([100, 50], [200, 200]), codes=[999])
        >>> sj.HMM(np.full((3, 3), 1 / 3), breath).decode([104, 47, 999]).states.tolist()
        [0, 1, 2]
    """

    codes: tuple[float, ...]

    def __init__(self, family: Emission, codes: Iterable[float] | float) -> None:
        listed = list(codes) if isinstance(codes, Iterable) else [codes]
        values = tuple(Parameter(Real(), "code").read("codes", listed, {}).tolist())
        schema = require_emission("the family beside the codes", family).column_schema
        if len(set(values)) < len(values) or isinstance(schema.support(0), tuple) or len(schema.modelled) > 1:
            raise ModelError("Coded needs a family of one column of numbers, and codes that differ")
        super().__init__(family=family, codes=values)

    @property
    def n_states(self) -> int | None:
        return self.family.n_states and self.family.n_states + len(self.codes)

    def order_of_children(self, order: Array) -> Array:
        size = len(order) - len(self.codes)
        if (order[size:] != np.arange(size, len(order))).any():
            raise ModelError("the states that emit a code must stay last, and in the order of the codes")
        return order[:size]

    def _measured(self, block: Array) -> Array:
        """The block with its codes missing."""
        return np.asfortranarray(np.where(np.isin(block[:, :1], self.codes), np.nan, block))

    def _of_family(self, weights: Array) -> Array:
        return weights[:, : -len(self.codes)]

    def log_density(self, block: Array) -> Array:
        is_code = block[:, :1] == self.codes
        own = np.where(
            is_code.any(axis=1, keepdims=True), -np.inf, self.family.log_density(self._measured(block))
        )
        return np.hstack([own, np.where(is_code | np.isnan(block[:, :1]), 0.0, -np.inf)])

    def statistics(self, block: Array, weights: Array) -> Statistics:
        return self.family.statistics(self._measured(block), self._of_family(weights))

    def gradient(self, statistics: Statistics) -> dict[str, Array]:
        return prefixed("family", self.family.gradient(statistics))  # type: ignore[attr-defined]

    def _reestimate(self, statistics: Statistics, settings: FitSettings) -> Self:
        return self.replace(family=self.family.m_step(statistics, settings.child("family")))

    def guess(self, block: Array, n_states: int, rng: np.random.Generator) -> Self:
        if n_states <= len(self.codes):
            raise ModelError(f"{len(self.codes)} codes need at least {len(self.codes) + 1} states")
        return self.replace(family=self.family.guess(self._measured(block), n_states - len(self.codes), rng))

    def initialise(
        self, block: Array, weights: Array, rng: np.random.Generator, settings: FitSettings
    ) -> Self:
        """Measured rows that were put in a code's state go to the family's last."""
        own = self._of_family(weights).copy(order="F")
        own[:, -1] = weights[:, own.shape[1] - 1 :].sum(axis=1)
        return self.replace(
            family=self.family.initialise(self._measured(block), own, rng, settings.child("family"))
        )

    def check(self, block: Array, titles: list[str]) -> None:
        self.family.check(self._measured(block), titles)

    def scored_rows(self, values: Array) -> Array:
        return np.asarray(self.family.scored_rows(values) | np.isin(values[:, 0], self.codes))

    def fit_constants(self, block: Array) -> dict[str, Array]:
        return super().fit_constants(self._measured(block))

    def clustering_features(self, block: Array, rng: np.random.Generator) -> Array:
        """A flag for each code sets its rows apart. Without it they would count as average."""
        features = self.family.clustering_features(self._measured(block), rng)
        return np.hstack([features, block[:, :1] == self.codes])

    def for_split(self) -> Emission:
        return self.family

    def _padded(self, by_state: Array, value: Array | float, axis: int = 0) -> Array:
        """The family's values for its states, and then this for those of the codes."""
        shape = np.where(np.arange(by_state.ndim) == axis, len(self.codes), by_state.shape)
        return np.concatenate([by_state, np.broadcast_to(value, shape)], axis=axis)

    def share_at_floor(self, settings: FitSettings) -> Array:
        return self._padded(self.family.share_at_floor(settings.child("family")), 0.0)

    def log_tails(self, values: Array, block: Array, column: int) -> Array:
        own = log([relation(self.codes, values[:, None]) * 1.0 for relation in RELATIONS])
        return self._padded(self.family.log_tails(values, block, column), own, axis=2)

    def expectation(self, block: Array) -> Array:
        return self._padded(self.family.expectation(block), np.array(self.codes)[:, None], axis=1)

    def sample(self, states: Array, block: Array, rng: np.random.Generator) -> Array:
        size = self.family.n_states or 1
        draws = self.family.sample(np.minimum(states, size - 1), block, rng).reshape(len(states))
        return np.where(states < size, draws, np.array(self.codes)[np.maximum(states - size, 0)])

    def sort_key(self) -> Array:
        return self._padded(self.family.sort_key(), np.inf)

    def describe(self, columns: tuple[str, ...] | None) -> dict[str, Array]:
        """The states of the codes have no parameters, and show NaN."""
        lines = {}
        for title, line in self.family.describe(columns).items():
            lines[title] = np.full_like(line, np.nan, float, shape=self.n_states)
            lines[title][: self.family.n_states] = line
        return lines

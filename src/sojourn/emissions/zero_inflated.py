"""Extra zeros on top of another family."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, log
from sojourn.covariates.linear import Linear
from sojourn.covariates.links import log_sigmoid
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import RELATIONS, Emission, Limits, Statistics, require_emission
from sojourn.emissions.linked import Linked
from sojourn.emissions.shared import log_cdf
from sojourn.emissions.shared.summed import Summed, add_log_density
from sojourn.emissions.shared.univariate import (
    FLAGS,
    Univariate,
    beta_prior_gradient,
    flag_gradient,
    log_beta_prior,
    representatives,
)
from sojourn.emissions.shared.wrapper import Wrapper
from sojourn.errors import ModelError
from sojourn.kernels.emission.cells import cell_sums
from sojourn.kernels.emission.zeros import score_zeros, split_zeros
from sojourn.parameters.constraints import Probability
from sojourn.parameters.estimation import FitSettings, prefixed
from sojourn.parameters.parameter import Parameter, derived
from sojourn.parameters.registry import built_in


@built_in
class ZeroInflated(Summed, Wrapper, separable_states=True):
    """Cells that are either 0 or drawn from another family.

    Args:
        family: A family of numbers. One of counts may give further zeros. A continuous one gives none, and
            sees zeros as missing cells.
        zero: The probability of an extra zero: (K,), or (K, D) for D columns.

    Examples:
        >>> fitted = sj.fit([0, 1.5, 2.5, 4.0], sj.ZeroInflated(sj.Gamma()), states=1).model.emission
        >>> fitted.zero.round(2)
        array([0.25])
    """

    takes_priors = ("zero",)
    zero = Parameter(Probability(), "state", "column?")

    def __new__(cls, family: Any = None, zero: Any = None) -> Any:
        """If the family follows covariates, the whole does, so one Newton step moves all its parameters."""
        if not isinstance(family, Linked):
            return super().__new__(cls, family, zero)
        links = prefixed("family", family.links) | ({"zero": zero} if isinstance(zero, Linear) else {})
        return Linked(cls(family.family, None if "zero" in links else zero), links, family.response)

    def __init__(self, family: Emission, zero: ArrayLike | None = None) -> None:
        if not require_emission("the family to inflate", family).column_schema.is_plain:
            raise ModelError(f"ZeroInflated needs a family of plain numbers, not {type(family).__name__}")
        super().__init__(family=family, zero=zero)
        if self.zero is not None:
            needed = (family.n_states or len(self.zero), family.n_columns or self._by_column.shape[1])
            if self._by_column.shape != needed:
                raise ModelError(
                    f"zero has shape {self.zero.shape}, but must be {needed[0]} states by {needed[1]} columns"
                )

    @property
    def _by_column(self) -> Array:
        return self.zero.reshape(len(self.zero), -1)

    @derived
    def _lone_zeros(self) -> Array:
        """A block whose row d has a zero in column d, and nothing else."""
        return np.where(np.eye(self._by_column.shape[1], dtype=bool), 0.0, np.nan)

    @derived
    def _log_family_zero(self) -> Array:
        """(K, D): the log-probability of a zero that comes from the family."""
        if not self.is_discrete:
            return np.full(self._by_column.shape, -np.inf)
        return np.asarray(log(1 - self._by_column) + self.family.log_density(self._lone_zeros).T)

    @derived
    def _log_any_zero(self) -> Array:
        """(K, D): the log-probability of a zero from either source."""
        return np.asarray(np.logaddexp(log(self._by_column), self._log_family_zero))

    @derived
    def _terms(self) -> Array:
        """(2, K, D): what a cell adds if it is not zero, besides its family's log-density; and if it is."""
        return np.array([log(1 - self._by_column), self._log_any_zero])

    def prepare(self, data: Sequences) -> Array:
        if data.n_columns > 1 and self.is_discrete and not isinstance(self.family, Univariate):
            raise ModelError(
                f"ZeroInflated takes one column of {type(self.family).__name__} counts, not several"
            )
        return super().prepare(data)

    def _add_log_density(self, held: Array, n: int, total: Array | None) -> Array:
        rest, total = score_zeros(held, self._terms, total)
        return add_log_density(self.family, rest, n, total)

    def cell_log_density(self, cells: Array, linked: Mapping[str, Array]) -> Array:
        is_zero, log_zero, log_other = (
            cells[0] == 0,
            log_sigmoid(linked["zero"]),
            log_sigmoid(-linked["zero"]),
        )
        inner = log_other + self.family.cell_log_density(cells, _of_family(linked))
        return np.where(is_zero, np.logaddexp(log_zero, inner) if self.is_discrete else log_zero, inner)

    def are_valid(self, cells: Array) -> Array:
        return np.asarray((cells[0] == 0) | self.family.are_valid(cells))

    def cell_units(self, linked: Mapping[str, Array]) -> dict[str, Array | float]:
        return prefixed("family", self.family.cell_units(_of_family(linked)))

    def cell_limits(self, settings: FitSettings) -> Limits:
        return prefixed("family", self.family.cell_limits(settings.child("family")))

    @property
    def has_cell_density(self) -> bool:
        return super().has_cell_density and self.family.has_cell_density

    def statistics(self, block: Array, weights: Array) -> Statistics:
        rest, flags = split_zeros(block)
        present, zeros = cell_sums(FLAGS, flags, weights)
        if self.is_discrete:  # the family's own zeros go to it as one row for each column
            from_family = zeros * np.exp(
                self._log_family_zero - np.nan_to_num(self._log_any_zero, neginf=0.0)
            )
            zeros = np.maximum(zeros - from_family, 0.0)
            rest, weights = np.hstack([rest.T, self._lone_zeros]).T, np.hstack([weights.T, from_family]).T
        return present, zeros, self.family.statistics(rest, weights)

    def gradient(self, statistics: Statistics) -> dict[str, Array]:
        present, zeros, inner = statistics
        own = flag_gradient(present, zeros, self._by_column).reshape(self.zero.shape)
        return {"zero": own} | prefixed("family", self.family.gradient(inner))  # type: ignore[attr-defined]

    def _reestimate(self, statistics: Statistics, settings: FitSettings) -> Self:
        present, zeros = (sums.reshape(self.zero.shape) for sums in statistics[:2])
        zero = np.minimum(settings.estimate(self, "zero", zeros, present), 1.0)
        return self.replace(zero=zero, family=self.family.m_step(statistics[2], settings.child("family")))

    def share_at_floor(self, settings: FitSettings) -> Array:
        return np.asarray((1 - self._by_column) * self.family.share_at_floor(settings.child("family")))

    def log_tails(self, values: Array, block: Array, column: int) -> Array:
        if self.is_discrete and isinstance(self.family, Univariate):  # counts repeat
            rows, codes = representatives(values)
            return log_cdf.by_code(self._tails_by_state(values[rows], block[rows], column), codes)
        return self._tails_by_state(values, block, column).swapaxes(1, 2)

    def _tails_by_state(self, values: Array, block: Array, column: int) -> Array:
        """`log_tails` as (3, K, n)."""
        zero = self._by_column[:, column, None]
        tails = np.add(self.family.log_tails(values, block, column).swapaxes(1, 2), log(1 - zero), order="C")
        for tail, relation in zip(tails, RELATIONS, strict=True):
            np.logaddexp(tail, log(zero), out=tail, where=relation(0, values))
        return np.asarray(tails)

    def expectation(self, block: Array) -> Array:
        at_zero = 1.0 if self.column_schema.support(0) == "circle" else 0.0  # an angle counts as exp(i angle)
        return np.asarray((1 - self._by_column) * self.family.expectation(block) + self._by_column * at_zero)

    def sample(self, states: Array, block: Array, rng: np.random.Generator) -> Array:
        draws = self.family.sample(states, block, rng).reshape(len(states), -1)
        return np.where(rng.random(draws.shape) < self._by_column[states], 0, draws)

    def guess(self, block: Array, n_states: int, rng: np.random.Generator) -> Self:
        family = self.family.guess(_without_zeros(block), n_states, rng)
        return self._with_family(family, block, np.ones((len(block), n_states)))

    def initialise(
        self, block: Array, weights: Array, rng: np.random.Generator, settings: FitSettings
    ) -> Self:
        seen = block if self.is_discrete else _without_zeros(block)
        family = self.family.initialise(seen, weights, rng, settings.child("family"))
        return self._with_family(family, block, weights)

    def fit_constants(self, block: Array) -> dict[str, Array]:
        return super().fit_constants(_without_zeros(block))

    def _with_family(self, family: Emission, block: Array, weights: Array) -> Self:
        present, zeros = cell_sums(FLAGS, split_zeros(block)[1], weights)
        share = (zeros + 0.5) / (present + 1)
        if self.is_discrete:  # the family will give some of the zeros
            share /= 2
        return self.replace(family=family).filled(zero=share[:, 0] if block.shape[1] == 1 else share)

    def check(self, block: Array, titles: list[str]) -> None:
        self.family.check(_without_zeros(block), titles)

    def clustering_features(self, block: Array, rng: np.random.Generator) -> Array:
        if self.is_discrete:
            return self.family.clustering_features(block, rng)
        features = self.family.clustering_features(_without_zeros(block), rng)
        return np.hstack([features, block == 0]) if rng.random() < 0.5 else features

    def sort_key(self) -> Array:
        return self.family.sort_key()

    def describe(self, columns: tuple[str, ...] | None) -> dict[str, Array]:
        own = {title: line for title, line in super().describe(columns).items() if title.startswith("zero")}
        return self.family.describe(columns) | own

    def _log_prior(self, name: str, settings: FitSettings) -> float:
        return log_beta_prior(settings.priors[name], self.zero)

    def prior_gradient(self, settings: FitSettings) -> dict[str, Array]:
        prior = settings.priors.get("zero")
        return {"zero": beta_prior_gradient(prior, self.zero)} if prior else {}


def _of_family(linked: Mapping[str, Array]) -> dict[str, Array]:
    return {path.removeprefix("family."): own for path, own in linked.items() if path != "zero"}


def _without_zeros(block: Array) -> Array:
    return split_zeros(block)[0]

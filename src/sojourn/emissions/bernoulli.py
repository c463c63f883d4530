"""Yes or no."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, log
from sojourn.covariates.links import LOGIT, log_sigmoid
from sojourn.emissions.base import RELATIONS
from sojourn.emissions.shared import log_cdf
from sojourn.emissions.shared.univariate import (
    FLAGS,
    InCellForm,
    beta_prior_gradient,
    distinct,
    flag_gradient,
    log_beta_prior,
)
from sojourn.kernels.emission.cell_forms import Flags
from sojourn.kernels.emission.cells import cell_sums
from sojourn.parameters.constraints import Probability
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Parameter
from sojourn.parameters.registry import built_in


@built_in
class Bernoulli(InCellForm, separable_states=True):
    """Ones and zeros.

    Args:
        p: The probability of a one: (K,), or (K, D) for D independent columns.

    Examples:
        >>> fitted = sj.fit([1, 0, 1, 1], sj.Bernoulli(), states=1).model.emission
        >>> fitted.p.round(2)
        array([0.75])
    """

    short_name = "bernoulli"
    is_discrete = True
    domain = "0 or 1"
    cell_bounds = FLAGS
    takes_priors = ("p",)
    p = Parameter(Probability(), "state", "column?")

    def __init__(self, p: ArrayLike | None = None) -> None:
        super().__init__(p=p)

    @property
    def mean(self) -> Array:
        return self.p

    def cell_form(self) -> Flags:
        terms = log([1 - self.by_column("p"), self.by_column("p")])
        return Flags(terms, terms[1] - terms[0], terms[0].sum(axis=1))

    def log_table(self) -> Array | None:
        # A subclass with its own density is more than a look-up.
        if self.n_columns != 1 or type(self).log_density is not Bernoulli.log_density:
            return None
        return self.log_density(np.array([[0], [1], [np.nan], [-1]])).T

    def cell_log_density(self, cells: Array, linked: Mapping[str, Array]) -> Array:
        return log_sigmoid(linked["p"] * (2 * cells[0] - 1))

    def cell_moments(self, cells: Array, predictors: Array) -> tuple[Array, Array]:
        p = LOGIT.inverse(predictors)
        return p, p * (1 - p)

    def statistics(self, block: Array, weights: Array) -> Array:
        return cell_sums(FLAGS, block, weights)

    def gradient(self, statistics: Array) -> dict[str, Array]:
        weight, ones = statistics
        return self.as_stored(p=flag_gradient(weight, ones, self.by_column("p")))

    def _reestimate(self, statistics: Array, settings: FitSettings) -> Self:
        weight, ones = (self.shaped("p", sums) for sums in statistics)
        return self.replace(p=np.minimum(settings.estimate(self, "p", ones, weight), 1.0))

    def log_tails(self, values: Array, block: Array, column: int) -> Array:
        p, (x, codes) = self.by_column("p")[:, column, None], distinct(values)
        table = log([(1 - p) * relation(0, x) + p * relation(1, x) for relation in RELATIONS])
        return log_cdf.by_code(table, codes)

    def sample(self, states: Array, block: Array, rng: np.random.Generator) -> Array:
        p = self.p[states]
        return (rng.random(p.shape) < p).astype(int)

    def guess(self, block: Array, n_states: int, rng: np.random.Generator) -> Self:
        p = (self.column_means(block) + rng.uniform(0.02, 0.98, (n_states, block.shape[1]))) / 2
        return self.filled(p=self.shaped("p", p))

    def _log_prior(self, name: str, settings: FitSettings) -> float:
        return log_beta_prior(settings.priors[name], self.p)

    def prior_gradient(self, settings: FitSettings) -> dict[str, Array]:
        return {"p": beta_prior_gradient(settings.priors["p"], self.p)}

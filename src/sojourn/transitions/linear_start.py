"""A start that follows the covariates of a sequence's first row, by a multinomial logit."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

import numpy as np

from sojourn.common.arrays import Array, log
from sojourn.covariates.linear import Linear, read_centre, with_ones
from sojourn.covariates.links import MULTINOMIAL_LOGIT
from sojourn.covariates.newton import far_centre, softmax_steps
from sojourn.data.schema import Schema
from sojourn.data.sequences import Sequences
from sojourn.errors import DataError, ModelError
from sojourn.kernels.chain import Chain
from sojourn.parameters.constraints import Real
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Parameter
from sojourn.transitions.base import Transitions, refuse_missing
from sojourn.transitions.start import Start

if TYPE_CHECKING:
    from sojourn.engine.base import Expectations
    from sojourn.model import HMM


class AgainstFirst(Real):
    """Log-odds of each state against the first, whose own are therefore zero."""

    def check(self, name: str, value: Array) -> Array:
        return np.asarray(super().check(name, value) - value[:1])

    def count(self, value: Array) -> int:
        return value[1:].size

    def pack(self, value: Array, like: Array) -> Array:
        return value[1:].ravel()

    def unpack(self, vector: Array, like: Array) -> Array:
        return np.concatenate([np.zeros(like[:1].shape), vector.reshape(like[1:].shape)])

    def pull_back(self, gradient: Array, value: Array, like: Array) -> Array:
        return self.pack(gradient, like)


_DECLARED = {
    "intercept": Parameter(AgainstFirst(), "state"),
    "coefficients": Parameter(AgainstFirst(), "state", "term"),
}


class LinearStart(Linear, Start):
    """The chain begins uniformly, and the covariates' say is a factor on the first row's densities."""

    kind = "linear"
    is_inline = False

    @classmethod
    def of(cls, linear: Linear) -> Self:
        if linear.design_formula.offsets or not linear.design_formula.terms:
            raise ModelError("the formula of a start needs a covariate, and takes no offset")
        return cls(**linear.arguments())

    def declared(self) -> Mapping[str, Parameter]:
        return _DECLARED

    def as_argument(self) -> Linear:
        return Linear(**self.arguments())

    def split(self, weights: Array) -> dict[str, Array]:
        return {"intercept": weights[:, 0, 0].copy(), "coefficients": weights[:, 0, 1:].copy()}

    def reorder(self, order: Array) -> Self:
        return self.replace(**self.split(self.weights[order] - self.weights[order[0]]))

    def covariate_names(self) -> tuple[str, ...]:
        return self._formula.names

    def bind(self, data: Schema) -> Self:
        return self.with_bound_formula(data)

    def prepare(self, data: Sequences) -> Array:
        firsts = data.take(data.begins, np.ones(len(data), np.intp))
        terms = np.full((data.n_rows, len(self.terms)), np.nan)
        try:
            terms[data.begins] = self._formula.design(self._formula.held_at(firsts)).T
        except DataError as error:
            raise DataError(error.cause, None if error.row is None else int(data.begins[error.row])) from None
        refuse_missing(
            data, self._formula, terms, np.delete(np.arange(data.n_rows), data.begins), "the start needs"
        )
        return terms

    def at(self, terms: Array) -> Array:
        """(n, K): the probabilities of the first state, given (n, P) terms."""
        return MULTINOMIAL_LOGIT.inverse((self.weights[1:, 0] @ with_ones(terms.T, self.centre)).T)

    def probabilities(self, model: "HMM") -> Array:
        """Those at the centre, which is zero for most covariates."""
        if self.intercept is None:
            return np.full(model.n_states, 1 / model.n_states)
        return MULTINOMIAL_LOGIT.inverse(self.intercept[1:])

    def chain(self, model: "HMM") -> Chain:
        return model.transitions.chain(np.full(model.n_states, 1 / model.n_states))

    def log_factors(self, covariates: Array) -> Array:
        factors, is_first = np.zeros((len(covariates), len(self.intercept))), ~np.isnan(covariates[:, 0])
        factors[is_first] = log(self.at(covariates[is_first]) * len(self.intercept))
        return factors

    def guess(self, covariates: Array | None, n_states: int) -> Self:
        assert covariates is not None
        centre = self.centre
        if centre is None and self.intercept is None:
            centre = read_centre(far_centre(covariates), len(self.terms))
        zeros = self.split(np.zeros((n_states, 1, 1 + len(self.terms))))
        return self.replace(
            **{name: own for name, own in zeros.items() if getattr(self, name) is None}, centre=centre
        )

    def statistics(self, covariates: Array, smoothed: Array) -> tuple[Array, Array, Array]:
        """As `Softmax.derivatives` gives them for one state."""
        is_first = ~np.isnan(covariates[:, 0])
        design, counts = with_ones(covariates[is_first].T, self.centre), smoothed[is_first].T
        totals, shares = counts.sum(axis=0), self.at(covariates[is_first]).T
        spread = (shares * totals)[:, None] * design
        curvature = -np.einsum("idn,jen->ijde", spread, shares[:, None] * design, optimize=True)
        curvature[np.diag_indices(len(shares))] += spread @ design.T
        return (design * totals) @ design.T, (counts - shares * totals) @ design.T, curvature

    def own_gradient(self, statistics: tuple[Array, Array, Array]) -> dict[str, Array]:
        return self.split(statistics[1][:, None])

    def m_step(
        self, model: "HMM", expected: "Expectations", settings: FitSettings
    ) -> tuple[Self, Transitions]:
        weights, names = self.weights[:, 0], ["start.intercept", *["start.coefficients"] * len(self.terms)]
        is_free = np.outer(np.arange(len(weights)) > 0, [name not in settings.fixed for name in names])
        moments, gradient, curvature = (own[None] for own in expected.start)
        step = softmax_steps(weights[None], moments, gradient, curvature, is_free[None])[0]
        return self.replace(**self.split((weights + step)[:, None])), super().m_step(
            model, expected, settings
        )[1]

    def lines(self, model: "HMM") -> dict[str, Array]:
        return self.describe("log-odds of start", "odds ratio")

"""A start that follows the covariates of a sequence's first row, by a multinomial logit."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

import numpy as np

from sojourn.common.arrays import Array
from sojourn.covariates.linear import Linear, read_centre
from sojourn.covariates.links import MULTINOMIAL_LOGIT
from sojourn.covariates.newton import far_centre, softmax_steps
from sojourn.data.schema import Schema
from sojourn.data.sequences import Sequences
from sojourn.errors import ModelError
from sojourn.kernels.softmax import Softmax
from sojourn.parameters.constraints import Real
from sojourn.parameters.estimation import FitSettings, prefixed
from sojourn.parameters.parameter import Parameter
from sojourn.transitions.start import StartByCovariates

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

    def extrapolate(self, before: Array, after: Array, shares: Array, like: Array) -> Array:
        """Zeros stay zeros, so each model of a stack keeps its own."""
        return Real().extrapolate(before, after, shares, like)

    def pull_back(self, gradient: Array, value: Array, like: Array) -> Array:
        return self.pack(gradient, like)


_DECLARED = {
    "intercept": Parameter(AgainstFirst(), "state"),
    "coefficients": Parameter(AgainstFirst(), "state", "term"),
}


class LinearStart(Linear, StartByCovariates):
    """The log-odds of each first state against state 0. In a stack, those of R models lie end to end."""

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

    def prepare(self, model: "HMM", data: Sequences) -> Array:
        return self.first_terms(self._formula, data)

    def _softmax(self, model: "HMM") -> Softmax:
        weights = self.weights.reshape(-1, model.n_states, 1 + len(self.terms))
        return Softmax(weights, np.ones(len(weights)), self.centre)

    def first_logs(self, model: "HMM", covariates: Array) -> Array:
        return self._softmax(model)(covariates)

    def probabilities(self, model: "HMM") -> Array:
        """Those at the centre, which is zero for most covariates."""
        if self.intercept is None:
            return np.full(model.n_states, 1 / model.n_states)
        return MULTINOMIAL_LOGIT.inverse(self.intercept[1:])

    def guess(self, covariates: Array | None, n_states: int) -> Self:
        assert covariates is not None
        centre = self.centre
        if centre is None and self.intercept is None:
            centre = read_centre(far_centre(covariates), len(self.terms))
        zeros = self.split(np.zeros((n_states, 1, 1 + len(self.terms))))
        return self.replace(
            **{name: own for name, own in zeros.items() if getattr(self, name) is None}, centre=centre
        )

    def first_statistics(self, model: "HMM", covariates: Array, counts: Array) -> tuple[Array, Array, Array]:
        return self._softmax(model).derivatives(covariates, counts)

    def own_gradient(self, model: "HMM", statistics: tuple[Array, Array, Array]) -> dict[str, Array]:
        return prefixed("start", self.split(statistics[1].reshape(self.weights.shape)))

    def stepped(self, model: "HMM", expected: "Expectations", settings: FitSettings) -> Self:
        weights = self._softmax(model).weights
        names = ["start.intercept", *["start.coefficients"] * len(self.terms)]
        is_free = np.outer(np.arange(model.n_states) > 0, [name not in settings.fixed for name in names])
        moments, gradient, curvature = expected.start
        steps = softmax_steps(weights, moments, gradient, curvature, np.tile(is_free, (len(weights), 1, 1)))
        return self.replace(**self.split((weights + steps).reshape(self.weights.shape)))

    def lines(self, model: "HMM") -> dict[str, Array]:
        return self.describe("log-odds of start", "odds ratio")

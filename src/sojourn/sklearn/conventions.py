"""Where hmmlearn's M-step differs from the core's. These components exist only while a fit runs."""

from typing import Any, Self, TypeVar

import numpy as np

from sojourn.common.arrays import Array
from sojourn.emissions import Categorical, Gaussian, Mixture
from sojourn.model import HMM
from sojourn.parameters.component import Component
from sojourn.parameters.parameter import Prior
from sojourn.transitions import Dense

Part = TypeVar("Part", bound=Component)

_NEAR_ZERO = 1e-300


class HmmlearnGaussian(Gaussian):
    """With `replace`, set either attribute."""

    n_tied = 1  # runs of this many full covariances share one value
    spread_first = False  # whether the spread is taken about the means of the step before

    def update(self, statistics: Any) -> Self:
        updated = super().update(statistics)
        if not self.spread_first:
            return updated
        priors = dict(self.priors)
        if prior := priors.get("mean"):  # its share of the spread is still taken about the new means
            priors["mean"] = Prior(prior.value + self.mean - updated.mean, prior.weight)
        held = self.replace(fixed=self.fixed | {"mean"}, priors=priors, spread_first=False).update(statistics)
        return held.replace(mean=updated.mean, fixed=self.fixed, priors=self.priors, spread_first=True)

    def with_estimated_covariance(self, scatter: Array, weight: Array) -> Self:
        if self.n_tied > 1:
            scatter, weight = (
                sums.reshape(-1, self.n_tied, *sums.shape[1:]).mean(axis=1).repeat(self.n_tied, axis=0)
                for sums in (scatter, weight)
            )
        return super().with_estimated_covariance(scatter, weight)


class Discounting(Component):
    """A Dirichlet prior below 1 takes `discount` from the counts behind `discounted`, down to zero."""

    discounted: str
    discount: Array

    def estimate_rows(self, name: str, counts: Array) -> Array:
        return super().estimate_rows(name, np.maximum(counts - self.discount, 0))

    def log_prior(self) -> float:
        logs = np.log(np.maximum(getattr(self, self.discounted), _NEAR_ZERO))
        return super().log_prior() - float((self.discount * logs).sum())


class DiscountingHMM(Discounting, HMM): ...


class DiscountingDense(Discounting, Dense): ...


class DiscountingCategorical(Discounting, Categorical): ...


class DiscountingMixture(Discounting, Mixture): ...


_DISCOUNTING: dict[str, Any] = {
    "start": DiscountingHMM,
    "matrix": DiscountingDense,
    "probabilities": DiscountingCategorical,
    "weights": DiscountingMixture,
}


def with_discounts(part: Part, discounts: dict[str, Array]) -> Part:
    """A copy that takes these amounts from the counts behind the parameters named, here and in its parts."""
    part = part.with_children(
        {name: with_discounts(inner, discounts) for name, inner in part.children().items()}
    )
    for name in discounts.keys() & part.declared().keys():
        part = _DISCOUNTING[name](**part.arguments()).replace(discounted=name, discount=discounts[name])
    return part

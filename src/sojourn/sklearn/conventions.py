"""Where hmmlearn's M-step for mixtures differs from the core's. This family exists only while a fit runs."""

from dataclasses import replace
from typing import Self

from sojourn.common.arrays import Array
from sojourn.emissions.gaussian import Gaussian, Moments
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Prior


class HmmlearnGaussian(Gaussian):
    """With `replace`, set either attribute."""

    n_tied = 1  # each run of this many full covariances shares one value
    about_old_means = False  # whether the covariance is taken about the means of the step before

    def _reestimate(self, statistics: Moments, settings: FitSettings) -> Self:
        updated = super()._reestimate(statistics, settings)
        if not self.about_old_means:
            return updated
        held = replace(settings, fixed=settings.fixed | {"mean"})
        if prior := settings.priors.get("mean"):  # its share of the covariance is still about the new means
            held = held.with_priors({"mean": Prior(prior.value + self.mean - updated.mean, prior.weight)})
        return super()._reestimate(statistics, held).replace(mean=updated.mean)

    def with_estimated_covariance(self, settings: FitSettings, scatter: Array, weight: Array) -> Self:
        if self.n_tied > 1:
            scatter, weight = (
                sums.reshape(-1, self.n_tied, *sums.shape[1:]).mean(axis=1).repeat(self.n_tied, axis=0)
                for sums in (scatter, weight)
            )
        return super().with_estimated_covariance(settings, scatter, weight)

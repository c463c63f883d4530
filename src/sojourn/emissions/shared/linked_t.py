"""A multivariate t whose location or degrees of freedom follow covariates.

Given each row's latent precision, the location is a weighted least-squares fit, and the scatter is that of
its residuals. So the sums and the step are the plain family's, with regressors. A `df` that follows
covariates takes the Newton step of `LinkScale`, from the derivatives that come with those sums.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from sojourn.common.arrays import Array
from sojourn.covariates.linear import Linear
from sojourn.covariates.links import LOG
from sojourn.emissions.base import Statistics
from sojourn.emissions.shared import log_cdf
from sojourn.emissions.shared.link_scale import Designs, LinkScale, Sums
from sojourn.emissions.shared.multivariate_t import MultivariateT, inverse_dfs, location_step
from sojourn.errors import ModelError
from sojourn.parameters.estimation import FitSettings

if TYPE_CHECKING:
    from sojourn.emissions.student_t import StudentT


class LinkedT:
    """The `Scale` of a `family` in the full structure, whose `links` are for "location", "df" or both."""

    def __init__(self, family: "StudentT", links: Mapping[str, Linear]) -> None:
        self._family, self._location, self._df = family, links.get("location"), links.get("df")
        location, size = family.by_column("location"), family.scatter.shape[1]
        if location.shape[1] != size:
            raise ModelError(
                f"the scatter is for {size} columns, but the location is for {location.shape[1]}"
            )
        if self._df and self._df.weights.shape[1] > 1:
            raise ModelError("a multivariate t has one df for all its columns, so its intercept must be (K,)")
        self._weights = self._location.weights if self._location else location[..., None]
        self._centres = self._location.typical_terms if self._location else np.empty((len(location), 0))
        self._df_scale = LinkScale(family, links, only="df")
        self._joint = self._with_df(family.by_column("df"))

    def _with_df(self, df: Array) -> MultivariateT:
        return MultivariateT(self._weights[..., 0], self._family.scatter, df, self._weights[..., 1:])

    # The parameters in each row. The designs have no gaps.

    def _dfs(self, designs: Designs) -> Array:
        """(K, n), or (K, 1) for all rows."""
        if not self._df:
            return self._family.by_column("df")
        return LOG.inverse(designs.predictors("df", self._df.weights[:, 0]))

    def _locations(self, designs: Designs, column: int | slice = slice(None)) -> Array:
        """(K, D, n), or (K, n) for one column; n is 1 if it is the same in all rows."""
        weights = self._weights[:, column]
        return designs.predictors("location", weights) if self._location else weights

    def _regression(self, block: Array, designs: Designs) -> tuple[MultivariateT, Array, Designs]:
        """The rows' distributions, their block, and their designs without gaps.

        A row that lacks a covariate loses its responses, and so adds nothing.
        """
        is_known, designs = designs.are_known(len(block)), designs.without_gaps()
        responses = np.where(is_known, block.T - designs.offsets.get("location", 0.0), np.nan)
        terms = designs.matrices["location"][1:] if self._location else responses[:0]
        joint = self._with_df(self._dfs(designs)) if self._df else self._joint
        return joint, np.vstack([responses, terms]).T, designs

    # Densities and draws.

    def log_density(self, block: Array, designs: Designs) -> Array:
        joint, block, _ = self._regression(block, designs)
        return joint.log_density(block)

    def log_tails(self, values: Array, block: Array, designs: Designs, column: int) -> Array:
        is_known, designs = designs.are_known(len(block)), designs.without_gaps()
        standard = (values - self._locations(designs, column)) / self._family.by_column("scale")[:, [column]]
        tails = log_cdf.continuous(*log_cdf.student(standard.T, self._dfs(designs).T))
        return np.where(is_known[:, None], tails, np.nan)

    def expectation(self, block: Array, designs: Designs) -> Array:
        is_known, designs = designs.are_known(len(block)), designs.without_gaps()
        has_mean = is_known & (self._dfs(designs) > 1)
        return np.moveaxis(np.where(has_mean[:, None], self._locations(designs), np.nan), 2, 0)

    def sample(self, states: Array, block: Array, designs: Designs, rng: np.random.Generator) -> Array:
        designs, rows = designs.without_gaps(), np.arange(len(states))
        location = self._locations(designs)[states, :, rows if self._location else 0]
        df = self._dfs(designs)[states, rows if self._df else 0]
        return np.asarray(location + self._family.joint_noise(states, df[:, None], rng))

    # Learning.

    def statistics(self, block: Array, designs: Designs, weights: Array) -> Statistics:
        """`MultivariateT.moments`, and then the `Sums` of a `df` that follows covariates."""
        joint, rows, designs = self._regression(block, designs)
        inverses = inverse_dfs(joint.df)
        if not self._df:
            return joint.moments(rows, weights, inverses, self._centres)
        slopes = np.zeros(inverses.shape)
        moments = joint.moments(rows, weights, inverses, self._centres, slopes)
        scored = weights.T * np.isfinite(rows[:, : block.shape[1]]).any(axis=1)
        return *moments, _by_log_df(inverses, slopes, scored, designs.matrices["df"])

    def gradient(self, sums: Statistics) -> dict[str, Array]:
        products, (weight, _, _, by_inverse, _) = sums[:2]
        by_weights, by_scatter = self._joint.normal.gradient_of_moments(weight[:, 0], products, self._centres)
        by_df = self._df_scale.gradient(sums[2]) if self._df else self._family.shape_gradient(by_inverse)
        by_location = by_weights if self._location else self._family.shaped("location", by_weights[..., 0])
        return {"location": by_location, "scatter": by_scatter} | by_df

    def stepped(self, sums: Statistics, settings: FitSettings) -> dict[str, Array | Linear]:
        moments, names = sums[:2], ("location.intercept", "location.coefficients")
        fixes_intercept, fixes_slopes = (not settings.fixed.isdisjoint({"location", name}) for name in names)
        step = location_step(moments, self._centres, fixes_intercept, fixes_slopes)
        weights = self._weights + np.dstack([step.intercept_change, step.slope_change])
        typical = weights[..., 0] + np.einsum("kdp,kp->kd", weights[..., 1:], step.centres)
        held = replace(settings, fixed=settings.fixed | {"df"}) if self._df else settings
        family = self._family.with_joint_estimates(held, moments, typical, step.scatter, not self._df)
        found: dict[str, Array | Linear] = {item.path: item.value for item in family.walk()}
        if self._location:
            found["location"] = self._location.with_weights(weights, step.centres)
        return found | self._df_scale.stepped(sums[2], settings) if self._df else found


def _by_log_df(inverses: Array, slopes: Array, weights: Array, design: Array) -> Sums:
    """From the rows' weighted derivatives (2, K, n) by 1 / df, at both `inverses`, and their `weights`."""
    (inverse, near), (slope, near_slope) = inverses, slopes
    bend = -inverse * (slope + inverse * (near_slope - slope) / (near - inverse))
    curvature, moments = ((by_row[:, None] * design) @ design.T for by_row in (bend, weights))
    totals = (-inverse * slope) @ design.T, curvature, moments, weights.sum(axis=1)
    return Sums(*(total[:, None] for total in totals))

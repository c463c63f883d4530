"""`GaussianHMM`, and what it shares with `GMMHMM`."""

from typing import Any, ClassVar

import numpy as np

from sojourn.common.arrays import Array, ArrayLike
from sojourn.common.checks import require_choice
from sojourn.emissions import Gaussian
from sojourn.emissions.base import Emission
from sojourn.errors import ModelError
from sojourn.model import HMM
from sojourn.parameters.parameter import Prior, as_floats
from sojourn.sklearn.attributes import CHAIN, Letter, Values
from sojourn.sklearn.inference import RandomState
from sojourn.sklearn.learning import ITERATIONS, HMMEstimator
from sojourn.sklearn.priors import read_prior, spread_prior


class NormalEstimator(HMMEstimator):
    """An estimator with `covars_`."""

    covariance_type: str

    @property
    def _structure(self) -> str:
        return require_choice("covariance_type", self.covariance_type, "spherical", "diag", "full", "tied")

    @property
    def _is_diagonal(self) -> bool:
        return self._structure in ("spherical", "diag")

    def _gaussian(self, structure: str, mean: Array | None, spread: Array | None) -> Gaussian:
        if self._is_diagonal:
            return Gaussian(mean, variance=spread, structure=structure)
        return Gaussian(mean, covariance=spread, structure=structure)

    def _check_options(self) -> None:
        super()._check_options()
        read_prior(self, "min_covar", ())

    def _guessed_values(self, model: HMM) -> Values:
        """As in hmmlearn, `min_covar` is added to guessed variances, and bounds nothing that is learnt."""
        values = super()._guessed_values(model)
        diagonal = 1.0 if self._is_diagonal else np.eye(values["c"].shape[-1])
        return values | {"c": values["c"] + read_prior(self, "min_covar", ()) * diagonal}


class GaussianHMM(NormalEstimator):
    """Normal emissions, with `means_` (n_components, n_features) and `covars_`.

    The other arguments are those of `HMMEstimator`.

    Args:
        covariance_type: "spherical", "diag", "full" or "tied".
        min_covar: Added to guessed variances. It is no floor.
        means_prior: The mean of the normal prior on `means_`, whose letter is "m".
        means_weight: That prior's weight, in rows.
        covars_prior: The scale of the inverse gamma or Wishart prior on `covars_`, whose letter is "c".
        covars_weight: That prior's degrees of freedom.

    Examples:
        >>> from sojourn.sklearn import GaussianHMM
        >>> X = np.repeat([0.0, 5.0], 20)[:, None] + np.tile([-1, 0, 1, 0.5, -0.5], 8)[:, None]
        >>> GaussianHMM(2).fit(X).means_.round()[1]
        array([5.])
    """

    _letters: ClassVar = CHAIN | {"m": Letter("means_", "mean"), "c": Letter("_covars_", "covariance")}

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "diag",
        min_covar: float | None = None,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        means_prior: ArrayLike = 0,
        means_weight: ArrayLike = 0,
        covars_prior: ArrayLike = 0,
        covars_weight: float = 1,
        algorithm: str = "viterbi",
        random_state: RandomState = None,
        n_iter: int = ITERATIONS,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "stmc",
        init_params: str = "stmc",
        implementation: str = "log",
    ) -> None:
        self._keep(locals())

    @property
    def covars_(self) -> Array:
        """(n_components, n_features, n_features). Assign that, or the shape that `covariance_type` needs."""
        if "_covars_" not in vars(self):
            raise AttributeError("this GaussianHMM has no covars_ yet")
        stored = self._covars_
        if self._structure == "tied":
            return np.repeat(stored[None], self.n_components, axis=0)
        if self._is_diagonal:
            identity = np.eye(stored.shape[1] if stored.ndim == 2 else self.n_features)
            return np.asarray(stored.reshape(len(stored), -1, 1) * identity)
        return stored

    @covars_.setter
    def covars_(self, covars: ArrayLike) -> None:
        value = self._shortened(as_floats("covars_", covars))
        if value.ndim != len(shape := self._shapes(1)["c"]):
            raise ModelError(
                f"covars_ has shape {value.shape}, but must have {len(shape)} axes for {self._structure!r}"
            )
        self._gaussian(self._structure, None, value[None] if self._structure == "tied" else value)
        self._covars_ = value

    def _shortened(self, value: Array) -> Array:
        """Covariances in hmmlearn's stored shape, if they were given in full and fit the covariance type."""
        if self._structure == "tied" and value.ndim == 3 and value.size and (value == value[0]).all():
            return np.array(value[0])
        if self._is_diagonal and value.ndim == 3:
            diagonal = value.diagonal(axis1=1, axis2=2)
            value = diagonal.copy() if np.count_nonzero(value) == np.count_nonzero(diagonal) else value
        if self._structure == "spherical" and value.ndim > 1 and value.size:
            rows = value.reshape(len(value), -1)
            return rows[:, 0].copy() if (rows == rows[:, :1]).all() else value
        return value

    def _settings(self) -> tuple[Any, ...]:
        return (self.covariance_type,)

    def _shapes(self, width: int) -> dict[str, tuple[int, ...]]:
        size, square = self.n_components, (width, width)
        spreads = {"spherical": (size,), "diag": (size, width), "full": (size, *square), "tied": square}
        return {"m": (size, width), "c": spreads[self._structure]}

    def _emission(self, values: Values, width: int) -> Emission:
        spread = values.get("c")
        if spread is not None and self._structure == "spherical":
            spread = np.repeat(spread[:, None], width, axis=1)
        if spread is not None and self._structure == "tied":
            spread = np.repeat(spread[None], self.n_components, axis=0)
        return self._gaussian(self._structure, values.get("m"), spread)

    def _emission_values(self, emission: Gaussian) -> Values:
        spread = emission.variance if self._is_diagonal else emission.covariance
        return {"m": emission.mean, "c": self._shortened(spread)}

    def _emission_priors(self, width: int) -> dict[str, Prior]:
        shapes, priors = self._shapes(width), {}
        if (pull := read_prior(self, "means_weight", shapes["m"])).any():
            priors["mean"] = Prior(read_prior(self, "means_prior", shapes["m"], signed=True), pull)
        if "c" not in self.params:
            return priors
        degrees = read_prior(self, "covars_weight", (), signed=True)
        if not self._is_diagonal:
            scatter = read_prior(self, "covars_prior", shapes["c"], signed=True)
            return priors | spread_prior(scatter, np.maximum(degrees - width, 0), width)
        scatter, weight = read_prior(self, "covars_prior", shapes["m"]), np.maximum(degrees - 1, 0)
        if self._structure == "spherical":  # the core pools the columns before it adds the prior
            scatter, weight = (scatter * np.ones(width)).sum(axis=-1, keepdims=True), weight * width
        return priors | spread_prior(scatter, weight)

"""`GMMHMM`."""

from typing import Any, ClassVar

import numpy as np

from sojourn.common.arrays import Array, ArrayLike
from sojourn.common.checks import require_count
from sojourn.emissions import Mixture
from sojourn.emissions.base import Emission
from sojourn.errors import ModelError
from sojourn.model import HMM
from sojourn.parameters.parameter import Prior
from sojourn.sklearn.attributes import CHAIN, Letter, Values
from sojourn.sklearn.conventions import HmmlearnGaussian
from sojourn.sklearn.gaussian import NormalEstimator
from sojourn.sklearn.inference import RandomState
from sojourn.sklearn.learning import ITERATIONS
from sojourn.sklearn.priors import read_prior, spread_prior


class GMMHMM(NormalEstimator):
    """`n_mix` normal components in each state, with `weights_`, `means_` and `covars_`.

    A "tied" covariance is shared by the components of one state. The native model holds it once for each.
    The other arguments are those of `GaussianHMM`.

    Args:
        n_mix: The number of components in each state.
        weights_prior: The Dirichlet prior on `weights_` (n_components, n_mix), whose letter is "w".

    Examples:
        >>> from sojourn.sklearn import GMMHMM
        >>> X = np.repeat([0.0, 9.0], 20)[:, None] + np.tile([-1, 0, 1, 0.5, -0.5], 8)[:, None]
        >>> GMMHMM(1, n_mix=2).fit(X).weights_.round(2)
        array([[0.5, 0.5]])
    """

    _letters: ClassVar = CHAIN | {
        "m": Letter("means_", "mean"),
        "c": Letter("covars_", "covariance"),
        "w": Letter("weights_", "weights", True, "weights_prior"),
    }
    n_mix: int

    def __init__(
        self,
        n_components: int = 1,
        n_mix: int = 1,
        min_covar: float | None = None,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        weights_prior: ArrayLike = 1.0,
        means_prior: ArrayLike = 0.0,
        means_weight: ArrayLike = 0.0,
        covars_prior: ArrayLike | None = None,
        covars_weight: ArrayLike | None = None,
        algorithm: str = "viterbi",
        covariance_type: str = "diag",
        random_state: RandomState = None,
        n_iter: int = ITERATIONS,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "stmcw",
        init_params: str = "stmcw",
        implementation: str = "log",
    ) -> None:
        self._keep(locals())

    def _settings(self) -> tuple[Any, ...]:
        return self.covariance_type, self.n_mix

    def _shapes(self, width: int) -> dict[str, tuple[int, ...]]:
        leading, square = (self.n_components, require_count("n_mix", self.n_mix, 1)), (width, width)
        spreads = {
            "spherical": leading,
            "diag": (*leading, width),
            "full": leading + square,
            "tied": leading[:1] + square,
        }
        return {"w": leading, "m": (*leading, width), "c": spreads[self._structure]}

    def _flat(self, value: Array) -> Array:
        """From (states, components, ...) to one axis for both."""
        return value.reshape(-1, *value.shape[2:])

    def _flat_spread(self, spread: Array) -> Array:
        if self._structure == "tied":
            return spread.repeat(self.n_mix, axis=0)
        return self._flat(spread[..., None] if self._structure == "spherical" else spread)

    def _emission(self, values: Values, width: int) -> Emission:
        mean = self._flat(values["m"]) if "m" in values else None
        spread = self._flat_spread(values["c"]) if "c" in values else None
        if spread is not None and self._structure == "spherical":
            spread = spread.repeat(width, axis=1)
        family = self._gaussian(self._structure.replace("tied", "full"), mean, spread)
        return Mixture(family, self.n_mix, values.get("w"))

    def _emission_values(self, emission: Mixture) -> Values:
        spread = emission.by_component("variance" if self._is_diagonal else "covariance")
        spread = {"spherical": spread[..., 0], "tied": spread[:, 0]}.get(self._structure, spread)
        return {"w": emission.weights, "m": emission.by_component("mean"), "c": spread}

    def _for_fitting(self, emission: Any, is_search: bool) -> Emission:
        n_tied = self.n_mix if self._structure == "tied" else 1
        family = HmmlearnGaussian(**emission.family.arguments())
        return Mixture(
            family.replace(n_tied=n_tied, about_old_means=not is_search), self.n_mix, emission.weights
        )

    def _count_parameters(self, model: HMM) -> int:
        copies = self.n_components * (self.n_mix - 1) * (self._structure == "tied")
        return int(super()._count_parameters(model) - copies * self.n_features * (self.n_features + 1) // 2)

    def _emission_priors(self, width: int) -> dict[str, Prior]:
        shapes = self._shapes(width)
        priors = self._spread_prior(shapes["c"], width) if "c" in self.params else {}
        if (pull := self._broadcast_argument("means_weight", shapes["w"])).any():
            means = self._broadcast_argument("means_prior", shapes["m"], signed=True)
            priors["mean"] = Prior(self._flat(means), pull.reshape(-1, 1))
        return priors

    def _broadcast_argument(self, name: str, shape: tuple[int, ...], signed: bool = False) -> Array:
        return np.broadcast_to(read_prior(self, name, shape, signed), shape)

    def _spread_prior(self, shape: tuple[int, ...], width: int) -> dict[str, Prior]:
        """In the inverse gamma `covars_weight` is the scale; in the inverse Wishart, `covars_prior` is."""
        if self._is_diagonal:
            counted, offset = "covars_prior", (width if self._structure == "spherical" else 1) + 2
            scatter = 2 * self._broadcast_argument("covars_weight", shape)
            weight = 2 * self._broadcast_argument(counted, shape, signed=True) + offset
        else:
            counted, offset = "covars_weight", (self.n_mix if self._structure == "tied" else 1) + width + 1
            scatter = self._broadcast_argument("covars_prior", shape, signed=True)
            weight = self._broadcast_argument(counted, shape[:-2], signed=True)[..., None, None] + offset
        if getattr(self, counted) is None:
            weight = np.zeros_like(weight)
        if (weight < 0).any():
            least = -offset / 2 if self._is_diagonal else -offset
            raise ModelError(f"{counted} is below {least:g}, which is the value that means no prior")
        shared = self.n_mix if self._structure == "tied" else 1
        scatter, weight = self._flat_spread(scatter) / shared, self._flat_spread(weight) / shared
        return spread_prior(scatter, weight, None if self._is_diagonal else width)

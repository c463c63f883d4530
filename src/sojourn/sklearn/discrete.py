"""`CategoricalHMM`, `MultinomialHMM` and `PoissonHMM`."""

from typing import Any, ClassVar

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, ArrayLike
from sojourn.common.checks import require_count
from sojourn.data.sequences import Sequences
from sojourn.emissions import Categorical, Multinomial, Poisson
from sojourn.emissions.base import Emission
from sojourn.errors import DataError, ModelError
from sojourn.model import HMM
from sojourn.sklearn.attributes import CHAIN, Letter, Values
from sojourn.sklearn.inference import RandomState, count_observed
from sojourn.sklearn.learning import ITERATIONS, HMMEstimator
from sojourn.sklearn.priors import read_prior


class CountEstimator(HMMEstimator):
    """An estimator whose data are whole numbers from 0, and whose emission has one parameter."""

    def _shapes(self, width: int) -> dict[str, tuple[int, ...]]:
        return {code: (self.n_components, width) for code in self._letters if code not in CHAIN}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.input_tags.categorical = True
        return tags


class CategoricalHMM(CountEstimator):
    """One column of symbols, counted from 0, with `emissionprob_` (n_components, n_features).

    The other arguments are those of `HMMEstimator`.

    Args:
        emissionprob_prior: The Dirichlet prior on each row of `emissionprob_`, whose letter is "e".
        n_features: The number of symbols. By default, one more than the largest in the data.

    Examples:
        >>> from sojourn.sklearn import CategoricalHMM
        >>> X = [[0], [1], [1], [1]]
        >>> CategoricalHMM(1).fit(X).emissionprob_.round(2)
        array([[0.25, 0.75]])
    """

    _letters: ClassVar = CHAIN | {"e": Letter("emissionprob_", "probabilities", True, "emissionprob_prior")}

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        *,
        emissionprob_prior: ArrayLike = 1.0,
        n_features: int | None = None,
        algorithm: str = "viterbi",
        random_state: RandomState = None,
        n_iter: int = ITERATIONS,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
    ) -> None:
        self._keep(locals())

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """`n_features` is as it was given, so that a clone does not inherit what a fit found."""
        return {**super().get_params(deep), "n_features": vars(self)["n_features"]}

    def _settings(self) -> tuple[Any, ...]:
        return (vars(self)["n_features"],)

    def _data(self, X: Any, lengths: Any, groups: Any, reset: bool = False) -> Sequences:
        if isinstance(X, list | np.ndarray) and len(X) == 1 and np.ndim(X[0]) == 1:
            X = np.transpose(X)  # hmmlearn also takes one sequence as a single row
        return super()._data(X, lengths, groups, reset)

    def _width(self, values: Values, data: Sequences | None) -> int:
        if (given := vars(self)["n_features"]) is not None:
            count = require_count("n_features", given, 1)
        elif "e" in values or data is None:
            count = super()._width(values, None)
        else:
            symbols = data.numbers()
            count = int(symbols.max(initial=0, where=np.isfinite(symbols))) + 1
        limits.require(
            count * require_count("n_components", self.n_components, 1),
            limits.PARAMETERS,
            "emission probabilities",
        )
        return count

    def _emission(self, values: Values, width: int) -> Emission:
        return Categorical(values["e"]) if "e" in values else Categorical(symbols=range(width))

    def _emission_values(self, emission: Categorical) -> Values:
        return {"e": emission.probabilities}


class MultinomialHMM(CountEstimator):
    """A column of counts for each outcome, with `emissionprob_` (n_components, n_features).

    `n_trials_` is the total of the rows fitted, or None if they differ.
    The other arguments are those of `HMMEstimator`.

    Args:
        n_trials: The total of every row, or (n_samples,) that of each. `sample` needs one number.

    Examples:
        >>> from sojourn.sklearn import MultinomialHMM
        >>> X = [[1, 3], [1, 3]]
        >>> MultinomialHMM(1).fit(X).emissionprob_.round(2)
        array([[0.25, 0.75]])
    """

    _letters: ClassVar = CHAIN | {"e": Letter("emissionprob_", "probabilities", True)}
    n_trials: ArrayLike | None

    def __init__(
        self,
        n_components: int = 1,
        n_trials: ArrayLike | None = None,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        algorithm: str = "viterbi",
        random_state: RandomState = None,
        n_iter: int = ITERATIONS,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
    ) -> None:
        self._keep(locals())

    @property
    def _trials(self) -> int | None:
        if self.n_trials is None:
            return getattr(self, "n_trials_", None)
        return _common(read_prior(self, "n_trials", np.shape(self.n_trials)))

    def _settings(self) -> tuple[Any, ...]:
        return (self._trials,)

    def _data(self, X: Any, lengths: Any, groups: Any, reset: bool = False) -> Sequences:
        data = super()._data(X, lengths, groups, reset)
        if data.n_columns == 1:
            raise DataError(
                "MultinomialHMM needs a column of counts for each outcome, but X has n_features=1; "
                "for a column of symbols use CategoricalHMM"
            )
        if reset:
            totals = data.numbers().sum(axis=1, dtype=float)
            if self.n_trials is not None:
                wrong = np.isfinite(totals) & (totals != read_prior(self, "n_trials", totals.shape))
                if wrong.any():
                    row = int(wrong.argmax())
                    raise DataError(f"the counts add up to {totals[row]:g}, which is not n_trials", row)
            self.n_trials_ = _common(totals[np.isfinite(totals)])
        return data

    def sample(
        self, n_samples: int = 1, random_state: RandomState = None, currstate: int | None = None
    ) -> tuple[Array, Array]:
        if self.__sklearn_is_fitted__() and self._trials is None:
            raise ModelError("to sample, set n_trials to one positive number")
        return super().sample(n_samples, random_state, currstate)

    def _emission(self, values: Values, width: int) -> Emission:
        return Multinomial(values.get("e"), self._trials)

    def _emission_values(self, emission: Multinomial) -> Values:
        return {"e": emission.probabilities}


def _common(totals: Array) -> int | None:
    return int(totals.flat[0]) if totals.size and 1 <= totals.min() == totals.max() else None


class PoissonHMM(CountEstimator):
    """Independent columns of counts, with the rates `lambdas_` (n_components, n_features).

    The other arguments are those of `HMMEstimator`.

    Args:
        lambdas_prior: The shape of the gamma prior on `lambdas_`, whose letter is "l".
        lambdas_weight: That prior's rate.

    Examples:
        >>> from sojourn.sklearn import PoissonHMM
        >>> X = [[1], [2], [6]]
        >>> PoissonHMM(1).fit(X).lambdas_.round(2)
        array([[3.]])
    """

    _letters: ClassVar = CHAIN | {"l": Letter("lambdas_", "rate")}
    lambdas_prior: ArrayLike
    lambdas_weight: ArrayLike

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        lambdas_prior: ArrayLike = 0.0,
        lambdas_weight: ArrayLike = 0.0,
        algorithm: str = "viterbi",
        random_state: RandomState = None,
        n_iter: int = ITERATIONS,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "stl",
        init_params: str = "stl",
        implementation: str = "log",
    ) -> None:
        self._keep(locals())

    def _emission(self, values: Values, width: int) -> Emission:
        return Poisson(values.get("l"))

    def _emission_values(self, emission: Poisson) -> Values:
        return {"l": emission.rate.reshape(self.n_components, -1)}

    @property
    def _adjusts_steps(self) -> bool:
        return "l" in self.params and bool(np.any(self.lambdas_prior) or np.any(self.lambdas_weight))

    def _adjusted(self, model: HMM, data: Sequences) -> HMM:
        """hmmlearn weighs this prior against all the rows, not a state's own, which no `Prior` does."""
        rate, n_rows = model.find("rate")[0].value, count_observed(model, data)
        total, weight = (read_prior(self, name, rate.shape) for name in ("lambdas_prior", "lambdas_weight"))
        return model.replace(emission=Poisson((n_rows * rate + total) / (n_rows + weight)))

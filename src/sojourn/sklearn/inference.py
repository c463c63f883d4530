"""Scoring, decoding and sampling."""

import math
from typing import Any, ClassVar, TypeAlias

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from sojourn.common.arrays import Array, ArrayLike
from sojourn.common.checks import require_choice
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import Emission
from sojourn.errors import ModelError
from sojourn.model import HMM, Seed
from sojourn.sklearn.attributes import Attributes
from sojourn.sklearn.data import choose_lengths

RandomState: TypeAlias = int | np.random.RandomState | np.random.Generator | None


class Inference(Attributes):
    """The methods of a fitted estimator. Those that take data take them as `HMMEstimator.fit` does."""

    __metadata_request__predict: ClassVar = {"lengths": True, "groups": True}
    __metadata_request__predict_proba = __metadata_request__predict
    # `Pipeline.score` always routes sample_weight. None lets that pass, and makes real weights an error.
    __metadata_request__score: ClassVar = __metadata_request__predict | {"sample_weight": None}

    algorithm: str
    random_state: RandomState

    def _count_parameters(self, model: HMM) -> int:
        """As in hmmlearn, fixed parameters and zeros count too."""
        return sum(item.constraint.count(np.ones_like(item.value)) for item in model.walk())

    def _model_and_data(self, X: Any, lengths: Any, groups: Any) -> tuple[HMM, Sequences]:
        return self.model_, self._data(X, lengths, groups)

    def _compute_log_likelihood(self, X: Any) -> Array:
        """(n_samples, n_components): each row's log-density in each state, and 0 for a missing row.

        It is private in hmmlearn too, but programs call it to write their own forward pass.
        """
        model, data = self._model_and_data(X, None, None)
        rows = model.prepare(data)
        rows.check(model.emission)
        return model.problem(rows).log_densities(slice(None))

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        lengths: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> float:
        """log P(X), summed over sequences. The second argument is read as in `fit`."""
        model, data = self._model_and_data(X, choose_lengths(X, y, lengths), groups)
        return model.log_likelihood(data)

    def score_samples(
        self, X: ArrayLike, lengths: ArrayLike | None = None, *, groups: ArrayLike | None = None
    ) -> tuple[float, Array]:
        """The results of `score` and of `predict_proba`."""
        model, data = self._model_and_data(X, lengths, groups)
        return model.log_likelihood(data), model.smooth(data)

    def predict_proba(
        self, X: ArrayLike, lengths: ArrayLike | None = None, *, groups: ArrayLike | None = None
    ) -> Array:
        """(n_samples, n_components): each state's probability in each row, given the whole sequence."""
        model, data = self._model_and_data(X, lengths, groups)
        return model.smooth(data)

    def decode(
        self,
        X: ArrayLike,
        lengths: ArrayLike | None = None,
        algorithm: str | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> tuple[float, Array]:
        """Find the states.

        Args:
            X: (n_samples, n_features).
            lengths: The rows in each sequence.
            algorithm: "viterbi" for the most probable path, or "map" for the most probable state in each row.
                By default, the estimator's.
            groups: (n_samples,): each row's sequence, in place of `lengths`.

        Returns:
            log P(path, X), or with "map" the expected number of right rows; and the states (n_samples,).
        """
        algorithm = require_choice("algorithm", algorithm or self.algorithm, "viterbi", "map")
        model, data = self._model_and_data(X, lengths, groups)
        if algorithm == "map":
            probabilities = model.smooth(data)
            return float(probabilities.max(axis=1).sum()), probabilities.argmax(axis=1)
        path = model.decode(data)
        return path.log_probability, path.states

    def predict(
        self, X: ArrayLike, lengths: ArrayLike | None = None, *, groups: ArrayLike | None = None
    ) -> Array:
        """(n_samples,): the state of each row, by `algorithm`."""
        return self.decode(X, lengths, groups=groups)[1]

    def aic(
        self, X: ArrayLike, lengths: ArrayLike | None = None, *, groups: ArrayLike | None = None
    ) -> float:
        """Akaike's information criterion. As in hmmlearn, fixed parameters and zeros are counted."""
        model, data = self._model_and_data(X, lengths, groups)
        return 2 * self._count_parameters(model) - 2 * model.log_likelihood(data)

    def bic(
        self, X: ArrayLike, lengths: ArrayLike | None = None, *, groups: ArrayLike | None = None
    ) -> float:
        """The Bayesian information criterion, with the parameters counted as for `aic`."""
        model, data = self._model_and_data(X, lengths, groups)
        n_rows = max(count_observed(model, data), 1)
        return self._count_parameters(model) * math.log(n_rows) - 2 * model.log_likelihood(data)

    def sample(
        self, n_samples: int = 1, random_state: RandomState = None, currstate: int | None = None
    ) -> tuple[Array, Array]:
        """Draw one sequence.

        Args:
            n_samples: Its length.
            random_state: By default, the estimator's.
            currstate: Its first state. By default, that is drawn too.

        Returns:
            The rows (n_samples, n_features), and their states (n_samples,).
        """
        model = self.model_
        if currstate is not None:
            if currstate not in range(model.n_states):
                raise ModelError(f"currstate is {currstate!r}, but the states are 0 to {model.n_states - 1}")
            model = model.replace(start=(np.arange(model.n_states) == currstate).astype(float))
        seed = seed_of(self.random_state if random_state is None else random_state)
        rows, states = model.sample(n_samples, seed)
        return rows.reshape(len(states), -1), states.astype(int)

    def get_stationary_distribution(self) -> Array:
        """The share of rows that each state holds in the long run. Only `transmat_` need be set."""
        if not (values := self._values("t")):
            raise NotFittedError(f"this {type(self).__name__} has no transmat_: fit it, or assign one")
        return HMM(values["t"], Emission()).stationary_distribution()


def count_observed(model: HMM, data: Sequences) -> int:
    """The rows that are not wholly missing."""
    return int(np.count_nonzero(model.emission.scored_rows(data.numbers())))


def seed_of(random_state: RandomState) -> Seed:
    """A native seed. As in scikit-learn, None draws from NumPy's global generator."""
    if isinstance(random_state, int | np.integer | np.random.Generator):
        return random_state
    return int(check_random_state(random_state).randint(2**31))

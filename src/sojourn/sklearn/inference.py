"""Scoring, decoding and sampling."""

import math
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from sojourn.common.arrays import Array
from sojourn.common.checks import require_choice
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import Emission
from sojourn.errors import ModelError
from sojourn.model import HMM
from sojourn.sklearn.attributes import Attributes
from sojourn.sklearn.data import choose_lengths


class Inference(Attributes):
    __metadata_request__predict: ClassVar = {"lengths": True, "groups": True}
    __metadata_request__predict_proba = __metadata_request__predict
    # `Pipeline.score` always routes sample_weight. None lets that pass, and makes real weights an error.
    __metadata_request__score: ClassVar = __metadata_request__predict | {"sample_weight": None}

    algorithm: str
    random_state: Any

    def _count_parameters(self, model: HMM) -> int:
        """As in hmmlearn, fixed parameters and zeros count too."""
        return sum(item.constraint.count(np.ones_like(item.value)) for item in model.walk())

    def _problem(self, X: Any, lengths: Any, groups: Any) -> tuple[HMM, Sequences]:
        return self.model_, self._data(X, lengths, groups)

    def _compute_log_likelihood(self, X: Any) -> Array:
        """(n_samples, n_components): each row's log-density in each state, and 0 for a missing row.

        It is private in hmmlearn too, but programs call it to write their own forward pass.
        """
        model, data = self._problem(X, None, None)
        rows = model.prepare(data)
        rows.check(model.emission)
        return model.problem(rows).log_densities(slice(None))

    def score(self, X: Any, y: Any = None, *, lengths: Any = None, groups: Any = None) -> float:
        """log P(X), summed over sequences. The second argument is read as in `fit`."""
        model, data = self._problem(X, choose_lengths(X, y, lengths), groups)
        return model.log_likelihood(data)

    def score_samples(self, X: Any, lengths: Any = None, *, groups: Any = None) -> tuple[float, Array]:
        """`score` and `predict_proba`."""
        model, data = self._problem(X, lengths, groups)
        return model.log_likelihood(data), model.smooth(data)

    def predict_proba(self, X: Any, lengths: Any = None, *, groups: Any = None) -> Array:
        """Each state's probability in each row, given the whole sequence."""
        model, data = self._problem(X, lengths, groups)
        return model.smooth(data)

    def decode(
        self, X: Any, lengths: Any = None, algorithm: str | None = None, *, groups: Any = None
    ) -> tuple[float, Array]:
        """log P(path, X) and the best path; with "map", the expected number of right rows, and states."""
        algorithm = require_choice("algorithm", algorithm or self.algorithm, "viterbi", "map")
        model, data = self._problem(X, lengths, groups)
        if algorithm == "map":
            probabilities = model.smooth(data)
            return float(probabilities.max(axis=1).sum()), probabilities.argmax(axis=1)
        path = model.decode(data)
        return path.log_probability, path.states

    def predict(self, X: Any, lengths: Any = None, *, groups: Any = None) -> Array:
        """The state of each row, by `algorithm`."""
        return self.decode(X, lengths, groups=groups)[1]

    def aic(self, X: Any, lengths: Any = None, *, groups: Any = None) -> float:
        model, data = self._problem(X, lengths, groups)
        return 2 * self._count_parameters(model) - 2 * model.log_likelihood(data)

    def bic(self, X: Any, lengths: Any = None, *, groups: Any = None) -> float:
        model, data = self._problem(X, lengths, groups)
        return self._count_parameters(model) * math.log(
            max(count_observed(model, data), 1)
        ) - 2 * model.log_likelihood(data)

    def sample(
        self, n_samples: int = 1, random_state: Any = None, currstate: int | None = None
    ) -> tuple[Array, Array]:
        """One sequence, as rows by columns, and its states, which begin with `currstate` if it is given."""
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
    return int(np.count_nonzero(model.emission.scored(data.numbers())))


def seed_of(random_state: Any) -> Any:
    """A native seed. As in scikit-learn, None draws from NumPy's global generator."""
    if isinstance(random_state, int | np.integer | np.random.Generator):
        return random_state
    return int(check_random_state(random_state).randint(2**31))

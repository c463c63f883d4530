"""From the attributes that hmmlearn's models have to a native model, and back."""

from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from sojourn.common import limits
from sojourn.common.arrays import Array
from sojourn.common.checks import require_count
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import Emission
from sojourn.errors import ModelError
from sojourn.model import HMM
from sojourn.parameters.constraints import Simplex
from sojourn.parameters.parameter import as_floats
from sojourn.sklearn.data import read_rows
from sojourn.transitions import Dense

Values = dict[str, Array]
"""Parameters by their letter, in hmmlearn's shapes. Those still to be guessed are left out."""

# Each estimator's last native model and what it was made from. It is kept off the estimator,
# as scikit-learn requires that scoring change no attribute.
_MODELS: WeakKeyDictionary[Any, tuple[list[Any], HMM]] = WeakKeyDictionary()


class Letter(NamedTuple):
    """What a letter of `params` stands for. Probabilities name the argument with their Dirichlet prior."""

    attribute: str
    native: str
    is_simplex: bool = False
    dirichlet: str | None = None

    @property
    def title(self) -> str:
        return self.attribute.lstrip("_")


CHAIN = {
    "s": Letter("startprob_", "start", True, "startprob_prior"),
    "t": Letter("transmat_", "matrix", True, "transmat_prior"),
}


class Attributes(BaseEstimator):  # type: ignore[misc]
    """An estimator's parameters as attributes. Each family defines `_letters` and the first three methods."""

    _letters: ClassVar[dict[str, Letter]]
    n_components: int

    def _shapes(self, width: int) -> dict[str, tuple[int, ...]]:
        """The shape of each of the emission's attributes."""
        raise NotImplementedError

    def _emission(self, values: Values, width: int) -> Emission:
        raise NotImplementedError

    def _emission_values(self, emission: Any) -> Values:
        raise NotImplementedError

    def _width(self, values: Values, data: Sequences | None) -> int:
        """The number of columns or symbols."""
        if data is not None:
            return data.n_columns
        return int(np.atleast_1d(next(values[code] for code in "mel" if code in values)).shape[-1])

    def _settings(self) -> tuple[Any, ...]:
        """Whatever shapes the native model besides the attributes."""
        return ()

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()` unchecked, as scikit-learn requires."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _values(self, letters: Iterable[str]) -> Values:
        """Those of these parameters that are set."""
        given = {code: getattr(self, self._letters[code].attribute, None) for code in letters}
        return {
            code: as_floats(self._letters[code].attribute, value)
            for code, value in given.items()
            if value is not None
        }

    def _all_shapes(self, width: int) -> dict[str, tuple[int, ...]]:
        size = require_count("n_components", self.n_components, 1)
        limits.require(size, limits.DENSE_STATES, "states (n_components)")
        return {"s": (size,), "t": (size, size), **self._shapes(width)}

    def _checked(self, code: str, value: Array, shape: tuple[int, ...]) -> Array:
        letter = self._letters[code]
        if value.shape != shape and (1, *value.shape) != shape:
            raise ModelError(f"{letter.title} has shape {value.shape}, but must have {shape}")
        value = value.reshape(shape)
        return Simplex().check(letter.title, value) if letter.is_simplex else value

    def _build(self, values: Values, width: int) -> HMM:
        shapes = self._all_shapes(width)
        values = {code: self._checked(code, value, shapes[code]) for code, value in values.items()}
        names = getattr(self, "feature_names_in_", None)
        return HMM(
            Dense(values.get("t")),
            self._emission(values, width),
            values.get("s"),
            range(self.n_components),
            columns=None if names is None else list(names),
        )

    def _values_of(self, model: HMM) -> Values:
        return {
            "s": model.start,
            "t": np.asarray(model.transitions.matrix),
            **self._emission_values(model.emission),
        }

    @property
    def model_(self) -> HMM:
        """The native model with the present attributes."""
        # Arrays may have been changed in place, so their contents decide whether the last model still holds.
        given = vars(self)
        source = [self.n_components, self._settings(), tuple(given.get("feature_names_in_", ()))]
        for letter in self._letters.values():
            value: Any = getattr(self, letter.attribute, None)
            if not (type(value) is np.ndarray and value.dtype == float):
                value = as_floats(letter.attribute, value)
            source += value.shape, value.tobytes()
        known = _MODELS.get(self)
        if known is None or known[0] != source:
            values = self._values(self._letters)
            if missing := [letter.title for code, letter in self._letters.items() if code not in values]:
                raise NotFittedError(
                    f"this {type(self).__name__} has no {', '.join(missing)}: fit it, or assign them"
                )
            known = _MODELS[self] = source, self._build(values, self._width(values, None))
        return known[1]

    @property
    def n_features(self) -> Any:
        """The number of columns. It follows from the parameters, so it need not be assigned."""
        if values := self._values(self._letters.keys() & set("mel")):
            return self._width(values, None)
        if "n_features" in vars(self):
            return vars(self)["n_features"]
        raise AttributeError(f"this {type(self).__name__} has no n_features yet")

    @n_features.setter
    def n_features(self, count: Any) -> None:
        self.__dict__["n_features"] = count

    def __sklearn_is_fitted__(self) -> bool:
        return all(getattr(self, letter.attribute, None) is not None for letter in self._letters.values())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _data(self, X: Any, lengths: Any, groups: Any, reset: bool = False) -> Sequences:
        return read_rows(self, X, lengths, groups, reset)

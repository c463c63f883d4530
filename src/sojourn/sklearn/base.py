"""What the five classes share: attributes become a native model, and its results become attributes."""

import logging
import math
from collections.abc import Iterable
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from sojourn.arrays import Array
from sojourn.constraints import Simplex
from sojourn.emissions.base import Emission, read_count
from sojourn.errors import ModelError
from sojourn.learn.fit import fit
from sojourn.learn.result import Fit
from sojourn.model import HMM
from sojourn.parameters import Prior, as_floats
from sojourn.sequences import Sequences
from sojourn.sklearn.conventions import with_discounts
from sojourn.sklearn.data import choose_lengths, read_rows
from sojourn.sklearn.monitor import ConvergenceMonitor
from sojourn.sklearn.priors import read_prior
from sojourn.transitions import Dense

Values = dict[str, Array]
"""Parameters by their letter, in hmmlearn's shapes. Those still to be guessed are left out."""

ITERATIONS = 1000
_STRIDE = 10  # EM steps between looks at the monitor

# Each estimator's last native model and what it was made from. Kept apart, so that scoring changes nothing.
_MODELS: WeakKeyDictionary[Any, tuple[list[Any], HMM]] = WeakKeyDictionary()


class Letter(NamedTuple):
    """What a letter of `params` stands for. Probabilities name the argument with their Dirichlet prior."""

    attribute: str
    native: str
    is_simplex: bool = False
    dirichlet: str | None = None


CHAIN = {
    "s": Letter("startprob_", "start", True, "startprob_prior"),
    "t": Letter("transmat_", "matrix", True, "transmat_prior"),
}


class HMMEstimator(BaseEstimator):  # type: ignore[misc]
    """`X` is rows by columns, cut into sequences by `lengths` or by `groups`, which names each row's sequence.

    It may also be a list of such tables, one for each sequence. NaN is missing.
    """

    _letters: ClassVar[dict[str, Letter]]
    __metadata_request__fit = __metadata_request__score = {"lengths": True, "groups": True}  # noqa: RUF012
    __metadata_request__predict = __metadata_request__predict_proba = __metadata_request__fit

    n_components: int
    algorithm: str
    random_state: Any
    n_iter: int
    tol: float | None
    verbose: bool
    params: str
    init_params: str
    implementation: str

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()` unchecked, as scikit-learn requires."""
        vars(self).update({name: value for name, value in arguments.items() if name != "self"})

    # What each family defines.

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

    def _emission_priors(self, width: int) -> dict[str, Prior]:
        return {}

    def _for_fitting(self, emission: Any, is_search: bool) -> Emission:
        return emission  # type: ignore[no-any-return]

    def _settings(self) -> tuple[Any, ...]:
        """Whatever shapes the native model besides the attributes."""
        return ()

    @property
    def _adjusts_steps(self) -> bool:
        """Whether `_adjusted` has something to do after every EM step."""
        return False

    def _adjusted(self, model: HMM, data: Sequences) -> HMM:
        return model

    def _count_parameters(self, model: HMM) -> int:
        """As in hmmlearn, fixed parameters and zeros count too."""
        return sum(item.constraint.count(np.ones_like(item.value)) for item in model.walk())

    # From attributes to a model.

    def _values(self, letters: Iterable[str]) -> Values:
        """Those of these parameters that are set."""
        given = {code: getattr(self, self._letters[code].attribute, None) for code in letters}
        return {
            code: as_floats(self._letters[code].attribute, value)
            for code, value in given.items()
            if value is not None
        }

    def _all_shapes(self, width: int) -> dict[str, tuple[int, ...]]:
        size = read_count("n_components", self.n_components, 1)
        return {"s": (size,), "t": (size, size), **self._shapes(width)}

    def _checked(self, code: str, value: Array, shape: tuple[int, ...]) -> Array:
        letter = self._letters[code]
        if value.shape != shape and (1, *value.shape) != shape:
            raise ModelError(f"{letter.attribute} has shape {value.shape}, but must have {shape}")
        return (
            Simplex().check(letter.attribute, value.reshape(shape))
            if letter.is_simplex
            else value.reshape(shape)
        )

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

    @property
    def model_(self) -> HMM:
        """The native model with the present attributes."""
        values = self._values(self._letters)
        if missing := [
            letter.attribute.lstrip("_") for code, letter in self._letters.items() if code not in values
        ]:
            raise NotFittedError(
                f"this {type(self).__name__} has no {', '.join(missing)}: fit it, or assign them"
            )
        # Arrays may have been changed in place, so their contents decide whether the last model still holds.
        source = [self.n_components, self._settings(), *((v.shape, v.tobytes()) for v in values.values())]
        known = _MODELS.get(self)
        if known is None or known[0] != source:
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
        vars(self)["n_features"] = count

    @property
    def monitor_(self) -> Any:
        """The record of the last fit. One that is assigned decides when later fits stop."""
        own = vars(self)
        return own.get("_given_monitor") or own.get("_monitor") or self._new_monitor()

    @monitor_.setter
    def monitor_(self, monitor: Any) -> None:
        self._given_monitor = monitor

    def _new_monitor(self) -> ConvergenceMonitor:
        return ConvergenceMonitor(self.tol, self.n_iter, self.verbose)

    def __sklearn_is_fitted__(self) -> bool:
        return all(getattr(self, letter.attribute, None) is not None for letter in self._letters.values())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    # Inference.

    def _problem(self, X: Any, lengths: Any, groups: Any) -> tuple[HMM, Sequences]:
        return self.model_, self._data(X, lengths, groups)

    def _data(self, X: Any, lengths: Any, groups: Any, reset: bool = False) -> Sequences:
        return read_rows(self, X, lengths, groups, reset)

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
        return model.smooth(data)  # type: ignore[no-any-return]

    def decode(
        self, X: Any, lengths: Any = None, algorithm: str | None = None, *, groups: Any = None
    ) -> tuple[float, Array]:
        """log P(path, X) and the Viterbi path; with "map", the expected number of right rows and their states."""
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

    # Learning.

    def fit(self, X: Any, y: Any = None, *, lengths: Any = None, groups: Any = None) -> Self:
        """Learn the parameters in `params`, after guessing those in `init_params` and any that are not set.

        The second argument is hmmlearn's `lengths`, unless it has an entry for each item of X: then it is
        scikit-learn's target, and is ignored.
        """
        self._check_options()
        data = self._data(X, choose_lengths(X, y, lengths), groups, reset=True)
        values = self._starting_values()
        width = self._width(values, data)
        priors, discounts = self._priors(width)
        given = vars(self).get("_given_monitor")
        monitor = given or self._new_monitor()
        monitor.history.clear()
        monitor.iter, monitor.verdict = 0, None

        steps_follow = len(values) == len(self._letters) or bool(given or discounts or self._adjusts_steps)
        if len(values) < len(self._letters):
            found = self._search(data, values, width, priors)
            values = self._values_of(found.model)
            if not steps_follow:
                for log_likelihood in found.history[1:].tolist():
                    monitor.report(log_likelihood)
                monitor.verdict = found.converged
        if steps_follow:
            model = self._template(values, width, is_search=False)
            model = with_discounts(model, discounts) if discounts else model
            values = self._values_of(self._step(data, model, priors, monitor))

        vars(self).update({self._letters[code].attribute: np.array(value) for code, value in values.items()})
        self._monitor, self.n_iter_ = monitor, monitor.iter
        _MODELS.pop(self, None)
        return self

    def _check_options(self) -> None:
        require_choice("algorithm", self.algorithm, "viterbi", "map")
        require_choice("implementation", self.implementation, "log", "scaling")
        read_count("n_iter", self.n_iter, 0)
        if self.tol is not None and (not isinstance(self.tol, Real) or math.isnan(self.tol)):
            raise ModelError(f"tol is {self.tol!r}, but must be a number or None")
        if strangers := set(self.params) - self._letters.keys():
            raise ModelError(f"params has {min(strangers)!r}, but the letters are {''.join(self._letters)!r}")

    def _starting_values(self) -> Values:
        for code in self._values(code for code in self._letters if code in self.init_params):
            name = self._letters[code].attribute.lstrip("_")
            logging.getLogger("sojourn.sklearn").warning(
                "%s will be overwritten, because init_params has %r; leave it out to start from there",
                name,
                code,
            )
        return self._values(code for code in self._letters if code not in self.init_params)

    def _priors(self, width: int) -> tuple[dict[str, Prior], dict[str, Array]]:
        """The native priors, and what Dirichlet priors below 1 take from the counts."""
        shapes = self._all_shapes(width)
        priors, discounts = self._emission_priors(width), {}
        for code, letter in self._letters.items():
            if letter.dirichlet and code in self.params:
                counts = read_prior(self, letter.dirichlet, shapes[code]) - 1
                if (counts > 0).any():
                    priors[letter.native] = Prior(np.maximum(counts, 0))
                if (counts < 0).any():
                    discounts[letter.native] = np.maximum(-counts, 0)
        return priors, discounts

    @property
    def _fixed(self) -> list[str]:
        return [letter.native for code, letter in self._letters.items() if code not in self.params]

    def _template(self, values: Values, width: int, is_search: bool) -> HMM:
        model = self._build(values, width)
        return model.replace(emission=self._for_fitting(model.emission, is_search))

    def _values_of(self, model: HMM) -> Values:
        return {"s": model.start, "t": model.transitions.matrix, **self._emission_values(model.emission)}

    def _search(self, data: Sequences, values: Values, width: int, priors: dict[str, Prior]) -> Fit:
        """The native fit, from many starts."""
        seed = 0 if self.random_state is None else seed_of(self.random_state)
        # What is to be guessed but not learnt needs its value first.
        if held := self._letters.keys() - values.keys() - set(self.params):
            template = self._template(values, width, is_search=True)
            guessed = self._values_of(fit(data, template, max_iter=0, seed=seed, progress=False).model)
            values = values | {code: guessed[code] for code in held}
        return fit(
            data,
            self._template(values, width, is_search=True),
            fixed=self._fixed,
            priors=priors,
            max_iter=self.n_iter,
            tol=None if self.tol is None else max(float(self.tol), 0.0),
            seed=seed,
            progress=bool(self.verbose),
        )

    def _step(self, data: Sequences, model: HMM, priors: dict[str, Prior], monitor: Any) -> HMM:
        """Plain EM steps, until the monitor is content. It hears the log-likelihood from before each step."""

        def advance(steps: int) -> Fit:
            return fit(data, model, fixed=self._fixed, priors=priors, max_iter=steps, tol=0, progress=False)

        is_watched = self._adjusts_steps or monitor.verbose or type(monitor) is not ConvergenceMonitor
        stride = 1 if is_watched else _STRIDE if monitor.tol > 0 else max(self.n_iter, 1)
        for made in range(0, self.n_iter, stride):
            result = advance(min(stride, self.n_iter - made))
            for steps, log_likelihood in enumerate(result.history[:-1].tolist(), 1):
                monitor.report(log_likelihood)
                if monitor.converged:
                    return self._adjusted(
                        (result if steps == result.n_iterations else advance(steps)).model, data
                    )
            model = self._adjusted(result.model, data)
        return model


def require_choice(name: str, given: Any, *choices: str) -> str:
    if given not in choices:
        raise ModelError(f"{name} is {given!r}, but must be one of {', '.join(choices)}")
    return str(given)


def count_observed(model: HMM, data: Sequences) -> int:
    return int(np.count_nonzero(model.emission.scored(data.numbers())))


def seed_of(random_state: Any) -> Any:
    """A native seed. As in scikit-learn, None draws from NumPy's global generator."""
    if isinstance(random_state, int | np.integer | np.random.Generator):
        return random_state
    return int(check_random_state(random_state).randint(2**31))

"""One symbol in each row."""

from collections.abc import Iterable, Mapping
from typing import Self, TypeVar

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, ArrayLike, divide, log
from sojourn.data.column import Symbol, read_symbols
from sojourn.emissions.base import Emission, log_sum
from sojourn.emissions.shared.symbols import SYMBOLS_SHOWN, Sets, Symbols, read_sets
from sojourn.errors import ModelError
from sojourn.kernels.emission.lookup import tally
from sojourn.parameters.component import log_dirichlet
from sojourn.parameters.constraints import Positive, Simplex
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Parameter
from sojourn.parameters.registry import built_in

_UNSEEN_OPTIONS = ("error", "missing")

Family = TypeVar("Family", bound=Emission)


@built_in
class Categorical(Symbols, separable_states=True):
    """One of V symbols in each row.

    Args:
        probabilities: (K, V), with rows that sum to 1.
        symbols: V strings or numbers. By default 0 to V - 1, and in a fit those of the data, sorted.
        smoothing: A pseudo-count that a fit adds to every count.
        unseen: What a symbol that is not in the model is: an "error", or "missing", which says nothing about
            the state.
        sets: Further values that the data may hold, each of which says only that the symbol is one of some,
            as in `{"alive": ["well", "ill"]}`.

    Examples:
        >>> fitted = sj.fit("abaa", sj.Categorical(), states=1).model.emission
        >>> fitted.symbols, fitted.probabilities.round(2)
        (('a', 'b'), array([[0.75, 0.25]]))
    """

    short_name = "categorical"
    takes_priors = ("probabilities",)
    probabilities = Parameter(Simplex(), "state", "symbol")
    smoothing: float

    def __init__(
        self,
        probabilities: ArrayLike | None = None,
        symbols: Iterable[Symbol] | None = None,
        smoothing: float = 0.0,
        unseen: str = "error",
        sets: Sets = None,
    ) -> None:
        if unseen not in _UNSEEN_OPTIONS:
            raise ModelError(f"unseen is {unseen!r}, but must be one of {_UNSEEN_OPTIONS}")
        super().__init__(
            probabilities=probabilities,
            symbols=None if symbols is None else read_symbols("symbols", symbols),
            smoothing=float(Parameter(Positive(or_zero=True)).read("smoothing", smoothing, {})),
            unseen=unseen,
            sets=read_sets(sets),
        )
        size = None if self.probabilities is None else self.probabilities.shape[1]
        if self.symbols and size not in (None, len(self.symbols)):
            raise ModelError(f"there are {len(self.symbols)} symbols but probabilities for {size}")

    @property
    def _n_symbols(self) -> int | None:
        return None if self.probabilities is None else int(self.probabilities.shape[1])

    def statistics(self, block: Array, weights: Array) -> Array:
        counts = tally(block, weights, len(self._lookup))
        if not self.sets:
            return counts
        # A set's count is shared among its members by their probabilities.
        return np.asarray(
            self.probabilities * (divide(counts, self.probabilities @ self._members.T) @ self._members)
        )

    def cell_log_density(self, cells: Array, linked: Mapping[str, Array]) -> Array:
        log_odds = np.concatenate([np.zeros_like(linked["probabilities"][:1]), linked["probabilities"]])
        allowed = log(self._members[cells[0].astype(np.intp)].T)[:, None, None]
        return np.asarray(log_sum(log_odds + allowed, axis=0) - log_sum(log_odds, axis=0))

    def gradient(self, statistics: Array) -> dict[str, Array]:
        return {"probabilities": divide(statistics, self.probabilities)}

    @property
    def _smoothing_counts(self) -> Array:
        return np.asarray(self.smoothing * (self.probabilities > 0))

    def _reestimate(self, statistics: Array, settings: FitSettings) -> Self:
        counts = statistics + self._smoothing_counts if self.smoothing else statistics
        return self.replace(probabilities=settings.estimate_rows(self, "probabilities", counts))

    def log_prior(self, settings: FitSettings) -> float:
        own = log_dirichlet(self._smoothing_counts, self.probabilities) if self.smoothing else 0.0
        return own + super().log_prior(settings)

    def prior_gradient(self, settings: FitSettings) -> dict[str, Array]:
        counts = self._smoothing_counts + settings.pseudo_counts(self, "probabilities")
        return {"probabilities": divide(counts, self.probabilities)}

    def guess(self, block: Array, n_states: int, rng: np.random.Generator) -> Self:
        if self.probabilities is not None:
            return self
        limits.require(n_states * len(self._alphabet), limits.PARAMETERS, "emission probabilities")
        counts = tally(block, np.ones((len(block), 1)), len(self._alphabet))[0]
        return self.replace(probabilities=scatter_around(counts, n_states, rng))

    def initialise(
        self, block: Array, weights: Array, rng: np.random.Generator, settings: FitSettings
    ) -> Self:
        return initialise_without_zeros(self, block, weights, rng, settings)

    def sort_key(self) -> Array:
        return np.asarray(self.probabilities @ np.arange(self.probabilities.shape[1]))

    def describe(self, columns: tuple[str, ...] | None) -> dict[str, Array]:
        commonest = np.sort(np.argsort(-self.probabilities.sum(axis=0), kind="stable")[:SYMBOLS_SHOWN])
        return {f"P({self._alphabet[code]})": self.probabilities[:, code] for code in commonest}


def scatter_around(counts: Array, n_states: int, rng: np.random.Generator) -> Array:
    """Random rows of positive probabilities, in rough proportion to `counts`."""
    rows = (counts + 0.5) * (rng.exponential(size=(n_states, len(counts))) + 0.01)
    return np.asarray(rows / rows.sum(axis=1, keepdims=True))


def initialise_without_zeros(
    emission: Family, block: Array, weights: Array, rng: np.random.Generator, settings: FitSettings
) -> Family:
    """`initialise`, with pseudo-counts: the block may be a sample, and EM never raises a zero."""
    guessed = emission.guess(block, weights.shape[1], rng)
    return guessed.m_step(guessed.statistics(block, weights) + vars(guessed)["probabilities"], settings)

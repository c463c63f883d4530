"""Symbols that have an order, such as grades."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any, Self

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, log
from sojourn.covariates.links import LOGIT, log_sigmoid
from sojourn.data.column import Symbol, read_symbols
from sojourn.data.schema import SchemaColumn
from sojourn.emissions.base import Limits
from sojourn.emissions.shared.link_scale import NO_DESIGNS, LinkScale, Sums
from sojourn.emissions.shared.symbols import SYMBOLS_SHOWN, Symbols
from sojourn.errors import DataError, ModelError
from sojourn.kernels.emission.lookup import tally
from sojourn.parameters.constraints import Positive, Real
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Parameter, derived
from sojourn.parameters.registry import built_in

_MOST_SYMBOLS = 101  # as on a scale from 0 to 100
_LEAST_GAP = 1e-12


@built_in
class Ordinal(Symbols, separable_states=False):
    """One of V ordered symbols, by proportional odds. A state has one parameter, not V - 1.

    In state k, the log-odds of a symbol past position v are `location[k] - thresholds[v]`. All states
    share the V - 1 `thresholds`, of which the first is 0.

    Args:
        location: (K,).
        gaps: (V - 2,): from each threshold to the next.
        symbols: From the lowest to the highest. By default, numbers in order, or a frame's categories.

    Examples:
        >>> grades = sj.Ordinal([0, 2], gaps=[2], symbols=["low", "mid", "high"])
        >>> grades.probabilities.round(2).tolist()
        [[0.5, 0.38, 0.12], [0.12, 0.38, 0.5]]
    """

    short_name = "ordinal"
    n_initial_updates = 4
    slope_ratio = "odds ratio"
    location = Parameter(Real(), "state")
    gaps = Parameter(Positive(), "gap")

    def __init__(
        self,
        location: ArrayLike | None = None,
        gaps: ArrayLike | None = None,
        symbols: Iterable[Symbol] | None = None,
    ) -> None:
        self._assign(symbols=None if symbols is None else read_symbols("symbols", symbols))
        if self.symbols is not None and len(self.symbols) - 2 != (
            np.size(gaps) if gaps is not None else max(len(self.symbols) - 2, 0)
        ):
            raise ModelError(
                f"{len(self.symbols)} symbols need {len(self.symbols) - 2} gaps; the least is two symbols"
            )
        super().__init__(
            location=location, gaps=None if gaps is None or not np.size(gaps) else gaps, symbols=self.symbols
        )

    def declared(self) -> Mapping[str, Parameter]:
        return {"location": Ordinal.location} if self.symbols and len(self.symbols) == 2 else self._declared

    @property
    def _n_symbols(self) -> int | None:
        return None if self.gaps is None else len(self.gaps) + 2

    def _ordered(self, found: list[Any], column: SchemaColumn) -> list[Any]:
        if not 2 <= len(found) <= _MOST_SYMBOLS:
            raise DataError(
                f"{column.title} has {len(found):,} distinct values, but Ordinal needs 2 to {_MOST_SYMBOLS}"
            )
        if column.categories is not None and (column.categories != found or not isinstance(found[-1], str)):
            return sorted(found, key=list(column.categories).index)
        if isinstance(found[-1], str):  # categories in alphabetical order were most likely never ordered
            raise column.fault_of(
                found[-1], "but text has no order: list the symbols, or write them as numbers"
            )
        return found

    @property
    def thresholds(self) -> Array:
        """(V - 1,)."""
        return np.append(0.0, () if self.gaps is None else self.gaps.cumsum())

    @derived
    def probabilities(self) -> Array:
        """(K, V)."""
        return np.asarray(np.exp(self._scale.log_density(self._every_symbol, NO_DESIGNS)).T)

    @property
    def _every_symbol(self) -> Array:
        return np.arange(len(self._alphabet), dtype=float)[:, None]

    @derived
    def _scale(self) -> LinkScale:
        return LinkScale(self, {})

    def cell_log_density(self, cells: Array, linked: Mapping[str, Array]) -> Array:
        """A difference of two sigmoids is their product with 1 - exp(-gap), in which no digits cancel."""
        codes, location = cells[0].astype(np.intp), linked["location"]
        gaps = np.exp(np.moveaxis(linked["gaps"][..., 0], 0, -1)) if "gaps" in linked else np.zeros((1, 1, 0))
        ends = ((0, 0), (0, 0), (1, 1))
        cuts = np.pad(
            np.pad(gaps, (*ends[:2], (1, 0))).cumsum(axis=-1), ends, constant_values=(-np.inf, np.inf)
        )
        widths = np.pad(log(-np.expm1(-gaps)), ends)
        above, below = location - cuts[..., codes], cuts[..., codes + 1] - location
        return np.asarray(log_sigmoid(above) + log_sigmoid(below) + widths[..., codes])

    def cell_units(self, linked: Mapping[str, Array]) -> dict[str, Array | float]:
        return {"location": 1.0}

    def cell_limits(self, settings: FitSettings) -> Limits:
        return {"gaps": (_LEAST_GAP, np.inf)}

    def statistics(self, block: Array, weights: Array) -> Sums:
        return self._scale.statistics(
            self._every_symbol, NO_DESIGNS, tally(block, weights, len(self._alphabet)).T
        )

    def gradient(self, statistics: Sums) -> dict[str, Array]:
        return self._scale.gradient(statistics)

    def _reestimate(self, statistics: Sums, settings: FitSettings) -> Self:
        return self.replace(**self._scale.stepped(statistics, settings))

    def guess(self, block: Array, n_states: int, rng: np.random.Generator) -> Self:
        counts = tally(block, np.ones((len(block), 1)), len(self._alphabet))[0] + 0.5
        cuts = LOGIT.forward(counts.cumsum()[:-1] / counts.sum())
        guessed = self.filled(location=rng.normal(-cuts[0], 1, n_states))
        return guessed.filled(gaps=np.diff(cuts)) if len(cuts) > 1 else guessed

    def clustering_features(self, block: Array, rng: np.random.Generator) -> Array:
        return block

    def describe(self, columns: tuple[str, ...] | None) -> dict[str, Array]:
        cuts = zip(pairwise(self._alphabet), self.thresholds, strict=True)
        lines = {f"threshold {low}|{high}": np.array([cut]) for (low, high), cut in list(cuts)[1:]}
        shown = zip(self._alphabet[:SYMBOLS_SHOWN], self.probabilities.T, strict=False)
        return {"location": self.location} | lines | {f"P({symbol})": line for symbol, line in shown}

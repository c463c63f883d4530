"""The protocol that every emission family follows."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from sojourn.common.arrays import Array, log
from sojourn.covariates.linear import Linear
from sojourn.data.column import Symbol
from sojourn.data.schema import Schema
from sojourn.data.sequences import Sequences
from sojourn.emissions.schema import ColumnSchema
from sojourn.errors import DataError, ModelError
from sojourn.kernels.emission.mahalanobis import Squares
from sojourn.parameters.component import Component
from sojourn.parameters.estimation import FitSettings, lent_settings
from sojourn.parameters.parameter import derived

Statistics: TypeAlias = Any
"""Arrays, alone or in nested tuples, whose size does not depend on the rows and which add across blocks."""

Limits: TypeAlias = dict[str, tuple[Array | float, Array | float]]
"""By path, the least and the most that a fit lets a parameter be, in each column or in all."""

RELATIONS = np.less, np.equal, np.greater  # in the order of `log_tails`
FLOOR_MARGIN = 1.001  # a variance within this factor of its floor is at it
_EM_NEEDS_IT = "EM needs one; without it, use fit with method='direct'"


class Emission(Component):
    """What each of K states emits. A family is a subclass that defines the first five methods.

    A block is an (n, D) float64 array with NaN for missing cells. Its rows come in no particular order, and
    blocks run on several threads at once.

    Args:
        **arguments: The family's parameters and settings. Each becomes an attribute, and is saved.

    Examples:
        >>> class Laplace(sj.Emission):
        ...     centre = sj.Parameter(sj.Real(), "state")
        ...
        ...     def log_density(self, block):
        ...         return np.where(np.isnan(block), 0.0, -np.abs(block - self.centre) - np.log(2))
        >>> sj.HMM([[0.9, 0.1], [0.1, 0.9]], Laplace(centre=[0, 9])).decode([1, 8, 9]).states.tolist()
        [0, 1, 1]
    """

    def __new__(cls, /, *values: Any, **named: Any) -> Any:
        """Given a `Linear` in place of a parameter, a family becomes one that follows covariates."""
        if any(isinstance(value, Linear) for value in (*values, *named.values())):
            from sojourn.emissions.linked import following

            return following(cls, values, named)
        return super().__new__(cls)

    # What an author writes.

    def log_density(self, block: Array) -> Array:
        """(n, K) log-densities, with missing cells integrated out, and -inf for a value that cannot occur."""
        raise self._lacks("log_density", "scoring rows needs one")

    def statistics(self, block: Array, weights: Array) -> Statistics:
        """The sums that `update` needs from a block whose row t is in state k with `weights[t, k]`."""
        raise self._lacks("statistics", _EM_NEEDS_IT)

    def update(self, statistics: Statistics) -> Self:
        """A new emission that fits the statistics better, or best."""
        return self._reestimate(statistics, lent_settings(self))

    def sample(self, states: Array, block: Array, rng: np.random.Generator) -> Array:
        """A draw (n,) or (n, D) for each state. `block` has its draws missing.

        If its lags are missing too, the rows are one sequence; if they are given, each row stands alone.
        """
        raise self._lacks("sample", "drawing rows needs one")

    def guess(self, block: Array, n_states: int, rng: np.random.Generator) -> Self:
        """A new emission with the unset parameters filled, roughly. Every fit begins with this call."""
        raise self._lacks("guess", "fitting needs one")

    # Optional for an author. So is `mean`, (K,) or (K, D), which gives forecasts exact means. And so is
    # `gradient(statistics)`, which spares standard errors and direct maximisation their differences: by path,
    # each parameter's derivative of `sum(weights * log_density(block))`, in the parameter's shape.

    is_discrete = False
    """Whether `log_density` gives probabilities of whole numbers."""

    @property
    def n_columns(self) -> int | None:
        """How many columns of data it reads, or None if no parameter says so yet."""
        for name, parameter in self.declared().items():
            axes = [axis.rstrip("?") for axis in parameter.axes]
            if "column" in axes and (value := getattr(self, name)) is not None:
                return int((*value.shape, 1)[axes.index("column")])
        return None

    def cdf(self, values: Array, column: int) -> Array:
        """(n, K): the probability that a column is at most each of n finite values. Residuals need it."""
        raise NotImplementedError(f"{type(self).__name__} has no cdf method")

    def log_tails(self, values: Array, block: Array, column: int) -> Array:
        """(3, n, K): the log-probability that a modelled column is below, at and above n finite values.

        The rows' regressors are in `block`; where one is missing, the result is NaN. If they are themselves
        modelled, their log-density is added. Define this in place of `cdf` to keep the digits of far tails.
        """
        up_to = self.cdf(np.floor(values) if self.is_discrete else values, column)
        below = self.cdf(np.ceil(values) - 1, column) if self.is_discrete else up_to
        return log(np.maximum([below, up_to - below, 1 - up_to], 0.0))

    def check(self, block: Array, titles: list[str]) -> None:
        """Raise a DataError at the first value that no model of this family allows.

        It runs on the rows that a guess is made from, and on all once the likelihood proves not to be finite.
        """
        refuse_cells(block, np.isinf(block), titles, "which is not finite; use NaN for a missing value")

    def sort_key(self) -> Array:
        """(K,): states that the library initialised come back in ascending order of this."""
        first = next(item for item in self.walk() if item.axes[:1] == ("state",))
        return first.value.reshape(len(first.value), -1)[:, 0]

    # For an author to call, as is `replace`.

    def filled(self, **values: Array) -> Self:
        """A copy in which those of these parameters that are unset have these values."""
        return self.replace(**{name: value for name, value in values.items() if getattr(self, name) is None})

    # All the rest is the library's, which built-in families override. First, capabilities.

    short_name: ClassVar[str | None] = None  # on the command line
    _has_separable_states: ClassVar[bool] = False
    memory = 0
    """How many earlier states a row's density depends on. Its columns are those of `Chain.with_memory`."""

    @property
    def family_name(self) -> str:
        return type(self).__name__

    def __init_subclass__(cls, separable_states: bool = False) -> None:
        """`separable_states` declares that `reorder`, given only some states, keeps their densities.

        It is not inherited, since a subclass may hold values by state that `reorder` knows nothing of.
        """
        super().__init_subclass__()
        cls._has_separable_states = separable_states

    @property
    def can_select_states(self) -> bool:
        """Whether `reorder` may be given a subset of the states."""
        return self._has_separable_states and all(child.can_select_states for child in self._families())

    @property
    def can_stack(self) -> bool:
        """Whether, after `for_stack`, it may hold the states of several models end to end."""
        return self.can_select_states

    def for_stack(self, n_states: int) -> Self:
        """A copy that knows how many states one model has, if its densities need to."""
        return self

    @property
    def has_m_step(self) -> bool:
        """Whether EM can fit it."""
        return self._overrides("update", "_reestimate") and all(
            child.has_m_step for child in self._families()
        )

    @property
    def has_expectation(self) -> bool:
        """Whether `expectation` can be called."""
        if self._overrides("expectation"):
            return all(child.has_expectation for child in self._families())
        return getattr(self, "mean", None) is not None

    @property
    def can_sample(self) -> bool:
        """Whether `sample` can be called."""
        return self._overrides("sample") and all(child.can_sample for child in self._families())

    def has_cdf(self, column: int) -> bool:
        """Whether `log_tails` can be called for a modelled column."""
        return self._overrides("cdf", "log_tails")

    def _families(self) -> list["Emission"]:
        """The children that are emissions."""
        return [child for child in self.children().values() if isinstance(child, Emission)]

    def _overrides(self, *methods: str) -> bool:
        """Whether the family defines any of these, which is how an author declares a capability."""
        return any(getattr(type(self), name) is not getattr(Emission, name) for name in methods)

    def _lacks(self, method: str, why: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {method} method, but {why}")

    # The library's: from data to blocks, and back.

    slope_ratio = ""  # what the exponential of a slope is called, if the family has a link of its own

    column_schema = ColumnSchema(is_plain=True)  # `derived`, in a family whose settings decide it

    def bind(self, data: Schema) -> Self:
        """A new emission with any settings that the whole of the training data decide, such as symbols."""
        return self

    def with_response(self, names: tuple[str, ...]) -> Self:
        """A copy that knows which columns it models, if it reads others too and has not been told."""
        return self

    def designs(self, block: Array) -> dict[str, Array]:
        """By the path of their coefficients, the (P, n) terms of each formula."""
        return {}

    def prepare(self, data: Sequences) -> Array:
        """The data as the (rows, D) numbers from which blocks are cut. Any numeric type will do.

        Whatever a row needs from its neighbours, such as a lag, is put into the row here.
        """
        require_columns(self, data, self._known_columns)
        return data.numbers()

    @derived
    def _known_columns(self) -> int | None:
        return self.n_columns

    def scored_rows(self, values: Array) -> Array:
        """Which prepared rows add to the likelihood. BIC counts them."""
        if values.dtype.kind != "f":
            return np.ones(len(values), bool)
        observed = ~np.isnan(values[:, 0])  # the first column settles most rows
        if not observed.all():
            observed[~observed] = ~np.isnan(values[~observed]).all(axis=1)
        return np.asarray(observed)

    def format_draws(self, draws: Array) -> Any:
        """Draws as users would write them, undoing `prepare`: an array, or a dict of named columns."""
        return draws[:, 0] if draws.ndim == 2 and draws.shape[1] == 1 else draws

    # The library's: fitting.

    n_initial_updates = 2  # made by `initialise`; the first only finds the centres for the second's moments

    def clustering_features(self, block: Array, rng: np.random.Generator) -> Array:
        """Numbers (n, F) that are close for rows that may share a state, to cluster for an initial model."""
        return block

    def for_split(self) -> "Emission":
        """The family with which to look for two states among the rows of one."""
        return self

    def initialise(
        self, block: Array, weights: Array, rng: np.random.Generator, settings: FitSettings
    ) -> Self:
        """A new emission fitted to rows whose states are roughly known."""
        emission = self.guess(block, weights.shape[1], rng)
        for _ in range(self.n_initial_updates):
            emission = emission.m_step(emission.statistics(block, weights), settings)
        return emission

    def m_step(self, statistics: Statistics, settings: FitSettings) -> Self:
        """`update` under a fit's settings. The library calls this, and no family overrides it."""
        if type(self).update is Emission.update:
            return self._reestimate(statistics, settings)
        with settings.lent_to(self):
            updated = self.update(statistics)
        fixed = {item.path: item.value for item in self.walk() if item.path in settings.fixed}
        return updated.with_values(fixed) if fixed else updated

    def _reestimate(self, statistics: Statistics, settings: FitSettings) -> Self:
        """What a built-in family defines in place of `update`, to heed what is fixed, priors and floors."""
        raise self._lacks("update", _EM_NEEDS_IT)

    def fit_constants(self, block: Array) -> dict[str, Array]:
        """What a fit derives once from its data, by path, such as "floor". No parameter is unset by then."""
        return {}

    def share_at_floor(self, settings: FitSettings) -> Array:
        """(K, D): for each modelled column, the share of a state's rows whose spread is at its floor.

        It is 0 or 1 unless the state has components or heavy tails, and NaN where no floor applies: then one
        column of NaN may stand for all.
        """
        return np.full((self.n_states or 1, 1), np.nan)

    # The library's: parameters that differ from row to row. Without the first two, a slow way serves.

    def cell_log_density(self, cells: Array, linked: Mapping[str, Array]) -> Array:
        """(..., K, n) for n valid cells of one column, `cells[0]`; the family's regressors follow it.

        `linked` has each parameter on the scale of its link, by path. Each broadcasts to (..., K, n), after a
        first axis for its entries if a state has several in a column.
        """
        raise NotImplementedError

    def cell_moments(self, cells: Array, predictors: Array) -> tuple[Array, Array] | None:
        """Those cells' means and variances (K, n), if the family has one parameter and its link is canonical.

        The log-density's slope is then the cell less its mean, and its curvature minus the variance.
        """
        return None

    def are_valid(self, cells: Array) -> Array:
        """(n,): which of those cells are present and can occur."""
        return np.asarray(np.isfinite(cells[0]))

    def cell_units(self, linked: Mapping[str, Array]) -> dict[str, Array | float]:
        """For each parameter that has the data's units, the spread against which a change in it counts."""
        return {}

    def cell_limits(self, settings: FitSettings) -> Limits:
        return {}

    @property
    def has_cell_density(self) -> bool:
        """Whether `cell_log_density` is this family's. A subclass may have a density of its own."""
        both = {"cell_log_density", "log_density"}
        owner = next(base for base in type(self).__mro__ if both & vars(base).keys())
        return owner is not Emission and "cell_log_density" in vars(owner)

    @classmethod
    def linked(cls, arguments: dict[str, Any], links: dict[str, Linear]) -> "Emission":
        """The family with these arguments, and these `links` in place of the rest."""
        from sojourn.emissions.linked import Linked

        return Linked(cls(**arguments), links)

    # The library's: decoding, forecasts and summaries.

    def log_table(self) -> Array | None:
        """(K, V + 2), if `log_density` is no more than a look-up in it, as `kernels.lookup` describes."""
        return None

    def squares(self) -> Squares | None:
        """The coefficients, if `log_density` is only `weighted_squares`, which a recursion computes."""
        return None

    def expectation(self, block: Array) -> Array:
        """(n, K, D): the mean of each modelled column given the block's regressors; by default, `mean`.

        That of an angle is complex: the mean of exp(i angle).
        """
        return in_every_row(self.mean, block)  # type: ignore[attr-defined]

    def describe(self, columns: tuple[str, ...] | None) -> dict[str, Array]:
        """Titled (K,) or (1,) values for a summary."""
        lines = {}
        for item in self.walk():
            by_state = item.axes[:1] == ("state",)
            value = item.value if by_state else item.value[None]
            axes = [axis.rstrip("?") for axis in item.axes[1 if by_state else 0 :]]
            for index in np.ndindex(value.shape[1:]):
                labels = [
                    columns[i] if axis == "column" and columns and len(columns) == length else str(i)
                    for i, axis, length in zip(index, axes, value.shape[1:], strict=False)
                    if length > 1
                ]
                lines[" ".join([item.path, *labels])] = value[:, *index]
        return lines


def in_every_row(value: Array, block: Array) -> Array:
    """A (K,) or (K, D) value as (n, K, D)."""
    value = np.reshape(value, (len(value), -1))
    return np.broadcast_to(value, (len(block), *value.shape))


def as_numbers(symbols: tuple[Symbol, ...]) -> Array:
    """The symbols' values; all NaN if any is text."""
    is_text = any(isinstance(symbol, str) for symbol in symbols)
    return np.full(len(symbols), np.nan) if is_text else np.array(symbols, dtype=float)


def numbers_at(positions: Array, symbols: tuple[Symbol, ...]) -> Array:
    """The values of the symbols at these positions; NaN for a missing position, a set, and text."""
    return np.asarray(
        np.append(as_numbers(symbols), np.nan)[np.fmin(positions, len(symbols)).astype(np.intp)]
    )


def log_sum(logs: Array, axis: int) -> Array:
    """The logarithm of a sum along a short axis, from those of its terms."""
    terms = np.ascontiguousarray(np.moveaxis(logs, axis, 0))  # NumPy is slow to reduce a short last axis
    peak = terms.max(axis=0, initial=-np.finfo(float).max)
    return np.asarray(log(np.exp(terms - peak).sum(axis=0)) + peak)


def require_emission(role: str, given: object) -> Emission:
    if not isinstance(given, Emission):
        raise ModelError(f"{role} must be an emission such as Gaussian(), not {given!r}")
    return given


def require_columns(emission: Emission, data: Schema, count: int | None) -> None:
    """Raise a DataError unless the data have `count` columns. None allows any number."""
    if count not in (None, data.n_columns):
        expected = "1 column" if count == 1 else f"{count} columns"
        listed = f" ({', '.join(data.names)})" if data.names else ""
        raise DataError(
            f"{type(emission).__name__} expects {expected}, but the data have {data.n_columns}{listed}"
        )


def refuse_cells(block: Array, bad: Array, titles: list[str], why: str) -> None:
    """Raise a DataError at the first bad cell of a block, if there is one."""
    if bad.any():
        row, column = np.unravel_index(np.argmax(bad), bad.shape)
        title = titles[column] if len(titles) == block.shape[1] else f"input {column}"
        raise DataError(f"{title} has {block[row, column]:.15g}, {why}", int(row))

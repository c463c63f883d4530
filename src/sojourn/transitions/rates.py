"""A chain in continuous time, which is seen at visits."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, Self

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, ArrayLike, divide, log
from sojourn.common.checks import require_choice, require_count
from sojourn.covariates.linear import Knots, Levels, centred_titles, read_centre, with_ones
from sojourn.covariates.newton import far_centre, newton_steps
from sojourn.data.calendar import UNITS, in_units
from sojourn.data.column import Column
from sojourn.data.sequences import Sequences
from sojourn.errors import DataError, ModelError
from sojourn.kernels.chain import Chain, RowWeights
from sojourn.parameters.constraints import Positive, Real, refuse
from sojourn.parameters.estimation import NO_DATA, FitSettings
from sojourn.parameters.parameter import Parameter, as_floats, derived
from sojourn.parameters.registry import built_in
from sojourn.transitions.base import POSSIBLE, TIME, MoveTable, refuse_missing
from sojourn.transitions.driven import Covariates, Driven, OnMoves, read_allowed
from sojourn.transitions.intervals import Intervals, Schedule

_MOST_STATES = 256
_JUMPS_PER_VISIT = 0.3  # in a guess
_LARGEST_LOG = 100.0  # of a hazard ratio


class OffDiagonal(Positive):
    """Rates from each state to each other. Zeros are structural, and the diagonal is zero."""

    def check(self, name: str, value: Array) -> Array:
        return Positive(or_zero=True).check(name, np.where(np.eye(len(value), dtype=bool), 0.0, value))

    def count(self, value: Array) -> int:
        return int(np.count_nonzero(value))

    def pack(self, value: Array, like: Array) -> Array:
        return super().pack(value[like > 0], like)

    def unpack(self, vector: Array, like: Array) -> Array:
        value = np.zeros(like.shape)
        value[like > 0] = super().unpack(vector, vector)
        return value

    def pull_back(self, gradient: Array, value: Array, like: Array) -> Array:
        return np.asarray((gradient * value)[like > 0])


@built_in
class Rates(Driven):
    """States that change in continuous time, and are seen at visits that may come at any times.

    The times are those of `Sequences.from_table(time=...)` or of a pandas index, or else a column "time". A
    visit's covariates z hold until the next. Under them, the rate from state i to j is
    `rates[i, j] * exp(coefficients[i, j] @ (z - centre))`.

    Args:
        rates: (K, K): the moves in a unit of time, with 0 for one that is forbidden. The diagonal is ignored.
        exact: The numbers of the states whose time of entry is known, such as death. A row in which such a
            state is first observed is its entry.
        covariates: A formula, or a list of names, as for `Linear`.
        allowed: (K, K): in place of `rates`, the moves for a fit to find. By default, all.
        coefficients: (K, K, P): the logs of the hazard ratios. With one term, (K, K) will do.
        unit: The unit of time, where the times are dates. Numbers are in a unit of their own.
        levels: As for `Linear`.
        knots: Likewise.
        centre: Likewise.

    Examples:
        >>> illness = sj.Rates([[0, 0.2, 0.05], [0, 0, 0.5], [0, 0, 0]])
        >>> illness.matrix_over(2.0)[0].round(2), illness.expected_durations()
        (array([0.61, 0.19, 0.2 ]), array([ 4.,  2., inf]))
    """

    takes_priors = ()
    has_plain_covariates = False
    in_continuous_time = True
    rates = Parameter(OffDiagonal(), "state", "state")
    coefficients: Array
    exact: tuple[int, ...]
    unit: str
    centre: tuple[float, ...] | None

    def __init__(
        self,
        rates: ArrayLike | None = None,
        exact: Iterable[int] | int = (),
        covariates: str | Iterable[str] = (),
        allowed: ArrayLike | None = None,
        coefficients: ArrayLike | None = None,
        unit: Literal["seconds", "minutes", "hours", "days", "weeks", "months", "years"] = "days",
        levels: Levels = None,
        knots: Knots = None,
        centre: ArrayLike | None = None,
    ) -> None:
        formula = self._read_formula(covariates or (), levels, knots)
        if rates is not None and as_floats("rates", rates).ndim == 2 and np.asarray(rates).dtype == bool:
            rates, allowed = None, rates
        mask = read_allowed(allowed)
        if rates is not None:
            rates = Rates.rates.read(
                self._display_name("rates"), rates, {} if mask is None else {"state": len(mask)}
            )
            refuse(
                self._display_name("rates"),
                rates,
                (rates > 0) > (rates > 0 if mask is None else mask),
                "but is not allowed",
            )
            mask = rates > 0
        slopes = None if coefficients is None else np.atleast_3d(as_floats("coefficients", coefficients))
        if slopes is not None and mask is None:
            mask = np.ones((len(slopes),) * 2, bool)
        self.require_terms(slopes)
        last = None if mask is None else len(mask) - 1
        listed = exact if isinstance(exact, Iterable) and not isinstance(exact, str) else [exact]
        super().__init__(
            rates=rates,
            exact=tuple(
                sorted({require_count("the number of an exact state", state, 0, last) for state in listed})
            ),
            covariates=formula.written,
            allowed=None if mask is None else mask & ~np.eye(len(mask), dtype=bool),
            coefficients=slopes,
            unit=require_choice("unit", unit, *UNITS),
            centre=read_centre(centre, len(self.terms)),
        )
        limits.require(self.n_states or 0, _MOST_STATES, "states in continuous time")

    def declared(self) -> dict[str, Parameter]:
        if not self._formula.terms:
            return self._declared
        constraint = Real() if self.allowed is None else OnMoves(self.allowed, "there is no such move")
        return self._declared | {"coefficients": Parameter(constraint, "state", "state", "term")}

    def arguments(self) -> dict[str, Any]:
        is_needed = {
            "allowed": self.rates is None,
            "exact": bool(self.exact),
            "covariates": bool(self.covariates),
        }
        return {name: value for name, value in super().arguments().items() if is_needed.get(name, True)}

    def reorder(self, order: Array) -> Self:
        allowed = None if self.allowed is None else self.allowed[np.ix_(order, order)]
        exact = tuple(np.flatnonzero(np.isin(order, self.exact)).tolist())
        return super().reorder(order).replace(allowed=allowed, exact=exact)

    # From data to intervals.

    def covariate_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self._formula.names, TIME)))

    @property
    def max_lag(self) -> int:  # type: ignore[override]
        return self._formula.max_lag + 1

    def with_times_as_column(self, data: Sequences) -> Sequences:
        times = data.times
        if times is None and TIME not in (data.names or ()):
            raise DataError(
                f"Rates needs each row's time: give Sequences.from_table(..., time=...), or a column {TIME!r}"
            )
        numbers = in_units(data.column(TIME).cells if times is None else times, self.unit)
        data = data if data.names else data.named([f"x{column}" for column in range(data.n_columns)])
        return data.with_column(TIME, Column(numbers, "the time")).with_times(None)

    def prepare(self, data: Sequences, is_observed: Array) -> Array:
        """For each row: the time since the last, whether an entry is exact, and the last row's terms."""
        column = self.with_times_as_column(data).column(TIME)
        gaps = np.diff(column.cells, prepend=np.nan)
        gaps[data.begins] = 0.0
        if (bad := ~np.isfinite(column.cells) | (gaps < 0)).any():
            raise column.fault(
                int(bad.argmax()), "but must be a time, and no earlier than that of the row before"
            )
        terms = self._terms_by_row(data)
        refuse_missing(data, self._formula, terms, data.stops - 1, "the time until the next row needs")
        terms = np.roll(terms, 1, axis=0)
        terms[data.begins] = np.nan
        is_exact = is_observed & bool(self.exact)
        is_exact[data.begins] = False
        return np.column_stack([gaps, is_exact, terms])

    def designs(self, covariates: Array) -> dict[str, Array]:
        return {"coefficients": covariates[:, 2:].T}

    def for_predictions(self) -> Self:
        return self.replace(exact=())

    def times_seen(self, times: Array, covariates: Array, states: Array, rng: np.random.Generator) -> Array:
        """The times of a drawn sequence's rows: those of its visits, but an exact entry is drawn its own."""
        from scipy.optimize import brentq

        if self.rates[list(self.exact)].any():
            raise ModelError(
                "entries into an exact state that can be left fall at no visit: sample without exact"
            )
        entries = np.flatnonzero(np.isin(states[1:], self.exact) & (np.diff(states) != 0)) + 1
        if not len(entries):
            return times
        (row,), times = entries, times.astype(float)
        edge = (states[row - 1 : row + 1] == self._edges.T).all(axis=1).argmax()

        def entered_by(gap: float) -> float:
            return float(np.exp(self.log_moves(np.append(gap, covariates[row, 1:])[None])[0, edge]))

        whole = covariates[row, 0]
        share = rng.random() * entered_by(whole)
        times[row] = times[row - 1] + brentq(lambda gap: entered_by(gap) - share, 0, whole)
        return times

    def _rates_at(self, terms: Array) -> Array:
        """(n, K, K), at (n, P) terms."""
        if self.coefficients is None:
            return np.broadcast_to(self.rates, (len(terms), *self.rates.shape))
        logs = np.inner(with_ones(terms.T, self.centre)[1:].T, self.coefficients)
        return np.asarray(self.rates * np.exp(np.minimum(logs, _LARGEST_LOG)))

    @derived
    def _edges(self) -> Array:
        """(2, E): from each state to itself, and to those that it can reach."""
        return _reachable((self.rates > 0).tobytes(), len(self.rates))

    def chain(self, start: Array) -> Chain:
        sources, targets = self._edges
        return Chain(
            log(start), np.zeros(len(start)), np.arange(len(start)), sources, targets, _BetweenVisits(self)
        )

    def log_moves(self, covariates: Array) -> Array:
        return _BetweenVisits(self)(covariates)

    def held_still(self, terms: Array) -> Array:
        """Intervals in which the state that is left most readily is left about once."""
        times = divide(1.0, self._rates_at(terms).sum(axis=2).max(axis=1), 1.0)
        return np.column_stack([times, np.zeros(len(terms)), terms])

    # Learning.

    def statistics(self, covariates: Array | None, counts: Array) -> tuple[Array, Array, Array]:
        """For each move: the design's sum over its jumps, and its products over those that the rates expect.

        For each state: the design's products over the time in it.
        """
        assert covariates is not None
        intervals = _intervals(self, Schedule.of(covariates))
        jumps, times = intervals.expected(counts)
        design = with_ones(intervals.schedule.terms.T, self.centre)
        products = (design[:, None] * design).reshape(-1, len(jumps))
        expected, shape = intervals.rates * times[..., None], (len(design),) * 2
        return (
            (design @ jumps.reshape(len(jumps), -1)).T.reshape(*self.rates.shape, -1),
            (products @ expected.reshape(len(jumps), -1)).T.reshape(*self.rates.shape, *shape),
            (products @ times).T.reshape(-1, *shape),
        )

    def gradient(
        self, statistics: tuple[Array, Array, Array], start_counts: Array, end_counts: Array
    ) -> dict[str, Array]:
        excess = statistics[0] - statistics[1][..., 0]
        return {"rates": divide(excess[..., 0], self.rates), "coefficients": excess[..., 1:]}

    def update(
        self, statistics: tuple[Array, Array, Array], end_counts: Array, settings: FitSettings
    ) -> Self:
        """Each move is a Poisson regression of its jumps on the time at risk."""
        moves, names = self.rates > 0, ("rates", *["coefficients"] * len(self.terms))
        is_free = np.array([name not in settings.fixed for name in names])
        jumps, expected, times = statistics[0][moves], statistics[1][moves], statistics[2][moves.nonzero()[0]]
        rates = self.rates.copy()
        if not is_free[1:].any():
            ratios = divide(jumps[:, 0], expected[:, 0, 0], 1.0) if is_free[0] else 1.0
            rates[moves] = np.maximum(rates[moves] * np.where(times[:, 0, 0] > 0, ratios, 1.0), POSSIBLE)
            return self.replace(rates=rates)
        share = divide(1.0, jumps[:, :1] + expected[:, :1, 0], above=NO_DATA)
        moments = divide(times, times[:, :1, :1]) * np.outer(is_free, is_free)
        steps = newton_steps((jumps - expected[..., 0]) * share, expected * share[..., None], moments)
        coefficients = self.coefficients.copy()
        rates[moves] = np.maximum(
            rates[moves] * np.exp(steps[:, 0].clip(-_LARGEST_LOG, _LARGEST_LOG)), POSSIBLE
        )
        coefficients[moves] += steps[:, 1:]
        return self.replace(rates=rates, coefficients=coefficients)

    def guess(
        self, covariates: Array | None, n_states: int, rng: np.random.Generator, settings: FitSettings
    ) -> Self:
        assert covariates is not None
        limits.require(n_states, _MOST_STATES, "states in continuous time")
        for state in self.exact:
            require_count("the number of an exact state", state, 0, n_states - 1)
        allowed = ~np.eye(n_states, dtype=bool) if self.allowed is None else self.allowed
        rates, centre, gaps = self.rates, self.centre, covariates[covariates[:, 0] > 0, 0]
        if rates is None:
            leaving = (
                _JUMPS_PER_VISIT / (gaps.mean() if len(gaps) else 1.0) * rng.lognormal(0, 0.7, (n_states, 1))
            )
            shares = allowed * rng.gamma(4.0, size=allowed.shape)
            rates = leaving * divide(shares, shares.sum(axis=1, keepdims=True))
        if not self.terms or self.coefficients is not None:
            return self.replace(rates=rates, allowed=allowed)
        if centre is None and "rates" not in settings.fixed:
            centre = read_centre(far_centre(covariates[:, 2:]), len(self.terms))
        coefficients = np.zeros((n_states, n_states, len(self.terms)))
        return self.replace(rates=rates, allowed=allowed, coefficients=coefficients, centre=centre)

    @property
    def tells_states_apart(self) -> bool:
        return bool(self.exact) or super().tells_states_apart

    def initial_states(self, position: Array, n_states: int) -> Array | None:
        """If the last state is never left, the states are taken to be stages on the way to it."""
        if self.allowed is None or self.allowed[-1].any():
            return None
        return (position * n_states).astype(int)

    # Results.

    def rates_at(self, covariates: Covariates = None) -> Array:
        """The generator: the rates, with a diagonal that makes each row sum to 0.

        Args:
            covariates: If there are any: one value of each, in order or by name; or a table with n rows.

        Returns:
            (K, K), or for a table (n, K, K).

        Examples:
            >>> sj.Rates([[0, 0.2], [0.5, 0]]).rates_at().tolist()
            [[-0.2, 0.2], [0.5, -0.5]]
        """
        terms, single = self._terms_at(covariates)
        rates = self._rates_at(terms)
        generators = rates - rates.sum(axis=2, keepdims=True) * np.eye(len(self.rates))
        return np.asarray(generators[0] if single else generators)

    def matrix_over(self, time: ArrayLike, covariates: Covariates = None) -> Array:
        """The probability of being in each state after some time, from each state.

        Args:
            time: One interval, or n.
            covariates: As for `rates_at`.

        Returns:
            (K, K); or for n times or rows of covariates, (n, K, K).

        Examples:
            >>> sj.Rates([[0, 0.2], [0, 0]]).matrix_over([1, 10])[:, 0, 0].round(2)
            array([0.82, 0.14])
        """
        terms, single = self._terms_at(covariates)
        times = Positive(or_zero=True).check("time", as_floats("time", time))
        if times.ndim > 1 or not (single or times.size in (1, len(terms))):
            raise ModelError(f"time has shape {times.shape}, but must be one number, or one for each row")
        count, size = len(terms) if times.size == 1 else times.size, len(self.rates)
        rows = np.column_stack(
            [np.resize(times, count), np.zeros(count), np.broadcast_to(terms, (count, terms.shape[1]))]
        )
        matrices = np.zeros((count, size, size))
        matrices[:, *self._edges] = np.exp(self.log_moves(rows))
        return matrices[0] if single and not times.ndim else matrices

    def expected_durations(self) -> Array | None:
        return None if self.terms else divide(1.0, self.rates.sum(axis=1), np.inf)

    def move_tables(self, states: list[str]) -> list[MoveTable]:
        tables = [MoveTable("rates", self.rates, "rate to ", are_probabilities=False)]
        for p, term in enumerate(centred_titles(self.terms, self.centre)):
            title, values = f" per {term}", self.coefficients[..., p]
            tables.append(MoveTable(f"log rate{title}", values, "log rate to ", title, False, "hazard ratio"))
        return tables


@dataclass(frozen=True)
class _BetweenVisits(RowWeights):
    transitions: Rates

    def by_edge(self, covariates: Array, in_logs: bool) -> Array:
        return _intervals(self.transitions, Schedule.of(covariates)).by_edge(in_logs)


@lru_cache(maxsize=4)
def _intervals(transitions: Rates, schedule: Schedule) -> Intervals:
    """An E-step asks for a block's intervals twice: for its weights, and for its statistics."""
    return Intervals(schedule, transitions._rates_at(schedule.terms), transitions.exact, transitions._edges)


@lru_cache(maxsize=32)
def _reachable(moves: bytes, size: int) -> Array:
    """(2, E): the pairs of states that these (K, K) moves lead between, in any number of steps."""
    reaches = np.frombuffer(moves, bool).reshape(size, size) | np.eye(size, dtype=bool)
    for _ in range(size.bit_length()):
        reaches = reaches @ reaches
    return np.array(reaches.T.nonzero()[::-1])  # by target, as the forward pass takes them

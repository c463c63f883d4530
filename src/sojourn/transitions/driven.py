"""What the transitions share whose moves follow a formula."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from sojourn.common.arrays import Array
from sojourn.common.formatting import STATES_SHOWN
from sojourn.covariates.formula import Formula
from sojourn.covariates.linear import Knots, Levels, WithFormula
from sojourn.data.schema import Schema
from sojourn.data.sequences import Sequences
from sojourn.data.types import SequenceData
from sojourn.errors import ModelError
from sojourn.parameters.constraints import Real, refuse
from sojourn.parameters.parameter import as_floats
from sojourn.transitions.base import POSSIBLE, Transitions
from sojourn.transitions.driven_start import DrivenStationaryStart
from sojourn.transitions.stationary import LongRun, require_one_closed_set

Covariates = SequenceData | float | None
"""One value of each covariate, in order or by name; or a table with n rows of them."""


class OnMoves(Real):
    """Numbers (K, K, ...) for the moves that `is_free` (K, K) marks. The rest are 0, for the reason `why`."""

    def __init__(self, is_free: Array, why: str) -> None:
        self.is_free, self.why = is_free, why

    def check(self, name: str, value: Array) -> Array:
        if self.is_free.shape != value.shape[:2]:
            raise ModelError(f"{name} has shape {value.shape}, but there are {len(self.is_free)} states")
        bad = super().check(name, value) != 0
        bad[self.is_free] = False
        refuse(name, value, bad, f"but must be 0: {self.why}")
        return value

    def count(self, value: Array) -> int:
        return int(value[self.is_free].size)

    def pack(self, value: Array, like: Array) -> Array:
        return np.asarray(value[self.is_free].ravel())

    def unpack(self, vector: Array, like: Array) -> Array:
        value = np.zeros(like.shape)
        value[self.is_free] = vector.reshape(value[self.is_free].shape)
        return value

    def pull_back(self, gradient: Array, value: Array, like: Array) -> Array:
        return self.pack(gradient, like)


class Driven(WithFormula, Transitions):
    """Transitions that define `log_moves`. `allowed` (K, K), if it is set, says which moves there are."""

    covariates: str | tuple[str, ...]
    allowed: Array | None
    centre: Any

    def _read_formula(self, given: str | Iterable[str], levels: Levels, knots: Knots) -> Formula:
        formula = Formula.of(given, levels, knots)
        if formula.offsets:
            raise ModelError(f"{type(self).__name__} takes no offset")
        self._assign(_formula=formula)
        return formula

    def log_moves(self, covariates: Array) -> Array:
        """(n, E): the log-weight of each of the chain's edges, given that the sequence goes on."""
        raise NotImplementedError

    def held_still(self, terms: Array) -> Array:
        """(n, C): the covariates of moves whose stationary distributions are those at these (n, P) terms."""
        return terms

    def long_run(self, covariates: Array) -> LongRun:
        """That of n chains that go on, one under each row of covariates. Its moves are their (n, E)."""
        assert self.n_states is not None
        chain = self.chain(self.initial_start(self.n_states))
        require_one_closed_set(chain)
        offsets = np.arange(len(covariates))[:, None] * chain.size
        sources, targets = (offsets + chain.sources).ravel(), (offsets + chain.targets).ravel()
        moves = np.maximum(np.exp(self.log_moves(covariates)), POSSIBLE)
        return LongRun(sources, targets, moves.ravel(), (len(covariates), chain.size))

    def long_run_shares(self, terms: Array) -> Array:
        """(n, K): the stationary distribution at each row of these (n, P) terms."""
        return self.long_run(self.held_still(terms)).start

    def covariate_names(self) -> tuple[str, ...]:
        return self._formula.names

    @property
    def max_lag(self) -> int:  # type: ignore[override]
        return self._formula.max_lag

    def bind(self, data: Schema) -> Self:
        return self.with_bound_formula(data)

    def stationary_start(self) -> DrivenStationaryStart:
        return DrivenStationaryStart()

    def own_long_run(self) -> Array | None:
        return None if self.terms else self.stationary_at()

    @property
    def n_states(self) -> int | None:
        return super().n_states if self.allowed is None else len(self.allowed)

    @property
    def tells_states_apart(self) -> bool:
        allowed = self.allowed
        return allowed is not None and not (allowed | np.eye(len(allowed), dtype=bool)).all()

    def _terms_by_row(self, data: Sequences) -> Array:
        """(T, P). A lag from before a sequence takes the value of its first row."""
        return self._formula.design(self._formula.read(data, holds_first=True)).T

    def _terms_at(self, covariates: Covariates) -> tuple[Array, bool]:
        """(n, P), and whether the covariates were one row."""
        self.require_set()
        names = self._formula.names
        if not names or covariates is None:
            if names or covariates is not None:
                raise ModelError(
                    f"give a value for each of {', '.join(names)}" if names else "there are no covariates"
                )
            return np.zeros((1, 0)), True
        if isinstance(covariates, Mapping):
            single = not any(map(np.ndim, covariates.values()))
            table = Sequences({name: np.atleast_1d(value) for name, value in covariates.items()}, sort=False)
        else:
            given: Any = covariates  # NumPy's types leave out data frames
            single = np.ndim(given) <= 1 and np.size(given) == len(names)
            table = Sequences(as_floats("covariates", given).reshape(1, -1) if single else given, sort=False)
        if table.names is None and table.n_columns == len(names):
            table = table.named(names)
        return Real().check("covariates", self._formula.design(self._formula.held_at(table)).T), single

    def stationary_at(self, covariates: Covariates = None) -> Array:
        """The share of time that each state would hold in the long run, if the covariates stood still.

        Args:
            covariates: One value of each, in order or by name; or a table with n rows of them.

        Returns:
            (K,), or for a table (n, K).

        Examples:
            >>> driven = sj.Logistic("heat", intercept=[[0, -2], [-2, 0]], slopes=[[0, 2], [0, 0]])
            >>> driven.stationary_at({"heat": 1.0}).round(2)
            array([0.19, 0.81])
        """
        terms, single = self._terms_at(covariates)
        shares = self.long_run_shares(terms)
        return shares[0] if single else shares

    def move_lines(self, states: list[str]) -> dict[str, Array]:
        """Each move's coefficients follow its first line."""
        tables = self.move_tables(states)
        return {
            table.prefix + state + table.suffix: table.column(j)
            for j, state in enumerate(states[:STATES_SHOWN])
            for table in tables
        }


def read_allowed(given: Any) -> Array | None:
    if given is None:
        return None
    cells = as_floats("allowed", given)
    if cells.ndim != 2 or len(cells) != cells.shape[1] or not np.isin(cells, (0, 1)).all():
        raise ModelError(f"allowed must be a square matrix of True and False, not {given!r:.80}")
    return cells > 0

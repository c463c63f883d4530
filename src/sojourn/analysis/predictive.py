"""The distribution of a row given only the rows before it, on which residuals and forecasts rest."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import log_sum
from sojourn.engine.base import Engine
from sojourn.engine.choice import choose_engine
from sojourn.inference import sequential
from sojourn.model import HMM
from sojourn.query import Query


class ColumnRoles(NamedTuple):
    """What a model does with the data's columns. Columns without names are called x, or x0, x1 and so on."""

    modelled: list[str]
    """The columns whose distribution the emission gives."""
    in_block: list[tuple[str, int]]
    """For each column of the emission's block, the name of the data's column that it holds, and its lag."""
    of_transitions: tuple[str, ...]
    """The covariates of the transitions."""

    @classmethod
    def of(cls, model: HMM, data: Sequences) -> Self:
        emission, of_transitions = model.emission, model.transitions.covariate_names()
        numbered = ["x"] if data.n_columns == 1 else [f"x{d}" for d in range(data.n_columns)]
        names = model.columns or data.names or numbered
        inputs = list(emission.inputs() or (name for name in names if name not in of_transitions))
        modelled = [name for name in inputs if name not in emission.covariate_names()]
        return cls(modelled, emission.sources(inputs), of_transitions)

    def position(self, name: str, lag: int = 0) -> int:
        """Where a block holds this column."""
        return self.in_block.index((name, lag))


def needed_covariates(model: HMM) -> tuple[str, ...]:
    """The columns that the model reads but does not model, so that a forecast needs their future values."""
    return tuple(dict.fromkeys((*model.emission.covariate_names(), *model.transitions.covariate_names())))


class Predictor:
    """Data under a model, as sequences that are still going on. Bad or impossible data are refused."""

    def __init__(self, model: HMM, data: Sequences, engine: Engine | None = None) -> None:
        engine = choose_engine(engine)
        with Query(model, data).problem(engine) as problem:
            engine.log_likelihood(problem.without_end(), must_be_possible=True)
        self.model, self.problem, self.columns = model, problem, ColumnRoles.of(model, data)

    def predictions(self) -> Iterator[tuple[slice, Array, Array]]:
        """For each block: its n rows, their values, and log P(state | rows before) as (n, K)."""
        for rows, log_states in sequential.LogFilter(self.problem.without_end()).predictions():
            yield rows, np.asfortranarray(self.problem.rows.values[rows], dtype=float), log_states

    def last_rows(self) -> Iterator[Array]:
        """For each sequence, the probabilities (S,) of the chain states in its last row."""
        for log_filter in sequential.LogFilter(self.problem.without_end()).last_rows():
            probabilities = np.exp(log_filter)
            yield probabilities / probabilities.sum()

    def log_tails(self, values: Array, block: Array, column: int, log_states: Array) -> Array:
        """(3, n): the log-probabilities that a modelled column is below, at and above `values` (n,).

        Row i mixes the states by `log_states[i]`, and has the regressors of `block[i]`; NaN if it lacks one.
        """
        with np.errstate(all="ignore"):
            tails = log_sum(self.model.emission.log_tails(values, block, column) + log_states, axis=2)
            return np.asarray(tails - log_sum(tails, axis=0))


def relative_beta(model: HMM, data: Sequences) -> Array:
    """(T, K): P(later rows | state), scaled to sum to 1 in each row; averaged over a state's chain states.

    It is the forward prediction, with the rows and the edges reversed.
    """
    limits.require(data.n_rows * model.n_states, limits.RESULT_CELLS, "cells (rows times states)")
    problem, result = Predictor(model, data).problem, np.empty((data.n_rows, model.n_states))
    for rows, predicted in sequential.LogFilter(problem.reversed()).predictions():
        by_state = np.ascontiguousarray(predicted.T)
        odds = np.exp(by_state - by_state.max(axis=0)) / np.bincount(problem.chain.emits)[:, None]
        result[rows] = (odds / odds.sum(axis=0)).T
    return result[::-1]

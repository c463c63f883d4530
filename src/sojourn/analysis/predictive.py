"""The distribution of a row given only the rows before it, on which residuals and forecasts rest."""

from collections.abc import Iterator

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import log_sum
from sojourn.emissions.schema import ColumnSchema, default_names
from sojourn.engine.base import Engine
from sojourn.engine.choice import choose_engine
from sojourn.inference import sequential
from sojourn.model import HMM
from sojourn.query import Query


def named_schema(model: HMM, data: Sequences) -> ColumnSchema:
    """The emission's schema, with the names that its columns have in the model, or else in the data."""
    names = model.columns or data.names or default_names(data.n_columns)
    of_transitions = model.transitions.covariate_names()
    return model.emission.column_schema.named(name for name in names if name not in of_transitions)


def needed_covariates(model: HMM) -> tuple[str, ...]:
    """The columns that the model reads but does not model, so that a forecast needs their future values."""
    return tuple(
        dict.fromkeys((*model.emission.column_schema.covariates, *model.transitions.covariate_names()))
    )


class Predictor:
    """Data under a model, as sequences that are still going on. Bad or impossible data are refused."""

    def __init__(self, model: HMM, data: Sequences, engine: Engine | None = None) -> None:
        engine = choose_engine(engine)
        with Query(model, data).problem(engine) as problem:
            engine.log_likelihood(problem.without_end(), must_be_possible=True)
        self.model, self.problem, self.columns = model, problem, named_schema(model, data)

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

"""The distribution of a row given only the rows before it, on which residuals and forecasts rest."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import Emission
from sojourn.emissions.schema import ColumnSchema, default_names
from sojourn.engine.base import Engine
from sojourn.engine.choice import choose_engine
from sojourn.inference.forward_tables import ForwardTables, going_on, row_slices
from sojourn.inference.problem import Problem
from sojourn.kernels.buffers import ROW_MULTIPLE, aligned
from sojourn.kernels.tails import mix_tails
from sojourn.model import HMM
from sojourn.query import Query


def named_schema(model: HMM, data: Sequences) -> ColumnSchema:
    """The emission's schema, with the names that its columns have in the model, or else in the data."""
    names = model.columns or data.names or default_names(data.n_columns)
    return model.emission.column_schema.named(model.emission_columns(tuple(names)) or ())


class Predictor:
    """Data under a model, as sequences that are still going on. A pass refuses bad or impossible data.

    Its rows are those of `data` joined to any that came before, in `after`; `new` picks out the first kind.
    """

    def __init__(
        self, model: HMM, data: Sequences, engine: Engine | str | None = None, after: Any = None
    ) -> None:
        predicting = model.transitions.for_predictions()
        model = model if predicting is model.transitions else model.replace(transitions=predicting)
        self.engine, self._query = choose_engine(engine), Query(model, data, after)
        with self._query.problem(self.engine) as self.problem:
            self.model, self.columns, self.new = model, named_schema(model, data), self._query.new

    def predictions(self) -> Iterator[tuple[slice, Array]]:
        """For each long run of n rows: those, and log P(state | rows before), (n, K), up to a constant."""
        problem = self.problem
        with self._query.locating_errors():
            for run, log_states in _predictions(problem, self.engine):
                if problem.log_start_factors and problem.rows.start_covariates is not None:
                    factors = problem.log_start_factors(problem.rows.start_covariates[run])
                    log_states += factors.repeat(problem.chain.n_histories, axis=1)
                yield run, log_states

    def last_rows(self) -> Array:
        """(sequences, S): the probabilities of the chain states in each sequence's last row."""
        problem, before, found = self.problem, None, []
        with self._query.locating_errors():
            for run in row_slices(problem.rows, 1):
                with going_on(problem, run, before) as own:
                    last = np.empty((len(own.rows.stops), own.chain.size))
                    self.engine.forward_tables(own, ForwardTables(last=last))
                before = None if run.stop in problem.rows.stops else last[0]
                found += [np.exp(last)] if before is None else []
        probabilities = np.vstack(found)
        return np.asarray(probabilities / probabilities.sum(axis=1, keepdims=True))


def mixed_tails(emission: Emission, values: Array, block: Array, column: int, log_states: Array) -> Array:
    """(3, n): the log-probabilities that a modelled column is below, at and above `values` (n,).

    Row i mixes the states by `log_states[i]`, and has the regressors of `block[i]`; NaN if it lacks one.
    """
    with np.errstate(all="ignore"):
        by_state = emission.log_tails(values, block, column)
    count, size = log_states.shape
    padded = count + -count % ROW_MULTIPLE
    stacked, tails = aligned(4 * size, padded), np.empty((3, padded))
    stacked.reshape(4, size, -1)[:3, :, :count] = np.swapaxes(by_state, 1, 2)
    stacked[3 * size :, :count], stacked[:, count:] = log_states.T, 0.0
    mix_tails(stacked[: 3 * size], stacked[3 * size :], tails)
    return tails[:, :count]


def _predictions(problem: Problem, engine: Engine) -> Iterator[tuple[slice, Array]]:
    size, before = problem.chain.n_emitters, None
    for run in row_slices(problem.rows, size + problem.rows.values.shape[1]):
        last = None if run.stop in problem.rows.stops else np.empty((1, problem.chain.size))
        log_predicted = np.empty((run.stop - run.start, size))
        with going_on(problem, run, before) as own:
            engine.forward_tables(own, ForwardTables(log_predicted=log_predicted, last=last))
        before = None if last is None else last[0]
        yield run, log_predicted


def relative_beta(model: HMM, data: Sequences) -> Array:
    """(T, K): P(later rows | state), scaled to sum to 1 in each row; averaged over a state's chain states.

    It is the forward prediction, with the rows and the edges reversed.
    """
    limits.require(data.n_rows * model.n_states, limits.RESULT_CELLS, "cells (rows times states)")
    predictor, result = Predictor(model, data), np.empty((data.n_rows, model.n_states))
    problem = predictor.problem
    with data.locating_errors():  # the pass below would count the rows of an error from the end
        predictor.engine.log_likelihood(problem, must_be_possible=True)
    for rows, predicted in _predictions(problem.reversed(), predictor.engine):
        by_state = np.ascontiguousarray(predicted.T)
        odds = np.exp(by_state - by_state.max(axis=0)) / np.bincount(problem.chain.emits)[:, None]
        result[rows] = problem.chain.by_state((odds / odds.sum(axis=0)).T)
    return result[::-1]

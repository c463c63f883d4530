"""What residuals and forecasts share: the states predicted from the past, and tails averaged over them."""

import numpy as np

from sojourn.common.arrays import Array
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import log_sum
from sojourn.engine.cpu.threads import Threads
from sojourn.inference import sequential
from sojourn.model import HMM


class Predictor:
    """Data under a model, and a filter that is taken through their rows in order.

    `inputs` names the columns that the emission reads, and `columns` those of them that it models.
    """

    def __init__(self, model: HMM, data: Sequences) -> None:
        self.model = model
        with data.locating_errors():
            model.require_set()
            rows = model.prepare(data)
            self.problem = model.grown_for(rows, Threads()).problem(rows)
            Threads().log_likelihood(self.problem.without_end(), must_be_possible=True)
        self.rows, self.chain = self.problem.rows, self.problem.chain
        self._filter = sequential.LogFilter(self.problem.without_end())
        driving, count = model.transitions.covariate_names(), len(self.rows.titles)
        named = [name for name in model.columns or data.names or () if name not in driving]
        numbered = ["x"] if count == 1 else [f"x{d}" for d in range(count)]
        self.inputs = list(model.emission.inputs() or named or numbered)
        self.columns = [name for name in self.inputs if name not in model.emission.covariate_names()]
        self.sources = model.emission.sources(self.inputs)

    @property
    def belief(self) -> Array:
        """The log-probability of each chain state in the last row passed."""
        return self._filter.log_probabilities

    def pieces(self, begin: int, stop: int) -> list[slice]:
        return sequential.blocks(self.problem, begin, stop)

    def advance(self, piece: slice) -> tuple[Array, Array]:
        """Pass the next rows. Return them, and their states' log-probabilities given the rows before."""
        predicted = np.empty((piece.stop - piece.start, self.model.n_states))
        self._filter.advance(piece, predicted=predicted)
        return np.asfortranarray(self.rows.values[piece], dtype=float), predicted

    def log_tails(self, values: Array, block: Array, column: int, log_states: Array) -> Array:
        """(3, n): the log-probability that a column is below, at and above `values`; NaN if not known."""
        with np.errstate(all="ignore"):
            tails = log_sum(self.model.emission.log_tails(values, block, column) + log_states, axis=2)
            return np.asarray(tails - log_sum(tails, axis=0))

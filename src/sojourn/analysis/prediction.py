"""What residuals and forecasts share: the states predicted from the past, and tails averaged over them."""

import numpy as np

from sojourn.arrays import Array, log, slices
from sojourn.emissions.base import log_sum
from sojourn.engine import jobs, stepping
from sojourn.engine.problem import Problem
from sojourn.engine.threads import Threads
from sojourn.kernels.prediction import predict
from sojourn.model import HMM
from sojourn.sequences import Sequences

_CELLS_AT_ONCE = 1 << 17


class Past:
    """Data under a model, and a filter that is taken through their rows in order.

    `inputs` names the columns that the emission reads, and `columns` those of them that it models.
    """

    def __init__(self, model: HMM, data: Sequences) -> None:
        self.model, self.chain = model, model.chain
        with data.locating_errors():
            self.rows = model.prepare(data)
            going_on = Problem(self.rows, self.chain.unending, model.emission, model.transitions)
            jobs.log_likelihood(going_on, Threads(), must_be_possible=True)
        driving, count = model.transitions.covariate_names(), len(self.rows.titles)
        named = [name for name in model.columns or data.names or () if name not in driving]
        numbered = ["x"] if count == 1 else [f"x{d}" for d in range(count)]
        self.inputs = list(model.emission.inputs() or named or numbered)
        self.columns = [name for name in self.inputs if name not in model.emission.covariate_names()]
        self.sources = model.emission.sources(self.inputs)
        self.belief = np.zeros(self.chain.size)
        """The log-probability of each chain state in the last row passed, up to a constant."""
        self._is_first = np.zeros(len(self.rows), bool)
        self._is_first[data.begins] = True

    def pieces(self, begin: int, stop: int) -> list[slice]:
        varying = len(self.chain.sources) * (self.chain.probabilities is None)
        size = _CELLS_AT_ONCE // max(self.model.n_states, len(self.sources), varying) + 1
        return [slice(begin + piece.start, begin + piece.stop) for piece in slices(stop - begin, size)]

    def advance(self, piece: slice) -> tuple[Array, Array]:
        """Pass the next rows. Return them, and their states' log-probabilities given the rows before."""
        block, rows, chain = np.asfortranarray(self.rows.values[piece], dtype=float), self.rows, self.chain
        density = stepping.densities(self.model.problem(rows), piece)
        is_first, (order, offsets, sources) = self._is_first[piece], chain.incoming
        if rows.covariates is None:
            weights = np.asarray(chain.probabilities)[None]
        else:
            driving = np.where(is_first[:, None], 0.0, rows.covariates[piece])
            weights = self.model.transitions.probabilities_by_row(driving)
        predicted, moves = np.empty(density.shape), (offsets, sources, weights.take(order, axis=1))
        scratch = np.empty((2, chain.size))
        predict(*moves, chain.emitters, log(chain.start), is_first, density, self.belief, predicted, scratch)
        return block, predicted

    def log_tails(self, values: Array, block: Array, column: int, log_states: Array) -> Array:
        """(3, n): the log-probability that a column is below, at and above `values`; NaN if not known."""
        with np.errstate(all="ignore"):
            tails = log_sum(self.model.emission.log_tails(values, block, column) + log_states, axis=2)
            return np.asarray(tails - log_sum(tails, axis=0))

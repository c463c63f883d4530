"""The E-step of a stack whose moves follow covariates.

The rows are repeated for each model, as further sequences with that model's log-densities and moves. So the
engine's ordinary forward-backward runs them all at once, a few models in each lane.
"""

from dataclasses import replace

import numpy as np

from sojourn.common.arrays import Array, log
from sojourn.emissions.precomputed import Precomputed
from sojourn.engine.base import Engine, Expectations, Marginals
from sojourn.errors import DataError
from sojourn.inference.problem import Problem, Rows, ruled_out_by
from sojourn.kernels.chain import Chain
from sojourn.learn.stack import Stack
from sojourn.transitions.logistic import Logistic


class RepeatedRows:
    """Rows with covariates, for the E-steps of stacks of models whose chains have the edges of `chain`."""

    def __init__(self, rows: Rows, chain: Chain, engine: Engine) -> None:
        self._rows, self._engine, self._block = rows, engine, np.asfortranarray(rows.values, dtype=float)
        self._chain = replace(chain, log_start=np.zeros(chain.size), log_weights=np.asarray)

    def expectations(self, stack: Stack) -> tuple[Array, Expectations]:
        """The (R,) log-likelihoods and the E-step's sums. One broken or impossible model makes all -inf."""
        model, count, rows, covariates = stack.model, stack.count, self._rows, self._rows.finite_covariates
        assert isinstance(model.transitions, Logistic)
        assert covariates is not None
        densities = _end_to_end(model.emission.log_density(self._block), count)
        by_model = densities.T.reshape(-1, count, len(rows))
        by_model[..., rows.begins] += log(np.atleast_2d(model.start)).T[..., None]
        if rows.labels is not None:
            by_model += ruled_out_by(rows.labels, self._chain.emits)[:, None]
        found = self._marginals(densities, _end_to_end(model.transitions.log_moves(covariates), count))
        smoothed, moves = (_side_by_side(table, count) for table in (found.smoothed, found.transition_counts))
        return found.log_normalizers.reshape(count, -1).sum(axis=1), Expectations(
            model.emission.statistics(self._block, smoothed),
            model.transitions.statistics(covariates, moves),
            smoothed[rows.begins].sum(axis=0),
            moves.sum(axis=0),
            smoothed[rows.stops - 1].sum(axis=0),
        )

    def _marginals(self, densities: Array, log_moves: Array) -> Marginals:
        stops = np.arange(0, len(densities), len(self._rows))[:, None] + self._rows.stops
        repeated = Rows(densities, stops.ravel(), ["rows"], log_moves)
        try:
            if densities.max() < np.inf and log_moves.max() < np.inf:
                return self._engine.marginals(Problem(repeated, self._chain, Precomputed()), "by_row")
        except DataError:
            pass
        return Marginals(
            np.full(len(densities), -np.inf), np.zeros(densities.shape), np.zeros(log_moves.shape)
        )


def _end_to_end(table: Array, count: int) -> Array:
    """From (n, R m) to a new (R n, m), in Fortran order."""
    by_column = np.array(table.T.reshape(count, -1, len(table)).swapaxes(0, 1), order="C")
    return by_column.reshape(len(by_column), -1).T


def _side_by_side(table: Array, count: int) -> Array:
    """From (R n, m) to (n, R m), in Fortran order."""
    by_model = table.reshape(count, -1, table.shape[1])
    return np.ascontiguousarray(by_model.swapaxes(1, 2)).reshape(-1, by_model.shape[1]).T

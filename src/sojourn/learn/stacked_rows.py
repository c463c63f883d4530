"""The E-step of a stack."""

import numpy as np

from sojourn.common.arrays import Array
from sojourn.engine.base import Engine, Expectations
from sojourn.engine.cpu.stacked import ModelsInLanes
from sojourn.inference.problem import Rows, ruled_out_by
from sojourn.learn.stack import Stack
from sojourn.model import HMM
from sojourn.transitions.start import StartByCovariates


class StackedRows:
    """Rows, laid out once for the E-steps of many stacks of models like `skeleton`."""

    def __init__(self, skeleton: HMM, rows: Rows, engine: Engine) -> None:
        chain, memory = skeleton.joint_chain, skeleton.emission.memory
        self._lanes, self._n_histories = ModelsInLanes(rows, chain, engine), chain.n_histories
        padded, self._begins, self._lasts = self._lanes.padded, rows.begins, rows.stops - 1
        self._block = np.asfortranarray(rows.values[padded], dtype=float)
        self._ruled_out = self._covariates = self._start_covariates = self._may_begin = None
        if rows.labels is not None:
            self._ruled_out = ruled_out_by(rows.labels[padded], chain.states_of(chain.emits))
        if rows.finite_covariates is not None:  # the move out of a row follows those of the next
            self._covariates = rows.finite_covariates[np.minimum(padded + 1, len(rows) - 1)]
        if rows.start_covariates is not None:
            self._start_covariates = rows.start_covariates[rows.begins]
        if memory:
            self._may_begin = skeleton.chain.with_start(np.ones(skeleton.n_states)).with_memory(memory).start

    def expectations(self, stack: Stack) -> tuple[Array, Expectations]:
        """The (R,) log-likelihoods, -inf for a model that is broken or impossible; and the E-step's sums."""
        model, initial, n_rows = stack.model, stack.model.initial, len(self._block)
        by_state = np.ascontiguousarray(model.emission.log_density(self._block).T)
        if self._ruled_out is not None:
            by_state.reshape(stack.count, -1, n_rows)[:] += self._ruled_out
        if isinstance(initial, StartByCovariates):
            assert self._start_covariates is not None
            logs = initial.first_logs(model, self._start_covariates).T
            by_state[:, self._begins] += logs.repeat(self._n_histories, axis=0)
        ends = stack.ends()
        if self._may_begin is not None:
            ends = ends.repeat(self._n_histories, axis=0)
            ends.reshape(stack.count, -1, 2)[..., 0] *= self._may_begin

        scores, counts = self._lanes.run(ends, stack.log_moves(self._covariates), by_state)
        firsts, lasts = (self._over_histories(by_state[:, rows]) for rows in (self._begins, self._lasts))
        moves = of_moves = counts[:, 0]
        if self._covariates is not None:
            moves, of_moves = counts.sum(axis=1), model.transitions.statistics(self._covariates, counts.T)
        of_start = None
        if self._start_covariates is not None:
            of_start = initial.statistics(model, self._start_covariates, firsts.T)
        of_emission = model.emission.statistics(self._block, by_state.T)
        start_counts, end_counts = np.add.reduce(firsts, axis=1), np.add.reduce(lasts, axis=1)
        return scores, Expectations(of_emission, of_moves, start_counts, moves, end_counts, of_start)

    def _over_histories(self, by_state: Array) -> Array:
        """From (R S, m) to (R K, m)."""
        if self._n_histories == 1:
            return by_state
        return np.asarray(by_state.reshape(-1, self._n_histories, by_state.shape[1]).sum(axis=1))

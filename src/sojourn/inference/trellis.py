"""Every table of the three recursions, for study."""

from dataclasses import dataclass, replace

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array
from sojourn.data import row_order
from sojourn.inference.problem import Problem
from sojourn.kernels.textbook import fill_trellis


@dataclass(frozen=True, eq=False)
class Trellis:
    """Tables of (T, K) unless stated, over the chain's states. docs/formulas.md defines them.

    Examples:
        >>> tables = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([2, 9])).trellis([1, 5, 11])
        >>> tables.scaled_alpha[1].round(2).tolist(), tables.gamma[1].round(2).tolist()
        ([0.84, 0.16], [0.36, 0.64])
    """

    log_alpha: Array
    """log P(rows up to t, state t)."""
    log_beta: Array
    """log P(rows after t | state t)."""
    scaled_alpha: Array
    """P(state t | rows up to t)."""
    scaled_beta: Array
    """beta over P(rows after t | rows up to t), so that gamma is `scaled_alpha * scaled_beta`."""
    scales: Array
    """(T,): P(row t | rows before it)."""
    log_scales: Array
    gamma: Array
    """P(state t | all rows)."""
    delta: Array
    """The log-probability of the best path to each state, with the rows up to t."""
    back_pointers: Array
    """That path's state in the row before; -1 in a first row."""
    xi: Array
    """(moves, K, K): P(state t, state t + 1 | all rows), for each row but the last of a sequence."""
    log_likelihood: float
    emits: Array
    """(K,): the model's state for each chain state. They differ with durations, a second order or memory."""

    def put_back(self, order: Array | None, stops: Array) -> "Trellis":
        """These tables of stacked rows, in the order given. Each move goes with the row that it leaves."""
        if order is None:
            return self
        by_row = {
            name: row_order.put_back(table, order)
            for name, table in vars(self).items()
            if name not in ("xi", "log_likelihood", "emits")
        }
        moves = row_order.order_of(np.delete(order, stops - 1))
        return replace(self, **by_row, xi=row_order.put_back(self.xi, moves))


def trellis(problem: Problem, log_likelihood: float) -> Trellis:
    """The tables of a problem that is possible, and has this log-likelihood."""
    chain, rows = problem.chain, problem.rows
    n_rows, size = len(rows), chain.size
    limits.require(n_rows * size**2, limits.TRELLIS_CELLS, "trellis cells (rows times states squared)")

    density = np.ascontiguousarray(problem.log_densities(slice(None))[:, chain.emits])
    matrices, is_last = np.full((n_rows, size, size), -np.inf), rows.is_last
    matrices[:, chain.sources, chain.targets] = problem.log_transitions_into(np.roll(np.arange(n_rows), -1))
    tables, constants = np.empty((3, n_rows, size)), np.empty((4, n_rows))
    pointers, terms = np.empty((n_rows, size), int), np.empty(size)
    fill_trellis(
        chain.log_start, matrices, chain.log_end, density, is_last, tables, constants, pointers, terms
    )
    (alpha, beta, delta), (scales, alpha_taken, delta_taken, peaks) = tables, constants
    last, moving = np.repeat(rows.stops - 1, rows.lengths), np.flatnonzero(~is_last)
    ending = np.logaddexp.reduce(alpha + chain.log_end, axis=1)[last, None]
    ahead = (density + beta - ending - scales[:, None])[moving + 1]
    with np.errstate(over="ignore"):
        return Trellis(
            log_alpha=alpha + alpha_taken[:, None],
            log_beta=beta + (alpha_taken[last] - alpha_taken)[:, None],
            scaled_alpha=np.exp(alpha),
            scaled_beta=np.exp(beta - ending),
            scales=np.exp(scales + peaks),
            log_scales=scales + peaks,
            gamma=np.exp(alpha + beta - ending),
            delta=delta + delta_taken[:, None],
            back_pointers=pointers,
            xi=np.exp(alpha[moving, :, None] + matrices[moving] + ahead[:, None, :]),
            log_likelihood=log_likelihood,
            emits=chain.states_of(chain.emits),
        )

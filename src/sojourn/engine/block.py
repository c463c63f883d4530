"""One block: a few stretches side by side, their densities, and the kernels run on them."""

import numpy as np

from sojourn.arrays import Array
from sojourn.engine.plan import LANES
from sojourn.engine.problem import Problem
from sojourn.kernels import rows as reorder
from sojourn.kernels.backtrace import backtrace
from sojourn.kernels.backward import backward, count_edges
from sojourn.kernels.buffers import ROW_MULTIPLE, aligned, columns
from sojourn.kernels.forward import FAILED, RESCUED, forward
from sojourn.kernels.primitives.densities import Cells, Table
from sojourn.kernels.primitives.layouts import TILE, Tiles
from sojourn.kernels.primitives.rings import FLOOR, GIVE_UP, Best, Log, Rescue, Ring, Scaled
from sojourn.kernels.sums import products
from sojourn.kernels.tabulate import tabulate

_NOT_KEPT = np.empty((0, 0))
_LOG_FLOOR = np.log(FLOOR)


class Block:
    """Its arrays are (states or columns, n), in the row order that `kernels.rows` describes.

    What crosses the ends of the stretches comes and goes as (stretches, chain states) log-probabilities.
    """

    ring: Ring
    was_rescued: bool
    filtered = predicted = smoothed = row_evidence = path = _NOT_KEPT

    def __init__(
        self, problem: Problem, begins: Array, lengths: Array, best: bool, in_a_row: bool = False
    ) -> None:
        """Stretches `in_a_row` run one after another, each from the exit of the last."""
        self.problem, self.chain, rows = problem, problem.chain, problem.rows
        self.used, self.in_a_row = len(begins), in_a_row
        self.width = 1 if self.used == 1 or in_a_row else LANES
        self.numbers = Scaled((0,) * self.width)
        self.n_stretches = self.used + -self.used % self.width
        # An odd multiple, so that the states' rows fall in different sets of the cache.
        unit = max(ROW_MULTIPLE // self.width, 1)
        self.n = (-(-max(lengths.tolist()) // unit) | 1) * unit * self.n_stretches
        self.marks, self.spans = np.empty(self.n, np.uint8), np.empty((2, self.n_stretches))
        reorder.lay_out(rows.stops, begins, lengths, self.width, self.spans, self.marks)

        self.values = self.gather(rows.values).T
        self.covariates = self._log_transitions = None
        if (covariates := rows.finite_covariates) is not None:
            # The move out of a row is governed by the covariates of the row after it.
            self.covariates = self.gather(covariates, np.minimum(self.spans + 1, len(covariates) - 1)).T
            self._log_transitions = self.chain.log_probabilities_into(self.covariates).T
        padded = self.chain.size + TILE
        self.scratch = aligned(3 * padded, self.width).reshape(3, padded, self.width)
        self.ring = Best(self.numbers.lanes) if best else self.numbers
        self.densities = self._densities()

    def _densities(self) -> Cells | Table:
        if (table := self.problem.table(self.ring)) is not None:
            return Table(self.values.T, table)
        return self._cells() if self.width > 1 else tabulate(self.ring, self._cells())

    def _cells(self) -> Cells:
        labels = self.problem.rows.labels
        labels = None if labels is None else self.gather(labels[:, None])[0]
        return Cells(columns(self.problem.log_densities_of(self.values, labels)))

    def gather(self, values: Array, spans: Array | None = None) -> Array:
        block, source = aligned(values.shape[1], self.n), np.asarray(values).view()
        source.flags.writeable = False  # so that one compiled kernel serves writable and read-only data
        reorder.interleave(self.numbers, source, self.spans if spans is None else spans, block)
        return block

    def scatter(self, block: Array, values: Array) -> None:
        reorder.deinterleave(self.numbers, block, self.spans, values)

    def _lanes_of(self, vectors: Array) -> Array:
        lanes = np.empty((self.chain.size, self.n_stretches))
        lanes[:, : self.used], lanes[:, self.used :] = vectors.T, -np.inf
        return lanes

    def forward(
        self, entries: Array, keep: tuple[str, ...] = (), rescue: Rescue = GIVE_UP
    ) -> tuple[Array, Array]:
        """Return the exits and the evidence, and keep the named tables. Fall back on logs where needed."""
        chain = self.chain
        for name in keep:
            setattr(self, name, aligned(1 if name == "row_evidence" else chain.size, self.n))
        while True:
            boundary, evidence = self._lanes_of(entries), np.zeros((1, self.n_stretches))
            self._by_row = None if self._log_transitions is None else self.ring.encode(self._log_transitions)
            self.moves = chain.moves(self.ring, self._by_row)
            model = self.ring, self.moves, chain.weakest, rescue, *chain.ends(self.ring), chain.emitters
            data = self.densities, self.marks, self.in_a_row
            tables = self.filtered, self.predicted, self.row_evidence
            if (outcome := forward(*model, *data, boundary, evidence, *tables, self.scratch)) != FAILED:
                break
            self.ring = Log(self.ring.lanes)
            self.densities = self._densities()
        del data, self.densities  # their memory serves what comes next, while it is in the cache
        self.was_rescued = outcome == RESCUED
        return boundary.T[: self.used], evidence[0, : self.used]

    def backward(self, later: Array, keep_filtered: bool) -> Array:
        """Go back from the state in the row after each stretch; return the state in its first row."""
        chain, boundary, end = self.chain, self._lanes_of(later), self.chain.ends(self.ring)[1]
        if isinstance(self.ring, Best):
            states, self.path = boundary.argmax(axis=0)[None].astype(float), aligned(1, self.n)
            model = self.ring, self.moves, end, chain.emitters
            backtrace(*model, self.marks, states, self.filtered, self.path, self.scratch)
            return np.where(states.T[: self.used] == np.arange(chain.size), 0.0, -np.inf)
        self.smoothed = aligned(chain.size, self.n) if keep_filtered else self.filtered
        moves = chain.moves(self.ring, self._by_row, reverse=True)
        tables = self.filtered, self.predicted, self.smoothed
        backward(
            self.ring, moves, end, self.marks, boundary, *tables, self.scratch, isinstance(self.ring, Log)
        )
        return boundary.T[: self.used]

    def by_state(self, probabilities: Array) -> Array:
        """Probabilities of chain states, added up into those of the emission's states."""
        if self.chain.is_plain:
            return probabilities
        totals = np.zeros((self.chain.n_emitters, self.n))
        reorder.add_rows(probabilities, self.chain.emitters, totals)
        return totals

    def edge_uses(self) -> Array:
        """After `backward`: the expected uses of each edge, (E,), or (n, E) if their probabilities vary."""
        chain = self.chain
        if isinstance(self.moves, Tiles):
            pairs = products(self.filtered.T, self.predicted.T)
            return np.asarray(pairs[chain.sources, chain.targets] * chain.probabilities)
        counts = np.empty((len(chain.incoming.order), 1 if self.covariates is None else self.n))
        count_edges(self.ring, self.moves, self.filtered, self.predicted, counts)
        uses = np.zeros((len(chain.sources), counts.shape[1]))
        uses[chain.incoming.order] = counts
        if isinstance(self.ring, Scaled) and chain.least_log_probability < _LOG_FLOOR:
            logs = (
                chain.log_probabilities[:, None] if self._log_transitions is None else self._log_transitions
            )
            was_raised = logs < _LOG_FLOOR
            uses[was_raised] *= np.exp(logs[was_raised] - _LOG_FLOOR)
        return uses[:, 0] if self.covariates is None else uses.T

    def firsts_and_lasts(self) -> Array:
        """After `backward`: how many sequences that begin, and that end, in each chain state."""
        totals = np.zeros((2, self.chain.size))
        reorder.sum_at_ends(self.smoothed, self.marks, totals)
        return totals

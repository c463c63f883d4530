"""One block: a few chunks side by side, their densities, and the kernels run on them."""

import numpy as np

from sojourn.common.arrays import Array, divide
from sojourn.engine.cpu.chunking import LANES
from sojourn.inference.problem import Problem
from sojourn.kernels import interleave as reorder
from sojourn.kernels.backtrace import backtrace
from sojourn.kernels.backward import backward, count_edges, count_edges_by_sequence
from sojourn.kernels.buffers import ROW_MULTIPLE, aligned, columns
from sojourn.kernels.density_table import tabulate
from sojourn.kernels.emission.lookup import tally
from sojourn.kernels.emission.moments import products
from sojourn.kernels.forward import BOUNDED, FAILED, forward
from sojourn.kernels.simd.density_layouts import DensityTable, LogDensities
from sojourn.kernels.simd.semirings import (
    FLOOR,
    SAFE,
    USE_LOGS,
    Log,
    MaxPlus,
    Scaled,
    Semiring,
    UnderflowPolicy,
)
from sojourn.kernels.simd.transition_layouts import TILE, DenseTiles

_NOT_KEPT = np.empty((0, 0))
_LOG_FLOOR = np.log(FLOOR)


class Block:
    """Its arrays are (states or columns, n), in the row order that `kernels.rows` describes.

    What crosses the ends of the chunks comes and goes as (chunks, chain states) log-probabilities.
    """

    semiring: Semiring
    was_bounded: bool
    filtered = predicted = smoothed = log_normalizers = path = _NOT_KEPT

    def __init__(
        self, problem: Problem, begins: Array, lengths: Array, maximises: bool, in_a_row: bool = False
    ) -> None:
        """Chunks `in_a_row` run one after another, each from the exit of the last."""
        self.problem, self.chain, rows = problem, problem.chain, problem.rows
        self.used, self.in_a_row = len(begins), in_a_row
        self.width = 1 if self.used == 1 or in_a_row else LANES
        self.numbers = Scaled((0,) * self.width)
        self.n_chunks = self.used + -self.used % self.width
        # An odd multiple, so that the states' rows fall in different sets of the cache.
        unit = max(ROW_MULTIPLE // self.width, 1)
        self.n = (-(-max(lengths.tolist()) // unit) | 1) * unit * self.n_chunks
        self.marks, self.spans = np.empty(self.n, np.uint8), np.empty((2, self.n_chunks))
        reorder.lay_out(rows.stops, begins, lengths, self.width, self.spans, self.marks)

        self.values = self.gather(rows.values).T
        self.covariates = self._log_transitions = None
        if (covariates := rows.finite_covariates) is not None:
            # The move out of a row is governed by the covariates of the row after it.
            self.covariates = self.gather(covariates, np.minimum(self.spans + 1, len(covariates) - 1)).T
            self._log_transitions = self.chain.log_probabilities_into(self.covariates).T
        padded = self.chain.size + TILE
        self.scratch = aligned(3 * padded, self.width).reshape(3, padded, self.width)
        self.semiring = MaxPlus(self.numbers.lanes) if maximises else self.numbers
        self.densities = self._densities()

    def _densities(self) -> LogDensities | DensityTable:
        if (table := self.problem.table(self.semiring)) is not None:
            return DensityTable(self.values.T, table)
        return self._cells() if self.width > 1 else tabulate(self.semiring, self._cells())

    def _cells(self) -> LogDensities:
        labels = self.problem.rows.labels
        labels = None if labels is None else self.gather(labels[:, None])[0]
        return LogDensities(columns(self.problem.log_densities_of(self.values, labels)))

    def gather(self, values: Array, spans: Array | None = None) -> Array:
        block, source = aligned(values.shape[1], self.n), np.asarray(values).view()
        source.flags.writeable = False  # so that one compiled kernel serves writable and read-only data
        reorder.interleave(self.numbers, source, self.spans if spans is None else spans, block)
        return block

    def scatter(self, block: Array, values: Array) -> None:
        reorder.deinterleave(self.numbers, block, self.spans, values)

    def _lanes_of(self, vectors: Array) -> Array:
        lanes = np.empty((self.chain.size, self.n_chunks))
        lanes[:, : self.used], lanes[:, self.used :] = vectors.T, -np.inf
        return lanes

    def forward(
        self, entries: Array, keep: tuple[str, ...] = (), underflow: UnderflowPolicy = USE_LOGS
    ) -> tuple[Array, Array]:
        """Return the exits and the evidence, and keep the named tables. Fall back on logs where needed."""
        chain = self.chain
        for name in keep:
            setattr(self, name, aligned(1 if name == "log_normalizers" else chain.size, self.n))
        while True:
            boundary, log_likelihoods = self._lanes_of(entries), np.zeros((1, self.n_chunks))
            self._by_row = (
                None if self._log_transitions is None else self.semiring.encode(self._log_transitions)
            )
            self.moves = chain.moves(self.semiring, self._by_row)
            model = (
                self.semiring,
                self.moves,
                chain.min_transition,
                underflow,
                *chain.ends(self.semiring),
                chain.emitters,
            )
            data = self.densities, self.marks, self.in_a_row
            tables = self.filtered, self.predicted, self.log_normalizers
            if (
                outcome := forward(*model, *data, boundary, log_likelihoods, *tables, self.scratch)
            ) != FAILED:
                break
            self.semiring = Log(self.semiring.lanes)
            self.densities = self._densities()
        del data, self.densities  # their memory serves what comes next, while it is in the cache
        self.was_bounded = outcome == BOUNDED
        return boundary.T[: self.used], log_likelihoods[0, : self.used]

    def backward(self, later: Array, keep_filtered: bool) -> Array:
        """Go back from the state in the row after each chunk; return the state in its first row."""
        chain, boundary, end = self.chain, self._lanes_of(later), self.chain.ends(self.semiring)[1]
        if isinstance(self.semiring, MaxPlus):
            states, self.path = boundary.argmax(axis=0)[None].astype(float), aligned(1, self.n)
            model = self.semiring, self.moves, end, chain.emitters
            backtrace(*model, self.marks, states, self.filtered, self.path, self.scratch)
            return np.where(states.T[: self.used] == np.arange(chain.size), 0.0, -np.inf)
        self.smoothed = aligned(chain.size, self.n) if keep_filtered else self.filtered
        moves = chain.moves(self.semiring, self._by_row, reverse=True)
        tables = self.filtered, self.predicted, self.smoothed
        backward(
            self.semiring,
            moves,
            end,
            self.marks,
            boundary,
            *tables,
            self.scratch,
            isinstance(self.semiring, Log),
        )
        return boundary.T[: self.used]

    def filtered_probabilities(self) -> Array:
        """After `forward`: (K, n), P(state | rows so far)."""
        filtered = self.filtered
        if isinstance(self.semiring, Log):
            np.exp(filtered - np.nan_to_num(filtered.max(axis=0)), out=filtered)
        filtered *= divide(1.0, filtered.sum(axis=0))
        if isinstance(self.semiring, Scaled):
            filtered *= filtered > SAFE  # anything smaller may be only the floor
        return self._by_state(filtered)

    def posteriors(self) -> Array:
        """After `backward`: (K, n), P(state | whole sequence)."""
        return self._by_state(self.smoothed)

    def _by_state(self, probabilities: Array) -> Array:
        """Probabilities of chain states, added up into those of the emission's states."""
        if self.chain.is_plain:
            return probabilities
        totals = np.zeros((self.chain.n_emitters, self.n))
        reorder.add_rows(probabilities, self.chain.emitters, totals)
        return totals

    def transition_counts(self) -> Array:
        """After `backward`: the expected uses of each edge, (E,), or (n, E) if their probabilities vary."""
        chain = self.chain
        if isinstance(self.moves, DenseTiles):
            pairs = products(self.filtered.T, self.predicted.T)
            return np.asarray(pairs[chain.sources, chain.targets] * chain.probabilities)
        counts = np.empty((len(chain.incoming.order), 1 if self.covariates is None else self.n))
        count_edges(self.semiring, self.moves, self.filtered, self.predicted, counts)
        uses = np.zeros((len(chain.sources), counts.shape[1]))
        uses[chain.incoming.order] = counts
        self._at_true_weights(uses)
        return uses[:, 0] if self.covariates is None else uses.T

    def transition_counts_by_sequence(self) -> tuple[Array, Array]:
        """After `backward`: the block's sequences (m,), and the expected moves along each edge (m, E)."""
        chain, stops = self.chain, self.problem.rows.stops
        steps = np.arange(self.n // self.n_chunks)[:, None]
        begins, lasts = self.spans.reshape(2, -1, 1, self.width)
        rows = np.minimum(begins + steps, lasts).ravel()
        sequences, slots = np.unique(stops.searchsorted(rows, side="right"), return_inverse=True)
        slots = slots[None].astype(float)
        if chain.varies:
            return sequences, tally(slots.T, self.transition_counts(), len(sequences)).T
        found, counts = (
            np.zeros((len(sequences), len(chain.possible))),
            np.zeros((len(sequences), len(chain.sources))),
        )
        edges = chain.edges(self.semiring, reverse=False)
        count_edges_by_sequence(self.semiring, edges, self.filtered, self.predicted, self.marks, slots, found)
        counts[:, chain.incoming.order] = found
        return sequences, self._at_true_weights(counts.T).T

    def _at_true_weights(self, counts: Array) -> Array:
        """Counts (E, ...) less what `Scaled` added to them by raising tiny weights to its floor."""
        chain = self.chain
        if isinstance(self.semiring, Scaled) and chain.least_log_probability < _LOG_FLOOR:
            logs = (
                chain.log_probabilities[:, None] if self._log_transitions is None else self._log_transitions
            )
            if (logs < _LOG_FLOOR).any():
                counts *= np.exp(np.minimum(logs - _LOG_FLOOR, 0))
        return counts

    def start_and_end_counts(self) -> Array:
        """After `backward`: how many sequences that begin, and that end, in each chain state."""
        totals = np.zeros((2, self.chain.size))
        reorder.sum_at_ends(self.smoothed, self.marks, totals)
        return totals

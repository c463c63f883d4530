"""One block: a few chunks side by side, their densities, and the kernels run on them."""

import math
from typing import Any

import numpy as np

from sojourn.common.arrays import Array, divide, log
from sojourn.engine.cpu.pool import single_threaded_blas
from sojourn.inference.problem import Problem
from sojourn.kernels import interleave
from sojourn.kernels.backtrace import backtrace
from sojourn.kernels.backward import backward, count_edges, count_edges_by_sequence
from sojourn.kernels.buffers import ROW_MULTIPLE, aligned, columns
from sojourn.kernels.chain import rows_in_order
from sojourn.kernels.densities import Densities, DensityTable, LogDensities, SquaredDistances, strip_shape
from sojourn.kernels.emission.lookup import tally
from sojourn.kernels.emission.moments import products
from sojourn.kernels.forward import BOUNDED, EXACT, FAILED, forward
from sojourn.kernels.pairs import pairs_by_sequence
from sojourn.kernels.simd import semirings
from sojourn.kernels.simd.semirings import Log, MaxPlus, Scaled, Semiring, UnderflowPolicy
from sojourn.kernels.simd.transition_layouts import PADDING, DenseTiles, GroupedEdges

_NOT_KEPT = np.empty((0, 0))
_NO_EMITTERS = np.empty(0, np.uint32)
_MANY_STATES = 24  # from which BLAS multiplies tables faster than `products`
_AGREEMENT = 1e-6
_LOG_FLOOR = math.log(semirings.FLOOR)


class Block:
    """Chunks of a problem, with their rows interleaved as `kernels.interleave` describes.

    Tables are (states or columns, n). Vectors that cross the chunks' ends come and go as
    (chunks, chain states) log-probabilities. `consecutive` chunks run one after another in a single lane,
    each from the exit of the last.
    """

    semiring: Semiring
    was_bounded: bool
    filtered = predicted = smoothed = log_normalizers = path = _NOT_KEPT

    def __init__(
        self, problem: Problem, begins: Array, lengths: Array, width: int, maximises: bool, consecutive: bool
    ) -> None:
        self.problem, self.chain, rows = problem, problem.chain, problem.rows
        self.n_chunks, self.width, self.consecutive = len(begins), width, consecutive
        self._numbers = Scaled((0,) * width)
        self.semiring = MaxPlus(self._numbers.lanes) if maximises else self._numbers

        self._n_lanes = self.n_chunks + -self.n_chunks % width
        # The steps are an odd multiple of the unit, so that the states' rows fall in different cache sets.
        unit = ROW_MULTIPLE // width
        self._n_steps = (math.ceil(max(lengths.tolist()) / unit) | 1) * unit
        self.n = self._n_steps * self._n_lanes
        self._marks, self._spans = np.empty(self.n, np.uint8), np.empty((2, self._n_lanes), np.intp)
        interleave.lay_out(rows.stops, begins, lengths, width, self._spans, self._marks)

        self.covariates = None
        if (covariates := rows.finite_covariates) is not None:
            # The move out of a row is governed by the covariates of the row after it.
            self.covariates = self._gather(covariates, np.minimum(self._spans + 1, len(covariates) - 1)).T
        self.start_covariates = None
        if rows.start_covariates is not None:
            self.start_covariates = self._gather(rows.start_covariates, self._spans).T
        self._scratch = aligned(3, self.chain.size + PADDING, width)
        self._values: Array | None = None
        self._densities = self._find_densities()

    @property
    def values(self) -> Array:
        """(n, D): the block that the emission sees. A table of densities does without it."""
        if self._values is None:
            self._values = self._gather(self.problem.rows.values, self._spans).T
        return self._values

    def _find_densities(self) -> Densities:
        problem, labels = self.problem, self.problem.rows.labels
        if (table := problem.density_table(self.semiring)) is not None:
            entries = np.empty((1, self.n), np.uint32)
            interleave.interleave(
                _read_only(problem.rows.values), self._spans, self.width, len(table) - 2, entries
            )
            return DensityTable(entries[0], table)
        if (squares := problem.squares) is not None:
            return SquaredDistances(self.values.T, squares)
        if labels is not None:
            labels = self._gather(labels[:, None], self._spans)[0]
        return LogDensities(columns(problem.log_densities_of(self.values, labels, self.start_covariates)))

    def _gather(self, values: Array, spans: Array) -> Array:
        """From the problem's (T, columns) to this block's (columns, n)."""
        table = aligned(values.shape[1], self.n)
        interleave.interleave(_read_only(values), spans, self.width, None, table)
        return table

    def scatter(self, table: Array, values: Array) -> None:
        """Write this block's (columns, n) into its rows of `values` (T, columns)."""
        interleave.deinterleave(table, self._spans, self.width, values)

    def _in_lanes(self, vectors: Array) -> Array:
        """(chain states, lanes), with no mass in the spare lanes."""
        if self.n_chunks == self._n_lanes:
            return vectors.T.copy()
        lanes = np.empty((self.chain.size, self._n_lanes))
        lanes[:, : self.n_chunks], lanes[:, self.n_chunks :] = vectors.T, -np.inf
        return lanes

    def forward(
        self,
        entries: Array,
        keep: tuple[str, ...] = (),
        underflow: UnderflowPolicy = semirings.USE_LOGS,
        checks_bound: bool = False,
    ) -> tuple[Array, Array]:
        """The chunks' exits and log-likelihoods, from their entries. It fills the tables named in `keep`.

        With `checks_bound`, a lower bound stands only if the upper one agrees; otherwise logs take over.
        """
        for name in keep:
            setattr(self, name, aligned(1 if name == "log_normalizers" else self.chain.size, self.n))
        tables = self.filtered, self.predicted, self.log_normalizers
        self._lay_out_moves()
        outcome, exits, log_likelihoods = self._try_forward(entries, underflow, tables)
        if outcome == BOUNDED and checks_bound:
            outcome = EXACT if self._meets_upper_bound(entries, log_likelihoods) else FAILED
        if outcome == FAILED:
            self.semiring = Log(self.semiring.lanes)
            self._densities = self._find_densities()
            self._lay_out_moves()
            outcome, exits, log_likelihoods = self._try_forward(entries, underflow, tables)
        del self._densities  # their memory serves what comes next, while it is in the cache
        self.was_bounded = outcome == BOUNDED
        return exits.T[: self.n_chunks], log_likelihoods[0, : self.n_chunks]

    def _meets_upper_bound(self, entries: Array, lower: Array) -> bool:
        outcome, _, upper = self._try_forward(entries, semirings.UPPER_BOUND, (_NOT_KEPT,) * 3)
        return outcome != FAILED and bounds_agree(lower[0, : self.n_chunks], upper[0, : self.n_chunks])

    def _lay_out_moves(self) -> None:
        chain, semiring = self.chain, self.semiring
        self._by_row = None if self.covariates is None else chain.weights_into(semiring, self.covariates)
        self._moves = chain.moves(semiring, self._by_row)

    def _try_forward(
        self, entries: Array, underflow: UnderflowPolicy, tables: tuple[Array, Array, Array]
    ) -> tuple[int, Array, Array]:
        chain, semiring = self.chain, self.semiring
        start, end = chain.ends(semiring)
        boundary, log_likelihoods = self._in_lanes(entries), np.zeros((1, self._n_lanes))
        outcome = forward(
            semiring,
            self._moves,
            chain.min_transition,
            underflow,
            start,
            end,
            chain.padded_emitters,
            self._densities,
            self._marks,
            self.consecutive,
            boundary,
            log_likelihoods,
            *tables,
            aligned(*strip_shape(chain.n_emitters)),
            self._scratch,
        )
        return outcome, boundary, log_likelihoods

    def backward(self, after: Array, keep_filtered: bool) -> Array:
        """From the smoothed vector of the row after each chunk, to that of its first row.

        It fills `smoothed`, over `filtered` unless that is to be kept; or in max-plus, `path`.
        """
        chain, semiring, boundary = self.chain, self.semiring, self._in_lanes(after)
        end, marks, scratch = chain.ends(semiring)[1], self._marks, self._scratch
        if isinstance(semiring, MaxPlus):
            self.path, emits = aligned(1, self.n), _NO_EMITTERS if chain.is_plain else chain.emitters
            backtrace(
                semiring, self._incoming(), end, emits, marks, boundary, self.filtered, self.path, scratch
            )
            return boundary.T[: self.n_chunks]
        self.smoothed = aligned(chain.size, self.n) if keep_filtered else self.filtered
        moves = chain.moves(semiring, self._by_row, reverse=True)
        backward(semiring, moves, end, marks, boundary, self.filtered, self.predicted, self.smoothed, scratch)
        return boundary.T[: self.n_chunks]

    def _incoming(self) -> Any:
        """The moves, in a layout that lists the edges into each state."""
        return (
            self.chain.edges(self.semiring, False) if isinstance(self._moves, GroupedEdges) else self._moves
        )

    def filtered_probabilities(self) -> Array:
        """After `forward`: (K, n), P(state | rows so far)."""
        filtered = self.filtered
        if isinstance(self.semiring, Log):
            np.exp(filtered - np.nan_to_num(filtered.max(axis=0)), out=filtered)
        filtered *= divide(1.0, filtered.sum(axis=0))
        if isinstance(self.semiring, Scaled):
            filtered *= filtered > semirings.SAFE  # anything smaller may be only the floor
        return self._by_state(filtered)

    def weigh(self) -> None:
        """After `backward`: scale the posteriors and the counts to come by the weights of their sequences."""
        assert self.problem.rows.row_weights is not None
        weights = self._gather(self.problem.rows.row_weights[:, None], self._spans)
        self.smoothed *= weights
        if isinstance(self.semiring, Log):
            self.predicted += log(weights)
        else:
            self.predicted *= weights

    def posteriors(self) -> Array:
        """After `backward`: (K, n), P(state | whole sequence)."""
        return self._by_state(self.smoothed)

    def _by_state(self, probabilities: Array) -> Array:
        """The probabilities of chain states, added up into those of the model's states."""
        if self.chain.is_plain:
            return probabilities
        totals = np.zeros((self.chain.n_emitters, self.n))
        interleave.add_rows(probabilities, self.chain.emitters, totals)
        return totals

    def transition_counts(self) -> Array:
        """After `backward`: the expected moves along each edge, (E,); or (n, E), if their weights vary."""
        chain, ratios = self.chain, self.predicted
        if isinstance(self._moves, DenseTiles):
            if chain.size < _MANY_STATES:
                pairs = products(self.filtered.T, ratios.T)
            else:
                with single_threaded_blas():
                    pairs = self.filtered @ ratios.T
            return np.asarray(pairs[chain.sources, chain.targets] * chain.probabilities)
        found = aligned(len(chain.possible), self.n if chain.varies else 1)
        count_edges(self.semiring, self._incoming(), self.filtered, ratios, found)
        counts = self._by_edge(found)
        return counts.T if chain.varies else counts[:, 0]

    def transition_counts_by_sequence(self) -> tuple[Array, Array]:
        """After `backward`: the block's sequences (m,), and the expected moves along each edge (m, E)."""
        begins, lasts = self._spans.reshape(2, -1, 1, self.width)
        rows = np.minimum(begins + np.arange(self._n_steps)[:, None], lasts).ravel()
        if isinstance(self._moves, DenseTiles):
            return self._dense_counts_by_sequence(rows)
        sequences, slots = np.unique(self.problem.rows.stops.searchsorted(rows, "right"), return_inverse=True)
        slots = slots[None].astype(float)
        if self.chain.varies:
            return sequences, tally(slots.T, self.transition_counts(), len(sequences)).T
        edges = self.chain.edges(self.semiring, reverse=False)
        found = np.zeros((len(sequences), len(self.chain.possible)))
        count_edges_by_sequence(
            self.semiring, edges, self.filtered, self.predicted, self._marks, slots, found
        )
        return sequences, self._by_edge(found.T).T

    def _dense_counts_by_sequence(self, rows: Array) -> tuple[Array, Array]:
        chain, size = self.chain, self.chain.size
        ends = rows[self._marks & (interleave.ENDS_SEQUENCE | interleave.ENDS_CHUNK) > 0]
        sequences, slots = np.unique(self.problem.rows.stops.searchsorted(ends, "right"), return_inverse=True)
        sums, pairs = aligned(size + 1, (size + 2) * self.width), np.zeros((len(sequences), size, size))
        sums.fill(0.0)
        pairs_by_sequence(self._numbers, self.filtered, self.predicted, self._marks, slots, sums, pairs)
        cells = chain.sources * size + chain.targets
        return sequences, pairs.reshape(len(pairs), -1).take(cells, axis=1) * chain.probabilities

    def _by_edge(self, found: Array) -> Array:
        """(E, ...), from a kernel's counts of the possible edges, and at the edges' true weights."""
        chain = self.chain
        if self._by_row is None:
            counts = np.zeros((len(chain.sources), found.shape[1]))
            counts[chain.incoming.order] = found
            has_tiny = chain.least_log_probability < _LOG_FLOOR
        else:
            counts = rows_in_order(found, chain.incoming.order.argsort())
            has_tiny = bool(((self._by_row < semirings.SAFE) & (self._by_row > 0)).any())
        if isinstance(self.semiring, Scaled) and has_tiny:  # they were counted as if at the floor
            counts *= np.exp(np.minimum(chain.log_probabilities_into(self.covariates).T - _LOG_FLOOR, 0))
        return counts

    def start_and_end_counts(self) -> Array:
        """After `backward`: (2, S), the expected sequences that begin, and that end, in each chain state."""
        totals = np.zeros((2, self.chain.size))
        interleave.sum_at_ends(self.smoothed, self._marks, totals)
        return totals


def bounds_agree(lower: Array, upper: Array) -> bool:
    """Whether the chunks' log-likelihoods show the lower bound to be exact, as `underflow.py` argues."""
    return bool(np.isfinite(lower).all() and np.abs(upper - lower).max() < _AGREEMENT)


def _read_only(values: Array) -> Array:
    """A view, so that one compiled kernel serves writable and read-only data."""
    view = np.asarray(values).view()
    view.setflags(write=False)
    return view

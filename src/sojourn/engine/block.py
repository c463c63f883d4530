"""One block: a few stretches side by side, their densities, and the kernels run on them."""

import numpy as np

from sojourn.arrays import Array
from sojourn.engine.plan import LANES
from sojourn.engine.problem import Problem
from sojourn.errors import ModelError
from sojourn.kernels import rows as reorder
from sojourn.kernels.backtrace import backtrace
from sojourn.kernels.backward import backward, count_edges
from sojourn.kernels.buffers import ROW_MULTIPLE, aligned, columns
from sojourn.kernels.forward import forward
from sojourn.kernels.primitives.layouts import TILE, Tiles
from sojourn.kernels.primitives.rings import Best, Log, Ring, Scaled
from sojourn.kernels.sums import products

_NOT_KEPT = np.empty((0, 0))


class Block:
    """Its arrays are (states or columns, n), in the row order that `kernels.rows` describes.

    What crosses the ends of the stretches comes and goes as (stretches, chain states) log-probabilities.
    """

    ring: Ring
    filtered = predicted = smoothed = row_evidence = path = _NOT_KEPT

    def __init__(self, problem: Problem, begins: Array, lengths: Array) -> None:
        self.problem, self.chain, rows = problem, problem.chain, problem.rows
        self.used = len(begins)
        self.width = 1 if self.used == 1 else LANES
        self.begins, self.lengths = np.zeros((2, self.width), np.intp)
        self.begins[: self.used], self.lengths[: self.used] = begins, lengths
        # An odd multiple, so that the states' rows fall in different sets of the cache.
        self.n = (-(-int(lengths.max()) * self.width // ROW_MULTIPLE) | 1) * ROW_MULTIPLE
        self.sequences = rows.stops.searchsorted(self.begins, side="right")
        self.marks = np.empty(self.n, np.uint8)
        reorder.mark_ends(rows.stops, self.sequences, self.begins, self.lengths, self.marks)

        self.values = self.gather(rows.values).T
        self.log_density = columns(self._log_density())
        self.covariates = self.edge_probabilities = None
        if rows.covariates is not None:
            self.covariates = self._next_covariates(rows.covariates)
            self.edge_probabilities = problem.transitions.probabilities_by_row(self.covariates).T
        padded = self.chain.size + TILE
        self.scratch = aligned(3 * padded, self.width).reshape(3, padded, self.width)

    def _log_density(self) -> Array:
        emission, labels = self.problem.emission, self.problem.rows.labels
        density = np.asarray(emission.log_density(self.values))
        if density.shape != (shape := (self.n, self.chain.n_emitters)):
            raise ModelError(f"{type(emission).__name__}.log_density gave shape {density.shape}, not {shape}")
        if labels is None:
            return density
        known = self.gather(labels[:, None])
        return np.asarray(
            density.T + np.where((known < 0) | (known == np.arange(shape[1])[:, None]), 0, -np.inf)
        ).T

    def _next_covariates(self, covariates: Array) -> Array:
        """Each row's move is governed by the covariates of the row after; those of no move are set to 0."""
        if len(covariates) == 1:
            return np.zeros((self.n, covariates.shape[1]))
        last = len(covariates) - 2
        begins = np.minimum(self.begins, last)
        following = self.gather(covariates[1:], begins, np.minimum(self.lengths, last + 1 - begins))
        return np.where(np.isfinite(following), following, 0.0).T

    def gather(self, values: Array, begins: Array | None = None, lengths: Array | None = None) -> Array:
        block, source = aligned(values.shape[1], self.n), np.asarray(values).view()
        source.flags.writeable = False  # so that one compiled kernel serves writable and read-only data
        if begins is None or lengths is None:
            begins, lengths = self.begins, self.lengths
        reorder.interleave(source, begins, lengths, block)
        return block

    def scatter(self, block: Array, values: Array) -> None:
        reorder.deinterleave(block, self.begins, self.lengths, values)

    def _lanes_of(self, vectors: Array) -> Array:
        lanes = np.full((self.chain.size, self.width), -np.inf)
        lanes[:, : self.used] = vectors.T
        return lanes

    def forward(self, entries: Array, best: bool, keep: tuple[str, ...] = ()) -> tuple[Array, Array]:
        """Return the exits and the evidence, and keep the named tables. Fall back on logs where needed."""
        for name in keep:
            setattr(self, name, aligned(1 if name == "row_evidence" else self.chain.size, self.n))
        lanes = (0,) * self.width
        for self.ring in (Best(lanes),) if best else (Scaled(lanes), Log(lanes)):
            boundary, evidence = self._lanes_of(entries), np.zeros((1, self.width))
            self.moves = self.chain.moves(self.ring, self.edge_probabilities)
            model = self.ring, self.moves, *self.chain.ends(self.ring), self.chain.emitters
            tables = self.filtered, self.predicted, self.row_evidence
            if forward(*model, self.log_density, self.marks, boundary, evidence, *tables, self.scratch):
                break
        return boundary.T[: self.used], evidence[0, : self.used]

    def backward(self, later: Array, keep_filtered: bool) -> Array:
        """Go back from the state in the row after each stretch; return the state in its first row."""
        end = self.chain.ends(self.ring)[1]
        if isinstance(self.ring, Best):
            states, self.path = self._lanes_of(later).argmax(axis=0).astype(np.uint32), aligned(1, self.n)
            edges = self.chain.edges(self.ring, self.edge_probabilities)
            backtrace(
                edges, end, self.chain.emitters, self.marks, self.filtered, self.lengths, states, self.path
            )
            return np.where(states[: self.used, None] == np.arange(self.chain.size), 0.0, -np.inf)
        boundary = self._lanes_of(later)
        self.smoothed = aligned(self.chain.size, self.n) if keep_filtered else self.filtered
        moves = self.chain.moves(self.ring, self.edge_probabilities, reverse=True)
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
            assert chain.probabilities is not None
            pairs = products(self.filtered.T, self.predicted.T)
            return np.asarray(pairs[chain.sources, chain.targets] * self.ring.encode(chain.probabilities))
        counts = np.empty((len(chain.incoming.order), 1 if self.covariates is None else self.n))
        count_edges(self.ring, self.moves, self.filtered, self.predicted, counts)
        uses = np.zeros((len(chain.sources), counts.shape[1]))
        uses[chain.incoming.order] = counts
        return uses[:, 0] if self.covariates is None else uses.T

    def first_and_last_rows(self) -> tuple[Array, Array]:
        """Where in the block sequences begin, and where they end."""
        lasts = np.flatnonzero((self.marks & reorder.ENDS_SEQUENCE).view(bool))
        begins = np.where(self.sequences > 0, self.problem.rows.stops[self.sequences - 1], 0)
        following = lasts[self.marks[lasts] == reorder.ENDS_SEQUENCE] + self.width
        return np.concatenate([np.flatnonzero((begins == self.begins)[: self.used]), following]), lasts

"""Where the Viterbi path through a record is in an island, at two bytes a base."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from sojourn.common.arrays import Array, log, slices
from sojourn.errors import ImpossibleSequenceError, ModelError
from sojourn.files.fasta import Record
from sojourn.functional import Graph
from sojourn.model import HMM
from sojourn.tasks.islands.models import base_probabilities, island_states


class Contigs(NamedTuple):
    """A record's runs of bases between gaps. Each is decoded as a sequence of its own."""

    bases: Array
    """(T,): the runs stacked, as `Record.bases` codes them."""
    starts: Array
    """(N,): where each begins in the record."""
    lengths: Array
    """(N,)."""

    @classmethod
    def of(cls, record: Record) -> Self:
        edges = _edges(lambda rows: ~record.part(rows.start, rows.stop).gaps(), len(record))
        starts, stops = edges[::2], edges[1::2]
        return cls(record.bases(skip_gaps=True), starts, stops - starts)


class Decoder:
    """A model of islands, laid out once for any number of records."""

    def __init__(self, model: HMM) -> None:
        is_island = island_states(model)
        self._n_states, self._n_island_states = len(is_island), int(is_island.sum())
        model = model.reorder(np.argsort(~is_island, kind="stable"))  # islands first
        # A row for each base, and one of zeros for an unknown base, which favours no state.
        self._log_densities = np.pad(log(base_probabilities(model)).T, ((0, 1), (0, 0)))
        if model.transitions.covariate_names():
            raise ModelError("a model of islands cannot have covariates, as a genome gives none")
        self._graph = Graph.of(model.transitions, model.initial)

    def stays(self, contigs: Contigs, on_decoded: Callable[[float], None] = lambda share: None) -> Array:
        """(n, 2): the start and stop in the record of each stay in the island states."""
        if not len(contigs.bases):
            return np.empty((0, 2), np.intp)
        states, begins = self._viterbi(contigs, on_decoded), contigs.lengths.cumsum() - contigs.lengths
        edges = _edges(lambda rows: states[rows] < self._n_island_states, len(states))
        edges = np.unique(np.concatenate([edges, begins, [len(states)]]))  # a stay ends with its contig
        stays = np.column_stack([edges[:-1], edges[1:]])[states[edges[:-1]] < self._n_island_states]
        contig = begins.searchsorted(stays[:, :1], side="right") - 1
        return np.asarray(stays - begins[contig] + contigs.starts[contig])

    def _viterbi(self, contigs: Contigs, on_decoded: Callable[[float], None]) -> Array:
        states = np.empty(len(contigs.bases), np.min_scalar_type(self._n_states))
        try:
            self._graph.viterbi(
                self._log_densities, contigs.lengths, rows=contigs.bases, out=states, progress=on_decoded
            )
        except ImpossibleSequenceError:
            raise ModelError("the model gives this genome a probability of zero") from None
        on_decoded(1.0)
        return states


def _edges(mask_of: Callable[[slice], Array], length: int) -> Array:
    """The start and stop, in turn, of each run of True in a mask that is made a slice at a time."""
    edges, before = [], False
    for rows in slices(length):
        mask = mask_of(rows)
        edges.append(rows.start + np.flatnonzero(np.diff(mask, prepend=before)))
        before = bool(mask[-1])
    edges.append(np.array([length] if before else [], np.intp))
    return np.concatenate(edges)

"""Where the best path is in an island, found a window at a time so that memory stays small."""

from collections.abc import Callable

import numpy as np

from sojourn.common.arrays import Array, slices
from sojourn.data.sequences import Sequences
from sojourn.emissions.categorical import Categorical
from sojourn.errors import ImpossibleSequenceError, ModelError
from sojourn.files.fasta import UNKNOWN_BASE, Record
from sojourn.model import HMM
from sojourn.tasks.islands.models import base_probabilities, island_states

_WINDOW = 1 << 22
_MARGIN = 1 << 15  # bases decoded on each side of a window, in which the best paths have long since merged


class Decoder:
    def __init__(self, model: HMM) -> None:
        # Without symbols, the model reads base codes as they are.
        emission = Categorical().replace(probabilities=base_probabilities(model))
        is_island = island_states(model)
        islands_first = np.argsort(~is_island, kind="stable")
        self.model = model.replace(emission=emission, columns=None).reorder(islands_first)
        self.n_island_states = int(is_island.sum())

    def stays(self, record: Record, on_decoded: Callable[[float], None]) -> Array:
        """(n, 2): the start and stop of each stay in the island states."""
        edges, was_inside = [], False
        for window in slices(len(record), _WINDOW):
            lead = min(window.start, _MARGIN)
            inside = self._inside(record.part(window.start - lead, window.stop + _MARGIN))[lead:][:_WINDOW]
            edges.append(window.start + np.flatnonzero(np.diff(inside, prepend=was_inside)))
            was_inside = inside[-1]
            on_decoded(window.stop / len(record))
        return np.concatenate([*edges, np.full(int(was_inside), len(record))]).reshape(-1, 2)

    def _inside(self, record: Record) -> Array:
        """For each base, whether the best path is in an island. Each stretch between gaps is a sequence."""
        sequenced, inside = ~record.gaps(), np.zeros(len(record), bool)
        edges = np.flatnonzero(np.diff(sequenced, prepend=False, append=False))
        if len(edges):
            bases = record.bases()[sequenced]
            if bases.max() == UNKNOWN_BASE:
                bases = np.where(bases == UNKNOWN_BASE, np.float32(np.nan), bases)
            try:
                path = self.model.decode(Sequences(bases, lengths=edges[1::2] - edges[::2]))
            except ImpossibleSequenceError:
                raise ModelError("the model gives this genome a probability of zero") from None
            inside[sequenced] = path.states < self.n_island_states
        return inside

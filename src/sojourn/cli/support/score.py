"""The log-likelihood that `sojourn score` prints."""

import numpy as np

from sojourn.cli import inputs
from sojourn.common.arrays import Array
from sojourn.data.sequences import Sequences
from sojourn.errors import DataError
from sojourn.model import HMM
from sojourn.tables.series import Series


def score(model: HMM, series: Series) -> tuple[float, int]:
    """log P(the table's own steps | the steps from an earlier table), and the number of its own steps."""
    sequences = inputs.as_sequences(series, model)
    if series.earlier is None or (is_own := _own_steps(series)).all():
        return model.log_likelihood(sequences), sequences.n_rows
    own, earlier = _keyed(sequences, is_own), _keyed(sequences, ~is_own)
    try:
        return model.log_likelihood(own, after=earlier), own.n_rows
    except DataError:
        model.filter(sequences)  # meets the same fault, at a step that the series can find in its files
        raise


def _own_steps(series: Series) -> Array:
    """Whether each step has a row of the table in it."""
    is_own = np.zeros(len(series.rows), bool)
    is_own[series.step_of_row] = True
    return is_own


def _keyed(sequences: Sequences, is_kept: Array) -> Sequences:
    """Some of the steps, with their sequences' numbers as the keys that pair them."""
    numbers = np.repeat(np.arange(len(sequences)), sequences.lengths)
    keys, lengths = np.unique(numbers[is_kept], return_counts=True)
    kept = sequences.take(np.flatnonzero(is_kept), lengths)
    kept.keys = keys
    return kept

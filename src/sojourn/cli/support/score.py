"""The log-likelihood that `sojourn score` prints."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from sojourn.cli.inputs import Input
from sojourn.cli.models import as_sequences
from sojourn.common.arrays import Array
from sojourn.data.sequences import Sequences
from sojourn.errors import DataError
from sojourn.model import HMM
from sojourn.tables.observations import Observations


class Score(NamedTuple):
    log_likelihood: float
    n_steps: int
    n_sequences: int
    n_counted: float
    """The steps, each times the weight of its sequence."""


def score(model: HMM, source: Input, is_continued: bool) -> Score:
    """The score of all the data. If they go on from an earlier table, it is conditional on that one."""
    scores = source.map(partial(_score_later if is_continued else _score, model))
    log_likelihoods, n_steps, n_sequences, n_counted = zip(*scores, strict=True)
    return Score(math.fsum(log_likelihoods), sum(n_steps), sum(n_sequences), sum(n_counted))


def _score(model: HMM, series: Observations) -> Score:
    if not len(series.rows):  # differences leave nothing of sequences of one row
        return Score(0.0, 0, 0, 0)
    sequences = as_sequences(series, model)
    return Score(model.log_likelihood(sequences), sequences.n_rows, len(sequences), _counted(sequences))


def _score_later(model: HMM, series: Observations) -> Score:
    """log P(the steps with a row of the later table in them | the steps before those)."""
    steps = np.arange(len(series.rows))
    is_later = np.isin(steps, series.for_rows(steps))
    if is_later.all():
        return _score(model, series)
    sequences = as_sequences(series, model)
    later, earlier = _keyed(sequences, is_later), _keyed(sequences, ~is_later)
    try:
        return Score(
            model.log_likelihood(later, after=earlier), later.n_rows, len(sequences), _counted(later)
        )
    except DataError:
        model.filter(sequences)  # meets the same fault, at a step that the series can find in its files
        raise


def _counted(data: Sequences) -> float:
    return data.n_rows if data.weights is None else float(data.weights @ data.lengths)


def _keyed(sequences: Sequences, is_kept: Array) -> Sequences:
    """Some of the steps, with their sequences' numbers as the keys that pair them."""
    numbers = np.repeat(np.arange(len(sequences)), sequences.lengths)
    keys, lengths = np.unique(numbers[is_kept], return_counts=True)
    kept = sequences.take(np.flatnonzero(is_kept), lengths)
    kept.keys = keys
    return kept

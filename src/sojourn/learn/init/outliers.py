"""Finding the few subsequences of long data that a model explains far worse than the rest."""

import math
from functools import partial

import numpy as np

from sojourn.common.arrays import Array, spaced_indices
from sojourn.engine.base import Engine
from sojourn.inference.problem import Rows
from sojourn.learn.init import subsample
from sojourn.learn.training_set import TrainingSet
from sojourn.model import HMM

_STRANGEST, _SUSPECTS, _MOST_SURPRISES = 4, 64, 1 << 20
_LEAST_EXCESS = 20  # in log-likelihood, for a subsequence to be an outlier


def find_outliers(model: HMM, data: TrainingSet, engine: Engine) -> subsample.Sample | None:
    """The strangest subsequences, if any stand out."""
    sizes = data.counts.subsequences
    found = data.partitions.map(partial(_surprises, model, engine, _MOST_SURPRISES / sizes.sum()))
    typical, suspects, surprise, lengths = map(np.concatenate, zip(*found, strict=True))
    suspects += np.repeat(sizes.cumsum() - sizes, np.minimum(sizes, _SUSPECTS))
    excess = _excess(surprise, lengths, typical)
    strange: Array = np.argsort(-excess)[:_STRANGEST]
    strange = strange[excess[strange] > _LEAST_EXCESS]
    return data.take(suspects[strange]) if len(strange) else None


def _surprises(model: HMM, engine: Engine, share: float, rows: Rows) -> tuple[Array, Array, Array, Array]:
    """A subsequence's surprise is minus its log-likelihood per row.

    This gives that of an evenly spaced `share` of them; then the numbers, surprises and lengths of suspects.
    """
    begins, lengths = subsample.cut(rows)
    surprise = -np.add.reduceat(engine.log_normalizers(model.problem(rows)), begins) / lengths
    typical = surprise[spaced_indices(len(surprise), math.ceil(share * len(surprise)))]
    # In a small or an odd partition nothing may stand out, so the plain surprise has its say too.
    by_excess = (-_excess(surprise, lengths, typical)).argsort().argsort()
    ranks = np.minimum(by_excess, (-surprise).argsort().argsort())
    suspects = ranks.argsort()[:_SUSPECTS]
    return typical, suspects, surprise[suspects], lengths[suspects]


def _excess(surprise: Array, lengths: Array, typical: Array) -> Array:
    """How much log-likelihood each subsequence loses, beyond what a generous range of the typical would."""
    usual = np.quantile(typical, [0.02, 0.98])
    return np.asarray((surprise - usual[1] - np.ptp(usual) / 2) * lengths)

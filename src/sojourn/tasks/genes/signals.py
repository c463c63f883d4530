"""Signals: how much the DNA around a candidate site looks like a start, a splice site or a stop.

Each is a logistic regression on the words of up to four bases in a window. Near the site every offset has its
own weights, and further out offsets share them. A fit's weights are summed into one table, by band of offsets
and word of four, so that scoring a site takes one look-up for each offset.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sojourn.common.arrays import Array
from sojourn.kernels.running_sums import window_sums
from sojourn.tasks.genes.dna import N_BASES, Dna

_ORDER = 3
_N_WORDS = N_BASES ** (_ORDER + 1)
_NEAR = 24
_FAR_EDGES = np.array([28, 32, 40, 48, 64, 80, 104, 128])
_EDGES = np.concatenate([-_FAR_EDGES[::-1], np.arange(-_NEAR, _NEAR + 1), _FAR_EDGES])
_REACH = int(_EDGES[-1])
_BAND_OF_OFFSET = np.arange(len(_EDGES) - 1).repeat(np.diff(_EDGES))
_CORE = 10
_PART_EDGES = np.array([0, _REACH - _CORE, _REACH + _CORE, 2 * _REACH])
_FIRST_CELLS = (_BAND_OF_OFFSET * (_N_WORDS + 1)).astype(np.uint16)
"""Where each offset's row begins, in a flat table that has a last column for unknown words."""
TABLE_SHAPE = len(_EDGES) - 1, _N_WORDS

STRENGTHS = 0.5, 1.0, 2.0
"""The multiples of the prior's spread that a fit chooses among."""
_SPREAD_BY_ORDER = 1.0, 0.5, 0.35, 0.25
_OWN_SPREAD, _CORE_SPREAD, _SHARED_SPREAD = 0.06, 0.5, 0.06
_SHARING_WIDTHS = 4, 16, 64
_MOST_ITERATIONS, _SETTLED = 40, 1e-4
NEGATIVES_FOR_EACH = 20.0
"""What the false sites weigh in all, for each true one."""


def windows(dna: Dna) -> Array:
    """A view whose row p holds the word that ends at each offset from position p."""
    padded = np.pad(dna.words(_ORDER).astype(np.uint16), _REACH, constant_values=_N_WORDS)
    return sliding_window_view(padded, 2 * _REACH)


@dataclass(frozen=True, eq=False)
class Signal:
    """A site's score is the log-ratio of its likelihood as a true site to that as any other candidate."""

    table: Array
    bias: float

    @cached_property
    def _flat(self) -> Array:
        return np.pad(self.table.astype(np.float32), ((0, 0), (0, 1))).ravel()

    def parts(self, all_windows: Array, sites: Array) -> Array:
        """(sites, 3): what is added to the bias upstream, at the site, and downstream."""
        scores = np.empty((len(sites), len(_PART_EDGES) - 1))
        window_sums(all_windows, sites, self._flat, _FIRST_CELLS, _PART_EDGES, scores)
        return scores

    def scores(self, words: Array) -> Array:
        return np.asarray(self.parts(words, np.arange(len(words))).sum(axis=1) + self.bias)


NO_SIGNAL = Signal(np.zeros(TABLE_SHAPE), 0.0)


@dataclass(frozen=True, eq=False)
class Sample:
    """Windows of true and false sites. A false one stands for `weights` of its like."""

    words: Array
    is_true: Array
    weights: Array
    folds: Array

    def where(self, kept: Array) -> "Sample":
        return Sample(self.words[kept], self.is_true[kept], self.weights[kept], self.folds[kept])

    def balanced_weights(self) -> Array:
        scale = NEGATIVES_FOR_EACH * self.is_true.sum() / self.weights[~self.is_true].sum()
        return np.where(self.is_true, 1.0, self.weights * scale)

    def loss(self, signal: Signal) -> float:
        log_odds = signal.scores(self.words) - np.log(NEGATIVES_FOR_EACH)
        return float(self.balanced_weights() @ np.logaddexp(0, np.where(self.is_true, -log_odds, log_odds)))


def _prior_basis() -> Array:
    """(bands, functions): smooth functions of the offset, each scaled to the prior spread of its weight."""
    centres, widths = (_EDGES[:-1] + _EDGES[1:]) / 2, np.diff(_EDGES)
    own = np.diag(_OWN_SPREAD / np.sqrt(widths) + _CORE_SPREAD * np.exp(-(((centres - 1) / 6) ** 2)))
    shared = [
        _SHARED_SPREAD
        * np.maximum(1 - np.abs(centres - knot) / width, 0)
        * (side * centres > 0)
        * 2
        / width**0.5
        for width in _SHARING_WIDTHS
        for side in (-1, 1)
        for knot in side * np.arange(0, min(_REACH, 8 * width) + 1, width)
    ]
    return np.column_stack([own, *shared])


def fit_signal(sample: Sample, strength: float) -> Signal:
    """The most probable weights under a normal prior, whose spreads are multiplied by `strength`."""
    from scipy.optimize import minimize
    from scipy.sparse import csr_array
    from scipy.special import expit

    # The table's prior covariance is a product of one over bands and one over words, so the fit runs in the
    # coordinates that whiten both. Words are alike as far as they end alike.
    word = np.arange(_N_WORDS)
    alike = sum(
        spread**2
        * (
            (word[:, None] % N_BASES ** (order + 1) == word % N_BASES ** (order + 1))
            - N_BASES ** -(order + 1.0)
        )
        for order, spread in enumerate(_SPREAD_BY_ORDER)
    )
    basis = _prior_basis()
    by_band, by_word = strength * _square_root(basis @ basis.T), _square_root(np.asarray(alike))

    cells, weights = sample.words + _FIRST_CELLS, sample.balanced_weights()
    rows = np.arange(0, cells.size + 1, cells.shape[1], dtype=np.int32)
    shape = len(cells), TABLE_SHAPE[0] * (_N_WORDS + 1)
    design: Any = csr_array((np.ones(cells.size, np.float32), cells.ravel().astype(np.int32), rows), shape)

    def table_of(vector: Array) -> Array:
        return np.asarray(by_band @ vector[1:].reshape(TABLE_SHAPE) @ by_word.T)

    def objective(vector: Array) -> tuple[float, Array]:
        table = np.pad(table_of(vector), ((0, 0), (0, 1))).ravel().astype(np.float32)
        log_odds = (design @ table).astype(float) + vector[0] - np.log(NEGATIVES_FOR_EACH)
        loss = weights @ (np.logaddexp(0, log_odds) - sample.is_true * log_odds)
        misses = weights * (expit(log_odds) - sample.is_true)
        by_table = (misses.astype(np.float32) @ design).reshape(TABLE_SHAPE[0], -1)[:, :-1]
        gradient = (by_band.T @ by_table @ by_word).ravel() + vector[1:]
        return loss + vector[1:] @ vector[1:] / 2, np.append(misses.sum(), gradient)

    initial, options = np.zeros(1 + np.prod(TABLE_SHAPE)), {"maxiter": _MOST_ITERATIONS, "ftol": _SETTLED}
    best = minimize(objective, initial, jac=True, method="L-BFGS-B", options=options).x
    return Signal(table_of(best).round(4), round(float(best[0]), 4))


def _square_root(covariance: Array) -> Array:
    values, vectors = np.linalg.eigh(covariance)
    return np.asarray(vectors * np.sqrt(values.clip(0)) @ vectors.T)

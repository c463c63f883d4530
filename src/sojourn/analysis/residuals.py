"""One-step-ahead pseudo-residuals."""

from functools import partial
from typing import overload

import numpy as np
from scipy.special import ndtri_exp

from sojourn.analysis.predictive import Predictor
from sojourn.common.arrays import Array, FloatArray, slices
from sojourn.data.sequences import Sequences
from sojourn.data.types import ByRow, PandasSeries, PlainData, SequenceData
from sojourn.engine.base import Engine
from sojourn.errors import ModelError
from sojourn.kernels.buffers import columns
from sojourn.kernels.tails import lesser_tail
from sojourn.model import HMM, Seed, random_generator, require_model

_BLOCK_CELLS, _FEWEST_ROWS = 1 << 15, 16


@overload
def residuals(model: HMM, x: PlainData, *, seed: Seed = ..., engine: Engine | None = ...) -> FloatArray: ...
@overload
def residuals(
    model: HMM, x: SequenceData, *, seed: Seed = ..., engine: Engine | None = ...
) -> ByRow | PandasSeries: ...
def residuals(
    model: HMM, x: SequenceData, *, seed: Seed = 0, engine: Engine | None = None
) -> ByRow | PandasSeries:
    """Where each value fell in its distribution given the rows before it, as a standard normal quantile.

    Under the true model these pseudo-residuals are standard normal, and independent from row to row.

    Args:
        model: A model with all its parameters.
        x: T rows, in any form that `Sequences` takes.
        seed: Places a value that has a probability of its own, such as a count, at random within it.
        engine: By default, every core.

    Returns:
        (T,), or (T, D) for several modelled columns, in the order of `x` and with any pandas index. Missing
        cells, and rows that lack a lag or a covariate, give NaN.

    Examples:
        >>> model = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Gaussian([0, 5], [1, 1]), start=[1, 0])
        >>> sj.residuals(model, [0.5, -1.0, 9.0]).round(2)
        array([ 0.5 , -1.07,  4.51])
    """
    require_model(model, "residuals")
    data = Sequences.of(x)
    found = by_column(model, data, seed, engine)
    table = data.tabulate(np.column_stack(list(found.values())), list(found))
    if len(found) > 1:
        return table
    return table[:, 0] if data.index is None else table.iloc[:, 0]


def by_column(model: HMM, data: Sequences, seed: Seed, engine: Engine | None = None) -> dict[str, Array]:
    """The residuals of each modelled column, by name, with the rows stacked."""
    # A stream of its own: the same seed may have drawn the data, and its numbers would then match them.
    rng = random_generator(seed).spawn(1)[0]
    predictor = Predictor(model, data, engine)
    names = predictor.columns.modelled
    result = np.empty((len(names), data.n_rows))
    for run, log_states in predictor.predictions():
        values, uniforms = predictor.problem.rows.values[run], rng.random((len(log_states), len(names)))
        blocks = slices(len(values), max(_BLOCK_CELLS // model.n_states, _FEWEST_ROWS))
        score = partial(_score_block, predictor, values, log_states, uniforms, result[:, run])
        predictor.engine.map(score, list(blocks))
    return dict(zip(names, result, strict=True))


def _score_block(
    predictor: Predictor, values: Array, log_states: Array, uniforms: Array, result: Array, rows: slice
) -> None:
    """Fill these rows of `result` (D, n). The other arrays have a line for each of the n rows."""
    block = np.asfortranarray(values[rows], dtype=float)
    for column, name in enumerate(predictor.columns.modelled):
        cells = block[:, predictor.columns.position(name)]
        missing = np.isnan(cells)
        try:
            log_tails = predictor.log_tails(np.where(missing, 0.0, cells), block, column, log_states[rows])
        except NotImplementedError as lack:
            raise ModelError(f"there are no residuals for column {name!r}: {lack}") from None
        result[column, rows] = np.where(missing, np.nan, _normal_scores(log_tails, uniforms[rows, column]))


def _normal_scores(log_tails: Array, uniforms: Array) -> Array:
    """The normal quantile of P(below) + uniform * P(at), from the lesser tail, which keeps its digits."""
    tails = columns(log_tails.T)
    lesser_tail(tails, columns(uniforms[:, None]), lesser := np.empty((2, tails.shape[1])))
    return np.asarray(lesser[1] * ndtri_exp(lesser[0]))[: len(uniforms)]

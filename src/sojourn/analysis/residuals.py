"""One-step-ahead pseudo-residuals."""

from functools import partial
from typing import overload

import numpy as np
from scipy.special import ndtri_exp

from sojourn.analysis.predictive import Predictor, mixed_tails
from sojourn.common.arrays import Array, FloatArray, slices
from sojourn.data.sequences import Sequences
from sojourn.data.types import ByRow, PandasSeries, PlainData, SequenceData
from sojourn.emissions.base import Emission
from sojourn.emissions.schema import ColumnSchema
from sojourn.engine.base import Engine
from sojourn.errors import ModelError
from sojourn.kernels.buffers import columns
from sojourn.kernels.tails import lesser_tail
from sojourn.model import HMM, Seed, random_generator, require_model

_BLOCK_CELLS, _FEWEST_ROWS = 1 << 15, 16


@overload
def residuals(
    model: HMM, x: PlainData, *, seed: Seed = ..., engine: Engine | str | None = ...
) -> FloatArray: ...
@overload
def residuals(
    model: HMM, x: SequenceData, *, seed: Seed = ..., engine: Engine | str | None = ...
) -> ByRow | PandasSeries: ...
def residuals(
    model: HMM, x: SequenceData, *, seed: Seed = 0, engine: Engine | str | None = None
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
    return data.by_column(np.column_stack(list(found.values())), list(found))


def by_column(
    model: HMM, data: Sequences, seed: Seed, engine: Engine | str | None = None
) -> dict[str, Array]:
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
    block, emission = np.asfortranarray(values[rows], dtype=float), predictor.model.emission
    for d, name in enumerate(predictor.columns.modelled):
        try:
            scores = normal_scores(emission, predictor.columns, d, block, log_states[rows], uniforms[rows, d])
        except NotImplementedError as lack:
            raise ModelError(f"there are no residuals for column {name!r}: {lack}") from None
        result[d, rows] = scores


def normal_scores(
    emission: Emission, schema: ColumnSchema, column: int, block: Array, log_states: Array, uniforms: Array
) -> Array:
    """(n,): for a modelled column of a block, the normal quantile of P(below) + uniform * P(at)."""
    cells = block[:, schema.position(schema.modelled[column])]
    missing = np.isnan(cells)
    tails = columns(mixed_tails(emission, np.where(missing, 0.0, cells), block, column, log_states).T)
    lesser = np.empty((2, tails.shape[1]))  # the lesser tail keeps its digits
    lesser_tail(tails, columns(uniforms[:, None]), lesser)
    return np.where(missing, np.nan, (lesser[1] * ndtri_exp(lesser[0]))[: len(uniforms)])

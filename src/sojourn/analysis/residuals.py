"""One-step-ahead pseudo-residuals."""

from typing import overload

import numpy as np
from scipy.special import ndtri_exp

from sojourn.analysis.predictive import Predictor
from sojourn.common.arrays import Array, FloatArray, log
from sojourn.data.sequences import Sequences
from sojourn.data.types import ByRow, PandasSeries, PlainData, SequenceData
from sojourn.engine.base import Engine
from sojourn.errors import ModelError
from sojourn.model import HMM, Seed, random_generator, require_model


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
    columns = by_column(model, data, seed, engine)
    table = data.tabulate(np.column_stack(list(columns.values())), list(columns))
    if len(columns) > 1:
        return table
    return table[:, 0] if data.index is None else table.iloc[:, 0]


def by_column(model: HMM, data: Sequences, seed: Seed, engine: Engine | None = None) -> dict[str, Array]:
    """The residuals of each modelled column, by name, with the rows stacked."""
    # A stream of its own: the same seed may have drawn the data, and its numbers would then match them.
    rng = random_generator(seed).spawn(1)[0]
    predictor = Predictor(model, data, engine)
    names = predictor.columns.modelled
    result = np.empty((len(names), data.n_rows))
    for rows, block, log_states in predictor.predictions():
        uniforms = rng.random((len(block), len(names)))
        for column, name in enumerate(names):
            values = block[:, predictor.columns.position(name)]
            try:
                log_tails = predictor.log_tails(np.nan_to_num(values), block, column, log_states)
            except NotImplementedError as lack:
                raise ModelError(f"there are no residuals for column {name!r}: {lack}") from None
            scores = _normal_scores(log_tails, uniforms[:, column])
            result[column, rows] = np.where(np.isnan(values), np.nan, scores)
    return dict(zip(names, result, strict=True))


def _normal_scores(log_tails: Array, uniforms: Array) -> Array:
    """The normal quantile of P(below) + uniform * P(at), from the lesser tail, which keeps its digits."""
    below, at, above = log_tails
    with np.errstate(invalid="ignore"):
        lower, upper = np.logaddexp(below, at + log(uniforms)), np.logaddexp(above, at + log(1 - uniforms))
    return np.asarray(np.where(lower < upper, 1, -1) * ndtri_exp(np.minimum(lower, upper)))

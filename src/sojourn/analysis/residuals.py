"""One-step-ahead pseudo-residuals."""

from typing import Any

import numpy as np
from scipy.special import ndtri_exp

from sojourn.analysis.predictive import Predictor
from sojourn.common.arrays import Array, log
from sojourn.data.sequences import Sequences
from sojourn.errors import ModelError
from sojourn.model import HMM, Seed, random_generator, require_model


def residuals(model: HMM, x: Any, *, seed: Seed = 0) -> Any:
    """Where each value fell in its distribution given the rows before it, as a standard normal quantile.

    Under the true model they are standard normal, and independent from row to row. A value that has a
    probability of its own, such as a count, is placed at random within it. Missing cells, and rows that are
    only conditioned on, give NaN. The result is (T,), or (T, D) for several columns, with any pandas index.
    """
    require_model(model, "residuals")
    data = Sequences.of(x)
    columns = by_column(model, data, seed)
    table = data.tabulate(np.column_stack(list(columns.values())), list(columns))
    if len(columns) > 1:
        return table
    return table[:, 0] if data.index is None else table.iloc[:, 0]


def by_column(model: HMM, data: Sequences, seed: Seed) -> dict[str, Array]:
    """The residuals of each modelled column, by name, with the rows stacked."""
    # A stream of its own: the same seed may have drawn the data, and its numbers would then match them.
    rng, past = random_generator(seed).spawn(1)[0], Predictor(model, data)
    result = np.empty((len(past.columns), data.n_rows))
    for piece in past.pieces(0, data.n_rows):
        block, log_states = past.advance(piece)
        shares = rng.random((len(block), len(past.columns)))
        for column, name in enumerate(past.columns):
            values = block[:, past.sources.index((name, 0))]
            try:
                tails = past.log_tails(np.nan_to_num(values), block, column, log_states)
            except NotImplementedError as lack:
                raise ModelError(f"there are no residuals for column {name!r}: {lack}") from None
            result[column, piece] = np.where(
                np.isnan(values), np.nan, _normal_score(tails, shares[:, column])
            )
    return dict(zip(past.columns, result, strict=True))


def _normal_score(tails: Array, share: Array) -> Array:
    """Taken from the lesser tail, which keeps its digits."""
    below, at, above = tails
    with np.errstate(invalid="ignore"):
        lower, upper = np.logaddexp(below, at + log(share)), np.logaddexp(above, at + log(1 - share))
    return np.asarray(np.where(lower < upper, 1, -1) * ndtri_exp(np.minimum(lower, upper)))

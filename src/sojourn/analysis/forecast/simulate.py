"""Simulated futures."""

import numpy as np

from sojourn.analysis.forecast.origin import Origin, require_draws
from sojourn.common import limits
from sojourn.common.arrays import Array
from sojourn.data.types import SequenceData
from sojourn.emissions.base import as_numbers, numbers_at
from sojourn.emissions.schema import ColumnSchema
from sojourn.engine.base import Engine
from sojourn.model import HMM, Seed, random_generator, require_model
from sojourn.stream import Filter


def simulate(
    model: HMM,
    x: SequenceData | Filter,
    steps: int = 10,
    draws: int = 10_000,
    *,
    covariates: SequenceData | None = None,
    seed: Seed = None,
    engine: Engine | str | None = None,
) -> Array:
    """Draw futures that go on from where the data end: from their likely states, lags and length of stay.

    Args:
        model: A model with all its parameters.
        x: The rows so far, in any form that `Sequences` takes; or a `Filter` of this model.
        steps: The rows in each future.
        draws: How many futures, which are independent.
        covariates: If the model has any, a table of their future values: a row for each step, or for each
            step of each sequence.
        seed: A number or a Generator. Without it, each call draws afresh.
        engine: By default, every core.

    Returns:
        (draws, steps, D) values of the modelled columns; objects, if any column is text. Several sequences,
        or any that were read with `by=`, add a first axis in the order of `Sequences.keys`. With end
        probabilities a future may stop, and is then NaN, or None among objects.

    Examples:
        >>> model = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([2, 9]))
        >>> futures = sj.simulate(model, [1, 5, 11], steps=3, seed=0)
        >>> futures.shape, round(futures[:, 0].mean())
        ((10000, 3, 1), 8)
    """
    require_model(model, "simulate")
    origin = Origin(model, x, steps, covariates, engine)
    futures = as_values(draw_futures(origin, draws, seed), origin.columns)
    return futures if origin.n_sequences > 1 or origin.has_keys else futures[0]


def draw_futures(origin: Origin, draws: int, seed: Seed) -> Array:
    """(sequences, draws, steps, D), with each symbol as its position, and NaN once a future has ended."""
    require_draws(draws)
    width, rng = len(origin.columns.modelled), random_generator(seed).spawn(1)[0]
    limits.require(origin.n_sequences * draws * origin.steps * width, limits.RESULT_CELLS, "values to draw")
    result = np.full((origin.n_sequences, origin.steps, draws, width), np.nan)
    for by_step, future in zip(result, origin.futures, strict=True):
        has_ended = np.zeros(draws, bool)
        for own, (_, values, lasting) in zip(by_step, future.draws(draws, rng), strict=False):
            own[:] = values
            if lasting is not None:
                has_ended |= rng.random(draws) >= lasting
                own[has_ended] = np.nan
    return result.swapaxes(1, 2)


def as_values(drawn: Array, columns: ColumnSchema) -> Array:
    """Draws (..., D) with their symbols in place of those symbols' positions."""
    alphabets = {d: support for d, support in enumerate(columns.supports) if isinstance(support, tuple)}
    has_text = any(np.isnan(as_numbers(symbols)).any() for symbols in alphabets.values())
    if not has_text:
        for d, symbols in alphabets.items():
            drawn[..., d] = numbers_at(drawn[..., d], symbols)
        return drawn
    values = np.where(np.isnan(drawn), np.array(None), drawn)
    for d, symbols in alphabets.items():
        values[..., d] = np.array([*symbols, None], object)[
            np.nan_to_num(drawn[..., d], nan=-1).astype(np.intp)
        ]
    return values

"""The distribution of each row given only the rows before it, and how the row then turned out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sojourn.analysis import figures
from sojourn.analysis.forecast.origin import require_draws
from sojourn.analysis.forecast.summaries import Draws, RowSummary
from sojourn.analysis.predictive import Predictor
from sojourn.analysis.residuals import normal_scores
from sojourn.common import limits
from sojourn.common.arrays import Array, slices
from sojourn.data.column import Symbol
from sojourn.data.sequences import Sequences
from sojourn.data.types import ByRow, PandasSeries, SequenceData
from sojourn.emissions.base import log_sum, numbers_at
from sojourn.emissions.schema import ColumnSchema
from sojourn.engine.base import Engine
from sojourn.model import HMM, Seed, random_generator, require_model

DRAWS = 10_000
_MOST_SYMBOLS = 1000  # in a column whose symbols' probabilities are given
_BLOCK_CELLS, _FEWEST_ROWS = 1 << 16, 16


@dataclass(frozen=True, eq=False, repr=False)
class Predictions:
    """What `predictions` gives: a row for each of T, in the order of the data and with any pandas index.

    Examples:
        >>> model = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([2, 9]))
        >>> sj.predictions(model, [1, 5, 11]).probabilities.round(2).tolist()
        [[0.5, 0.5], [0.9, 0.1], [0.77, 0.23]]
    """

    times: Any
    """(T,): each row's time, if the data have times; otherwise None."""
    keys: Array | None
    """(T,): each row's sequence: its key, or else its number. None for a lone sequence without a key."""
    states: tuple[Symbol, ...]
    """The names of the K states."""
    probabilities: ByRow
    """(T, K): each state's probability, given the rows before."""
    columns: tuple[str, ...]
    """The names of the D modelled columns."""
    mean: ByRow | PandasSeries
    """(T,), or (T, D) for several columns. NaN for text, and where a lag or a covariate is missing."""
    quantiles: dict[float, ByRow | PandasSeries]
    """By level, in the shape of `mean`."""
    symbols: dict[str, dict[Symbol, Array]]
    """For each categorical column of up to 1,000 symbols, each symbol's probability (T,)."""
    observed: ByRow | PandasSeries
    """In the shape of `mean`: the values that then came."""
    residuals: ByRow | PandasSeries
    """In the shape of `mean`: as `residuals` gives them, or NaN for a family without a cdf."""
    log_score: Array | PandasSeries
    """(T,): log P(row, given the rows before). Higher is better. NaN if the row has nothing to score."""

    def table(self) -> dict[str, Array]:
        """The predictions as named columns, from which pandas or Polars can make a frame.

        Returns:
            Arrays of (T,). Of many symbols, only the likeliest 50 are listed.

        Examples:
            >>> model = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([2, 9]))
            >>> list(sj.predictions(model, [1, 5, 11], quantiles=0.9).table())
            ['p_0', 'p_1', 'observed', 'mean', 'q0.9', 'log_score']
        """
        found = {"observed": self.observed, "mean": self.mean} | figures.by_level("q", self.quantiles)
        return (
            figures.present(sequence=self.keys, time=self.times)
            | figures.by_state(self.states, self.probabilities)
            | figures.by_column(self.columns, found, self.symbols)
            | {"log_score": np.asarray(self.log_score)}
        )

    def __repr__(self) -> str:
        return figures.as_text(self.table())


def predictions(
    model: HMM,
    x: SequenceData,
    quantiles: Iterable[float] | float = (),
    *,
    after: SequenceData | None = None,
    draws: int = DRAWS,
    seed: Seed = 0,
    engine: Engine | str | None = None,
) -> Predictions:
    """For each row, what the model expected from the rows before it and from the row's own covariates.

    Args:
        model: A model with all its parameters.
        x: T rows, in any form that `Sequences` takes.
        quantiles: The levels, between 0 and 1.
        after: Earlier rows, from which each sequence goes on.
        draws: How many values to simulate in each row, for a mean or a quantile that has no formula.
        seed: For those values, and for the residuals of counts and symbols.
        engine: By default, every core.

    Returns:
        The states' probabilities, the means, the quantiles and the log scores.

    Examples:
        >>> model = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([2, 9]))
        >>> said = sj.predictions(model, [1, 5, 11], quantiles=[0.95])
        >>> said.mean.round(1), said.quantiles[0.95], said.log_score.round(1)
        (array([5.5, 2.7, 3.6]), array([13.,  9., 11.]), array([-2. , -3.3, -3.8]))
    """
    require_model(model, "predictions")
    require_draws(draws)
    data, levels = Sequences.of(x), figures.read_levels(quantiles)
    predictor, rng = Predictor(model, data, engine, after), random_generator(seed).spawn(1)[0]
    is_new = np.zeros(len(predictor.problem.rows), bool)
    is_new[predictor.new] = True
    found = predict(predictor, is_new, levels, draws, rng)
    return Predictions(**found.for_user(data, None, model.states, predictor.columns.modelled, levels))


class Predicted(NamedTuple):
    """The arrays of `Predictions` for n stacked rows. Figures are (n, D), and quantiles (n, L, D)."""

    probabilities: Array
    mean: Array
    quantiles: Array
    observed: Array
    residuals: Array
    log_score: Array
    symbols: dict[str, dict[Symbol, Array]]

    @staticmethod
    def joined(parts: Sequence["Predicted"], order: Array | slice = slice(None)) -> "Predicted":
        """The rows of all the parts, taken in this order. A symbol that a part lacks has probability 0."""
        symbols: dict[str, dict[Symbol, Array]] = {}
        for name in (name for name in parts[0].symbols if all(name in part.symbols for part in parts)):
            alphabet = dict.fromkeys(symbol for part in parts for symbol in part.symbols[name])
            symbols[name] = {
                symbol: np.concatenate(
                    [part.symbols[name].get(symbol, np.zeros(len(part.mean))) for part in parts]
                )[order]
                for symbol in alphabet
            }
        arrays: list[Any] = [
            np.concatenate(each)[order] for each in zip(*(p[:-1] for p in parts), strict=True)
        ]
        return Predicted._make([*arrays, symbols])

    def for_user(
        self,
        data: Sequences,
        rows: Array | None,
        states: tuple[Symbol, ...],
        names: tuple[str, ...],
        levels: Array,
    ) -> dict[str, Any]:
        """The fields of `Predictions`, given that these are those stacked `rows` of the data, or all."""
        keys = np.arange(len(data)) if data.keys is None and len(data) > 1 else data.keys
        keys = None if keys is None else keys.repeat(data.lengths)[slice(None) if rows is None else rows]
        own = data if rows is None else data.take(rows, np.array([len(rows)]))
        return {
            "times": None if own.times is None else own.put_back(own.times),
            "keys": None if keys is None else own.put_back(keys),
            "states": states,
            "probabilities": own.tabulate(self.probabilities, states),
            "columns": names,
            "quantiles": {
                level: own.by_column(self.quantiles[:, i], names) for i, level in enumerate(levels.tolist())
            },
            "symbols": {
                name: {symbol: own.put_back(cells) for symbol, cells in by_symbol.items()}
                for name, by_symbol in self.symbols.items()
            },
            "log_score": own.by_column(self.log_score[:, None], ["log_score"]),
        } | {field: own.by_column(getattr(self, field), names) for field in ("mean", "observed", "residuals")}


def predict(
    predictor: Predictor, is_wanted: Array, levels: Array, draws: int, rng: np.random.Generator
) -> Predicted:
    """The predictions for the rows that a mask picks from all the predictor's, in one forward pass."""
    columns, size, parts = predictor.columns, predictor.model.n_states, []
    n_symbols = sum(len(own) for own in columns.supports if _is_listed(own))
    width = size + n_symbols + len(columns.modelled) * (len(levels) + 3)
    limits.require(int(is_wanted.sum()) * width, limits.RESULT_CELLS, "predicted values")
    seed = int(rng.spawn(1)[0].integers(1 << 62))
    for run, log_states in predictor.predictions():
        values, log_states = predictor.problem.rows.values[run][is_wanted[run]], log_states[is_wanted[run]]
        uniforms = rng.random((len(values), len(columns.modelled)))
        blocks = slices(len(values), max(_BLOCK_CELLS // (size * values.shape[1]), _FEWEST_ROWS))
        job = partial(_predict_block, predictor, values, log_states, uniforms, levels, draws, seed)
        parts += predictor.engine.map(job, list(blocks))
    return Predicted.joined(parts)


def _is_listed(support: object) -> bool:
    return isinstance(support, tuple) and len(support) <= _MOST_SYMBOLS


def _predict_block(
    predictor: Predictor,
    values: Array,
    log_states: Array,
    uniforms: Array,
    levels: Array,
    draws: int,
    seed: int,
    rows: slice,
) -> Predicted:
    """For these rows of the three arrays."""
    emission, columns = predictor.model.emission, predictor.columns
    block = np.asfortranarray(values[rows], dtype=float)
    log_states = log_states[rows] - log_sum(log_states[rows], axis=1)[:, None]
    states, known = np.exp(log_states), block.copy(order="F")
    is_outcome = np.array([not lag and name in columns.modelled for name, lag in columns.in_block])
    known[:, is_outcome] = np.nan

    def simulated(is_needed: Array) -> Iterator[Draws]:
        """Every row has the same random numbers, so that its result depends on no other row."""
        is_needed = is_needed.any(axis=1) & ~np.isnan(known[:, ~is_outcome]).any(axis=1)
        for row in np.flatnonzero(is_needed & emission.can_sample):
            rng = np.random.default_rng(seed)
            drawn = np.arange(len(states.T)).repeat(rng.multinomial(draws, states[row] / states[row].sum()))
            given = np.broadcast_to(known[row], (draws, known.shape[1]))
            yield int(row), emission.sample(drawn, given, rng).reshape(draws, -1), None

    summary = RowSummary(emission, columns, states, known, levels, simulated, most_symbols=_MOST_SYMBOLS)
    residuals = np.full((len(block), len(columns.modelled)), np.nan)
    for d in filter(emission.has_cdf, range(len(columns.modelled))):
        residuals[:, d] = normal_scores(emission, columns, d, block, log_states, uniforms[rows, d])
    log_score = log_sum(log_states + predictor.problem.log_densities_of(block), axis=1)
    return Predicted(
        predictor.problem.chain.by_state(states),
        summary.mean,
        summary.quantiles.swapaxes(0, 1),
        observed_in(block, columns),
        residuals,
        np.where(emission.scored_rows(block), log_score, np.nan),
        summary.symbols,
    )


def observed_in(block: Array, columns: ColumnSchema) -> Array:
    """(n, D): the modelled columns of a block as numbers, which for text are NaN."""
    found = block[:, [columns.position(name) for name in columns.modelled]].astype(float)
    for cells, support in zip(found.T, columns.supports, strict=True):
        if isinstance(support, tuple):
            cells[:] = numbers_at(cells, support)
    return found

"""`backtest`: refit on the past, predict what follows, and move on."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from sojourn.analysis import figures
from sojourn.analysis.backtest import calibration
from sojourn.analysis.backtest.refits import Refits, one_state, past_impossible_rows
from sojourn.analysis.backtest.result import Backtest
from sojourn.analysis.backtest.schedule import Fold, Schedule
from sojourn.analysis.predictions import DRAWS, Predicted, observed_in, predict
from sojourn.analysis.predictive import Predictor, named_schema
from sojourn.common.arrays import Array
from sojourn.common.progress import ProgressBar
from sojourn.data.column import Symbol
from sojourn.data.sequences import Sequences
from sojourn.data.types import SequenceData
from sojourn.emissions.base import Emission
from sojourn.engine.base import Engine
from sojourn.errors import DataError, FitWarning, SojournError
from sojourn.model import HMM, Seed, random_generator

TAIL_LEVELS = (0.01, 0.05, 0.95, 0.99)
_TOLERANCE = 1e-4  # it leaves a parameter about a hundredth of its standard error from the optimum


def backtest(
    x: SequenceData,
    model: HMM | Emission,
    states: int | Iterable[Symbol] | None = None,
    *,
    window: int,
    every: int,
    growing: bool = False,
    quantiles: Iterable[float] | float = TAIL_LEVELS,
    seed: Seed = 0,
    engine: Engine | str | None = None,
    progress: bool = True,
    **options: Any,
) -> Backtest:
    """Predict each row as it could have been on the day: by a fit and a filter of earlier rows.

    Each refit tries the last model and fresh starts, and numbers its states to match the last model's.
    Several sequences share each model, and move together: by their times if they have any, else row by row.

    Args:
        x: The data, in any form that `Sequences` takes, without labels.
        model: An emission, such as `StudentT()`. Or a whole model, which takes the place of fresh starts.
        states: With an emission, their number K or their names.
        window: How many rows each fit sees. Predictions begin after the first window.
        every: How many rows each fit predicts, before the next takes over.
        growing: Whether each fit sees all the earlier rows, and not only the latest `window`.
        quantiles: The levels whose coverage is tested.
        seed: For the fresh starts.
        engine: By default, every core.
        progress: Whether a long backtest shows its progress in a terminal.
        **options: Those of `fit`, apart from `checkpoint` and `warm`. `order_by` orders every refit,
            and `tol` is 1e-4 unless given.

    Returns:
        The predictions, their log score against one state, and how often each quantile was passed.

    Examples:
        >>> x, _ = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([2, 9])).sample(300, seed=0)
        >>> sj.backtest(x, sj.Poisson(), states=2, window=100, every=100).coverage["level"]
        array([0.01, 0.05, 0.95, 0.99])
    """
    data, levels, rng = Sequences.of(x), figures.read_levels(quantiles), random_generator(seed)
    if data.labels is not None:
        raise DataError("a backtest finds its own states, so it takes data without labels")
    if unsuited := [name for name in ("checkpoint", "warm") if options.get(name) is not None]:
        raise SojournError(f"{unsuited[0]}= is for one fit, so it goes with fit, not with backtest")
    options |= {"seed": seed if isinstance(seed, int) else int(rng.integers(1 << 62)), "engine": engine}
    options["tol"] = _TOLERANCE if options.get("tol") is None else options["tol"]
    with data.locating_errors():
        refits = Refits(data, model, states, options)
        template, data = refits.template, refits.template.columns_read(data)
        prepared = template.prepare(data)
        prepared.check(template.emission)
    schedule, columns = Schedule(data, window, every, growing), named_schema(template, data)
    read = None if data.names is None else columns.inputs  # one state has no use for the transitions' columns
    baseline = one_state(data if read is None else data.select(read), model, options)

    models, parts, baselines, predicted = [], [], [], []
    with ProgressBar(progress) as bar:
        for number, (fold, own_rng) in enumerate(zip(schedule, rng.spawn(len(schedule)), strict=True)):
            bar.show(f"backtest: fit {number + 1:,} of {len(schedule):,}", number / len(schedule))
            models.append(refits.refit(fold.training))
            parts.append(_predict(models[-1], fold, levels, own_rng, engine))
            baselines.append(_baseline_scores(baseline, fold, read))
            predicted.append(fold.rows)
    if messages := refits.warnings:
        first = f"{len(messages):,} of {len(models):,} fits gave a warning, the first: {messages[0]}"
        warnings.warn(first, FitWarning, stacklevel=2)

    by_fold = np.concatenate(predicted)
    order = by_fold.argsort()
    rows, others = by_fold[order], np.concatenate(baselines)[order]
    found = Predicted.joined(parts, order)._replace(observed=observed_in(prepared.values[rows], columns))
    passed, own = calibration.passes(found, columns, levels), data.take(rows, np.array([len(rows)]))
    are_finite = np.isfinite(found.log_score) & np.isfinite(others)
    gain, gain_error = calibration.mean_and_error(
        found.log_score[are_finite] - others[are_finite], schedule.ticks[rows][are_finite]
    )
    return Backtest(
        **found.for_user(data, rows, models[0].states, columns.modelled, levels),
        rows=own.put_back(rows if data.order is None else data.order[rows]),
        positions=own.put_back(schedule.positions[rows]),
        models=tuple(models),
        refit=own.put_back(np.arange(len(models)).repeat(list(map(len, predicted)))[order]),
        one_state_log_score=own.by_column(others[:, None], ["one_state_log_score"]),
        gain=gain,
        gain_error=gain_error,
        passed={
            level: own.by_column(passed[:, i], columns.modelled) for i, level in enumerate(levels.tolist())
        },
        coverage=calibration.coverage(passed, schedule.sequences[rows], columns.modelled, levels),
    )


def _predict(
    model: HMM, fold: Fold, levels: Array, rng: np.random.Generator, engine: Engine | str | None
) -> Predicted:
    """The filter runs from the window's first row. A row that the model rules out scores -inf."""
    found, impossible = past_impossible_rows(
        lambda data: predict(Predictor(model, data, engine), fold.is_predicted, levels, DRAWS, rng),
        model,
        fold.both,
    )
    found.log_score[_among_predicted(fold, impossible)] = -np.inf
    return found


def _baseline_scores(baseline: Refits | None, fold: Fold, columns: tuple[str, ...] | None) -> Array:
    """With one state there is nothing to filter, and a row's log score is its log-density."""
    if baseline is None:
        return np.full(len(fold.rows), np.nan)
    model = baseline.refit(fold.training if columns is None else fold.training.select(columns))
    prepared, impossible = past_impossible_rows(model.prepare, model, fold.both)
    values = prepared.values[fold.is_predicted]
    scores = model.problem(replace(prepared, values=values)).log_densities(slice(None))[:, 0]
    scores[~model.emission.scored_rows(values)] = np.nan
    scores[_among_predicted(fold, impossible)] = -np.inf
    return scores


def _among_predicted(fold: Fold, rows: list[int]) -> Array:
    """For each predicted row, whether it is one of these rows of `fold.both`."""
    return np.isin(np.flatnonzero(fold.is_predicted), rows)

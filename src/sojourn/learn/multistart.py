"""Finding the best of many local optima: varied starts, short runs, and going on with the best."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from sojourn.common.arrays import Array, spaced_indices
from sojourn.engine.base import Engine, Result
from sojourn.inference.problem import Rows
from sojourn.learn.em import EMRun
from sojourn.learn.init import subsample
from sojourn.learn.init.initial_models import Starts
from sojourn.learn.options import FitOptions
from sojourn.learn.training_set import AnyRows, TrainingSet, log_likelihood
from sojourn.model import HMM

_PART_ROWS, _PART_ROWS_PER_PARAMETER = 12_000, 100
_RESTARTS = 24
_HEATS = ((8, 1 / 3), (30, 1 / 3))  # iterations made by the end of each, and the share of runs that goes on
_FINALISTS = 3
_ROUGH_TOLERANCE = 1e-3
_VARIATIONS, _MOST_ROUNDS = 6, 8
_REAL_GAIN = 0.05
_START_WORTH, _CONTENDERS = 3.0, 8  # how far behind a contender may be in log-likelihood, and how many
_STRANGEST, _SUSPECTS, _MOST_SURPRISES = 4, 64, 1 << 20
_WORTH_THREADS = 1_000_000  # multiplications in an E-step; below it, threads only queue for the interpreter


class Search:
    """`runs` keeps every run made, for inspection."""

    def __init__(self, starts: Starts, data: TrainingSet, options: FitOptions) -> None:
        self.starts, self.template, self.layout, self.data = starts, starts.template, starts.layout, data
        self.options, self.engine, self.rng, self.max_iter = (
            options,
            options.engine,
            options.rng,
            options.max_iter,
        )
        # A piece from mid-sequence only makes sense if a sequence can begin and end in any state.
        chain = self.layout.chain
        self.may_cut = bool(self.template.start.all() and (chain.end == 1).all() and chain.is_irreducible)
        size = max(_PART_ROWS, _PART_ROWS_PER_PARAMETER * self.layout.n_parameters)
        self.is_long = len(data) > 2 * size
        self.part = data.spread_over(size if self.is_long else len(data), not self.may_cut).rows
        self.runs: list[EMRun] = []

    def finalists(self) -> list[EMRun]:
        """Runs on all the data, best first, which `polish` finishes."""
        restarts = self.options.restarts or _RESTARTS
        seeds = list(enumerate(self.rng.spawn(restarts)))
        models = self._each(lambda seed: self.starts.make(*seed), seeds)
        if restarts > 1:
            models += self.starts.on_levels(self.rng)
        finalists = self._race(models, self.part)
        may_vary = restarts > 1 and self.may_cut and self.template.n_states > 1 and not self.data.has_labels
        if may_vary:
            finalists = self._improve(finalists)
        if self.is_long:
            finalists = self._from_pieces([run.model for run in finalists])
            if may_vary and (rescuers := self._rescuers(finalists[0].model)):
                finalists = _ranked([finalists[0], *self._from_pieces(rescuers)])
        return finalists

    def _each(self, function: Callable[[Any], Result], items: list[Any]) -> list[Result]:
        chain = self.layout.chain
        work = len(self.part) * (len(chain.sources) + (16 + self.part.values.shape[1]) * chain.size)
        return self.engine.map(function, items) if work > _WORTH_THREADS else list(map(function, items))

    def _begin(self, model: HMM, rows: AnyRows) -> EMRun:
        rough = (
            max(self.options.tol, _ROUGH_TOLERANCE * max(1, len(rows) / len(self.part)))
            if self.options.tol
            else 0.0
        )
        try:
            return EMRun(model, rows, self.engine, rough, self.options.on_step)
        except ValueError:
            if rows is not self.data:  # let the whole data name the row
                log_likelihood(model, self.data, self.engine)
            raise

    def _race(self, models: Iterable[HMM], rows: Rows, finalists: int = _FINALISTS) -> list[EMRun]:
        runs = self._each(lambda model: self._begin(model, rows), list(models))
        self.runs += runs
        for iterations, share in _HEATS:
            self._each(partial(EMRun.advance, max_iter=min(iterations, self.max_iter)), runs)
            runs = _best_distinct(runs, max(finalists, round(len(runs) * share)))
        self._each(lambda run: run.advance(self.max_iter), runs)
        # Collapse may show only late. Then those that were left behind get their chance.
        for run in _ranked(r for r in self.runs if r.rows is rows and r not in runs):
            if any(not kept.is_collapsed for kept in runs) or run.is_collapsed:
                break
            runs.append(run.advance(self.max_iter))
        return _best_distinct(runs, finalists)

    def _improve(self, finalists: list[EMRun]) -> list[EMRun]:
        """Race variations on the best model for as long as one of them wins."""
        count = min(
            _VARIATIONS + self.template.n_states, 2 * self.template.n_states * (self.template.n_states - 1)
        )
        for _ in range(_MOST_ROUNDS):
            leader = finalists[0]
            rivals = list(self.starts.variations(leader.model, count, self.rng, self.engine))
            finalists = _best_distinct([*finalists, *self._race(rivals, self.part, 2)], _FINALISTS)
            if finalists[0].merit <= (leader.merit[0], leader.merit[1] + _REAL_GAIN):
                break
        return finalists

    def _from_pieces(self, models: list[HMM]) -> list[EMRun]:
        """Runs on all the data. Pieces begin in mid-sequence, so the start fitted to them is reset."""
        revived = map(self.starts.without_chance_zeros, models)
        return self.on_all_rows([model.replace(start=self.template.start) for model in revived], 3)

    def contenders(self, finalists: list[EMRun]) -> list[EMRun]:
        """The finalists, and the runs so close to them that another kind of start could favour them."""
        leader = finalists[0]
        least = leader.merit[0], leader.merit[1] - _START_WORTH
        close = (run for run in self.runs if run.rows is leader.rows and run.merit >= least)
        return _best_distinct([*finalists, *close], _CONTENDERS)

    def on_all_rows(self, models: list[HMM], max_iter: int) -> list[EMRun]:
        """A run from each model, best first by up to `max_iter` iterations."""
        runs = [self._begin(model, self.data) for model in models]
        self.runs += runs
        return _ranked(run.advance(min(max_iter, self.max_iter)) for run in runs) if len(runs) > 1 else runs

    def _rescuers(self, model: HMM) -> list[HMM]:
        """If a few pieces are far stranger than the rest, models that give them a state of their own."""
        sizes = self.data.counts.pieces
        found = list(self.data.map(partial(_surprises, model, self.engine, _MOST_SURPRISES / sizes.sum())))
        typical, suspects, surprise, lengths = map(np.concatenate, zip(*found, strict=True))
        suspects += np.repeat(sizes.cumsum() - sizes, np.minimum(sizes, _SUSPECTS))
        excess = _excess(surprise, lengths, typical)
        strange: Array = np.argsort(-excess)[:_STRANGEST]
        if not len(strange := strange[excess[strange] > 20]):
            return []
        starts = Starts(self.template, self.data, self.rng, also=self.data.take(suspects[strange]))
        weights, n_strange = self.engine.smoothed(model.problem(starts.sample)), lengths[strange].sum()
        models = []
        for freed in np.argsort(weights.sum(axis=0))[:4]:
            moved = weights.copy()
            moved[:, freed] = 0
            moved[-n_strange:] = np.arange(model.n_states) == freed
            models.append(self._begin(starts.from_weights(moved, self.rng), starts.sample).advance(10).model)
        return models


def _surprises(model: HMM, engine: Engine, share: float, rows: Rows) -> tuple[Array, Array, Array, Array]:
    """The surprise per row of a share of the pieces; and the number, surprise and length of the strangest."""
    begins, lengths = subsample.cut(rows)
    surprise = -np.add.reduceat(engine.log_normalizers(model.problem(rows)), begins) / lengths
    typical = surprise[spaced_indices(len(surprise), math.ceil(share * len(surprise)))]
    # In a small or an odd part nothing may stand out, so the plain surprise has its say too.
    ranks = np.minimum(*((-by).argsort().argsort() for by in (_excess(surprise, lengths, typical), surprise)))
    suspects = ranks.argsort()[:_SUSPECTS]
    return typical, suspects, surprise[suspects], lengths[suspects]


def _excess(surprise: Array, lengths: Array, typical: Array) -> Array:
    usual = np.quantile(typical, [0.02, 0.98])
    return np.asarray((surprise - usual[1] - np.ptp(usual) / 2) * lengths)


def polish(finalists: list[EMRun], advance: Callable[[EMRun], EMRun]) -> EMRun:
    """Run the leader to the end; and the next, should it collapse on the way."""
    for run in finalists:
        if not advance(run).is_collapsed:
            return run
    return _ranked(finalists)[0]


def _ranked(runs: Iterable[EMRun]) -> list[EMRun]:
    """Best first. Scores are rounded, so that noise cannot decide between runs that found the same thing."""
    runs = list(runs)
    top = max((run.merit[1] for run in runs), default=0.0)
    return sorted(runs, key=lambda run: (-run.merit[0], round(top - run.merit[1], 5)))


def _best_distinct(runs: list[EMRun], count: int) -> list[EMRun]:
    """The best, passing over those that seem to have reached the same place as a better one."""
    kept: list[EMRun] = []
    for run in _ranked(runs):
        if not kept or abs(kept[-1].merit[1] - run.merit[1]) > _REAL_GAIN:
            kept.append(run)
    return kept[:count]

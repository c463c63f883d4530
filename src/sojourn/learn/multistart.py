"""Finding the best of many local optima: varied initial models, short runs, and going on with the best."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sojourn.common.arrays import Array, spaced_indices
from sojourn.engine.base import Engine, Result
from sojourn.inference.problem import Rows
from sojourn.learn.em import EMRun
from sojourn.learn.init import subsample
from sojourn.learn.init.initial_models import Initialiser
from sojourn.learn.run import FitOptions
from sojourn.learn.training_set import TrainingSet
from sojourn.model import HMM

_SAMPLE_ROWS, _SAMPLE_ROWS_PER_PARAMETER = 12_000, 100
_RESTARTS = 24
# Successive halving: the iterations made by the end of each round, and the share of runs that goes on.
_HALVING_ROUNDS = ((8, 1 / 3), (30, 1 / 3))
_FINALISTS = 3
_ROUGH_TOLERANCE = 1e-3
_VARIATIONS, _MOST_ROUNDS = 6, 8
_REAL_GAIN = 0.05
_START_WORTH, _CONTENDERS = 3.0, 8  # how far behind a contender may be in log-likelihood, and how many
_STRANGEST, _SUSPECTS, _MOST_SURPRISES = 4, 64, 1 << 20
_LEAST_EXCESS = 20  # in log-likelihood, for a subsequence to be an outlier
_WORTH_THREADS = 1_000_000  # multiplications in an E-step; below it, threads only queue for the interpreter


class Search:
    """Races runs on `subsample`, which is all the data unless they are long. `runs` keeps every run made."""

    def __init__(self, initialiser: Initialiser, data: TrainingSet, options: FitOptions) -> None:
        self.initialiser, self.data, self.options = initialiser, data, options
        self.template, self.max_iter = initialiser.template, options.max_iter
        # A subsequence only makes sense if a sequence can begin and end in any state.
        chain = initialiser.skeleton.chain
        self.may_cut = bool(self.template.start.all() and (chain.end == 1).all() and chain.is_irreducible)
        size = max(
            _SAMPLE_ROWS, _SAMPLE_ROWS_PER_PARAMETER * initialiser.skeleton.count_free(options.settings)
        )
        self.is_long = len(data) > 2 * size
        rows = data.spread_over(size if self.is_long else len(data), not self.may_cut).rows
        self.subsample = TrainingSet.of_rows(rows, self.template)
        self._work = len(rows) * (len(chain.sources) + (16 + rows.values.shape[1]) * chain.size)
        self.runs: list[EMRun] = []

    def finalists(self) -> list[EMRun]:
        """Runs on all the data, best first, for `finish`."""
        restarts = self.options.restarts or _RESTARTS
        seeds = list(enumerate(self.options.rng.spawn(restarts)))
        models = self._each(lambda seed: self.initialiser.make(*seed), seeds)
        if restarts > 1:
            models += self.initialiser.on_levels(self.options.rng)
        finalists = self._race(models)
        may_vary = restarts > 1 and self.may_cut and self.template.n_states > 1 and not self.data.has_labels
        if may_vary:
            finalists = self._improve(finalists)
        if self.is_long:
            finalists = self._from_subsample([run.model for run in finalists])
            if may_vary and (rivals := self._outlier_models(finalists[0].model)):
                finalists = _ranked([finalists[0], *self._from_subsample(rivals)])
        return finalists

    def _each(self, function: Callable[[Any], Result], items: list[Any]) -> list[Result]:
        """`map`, on several threads if an E-step is long enough for that to pay."""
        if self._work > _WORTH_THREADS:
            return self.options.engine.map(function, items)
        return list(map(function, items))

    def _begin(self, model: HMM, data: TrainingSet) -> EMRun:
        """A run with the search's looser tolerance."""
        tol = self.options.tol
        if tol > 0:
            tol = max(tol, _ROUGH_TOLERANCE * max(1, len(data) / len(self.subsample)))
        try:
            return EMRun(model, data, replace(self.options, tol=tol))
        except ValueError:
            if data is not self.data:  # let the whole data name the row
                self.data.log_likelihood(model, self.options.engine)
            raise

    def _race(self, models: Iterable[HMM], finalists: int = _FINALISTS) -> list[EMRun]:
        """The best few runs from these models on the subsample, by successive halving."""
        runs = self._each(lambda model: self._begin(model, self.subsample), list(models))
        self.runs += runs
        for iterations, share in _HALVING_ROUNDS:
            self._each(partial(EMRun.advance, max_iter=min(iterations, self.max_iter)), runs)
            runs = _best_distinct(runs, max(finalists, round(len(runs) * share)))
        self._each(lambda run: run.advance(self.max_iter), runs)
        # Collapse may show only late. Then those that were left behind get their chance.
        for run in _ranked(r for r in self.runs if r.data is self.subsample and r not in runs):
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
            rivals = list(
                self.initialiser.variations(leader.model, count, self.options.rng, self.options.engine)
            )
            finalists = _best_distinct([*finalists, *self._race(rivals, finalists=2)], _FINALISTS)
            if finalists[0].rank_key <= (leader.rank_key[0], leader.rank_key[1] + _REAL_GAIN):
                break
        return finalists

    def _from_subsample(self, models: list[HMM]) -> list[EMRun]:
        """Runs on all the data. Subsequences begin anywhere, so the start fitted to them is reset."""
        revived = map(self.initialiser.without_chance_zeros, models)
        return self.on_all_rows([model.replace(initial=self.template.initial) for model in revived], 3)

    def contenders(self, finalists: list[EMRun]) -> list[EMRun]:
        """The finalists, and the runs so close to them that another kind of start could favour them."""
        leader = finalists[0]
        least = leader.rank_key[0], leader.rank_key[1] - _START_WORTH
        close = (run for run in self.runs if run.data is leader.data and run.rank_key >= least)
        return _best_distinct([*finalists, *close], _CONTENDERS)

    def on_all_rows(self, models: list[HMM], max_iter: int) -> list[EMRun]:
        """A run from each model, best first by up to `max_iter` iterations."""
        runs = [self._begin(model, self.data) for model in models]
        self.runs += runs
        return _ranked(run.advance(min(max_iter, self.max_iter)) for run in runs) if len(runs) > 1 else runs

    def _outlier_models(self, model: HMM) -> list[HMM]:
        """If a few subsequences are far less likely than the rest, models that give them a state."""
        sizes = self.data.counts.subsequences
        engine, rng = self.options.engine, self.options.rng
        found = self.data.partitions.map(partial(_surprises, model, engine, _MOST_SURPRISES / sizes.sum()))
        typical, suspects, surprise, lengths = map(np.concatenate, zip(*found, strict=True))
        suspects += np.repeat(sizes.cumsum() - sizes, np.minimum(sizes, _SUSPECTS))
        excess = _excess(surprise, lengths, typical)
        strange: Array = np.argsort(-excess)[:_STRANGEST]
        strange = strange[excess[strange] > _LEAST_EXCESS]
        if not len(strange):
            return []
        outliers = self.data.take(suspects[strange])
        initialiser = Initialiser(self.template, self.data, self.options.settings, rng, also=outliers)
        sample = TrainingSet.of_rows(initialiser.sample, self.template)
        weights, n_strange = engine.smoothed(model.problem(initialiser.sample)), lengths[strange].sum()
        models = []
        for freed in np.argsort(weights.sum(axis=0))[:4]:
            moved = weights.copy()
            moved[:, freed] = 0
            moved[-n_strange:] = np.arange(model.n_states) == freed
            models.append(self._begin(initialiser.from_weights(moved, rng), sample).advance(10).model)
        return models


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


def finish(finalists: list[EMRun], max_iter: int) -> EMRun:
    """Run the leader to the end; and the next, should it collapse on the way."""
    for run in finalists:
        if not run.advance(max_iter).is_collapsed:
            return run
    return _ranked(finalists)[0]


def _ranked(runs: Iterable[EMRun]) -> list[EMRun]:
    """Best first. Scores are rounded, so that noise cannot decide between runs that found the same thing."""
    runs = list(runs)
    top = max((run.rank_key[1] for run in runs), default=0.0)
    return sorted(runs, key=lambda run: (-run.rank_key[0], round(top - run.rank_key[1], 5)))


def _best_distinct(runs: list[EMRun], count: int) -> list[EMRun]:
    """The best, passing over those that seem to have reached the same place as a better one."""
    kept: list[EMRun] = []
    for run in _ranked(runs):
        if not kept or abs(kept[-1].rank_key[1] - run.rank_key[1]) > _REAL_GAIN:
            kept.append(run)
    return kept[:count]

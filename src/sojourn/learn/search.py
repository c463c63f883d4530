"""Finding the best of many local optima: varied starts, short runs, and going on with the best."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.engine import jobs
from sojourn.engine.problem import Rows
from sojourn.engine.threads import Result
from sojourn.learn import pieces
from sojourn.learn.effort import Effort
from sojourn.learn.em import Run
from sojourn.learn.starts import Starts
from sojourn.model import HMM

_PART_ROWS, _PART_ROWS_PER_PARAMETER = 12_000, 100
_RESTARTS = 24
_HEATS = ((8, 1 / 3), (30, 1 / 3))  # iterations made by the end of each, and the share of runs that goes on
_FINALISTS = 3
_ROUGH_TOLERANCE = 1e-3
_VARIATIONS, _MOST_ROUNDS = 6, 8
_REAL_GAIN = 0.05
_WORTH_THREADS = 1_000_000  # multiplications in an E-step; below it, threads only queue for the interpreter


class Search:
    """`runs` keeps every run made, for inspection."""

    def __init__(self, starts: Starts, rows: Rows, effort: Effort) -> None:
        self.starts, self.template, self.layout, self.rows = starts, starts.template, starts.layout, rows
        self.effort, self.engine, self.rng, self.max_iter = effort, effort.engine, effort.rng, effort.max_iter
        # A piece from mid-sequence only makes sense if a sequence can begin and end in any state.
        chain = self.layout.chain
        self.may_cut = bool(self.template.start.all() and (chain.end == 1).all() and chain.is_irreducible)
        size = max(_PART_ROWS, _PART_ROWS_PER_PARAMETER * self.layout.n_parameters)
        self.part = rows
        if len(rows) > 2 * size:
            self.part = rows.pieces(*pieces.spread_over(rows, size, whole_sequences=not self.may_cut))
        self.runs: list[Run] = []

    def best(self) -> Run:
        restarts = self.effort.restarts or _RESTARTS
        seeds = list(enumerate(self.rng.spawn(restarts)))
        finalists = self._race(self._each(lambda seed: self.starts.make(*seed), seeds), self.part)
        may_vary = restarts > 1 and self.may_cut and self.template.n_states > 1 and self.rows.labels is None
        if may_vary:
            finalists = self._improve(finalists)
        if self.part is not self.rows:
            finalists = self._on_all_rows([run.model for run in finalists])
            if may_vary and (rescuers := self._rescuers(finalists[0].model)):
                finalists = _ranked([finalists[0], *self._on_all_rows(rescuers)])
        return self._polish(finalists)

    def _each(self, function: Callable[[Any], Result], items: list[Any]) -> list[Result]:
        chain = self.layout.chain
        work = len(self.part) * (len(chain.sources) + (16 + self.part.values.shape[1]) * chain.size)
        return self.engine.map(function, items) if work > _WORTH_THREADS else list(map(function, items))

    def _begin(self, model: HMM, rows: Rows) -> Run:
        rough = (
            max(self.effort.tol, _ROUGH_TOLERANCE * max(1, len(rows) / len(self.part)))
            if self.effort.tol
            else 0.0
        )
        try:
            return Run(model, rows, self.engine, rough, self.effort.on_step)
        except ValueError:
            if rows is not self.rows:  # let the whole data name the row
                jobs.log_likelihood(model.problem(self.rows), self.engine, must_be_possible=True)
            raise

    def _race(self, models: Iterable[HMM], rows: Rows, finalists: int = _FINALISTS) -> list[Run]:
        runs = self._each(lambda model: self._begin(model, rows), list(models))
        self.runs += runs
        for iterations, share in _HEATS:
            self._each(partial(Run.advance, max_iter=min(iterations, self.max_iter)), runs)
            runs = _best_distinct(runs, max(finalists, round(len(runs) * share)))
        self._each(lambda run: run.advance(self.max_iter), runs)
        # Collapse may show only late. Then those that were left behind get their chance.
        for run in _ranked(r for r in self.runs if r.rows is rows and r not in runs):
            if any(not kept.model.emission.collapsed() for kept in runs) or run.model.emission.collapsed():
                break
            runs.append(run.advance(self.max_iter))
        return _best_distinct(runs, finalists)

    def _improve(self, finalists: list[Run]) -> list[Run]:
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

    def _on_all_rows(self, models: list[HMM]) -> list[Run]:
        """What the pieces said of the start is forgotten."""
        models = [
            self.starts.without_chance_zeros(model).replace(start=self.template.start) for model in models
        ]
        runs = [self._begin(model, self.rows) for model in models]
        self.runs += runs
        return _ranked(run.advance(min(3, self.max_iter)) for run in runs) if len(runs) > 1 else runs

    def _rescuers(self, model: HMM) -> list[HMM]:
        """If a few pieces are far stranger than the rest, models that give them a state of their own."""
        begins, lengths = pieces.cut(self.rows)
        surprise = (
            -np.add.reduceat(jobs.row_log_likelihoods(model.problem(self.rows), self.engine), begins)
            / lengths
        )
        usual = np.quantile(surprise, [0.02, 0.98])
        excess = (surprise - usual[1] - np.ptp(usual) / 2) * lengths
        strange: Array = np.argsort(-excess)[:4]
        if not len(strange := strange[excess[strange] > 20]):
            return []
        starts = Starts(self.template, self.rows, self.rng, also=(begins[strange], lengths[strange]))
        weights, n_strange = jobs.smoothed(model.problem(starts.sample), self.engine), lengths[strange].sum()
        models = []
        for freed in np.argsort(weights.sum(axis=0))[:4]:
            moved = weights.copy()
            moved[:, freed] = 0
            moved[-n_strange:] = np.arange(model.n_states) == freed
            models.append(self._begin(starts.from_weights(moved, self.rng), starts.sample).advance(10).model)
        return models

    def _polish(self, finalists: list[Run]) -> Run:
        """Run the leader to the full tolerance; and the next, should it collapse on the way."""
        for run in finalists:
            run.tol, run.converged = self.effort.tol, False
            if not run.advance(self.max_iter).model.emission.collapsed():
                return run
        return _ranked(finalists)[0]


def _ranked(runs: Iterable[Run]) -> list[Run]:
    """Best first. Scores are rounded, so that noise cannot decide between runs that found the same thing."""
    runs = list(runs)
    top = max((run.merit[1] for run in runs), default=0.0)
    return sorted(runs, key=lambda run: (-run.merit[0], round(top - run.merit[1], 5)))


def _best_distinct(runs: list[Run], count: int) -> list[Run]:
    """The best, passing over those that seem to have reached the same place as a better one."""
    kept: list[Run] = []
    for run in _ranked(runs):
        if not kept or abs(kept[-1].merit[1] - run.merit[1]) > _REAL_GAIN:
            kept.append(run)
    return kept[:count]

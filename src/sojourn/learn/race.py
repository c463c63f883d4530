"""Racing runs on one set of rows: many begin, and after each heat only the best go on."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from sojourn.engine.base import Result
from sojourn.engine.cpu.threads import Threads
from sojourn.inference.problem import Rows
from sojourn.learn.em import EMRun
from sojourn.learn.init.initial_models import Guess, Initialiser
from sojourn.learn.lockstep import Lockstep, suits_lockstep
from sojourn.learn.run import FitOptions, Iterate
from sojourn.learn.training_set import TrainingSet
from sojourn.model import HMM

_ROUGH_TOLERANCE, _PARAMETERS_FOR_IT = 1e-3, 200  # more parameters creep for longer, and get a looser one
_SAME_PLACE = 50  # tolerances, within which two runs seem to have found the same optimum
_FIRST_HEAT, _LATER_HEATS, _SHARE_KEPT = 6, 6, 1 / 3  # in iterations
_LONGEST_RACE = 200  # iterations
_WORTH_THREADS = 1_000_000  # multiplications in an E-step; below it, threads only queue for the interpreter


class Track:
    """Makes and advances runs on some rows: in lockstep where that pays. `runs` keeps every one made."""

    def __init__(self, initialiser: Initialiser, rows: Rows, data: TrainingSet, options: FitOptions) -> None:
        """`data` is what the rows are, or are a sample of."""
        self.initialiser, self._whole = initialiser, data
        skeleton, is_whole = initialiser.skeleton, len(rows) == len(data)
        self.data = (
            data if is_whole and data.is_in_memory else TrainingSet.of_rows(rows, initialiser.template)
        )
        self.tolerance = _ROUGH_TOLERANCE * max(1, skeleton.count_free(options.settings) / _PARAMETERS_FOR_IT)
        self.real_gain = _SAME_PLACE * self.tolerance
        is_suited = isinstance(options.engine, Threads) and suits_lockstep(skeleton, rows)
        self._lockstep = Lockstep(skeleton, rows, options) if is_suited else None
        # In lockstep the leader's last steps cost nothing, while it waits for the others.
        self.is_rough = not (self._lockstep and is_whole)
        self.options = replace(options, tol=options.tol and max(options.tol, self.is_rough * self.tolerance))
        chain = skeleton.chain
        self._work = len(rows) * (len(chain.sources) + (16 + rows.values.shape[1]) * chain.size)
        self.runs: list[EMRun] = []

    @property
    def is_in_lockstep(self) -> bool:
        return self._lockstep is not None

    def begin(self, guesses: Iterable[Guess]) -> list[EMRun]:
        """A run from each guess."""
        initialiser, rng = self.initialiser, self.options.rng
        if self._lockstep is None:
            runs = self._each(self._begin, [initialiser.model(guess, rng) for guess in guesses])
        else:
            guesses = list(guesses)
            firsts = self._lockstep.score(initialiser.stack(guesses, rng)) if guesses else []
            # Alone, an impossible model raises the error that names the row.
            runs = [self._begin(first if first.objective > -math.inf else first.model) for first in firsts]
        self.runs += runs
        return runs

    def _begin(self, model: HMM | Iterate) -> EMRun:
        try:
            return EMRun(model, self.data, self.options)
        except ValueError:
            if isinstance(model, HMM) and self.data is not self._whole:  # let the whole data name the row
                self._whole.log_likelihood(model, self.options.engine)
            raise

    def advance(self, runs: list[EMRun], max_iter: int) -> None:
        """Take each run to convergence, or to `max_iter` iterations."""
        max_iter = min(max_iter, self.options.max_iter)
        if self._lockstep:
            self._lockstep.advance(runs, max_iter)
        self._each(lambda run: run.advance(max_iter), [run for run in runs if run.goes_on(max_iter)])

    def _each(self, function: Callable[[Any], Result], items: list[Any]) -> list[Result]:
        """`map`, on several threads if an E-step is long enough for that to pay."""
        if self._work > _WORTH_THREADS:
            return self.options.engine.map(function, items)
        return list(map(function, items))

    def race(self, guesses: Iterable[Guess], n_finalists: int, to_beat: float = -math.inf) -> list[EMRun]:
        """The best few runs from these guesses, best first. Any that will not beat that score stops early."""
        runs, max_iter = self.begin(guesses), min(self.options.max_iter, _LONGEST_RACE)
        self.advance(runs, iterations := _FIRST_HEAT)
        going = runs = self.best_distinct(runs, max(n_finalists, round(len(runs) * _SHARE_KEPT)))
        while going := [
            run for run in going if run.goes_on(max_iter) and run.may_reach(to_beat + self.real_gain)
        ]:
            iterations += max(_LATER_HEATS, iterations // 2)
            self.advance(going, min(iterations, max_iter))
            leader, *others = runs = self.best_distinct(runs, len(runs))
            best = -math.inf if leader.is_collapsed else leader.rank_key[1]
            # Costly runs are halved again; those in lockstep share a vector, and may as well go on.
            others = others if self._lockstep else others[: max(n_finalists, len(going) // 3) - 1]
            going = [leader, *(run for run in others if run.may_reach(best + self.real_gain))]
        # Collapse may show only late. Then those that were left behind get their chance.
        if runs and all(run.is_collapsed for run in runs):
            for run in ranked(run for run in self.runs if run not in runs):
                if run.is_collapsed or not all(kept.is_collapsed for kept in runs):
                    break
                self.advance([run], self.options.max_iter)
                runs.append(run)
        return self.best_distinct(runs, n_finalists)

    def best_distinct(self, runs: Iterable[EMRun], count: int) -> list[EMRun]:
        """The best, passing over those that seem to have reached the same place as a better one."""
        kept: list[EMRun] = []
        for run in ranked(runs):
            if not kept or abs(kept[-1].rank_key[1] - run.rank_key[1]) > self.real_gain:
                kept.append(run)
        return kept[:count]


def ranked(runs: Iterable[EMRun]) -> list[EMRun]:
    """Best first. Scores are rounded, so that noise cannot decide between runs that found the same thing."""
    runs = list(runs)
    top = max((run.rank_key[1] for run in runs), default=0.0)
    return sorted(runs, key=lambda run: (-run.rank_key[0], round(top - run.rank_key[1], 5)))

"""The search under fixed and shared entries.

No M-step knows of single entries. So EM finds optima without them, and L-BFGS goes on from there. Where that
loses much, the restrictions have undone what made those optima good, and L-BFGS races from guesses too.
"""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, islice

import numpy as np

from sojourn.errors import ModelError
from sojourn.learn.collapse import judge
from sojourn.learn.direct import DIRECT_RESTARTS, LBFGSRun
from sojourn.learn.init.initial_models import Initialiser
from sojourn.learn.multistart import Search
from sojourn.learn.run import FitOptions, Run
from sojourn.learn.training_set import TrainingSet
from sojourn.model import HMM

_SMALL_LOSS = 0.01  # in log-likelihood for each row
_GUESSES, _FIRST_HEAT, _GUESSES_KEPT = 12, 8, 3
_MOST_RELABELLINGS, _RELABELLINGS_KEPT = 45, 2


class RestrictedSearch:
    """`skeleton` is the initialiser's, under the restrictions."""

    def __init__(self, initialiser: Initialiser, data: TrainingSet, options: FitOptions) -> None:
        self._initialiser, self._data, self._unrestricted = initialiser, data, options
        restrictions = options.restrictions
        self.skeleton, settings = restrictions.impose(
            initialiser.skeleton, options.settings, initialiser.template
        )
        self._options = replace(options, settings=settings)
        self._is_asymmetric = restrictions.tell_states_apart(self.skeleton) and not data.has_labels
        self._runs: list[Run] = []
        self._standings: dict[Run, tuple[bool, float]] = {}  # of the runs that went to the end

    def histories(self) -> list[list[float]]:
        """Of every run made."""
        return [run.history for run in dict.fromkeys((*self._runs, *self._standings))]

    def best(self) -> Run:
        """Make all the runs, and return the winner."""
        initialiser, data, options = self._initialiser, self._data, self._options
        self._finish(self._begin(model, data) for model in initialiser.warm_models(options.warm, options.rng))
        if not initialiser.template.unset():
            self._finish([self._begin(self.skeleton, data)])
        elif initialiser.template.emission.has_m_step:
            self._from_optima()
        else:
            streams = options.rng.spawn(options.restarts or DIRECT_RESTARTS)
            self._finish(self._begin(initialiser.plain(rng), data) for rng in streams)
        return max(self._standings, key=self._standings.__getitem__)

    def _from_optima(self) -> None:
        search = Search(self._initialiser, self._data, self._unrestricted)
        optima = search.finalists()
        self._runs += search.runs
        for optimum in optima:
            if optimum.may_reach(self._to_beat()):  # restrictions can only lower it
                self._finish(self._begin_relabelled(optimum.model, self._data, _RELABELLINGS_KEPT))
        if optima[0].current.objective - self._to_beat() > _SMALL_LOSS * self._data.counts.scored.sum():
            self._from_guesses(search.sample)

    def _from_guesses(self, sample: TrainingSet) -> None:
        initialiser, options = self._initialiser, self._options
        guesses = initialiser.guesses(range(min(options.restarts or _GUESSES, _GUESSES)), options.rng)
        models = (initialiser.model(guess, options.rng) for guess in guesses)
        runs = [self._begin_relabelled(model, sample, 1)[0] for model in models]
        self._runs += [run.advance(min(_FIRST_HEAT, options.max_iter)) for run in runs]
        kept = sorted(runs, key=self._standing, reverse=True)[:_GUESSES_KEPT]
        if sample is not self._data:  # subsequences begin anywhere, so the start fitted to them is reset
            leader = max((run.advance(options.max_iter) for run in kept), key=self._standing)
            kept = [self._begin(leader.model.replace(initial=self.skeleton.initial), self._data)]
        self._finish(kept)

    def _begin(self, model: HMM, data: TrainingSet) -> Run:
        """A run from the nearest model that obeys the restrictions."""
        settings = self._options.settings
        nearest = self.skeleton.from_vector(model.to_vector(settings, like=self.skeleton), settings)
        return LBFGSRun(nearest, data, self._options)

    def _begin_relabelled(self, model: HMM, data: TrainingSet, count: int) -> list[Run]:
        """Runs from the few orders of the model's states that suit the restrictions best."""
        runs = (self._begin(own, data) for own in (_relabellings(model) if self._is_asymmetric else [model]))
        return sorted(runs, key=lambda run: -run.current.objective)[:count]

    def _finish(self, runs: Iterable[Run]) -> None:
        for run in runs:
            self._standings[run] = self._standing(run.advance(self._options.max_iter))

    def _standing(self, run: Run) -> tuple[bool, float]:
        """Larger is better: whether no state has collapsed, and the score."""
        verdict = judge(run.model, run.expectations, run.data, self._options.settings)
        return not verdict.collapsed.any(), run.current.objective

    def _to_beat(self) -> float:
        return max((score for is_sound, score in self._standings.values() if is_sound), default=-math.inf)


def _relabellings(model: HMM) -> list[HMM]:
    """The model, and those in which two of its states have traded places."""
    found = [model]
    if not model.transitions.tells_states_apart:
        for pair in islice(combinations(range(model.n_states), 2), _MOST_RELABELLINGS):
            order = np.arange(model.n_states)
            order[list(pair)] = pair[::-1]
            with suppress(ModelError):
                found.append(model.reorder(order).replace(states=model.states))
    return found

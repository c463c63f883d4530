"""Finding the best of many local optima: varied initial models, a race, and variations on its winner."""

import itertools
import math
from dataclasses import replace

import numpy as np

from sojourn.engine.cpu.stacked import LANES
from sojourn.learn.defaults import smoothing_priors
from sojourn.learn.em import EMRun
from sojourn.learn.init.initial_models import Guess, Initialiser
from sojourn.learn.init.outliers import find_outliers
from sojourn.learn.lockstep import suits_lockstep
from sojourn.learn.race import Track, ranked
from sojourn.learn.run import FitOptions
from sojourn.learn.training_set import TrainingSet
from sojourn.learn.variations import Variations
from sojourn.model import HMM

_SAMPLE_ROWS, _SAMPLE_ROWS_PER_PARAMETER = 12_000, 100
_RESTARTS, _RESTARTS_AT_MANY_STATES, _MANY_STATES = 24, 12, 10  # among many, variations do more than restarts
_FINALISTS = 3
_RESTARTS_OF_MOVES = 3  # where only the coefficients of moves are to be guessed, which seldom have two optima
_FIRST_OF_TWO_STAGES = 4  # restarts, which are trusted if they agree
_FEW_STATES, _AGREEING = 3, 3  # among so few states, so many runs that agree on the best are trusted
_AGREEMENT, _RUGGED = 0.3, 10.0  # in log-likelihood; another optimum within the second suggests still more
_SLOW = 150  # iterations; so flat an optimum is seldom the only one
_CELLS_PER_TRY, _MOST_TRIES, _MOST_ROUNDS = 400, 64, 16
_START_WORTH, _CONTENDERS = 3.0, 8  # how far behind a contender may be in log-likelihood, and how many


class Search:
    """Races runs on a subsample, which is all the data unless they are long."""

    def __init__(self, initialiser: Initialiser, data: TrainingSet, options: FitOptions) -> None:
        self.data, self.options = data, options
        template, skeleton = initialiser.template, initialiser.skeleton
        # A subsequence only makes sense if a sequence can begin and end in any state.
        chain = skeleton.chain
        begins_anywhere = template.start.all() and not template.initial.covariate_names()
        self._may_cut = bool(begins_anywhere and (chain.end == 1).all() and chain.is_irreducible)
        self._is_mixing = self._may_cut or (bool(template.initial.covariate_names()) and chain.is_irreducible)
        # Variations are found on the initialiser's sample, which cuts any sequence that is long.
        is_uncut = data.counts.subsequences.sum() == data.counts.sequences.sum()
        self._is_panel = template.transitions.in_continuous_time and is_uncut
        size = max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_PARAMETER * skeleton.count_free(options.settings))
        self._is_long = len(data) > 2 * size
        rows = data.spread_over(size if self._is_long else len(data), not self._may_cut).rows
        # A stationary start weighs as one row, and makes an M-step costly unless it is made in lockstep.
        is_lone = template.is_stationary and data.counts.sequences.sum() == 1 and options.max_iter > 0
        self._defers_start = is_lone and not suits_lockstep(skeleton, rows)
        self._initialiser = initialiser.with_start("uniform") if self._defers_start else initialiser
        self._track = Track(self._initialiser, rows, data, options)
        self.runs, self.sample = self._track.runs, self._track.data
        """Every run made, and the rows on which they race."""

    def finalists(self) -> list[EMRun]:
        """Runs on all the data, best first, for `finish`."""
        rng, initialiser, size = self.options.rng, self._initialiser, self._initialiser.template.n_states
        usual = _RESTARTS if size < _MANY_STATES else _RESTARTS_AT_MANY_STATES
        is_given = initialiser.skeleton.chain.varies and not initialiser.template.emission.unset()
        restarts = self.options.restarts or (_RESTARTS_OF_MOVES if is_given else usual)
        levels = initialiser.on_levels(rng) if restarts > 1 else []
        warm = initialiser.from_earlier(self.options.warm)
        is_simple = self._is_panel and not self.options.restarts and _has_two_stages(initialiser)
        first = min(restarts, _FIRST_OF_TWO_STAGES) if is_simple else restarts
        guesses = itertools.chain(warm, initialiser.guesses(range(first), rng), levels)
        finalists = self._track.race(guesses, _FINALISTS)
        if first < restarts and not self._all_agree(finalists[0]):
            rest = self._track.race(initialiser.guesses(range(first, restarts), rng), _FINALISTS)
            finalists = self._track.best_distinct([*finalists, *rest], _FINALISTS)
        may_vary = restarts > 1 and size > 1 and not (is_given or self.data.has_labels)
        if may_vary and (self._is_mixing or self._is_panel):
            finalists = self._improve(finalists)
        if self._is_long:
            finalists = self._from_subsample([run.model for run in finalists])
            if may_vary and self._is_mixing and (rivals := self._outlier_models(finalists[0].model)):
                finalists = ranked([finalists[0], *self._from_subsample(rivals)])
        if self._defers_start:
            models = [_made_stationary(run) for run in self._contenders(finalists)]
            finalists = self._on_all_rows(models, 3 if self._is_long else self.options.max_iter)
        if self._track.is_rough or self._defers_start:
            for run in finalists:
                run.converged = False
        for run in finalists:
            run.data, run.options = self.data, self.options
        if not (self._track.is_rough or self._defers_start):
            self._track.advance(finalists[:1], self.options.max_iter)
        return finalists

    def _all_agree(self, leader: EMRun) -> bool:
        """Whether every run so far is on its way to the leader's score."""
        least = leader.rank_key[1] - _AGREEMENT
        return all(not run.is_collapsed and run.may_reach(least) for run in self.runs)

    def _improve(self, finalists: list[EMRun]) -> list[EMRun]:
        """Race variations on the best model, until enough of them in a row have failed to beat it."""
        track, size, n_failed = self._track, self._initialiser.template.n_states, 0
        for _ in range(_MOST_ROUNDS):
            leader = finalists[0]
            if n_failed >= (patience := self._patience(leader)):
                break
            near = Variations(self._initialiser, leader.model, self.options)
            count = min(-(-(patience - n_failed) // LANES) * LANES, _RESTARTS)
            guesses = near.random(count if size < _MANY_STATES or n_failed else 2)
            if size >= _MANY_STATES and not n_failed:
                guesses, count = itertools.chain(near.planned(), guesses), LANES
            to_beat = -math.inf if leader.is_collapsed else leader.rank_key[1]
            finalists = track.best_distinct([*finalists, *track.race(guesses, 2, to_beat)], _FINALISTS)
            has_gained = finalists[0].rank_key > (leader.rank_key[0], leader.rank_key[1] + track.real_gain)
            n_failed = 0 if has_gained else n_failed + count
        return finalists

    def _patience(self, leader: EMRun) -> int:
        """How many variations may fail in a row: more if optima lie close together in long data."""
        size, (health, best) = self._initialiser.template.n_states, leader.rank_key
        rivals = [run for run in self.runs if run.rank_key[0] == health]
        if size <= _FEW_STATES:
            n_agreeing = sum(run.rank_key[1] > best - _AGREEMENT for run in rivals)
            return 0 if n_agreeing >= _AGREEING and not leader.is_collapsed else LANES
        is_rugged = leader.n_iterations > _SLOW or any(
            run.rank_key[1] > best - _RUGGED and not run.may_reach(best - _AGREEMENT) for run in rivals
        )
        if is_rugged and size < _MANY_STATES:
            return max(LANES, min(len(self._track.data) * size // _CELLS_PER_TRY, _MOST_TRIES))
        return LANES

    def _from_subsample(self, models: list[HMM]) -> list[EMRun]:
        """Runs on all the data. Subsequences begin anywhere, so the start fitted to them is reset."""
        initialiser = self._initialiser
        revived = map(initialiser.without_chance_zeros, models)
        return self._on_all_rows(
            [model.replace(initial=initialiser.skeleton.initial) for model in revived], 3
        )

    def _contenders(self, finalists: list[EMRun]) -> list[EMRun]:
        """The finalists, and the runs so close to them that another kind of start could favour them."""
        leader = finalists[0]
        least = leader.rank_key[0], leader.rank_key[1] - _START_WORTH
        close = (run for run in self.runs if run.data is leader.data and run.rank_key >= least)
        contenders = self._track.best_distinct([*finalists, *close], _CONTENDERS)
        if self._track.is_in_lockstep and not self._is_long:  # most then prove to be the same optimum
            self._track.advance(contenders, self.options.max_iter)
        return self._track.best_distinct(contenders, _CONTENDERS)

    def _on_all_rows(self, models: list[HMM], max_iter: int) -> list[EMRun]:
        """A run from each model, best first by up to `max_iter` iterations."""
        rough = self._track.tolerance * len(self.data) / len(self._track.data)
        options = replace(self.options, tol=self.options.tol and max(self.options.tol, rough))
        runs = [EMRun(model, self.data, options) for model in models]
        self.runs += runs
        return ranked(run.advance(min(max_iter, options.max_iter)) for run in runs) if len(runs) > 1 else runs

    def _outlier_models(self, model: HMM) -> list[HMM]:
        """If a few subsequences are far less likely than the rest, models that give them a state."""
        template, engine, rng = self._initialiser.template, self.options.engine, self.options.rng
        if (outliers := find_outliers(model, self.data, engine)) is None:
            return []
        initialiser = Initialiser(template, self.data, self.options.settings, rng, also=outliers)
        weights = model.joint_chain.by_state(engine.smoothed(model.problem(initialiser.sample))).T
        guesses = []
        for freed in np.argsort(weights.sum(axis=1))[:4]:
            moved = weights.copy()
            moved[freed] = 0
            moved[:, -len(outliers.rows) :] = np.arange(model.n_states)[:, None] == freed
            guesses.append(Guess(moved))
        track = Track(initialiser, initialiser.sample, self.data, self.options)
        track.advance(track.begin(guesses), 10)
        return [run.model for run in track.runs]


def _has_two_stages(initialiser: Initialiser) -> bool:
    """Whether the states are stages, of which only two have an emission to fit, as in illness and death.

    The guesses are then much alike. Among three, four can agree on the wrong order.
    """
    by_state = (item for item in initialiser.skeleton.emission.walk() if "state" in item.axes)
    return initialiser.is_staged and all(len(item.value) <= 2 for item in by_state)


def _made_stationary(run: EMRun) -> HMM:
    """The run's model with a stationary start.

    Its moves are smoothed first, or the start would rule out a state that the sequence leaves for good.
    """
    model, settings = run.go_on_alone().model, run.options.settings
    smoothing = replace(settings, priors=smoothing_priors(model, settings))
    transitions = model.initial.m_step(model, run.expectations, smoothing)[1]
    return model.replace(transitions=transitions).with_start("stationary")


def finish(finalists: list[EMRun], max_iter: int) -> EMRun:
    """Run the leader to the end; and the next, should it collapse on the way."""
    for run in finalists:
        if not run.advance(max_iter).is_collapsed:
            return run
    return ranked(finalists)[0]

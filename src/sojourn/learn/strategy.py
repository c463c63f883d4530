"""Choosing how to fit: one run, counting, a search from many initial models, or direct maximisation."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from sojourn.errors import DataError, ModelError, SojournError
from sojourn.learn.checkpoint import Checkpointer, SearchState
from sojourn.learn.collapse import judge
from sojourn.learn.direct import LBFGSRun
from sojourn.learn.em import EMRun, m_step
from sojourn.learn.init.initial_models import Initialiser
from sojourn.learn.multistart import Search, finish
from sojourn.learn.race import ranked
from sojourn.learn.run import FitOptions, Run
from sojourn.learn.template import check_priors
from sojourn.learn.training_set import TrainingSet
from sojourn.model import HMM
from sojourn.state_order import state_order

_DIRECT_RESTARTS = 8
_RAW_STARTS, _MOST_RELABELLINGS, _RELABELLINGS_KEPT = 2, 45, 2
_SMALL_LOSS, _SAME_PLACE = 5.0, 0.05  # in log-likelihood


class FitOutcome(NamedTuple):
    best: Run
    template: HMM
    skeleton: HMM
    """The template with values, whose only zeros are structural."""
    histories: list[list[float]]
    """Of every run made."""


def maximise_likelihood(
    template: HMM,
    data: TrainingSet,
    options: FitOptions,
    method: str = "em",
    checkpointer: Checkpointer | None = None,
) -> FitOutcome:
    """Make every run of a fit. A template with no unset parameter gets one, which begins exactly there."""
    has_m_step = template.emission.has_m_step
    if not data.counts.scored.any():
        raise DataError("there is nothing to fit: every row is missing, or lacks a lag or covariate")
    if method == "em" and not has_m_step:
        raise ModelError(f"{type(template.emission).__name__} has no update: fit it with method='direct'")
    if not template.unset() and (options.restarts or 1) > 1:
        raise SojournError("restarts need something to vary, but every parameter has a value")
    initialiser = Initialiser(template, data, options.settings, options.rng)
    skeleton, options = initialiser.skeleton, replace(options, settings=initialiser.settings)
    check_priors(skeleton, options.settings)
    if options.order_by is not None:  # a wrong name should not wait for the end of the fit
        state_order(skeleton, options.order_by)
    if options.restrictions:
        return _under_restrictions(initialiser, data, options)
    if method == "em":
        best, histories = _by_em(initialiser, data, options, checkpointer)
        return FitOutcome(best, template, skeleton, histories)

    histories = []
    if not template.unset():
        models = [skeleton, *_warm_models(initialiser, options)]
    elif has_m_step:
        best, histories = _by_em(initialiser, data, options, None)
        models = [best.model]
    else:
        models = [initialiser.plain(rng) for rng in options.rng.spawn(options.restarts or _DIRECT_RESTARTS)]
        models += _warm_models(initialiser, options)
    runs = [LBFGSRun(model, data, options).advance(options.max_iter) for model in models]
    histories += [run.history for run in runs]
    return FitOutcome(max(runs, key=lambda run: run.current.objective), template, skeleton, histories)


def _under_restrictions(initialiser: Initialiser, data: TrainingSet, options: FitOptions) -> FitOutcome:
    """No M-step knows of single entries. So EM finds optima without them, and L-BFGS goes on from there."""
    template, rng = initialiser.template, options.rng
    skeleton, settings = options.restrictions.impose(initialiser.skeleton, options.settings, template)
    restricted = replace(options, settings=settings)
    runs: list[Run] = []
    finalists: list[Run] = []

    def climb(models: list[HMM]) -> None:
        """From the most promising of these."""
        vectors = (model.to_vector(settings, like=skeleton) for model in models)
        own = replace(restricted, callback=partial(_stop_at, to_beat()))
        begun = [LBFGSRun(skeleton.from_vector(vector, settings), data, own) for vector in vectors]
        for run in sorted(begun, key=lambda run: -run.current.objective)[:_RELABELLINGS_KEPT]:
            finalists.append(run.advance(options.max_iter))

    @cache
    def standing(run: Run) -> tuple[bool, float]:
        return not judge(run.model, run.expectations, data, settings).collapsed.any(), run.current.objective

    def to_beat() -> float:
        return max((score for is_sound, score in map(standing, finalists) if is_sound), default=-math.inf)

    for model in _warm_models(initialiser, options):
        climb([model])
    if not template.unset():
        climb([skeleton])
    elif template.emission.has_m_step:
        search = Search(initialiser, data, options)
        optima, runs = search.finalists(), [*search.runs]
        is_asymmetric = options.restrictions.tell_states_apart(skeleton) and not data.has_labels
        for optimum in optima:
            if optimum.may_reach(to_beat()):  # restrictions can only lower it
                climb(_relabellings(optimum.model) if is_asymmetric else [optimum.model])
        # A restriction may undo what made an optimum good, so then begin nearer the clusterings too.
        if optima[0].current.objective - to_beat() > _SMALL_LOSS:
            for guess in initialiser.guesses(range(_RAW_STARTS), rng):
                climb([initialiser.model(guess, rng)])
    else:
        for own in rng.spawn(options.restarts or _DIRECT_RESTARTS):
            climb([initialiser.plain(own)])
    histories = [run.history for run in (*runs, *finalists)]
    return FitOutcome(max(finalists, key=standing), template, skeleton, histories)


def _stop_at(score: float, run: Run) -> None:
    """Stop a run that is settling just below a score, as it has found the same optimum again."""
    if 0 < score - run.current.objective < _SAME_PLACE and run.history[-1] - run.history[-2] < _SAME_PLACE:
        run.stop()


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


def _warm_models(initialiser: Initialiser, options: FitOptions) -> list[HMM]:
    return [initialiser.model(guess, options.rng) for guess in initialiser.from_earlier(options.warm)]


def _by_em(
    initialiser: Initialiser, data: TrainingSet, options: FitOptions, checkpointer: Checkpointer | None
) -> tuple[EMRun, list[list[float]]]:
    """The best run, and the histories of all. Only the finalists' runs on all the data are checkpointed."""
    saved = checkpointer.resume(initialiser.skeleton, options) if checkpointer else None
    state = saved or _choose_finalists(initialiser, data, options)

    def save(only_if_due: bool) -> None:
        if checkpointer:
            checkpointer.save(state, only_if_due)

    def report_and_save(run: Run) -> None:
        options.callback(run)
        save(only_if_due=True)

    for run in state.finalists:
        run.options = replace(options, callback=report_and_save)
        run.skips_last_e_step = not initialiser.template.unset()
        if checkpointer:  # it resumes with the run's own E-step, and must get the same bits
            run.go_on_alone()
    save(only_if_due=True)
    best = finish(state.finalists, options.max_iter).settle()
    save(only_if_due=False)
    return best, state.histories()


def _choose_finalists(initialiser: Initialiser, data: TrainingSet, options: FitOptions) -> SearchState:
    template = initialiser.template
    if not template.unset():
        runs = [
            EMRun(model, data, options)
            for model in (initialiser.skeleton, *_warm_models(initialiser, options))
        ]
        return SearchState(
            ranked(run.advance(options.max_iter) for run in runs) if runs[1:] else runs, [*runs]
        )
    if counted := _by_counting(initialiser, data, options):
        return SearchState([counted], [counted])
    search = Search(initialiser, data, options)
    return SearchState(search.finalists(), [*search.runs])


def _by_counting(initialiser: Initialiser, data: TrainingSet, options: FitOptions) -> EMRun | None:
    """With every state known there is nothing to search for, unless the emission has hidden variables.

    One pass of counting is then the answer; only transitions with no closed form need more steps.
    """
    if not data.is_labelled or options.max_iter == 0:
        return None
    run = EMRun(
        initialiser.model(next(initialiser.guesses(range(1), options.rng)), options.rng), data, options
    ).advance(1)
    pairs = zip(run.model.walk(), m_step(run.model, run.expectations, options.settings).walk(), strict=True)
    moving = [
        before.path
        for before, after in pairs
        if not np.allclose(before.value, after.value, rtol=1e-12, atol=1e-12 * np.ptp(before.value))
    ]
    run.converged = not moving
    return None if any(path.startswith("emission.") for path in moving) else run

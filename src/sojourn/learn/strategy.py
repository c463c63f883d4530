"""Choosing how to fit: one run, counting, a search from many initial models, or direct maximisation."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sojourn.errors import DataError, ModelError, SojournError
from sojourn.learn.checkpoint import Checkpointer, SearchState
from sojourn.learn.direct import DIRECT_RESTARTS, LBFGSRun
from sojourn.learn.em import EMRun, m_step
from sojourn.learn.init.initial_models import Initialiser
from sojourn.learn.multistart import Search, finish
from sojourn.learn.race import ranked
from sojourn.learn.restricted_search import RestrictedSearch
from sojourn.learn.run import FitOptions, Run
from sojourn.learn.template import check_priors
from sojourn.learn.training_set import TrainingSet
from sojourn.model import HMM
from sojourn.state_order import state_order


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
        restricted = RestrictedSearch(initialiser, data, options)
        return FitOutcome(restricted.best(), template, restricted.skeleton, restricted.histories())
    if method == "em":
        best, histories = _by_em(initialiser, data, options, checkpointer)
        return FitOutcome(best, template, skeleton, histories)

    histories = []
    if not template.unset():
        models = [skeleton, *initialiser.warm_models(options.warm, options.rng)]
    elif has_m_step:
        best, histories = _by_em(initialiser, data, options, None)
        models = [best.model]
    else:
        models = [initialiser.plain(rng) for rng in options.rng.spawn(options.restarts or DIRECT_RESTARTS)]
        models += initialiser.warm_models(options.warm, options.rng)
    runs = [LBFGSRun(model, data, options).advance(options.max_iter) for model in models]
    histories += [run.history for run in runs]
    return FitOutcome(max(runs, key=lambda run: run.current.objective), template, skeleton, histories)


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
            for model in (initialiser.skeleton, *initialiser.warm_models(options.warm, options.rng))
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

"""Choosing how to fit: one run, counting, a search, or direct maximisation."""

from typing import NamedTuple

import numpy as np

from sojourn.errors import ModelError, SojournError
from sojourn.learn.checkpoint import Checkpointer, Stage
from sojourn.learn.defaults import smoothing_priors
from sojourn.learn.direct import LBFGSRun
from sojourn.learn.em import EMRun, maximise
from sojourn.learn.init.initial_models import Starts
from sojourn.learn.multistart import Search, polish
from sojourn.learn.options import FitOptions
from sojourn.learn.template import check_priors
from sojourn.learn.training_set import TrainingSet
from sojourn.model import HMM
from sojourn.partitions.base import InMemory

_DIRECT_RESTARTS = 8


class Found(NamedTuple):
    best: EMRun | LBFGSRun
    layout: HMM
    histories: list[list[float]]


def maximise_likelihood(
    template: HMM, data: TrainingSet, options: FitOptions, method: str, checkpointer: Checkpointer | None
) -> Found:
    has_m_step = template.emission.has_m_step
    if method == "em" and not has_m_step:
        raise ModelError(f"{type(template.emission).__name__} has no update: fit it with method='direct'")
    if not template.unset() and (options.restarts or 1) > 1:
        raise SojournError("restarts need something to vary, but every parameter has a value")
    starts = Starts(template, data, options.rng)
    check_priors(starts.layout)
    if method == "em":
        best, histories = _by_em(starts, data, options, checkpointer)
        return Found(best, starts.layout, histories)

    assert isinstance(data.parts, InMemory)
    rows, histories = data.parts.whole, []
    if not template.unset():
        guesses = [starts.layout]
    elif has_m_step:
        best, histories = _by_em(starts, data, options, None)
        guesses = [best.model]
    else:
        guesses = [starts.plain(rng) for rng in options.rng.spawn(options.restarts or _DIRECT_RESTARTS)]
    setting = rows, options.engine, options.tol, options.on_step
    climbs = [LBFGSRun(model, *setting).advance(options.max_iter) for model in guesses]
    histories += [climb.history for climb in climbs]
    return Found(max(climbs, key=lambda climb: climb.point.objective), starts.layout, histories)


def _by_em(
    starts: Starts, data: TrainingSet, options: FitOptions, checkpointer: Checkpointer | None
) -> tuple[EMRun, list[list[float]]]:
    stage = (checkpointer and checkpointer.resume(starts.layout)) or _last_stage(starts, data, options)
    is_lone = not starts.template.unset()

    def save(only_if_due: bool = True) -> None:
        if checkpointer:
            checkpointer.save(stage, only_if_due)

    save()
    best = polish(stage.finalists, lambda run: run.advance(options.max_iter, is_lone, after_each=save))
    save(only_if_due=False)
    return best, stage.histories()


def _last_stage(starts: Starts, data: TrainingSet, options: FitOptions) -> Stage:
    if not starts.template.unset():
        run = EMRun(starts.layout, data, options.engine, options.tol, options.on_step)
        return Stage([run], [run])
    if counted := _count(starts, data, options):
        return Stage([counted], [counted])
    # A stationary start makes each M-step dear, and weighs as one row: the search does without it.
    is_deferred = starts.template.is_stationary and data.counts.sequences.sum() == 1 and options.max_iter > 0
    searched = Starts(starts.template.with_start("uniform"), data, options.rng) if is_deferred else starts
    search = Search(searched, data, options)
    finalists = search.finalists()
    if is_deferred:
        models = [_made_stationary(run) for run in search.contenders(finalists)]
        finalists = search.on_all_rows(models, 3 if search.is_long else options.max_iter)
    for run in finalists:
        run.tol, run.converged = options.tol, False
    return Stage(finalists, [*search.runs])


def _made_stationary(run: EMRun) -> HMM:
    """The run's model with a stationary start. Its moves are smoothed first, or the start would rule out
    a state that the sequence leaves for good.
    """
    model, counts = run.model, run.expectations
    fixed = [item.path for item in model.walk() if item.name in item.owner.fixed]
    smoothed = model.fitting(fixed, smoothing_priors(model)).transitions.update(
        counts.transitions, counts.end_counts
    )
    return model.replace(transitions=smoothed).fitting_like(model).with_start("stationary")


def _count(starts: Starts, data: TrainingSet, options: FitOptions) -> EMRun | None:
    """With every state known there is nothing to search for, unless the emission has hidden parts of its own.

    One pass of counting is then the answer; only transitions with no closed form need more steps.
    """
    if not data.is_labelled or options.max_iter == 0:
        return None
    run = EMRun(starts.make(0, options.rng), data, options.engine, options.tol, options.on_step).advance(1)
    pairs = zip(run.model.walk(), maximise(run.model, run.expectations).walk(), strict=True)
    moving = [
        a.path
        for a, b in pairs
        if not np.allclose(a.value, b.value, rtol=1e-12, atol=1e-12 * np.ptp(a.value))
    ]
    run.converged = not moving
    return None if any(path.startswith("emission.") for path in moving) else run

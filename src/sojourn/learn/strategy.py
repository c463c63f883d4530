"""Choosing how to fit: one run, counting, a search, or direct maximisation."""

from typing import NamedTuple

import numpy as np

from sojourn.engine.problem import Rows
from sojourn.errors import ModelError, SojournError
from sojourn.learn.data import Data
from sojourn.learn.direct import Climb
from sojourn.learn.effort import Effort
from sojourn.learn.em import Run, maximise
from sojourn.learn.resuming import Keeper, Stage
from sojourn.learn.search import Search, polish
from sojourn.learn.starts import Starts
from sojourn.learn.template import check_priors
from sojourn.model import HMM

_DIRECT_RESTARTS = 8


class Found(NamedTuple):
    best: Run | Climb
    n_parameters: int
    histories: list[list[float]]


def maximise_likelihood(
    template: HMM, data: Data, effort: Effort, method: str, keeper: Keeper | None
) -> Found:
    has_m_step = template.emission.has_m_step
    if method == "em" and not has_m_step:
        raise ModelError(f"{type(template.emission).__name__} has no update: fit it with method='direct'")
    if not template.unset() and (effort.restarts or 1) > 1:
        raise SojournError("restarts need something to vary, but every parameter has a value")
    starts = Starts(template, data, effort.rng)
    check_priors(starts.layout)
    n_parameters = starts.layout.n_parameters
    if method == "em":
        best, histories = _by_em(starts, data, effort, keeper)
        return Found(best, n_parameters, histories)

    rows, histories = data.parts, []
    assert isinstance(rows, Rows)
    if not template.unset():
        guesses = [starts.layout]
    elif has_m_step:
        best, histories = _by_em(starts, data, effort, None)
        guesses = [best.model]
    else:
        guesses = [starts.plain(rng) for rng in effort.rng.spawn(effort.restarts or _DIRECT_RESTARTS)]
    setting = rows, effort.engine, effort.tol, effort.on_step
    climbs = [Climb(model, *setting).advance(effort.max_iter) for model in guesses]
    histories += [climb.history for climb in climbs]
    return Found(max(climbs, key=lambda climb: climb.point.objective), n_parameters, histories)


def _by_em(
    starts: Starts, data: Data, effort: Effort, keeper: Keeper | None
) -> tuple[Run, list[list[float]]]:
    stage = (keeper and keeper.resume(starts.layout)) or _last_stage(starts, data, effort)
    is_lone = not starts.template.unset()

    def save(only_if_due: bool = True) -> None:
        if keeper:
            keeper.save(stage, only_if_due)

    save()
    best = polish(stage.finalists, lambda run: run.advance(effort.max_iter, is_lone, after_each=save))
    save(only_if_due=False)
    return best, stage.histories()


def _last_stage(starts: Starts, data: Data, effort: Effort) -> Stage:
    if not starts.template.unset():
        run = Run(starts.layout, data, effort.engine, effort.tol, effort.on_step)
        return Stage([run], [run])
    if counted := _count(starts, data, effort):
        return Stage([counted], [counted])
    search = Search(starts, data, effort)
    finalists = search.finalists()
    for run in finalists:
        run.tol, run.converged = effort.tol, False
    return Stage(finalists, [*search.runs])


def _count(starts: Starts, data: Data, effort: Effort) -> Run | None:
    """With every state known, one pass of counting is the answer, unless a second would change it."""
    if not data.is_labelled or effort.max_iter == 0:
        return None
    run = Run(starts.make(0, effort.rng), data, effort.engine, effort.tol, effort.on_step).advance(1)
    pairs = zip(run.model.walk(), maximise(run.model, run.expectations).walk(), strict=True)
    run.converged = all(
        np.allclose(a.value, b.value, rtol=1e-12, atol=1e-12 * np.ptp(a.value)) for a, b in pairs
    )
    return run if run.converged else None

"""Choosing how to fit: one run, counting, a search, or direct maximisation."""

from typing import NamedTuple

import numpy as np

from sojourn.emissions.base import Emission
from sojourn.engine.problem import Rows
from sojourn.errors import ModelError, SojournError
from sojourn.learn.direct import Climb
from sojourn.learn.effort import Effort
from sojourn.learn.em import Run, maximise
from sojourn.learn.search import Search
from sojourn.learn.starts import Starts
from sojourn.learn.template import check_priors
from sojourn.model import HMM

_DIRECT_RESTARTS = 8


class Found(NamedTuple):
    best: Run | Climb
    n_parameters: int
    histories: list[list[float]]


def maximise_likelihood(template: HMM, rows: Rows, effort: Effort, method: str) -> Found:
    has_m_step = type(template.emission).update is not Emission.update
    if method == "em" and not has_m_step:
        raise ModelError(f"{type(template.emission).__name__} has no update: fit it with method='direct'")
    if not template.unset() and (effort.restarts or 1) > 1:
        raise SojournError("restarts need something to vary, but every parameter has a value")
    starts = Starts(template, rows, effort.rng)
    check_priors(starts.layout)
    setting = rows, effort.engine, effort.tol, effort.on_step

    best: Run | Climb
    runs: list[Run | Climb]
    if not template.unset():
        if method == "direct":
            best = Climb(starts.layout, *setting).advance(effort.max_iter)
        else:
            best = Run(starts.layout, *setting).advance(effort.max_iter, is_final=True)
        runs = [best]
    elif not has_m_step:
        guesses = (starts.plain(rng) for rng in effort.rng.spawn(effort.restarts or _DIRECT_RESTARTS))
        runs = [Climb(model, *setting).advance(effort.max_iter) for model in guesses]
        best = max(runs, key=lambda run: run.point.objective)
    elif counted := _count(starts, rows, effort):
        best, runs = counted, [counted]
    else:
        search = Search(starts, rows, effort)
        best, runs = search.best(), [*search.runs]
        if method == "direct":
            runs.append(best := Climb(best.model, *setting).advance(effort.max_iter))
    return Found(best, starts.layout.n_parameters, [run.history for run in runs])


def _count(starts: Starts, rows: Rows, effort: Effort) -> Run | None:
    """With every state known, one pass of counting is the answer, unless a second would change it."""
    if rows.labels is None or rows.labels.min() < 0 or effort.max_iter == 0:
        return None
    run = Run(starts.make(0, effort.rng), rows, effort.engine, effort.tol, effort.on_step).advance(1)
    pairs = zip(run.model.walk(), maximise(run.model, run.expectations).walk(), strict=True)
    run.converged = all(
        np.allclose(a.value, b.value, rtol=1e-12, atol=1e-12 * np.ptp(a.value)) for a, b in pairs
    )
    return run if run.converged else None

"""What a fit assumes where the user is silent, so that a model does not mislead on data it has not seen."""

import numpy as np

from sojourn.errors import ModelError
from sojourn.model import HMM
from sojourn.parameters.estimation import NO_SETTINGS, FitSettings
from sojourn.parameters.parameter import Prior


def lone_start(template: HMM) -> str:
    """The kind of start for a fit to one sequence.

    One first row would drive free start probabilities to a corner, so that the model is sure in which state
    any new data begin. The stationary distribution serves if it gives every state a chance.
    """
    if not template.start.all():  # the topology has its own, as a left-to-right one does
        return "free"
    covariates = np.zeros((1, len(template.transitions.covariate_names())))
    try:
        transitions = template.transitions.for_start(stationary=True)
        transitions = transitions.guess(covariates, template.n_states, np.random.default_rng(0), NO_SETTINGS)
        shares = template.replace(transitions=transitions).stationary_distribution()
    except ModelError:
        return "uniform"
    return "stationary" if shares.all() else "uniform"


def smoothing_priors(model: HMM, settings: FitSettings) -> dict[str, Prior]:
    """For a fit to labels: one imagined move from each state, and one first row, shared among all K states.

    Counting alone would forbid for ever a move that happened not to occur.
    """
    paths = [f"transitions.{name}" for name in model.transitions.pseudo_count_parameters]
    free = {item.path for item in model.free(settings)}
    return {path: Prior(1 / model.n_states) for path in ("start", *paths) if path in free}

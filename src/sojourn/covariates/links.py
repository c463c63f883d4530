"""The link that each constraint implies: from a parameter's range to the line on which it is linear."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sojourn.common.arrays import Array, divide
from sojourn.errors import ModelError
from sojourn.parameters.constraints import Angle, Positive, Probability, Real, Simplex, wrapped

_LARGEST = 700.0  # a logarithm whose exponential is still a float


class Link(NamedTuple):
    name: str
    """What a summary puts before the parameter's name."""
    ratio: str
    """What the exponential of a coefficient is called, if it has a meaning. `{}` is the parameter's name."""
    forward: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    by_value: Callable[[Array, Array], Array]
    """From a derivative on the link's scale, and the value, to a derivative by the value."""


def _log(value: Array) -> Array:
    return np.asarray(np.log(np.maximum(value, np.exp(-_LARGEST))))


def _exp(logs: Array) -> Array:
    return np.asarray(np.exp(np.clip(logs, -_LARGEST, _LARGEST)))


def _log_odds(rows: Array) -> Array:
    return np.asarray(_log(rows[..., 1:]) - _log(rows[..., :1]))


def _softmax(log_odds: Array) -> Array:
    logs = np.concatenate([np.zeros((*log_odds.shape[:-1], 1)), log_odds], axis=-1)
    odds = _exp(logs - logs.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


def _by_probabilities(gradient: Array, rows: Array) -> Array:
    return divide(np.concatenate([-gradient.sum(axis=-1, keepdims=True), gradient], axis=-1), rows)


IDENTITY = Link("", "", np.asarray, np.asarray, lambda gradient, _: gradient)
CIRCULAR = IDENTITY._replace(inverse=wrapped)
LOG = Link("log", "{} ratio", _log, _exp, divide)
LOGIT = Link(
    "logit",
    "odds ratio",
    lambda p: _log(p) - np.log(np.maximum(1 - p, 2.0**-53)),
    lambda logits: 1 / (1 + _exp(-logits)),
    lambda gradient, p: divide(gradient, p * (1 - p)),
)
MULTINOMIAL_LOGIT = Link("log-odds", "odds ratio", _log_odds, _softmax, _by_probabilities)
"""Against the first entry of the last axis, which it leaves out."""


def link_of(constraint: Real, path: str) -> Link:
    """That of a parameter with this constraint, or a ModelError if it has none."""
    links = {Real: IDENTITY, Angle: CIRCULAR, Positive: LOG, Probability: LOGIT, Simplex: MULTINOMIAL_LOGIT}
    if type(constraint) not in links:
        raise ModelError(
            f"{path} is {type(constraint).__name__}, which has no link, so its family cannot follow "
            "covariates in this way; give structure='diag' if it has that, and tie values with shared="
        )
    return links[type(constraint)]


def log_sigmoid(logits: Array) -> Array:
    """The log of the probability that has these logits. It keeps its digits in both tails."""
    return np.asarray(np.minimum(logits, 0) - np.log1p(np.exp(-np.abs(logits))))

"""From the arguments of `fit` to its settings and its template, a model whose parameters may be unset."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, ArrayLike
from sojourn.common.checks import require_count
from sojourn.data.column import Symbol
from sojourn.data.labels import advice
from sojourn.data.schema import Schema
from sojourn.emissions.base import Emission
from sojourn.errors import DataError, ModelError
from sojourn.learn.defaults import lone_start, smoothing_priors
from sojourn.learn.restrictions import is_entry, read_names
from sojourn.model import HMM
from sojourn.parameters.component import Declared
from sojourn.parameters.constraints import Positive, Probability, Simplex
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Prior, as_floats
from sojourn.transitions.base import Transitions
from sojourn.transitions.dense import Dense


def make_template(
    data: Schema,
    model: HMM | Emission,
    states: int | Iterable[Symbol] | None,
    transitions: ArrayLike | Transitions | None,
    start: ArrayLike | None,
    fixed: Iterable[str] | str,
    priors: Mapping[str, Prior | ArrayLike],
) -> HMM:
    """The model that a fit begins from, bound to the data, with its kind of start."""
    template = _bound_model(data, model, states, transitions, start)
    if start is None and not isinstance(model, HMM) and data.longest == data.n_rows:
        asked = read_settings(template, fixed, priors)
        if template.start_kind == "free" and "start" not in asked.fixed and "start" not in asked.priors:
            template = template.with_start(lone_start(template))
    if template.is_stationary and data.longest == 1:  # the same models, with no matrix to find
        if template.transitions.covariate_names():
            raise ModelError("sequences of one row show no moves; for covariates on the start, give a Linear")
        template = template.with_start("free")
    return template


def _bound_model(data: Schema, model: Any, states: Any, transitions: Any, start: Any) -> HMM:
    if isinstance(model, HMM):
        if transitions is not None or start is not None or states not in (None, model.n_states):
            raise ModelError("states, transitions and start go with an emission; a model has its own")
        return model.bind(data).replace(n_rows_seen=None, longest_seen=None)
    if states is not None and (isinstance(states, str) or not isinstance(states, Iterable)):
        require_count("states", states, 1, limits.CHAIN_STATES)
        if int(states) > data.n_rows:
            raise DataError(f"{states:,} states cannot be fitted to {data.n_rows:,} rows")
    if not isinstance(states, Iterable):
        states = state_names(data, states)
    return HMM(Dense() if transitions is None else transitions, model, start, states).bind(data)


def state_names(data: Schema, count: int | None) -> Iterable[Symbol] | None:
    """The labels, in sorted order, and then made-up names for any states beyond them."""
    names = [] if data.labels is None else data.labels.distinct()
    if count is None:
        return names or None
    if set(names) <= set(range(count)):
        return range(count)
    if len(names) > count:
        cause = f"there are {count} states, but {len(names)} different labels, such as {names[:10]}"
        raise ModelError(cause + advice(names))
    spare = (f"other {number}" for number in range(1, 2 * count))
    return [*names, *(name for name in spare if name not in names)][:count]


def read_settings(
    model: HMM, fixed: Iterable[str] | str, priors: Mapping[str, Prior | ArrayLike], has_labels: bool = False
) -> FitSettings:
    """From the names that users give to the paths of a model's parameters. Labels call for smoothing."""
    held = [item for name in read_names(fixed) if not is_entry(model, name) for item in model.find(name)]
    if unset := [item.path for item in held if item.value is None]:
        raise ModelError(f"{unset[0]} is to be fixed, but has no value")
    by_path = {}
    for name, given in priors.items():
        prior = given if isinstance(given, Prior) else Prior(given)
        items = [item for item in model.find(name) if item.name in item.owner.takes_priors]
        if len(items) != 1:
            raise ModelError(f"a prior for {name!r} must mean one parameter that takes one, not {len(items)}")
        title = f"the prior for {name}"
        weight = Positive(or_zero=True).check(f"the weight of {title}", as_floats(title, prior.weight))
        by_path[items[0].path] = Prior(as_floats(title, prior.value), weight)
    settings = FitSettings(frozenset(item.path for item in held))
    if has_labels:
        settings = settings.with_priors(smoothing_priors(model, settings))
    return settings.with_priors(by_path)


def check_priors(model: HMM, settings: FitSettings) -> None:
    """Refuse a prior that does not suit its parameter. None may be unset, as their shapes are needed."""
    for item in model.walk():
        if item.name in item.owner.takes_priors and (prior := settings.priors.get(item.path)):
            _check_prior(item, np.asarray(prior.value), np.asarray(prior.weight))


def _check_prior(item: Declared, value: Array, weight: Array) -> None:
    title = f"the prior for {item.path}"
    try:
        value = np.broadcast_to(value, item.value.shape)
        np.broadcast_to(weight, item.value.shape)
    except ValueError:
        shapes = f"shape {value.shape} and weights of {weight.shape}"
        raise ModelError(f"{title} has {shapes}, but the parameter has {item.value.shape}") from None
    if isinstance(item.constraint, Simplex | Positive):
        Positive(or_zero=True).check(title, value)
    elif isinstance(item.constraint, Probability) or weight.any():
        item.constraint.check(title, value)


def can_be_reordered(template: HMM, settings: FitSettings) -> bool:
    """Whether a fit's states may trade places, with what is fixed and the priors still meaning the same."""
    items = [item for item in template.walk() if "state" in item.axes]
    held = any(item.path in settings.fixed and (item.path != "start" or np.ptp(item.value)) for item in items)
    priors = ((item, settings.priors[item.path]) for item in template.walk() if item.path in settings.priors)
    by_state = any(max(np.ndim(p.value), np.ndim(p.weight)) == len(item.axes) for item, p in priors)
    if not any("state" in item.axes for item in template.emission.walk()):
        return False  # the family's own formula tells them apart
    return not (held or by_state or template.transitions.tells_states_apart)


def states_are_interchangeable(template: HMM, settings: FitSettings, has_labels: bool) -> bool:
    """Whether nothing that the user gave tells the states apart."""
    items = template.walk()
    given = any(item.value is not None and item.path != "start" and "state" in item.axes for item in items)
    return not (given or np.ptp(template.start) or has_labels) and can_be_reordered(template, settings)

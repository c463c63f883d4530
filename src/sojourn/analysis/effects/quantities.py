"""What follows a model's covariates, as functions that ask a model for its values at a table's rows."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from sojourn.analysis.effects.covariates import covariates_of, interval_name
from sojourn.common.arrays import Array, divide
from sojourn.covariates.links import CIRCULAR, IDENTITY, LOG, LOGIT, MULTINOMIAL_LOGIT, Link, link_of
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import Emission
from sojourn.emissions.coded import Coded
from sojourn.emissions.gamma import Gamma
from sojourn.emissions.independent import Independent
from sojourn.emissions.linked import Linked
from sojourn.emissions.log_normal import LogNormal
from sojourn.emissions.mixture import Mixture
from sojourn.emissions.regression import Regression
from sojourn.emissions.weibull import Weibull
from sojourn.model import HMM
from sojourn.transitions.driven import Driven
from sojourn.transitions.linear_start import LinearStart
from sojourn.transitions.rates import Rates

Table = Mapping[str, Array]
"""(n,) values of each covariate."""


class Quantity(NamedTuple):
    names: list[str]
    """One for each of the E entries on the last axis of what `read` gives."""
    read: Callable[[Any], Array]
    """From a model to (n, K, E), or for moves (n, K, K, 1)."""
    link: Link
    """To the scale on which its band is symmetric."""
    follows: Collection[str]
    """The covariates on which it depends."""


def quantities(model: HMM, table: Table) -> Iterator[Quantity]:
    """Those of the emission, the transitions and the start."""
    for own in _of_emission(model.emission, table):
        yield _within(own, lambda whole: whole.emission)
    if isinstance(model.transitions, Driven) and model.longest_seen != 1:
        for own in _of_transitions(model.transitions, table, interval_name(model)):
            yield _within(own, lambda whole: whole.transitions)
    if isinstance(start := model.initial, LinearStart):
        terms = start.prepare(model, _held(table, 1))

        def probabilities(whole: Any) -> Array:
            return np.asarray(np.exp(whole.initial.first_logs(whole, terms))[..., None])

        yield Quantity(["start"], probabilities, LOGIT, covariates_of(start))


def _within(quantity: Quantity, part_of: Callable[[Any], Any], prefix: str = "") -> Quantity:
    """A part's quantity, as one of the whole."""
    names = [prefix + name for name in quantity.names]
    return quantity._replace(names=names, read=lambda whole: quantity.read(part_of(whole)))


def _held(table: Table, length: int) -> Sequences:
    """For each row of the table, a sequence in which its values stand still."""
    count = len(next(iter(table.values())))
    return Sequences({name: cells.repeat(length) for name, cells in table.items()}, [length] * count)


def _of_transitions(transitions: Driven, table: Table, interval: str | None) -> Iterator[Quantity]:
    names = tuple(covariates_of(transitions))
    rows = {name: table[name] for name in names} or None

    def quantity(name: str, read: Callable[[Any], Array], link: Link, *more: str) -> Quantity:
        return Quantity([name], lambda own: read(own)[..., None], link, (*names, *more))

    if isinstance(transitions, Rates):
        assert interval is not None
        yield quantity("rates", lambda own: own.rates_at(rows).clip(min=0), LOG)
        yield quantity("expected duration", lambda own: _stays(own.rates_at(rows)), LOG)
        yield quantity("matrix", lambda own: own.matrix_over(table[interval], rows), LOGIT, interval)
    else:
        yield quantity("matrix", lambda own: own.matrix_at(rows), LOGIT)
    if _mixes(transitions.allowed):
        yield quantity("stationary", lambda own: own.stationary_at(rows), LOGIT)


def _stays(generators: Array) -> Array:
    return divide(1.0, -generators.diagonal(axis1=1, axis2=2), np.inf)


def _mixes(allowed: Array | None) -> bool:
    """Whether a chain with these moves settles into one distribution, over more than one state."""
    from scipy.sparse import csgraph

    if allowed is None:
        return True
    is_reached = np.isfinite(csgraph.shortest_path(allowed, unweighted=True))
    return bool(is_reached.all(axis=0).sum() > 1)


def _of_emission(emission: Emission, table: Table) -> Iterator[Quantity]:
    if isinstance(emission, Linked):
        yield from _of_linked(emission, table)
    elif isinstance(emission, Regression) and covariates_of(emission) and emission.intercept is not None:
        yield _mean(emission, table, IDENTITY)
    elif isinstance(emission, Independent):
        for name, child in emission.columns.items():
            for own in _of_emission(child, table):
                yield _within(own, itemgetter(name), f"{name} ")
    elif isinstance(family := emission.children().get("family"), Emission):
        for own in _of_emission(family, table):
            yield _by_outer_state(_within(own, lambda outer: outer.family), emission)


def _by_outer_state(quantity: Quantity, wrapper: Emission) -> Quantity:
    """A quantity by the states of a wrapper, which may differ from those of its family."""
    read = quantity.read
    if isinstance(wrapper, Coded):
        padding = (0, 0), (0, len(wrapper.codes)), (0, 0)
        return quantity._replace(read=lambda own: np.pad(read(own), padding, constant_values=np.nan))
    if isinstance(wrapper, Mixture):
        names = [f"component {m} {name}" for m in range(wrapper.components) for name in quantity.names]
        shape = -1, len(wrapper.weights), len(names)
        return quantity._replace(names=names, read=lambda own: read(own).reshape(shape))
    return quantity


def _of_linked(linked: Linked, table: Table) -> Iterator[Quantity]:
    rows, family = _held(table, 1), linked.family
    constraints = {item.path: item.constraint for item in family.walk()}
    for path, linear in linked.links.items():
        link = link_of(constraints[path], path)
        link = IDENTITY if link is CIRCULAR else link  # so that a curve does not jump at pi
        read = partial(_linked_values, path, link, rows)
        names = _names(linked, path.rpartition(".")[2], read(linked).shape[2])
        yield Quantity(names, read, LOGIT if link is MULTINOMIAL_LOGIT else link, covariates_of(linear))
    # These families are best known by a mean that is none of their parameters.
    if isinstance(family.children().get("family", family), Gamma | LogNormal | Weibull):
        mean = _mean(linked, table, LOG)
        yield (
            mean._replace(names=[f"overall {name}" for name in mean.names])
            if "mean" in linked.links
            else mean
        )
    for own in _of_emission(family, table):
        yield _within(own, lambda outer: outer.family)


def _linked_values(path: str, link: Link, rows: Sequences, linked: Linked) -> Array:
    return link.inverse(linked.predictors_at(rows)[path])


def _mean(emission: Linked | Regression, table: Table, link: Link) -> Quantity:
    """The mean of each response, where the covariates and any lags of the responses have stood still."""
    schema, count = emission.column_schema, len(next(iter(table.values())))
    cells = {name: table.get(name, np.full(count, np.nan)) for name in (*schema.inputs, *table)}
    held = _held(cells, schema.max_lag + 1)
    block = np.asfortranarray(emission.prepare(held)[held.stops - 1])
    names = _names(emission, "mean", len(schema.modelled))
    return Quantity(names, lambda own: own.expectation(block), link, covariates_of(emission))


def _names(emission: Linked | Regression, parameter: str, count: int) -> list[str]:
    """Of the `count` values that a parameter has in each state."""
    support, response = emission.column_schema.support(0), emission.response or ()
    if parameter == "probabilities" and isinstance(support, tuple):
        return [f"P({symbol})" for symbol in support]
    labels = response if len(response) == count else range(count)
    return [parameter] if count == 1 else [f"{parameter} {label}" for label in labels]

"""`FitSettings`: how a fit is to estimate a model's parameters. They travel beside the model, never on it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, divide
from sojourn.kernels.estimates import normalised_rows
from sojourn.parameters.constraints import Real
from sojourn.parameters.parameter import Prior

if TYPE_CHECKING:
    from sojourn.parameters.component import Component

Value = TypeVar("Value")

NO_DATA = 1e-10
"""A state with less than this many rows' worth of weight has no data, and keeps its parameters."""


@dataclass(frozen=True, eq=False)
class FitSettings:
    """What a fit holds fixed, and its priors, as `Transitions.update` and `guess` are given them.

    Every key is a path from the component that is given these settings, such as "emission.mean".

    Args:
        fixed: The parameters to leave alone.
        priors: The prior of each parameter that has one.
        constants: What the components derived once from the data.
        restricted: The library's own.
        n_models: Likewise.

    Examples:
        >>> sj.FitSettings().estimate(sj.Poisson([1, 5]), "rate", total=[6, 0], weight=[3, 0])
        array([2., 5.])
    """

    fixed: frozenset[str] = frozenset()
    priors: Mapping[str, Prior] = field(default_factory=dict)
    constants: Mapping[str, Array] = field(default_factory=dict)
    """What the components' `fit_constants` derived from the data, such as "emission.floor"."""
    restricted: Mapping[str, Real] = field(default_factory=dict)
    """The constraints of parameters with fixed or shared entries. Only the optimisers' vector heeds them."""
    n_models: int = 1
    """How many models the component holds end to end, if it is part of a stack."""
    _children: dict[str, "FitSettings"] = field(default_factory=dict, init=False, repr=False)

    def child(self, name: str) -> "FitSettings":
        """The settings as the child of this name sees them. Every M-step asks, so they are cached."""
        if name not in self._children:
            fixed = frozenset(_under(name, dict.fromkeys(self.fixed)))
            priors, constants = _under(name, self.priors), _under(name, self.constants)
            restricted = _under(name, self.restricted)
            self._children[name] = FitSettings(fixed, priors, constants, restricted, self.n_models)
        return self._children[name]

    def with_priors(self, priors: Mapping[str, Prior]) -> "FitSettings":
        """A copy with these priors too. They replace any on the same paths."""
        return replace(self, priors={**self.priors, **priors})

    def with_constants(self, child: str, constants: Mapping[str, Array]) -> "FitSettings":
        """A copy with a child's constants. Any that are here already stay, so a fit derives each once."""
        return replace(self, constants={**prefixed(child, constants), **self.constants})

    def pooled(self, by_state: Array) -> Array:
        """For a tied parameter: in place of each state's sums, the total over its model's states."""
        by_model = by_state.reshape(self.n_models, -1, *by_state.shape[1:])
        return np.asarray(by_model.sum(axis=1).repeat(by_model.shape[1], axis=0))

    def estimate(self, owner: "Component", name: str, total: ArrayLike, weight: ArrayLike) -> Array:
        """A parameter's new value as `total / weight`, with its prior; the old if fixed or without data."""
        old: Array = getattr(owner, name)
        if name in self.fixed:
            return old
        if prior := self.priors.get(name):
            total = np.add(total, np.multiply(prior.weight, prior.value))
            weight = np.add(weight, prior.weight)
        return divide(total, weight, old, above=NO_DATA)

    def estimate_rows(self, owner: "Component", name: str, counts: Array, least: float = 0.0) -> Array:
        """As `estimate`, for probabilities that sum to 1 along the last axis. None falls below `least`."""
        old: Array = getattr(owner, name)
        if name in self.fixed:
            return old
        if name in self.priors:
            counts = np.maximum(counts + self.pseudo_counts(owner, name), 0)
        return normalised_rows(counts, old, NO_DATA, least)

    def pseudo_counts(self, owner: "Component", name: str) -> Array:
        """What the prior adds to the counts behind a parameter's probabilities. It never revives a zero.

        They are negative for a Dirichlet prior below 1, which only `sojourn.sklearn` gives.
        """
        prior = self.priors.get(name, _NO_PRIOR)
        counts = np.multiply(prior.weight, prior.value)
        return np.where(getattr(owner, name) > 0, counts, np.minimum(counts, 0.0))

    @contextmanager
    def lent_to(self, component: "Component") -> Iterator[None]:
        """Let `lent_settings` find these settings, for a component and its descendants.

        A user's `update(statistics)` has no argument for them, yet it may call a built-in family's `update`,
        which must still see its priors and its floor.
        """
        token = _lent.set(dict(_by_identity(component, self)))
        try:
            yield
        finally:
            _lent.reset(token)


NO_SETTINGS = FitSettings()
"""Nothing fixed, no priors and no floors."""

_NO_PRIOR = Prior(0.0)
_lent: ContextVar[Mapping[int, FitSettings]] = ContextVar("lent settings")


def lent_settings(component: "Component") -> FitSettings:
    """The settings of the fit that is updating this component through a user's `update`, if there is one."""
    return _lent.get({}).get(id(component), NO_SETTINGS)


def prefixed(child: str, by_path: Mapping[str, Value]) -> dict[str, Value]:
    """A child's paths, as its parent writes them."""
    return {f"{child}.{path}": value for path, value in by_path.items()}


def _under(child: str, by_path: Mapping[str, Value]) -> dict[str, Value]:
    """The inverse of `prefixed`. Paths outside the child are left out."""
    prefix = f"{child}."
    return {path.removeprefix(prefix): value for path, value in by_path.items() if path.startswith(prefix)}


def _by_identity(component: "Component", settings: FitSettings) -> Iterator[tuple[int, FitSettings]]:
    yield id(component), settings
    for name, child in component.children().items():
        yield from _by_identity(child, settings.child(name))

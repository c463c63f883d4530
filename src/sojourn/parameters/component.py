"""`Component`: what models, emissions and transitions all derive from their declared parameters."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, divide
from sojourn.errors import ModelError
from sojourn.parameters import registry
from sojourn.parameters.constraints import Real
from sojourn.parameters.parameter import Parameter, Prior

# A state with less than this many rows' worth of weight has no data, and keeps its parameters.
NO_DATA = 1e-10


class Declared(NamedTuple):
    """A parameter within a model: `path` joins the names of the parts that lead to it with dots."""

    path: str
    owner: "Component"
    name: str
    constraint: Real
    axes: tuple[str, ...]

    @property
    def value(self) -> Array:
        return getattr(self.owner, self.name)  # type: ignore[no-any-return]


class Component:
    """An immutable object made of declared parameters, settings and other components.

    Whatever is passed to `__init__` becomes an attribute, and is saved and passed again on loading.
    During a fit, `fixed` and `priors` say how the parameters are to be estimated.
    """

    takes_priors: ClassVar[tuple[str, ...]] = ()
    _declared: ClassVar[dict[str, Parameter]] = {}

    fixed: frozenset[str] = frozenset()
    priors: Mapping[str, Prior] = {}
    _arguments: tuple[str, ...]

    def __init_subclass__(cls) -> None:
        own = {name: item for name, item in vars(cls).items() if isinstance(item, Parameter)}
        cls._declared = cls._declared | own
        registry.register(cls)

    def __init__(self, **arguments: Any) -> None:
        vars(self).update(arguments, _arguments=tuple(arguments))
        sizes: dict[str, int] = {}
        for name, parameter in self.declared().items():
            if arguments.get(name) is not None:
                vars(self)[name] = _frozen(parameter.read(self._display_name(name), arguments[name], sizes))

    def _display_name(self, name: str) -> str:
        """What to call a parameter in an error."""
        return name

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable: build a new one to change {name}")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_derived"}

    def __repr__(self) -> str:
        shown = (f"{name}={_written(value)}" for name, value in self.arguments().items())
        return f"{type(self).__name__}({', '.join(shown)})".replace("\n", "")

    def declared(self) -> Mapping[str, Parameter]:
        """This component's own parameters. Override it where settings decide them."""
        return self._declared

    def arguments(self) -> dict[str, Any]:
        """The keywords that build this component again."""
        names = dict.fromkeys((*self.declared(), *self._arguments))
        return {name: value for name in names if (value := vars(self).get(name)) is not None}

    def children(self) -> dict[str, "Component"]:
        return {name: value for name in self._arguments if isinstance(value := vars(self)[name], Component)}

    def replace(self, **changes: Any) -> Self:
        """A copy with some attributes changed. They are not checked."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        vars(other).pop("_derived", None)
        for name, value in changes.items():
            vars(other)[name] = _frozen(value) if isinstance(value, np.ndarray) else value
        return other

    def with_children(self, parts: Mapping[str, "Component"]) -> Self:
        """A copy with new `parts`, under the same names."""
        return self.replace(**parts)

    def walk(self, prefix: str = "") -> Iterator[Declared]:
        """Every parameter, here and in the parts, set or not."""
        for name, parameter in self.declared().items():
            yield Declared(prefix + name, self, name, parameter.constraint, parameter.axes)
        for name, part in self.children().items():
            yield from part.walk(f"{prefix}{name}.")

    def rebuilt(self, changes: Callable[["Component", str], dict[str, Any]], prefix: str = "") -> Self:
        """A copy with `changes(component, its path prefix)` applied here and in every part."""
        parts = {name: part.rebuilt(changes, f"{prefix}{name}.") for name, part in self.children().items()}
        return self.with_children(parts).replace(**changes(self, prefix))

    def with_values(self, values: Mapping[str, Array]) -> Self:
        """A copy with the parameters at these paths changed."""
        return self.rebuilt(
            lambda part, prefix: {
                name: values[prefix + name] for name in part.declared() if prefix + name in values
            }
        )

    def unset(self) -> list[str]:
        return [item.path for item in self.walk() if item.value is None]

    @property
    def n_states(self) -> int | None:
        """The number of states, or None if no parameter says so yet."""
        for name, parameter in self.declared().items():
            if "state" in parameter.axes and (value := getattr(self, name)) is not None:
                return int(value.shape[parameter.axes.index("state")])
        return next((part.n_states for part in self.children().values() if part.n_states), None)

    def reorder(self, order: Array) -> Self:
        """A copy whose state k is this one's state `order[k]`."""
        parts = {name: part.reorder(self.order_of_children(order)) for name, part in self.children().items()}
        changes = {}
        for name, parameter in self.declared().items():
            value = getattr(self, name)
            for axis in (axis for axis, label in enumerate(parameter.axes) if label == "state"):
                value = value.take(order, axis=axis)
            changes[name] = value
        return self.with_children(parts).replace(**changes)

    def order_of_children(self, order: Array) -> Array:
        """What reordering the states means for the parts, whose states may be others."""
        return order

    def free(self) -> list[Declared]:
        return [item for item in self.walk() if item.name not in item.owner.fixed]

    @property
    def n_parameters(self) -> int:
        """The number of free parameters. Structural zeros are not counted."""
        return sum(item.constraint.count(item.value) for item in self.free())

    def to_vector(self, like: Self | None = None) -> Array:
        """The free parameters as unconstrained numbers, in the layout of `like` (by default, this one's)."""
        pairs = zip(self.free(), (like or self).free(), strict=True)
        return np.concatenate([[], *(a.constraint.pack(a.value, b.value) for a, b in pairs)])

    def from_vector(self, vector: Array) -> Self:
        """The inverse of `to_vector`, in this component's layout."""
        values, used = {}, 0
        for item in self.free():
            count = item.constraint.count(item.value)
            values[item.path] = item.constraint.unpack(vector[used : used + count], item.value)
            used += count
        return self.with_values(values)

    def aliases(self, name: str) -> tuple[str, ...]:
        """The names by which users may refer to a parameter."""
        return (name,)

    def find(self, name: str) -> list[Declared]:
        """The parameters meant by a name: the start of their path or, failing that, any run of it."""
        routes = list(zip(self.walk(), self._routes(), strict=True))

        def matching(from_start: bool) -> list[Declared]:
            return [
                item
                for item, route in routes
                if any(
                    name == ".".join((*route, alias)[first:stop])
                    for alias in item.owner.aliases(item.name)
                    for first in range(1 if from_start else len(route) + 1)
                    for stop in range(first + 1, len(route) + 2)
                )
            ]

        found = matching(from_start=True) or matching(from_start=False)
        if not found:
            known = ", ".join(item.path for item in self.walk())
            raise ModelError(f"there is no parameter {name!r}; the model has {known}")
        return found

    def _routes(self) -> Iterator[tuple[str, ...]]:
        """The parts that lead to each parameter. A path cannot be split, as a part's name may hold dots."""
        yield from (() for _ in self.declared())
        for name, part in self.children().items():
            yield from ((name, *route) for route in part._routes())

    def fitting(self, fixed: Iterable[str] = (), priors: Mapping[str, Prior] | None = None) -> Self:
        """A copy in which the parameters at these paths are fixed or have priors, and no others are or do."""
        held, beliefs = set(fixed), priors or {}

        def settings(part: Component, prefix: str) -> dict[str, Any]:
            names = {name: prefix + name for name in part.declared()}
            return {
                "fixed": frozenset(name for name, path in names.items() if path in held),
                "priors": {name: beliefs[path] for name, path in names.items() if path in beliefs},
            }

        return self.rebuilt(settings)

    def fitting_like(self, other: "Component") -> Self:
        """A copy with the same parameters fixed, and the same priors, as another of the same build."""
        items = list(other.walk())
        fixed = [item.path for item in items if item.name in item.owner.fixed]
        return self.fitting(
            fixed, {i.path: i.owner.priors[i.name] for i in items if i.name in i.owner.priors}
        )

    def with_priors(self) -> Iterable[str]:
        """The parameters that have a prior."""
        return self.priors

    def estimate(self, name: str, total: ArrayLike, weight: ArrayLike) -> Array:
        """A parameter's new value as `total / weight`, with its prior; the old if fixed or without data."""
        old: Array = getattr(self, name)
        if name in self.fixed:
            return old
        if prior := self.priors.get(name):
            total, weight = (
                np.add(total, np.multiply(prior.weight, prior.value)),
                np.add(weight, prior.weight),
            )
        return divide(total, np.where(np.greater(weight, NO_DATA), weight, 0.0), old)

    def pseudo_counts(self, name: str) -> Array:
        """What the prior adds to the counts behind a parameter's probabilities; nothing to its zeros."""
        prior = self.priors.get(name, _NO_PRIOR)
        return np.where(getattr(self, name) > 0, np.multiply(prior.weight, prior.value), 0.0)

    def estimate_rows(self, name: str, counts: Array) -> Array:
        """As `estimate`, for probabilities that sum to 1 along the last axis."""
        old: Array = getattr(self, name)
        if name in self.fixed:
            return old
        if name in self.with_priors():
            counts = counts + self.pseudo_counts(name)
        totals = counts.sum(axis=-1, keepdims=True)
        return divide(counts, np.where(totals > NO_DATA, totals, 0.0), old)

    def log_prior(self) -> float:
        """The log-density of the priors, here and in the parts, up to a constant."""
        own = sum(self._log_prior(name) for name in self.with_priors())
        return own + sum(part.log_prior() for part in self.children().values())

    def _log_prior(self, name: str) -> float:
        """That of one parameter. This default is the one for `estimate_rows`."""
        value = getattr(self, name)
        return float((self.pseudo_counts(name) * np.log(np.where(value > 0, value, 1.0))).sum())


_NO_PRIOR = Prior(0.0)


def _frozen(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def _written(value: object) -> str:
    return np.array2string(value, separator=", ") if isinstance(value, np.ndarray) else repr(value)

"""`Component`: what models, emissions, transitions and starts all derive from their declared parameters."""

from collections.abc import Callable, Iterator, Mapping
from types import FunctionType
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from sojourn.common.arrays import Array, divide
from sojourn.errors import ModelError
from sojourn.parameters import registry
from sojourn.parameters.constraints import Real
from sojourn.parameters.estimation import NO_SETTINGS, FitSettings
from sojourn.parameters.parameter import Parameter


class Declared(NamedTuple):
    """A parameter within a model. `path` joins the names of the children that lead to it with dots."""

    path: str
    owner: "Component"
    name: str
    constraint: Real
    axes: tuple[str, ...]

    @property
    def value(self) -> Array:
        return getattr(self.owner, self.name)  # type: ignore[no-any-return]

    @property
    def n_free(self) -> int:
        """How many numbers it takes in the unconstrained vector."""
        return self.constraint.count(self.value)


class Component:
    """An immutable object made of declared parameters, options and child components.

    Whatever is passed to `__init__` becomes an attribute, and is saved and passed again on loading.
    """

    takes_priors: ClassVar[tuple[str, ...]] = ()
    is_inline: ClassVar[bool] = False
    """Whether its parameters' paths leave out its name, as if they were its parent's own."""
    _declared: ClassVar[dict[str, Parameter]] = {}
    _method_names: ClassVar[frozenset[str]] = frozenset()
    _arguments: tuple[str, ...]

    def __init_subclass__(cls) -> None:
        own = {name: item for name, item in vars(cls).items() if isinstance(item, Parameter)}
        cls._declared = cls._declared | own
        members = (member for base in cls.__mro__ for member in vars(base).items())
        cls._method_names = frozenset(name for name, item in members if isinstance(item, FunctionType))
        registry.register_own(cls)

    def __init__(self, **arguments: Any) -> None:
        if hidden := self._method_names.intersection(arguments):
            raise ModelError(
                f"{type(self).__name__} cannot have a setting or parameter named {min(hidden)!r}, "
                "which would hide its method of that name; choose another name"
            )
        vars(self).update(arguments, _arguments=tuple(arguments))
        sizes: dict[str, int] = {}
        for name, parameter in self.declared().items():
            if arguments.get(name) is not None:
                self._assign(**{name: parameter.read(self._display_name(name), arguments[name], sizes)})

    def _assign(self, **values: Any) -> None:
        """Set attributes, with arrays read-only. It is for objects that are still being built."""
        attributes = vars(self)
        attributes.pop("_derived", None)
        for name, value in values.items():
            if isinstance(value, np.ndarray):
                value = value.view()
                value.setflags(write=False)
            attributes[name] = value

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
        """This component's own parameters. Override it where options decide them."""
        return self._declared

    def arguments(self) -> dict[str, Any]:
        """The keywords that build this component again."""
        names = dict.fromkeys((*self.declared(), *self._arguments))
        return {name: value for name in names if (value := vars(self).get(name)) is not None}

    def children(self) -> dict[str, "Component"]:
        """The components that this one is made of, by name."""
        return {name: value for name in self._arguments if isinstance(value := vars(self)[name], Component)}

    def replace(self, **changes: Any) -> Self:
        """A copy with some attributes changed. They are not checked.

        Args:
            **changes: The new values, by attribute. A parameter's is an array in its stored shape.

        Returns:
            A component of the same class.

        Examples:
            >>> sj.Poisson([1, 5]).replace(rate=np.array([2.0, 6.0]))
            Poisson(rate=[2., 6.])
        """
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        other._assign(**changes)
        return other

    def with_children(self, children: Mapping[str, "Component"]) -> Self:
        """A copy with new children, under the same names."""
        return self.replace(**children)

    def _path_prefix(self, parents_prefix: str, name: str) -> str:
        """What the paths of this component's parameters begin with, as the child called `name`."""
        return parents_prefix if self.is_inline else f"{parents_prefix}{name}."

    def walk(self) -> Iterator[Declared]:
        """Every parameter, here and in the children, set or not."""
        for own_prefix, owner in self.walk_components():
            for name, parameter in owner.declared().items():
                yield Declared(own_prefix + name, owner, name, parameter.constraint, parameter.axes)

    def walk_components(self, prefix: str = "") -> Iterator[tuple[str, "Component"]]:
        """This component and every descendant, each after the prefix of its parameters' paths."""
        yield prefix, self
        for name, child in self.children().items():
            yield from child.walk_components(child._path_prefix(prefix, name))

    def rebuilt(self, changes: Callable[["Component", str], dict[str, Any]], prefix: str = "") -> Self:
        """A copy with `changes(component, its path prefix)` applied here and in every descendant."""
        children = {
            name: child.rebuilt(changes, child._path_prefix(prefix, name))
            for name, child in self.children().items()
        }
        return self.with_children(children).replace(**changes(self, prefix))

    def with_values(self, values: Mapping[str, Array]) -> Self:
        """A copy with the parameters at these paths changed."""

        def own_values(component: Component, prefix: str) -> dict[str, Array]:
            return {name: values[prefix + name] for name in component.declared() if prefix + name in values}

        return self.rebuilt(own_values)

    def unset(self) -> list[str]:
        """The paths of the parameters that have no value."""
        owners = self.walk_components()
        return [
            prefix + name for prefix, own in owners for name in own.declared() if getattr(own, name) is None
        ]

    @property
    def n_states(self) -> int | None:
        """The number of states, or None if no parameter says so yet."""
        for name, parameter in self.declared().items():
            if "state" in parameter.axes and (value := getattr(self, name)) is not None:
                return int(value.shape[parameter.axes.index("state")])
        return next((child.n_states for child in self.children().values() if child.n_states), None)

    def reorder(self, order: Array) -> Self:
        """A copy whose state k is this one's state `order[k]`."""
        inner_order = self.order_of_children(order)
        children = {name: child.reorder(inner_order) for name, child in self.children().items()}
        changes = {}
        for name, parameter in self.declared().items():
            value = getattr(self, name)
            for axis, label in enumerate(parameter.axes):
                if label == "state":
                    value = value.take(order, axis=axis)
            changes[name] = value
        return self.with_children(children).replace(**changes)

    def order_of_children(self, order: Array) -> Array:
        """What reordering the states means for the children, whose states may be others."""
        return order

    # Finding parameters by the names that users give.

    def aliases(self, name: str) -> tuple[str, ...]:
        """The names by which users may refer to a parameter."""
        return (name,)

    def positions_called(self, axis: str, label: str) -> list[int]:
        """The positions along an axis, other than that of the states, that users may mean by a label."""
        return []

    def find(self, name: str) -> list[Declared]:
        """The parameters whose path begins with a name or, if none does, whose path holds it anywhere."""
        at_start, anywhere = [], []
        for item, route in zip(self.walk(), self._routes(), strict=True):
            spellings = [(*route, alias) for alias in item.owner.aliases(item.name)]
            if any(_begins_with(steps, name) for steps in spellings):
                at_start.append(item)
            elif any(_begins_with(steps[first:], name) for steps in spellings for first in range(len(steps))):
                anywhere.append(item)
        if not (at_start or anywhere):
            known = ", ".join(item.path for item in self.walk())
            raise ModelError(f"there is no parameter {name!r}; the model has {known}")
        return at_start or anywhere

    def _routes(self) -> Iterator[tuple[str, ...]]:
        """The children that lead to each parameter. A path cannot be split, as a name may hold dots."""
        yield from (() for _ in self.declared())
        for name, child in self.children().items():
            for route in child._routes():
                yield route if child.is_inline else (name, *route)

    # What optimisers see.

    def free(self, settings: FitSettings = NO_SETTINGS) -> list[Declared]:
        """The parameters that are not fixed, each under any restriction on its entries."""
        items, restricted = (
            [item for item in self.walk() if item.path not in settings.fixed],
            settings.restricted,
        )
        if not restricted:
            return items
        return [item._replace(constraint=restricted.get(item.path, item.constraint)) for item in items]

    def count_free(self, settings: FitSettings) -> int:
        """The number of free parameters. Fixed ones and structural zeros are not counted."""
        return sum(item.n_free for item in self.free(settings))

    @property
    def n_parameters(self) -> int:
        """The number of free parameters. Structural zeros are not counted."""
        return self.count_free(NO_SETTINGS)

    def to_vector(self, settings: FitSettings = NO_SETTINGS, like: Self | None = None) -> Array:
        """The free parameters as unconstrained numbers. `like`, by default self, has the structural zeros."""
        pairs = zip(self.free(settings), (like or self).free(settings), strict=True)
        return np.concatenate([[], *(own.constraint.pack(own.value, other.value) for own, other in pairs)])

    def from_vector(self, vector: Array, settings: FitSettings = NO_SETTINGS) -> Self:
        """The inverse of `to_vector`, with this component's structural zeros and fixed values."""
        values, begin = {}, 0
        for item in self.free(settings):
            stop = begin + item.n_free
            values[item.path] = item.constraint.unpack(vector[begin:stop], item.value)
            begin = stop
        return self.with_values(values)

    def extrapolated(
        self, before: Self, shares: Array, settings: FitSettings, like: Self | None = None
    ) -> Self:
        """A copy whose free parameters go on from `before` through these, as `Real.extrapolate` has it."""
        like, changes = like or self, {}
        for name, parameter in self.declared().items():
            if name not in settings.fixed:
                values = getattr(before, name), getattr(self, name)
                changes[name] = parameter.constraint.extrapolate(*values, shares, getattr(like, name))
        if not (children := self.children()):
            return self.replace(**changes)
        earlier, likes = before.children(), like.children()
        for name, child in children.items():
            own = settings if child.is_inline else settings.child(name)
            children[name] = child.extrapolated(earlier[name], shares, own, likes[name])
        moved = self.with_children(children)
        return moved.replace(**changes) if changes else moved

    def pull_back(
        self, gradient: Mapping[str, Array], settings: FitSettings = NO_SETTINGS, like: Self | None = None
    ) -> Array:
        """The chain rule: from derivatives by the parameters at these paths, to one by `to_vector`."""
        pulled = []
        for own, other in zip(self.free(settings), (like or self).free(settings), strict=True):
            if own.path not in gradient or np.shape(gradient[own.path]) != own.value.shape:
                raise ModelError(f"gradient must give {own.path!r} an array of shape {own.value.shape}")
            pulled.append(own.constraint.pull_back(np.asarray(gradient[own.path]), own.value, other.value))
        return np.concatenate([[], *pulled])

    @property
    def has_gradient(self) -> bool:
        """Whether it has a `gradient` method of its own, as do its children. Otherwise differences serve.

        One that is inherited does not count outside the library, since the subclass may change the density.
        """
        kind = type(self)
        is_own = "gradient" in vars(kind) or kind.__module__.startswith("sojourn.")
        is_method = callable(getattr(kind, "gradient", None))  # and not a parameter of that name
        return is_own and is_method and all(child.has_gradient for child in self.children().values())

    def log_prior(self, settings: FitSettings) -> float:
        """The log-density of the priors, here and in the children, up to a constant."""
        total = sum(
            (self._log_prior(name, settings) for name in settings.priors if name in self.declared()), 0.0
        )
        for name, child in self.children().items():
            total += child.log_prior(settings if child.is_inline else settings.child(name))
        return total

    def _log_prior(self, name: str, settings: FitSettings) -> float:
        """The log-density of one parameter's prior. The default suits `FitSettings.estimate_rows`."""
        return log_dirichlet(settings.pseudo_counts(self, name), getattr(self, name))

    def prior_gradient(self, settings: FitSettings) -> dict[str, Array]:
        """The derivative of `log_prior` by this component's own parameters, leaving out those it ignores."""
        names = (name for name in settings.priors if name in self.declared())
        return {name: divide(settings.pseudo_counts(self, name), getattr(self, name)) for name in names}

    @property
    def has_prior_gradient(self) -> bool:
        """Whether `prior_gradient` was written for this class's priors. Otherwise differences serve."""
        methods = {"log_prior", "_log_prior", "prior_gradient"}
        return next(
            "prior_gradient" in vars(base) for base in type(self).__mro__ if methods & vars(base).keys()
        )


def log_dirichlet(pseudo_counts: Array, probabilities: Array) -> float:
    """The log-density, up to a constant, of the Dirichlet prior that adds these counts."""
    return float((pseudo_counts * np.log(np.maximum(probabilities, np.finfo(float).tiny))).sum())


def _begins_with(steps: tuple[str, ...], name: str) -> bool:
    return any(name == ".".join(steps[:stop]) for stop in range(1, len(steps) + 1))


def _written(value: object) -> str:
    return np.array2string(value, separator=", ") if isinstance(value, np.ndarray) else repr(value)

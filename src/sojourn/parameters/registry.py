"""The type names under which components are saved, and the classes that those names stand for.

A built-in class is saved under its bare name, and a user's as "own:" and its name. So the two never meet,
whichever families are built in later. Only classes that are already defined are found: nothing is imported.
"""

from sojourn.errors import ModelError

OWN = "own:"

BUILT_IN = frozenset(
    {
        "HMM",
        # Emissions
        "Bernoulli",
        "Categorical",
        "Gamma",
        "Gaussian",
        "Independent",
        "LogNormal",
        "Mixture",
        "Multinomial",
        "NegativeBinomial",
        "Poisson",
        "Precomputed",
        "Regression",
        "StudentT",
        "VonMises",
        "ZeroInflated",
        # Transitions
        "Dense",
        "Durations",
        "LeftToRight",
        "Logistic",
        "SecondOrder",
        "Sparse",
    }
)
"""The classes of this package that a file may hold. The rest, such as base classes, are internal."""

_classes: dict[str, type] = {}


def _type_name(cls: type) -> str | None:
    """None for an internal class. A subclass has a module of its own, so it inherits nothing here."""
    if not cls.__module__.startswith("sojourn."):
        return OWN + cls.__name__
    return cls.__name__ if cls.__name__ in BUILT_IN else None


def register(cls: type) -> None:
    """Make a class loadable. Of a user's classes with one name the latest counts, as in a notebook."""
    if (name := _type_name(cls)) is not None:
        _classes[name] = cls


def name_of(cls: type) -> str:
    """The type name under which a class is saved."""
    if (name := _type_name(cls)) is None:
        raise ModelError(f"{cls.__name__} is internal to sojourn, and cannot be saved")
    return name


def is_defined(name: str) -> bool:
    """Whether a class has exactly this type name."""
    return name in _classes


def find(name: str) -> type:
    """The class of a type name. Letter case matters only between names that differ in nothing else."""
    any_case = {known.lower(): cls for known, cls in _classes.items()}
    if found := _classes.get(name) or any_case.get(name.lower()):
        return found
    if name.startswith(OWN):
        raise ModelError(
            f"there is no type {name.removeprefix(OWN)!r} of your own; define its class before loading"
        )
    raise ModelError(
        f"there is no type {name!r} in this version of sojourn; a class of your own is written {OWN + name!r}"
    )


def built_in_classes() -> list[type]:
    """The built-in classes whose modules have been imported."""
    return [cls for name, cls in _classes.items() if name in BUILT_IN]

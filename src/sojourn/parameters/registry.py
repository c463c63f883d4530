"""The type names under which components are saved, and the classes that those names stand for.

A built-in class is saved under its bare name, and a user's as "own:" and its name. So the two never meet,
whichever families are built in later. Only classes that are already defined are found: nothing is imported.
"""

from typing import TypeVar

from sojourn.errors import ModelError

Class = TypeVar("Class", bound=type)

OWN = "own:"

_classes: dict[str, type] = {}


def built_in(cls: Class) -> Class:
    """Marks a class of this package that a file may hold. The rest, such as base classes, are internal."""
    _classes[cls.__name__] = cls
    return cls


def register_own(cls: type) -> None:
    """Make a class loadable if it is a user's. Of those with one name the latest counts, as in a notebook."""
    if _is_own(cls):
        _classes[OWN + cls.__name__] = cls


def _is_own(cls: type) -> bool:
    return not cls.__module__.startswith("sojourn.")


def name_of(cls: type) -> str:
    """The type name under which a class is saved."""
    if _is_own(cls):
        return OWN + cls.__name__
    if _classes.get(cls.__name__) is not cls:
        raise ModelError(f"{cls.__name__} is internal to sojourn, and cannot be saved")
    return cls.__name__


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
    return [cls for name, cls in _classes.items() if not name.startswith(OWN)]

"""Checks of single arguments, with messages that say what was given and what is allowed."""

import numpy as np

from sojourn.errors import ModelError


def require_count(name: str, given: object, least: int, most: int | None = None) -> int:
    """`given` as an int, if it is a whole number from `least` to `most`."""
    if isinstance(given, int | np.integer) and not isinstance(given, bool):
        count = int(given)
        if least <= count and (most is None or count <= most):
            return count
    upto = "" if most is None else f" to {most:,}"
    raise ModelError(f"{name} is {given!r}, but must be a whole number from {least}{upto}")


def require_choice(name: str, given: object, *choices: str) -> str:
    """`given`, if it is one of the choices."""
    if isinstance(given, str) and given in choices:
        return given
    *others, last = map(repr, choices)
    raise ModelError(f"{name} is {given!r}, but must be {', '.join(others)} or {last}")

"""Putting a model's states in order of a parameter."""

from typing import TYPE_CHECKING

import numpy as np

from sojourn.common.arrays import Array
from sojourn.errors import ModelError

if TYPE_CHECKING:
    from sojourn.model import HMM

_NAMES_SHOWN = 12


def state_order(model: "HMM", name: str) -> Array:
    """(K,): the states by a rising value, or by a falling one if `name` begins with a minus.

    The name is that of a line of the model's summary, or of a parameter. Of many columns, the first counts.
    """
    if not isinstance(name, str):
        raise ModelError(f"states are ordered by a name such as 'sd', not by {name!r}")
    values, wanted = _values_by_state(model), name.removeprefix("-").strip()
    # One component of a mixture does not stand for its state.
    partial = (title for title in values if f" {wanted} " in f" {title} " and "component " not in title)
    if (title := wanted if wanted in values else next(partial, None)) is None:
        shown = ", ".join(map(repr, list(values)[:_NAMES_SHOWN]))
        raise ModelError(f"the states have no {wanted!r} of their own to be ordered by; they have {shown}")
    return np.argsort(-values[title] if name.startswith("-") else values[title], kind="stable")


def _values_by_state(model: "HMM") -> dict[str, Array]:
    found = model.describe()
    for name in ("mean", "sd", "variance", *(item.name for item in model.emission.walk())):
        if isinstance(value := getattr(model.emission, name, None), np.ndarray) and value.ndim:
            found.setdefault(name, value.reshape(len(value), -1)[:, 0])
    return {title: values for title, values in found.items() if len(values) == model.n_states}

"""Single entries that a fit holds still or keeps equal: from the names that users give to constraints.

A name is a parameter's, perhaps with an index: `mean[0]`, `coefficients[ogap]`, `rates[0:2, 3]`. Numbers,
slices and the names of states fill the axes from the first. Any other label picks along its own axis.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np

from sojourn.common.arrays import Array
from sojourn.errors import ModelError
from sojourn.model import HMM
from sojourn.parameters.component import Declared
from sojourn.parameters.constraints import Simplex
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.restricted import Restricted, count_joint_axes, with_held

Fixed: TypeAlias = Iterable[str] | str
Shared: TypeAlias = Iterable[str | Iterable[str]] | str

_ENTRY = re.compile(
    r"(?P<name>.*?)\s*(?:\[(?P<index>.*)\])?\s*(?:=\s*(?P<value>[-+]?[\d.]+(?:[eE][-+]?\d+)?))?", re.S
)
_SLICE = re.compile(r"(-?\d{0,18})\s*:\s*(-?\d{0,18})")
_OUTER_COMMA = re.compile(r",(?![^(]*\))")


@dataclass(frozen=True)
class Restrictions:
    """The names in `fixed` that have an index or a value; and those in `shared`, in groups that are one."""

    fixed: tuple[str, ...] = ()
    shared: tuple[tuple[str, ...], ...] = ()

    @classmethod
    def read(cls, model: HMM, fixed: Fixed, shared: Shared) -> Self:
        groups = (tuple(read_names(group)) for group in ([shared] if isinstance(shared, str) else shared))
        return cls(tuple(name for name in read_names(fixed) if is_entry(model, name)), tuple(groups))

    def __bool__(self) -> bool:
        return bool(self.fixed or self.shared)

    def impose(
        self, model: HMM, settings: FitSettings, template: HMM | None = None
    ) -> tuple[HMM, FitSettings]:
        """The nearest model that obeys them, and settings whose vector does too.

        A fixed entry must have a value in its name, or in the `template` if there is one.
        """
        unset = () if template is None else template.unset()
        items = {item.path: item for item in model.walk()}
        values: dict[str, Array] = {}
        held = {path: np.zeros(item.value.shape, bool) for path, item in items.items()}
        for name in self.fixed:
            for item, mask, value in _entries(model, name):
                if value is None and item.path in unset:
                    raise ModelError(f"{name} is to be fixed, but has no value; give one, as in {name}=0")
                if count_joint_axes(item.constraint) == 2:
                    _require_whole(item, mask, "fixed")
                held[item.path] |= mask
                if value is not None:
                    values[item.path] = np.where(mask, value, values.get(item.path, item.value))
        ties: dict[str, list[list[Array]]] = defaultdict(list)
        for group in self.shared:
            for item, mask in _shared_entries(model, group):
                ties[item.path] += _ties(item, mask)
        restricted = {}
        for path in [path for path in items if held[path].any() or path in ties]:
            item = items[path]
            if (
                isinstance(item.constraint, Simplex)
                and model.end is not None
                and item.owner is model.transitions
            ):
                raise ModelError(f"with end probabilities, {path} can be fixed only as a whole")
            entries = with_held(item, held[path], values[path]) if path in values else item.value.copy()
            for masks in ties[path]:
                _make_equal(entries, masks, held[path], path)
            item = item._replace(owner=item.owner.replace(**{item.name: entries}))
            values[path], restricted[path] = entries, Restricted.of(item, held[path], ties[path])
        return model.with_values(values), replace(settings, restricted=restricted)

    def tell_states_apart(self, model: HMM) -> bool:
        """Whether they would mean something else if the states traded places."""
        names = (*self.fixed, *(name for group in self.shared for name in group))
        return any(
            (mask != mask.take([0], axis=axis)).any() or (name in self.fixed and value is None)
            for name in names
            for item, mask, value in _entries(model, name, name not in self.fixed)
            for axis, label in enumerate(item.axes)
            if label == "state"
        )


def read_names(names: Any) -> list[str]:
    """One name or several, as a list that can be read more than once."""
    if isinstance(names, Mapping):
        raise ModelError(
            f"give names in a list, with any value after each, as in ['mean[0]=3.14'], not {names!r}"
        )
    listed = [names] if isinstance(names, str) else list(names)
    if odd := [name for name in listed if not isinstance(name, str)]:
        raise ModelError(f"a parameter is named by text, such as 'mean' or 'mean[0]', not by {odd[0]!r}")
    return listed


def is_entry(model: HMM, name: str) -> bool:
    """Whether a name has an index or a value. A column's own name may look as if it had."""
    found = _ENTRY.fullmatch(name)
    has_more = found is not None and found["name"] != name.rstrip()
    return has_more and not any(f".{name}." in f".{item.path}." for item in model.walk())


def _entries(model: HMM, name: str, is_shared: bool = False) -> list[tuple[Declared, Array, float | None]]:
    """Each parameter that a name means, with a mask of its entries, and any value that it gives them."""
    parts = _ENTRY.fullmatch(name) if is_entry(model, name) else None
    items = model.find(parts["name"] if parts else name)
    labels = (
        [label.strip() for label in _OUTER_COMMA.split(parts["index"])] if parts and parts["index"] else []
    )
    masks = [(item, mask) for item in items if (mask := _mask(model, item, labels)) is not None]
    if not masks:
        item = items[0]
        axes = " by ".join(
            f"{n} {axis.rstrip('?')}s" for n, axis in zip(item.value.shape, item.axes, strict=False)
        )
        terms = f" ({', '.join(item.owner.terms)})" if "term" in axes and hasattr(item.owner, "terms") else ""
        raise ModelError(f"there is no entry {name!r}: {item.path} is {axes or 'one number'}{terms}")
    if is_shared and (of_emission := [pair for pair in masks if pair[0].path.startswith("emission.")]):
        masks = of_emission  # the start and the transitions may have coefficients too
    try:
        value = float(parts["value"]) if parts and parts["value"] else None
    except ValueError:
        raise ModelError(f"the value in {name!r} is not a number") from None
    return [(item, mask, value) for item, mask in masks]


def _mask(model: HMM, item: Declared, labels: list[str]) -> Array | None:
    """The entries that an index picks; None if it does not suit the parameter."""
    shape, chosen = item.value.shape, dict[int, list[int]]()
    axes = [axis.rstrip("?") for axis in item.axes[: len(shape)]]
    for label in labels:
        left = [number for number in range(len(shape)) if number not in chosen]
        found = [(n, _by_position(model, axes[n], shape[n], label)) for n in left[:1]]
        found += [(n, item.owner.positions_called(axes[n], label)) for n in left]
        number, positions = next((pair for pair in found if pair[1]), (0, []))
        if not positions:
            return None
        chosen[number] = positions
    mask = np.zeros(shape, bool)
    mask[np.ix_(*(chosen.get(number, range(size)) for number, size in enumerate(shape)))] = True
    return mask


def _by_position(model: HMM, axis: str, size: int, label: str) -> list[int]:
    if ends := _SLICE.fullmatch(label):
        return list(range(size)[slice(*(int(end) if end.strip("-") else None for end in ends.groups()))])
    if re.fullmatch(r"-?\d{1,18}", label):
        return [int(label) % size] if -size <= int(label) < size else []
    columns = model.emission_columns(model.columns) or ()
    names = {"state": model.states, "column": columns[:size]}.get(axis, ())
    return [names.index(label)] if label in names and len(names) == size else []


def _shared_entries(model: HMM, group: tuple[str, ...]) -> Iterator[tuple[Declared, Array]]:
    """For each parameter, the entries that any of a group's names picks."""
    found = [entry for name in group for entry in _entries(model, name, is_shared=True)]
    items = {item.path: item for item, *_ in found}
    if len(group) > 1 and len(items) > 1:
        raise ModelError(f"only entries of one parameter can be shared, not those of {' and '.join(items)}")
    for path, item in items.items():
        if "state" not in item.axes and len(items) == 1:
            raise ModelError(f"{path} is one for all states already")
        yield item, np.logical_or.reduce([mask for own, mask, _ in found if own.path == path])


def _ties(item: Declared, mask: Array) -> list[list[Array]]:
    """Lists of masks to keep equal: among these entries, those that differ only in their states."""
    n_loose = mask.ndim - count_joint_axes(item.constraint)
    _require_whole(item, mask, "shared")
    ties: dict[tuple[int, ...], list[Array]] = defaultdict(list)
    for index in map(tuple, np.argwhere(mask.reshape(*mask.shape[:n_loose], -1).any(axis=-1))):
        own = np.zeros(mask.shape, bool)
        own[index] = True
        if (
            item.constraint.pull_back(own * 1.0, np.full(mask.shape, 0.5), item.value).any()
            or n_loose < mask.ndim
        ):
            ties[tuple(i for i, axis in zip(index, item.axes, strict=False) if axis != "state")].append(own)
    return list(ties.values())


def _require_whole(item: Declared, mask: Array, verb: str) -> None:
    joint = tuple(range(mask.ndim - count_joint_axes(item.constraint), mask.ndim))
    if (mask.any(axis=joint) != mask.all(axis=joint)).any():
        raise ModelError(
            f"{item.path} can be {verb} only whole within a state, as its entries bind one another"
        )


def _make_equal(value: Array, masks: list[Array], is_held: Array, path: str) -> None:
    """Give every mask the entries of the first that is held, or else of the first."""
    sources = [mask for mask in masks if is_held[mask].any()] or masks[:1]
    if any(not np.array_equal(value[mask], value[sources[0]]) for mask in sources):
        raise ModelError(f"entries of {path} are shared, but fixed at different values")
    for mask in masks:
        value[mask] = value[sources[0]]

"""A family for each column."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from sojourn.common.arrays import Array
from sojourn.data.schema import Schema
from sojourn.data.sequences import Sequences, side_by_side
from sojourn.emissions.base import Emission, Statistics, Support, as_numbers, require_emission
from sojourn.errors import DataError, ModelError
from sojourn.parameters.component import Component
from sojourn.parameters.estimation import FitSettings, prefixed
from sojourn.parameters.parameter import derived
from sojourn.parameters.registry import built_in


class _Place(NamedTuple):
    """The columns that a part reads, those of them that it models, and where its cells lie in a block."""

    reads: list[str]
    models: list[str]
    cells: slice


@built_in
class Independent(Emission):
    """Columns that are independent given the state: `Independent(step=Gamma(), angle=VonMises())`.

    A mapping from names to families works too. `emission["step"]` gives a part, as does `emission.step` if no
    attribute has that name. A part that names its own columns, such as a `Regression`, reads those.
    """

    is_plain = False
    columns: dict[str, Emission]

    def __init__(self, mapping: Mapping[str, Emission] | None = None, /, **named: Any) -> None:
        if isinstance(named.get("columns"), Mapping):  # as saved; a column of that name has an emission
            named = {**named.pop("columns"), **named}
        if not isinstance(mapping, Mapping | None) or not (mapping or named):
            raise ModelError("Independent needs a family for each column, as in Independent(step=Gamma())")
        given = {**(mapping or {}), **named}
        super().__init__(
            columns={str(name): require_emission(f"column {name!r}", part) for name, part in given.items()}
        )
        self._check_parts()

    def _check_parts(self) -> None:
        sizes = {name: part.n_states for name, part in self.columns.items() if part.n_states}
        if len(set(sizes.values())) > 1:
            counts = ", ".join(f"{size} in {name!r}" for name, size in sizes.items())
            raise ModelError(f"the number of states differs: {counts}")
        paths = (item.path for item in self.walk())
        for what, names in (("column", self._modelled), ("parameter", paths)):
            if twice := [name for name, count in Counter(names).items() if count > 1]:
                raise ModelError(f"{what} {twice[0]!r} belongs to two parts")
        pending = set(self._modelled)
        for (name, part), place in zip(self.columns.items(), self._places, strict=True):
            if part.n_columns not in (None, len(place.reads)):
                raise ModelError(f"the family for column {name!r} has values for {part.n_columns} columns")
            if early := pending.intersection(part.covariate_names()):
                raise ModelError(
                    f"{name!r} depends on column {min(early)!r}, whose family must come before it"
                )
            pending -= set(place.models)

    def __getitem__(self, name: str) -> Emission:
        return self.columns[name]

    def __getattr__(self, name: str) -> Emission:
        try:
            return vars(self)["columns"][name]  # type: ignore[no-any-return]
        except KeyError:
            raise AttributeError(f"Independent has no attribute or column {name!r}") from None

    def children(self) -> dict[str, Component]:
        return dict(self.columns)

    def with_children(self, parts: Mapping[str, Component]) -> Self:
        return self.replace(columns=dict(parts))

    def _made_of(self, parts: Iterator[Emission]) -> Self:
        return self.with_children(dict(zip(self.columns, parts, strict=True)))

    @derived
    def _places(self) -> list[_Place]:
        places, used = [], 0
        for name, part in self.columns.items():
            reads = list(part.inputs() or [name])
            models = [column for column in reads if column not in part.covariate_names()]
            places.append(_Place(reads, models, slice(used, used := used + len(part.sources(reads)))))
        return places

    @property
    def _modelled(self) -> list[str]:
        return [name for place in self._places for name in place.models]

    def _placed(self) -> Iterator[tuple[Emission, _Place]]:
        return zip(self.columns.values(), self._places, strict=True)

    def _cut(self, block: Array) -> Iterator[tuple[Emission, Array]]:
        return ((part, block[:, place.cells]) for part, place in self._placed())

    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for place in self._places for name in place.reads))

    def covariate_names(self) -> tuple[str, ...]:
        modelled = set(self._modelled)
        return tuple(name for name in self.inputs() if name not in modelled)

    @property
    def n_columns(self) -> int:
        return len(self.inputs())

    def bind(self, data: Schema) -> Self:
        return self._made_of(part.bind(data.select(place.reads)) for part, place in self._placed())

    def prepare(self, data: Sequences) -> Array:
        return side_by_side([part.prepare(data.select(place.reads)) for part, place in self._placed()])

    def _shared_out(self, names: list[str]) -> Iterator[list[str]]:
        """From a name for each input, those of each part."""
        renamed = dict(zip(self.inputs(), names, strict=True))
        return ([renamed[name] for name in place.reads] for place in self._places)

    def sources(self, names: list[str]) -> list[tuple[str, int]]:
        pairs = zip(self.columns.values(), self._shared_out(names), strict=True)
        return [source for part, own in pairs for source in part.sources(own)]

    def check(self, block: Array, titles: list[str]) -> None:
        faults = []
        for (part, cells), own in zip(self._cut(block), self._shared_out(titles), strict=True):
            try:
                part.check(cells, own)
            except DataError as fault:
                faults.append(fault)
        if faults:
            raise min(faults, key=lambda fault: fault.row or 0)

    def scored(self, values: Array) -> Array:
        return np.asarray(np.any([part.scored(cells) for part, cells in self._cut(values)], axis=0))

    def log_density(self, block: Array) -> Array:
        return np.asarray(sum(part.log_density(cells) for part, cells in self._cut(block)))

    def statistics(self, block: Array, weights: Array) -> Statistics:
        return tuple(part.statistics(cells, weights) for part, cells in self._cut(block))

    def _reestimate(self, statistics: Statistics, settings: FitSettings) -> Self:
        each = zip(self.columns.items(), statistics, strict=True)
        return self._made_of(part.m_step(own, settings.child(name)) for (name, part), own in each)

    def fit_constants(self, block: Array) -> dict[str, Array]:
        constants: dict[str, Array] = {}
        for name, (part, cells) in zip(self.columns, self._cut(block), strict=True):
            constants |= prefixed(name, part.fit_constants(cells))
        return constants

    def guess(self, block: Array, n_states: int, rng: np.random.Generator) -> Self:
        return self._made_of(part.guess(cells, n_states, rng) for part, cells in self._cut(block))

    def initialise(
        self, block: Array, weights: Array, rng: np.random.Generator, settings: FitSettings
    ) -> Self:
        return self._made_of(
            part.initialise(cells, weights, rng, settings.child(name))
            for name, (part, cells) in zip(self.columns, self._cut(block), strict=True)
        )

    def features(self, block: Array, rng: np.random.Generator) -> Array:
        """Those of all parts, or at times of one, which may be the only one that tells the states apart."""
        each = [part.features(cells, rng) for part, cells in self._cut(block)]
        return np.hstack(each) if rng.random() < 0.5 else each[rng.integers(len(each))]

    def share_at_floor(self, settings: FitSettings) -> Array:
        shares = [
            np.broadcast_to(
                part.share_at_floor(settings.child(name)), (self.n_states or 1, len(place.models))
            )
            for name, (part, place) in zip(self.columns, self._placed(), strict=True)
        ]
        return np.hstack(shares)

    def _owner(self, column: int) -> tuple[int, int]:
        """Which part models a column, and which of its columns that is."""
        return [(i, d) for i, place in enumerate(self._places) for d in range(len(place.models))][column]

    def log_tails(self, values: Array, block: Array, column: int) -> Array:
        (number, own), cut = self._owner(column), list(self._cut(block))
        part, cells = cut[number]
        tails = part.log_tails(values, cells, own)
        if set(self._modelled).isdisjoint(part.covariate_names()):
            return tails
        return np.asarray(tails + sum(earlier.log_density(seen) for earlier, seen in cut[:number]))

    def expectation(self, block: Array) -> Array:
        """A part that depends on another is linear in it, and so sees its mean in each state in turn."""
        means: dict[str, Array] = {}
        for part, place in self._placed():
            if means.keys().isdisjoint(place.reads):
                own = part.expectation(block[:, place.cells])
            elif any(np.iscomplexobj(means[name]) for name in means.keys() & place.reads):
                raise NotImplementedError("the mean of an angle is not that of its numbers")
            else:
                own = np.empty((len(block), self.n_states or 1, len(place.models)))
                for k in range(own.shape[1]):
                    given = {name: mean[:, k] for name, mean in means.items()}
                    own[:, k] = part.expectation(_cells_of(part, place, block, given))[:, k]
            means.update(zip(place.models, np.moveaxis(own, 2, 0), strict=True))
        return np.stack(list(means.values()), axis=2)

    def support(self, column: int) -> Support:
        number, own = self._owner(column)
        return list(self.columns.values())[number].support(own)

    def sample(self, states: Array, block: Array, rng: np.random.Generator) -> Array:
        drawn: list[Array] = []
        numbers: dict[str, Array] = {}
        for part, place in self._placed():
            draws = part.sample(states, _cells_of(part, place, block, numbers), rng).reshape(len(states), -1)
            drawn.append(draws)
            for column, (name, cells) in enumerate(zip(place.models, draws.T, strict=True)):
                support = part.support(column)
                numbers[name] = (
                    as_numbers(support)[cells.astype(int)] if isinstance(support, tuple) else cells
                )
        return np.hstack(drawn)

    def present(self, draws: Array) -> dict[str, Array]:
        table: dict[str, Array] = {}
        for part, place in self._placed():
            own = draws[:, len(table) : len(table) + len(place.models)]
            shown = part.present(own.astype(int) if part.is_discrete else own)
            if not isinstance(shown, dict):
                shown = dict(zip(place.models, shown.reshape(len(own), -1).T, strict=True))
            table |= shown
        return table

    def sort_key(self) -> Array:
        return next(iter(self.columns.values())).sort_key()

    def describe(self, columns: tuple[str, ...] | None) -> dict[str, Array]:
        return {
            f"{name} {title}": line
            for (name, part), place in zip(self.columns.items(), self._places, strict=True)
            for title, line in part.describe(tuple(place.reads)).items()
        }


def _cells_of(part: Emission, place: _Place, block: Array, modelled: Mapping[str, Array]) -> Array:
    """A part's cells, with these values for the covariates that earlier parts model."""
    cells = np.array(block[:, place.cells])
    for position, (name, lag) in enumerate(part.sources(place.reads)):
        if name in modelled and not lag:
            cells[:, position] = modelled[name]
    return cells

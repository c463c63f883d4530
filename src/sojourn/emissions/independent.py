"""A family for each column."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

from sojourn.common.arrays import Array
from sojourn.data.schema import Schema
from sojourn.data.sequences import Sequences, side_by_side
from sojourn.emissions.base import Emission, Statistics, require_emission
from sojourn.emissions.schema import ColumnSchema
from sojourn.emissions.shared.regressors import as_regressor, draw_in_order
from sojourn.emissions.shared.summed import Summed, add_log_density
from sojourn.errors import DataError, ModelError
from sojourn.parameters.component import Component
from sojourn.parameters.estimation import FitSettings, prefixed
from sojourn.parameters.parameter import derived
from sojourn.parameters.registry import built_in


@built_in
class Independent(Summed, separable_states=True):
    """A family for each named column. The columns are independent given the state.

    `emission["step"]` gives a child, as does `emission.step` if no attribute has that name. A child that
    names its own columns, such as a `Regression`, reads those.

    Args:
        mapping: The families by column name, for names that cannot be keywords.
        **named: The families by column name. All have the same K states.

    Examples:
        >>> walk = sj.Independent(step=sj.Gamma([1, 3], [0.5, 1]), angle=sj.VonMises([3.1, 0], [1, 4]))
        >>> walk.step.mean
        array([0.5, 3. ])
    """

    columns: dict[str, Emission]

    def __init__(self, mapping: Mapping[str, Emission] | None = None, /, **named: Any) -> None:
        if isinstance(named.get("columns"), Mapping):  # as saved; a column of that name has an emission
            named = {**named.pop("columns"), **named}
        if not isinstance(mapping, Mapping | None) or not (mapping or named):
            raise ModelError("Independent needs a family for each column, as in Independent(step=Gamma())")
        given = {**(mapping or {}), **named}
        families = {str(name): require_emission(f"column {name!r}", child) for name, child in given.items()}
        super().__init__(columns={name: child.with_response((name,)) for name, child in families.items()})
        self._check_children()

    def _check_children(self) -> None:
        sizes = {name: child.n_states for name, child in self.columns.items() if child.n_states}
        if len(set(sizes.values())) > 1:
            counts = ", ".join(f"{size} in {name!r}" for name, size in sizes.items())
            raise ModelError(f"the number of states differs: {counts}")
        paths = (item.path for item in self.walk())
        for what, names in (("column", self.column_schema.modelled), ("parameter", paths)):
            if twice := [name for name, count in Counter(names).items() if count > 1]:
                raise ModelError(f"{what} {twice[0]!r} belongs to two parts")
        pending = set(self.column_schema.modelled)
        for name, schema in self._schemas.items():
            child = self[name]
            if child.n_columns not in (None, len(schema.inputs)):
                raise ModelError(f"the family for column {name!r} has values for {child.n_columns} columns")
            if child.memory:
                raise ModelError(f"the family for column {name!r} remembers states, so it must stand alone")
            if early := pending.intersection(_unlagged_covariates(schema)):
                raise ModelError(
                    f"{name!r} depends on column {min(early)!r}, whose family must come before it"
                )
            pending -= set(schema.modelled)

    def __getitem__(self, name: str) -> Emission:
        return self.columns[name]

    def __getattr__(self, name: str) -> Emission:
        try:
            return vars(self)["columns"][name]  # type: ignore[no-any-return]
        except KeyError:
            raise AttributeError(f"Independent has no attribute or column {name!r}") from None

    def children(self) -> dict[str, Component]:
        return dict(self.columns)

    def with_children(self, children: Mapping[str, Component]) -> Self:
        return self.replace(columns=dict(children))

    def _with_families(self, children: Iterator[Emission]) -> Self:
        return self.with_children(dict(zip(self.columns, children, strict=True)))

    @derived
    def _schemas(self) -> dict[str, ColumnSchema]:
        """Each child's. One that names no columns reads the column that it is listed under."""
        return {name: child.column_schema.named([name]) for name, child in self.columns.items()}

    @derived
    def column_schema(self) -> ColumnSchema:
        schemas = self._schemas.values()
        inputs = tuple(dict.fromkeys(name for schema in schemas for name in schema.inputs))
        modelled = tuple(name for schema in schemas for name in schema.modelled)
        return ColumnSchema(
            inputs=inputs,
            covariates=tuple(name for name in inputs if name not in modelled),
            modelled=modelled,
            in_block=tuple(held for schema in schemas for held in schema.in_block),
            supports=tuple(support for schema in schemas for support in schema.supports),
            max_lag=max(schema.max_lag for schema in schemas),
            is_linear=all(schema.is_linear for schema in schemas),
        )

    @derived
    def _slices(self) -> list[tuple[Emission, slice]]:
        """Each child and its columns of a block. Every EM step needs these anew, so no schema is named."""
        slices, begin = [], 0
        for child in self.columns.values():
            schema = child.column_schema
            stop = begin + (len(schema.in_block) if schema.inputs else 1 + schema.lags)
            slices.append((child, slice(begin, stop)))
            begin = stop
        return slices

    def _cut(self, block: Array) -> list[tuple[Emission, Array]]:
        """Each child and its own block."""
        return [(child, block[:, own]) for child, own in self._slices]

    @property
    def n_columns(self) -> int:
        return len(self.column_schema.inputs)

    def bind(self, data: Schema) -> Self:
        return self._with_families(
            self[name].bind(data.select(own.inputs)) for name, own in self._schemas.items()
        )

    def prepare(self, data: Sequences) -> Array:
        return side_by_side(
            [self[name].prepare(data.select(own.inputs)) for name, own in self._schemas.items()]
        )

    def check(self, block: Array, titles: list[str]) -> None:
        faults, title_of = [], dict(zip(self.column_schema.inputs, titles, strict=True))
        for (child, cells), schema in zip(self._cut(block), self._schemas.values(), strict=True):
            try:
                child.check(cells, [title_of[name] for name in schema.inputs])
            except DataError as fault:
                faults.append(fault)
        if faults:
            raise min(faults, key=lambda fault: fault.row or 0)

    def scored_rows(self, values: Array) -> Array:
        return np.asarray(np.any([child.scored_rows(cells) for child, cells in self._cut(values)], axis=0))

    def _add_log_density(self, held: Array, n: int, total: Array | None) -> Array:
        for child, own in self._slices:
            total = add_log_density(child, held[own], n, total)
        assert total is not None
        return total

    def statistics(self, block: Array, weights: Array) -> Statistics:
        return tuple(child.statistics(cells, weights) for child, cells in self._cut(block))

    def gradient(self, statistics: Statistics) -> dict[str, Array]:
        gradient: dict[str, Array] = {}
        for (name, child), own in zip(self.columns.items(), statistics, strict=True):
            gradient |= prefixed(name, child.gradient(own))  # type: ignore[attr-defined]
        return gradient

    def _reestimate(self, statistics: Statistics, settings: FitSettings) -> Self:
        each = zip(self.columns.items(), statistics, strict=True)
        return self._with_families(child.m_step(own, settings.child(name)) for (name, child), own in each)

    def fit_constants(self, block: Array) -> dict[str, Array]:
        constants: dict[str, Array] = {}
        for name, (child, cells) in zip(self.columns, self._cut(block), strict=True):
            constants |= prefixed(name, child.fit_constants(cells))
        return constants

    def designs(self, block: Array) -> dict[str, Array]:
        each = zip(self.columns, self._cut(block), strict=True)
        return {
            f"{name}.{path}": own
            for name, (child, cells) in each
            for path, own in child.designs(cells).items()
        }

    def guess(self, block: Array, n_states: int, rng: np.random.Generator) -> Self:
        return self._with_families(child.guess(cells, n_states, rng) for child, cells in self._cut(block))

    def initialise(
        self, block: Array, weights: Array, rng: np.random.Generator, settings: FitSettings
    ) -> Self:
        return self._with_families(
            child.initialise(cells, weights, rng, settings.child(name))
            for name, (child, cells) in zip(self.columns, self._cut(block), strict=True)
        )

    def clustering_features(self, block: Array, rng: np.random.Generator) -> Array:
        """Those of all children, or at times of one, as only one may tell the states apart."""
        each = [child.clustering_features(cells, rng) for child, cells in self._cut(block)]
        return np.hstack(each) if rng.random() < 0.5 else each[rng.integers(len(each))]

    def share_at_floor(self, settings: FitSettings) -> Array:
        shares = []
        for name, schema in self._schemas.items():
            own = self[name].share_at_floor(settings.child(name))
            shares.append(np.broadcast_to(own, (self.n_states or 1, len(schema.modelled))))
        return np.hstack(shares)

    def _owner(self, column: int) -> tuple[int, int]:
        """The number of the child that models a column, and the column's number within that child."""
        counts = [len(schema.modelled) for schema in self._schemas.values()]
        return [(number, own) for number, count in enumerate(counts) for own in range(count)][column]

    def has_cdf(self, column: int) -> bool:
        number, own = self._owner(column)
        return self._families()[number].has_cdf(own)

    def log_tails(self, values: Array, block: Array, column: int) -> Array:
        (number, own), cut = self._owner(column), self._cut(block)
        child, cells = cut[number]
        tails = child.log_tails(values, cells, own)
        if set(self.column_schema.modelled).isdisjoint(child.column_schema.covariates):
            return tails
        return np.asarray(tails + sum(earlier.log_density(seen) for earlier, seen in cut[:number]))

    @property
    def has_expectation(self) -> bool:
        """Only if each child is linear in the modelled columns that it reads, and none is an angle."""
        supports = dict(zip(self.column_schema.modelled, self.column_schema.supports, strict=True))
        return super().has_expectation and all(
            name not in supports or (schema.is_linear and supports[name] != "circle")
            for schema in self._schemas.values()
            for name in _unlagged_covariates(schema)
        )

    def expectation(self, block: Array) -> Array:
        """A child that depends on another is linear in it, and so sees its mean in each state in turn."""
        means: dict[str, Array] = {}
        for (child, cells), schema in zip(self._cut(block), self._schemas.values(), strict=True):
            if means.keys().isdisjoint(schema.covariates):
                own = child.expectation(cells)
            else:
                own = np.empty((len(block), self.n_states or 1, len(schema.modelled)))
                for k in range(own.shape[1]):
                    given = {name: mean[:, k].real for name, mean in means.items()}
                    own[:, k] = child.expectation(_with_covariates(cells, schema, given))[:, k]
            means.update(zip(schema.modelled, np.moveaxis(own, 2, 0), strict=True))
        return np.stack(list(means.values()), axis=2)

    def sample(self, states: Array, block: Array, rng: np.random.Generator) -> Array:
        """A child that needs another's earlier draws has all drawn row by row."""
        needed = {name for schema in self._schemas.values() for name in schema.lagged_covariates}
        if needed.intersection(self.column_schema.modelled):
            return draw_in_order(self, states, block, lambda own, rows: self._draw(own, rows, rng))
        return self._draw(states, block, rng)

    def _draw(self, states: Array, block: Array, rng: np.random.Generator) -> Array:
        drawn: list[Array] = []
        numbers: dict[str, Array] = {}
        for (child, cells), schema in zip(self._cut(block), self._schemas.values(), strict=True):
            own_block = _with_covariates(cells, schema, numbers)
            drawn.append(child.sample(states, own_block, rng).reshape(len(states), -1))
            for name, support, draws in zip(schema.modelled, schema.supports, drawn[-1].T, strict=True):
                numbers[name] = as_regressor(draws, support)
        return np.hstack(drawn)

    def format_draws(self, draws: Array) -> dict[str, Array]:
        table: dict[str, Array] = {}
        for child, schema in zip(self.columns.values(), self._schemas.values(), strict=True):
            own = draws[:, len(table) : len(table) + len(schema.modelled)]
            shown = child.format_draws(own.astype(int) if child.is_discrete else own)
            if not isinstance(shown, dict):
                shown = dict(zip(schema.modelled, shown.reshape(len(own), -1).T, strict=True))
            table |= shown
        return table

    def sort_key(self) -> Array:
        return next(iter(self.columns.values())).sort_key()

    def describe(self, columns: tuple[str, ...] | None) -> dict[str, Array]:
        return {
            f"{name} {title}": line
            for name, schema in self._schemas.items()
            for title, line in self[name].describe(schema.inputs).items()
        }


def _unlagged_covariates(schema: ColumnSchema) -> set[str]:
    return set(schema.covariates) - set(schema.only_lagged)


def _with_covariates(block: Array, schema: ColumnSchema, modelled: Mapping[str, Array]) -> Array:
    """A copy of a child's block, with these values for the covariates that earlier children model."""
    cells = np.array(block)
    for position, (name, lag) in enumerate(schema.in_block):
        if name in modelled and not lag:
            cells[:, position] = modelled[name]
    return cells

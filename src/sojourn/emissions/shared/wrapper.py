"""What the emissions share that are built around another: they read and present data as it does."""

from typing import Any, Self

import numpy as np

from sojourn.common.arrays import Array
from sojourn.data.schema import Schema
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import Emission, require_columns
from sojourn.emissions.schema import ColumnSchema
from sojourn.parameters.estimation import prefixed


class Wrapper(Emission):
    """An emission with one child, `family`."""

    family: Emission

    @property
    def is_discrete(self) -> bool:  # type: ignore[override]
        return self.family.is_discrete

    @property
    def column_schema(self) -> ColumnSchema:  # type: ignore[override]
        return self.family.column_schema

    @property
    def n_columns(self) -> int | None:
        return self.family.n_columns or super().n_columns

    def has_cdf(self, column: int) -> bool:
        return self.family.has_cdf(column)

    def bind(self, data: Schema) -> Self:
        return self.replace(family=self.family.bind(data))

    def with_response(self, names: tuple[str, ...]) -> Self:
        return self.replace(family=self.family.with_response(names))

    def designs(self, block: Array) -> dict[str, Array]:
        return prefixed("family", self.family.designs(block))

    def fit_constants(self, block: Array) -> dict[str, Array]:
        return prefixed("family", self.family.fit_constants(block))

    def prepare(self, data: Sequences) -> Array:
        values = self.family.prepare(data)
        require_columns(self, data, None if self.column_schema.regressors else self.n_columns)
        return values

    def check(self, block: Array, titles: list[str]) -> None:
        self.family.check(block, titles)

    def scored_rows(self, values: Array) -> Array:
        return self.family.scored_rows(values)

    def format_draws(self, draws: Array) -> Any:
        return self.family.format_draws(draws)

    def clustering_features(self, block: Array, rng: np.random.Generator) -> Array:
        return self.family.clustering_features(block, rng)

"""What the emissions share that are built around another: they read and present data as it does."""

from typing import Any, Self

import numpy as np

from sojourn.common.arrays import Array
from sojourn.data.schema import Schema
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import Emission, Support
from sojourn.parameters.estimation import prefixed


class Wrapper(Emission):
    family: Emission

    @property
    def is_discrete(self) -> bool:  # type: ignore[override]
        return self.family.is_discrete

    @property
    def is_plain(self) -> bool:  # type: ignore[override]
        return self.family.is_plain

    @property
    def n_columns(self) -> int | None:
        return self.family.n_columns or super().n_columns

    def inputs(self) -> tuple[str, ...] | None:
        return self.family.inputs()

    def covariate_names(self) -> tuple[str, ...]:
        return self.family.covariate_names()

    def bind(self, data: Schema) -> Self:
        return self.replace(family=self.family.bind(data))

    def fit_constants(self, block: Array) -> dict[str, Array]:
        return prefixed("family", self.family.fit_constants(block))

    def prepare(self, data: Sequences) -> Array:
        values = self.family.prepare(data)
        self.require_columns(data, self.n_columns)
        return values

    def sources(self, names: list[str]) -> list[tuple[str, int]]:
        return self.family.sources(names)

    def support(self, column: int) -> Support:
        return self.family.support(column)

    def check(self, block: Array, titles: list[str]) -> None:
        self.family.check(block, titles)

    def scored(self, values: Array) -> Array:
        return self.family.scored(values)

    def present(self, draws: Array) -> Any:
        return self.family.present(draws)

    def features(self, block: Array, rng: np.random.Generator) -> Array:
        return self.family.features(block, rng)

"""What the families share that read other cells beside those that they model, the responses."""

from collections.abc import Callable, Iterable
from typing import Self

import numpy as np

from sojourn.common.arrays import Array
from sojourn.covariates.formula import Formula, level_numbers
from sojourn.covariates.linear import WithFormula
from sojourn.data.column import read_symbols
from sojourn.data.schema import Schema
from sojourn.emissions.base import Emission
from sojourn.emissions.schema import ColumnSchema
from sojourn.errors import DataError, ModelError
from sojourn.parameters.parameter import derived


class WithRegressors(Emission):
    """A family whose block holds the responses, and then the cells of each of its `_formulas`.

    Unless `response` names them, the responses are the columns that no formula reads; or if there is no such
    column, those that formulas read only from earlier rows.
    """

    response: tuple[str, ...] | None

    @property
    def _formulas(self) -> list[Formula]:
        raise NotImplementedError

    def _unnamed_schema(self) -> ColumnSchema:
        formulas = self._formulas
        unlagged = tuple(dict.fromkeys(name for formula in formulas for name in formula.unlagged))
        return ColumnSchema(
            covariates=unlagged,
            only_lagged=tuple(name for formula in formulas for name in formula.names if name not in unlagged),
            regressors=tuple(cell for formula in formulas for cell in formula.cells),
            max_lag=max((formula.max_lag for formula in formulas), default=0),
            is_linear=all(formula.is_linear for formula in formulas),
        )

    @derived
    def column_schema(self) -> ColumnSchema:
        schema = self._unnamed_schema()
        return schema.for_responses(self.response) if self.response else schema

    @property
    def _n_modelled(self) -> int | None:
        """The number of responses, if the parameters say."""
        return super().n_columns

    @property
    def n_columns(self) -> int | None:
        if self.response:
            return len(self.column_schema.inputs)
        return self._n_modelled and self._n_modelled + len(self.column_schema.covariates)

    def with_response(self, names: tuple[str, ...]) -> Self:
        if self.response or not self.column_schema.regressors:
            return self
        return self.replace(response=names)._with_checked_response()

    def _with_checked_response(self) -> Self:
        if both := set(self._unnamed_schema().covariates).intersection(self.response or ()):
            raise ModelError(f"{min(both)!r} is both a response and a covariate; use a lag for its past")
        if self.response and (size := self._n_modelled) not in (None, len(self.response)):
            named = f"the {len(self.response)} named ({', '.join(self.response)})"
            raise ModelError(f"the parameters are for {size} responses, not {named}")
        return self

    def _named_for(self, data: Schema) -> Self:
        """A copy that knows which of the data's columns are the responses, if it reads any others."""
        if self.response or not (schema := self.column_schema).regressors:
            return self
        data.select([name for name, _ in schema.regressors])  # refuses data that lack one
        if not (modelled := schema.named(data.names or ()).modelled):
            raise DataError("no columns are left to model: a formula reads them all")
        return self.with_response(modelled)


def draw_in_order(
    emission: Emission, states: Array, block: Array, draw: Callable[[Array, Array], Array]
) -> Array:
    """`sample`, given how to `draw` rows that stand alone. A formula may need the draws before a row."""
    schema = emission.column_schema
    fed = [
        (at, name, lag) for at, (name, lag) in enumerate(schema.in_block) if lag and name in schema.modelled
    ]
    if not fed or not np.isnan(block[:, [at for at, *_ in fed]]).all():
        return draw(states, block)
    block, draws = np.array(block, order="C"), []
    formulas = [own.design_formula for _, own in emission.walk_components() if isinstance(own, WithFormula)]
    earlier = {name: [_before_first(name, formulas)] * schema.max_lag for name in schema.modelled}
    for row in range(len(states)):
        for at, name, lag in fed:
            block[row, at] = earlier[name][-lag]
        draws.append(draw(states[row : row + 1], block[row : row + 1]).ravel())
        for own, value, support in zip(earlier.values(), draws[-1], schema.supports, strict=True):
            own.append(own[-1] if np.isnan(value) else float(as_regressor(value, support)))
    return np.array(draws)


def _before_first(name: str, formulas: list[Formula]) -> float:
    """A value that a response may be taken to have had before a sequence that is drawn."""
    levels = next((own.levels[name] for own in formulas if name in own.levels), None)
    variables = (variable for own in formulas for variable in own.variables if variable.name == name)
    return float(level_numbers(levels)[0] if levels else any(own.transforms for own in variables))


def as_regressor(draws: Array, support: object) -> Array:
    """A column's draws as a formula reads them. Those of symbols are positions, which may be NaN."""
    if not isinstance(support, tuple):
        return draws
    return np.asarray(np.append(level_numbers(support), np.nan)[np.nan_to_num(draws, nan=-1).astype(np.intp)])


def read_names(role: str, given: str | Iterable[str] | None) -> tuple[str, ...] | None:
    if given is None:
        return None
    return tuple(map(str, read_symbols(role, [given] if isinstance(given, str) else given)))

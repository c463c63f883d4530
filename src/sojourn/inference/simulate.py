"""Drawing states from a chain, and observations given them."""

from typing import Any

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, slices
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import Emission, refuse_cells
from sojourn.emissions.schema import default_names
from sojourn.errors import DataError, ModelError, SojournError
from sojourn.inference.problem import Rows
from sojourn.kernels.chain import Chain
from sojourn.kernels.simulate import walk
from sojourn.transitions.base import Transitions

_CELLS_AT_ONCE = 1 << 18


def sample(
    chain: Chain,
    transitions: Transitions,
    emission: Emission,
    columns: tuple[str, ...] | None,
    n_rows: int | None,
    covariates: Any,
    rng: np.random.Generator,
) -> tuple[Any, Array]:
    """Observations and states. `columns` names the emission's columns, if they have names."""
    schema = emission.column_schema
    needed = (*schema.covariates, *transitions.covariate_names())
    given = read_covariates(covariates, needed, "to sample, give covariates= with")
    if given:
        length = len(given[needed[0]])
        if n_rows not in (None, length):
            raise DataError(f"{n_rows} rows are to be drawn, but the covariates have {length}")
        n_rows = length
    if n_rows is None:
        path = draw_until_end(chain, transitions, rng)
    else:
        if not isinstance(n_rows, int | np.integer) or n_rows < 1:
            raise SojournError(f"the number of rows is {n_rows!r}, but must be a positive whole number")
        limits.require(int(n_rows) * (emission.n_columns or 1), limits.RESULT_CELLS, "values to draw")
        driving = None
        if names := transitions.covariate_names():
            driving = np.column_stack([given[name] for name in names])
            check_covariates(Rows(driving, np.array([n_rows]), [], driving), [f"column {n!r}" for n in names])
        path = draw_states(chain, n_rows, driving, rng)
    states = path if chain.is_plain else chain.emits.astype(np.int32)[path]
    given = {name: values[: len(states)] for name, values in given.items()}

    block = np.broadcast_to(np.nan, (len(states), emission.n_columns or 1))
    if schema.inputs:
        inputs = Sequences({name: given.get(name, block[:, 0]) for name in schema.inputs})
        block = emission.prepare(inputs).astype(float)
    drawn = emission.format_draws(emission.sample(states, block, rng))
    if not (schema.inputs or given):
        return drawn, states
    if not isinstance(drawn, dict):
        cells = drawn.reshape(len(drawn), -1).T
        names = schema.named(columns or default_names(len(cells))).modelled
        drawn = dict(zip(names, cells, strict=True))
    table = drawn | {name: values for name, values in given.items() if name not in drawn}
    fields = [(name, values.dtype) for name, values in table.items()]
    return np.asarray(np.rec.fromarrays(list(table.values()), fields)), states


def check_covariates(rows: Rows, titles: list[str]) -> None:
    """Every move needs its covariates; a sequence's first row has no move into it."""
    if rows.covariates is not None:
        bad = ~np.isfinite(rows.covariates)
        bad[rows.begins] = False
        refuse_cells(rows.covariates, bad, titles, "but the move into this row needs a finite number")


def read_covariates(covariates: Any, names: tuple[str, ...], request: str) -> dict[str, Array]:
    """These columns of a table. `request` begins the error for a table that is needed but not given."""
    names = tuple(dict.fromkeys(names))
    if bool(names) != (covariates is not None):
        raise ModelError(f"{request} {', '.join(names)}" if names else "the model has no covariates")
    if not names:
        return {}
    table = Sequences.of(covariates)
    if table.names is None and table.n_columns == len(names):
        table = table.named(names)
    return {name: table.column(name).numbers().astype(float) for name in names}


def draw_states(chain: Chain, n_rows: int, covariates: Array | None, rng: np.random.Generator) -> Array:
    """Chain states for one sequence that goes on for `n_rows`, or until a state that must end it."""
    order, offsets, targets = chain.outgoing
    path = np.empty(n_rows, np.int32)
    path[0] = rng.choice(chain.size, p=chain.start)
    rows_at_once = _CELLS_AT_ONCE // len(order) + 1 if chain.varies else _CELLS_AT_ONCE
    for moves in slices(n_rows - 1, rows_at_once):
        by_row = np.exp(chain.log_probabilities_into(None if covariates is None else covariates[1:][moves]))
        weights, uniforms = np.ascontiguousarray(by_row[:, order]), rng.random(moves.stop - moves.start)
        made = walk(offsets, targets, weights, uniforms, int(path[moves.start]), path[1:][moves])
        if made < len(uniforms):
            return path[: moves.start + made + 1]
    return path


def draw_until_end(chain: Chain, transitions: Transitions, rng: np.random.Generator) -> Array:
    """Chain states for one sequence, which stops as the end probabilities say."""
    if transitions.end is None:
        raise ModelError("say how many rows to draw: this model has no end probabilities")
    moving, stopping = rng.integers(1 << 62, size=2)
    n_rows = 64
    while True:  # the same seeds give the same path, only longer
        path = draw_states(chain, n_rows, None, np.random.default_rng(moving))
        stops = np.random.default_rng(stopping).random(len(path)) < chain.end[path]
        if stops.any():
            return path[: stops.argmax() + 1]
        n_rows *= 4
        limits.require(n_rows, limits.RESULT_CELLS // 64, "rows without reaching an end")

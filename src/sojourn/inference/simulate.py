"""Drawing states from a chain, and observations given them."""

from collections.abc import Container, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, slices
from sojourn.data.column import Column
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import Emission, refuse_cells
from sojourn.emissions.schema import default_names
from sojourn.errors import DataError, ModelError, SojournError
from sojourn.inference.feedback import Feedback, cells_of_moves, drawn_column, followed_columns, read_draws
from sojourn.inference.futures import draw_steps
from sojourn.inference.next_rows import NextRows
from sojourn.kernels.chain import Chain
from sojourn.kernels.simulate import walk
from sojourn.transitions.base import TIME, Transitions
from sojourn.transitions.rates import Rates

if TYPE_CHECKING:
    from sojourn.model import HMM

_CELLS_AT_ONCE = 1 << 18
_MOST_ROWS_TO_END = limits.RESULT_CELLS // 64


def sample(
    model: "HMM", n_rows: int | None, table: Sequences | None, rng: np.random.Generator
) -> tuple[Any, Array]:
    """Observations and states, given a `table` of any covariates."""
    emission, transitions, chain = _with_response(model, table), model.transitions, model.joint_chain
    schema = emission.column_schema
    followed = followed_columns(transitions, schema.modelled)
    of_start = transitions.covariate_names() if model.is_stationary else model.initial.covariate_names()
    if early := [name for name in of_start if name in followed]:
        raise ModelError(
            f"the start follows {early[0]!r}, which the model also emits, so it cannot be sampled"
        )
    if table is not None:
        table = (
            table.named([TIME])
            if table.names is None and model.chain_covariates == (TIME,) and not schema.covariates
            else table
        )
        table = transitions.with_times_as_column(table)
    needed = tuple(name for name in (*schema.covariates, *model.chain_covariates) if name not in followed)
    given = read_covariates(table, needed, "to sample, give covariates= with")
    driving = None
    if given:
        data = Sequences(given)
        if n_rows not in (None, data.n_rows):
            raise DataError(f"{n_rows} rows are to be drawn, but the covariates have {data.n_rows}")
        n_rows = data.n_rows
        if transitions.covariate_names() and not followed:
            driving = transitions.prepare(data, np.zeros(n_rows, bool))
        if model.log_start_factors and (terms := model.initial.prepare(model, data)) is not None:
            factors = model.log_start_factors(terms[:1])[0]
            chain = chain.with_start(chain.start * np.exp(factors[chain.states_of(chain.emits)]))
    _require_length(n_rows, emission, transitions)
    values = None
    if followed:
        emitters, values = _draw_with_feedback(chain, transitions, emission, given, n_rows, rng)
    else:
        path = draw_until_end(chain, rng) if n_rows is None else draw_states(chain, n_rows, driving, rng)
        emitters = path if chain.is_plain else chain.emits.astype(np.int32)[path]
    given = {name: column.take(np.arange(len(emitters))) for name, column in given.items()}
    if isinstance(transitions, Rates):
        if values is not None:
            own = {name: drawn_column(values, schema, name) for name in followed}
            driving = transitions.prepare(Sequences(given | own), np.zeros(len(values), bool))
        assert driving is not None
        times = transitions.times_seen(given[TIME].numbers(), driving, chain.states_of(emitters), rng)
        given[TIME] = Column(times, given[TIME].title)
    if values is None:
        values = emission.sample(emitters, blank_block(emission, given, len(emitters)), rng)
    drawn = emission.format_draws(values)
    if not (schema.inputs or given):
        return drawn, chain.states_of(emitters)
    if not isinstance(drawn, dict):
        cells = drawn.reshape(len(drawn), -1).T
        names = schema.named(model.emission_columns(model.columns) or _new_names(len(cells), given)).modelled
        drawn = dict(zip(names, cells, strict=True))
    drawn |= {name: _as_array(column) for name, column in given.items() if name not in drawn}
    fields = [(name, values.dtype) for name, values in drawn.items()]
    return np.asarray(np.rec.fromarrays(list(drawn.values()), fields)), chain.states_of(emitters)


def _require_length(n_rows: int | None, emission: Emission, transitions: Transitions) -> None:
    if n_rows is None:
        if transitions.end is None:
            raise ModelError("say how many rows to draw: this model has no end probabilities")
        return
    if not isinstance(n_rows, int | np.integer) or n_rows < 1:
        raise SojournError(f"the number of rows is {n_rows!r}, but must be a positive whole number")
    limits.require(int(n_rows) * (emission.n_columns or 1), limits.RESULT_CELLS, "values to draw")


def _draw_with_feedback(
    chain: Chain,
    transitions: Transitions,
    emission: Emission,
    given: dict[str, Column],
    n_rows: int | None,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """The emitters (T,) and values (T, D) of one sequence: a first row, and then one future of it.

    A lag from before the sequence takes the value of the first row, as it does in the moves' likelihood.
    """
    # Without covariates, the second row stands for all the later ones.
    columns, n_known = emission.column_schema, n_rows if given and n_rows else 2
    blank = blank_block(emission, given, n_known)
    own = blank[:, [columns.position(name) for name in columns.covariates]]
    titles = [given[name].title for name in columns.covariates]
    refuse_cells(
        own, ~np.isfinite(own), titles, "but the moves follow the draws, so it must be a finite number"
    )
    rows, block, state = NextRows(emission, columns, blank[1:]), blank[:1].copy(), _first_state(chain, rng)
    rows.hold(block)  # the covariates; what comes before the modelled columns is left to the emission
    emitters = [chain.emits[state]]
    values = [rows.draw(np.array(emitters), block, rng)]
    rows.hold(block)

    held = values[0].repeat(n_known, axis=0)
    first = {
        name: drawn_column(held, columns, name) for name in followed_columns(transitions, columns.modelled)
    }
    for name, column in first.items():
        read_draws(transitions, name, column)  # so that a fault is not taken for one in the covariates
    data, steps = Sequences(given | first), (n_rows or _MOST_ROWS_TO_END + 1) - 1
    driving = transitions.prepare(data, np.zeros(n_known, bool))[1:]
    cells = cells_of_moves(transitions, data, np.arange(1, n_known))
    driving, cells = (np.broadcast_to(own, (steps, own.shape[1])) for own in (driving, cells))
    moves = Feedback(chain, driving, cells, transitions, columns)
    for step in draw_steps(moves, rows, np.array([state]), block, rng):
        if n_rows is None and step.lasting is not None and rng.random() >= step.lasting[0]:
            break
        emitters.append(step.emitters[0])
        values.append(step.values)
    if n_rows is None:
        limits.require(len(values), _MOST_ROWS_TO_END, "rows without reaching an end")
    return np.array(emitters, np.int32), np.concatenate(values)


def _first_state(chain: Chain, rng: np.random.Generator) -> int:
    return int(rng.choice(chain.size, p=chain.start / chain.start.sum()))  # given that there is a row


def _with_response(model: "HMM", table: Sequences | None) -> Emission:
    """The emission, with names for its responses if a formula reads other columns and it has none."""
    emission, schema = model.emission, model.emission.column_schema
    if schema.inputs or not schema.regressors:
        return emission
    given = () if table is None else table.names or ()
    own = tuple(dict.fromkeys(name for name in schema.only_lagged if name not in given))
    count = (emission.n_columns or 1) - len(schema.covariates)
    return emission.with_response(
        own if len(own) == count else _new_names(count, {*given, *schema.covariates})
    )


def _new_names(count: int, taken: Container[str]) -> tuple[str, ...]:
    names = default_names(count)
    return (
        tuple(name.replace("x", "y") for name in names)
        if any(name in taken for name in names)
        else tuple(names)
    )


def _as_array(column: Column) -> Array:
    return column.numbers().astype(float) if column.is_numeric else column.objects()


def blank_block(emission: Emission, given: Mapping[str, Column], n_rows: int) -> Array:
    """The emission's block for one sequence in which only these covariates are known."""
    blank = np.broadcast_to(np.nan, (n_rows, emission.n_columns or 1))
    if not (inputs := emission.column_schema.inputs):
        return blank
    return emission.prepare(Sequences({name: given.get(name, blank[:, 0]) for name in inputs})).astype(float)


def read_covariates(covariates: Any, names: tuple[str, ...], request: str) -> dict[str, Column]:
    """These columns of a table. `request` begins the error for a table that is needed but not given."""
    names = tuple(dict.fromkeys(names))
    if bool(names) != (covariates is not None):
        raise ModelError(f"{request} {', '.join(names)}" if names else "the model has no covariates")
    if not names:
        return {}
    table = Sequences.of(covariates)
    if table.names is None and table.n_columns == len(names):
        table = table.named(names)
    return {name: table.column(name) for name in names}


def draw_states(chain: Chain, n_rows: int, covariates: Array | None, rng: np.random.Generator) -> Array:
    """Chain states for one sequence that goes on for `n_rows`, or until a state that must end it."""
    order, offsets, targets = chain.outgoing
    path = np.empty(n_rows, np.int32)
    path[0] = _first_state(chain, rng)
    rows_at_once = _CELLS_AT_ONCE // len(order) + 1 if chain.varies else _CELLS_AT_ONCE
    for moves in slices(n_rows - 1, rows_at_once):
        by_row = np.exp(chain.log_probabilities_into(None if covariates is None else covariates[1:][moves]))
        weights, uniforms = np.ascontiguousarray(by_row[:, order]), rng.random(moves.stop - moves.start)
        made = walk(offsets, targets, weights, uniforms, int(path[moves.start]), path[1:][moves])
        if made < len(uniforms):
            return path[: moves.start + made + 1]
    return path


def draw_until_end(chain: Chain, rng: np.random.Generator) -> Array:
    """Chain states for one sequence, which stops as the end probabilities say."""
    moving, stopping = rng.integers(1 << 62, size=2)
    n_rows = 64
    while True:  # the same seeds give the same path, only longer
        path = draw_states(chain, n_rows, None, np.random.default_rng(moving))
        stops = np.random.default_rng(stopping).random(len(path)) < chain.end[path]
        if stops.any():
            return path[: stops.argmax() + 1]
        n_rows *= 4
        limits.require(n_rows, _MOST_ROWS_TO_END, "rows without reaching an end")

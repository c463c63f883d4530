"""The protocol that every kind of transitions follows."""

from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from sojourn.common.arrays import Array
from sojourn.common.formatting import STATES_SHOWN
from sojourn.covariates.formula import Formula
from sojourn.covariates.linear import Slopes
from sojourn.data.schema import Schema
from sojourn.data.sequences import Sequences
from sojourn.errors import DataError, ModelError
from sojourn.kernels.chain import Chain
from sojourn.parameters.estimation import FitSettings
from sojourn.transitions.ends import WithEnd

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from sojourn.transitions.start import Start

POSSIBLE = float(np.finfo(float).tiny)
"""What a probability that has underflowed is raised to: only the user's zeros forbid a move."""

TIME = "time"
"""The column in which transitions in continuous time find the rows' times."""


class MoveTable(NamedTuple):
    """A table in a summary, with a row for each state moved from and a column for each state moved to."""

    title: str
    values: Array
    """(K, K). Rows that a summary has no room for may be left out."""
    prefix: str = "move to "
    """Among the standard errors, a column is named by `prefix`, its state and `suffix`."""
    suffix: str = ""
    are_probabilities: bool = True
    ratio: str | None = None
    """If the values are coefficients, what their exponentials are called."""

    def column(self, state: int) -> Array:
        """(K,): the values of the moves to a state."""
        return self.values[:, state] if self.ratio is None else Slopes.of(self.values[:, state], self.ratio)


class Transitions(WithEnd):
    """How K states follow one another.

    A subclass declares its parameters, passes them and any settings on to `__init__`, and defines `chain`,
    `update` and `guess`. The chain has S states and E edges, and S may exceed K.

    Args:
        end: (K,) probabilities that a sequence stops after each state, or True for a fit to find them.
        **arguments: The parameters and settings. Each becomes an attribute, and is saved.

    Examples:
        >>> class Cycle(sj.Transitions):
        ...     def chain(self, start):
        ...         states = np.arange(len(start))
        ...         zeros = np.zeros(len(start))
        ...         return sj.Chain(np.log(start), zeros, states, states, np.roll(states, -1), zeros)
        >>> sj.HMM(Cycle(), sj.Poisson([1, 5, 9])).decode([5, 9, 1, 5]).states.tolist()
        [1, 2, 0, 1]
    """

    # Required.

    def chain(self, start: Array) -> Chain:
        """The Markov chain that inference runs on.

        Args:
            start: (K,) probabilities of the first state.

        Returns:
            A chain whose edges keep their number and order as the parameters change.
        """
        raise NotImplementedError

    def update(self, statistics: Any, end_counts: Array, settings: FitSettings) -> Self:
        """The M-step.

        Args:
            statistics: (E,) expected moves along each edge, unless the method `statistics` says otherwise.
            end_counts: (S,) expected sequences that end in each chain state.
            settings: The fit's fixed parameters and priors, which `settings.estimate` heeds.

        Returns:
            New transitions that explain the counts better.
        """
        raise NotImplementedError

    def guess(
        self, covariates: Array | None, n_states: int, rng: np.random.Generator, settings: FitSettings
    ) -> Self:
        """Initial values for one restart of a fit.

        Args:
            covariates: (n, C) rows of the columns in `covariate_names`, or None if there are none.
            n_states: K.
            rng: The source of randomness, so that restarts differ.
            settings: As for `update`.

        Returns:
            New transitions with only the unset parameters filled.
        """
        raise NotImplementedError

    # Optional: `gradient(statistics, start_counts, end_counts)` spares standard errors and direct
    # maximisation their differences. It gives, by name, each parameter's derivative of the chain's
    # `moves @ log_weights + start_counts @ log_start + end_counts @ log_end`, with the K start probabilities
    # held still. It must be linear in the counts: a stationary start passes some that are negative.

    # Optional: results and summaries.

    @property
    def matrix(self) -> "Array | csr_array | None":
        """(K, K): the probability of each next state, or None if there is no single such matrix."""
        return None

    def expected_durations(self) -> Array | None:
        """(K,): the mean number of rows in a stay, or None if that is not one number."""
        return None

    def describe(self, states: list[str]) -> dict[str, Array]:
        """Titled lines for a summary, (K,) or (1,). By default, the parameters of those shapes."""
        names = [name for name, item in self.declared().items() if item.axes in ((), ("state",))]
        return {name: np.atleast_1d(getattr(self, name)) for name in names}

    def move_tables(self, states: list[str]) -> list[MoveTable]:
        """Tables for a summary. By default the chain's matrix, if it has one between the K states."""
        chain = self.chain(np.full(len(states), 1 / len(states)))
        if chain.varies or not chain.is_plain:
            return []
        rows, shown = np.zeros((STATES_SHOWN, chain.size)), chain.sources < STATES_SHOWN
        rows[chain.sources[shown], chain.targets[shown]] = chain.probabilities[shown]
        return [MoveTable("transition matrix", rows[: chain.size])]

    # Optional: covariates.

    def covariate_names(self) -> tuple[str, ...]:
        """The C columns on which the chain's weights depend."""
        return ()

    def statistics(self, covariates: Array | None, counts: Array) -> Any:
        """An array, or a tuple of arrays, that adds across blocks. `update` is given the sum.

        `counts` are the expected moves along each edge: (E,), or with (n, C) `covariates`, (n, E).
        """
        return counts

    def fit_constants(self, covariates: Array | None) -> dict[str, Array]:
        """What a fit derives once from its data, and passes on as `settings.constants`."""
        return {}

    # Optional: the start, and the order of the states.

    def initial_start(self, n_states: int) -> Array:
        """(K,): the default start probabilities."""
        return np.full(n_states, 1 / n_states)

    def own_start(self) -> "Start | None":
        """The start, if the transitions decide it and a model may have no other."""
        return None

    def for_start(self, stationary: bool) -> Self:
        """These transitions, adapted to a start that is stationary or is not; or a ModelError."""
        return self

    def initial_states(self, position: Array, n_states: int) -> Array | None:
        """(n,): rough states for rows this far (0 to 1) through their sequence, if the topology has any."""
        return None

    @property
    def tells_states_apart(self) -> bool:
        """Whether the states keep their order in a fit, even if no parameter has a value."""
        return self.initial_states(np.zeros(1), 1) is not None

    # Optional: chains with more states than K.

    def path_chain(self, stationary: Chain) -> Chain:
        """A chain like `stationary`, but with one path for each path of the K states.

        Viterbi needs it where a chain state remembers rows before the first, which must be summed over.
        """
        return stationary

    def min_sequence_length(self, name: str) -> int:
        """How long a sequence must be to say anything of this parameter."""
        return 1 if name == "end" else 2

    @property
    def grows(self) -> bool:
        """Whether the chain stands for an infinite one, and must be as large as the data need."""
        return False

    def grown(self, mass: Array, rows_ahead: int = 0) -> Self:
        """These transitions, or a larger chain if the (S,) `mass` is within `rows_ahead` of its last states.

        Each state of the model keeps its chain states, in order, and the new ones follow them.
        """
        return self

    def grown_in_fit(self, counts: Array, settings: FitSettings) -> Self:
        """These transitions, or a larger chain if the (E,) expected moves show this one to be too small."""
        return self

    # The library's own.

    max_lag = 0
    """How many earlier rows it takes to prepare a row's covariates."""
    has_plain_covariates = True
    """Whether `prepare` gives just the columns of `covariate_names`."""
    in_continuous_time = False

    def bind(self, data: Schema) -> Self:
        """A copy with any settings that the whole of the training data decide, such as a factor's levels."""
        return self

    def with_times_as_column(self, data: Sequences) -> Sequences:
        """The data; in continuous time, with the column TIME of numbers."""
        return data

    def prepare(self, data: Sequences, is_observed: Array) -> Array:
        """(T, C): the covariates of each row's move. `is_observed` (T,) says which rows show anything."""
        formula = Formula.of(self.covariate_names())
        covariates = formula.read(data)
        refuse_missing(data, formula, covariates, data.begins, "the move into this row needs")
        return covariates

    def designs(self, covariates: Array) -> dict[str, Array]:
        """By the name of their coefficients, the (P, n) terms of any formula."""
        return {}

    def stationary_start(self) -> "Start | None":
        """What `start="stationary"` means, if there is no one matrix for all rows."""
        return None

    def own_long_run(self) -> Array | None:
        """(K,): the stationary distribution, if there is one although the chain's weights vary."""
        return None

    def for_predictions(self) -> Self:
        """A copy whose weights are the probabilities of the next row's state, whatever that row shows."""
        return self

    @property
    def pseudo_count_parameters(self) -> tuple[str, ...]:
        """The parameters that take pseudo-counts in a fit to labels."""
        return self.takes_priors

    def move_lines(self, states: list[str]) -> dict[str, Array]:
        """The columns of `move_tables` under their names, unless there are too many."""
        if len(states) > STATES_SHOWN:
            return {}
        return {
            table.prefix + state + table.suffix: table.column(j)
            for table in self.move_tables(states)
            for j, state in enumerate(states)
        }

    def require_set(self) -> None:
        if unset := self.unset():
            raise ModelError(f"the transitions have no value for {', '.join(unset)}: give one, or fit first")

    def _display_name(self, name: str) -> str:
        return name if name == "end" else f"transitions.{name}"

    def _estimate_rows(self, settings: FitSettings, name: str, counts: Array) -> Array:
        return settings.estimate_rows(self, name, counts, POSSIBLE)


def refuse_missing(data: Sequences, formula: Formula, terms: Array, spared: Array, need: str) -> None:
    """Raise a DataError at the first row whose (T, P) `terms` are not all finite, unless it is `spared`."""
    is_bad: Array = np.asarray(~np.isfinite(terms).all(axis=1))
    is_bad[spared] = False
    if not is_bad.any():
        return
    row, cells = int(is_bad.argmax()), formula.read(data, holds_first=True)
    used = [(own.name, own.lag) for own in formula.variables]
    name, lag = next(
        (cell for cell in used if not np.isfinite(cells[row, formula.cells.index(cell)])), used[0]
    )
    value, need = (
        cells[row, formula.cells.index((name, lag))],
        need.replace("this", "a later") if lag else need,
    )
    raise DataError(
        f"{data.column(name).title} has {value:.15g}, but {need} a finite number", max(row - lag, 0)
    )


def keep_possible(new: Array, old: Array) -> Array:
    """`new`, but at least POSSIBLE wherever `old` was positive."""
    return np.where(old > 0, np.maximum(new, POSSIBLE), new)

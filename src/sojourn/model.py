"""The hidden Markov model."""

import math
from collections.abc import Callable, Iterable, Mapping, Sized
from functools import partial
from typing import Any, Literal, Self, TypeVar, overload

import numpy as np

from sojourn import summary
from sojourn.common import formatting, limits
from sojourn.common.arrays import Array, ArrayLike, FloatArray, IntArray
from sojourn.common.checks import require_count
from sojourn.data.column import Symbol, read_symbols
from sojourn.data.labels import state_codes
from sojourn.data.schema import Schema
from sojourn.data.sequences import Sequences
from sojourn.data.types import ByRow, PartitionedData, PlainData, SequenceData
from sojourn.emissions.base import Emission
from sojourn.emissions.schema import default_names
from sojourn.engine.base import Engine
from sojourn.engine.choice import choose_engine
from sojourn.errors import DataError, ImpossibleSequenceError, ModelError, SojournError
from sojourn.inference import paths, simulate
from sojourn.inference.problem import Problem, Rows
from sojourn.inference.trellis import Trellis, trellis
from sojourn.kernels.chain import Chain
from sojourn.parameters.component import Component
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import derived
from sojourn.parameters.registry import built_in
from sojourn.partitions.base import InMemory, Partitions
from sojourn.partitions.dask_cluster import DaskClient
from sojourn.partitions.iterable import is_source
from sojourn.partitions.resolve import resolve
from sojourn.path import Path, StoredPath
from sojourn.query import Query
from sojourn.state_order import state_order
from sojourn.transitions.base import Transitions
from sojourn.transitions.dense import Dense
from sojourn.transitions.ends import EndArgument
from sojourn.transitions.sparse import Sparse
from sojourn.transitions.start import Start, StartByCovariates, read_start
from sojourn.transitions.stationary import StationaryDistribution

Seed = int | np.random.Generator | None

Columns = TypeVar("Columns", bound=Schema)


@built_in
class HMM(Component):
    """An immutable model: transitions between K hidden states, and what each state emits.

    Its methods share three arguments:

    - `x` is T rows of data, in any form that `Sequences` takes. Results follow the order of its rows, and its
      labels are taken as known. `log_likelihood`, `log_likelihoods` and `decode` also take data in parts.
    - `after` holds earlier rows, from which each sequence goes on as if the two were joined. Results cover
      the new rows only. Sequences pair in order, or by key if both came from `Sequences.from_table`.
    - `engine` computes, by default on every core. Methods that take data in parts also take a Dask client.

    Args:
        transitions: A (K, K) matrix whose row i gives the state after i, a SciPy sparse array, or an object
            such as `Durations(...)`.
        emission: A family with K states, such as `Gaussian(...)`.
        start: (K,) probabilities of the first state, by default uniform. "stationary" makes them follow from
            the transitions, "uniform" keeps them so in a fit, and a `Linear` makes them follow covariates.
        states: K names. By default, the numbers from 0.
        end: (K,) probabilities of stopping after each state.
        columns: The columns to find in named data.
        n_rows_seen: The number of training rows, which a fit records.
        longest_seen: The length of the longest training sequence, likewise.

    Examples:
        >>> model = sj.HMM([[0.9, 0.1], [0.2, 0.8]], sj.Poisson([1, 9]), states=["calm", "busy"])
        >>> model.decode([0, 2, 11, 8]).states.tolist()
        [0, 0, 1, 1]
    """

    initial: Start
    """The start as a component. `start` gives its probabilities."""
    transitions: Transitions
    emission: Emission
    states: tuple[Symbol, ...]
    columns: tuple[str, ...] | None
    n_rows_seen: int | None
    longest_seen: int | None

    def __init__(
        self,
        transitions: ArrayLike | Transitions,
        emission: Emission,
        start: ArrayLike | None = None,
        states: Iterable[Symbol] | None = None,
        end: EndArgument = None,
        columns: Iterable[str] | None = None,
        n_rows_seen: int | None = None,
        longest_seen: int | None = None,
    ) -> None:
        if not isinstance(emission, Emission):
            raise ModelError(f"the emission must be an object such as Gaussian(...), not {emission!r:.60}")
        if not isinstance(transitions, Transitions):
            kind = Sparse if hasattr(transitions, "tocoo") else Dense
            transitions = kind(transitions, end)
        elif end is not None:
            transitions = transitions.with_end(end)
        limits.require(len(states) if isinstance(states, Sized) else 0, limits.CHAIN_STATES, "states")
        names = None if states is None else read_symbols("states", states)
        size = _agreed_size(
            transitions=transitions.n_states, emission=emission.n_states, states=len(names or ())
        )
        initial = read_start(start, transitions, size)
        super().__init__(
            states=names or tuple(range(size)),
            columns=None if columns is None else tuple(map(str, read_symbols("columns", columns))),
            transitions=initial.adapt(transitions),
            emission=emission,
            n_rows_seen=None if n_rows_seen is None else require_count("n_rows_seen", n_rows_seen, 0),
            longest_seen=None if longest_seen is None else require_count("longest_seen", longest_seen, 1),
        )
        self._assign(initial=initial)
        _agreed_size(model=size, start=initial.n_states)
        if self.columns and emission.column_schema.regressors:
            self._assign(emission=emission.with_response(self.modelled_columns(self.columns)))

    @property
    def is_stationary(self) -> bool:
        """Whether sequences begin in the stationary distribution."""
        return self.start_kind == "stationary"

    @property
    def start_kind(self) -> str:
        """The kind of start: "free", "stationary", "uniform" or "linear"."""
        return self.initial.kind

    def with_start(self, kind: str) -> Self:
        """A copy with another kind of start.

        Args:
            kind: "stationary", "uniform", or "free", which begins with the default probabilities.

        Examples:
            >>> model = sj.HMM([[0.9, 0.1], [0.2, 0.8]], sj.Poisson([1, 9]))
            >>> model.with_start("stationary").start.round(2)
            array([0.67, 0.33])
        """
        initial = read_start(kind, self.transitions, self.n_states)
        return self.replace(initial=initial, transitions=initial.adapt(self.transitions))

    @property
    def start(self) -> Array:
        """(K,): the first state's distribution. A stationary one is uniform until there are transitions."""
        return self.initial.probabilities(self)

    def children(self) -> dict[str, Component]:
        return {"start": self.initial, "transitions": self.transitions, "emission": self.emission}

    def with_children(self, children: Mapping[str, Component]) -> Self:
        return self.replace(
            initial=children["start"], transitions=children["transitions"], emission=children["emission"]
        )

    def arguments(self) -> dict[str, Any]:
        return {"start": self.initial.as_argument()} | super().arguments()

    def count_free(self, settings: FitSettings) -> int:
        """The number of free parameters, less any that the training sequences were too short to inform."""
        longest = self.longest_seen or math.inf
        free = self.transitions.free(settings.child("transitions"))
        uninformed = sum(
            item.n_free for item in free if self.transitions.min_sequence_length(item.name) > longest
        )
        return super().count_free(settings) - uninformed

    def replace(self, **changes: Any) -> Self:
        """A copy with some attributes changed, unchecked. `start=` changes a free start, and no other."""
        if "start" in changes:
            changes["initial"] = self.initial.with_probabilities(changes.pop("start"))
        return super().replace(**changes)

    def stationary_distribution(self) -> Array:
        """The share of rows that each state holds in the long run.

        Returns:
            (K,) probabilities.

        Examples:
            >>> model = sj.HMM([[0.9, 0.1], [0.2, 0.8]], sj.Poisson([1, 9]))
            >>> model.stationary_distribution().round(2)
            array([0.67, 0.33])
        """
        if (shares := self.transitions.own_long_run()) is not None:
            return shares
        chain = self.equilibrium.chain
        return np.bincount(chain.emits, chain.start, self.n_states)

    def expected_durations(self) -> Array:
        """The mean length of a stay: in rows, or in continuous time, in its unit.

        Returns:
            (K,), infinite for a state that is never left.

        Examples:
            >>> model = sj.HMM([[0.9, 0.1], [0.2, 0.8]], sj.Poisson([1, 9]))
            >>> model.expected_durations().round(2)
            array([10.,  5.])
        """
        self.transitions.require_set()
        if (durations := self.transitions.expected_durations()) is None:
            why = f"in this {type(self.transitions).__name__} chain"
            if self.transitions.covariate_names():
                why = "when covariates drive the transitions"
            raise ModelError(f"a stay has no single expected duration {why}")
        return durations

    @derived
    def equilibrium(self) -> StationaryDistribution:
        """The chain in its stationary distribution."""
        self.transitions.require_set()
        return StationaryDistribution(self.transitions, self.n_states)

    @property
    def n_states(self) -> int:
        """K."""
        return len(self.states)

    @property
    def end(self) -> Array | None:
        """(K,): the probability of stopping after each state, or None."""
        return self.transitions.end

    def log_likelihood(
        self,
        x: PartitionedData,
        *,
        after: SequenceData | None = None,
        engine: Engine | str | DaskClient | None = None,
    ) -> float:
        """log P(x | after), summed over sequences.

        Returns:
            A natural logarithm; -inf if a sequence is impossible.

        Examples:
            >>> model = sj.HMM([[0.9, 0.1], [0.2, 0.8]], sj.Poisson([1, 9]))
            >>> round(model.log_likelihood([0, 2, 11]), 2)
            -8.1
        """
        partitions, chosen = _resolve(x, after, engine)
        return math.fsum(partitions.map(lambda data: Query(self, data, after).log_likelihood(chosen)))

    def log_likelihoods(
        self,
        x: PartitionedData,
        *,
        after: SequenceData | None = None,
        engine: Engine | str | DaskClient | None = None,
    ) -> FloatArray:
        """log P of each sequence, given its rows in `after`.

        Returns:
            (n_sequences,).

        Examples:
            >>> model = sj.HMM([[0.9, 0.1], [0.2, 0.8]], sj.Poisson([1, 9]))
            >>> model.log_likelihoods([np.array([0, 2, 11]), np.array([8, 9])]).round(2)
            array([-8.1 , -4.97])
        """
        partitions, chosen = _resolve(x, after, engine)
        return np.concatenate(
            list(partitions.map(lambda data: Query(self, data, after).log_likelihoods(chosen)))
        )

    @overload
    def filter(
        self, x: PlainData, *, after: SequenceData | None = ..., engine: Engine | str | None = ...
    ) -> FloatArray: ...
    @overload
    def filter(
        self, x: SequenceData, *, after: SequenceData | None = ..., engine: Engine | str | None = ...
    ) -> ByRow: ...
    def filter(
        self, x: SequenceData, *, after: SequenceData | None = None, engine: Engine | str | None = None
    ) -> ByRow:
        """Each state's probability given the rows so far.

        Returns:
            (T, K): a pandas frame if `x` has a pandas index, and otherwise an array.

        Examples:
            >>> model = sj.HMM([[0.9, 0.1], [0.2, 0.8]], sj.Poisson([1, 9]))
            >>> model.filter([0, 4, 11])[:, 1].round(2)
            array([0. , 0.2, 1. ])
        """
        chosen = choose_engine(engine)
        return Query(self, x, after).probabilities(chosen.filtered, chosen)

    @overload
    def smooth(
        self, x: PlainData, *, after: SequenceData | None = ..., engine: Engine | str | None = ...
    ) -> FloatArray: ...
    @overload
    def smooth(
        self, x: SequenceData, *, after: SequenceData | None = ..., engine: Engine | str | None = ...
    ) -> ByRow: ...
    def smooth(
        self, x: SequenceData, *, after: SequenceData | None = None, engine: Engine | str | None = None
    ) -> ByRow:
        """Each state's probability given the whole sequence, later rows included.

        Returns:
            (T, K): a pandas frame if `x` has a pandas index, and otherwise an array.

        Examples:
            >>> model = sj.HMM([[0.9, 0.1], [0.2, 0.8]], sj.Poisson([1, 9]))
            >>> model.smooth([0, 4, 11])[:, 1].round(2)
            array([0.  , 0.66, 1.  ])
        """
        chosen = choose_engine(engine)
        return Query(self, x, after).probabilities(chosen.smoothed, chosen)

    @overload
    def decode(
        self,
        x: SequenceData,
        method: Literal["viterbi", "posterior"] = ...,
        *,
        after: SequenceData | None = ...,
        beam: float | None = ...,
        engine: Engine | str | DaskClient | None = ...,
    ) -> Path: ...
    @overload
    def decode(
        self,
        x: PartitionedData,
        method: Literal["viterbi", "posterior"] = ...,
        *,
        beam: float | None = ...,
        engine: Engine | str | DaskClient | None = ...,
    ) -> Path | StoredPath: ...
    def decode(
        self,
        x: PartitionedData,
        method: Literal["viterbi", "posterior"] = "viterbi",
        *,
        after: SequenceData | None = None,
        beam: float | None = None,
        engine: Engine | str | DaskClient | None = None,
    ) -> Path | StoredPath:
        """A state for each row.

        Args:
            method: "viterbi" for the most probable path, or "posterior" for each row's most probable state.
            beam: Viterbi drops the states that fall this far below the best log-probability so far. It is
                quicker on large sparse models, but may miss the best path.

        Returns:
            The path, whose `states` are (T,) numbers. That of a Dask frame stays on the workers.

        Examples:
            >>> model = sj.HMM([[0.9, 0.1], [0.2, 0.8]], sj.Poisson([1, 9]))
            >>> model.decode([0, 2, 11]).states.tolist()
            [0, 0, 1]
        """
        if method not in ("viterbi", "posterior"):
            raise SojournError(f"method is {method!r}, but must be 'viterbi' or 'posterior'")
        if beam is not None and method != "viterbi":
            raise SojournError("a beam goes with method='viterbi' only")
        partitions, chosen = _resolve(x, after, engine)
        return partitions.path(lambda data: Query(self, data, after).path(method, beam, chosen))

    def best_paths(self, x: SequenceData, count: int) -> list[Path]:
        """The most probable paths. For several sequences, each path runs through all of them.

        Args:
            count: How many to find.

        Returns:
            The paths, best first; fewer if no more are possible.

        Examples:
            >>> model = sj.HMM([[0.9, 0.1], [0.2, 0.8]], sj.Poisson([1, 9]))
            >>> [path.states.tolist() for path in model.best_paths([0, 4, 11], 2)]
            [[0, 1, 1], [0, 0, 1]]
        """
        query = Query(self, x)
        with query.problem(choose_engine(), for_paths=True) as problem:
            found = paths.best_paths(problem, count)
        return [Path.through(query.data, states, score, self.states) for states, score in found]

    def sample_paths(self, x: SequenceData, count: int, seed: Seed = None) -> IntArray:
        """Draw paths independently, given the data.

        Args:
            count: How many to draw.
            seed: A number or a Generator. Without it, each call draws afresh.

        Returns:
            (count, T) numbers of states.

        Examples:
            >>> model = sj.HMM([[0.9, 0.1], [0.2, 0.8]], sj.Poisson([1, 9]))
            >>> model.sample_paths([0, 4, 11], 100, seed=0).shape
            (100, 3)
        """
        rng, query, engine = random_generator(seed), Query(self, x), choose_engine()
        with query.problem(engine) as problem:
            drawn = paths.sample_paths(problem, count, rng, engine.forward_tables)
        return np.asarray(query.data.put_back(drawn.T).T)

    def trellis(self, x: SequenceData) -> Trellis:
        """Every table of the forward, backward and Viterbi recursions.

        Returns:
            Tables with a row for each row of the data, and a column for each chain state.

        Examples:
            >>> model = sj.HMM([[0.9, 0.1], [0.2, 0.8]], sj.Poisson([1, 9]))
            >>> model.trellis([0, 4, 11]).gamma.shape
            (3, 2)
        """
        query, engine = Query(self, x), choose_engine()
        with query.problem(engine) as problem:
            tables = trellis(problem, engine.log_likelihood(problem, must_be_possible=True))
        return tables.put_back(query.data.order, query.data.stops)

    def sample(
        self, n_rows: int | None = None, seed: Seed = None, covariates: SequenceData | None = None
    ) -> tuple[Array, IntArray]:
        """Draw one sequence.

        Args:
            n_rows: Its length, T. With end probabilities, leave it out to let the sequence end by itself.
            seed: A number or a Generator. Without it, each call draws afresh.
            covariates: A table of them, if the model has any; in continuous time, with the times. It sets the
                length.

        Returns:
            The observations, (T,) or (T, D), and the (T,) numbers of their states. A model that reads columns
            by name gives a record array.

        Examples:
            >>> model = sj.HMM([[0.9, 0.1], [0.2, 0.8]], sj.Poisson([1, 9]))
            >>> [part.shape for part in model.sample(50, seed=0)]
            [(50,), (50,)]
        """
        table, rng = None if covariates is None else Sequences.of(covariates), random_generator(seed)
        drawn, states = simulate.sample(self, n_rows, table, rng)
        if table is None or table.order is None:
            return drawn, states
        rows = table.order[: len(states)].argsort()  # a state may have ended the sequence early
        return drawn[rows], states[rows]

    def describe(self) -> dict[str, Array]:
        """The parameters as titled (K,) values, under the names that `standard_errors` gives them."""
        lines = self.emission.describe(self.emission_columns(self.columns)) | self.initial.lines(self)
        if self.longest_seen == 1:  # no move was seen
            return lines
        states = list(map(str, self.states))
        lines |= self.transitions.move_lines(states) | self.transitions.describe(states)
        durations = self.transitions.expected_durations()
        return lines if durations is None else lines | {"expected duration": durations}

    @property
    def title(self) -> str:
        """Such as "Poisson HMM with 2 states"."""
        states = "state" if self.n_states == 1 else "states"
        on = f" on {formatting.printable(', '.join(self.columns))}" if self.columns else ""
        return f"{self.emission.family_name} HMM with {self.n_states:,} {states}{on}"

    def __str__(self) -> str:
        return repr(self) if self.unset() else f"{self.title}\n\n{summary.as_text(self)}"

    def _repr_html_(self) -> str | None:
        return None if self.unset() else formatting.html_paragraph(self.title) + summary.as_html(self)

    def reorder(self, order: ArrayLike | str) -> Self:
        """A copy with the states in another order. Names move along; plain numbers do not.

        Args:
            order: (K,): the copy's state k is this model's state `order[k]`. Or the name of a parameter or
                of a line of the summary, such as "sd", by which the states rise; "-sd" makes them fall.

        Examples:
            >>> model = sj.HMM([[0.9, 0.1], [0.2, 0.8]], sj.Poisson([1, 9]))
            >>> model.reorder([1, 0]).emission.rate
            array([9., 1.])
        """
        order = state_order(self, order) if isinstance(order, str) else np.asarray(order)
        if order.dtype.kind not in "iu" or sorted(order.tolist()) != list(range(self.n_states)):
            raise ModelError(
                f"order is {order.tolist()}, but must list each of 0 to {self.n_states - 1} once"
            )
        is_numbered = self.states == tuple(range(self.n_states))
        states = self.states if is_numbered else tuple(self.states[k] for k in order)
        return super().reorder(order).replace(states=states)

    @derived
    def _unset(self) -> list[str]:
        return self.unset()

    def require_set(self) -> None:
        if unset := self._unset:
            raise ModelError(f"the model has no value for {', '.join(unset)}: give one, or fit it first")

    @derived
    def chain(self) -> Chain:
        """The transitions, as the kernels see them."""
        self.require_set()
        return self.initial.chain(self)

    @derived
    def path_chain(self) -> Chain:
        """A chain with one path for each path of the model's states, for comparing whole paths."""
        return self.initial.path_chain(self)

    @derived
    def joint_chain(self) -> Chain:
        """`chain`, with as many earlier states in each of its own as the emission remembers."""
        if not (memory := self.emission.memory):
            return self.chain
        if not self.chain.is_plain:
            raise ModelError(
                f"{self.emission.family_name} does not go with {type(self.transitions).__name__}"
            )
        limits.require(self.n_states ** (memory + 1), limits.CHAIN_STATES, "joint states")
        return self.chain.with_memory(memory)

    def problem(self, rows: Rows, for_paths: bool = False) -> Problem:
        """What an engine needs to run this model on prepared rows; `for_paths`, to compare whole paths."""
        chain = self.path_chain if for_paths and not self.emission.memory else self.joint_chain
        return Problem(rows, chain, self.emission, self.log_start_factors)

    @property
    def log_start_factors(self) -> Callable[[Array], Array] | None:
        """As a `Problem` takes them, if the start follows covariates."""
        initial = self.initial
        return partial(initial.log_factors, self) if isinstance(initial, StartByCovariates) else None

    def grown_for(self, rows: Rows, engine: Engine) -> Self:
        """This model, or a copy whose chain is as large as these rows need."""
        model = self
        while model.transitions.grows:
            try:
                counts = engine.expectations(model.problem(rows).without_end(), lambda *_: None)[1]
            except ImpossibleSequenceError:
                break
            visits = (
                np.bincount(model.chain.sources, counts.transition_counts, model.chain.size)
                + counts.end_counts
            )
            if (grown := model.transitions.grown(visits)) is model.transitions:
                break
            model = model.replace(transitions=grown)
        return model

    def bind(self, data: Schema) -> Self:
        """A copy that has learnt from the training data which columns and symbols there are."""
        model = self
        if self.columns is None and data.names:
            wanted = self.emission.column_schema.inputs
            used = (*wanted, *self.chain_covariates) if wanted else data.names
            model = self.replace(columns=tuple(name for name in data.names if name in used) or None)
        data = model._named(data)
        return model.replace(
            emission=self.emission.bind(model._observed(data)),
            transitions=self.transitions.bind(data),
            initial=self.initial.bind(data),
        )

    @property
    def chain_covariates(self) -> tuple[str, ...]:
        """The columns that the transitions or the start read."""
        names, of_start = self.transitions.covariate_names(), self.initial.covariate_names()
        return tuple(dict.fromkeys((*names, *of_start))) if of_start else names

    def prepare(self, data: Sequences) -> Rows:
        """The data as the numbers that the engine runs on."""
        data = self._named(data)
        observed, covariates = self._observed(data), None
        values = self.emission.prepare(observed)
        labels = None if data.labels is None else state_codes(data.labels, self.states)
        if self.transitions.covariate_names():
            is_observed = np.zeros(len(values), bool)
            if self.transitions.in_continuous_time:
                is_observed = self.emission.scored_rows(values) | (labels is not None and labels >= 0)
            covariates = self.transitions.prepare(data, is_observed)
        start_covariates = self.initial.prepare(self, data)
        return Rows(values, data.stops, observed.titles, covariates, labels, start_covariates, data.weights)

    def columns_read(self, data: Sequences) -> Sequences:
        """Only the columns that the model reads, under its names for them."""
        data = self._named(data)
        if data.names is None and self.transitions.in_continuous_time:
            data = data.named(default_names(data.n_columns))
        names = (*(self._observed(data).names or ()), *self.chain_covariates)
        return (
            self.transitions.with_times_as_column(data).select(list(dict.fromkeys(names))) if names else data
        )

    def _named(self, data: Columns) -> Columns:
        """Columns without names, and a lone series under any name, take the model's names in order."""
        if self.columns is None or (data.names and not (data.is_series and len(self.columns) == 1)):
            return data
        if data.n_columns != len(self.columns):
            expected = f"{len(self.columns)} columns ({', '.join(self.columns)})"
            raise DataError(f"the model expects {expected}, but the data have {data.n_columns}")
        return data.named(self.columns)

    def emission_columns(self, available: tuple[str, ...] | None) -> tuple[str, ...] | None:
        """Those of these columns that the emission reads; None if they have no names and it needs none."""
        schema, covariates = self.emission.column_schema, self.chain_covariates
        if schema.inputs or not available:
            return schema.inputs or None
        read = {name for name, _ in schema.regressors}
        own = tuple(name for name in available if name not in covariates or name in read)
        return schema.named(own).inputs if read else own

    def modelled_columns(self, available: tuple[str, ...]) -> tuple[str, ...]:
        """Those of these columns whose distribution the emission gives."""
        return self.emission.column_schema.named(self.emission_columns(available) or ()).modelled

    def _observed(self, data: Columns) -> Columns:
        names = self.emission_columns(self.columns or data.names)
        if names == () and self.chain_covariates:
            raise DataError(
                "no columns are left to model, as the moves or the start read them all; to model one of them "
                f"too, name it, as in Independent({{{self.chain_covariates[0]!r}: ...}})"
            )
        return data if names is None else data.select(names)


def _resolve(x: PartitionedData, after: SequenceData | None, engine: object) -> tuple[Partitions, Engine]:
    partitions, chosen = resolve(x, engine)
    if after is not None and (not isinstance(partitions, InMemory) or is_source(after)):
        raise SojournError("after= needs the data in this machine's memory, not in parts or on a cluster")
    return partitions, chosen


def require_model(given: object, user: str) -> None:
    """Refuse anything but an HMM, such as the fit that holds one. `user` names what needs it."""
    if not isinstance(given, HMM):
        raise ModelError(f"{user} needs an HMM, not a {type(given).__name__}; of a fit, give fit.model")


def _agreed_size(**sizes: int | None) -> int:
    known: Mapping[str, int] = {name: size for name, size in sizes.items() if size}
    if len(set(known.values())) != 1:
        counts = ", ".join(f"{size} in {name}" for name, size in known.items())
        raise ModelError(
            f"the number of states differs: {counts}" if known else "say how many states there are"
        )
    size = next(iter(known.values()))
    limits.require(size, limits.CHAIN_STATES, "states")
    return size


def random_generator(seed: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise SojournError(
            f"seed is {seed!r}, but must be a whole number from 0, a Generator or None"
        ) from None

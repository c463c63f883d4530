"""The distribution of a sequence's first state: free, stationary or uniform; or one that follows covariates.

A kind of start defines `probabilities`. One with parameters also defines `stepped` and `gradient`; one
that follows from the transitions, `m_step` and `gradient`.
"""

import math
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, divide
from sojourn.covariates.formula import Formula
from sojourn.covariates.linear import Linear
from sojourn.data.schema import Schema
from sojourn.data.sequences import Sequences
from sojourn.errors import DataError, ModelError
from sojourn.kernels.chain import Chain
from sojourn.parameters.component import Component
from sojourn.parameters.constraints import Simplex
from sojourn.parameters.estimation import FitSettings, prefixed
from sojourn.parameters.parameter import Parameter
from sojourn.transitions.base import POSSIBLE, Transitions, refuse_missing

if TYPE_CHECKING:
    from sojourn.engine.base import Expectations
    from sojourn.model import HMM

KINDS = ("free", "stationary", "uniform")


class Start(Component):
    """A child of a model. Its methods are given that model, which holds the transitions and the caches."""

    kind: ClassVar[str]
    is_inline = True

    def probabilities(self, model: "HMM") -> Array:
        """(K,): the first state's distribution."""
        raise NotImplementedError

    def m_step(
        self, model: "HMM", expected: "Expectations", settings: FitSettings
    ) -> tuple[Self, Transitions]:
        """The new start and transitions. `settings` are those of the whole model."""
        start, own = self.stepped(model, expected, settings), settings.child("transitions")
        return start, model.transitions.update(expected.transitions, expected.end_counts, own)

    def stepped(self, model: "HMM", expected: "Expectations", settings: FitSettings) -> Self:
        """The M-step of the start's own parameters, if it has any. The model may be a stack."""
        return self

    def gradient(self, model: "HMM", statistics: Any, expected: "Expectations") -> dict[str, Array]:
        """By path, the derivatives of EM's objective by the start and by transitions that have a `gradient`.

        `statistics` are those of the model's transitions.
        """
        return _of_transitions(model, statistics, expected.start_counts, expected.end_counts)

    def chain(self, model: "HMM") -> Chain:
        """The model's transitions, beginning with this start, as the kernels see them."""
        return model.transitions.chain(self.probabilities(model))

    def path_chain(self, model: "HMM") -> Chain:
        """A chain with one path for each path of the model's states."""
        return model.chain

    def adapt(self, transitions: Transitions) -> Transitions:
        """The transitions in the form that this start needs, or a ModelError if there is none."""
        return transitions.for_start(stationary=False)

    def with_probabilities(self, probabilities: Array) -> Self:
        """A copy with these probabilities, if they are its parameter; otherwise this start."""
        return self

    def as_argument(self) -> Any:
        """What a model file holds as its `start`."""
        return self.kind

    def lines(self, model: "HMM") -> dict[str, Array]:
        """Titled (K,) values for a summary."""
        return {"start": self.probabilities(model)}

    # For a `StartByCovariates`.

    def covariate_names(self) -> tuple[str, ...]:
        """The columns that it reads, beyond those that the transitions do."""
        return ()

    def bind(self, data: Schema) -> Self:
        return self

    def prepare(self, model: "HMM", data: Sequences) -> Array | None:
        """`Rows.start_covariates`."""
        return None

    def guess(self, covariates: Array | None, n_states: int) -> Self:
        """A copy with any unset parameters filled."""
        return self

    def statistics(self, model: "HMM", covariates: Array, smoothed: Array) -> Any:
        """What the M-step needs of a block's start covariates, and its (n, K) smoothed probabilities."""
        return None


class StartByCovariates(Start):
    """The chain begins uniformly, and the covariates' say is a factor on the first row's densities."""

    def first_logs(self, model: "HMM", covariates: Array) -> Array:
        """(m, K): the log-probabilities of the first state, given the start covariates of m first rows."""
        raise NotImplementedError

    def first_statistics(self, model: "HMM", covariates: Array, counts: Array) -> Any:
        """`statistics`, of m first rows alone."""
        raise NotImplementedError

    def own_gradient(self, model: "HMM", statistics: Any) -> dict[str, Array]:
        """By path, the derivatives of the first states' expected log-probability."""
        raise NotImplementedError

    def chain(self, model: "HMM") -> Chain:
        return model.transitions.chain(np.full(model.n_states, 1 / model.n_states))

    def log_factors(self, model: "HMM", covariates: Array) -> Array:
        """(n, K), as a `Problem` takes them."""
        factors, firsts = np.zeros((model.n_states, len(covariates))).T, _first_rows(covariates)
        if len(firsts):
            factors[firsts] = self.first_logs(model, covariates[firsts]) + math.log(model.n_states)
        return factors

    def statistics(self, model: "HMM", covariates: Array, smoothed: Array) -> Any:
        firsts = _first_rows(covariates)
        return self.first_statistics(model, covariates[firsts], smoothed[firsts]) if len(firsts) else None

    @staticmethod
    def first_terms(formula: Formula, data: Sequences) -> Array:
        """(T, P): the formula's terms in each sequence's first row, and NaN in the other rows."""
        terms = np.full((data.n_rows, len(formula.titles)), np.nan)
        if not formula.titles:
            return terms
        firsts = data.take(data.begins, np.ones(len(data), np.intp))
        try:
            terms[data.begins] = formula.design(formula.held_at(firsts)).T
        except DataError as error:
            raise DataError(error.cause, None if error.row is None else int(data.begins[error.row])) from None
        refuse_missing(
            data, formula, terms, np.delete(np.arange(data.n_rows), data.begins), "the start needs"
        )
        return terms


def _first_rows(covariates: Array) -> Array:
    return np.flatnonzero(~np.isnan(covariates[:, 0]))


class FreeStart(Start):
    """K probabilities, of which a fit finds K - 1."""

    kind = "free"
    takes_priors = ("start",)
    start = Parameter(Simplex(), "state")

    def probabilities(self, model: "HMM") -> Array:
        return self.start

    def stepped(self, model: "HMM", expected: "Expectations", settings: FitSettings) -> Self:
        is_stack = self.start.ndim > 1
        counts = (
            expected.start_counts.reshape(self.start.shape) if is_stack else _first_states(model, expected)
        )
        return self.replace(start=settings.estimate_rows(self, "start", counts, POSSIBLE))

    def gradient(self, model: "HMM", statistics: Any, expected: "Expectations") -> dict[str, Array]:
        own = divide(_first_states(model, expected), self.start)
        return {"start": own} | super().gradient(model, statistics, expected)

    def with_probabilities(self, probabilities: Array) -> Self:
        return self.replace(start=probabilities)

    def as_argument(self) -> Array:
        return self.start


class UniformStart(Start):
    """1 / K for each state."""

    kind = "uniform"

    def probabilities(self, model: "HMM") -> Array:
        return np.full(model.n_states, 1 / model.n_states)


class StationaryStart(Start):
    """The distribution that the transitions settle into, so first rows are evidence on the transitions."""

    kind = "stationary"

    def probabilities(self, model: "HMM") -> Array:
        if model.transitions.unset():
            return model.transitions.initial_start(model.n_states)
        return model.stationary_distribution()

    def m_step(
        self, model: "HMM", expected: "Expectations", settings: FitSettings
    ) -> tuple[Self, Transitions]:
        return self, model.equilibrium.update(
            expected.start_counts,
            expected.transition_counts,
            expected.end_counts,
            settings.child("transitions"),
        )

    def gradient(self, model: "HMM", statistics: Any, expected: "Expectations") -> dict[str, Array]:
        """The first rows enter as pseudo-counts of moves that have the same gradient."""
        chain = model.chain
        moves = chain.probabilities / np.bincount(chain.sources, chain.probabilities)[chain.sources]
        counts = expected.transition_counts + moves * model.equilibrium.start_gradient(expected.start_counts)
        statistics = model.transitions.statistics(None, counts)
        return _of_transitions(model, statistics, np.zeros(chain.size), expected.end_counts)

    def chain(self, model: "HMM") -> Chain:
        return model.equilibrium.chain

    def path_chain(self, model: "HMM") -> Chain:
        return model.transitions.path_chain(model.chain)

    def adapt(self, transitions: Transitions) -> Transitions:
        return transitions.for_start(stationary=True)


def _first_states(model: "HMM", expected: "Expectations") -> Array:
    """(K,): the expected number of sequences that begin in each of the model's states."""
    return np.bincount(model.chain.emits, expected.start_counts, model.n_states)


def _of_transitions(
    model: "HMM", statistics: Any, start_counts: Array, end_counts: Array
) -> dict[str, Array]:
    gradient = model.transitions.gradient(statistics, start_counts, end_counts)  # type: ignore[attr-defined]
    return prefixed("transitions", gradient)


def read_start(given: ArrayLike | Start | None, transitions: Transitions, n_states: int) -> Start:
    """From `start=` as users write it. A free start begins as the transitions suggest, most often uniform."""
    if isinstance(given, Start):
        return given
    if (own := transitions.own_start()) is not None:
        if not (given is None or (isinstance(given, str) and given == own.kind)):
            raise ModelError("these transitions say where sequences begin, so give no start")
        return own
    if isinstance(given, Linear):
        from sojourn.transitions.linear_start import LinearStart

        return LinearStart.of(given)
    if given is not None and not isinstance(given, str):
        return FreeStart(start=given)
    if given in (None, "free"):
        return FreeStart(start=transitions.initial_start(n_states))
    if given not in KINDS:
        raise ModelError(f"start is {given!r}, but must be probabilities or one of {KINDS}")
    return UniformStart() if given == "uniform" else transitions.stationary_start() or StationaryStart()

"""Transitions driven by covariates."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Self

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, ArrayLike, log, spaced_indices
from sojourn.covariates.linear import Knots, Levels, centred_titles, read_centre
from sojourn.covariates.newton import far_centre, softmax_steps
from sojourn.data.sequences import Sequences
from sojourn.errors import ModelError
from sojourn.kernels.chain import Chain
from sojourn.kernels.softmax import Softmax
from sojourn.parameters.constraints import Real
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Parameter, as_floats
from sojourn.parameters.registry import built_in
from sojourn.transitions.base import MoveTable, refuse_missing
from sojourn.transitions.dense import random_matrix
from sojourn.transitions.driven import Covariates, Driven, OnMoves, read_allowed
from sojourn.transitions.ends import EndArgument

_TYPICAL_ROWS = 32
_WHY_ZERO = "log-odds are measured against staying, and a forbidden move has none"


@built_in
class Logistic(Driven):
    """A multinomial logit, in which a row's C terms x govern the move into that row.

    The log-odds of moving from state i to j, against staying, are
    `intercept[i, j] + slopes[i, j] @ (x - centre)`.

    Args:
        covariates: A formula, or a list of names, as for `Linear`.
        intercept: (K, K), with a diagonal of zeros.
        slopes: (K, K, C), likewise. With one term, (K, K) will do.
        centre: (C,). It is zero unless given, or unless a fit finds a covariate so far from zero, as a
            timestamp is, that precision would be lost.
        end: As for `Dense`.
        allowed: (K, K): False for each move that is forbidden. A state that may not stay measures its
            log-odds against its first move.
        levels: As for `Linear`.
        knots: Likewise.

    Examples:
        >>> driven = sj.Logistic("heat", intercept=[[0, -2], [-2, 0]], slopes=[[0, 2], [0, 0]])
        >>> driven.matrix_at([0, 1, 2])[:, 0, 1].round(2)
        array([0.12, 0.5 , 0.88])
    """

    slopes_name = "slopes"
    intercept: Array
    slopes: Array
    centre: Array | None

    def __init__(
        self,
        covariates: Iterable[str] | str,
        intercept: ArrayLike | None = None,
        slopes: ArrayLike | None = None,
        centre: ArrayLike | None = None,
        end: EndArgument = None,
        allowed: ArrayLike | None = None,
        levels: Levels = None,
        knots: Knots = None,
    ) -> None:
        formula, mask = self._read_formula(covariates or (), levels, knots), read_allowed(allowed)
        if not formula.terms:
            raise ModelError("Logistic needs the name of at least one covariate")
        if mask is not None and not mask.any(axis=1).all():
            raise ModelError(f"no move is allowed from state {mask.any(axis=1).argmin()}; allow it to stay")
        given = {"intercept": intercept, "slopes": slopes}
        values = {name: None if own is None else as_floats(name, own) for name, own in given.items()}
        if values["slopes"] is not None:
            values["slopes"] = np.atleast_3d(values["slopes"])
        self.require_terms(values["slopes"])
        origin = read_centre(centre, len(self.terms))
        super().__init__(
            covariates=formula.written, **values, centre=origin and np.array(origin), allowed=mask, end=end
        )

    def declared(self) -> dict[str, Parameter]:
        arrays = (self.allowed, self.intercept, self.slopes)
        shape = next((own.shape[:2] for own in arrays if own is not None and own.ndim > 1), (0, 0))
        allowed = None if self.allowed is None else self.allowed.tobytes()
        return _declared(shape, allowed) | super().declared()

    def reorder(self, order: Array) -> Self:
        moved = super().reorder(order)
        if self.allowed is None:
            return moved
        moved = moved.replace(allowed=self.allowed[np.ix_(order, order)])
        return moved.replace(intercept=moved._relative(moved.intercept), slopes=moved._relative(moved.slopes))

    def _allowed(self, moves: Array) -> Array:
        """The mask of an array (K, K, ...) of moves."""
        return np.ones(moves.shape[:2], bool) if self.allowed is None else self.allowed

    def _relative(self, logs: Array) -> Array:
        """(K, K, ...) log-weights of the moves, as log-odds against each state's reference."""
        allowed = self._allowed(logs)
        relative = logs - logs[np.arange(len(logs)), _references(allowed)][:, None]
        relative[~allowed] = 0.0
        return np.asarray(relative)

    @property
    def has_plain_covariates(self) -> bool:  # type: ignore[override]
        return self._formula.is_plain

    def prepare(self, data: Sequences, is_observed: Array) -> Array:
        terms = self._terms_by_row(data)
        refuse_missing(data, self._formula, terms, data.begins, "the move into this row needs")
        return terms

    def designs(self, covariates: Array) -> dict[str, Array]:
        return {"slopes": covariates.T}

    def chain(self, start: Array) -> Chain:
        moves, log_end = self._moves(self.end), np.zeros(len(start)) if self.end is None else log(self.end)
        if self.allowed is None:
            return Chain.complete(log(start), moves, log_end)
        sources, targets = self.allowed.nonzero()
        return Chain(log(start), log_end, np.arange(len(start)), sources, targets, moves)

    def matrix_at(self, covariates: Covariates) -> Array:
        """The transition matrix at given values of the covariates.

        Args:
            covariates: One value of each, in order or by name; or a table with n rows of them.

        Returns:
            (K, K), or for a table (n, K, K).

        Examples:
            >>> driven = sj.Logistic("heat", intercept=[[0, -2], [-2, 0]], slopes=[[0, 2], [0, 0]])
            >>> driven.matrix_at({"heat": 1.0})[0]
            array([0.5, 0.5])
        """
        terms, single = self._terms_at(covariates)
        matrices = np.zeros((len(terms), *self.intercept.shape))
        matrices[:, self._allowed(self.intercept)] = np.exp(self._moves(self.end)(terms))
        return matrices[0] if single else matrices

    def _weights(self) -> Array:
        """(K, K, 1 + C): the log-odds for each row of the design."""
        return np.ascontiguousarray(np.concatenate([self.intercept[..., None], self.slopes], axis=2))

    def _moves(self, end: Array | None = None) -> Softmax:
        """The moves' weights; without `end`, for a sequence that goes on."""
        going_on = np.ones(len(self.intercept)) if end is None else 1 - end
        weights = self._weights()
        if self.allowed is None:
            return Softmax(weights, going_on, self.centre)
        weights[~self.allowed, 0] = -np.inf
        return Softmax(weights, going_on, self.centre, np.flatnonzero(self.allowed))

    def log_moves(self, covariates: Array) -> Array:
        return self._moves()(covariates)

    def statistics(self, covariates: Array | None, counts: Array) -> tuple[Array, Array, Array]:
        """For each state left: the design's second moments, the gradient, and the curvature."""
        assert covariates is not None
        return self._moves().derivatives(covariates, counts)

    def gradient(
        self, statistics: tuple[Array, Array, Array], start_counts: Array, end_counts: Array
    ) -> dict[str, Array]:
        """The derivative of the expected log-probability of the moves and ends, by each parameter."""
        moments, gradient, _ = statistics
        found = {"intercept": gradient[..., 0], "slopes": gradient[..., 1:]}
        return found | self.end_gradient(moments[:, 0, 0], end_counts)

    def update(
        self, statistics: tuple[Array, Array, Array], end_counts: Array, settings: FitSettings
    ) -> Self:
        if "intercept" in settings.priors:
            of_prior = self.statistics(*self._prior_counts(settings))
            statistics = tuple(map(np.add, statistics, of_prior))  # type: ignore[assignment]
        weights, leaving = self._weights(), statistics[0][:, 0, 0]
        is_free = [name not in settings.fixed for name in ("intercept", *["slopes"] * len(self.terms))]
        weights += softmax_steps(
            weights, *statistics, _free_moves(self._allowed(weights))[..., None] & is_free
        )
        return self.replace(
            intercept=weights[..., 0].copy(),
            slopes=weights[..., 1:].copy(),
            end=self.estimate_end(settings, leaving, end_counts),
        )

    @property
    def pseudo_count_parameters(self) -> tuple[str, ...]:
        return ("intercept", "end")

    def _prior_counts(self, settings: FitSettings) -> tuple[Array, Array]:
        """Covariates (n, C), and the prior's pseudo-counts (n, E) of each move at them."""
        typical = settings.constants.get("typical_rows", np.zeros((1, len(self.terms))))
        prior = settings.priors["intercept"]
        count = np.multiply(prior.weight, prior.value) / len(typical)
        return typical, np.full((len(typical), self._allowed(self.intercept).sum()), count)

    def _log_prior(self, name: str, settings: FitSettings) -> float:
        if name != "intercept":
            return super()._log_prior(name, settings)
        typical, counts = self._prior_counts(settings)
        return float((counts * self._moves()(typical)).sum())

    def guess(
        self, covariates: Array | None, n_states: int, rng: np.random.Generator, settings: FitSettings
    ) -> Self:
        assert covariates is not None
        width = len(self.terms)
        limits.require(n_states**3 * (width + 1) ** 2, limits.PARAMETERS, "curvatures for Logistic to fit")
        slopes = np.zeros((n_states, n_states, width)) if self.slopes is None else self.slopes
        intercept, centre = self.intercept, self.centre
        if centre is None and "intercept" not in settings.fixed:
            centre = far_centre(covariates)
        if intercept is None:
            intercept = self._relative(np.log(random_matrix(n_states, rng)))
        elif centre is not self.centre:
            intercept = intercept + slopes @ centre
        return self.replace(intercept=intercept, slopes=slopes, centre=centre, end=self.guess_end(n_states))

    def fit_constants(self, covariates: Array | None) -> dict[str, Array]:
        """The rows of covariates among which a prior's pseudo-counts are shared."""
        assert covariates is not None
        known = covariates[np.isfinite(covariates).all(axis=1)]
        return {"typical_rows": known[spaced_indices(len(known), _TYPICAL_ROWS)]} if len(known) else {}

    def move_tables(self, states: list[str]) -> list[MoveTable]:
        tables = [MoveTable("log-odds", self.intercept, "log-odds to ", "", False)]
        for c, term in enumerate(centred_titles(self.terms, self.centre)):
            title, values = f" per {term}", self.slopes[..., c]
            tables.append(MoveTable(f"log-odds{title}", values, "log-odds to ", title, False, "odds ratio"))
        return tables


def _references(allowed: Array) -> Array:
    """(K,): the move against which each state's log-odds are measured."""
    states = np.arange(len(allowed))
    stays = states % allowed.shape[1]  # a stack has R K states
    return np.asarray(np.where(allowed[states, stays], stays, allowed.argmax(axis=1)))


def _free_moves(allowed: Array) -> Array:
    return np.asarray(allowed & (np.arange(allowed.shape[1]) != _references(allowed)[:, None]))


@lru_cache(maxsize=32)
def _declared(shape: tuple[int, ...], allowed: bytes | None) -> dict[str, Parameter]:
    mask = np.ones(shape, bool) if allowed is None else np.frombuffer(allowed, bool).reshape(shape)
    constraint = OnMoves(_free_moves(mask), _WHY_ZERO) if mask.size else Real()
    return {
        "intercept": Parameter(constraint, "state", "state"),
        "slopes": Parameter(constraint, "state", "state", "term"),
    }

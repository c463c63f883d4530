"""Transitions driven by covariates."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, ArrayLike, divide, log, spaced_indices
from sojourn.common.formatting import STATES_SHOWN
from sojourn.data.column import read_symbols
from sojourn.data.sequences import Sequences
from sojourn.data.types import SequenceData
from sojourn.errors import ModelError
from sojourn.kernels.buffers import ROW_MULTIPLE, aligned
from sojourn.kernels.chain import Chain
from sojourn.kernels.softmax import Softmax
from sojourn.parameters.constraints import Real, refuse
from sojourn.parameters.estimation import NO_DATA, FitSettings
from sojourn.parameters.parameter import Parameter, as_floats
from sojourn.parameters.registry import built_in
from sojourn.transitions.base import MoveTable, Transitions
from sojourn.transitions.dense import random_matrix
from sojourn.transitions.ends import EndArgument

_TYPICAL_ROWS = 32
_FAR = 100  # spreads from zero, beyond which a covariate is measured from its median
_COLLINEAR, _RIDGE = 1e-12, 1e-12
_LONGEST_STEP = 2.0  # the root mean square change in log-odds, unless they are larger already


class AgainstStaying(Real):
    """Log-odds of the move from state i to state j against staying in i, so zero where i is j."""

    def check(self, name: str, value: Array) -> Array:
        bad = super().check(name, value) != 0
        bad[~np.eye(len(value), dtype=bool)] = False
        refuse(name, value, bad, "but must be 0: log-odds are measured against staying")
        return value

    def count(self, value: Array) -> int:
        return value.size - value.size // len(value)

    def pack(self, value: Array, like: Array) -> Array:
        return np.asarray(value[~np.eye(len(like), dtype=bool)].ravel())

    def unpack(self, vector: Array, like: Array) -> Array:
        value = np.zeros(like.shape)
        value[~np.eye(len(like), dtype=bool)] = vector.reshape(-1, *like.shape[2:])
        return value

    def pull_back(self, gradient: Array, value: Array, like: Array) -> Array:
        return self.pack(gradient, like)


@built_in
class Logistic(Transitions):
    """A multinomial logit, in which a row's C covariates x govern the move into that row.

    The log-odds of moving from state i to j, against staying, are
    `intercept[i, j] + slopes[i, j] @ (x - centre)`.

    Args:
        covariates: The names of their columns.
        intercept: (K, K), with a diagonal of zeros.
        slopes: (K, K, C), likewise. With one covariate, (K, K) will do.
        centre: (C,). It is zero unless given, or unless a fit finds a covariate so far from zero, as a
            timestamp is, that precision would be lost.
        end: As for `Dense`.

    Examples:
        >>> driven = sj.Logistic("heat", intercept=[[0, -2], [-2, 0]], slopes=[[0, 2], [0, 0]])
        >>> driven.matrix_at([0, 1, 2])[:, 0, 1].round(2)
        array([0.12, 0.5 , 0.88])
    """

    intercept = Parameter(AgainstStaying(), "state", "state")
    slopes = Parameter(AgainstStaying(), "state", "state", "covariate?")
    covariates: tuple[str, ...]
    centre: Array | None

    def __init__(
        self,
        covariates: Iterable[str] | str,
        intercept: ArrayLike | None = None,
        slopes: ArrayLike | None = None,
        centre: ArrayLike | None = None,
        end: EndArgument = None,
    ) -> None:
        listed = [covariates] if isinstance(covariates, str) else list(covariates)
        if not listed:
            raise ModelError("Logistic needs the name of at least one covariate")
        names = tuple(map(str, read_symbols("covariates", listed)))
        sizes = {"covariate": len(names)}
        if slopes is not None:
            slopes = np.atleast_3d(Logistic.slopes.read(self._display_name("slopes"), slopes, sizes))
        if centre is not None:
            centre = (
                Parameter(Real(), "covariate?").read(self._display_name("centre"), centre, sizes).reshape(-1)
            )
        super().__init__(covariates=names, intercept=intercept, slopes=slopes, centre=centre, end=end)

    def covariate_names(self) -> tuple[str, ...]:
        return self.covariates

    def for_start(self, stationary: bool) -> Self:
        if stationary:
            raise ModelError(
                'start="stationary" has no meaning when covariates drive the transitions, '
                "as the matrix changes from row to row"
            )
        return self

    def chain(self, start: Array) -> Chain:
        return Chain.complete(log(start), self._moves(self.end), None if self.end is None else log(self.end))

    def matrix_at(self, covariates: SequenceData | float) -> Array:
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
        self.require_set()
        if isinstance(covariates, Mapping):
            single = not any(map(np.ndim, covariates.values()))
            table = Sequences({name: np.atleast_1d(value) for name, value in covariates.items()}, sort=False)
        else:
            given: Any = covariates  # NumPy's types leave out data frames
            single = np.ndim(given) <= 1 and np.size(given) == len(self.covariates)
            table = Sequences(as_floats("covariates", given).reshape(1, -1) if single else given, sort=False)
        if table.names is None and table.n_columns == len(self.covariates):
            table = table.named(self.covariates)
        rows = Real().check("covariates", table.select(self.covariates).numbers().astype(float))
        matrices = np.exp(self._moves(self.end)(rows)).reshape(len(rows), *self.intercept.shape)
        return matrices[0] if single else matrices

    def _design(self, covariates: Array) -> Array:
        """(1 + C, n and padding): the design matrix, a row of ones above the centred covariates."""
        n, width = covariates.shape
        design = aligned(1 + width, n + -n % ROW_MULTIPLE)
        design.fill(1.0)
        design[1:, :n] = (covariates if self.centre is None else covariates - self.centre).T
        return design

    def _weights(self) -> Array:
        """(K, K, 1 + C): the log-odds for each row of the design."""
        return np.ascontiguousarray(np.concatenate([self.intercept[..., None], self.slopes], axis=2))

    def _moves(self, end: Array | None = None) -> Softmax:
        """The moves' weights; without `end`, for a sequence that goes on."""
        going_on = np.ones(len(self.intercept)) if end is None else 1 - end
        return Softmax(self._weights(), going_on, self._design)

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
        moments, gradient, curvature = statistics
        weights, size = self._weights(), len(end_counts)
        free = np.array(
            ["intercept" not in settings.fixed] + ["slopes" not in settings.fixed] * len(self.covariates)
        )
        leaving = moments[:, 0, 0]
        for state in np.flatnonzero((leaving > NO_DATA) & (size > 1)):
            others, rows = np.arange(size) != state, leaving[state]
            weights[state, others] += _newton_step(
                weights[state, others],
                moments[state] * np.outer(free, free) / rows,
                gradient[state, others] / rows,
                curvature[state, others][:, others] / rows,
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
        """Covariates (n, C), and the prior's pseudo-counts (n, K K) of each move at them."""
        typical = settings.constants.get("typical_rows", np.zeros((1, len(self.covariates))))
        prior = settings.priors["intercept"]
        count = np.multiply(prior.weight, prior.value) / len(typical)
        return typical, np.full((len(typical), self.intercept.size), count)

    def _log_prior(self, name: str, settings: FitSettings) -> float:
        if name != "intercept":
            return super()._log_prior(name, settings)
        typical, counts = self._prior_counts(settings)
        return float((counts * self._moves()(typical)).sum())

    def guess(
        self, covariates: Array | None, n_states: int, rng: np.random.Generator, settings: FitSettings
    ) -> Self:
        assert covariates is not None
        width = len(self.covariates)
        limits.require(n_states**3 * (width + 1) ** 2, limits.PARAMETERS, "curvatures for Logistic to fit")
        slopes = np.zeros((n_states, n_states, width)) if self.slopes is None else self.slopes
        intercept, centre = self.intercept, self.centre
        known = covariates[np.isfinite(covariates).all(axis=1)]
        if centre is None and "intercept" not in settings.fixed and len(known):
            middle = np.median(known, axis=0)
            far = np.abs(middle) > _FAR * np.quantile(np.abs(known - middle), 0.9, axis=0)
            if far.any():
                centre = middle * far
        if intercept is None:
            logs = np.log(random_matrix(n_states, rng))
            intercept = logs - logs.diagonal()[:, None]
        elif centre is not self.centre:
            intercept = intercept + slopes @ centre
        return self.replace(intercept=intercept, slopes=slopes, centre=centre, end=self.guess_end(n_states))

    def fit_constants(self, covariates: Array | None) -> dict[str, Array]:
        """The rows of covariates among which a prior's pseudo-counts are shared."""
        assert covariates is not None
        known = covariates[np.isfinite(covariates).all(axis=1)]
        return {"typical_rows": known[spaced_indices(len(known), _TYPICAL_ROWS)]} if len(known) else {}

    def move_tables(self, states: list[str]) -> list[MoveTable]:
        terms = {"": self.intercept}
        for c, name in enumerate(self.covariates):
            origin = f" above {self.centre[c]:.15g}" if self.centre is not None and self.centre[c] else ""
            terms[f" per {name}{origin}"] = self.slopes[..., c]
        return [
            MoveTable(f"log-odds{term}", values, "log-odds to ", term, are_probabilities=False)
            for term, values in terms.items()
        ]

    def move_lines(self, states: list[str]) -> dict[str, Array]:
        """Each move's slopes follow its intercept."""
        tables = self.move_tables(states)
        return {
            table.prefix + state + table.suffix: table.values[:, j]
            for j, state in enumerate(states[:STATES_SHOWN])
            for table in tables
        }


def _newton_step(weights: Array, moments: Array, gradient: Array, curvature: Array) -> Array:
    """A step for one state's (K - 1, 1 + C) weights, taken in coordinates that whiten its covariates.

    So it is free of units, and directions in which the covariates do not vary are left alone.
    """
    scale = divide(1.0, np.sqrt(moments.diagonal()))
    spreads, axes = np.linalg.eigh(moments * np.outer(scale, scale))
    basis = scale[:, None] * axes[:, spreads > _COLLINEAR] / np.sqrt(spreads[spreads > _COLLINEAR])
    slope = (gradient @ basis).ravel()
    if not slope.size:
        return np.zeros_like(weights)
    bend = (basis.T @ curvature @ basis).swapaxes(1, 2).reshape(len(slope), -1)
    bends, directions = np.linalg.eigh(bend)
    bends, along = np.maximum(bends, 0), directions.T @ slope
    reach = max(_LONGEST_STEP, float(np.linalg.norm(weights @ moments @ basis)))
    ridges = _RIDGE * 4.0 ** np.arange(24)[:, None]
    steps = along / (bends + ridges)
    step = steps[np.argmax(np.linalg.norm(steps, axis=1) <= reach)]
    return np.asarray((directions @ step).reshape(len(weights), -1) @ basis.T)

"""Successes among a known number of trials."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Self

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, divide
from sojourn.common.checks import require_count
from sojourn.covariates.formula import Formula
from sojourn.covariates.links import LOGIT, log_sigmoid
from sojourn.data.schema import Schema
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import refuse_cells
from sojourn.emissions.schema import ColumnSchema
from sojourn.emissions.shared import log_cdf
from sojourn.emissions.shared.regressors import WithRegressors, read_names
from sojourn.emissions.shared.univariate import (
    COUNTS,
    beta_prior_gradient,
    flag_gradient,
    is_within,
    log_beta_prior,
)
from sojourn.errors import ModelError
from sojourn.parameters.constraints import Probability
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Parameter
from sojourn.parameters.registry import built_in


@built_in
class Binomial(WithRegressors, separable_states=True):
    """The number of successes in each row's trials. A row whose trials are missing is not scored.

    Args:
        p: The probability of a success: (K,), or (K, D) for D independent columns.
        trials: The name of the column that holds their number, or one number for all rows.
        response: The columns of successes. By default, all the others.

    Examples:
        >>> data = {"hits": [1, 6, 2], "shots": [4, 10, 6]}
        >>> sj.fit(data, sj.Binomial(trials="shots"), states=1).model.emission.p.round(2)
        array([0.45])
    """

    short_name = "binomial"
    is_discrete = True
    takes_priors = ("p",)
    p = Parameter(Probability(), "state", "column?")
    trials: str | int

    def __init__(
        self,
        p: ArrayLike | None = None,
        trials: str | int | None = None,
        response: str | Iterable[str] | None = None,
    ) -> None:
        if trials is None:
            raise ModelError('Binomial needs its trials: a number, or a column as in Binomial(trials="n")')
        trials = trials if isinstance(trials, str) else require_count("trials", trials, 1)
        super().__init__(p=p, trials=trials, response=read_names("response", response))
        self._with_checked_response()

    @property
    def _formulas(self) -> list[Formula]:
        return [Formula.of([self.trials])] if isinstance(self.trials, str) else []

    def _unnamed_schema(self) -> ColumnSchema:
        return replace(super()._unnamed_schema(), is_plain=not self._formulas)

    def bind(self, data: Schema) -> Self:
        return self._named_for(data)

    def prepare(self, data: Sequences) -> Array:
        inputs = self._named_for(data).column_schema.inputs
        return super().prepare(data.select(inputs) if inputs else data)

    def _split(self, cells: Array) -> tuple[Array, Array]:
        """The successes (D, n) and the trials, from a block's (columns, n) cells."""
        return (
            (cells[:-1], cells[-1])
            if isinstance(self.trials, str)
            else (cells, np.full(1, float(self.trials)))
        )

    @property
    def _by_column(self) -> Array:
        return self.p.reshape(len(self.p), -1)

    def _validity(self, cells: Array) -> Array:
        successes, trials = self._split(cells)
        return np.asarray(is_within(COUNTS, successes) & is_within(COUNTS, trials) & (successes <= trials))

    def are_valid(self, cells: Array) -> Array:
        return np.asarray(self._validity(cells)[0])

    def check(self, block: Array, titles: list[str]) -> None:
        bad = ~(is_within(COUNTS, block) | np.isnan(block))
        refuse_cells(block, bad, titles, "but Binomial needs counts: whole numbers from 0")
        successes, trials = self._split(block.T)
        bad[:, : len(successes)] = (successes > trials).T
        refuse_cells(block, bad, titles, "which is more than its trials")

    def scored_rows(self, values: Array) -> Array:
        return np.asarray(self._validity(values.T).any(axis=0))

    def cell_log_density(self, cells: Array, linked: Mapping[str, Array]) -> Array:
        (successes,), trials = self._split(cells)
        return np.asarray(
            _log_choices(successes, trials) + successes * linked["p"] + trials * log_sigmoid(-linked["p"])
        )

    def cell_moments(self, cells: Array, predictors: Array) -> tuple[Array, Array]:
        p, trials = LOGIT.inverse(predictors), self._split(cells)[1]
        return trials * p, trials * p * (1 - p)

    def log_density(self, block: Array) -> Array:
        (successes, trials), total = self._split(block.T), np.zeros((len(self.p), len(block)))
        for own, valid, p in zip(successes, self._validity(block.T), self._by_column.T, strict=True):
            mass = _log_mass(np.where(valid, own, 0.0), np.where(valid, trials, 0.0), p[:, None])
            total += np.where(valid | np.isnan(own + trials), mass, -np.inf)
        return total.T

    def statistics(self, block: Array, weights: Array) -> Array:
        valid = self._validity(block.T)
        return np.array([(np.where(valid, own, 0.0) @ weights).T for own in self._split(block.T)])

    def gradient(self, statistics: Array) -> dict[str, Array]:
        return {"p": flag_gradient(statistics[1], statistics[0], self._by_column).reshape(self.p.shape)}

    def _reestimate(self, statistics: Array, settings: FitSettings) -> Self:
        successes, trials = (sums.reshape(self.p.shape) for sums in statistics)
        return self.replace(p=np.minimum(settings.estimate(self, "p", successes, trials), 1.0))

    def guess(self, block: Array, n_states: int, rng: np.random.Generator) -> Self:
        successes, trials = self.statistics(block, np.ones((len(block), 1)))
        pooled = divide(successes, trials, 0.5)
        p = (pooled + rng.uniform(0.02, 0.98, (n_states, pooled.size))) / 2
        return self.filled(p=p[:, 0] if pooled.size == 1 else p)

    def clustering_features(self, block: Array, rng: np.random.Generator) -> Array:
        successes, trials = self._split(block.T)
        return np.asarray(((successes + 0.5) / (trials + 1)).T)

    def expectation(self, block: Array) -> Array:
        return np.asarray(np.resize(self._split(block.T)[1], len(block))[:, None, None] * self._by_column)

    def log_tails(self, values: Array, block: Array, column: int) -> Array:
        trials, p = np.resize(self._split(block.T)[1], len(block))[:, None], self._by_column[:, column]
        is_known, x, trials = ~np.isnan(trials), values[:, None], np.nan_to_num(trials)

        def split(most: Array) -> tuple[Array, Array]:
            """log P(X <= most) and log P(X > most)."""
            inside, share = np.clip(most, 0, np.maximum(trials - 1, 0)), np.clip(p, 1e-300, 1 - 2.0**-53)
            up_to, over = log_cdf.beta(np.maximum(trials - inside, 1), inside + 1, 1 - share, share)
            is_all, is_none = most >= trials, most < 0
            return np.select([is_none, is_all], [-np.inf, 0.0], up_to), np.select(
                [is_none, is_all], [0.0, -np.inf], over
            )

        counts = np.clip(np.floor(x), 0, trials)
        at = np.where(x == counts, _log_mass(counts, trials, p), -np.inf)
        return np.where(is_known, [split(np.ceil(x) - 1)[0], at, split(np.floor(x))[1]], np.nan)

    def sample(self, states: Array, block: Array, rng: np.random.Generator) -> Array:
        trials = np.resize(self._split(block.T)[1], len(states))[:, None]
        refuse_cells(
            trials, ~is_within(COUNTS, trials), [f"column {self.trials!r}"], "but must count the trials"
        )
        return rng.binomial(trials.astype(np.int64), self._by_column[states])

    def _log_prior(self, name: str, settings: FitSettings) -> float:
        return log_beta_prior(settings.priors[name], self.p)

    def prior_gradient(self, settings: FitSettings) -> dict[str, Array]:
        return {"p": beta_prior_gradient(settings.priors["p"], self.p)}


def _log_choices(successes: Array, trials: Array) -> Array:
    from scipy.special import betaln

    return np.asarray(-np.log1p(trials) - betaln(successes + 1, trials - successes + 1))


def _log_mass(successes: Array, trials: Array, p: Array) -> Array:
    from scipy.special import xlog1py, xlogy

    return np.asarray(_log_choices(successes, trials) + xlogy(successes, p) + xlog1py(trials - successes, -p))

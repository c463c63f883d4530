"""The result of a fit."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sojourn import summary
from sojourn.common import formatting
from sojourn.common.arrays import Array
from sojourn.model import HMM


class Given(NamedTuple):
    """The arguments of a fit that its standard errors need again."""

    x: Any = None
    fixed: tuple[str, ...] = ()
    shared: tuple[tuple[str, ...], ...] = ()
    priors: Mapping[str, Any] | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """What `fit` returns: the model, and how well and how surely it was fitted.

    Examples:
        >>> fit = sj.fit([1, 2, 3], sj.Poisson(), states=1)
        >>> round(fit.log_likelihood, 3), fit.n_parameters, fit.converged
        (-4.326, 1, True)
    """

    model: HMM
    """The fitted model."""
    log_likelihood: float
    """That of `model`, without any prior."""
    history: Array
    """The log-likelihood at the start of the winning run, and after each of its iterations."""
    converged: bool
    """Whether an iteration gained less than the tolerance."""
    n_parameters: int
    """Fixed parameters and structural zeros are not counted."""
    n_rows: int
    """The rows that were scored: those with something observed."""
    n_sequences: int
    """The sequences in the data."""
    shares: Array
    """(K,): the share of rows that each state held in the last E-step."""
    restarts: tuple[Array, ...] = field(default=())
    """The history of every run made. On long data, most are on a subsample."""
    collapsed: bool = False
    """Whether a state sits on scattered repeats or a few rows. An exact level does not count."""
    inflation: float = 0.0
    """What `log_likelihood` gains, on rounded data, by a floor finer than the rounding."""
    given: Given = field(default_factory=Given)
    """The data, and what was fixed, shared or given a prior. A pickle or a copy leaves out the data."""
    estimated_zeros: Mapping[str, Array] = field(default_factory=dict)
    """By path, masks of the emission's probabilities that were free but ended at exactly 0."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"given": self.given._replace(x=None)}

    @property
    def n_iterations(self) -> int:
        """Those of the winning run."""
        return len(self.history) - 1

    @property
    def aic(self) -> float:
        """Akaike's information criterion. Lower is better."""
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, with `n_rows` as the sample size. Lower is better."""
        return self.n_parameters * math.log(self.n_rows) - 2 * self.log_likelihood

    def summary(self, unit: str = "rows") -> str:
        """The criteria and tables of the parameters.

        Args:
            unit: What to call the rows of the data, such as "days".

        Returns:
            The text that printing the fit shows.

        Examples:
            >>> "expected duration (days)" in sj.fit([1, 2, 3], sj.Poisson(), states=1).summary("days")
            True
        """
        return f"{self._heading(unit)}\n\n{summary.as_text(self.model, self._shares(), unit)}"

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return formatting.html_paragraph(self._heading("rows")) + summary.as_html(self.model, self._shares())

    def _heading(self, unit: str) -> str:
        sequences = f" in {self.n_sequences:,} sequences" if self.n_sequences > 1 else ""
        iterations = "iteration" if self.n_iterations == 1 else "iterations"
        outcome = "converged" if self.converged else "NOT converged"
        return (
            f"{self.model.title}\n"
            f"{self.n_rows:,} {unit}{sequences}, {self.n_parameters:,} parameters, "
            f"{outcome} after {self.n_iterations:,} {iterations}\n"
            f"log-likelihood {self.log_likelihood:.4f}   AIC {self.aic:.2f}   BIC {self.bic:.2f}"
        )

    def _shares(self) -> dict[str, Array]:
        return {f"share of {'rows' if self.model.transitions.in_continuous_time else 'time'}": self.shares}

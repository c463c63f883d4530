"""The result of a backtest."""

from dataclasses import dataclass

import numpy as np

from sojourn.analysis.predictions import Predictions
from sojourn.common import formatting
from sojourn.common.arrays import Array, IntArray
from sojourn.data.types import ByRow, PandasSeries
from sojourn.model import HMM

_TITLES = "column", "level", "rows", "passed", "rate", "expected", "p, coverage", "p, independence"
_FORMATS = "", "g", ",", ",", ".2%", ".2%", ".2g", ".2g"


@dataclass(frozen=True, eq=False, repr=False)
class Backtest(Predictions):
    """What `backtest` gives: the `Predictions` for the T rows after the first window, and how good they were.

    Examples:
        >>> x, _ = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([2, 9])).sample(300, seed=0)
        >>> tested = sj.backtest(x, sj.Poisson(), states=2, window=100, every=100)
        >>> len(tested.models), len(tested.mean), tested.gain > 0
        (2, 200, True)
    """

    rows: IntArray
    """(T,): each predicted row's number in the data, from 0."""
    positions: IntArray
    """(T,): its position in its own sequence, in order of time."""
    models: tuple[HMM, ...]
    """That of each refit."""
    refit: IntArray
    """(T,): which of the `models` predicted each row."""
    one_state_log_score: Array | PandasSeries
    """(T,): the log score of the same family with one state, refitted on the same windows."""
    gain: float
    """The mean of `log_score` less `one_state_log_score`, over the rows where both are finite."""
    gain_error: float
    """Its standard error, which allows for correlation in time."""
    passed: dict[float, ByRow | PandasSeries]
    """By level, in the shape of `mean`: 1 if the value fell beyond that quantile, 0 if not, or else NaN."""
    coverage: dict[str, Array]
    """A table with a row for each `column` and `level`: the `rows` judged, how many `passed`, their `rate`,
    the `expected_rate`, and the p-values `p_coverage` (Kupiec) and `p_independence` (Christoffersen)."""

    def table(self) -> dict[str, Array]:
        """The predictions as named columns, from which pandas or Polars can make a frame.

        Returns:
            Arrays of (T,).

        Examples:
            >>> tested = sj.backtest([1, 9, 8, 2, 0, 1], sj.Poisson(), states=2, window=4, every=2)
            >>> tested.table()["row"]
            array([4, 5])
        """
        more = {"one_state_log_score": np.asarray(self.one_state_log_score), "refit": self.refit}
        return {"row": self.rows} | super().table() | more

    def mean_scores(self) -> tuple[float, float]:
        """The mean log score and that of one state, over the rows that `gain` covers.

        Returns:
            Two numbers; the second is NaN if the family has no model of one state.

        Examples:
            >>> tested = sj.backtest([1, 9, 8, 2, 0, 1], sj.Poisson(), states=1, window=4, every=2)
            >>> np.round(tested.mean_scores(), 2)
            array([-4.2, -4.2])
        """
        own, other = np.asarray(self.log_score), np.asarray(self.one_state_log_score)
        kept = np.isfinite(own) & (np.isfinite(other) | np.isnan(other).all())
        return (float(own[kept].mean()), float(other[kept].mean())) if kept.any() else (np.nan, np.nan)

    def summary(self) -> str:
        """The scores and the coverage as text.

        Returns:
            What printing the backtest shows.

        Examples:
            >>> tested = sj.backtest([1, 9, 8, 2, 0, 1], sj.Poisson(), states=2, window=4, every=2)
            >>> tested.summary().splitlines()[0]
            'Poisson HMM with 2 states: 2 rows predicted by 1 fit'
        """
        return "\n\n".join([self._verdict(), *map(formatting.grid, self._grids())])

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return formatting.html_paragraph(self._verdict()) + "".join(map(formatting.html_grid, self._grids()))

    def _verdict(self) -> str:
        (own, other), count = self.mean_scores(), len(self.models)
        fits = "1 fit" if count == 1 else f"{count:,} fits"
        lines = [f"{self.models[-1].title}: {len(self.rows):,} rows predicted by {fits}"]
        lines.append(f"mean log score {own:.4f}")
        if not np.isnan(other):
            error = "" if np.isnan(self.gain_error) else f", with a standard error of {self.gain_error:.4f}"
            lines[-1] += f", and with one state {other:.4f}: a gain of {self.gain:z.4f}{error}"
        ruled_out = [int(np.isneginf(scores).sum()) for scores in (self.log_score, self.one_state_log_score)]
        if any(ruled_out):
            lines.append(
                "left out of these means are the rows that had been given no chance: "
                "{:,} by this model, and {:,} by one state".format(*ruled_out)
            )
        return "\n".join(lines)

    def _grids(self) -> list[list[list[str]]]:
        lines = [list(map(format, line, _FORMATS)) for line in zip(*self.coverage.values(), strict=True)]
        return [[list(_TITLES), *lines]] if lines else []

"""The stationary start of transitions whose moves follow covariates or times."""

from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from sojourn.common.arrays import Array, divide, log
from sojourn.data.sequences import Sequences
from sojourn.parameters.estimation import FitSettings, prefixed
from sojourn.transitions.base import Transitions
from sojourn.transitions.start import StartByCovariates

if TYPE_CHECKING:
    from sojourn.engine.base import Expectations
    from sojourn.model import HMM
    from sojourn.transitions.driven import Driven


class _AsMoves(NamedTuple):
    """First rows as pseudo-counts of moves and ends, which have the same gradient."""

    statistics: Any
    """Those of the transitions."""
    end_counts: Array


class DrivenStationaryStart(StartByCovariates):
    """The distribution that the chain would settle into, if its first row's covariates stood still."""

    kind = "stationary"

    def prepare(self, model: "HMM", data: Sequences) -> Array:
        """A column of ones, which marks the first rows even where there is no term; and then the terms."""
        marks = np.full(data.n_rows, np.nan)
        marks[data.begins] = 1.0
        return np.column_stack([marks, self.first_terms(_driven(model).design_formula, data)])

    def probabilities(self, model: "HMM") -> Array:
        """Those at the centre, which is zero for most covariates."""
        transitions = _driven(model)
        if transitions.unset():
            return transitions.initial_start(model.n_states)
        centre = np.zeros(len(transitions.terms)) if transitions.centre is None else transitions.centre
        return transitions.long_run_shares(np.array([centre])).ravel()

    def first_logs(self, model: "HMM", covariates: Array) -> Array:
        return log(_driven(model).long_run_shares(covariates[:, 1:]))

    def first_statistics(self, model: "HMM", covariates: Array, counts: Array) -> _AsMoves:
        transitions = _driven(model)
        held = transitions.held_still(covariates[:, 1:])
        long_run = transitions.long_run(held)
        moves, imagined = long_run.pseudo_counts(counts, np.zeros(len(long_run.moves)), 0.0)
        # As many ends are imagined as go with those moves.
        odds = 0.0 if model.end is None else divide(model.end, 1 - model.end)
        ends = imagined.reshape(counts.shape).sum(axis=0) * odds
        return _AsMoves(transitions.statistics(held, moves.reshape(len(held), -1)), ends)

    def own_gradient(self, model: "HMM", statistics: _AsMoves) -> dict[str, Array]:
        transitions: Any = model.transitions
        gradient = transitions.gradient(
            statistics.statistics, np.zeros(model.n_states), statistics.end_counts
        )
        return prefixed("transitions", gradient)

    def m_step(
        self, model: "HMM", expected: "Expectations", settings: FitSettings
    ) -> tuple[Self, Transitions]:
        if expected.start is None:  # a sample of long sequences may hold none of their first rows
            return super().m_step(model, expected, settings)
        statistics = tuple(map(np.add, expected.transitions, expected.start.statistics))
        end_counts = expected.end_counts + expected.start.end_counts
        return self, model.transitions.update(statistics, end_counts, settings.child("transitions"))

    def lines(self, model: "HMM") -> dict[str, Array]:
        return {} if _driven(model).terms else super().lines(model)


def _driven(model: "HMM") -> "Driven":
    return model.transitions  # type: ignore[return-value]

"""Write live rows back to standard output, each with its answer."""

import csv
import io
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from sojourn.cli.support.watch import Steps
from sojourn.common.arrays import Array
from sojourn.tables.formula_escaping import escape_formula
from sojourn.tables.live import LiveTable
from sojourn.tables.write import distinct_names

_MOST_CELLS = 1 << 18  # in a batch, which bounds the memory and the wait of a signal


class AnswerWriter:
    """Writes the header at once, and then a batch of at most `most_rows` rows at a time."""

    def __init__(self, feed: LiveTable, states: list[str], has_lag: bool) -> None:
        titles = ["state", *(f"p_{name}" for name in states)]
        added = [*titles, "surprise", "log_likelihood", *(f"lagged_{title}" for title in titles if has_lag)]
        self._states = np.array(list(map(escape_formula, states)), object)
        self._has_lag, self._n_added = has_lag, len(added)
        # Spaces could not show an empty cell, so they give way to commas.
        self._separator = feed.separator if feed.separator in ("\t", ";", "|") else ","
        self.most_rows = max(_MOST_CELLS // (len(feed.header) + len(added)), 1)
        self._send([map(escape_formula, distinct_names(feed.header + added))])

    def write(self, rows: list[list[str]], steps: list[Steps]) -> None:
        """Write the rows. One that completes no step gets empty cells."""
        answers = np.full((len(rows), self._n_added), "", object)
        if steps:
            at, filtered, smoothed, surprise, log_likelihood = map(np.concatenate, zip(*steps, strict=True))
            width = len(self._states) + 1
            answers[at, :width] = self._state_cells(filtered)
            answers[at, width], answers[at, width + 1] = surprise, log_likelihood
            if self._has_lag:
                is_known = ~np.isnan(smoothed[:, 0])
                answers[at[is_known], width + 2 :] = self._state_cells(smoothed[is_known])
        pairs = zip(rows, answers.tolist(), strict=True)
        self._send([*map(escape_formula, row), *answer] for row, answer in pairs)

    def _state_cells(self, probabilities: Array) -> Array:
        """Each row's likeliest state, and then its probabilities."""
        return np.column_stack([self._states[probabilities.argmax(axis=1)], probabilities])

    def _send(self, rows: Iterable[Iterable[Any]]) -> None:
        text = io.StringIO()
        csv.writer(text, delimiter=self._separator, lineterminator="\n").writerows(rows)
        sys.stdout.buffer.write(text.getvalue().encode("utf-8", "backslashreplace"))
        sys.stdout.buffer.flush()

"""A batch of a problem as the tables that the kernels read, and its smoothed table as statistics.

A family with a twin in `families.py` never leaves the card. Any other goes through the host: its
log-densities are uploaded, and its weights come back, a slice at a time.
"""

import math
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np
import torch

from sojourn.common.arrays import Array, slices
from sojourn.common.tensors import is_tensor, on_host
from sojourn.engine.base import add
from sojourn.engine.cuda.batches import Batch
from sojourn.engine.cuda.card import Card
from sojourn.engine.cuda.families import Family, family_on_card
from sojourn.inference.problem import Problem

_HOST_CELLS = 1 << 20  # at once, so that a family's temporaries stay small


class Potentials:
    """The log-densities and the weights of moves of one problem, for any of its batches."""

    def __init__(self, problem: Problem, card: Card) -> None:
        self.problem, self.card, values = problem, card, problem.rows.values
        # Tensors come from `functional`, which has checked them, and are the log-densities themselves.
        self.are_given = is_tensor(values)
        self.family, n_columns = None, values.shape[1]
        # An emission that does not suit the chain goes to the host, which says so.
        if not self.are_given and (problem.emission.n_states or n_columns) == problem.chain.n_emitters:
            self.family = family_on_card(card, problem.emission, n_columns)

    def log_densities(self, batch: Batch) -> torch.Tensor:
        """(rows, S): each chain state's, with the labels, the start's factors and the end weights."""
        if self.are_given:
            return batch.on_card("values").double().contiguous()
        card, chain = self.card, self.problem.chain
        table = card.empty(batch.n_rows, chain.n_emitters)
        if self.family is None:
            for own, rows in self._host_slices(batch, chain.n_emitters):
                table[own] = card.upload(self.problem.log_densities(rows))
        else:
            for own, block, left, left_block in self._blocks(batch, self.family):
                table[own] = self.family.log_density(block)
                if len(left):
                    table[left] = card.upload(self.problem.log_densities_of(left_block))
            self._add_labels_and_start(batch, table)
        if not chain.is_plain:
            table = table[:, card.upload(chain.emits.astype(np.int64))].contiguous()
        if chain.log_end.any():
            table[card.upload(batch.lasts)] += card.upload(chain.log_end)
        return table

    def _add_labels_and_start(self, batch: Batch, table: torch.Tensor) -> None:
        problem, card, rows = self.problem, self.card, self.problem.rows
        states = problem.chain.states_of(np.arange(problem.chain.n_emitters))
        if rows.labels is not None:
            labels = batch.on_card("labels")[:, None]
            table.masked_fill_((labels >= 0) & (labels != card.upload(states)) & table.isfinite(), -math.inf)
        if problem.log_start_factors is not None and (covariates := self.start_covariates(batch)) is not None:
            table[card.upload(batch.firsts)] += card.upload(problem.log_start_factors(covariates)[:, states])

    def start_covariates(self, batch: Batch) -> Array | None:
        """Those of the sequences that begin in the batch, if there are any."""
        covariates = self.problem.rows.start_covariates
        if covariates is None or not len(batch.firsts):
            return None
        return np.asfortranarray(covariates[batch.run.start + batch.firsts], float)

    def log_weights(self, batch: Batch) -> torch.Tensor | None:
        """(rows, E) for the move out of each row, if they vary. The last row of all may have none."""
        chain, covariates = self.problem.chain, self.problem.rows.covariates
        if not chain.varies:
            return None
        if covariates is not None and is_tensor(covariates):
            into = self.card.upload(covariates[batch.run.start + 1 : batch.run.stop + 1])
            return self.card.upload(chain.log_probabilities_into(into)).double().contiguous()
        table = self.card.empty(batch.n_rows, len(chain.sources))
        for own, rows in self._host_slices(batch, len(chain.sources)):
            table[own] = self.card.upload(chain.log_probabilities_into(self._covariates_after(rows)))
        return table

    def _covariates_after(self, rows: slice) -> Array:
        """The move out of a row is governed by the covariates of the row after it."""
        covariates = self.problem.rows.finite_covariates
        assert covariates is not None
        following = np.minimum(np.arange(rows.start, rows.stop) + 1, len(covariates) - 1)
        return np.asfortranarray(covariates[following], float)

    def emission_statistics(
        self, batch: Batch, smoothed: torch.Tensor, of_emission: Callable[[Array, Array], Any] | None
    ) -> Any:
        """The emission's statistics, or what `of_emission` gives in their place, on the host."""
        statistics, values = of_emission or self.problem.emission.statistics, self.problem.rows.values
        on_card = from_host = None
        if self.family is None or of_emission is not None:
            for own, rows in self._host_slices(batch, smoothed.shape[1]):
                block = np.asfortranarray(values[rows], float)
                from_host = add(from_host, statistics(block, _by_column(smoothed[own])))
            return from_host
        for own, block, left, left_block in self._blocks(batch, self.family):
            on_card = add(on_card, self.family.statistics(block, smoothed[own]))
            if len(left):
                from_host = add(from_host, statistics(left_block, _by_column(smoothed[left])))
        return add(_downloaded(on_card), from_host)

    def move_statistics(
        self, batch: Batch, by_row: torch.Tensor, of_moves: Callable[[Array | None, Array], Any]
    ) -> Any:
        """The statistics of transitions whose weights vary, from the moves (rows, E) out of each row."""
        pieces = self._host_slices(batch, by_row.shape[1])
        return reduce(
            add, (of_moves(self._covariates_after(rows), _by_column(by_row[own])) for own, rows in pieces)
        )

    def _host_slices(self, batch: Batch, cells: int) -> Iterator[tuple[slice, slice]]:
        """Slices of the batch, each by its own row numbers and by the problem's."""
        size, begin = max(_HOST_CELLS // (cells + self.problem.rows.values.shape[1]), 1), batch.run.start
        return ((own, slice(begin + own.start, begin + own.stop)) for own in slices(batch.n_rows, size))

    def _blocks(self, batch: Batch, family: Family) -> Iterator[tuple[slice, torch.Tensor, Array, Array]]:
        """Slices of the batch, and their blocks; and the rows that are left to the host, with their block.

        Those rows are missing from the card's block. They are found at once, so the host waits only once.
        """
        values, pieces = batch.on_card("values"), list(self.card.slices(batch.n_rows, family.cells))
        masks = [family.for_host(values[own].double()) for own in pieces]
        all_left = np.zeros(0, np.intp) if masks[0] is None else on_host(torch.cat(masks).nonzero()[:, 0])
        for own, mask in zip(pieces, masks, strict=True):
            left, block = all_left[slice(*all_left.searchsorted([own.start, own.stop]))], values[own].double()
            left_block = np.asfortranarray(self.problem.rows.values[batch.run.start + left], float)
            if mask is not None and len(left):
                block = block.masked_fill(mask[:, None], math.nan)
            yield own, block, left, left_block


def _by_column(table: torch.Tensor) -> Array:
    """On the host, in the order in which families are given tables."""
    return on_host(table.T.contiguous()).T


def _downloaded(statistics: Any) -> Any:
    if isinstance(statistics, tuple):
        return tuple(map(_downloaded, statistics))
    return on_host(statistics.contiguous())

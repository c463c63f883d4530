"""The emissions whose log-densities and statistics are computed on the card.

Each class here evaluates the coefficients that its family exposes, so the formula that makes them stays in
the family's file. A block is (n, D) float64 with NaN for missing cells, and statistics are tensors in the
family's own layout. A family may leave rows that need more than its coefficients to the host.
"""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch

from sojourn.common.arrays import Array, log
from sojourn.emissions.base import Emission
from sojourn.emissions.bernoulli import Bernoulli
from sojourn.emissions.categorical import Categorical
from sojourn.emissions.gaussian import Gaussian
from sojourn.emissions.mixture import Mixture
from sojourn.emissions.poisson import Poisson
from sojourn.emissions.precomputed import Precomputed
from sojourn.emissions.shared.linear_gaussian import LinearGaussian
from sojourn.engine.cuda.card import Card
from sojourn.engine.cuda.sums import tally, total_products


class Family(ABC):
    """An emission's twin on the card."""

    cells: int
    """The values for each row in its largest temporary."""

    @abstractmethod
    def log_density(self, block: torch.Tensor) -> torch.Tensor:
        """(n, K), as the emission's."""

    @abstractmethod
    def statistics(self, block: torch.Tensor, weights: torch.Tensor) -> Any:
        """As the emission's. A row that is all missing adds nothing."""

    def for_host(self, block: torch.Tensor) -> torch.Tensor | None:
        """(n,): which rows the other methods would get wrong, if there can be any."""
        return None


def family_on_card(card: Card, emission: Emission, n_columns: int) -> Family | None:
    """The twin, if there is one. A subclass has none, as it may have its own density or statistics."""
    if emission.n_columns not in (None, n_columns) or emission.column_schema.covariates:
        return None
    twin = _TWINS.get(type(emission))
    return None if twin is None else twin(card, emission, n_columns)


class _Table(Family):
    """A column of codes, and the `log_table` that `kernels/emission/lookup.py` describes."""

    def __init__(self, card: Card, emission: Emission, n_columns: int) -> None:
        table = emission.log_table()
        assert table is not None
        self._table, self._n_codes, self.cells = card.upload(table.T), table.shape[1] - 2, len(table)
        self._learns = isinstance(emission, Categorical)

    def _entries(self, block: torch.Tensor) -> torch.Tensor:
        codes, n_codes = block[:, 0], self._n_codes
        is_code = (codes >= 0) & (codes < n_codes) & (codes == codes.floor())
        return torch.where(is_code, codes, n_codes + 1 - codes.isnan().double()).long()

    def log_density(self, block: torch.Tensor) -> torch.Tensor:
        return self._table[self._entries(block)]

    def statistics(self, block: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        if not self._learns:
            return block.new_zeros(0)
        return tally(self._entries(block), weights, self._n_codes + 2)[:-2].T


class _Given(Family):
    """Rows that are their own log-densities."""

    def __init__(self, card: Card, emission: Precomputed, n_columns: int) -> None:
        self._order = None if emission.order is None else card.upload(emission.order.astype(np.int64))
        self.cells = n_columns

    def log_density(self, block: torch.Tensor) -> torch.Tensor:
        ordered = block if self._order is None else block[:, self._order]
        return ordered.masked_fill(block.isnan().all(1, keepdim=True), 0.0)

    def statistics(self, block: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        return block.new_zeros(0)


class _Linear(Family):
    """Whole numbers up to `highest`, whose log-density is linear in 2 D features that are never negative.

    `coefficients` are (2, K, D). One of -inf rules its state out where the feature is positive.
    """

    def __init__(self, card: Card, coefficients: Array, highest: int) -> None:
        by_feature = np.concatenate(list(coefficients), axis=1).T
        is_barred = np.isneginf(by_feature)
        self._card, self._highest, self.cells = card, highest, max(by_feature.shape)
        self._finite = card.upload(np.where(is_barred, 0.0, by_feature))
        self._barred = card.upload(is_barred.astype(float)) if is_barred.any() else None

    def _combine(self, *features: torch.Tensor) -> torch.Tensor:
        stacked = torch.cat(features, 1).nan_to_num_(0.0)
        total = stacked @ self._finite
        return total if self._barred is None else total.masked_fill_(stacked @ self._barred > 0, -math.inf)

    def for_host(self, block: torch.Tensor) -> torch.Tensor:
        return ((block < 0) | (block > self._highest) | (block > block.floor())).any(1)

    def statistics(self, block: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        cells = torch.cat([(~block.isnan()).double(), block.nan_to_num(0.0)], 1)
        return total_products(self._card, weights, cells).unflatten(1, (2, -1)).transpose(0, 1)


class _Flags(_Linear):
    def __init__(self, card: Card, emission: Bernoulli, n_columns: int) -> None:
        super().__init__(card, emission.cell_form().terms, highest=1)

    def log_density(self, block: torch.Tensor) -> torch.Tensor:
        return self._combine(1 - block, block)


class _Counts(_Linear):
    """A count past the end of the form's `log_factorials` would cancel digits, and is left to the host."""

    def __init__(self, card: Card, emission: Poisson, n_columns: int) -> None:
        form = emission.cell_form()
        super().__init__(card, np.array([form.terms[0], form.slopes]), len(form.log_factorials) - 1)
        self._log_factorials = card.upload(form.log_factorials)

    def log_density(self, block: torch.Tensor) -> torch.Tensor:
        shared = self._log_factorials[block.nan_to_num(0.0).long()].sum(1, keepdim=True)
        return self._combine((~block.isnan()).double(), block).sub_(shared)


class _Squares(Family):
    """Gaussian columns that are independent given the state, from their `squares`."""

    def __init__(self, card: Card, emission: Gaussian, n_columns: int) -> None:
        squares = emission.squares()
        assert squares is not None
        self._centres, self._factors, self._constants = card.upload(np.moveaxis(squares.terms, 2, 0))
        self._card, self._is_diagonal, self.cells = card, emission.is_diagonal, emission.mean.size

    def log_density(self, block: torch.Tensor) -> torch.Tensor:
        squares = (block[:, None] - self._centres).square_()
        return torch.addcmul(self._constants, squares, self._factors).nansum(2)

    def statistics(self, block: torch.Tensor, weights: torch.Tensor) -> tuple[torch.Tensor, ...]:
        offsets = block[:, None] - self._centres
        weighted = offsets * weights[:, :, None]
        first, second = weighted.nansum(0), weighted.mul_(offsets).nansum(0)
        total = total_products(self._card, weights, (~block.isnan()).double())
        return total, first, second if self._is_diagonal else second[..., None]


class _Whitened(Family):
    """Correlated Gaussian columns. A row that lacks some of them, but not all, is left to the host."""

    def __init__(self, card: Card, emission: Gaussian, n_columns: int) -> None:
        form = LinearGaussian(emission.mean, np.empty((*emission.mean.shape, 0)), emission.covariance)
        self._centres, self._whiteners = card.upload(form.intercepts[:, None]), card.upload(form.whiteners.mT)
        self._card, self._constants, self.cells = card, card.upload(form.constants), emission.mean.size

    def for_host(self, block: torch.Tensor) -> torch.Tensor:
        return ~(block.isfinite().all(1) | block.isnan().all(1))

    def log_density(self, block: torch.Tensor) -> torch.Tensor:
        squares = ((block - self._centres) @ self._whiteners).square_().sum(2).T
        return (self._constants - squares / 2).masked_fill_(block[:, :1].isnan(), 0.0)

    def statistics(self, block: torch.Tensor, weights: torch.Tensor) -> tuple[torch.Tensor, ...]:
        weights = weights.masked_fill(block[:, :1].isnan(), 0.0).T[:, :, None]
        offsets = (block - self._centres).nan_to_num_(0.0)
        weighted = offsets * weights
        second = total_products(self._card, weighted, offsets)
        return weights.sum(1), weighted.sum(1), (second + second.mT) / 2


class _Mixture(Family):
    def __init__(self, card: Card, emission: Mixture, family: Family) -> None:
        self._family, self._log_weights, self.cells = family, card.upload(log(emission.weights)), family.cells

    def for_host(self, block: torch.Tensor) -> torch.Tensor | None:
        return self._family.for_host(block)

    def _by_component(self, block: torch.Tensor) -> torch.Tensor:
        return self._family.log_density(block).unflatten(1, self._log_weights.shape) + self._log_weights

    def log_density(self, block: torch.Tensor) -> torch.Tensor:
        return self._by_component(block).logsumexp(2)

    def statistics(self, block: torch.Tensor, weights: torch.Tensor) -> tuple[torch.Tensor, Any]:
        weights = weights.masked_fill(block.isnan().all(1, keepdim=True), 0.0)
        shares = self._by_component(block).softmax(2).nan_to_num_(0.0).mul_(weights[:, :, None])
        return shares.sum(0), self._family.statistics(block, shares.flatten(1))


def _gaussian(card: Card, emission: Gaussian, n_columns: int) -> Family:
    return (_Whitened if emission.squares() is None else _Squares)(card, emission, n_columns)


def _precomputed(card: Card, emission: Precomputed, n_columns: int) -> Family:
    return (_Given if emission.table is None else _Table)(card, emission, n_columns)


def _mixture(card: Card, emission: Mixture, n_columns: int) -> Family | None:
    family = family_on_card(card, emission.family, n_columns)
    return None if family is None else _Mixture(card, emission, family)


_TWINS: dict[type, Any] = {
    Bernoulli: _Flags,
    Categorical: _Table,
    Gaussian: _gaussian,
    Mixture: _mixture,
    Poisson: _Counts,
    Precomputed: _precomputed,
}

"""A family on the scale of its links, where each parameter is a linear predictor: densities and Newton steps.

The family need give only its log-density. Central differences by the predictors, row by row, give its first
and second derivatives, unless it has `cell_moments`. Products with the designs turn those into sums that add
across blocks. A parameter that follows no covariates has a design of ones.

A family with `cell_log_density` is taken a column at a time. Any other is given a state of its own for each
pair of a row and a state, a few rows at a time. One that has a better way supplies its own `Scale`.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property
from itertools import combinations
from typing import NamedTuple, Protocol

import numpy as np

from sojourn.common.arrays import Array, divide, slices
from sojourn.covariates.linear import Linear
from sojourn.covariates.links import IDENTITY, Link, link_of
from sojourn.covariates.newton import newton_steps
from sojourn.emissions.base import Emission, Limits, Statistics
from sojourn.parameters.component import Declared
from sojourn.parameters.estimation import NO_DATA, FitSettings

_STEP = 1e-4  # in a logarithm, a logit or a unit of the data
_NOISE = 1e-7  # in a curvature, from rounding over the step squared
_CELLS_AT_ONCE, _PAIRS_AT_ONCE = 1 << 16, 2048


class Sums(NamedTuple):
    """Over the rows, for each of K states and D columns, which has p weights."""

    gradient: Array
    """(K, D, p)."""
    curvature: Array
    """(K, D, p, p): minus the second derivatives."""
    moments: Array
    """(K, D, p, p): those of each predictor's design, in its unit."""
    rows: Array
    """(K, D)."""


class _Parameter(NamedTuple):
    item: Declared
    link: Link
    linear: Linear | None
    weights: Array
    """(K, D, E, 1 + P): for each state and column, those of its E predictors. A shared one has K = D = 1."""
    span: slice
    """Where its E (1 + P) weights lie among the p of a state and column."""

    @property
    def is_shared(self) -> bool:
        return "state" not in self.item.axes

    def value(self, predictors: Array) -> Array:
        """The parameter, from its predictors for any number of states."""
        shape = self.link.forward(self.item.value).shape
        return self.link.inverse(predictors.reshape(shape if self.is_shared else (-1, *shape[1:])))


class Designs(NamedTuple):
    """For n rows, by the path of each parameter that follows covariates."""

    matrices: dict[str, Array]
    """(1 + P, n)."""
    offsets: dict[str, Array]
    """(n,), for those that have any."""

    def take(self, rows: Array | slice) -> "Designs":
        return Designs(*({path: own[..., rows] for path, own in each.items()} for each in self))

    def are_known(self, n_rows: int) -> Array:
        """(n,): which rows have all their covariates."""
        total = np.zeros(n_rows)
        for own in (*self.matrices.values(), *self.offsets.values()):
            total += own.reshape(-1, n_rows).sum(axis=0)
        return np.asarray(np.isfinite(total))

    def without_gaps(self) -> "Designs":
        """A copy in which a term that is missing is at its centre."""
        filled = ({path: np.where(np.isfinite(own), own, 0.0) for path, own in each.items()} for each in self)
        return Designs(*filled)

    def predictors(self, path: str, weights: Array) -> Array:
        """(..., n), from a parameter's `weights` (..., 1 + P)."""
        return np.asarray(weights @ self.matrices[path] + self.offsets.get(path, 0.0))


NO_DESIGNS = Designs({}, {})


class Scale(Protocol):
    """What `Linked` asks of a family whose parameters differ by row: `Emission`'s jobs, given the designs.

    A row that lacks a covariate adds nothing to densities and sums, and has NaN for its tails and means. It
    is drawn as if that term were at its centre.
    """

    def log_density(self, block: Array, designs: Designs) -> Array: ...

    def log_tails(self, values: Array, block: Array, designs: Designs, column: int) -> Array: ...

    def expectation(self, block: Array, designs: Designs) -> Array: ...

    def sample(self, states: Array, block: Array, designs: Designs, rng: np.random.Generator) -> Array: ...

    def statistics(self, block: Array, designs: Designs, weights: Array) -> Statistics: ...

    def gradient(self, sums: Statistics) -> dict[str, Array]:
        """By path: the derivative by a parameter's value, or if it has a `Linear`, by that one's weights."""

    def stepped(self, sums: Statistics, settings: FitSettings) -> dict[str, Array | Linear]:
        """By path, after one step: each `Linear`, and the value of any other parameter that has moved."""


class WithOwnScale:
    """A family that chooses its `Scale`. Any other gets a `LinkScale`."""

    def link_scale(self, links: Mapping[str, Linear]) -> Scale:
        """That of this family, when the parameters in `links` follow them in place of their values."""
        raise NotImplementedError


class LinkScale:
    """The `Scale` of any `family`. It has a value for every parameter, but those in `links` follow them.

    Given `only`, the path of a parameter that all columns share, it serves just for that one's `gradient`
    and `stepped`, from sums that were made elsewhere.
    """

    def __init__(self, family: Emission, links: Mapping[str, Linear], only: str | None = None) -> None:
        self._family, self._is_cellwise, self.n_states = family, family.has_cell_density, family.n_states or 1
        self.n_columns = 1 if only else count_columns(family)
        self._parameters: list[_Parameter] = []
        begin = 0
        for item in (own for own in family.walk() if only in (None, own.path)):
            link, linear = link_of(item.constraint, item.path), links.get(item.path)
            own = linear.weights if linear else link.forward(item.value)[..., None]
            leading = (self.n_states, self.n_columns) if "state" in item.axes else (1, 1)
            weights = own.reshape(*leading, -1, own.shape[-1])
            span = slice(begin, begin := begin + weights[0, 0].size)
            self._parameters.append(_Parameter(item, link, linear, weights, span))
        self._size = begin

    # Densities.

    def log_density(self, block: Array, designs: Designs) -> Array:
        """(n, K), for the family's block. A row that lacks a covariate adds nothing."""
        total = np.zeros((self.n_states, len(block)))
        for column, rows, cells, own in self._pieces(block, designs, 1, total):
            predictors = [each[:, None] for each in self._predictors(column, own)]
            total[:, rows] += self._evaluate(cells, predictors)[0]
        return total.T

    def _pieces(
        self, block: Array, designs: Designs, n_points: int, invalid: Array | None = None
    ) -> Iterator[tuple[int, Array | slice, Array, Designs]]:
        """Each column's valid rows, a few at a time. Those that cannot occur become -inf in `invalid`."""
        is_known, size = designs.are_known(len(block)), max(_CELLS_AT_ONCE // (n_points * self.n_states), 64)
        for column in range(self.n_columns):
            cells, is_scored = block.T, is_known
            if self._is_cellwise:
                cells = cells[[column, *range(self.n_columns, len(cells))]]
                is_scored = is_known & self._family.are_valid(cells)
            chosen = None if is_scored.all() else np.flatnonzero(is_scored)
            if chosen is not None and invalid is not None:
                invalid[:, is_known & ~is_scored & ~np.isnan(cells).any(axis=0)] = -np.inf
            for run in slices(len(block) if chosen is None else len(chosen), size):
                rows = run if chosen is None else chosen[run]
                yield column, rows, cells[:, rows], designs.take(rows)

    def _predictors(self, column: int, designs: Designs) -> list[Array]:
        """For each parameter: (E, K, n), or with 1 for an axis along which they do not vary."""
        found = []
        for parameter in self._parameters:
            weights, path = parameter.weights[:, 0 if parameter.is_shared else column], parameter.item.path
            own = weights.swapaxes(0, 1)
            found.append(designs.predictors(path, own) if parameter.linear else own)
        return found

    def _by_path(self, predictors: list[Array]) -> dict[str, Array]:
        """As `cell_log_density` takes them: with no axis for the entries, if there can be only one."""
        return {
            parameter.item.path: own[0] if {*parameter.item.axes} <= {"state", "column", "column?"} else own
            for parameter, own in zip(self._parameters, predictors, strict=True)
        }

    def _evaluate(self, cells: Array, predictors: list[Array]) -> Array:
        """(S, K, n): the log-densities at S points, from each parameter's (E, S, K, n) predictors."""
        with np.errstate(all="ignore"):
            if self._is_cellwise:
                return self._family.cell_log_density(cells, self._by_path(predictors))
            each = ([[own[:, point] for own in predictors]] for point in range(predictors[0].shape[1]))
            return np.array([self._paired(_log_density, cells.T, columns)[0].T for columns in each])

    def log_tails(self, values: Array, block: Array, designs: Designs, column: int) -> Array:
        def tails(family: Emission, own: Array, rows: slice) -> Array:
            return family.log_tails(values[rows], own, column)

        return self._by_row(tails, block, designs)

    def expectation(self, block: Array, designs: Designs) -> Array:
        def means(family: Emission, own: Array, rows: slice) -> Array:
            return np.moveaxis(family.expectation(own), 2, 0)

        return np.moveaxis(self._by_row(means, block, designs), 0, 2)

    def sample(self, states: Array, block: Array, designs: Designs, rng: np.random.Generator) -> Array:
        """Each row is a state of its own."""
        rows = np.arange(len(states))
        return self._with_states(self._known_predictors(designs), rows, states).sample(rows, block, rng)

    def _by_row(
        self, job: Callable[[Emission, Array, slice], Array], block: Array, designs: Designs
    ) -> Array:
        """(..., n, K): `job(family, rows of the block, their slice)`, with each row's own parameters.

        It is NaN for a row that lacks a covariate.
        """
        found = self._paired(job, block, self._known_predictors(designs))
        return np.where(designs.are_known(len(block))[:, None], found, np.nan)

    def _known_predictors(self, designs: Designs) -> list[list[Array]]:
        """For each column, `_predictors`, with a term that is missing taken to be at its centre."""
        known = designs.without_gaps()
        return [self._predictors(column, known) for column in range(self.n_columns)]

    def _paired(
        self, job: Callable[[Emission, Array, slice], Array], block: Array, columns: list[list[Array]]
    ) -> Array:
        """A job gives (..., m, m K) for m rows, of which each row's own K are kept."""
        size, found = self.n_states, []
        for rows in slices(len(block), max(int((_PAIRS_AT_ONCE / size) ** 0.5), 1)):
            count = rows.stop - rows.start
            row_of, state_of = np.divmod(np.arange(count * size), size)
            family = self._with_states(columns, rows.start + row_of, state_of)
            every = job(family, np.asfortranarray(block[rows]), rows)
            found.append(every[..., row_of, np.arange(count * size)].reshape(*every.shape[:-1], size))
        return np.concatenate(found, axis=-2)

    def _with_states(self, columns: list[list[Array]], rows: Array, states: Array) -> Emission:
        values = {}
        for parameter, *each in zip(self._parameters, *columns, strict=True):
            if parameter.is_shared:
                values[parameter.item.path] = parameter.value(each[0])
            else:
                own = [column[:, states, rows if parameter.linear else 0].T for column in each]
                values[parameter.item.path] = parameter.value(np.stack(own, axis=1))
        return self._family.with_values(values)

    # Learning.

    def statistics(self, block: Array, designs: Designs, weights: Array) -> Sums:
        shape = self.n_states, self.n_columns, self._size
        square = (*shape, self._size)
        sums = Sums(np.zeros(shape), np.zeros(square), np.zeros(square), np.zeros(shape[:2]))
        n_points = len(_stencil(len(self._coordinates)))
        for column, rows, cells, own in self._pieces(block, designs, n_points):
            self._add_sums(
                column, cells, own, weights.T[:, rows], Sums(*(total[:, column] for total in sums))
            )
        return sums

    @cached_property
    def _coordinates(self) -> list[tuple[int, slice]]:
        """For each predictor of a state and column: its parameter's number, and where its weights lie."""
        found = []
        for number, parameter in enumerate(self._parameters):
            width, span = parameter.weights.shape[-1], parameter.span
            found += [(number, slice(begin, begin + width)) for begin in range(span.start, span.stop, width)]
        return found

    def _units(self, predictors: list[Array]) -> list[Array | float]:
        """For each parameter, a change in its predictor that is neither tiny nor huge."""
        given = self._family.cell_units(self._by_path(predictors)) if self._is_cellwise else {}
        return [
            given.get(parameter.item.path, float(np.ptp(parameter.item.value)) or 1.0)
            if parameter.link is IDENTITY
            else 1.0
            for parameter in self._parameters
        ]

    def _add_sums(self, column: int, cells: Array, designs: Designs, weights: Array, sums: Sums) -> None:
        gradient, curvature, moments, total = sums
        total += weights.sum(axis=1)
        coordinates, predictors = self._coordinates, self._predictors(column, designs)
        units, ones = self._units(predictors), np.ones((1, cells.shape[1]))
        slopes, bends = self._derivatives(cells, predictors, units, weights)
        matrices = [designs.matrices.get(parameter.item.path, ones) for parameter in self._parameters]

        def products(by_row: Array, left: int, right: int) -> Array:
            return np.asarray(
                ((by_row / (units[left] * units[right]))[:, None] * matrices[left]) @ matrices[right].T
            )

        for (q, r), by_row in bends.items():
            (left, rows), (right, columns) = coordinates[q], coordinates[r]
            bend = products(by_row, left, right)
            curvature[:, rows, columns] += bend
            if q == r:
                gradient[:, rows] += (slopes[q] / units[left]) @ matrices[left].T
                moments[:, rows, rows] += products(weights, left, left)
            else:
                curvature[:, columns, rows] += bend.mT

    def _derivatives(
        self, cells: Array, predictors: list[Array], units: list[Array | float], weights: Array
    ) -> tuple[Array, dict[tuple[int, int], Array]]:
        """Of the weighted log-densities, by the Q predictors in their units.

        Returns:
            The first derivatives (Q, K, n); and for each pair q <= r, minus the second (K, n).
        """
        if self._is_cellwise and (known := self._family.cell_moments(cells, predictors[0][0])):
            return ((cells[0] - known[0]) * weights)[None], {(0, 0): known[1] * weights}
        count = len(self._coordinates)
        owners, stencil = np.array([number for number, _ in self._coordinates]), _stencil(count)
        moved = [
            own[:, None] + stencil.T[owners == number, :, None, None] * (_STEP * units[number])
            for number, own in enumerate(predictors)
        ]
        logs = self._evaluate(cells, moved)
        with np.errstate(invalid="ignore"):  # a row that a state rules out has no weight there
            rises = (logs[1:] - logs[0]) * weights
        if not np.isfinite(rises.sum()):
            rises[:, ~np.isfinite(rises).all(axis=0)] = 0.0
        up, down = rises[:count], rises[count : 2 * count]
        bends = {(q, q): (up[q] + down[q]) / -(_STEP**2) for q in range(count)}
        for (q, r), both in zip(combinations(range(count), 2), rises[2 * count :], strict=True):
            bends[q, r] = (up[q] + up[r] - both) / _STEP**2
        return (up - down) / (2 * _STEP), bends

    def gradient(self, sums: Sums) -> dict[str, Array]:
        found = {}
        for parameter in self._parameters:
            own, value = sums.gradient[..., parameter.span], parameter.item.value
            own = own.sum(axis=(0, 1)) if parameter.is_shared else own
            found[parameter.item.path] = (
                own.reshape(parameter.linear.weights.shape)
                if parameter.linear
                else parameter.link.by_value(own.reshape(parameter.link.forward(value).shape), value)
            )
        return found

    def stepped(self, sums: Sums, settings: FitSettings) -> dict[str, Array | Linear]:
        """One Newton step."""
        gradient, moments = sums.gradient, sums.moments
        limits, is_free = self._family.cell_limits(settings), np.ones(gradient.shape, bool)
        for parameter in self._parameters:
            is_free[..., parameter.span] = self._is_free(parameter, sums, settings, limits)
        steps = self._newton_steps(
            sums._replace(moments=moments * is_free[..., None] * is_free[..., None, :])
        )
        found: dict[str, Array | Linear] = {}
        for parameter in self._parameters:
            path, (count, size, *_) = parameter.item.path, parameter.weights.shape
            step = steps[:count, :size, parameter.span].reshape(parameter.weights.shape)
            weights, means = parameter.weights + step, self._mean_design(parameter, moments)
            if path in limits and step.any():  # they bind at a state's mean covariates
                typical, (low, high) = (weights * means).sum(axis=-1), self._limits_of(parameter, limits)
                weights[..., 0] += np.where(step[..., 0] != 0, np.clip(typical, low, high) - typical, 0.0)
            if parameter.linear:
                own = weights.reshape(parameter.linear.weights.shape)
                found[path] = parameter.linear.with_weights(own, means[:, 0, 0, 1:])
            elif step.any():
                is_moved = parameter.value(weights) != parameter.value(parameter.weights)
                found[path] = np.where(is_moved, parameter.value(weights), parameter.item.value)
        return found

    @staticmethod
    def _mean_design(parameter: _Parameter, moments: Array) -> Array:
        """(K, D, 1, 1 + P): each state's weighted mean of the parameter's design."""
        if not parameter.linear:
            return np.ones(1)
        begin = parameter.span.start
        totals = moments[..., None, begin, begin : begin + parameter.weights.shape[-1]]
        return divide(totals, totals[..., :1], np.arange(totals.shape[-1]) == 0)

    @staticmethod
    def _limits_of(parameter: _Parameter, limits: Limits) -> list[Array]:
        return [parameter.link.forward(np.reshape(end, (-1, 1))) for end in limits[parameter.item.path]]

    def _is_free(self, parameter: _Parameter, sums: Sums, settings: FitSettings, limits: Limits) -> Array:
        """Which of a parameter's weights may move: none that is fixed, or is pressing against a limit."""
        path, (count, size, n_entries, width) = parameter.item.path, parameter.weights.shape
        names = [f"{path}.intercept", *[f"{path}.coefficients"] * (width - 1)] if parameter.linear else [path]
        is_free = np.tile([name not in settings.fixed for name in names], (count, size, n_entries, 1))
        if path in limits and not parameter.linear:
            slope, here = sums.gradient[..., parameter.span], parameter.weights[..., 0]
            slope = slope.sum(axis=(0, 1)) if parameter.is_shared else slope
            low, high = self._limits_of(parameter, limits)
            is_free[..., 0] &= np.where(slope > 0, here < high - _STEP, here > low + _STEP)
        return is_free.reshape(count, size, -1)

    def _newton_steps(self, sums: Sums) -> Array:
        """(K, D, p). Each state and column is a problem of its own, unless a shared parameter joins them."""
        size, shape = self._size, sums.gradient.shape
        gradient, curvature, moments, rows = (own.reshape(-1, *own.shape[2:]) for own in sums)
        is_shared = np.zeros(size, bool)
        for parameter in self._parameters:
            is_shared[parameter.span] = parameter.is_shared
        if not is_shared.any():
            share = divide(1.0, rows, above=NO_DATA)[:, None, None]
            steps = newton_steps(gradient * share[:, 0], curvature * share, moments * share, ridge=_NOISE)
            return steps.reshape(shape)
        places = np.arange(size) + size * np.arange(len(gradient))[:, None] * ~is_shared
        places = np.unique(places, return_inverse=True)[1].reshape(places.shape)
        has_data, count = (rows > NO_DATA)[:, None, None], places.max() + 1
        cells = (places[:, :, None] * count + places[:, None]).ravel()
        total = np.bincount(places.ravel(), gradient.ravel())[None] / max(rows.sum(), NO_DATA)
        curvature, moments = (
            np.bincount(cells, (own * has_data).ravel()).reshape(1, count, count) / max(rows.sum(), NO_DATA)
            for own in (curvature, moments)
        )
        return np.asarray(newton_steps(total, curvature, moments, ridge=_NOISE)[0, places].reshape(shape))


def count_columns(family: Emission) -> int:
    """D: how many of the family's columns are taken one at a time."""
    if not family.has_cell_density:
        return 1
    schema = family.column_schema
    return len(schema.modelled) or max((family.n_columns or 0) - len(schema.covariates), 1)


@cache
def _stencil(count: int) -> Array:
    """(S, count): no step, a step up in each coordinate, a step down, and a step up in each pair."""
    steps = np.eye(count)
    pairs = [steps[q] + steps[r] for q, r in combinations(range(count), 2)]
    return np.vstack([np.zeros(count), steps, -steps, *pairs])


def _log_density(family: Emission, block: Array, rows: slice) -> Array:
    return family.log_density(block)[None]

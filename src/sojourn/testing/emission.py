"""`check_emission`: a test of any emission family, the library's or your own."""

import pathlib
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sojourn.common.arrays import Array
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import Emission, as_numbers, log_sum, require_emission
from sojourn.engine.choice import choose_engine
from sojourn.errors import ModelError, SojournError
from sojourn.files.model_file import load, save
from sojourn.inference.problem import Rows
from sojourn.learn.fit import fit
from sojourn.learn.gradient import Objective
from sojourn.learn.run import RunOptions, halve_step, part_way
from sojourn.learn.training_set import TrainingSet
from sojourn.model import HMM
from sojourn.parameters.estimation import NO_SETTINGS, FitSettings

__all__ = ["check_emission"]

_PROPOSALS, _BINS = 60_000, 60
_MISSING_SHARE = 0.1
_MOST_STEPS, _TRIES = 500, 8
_SETTLED, _NEAR_MAXIMUM = 1e-4, 0.05  # gains in log-likelihood
_STEP, _SLOPE_TOLERANCE = 1e-4, 1e-3  # for differences, in the scales of `Objective`


def check_emission(emission: Emission, n_rows: int = 3000, seed: int = 0) -> None:
    """Raise an AssertionError that names the first thing wrong with a family, given an instance with values.

    It draws `n_rows` from the instance, and checks that the density sums to one, missing cells are integrated
    out, statistics add, no EM step falls, updates reach the maximum and recover the parameters, states can be
    reordered, the model survives saving, a fit needs no starting values, any cdf and mean suit the draws,
    and any gradient is that of the density.

    Args:
        emission: An instance of the family, with a value for every parameter.
        n_rows: How many rows to draw.
        seed: The seed of the draws.

    Examples:
        >>> check_emission(sj.Poisson([1, 8]), n_rows=500)
    """
    if unset := require_emission("what is checked", emission).unset():
        raise ModelError(f"check_emission needs an emission with values, but {unset[0]} has none")
    rng = np.random.default_rng(seed)
    sample = _draw(emission, n_rows, rng)
    _check_density(emission, sample, rng)
    _check_missing_rows(emission, sample.block)
    holed = np.where(rng.random(sample.block.shape) < _MISSING_SHARE, np.nan, sample.block)
    for block, data in ((sample.block, "complete data"), (holed, "missing cells")):
        ready = emission.guess(block, sample.weights.shape[1], rng)
        require(np.array_equal(ready.to_vector(), emission.to_vector()), "guess changes values that are set")
        _check_statistics_add(ready, block, rng, data)
        _check_updates(ready, block, sample.weights, data)
        if emission.has_gradient:
            rows = replace(sample.model.prepare(Sequences(sample.data)), values=np.ascontiguousarray(block))
            check_gradient(sample.model, rows, data)
    _check_reordering(emission, sample.block)
    check_saving(sample.model, sample.data)
    _check_fitting(emission, sample)
    _check_cdf(emission, sample, rng)
    if emission.has_expectation:
        _check_mean(emission, sample)


class _Sample(NamedTuple):
    model: HMM
    data: Any
    block: Array
    weights: Array  # (n, K): 1 for the true state


class _Scored(NamedTuple):
    emission: Emission
    objective: float


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)


def _draw(emission: Emission, n_rows: int, rng: np.random.Generator) -> _Sample:
    size = emission.n_states or 1
    model = HMM(0.8 * np.eye(size) + 0.2 / size, emission)
    covariates = {name: rng.standard_normal(n_rows) for name in emission.column_schema.covariates}
    data, states = model.sample(n_rows, seed=rng, covariates=covariates or None)
    block = np.asfortranarray(model.prepare(Sequences(data)).values, dtype=float)
    return _Sample(model, data, block, np.eye(size)[states])


def _check_density(emission: Emission, sample: _Sample, rng: np.random.Generator) -> None:
    """Integrate by importance sampling, with covariates and lags held at those of a typical row."""
    density, shape = emission.log_density(sample.block), sample.weights.shape
    require(density.shape == shape, f"log_density has shape {density.shape}, not {shape}")
    require(
        np.isfinite(density[sample.weights > 0]).all(), "log_density is not finite at the family's own draws"
    )
    schema = emission.column_schema.numbered(emission.n_columns or 1)
    for state, weight in enumerate(sample.weights.T):
        rows = sample.block[(weight > 0) & ~np.isnan(sample.block).any(axis=1)]
        typical = rows[np.abs(rows - np.median(rows, axis=0)).sum(axis=1).argmin()]
        block, log_proposal = np.tile(typical, (_PROPOSALS, 1)), np.zeros(_PROPOSALS)
        for name in schema.modelled:
            cells, logs = _propose(rows[:, schema.position(name)], rng)
            block[:, [held == (name, 0) for held in schema.in_block]] = cells[:, None]
            log_proposal += logs
        ratios = np.exp(emission.log_density(np.asfortranarray(block))[:, state] - log_proposal)
        if np.ptp(totals := rows.sum(axis=1)) == 0:  # a multinomial is a density given the total
            ratios *= block.sum(axis=1) == totals[0]
        total, error = ratios.mean(), ratios.std() / np.sqrt(_PROPOSALS)
        beyond_the_draws = 10 * len(schema.modelled) / len(rows)
        allowed = 5 * error + 0.005 + beyond_the_draws
        require(abs(total - 1) < allowed, f"the density of state {state} sums to {total:.3g}, not 1")


def _propose(cells: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draws from a histogram of the cells, in which repeated values are atoms; and their log-density."""
    values, counts = np.unique(cells, return_counts=True)
    if (values == np.round(values)).all():
        edges = np.append(
            np.unique(np.quantile(cells, np.linspace(0, 1, _BINS), method="nearest")), values[-1] + 1
        )
        bins = rng.integers(len(edges) - 1, size=_PROPOSALS)
        widths = np.diff(edges)[bins]
        return edges[bins] + np.floor(rng.random(_PROPOSALS) * widths), -np.log(widths * (len(edges) - 1))
    atoms, edges = values[counts > 1], np.quantile(values[counts == 1], np.linspace(0, 1, _BINS + 1))
    lefts, widths = np.append(edges[:-1], atoms), np.append(np.diff(edges), atoms * 0)
    shares = np.append(np.full(_BINS, (counts == 1).sum() / _BINS), counts[counts > 1]) / len(cells)
    bins = rng.choice(len(lefts), _PROPOSALS, p=shares)
    logs = np.log(shares / np.where(widths > 0, widths, 1.0))
    return lefts[bins] + rng.random(_PROPOSALS) * widths[bins], logs[bins]


def _check_missing_rows(emission: Emission, block: Array) -> None:
    holed = block.copy(order="F")
    holed[::2] = np.nan
    density = emission.log_density(holed)
    require(np.allclose(density[::2], 0, atol=1e-12), "a row of missing cells must have log-density 0")
    require(np.allclose(density[1::2], emission.log_density(block)[1::2]), "missing rows change the others")


def _flat(statistics: Any) -> Array:
    if isinstance(statistics, tuple):
        return np.concatenate([_flat(item) for item in statistics])
    return np.ravel(statistics)


def _check_statistics_add(emission: Emission, block: Array, rng: np.random.Generator, data: str) -> None:
    weights, cut = rng.dirichlet(np.ones(emission.n_states or 1), len(block)), len(block) // 3
    whole, first, rest = (
        _flat(emission.statistics(block[rows], weights[rows]))
        for rows in (slice(None), slice(cut), slice(cut, None))
    )
    require(np.isfinite(whole).all(), f"statistics are not finite with {data}")
    adds = (
        whole.shape == first.shape == rest.shape
        and (
            np.abs(first + rest - whole)
            <= 1e-6 * (np.abs(first) + np.abs(rest)) + 1e-12 * np.abs(whole).max()
        ).all()
    )
    require(adds, f"statistics do not add across blocks with {data}")


def _check_updates(truth: Emission, block: Array, weights: Array, data: str) -> None:
    """Fit with the states known, starting from a fit in which they were blurred."""
    settings = FitSettings(constants=truth.fit_constants(block))

    def score(emission: Emission) -> float:
        with np.errstate(all="ignore"):
            return float(emission.log_density(block)[weights > 0].sum()) + emission.log_prior(settings)

    def step_from(emission: Emission, before: float) -> _Scored:
        """As in EM, a Newton step that overshoots is shortened."""
        target = emission.m_step(emission.statistics(block, weights), settings)

        def attempt(share: float) -> _Scored:
            moved = part_way(emission, target, share, settings)
            return _Scored(moved, score(moved))

        return halve_step(attempt, before - 1e-8, _TRIES) or attempt(1)

    fitted = truth.m_step(truth.statistics(block, 0.9 * weights + 0.1 / weights.shape[1]), settings)
    for _ in range(_MOST_STEPS):
        before = score(fitted)
        fitted, after = step_from(fitted, before)
        require(after >= before - 1e-8, f"an EM step falls with {data}, from {before:.10g} to {after:.10g}")
        if after - before < _SETTLED:
            break
    vector = fitted.to_vector()
    paths = [item.path for item in fitted.free() for _ in range(item.constraint.count(item.value))]
    for path, direction in zip(paths, np.eye(len(vector)), strict=True):
        steps = (sign * size for sign in (-1, 1) for size in (0.1, 0.01, 0.001))
        gain = max(score(fitted.from_vector(vector + step * direction)) for step in steps) - after
        require(
            gain < _NEAR_MAXIMUM, f"updates stop short of the maximum with {data}: {path} can gain {gain:.3g}"
        )
    # Twice this gain is chi-squared if the draws follow the density, whatever the parameters' units.
    gain, count = after - score(truth), truth.n_parameters
    require(
        -1 < 2 * gain < count + 6 * np.sqrt(2 * count) + 10,
        f"the parameters are not recovered with {data}: the fit to the draws is {fitted!r}",
    )


def _drawn_columns(emission: Emission, sample: _Sample) -> Iterator[tuple[int, int, Array, Array]]:
    """For each state and modelled column: their numbers, the state's complete rows, and its cells."""
    schema = emission.column_schema.numbered(emission.n_columns or 1)
    for state, weight in enumerate(sample.weights.T):
        block = np.asfortranarray(sample.block[(weight > 0) & ~np.isnan(sample.block).any(axis=1)])
        for column, name in enumerate(schema.modelled):
            yield state, column, block, block[:, schema.position(name)]


def _check_cdf(emission: Emission, sample: _Sample, rng: np.random.Generator) -> None:
    """The cdf of the draws must be uniform, by Kolmogorov and Smirnov's test."""
    for state, column, block, values in _drawn_columns(emission, sample):
        if not emission.has_cdf(column):
            continue
        tails, shape = emission.log_tails(values, block, column), (len(block), sample.weights.shape[1])
        require(tails.shape[1:] == shape, f"the cdf has shape {tails.shape[1:]}, not {shape}")
        below, at, _ = np.exp(tails[..., state] - log_sum(tails[..., state], axis=0))
        gap = np.abs(np.sort(below + at * rng.random(len(at))) - np.linspace(0, 1, len(at))).max()
        require(gap < 3 / np.sqrt(len(at)), f"the cdf of state {state} is {gap:.2g} from that of its draws")


def _check_mean(emission: Emission, sample: _Sample) -> None:
    for state, column, block, values in _drawn_columns(emission, sample):
        mean = emission.expectation(block)[:, state, column]
        if isinstance(support := emission.column_schema.support(column), tuple):
            values = as_numbers(support)[values.astype(int)]
        misses = (np.exp(1j * values) if support == "circle" else values) - mean
        gap, error = abs(misses.mean()), misses.std() / np.sqrt(len(misses))
        # Draws that never vary say little of a rare value; and a mean that does not exist is NaN.
        is_off = gap > 6 * (error or 1 / len(misses))
        require(not is_off, f"the mean of state {state} is {gap:.3g} from that of its draws")


def _check_reordering(emission: Emission, block: Array) -> None:
    order = np.roll(np.arange(emission.n_states or 1), 1)
    moved = emission.reorder(order).log_density(block)
    require(np.allclose(moved, emission.log_density(block)[:, order]), "reordering states changes densities")


def check_gradient(model: HMM, rows: Rows, data: str) -> None:
    """The components' own gradients must match differences. `data` describes the rows in an error."""
    given = model, TrainingSet.of_rows(rows, model), RunOptions(NO_SETTINGS, choose_engine())
    plain = Objective(*given, by_differences=True)
    expected = plain.at_origin(_STEP)[1]
    try:
        found = Objective(*given).at_origin(_STEP)[1]
    except ModelError as error:
        raise AssertionError(str(error)) from error
    paths = [item.path for item in model.free() for _ in range(item.n_free)]
    for path, own, other, scale in zip(paths, found, expected, plain.scales, strict=True):
        require(
            abs(own - other) <= _SLOPE_TOLERANCE * (1 / scale + abs(other)),
            f"the gradient by {path} is wrong with {data}: unconstrained, {own:.6g} and not {other:.6g}",
        )


def check_saving(model: HMM, data: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder) / "model.json"
        try:
            save(model, path)
            loaded = load(path)
        except (SojournError, TypeError) as error:
            raise AssertionError(f"the model does not survive saving: {error}") from error
    same = all(np.array_equal(a.value, b.value) for a, b in zip(loaded.walk(), model.walk(), strict=True))
    same &= loaded.log_likelihood(data) == model.log_likelihood(data)
    require(same, "the model does not survive saving: pass every setting on to super().__init__")


def _check_fitting(emission: Emission, sample: _Sample) -> None:
    blank = emission.with_values(dict.fromkeys(item.path for item in emission.walk()))  # type: ignore[arg-type]
    result = fit(sample.data, blank, sample.weights.shape[1], restarts=6, max_iter=30, progress=False)
    shortfall = sample.model.log_likelihood(sample.data) - result.log_likelihood
    require(
        shortfall < 0.05 * len(sample.block),
        f"a fit without starting values ends {shortfall:.4g} below the true model's log-likelihood",
    )
    result.summary()

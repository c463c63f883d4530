"""The gradient of the log-likelihood, from one forward-backward pass.

It equals the gradient of EM's expected log-likelihood, with the states' probabilities held still. A component
with a `gradient` method gives its share exactly, from its ordinary statistics. For any other, central
differences within the same pass need only log-densities, and so serve any family and any tying of parameters.
"""

from typing import Any

import numpy as np

from sojourn.common.arrays import Array
from sojourn.engine.base import Expectations
from sojourn.learn.run import Iterate, RunOptions
from sojourn.learn.terms import Term, count_differenced, data_terms, prior_terms
from sojourn.learn.training_set import TrainingSet
from sojourn.model import HMM

_STEP = 0.003  # in scales
_CALIBRATIONS, _BOLDEST_RESCALING, _LARGEST_SCALE = 30, 1e12, 1e100
_FIRST_STEP = 1e-10  # as a share of a value that has units
_SETTLED, _SETTLED_LOG = 3.0, 30.0  # a rescaling by less is the last: of a value with units, and of any other


class Objective:
    """The log-likelihood, with any prior, over the unconstrained vector of `skeleton`'s free parameters.

    `scales` holds, for each coordinate, about the step that would cost half a nat if the states were known.
    `is_exact` says that no difference is taken over the data. `by_differences` ignores every `gradient`.
    """

    def __init__(
        self, skeleton: HMM, data: TrainingSet, options: RunOptions, by_differences: bool = False
    ) -> None:
        settings = options.settings
        self.skeleton, self.data, self.options = skeleton, data, options
        self.origin = skeleton.to_vector(settings)
        items = skeleton.free(settings)
        counts = [item.n_free for item in items]
        self.has_units = np.repeat([item.constraint.has_units for item in items], counts).astype(bool)
        self.is_exact = not (by_differences or count_differenced(skeleton, settings))
        self._terms = data_terms(skeleton, settings)
        self._n_data_terms = len(self._terms)
        self._terms += prior_terms(skeleton, settings)
        self._methods = [
            _Exact if term.has_gradient and len(term.names) and not by_differences else _Differences
            for term in self._terms
        ]
        sizes = np.repeat([np.abs(item.value).max() or 1.0 for item in items], counts)
        self.scales, self._calibrated = self._calibrate(np.where(self.origin, np.abs(self.origin), sizes))

    def model_at(self, vector: Array) -> HMM:
        return self.skeleton.from_vector(vector, self.options.settings)

    def at(self, vector: Array, step: float = _STEP) -> tuple[Iterate, Array]:
        """The score and its gradient. In any differences, a longer `step` has less noise and more bias."""
        return self._measure(vector, step * self.scales, with_costs=False)[:2]

    def at_origin(self, step: float = _STEP) -> tuple[Iterate, Array]:
        """`at(origin)`. Without differences, calibration has found it already."""
        pairs = zip(self._terms, self._methods, strict=True)
        is_known = all(method is _Exact for term, method in pairs if len(term.names))
        return self._calibrated if is_known else self.at(self.origin, step)

    def _calibrate(self, sizes: Array) -> tuple[Array, tuple[Iterate, Array]]:
        """The scales, and the origin's score and gradient. `sizes` are the coordinates' magnitudes.

        A value in unknown units begins with a step that is surely too short. One that is too long can leave
        the data behind, as a mixture's component does, and its gradient then looks flat.
        """
        typical = min(1.0, (self.skeleton.n_states / len(self.data)) ** 0.5)
        scales: Array = np.where(self.has_units, _FIRST_STEP * sizes, typical)
        # Logarithms and logits are flat near a boundary, where a step of more than 1 would mean nothing.
        largest = np.where(self.has_units, _LARGEST_SCALE, 1.0)
        tolerance = np.log(np.where(self.has_units, _SETTLED, _SETTLED_LOG))
        short, long = 0 * scales, np.inf * scales  # the latest steps that cost too little, and too much
        unsettled = np.ones(len(scales), bool)
        for _ in range(_CALIBRATIONS):
            iterate, gradient, costs = self._measure(self.origin, scales * unsettled, with_costs=True)
            with np.errstate(all="ignore"):
                factor = np.nan_to_num(costs**-0.5, nan=0.0)
                short, long = np.where(factor > 1, scales, short), np.where(factor < 1, scales, long)
                wanted = scales * factor.clip(1 / _BOLDEST_RESCALING, _BOLDEST_RESCALING)
                # A cost that is far from quadratic would send the scale back and forth for ever.
                overshoots = ((wanted <= short) | (wanted >= long)) & (short > 0) & (long < np.inf)
                wanted = np.where(overshoots, np.sqrt(short) * np.sqrt(long), wanted)
            before, scales = scales, np.where(unsettled, wanted.clip(np.finfo(float).tiny, largest), scales)
            unsettled &= (np.abs(np.log(scales / before)) > tolerance) & (self.has_units | (scales < 1))
            if not unsettled.any():
                break
        return scales, (iterate, gradient)

    def _measure(self, vector: Array, steps: Array, with_costs: bool) -> tuple[Iterate, Array, Array]:
        """One E-step: the score, its gradient, and each coordinate's curvature times its step squared."""
        here = self.model_at(vector)
        steps = np.where(steps > 0, np.maximum(steps, np.spacing(np.abs(vector))), 0.0)
        with np.errstate(all="ignore"):
            shares = [
                method(term, term.within(here), vector[term.coordinates], steps[term.coordinates], with_costs)
                for term, method in zip(self._terms, self._methods, strict=True)
            ]
        of_data, of_priors = shares[: self._n_data_terms], shares[self._n_data_terms :]
        log_likelihood, expected = self.data.expectations(
            here, self.options.engine, *(own.collect for own in of_data)
        )
        collected: tuple[Any, ...] = (
            *(expected.emission, expected.transitions, expected.start)[: len(of_data)],
            *(own.collect(None, np.zeros(0)) for own in of_priors),
        )
        gradient, costs = totals = np.zeros((2, len(vector)))
        with np.errstate(all="ignore"):
            for term, share, sums in zip(self._terms, shares, collected, strict=True):
                totals[:, term.coordinates] += share.finish(sums, expected)
        score = log_likelihood + here.log_prior(self.options.settings)
        return Iterate(here, log_likelihood, score, expected), gradient, costs


class _Exact:
    """A term's share of one measurement, by its own gradient.

    For the costs, all coordinates of one name step at once, one way and then the other, so the work does not
    grow with their number. Signs and lengths are scattered, so that related coordinates seldom cancel.
    """

    def __init__(self, term: Term, here: Any, vector: Array, steps: Array, with_costs: bool) -> None:
        self.term, self.steps, self.parts = term, steps, [here]
        self.moves: list[Array] = []  # in steps
        if with_costs:
            rng = np.random.default_rng(0)
            ways = rng.choice([-1, 1], len(steps)) * rng.uniform(0.5, 1.5, (2, len(steps))) * [[1], [-1]]
            for name in np.unique(term.names[steps > 0]):
                self.moves.extend(ways * (term.names == name))
            self.parts += [term.at(vector + move * steps) for move in self.moves]

    def collect(self, block: Array | None, weights: Array) -> list[Any]:
        with np.errstate(all="ignore"):
            return [self.term.statistics(part, block, weights) for part in self.parts]

    def finish(self, collected: list[Any], expected: Expectations) -> tuple[Array, Array]:
        term = self.term
        gradient, *moved = (
            part.pull_back(term.gradient(part, statistics, expected), term.settings, term.skeleton)
            for part, statistics in zip(self.parts, collected, strict=True)
        )
        costs = np.zeros(len(gradient))
        for move, there in zip(self.moves, moved, strict=True):
            costs += np.where(move, np.abs((there - gradient) * self.steps / move) / 2, 0.0)
        return gradient, costs


class _Differences:
    """A term's share of one measurement, from a step up and a step down in each coordinate that has one."""

    def __init__(self, term: Term, here: Any, vector: Array, steps: Array, with_costs: bool) -> None:
        self.term, self.here, self.stepped = term, here, np.flatnonzero(steps)
        ends, coordinates = (vector + steps, vector - steps), np.arange(len(vector))
        self.spans = ends[0] - ends[1]
        self.near = [term.at(np.where(coordinates == i, end, vector)) for end in ends for i in self.stepped]

    def collect(self, block: Array | None, weights: Array) -> Array:
        if not self.near:
            return np.zeros(0)
        logs = self.term.logs_by_row
        with np.errstate(all="ignore"):
            before = logs(self.here, block)
            return np.array([_weighted_change(weights, logs(part, block), before) for part in self.near])

    def finish(self, collected: Array, expected: Expectations) -> tuple[Array, Array]:
        logs = self.term.counted_logs
        counts, before = logs(self.here, expected)
        rest = [_weighted_change(counts, logs(part, expected)[1], before) for part in self.near]
        up, down = changes = np.zeros((2, len(self.spans)))
        changes[:, self.stepped] = np.reshape(collected + rest, (2, -1))
        return (up - down) / self.spans, np.abs(up + down)


def _weighted_change(weights: Array, after: Array | float, before: Array | float) -> float:
    return float(np.sum(weights * (after - before), where=weights > 0))

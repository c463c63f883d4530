"""The gradient of the log-likelihood, from one forward-backward pass.

It equals the gradient of EM's expected log-likelihood, with the states' probabilities held still. That needs
only log-densities, so central differences of it serve any family and any tying of parameters.
"""

import numpy as np

from sojourn.common.arrays import Array
from sojourn.engine.base import Engine
from sojourn.inference.problem import Rows
from sojourn.learn.em import Iterate
from sojourn.model import HMM
from sojourn.parameters.component import Declared

_STEP = 0.003  # in scales
_CALIBRATIONS, _BOLDEST_RESCALING = 30, 1e3


class Objective:
    """The log-likelihood, with any prior, over the unconstrained vector of `layout`'s free parameters.

    `scales` holds, for each coordinate, about the step that would cost half a nat if the states were known.
    """

    def __init__(self, layout: HMM, rows: Rows, engine: Engine) -> None:
        self.layout, self.rows, self.engine = layout, rows, engine
        self.origin = layout.to_vector()
        items = layout.free()
        counts = [item.constraint.count(item.value) for item in items]
        self._emits = np.repeat([item.path.startswith("emission.") for item in items], counts)
        self.has_units = np.repeat(list(map(has_units, items)), counts).astype(bool)
        self.scales = self._calibrate()

    def _calibrate(self) -> Array:
        scales: Array = np.ones(len(self.origin))
        short, long = 0 * scales, np.inf * scales  # the latest steps that cost too little, and too much
        for _ in range(_CALIBRATIONS):
            _, (up, down) = self._changes(self.origin, scales)
            with np.errstate(all="ignore"):
                factor = np.nan_to_num(np.abs(up + down) ** -0.5, nan=0.0)
                short, long = np.where(factor > 1, scales, short), np.where(factor < 1, scales, long)
                wanted = scales * factor.clip(1 / _BOLDEST_RESCALING, _BOLDEST_RESCALING)
                # A cost that is far from quadratic would send the scale back and forth for ever.
                overshoots = ((wanted <= short) | (wanted >= long)) & (short > 0) & (long < np.inf)
                wanted = np.where(overshoots, np.sqrt(short * long), wanted)
            # Logarithms and logits are flat near a boundary, where a longer step would mean nothing.
            before, scales = scales, np.minimum(wanted, np.where(self.has_units, 1e100, 1.0))
            if (np.abs(np.log(scales / before)) < 1).all():
                break
        return scales

    def at(self, vector: Array, step: float = _STEP) -> tuple[Iterate, Array]:
        """The score and its gradient. A longer `step` has less rounding noise, and more bias."""
        steps = np.maximum(step * self.scales, np.spacing(np.abs(vector)))
        point, (up, down) = self._changes(vector, steps)
        return point, (up - down) / ((vector + steps) - (vector - steps))

    def _changes(self, vector: Array, steps: Array) -> tuple[Iterate, Array]:
        """The score, and (2, P): what a step up and down each coordinate does to EM's objective."""
        here = self.layout.from_vector(vector)
        with np.errstate(all="ignore"):
            near = [
                self.layout.from_vector(vector + step)
                for step in np.vstack([np.diag(steps), -np.diag(steps)])
            ]
        emits = np.tile(self._emits, 2)

        def of_emission(block: Array, weights: Array) -> Array:
            changes, density = np.zeros(len(near)), here.emission.log_density(block)
            for i in np.flatnonzero(emits):
                with np.errstate(all="ignore"):
                    changes[i] = _gain(weights, near[i].emission.log_density(block), density)
            return changes

        def of_moves(block: Array | None, uses: Array) -> Array:
            changes = np.zeros(len(near))
            if block is not None:
                before = here.chain.log_probabilities_into(block)
                for i in np.flatnonzero(~emits):
                    changes[i] = _gain(uses, near[i].chain.log_probabilities_into(block), before)
            return changes

        log_likelihood, expected = self.engine.expectations(here.problem(self.rows), of_emission, of_moves)
        prior = here.log_prior()
        changes = expected.emission + expected.transitions + [model.log_prior() - prior for model in near]
        for i in np.flatnonzero(~emits):
            before, after = here.chain, near[i].chain
            changes[i] += _gain(expected.start_counts, after.log_start, before.log_start)
            changes[i] += _gain(expected.end_counts, after.log_end, before.log_end)
            if not before.varies:
                changes[i] += _gain(
                    expected.transition_counts, after.log_probabilities, before.log_probabilities
                )
        return Iterate(here, log_likelihood, log_likelihood + prior, expected), changes.reshape(2, -1)


def _gain(weights: Array, after: Array, before: Array) -> float:
    with np.errstate(invalid="ignore"):
        return float(np.sum(weights * (after - before), where=weights > 0))


def has_units(item: Declared) -> bool:
    """Whether the vector holds the values themselves, rather than logarithms, logits or angles."""
    step = np.full(item.constraint.count(item.value), 10.0)
    once, twice = (item.constraint.unpack(times * step, item.value) for times in (1, 2))
    return np.array_equal(2 * once, twice)

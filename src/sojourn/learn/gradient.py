"""The gradient of the log-likelihood, from one forward-backward pass.

It equals the gradient of EM's expected log-likelihood, with the states' probabilities held still. That needs
only log-densities, so central differences of it serve any family and any tying of parameters.
"""

import numpy as np

from sojourn.common.arrays import Array
from sojourn.learn.run import Iterate, RunOptions
from sojourn.learn.training_set import TrainingSet
from sojourn.model import HMM

_STEP = 0.003  # in scales
_CALIBRATIONS, _BOLDEST_RESCALING = 30, 1e3


class Objective:
    """The log-likelihood, with any prior, over the unconstrained vector of `skeleton`'s free parameters.

    `scales` holds, for each coordinate, about the step that would cost half a nat if the states were known.
    """

    def __init__(self, skeleton: HMM, data: TrainingSet, options: RunOptions) -> None:
        self.skeleton, self.data, self.options = skeleton, data, options
        self.origin = skeleton.to_vector(options.settings)
        items = skeleton.free(options.settings)
        counts = [item.n_free for item in items]
        self._in_emission = np.repeat([item.path.startswith("emission.") for item in items], counts)
        self.has_units = np.repeat([item.constraint.has_units for item in items], counts).astype(bool)
        self.scales = self._calibrate()

    def model_at(self, vector: Array) -> HMM:
        return self.skeleton.from_vector(vector, self.options.settings)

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
        iterate, (up, down) = self._changes(vector, steps)
        return iterate, (up - down) / ((vector + steps) - (vector - steps))

    def _changes(self, vector: Array, steps: Array) -> tuple[Iterate, Array]:
        """The score, and (2, P): what a step up and down each coordinate does to EM's objective."""
        here = self.model_at(vector)
        with np.errstate(all="ignore"):
            near = [self.model_at(vector + step) for step in np.vstack([np.diag(steps), -np.diag(steps)])]
        in_emission = np.tile(self._in_emission, 2)

        def of_emission(block: Array, weights: Array) -> Array:
            changes, density = np.zeros(len(near)), here.emission.log_density(block)
            for i in np.flatnonzero(in_emission):
                with np.errstate(all="ignore"):
                    changes[i] = _weighted_change(weights, near[i].emission.log_density(block), density)
            return changes

        def of_moves(block: Array | None, counts: Array) -> Array:
            changes = np.zeros(len(near))
            if block is not None:
                before = here.chain.log_probabilities_into(block)
                for i in np.flatnonzero(~in_emission):
                    changes[i] = _weighted_change(counts, near[i].chain.log_probabilities_into(block), before)
            return changes

        log_likelihood, expected = self.data.expectations(here, self.options.engine, of_emission, of_moves)
        prior = here.log_prior(self.options.settings)
        changes = expected.emission + expected.transitions
        changes += [model.log_prior(self.options.settings) - prior for model in near]
        for i in np.flatnonzero(~in_emission):
            before, after = here.chain, near[i].chain
            changes[i] += _weighted_change(expected.start_counts, after.log_start, before.log_start)
            changes[i] += _weighted_change(expected.end_counts, after.log_end, before.log_end)
            if not before.varies:
                changes[i] += _weighted_change(
                    expected.transition_counts, after.log_probabilities, before.log_probabilities
                )
        return Iterate(here, log_likelihood, log_likelihood + prior, expected), changes.reshape(2, -1)


def _weighted_change(weights: Array, after: Array, before: Array) -> float:
    with np.errstate(invalid="ignore"):
        return float(np.sum(weights * (after - before), where=weights > 0))

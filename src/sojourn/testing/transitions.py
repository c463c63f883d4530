"""`check_transitions`: a test of any kind of transitions, the library's or your own."""

from typing import Any

import numpy as np

from sojourn.common.arrays import Array
from sojourn.data.sequences import Sequences
from sojourn.emissions.gaussian import Gaussian
from sojourn.engine.choice import choose_engine
from sojourn.errors import ModelError
from sojourn.learn.fit import fit
from sojourn.learn.run import Iterate, halve_step, part_way
from sojourn.model import HMM
from sojourn.parameters.estimation import NO_SETTINGS, FitSettings
from sojourn.testing.emission import check_gradient, check_saving, require
from sojourn.transitions.base import TIME, Transitions

_GAP = 10.0  # between the states' means, in standard deviations: the data all but show the states
_LENGTH, _LONGEST = 50, 2000  # of a sequence without end probabilities, and of one with them
_MOST_STEPS, _TRIES = 200, 8
_ROUNDING, _SETTLED, _NEAR_MAXIMUM = 1e-7, 1e-4, 0.05  # changes in log-likelihood


def check_transitions(transitions: Transitions, n_states: int = 3, n_rows: int = 3000, seed: int = 0) -> None:
    """Test a kind of transitions on sequences drawn from it.

    Args:
        transitions: An instance with a value for every parameter.
        n_states: The number of states, if its parameters do not say.
        n_rows: About how many rows to draw.
        seed: For the draws.

    Raises:
        AssertionError: It names the first of these to fail: the chain's moves sum to one; `guess` leaves
            given values alone; no EM step falls; updates reach the maximum and recover the parameters; fixed
            parameters stay; states can be reordered; the model survives saving; a fit needs no starting
            values; any gradient is that of the chain.

    Examples:
        >>> from sojourn.testing import check_transitions
        >>> check_transitions(sj.Dense([[0.9, 0.1], [0.2, 0.8]]), n_rows=500)
    """
    if not isinstance(transitions, Transitions):
        raise ModelError(f"check_transitions needs an object such as Dense(...), not {transitions!r}")
    transitions.require_set()
    rng, size = np.random.default_rng(seed), transitions.n_states or n_states
    model = HMM(transitions, Gaussian(_GAP * np.arange(size), np.ones(size)))
    names = transitions.covariate_names()
    covariates = model.prepare(_draw(model, 1, rng)).finite_covariates if names else None
    _check_chain(model, covariates)
    guessed = transitions.guess(covariates, size, rng, NO_SETTINGS)
    require(np.array_equal(guessed.to_vector(), transitions.to_vector()), "guess changes values that are set")

    data = _draw(model, n_rows, rng)
    em = _EM(model, data)
    vector = transitions.to_vector()
    perturbed = em.evaluate(transitions.from_vector(vector + rng.normal(0, 0.3, len(vector))))
    _check_maximum(em, _climb(em, perturbed))
    _check_fixed(em, perturbed)
    reordered = model.reorder(np.roll(np.arange(size), 1))
    require(
        np.isclose(reordered.log_likelihood(data), model.log_likelihood(data), rtol=1e-9),
        'reordering states changes the likelihood: name each axis over the states "state"',
    )
    check_saving(model, data)
    _check_fitting(model, data)
    if transitions.has_gradient:
        check_gradient(model, model.prepare(data), "a free start")


class _EM:
    """E-steps and M-steps of the transitions alone, with the rest of the true model held."""

    def __init__(self, truth: HMM, data: Sequences) -> None:
        self.truth, self._rows = truth, truth.prepare(data)

    def evaluate(self, transitions: Transitions) -> Iterate:
        model = self.truth.replace(transitions=transitions)
        score, expected = choose_engine().expectations(
            model.problem(self._rows), None, transitions.statistics
        )
        return Iterate(model, score, score, expected)

    def update(self, here: Iterate, settings: FitSettings) -> Transitions:
        assert here.expectations is not None
        return here.model.transitions.update(
            here.expectations.transitions, here.expectations.end_counts, settings
        )

    def step(self, here: Iterate) -> Iterate:
        """As in a fit, a Newton step that overshoots is shortened."""
        target = self.update(here, NO_SETTINGS)

        def attempt(share: float) -> Iterate:
            return self.evaluate(part_way(here.model.transitions, target, share, NO_SETTINGS))

        return halve_step(attempt, here.objective - _ROUNDING, _TRIES) or attempt(1)


def _check_chain(model: HMM, covariates: Array | None) -> None:
    chain = model.chain
    start = np.bincount(chain.emits, chain.start, model.n_states)
    require(np.allclose(start, model.start), f"the chain starts with {start}, not the given {model.start}")
    stopping = 0.0 if model.end is None else chain.end
    for log_weights in chain.log_probabilities_into(covariates):
        sums = np.bincount(chain.sources, np.exp(log_weights), chain.size) + stopping
        worst = np.abs(sums - 1).argmax()
        require(
            abs(sums[worst] - 1) < 1e-8,
            f"the moves from chain state {worst} sum to {sums[worst]:.10g}, not 1",
        )


def _draw(model: HMM, n_rows: int, rng: np.random.Generator) -> Sequences:
    """Many short sequences, so that even a state that is never returned to is often left."""
    names = model.transitions.covariate_names()
    length = _LENGTH if model.end is None else _LONGEST
    drawn: list[Array] = []
    while n_rows > 0:
        covariates = {name: rng.standard_normal(length) for name in names}
        if model.transitions.in_continuous_time:
            covariates[TIME] = rng.exponential(size=length).cumsum()
        rows, states = model.sample(length, seed=rng, covariates=covariates or None)
        if model.end is not None:  # a draw of a given length goes on past its end
            ends = np.flatnonzero(rng.random(len(states)) < model.end[states])
            rows = rows[: ends.min(initial=length) + 1]
        drawn.append(rows)
        n_rows -= len(rows)
    return Sequences(drawn)


def _climb(em: _EM, here: Iterate) -> Iterate:
    for _ in range(_MOST_STEPS):
        before, here = here.objective, em.step(here)
        gain = here.objective - before
        require(gain >= -_ROUNDING, f"an EM step falls, from {before:.10g} to {here.objective:.10g}")
        if gain < _SETTLED:
            break
    return here


def _check_maximum(em: _EM, top: Iterate) -> None:
    fitted = top.model.transitions
    vector = fitted.to_vector()
    paths = [item.path for item in fitted.free() for _ in range(item.n_free)]
    for path, direction in zip(paths, np.eye(len(vector)), strict=True):
        nearby = (fitted.from_vector(vector + step * direction) for step in (-0.1, -0.01, 0.01, 0.1))
        gain = max(em.evaluate(each).objective for each in nearby) - top.objective
        require(gain < _NEAR_MAXIMUM, f"updates stop short of the maximum: {path} can gain {gain:.3g}")
    # Twice this gain is chi-squared, whatever the parameters' units.
    gain, count = top.objective - em.evaluate(em.truth.transitions).objective, len(vector)
    require(
        -1 < 2 * gain < count + 6 * np.sqrt(2 * count) + 10,
        f"the parameters are not recovered: the fit to the draws is {fitted!r}",
    )


def _check_fixed(em: _EM, here: Iterate) -> None:
    for item in here.model.transitions.walk():
        updated = em.update(here, FitSettings(fixed=frozenset([item.path])))
        value = next(other.value for other in updated.walk() if other.path == item.path)
        # Packed, since the rows of a fixed matrix are still scaled to leave room for `end`.
        before, after = (item.constraint.pack(each, item.value) for each in (item.value, value))
        require(np.allclose(before, after), f"update changes {item.path} when it is in settings.fixed")


def _check_fitting(model: HMM, data: Sequences) -> None:
    given = model.transitions
    unset: dict[str, Any] = {name: True if name == "end" else None for name in given.declared()}
    blank = type(given)(**given.arguments() | unset)
    covariates = model.prepare(data).covariates
    left = blank.guess(covariates, model.n_states, np.random.default_rng(0), NO_SETTINGS).unset()
    require(not left, f"a fit needs starting values: guess leaves {', '.join(left)} unset")
    result = fit(data, HMM(blank, model.emission), fixed="emission", restarts=2, max_iter=30, progress=False)
    shortfall = model.log_likelihood(data) - result.log_likelihood
    require(
        shortfall < 0.01 * data.n_rows,
        f"a fit without starting values ends {shortfall:.4g} below the true model's log-likelihood",
    )
    result.summary()

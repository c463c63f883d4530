"""`check_transitions` passes every built-in kind, and names each fault planted in a user's own."""

import numpy as np
import pytest
from chains import KINDS, case, levels

import sojourn as sj
from sojourn.testing import check_transitions


class Stays(sj.Transitions):
    """Each state has its own probability of staying, and a move goes to any other alike."""

    stay = sj.Parameter(sj.Probability(), "state")

    def __init__(self, stay=None):
        super().__init__(stay=stay)

    def rows(self):
        return np.where(np.eye(3), self.stay[:, None], (1 - self.stay[:, None]) / 2)

    def chain(self, start):
        with np.errstate(divide="ignore"):
            return sj.Chain.complete(np.log(start), np.log(self.rows()))

    def update(self, statistics, end_counts, settings):
        moves = statistics.reshape(3, 3)
        return self.replace(stay=settings.estimate(self, "stay", moves.diagonal(), moves.sum(axis=1)))

    def guess(self, covariates, n_states, rng, settings):
        return self if self.stay is not None else self.replace(stay=rng.uniform(0.6, 0.9, n_states))


class Leaks(Stays):
    def rows(self):
        return 0.9 * super().rows()


class IgnoresStart(Stays):
    def chain(self, start):
        return super().chain(np.array([0.5, 0.25, 0.25]))


class Overwrites(Stays):
    def guess(self, covariates, n_states, rng, settings):
        return self.replace(stay=np.full(n_states, 0.5))


class CountsLeaving(Stays):
    def update(self, statistics, end_counts, settings):
        return self.replace(stay=1 - super().update(statistics, end_counts, settings).stay)


class NeverLearns(Stays):
    def update(self, statistics, end_counts, settings):
        return self


class IgnoresFixed(Stays):
    def update(self, statistics, end_counts, settings):
        return super().update(statistics, end_counts, sj.FitSettings())


class MisnamesAxis(Stays):
    stay = sj.Parameter(sj.Probability(), "regime")


class LosesSetting(Stays):
    def __init__(self, stay=None, onward=0.5):
        super().__init__(stay=stay)
        vars(self)["onward"] = onward

    def rows(self):
        shares = self.onward * np.roll(np.eye(3), 1, 1) + (1 - self.onward) * np.roll(np.eye(3), 2, 1)
        return np.diag(self.stay) + (1 - self.stay[:, None]) * shares


class NeverGuesses(Stays):
    def guess(self, covariates, n_states, rng, settings):
        return self


STAY = [0.9, 0.8, 0.7]
FAULTS = {
    "sum to 0.9, not 1": Leaks(STAY),
    "the chain starts with": IgnoresStart(STAY),
    "guess changes values": Overwrites(STAY),
    "an EM step falls": CountsLeaving(STAY),
    "stop short of the maximum: stay": NeverLearns(STAY),
    "update changes stay": IgnoresFixed(STAY),
    "reordering states": MisnamesAxis(STAY),
    "does not survive saving": LosesSetting(STAY, onward=0.8),
    "guess leaves stay unset": NeverGuesses(STAY),
}


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "stationary" not in kind])
def test_every_built_in_kind_passes(kind):
    check_transitions(case(kind).model(levels()).transitions, n_rows=1500)


def test_a_sound_kind_of_ones_own_passes():
    check_transitions(Stays(STAY))


@pytest.mark.parametrize("message", FAULTS)
def test_a_planted_fault_is_named(message):
    with pytest.raises(AssertionError, match=message):
        check_transitions(FAULTS[message])


@pytest.mark.parametrize(("given", "message"), [(Stays(), "no value for stay"), (np.eye(2), "such as Dense")])
def test_only_transitions_with_values_are_checked(given, message):
    with pytest.raises(sj.ModelError, match=message):
        check_transitions(given)


def test_a_kind_without_end_probabilities_refuses_them():
    with pytest.raises(sj.ModelError, match="Stays takes no end probabilities"):
        sj.HMM(Stays(STAY), levels(), end=[0.1, 0.1, 0.1])

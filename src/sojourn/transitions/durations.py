"""Explicit dwell times: a hidden semi-Markov model, run as a chain that counts the age of each stay."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, ArrayLike, divide, log
from sojourn.errors import ModelError
from sojourn.kernels.chain import Chain
from sojourn.kernels.stays import StayChain
from sojourn.parameters.constraints import Positive, Probability, Real, Simplex, refuse
from sojourn.parameters.estimation import NO_DATA, FitSettings
from sojourn.parameters.parameter import Parameter, derived
from sojourn.parameters.registry import built_in
from sojourn.transitions import hazards
from sojourn.transitions.base import MoveTable, Transitions
from sojourn.transitions.ends import EndArgument

_FREE_AGES, _AGES_SHOWN = 20, 20
_MOST_AGES, _MOST_GIVEN_AGES = 4096, 65_536  # for each state, in a fit and for given parameters
_EXACT, _CLOSE = 1e-14, 1e-6  # the tolerances of `hazards.ages_needed`, for given and for fitted parameters
_REACHED = 1e-12  # the share of a state's mass at its oldest age that calls for more ages


class AtLeastOne(Positive):
    """A number of rows, from 1."""

    def check(self, name: str, value: Array) -> Array:
        refuse(name, Real().check(name, value), value < 1, "but a stay lasts at least 1 row")
        return value

    def pack(self, value: Array, like: Array) -> Array:
        return super().pack(value - 1, like)

    def unpack(self, vector: Array, like: Array) -> Array:
        return 1 + super().unpack(vector, like)

    def pull_back(self, gradient: Array, value: Array, like: Array) -> Array:
        return super().pull_back(gradient, value - 1, like)


_DURATION = {"duration": Parameter(AtLeastOne(), "state")}
_FAMILIES = {
    "poisson": _DURATION,
    "negative-binomial": _DURATION | {"regularity": Parameter(Positive(), "state")},
    "free": {
        "dwell": Parameter(Simplex(), "state", "age"),
        "tail": Parameter(Probability(structural=True), "state"),
    },
}


@built_in
class Durations(Transitions):
    """A stay lasts a number of rows drawn from its state's own distribution. The last stay is censored.

    Args:
        family: "negative-binomial", the default, or "poisson": a stay is 1 plus such a count. Or "free".
        matrix: (K, K): the probability that a stay in i is followed by one in j, so its diagonal is zero.
        duration: (K,) mean lengths of a stay, unless "free".
        regularity: (K,) shapes of the negative binomial: 1 is geometric, and infinity is Poisson.
        dwell: (K, ages), for "free": the probabilities of lasting 1, 2, ... rows, the last being "or more".
        tail: (K,), for "free": the chance of leaving in each row from then on; 1 if only `dwell` is given.
        longest: The age up to which stays are counted. Older ones are not cut off: their chance of leaving
            stays constant, at the value that keeps the mean.
        ages: (K,) such limits, as a fit records them. With neither, as many as the parameters and data need.
        end: As for `Dense`.

    Examples:
        >>> regular = sj.HMM(sj.Durations("poisson", duration=[12, 5]), sj.Gaussian([0, 3], [1, 1]))
        >>> regular.expected_durations().round(3)
        array([12.,  5.])
    """

    takes_priors = ("matrix", "dwell", "end")
    matrix = Parameter(Simplex(), "state", "state")
    family: str
    duration: Array
    regularity: Array
    dwell: Array
    tail: Array
    longest: int | None
    ages: Array
    _grows = False

    def __init__(
        self,
        family: str | None = None,
        matrix: ArrayLike | None = None,
        *,
        duration: ArrayLike | None = None,
        regularity: ArrayLike | None = None,
        dwell: ArrayLike | None = None,
        tail: ArrayLike | None = None,
        longest: int | None = None,
        ages: ArrayLike | None = None,
        end: EndArgument = None,
    ) -> None:
        given = {"duration": duration, "regularity": regularity, "dwell": dwell, "tail": tail}
        family = _read_family(family, given)
        if longest is not None and not (isinstance(longest, int | np.integer) and longest >= 1):
            raise ModelError(f"longest is {longest!r}, but must be a whole number from 1")
        super().__init__(family=family, matrix=matrix, **given, longest=longest, ages=None, end=end)
        if size := self.n_states:
            _require_several(size)
            self._assign(**self._implied(size, ages))

    def _implied(self, size: int, ages: ArrayLike | None) -> dict[str, Any]:
        """The values that follow from those given."""
        found: dict[str, Any] = {}
        if self.matrix is not None:
            stays = (self.matrix > 0) & np.eye(size, dtype=bool)
            refuse(
                self._display_name("matrix"), self.matrix, stays, "but a stay is followed by another state"
            )
        elif size == 2:
            found["matrix"] = 1 - np.eye(2)
        if self.dwell is not None:
            width = self.dwell.shape[1]
            if self.longest not in (None, width):
                raise ModelError(f"longest is {self.longest}, but dwell has {width} ages")
            found["tail"] = np.ones(size) if self.tail is None else self.tail
        elif ages is not None:
            ages = Parameter(AtLeastOne(), "state").read("ages", ages, {"state": size})
            found["ages"] = np.minimum(ages, limits.CHAIN_STATES).astype(int)
        elif self.longest is None and all(getattr(self, name) is not None for name in _FAMILIES[self.family]):
            found |= {"ages": self._exact_ages(), "_grows": True}
        return found

    def _exact_ages(self) -> Array:
        """Enough ages for the parameters that were given to be followed, or else a refusal."""
        most = np.clip(64 * self.duration, _MOST_AGES, _MOST_GIVEN_AGES).astype(int)
        ages = self._ages_needed(_EXACT, most)
        if (ages == most).any() and (cut := self._ages_needed(_CLOSE, most) == most).any():
            state = cut.argmax()
            raise ModelError(
                f"stays in state {state} are too long to follow: they need over {most[state]:,} "
                "ages; give longest=N to accept a constant chance of leaving after N rows"
            )
        return ages

    def declared(self) -> dict[str, Parameter]:
        return super().declared() | _FAMILIES[self.family]

    def arguments(self) -> dict[str, Any]:
        return {
            name: value for name, value in super().arguments().items() if name != "ages" or not self.grows
        }

    @property
    def grows(self) -> bool:
        return self._grows

    def grown(self, mass: Array, rows_ahead: int = 0) -> Self:
        if not self.grows:
            return self
        is_reached = [own[-1 - rows_ahead :].sum() > _REACHED * own.sum() for own in self._by_state(mass)]
        # A geometric stay needs one age, and a stay of one row has no other.
        is_short = is_reached & (self._shapes() != 1) & (self.duration > 1) & (self.ages < _MOST_GIVEN_AGES)
        if not is_short.any():
            return self
        return self.replace(ages=np.where(is_short, np.minimum(2 * self.ages, _MOST_GIVEN_AGES), self.ages))

    def _shapes(self) -> Array:
        return np.full(len(self.duration), np.inf) if self.family == "poisson" else self.regularity

    def _ages_needed(self, tolerance: float, most: Array) -> Array:
        states = zip(self.duration - 1, self._shapes(), most, strict=True)
        return np.array([hazards.ages_needed(mean, shape, tolerance, cap) for mean, shape, cap in states])

    @derived
    def _hazards(self) -> list[Array]:
        return [np.exp(logs) for logs in self._log_hazards]

    @derived
    def _log_hazards(self) -> list[Array]:
        """For each state, (2, ages): the log-probabilities of staying and of leaving."""
        size = len(self.matrix)
        if self.family == "free":
            lasting = self.dwell[:, ::-1].cumsum(axis=1)[:, ::-1]
            staying = np.column_stack([divide(lasting[:, 1:], lasting[:, :-1]), 1 - self.tail])
            leaving = np.column_stack([divide(self.dwell, lasting, 1.0)[:, :-1], self.tail])
            return list(log(np.stack([staying, leaving], axis=1)))
        ages = [self.longest] * size if self.longest else self.ages.tolist()
        _require_room(sum(ages), size)
        states = zip(self.duration[:, None] - 1, self._shapes()[:, None], ages, strict=True)
        return [hazards.log_hazards(*state)[:, 0] for state in states]

    def chain(self, start: Array) -> Chain:
        return self._chain_of(self._log_hazards, np.asarray(start))

    def _chain_of(self, hazards_by_copy: Sequence[Array], start: Array) -> Chain:
        """The chain with a state for each age in these (2, ages) log-hazards.

        A state has one copy of its ages, or two: moves enter the first, and sequences begin in the last.
        Edge j of a chain state moves to state j, or if that is its own state, stays.
        """
        size = len(self.matrix)
        n_copies = len(hazards_by_copy) // size
        lengths = np.array([own.shape[1] for own in hazards_by_copy])
        oldest = lengths.cumsum() - 1
        youngest = oldest + 1 - lengths
        emits = np.repeat(np.arange(len(lengths)) // n_copies, lengths)
        states = np.arange(len(emits))
        older = states + 1
        older[oldest] = oldest
        staying, leaving = np.hstack(hazards_by_copy)
        targets = np.tile(youngest[::n_copies], (len(states), 1))
        log_weights = leaving[:, None] + log(self.matrix)[emits]
        targets[states, emits], log_weights[states, emits] = older, staying
        log_start = log(np.bincount(youngest[n_copies - 1 :: n_copies], start, len(states)))
        sources = np.repeat(states, size)
        kind = StayChain if n_copies == 1 else Chain
        chain = kind(log_start, np.zeros(len(states)), emits, sources, targets.ravel(), log_weights.ravel())
        return self.chain_with_end(chain)

    def path_chain(self, stationary: Chain) -> Chain:
        """A first stay has its own copy of the ages: its remaining length is distributed as an age is."""
        by_age = []
        for own, ages in zip(self._log_hazards, self._by_state(stationary.start), strict=True):
            lasting, first = ages[::-1].cumsum()[::-1], own.copy()
            first[:, :-1] = log(divide([lasting[1:], ages[:-1]], lasting[:-1]))
            by_age += [own, first]
        return self._chain_of(by_age, np.bincount(stationary.emits, stationary.start))

    def _by_state(self, values: Array) -> list[Array]:
        return np.split(values, np.cumsum([own.shape[1] for own in self._log_hazards])[:-1])

    def _tally(self, statistics: Array, end_counts: Array) -> tuple[Array, Array, list[Array]]:
        """The moves (K, K) and ends (K,); and for each state, (2, ages) counts of staying and of leaving."""
        size = len(self.matrix)
        by_age = self._by_state(statistics.reshape(-1, size))
        moves = np.array([own.sum(axis=0) for own in by_age])
        ends = np.array([own.sum() for own in self._by_state(end_counts)])
        counts = [np.stack([own[:, k], own @ (np.arange(size) != k)]) for k, own in enumerate(by_age)]
        return moves, ends, counts

    def gradient(self, statistics: Array, start_counts: Array, end_counts: Array) -> dict[str, Array]:
        """The derivative of the expected log-probability of the moves and ends, by each parameter."""
        moves, ends, counts = self._tally(statistics, end_counts)
        found = {"matrix": divide(moves, self.matrix)} | self.end_gradient(moves.sum(axis=1), ends)
        if self.family == "free":
            return found | self._gradient_free(np.array(counts))
        states = zip(self.duration - 1, self._shapes(), counts, strict=True)
        slopes = np.array([hazards.gradient(*state) for state in states])
        return found | dict(zip(_FAMILIES[self.family], slopes.T, strict=False))

    def _gradient_free(self, counts: Array) -> dict[str, Array]:
        """A hazard is a ratio, of `dwell` or of the chance of lasting longer to that of lasting so long."""
        staying, leaving = counts.swapaxes(0, 1)
        reached, at_risk, left = np.zeros((3, *self.dwell.shape))
        reached[:, 1:], left[:, :-1] = staying[:, :-1], leaving[:, :-1]
        at_risk[:, :-1] = staying[:, :-1] + leaving[:, :-1]
        lasting = self.dwell[:, ::-1].cumsum(axis=1)[:, ::-1]
        return {
            "dwell": divide(left, self.dwell) + divide(reached - at_risk, lasting).cumsum(axis=1),
            "tail": divide(leaving[:, -1], self.tail) - divide(staying[:, -1], 1 - self.tail),
        }

    def update(self, statistics: Array, end_counts: Array, settings: FitSettings) -> Self:
        size = len(self.matrix)
        moves, ends, counts = self._tally(statistics, end_counts)
        if self.family == "free":
            changes = self._update_free(settings, np.array(counts))
        else:
            changes = self._update_parametric(settings, counts)
        return self.replace(
            matrix=self._estimate_rows(settings, "matrix", moves * (1 - np.eye(size))),
            end=self.estimate_end(settings, moves.sum(axis=1), ends),
            **changes,
        )

    def _update_free(self, settings: FitSettings, counts: Array) -> dict[str, Array]:
        """Kaplan and Meier's estimate. A prior's counts are whole stays."""
        staying, leaving = counts.swapaxes(0, 1)
        tail = settings.estimate(self, "tail", leaving[:, -1], staying[:, -1] + leaving[:, -1])
        if "dwell" in settings.fixed:
            return {"tail": tail}
        pseudo_counts = settings.pseudo_counts(self, "dwell")
        outlasting = pseudo_counts[:, :0:-1].cumsum(axis=1)[:, ::-1]
        both = np.stack([staying[:, :-1] + outlasting, (leaving + pseudo_counts)[:, :-1]])
        at_risk = np.where(both.sum(axis=0) > NO_DATA, both.sum(axis=0), 0.0)
        stays, leaves = divide(both, at_risk, np.stack(self._hazards, axis=1)[..., :-1])
        ones = np.ones(len(tail))
        masses = np.column_stack([ones, stays.cumprod(axis=1)]) * np.column_stack([leaves, ones])
        return {"dwell": masses, "tail": tail}

    def _update_parametric(self, settings: FitSettings, counts: list[Array]) -> dict[str, Array]:
        names = _FAMILIES[self.family]
        free = np.array([name in names and name not in settings.fixed for name in ("duration", "regularity")])
        duration, shapes = self.duration.copy(), self._shapes().copy()
        for k, own in enumerate(counts):
            varied = free & [True, own.shape[1] > 1]  # one age tells nothing of the shape
            if varied.any() and own.sum() > NO_DATA:
                mean, shapes[k] = hazards.best_fit(duration[k] - 1, shapes[k], own, varied)
                duration[k] = 1 + mean if free[0] else duration[k]
        changes: dict[str, Any] = {"duration": duration, "_grows": self.grows and not free.any()}
        return changes | ({"regularity": shapes} if "regularity" in names else {})

    def grown_in_fit(self, counts: Array, settings: FitSettings) -> Self:
        if self.ages is None:
            return self
        leaving = counts.reshape(-1, len(self.matrix)).sum(axis=1)
        if self.grows:
            return self.grown(leaving)
        visits = self._by_state(leaving)
        # No stay in the data is older than its state's rows, however long the parameters expect one to be.
        oldest = np.array([(own[:-1] > NO_DATA).sum() + own[-1] + 1 for own in visits])
        most = np.minimum(4 * oldest, _MOST_AGES).astype(int)
        needed = self._ages_needed(_CLOSE, most)
        if self.family != "poisson" and "regularity" not in settings.fixed:
            needed = np.maximum(needed, np.minimum(np.ceil(2 * self.duration), most))  # to see the shape by
        if (needed <= self.ages).all():
            return self
        roomy = np.minimum(np.ceil(1.2 * needed), _MOST_AGES).astype(int)
        return self.replace(ages=np.where(needed > self.ages, roomy, self.ages))

    def guess(
        self, covariates: Array | None, n_states: int, rng: np.random.Generator, settings: FitSettings
    ) -> Self:
        """Stays begin geometric, as in an ordinary model: a wrong shape would force false moves."""
        _require_several(n_states)
        limits.require(n_states, limits.DENSE_STATES, "states for a dense matrix")
        odds = rng.gamma(4, size=(n_states, n_states)) * (1 - np.eye(n_states))
        ones = np.ones(n_states)
        mean = rng.choice([2.0, 5.0, 10.0, 30.0])
        guesses = {"matrix": odds / odds.sum(axis=1, keepdims=True), "end": self.guess_end(n_states)}
        if self.family == "free":
            width = self.longest or _FREE_AGES
            _require_room(n_states * width, n_states)
            lasting = (1 - 1 / max(mean, width / 10)) ** np.arange(width)
            guesses |= {"dwell": np.outer(ones, -np.diff(lasting, append=0)), "tail": ones / mean}
        else:
            guesses |= {"duration": ones * mean, "ages": None if self.longest else ones.astype(int)}
            guesses |= {"regularity": ones} if "regularity" in self.declared() else {}
        return self.replace(**{name: value for name, value in guesses.items() if getattr(self, name) is None})

    def reorder(self, order: Array) -> Self:
        return super().reorder(order).replace(ages=None if self.ages is None else self.ages[order])

    def duration_probabilities(self, n_rows: int) -> Array:
        """The distribution of a stay's length, in a sequence that goes on.

        Args:
            n_rows: The longest length to give.

        Returns:
            (K, n_rows): the probability that a stay lasts 1, 2, ... rows.

        Examples:
            >>> sj.Durations("poisson", duration=[2, 5]).duration_probabilities(3)[0].round(2)
            array([0.37, 0.37, 0.18])
        """
        self.require_set()
        limits.require(n_rows * len(self.matrix), limits.RESULT_CELLS, "probabilities")
        by_age = [own.take(np.arange(n_rows), axis=1, mode="clip") for own in self._hazards]
        return np.array([np.append(1, staying[:-1].cumprod()) * leaving for staying, leaving in by_age])

    def expected_durations(self) -> Array:
        means = []
        for k, (staying, leaving) in enumerate(self._hazards):
            end = 0.0 if self.end is None else self.end[k]
            lasting = np.append(1, (staying[:-1] * (1 - end)).cumprod())
            older = divide(lasting[-1], leaving[-1] + staying[-1] * end, np.inf) if lasting[-1] else 0
            means.append(lasting[:-1].sum() + older)
        return np.array(means)

    def describe(self, states: list[str]) -> dict[str, Array]:
        lines = {}
        if self.family == "free":
            width = self.dwell.shape[1]
            for age in range(1, min(width, _AGES_SHOWN) + 1):
                or_more = "+" if age == width else ""
                lines[f"P(lasts {age}{or_more})"] = self.dwell[:, age - 1]
        elif self.family != "poisson":
            lines["regularity"] = self.regularity
        return lines if self.end is None else lines | {"end": self.end}

    def move_tables(self, states: list[str]) -> list[MoveTable]:
        return [MoveTable("moves after a stay", self.matrix, "P(then ", ")")]


def _read_family(family: object, given: dict[str, Any]) -> str:
    if family is None:
        family = "negative-binomial" if given["dwell"] is None else "free"
    spelt = {name.replace("-", ""): name for name in _FAMILIES}
    known = spelt.get("".join(filter(str.isalpha, str(family).lower())))
    if known is None:
        raise ModelError(f"there is no duration family {family!r}; choose from {', '.join(_FAMILIES)}")
    if extra := [name for name, value in given.items() if value is not None and name not in _FAMILIES[known]]:
        raise ModelError(f"{known} durations have no {extra[0]}, only {' and '.join(_FAMILIES[known])}")
    return known


def _require_several(n_states: int) -> None:
    if n_states < 2:
        raise ModelError("Durations need at least 2 states, as each stay is followed by another state")


def _require_room(n_ages: int, n_states: int) -> None:
    limits.require(n_ages, limits.CHAIN_STATES, "ages of stays, over all states,")
    limits.require(n_ages * n_states, limits.DENSE_STATES**2, "moves between the ages of stays")

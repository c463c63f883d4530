"""Small models of every kind of transitions, each with a path's probability written from its definition."""

from itertools import groupby, pairwise, product
from typing import NamedTuple

import numpy as np
from families import FAMILIES
from reference import salted_rows
from scipy import sparse, stats

import sojourn as sj


class Case(NamedTuple):
    transitions: object
    start: object
    prior: object  # (path, the covariate z) -> the probability of beginning so, without end probabilities
    end: object = None

    def model(self, emission):
        return sj.HMM(self.transitions, emission, start=self.start, end=self.end)

    def probability(self, path, z, ends=True):
        chance = self.prior(path, z)
        if self.end is None:
            return chance
        return chance * np.prod(1 - self.end[list(path[:-1])]) * (self.end[path[-1]] if ends else 1)


def settled(matrix):
    return np.linalg.matrix_power((matrix + np.eye(len(matrix))) / 2, 4096)[0]


def first_order(kind, matrix, start, stationary):
    first = settled(matrix) if stationary else start

    def prior(path, z):
        return first[path[0]] * np.prod([matrix[i, j] for i, j in pairwise(path)])

    return Case(kind(matrix), "stationary" if stationary else start, prior)


def dense(rng, size, start, stationary=False):
    return first_order(
        sj.Dense, salted_rows(rng, (size, size), 0 if stationary or size < 3 else 0.2), start, stationary
    )


def ring(rng, size, start, stationary=False):
    stay = rng.uniform(0.3, 0.9, (size, 1))
    matrix = stay * np.eye(size) + (1 - stay) * np.roll(np.eye(size), 1, axis=1)
    return first_order(lambda matrix: sj.Sparse(sparse.csr_array(matrix)), matrix, start, stationary)


def left_to_right(rng, size, start):
    odds = np.triu(np.tril(rng.uniform(0.2, 1, (size, size)), 2))
    matrix = odds / odds.sum(axis=1, keepdims=True)
    return first_order(lambda matrix: sj.LeftToRight(1, matrix=matrix), matrix, np.eye(size)[0], False)


def logistic(rng, size, start, stationary=False):
    intercept, slopes = rng.normal(size=(2, size, size)) * (1 - np.eye(size))

    def matrix_at(covariate):
        odds = np.exp(intercept + slopes * covariate)
        return odds / odds.sum(axis=1, keepdims=True)

    def prior(path, z):
        chance = (settled(matrix_at(z[0])) if stationary else start)[path[0]]
        for (i, j), covariate in zip(pairwise(path), z[1:], strict=False):
            chance *= matrix_at(covariate)[i, j]
        return chance

    return Case(sj.Logistic("z", intercept, slopes), "stationary" if stationary else start, prior)


def second_order(rng, size, start, stationary=False):
    moves = salted_rows(rng, (size,) * 3, 0 if stationary or size < 3 else 0.15)
    first_move = salted_rows(rng, (size, size), 0)
    pairs = start[:, None] * first_move
    for _ in range(2000 * stationary):
        pairs = (pairs + np.einsum("ij,ijk->jk", pairs, moves)) / 2

    def prior(path, z):
        chance = pairs[path[0]].sum() if len(path) == 1 else pairs[path[:2]]
        return chance * np.prod([moves[path[t : t + 3]] for t in range(len(path) - 2)])

    if stationary:
        return Case(sj.SecondOrder(moves), "stationary", prior)
    return Case(sj.SecondOrder(moves, first_move), start, prior)


def durations(family):
    def build(rng, size, start, stationary=False):
        odds = rng.uniform(0.2, 1, (size, size)) * (1 - np.eye(size))
        matrix, counts = odds / odds.sum(axis=1, keepdims=True), np.arange(400)
        mean, shape = rng.uniform(1.5, 4, size), rng.uniform(0.7, 5, size)
        if family == "poisson":
            given, lasts = {"duration": mean}, stats.poisson.pmf(counts, mean[:, None] - 1)
        elif family == "negative-binomial":
            given = {"duration": mean, "regularity": shape}
            lasts = stats.nbinom.pmf(counts, shape[:, None], (shape / (shape + mean - 1))[:, None])
        else:
            dwell, tail = salted_rows(rng, (size, 3), 0), rng.uniform(0.3, 0.9, size)
            given = {"dwell": dwell, "tail": tail}
            beyond = (dwell[:, 2] * tail)[:, None] * (1 - tail[:, None]) ** counts
            lasts = np.hstack([dwell[:, :2], beyond])
        # In the long run a stay is met part of the way through, and a long one more often.
        under_way = settled(matrix)[:, None] * lasts[:, ::-1].cumsum(axis=1)[:, ::-1]
        opening = under_way / under_way.sum() if stationary else start[:, None] * lasts

        def prior(path, z):
            stays = [(state, len(list(rows))) for state, rows in groupby(path)]
            chance = np.prod([matrix[i, j] for (i, _), (j, _) in pairwise(stays)])
            for at, (state, length) in enumerate(stays):
                masses = (lasts if at else opening)[state]
                chance *= masses[length - 1 :].sum() if at == len(stays) - 1 else masses[length - 1]
            return chance

        return Case(sj.Durations(family, matrix, **given), "stationary" if stationary else start, prior)

    return build


BUILDERS = {
    "dense": dense,
    "sparse": ring,
    "left-to-right": left_to_right,
    "logistic": logistic,
    "second-order": second_order,
    **{family: durations(family) for family in ("poisson", "negative-binomial", "free")},
}
KINDS = [
    *BUILDERS,
    *(f"{name} ending" for name in BUILDERS),
    *(f"{name} stationary" for name in BUILDERS if name != "left-to-right"),
]

# The three families of durations share all that meets an emission.
ONE_OF_EACH_CLASS = [name for name in BUILDERS if name not in ("poisson", "negative-binomial")]
ONE_OF_EACH_FAMILY = {type(emission).__name__: emission for emission in reversed(FAMILIES.values())}


def case(kind, size=3, seed=0):
    rng, (name, _, variant) = np.random.default_rng(seed), kind.partition(" ")
    settings = {"stationary": True} if variant == "stationary" else {}
    made = BUILDERS[name](rng, size, rng.dirichlet(np.full(size, 3)), **settings)
    return made._replace(end=rng.uniform(0.05, 0.3, size)) if variant == "ending" else made


def draw(model, n_rows, seed=0):
    """Data as the model takes them, the covariate z, and the states."""
    names = (*model.emission.column_schema.covariates, *model.transitions.covariate_names())
    rng = np.random.default_rng(seed)
    covariates = {name: rng.normal(size=n_rows) for name in names}
    x, states = model.sample(n_rows, seed=seed, covariates=covariates or None)
    return x, covariates.get("z"), states


def every_path(made, model, x, z, ends=True):
    """All paths, and the joint probability of each with the data."""
    density = model.emission.log_density(np.asfortranarray(model.prepare(sj.Sequences(x)).values, float))
    paths = list(product(range(model.n_states), repeat=len(x)))
    prior = np.array([made.probability(path, z, ends) for path in paths])
    return np.array(paths), prior * np.exp(density[np.arange(len(x)), paths].sum(axis=1))


def marginals(paths, joint):
    return np.array([np.bincount(states, joint, paths.max() + 1) for states in paths.T]) / joint.sum()


def levels(size=3, gap=1.0):
    return sj.Gaussian(gap * np.arange(size), np.ones(size))

"""The weights that combine signals, content and lengths, and their fit as a conditional random field.

The fit maximises the probability of the true parses given the DNA. Each fold's evidence comes from sensors
that never saw it, so the weights learn how far each part can be trusted on new DNA.
"""

from dataclasses import dataclass, fields, replace
from functools import cache

import numpy as np

from sojourn.common.arrays import Array
from sojourn.engine.base import Engine
from sojourn.tasks.genes.evidence import Evidence
from sojourn.tasks.genes.grammar import (
    CLASS_OF_KIND,
    CLASS_OF_MOVE,
    INTRON,
    LENGTH_CLASSES,
    N_MOVE_CLASSES,
    SITES,
)
from sojourn.tasks.genes.lengths import Length
from sojourn.transitions.segment_chain import SegmentChain

_LENGTH_KNOTS = np.log([10, 30, 60, 120, 250, 500, 1200, 4000])
_FORCED = 1e3  # a bonus that no parse passes over
_NEGLIGIBLE = 1e-5
_ITERATIONS = 35


@dataclass(frozen=True, eq=False)
class Weights:
    """The log-weight of a parse is linear in these."""

    sites: Array
    """(SITES, SITE_FEATURES)."""
    content: Array
    """(CONTENT_FEATURES,)."""
    moves: Array
    """(N_MOVE_CLASSES,)."""
    lengths: Array
    """For each of the LENGTH_CLASSES, what is added to the log-probability at a few lengths."""

    def to_vector(self) -> Array:
        return np.concatenate([getattr(self, field.name).ravel() for field in fields(self)])

    def from_vector(self, vector: Array) -> "Weights":
        own = [getattr(self, field.name) for field in fields(self)]
        parts = np.split(vector, np.cumsum([array.size for array in own])[:-1])
        return Weights(*(part.reshape(array.shape) for part, array in zip(parts, own, strict=True)))

    def scores(self, evidence: Evidence) -> Array:
        """(E,)."""
        by_site = np.einsum("ef,ef->e", evidence.site_features, self.sites.take(evidence.sites, axis=0))
        return np.asarray(by_site + evidence.content_features @ self.content)

    def chain(self, lengths: list[Length], allows_partial: bool) -> SegmentChain:
        tables = [length.from_one() for length in lengths]
        for table, own in zip(tables, self.lengths, strict=True):
            table += _length_basis(len(table)) @ own
        at_ends = np.where((CLASS_OF_KIND > INTRON) | allows_partial, 0.0, -np.inf)
        tails = np.array([length.log_tail for length in lengths])[CLASS_OF_KIND]
        censored = "both" if allows_partial else "neither"
        by_kind = [tables[own] for own in CLASS_OF_KIND]
        return SegmentChain(at_ends, self.moves[CLASS_OF_MOVE], by_kind, tails, at_ends, censored=censored)


@cache
def _length_basis(size: int) -> Array:
    """(size, knots): linear interpolation between the knots, on the log scale."""
    logs = np.log(np.arange(1, size + 1))
    return np.column_stack([np.interp(logs, _LENGTH_KNOTS, unit) for unit in np.eye(len(_LENGTH_KNOTS))])


def _filled(site: list[float], content: list[float], move: float, length: float) -> Weights:
    lengths = np.full((len(LENGTH_CLASSES), len(_LENGTH_KNOTS)), length)
    return Weights(np.tile(site, (len(SITES), 1)), np.array(content), np.full(N_MOVE_CLASSES, move), lengths)


# A normal prior, in the features' order. Signals and content see the same bases, so both are discounted.
PRIOR = _filled([0.6, 0, 0, -0.2, -0.2, -1, 5], [0.2, 0.1, 0, 0, -0.01], move=3.0, length=0.0)
_SPREADS = _filled([0.3, 0.3, 0.3, 0.3, 0.3, 1, 2], [0.1, 0.1, 0.01, 0.005, 0.01], move=1.5, length=0.7)


def _log_total(evidence: Evidence, weights: Weights, chain: SegmentChain) -> Array:
    """The log-weight of all parses, then its gradient: the expected total of each weight's feature."""
    marginals = evidence.lattice.marginals(chain, weights.scores(evidence), count_lengths=True)
    lattice, posteriors = evidence.lattice, marginals.posteriors
    by_site = (evidence.sites == np.arange(len(SITES))[:, None]) * posteriors @ evidence.site_features
    move_classes = CLASS_OF_MOVE[lattice.sources, lattice.targets]
    moves = np.bincount(move_classes, posteriors * ~lattice.is_end, N_MOVE_CLASSES)
    lengths, by_kind = np.zeros(PRIOR.lengths.shape), np.split(marginals.length_counts, chain.offsets[1:-1])
    for own, counts in zip(CLASS_OF_KIND, by_kind, strict=True):
        lengths[own] += counts @ _length_basis(len(counts))
    expected = Weights(by_site, posteriors @ evidence.content_features, moves, lengths)
    return np.append(marginals.log_total, expected.to_vector())


def _true_parse(evidence: Evidence, chain: SegmentChain) -> Array:
    """The boundaries of the parse that has the true sites."""
    allowed = np.flatnonzero(evidence.is_true | evidence.lattice.is_end)
    path, _ = evidence.lattice.select(allowed).best(chain, np.full(len(allowed), _FORCED))
    return np.asarray(allowed[path])


def fit_weights(folds: list[Evidence], lengths: list[Length], engine: Engine, rounds: int = 2) -> Weights:
    """Each round drops the boundaries that no round so far has found plausible, which is nearly all."""
    weights, chain = PRIOR, PRIOR.chain(lengths, allows_partial=False)
    kept = [np.zeros(len(fold.sites), bool) for fold in folds]
    observed = np.zeros(len(PRIOR.to_vector()))
    for fold, own in zip(folds, kept, strict=True):
        own[_true_parse(fold, chain)] = True
        truth = fold.select(own)
        observed += _log_total(replace(truth, lattice=truth.lattice.unskippable()), weights, chain)[1:]
    for _ in range(rounds):
        kept = [a | b for a, b in zip(kept, _plausible(folds, weights, lengths, engine), strict=True)]
        thinned = [fold.select(own) for fold, own in zip(folds, kept, strict=True)]
        weights = _climb(weights, thinned, observed, lengths, engine)
    return weights


def _plausible(folds: list[Evidence], weights: Weights, lengths: list[Length], engine: Engine) -> list[Array]:
    chain = weights.chain(lengths, allows_partial=False)
    return engine.map(
        lambda fold: fold.lattice.marginals(chain, weights.scores(fold)).posteriors > _NEGLIGIBLE, folds
    )


def _climb(
    initial: Weights, folds: list[Evidence], observed: Array, lengths: list[Length], engine: Engine
) -> Weights:
    """L-BFGS in units of the prior's spreads. `observed` are the features' totals over the true parses."""
    from scipy.optimize import minimize

    mean, spreads = PRIOR.to_vector(), _SPREADS.to_vector()

    def objective(standard: Array) -> tuple[float, Array]:
        weights = PRIOR.from_vector(mean + spreads * standard)
        chain = weights.chain(lengths, allows_partial=False)
        total = np.sum(engine.map(lambda fold: _log_total(fold, weights, chain), folds), axis=0)
        loss = total[0] - observed @ weights.to_vector() + standard @ standard / 2
        return loss, (total[1:] - observed) * spreads + standard

    standard = (initial.to_vector() - mean) / spreads
    found = minimize(
        objective, standard, jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS, "maxcor": 40}
    )
    return PRIOR.from_vector(mean + spreads * found.x)

"""A profile as an ordinary model with silent states, and back.

The emitting states come first: insert k is state 2k, and match k is state 2k - 1. Then come Begin, the
deletes and End. Begin stands in for the match of node 0, and End for that of node M + 1.
"""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from sojourn.common.arrays import Array
from sojourn.data.sequences import Sequences
from sojourn.emissions.categorical import Categorical
from sojourn.errors import FitWarning, ModelError
from sojourn.files.hmmer3 import ProfileFields
from sojourn.files.proteins import AMINO_ACIDS, Proteins
from sojourn.kernels.profile.layout import DD, DM, MD
from sojourn.learn.fit import fit
from sojourn.model import HMM, require_model
from sojourn.parameters.parameter import Prior
from sojourn.tasks.profiles.priors import normalised_moves
from sojourn.transitions.silent import Silent

_TOLERANCE = 1e-3  # of the log-likelihood, for each protein


def _edges(length: int) -> tuple[Array, Array, Array]:
    """Which cells of a profile's `moves` are edges, and those edges' sources and targets."""
    nodes, begin = np.arange(length + 2), 2 * length + 1
    match, insert, delete = 2 * nodes - 1, 2 * nodes, begin + nodes
    match[0], match[-1] = delete[0], delete[-1]
    sources = np.column_stack([match, match, match, insert, insert, delete, delete])[:-1]
    onward = match[1:], insert[:-1], delete[1:], match[1:], insert[:-1], match[1:], delete[1:]
    is_edge = np.ones(sources.shape, bool)
    is_edge[0, [DM, DD]] = is_edge[-1, [MD, DD]] = False
    return is_edge, sources[is_edge], np.column_stack(onward)[is_edge]


def to_hmm(profile: ProfileFields) -> HMM:
    length = len(profile)
    is_edge, sources, targets = _edges(length)
    silent = np.arange(2 * length + 1, 3 * length + 3)
    transitions = Silent(
        sources=sources,
        targets=targets,
        moves=normalised_moves(profile.moves)[is_edge],
        silent=silent,
        begin=int(silent[0]),
        final=int(silent[-1]),
        names=["Begin", *(f"D{node}" for node in range(1, length + 1)), "End"],
    )
    emitted = np.empty((2 * length + 1, len(AMINO_ACIDS)))
    emitted[::2], emitted[1::2] = profile.insert, profile.match
    emission = Categorical(emitted / emitted.sum(axis=1, keepdims=True), list(AMINO_ACIDS), unseen="missing")
    return HMM(transitions, emission, states=[f"{kind}{k}" for k in range(length + 1) for kind in "MI"][1:])


def probabilities(profile: ProfileFields, model: HMM) -> dict[str, Any]:
    """The profile's `match`, `insert` and `moves`, as a model of its shape has them."""
    require_model(model, "with_hmm")
    is_edge, sources, targets = _edges(len(profile))
    transitions, emission = model.transitions, model.emission
    if not (
        isinstance(transitions, Silent)
        and np.array_equal([transitions.sources, transitions.targets], [sources, targets])
        and isinstance(emission, Categorical)
        and emission.symbols == tuple(AMINO_ACIDS)
    ):
        raise ModelError(f"the model does not have the states and moves that {profile.name}.to_hmm() gives")
    moves = np.zeros(is_edge.shape)
    moves[is_edge] = transitions.moves
    emitted = emission.probabilities
    return {"match": emitted[1::2], "insert": emitted[::2], "moves": normalised_moves(moves)}


def fitted(model: HMM, batches: Iterable[Proteins], weight: float, max_iter: int) -> HMM:
    """The model of greatest posterior probability, under a prior that is centred on `model`."""
    sequences = [np.array(list(batch.letters(number))) for batch in batches for number in range(len(batch))]
    centres = (item for item in model.walk() if item.name in ("moves", "probabilities"))
    priors = {item.path: Prior(item.value, weight) for item in centres}
    tolerance = _TOLERANCE * len(sequences)
    with warnings.catch_warnings():  # most inserts are never used, and rightly keep their prior
        warnings.filterwarnings("ignore", "no data fell to state", FitWarning)
        return fit(Sequences(sequences), model, priors=priors, max_iter=max_iter, tol=tolerance).model

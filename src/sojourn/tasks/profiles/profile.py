"""`Profile`: a protein family as a chain of match, insert and delete states."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sojourn.common.arrays import Array, FloatArray
from sojourn.common.atomic import PathLike
from sojourn.common.checks import require_count
from sojourn.engine.base import Engine
from sojourn.engine.choice import choose_engine
from sojourn.files import hmmer3
from sojourn.files.hmmer3 import ProfileFields
from sojourn.model import HMM, Seed, random_generator
from sojourn.tasks.profiles import as_hmm
from sojourn.tasks.profiles.arguments import ProteinData, batches_of
from sojourn.tasks.profiles.calibration import calibrate
from sojourn.tasks.profiles.filters import Part
from sojourn.tasks.profiles.priors import information
from sojourn.tasks.profiles.scorer import Scorer, mean_composition


@dataclass(frozen=True, eq=False, repr=False)
class Profile(ProfileFields):
    """A profile HMM of M nodes, each with a match, an insert and a silent delete state. It is immutable.

    Most come from `build` or `read_profiles`. Amino acids are in the order ACDEFGHIKLMNPQRSTVWY.

    Args:
        name: One word.
        match: (M, 20): what the match states of nodes 1 to M emit.
        insert: (M + 1, 20): what the inserts after nodes 0 to M emit. A search takes the background instead.
        moves: (M + 1, 7): the probabilities MM, MI, MD, IM, II, DM and DD out of nodes 0 to M. Node 0's match
            is the begin state, and node M leads to the end.
        accession: Such as "PF00041.20".
        description: One line.
        calibration: The constants behind E-values, which `calibrated` finds.
        thresholds: The curated scores "GA", "TC" and "NC": bits for a protein and for a domain.
        composition: (20,): the mean of what it emits.
        n_sequences: The rows of its alignment.
        effective_sequences: What they counted for after entropy weighting.
        columns: Each node's column in that alignment, from 1.
        annotations: A character for each node, under HMMER's tags "RF", "MM" and "CS".
        place: Where it was read, for messages.

    Examples:
        >>> from sojourn.tasks.profiles import Alignment, build
        >>> profile = build(Alignment(["a", "b"], ["MKWVYCHDEWLF", "MRWIYCHEEWLF"]), "demo")
        >>> profile, profile.match.shape
        (<Profile demo: 12 nodes>, (12, 20))
    """

    def __repr__(self) -> str:
        return f"<Profile {self.name}: {len(self):,} nodes>"

    @property
    def information(self) -> FloatArray:
        """(M,): each match state's relative entropy to the background, in bits."""
        return information(self.match)

    def calibrated(self) -> Self:
        """A copy that is ready to search with: it has its `calibration` and `composition`."""
        return replace(self, calibration=calibrate(self), composition=mean_composition(self))

    def scores(self, proteins: ProteinData, *, engine: Engine | None = None) -> FloatArray:
        """Every protein's local Forward score, with no filter and no correction for its composition.

        Args:
            proteins: As for `search`.
            engine: By default, every core.

        Returns:
            Bits, in the order of the proteins that are not empty.
        """
        scorer, scores = Scorer(self), [np.zeros(0)]

        def score(part: Part) -> Array:
            return scorer.forward_bits(part.proteins.codes, part.starts, part.lengths)

        for batch in batches_of(proteins):
            parts = Part.all_of(batch)
            scores.append(np.empty(len(batch)))
            for part, bits in zip(parts, choose_engine(engine).map(score, parts), strict=True):
                scores[-1][part.numbers] = bits
        return np.concatenate(scores)

    def to_hmm(self) -> HMM:
        """The profile as an ordinary model, whose paths run through every node.

        Returns:
            A model with `Silent` transitions and a `Categorical` emission. Its states are I0, M1, I1 and so
            on, and its silent states Begin, D1 to DM, and End. An ambiguous letter is a missing value.
        """
        return as_hmm.to_hmm(self)

    def with_hmm(self, model: HMM) -> Self:
        """A calibrated copy with the probabilities of a model that came from `to_hmm`, as after a `fit`.

        Curated thresholds are dropped, since the scores change.
        """
        return replace(self, **as_hmm.probabilities(self, model), thresholds={}, place="").calibrated()

    def refine(self, proteins: ProteinData, weight: float = 10.0, max_iter: int = 100) -> Self:
        """Fit the profile to unaligned members of its family, by Baum-Welch.

        Args:
            proteins: As for `search`. Each should be one domain, with flanks that are short.
            weight: The number of sequences for which the present probabilities count, as a prior.
            max_iter: The most iterations.

        Returns:
            A calibrated profile with the same nodes.
        """
        return self.with_hmm(as_hmm.fitted(self.to_hmm(), batches_of(proteins), weight, max_iter))

    def sample(self, count: int = 1, seed: Seed = None) -> list[str]:
        """Draw proteins from paths through every node.

        Args:
            count: How many.
            seed: A number or a Generator. Without it, each call draws afresh.

        Returns:
            Their letters.
        """
        model, rng = self.to_hmm(), random_generator(seed)
        return ["".join(model.sample(seed=rng)[0]) for _ in range(require_count("count", count, 0))]


def read_profiles(path: PathLike) -> list[Profile]:
    """Read a file in HMMER3's text format, such as Pfam's.

    Args:
        path: A file, which may be compressed, or "-" for standard input.

    Returns:
        Its profiles, in order.

    Examples:
        >>> from sojourn.tasks.profiles import Alignment, build
        >>> write_profiles(build(Alignment(["a"], ["MKWVYCHDEWLF"]), "demo"), "demo.hmm")
        >>> read_profiles("demo.hmm")
        [<Profile demo: 12 nodes>]
    """
    return hmmer3.read(path, Profile)


def write_profiles(profiles: Profile | Iterable[Profile], path: PathLike | None) -> None:
    """Write a file in HMMER3's text format, which `read_profiles` and HMMER read.

    Args:
        profiles: One or many.
        path: A file, which is compressed if its name ends in .gz, or None for standard output.

    Examples:
        >>> from sojourn.tasks.profiles import Alignment, build
        >>> write_profiles(build(Alignment(["a"], ["MKWVYCHDEWLF"]), "demo"), None)
        HMMER3/f [sojourn]
        NAME  demo
        LENG  12
        ...
    """
    hmmer3.write([profiles] if isinstance(profiles, Profile) else profiles, path)

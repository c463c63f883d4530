"""Aligning proteins to a profile, and so to one another."""

from functools import partial

import numpy as np

from sojourn.common.arrays import Array, slices
from sojourn.engine.base import Engine
from sojourn.engine.choice import choose_engine
from sojourn.errors import DataError, ModelError, SojournError
from sojourn.files.alignments import Alignment, require_size
from sojourn.files.proteins import LETTERS, Proteins
from sojourn.tasks.profiles.arguments import ProteinData, batches_of, title_of
from sojourn.tasks.profiles.decoding import Aligned, Decoder
from sojourn.tasks.profiles.domains import score_protein
from sojourn.tasks.profiles.profile import Profile
from sojourn.tasks.profiles.scorer import Scorer

_PROTEINS_AT_ONCE = 64
_CAPITALS, _SMALL = (np.frombuffer(text.encode(), np.uint8) for text in (LETTERS, LETTERS.lower()))
_TENTHS = np.frombuffer(b"0123456789*", np.uint8)


class _Row:
    """One aligned protein. Its flanks count as inserts after nodes 0 and M."""

    def __init__(
        self, name: str, residues: Array, aligned: Aligned | None, offset: int, n_nodes: int
    ) -> None:
        self.name, self.residues = name, residues
        self.nodes, self.sureness = np.zeros(len(residues), np.int32), np.zeros(len(residues), np.uint8)
        if aligned:
            envelope = slice(offset, offset + len(aligned.nodes))
            self.nodes[envelope] = aligned.nodes
            self.nodes[offset + aligned.stop :] = -n_nodes
            self.sureness[:] = len(_TENTHS) - 1
            self.sureness[envelope] = np.clip(aligned.sureness * 10 + 0.5, 0, 10)

    def insert_lengths(self, n_nodes: int) -> Array:
        return np.bincount(-self.nodes[self.nodes <= 0], minlength=n_nodes + 1)


def align(profile: Profile, proteins: ProteinData, *, engine: Engine | None = None) -> Alignment:
    """Align each protein's best domain to a profile, so that the most residues are expected to be right.

    Args:
        profile: It need not be calibrated.
        proteins: As for `search`.
        engine: By default, every core.

    Returns:
        The proteins in order, whole. Match columns hold capitals and `-`. Inserts and flanks, which are not
        aligned among themselves, are lower case and `.`.

    Examples:
        >>> from sojourn.tasks.profiles import build
        >>> profile = build(Alignment(["a", "b"], ["MKWVYCHDEWLF", "MRWIYCHEEWLF"]))
        >>> align(profile, ["GSMKWIYCHDEWLF", "MKWVYCGGHDEW"]).rows
        ['gsMKWIYC..HDEWLF', '..MKWVYCggHDEW--']
    """
    if not isinstance(profile, Profile):
        raise ModelError(f"align needs one profile, not {profile!r:.40}")
    scorer, title, rows = Scorer(profile), title_of(proteins), []
    descriptions: list[str] = []
    widths = np.zeros(len(profile) + 1, np.intp)  # of the inserts after each node
    for batch in batches_of(proteins):
        groups = list(slices(len(batch), _PROTEINS_AT_ONCE))
        for group in choose_engine(engine).map(partial(_align_some, scorer, batch, title), groups):
            rows += group
            widths = np.max([widths, *(row.insert_lengths(len(profile)) for row in group)], axis=0)
        descriptions += map(batch.description, range(len(batch)))
        require_size(len(rows), len(profile) + int(widths.sum()), title)
    # The column of each node's match. Node 0 has none, and is at -1.
    at_nodes = np.arange(len(widths)) + widths.cumsum() - widths - 1
    reference = np.full(len(profile) + widths.sum(), ord("."), np.uint8)
    reference[at_nodes[1:]] = ord("x")
    laid_out = [_lay_out(row, at_nodes, widths, len(reference)) for row in rows]
    return Alignment(
        [row.name for row in rows],
        [letters for letters, _ in laid_out],
        profile.name,
        reference=reference.tobytes().decode(),
        sureness=[sureness for _, sureness in laid_out],
        descriptions=descriptions,
        place=title,
    )


def _align_some(scorer: Scorer, proteins: Proteins, title: str, numbers: slice) -> list[_Row]:
    decoder, rows = Decoder(scorer), []
    for number in range(numbers.start, numbers.stop):
        name, residues, offset = proteins.name(number), proteins.residues(number), 0
        try:
            aligned = decoder.align(residues, len(residues))
            # Two domains of over a thousand bits each are beyond floats, but the better one alone is not.
            if aligned is None and (scored := score_protein(decoder, residues, corrects_bias=False)):
                first, last = max(scored.domains, key=lambda domain: domain.bits).envelope
                aligned, offset = decoder.align(residues[first - 1 : last], len(residues)), first - 1
        except SojournError as error:
            raise DataError(str(error), place=f"{title}, record {name!r}") from None
        rows.append(_Row(name, residues, aligned, offset, len(scorer.profile)))
    return rows


def _lay_out(row: _Row, at_nodes: Array, widths: Array, width: int) -> tuple[str, str]:
    """A row's letters and its line of sureness. Each inserted residue lies against the nearer match."""
    is_match, nodes = row.nodes > 0, np.abs(row.nodes)
    lengths = row.insert_lengths(len(widths) - 1)
    to_the_left = lengths // 2
    to_the_left[0], to_the_left[-1] = 0, lengths[-1]
    after = nodes[~is_match]
    ranks = np.arange(len(after)) - (lengths.cumsum() - lengths)[after]
    places = at_nodes[nodes]
    places[~is_match] += 1 + ranks + (ranks >= to_the_left[after]) * (widths - lengths)[after]
    letters, sureness = np.full((2, width), ord("."), np.uint8)
    letters[at_nodes[1:]] = ord("-")
    letters[places] = np.where(is_match, _CAPITALS[row.residues], _SMALL[row.residues])
    sureness[places] = _TENTHS[row.sureness]
    return letters.tobytes().decode(), sureness.tobytes().decode()

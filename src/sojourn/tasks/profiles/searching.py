"""Searching a database, a batch at a time: filters, then domains, and at the end E-values."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from operator import call
from typing import Any, Literal, NamedTuple

from sojourn.common.arrays import slices
from sojourn.common.checks import require_choice
from sojourn.engine.base import Engine
from sojourn.engine.choice import choose_engine
from sojourn.errors import DataError, ModelError, SojournError
from sojourn.files.hits import Domain, Hit
from sojourn.files.hmmer3 import THRESHOLDS, ProfileFields
from sojourn.tasks.profiles.arguments import ProteinData, batches_of, title_of
from sojourn.tasks.profiles.decoding import Decoder
from sojourn.tasks.profiles.domains import Scored, ScoredDomain, score_protein
from sojourn.tasks.profiles.filters import Part, candidates, tail_p_value, tail_score
from sojourn.tasks.profiles.profile import Profile
from sojourn.tasks.profiles.scorer import Scorer

REPORTED_E_VALUE, SIGNIFICANT_E_VALUE = 10.0, 0.01

_PROFILES_AT_ONCE = 64  # only so many have their tables in memory
_DOMAINS_MAY_ADD = 1.0  # bits: near the threshold, a sum over domains stays within this of the Forward score


class _Found(NamedTuple):
    target: str
    description: str
    length: int
    scored: Scored


@dataclass(frozen=True)
class _Settings:
    max_e_value: float
    threshold: str | None
    filters: bool
    corrects_bias: bool
    title: str

    def least_bits(self, profile: ProfileFields, n_proteins: int, of_domain: bool = False) -> float:
        """The score to be reported. It can only rise as more proteins are searched."""
        if self.threshold:
            return profile.thresholds[self.threshold][of_domain]
        assert profile.calibration is not None
        return tail_score(profile.calibration.forward, self.max_e_value / max(n_proteins, 1))


def search(
    profiles: Profile | Iterable[Profile],
    proteins: ProteinData,
    *,
    max_e_value: float = REPORTED_E_VALUE,
    threshold: Literal["GA", "TC", "NC"] | None = None,
    filters: bool = True,
    correct_bias: bool = True,
    engine: Engine | None = None,
    on_searched: Callable[[float], None] = lambda share: None,
) -> list[Hit]:
    """Find the proteins that match each profile, and their domains.

    Args:
        profiles: One or many, each calibrated.
        proteins: The path of a FASTA file, which is read a batch at a time; strings by name or in a list; or
            `Proteins`.
        max_e_value: The largest E-value to report, of a protein and of a domain within it.
        threshold: Report by each profile's curated scores instead. "GA" is Pfam's gathering threshold.
        filters: False gives every protein the full model, which finds weak hits at several times the cost.
        correct_bias: Whether to take off the part of a score that composition alone explains.
        engine: By default, every core. The result is the same on any number.
        on_searched: Called now and then with the share of a file that has been searched.

    Returns:
        The hits of each profile in turn, best first.

    Examples:
        >>> from sojourn.tasks.profiles import Alignment, build
        >>> profile = build(Alignment(["a", "b"], ["MKWVYCHDEWLF", "MRWIYCHEEWLF"]))
        >>> hits = search(profile, {"kin": "GSGSMKWIYCHDEWLFGS", "other": "PLSTEQNGVRTSLK"})
        >>> [(hit.target, hit.domains[0].alignment) for hit in hits]
        [('kin', (5, 16))]
    """
    queries = [profiles] if isinstance(profiles, Profile) else list(profiles)
    if not (isinstance(max_e_value, int | float) and max_e_value > 0):
        raise SojournError(f"the largest E-value is {max_e_value!r}, but must be a number above 0")
    if threshold is not None:
        require_choice("threshold", threshold, *THRESHOLDS)
    for profile in queries:
        _check(profile, threshold)
    settings = _Settings(max_e_value, threshold, filters, correct_bias, title_of(proteins))
    found, n_proteins = _search_all(queries, proteins, settings, choose_engine(engine), on_searched)
    return [hit for pair in zip(queries, found, strict=True) for hit in _hits(*pair, n_proteins, settings)]


def _check(profile: Profile, threshold: str | None) -> None:
    if not isinstance(profile, Profile):
        raise ModelError(f"search needs profiles, such as read_profiles gives, not {profile!r:.40}")
    if profile.calibration is None:
        cure = "its three STATS lines are missing; build it again" if profile.place else "call calibrated()"
        raise DataError(f"the profile {profile.name!r} is not calibrated: {cure}", place=profile.place)
    if threshold and threshold not in profile.thresholds:
        raise DataError(f"the profile {profile.name!r} has no {threshold} threshold", place=profile.place)


def _search_all(
    profiles: list[Profile],
    proteins: ProteinData,
    settings: _Settings,
    engine: Engine,
    on_searched: Callable[[float], None],
) -> tuple[list[list[_Found]], int]:
    """What may be reported for each profile, and the number of proteins."""
    shares, searched = [0.0], 0.0
    batches = batches_of(proteins, shares.append)
    found: list[list[_Found]] = [[] for _ in profiles]
    n_proteins, batch = 0, next(batches, None)
    while batch and profiles:
        n_proteins, read, parts = n_proteins + len(batch), shares[-1], Part.all_of(batch, len(profiles))
        if settings.filters:
            engine.map(lambda part: part.dealt, parts)
        for group in slices(len(profiles), _PROFILES_AT_ONCE):
            tasks: list[Callable[[], Any]] = [
                partial(_search_part, scorer, part, n_proteins, settings)
                for scorer in map(Scorer, profiles[group])
                for part in parts
            ]
            if group.start == 0:  # one thread reads the next batch while the others search this one
                reading: Callable[[], Any] = partial(next, batches, None)
                batch, *results = engine.map(call, [reading, *tasks])
            else:
                results = engine.map(call, tasks)
            for number, result in enumerate(results):
                found[group.start + number // len(parts)] += result
            on_searched(searched + (read - searched) * group.stop / len(profiles))
        searched = read
    return found, n_proteins


def _search_part(scorer: Scorer, part: Part, n_proteins: int, settings: _Settings) -> list[_Found]:
    proteins, least = part.proteins, settings.least_bits(scorer.profile, n_proteins)
    if settings.filters:
        chosen = candidates(scorer, part)
    else:
        bits = scorer.forward_bits(proteins.codes, part.starts, part.lengths)
        chosen = zip(part.numbers[bits >= least - _DOMAINS_MAY_ADD].tolist(), repeat(-math.inf))
    decoder, found = Decoder(scorer), []
    for number, least_forward in chosen:
        residues = proteins.residues(number)
        try:
            scored = score_protein(decoder, residues, settings.corrects_bias, least_forward)
        except SojournError as error:
            raise DataError(str(error), place=f"{settings.title}, record {proteins.name(number)!r}") from None
        if scored and scored.bits >= least:
            found.append(_Found(proteins.name(number), proteins.description(number), len(residues), scored))
    return found


def _hits(profile: Profile, found: list[_Found], n_proteins: int, settings: _Settings) -> Iterator[Hit]:
    """Those that pass the threshold now that the proteins are counted, with their E-values."""
    assert profile.calibration is not None
    tail, least = profile.calibration.forward, settings.least_bits(profile, n_proteins)
    reported = [each for each in found if each.scored.bits >= least]
    least_domain = settings.least_bits(profile, len(reported), of_domain=True)
    for target, description, length, scored in sorted(
        reported, key=lambda each: (-each.scored.bits, each.target)
    ):
        e_value, domains = tail_p_value(tail, scored.bits) * n_proteins, []
        for domain in _distinct(scored.domains):
            p_value = tail_p_value(tail, domain.bits)
            conditional = p_value * len(reported)
            is_significant = max(e_value, conditional) <= SIGNIFICANT_E_VALUE
            if settings.threshold:
                is_significant = domain.bits >= least_domain
            domains.append(Domain(*domain, p_value * n_proteins, conditional, is_significant))
        passing = tuple(domain for domain in domains if domain.bits >= least_domain)
        best = max(domains, key=lambda domain: domain.bits)
        yield Hit(
            target,
            description,
            length,
            profile,
            scored.bits,
            scored.bias,
            e_value,
            passing,
            best,
            scored.counts,
        )


def _distinct(domains: Sequence[ScoredDomain]) -> list[ScoredDomain]:
    """Of overlapping envelopes that give the same alignment, only the best."""
    best: dict[tuple[int, int], float] = {}
    for domain in domains:
        best[domain.alignment] = max(best.get(domain.alignment, -math.inf), domain.bits)
    return [domain for domain in domains if domain.bits == best[domain.alignment]]

"""Profiles against pyhmmer on simulated families, and HMMER's answers on real ones."""

import io
from collections import defaultdict

import numpy as np
import pyhmmer
import pytest
from Bio import AlignIO, SearchIO
from numpy.testing import assert_allclose
from proteins import random_alignment, random_protein
from pyhmmer import easel, plan7

from sojourn.tasks import profiles

AMINO = easel.Alphabet.amino()
FAMILIES = {"fn3": "sto", "globins4": "sto", "Pkinase": "sto", "Aldedh": "afa"}


def digital(proteins):
    sequences = (
        easel.TextSequence(name=name, sequence=text).digitize(AMINO) for name, text in proteins.items()
    )
    return easel.DigitalSequenceBlock(AMINO, sequences)


def assert_same_profile(ours, theirs):
    assert ours.columns == theirs.columns
    assert_allclose(ours.effective_sequences, theirs.effective_sequences, atol=0.011)
    for name in ("match", "insert", "moves", "composition"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=0.003)
    assert_allclose(ours.calibration.forward.slope, theirs.calibration.forward.slope, atol=2e-4)
    assert_allclose(ours.calibration, theirs.calibration, atol=0.6)  # both are estimated from random proteins


@pytest.mark.parametrize(("n_rows", "width"), [(1, 30), (2, 40), (5, 25), (12, 90), (40, 60), (150, 130)])
def test_build(tmp_path, n_rows, width):
    alignment = random_alignment(np.random.default_rng(n_rows), n_rows, width)
    profiles.write_alignment(alignment, tmp_path / "a.sto")
    with easel.MSAFile(tmp_path / "a.sto", digital=True, alphabet=AMINO) as file:
        theirs = plan7.Builder(AMINO).build_msa(file.read(), plan7.Background(AMINO))[0]
    with open(tmp_path / "a.hmm", "wb") as file:
        theirs.write(file)
    assert_same_profile(profiles.build(alignment), *profiles.read_profiles(tmp_path / "a.hmm"))


@pytest.fixture(scope="module", params=[14, 45, 140])
def family(request, tmp_path_factory):
    """A profile of ours, the same as pyhmmer reads our file, and proteins with whole and broken copies."""
    rng, path = np.random.default_rng(request.param), tmp_path_factory.mktemp("family") / "x.hmm"
    profiles.write_profiles(profiles.build(random_alignment(rng, 20, request.param, fragments=False)), path)
    (profile,) = profiles.read_profiles(path)
    proteins = {f"r{number}": random_protein(rng, rng.integers(1, 400)) for number in range(300)}
    for number in range(60):
        copies = [
            copy[rng.integers(len(copy) // 2) :] for copy in profile.sample(rng.integers(1, 5), seed=rng)
        ]
        proteins[f"k{number}"] = "".join(
            copy + random_protein(rng, rng.choice([0, 3, 60])) for copy in copies
        )
    whole = profile.consensus.upper()
    proteins |= {"odd": f"{whole[:6]}XBZJUO{whole[12:]}*", "biased": whole[:4] * 50}
    with plan7.HMMFile(path) as file:
        return profile, file.read(), proteins


@pytest.mark.parametrize("filters", [True, False])
def test_search(family, filters):
    profile, query, proteins = family
    options = {} if filters else {"F1": 1, "F2": 1, "F3": 1, "bias_filter": False}
    (theirs,) = pyhmmer.hmmsearch([query], digital(proteins), cpus=1, **options)
    ours = {hit.target: hit for hit in profiles.search(profile, proteins, filters=filters)}
    assert len(theirs.reported) > 5
    assert {hit.name for hit in theirs.reported} <= ours.keys()
    assert filters or len(ours) == len(theirs.reported)
    n_same = 0
    for hit in theirs.reported:
        own = ours[hit.name]
        assert_allclose(own.bits, hit.score, atol=0.5 if own.counts.clustered else 0.01)
        assert_allclose(own.e_value, hit.evalue, rtol=0.5 if own.counts.clustered else 0.01)
        spans = [
            ((each.env_from, each.env_to), (each.alignment.target_from, each.alignment.target_to))
            for each in hit.domains.reported
        ]
        n_same += [domain[:2] for domain in own.domains] == spans
    assert n_same >= 0.9 * len(theirs.reported)  # rounding may tip a drawn path


def test_align(family, tmp_path):
    profile, query, _ = family
    rng = np.random.default_rng(0)
    proteins = {
        f"p{n}": random_protein(rng, n % 4) + text for n, text in enumerate(profile.sample(30, seed=0))
    }
    written = io.BytesIO()
    pyhmmer.hmmalign(query, digital(proteins), all_consensus_cols=True).write(written, "stockholm")
    profiles.write_alignment(profiles.align(profile, proteins), tmp_path / "ours.sto")
    (tmp_path / "theirs.sto").write_bytes(written.getvalue())
    ours, theirs = (AlignIO.read(tmp_path / f"{whose}.sto", "stockholm") for whose in ("ours", "theirs"))
    assert [(row.id, row.seq) for row in ours] == [(row.id, row.seq) for row in theirs]
    assert (
        ours.column_annotations["reference_annotation"] == theirs.column_annotations["reference_annotation"]
    )
    sureness = [
        [list(row.letter_annotations["posterior_probability"]) for row in each] for each in (ours, theirs)
    ]
    assert np.mean(np.equal(*sureness)) > 0.999


def read_table(path, kind):
    """As Biopython reads it: for each target, its scores and then its domains' spans and scores."""
    found = defaultdict(list)
    for hit in (hit for query in SearchIO.parse(path, kind) for hit in query):
        found[hit.id, hit.description] += [hit.bitscore, hit.bias, np.log10(hit.evalue or 1e-300)]
        for hsp in hit:
            found[hit.id, hit.description] += [hsp.bitscore, hsp.bias]
            if kind == "hmmer3-tab":
                found[hit.id, hit.description] += [
                    hit.domain_exp_num,
                    hit.region_num,
                    hit.domain_included_num,
                ]
            else:
                found[hit.id, hit.description] += [
                    *hsp.hit_range,
                    *hsp.query_range,
                    hsp.env_start,
                    hsp.env_end,
                ]
    return found


@pytest.mark.parametrize("mode", ["default", "max"])
@pytest.mark.parametrize("name", FAMILIES)
def test_real_searches(shared_data, tmp_path, name, mode):
    folder, is_default = shared_data / "profiles", mode == "default"
    queries = profiles.read_profiles(folder / f"{name}.hmm")
    hits = profiles.search(queries, folder / "proteins.fa.gz", filters=is_default, correct_bias=is_default)
    profiles.write_protein_table(hits, tmp_path / "tbl")
    profiles.write_domain_table(hits, tmp_path / "domtbl")
    for suffix, kind in (("tbl", "hmmer3-tab"), ("domtbl", "hmmsearch3-domtab")):
        ours = read_table(tmp_path / suffix, kind)
        theirs = read_table(folder / "answers" / f"{name}.{mode}.{suffix}", kind)
        assert ours.keys() == theirs.keys()
        for target, numbers in theirs.items():
            assert_allclose(ours[target], numbers, atol=0.11)


@pytest.mark.parametrize("name", FAMILIES)
def test_real_alignments_give_the_same_profiles_and_members(shared_data, name):
    folder = shared_data / "profiles"
    ours = profiles.build(*profiles.read_alignments(folder / f"{name}.{FAMILIES[name]}"))
    (theirs,) = profiles.read_profiles(folder / f"{name}.hmm")
    assert_same_profile(ours, theirs)
    assert (ours.name, ours.accession, ours.thresholds) == (name, theirs.accession, theirs.thresholds)
    found, members = (
        {hit.target for hit in profiles.search(profile, folder / "proteins.fa.gz", max_e_value=e_value)}
        for profile, e_value in ((ours, 0.02), (theirs, 0.01))
    )
    assert members <= found


@pytest.mark.parametrize("name", ["fn3", "globins4", "Pkinase"])
def test_real_proteins_align_the_same(shared_data, name):
    folder = shared_data / "profiles"
    ours = profiles.align(*profiles.read_profiles(folder / f"{name}.hmm"), folder / f"{name}.unaligned.fa")
    (theirs,) = profiles.read_alignments(folder / "answers" / f"{name}.hmmalign.sto")
    assert (ours.names, ours.rows) == (theirs.names, theirs.rows)

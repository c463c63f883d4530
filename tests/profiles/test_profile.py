"""A profile as a user holds it: searching with it, its E-values, and its life as an ordinary model."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from proteins import random_alignment, random_profile, random_protein

import sojourn as sj
from sojourn import plot
from sojourn.files import fasta
from sojourn.tasks import profiles
from sojourn.tasks.profiles import filters, searching


@pytest.fixture(scope="module")
def profile():
    return profiles.build(random_alignment(np.random.default_rng(0), 20, 70))


@pytest.fixture(scope="module")
def proteins(profile):
    rng = np.random.default_rng(1)
    others = {f"r{number}": random_protein(rng, rng.integers(20, 300)) for number in range(200)}
    members = {f"k{n}": "".join(profile.sample(1 + n % 3, seed=n)) for n in range(20)}
    return dict(sorted((others | members).items(), key=lambda item: item[1]))


def summary(hits):
    return [(hit.profile.name, hit.target, hit.bits, hit.e_value, hit.domains) for hit in hits]


def test_threads_batches_and_groups_change_nothing(profile, proteins, tmp_path, monkeypatch):
    queries = [
        profile,
        random_profile(np.random.default_rng(0), 9).calibrated(),
        replace(profile, name="copy"),
    ]
    whole = summary(profiles.search(queries, proteins, engine=sj.Threads(1)))
    assert {target for name, target, *_ in whole if name == "copy"} >= {f"k{n}" for n in range(2, 20, 3)}
    (tmp_path / "p.fa").write_text("".join(f">{name}\n{text}\n" for name, text in proteins.items()))
    monkeypatch.setattr(fasta, "_READ_SIZE", 5000)
    monkeypatch.setattr(filters, "_PART_RESIDUES", 1500)
    monkeypatch.setattr(searching, "_PROFILES_AT_ONCE", 2)
    shares = []
    hits = profiles.search(queries, tmp_path / "p.fa", engine=sj.Threads(3), on_searched=shares.append)
    assert summary(hits) == whole
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_e_values_count_the_hits_among_random_proteins(profile):
    rng = np.random.default_rng(2)
    proteins = [random_protein(rng, length) for length in rng.integers(50, 400, 10_000)]
    hits = profiles.search(profile, proteins, filters=False, correct_bias=False, max_e_value=100)
    assert 50 < len(hits) < 150
    assert hits[0].e_value > 0.01


def test_curated_thresholds_decide_what_is_reported(profile, proteins):
    hits = profiles.search(profile, proteins)
    least = float(np.median([hit.bits for hit in hits])), hits[0].best_domain.bits - 8
    kept = profiles.search(replace(profile, thresholds={"GA": least}), proteins, threshold="GA")
    assert [(hit.target, [domain.envelope for domain in hit.domains]) for hit in kept] == [
        (hit.target, [domain.envelope for domain in hit.domains if domain.bits >= least[1]])
        for hit in hits
        if hit.bits >= least[0]
    ]


def test_a_profile_is_an_ordinary_model(profile, tmp_path):
    model = profile.to_hmm()
    sj.save(model, tmp_path / "model.json")
    back = profile.with_hmm(sj.load(tmp_path / "model.json"))
    for name in ("match", "insert", "moves"):
        assert_allclose(getattr(back, name), getattr(profile, name), atol=1e-12)
    best, size = profile.consensus.upper(), len(profile)
    (names,) = sj.full_path(model, best[:20] + best[24:]).names
    assert (names[0], names[-1]) == ("Begin", "End")
    assert [int(name[1:]) for name in names[1:-1]] == list(range(1, size + 1))
    assert sum(name[0] == "D" for name in names) == 4
    with pytest.raises(sj.ModelError, match="does not have the states and moves"):
        profile.with_hmm(random_profile(np.random.default_rng(0), 5).to_hmm())


def test_refining_on_unaligned_members_finds_their_kin_better():
    truth = random_profile(np.random.default_rng(3), 25)
    rough = profiles.build(profiles.align(truth, truth.sample(2, seed=0)))
    refined, kin = rough.refine(truth.sample(100, seed=1), max_iter=10), truth.sample(50, seed=2)
    assert refined.scores(kin).mean() > rough.scores(kin).mean() + 5
    assert refined.calibration != rough.calibration


@pytest.mark.parametrize("row", ["W", "MK", "XXXXXXXX", "A" * 50])
def test_the_least_alignments_give_usable_profiles(row):
    profile = profiles.build(profiles.Alignment(["a", "gaps"], [row, "-" * len(row)]))
    assert np.isfinite(profile.calibration).all()
    assert profiles.align(profile, ["*", "M", row]).rows[2].replace(".", "").replace("-", "").upper() == row
    assert len(profiles.search(profile, [row, "*"], filters=False)) <= 1


def test_a_logo_stacks_each_node_to_its_information(profile):
    ax = plot.logo(profile, 3, 12, ax=Figure().add_subplot())
    boxes = [path.get_extents() for path in ax.collections[0].get_paths()]
    tops = [max(box.y1 for box in boxes if abs(box.x0 + box.x1 - 2 * node) < 0.01) for node in range(3, 13)]
    assert_allclose(tops, profile.information[2:12])


def test_bad_arguments_are_explained(profile):
    for call, message in [
        (lambda: profiles.search(replace(profile, calibration=None), ["MKV"]), r"call calibrated\(\)"),
        (lambda: profiles.search("x.hmm", ["MKV"]), "needs profiles"),
        (lambda: profiles.search(profile, ["MKV"], max_e_value=0), "above 0"),
        (lambda: profiles.search(profile, [b"MKV"]), "a name and a string"),
        (lambda: profiles.search(profile, {"p": "MK1"}), "record 'p', residue 3: '1' is not"),
        (lambda: profiles.align([profile], ["MKV"]), "needs one profile"),
        (lambda: profiles.build("x.sto"), "needs an Alignment"),
        (lambda: replace(profile, match=profile.match / 2), "match emissions of node 1 sum to 0.5"),
        (lambda: replace(profile, moves=profile.moves[1:]), "moves has shape"),
    ]:
        with pytest.raises(sj.SojournError, match=message):
            call()

"""The profile kernels against the general engine on the same model, and that against every path."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from proteins import LocalModel, random_profile, random_protein

from sojourn.kernels.profile import ungapped
from sojourn.tasks.profiles import Profile, Proteins, align
from sojourn.tasks.profiles.calibration import viterbi_bits
from sojourn.tasks.profiles.decoding import Decoder
from sojourn.tasks.profiles.scorer import BIT, FREE_LOOPS, Scorer, null_score


def residues(protein):
    return Proteins.of(protein).residues(0)


@pytest.mark.parametrize("many", [True, False])
@pytest.mark.parametrize(("size", "length"), [(1, 3), (2, 4), (4, 3)])
def test_the_general_engine_sums_every_path(size, length, many):
    rng = np.random.default_rng(size)
    model, protein = (
        LocalModel(random_profile(rng, size, gappy=True), length, many),
        random_protein(rng, length),
    )
    assert_allclose(model.log_odds(protein), model.enumerated_log_odds(protein), atol=1e-5)


@pytest.mark.parametrize("size", [1, 2, 7, 8, 9, 35])
def test_forward_in_lanes_and_along_the_profile(size):
    rng = np.random.default_rng(size)
    profile = random_profile(rng, size, gappy=size < 30)
    proteins = [random_protein(rng, length) for length in rng.integers(1, 60, 17)]
    proteins[3] = "".join(profile.sample(8, seed=0))  # high enough to be rescaled
    right = np.array([LocalModel(profile, len(protein)).log_odds(protein) for protein in proteins])
    lengths = np.array(list(map(len, proteins)))
    assert_allclose(profile.scores(proteins), (right - null_score(lengths)) / BIT, atol=1e-3)
    decoder = Decoder(Scorer(profile))
    assert_allclose([decoder.regions(residues(each), -np.inf)[0] for each in proteins], right, atol=1e-3)


def test_forbidden_moves_and_residues_stay_forbidden():
    rng = np.random.default_rng(0)
    given = random_profile(rng, 12, gappy=True)
    moves, match = given.moves.copy(), given.match.copy()
    moves[2, :3], moves[3, 5:], moves[5, :3], moves[5, 5:] = [1, 0, 0], [1, 0], [0, 0, 1], [0, 1]
    match[7] = np.eye(20)[0]
    profile, protein = Profile("zeros", match, given.insert, moves), given.consensus.upper() * 2
    right = LocalModel(profile, len(protein)).log_odds(protein)
    assert_allclose(profile.scores([protein]) * BIT + null_score(len(protein)), right, atol=1e-3)


@pytest.mark.parametrize("size", [3, 20, 60])
def test_posteriors_of_one_domain(size):
    rng = np.random.default_rng(size)
    profile = random_profile(rng, size)
    protein = random_protein(rng, 5) + profile.sample(seed=1)[0] + random_protein(rng, 4)
    local = LocalModel(profile, len(protein), many=False)
    aligned = Decoder(Scorer(profile)).align(residues(protein), len(protein))
    assert_allclose(aligned.score, local.log_odds(protein), atol=1e-3)
    states = [
        f"M{node}" if node > 0 else f"I{-node}" if node else "n" if at < aligned.start else "c"
        for at, node in enumerate(aligned.nodes)
    ]
    smoothed = local.as_hmm()[0].smooth(protein)
    assert_allclose(
        aligned.sureness, smoothed[range(len(protein)), list(map(local.emitting.index, states))], atol=1e-4
    )


@pytest.mark.parametrize("seed", range(6))
def test_no_path_is_more_accurate_or_scores_higher(seed):
    rng = np.random.default_rng(seed)
    profile, protein = random_profile(rng, 4, gappy=True), random_protein(rng, 4)
    local = LocalModel(profile, 4, many=False)
    smoothed = local.as_hmm()[0].smooth(protein)
    sums = [
        smoothed[range(4), list(map(local.emitting.index, path))].sum()
        for path, _ in local.every_path(protein)
    ]
    assert_allclose(Decoder(Scorer(profile)).align(residues(protein), 4).accuracy * 4, max(sums), atol=1e-5)
    free_loops = LocalModel(profile, 4)
    free_loops.edges |= {(flank, flank.lower()): 1.0 for flank in "NJC"}
    best = np.log(max(odds for _, odds in free_loops.every_path(protein)))
    found = viterbi_bits(Scorer(profile), np.array([residues(protein)]))
    assert_allclose(found * BIT + FREE_LOOPS + null_score(4), best)


@pytest.mark.parametrize("size", [60, 900])
def test_the_better_of_two_domains_is_aligned_even_beyond_the_range_of_floats(size):
    profile = random_profile(np.random.default_rng(0), size)
    best = profile.consensus.upper()
    weaker = best[: size * 9 // 10]
    assert align(profile, [weaker + best]).rows == [weaker.lower() + best]


@pytest.mark.parametrize("size", [1, 5, 70])
def test_the_ungapped_filter_finds_each_best_diagonal(size):
    rng = np.random.default_rng(size)
    scores = rng.integers(-12, 9, (size, 32)).astype(np.int8)
    scores[:, 26:], scores[:, 19] = -128, 20  # a run of Y saturates
    texts = ["".join(rng.choice(list("ACDEFGHIKLMNPQRSTVWYBJZOUX*"), n)) for n in rng.integers(1, 40, 100)]
    proteins = Proteins.of([*texts, "Y" * 30, "Y" * 31, "Y" * 32, *texts[:40]])
    right = []
    for number in range(len(proteins)):
        cells, best = np.zeros(size + 1, int), 0
        for code in proteins.residues(number):
            cells[1:] = np.clip(cells[:-1] + scores[:, code], 0, 255)
            best = max(best, cells.max())
        right.append(best)
    dealt = ungapped.deal(proteins.codes, proteins.starts, proteins.lengths)
    assert_array_equal(ungapped.best_segments(scores, dealt), right)


def test_the_filter_is_the_same_on_a_processor_without_avx2(tmp_path):
    script = "import test_profile_kernels as t; t.test_the_ungapped_filter_finds_each_best_diagonal(70)"
    folder = Path(__file__).parent
    path = os.pathsep.join([str(folder), str(folder.parent), *sys.path])
    changes = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | changes | {"PYTHONPATH": path}, check=True
    )

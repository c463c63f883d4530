import numpy as np
import pytest
from numpy.testing import assert_allclose

import sojourn as sj

MATRIX = [[0.9, 0.1], [0.2, 0.8]]


def test_a_large_vocabulary_of_strings_is_counted_saved_and_sampled(tmp_path):
    rng = np.random.default_rng(0)
    labels, codes = rng.integers(2, size=30_000), np.append(np.arange(20_000), rng.integers(100, size=10_000))
    vocabulary = np.array([f"wörd {code:05}" for code in range(20_000)], dtype=object)
    model = sj.fit(sj.Sequences(vocabulary[codes], labels=labels), sj.Categorical(smoothing=0.5)).model
    counts = np.array([np.bincount(codes[labels == k], minlength=20_000) for k in (0, 1)]) + 0.5
    assert model.emission.symbols == tuple(vocabulary)
    assert_allclose(model.emission.probabilities, counts / counts.sum(axis=1, keepdims=True))
    sj.save(model, tmp_path / "words.json")
    words = model.sample(50, seed=0)[0]
    assert sj.load(tmp_path / "words.json").log_likelihood(words) == model.log_likelihood(words) > -np.inf
    with pytest.raises(sj.DataError, match=r"row 1: .* has 'other', which is not among .*, \.\.\.$"):
        model.decode(["wörd 00001", "other"])


@pytest.mark.parametrize(
    ("symbols", "stranger"), [(["a", "b"], "c"), ([10, 20], 30), ([0, 1], 2), ([0, 1], -1)]
)
def test_an_unseen_symbol_is_an_error_or_says_nothing(symbols, stranger):
    strict, lenient = (
        sj.HMM(MATRIX, sj.Categorical([[0.7, 0.3], [0.1, 0.9]], symbols, unseen=unseen))
        for unseen in ("error", "missing")
    )
    first, second = symbols
    with pytest.raises(sj.DataError, match=f"row 1: column 0 has {stranger!r}, which is not among"):
        strict.log_likelihood([first, stranger, second])
    either = np.logaddexp(*(strict.log_likelihood([first, symbol, second]) for symbol in symbols))
    assert_allclose(lenient.log_likelihood([first, stranger, second]), either)
    assert_allclose(strict.log_likelihood([first, None, second]), either)


def test_smoothing_keeps_a_listed_symbol_possible():
    def fitted(smoothing):
        return sj.fit("aab", sj.Categorical(symbols="abc", smoothing=smoothing), states=1).model

    assert_allclose(fitted(1).emission.probabilities, [[3 / 6, 2 / 6, 1 / 6]])
    assert fitted(0).log_likelihood("c") == -np.inf


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sj.Categorical(unseen="skip"), "unseen is 'skip'"),
        (lambda: sj.Categorical(smoothing=-1), "smoothing is -1"),
        (lambda: sj.Categorical([[0.5, 0.5]], "abc"), "3 symbols but probabilities for 2"),
        (lambda: sj.Categorical(symbols="aba"), "'a', which appears twice"),
        (lambda: sj.fit([1, 2.5], sj.Categorical(), 2), "row 1: .* 2.5, but symbols to be learnt"),
        (lambda: sj.fit([None, None], sj.Categorical(), 2), "only missing cells"),
    ],
)
def test_errors(build, message):
    with pytest.raises(sj.SojournError, match=message):
        build()

from itertools import product

import numpy as np
import pytest
from scipy.special import logsumexp

import sojourn as sj
from sojourn.emissions.markov_categorical import count_words, interpolated, words
from sojourn.testing import check_emission

MOVES = np.array([[0.9, 0.1], [0.2, 0.8]])


def family(order, period=1, size=2, **options):
    table = np.random.default_rng(order).dirichlet(np.full(size, 1.5), (2, period * size**order))
    columns = ["base", "position"] if period > 1 else None
    return sj.MarkovCategorical(order, table, "abcd"[:size], period=period, columns=columns, **options)


@pytest.mark.parametrize(
    "emission", [family(0, size=3), family(2), family(1, size=3, smoothing=5), family(1, period=3)]
)
def test_it_passes_the_checks_of_any_family(emission):
    check_emission(emission)


@pytest.mark.parametrize(("order", "period"), [(1, 1), (2, 1), (2, 3)])
def test_it_agrees_with_enumeration(order, period):
    emission, codes = family(order, period), [0, 1, 1, 0, 1, 0, 0, 1]
    model = sj.HMM(MOVES, emission, start=[0.4, 0.6])
    tables = emission.probabilities.reshape(2, period, *[2] * (order + 1))
    weights = {
        path: np.log([0.4, 0.6][path[0]] * MOVES[path[:-1], path[1:]].prod())
        + sum(np.log(tables[path[t], (t + 1) % period, *codes[t - order : t + 1]]) for t in range(order, 8))
        for path in product(range(2), repeat=8)
    }
    letters = np.array(["a", "b"])[codes]
    data = {"position": np.arange(1, 9), "base": letters} if period > 1 else letters
    total = logsumexp(list(weights.values()))
    assert model.log_likelihood(data) == pytest.approx(total)
    assert tuple(model.decode(data).states) == max(weights, key=weights.get)
    expected = sum(np.array(path) * np.exp(weight - total) for path, weight in weights.items())
    np.testing.assert_allclose(np.asarray(model.smooth(data))[:, 1], expected)


def test_a_context_stops_at_a_sequence_and_at_a_missing_symbol():
    model = sj.HMM([[1]], sj.MarkovCategorical(1, [[[0.9, 0.1], [0.3, 0.7]]]))
    assert model.log_likelihood([np.array([0, 1]), np.array([0, 0])]) == pytest.approx(np.log(0.1 * 0.9))
    assert model.log_likelihood([0, 1, np.nan, 1, 0]) == pytest.approx(np.log(0.1 * 0.3))


def test_a_live_filter_keeps_the_context():
    model = sj.HMM(MOVES, sj.MarkovCategorical(2, family(2).probabilities, symbols=[1, 0]))
    x, _ = model.sample(30, seed=0)
    np.testing.assert_allclose(model.filter(x[20:], after=x[:20]), model.filter(x)[20:])
    live = sj.Filter(model)
    for symbol in x:
        live.update(symbol)
    assert live.log_likelihood == pytest.approx(model.log_likelihood(x))


def test_a_forecast_follows_the_context():
    table = np.array([[0.9, 0.1], [0.3, 0.7]])
    ahead = sj.forecast(sj.HMM([[1]], sj.MarkovCategorical(1, [table])), [0, 0, 1], steps=3)
    expected = [np.linalg.matrix_power(table, step)[1, 1] for step in (1, 2, 3)]
    np.testing.assert_allclose(np.ravel(ahead.mean), expected, atol=0.02)


def test_interpolation_by_hand():
    counts = np.array([[3.0, 1.0], [0.0, 0.0]])
    shorter = (np.array([3, 1]) + 2 * 0.5) / (4 + 2)
    np.testing.assert_allclose(interpolated(counts, 2), [(counts[0] + 2 * shorter) / 6, shorter])


def test_an_unseen_context_follows_its_latest_symbols():
    text = "abcabcabcabc"
    fitted = sj.fit(text, sj.MarkovCategorical(2, smoothing=1), states=1).model.emission.probabilities[0]
    counts = count_words(words(np.arange(12) % 3, 2, 3), 0, 1, 9, np.ones((12, 1)), 3)[0]
    np.testing.assert_allclose(fitted, interpolated(counts, 1))
    assert fitted.reshape(3, 3, 3)[2, 1].argmax() == 2  # "cb" is unseen, and "b" is followed by "c"


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sj.MarkovCategorical(2, [[[0.5, 0.5]] * 2]), "need states by 4 contexts by 2 symbols"),
        (lambda: sj.MarkovCategorical(period=3), "goes with two columns"),
        (lambda: sj.fit("abab", sj.MarkovCategorical(4), states=1), "order 4 leaves nothing to fit"),
        (lambda: sj.fit("abcd" * 9, sj.MarkovCategorical(20), states=2), "too many"),
        (lambda: sj.HMM(MOVES, family(1)).smooth("abx"), "'x', which is not among the model's symbols"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(sj.SojournError, match=message):
        build()

import numpy as np
import pytest

import sojourn as sj
from sojourn.tasks.classifier import SequenceClassifier


def coin(heads):
    return sj.HMM([[1.0]], sj.Categorical([[heads, 1 - heads]], symbols=["H", "T"]))


def ramps(count, seed):
    """Rising and falling sequences of the same values, which only their order tells apart."""
    rng = np.random.default_rng(seed)
    y = ["up", "down", "up"] * count
    lines = [np.linspace(-1, 1, rng.integers(12, 30)) * (1 if name == "up" else -1) for name in y]
    return [line + rng.normal(0, 0.3, len(line)) for line in lines], y


def test_probabilities_follow_bayes_rule():
    classifier = SequenceClassifier({"fair": coin(0.5), "loaded": coin(0.9)}, shares=[0.75, 0.25])
    x = sj.Sequences("HHHHT", lengths=[3, 2])
    joint = np.array([[0.75 * 0.125, 0.25 * 0.729], [0.75 * 0.25, 0.25 * 0.09]])
    np.testing.assert_allclose(classifier.probabilities(x), joint / joint.sum(axis=1, keepdims=True))
    assert classifier.predict(x).tolist() == ["loaded", "fair"]


def test_order_tells_classes_apart():
    x, y = ramps(5, seed=0)
    classifier = SequenceClassifier.fit(x, y, sj.Gaussian(), 3, transitions=sj.LeftToRight(), restarts=1)
    assert classifier.classes == ("down", "up")
    np.testing.assert_allclose(classifier.shares, [1 / 3, 2 / 3])
    x, y = ramps(10, seed=1)
    assert classifier.predict(x).tolist() == y


def test_a_symbol_that_only_another_class_has_rules_a_class_out():
    x = sj.Sequences("aabbcc", lengths=[3, 3])
    classifier = SequenceClassifier.fit(x, [1, 2], sj.Categorical(), 1)
    assert classifier.probabilities(sj.Sequences("acb", lengths=[1, 2])).tolist() == [[1, 0], [0, 1]]
    with pytest.raises(sj.ImpossibleSequenceError, match="sequence 1"):
        classifier.predict(sj.Sequences("bac", lengths=[1, 2]))


@pytest.mark.parametrize(
    ("y", "message"),
    [(["a"], "2 sequences"), (["a", None], "sequence 1 has no class"), ([1, np.nan], "no class")],
)
def test_bad_classes_are_refused(y, message):
    with pytest.raises(sj.DataError, match=message):
        SequenceClassifier.fit([np.arange(4.0), np.arange(5.0)], y, sj.Gaussian(), 1)


def test_errors_and_warnings_name_the_class():
    with pytest.raises(sj.DataError, match=r"row 5 \(row 1 of sequence 1\).*class 'b'"):
        SequenceClassifier.fit([np.arange(4.0), np.array([0, np.inf, 1])], "ab", sj.Gaussian(), 1)
    with pytest.warns(sj.FitWarning, match="class 'b'"):
        SequenceClassifier.fit([np.arange(4.0), np.ones(3)], "ab", sj.Gaussian(), 1)


def test_saving_keeps_everything(tmp_path):
    classifier = SequenceClassifier({1: coin(0.5), "1": coin(0.9), "type": coin(0.2)}, [0.5, 0.25, 0.25])
    classifier.save(tmp_path / "c.json")
    loaded = SequenceClassifier.load(tmp_path / "c.json")
    assert loaded.classes == (1, "1", "type")
    np.testing.assert_array_equal(loaded.probabilities("HHT"), classifier.probabilities("HHT"))

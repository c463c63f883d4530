import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sojourn as sj
from sojourn.files.treebank import read_tagged
from sojourn.tasks.tagging import Tagger, tagger
from sojourn.tasks.tagging.trigrams import estimate_chain


def tagged(*lines):
    return [[tuple(item.rsplit("/", 1)) for item in line.split()] for line in lines]


ENGLISH = tagged(
    "the/DET dog/NOUN is/AUX running/VERB ./PUNCT",
    "the/DET cat/NOUN is/AUX jumping/VERB ./PUNCT",
    "we/PRON do/AUX n't/PART see/VERB Mr./PROPN Brown/PROPN 's/PART dog/NOUN ./PUNCT",
    "it/PRON is/AUX Paris/PROPN ,/PUNCT no/INTJ",
    "it/PRON is/AUX London/PROPN ,/PUNCT no/INTJ",
    "it/PRON is/AUX singing/VERB ./PUNCT",
    "it/PRON is/AUX lovely/ADJ ./PUNCT",
    "it/PRON is/AUX lonely/ADJ ./PUNCT",
    "it/PRON is/AUX 12/NUM ./PUNCT",
    "it/PRON is/AUX 7/NUM ./PUNCT",
    "l'/DET homme/NOUN",
)


@pytest.fixture(scope="module")
def english():
    return Tagger.fit(ENGLISH * 5)


@pytest.mark.parametrize(
    ("word", "tag"),
    [("zorping", "VERB"), ("wuggly", "ADJ"), ("Östersund", "PROPN"), ("345", "NUM"), ("LOVELY", "ADJ")],
)
def test_unseen_words_go_by_suffix_shape_and_other_cases(english, word, tag):
    assert english.tag([["it", "is", word]])[0][2] == tag


def test_the_tag_two_words_back_counts():
    model = Tagger.fit(tagged("a/A x/X w/P", "b/B x/X w/Q") * 20)
    assert model.tag(["a x w", "b x w"]) == [["A", "X", "P"], ["B", "X", "Q"]]


def test_a_common_word_has_a_state_of_its_own():
    model = Tagger.fit(tagged("a/X w/P", "b/X w/Q") * 40)
    assert model.tag(["a w", "B w"]) == [["X", "P"], ["X", "Q"]]


@given(st.integers(0, 10**6))
def test_the_tags_are_those_of_the_best_of_all_paths(seed):
    rng = np.random.default_rng(seed)
    training = [
        [("uvw"[rng.integers(3)], "PQ"[rng.integers(2)]) for _ in range(n)] for n in rng.integers(1, 9, 38)
    ]
    model, words = Tagger.fit(training), [str(word) for word in rng.choice(list("uvwZ"), 4)]
    log_densities = model._log_densities(words, np.arange(4) == 0)
    moves, start, _ = estimate_chain(model._trigrams, len(model._tag_of))
    a, b, c, d = paths = np.array(list(itertools.product(range(len(start)), repeat=4))).T
    chances = start[a] * moves.first_move[a, b] * moves.moves[a, b, c] * moves.moves[b, c, d]
    chances *= (1 - moves.end[paths[:3]]).prod(axis=0) * moves.end[d]
    scores = np.log(chances) + log_densities[np.arange(4)[:, None], paths].sum(axis=0)
    found = (np.array(model.tags)[model._tag_of[paths.T]] == model.tag([words])[0]).all(axis=1)
    assert scores[found].max() == pytest.approx(scores.max(), abs=1e-9)


def test_batches_and_empty_sentences_change_nothing(english, monkeypatch):
    sentences = [[word for word, _ in sentence] for sentence in [[], *ENGLISH, []]]
    monkeypatch.setattr(tagger, "WORDS_AT_ONCE", 7)
    assert english.tag(sentences) == [[], *([tag for _, tag in sentence] for sentence in ENGLISH), []]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("(Mr. Green's dog, no.)", "( Mr. Green 's dog , no . )"),
        ("We don\u2019t... see O'Neil!", "We do n\u2019t ... see O'Neil !"),
        ("l'eau is $3.50.", "l' eau is $ 3.50 ."),
        ("do n't see Brown 's dog .", "do n't see Brown 's dog ."),
        ("हिंदी है।", "हिंदी है ।"),
    ],
)
def test_text_is_cut_as_the_training_data_were(english, text, words):
    assert english.split(text) == words.split()


@given(st.lists(st.text(max_size=20) | st.text("'.n t,do", max_size=12), max_size=3))
def test_any_text_keeps_its_letters_and_gets_a_tag_for_each_word(english, texts):
    for text, tags in zip(texts, english.tag(texts), strict=True):
        assert "".join(words := english.split(text)) == "".join(text.split())
        assert len(tags) == len(words)


def test_one_word_is_enough_to_learn_from():
    assert Tagger.fit([[("type", "type")]]).tag(["any type"]) == [["type", "type"]]


def test_saving_keeps_everything(english, tmp_path):
    english.save(tmp_path / "a.json")
    (loaded := Tagger.load(tmp_path / "a.json")).save(tmp_path / "b.json")
    assert (tmp_path / "a.json").read_bytes() == (tmp_path / "b.json").read_bytes()
    np.testing.assert_array_equal(loaded._graph._chain.probabilities, english._graph._chain.probabilities)


VERSION_1 = {
    "format": "sojourn-tagger",
    "version": 1,
    "column": "upos",
    "word_states": [["the", "DET"]],
    "lexicon": {"DET": {"the": 3}, "NOUN": {"dog": 3}},
    "trigrams": [[-1, -1, 2, 3], [-1, 2, 1, 3], [2, 1, -1, 3]],
}


def test_a_version_1_file_opens(tmp_path):
    (path := tmp_path / "tagger.json").write_text(json.dumps(VERSION_1))
    assert Tagger.load(path).tag(["The cat"]) == [["DET", "NOUN"]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": "sojourn"}, "not a tagger file"),
        ({"version": 2}, "version is 2"),
        ({"column": "lemma"}, "column is 'lemma'"),
        ({"lexicon": []}, "the lexicon must give"),
        ({"lexicon": {"DET": {"the": -1}}}, "'the': -1"),
        ({"lexicon": {"A\tB": {"the": 1}}}, "printable"),
        ({"word_states": [["the", "VERB"]]}, "word_states has"),
        ({"word_states": [["the", "DET"]] * 2}, "twice"),
        ({"word_states": 3}, "not iterable"),
        ({"trigrams": [[0, 0, 3, 1]]}, r"trigrams\[0\]"),
        ({"trigrams": []}, "rows of three states"),
        ({"extra": 1}, "extra"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, changes, message):
    (path := tmp_path / "tagger.json").write_text(json.dumps(VERSION_1 | changes))
    with pytest.raises(sj.ModelError, match=f"tagger.json.*{message}"):
        Tagger.load(path)


def test_bad_arguments_are_refused(english):
    with pytest.raises(sj.DataError, match="not a pair"):
        Tagger.fit([["an", "ox"]])
    with pytest.raises(sj.DataError, match="no tagged words"):
        Tagger.fit([[]])
    with pytest.raises(sj.SojournError, match="300 different tags"):
        Tagger.fit([[("a", str(tag)) for tag in range(300)]])
    with pytest.raises(sj.DataError, match="list of sentences"):
        english.tag("the dog")
    with pytest.raises(sj.DataError, match="None is not a word"):
        english.tag([["the", None]])


def test_beats_tnt_on_the_english_web_treebank(shared_data):
    folder = shared_data / "ud_ewt"
    model = Tagger.fit(sentence for path in sorted(folder.glob("*train*")) for sentence in read_tagged(path))
    dev = list(read_tagged(folder / "en_ewt-ud-dev.conllu"))
    found = itertools.chain(*model.tag([word for word, _ in sentence] for sentence in dev))
    assert np.mean([tag == own for tag, (_, own) in zip(found, itertools.chain(*dev), strict=True)]) > 0.93

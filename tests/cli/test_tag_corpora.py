import bz2
import gzip
import lzma
from pathlib import Path

import pytest

from sojourn import Tagger
from sojourn.files.treebank import read_tagged

CASES = Path(__file__).parents[1] / "cases" / "files"
SENTENCES = [
    [("1", "CD"), ("dog", "NN"), ("eats", "VBZ"), ("1/2", "CD"), (".", ".")],
    [("#", "#"), ("a_b", "NN"), ("and/or", "CC"), ("/", "SYM"), ("cat", "NN")],
]


def written(token, between, after, before=""):
    return "".join(before + between.join(token.format(*pair) for pair in own) + after for own in SENTENCES)


CORPORA = {
    "slashes": written("{}/{}", " ", "\n"),
    "escaped": written("{}/{}", " ", "\n").replace("1/2", r"1\/2"),
    "indented": written("{}/{}", " ", " \n\n\n", before="\n\t"),
    "underscores": written("{}_{}", " ", "\r\n"),
    "tabs": written("{}\t{}", "\n", "\n\n").rstrip(),
    "aligned": written("{:10}{}", "\r\n", "\r\n \r\n"),
    "chunks": written("{} {} B-NP", "\n", "\n\n"),
    "tabbed chunks": written("{}\t{}\tO", "\n", "\n\n"),
    "comments": written("{}\t{}", "\n", "\n\n", before="# sent_id = 1\n"),
}


@pytest.mark.parametrize("name", ["tagged_slashes.txt", "tagged_two_columns.pos"])
def test_the_example_files(run, name):
    assert "2 sentences, 6 words" in run(f"tag train {CASES / name} -o t.json").err
    assert Tagger.load("t.json").tags == ("DT", "NN", "VBZ")
    assert "6 of the 6 given tags agree" in run(f"tag apply t.json {CASES / name}").err


@pytest.mark.parametrize("layout", CORPORA)
@pytest.mark.parametrize("column", ["upos", "xpos"])
def test_each_layout_is_learnt_retagged_and_written_as_conllu(run, layout, column):
    Path("a.conll").write_bytes(CORPORA[layout].encode())
    assert list(read_tagged("a.conll")) == SENTENCES
    run(f"tag train a.conll --column {column} -o t.json")
    result = run("tag apply t.json - -o out.conllu", stdin=CORPORA[layout].replace("VBZ", "NN"))
    assert "9 of the 10 given tags agree" in result.err
    assert list(read_tagged("out.conllu", column)) == SENTENCES


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_any_format_may_be_compressed(run, compress):
    Tagger.fit(SENTENCES).save("t.json")
    conllu = run("tag apply t.json -", stdin=CORPORA["tabs"]).out
    for text in (conllu, CORPORA["slashes"], CORPORA["tabs"]):
        Path("packed").write_bytes(compress(text.encode()))
        assert list(read_tagged("packed")) == SENTENCES
        assert "10 of the 10" in run("tag apply t.json packed").err
        Path("packed").write_bytes(compress(text.encode())[:-9])
        assert "packed: the file is cut short or damaged" in run("tag apply t.json packed").error


BROWN = "\tThe/at jury/nn said/vbd the/at city/nn took/vbd an/at oath/nn in/in a/at hall/nn ./.\n"


@pytest.mark.parametrize("text", [*CORPORA.values(), BROWN], ids=[*CORPORA, "lower case"])
def test_a_corpus_is_known_even_if_its_tags_are_not(run, text):
    Tagger.fit([[("dog", "NOUN")]]).save("t.json")
    assert "; 0 of the 1" in run("tag apply t.json -", stdin=text).err


@pytest.mark.parametrize(
    "text",
    [
        "and/or",
        "and/or his/her",
        "Use TCP/IP and/or UDP",
        "TCP/IP I/O",
        "https://example.org/a\nhttps://example.org/b\n",
        "".join(f"https://example.org/{number}/index.html\n" for number in range(30)),
        "1/2 3/4\n",
        "snake_case other_name\n",
        "Good morning\nThank you\n\nDogs bark\nCats sleep\n",
        "GOOD MORNING\nTHANK YOU\n\nDOGS BARK\n",
        "Come in\nLook at\n",
        "Hello .\nGoodbye .\n",
        "Austin TX\nBoston MA\n",
        "Ann\thello\nBob\tgoodbye\n",
    ],
    ids=range(14),
)
def test_plain_text_is_not_taken_for_a_corpus(run, text):
    run("tag train - -o t.json", stdin=BROWN + "at/in TCP/NN\n")
    result = run("tag apply t.json - --split-at-spaces", stdin=text)
    assert result.err == f"{len(text.split())} words tagged\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CORPORA["slashes"] + "the/DT dog\n", "line 3: 'dog' is not word/TAG"),
        (CORPORA["slashes"] + "the/DT dog/", "line 3: 'dog/' is not word/TAG"),
        (CORPORA["tabs"] + "\ndog\n", "line 12: 'dog' is not a word and its tag in 2 columns"),
        (CORPORA["aligned"] + "New York NNP\n", "line 13: 'New York NNP' is not a word and its tag"),
        (CORPORA["tabs"].replace("CC", "_"), "line 9: the word 'and/or' has no UPOS tag"),
        ("a_X/DT b_Y/NN\n", "could be word/TAG or word_TAG"),
        ("The dog barks.\nSo it does, and/or bites.\n", "no tags were found"),
        ("Good morning\nThank you\n", "no tags were found"),
        ("1 the DT\n2 dog NN\n\n1 a DT\n", "no tags were found"),
        ("dogs\tdog\tNNS\nran\trun\tVBD\n", "no tags were found"),
    ],
    ids=range(10),
)
def test_a_bad_corpus_is_named(run, text, message):
    assert message in run("tag train - -o t.json", stdin=text).error

from pathlib import Path

import pytest

TREEBANK = """\
# sent_id = 1
#a comment without a value
# text = Dogs don't bark.
1\tDogs\tdog\tNOUN\tNNS\tNumber=Plur|A=1\t4\tnsubj\t4:nsubj\t_
2-3\tdon't\t_\t_\t_\t_\t_\t_\t_\t_
2\tdo\tdo\tAUX\tVBP\t_\t4\taux\t_\tGloss=a=b||x
3\tn't\tnot\tPART\tRB\t_\t4\tadvmod\t_\t_
3.1\tghost\t_\tADJ\tJJ\t_\t_\t_\t4:dep\t_
4\tbark\tbark\tVERB\tVB\t_\t0\troot\t_\tSpaceAfter=No
5\t.\t.\tPUNCT\t.\t_\t4\tpunct\t_\t_

1\tNew York\t_\tPROPN\tNNP\t_\t_\t_\t_\t_
2\t#\t_\tSYM\tNN\t_\t_\t_\t_\t_

"""


def without(column):
    lines = [line.split("\t") for line in TREEBANK.split("\n")]
    return "\n".join("\t".join([*c[:column], "_", *c[column + 1 :]] if c[0].isdigit() else c) for c in lines)


@pytest.fixture
def trained(run):
    Path("a.conllu").write_text(TREEBANK)
    assert "4 sentences, 14 words" in run("tag train a.conllu a.conllu -o tagger.json").err
    return run


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(("option", "column"), [("upos", 3), ("XPOS", 4)])
def test_only_the_tags_change(trained, newline, option, column):
    trained(f"tag train a.conllu --column {option} -o tagger.json")
    Path("in.txt").write_bytes(without(column).replace("\n", newline).encode("utf-8-sig"))
    assert trained("tag apply tagger.json in.txt -o out.conllu").err == "7 words tagged\n"
    assert Path("out.conllu").read_bytes() == TREEBANK.replace("\n", newline).encode()


def test_given_tags_are_replaced_and_scored(trained):
    result = trained("tag apply tagger.json -", stdin=TREEBANK.replace("VERB", "NOUN").replace("SYM", "_"))
    assert result.out == TREEBANK
    assert "5 of the 6 given tags agree (83.33%)" in result.err


def test_plain_text_becomes_conllu(trained):
    Path("in.txt").write_text("\n Dogs  don't bark.\n\n# 1")
    assert trained("tag apply tagger.json in.txt -o out.conllu").status == 0
    first, second, _ = Path("out.conllu").read_text().split("\n\n")
    assert first.splitlines()[:2] == ["# sent_id = 2", "# text = Dogs don't bark."]
    rows = [line.split("\t") for line in first.splitlines()[2:]]
    assert [f"{row[1]}/{row[3]}" for row in rows] == [
        "Dogs/NOUN",
        "do/AUX",
        "n't/PART",
        "bark/VERB",
        "./PUNCT",
    ]
    assert [row[0] for row in rows if row[9] == "SpaceAfter=No"] == ["2", "4"]
    assert "1\t#\t_\tSYM" in second
    assert "5 words" in trained("tag apply tagger.json in.txt --split-at-spaces").err
    assert trained("tag train out.conllu -o again.json").status == 0


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "bad.conllu: the file is empty"),
        ("\n\n", "bad.conllu: the file is empty"),
        ("RIFF\0\0\0\0WAVE", "bad.conllu: this is not UTF-8 text"),
        ("word,tag\ndog,NOUN\n", "bad.conllu, line 1: the line has 1 of 10"),
        (TREEBANK[:-12], "bad.conllu, line 13: the line has 5 of 10"),
        (TREEBANK + "# sent_id = 3\n", "bad.conllu, line 15: the last sentence lacks words"),
        (TREEBANK[: TREEBANK.index("3\tn't")], "bad.conllu, line 6: the last sentence lacks words"),
        (TREEBANK[: TREEBANK.index("5\t.")], "bad.conllu, line 9: the last sentence lacks words"),
        (TREEBANK.replace("\n\n", "\n"), "bad.conllu, line 11: word 1 comes where word 6 should"),
        (TREEBANK.replace("2-3", "two"), "bad.conllu, line 5: 'two' is not a CoNLL-U ID"),
        (TREEBANK.replace("2-3", "3-2"), "bad.conllu, line 5: '3-2' is not a CoNLL-U ID"),
    ],
)
@pytest.mark.parametrize(
    "command",
    ["train bad.conllu -o out", "apply tagger.json bad.conllu -o out", "apply tagger.json bad.conllu"],
)
def test_a_bad_file_is_named_and_leaves_nothing(trained, command, contents, message):
    Path("bad.conllu").write_text(contents)
    before = set(Path().iterdir())
    assert message in trained(f"tag {command}").error
    assert set(Path().iterdir()) == before


def test_a_trimmed_file_is_read_with_a_warning(trained):
    result = trained("tag apply tagger.json -", stdin=TREEBANK.rstrip())
    assert result.out == TREEBANK.rstrip()
    assert "standard input, line 13: no blank line" in result.err


def test_other_refusals(trained):
    Path("bare.conllu").write_text(without(3))
    assert "line 4: the word 'Dogs' has no UPOS tag" in trained("tag train bare.conllu -o x.json").error
    assert "would overwrite" in trained("tag train a.conllu -o a.conllu").error
    assert "would overwrite" in trained("tag apply tagger.json a.conllu -o a.conllu").error
    assert "casino.json: this is not a tagger" in trained("tag apply casino.json a.conllu").error
    Path("cut.json").write_text(Path("tagger.json").read_text()[:200])
    assert "cut.json is not a JSON tagger file" in trained("tag apply cut.json a.conllu").error

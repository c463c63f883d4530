"""Whatever has happened to a file, a command gives a result or one line of error."""

import gzip
import io
from pathlib import Path

import numpy as np
import pytest
from damage import damaged, damaged_json
from hypothesis import given, settings

import sojourn as sj
from sojourn.files.audio import read_features

FEW = settings(max_examples=12)  # each runs a command; raise this to search for faults

FASTA = b">one first\n" + b"CGGCGCCGAGCCCGGGCTCG\n" * 12 + b">two\nacgtNNRY\nTTAA\n"
BED = b"track name=known\none\t10\t200\tisland\n# a comment\ntwo\t0\t4\n"
CONLLU = b"""\
# sent_id = 1
# text = Dogs don't
1\tDogs\tdog\tNOUN\tNNS\t_\t2\tnsubj\t_\t_
2-3\tdon't\t_\t_\t_\t_\t_\t_\t_\t_
2\tdo\tdo\tAUX\tVBP\t_\t0\troot\t_\t_
3\tn't\tnot\tPART\tRB\t_\t2\tadvmod\t_\t_

"""
CORPORA = {
    "conllu": CONLLU * 2,
    "gzip": gzip.compress(CONLLU, mtime=0),
    "slashes": b"the/DT dog/NN eats/VBZ 1/2/CD\n\n\ta/DT cat/NN ./.\n",
    "columns": b"the\tDT\ndog\tNN\neats\tVBZ\n\na\tDT\ncat\tNN\n.\t.\n\n",
    "plain": "The dog doesn't eat and/or sleep.\n\nL'été, (it) runs!\n".encode(),
}
CONTEST = b"2 2 3\n0.5 0.5\n0.9 0.1\n0.2 0.8\n0.7 0.3\n0.1 0.9\n1 2 2\n"
TABLE = "day,x,n\n" + "".join(f"{day},{10 + day * 7 % 11},{day % 3}\n" for day in range(1, 31))

FIT = "fit table.csv --column x --time day --states 2 --restarts 1 --max-iter 3"
# For each kind of JSON file, a command that writes it as `good`, and one that reads `bad`.
JSON_FILES = {
    "model": (f"{FIT} --transform diff -o good", "decode bad table.csv"),
    "tagger": ("tag train good.conllu -o good", "tag apply bad good.conllu"),
    "classifier": ("classify train list.csv --column x -k 2 -o good", "classify apply bad list.csv"),
    "watch": (
        "watch casino.json flips.csv --lag 2 --state good",
        "watch casino.json flips.csv --lag 2 --state bad",
    ),
    "checkpoint": (f"{FIT} --checkpoint good", f"{FIT} --checkpoint bad"),
}


def check(result):
    lines = [line for line in result.err.splitlines() if not line.startswith("warning: ")]
    if result.status != 0:
        assert (result.status, len(lines)) == (1, 1), result.err
        assert lines[0].startswith("error: ")
        assert len(lines[0]) < 1000


def check_commands(run, contents, *commands):
    @FEW
    @given(contents)
    def holds(content):
        Path("bad").write_bytes(content)
        for command in commands:
            check(run(command))

    holds()


@pytest.mark.parametrize("content", [FASTA, gzip.compress(FASTA, mtime=0)], ids=["plain", "gzip"])
def test_fasta(run, content):
    check_commands(run, damaged(content), "islands bad")


def test_bed(run):
    Path("genome.fa").write_bytes(FASTA)
    check_commands(run, damaged(BED), "islands genome.fa --compare bad")


@pytest.mark.parametrize("kind", CORPORA)
def test_corpora(run, kind):
    sj.Tagger.fit([[("the", "DT"), ("dog", "NN"), ("n't", "RB")]]).save("tagger.json")
    check_commands(run, damaged(CORPORA[kind]), "tag train bad -o out.json", "tag apply tagger.json bad")


def test_contest(run):
    @FEW
    @given(damaged(CONTEST))
    def holds(content):
        check(run("solve", stdin=content))

    holds()


@pytest.mark.parametrize("kind", JSON_FILES)
def test_json(run, kind):
    Path("good.conllu").write_bytes(CONLLU * 30)
    Path("table.csv").write_text(TABLE)
    Path("other.csv").write_text(TABLE.replace(",1", ",3"))
    Path("list.csv").write_text("path,label\ntable.csv,low\nother.csv,high\n")
    Path("flips.csv").write_text("flip\nH\nT\nH\nH\n")
    write, read = JSON_FILES[kind]
    assert run(write).status == 0
    Path("bad").write_bytes(Path("good").read_bytes())
    assert run(read).status == 0
    check_commands(run, damaged_json(Path("good").read_bytes()), read)


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")  # which prints a traceback
@pytest.mark.parametrize(
    ("container", "coding"), [("WAV", "PCM_16"), ("WAV", "FLOAT"), ("AIFF", "PCM_16"), ("FLAC", "PCM_16")]
)
def test_audio(tmp_path, container, coding):
    soundfile, sound = pytest.importorskip("soundfile"), io.BytesIO()
    soundfile.write(sound, np.sin(np.arange(1600) ** 1.2) / 2, 8000, coding, format=container)

    @FEW
    @given(damaged(sound.getvalue()))
    def holds(content):
        (tmp_path / "bad").write_bytes(content)
        try:
            is_clear = np.isfinite(read_features(tmp_path / "bad")).all()
        except sj.SojournError as error:
            is_clear = len(str(error).splitlines()) == 1
        assert is_clear

    holds()


@pytest.mark.parametrize("value", [np.nan, np.inf, 3e38])
def test_samples_that_cannot_be_summed_are_refused(tmp_path, value):
    pytest.importorskip("soundfile").write(tmp_path / "a.wav", np.full((800, 2), value), 8000, "FLOAT")
    with pytest.raises(sj.DataError, match="not finite, or far too large"):
        read_features(tmp_path / "a.wav")


def test_a_number_of_thousands_of_digits_is_one_short_line(run):
    Path("a.conllu").write_bytes(CONLLU.replace(b"\t0\t", b"\t" + b"9" * 5000 + b"\t").rstrip())
    assert "the last sentence lacks words" in run("tag train a.conllu -o t.json").error
    Path("m.json").write_text(
        Path("casino.json").read_text().replace('"version": 2', f'"version": {10**4000}')
    )
    assert len(run("show m.json").error) < 1000


def test_half_of_a_character_in_a_name_is_refused(run):
    model = Path("casino.json").read_text()
    Path("m.json").write_text(model.replace("fair", r"\ud83c"))
    assert "m.json is not a JSON model file" in run("show m.json").error
    Path("m.json").write_text(model.replace("fair", r"\ud83c\udfb2"))
    assert sj.load("m.json").states[0] == "\N{GAME DIE}"

import gzip
from pathlib import Path

import pytest

import sojourn as sj

SEA, ISLAND = "TATAATGTCATTAAGATTCA" * 30, "CGGCGCCGAGCCCGGGCTCG" * 20
GENOME = f">one notes\r\n{SEA}\r\n{ISLAND}\r\n{SEA}\r\n>two\r\nNNNNN{ISLAND}\r\n"
BED = "one\t600\t1000\tCpG:100\ntwo\t5\t405\tCpG:100\n"


@pytest.fixture(autouse=True)
def files(run):
    Path("g.fa.gz").write_bytes(gzip.compress(GENOME.encode()))
    Path("known.bed").write_text("one\t600\t1000\n")


def test_islands_are_written_as_bed(run):
    done = run("islands g.fa.gz -o out.bed --compare known.bed")
    assert Path("out.bed").read_text() == BED
    assert done.err.endswith("2 islands, 800 bases\n")
    assert done.out == "against known.bed, by base: recall 1.000, precision 0.500, F1 0.667\n"


def test_a_pipe_carries_only_bed(run):
    assert run("islands - --compare known.bed", stdin=GENOME).out == BED


@pytest.mark.parametrize("option", ["--min-length 401", "--min-gc 0.95", "--min-ratio 1.3"])
def test_a_stricter_definition_leaves_an_empty_file(run, option):
    assert run(f"islands g.fa.gz -o out.bed {option}").status == 0
    assert Path("out.bed").read_text() == ""


def test_a_trained_model_is_an_ordinary_one(run):
    assert run("islands g.fa.gz --train known.bed -o m.json").status == 0
    assert sj.load("m.json").decode(SEA[:40] + ISLAND[:40]).names[[0, -1]].tolist() == ["T-", "G+"]
    Path("all.bed").write_text(BED)
    assert "precision 1.000, F1 0.99" in run("islands g.fa.gz --model m.json --compare all.bed").err


@pytest.mark.parametrize("options", ["", "-o out.bed", "-o m.json --model casino.json"])
def test_training_needs_a_model_to_write(run, options):
    done = run(f"islands g.fa.gz --train known.bed {options}")
    assert (done.status, "--train goes with -o MODEL.json" in done.err) == (2, True)


def test_islands_of_records_that_the_genome_lacks_are_left_out(run):
    Path("known.bed").write_text(BED + "three\t0\t5000\n")
    done = run("islands g.fa.gz -o out.bed --compare known.bed")
    assert "warning: the genome lacks 1 of the annotation's records, such as 'three'" in done.err
    assert "F1 1.000" in done.out


@pytest.mark.parametrize(
    ("arguments", "bad", "message"),
    [
        ("bad", "", "bad: the file is empty"),
        ("bad", GENOME + ">three\nAC7", "bad, record 'three', base 3: '7' is not a DNA base"),
        ("bad", GENOME + GENOME, "bad: two records are named 'one'"),
        ("gdp.csv", "", "gdp.csv: not a FASTA file"),
        ("absent.fa", "", "absent.fa: No such file"),
        (
            "g.fa.gz --model casino.json",
            "",
            "casino.json: a model of islands must emit the symbols A, C, G and T",
        ),
        ("g.fa.gz --train bad", "chr1\t0\t9\n", "with bad: the annotation is on records such as 'chr1'"),
        ("g.fa.gz --train bad", "two\t0\t999\n", "reaches 999, but 'two' ends at 405"),
        ("g.fa.gz --train bad", "two\t0\t405\n", "both inside the annotated islands and outside"),
        ("g.fa.gz --compare out", "", "would overwrite the input"),
    ],
    ids=range(10),
)
def test_bad_input_is_named_and_nothing_is_written(run, arguments, bad, message):
    Path("bad").write_text(bad)
    Path("out").write_text("as it was")
    assert message in run(f"islands {arguments} -o out").error
    assert Path("out").read_text() == "as it was"


def test_a_terminal_shows_progress(run, monkeypatch):
    monkeypatch.setattr("sojourn.common.progress._PATIENCE", -1)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    done = run("islands g.fa.gz")
    assert ("decoding two" in done.err, done.out) == (True, BED)

"""FASTA files with a user's own model."""

import gzip
from pathlib import Path

import pytest

import sojourn as sj
from sojourn.tables.genome import open_genome
from sojourn.tables.recipe import Recipe
from sojourn.tables.write import write_rows

FASTA = ">one first\nATATATatat\nGCGCGCGCNC\n>two\nGGCCGGCC\n"
RECORDS = ["ATATATATATGCGCGCGCNC", "GGCCGGCC"]
STICKY = [[0.9, 0.1], [0.1, 0.9]]
ROWS = [[0.5, 0.04, 0.06, 0.4], [0.05, 0.5, 0.4, 0.05]]


@pytest.fixture(autouse=True)
def files(run):
    pytest.importorskip("xopen")
    Path("g.fa").write_text(FASTA)
    sj.save(sj.HMM(STICKY, sj.Categorical(ROWS, list("ACGT")), states=["weak", "C or G"]), "gc.json")


def expected_score():
    bases = [None if base == "N" else base for base in "".join(RECORDS)]
    return sj.load("gc.json").log_likelihood(sj.Sequences(bases, lengths=[20, 8]))


@pytest.mark.parametrize(
    "emission",
    [
        sj.Categorical(ROWS, list("ACGT")),
        sj.Categorical([row[::-1] for row in ROWS], list("ugca")),
        sj.Categorical(ROWS),
    ],
)
def test_a_model_may_spell_the_bases_its_own_way(run, emission):
    sj.save(sj.HMM(STICKY, emission), "m.json")
    assert run("score m.json g.fa --json").json["log_likelihood"] == pytest.approx(expected_score())


def test_a_fit_can_be_scored_and_drawn(run):
    Path("g.fa.gz").write_bytes(gzip.compress(FASTA.encode()))
    fit = run("fit g.fa.gz -k 2 --restarts 2 -o m.json --plot g.png --json").json
    assert (fit["n_rows"], fit["n_sequences"]) == (28, 2)
    assert "expected duration (bases)" in run("fit g.fa.gz -k 2 --restarts 1").out
    assert sj.load("m.json").emission.symbols == tuple("ACGT")
    assert run("score m.json g.fa --json").json["log_likelihood"] == pytest.approx(fit["log_likelihood"])
    assert run("score m.json - --json", run("sample m.json -n 5").out).json["n_rows"] == 5


def test_decoding_gives_bases_segments_or_bed(run):
    rows = run("decode gc.json g.fa").rows
    assert "".join(row["base"] for row in rows) == "".join(RECORDS)
    assert rows[20] == {"record": "two", "position": "1", "base": "G", "state": "C or G"}
    assert run("decode gc.json g.fa --segments").out.splitlines() == [
        "record,state,first,last,length",
        "one,weak,1,10,10",
        "one,C or G,11,20,10",
        "two,C or G,1,8,8",
    ]
    run("decode gc.json g.fa -o g.bed")
    assert Path("g.bed").read_text() == "one\t0\t10\tweak\none\t10\t20\tC_or_G\ntwo\t0\t8\tC_or_G\n"


def test_refusals(run):
    sj.save(sj.HMM([[1]], sj.Categorical([[0.5, 0.5]], list("AT"))), "at.json")
    assert "g.fa, record 'one', base 11: the sequence has 'G'" in run("score at.json g.fa").error
    sj.save(sj.HMM([[1]], sj.Poisson([2])), "counts.json")
    assert "need a categorical model" in run("decode counts.json g.fa").error
    assert "categorical" in run("fit g.fa -k 2 -e poisson").error
    assert "no 'window' setting" in run("fit g.fa -k 2 --window 10").error
    assert "this is FASTA" in run("fit - -k 2", FASTA).error
    assert "BED is for" in run("decode casino.json - -o out.bed", "toss\nH\n").error


def test_a_result_for_each_base_is_not_squeezed_into_the_records():
    with open_genome("g.fa", Recipe()) as genome, pytest.raises(sj.SojournError, match="cannot take FASTA"):
        write_rows(genome.table, genome.rows, {"x": genome.rows}, None)

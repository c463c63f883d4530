import gzip
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from simulated_genes import simulate, trained, write

import sojourn as sj
from sojourn.files.annotation import read_annotation
from sojourn.tasks import genes

RECORD, TRUTH = simulate(24, seed=1)


@pytest.fixture
def files(run):
    write(RECORD, TRUTH, "genome.fa", "genes.gff3")
    trained().model.save("species.json")


def as_gtf(transcripts):
    """With the stop codon outside the CDS, and the transcripts in another order."""
    for own in transcripts[::-1]:
        coding, step = [list(span) for span in own.cds], 1 if own.strand == "+" else -1
        last = -1 if step > 0 else 0
        coding[last][last] -= 3 * step
        stop = sorted([coding[last][last], own.cds[last][last]])
        for kind, spans in (("exon", own.exons), ("CDS", coding), ("stop_codon", [stop])):
            for begin, end in spans:
                tags = f'gene_id "{own.gene}"; transcript_id "{own.name}";'
                yield f"chr1\tx\t{kind}\t{begin + 1}\t{end}\t.\t{own.strand}\t.\t{tags}\n"


def test_gtf_and_any_number_of_threads_give_the_same_model(run, monkeypatch):
    record, annotated = simulate()
    write(record, annotated, "genome.fa", "unused.gff3")
    Path("genes.gtf.gz").write_bytes(gzip.compress("".join(as_gtf(annotated)).encode()))
    monkeypatch.setattr("sojourn.engine.choice._defaults", [sj.Threads(3)])
    done = run("genes train genome.fa genes.gtf.gz -o from_gtf.json")
    assert done.err.startswith("learnt from 60 genes, with 5' and 3' UTRs\ncross-validated: F1 0.")
    trained().model.save("species.json")
    assert Path("from_gtf.json").read_bytes() == Path("species.json").read_bytes()


@pytest.mark.usefixtures("files")
def test_predictions_are_written_with_their_proteins(run):
    done = run("genes predict species.json genome.fa -o found.gff3 --utr --proteins found.faa")
    expected = genes.predict(trained().model, RECORD, utrs=True)
    assert done.err.startswith(f"{len(expected)} genes, ")
    assert [(t.cds, t.exons) for t in read_annotation("found.gff3")] == [(g.cds, g.exons) for g in expected]
    assert Path("found.faa").read_text().split()[:2] == [">g1.t1", genes.protein(RECORD, expected[0])]
    piped = run("genes predict species.json - --utr", stdin=Path("genome.fa").read_text())
    assert piped.out == Path("found.gff3").read_text()


@pytest.mark.skipif(not shutil.which("gt"), reason="GenomeTools is not installed")
@pytest.mark.usefixtures("files")
def test_genometools_accepts_partial_genes_and_odd_names(run):
    pieces = (f">piece;{at}%\n{RECORD.letters[at : at + 1500].decode()}\n" for at in range(0, 20_000, 1500))
    Path("pieces.fa").write_text("".join(pieces))
    run("genes predict species.json pieces.fa -o found.gff3 --utr")
    assert "partial=true" in Path("found.gff3").read_text()
    subprocess.run(["gt", "gff3validator", "found.gff3"], check=True)


@pytest.mark.parametrize(
    ("record", "annotated", "message"),
    [
        (replace(RECORD, name="1"), TRUTH, "the names differ: the annotation has 'chr1', but the FASTA '1'"),
        (RECORD.part(0, 9000), TRUTH, "past the end of 'chr1', which has 9,000 bases"),
        (RECORD, TRUTH[:7], "too few usable genes: 7, but training needs 20"),
        (RECORD, [gene.shifted(1) for gene in TRUTH], "24 not one frame from ATG to a stop"),
    ],
)
def test_files_that_do_not_match_get_one_line(run, record, annotated, message):
    write(RECORD, annotated, "genome.fa", "genes.gff3")
    write(record, [], "genome.fa", "unused.gff3")
    error = run("genes train genome.fa genes.gff3 -o species.json").error
    assert error.startswith("error: genome.fa with genes.gff3: ")
    assert message in error
    assert not Path("species.json").exists()


@pytest.mark.usefixtures("files")
def test_a_refused_prediction_leaves_no_output(run):
    Path("twice.fa").write_text(">a\nACGT\n>a\nACGT\n")
    replace(trained().model, utrs={}).save("bare.json")
    assert "two records are named 'a'" in run("genes predict species.json twice.fa -o out.gff3").error
    assert "not a gene model file" in run("genes predict casino.json genome.fa -o out.gff3").error
    assert "bare.json has no UTRs" in run("genes predict bare.json genome.fa --utr -o out.gff3").error
    assert (
        "would overwrite the input" in run("genes predict species.json genome.fa --proteins genome.fa").error
    )
    assert not Path("out.gff3").exists()

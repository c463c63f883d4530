"""One pair of genes, as each source writes it."""

import gzip

import pytest

from sojourn import DataError
from sojourn.files import gff3
from sojourn.files.annotation import read_annotation

EXPECTED = [
    ("+", ((20, 50), (80, 113)), ((10, 50), (80, 130))),
    ("+", ((20, 50), (92, 113)), ((10, 50), (92, 130))),
    ("-", ((200, 202), (240, 301)), ((190, 202), (240, 310), (350, 360))),  # its stop codon is split
]
ENSEMBL_GFF3 = """##gff-version 3
#!genome-build demo
1|chromosome|1|400|.|.|ID=chromosome:1
###
1|gene|11|130|+|.|ID=gene:A;description=a b%3B c [Source:x]
1|mRNA|11|130|+|.|ID=transcript:A1;Parent=gene:A
1|mRNA|11|130|+|.|ID=transcript:A2;Parent=gene:A
1|exon|11|50|+|.|Parent=transcript:A1,transcript:A2
1|five_prime_UTR|11|20|+|.|Parent=transcript:A1
1|CDS|21|50|+|0|ID=CDS:A;Parent=transcript:A1,transcript:A2
1|exon|81|130|+|.|Parent=transcript:A1
1|CDS|81|113|+|0|ID=CDS:A;Parent=transcript:A1
1|exon|93|130|+|.|Parent=transcript:A2
1|CDS|93|113|+|0|ID=CDS:A2;Parent=transcript:A2
1|CDS|241|301|-|0|Parent=transcript:B1
1|CDS|201|202|-|2|Parent=transcript:B1
1|three_prime_UTR|191|200|-|.|Parent=transcript:B1
1|five_prime_UTR|302|310|-|.|Parent=transcript:B1
1|five_prime_UTR|351|360|-|.|Parent=transcript:B1
1|mRNA|191|360|-|.|ID=transcript:B1;Parent=gene:B
1|lnc_RNA|370|390|-|.|ID=transcript:C1;Parent=gene:C
1|exon|370|390|-|.|Parent=transcript:C1
##FASTA
>1
ACGT
"""
NCBI_GTF = """#gtf-version 2.2
1|gene|11|130|+|.|gene_id "A"; transcript_id ""; note "ID=x; Parent=y";
1|exon|11|50|+|.|gene_id "A"; transcript_id "A1"; product "a; ID=b";
1|exon|81|130|+|.|gene_id "A"; transcript_id "A1";
1|CDS|21|50|+|0|gene_id "A"; transcript_id "A1";
1|CDS|81|110|+|0|gene_id "A"; transcript_id "A1";
1|start_codon|21|23|+|0|gene_id "A"; transcript_id "A1";
1|stop_codon|111|113|+|0|gene_id "A"; transcript_id "A1";
1|exon|11|50|+|.|gene_id "A"; transcript_id "A2";
1|exon|93|130|+|.|gene_id "A"; transcript_id "A2";
1|CDS|21|50|+|0|gene_id "A"; transcript_id "A2";
1|CDS|93|110|+|0|gene_id "A"; transcript_id "A2";
1|stop_codon|111|113|+|0|gene_id "A"; transcript_id "A2";
1|exon|351|360|-|.|gene_id "B"; transcript_id "B1";
1|exon|241|310|-|.|gene_id "B"; transcript_id "B1";
1|exon|191|202|-|.|gene_id "B"; transcript_id "B1";
1|CDS|242|301|-|0|gene_id "B"; transcript_id "B1";
1|stop_codon|241|241|-|0|gene_id "B"; transcript_id "B1";
1|stop_codon|201|202|-|2|gene_id "B"; transcript_id "B1";
"""


def in_full(text):
    """With tabs, and the source and score columns."""
    rows = (line.split("|") for line in text.splitlines())
    return "".join("\t".join(r if len(r) == 1 else [r[0], "x", *r[1:4], ".", *r[4:]]) + "\n" for r in rows)


SAVED = {
    "plain": str.encode,
    "Windows": lambda text: text.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "compressed": lambda text: gzip.compress(text.encode()),
    "spaces": lambda text: text.replace("\t", "  ").encode(),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("text", [ENSEMBL_GFF3, NCBI_GTF], ids=["GFF3", "GTF"])
def test_every_dialect_gives_the_same_transcripts(text, save, tmp_path):
    (tmp_path / "genes").write_bytes(save(in_full(text)))
    found = read_annotation(tmp_path / "genes")
    assert [(own.strand, own.cds, own.exons) for own in found] == EXPECTED
    assert found[0].gene == found[1].gene != found[2].gene


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (">1\nACGT", "line 1: '>1' is not GFF3 or GTF"),
        ("#\n1|CDS|0|9|+|0|Parent=a", "line 2: '0' is not a position"),
        ("1|CDS|1e3|9|+|0|Parent=a", "'1e3' is not a position"),
        ("1|CDS|9|3|+|0|Parent=a", "the end, 3, comes before the start, 9"),
        ("1|CDS|1|9|+|0|.", "a CDS has no Parent"),
        ("1|exon|1|9|+|0|Parent=a", "no CDS rows"),
    ],
)
def test_a_bad_file_is_named_with_its_line(text, message, tmp_path):
    (tmp_path / "genes").write_text(in_full(text))
    with pytest.raises(DataError, match=message):
        read_annotation(tmp_path / "genes")


def test_what_is_written_is_read_back(tmp_path):
    strand, cds, exons = EXPECTED[2]
    gene = gff3.Gene("a;b=é", strand, cds, exons, "t", "g", (0.5, 0.25))
    with gff3.writing(tmp_path / "out.gff3") as file:
        file.writelines(gff3.record_lines(gene.record, 400, [gene]))
    (found,) = read_annotation(tmp_path / "out.gff3")
    assert (found.record, found.cds, found.exons, found.gene) == ("a;b=é", cds, exons, "g")
    rows = [line.split("\t")[2:8] for line in (tmp_path / "out.gff3").read_text().splitlines()[3:]]
    assert [" ".join(row) for row in rows] == [
        "exon 191 202 0.500 - .",
        "three_prime_UTR 191 200 . - .",
        "CDS 201 202 0.500 - 2",
        "exon 241 310 0.250 - .",
        "CDS 241 301 0.250 - 0",
        "five_prime_UTR 302 310 . - .",
        "exon 351 360 . - .",
        "five_prime_UTR 351 360 . - .",
    ]

import bz2
import gzip
import io
import lzma
import textwrap

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sojourn.errors import DataError
from sojourn.files import fasta
from sojourn.files.proteins import read_proteins

CLEAN = b">one first record\nACGTac\ngtNnRy\n>two\nUuX-\n"
RECORDS = [("one", b"ACGTacgtNnRy"), ("two", b"UuX-")]
LONG = b">a\n" + bytes(np.random.default_rng(0).choice(list(b"ACGT\n"), 50_000).tolist())


def read(folder, content, name="genome.fa"):
    (folder / name).write_bytes(content)
    return [(record.name, record.letters) for record in fasta.read_records(folder / name)]


def test_letters_become_codes_gaps_and_complements():
    record = fasta.Record("one", b"ACGTacgtUNnRyX-")
    assert record.bases().tolist() == [0, 1, 2, 3, 0, 1, 2, 3, 3, 4, 4, 4, 4, 4, 4]
    assert record.bases().dtype == np.uint8
    assert np.flatnonzero(record.gaps()).tolist() == [9, 10, 13, 14]
    assert record.reverse_complement().letters == b"-XrYnNAacgtACGT"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        CLEAN.replace(b"\n", b" \n\n"),
        CLEAN.replace(b"GTac", b"GT ac").replace(b">two", b"> two"),
        CLEAN.replace(b"first", "Müller's".encode()),
        CLEAN.replace(b"first", "Müller's".encode("latin-1")),
        b"\xef\xbb\xbf" + CLEAN,
        b"# a comment\n" + CLEAN.replace(b"gtN", b"# >another\ngtN").replace(b">two", b"  >two"),
        gzip.compress(CLEAN[:20]) + gzip.compress(CLEAN[20:]),
        bz2.compress(CLEAN),
        lzma.compress(CLEAN),
    ],
    ids=range(13),
)
def test_every_spelling_gives_the_same_records(tmp_path, content):
    assert read(tmp_path, content) == RECORDS


@given(st.lists(st.text("ACGTNacgt", min_size=1, max_size=90), min_size=1, max_size=4), st.integers(1, 70))
def test_reads_leave_no_seams(tmp_path, monkeypatch, sequences, width):
    monkeypatch.setattr(fasta, "_READ_SIZE", 7)
    monkeypatch.setattr(fasta, "_LONGEST_HEADER", 12)
    lines = (
        [f">r{number} notes", *(sequence[at : at + width] for at in range(0, len(sequence), width))]
        for number, sequence in enumerate(sequences)
    )
    content = "".join(f"{line}\n" for record in lines for line in record).encode()
    assert read(tmp_path, content) == [(f"r{n}", sequence.encode()) for n, sequence in enumerate(sequences)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the file is empty"),
        (b"date,close\n2020-01-01,3\n", "not a FASTA file: it begins 'date,close"),
        (b"@read\nACGT\n+\nIIII\n", "not a FASTA file"),
        (b">protein\nMKV\nLE\n", "record 'protein', base 4: 'L' is not a DNA base"),
        (b">one\nACGT\n>tw", "'tw', has no bases: the file may be cut short"),
        (b">\nACGT\n", "record 1 has no name"),
        (gzip.compress(LONG)[:-50], "cut short or damaged"),
        (gzip.compress(LONG)[:20] + b"\xff" * 900, "cut short or damaged"),
        (bz2.compress(LONG)[:-50], "cut short or damaged"),
        (lzma.compress(LONG)[:40] + bytes(900), "cut short or damaged"),
    ],
    ids=range(10),
)
def test_a_bad_file_is_named(tmp_path, content, message):
    with pytest.raises(DataError, match=rf"genome\.fa.*{message}"):
        read(tmp_path, content)


def test_an_empty_record_is_passed_over_with_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="record 'none' has no bases"):
        assert read(tmp_path, b">none\n" + CLEAN) == RECORDS


def test_a_dash_is_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN))))
    assert [(record.name, record.letters) for record in fasta.read_records("-")] == RECORDS


def test_fasta_is_told_by_name():
    assert all(map(fasta.is_fasta, ["a.fa", "hg38.FA.GZ", "x.y.fasta", "b.fna.bz2"]))
    assert not any(map(fasta.is_fasta, ["a.csv", "a.fa.csv", "sofa", "a.gz", "-"]))


@pytest.mark.parametrize("read_size", [3, 1000])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_a_file_that_ends_in_mid_line_says_so(tmp_path, monkeypatch, read_size, newline):
    monkeypatch.setattr(fasta, "_READ_SIZE", read_size)
    with pytest.warns(UserWarning, match=r"genome\.fa: record 'b' ends in mid-line, after base 10"):
        records = read(tmp_path, b">a\nAC\n>b\nACGT\nACGT\nAC".replace(b"\n", newline))
    assert records == [("a", b"AC"), ("b", b"ACGTACGTAC")]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "ending", [b"ACGT", b"ACGT\nACGT", b"ACGT\nAC\n", b"ACGT\nAC\n  ", b"AC\nACGT", b"ACGTACGT\n# end"]
)
def test_a_missing_line_end_alone_is_no_sign_of_a_cut(tmp_path, ending):
    assert len(read(tmp_path, b">a long name\n" + ending)) == 1


@given(st.lists(st.text("MKVXmkv*", min_size=1, max_size=90), min_size=1, max_size=4), st.integers(1, 70))
def test_reads_leave_no_seams_in_proteins(tmp_path, monkeypatch, sequences, width):
    monkeypatch.setattr(fasta, "_READ_SIZE", 7)
    monkeypatch.setattr(fasta, "_LONGEST_HEADER", 14)
    with (tmp_path / "p.faa").open("w") as file:
        for number, sequence in enumerate(sequences):
            print(f">r{number} # notes", *textwrap.wrap(sequence, width), sep="\n", file=file)
    batches = read_proteins(tmp_path / "p.faa")
    found = [
        (each.name(n), each.description(n), each.letters(n)) for each in batches for n in range(len(each))
    ]
    assert found == [(f"r{number}", "# notes", sequence.upper()) for number, sequence in enumerate(sequences)]


@pytest.mark.parametrize(
    ("line", "message"), [("MKV\n", "too long for a protein"), ("ACGT\n", "this is DNA")]
)
def test_an_endless_protein_is_refused_early(tmp_path, monkeypatch, line, message):
    monkeypatch.setattr(fasta, "_READ_SIZE", 50_000)
    (tmp_path / "p.faa").write_text(">long\n" + line * 500_000)
    shares = []
    with pytest.raises(DataError, match=f"record 'long': .*{message}"):
        list(read_proteins(tmp_path / "p.faa", shares.append))
    assert max(shares) < 0.2


def test_the_longest_protein_is_read_and_a_cut_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(fasta, "_READ_SIZE", 30_000)
    (tmp_path / "p.faa").write_text(">long\n" + "MKV\n" * 33_333 + "M")
    with pytest.warns(UserWarning, match="'long' ends in mid-line, after residue 100,000"):
        assert [batch.lengths.tolist() for batch in read_proteins(tmp_path / "p.faa")] == [[100_000]]

import gzip

import pytest

from sojourn.errors import DataError
from sojourn.files.bed import Interval, read_bed, write_bed

CLEAN = b"chr1\t0\t10\tCpG: 5\n2\t30\t40\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(b"\t", b" "),
        b"\xef\xbb\xbf" + CLEAN.replace(b"\n", b"\r\n\r\n"),
        b"browser position chr1:1-9\ntrack name=islands\n#chrom\tchromStart\tchromEnd\n" + CLEAN,
        b"chrom\tStart\tEnd\n" + CLEAN,
        gzip.compress(CLEAN),
    ],
    ids=range(6),
)
def test_every_spelling_gives_the_same_intervals(tmp_path, content):
    (tmp_path / "a.bed").write_bytes(content)
    assert read_bed(tmp_path / "a.bed") == [Interval("chr1", 0, 10), Interval("2", 30, 40)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"track name=x\n", ": the file has no intervals"),
        (CLEAN + b"chr1\t50", ", line 3: 'chr1 50' is not BED"),
        (b"chr1\t-5\t10\n", ", line 1: 'chr1 -5 10' is not BED"),
        (b"chr1,5,10\n", ", line 1: 'chr1,5,10' is not BED"),
        (b"chr1\t50\t10\n", ", line 1: the end, 10, comes before the start, 50"),
        (gzip.compress(CLEAN)[:-9], ": the file is cut short"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_named(tmp_path, content, message):
    (tmp_path / "a.bed").write_bytes(content)
    with pytest.raises(DataError, match=rf"a\.bed{message}"):
        read_bed(tmp_path / "a.bed")


def test_a_name_ending_in_gz_is_compressed(tmp_path):
    write_bed([Interval("chr1", 0, 10, "CpG:5")], tmp_path / "a.bed.gz")
    assert gzip.decompress((tmp_path / "a.bed.gz").read_bytes()) == b"chr1\t0\t10\tCpG:5\n"

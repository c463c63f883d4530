"""Genomic tracks are read as a sequence for each run of bins, and their stays are written as BED."""

import gzip
import json
from itertools import groupby
from pathlib import Path

import duckdb
import numpy as np
import pytest

import sojourn as sj

MODEL = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Gaussian(mean=[0, 10], variance=[1, 1]), states=["low", "high"])
BINS = [
    ("chr2", 0, 100, 0.5),
    ("chr2", 100, 200, 0.1),
    ("chr2", 200, 300, 9.5),
    ("chr2", 500, 600, 10.5),
    ("chr2", 600, 650, 9.9),
    ("chr10", 650, 750, 10.2),
    ("chr10", 750, 850, -0.3),
]
BED = "chr2\t0\t200\tlow\nchr2\t200\t300\thigh\nchr2\t500\t650\thigh\n"
BED += "chr10\t650\t750\thigh\nchr10\t750\t850\tlow\n"
MARKS = "H3K4me3\tH3K27ac\n0\t0\n0\t2\n1\t1\n1\t1\n"


def text(rows, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def bed(run, arguments, model="model.json"):
    done = run(f"decode {model} {arguments} -o out.bed")
    assert (done.status, done.err) == (0, "")
    return Path("out.bed").read_text()


@pytest.fixture(autouse=True)
def _models(run):
    sj.save(MODEL, "model.json")
    marks = sj.Bernoulli([[0.01, 0.01], [0.99, 0.99]])
    sj.save(sj.HMM([[0.9, 0.1], [0.1, 0.9]], marks, states=["off", "on"]), "marks.json")


LAYOUTS = {
    "bare": text(BINS),
    "track": 'browser position chr2:1-9\n# by hand\ntrack type=bedGraph name="a, b"\n' + text(BINS),
    "bare track": "track\n" + text(BINS),
    "spaces": "track type=bedGraph name=a visibility=full\n" + text(BINS, " "),
    "sections": f"#bedGraph section chr2\n{text(BINS[:5])}track name=b\n#section\n{text(BINS[5:])}# end\n",
    "many comments": "# note\n" * 300 + text(BINS),
    "windows": "\ufefftrack name=a\r\n" + text(BINS).replace("\n", "\r\n"),
    "unsorted": text([BINS[i] for i in (4, 6, 0, 2, 5, 1, 3)]),
    "header": "chrom\tstart\tend\tx\n" + text(BINS),
    "ucsc": "# a note\n#chrom\tchromStart\tchromEnd\tx\n" + text(BINS),
    "quoted": "#'chr'\t'start'\t'end'\t'a.bam'\n" + text(BINS),
    "csv": "x,Chromosome,Stop,Begin,gene\n" + text([(x, c, e, s, "g") for c, s, e, x in BINS], ","),
    "from one": "seqnames,start,end,width,x\n" + text([(c, s + 1, e, e - s, x) for c, s, e, x in BINS], ","),
    "exponents": "chr,start,end,x\n" + text(BINS, ",").replace(",500,", ",5e+02,"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_stays(run, layout):
    Path("track").write_bytes(gzip.compress(LAYOUTS[layout].encode()))
    assert bed(run, "track") == BED


def test_sequences_end_at_chromosomes_and_gaps(run):
    Path("a.bg").write_text(text(BINS))
    values = [row[3] for row in BINS]
    for options, lengths in {"": [3, 2, 2], "--max-gap 199": [3, 2, 2], "--max-gap 200": [5, 2]}.items():
        expected = MODEL.log_likelihood(sj.Sequences(values, lengths))
        assert run(f"score model.json a.bg --json {options}").json["log_likelihood"] == pytest.approx(
            expected
        )
    assert run("score model.json a.bg --json -c column4 --file-order").json["n_sequences"] == 1
    assert "chr2\t200\t650\thigh\n" in bed(run, "a.bg --max-gap 200")
    assert bed(run, "a.bg --segments -c column4 --by column1 --time column2") == BED
    stays = run("decode model.json a.bg --segments").rows
    assert [(row["first"], row["last"]) for row in stays[:2]] == [("0", "200"), ("200", "300")]


def test_a_fit_takes_all_values_and_serves_other_spellings(run):
    Path("a.tsv").write_text(
        "chrom\tstart\tend\tx\ty\n" + text([(*row, i % 3) for i, row in enumerate(BINS)])
    )
    fitted = run("fit a.tsv -k 1 --max-gap 200 -o fit.json --json").json
    assert (fitted["recipe"]["columns"], fitted["n_sequences"]) == (["x", "y"], 2)
    Path("b.tsv").write_text(Path("a.tsv").read_text().replace("chrom\tstart\tend", "chr\tbegin\tstop"))
    assert bed(run, "b.tsv", "fit.json") == "chr2\t0\t650\t0\nchr10\t650\t850\t0\n"
    assert run("score fit.json b.tsv --max-gap 0 --json").json["n_sequences"] == 3


@pytest.mark.parametrize("mark", ",.")
@pytest.mark.parametrize("first", [0, 1])
def test_thousands_in_positions(run, mark, first):
    rows = [(c, *(f"{n:,}".replace(",", mark) for n in (100 * s + first, 100 * e)), x) for c, s, e, x in BINS]
    Path("a.tsv").write_text("chrom\tstart\tend\tx\n" + text(rows))
    assert bed(run, "a.tsv").startswith("chr2\t0\t20000\tlow\nchr2\t20000\t30000\thigh\n")


def test_numbers_are_chromosomes_only_where_bins_adjoin(run):
    Path("a.bg").write_text(text(BINS).replace("chr", ""))
    assert bed(run, "a.bg") == BED.replace("chr", "")
    Path("counts.tsv").write_text(text(np.random.default_rng(0).poisson(3, (50, 4))))
    assert "choose what to model" in run("fit counts.tsv -k 1").error


@pytest.mark.parametrize(
    ("content", "column"),
    [
        (text((c, 1000 + s, 30, x) for c, s, _, x in BINS), "column4"),  # a position and two depths
        ("track\tfrom\tto\tx\n" + text(BINS), "x"),
        ("#id\tfrom\tto\tx\n" + text(BINS), "x"),
    ],
)
def test_tables_that_only_resemble_tracks(run, content, column):
    assert run(f"score model.json - -c {column} --json", content).json["n_sequences"] == 1


@pytest.mark.parametrize("seed", range(3))
def test_random_tracks_in_memory_and_in_parts(run, seed):
    rng, rows = np.random.default_rng(seed), []
    for chromosome in ("chr3", "chr1", "chrX"):
        end = 3_000_000_000
        for level in np.repeat(rng.integers(2, size=12), 4):
            start = end + int(rng.random() < 0.1) * int(rng.integers(1, 50))
            end = start + int(rng.integers(1, 300))
            rows.append((chromosome, start, end, 10 * int(level)))
    expected = []
    for (chromosome, level), group in groupby(rows, key=lambda row: (row[0], row[3])):
        for number, (_, start, end, _) in enumerate(group):
            if number and expected[-1][2] == start:
                expected[-1][2] = end
            else:
                expected.append([chromosome, start, end, "high" if level else "low"])
    Path("whole.bg").write_text(text(rows))
    for number, cut in enumerate(range(0, len(rows), 31)):
        Path(f"part{number}.bg").write_text(text(rows[cut : cut + 31]))
    duckdb.read_csv("whole.bg", names=["chrom", "start", "end", "x"]).write_parquet("whole.parquet")
    for data in ("whole.bg", "whole.bg --part-rows 20", "part*.bg --part-rows 20", "whole.parquet"):
        assert bed(run, data) == text(expected), data


def test_samples_are_told_apart(run):
    for name in "ab":
        Path(f"{name}.bg").write_text(text(BINS))
    both = "".join(
        BED.replace("\tl", f"\t{name}:l").replace("\th", f"\t{name}:h") for name in ("a.bg", "b.bg")
    )
    assert bed(run, "?.bg") == bed(run, "?.bg --part-rows 2") == both
    Path("long.tsv").write_text(
        "chr\tstart\tend\tx\tid\n" + text((*row, name) for name in ("a.bg", "b.bg") for row in BINS)
    )
    assert bed(run, "long.tsv --by id") == both
    assert "pass --by for several samples" in run("score model.json long.tsv").error
    assert "row 1 of a.bg" in run("score model.json ?.bg --files joined").error


def test_chromhmm(run):
    for chromosome in ("chr1", "chr2"):
        Path(f"liver_{chromosome}_binary.txt").write_text(f"liver\t{chromosome}\n{MARKS}")
    expected = "chr1\t0\t400\toff\nchr1\t400\t800\ton\n"
    assert bed(run, "liver_chr1_binary.txt", "marks.json") == expected
    assert bed(run, "*_binary.txt", "marks.json") == expected + expected.replace("chr1", "chr2")
    printed = run("fit *_binary.txt -k 1 --bin-size 50 -o fit.json").out
    assert "H3K4me3, H3K27ac, by chromosome, in bins, broken at gaps; 2 missing" in printed
    assert "Bernoulli" in printed
    assert bed(run, "*_binary.txt", "fit.json") == "chr1\t0\t200\t0\nchr2\t0\t200\t0\n"
    Path("lung_chr1_binary.txt").write_text(f"lung\tchr1\n{MARKS}")
    assert run("score marks.json *_binary.txt --json").json["n_sequences"] == 3
    assert bed(run, "*_binary.txt --by cell_type", "marks.json").endswith("chr1\t400\t800\tlung:on\n")


def test_details_above_a_table_of_calls_are_not_chromhmm(run):
    done = run("decode model.json - -c left", "Subject\t12\nleft\tright\tup\n0\t2\t1\n2\t1\t0\n")
    assert done.out == "left\tright\tup\tstate\n0\t2\t1\tlow\n2\t1\t0\tlow\n"


@pytest.mark.parametrize("parts", ["", "--part-rows 2"])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        (
            "chr2\t150\t250\t1",
            "row 10, column 'column2': '150' is inside the bin of row 3, which ends at 200",
        ),
        ("chr2\t600\t650\t1", "row 10, column 'column2': '600' is inside the bin of row 6"),
        ("chr3\t50\t40\t1", "row 10, column 'column3': '40' is not after the bin's start"),
        ("chr3\t50\t50\t1", "row 10, column 'column3': '50' is not after the bin's start"),
        ("chr3\t-5\t40\t1", "row 10, column 'column2': '-5' is not a position"),
        ("chr3\t5\t40.5\t1", "row 10, column 'column3': '40.5' is not a position"),
        ("chr3\t5\t\t1", "row 10, column 'column3': an empty cell is not a position"),
        ("chr3\tfive\t40\t1", "row 10, column 'column2': 'five' is not a number"),
        ("\t5\t40\t1", "row 10, column 'column1': an empty cell cannot name a sequence"),
        ("chr3\t5\t40", "row 10: expected 4 cells but found 3"),
    ],
)
def test_a_bad_bin_is_named(run, row, message, parts):
    Path("a.bg").write_text(f"track name=a\n{text(BINS)}# more\n{row}\n")
    assert f"a.bg, {message}" in run(f"decode model.json a.bg -o out.bed {parts}").error
    assert not Path("out.bed").exists()


def test_other_refusals_and_warnings(run):
    calls = f"liver\tchr1\n{MARKS}0\t3\n"
    assert "row 7, column 'H3K27ac': '3' is not 0, 1" in run("fit - -k 1", calls).error
    Path("a.bg").write_text(text(("chr1", 100 * i, 100 * i + 50, 0) for i in range(30)))
    assert "pass --max-gap" in run("score model.json a.bg").err
    assert "--after does not go with" in run("score model.json a.bg --after a.bg --max-gap 50").error


@pytest.mark.parametrize(
    ("header", "times", "options", "lengths"),
    [
        ("note", ["a"] * 6, "", [3, 3]),
        ("note", ["a"] * 6, "--files joined", [6]),
        ("note", ["a"] * 6, "--by note", [6]),
        ("note", ["a"] * 6, "--by note --files apart", [3, 3]),
        ("t", [1, 2, 3, 4, 5, 6], "", [6]),
        ("t", [1, 2, 3, 4, 5, 6], "--time t", [6]),
        ("t", [1, 2, 3, 4, 5, 6], "--files apart", [3, 3]),
        ("t", [1, 2, 3, 1, 2, 3], "", [3, 3]),
        ("t", [1, 2, 3, 1, 2, 3], "--time t", [3, 3]),
        ("date", [f"2024-01-0{day}" for day in (1, 2, 3, 4, 5, 6)], "", [6]),
        ("date", [f"2024-01-0{day}" for day in (1, 2, 3, 2, 3, 4)], "", [3, 3]),
    ],
)
def test_the_files_of_a_pattern(run, header, times, options, lengths):
    values = [0.5, 9.0, 10.5, 9.5, 0.25, 0.75]
    rows = list(zip(times, values, strict=True))
    for name, own in {"9": rows[:3], "10": rows[3:]}.items():
        Path(f"day{name}.csv").write_text(text([(header, "x"), *own], ","))
    done = run(f"score model.json day*.csv -c x --json {options}")
    assert done.json["log_likelihood"] == pytest.approx(MODEL.log_likelihood(sj.Sequences(values, lengths)))
    assert (done.json["n_sequences"], done.err) == (len(lengths), "")


def test_files_in_segments_and_in_the_model(run):
    Path("a1.csv").write_text("t,x\n1,0.5\n3,0.25\n")
    Path("a2.csv").write_text("t,x\n2,0.75\n4,9.5\n")
    assert "times interleave" in run("score model.json a?.csv -c x --time t").err
    stays = run("decode model.json a?.csv -c x --segments").rows
    assert [(row["file"], row["length"]) for row in stays] == [
        ("a1.csv", "2"),
        ("a2.csv", "1"),
        ("a2.csv", "1"),
    ]
    run("fit a?.csv -c x --file-order -k 1 --files joined -o fit.json")
    assert json.loads(Path("fit.json").read_text())["recipe"]["files"] == "joined"
    assert run("score fit.json a?.csv --json").json["n_sequences"] == 1

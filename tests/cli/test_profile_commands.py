"""`sojourn profile`, on files as users save them and on broken ones."""

import csv
import gzip
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from Bio import SearchIO
from proteins import random_alignment, random_protein

from sojourn.tasks import profiles


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("family"), np.random.default_rng(0)
    alignment = replace(random_alignment(rng, 8, 60, fragments=False), thresholds={"GA": (25.0, 20.0)})
    profiles.write_alignment(alignment, folder / "family.sto")
    profiles.write_alignment(alignment, folder / "family.afa")
    profile = profiles.build(alignment)
    profiles.write_profiles(profile, folder / "family.hmm")
    best = profile.consensus.upper()
    proteins = {'=kin "one" of\ttwo': best, "twice": best + random_protein(rng, 40) + best}
    proteins |= {f"other{number}": random_protein(rng, 80) for number in range(5)}
    (folder / "proteins.fa").write_text("".join(f">{name}\n{text}\n" for name, text in proteins.items()))
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.fixture(autouse=True)
def files(run, texts):
    for name, text in texts.items():
        Path(name).write_text(text)


def table(text):
    return list(csv.DictReader(text.splitlines(), delimiter="\t"))


def test_build_search_align_and_draw(run, texts):
    assert run("profile build family.sto -o x.hmm").status == 0
    assert Path("x.hmm").read_text() == texts["family.hmm"]
    done = run("profile search x.hmm proteins.fa -o hits.tsv --tblout t --domtblout d --cut-ga")
    assert done.err == "2 hits, 2 with E <= 0.01\n"
    twice, kin = table(Path("hits.tsv").read_text())
    size = len(profiles.read_profiles("x.hmm")[0])
    assert (kin["target"], kin["profile"], kin["description"]) == ("'=kin", "family", '"one" of two')
    assert (twice["n_domains"], twice["domains"]) == ("2", f"1-{size};{size + 41}-{2 * size + 40}")
    by_protein, by_domain = SearchIO.read("t", "hmmer3-tab"), SearchIO.read("d", "hmmsearch3-domtab")
    assert by_protein.hit_keys == by_domain.hit_keys == ["twice", "=kin"]
    assert by_protein[0].bitscore == pytest.approx(float(twice["bits"]), abs=0.06)
    assert twice["domain_bits"] == ";".join(str(hsp.bitscore) for hsp in by_domain[0])
    assert [hsp.env_start for hsp in by_domain[0]] == [0, size + 40]
    for name in ("out.sto", "out.afa.gz"):
        assert run(f"profile align x.hmm proteins.fa -o {name}").status == 0
    assert next(profiles.read_alignments("out.sto")).rows == next(profiles.read_alignments("out.afa.gz")).rows
    assert gzip.decompress(Path("out.afa.gz").read_bytes()).startswith(b'>=kin "one" of two\n')
    assert run("profile logo x.hmm -o logo.png").status == 0
    assert Path("logo.png").read_bytes().startswith(b"\x89PNG")


def test_a_file_holds_many_profiles(run, texts):
    Path("two.sto").write_text(texts["family.sto"] + texts["family.sto"].replace("ID family", "ID second"))
    assert run("profile build two.sto -o two.hmm").status == 0
    rows = table(run("profile search two.hmm - -E 1e-5", stdin=texts["proteins.fa"]).out)
    assert [row["profile"] for row in rows] == ["family", "family", "second", "second"]
    assert "2 profiles; choose one, as with --name family" in run("profile align two.hmm proteins.fa").error
    assert "#=GF ID second" in run("profile align two.hmm proteins.fa --name second").out
    profiles.write_profiles(profiles.read_profiles("two.hmm"), "again.hmm")
    assert Path("again.hmm").read_text() == Path("two.hmm").read_text()


SPELLINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom and blank lines": lambda text: b"\xef\xbb\xbf\n" + text.replace("\n", " \n\n").encode(),
    "no last line end": lambda text: text.rstrip().encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "lower case": lambda text: re.sub(r"[A-Z.-]{40,}", lambda found: found[0].lower(), text).encode(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same(run, texts, spelling):
    commands = ["build family.sto", "build family.afa", "search family.hmm proteins.fa"]
    clean = [run(f"profile {command}").out for command in commands]
    for name, text in texts.items():
        Path(name).write_bytes(SPELLINGS[spelling](text))
    assert all(clean)
    assert [run(f"profile {command}").out for command in commands] == clean


def test_empty_records_are_passed_over(run, texts):
    clean = run("profile search family.hmm proteins.fa").out
    done = run("profile search family.hmm -", stdin=f">none\n{texts['proteins.fa']}>last\n")
    assert done.out == clean
    assert "record 'none' has no residues" in done.err


def without_line(pattern):
    return lambda text: re.sub(rf"^{pattern}.*\n", "", text, flags=re.MULTILINE)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("proteins.fa", lambda _: ">gene\n" + "ACGTTGCAN" * 9, "record 'gene': this is DNA"),
        (
            "proteins.fa",
            lambda text: text + ">long\n" + "MKV\n" * 40_000,
            "record 'long': .*100,000 residues",
        ),
        ("proteins.fa", lambda text: text + ">odd\nMK\nV7", "record 'odd', residue 4: '7' is not an amino"),
        ("proteins.fa", lambda _: ">a\n>b\n", "every record is empty"),
        ("proteins.fa", lambda _: "", "the file is empty"),
        ("family.hmm", lambda text: text[:5000], r"line \d+: .*cut short"),
        ("family.hmm", without_line("STATS"), "line 1: the profile 'family' is not calibrated"),
        ("family.hmm", without_line("STATS LOCAL MSV"), "line 1: the profile 'family' is not calibrated"),
        ("family.hmm", without_line("GA"), "line 1: the profile 'family' has no GA threshold"),
        ("family.hmm", without_line("      3 "), r"line 27: expected node 3"),
        ("family.hmm", lambda text: re.sub("LENG .*", "LENG 2000000000", text), "line 3: LENG is 2000000000"),
        ("family.hmm", lambda text: re.sub("LENG .*", "LENG 5", text), "line 36: expected '//' after the 5"),
        ("family.hmm", lambda text: re.sub("LENG .*", "LENG 500", text), "ends after .* of its 500 nodes"),
        ("family.hmm", lambda text: text.replace("amino", "DNA"), "line 4: the alphabet is 'DNA'"),
        ("family.hmm", lambda text: re.sub(r"(?m)(^      2 ) +\S+", r"\1 nan", text), "line 24: expected 20"),
        (
            "family.hmm",
            lambda text: re.sub(r"(?m)(^      2 ) +\S+", r"\1 0", text),
            "emissions of node 2 sum to",
        ),
        (
            "family.hmm",
            lambda text: re.sub(r"(?m)(^      2 ) +", r"\1-", text),
            "line 24: a number is not minus",
        ),
        ("family.hmm", lambda _: "HMMER2.0\n", "line 1: a profile begins with 'HMMER3/'"),
        (
            "family.sto",
            lambda text: text.replace("\ns3 ", "\ns3 A"),
            "line 8: 's3' has 61 columns where others",
        ),
        ("family.sto", lambda text: text.replace("//", ""), "no closing '//'"),
        ("family.sto", lambda text: text.replace("25.00", "high"), "line 3: .* is not a pair of scores"),
        ("family.sto", lambda _: "CLUSTAL W\n", "not an alignment: it begins 'CLUSTAL W'"),
        ("family.afa", lambda text: text.replace(">s0\n", ">s0\nA"), "sequence 's0': it has 61 columns"),
        ("family.afa", lambda _: ">a\nACGTACGT-A\n>b\nACGTACGTTA\n", "this is DNA"),
        ("family.afa", lambda _: ">a\nM-?\n", "sequence 'a', column 3: '\\?' is not an amino acid"),
        ("family.afa", lambda _: ">a\n---\n", "0 columns are mostly residues"),
    ],
)
def test_a_bad_file_gets_one_line_and_leaves_no_output(run, texts, name, change, message):
    Path(name).write_text(change(texts[name]))
    searching = "search family.hmm proteins.fa --cut-ga --tblout out.tbl"
    error = run(f"profile {searching if name[-3:] in ('hmm', '.fa') else f'build {name}'} -o out").error
    assert re.match(rf"error: {name}.*{message}", error)
    assert not list(Path().glob("out*"))


def test_no_output_overwrites_an_input_or_another(run):
    assert "overwrite the input" in run("profile search family.hmm proteins.fa --tblout proteins.fa").error
    assert "overwrite the other output" in run("profile search family.hmm proteins.fa -o x --tblout x").error
    Path("twins.fa").write_text(">a\nMKV\n>a\nMKL\n")
    assert "2 sequences named 'a'" in run("profile align family.hmm twins.fa").error

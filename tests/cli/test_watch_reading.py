"""`watch` reads what the other commands read, and answers alike however the bytes are cut up."""

import io
import json
import shlex
import signal
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sojourn as sj
from sojourn.cli import main
from sojourn.data import column

STICKY = [[0.9, 0.1], [0.2, 0.8]]
MODEL = sj.HMM(STICKY, sj.Gaussian([0, 2000], [1e6, 1e6]), columns=["close"])


class Pipe(io.RawIOBase):
    """Gives one of its pieces to each read, after calling `before_read`."""

    def __init__(self, pieces, before_read):
        self.pieces, self.before_read = iter(pieces), before_read

    def readable(self):
        return True

    def readinto(self, buffer):
        self.before_read()
        piece = next(self.pieces, b"")
        buffer[: len(piece)] = piece
        return len(piece)


@pytest.fixture
def watch(run, capsys, monkeypatch):
    """Send pieces of bytes. Gives the status, output and messages, and the lines out before each read."""
    sj.save(MODEL, "m.json", {"columns": ["close"], "time": "date"})

    def watch(options, pieces):
        out, err, counts = [], [], []

        def collect():
            captured = capsys.readouterr()
            out.append(captured.out)
            err.extend(line for line in captured.err.splitlines() if "compiling" not in line)
            counts.append("".join(out).count("\n"))

        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(Pipe(pieces, collect))))
        with pytest.raises(SystemExit) as stopped:
            main(["watch", *shlex.split(options)])
        collect()
        return stopped.value.code or 0, "".join(out), err, counts

    return watch


def last_number(out):
    return float(out.replace(";", ",").replace("\t", ",").rsplit(",", 1)[1])


@pytest.mark.parametrize(
    "text",
    [
        'date,close\n"Jan 31, 2024","$2,012.57"\n"Feb 1, 2024","2,013"\n',
        "date;close\n31.01.2024;2.012,57 €\n01.02.2024;2.013\n",
        "Prices\nExported today\n\ndate\tclose\n1/31/2024 11:00 AM\t2012.57\n1/31/2024 1:00 PM\t2013\n",
        "Price,Close,Open\nTicker,X,X\nDate,,\n2024-01-31,2012.57,1\n2024-02-01,2013,1\n",
        'date,note,close\r\n2024Q1,"two\r\nlines",2012.57\r\n2024Q2,,2013',
        "2012.57\n2013\n",
    ],
)
def test_reads_layouts_and_spellings_at_once_or_line_by_line(watch, text):
    for pieces in ([text.encode()], text.encode().splitlines(keepends=True)):
        status, out, err, _ = watch("m.json", pieces)
        assert status == 0, err
        assert_allclose(last_number(out), MODEL.log_likelihood([2012.57, 2013]))


def test_each_row_is_answered_before_the_next_read(watch):
    pieces = [b"date,close\n", b"1,5\n", b'2,6\n3,"7', b'\n"\n']
    assert watch("m.json", pieces)[3][:5] == [0, 1, 2, 3, 5]  # the last row takes two lines


@pytest.mark.parametrize("encoding", ["utf-16", "gbk", "shift_jis"])
def test_encodings(watch, encoding):
    data = "date,close,name\n1,5,日本\n".encode(encoding)
    status, out, _, _ = watch(f"m.json --encoding {encoding}", [bytes([byte]) for byte in data])
    assert (status, out.splitlines()[1].split(",")[:3]) == (0, ["1", "5", "日本"])
    assert watch("m.json", [data])[0] == 0


def test_bytes_that_are_not_text_stop_the_stream(watch, run):
    status, out, err, _ = watch("m.json --encoding utf-8", [b"date,close,name\n1,5,a\n", b"2,6,caf\xe9\n"])
    assert (status, len(out.splitlines())) == (1, 2)
    assert "is not all utf-8; name its encoding with --encoding" in err[0]
    assert "--encoding" in run("watch m.json --encoding hex", "5\n").error
    assert run("watch m.json --sheet a").status == 2


@pytest.mark.parametrize(
    "times",
    [
        ("2023,12", "2024,1"),
        ("2024,9", "2024,10"),
        ("1,1700000000000000001", "1,1700000000000000002"),
        ("31-JAN-24,5", "1-FEB-24,4"),
    ],
)
def test_order_is_checked_on_every_time_column_and_across_runs(run, times):
    sj.save(MODEL, "m.json", {"columns": ["close"], "time": ["a", "b"]})
    early, late = (f"a,b,close\n{time},5\n" for time in times)
    assert run("watch m.json --state s.json", early).status == 0
    assert run("watch m.json --state s.json", late).status == 0
    refused = run("watch m.json --state s.json", early)
    assert "row 2: columns 'a' and 'b' have" in refused.err
    assert "--file-order" not in refused.err


def test_stops_if_the_remembered_time_column_is_gone(watch, run):
    text = "day,close\n1,5\n"
    assert "no column 'date'" in run("watch m.json", text).error
    assert len(run("watch m.json --time day", text).rows) == 1
    assert len(run("watch m.json --file-order", text).rows) == 1


def shop_lines(rng, n_rows):
    rows = (f"{day},{rng.choice(['a', 'b', 'c'])},{rng.poisson(5) + 1}\n" for day in range(n_rows))
    return [line.encode() for line in ("date,shop,n\n", *rows)]


@pytest.mark.parametrize(
    ("emission", "recipe", "options"),
    [
        (sj.Poisson([3, 8]), {"by": "shop"}, "--lag 2"),
        (sj.Poisson([3, 8]), {"by": "shop"}, "--keep-going --lag 2"),
        (sj.Poisson([3, 8]), {}, "--keep-going --learn"),
        (sj.Gaussian([0, 0], [0.1, 1]), {"by": "shop", "transform": "log-return"}, "--keep-going"),
        (sj.Gaussian(np.eye(2, 4), np.ones((2, 4))), {"transform": "diff", "window": 4}, "--keep-going"),
    ],
)
def test_a_batch_gives_what_single_rows_give(watch, emission, recipe, options):
    sj.save(sj.HMM(STICKY, emission), "n.json", {"columns": ["n"], "time": "date", **recipe})
    lines = shop_lines(np.random.default_rng(0), 150)
    # The first is a fault that only the Poisson emission finds.
    lines[20:80:10] = [b"19,b,2.5\n", b"29,a,x\n", b"3,c,4\n", b"49,a,\n", b",,\n", b"69,b,-1\n"]
    results = []
    for pieces in ([b"".join(lines)], lines):
        results.append((*watch(f"n.json --state s.json {options}", pieces)[:3], Path("s.json").read_text()))
        Path("s.json").unlink()
    assert results[0] == results[1]
    assert results[0][1].count("\n") == (151 if "--keep-going" in options else 20)


def test_a_signal_saves_just_the_rows_answered(watch, monkeypatch):
    update = sj.Filter.update
    monkeypatch.setattr(
        sj.Filter, "update", lambda *args: signal.raise_signal(signal.SIGTERM) or update(*args)
    )
    status, out, _, _ = watch("m.json --state s.json", [b"1\n2\n3\n", b"4\n"])
    assert (status, out.count("\n")) == (143, 4)
    assert json.loads(Path("s.json").read_text())["sequences"][""]["filter"]["n_rows"] == 3


def test_the_symbols_are_looked_through_once(monkeypatch):
    words = [f"w{i}" for i in range(50)]
    live = sj.Filter(sj.HMM([[1.0]], sj.Categorical([[0.02] * 50], symbols=words)))
    seen = []
    monkeypatch.setattr(column, "_as_number", seen.append)
    for word in words:
        live.update([word])
    assert seen == words


@pytest.mark.parametrize("seed", range(4))
def test_damaged_input_gives_answers_or_one_line(watch, seed):
    rng = np.random.default_rng(seed)
    recipe = {"columns": ["n"], "time": "date", "by": "shop", "transform": "diff"}
    sj.save(sj.HMM(STICKY, sj.Gaussian([0, 0], [1, 9])), "n.json", recipe)
    junk = [
        *(bytes([byte]) for byte in b"\"',;\t\r\n \0\xff-$"),
        b"1e308",
        b"1e999",
        b"9" * 5000,
        b"2024-01-01",
    ]
    for _ in range(30):
        data = bytearray(b"".join(shop_lines(rng, 12)))
        for at in rng.integers(0, len(data), rng.integers(1, 5)):
            data[at : at + rng.integers(0, 4)] = junk[rng.integers(len(junk))]
        size = rng.choice([7, 1000])
        pieces = [data[start : start + size] for start in range(0, len(data), size)]
        status, out, err, _ = watch("n.json" + rng.choice(["", " --keep-going"]), pieces)
        errors = [line for line in err if not line.startswith("warning: ")]
        assert (status, len(errors)) in ((0, 0), (1, 1)), (bytes(data), err)
        assert errors[0].startswith("error: standard input") if errors else "surprise" in out

import csv
import io
import json
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

import sojourn as sj
from sojourn.cli import main

GDP = Path(__file__).parents[2] / "examples" / "us_gdp.csv"


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def rows(self):
        assert self.status == 0, self.err
        return list(csv.DictReader(io.StringIO(self.out)))

    @property
    def error(self):
        """The one line that a refused command prints."""
        assert (self.status, self.out) == (1, "")
        (line,) = self.err.splitlines()
        return line


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Run a command in this process, in a folder that holds gdp.csv and the model casino.json."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(GDP, "gdp.csv")
    coin = sj.Categorical([[0.5, 0.5, 0], [0.9, 0.1, 0]], symbols=["H", "T", "edge"])
    sj.save(sj.HMM([[0.9, 0.1], [0.1, 0.9]], coin, states=["fair", "loaded"]), "casino.json")

    def run(command, stdin=""):
        piped = stdin if isinstance(stdin, bytes) else stdin.encode()
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(piped)))
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main(shlex.split(command))
        out, err = capsys.readouterr()
        return Result(stopped.value.code or 0, out, re.sub(r"sojourn: compiling.*\n", "", err))

    return run

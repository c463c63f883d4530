from pathlib import Path

import pytest

from sojourn import SojournError, Tagger
from sojourn.files.fasta import Record
from sojourn.files.treebank import read_tagged
from sojourn.tasks import islands


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: list(islands.find_islands("genome.fa")), "'genome.fa' is not a list of Records"),
        (lambda: list(islands.find_islands(Record("a", b"CG"))), "is not a list of Records"),
        (lambda: islands.train(Path("genome.fa"), []), r"read_records\(path\)"),
        (lambda: islands.train([], "known.bed"), r"read_bed\(path\)"),
        (lambda: islands.compare([], "known.bed"), r"read_bed\(path\)"),
        (lambda: Record("a", "CG"), "record 'a': the letters must be bytes"),
        (lambda: Tagger.fit("train.conllu"), r"read_tagged\(path\)"),
        (lambda: Tagger.fit(Path("train.conllu")), r"read_tagged\(path\)"),
        (lambda: Tagger.fit([Path("a.conllu"), "b.conllu"]), r"read_tagged\(path\)"),
        (lambda: list(read_tagged("train.conllu", "lemma")), "must be 'upos' or 'xpos'"),
    ],
)
def test_a_likely_slip_is_explained(call, message):
    with pytest.raises(SojournError, match=message):
        call()

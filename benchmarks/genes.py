"""Speed of gene finding, beside AUGUSTUS: `python benchmarks/genes.py GENOME.fa GENES.gff3`.

Both learn from the first 150 genes and then parse the last two records, on one thread. Times are CPU seconds
of whole commands, with start-up. `--megabases N` adds the peak memory on a record of that size.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from genes_hard_cases import N_GENES, first_genes
from genes_peer import IS_INSTALLED, Augustus, write_fasta

from sojourn.files.annotation import read_annotation
from sojourn.files.fasta import Record, read_records
from sojourn.tasks import genes


def seconds_of(work):
    """The CPU time of the processes that `work` runs."""
    before = os.times()
    work()
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def predict(folder, record, *options):
    """Run the command, and return its peak memory in megabytes."""
    write_fasta([record], folder / "record.fa")
    command = (
        sys.executable,
        "-m",
        "sojourn",
        "genes",
        "predict",
        "species.json",
        "record.fa",
        "-o",
        "out.gff3",
    )
    process = subprocess.Popen([*command, *options], cwd=folder, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss / 1000


def main(genome, annotation, megabases, folder):
    first, *others = read_records(genome)
    last = Record("joined", b"".join(each.letters for each in others[-2:]))
    few, transcripts = first_genes(
        first, [t for t in read_annotation(annotation) if t.record == first.name], N_GENES
    )
    genes.train([few], transcripts).model.save(folder / "species.json")
    runs = {
        "sojourn": lambda: predict(folder, last, "--threads", "1"),
        "sojourn --utr": lambda: predict(folder, last, "--threads", "1", "--utr"),
    }
    if IS_INSTALLED:
        peer = Augustus(folder, [few], transcripts)
        runs["AUGUSTUS"] = lambda: peer.predict([last])
    print("| Program | Seconds a megabase |\n|---|--:|")
    for name, run in runs.items():
        print(f"| {name} | {seconds_of(run) / len(last) * 1e6:.2f} |", flush=True)
    if megabases:
        large = Record("large", (last.letters * (megabases * 10**6 // len(last) + 1))[: megabases * 10**6])
        print(f"\n{megabases} megabases: {predict(folder, large):,.0f} MB at the peak")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("genome")
    parser.add_argument("annotation")
    parser.add_argument("--megabases", type=int, default=0)
    with tempfile.TemporaryDirectory() as folder:
        main(**vars(parser.parse_args()), folder=Path(folder))

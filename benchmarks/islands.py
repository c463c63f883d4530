"""Time and memory of `sojourn islands` on a long record: `python benchmarks/islands.py [--megabases N]`.

The target for 250 megabases is 30 s and 1.5 GB. The genome is drawn from Durbin's model, and given
soft-masked repeats, gaps and IUPAC codes. It begins with T, so its other strand is decoded, which costs more.
"""

import argparse
import gzip
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from sojourn.tasks.islands import durbin_model

LINE, MEGABASE = 50, 1_000_000


def megabase(seed):
    letters = np.frombuffer(b"ACGTACGT", np.uint8)[durbin_model().sample(MEGABASE, seed=seed)[1]]
    rng = np.random.default_rng(seed)
    letters[np.repeat(rng.random(MEGABASE // 500) < 0.45, 500)] += ord("a") - ord("A")
    letters[600_000:610_000], letters[300_000] = ord("N"), ord("R")
    letters[:LINE] = ord("T")
    return np.column_stack(
        [letters.reshape(-1, LINE), np.full(MEGABASE // LINE, ord("\n"), np.uint8)]
    ).tobytes()


def write_genome(path, megabases):
    pack = gzip.compress if path.suffix == ".gz" else bytes
    pieces = [pack(megabase(seed)) for seed in range(min(megabases, 5))]
    with path.open("wb") as file:
        file.write(pack(b">chr1\n"))
        file.writelines(pieces[number % len(pieces)] for number in range(megabases))


def run(genome):
    """The seconds and gigabytes that the command takes, from start to exit."""
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "sojourn", "islands", genome, "-o", f"{genome}.bed"])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("the command failed")
    return time.perf_counter() - began, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabases", type=int, default=250)
    megabases = parser.parse_args().megabases
    with tempfile.TemporaryDirectory() as folder:
        write_genome(small := Path(folder, "small.fa"), 1)
        run(small)  # compiles the kernels
        for name in ("genome.fa", "genome.fa.gz"):
            write_genome(genome := Path(folder, name), megabases)
            print("{}: {} megabases in {:.1f} s and {:.2f} GB".format(name, megabases, *run(genome)))


if __name__ == "__main__":
    main()

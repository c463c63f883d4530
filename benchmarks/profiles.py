"""Profile search beside pyhmmer: `python benchmarks/profiles.py [THREADS] [--cpu-time]`.

It needs the profiles and proteins in ../shared/data/profiles. Each time is the best of several warm runs.
"""

import gzip
import sys
import tempfile
import time
from pathlib import Path

import pyhmmer

import sojourn as sj
from sojourn.tasks import profiles

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "profiles"
FAMILIES = ("fn3", "globins4", "Pkinase", "Aldedh")
COPIES = 5  # of the proteins, in the database that is read from a file
CLOCK = time.process_time if "--cpu-time" in sys.argv else time.perf_counter
THREADS = int(next((word for word in sys.argv[1:] if word.isdecimal()), 1))
ENGINE = sj.Threads(THREADS)


def seconds(work):
    began = CLOCK()
    work()
    return CLOCK() - began


def compare(title, cells, ours, theirs, repeats=5):
    ours()
    times = [(seconds(ours), seconds(theirs)) for _ in range(repeats)]
    mine, peer = map(min, zip(*times, strict=True))
    print(f"| {title} | {mine:.3f} | {peer:.3f} | {cells / mine / 1e9:.1f} | {peer / mine:.1f} |", flush=True)


def hmmsearch(queries, proteins, **options):
    return list(pyhmmer.hmmsearch(queries, proteins, cpus=THREADS, **options))


def read_block(path):
    with pyhmmer.easel.SequenceFile(path, digital=True) as file:
        return file.read_block()


def main():
    ours = [profiles.read_profiles(DATA / f"{name}.hmm")[0] for name in FAMILIES]
    theirs = [pyhmmer.plan7.HMMFile(DATA / f"{name}.hmm").read() for name in FAMILIES]
    batches, block = (
        list(profiles.read_proteins(DATA / "proteins.fa.gz")),
        read_block(DATA / "proteins.fa.gz"),
    )
    residues = sum(int(batch.lengths.sum()) for batch in batches)
    cells = residues * sum(map(len, ours))
    print(f"| On {THREADS} thread(s) | sojourn, s | pyhmmer, s | G cells/s | Times as fast |")
    print("|---|--:|--:|--:|--:|")
    for profile, query in zip(ours, theirs, strict=True):
        compare(
            f"Default search, {profile.name}",
            residues * len(profile),
            lambda profile=profile: profiles.search(profile, batches, engine=ENGINE),
            lambda query=query: hmmsearch([query], block),
        )
    compare(
        "Default search, all four",
        cells,
        lambda: profiles.search(ours, batches, engine=ENGINE),
        lambda: hmmsearch(theirs, block),
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "proteins.fa")
        path.write_bytes(gzip.decompress((DATA / "proteins.fa.gz").read_bytes()) * COPIES)
        compare(
            f"All four, reading {COPIES * residues / 1e6:.0f} million residues",
            cells * COPIES,
            lambda: profiles.search(ours, path, engine=ENGINE),
            lambda: hmmsearch(theirs, read_block(path)),
            repeats=3,
        )
    compare(
        "Forward on every protein, all four",
        cells,
        lambda: profiles.search(ours, batches, filters=False, engine=ENGINE),
        lambda: hmmsearch(theirs, block, F1=1, F2=1, bias_filter=False),
        repeats=2,
    )


if __name__ == "__main__":
    main()

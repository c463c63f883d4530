"""Training and running AUGUSTUS, for the gene benchmarks. It must be installed as Debian installs it."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from sojourn.files.annotation import read_annotation
from sojourn.files.gff3 import Gene

SHARE = Path("/usr/share/augustus")
OPTIONS = "--gff3=on", "--softmasking=0", "--sample=0", "--alternatives-from-sampling=false", "--UTR=off"
IS_INSTALLED = shutil.which("augustus") is not None and SHARE.is_dir()


def write_fasta(records, path):
    path.write_bytes(b"".join(b">%s\n%s\n" % (each.name.encode(), each.letters) for each in records))


class Augustus:
    """A new species with the default settings, trained on each gene's longest CDS."""

    def __init__(self, folder, records, transcripts):
        self.folder = Path(folder)
        shutil.copytree(SHARE / "config", self.folder / "config")
        write_fasta(records, self.folder / "train.fa")
        longest = {each.gene: each for each in sorted(transcripts, key=lambda each: each.coding_length)}
        with open(self.folder / "train.gtf", "w") as file:
            for each in sorted(longest.values(), key=lambda each: (each.record, each.begin)):
                phases = Gene(each.record, each.strand, each.cds, each.cds).phases
                for (begin, end), phase in zip(each.cds, phases, strict=True):
                    tags = f'transcript_id "{each.name}"; gene_id "{each.gene}";'
                    print(
                        each.record,
                        "x",
                        "CDS",
                        begin + 1,
                        end,
                        ".",
                        each.strand,
                        phase,
                        tags,
                        sep="\t",
                        file=file,
                    )
        self.run(SHARE / "scripts/new_species.pl", "--species=own")
        self.set("stopCodonExcludedFromCDS", "false")
        self.run(SHARE / "scripts/gff2gbSmallDNA.pl", "train.gtf", "train.fa", "1000", "train.gb")
        printed = self.run("etraining", "--species=own", "train.gb")
        for codon, name in (("tag", "amber"), ("taa", "ochre"), ("tga", "opal")):
            self.set(f"/Constant/{name}prob", re.search(rf"{codon}: +\d+ \(([\d.]+)\)", printed)[1])

    def run(self, *command):
        environment = os.environ | {"AUGUSTUS_CONFIG_PATH": str(self.folder / "config")}
        return subprocess.run(
            command, cwd=self.folder, env=environment, check=True, capture_output=True, text=True
        ).stdout

    def set(self, name, value):
        path = self.folder / "config/species/own/own_parameters.cfg"
        path.write_text(re.sub(rf"(?m)^{name}\s+\S+", f"{name} {value}", path.read_text()))

    def predict(self, records):
        write_fasta(records, self.folder / "test.fa")
        (self.folder / "test.gff3").write_text(self.run("augustus", "--species=own", *OPTIONS, "test.fa"))
        return read_annotation(self.folder / "test.gff3")

"""`sojourn genes train` and `sojourn genes predict`."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer, echo

from sojourn.cli import outputs
from sojourn.common.progress import ProgressBar
from sojourn.common.standard_input import input_name
from sojourn.errors import DataError, ModelError

genes = Typer(no_args_is_help=True, help="Learn a species' gene structure, and find genes in its DNA.")

Genome = Annotated[
    str, Argument(metavar="GENOME", help="A FASTA file, which may be compressed; - is standard input.")
]


@genes.command()
def train(
    genome: Genome,
    annotation: Annotated[Path, Argument(metavar="GENES", help="GFF3 or GTF, which may be compressed.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="Save the model here.")],
) -> None:
    """Learn a gene model from a genome and some or all of its genes."""
    outputs.check(output, reads=[genome, annotation])

    from sojourn.files.annotation import read_annotation
    from sojourn.files.fasta import read_records
    from sojourn.tasks import genes as task

    transcripts = read_annotation(annotation)
    try:
        with ProgressBar() as bar:
            trained = task.train(read_records(genome), transcripts, on_step=bar.show)
    except DataError as error:
        error.place = error.place or f"{input_name(genome)} with {annotation}"
        raise
    trained.model.save(output)
    sides = " and ".join(f"{5 if side == 'five_prime' else 3}'" for side in trained.model.utrs) or "no"
    echo(f"learnt from {trained.n_genes:,} genes, with {sides} UTRs", err=True)
    for why, count in trained.skipped.items():
        echo(f"  transcripts skipped: {count:,} {why}", err=True)
    if trained.n_unannotated:
        echo(
            f"  the annotation is partial: {trained.n_unannotated:,} likely genes near it were set aside",
            err=True,
        )
    echo(f"cross-validated: {trained.held_out}", err=True)


@genes.command()
def predict(
    model_path: Annotated[Path, Argument(metavar="MODEL", help="A file from `sojourn genes train`.")],
    genome: Genome,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write GFF3 here, not to standard output.")
    ] = None,
    proteins: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the proteins, as FASTA.")
    ] = None,
    utrs: Annotated[
        bool, Option("--utr", "--utrs", help="Add UTRs, if the training genes had them.")
    ] = False,
    ignore_case: Annotated[
        bool, Option("--ignore-case", help="Read lower case as ordinary DNA, not as soft-masked repeats.")
    ] = False,
) -> None:
    """Find the genes on both strands, and write them as GFF3."""
    output = outputs.destination(output, reads=[genome, model_path])
    outputs.check(output, proteins, reads=[genome, model_path])

    from sojourn.files import gff3
    from sojourn.files.fasta import read_records
    from sojourn.files.lines import writing
    from sojourn.tasks import genes as task

    model = task.GeneModel.load(model_path)
    if utrs and not model.utrs:
        raise ModelError(
            f"{model_path} has no UTRs, since too few of its training genes had any; leave out --utr"
        )
    names, n_genes, n_partial = set(), 0, 0
    with ExitStack() as stack, ProgressBar() as bar:
        gene_file = stack.enter_context(writing(output))
        protein_file = stack.enter_context(writing(proteins)) if proteins else None
        gene_file.write(gff3.HEADER)
        for record in read_records(genome):
            if record.name in names:
                raise DataError(f"two records are named {record.name!r}", place=input_name(genome))
            names.add(record.name)
            found = task.predict(model, record, utrs, ignore_case, on_parsed=partial(bar.show, record.name))
            found = [replace(own, gene=f"g{n}", name=f"g{n}.t1") for n, own in enumerate(found, n_genes + 1)]
            gene_file.writelines(gff3.record_lines(record.name, len(record), found))
            if protein_file:
                protein_file.writelines(f">{own.name}\n{task.protein(record, own)}\n" for own in found)
            n_genes += len(found)
            n_partial += sum(not (own.has_start and own.has_stop) for own in found)
    echo(f"{n_genes:,} {'gene' if n_genes == 1 else 'genes'}, {n_partial:,} partial", err=True)

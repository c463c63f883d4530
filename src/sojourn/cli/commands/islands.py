"""`sojourn islands`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option, echo

from sojourn.cli import outputs
from sojourn.common.progress import ProgressBar
from sojourn.common.standard_input import input_name
from sojourn.errors import DataError, ModelError


def islands(
    genome: Annotated[
        str, Argument(metavar="GENOME", help="A FASTA file, which may be compressed; - is standard input.")
    ],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write the BED file here, not to standard output."),
    ] = None,
    model_path: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="Use this model, not Durbin's tables.")
    ] = None,
    train: Annotated[
        Path | None,
        Option(metavar="BED", help="Learn a model from these known islands, and save that with -o."),
    ] = None,
    compare: Annotated[
        Path | None, Option(metavar="BED", help="Print recall, precision and F1 against these islands.")
    ] = None,
    min_length: Annotated[int, Option(metavar="N", min=0, help="The least length of an island.")] = 200,
    min_gc: Annotated[float, Option(metavar="X", min=0, max=1, help="The least share of C and G.")] = 0.5,
    min_ratio: Annotated[
        float, Option(metavar="X", min=0, help="The least ratio of observed to expected CpGs.")
    ] = 0.6,
    ignore_case: Annotated[
        bool, Option("--ignore-case", help="Find islands in soft-masked (lower-case) repeats too.")
    ] = False,
) -> None:
    """Find the CpG islands in a genome, and write them as BED."""
    output = outputs.destination(output, reads=[genome, model_path, train, compare])
    if train and (model_path or compare or not output or ".bed" in map(str.lower, output.suffixes)):
        raise BadParameter("--train goes with -o MODEL.json only; then find islands with --model MODEL.json")

    from sojourn.files import bed, fasta, model_file
    from sojourn.tasks import islands as task
    from sojourn.tasks.islands.annotation import matched

    model = model_file.load(model_path) if model_path else None
    annotation = train or compare
    known = bed.read_bed(annotation) if annotation else []
    with _naming(input_name(genome), annotation, model_path), ProgressBar() as bar:
        records = fasta.read_records(genome, lambda share: bar.show("reading", share))
        if train and output:
            model_file.save(task.train(records, known), output)
            return
        found = list(
            task.find_islands(
                matched(records, known) if compare else records,
                model,
                task.Definition(min_length, min_gc, min_ratio, ignore_case),
                lambda name, share: bar.show(f"decoding {name}", share),
            )
        )
    bed.write_bed(found, output)
    covered = sum(island.stop - island.start for island in found)
    noun = "island" if len(found) == 1 else "islands"
    echo(f"{len(found):,} {noun}, {covered:,} bases", err=True)
    if compare:
        scores = "recall {:.3f}, precision {:.3f}, F1 {:.3f}".format(*task.compare(found, known))
        echo(f"against {compare}, by base: {scores}", err=output is None)


@contextmanager
def _naming(genome: str, annotation: Path | None, model: Path | None) -> Iterator[None]:
    """Add the files' names to errors that lack them."""
    try:
        yield
    except ModelError as error:
        raise ModelError(f"{model}: {error}") from None
    except DataError as error:
        error.place = error.place or (f"{genome} with {annotation}" if annotation else genome)
        raise

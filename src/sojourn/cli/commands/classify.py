"""`sojourn classify train` and `sojourn classify apply`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer, echo

from sojourn.cli import options, outputs

classify = Typer(
    no_args_is_help=True, help="Tell classes of recordings or tables apart, with an HMM for each."
)

List = Annotated[
    str, Argument(metavar="LIST", help="A table with the columns `path`, relative to the list, and `label`.")
]


@dataclass(frozen=True)
class _OneSequenceOptions(options.TableOptions):
    """Each file of a list is one sequence, so there is no --by, and no gap ends it."""

    by: None = field(default=None, init=False)
    max_gap: None = field(default=None, init=False)


@classify.command()
def train(
    source: List,
    output: Annotated[Path, Option("--output", "-o", metavar="CLASSIFIER", help="Save the classifier here.")],
    states: Annotated[
        int | None,
        Option("--states", "-k", metavar="K", min=1, help="By default 8 for recordings, and 4 for tables."),
    ] = None,
    components: Annotated[int, Option(metavar="M", min=1, help="The Gaussians in each state.")] = 2,
    topology: Annotated[
        Literal["full", "left-to-right"] | None,
        Option(help="Which moves there are. By default left-to-right for recordings, and full for tables."),
    ] = None,
    rate: Annotated[
        int | None,
        Option(metavar="HZ", min=4000, max=192_000, help="Resample recordings to this; by default 8000."),
    ] = None,
    *,
    table_options: _OneSequenceOptions,
    seed: options.Seed = 0,
) -> None:
    """Fit a model to the files of each label."""
    outputs.check(output, reads=[source])

    from sojourn.cli.support import classify as task
    from sojourn.common.formatting import printable
    from sojourn.tables.open import open_table

    with open_table(source) as table:
        listing = task.Listing.of(table, source)
        outputs.check(output, reads=listing.paths)
        reader = task.FileReader.choose(listing.paths[0], rate, table_options.recipe())
        classifier = task.train(listing, reader, states, components, topology, seed)
    classifier.save(output, reader.to_dict())
    kind = (
        f"recordings at {reader.rate} Hz" if reader.rate else f"tables of {', '.join(reader.recipe.columns)}"
    )
    echo(f"{len(classifier.classes):,} classes from {len(listing.paths):,} {printable(kind)}", err=True)


@classify.command()
def apply(
    classifier_path: Annotated[
        Path, Argument(metavar="CLASSIFIER", help="A file from `sojourn classify train`.")
    ],
    source: List,
    output: options.TableOutput = None,
) -> None:
    """Write the list with a `predicted` column. If it has labels, print the accuracy and the confusions."""
    output = outputs.destination(output, reads=[source, classifier_path])

    import numpy as np

    from sojourn.analysis.confusion import Confusion
    from sojourn.cli.support import classify as task
    from sojourn.tables.open import open_table
    from sojourn.tables.write import Labels, write_rows
    from sojourn.tasks.classifier import read_classifier

    classifier, saved = read_classifier(classifier_path)
    reader, names = task.FileReader.from_dict(saved, classifier_path), list(map(str, classifier.classes))
    with open_table(source) as table:
        listing = task.Listing.of(table, source)
        outputs.check(output, reads=listing.paths)
        labels = listing.labels(required=False, classes=names)
        data = reader.read(listing.paths, max(model.n_states for model in classifier.models.values()))
        with listing.naming_files(data):
            predicted = classifier.log_probabilities(data).argmax(axis=1)
        write_rows(table, np.arange(len(data)), {"predicted": Labels(predicted, names)}, output)
    if any(labels):
        positions = {name: at for at, name in enumerate(dict.fromkeys([*names, *filter(None, labels)]))}
        known = np.array([-1 if label is None else positions[label] for label in labels])
        echo(Confusion.of(known, predicted, list(positions)).summary(), err=output is None)

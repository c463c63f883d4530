"""`sojourn profile build`, `search`, `align` and `logo`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option, Typer, echo

from sojourn.cli import outputs
from sojourn.common.progress import ProgressBar

profile = Typer(no_args_is_help=True, help="Build profiles of protein families; search and align with them.")

Profiles = Annotated[
    str, Argument(metavar="PROFILES", help="A file in HMMER3's text format, such as Pfam's.")
]
Proteins = Annotated[
    str, Argument(metavar="PROTEINS", help="A FASTA file, which may be compressed; - is standard input.")
]
Output = Annotated[
    Path | None, Option("--output", "-o", metavar="FILE", help="Write here, not to standard output.")
]
Name = Annotated[
    str | None, Option("--name", metavar="NAME", help="Of a file's profiles, use the one of this name.")
]


@profile.command()
def build(
    alignment: Annotated[
        str, Argument(metavar="ALIGNMENT", help="Stockholm, with one alignment or many, or aligned FASTA.")
    ],
    output: Output = None,
    name: Annotated[
        str | None,
        Option("--name", "-n", metavar="NAME", help="By default, the alignment's ID or its file's name."),
    ] = None,
) -> None:
    """Build a calibrated profile from each alignment, in HMMER3's format."""
    output = outputs.destination(output, reads=[alignment])

    from sojourn.common.formatting import printable
    from sojourn.tasks import profiles as task

    built: list[task.Profile] = []
    with ProgressBar() as bar:
        for each in task.read_alignments(alignment):
            if name and built:
                raise BadParameter(f"--name is for one alignment, and {alignment} has several")
            bar.show(f"building profile {len(built) + 1:,}")
            built.append(task.build(each, name))
    task.write_profiles(built, output)
    for new in built:
        sequences = f"{new.n_sequences:,} sequences, counted as {new.effective_sequences:.1f}"
        nodes = f"{len(new):,} nodes of {new.information.mean():.2f} bits"
        echo(f"{printable(new.name)}: {nodes}, from {sequences}", err=True)


@profile.command()
def search(
    profiles: Profiles,
    proteins: Proteins,
    output: Output = None,
    tblout: Annotated[
        Path | None, Option(metavar="FILE", help="Also write HMMER's table of proteins.")
    ] = None,
    domtblout: Annotated[
        Path | None, Option(metavar="FILE", help="Also write HMMER's table of domains.")
    ] = None,
    max_e_value: Annotated[
        float | None,
        Option("--e-value", "-E", metavar="X", help="Report E-values up to this; by default 10."),
    ] = None,
    cut_ga: Annotated[
        bool, Option("--cut-ga", "--cut_ga", help="Report by each profile's gathering thresholds instead.")
    ] = False,
    no_filters: Annotated[
        bool, Option("--max", help="Turn the filters off, to find the weakest hits too.")
    ] = False,
    no_null2: Annotated[
        bool, Option("--no-null2", "--nonull2", help="Do not correct scores for biased composition.")
    ] = False,
    name: Name = None,
) -> None:
    """Find the proteins that match each profile, and write a table of hits."""
    outputs.check(None if output == Path("-") else output, tblout, domtblout, reads=[profiles, proteins])
    output = outputs.destination(output, reads=[])
    if cut_ga and max_e_value is not None:
        raise BadParameter("give --cut-ga or --e-value, not both")

    from sojourn.cli.support.profile import read_named, write_hits
    from sojourn.tasks import profiles as task
    from sojourn.tasks.profiles.searching import REPORTED_E_VALUE, SIGNIFICANT_E_VALUE

    with ProgressBar() as bar:
        hits = task.search(
            read_named(profiles, name),
            proteins,
            max_e_value=REPORTED_E_VALUE if max_e_value is None else max_e_value,
            threshold="GA" if cut_ga else None,
            filters=not no_filters,
            correct_bias=not no_null2,
            on_searched=lambda share: bar.show("searching", share),
        )
    if tblout:
        task.write_protein_table(hits, tblout)
    if domtblout:
        task.write_domain_table(hits, domtblout)
    write_hits(hits, output)
    n_significant = sum(hit.e_value <= SIGNIFICANT_E_VALUE for hit in hits)
    noun = "hit" if len(hits) == 1 else "hits"
    echo(f"{len(hits):,} {noun}, {n_significant:,} with E <= {SIGNIFICANT_E_VALUE}", err=True)


@profile.command()
def align(
    profiles: Profiles,
    proteins: Proteins,
    output: Output = None,
    format: Annotated[
        Literal["stockholm", "fasta"] | None,
        Option(case_sensitive=False, help="By default FASTA for a name such as x.afa, and else Stockholm."),
    ] = None,
    name: Name = None,
) -> None:
    """Align proteins to a profile."""
    output = outputs.destination(output, reads=[profiles, proteins])

    from sojourn.cli.support.profile import read_one
    from sojourn.tasks import profiles as task

    task.write_alignment(task.align(read_one(profiles, name), proteins), output, format)


@profile.command()
def logo(
    profiles: Profiles,
    output: Annotated[
        Path, Option("--output", "-o", metavar="PICTURE", help="Such as logo.png or logo.pdf.")
    ],
    name: Name = None,
) -> None:
    """Draw a profile as a sequence logo."""
    outputs.check(reads=[profiles], plot=output)

    from sojourn.cli.drawing import save
    from sojourn.cli.support.profile import read_one
    from sojourn.plot.logo import logo_page

    save(logo_page(read_one(profiles, name)), output)

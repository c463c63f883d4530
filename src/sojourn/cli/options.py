"""The arguments and options that several commands share. Each dataclass is a group of options."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

if TYPE_CHECKING:
    from sojourn.tables.recipe import Recipe

Model = Annotated[Path, Argument(metavar="MODEL", help="A model file, as `sojourn fit -o` writes.")]
Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A CSV, TSV, gzip or Parquet table, a genomic track or a FASTA file; - is standard input.",
    ),
]

After = Annotated[
    str | None,
    Option(
        "--after",
        metavar="FILE",
        help="Go on from the earlier rows in this table, as if the two were one. Results cover DATA alone.",
    ),
]
Labels = Annotated[
    str | None,
    Option("--labels", metavar="COL", help="The column of known states; an empty cell is unknown."),
]

Method = Annotated[
    Literal["viterbi", "posterior"],
    Option("--method", help="The likeliest path, or the likeliest state at each step."),
]
Seed = Annotated[int, Option("--seed", metavar="N", min=0, help="The same seed gives the same result.")]
DrawSeed = Annotated[
    int | None,
    Option(
        "--seed", metavar="N", min=0, help="The same seed gives the same draws. By default they are fresh."
    ),
]
Quantiles = Annotated[
    list[float] | None,
    Option("--quantile", "-q", metavar="P", help="A quantile, such as 0.05; repeat it for several."),
]
Steps = Annotated[
    int | None,
    Option("--steps", metavar="N", min=1, help="Rows to look ahead: 10, or as many as --future has."),
]
Future = Annotated[
    Path | None,
    Option(
        "--future",
        metavar="FILE",
        help="A table of the covariates, and for rates the times, with a row for each step.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Plot = Annotated[
    Path | None,
    Option("--plot", metavar="FILE", help="Draw the result in a .png, .svg or .pdf file."),
]
TableOutput = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Write a .csv, .tsv, .csv.gz or .parquet file, not standard output.",
    ),
]


@dataclass(frozen=True)
class TableOptions:
    """How to read a table. Each field is also one of `Recipe`."""

    columns: Annotated[
        list[str] | None,
        Option(
            "--column", "-c", metavar="COL", help="A column to model; repeat it, or list several as a,b,c."
        ),
    ] = None
    by: Annotated[
        str | None, Option("--by", metavar="COL", help="Make one sequence for each value of this column.")
    ] = None
    time: Annotated[
        list[str] | None,
        Option(
            "--time",
            metavar="COL",
            help="Order the rows by this column, or by several such as date,time. By default, by any that "
            "plainly hold the time.",
        ),
    ] = None
    file_order: Annotated[bool, Option("--file-order", help="Keep the rows in the order of the file.")] = (
        False
    )
    decimal: Annotated[
        Literal["point", "comma"] | None,
        Option("--decimal", help="The decimal mark, where 1,234 could be either."),
    ] = None
    dates: Annotated[
        Literal["day-first", "month-first"] | None,
        Option("--dates", help="How to read 01/02/2024, where no other date decides."),
    ] = None
    sheet: Annotated[
        str | None, Option("--sheet", metavar="NAME", help="The sheet of a workbook that has several.")
    ] = None
    encoding: Annotated[
        str | None,
        Option("--encoding", metavar="NAME", help="Such as gbk or cp1252. By default it is detected."),
    ] = None
    max_gap: Annotated[
        int | None,
        Option(
            "--max-gap",
            metavar="BASES",
            min=0,
            help="In a genomic track, let a sequence go on across gaps up to this long. By default 0.",
        ),
    ] = None
    bin_size: Annotated[
        int | None,
        Option(
            "--bin-size",
            metavar="BASES",
            min=1,
            max=10**9,
            help="The bins of ChromHMM's binarised files. By default 200.",
        ),
    ] = None

    def recipe(self, **others: Any) -> "Recipe":
        """What these options ask for, with `others` as further fields of the recipe."""
        from sojourn.tables.recipe import Recipe

        given: dict[str, Any] = vars(self) | {
            "columns": tuple(self.columns or ()),
            "time": tuple(self.time or ()),
        }
        return Recipe(**given, **others)


@dataclass(frozen=True)
class PartitionOptions:
    """Where a table's partitions lie, how large they are, and whether its sequences cross files."""

    scheduler: Annotated[
        str | None,
        Option(
            "--scheduler",
            metavar="ADDRESS",
            help="Let the workers of this Dask scheduler read the files and do the work.",
        ),
    ] = None
    part_rows: Annotated[
        int | None,
        Option(
            "--part-rows",
            metavar="N",
            min=1,
            help="Read the table in parts of about N rows. A large file, or a quoted pattern such as "
            "'events/*.parquet', is read in parts without this.",
        ),
    ] = None
    files: Annotated[
        Literal["apart", "joined"] | None,
        Option(
            "--files",
            help="Whether each file of a pattern has its own sequences. By default it has, unless --by is "
            "given or the time runs on across the files.",
        ),
    ] = None

    def output_folder(self, output: Path | None) -> Path | None:
        """The output, if it is a folder for the workers' files: any name without a suffix but `-`."""
        is_folder = self.scheduler and output and not output.suffix and output != Path("-")
        return output if is_folder else None

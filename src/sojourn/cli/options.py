"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

Model = Annotated[Path, Argument(metavar="MODEL", help="A model file, as `sojourn fit -o` writes.")]
Data = Annotated[
    str,
    Argument(metavar="DATA", help="A CSV, TSV, gzip or Parquet table, or a FASTA file; - is standard input."),
]

Columns = Annotated[
    list[str] | None,
    Option("--column", "-c", metavar="COL", help="A column to model; repeat it, or list several as a,b,c."),
]
By = Annotated[
    str | None, Option("--by", metavar="COL", help="Make one sequence for each value of this column.")
]
Time = Annotated[
    str | None,
    Option(
        "--time", metavar="COL", help="Order the rows by this column. By default, by the only date column."
    ),
]
FileOrder = Annotated[bool, Option("--file-order", help="Keep the rows in the order of the file.")]
Decimal = Annotated[
    Literal["point", "comma"] | None,
    Option("--decimal", help="The decimal mark, where 1,234 could be either."),
]
Dates = Annotated[
    Literal["day-first", "month-first"] | None,
    Option("--dates", help="How to read 01/02/2024, where no other date decides."),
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
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Plot = Annotated[
    Path | None,
    Option("--plot", metavar="FILE", help="Draw the data and the states in a .png, .svg or .pdf file."),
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

"""The options for tables that are read in parts."""

from pathlib import Path
from typing import Annotated

from typer import Option

Scheduler = Annotated[
    str | None,
    Option(
        "--scheduler",
        metavar="ADDRESS",
        help="Let the workers of this Dask scheduler read the files and do the work.",
    ),
]
PartRows = Annotated[
    int | None,
    Option(
        "--part-rows",
        metavar="N",
        min=1,
        help="Read the table in parts of about N rows. A large file, or a quoted pattern such as "
        "'events/*.parquet', is read in parts without this.",
    ),
]
Checkpoint = Annotated[
    Path | None,
    Option(
        "--checkpoint", metavar="FILE", help="Keep the fit's progress here, and resume from it if it exists."
    ),
]

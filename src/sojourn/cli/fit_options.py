"""The options of `sojourn fit` that build the model and steer the search."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from sojourn.cli.options import Seed

States = Annotated[
    str | None,
    Option(
        "--states",
        "-k",
        metavar="K",
        help="The number of hidden states, or those to compare, as in 2-6. Optional with --labels or --from.",
    ),
]
Output = Annotated[Path | None, Option("--output", "-o", metavar="MODEL", help="Save the model here.")]
Transform = Annotated[
    Literal["log-return", "diff", "log"] | None,
    Option("--transform", help="Model this function of each column."),
]
Window = Annotated[
    int | None,
    Option(
        "--window",
        metavar="ROWS",
        min=4,
        help="Make one step of every ROWS rows, and model the level and shape of the signal in each.",
    ),
]
Origin = Annotated[
    Path | None,
    Option("--from", metavar="MODEL", help="Start from this model, and read the table as it does."),
]
Checkpoint = Annotated[
    Path | None,
    Option(
        "--checkpoint", metavar="FILE", help="Keep the fit's progress here, and resume from it if it exists."
    ),
]


@dataclass(frozen=True)
class EmissionOptions:
    """The emission of a new model."""

    # Asking the families for their names would load NumPy and Numba for --help. A test holds this list.
    families: Annotated[
        list[str] | None,
        Option(
            "--emission",
            "-e",
            metavar="[COL=]FAMILY",
            help="gaussian, student-t, gamma, log-normal, von-mises, poisson, negative-binomial, bernoulli, "
            "categorical or multinomial, perhaps after zero-inflated-. Repeat COL=FAMILY for mixed columns. "
            "By default categorical for text, bernoulli for 0 and 1, and otherwise gaussian.",
        ),
    ] = None
    structure: Annotated[
        Literal["full", "diag", "tied", "spherical"] | None,
        Option(
            "--structure",
            help="The covariances of a gaussian, or of a student-t, which takes full or diag. By default "
            "full; with --window, tied for a gaussian and diag for a student-t.",
        ),
    ] = None
    components: Annotated[
        int | None,
        Option("--components", metavar="M", min=1, help="Make each state a mixture of M components."),
    ] = None
    lags: Annotated[
        int | None,
        Option("--lags", metavar="P", min=0, help="Regress gaussian columns on their last P values."),
    ] = None
    covariates: Annotated[
        list[str] | None, Option("--covariate", metavar="COL", help="Regress gaussian columns on this one.")
    ] = None


@dataclass(frozen=True)
class TransitionOptions:
    """The transitions and the start of a new model."""

    covariates: Annotated[
        list[str] | None,
        Option(
            "--transition-covariate", metavar="COL", help="Let this column drive the moves between states."
        ),
    ] = None
    topology: Annotated[
        Literal["full", "left-to-right", "second-order"] | None,
        Option("--topology", help="Which moves there are. By default full: from any state to any."),
    ] = None
    skips: Annotated[
        int | None,
        Option("--skips", metavar="N", min=0, help="How many states a left-to-right move may skip."),
    ] = None
    durations: Annotated[
        Literal["poisson", "negative-binomial", "free"] | None,
        Option("--durations", help="Give the length of each stay this distribution."),
    ] = None
    longest: Annotated[
        int | None,
        Option("--longest", metavar="N", min=1, help="With --durations, tell stays apart up to N steps."),
    ] = None
    start: Annotated[
        Literal["free", "stationary", "uniform"] | None,
        Option(
            "--start",
            help="The first state's distribution: fitted freely, the long-run one, or equal. By default a "
            "lone sequence gets the long-run one, if its transitions have one.",
        ),
    ] = None


@dataclass(frozen=True)
class SearchOptions:
    """How the likelihood is maximised."""

    fixed: Annotated[
        list[str] | None,
        Option(
            "--fixed",
            metavar="NAME",
            help="Keep a parameter, such as mean or transitions, as --from gives it.",
        ),
    ] = None
    restarts: Annotated[
        int | None,
        Option(
            "--restarts", metavar="N", min=1, help="How many starts to try. By default, as many as it takes."
        ),
    ] = None
    max_iter: Annotated[
        int, Option("--max-iter", metavar="N", min=0, help="The most iterations of a run.")
    ] = 1000
    tol: Annotated[
        float | None,
        Option("--tol", metavar="GAIN", min=0, help="Stop when an iteration gains less than this."),
    ] = None
    seed: Seed = 0
    order_by: Annotated[
        str | None,
        Option(
            "--order-by", metavar="NAME", help="Number the states by this line of the summary, such as sd."
        ),
    ] = None


@dataclass(frozen=True)
class SelectionOptions(SearchOptions):
    """The same, and how numbers of states are compared."""

    criterion: Annotated[
        Literal["bic", "aic", "held-out"] | None,
        Option("--criterion", help="What chooses among several numbers of states. By default bic."),
    ] = None
    held_out: Annotated[
        float | None,
        Option(
            "--held-out",
            metavar="SHARE",
            help="Also score each number of states on this last share of the data, fitted without it.",
        ),
    ] = None

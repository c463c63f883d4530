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
        help="The number of hidden states, or those to compare, as in 2-6. Optional with --labels, "
        "--observed or --from.",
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
class SequenceOptions:
    """What the sequences of a table are, beyond --by, and how much each counts."""

    each_row: Annotated[
        bool,
        Option("--each-row", help="Make every row a sequence of its own: the states are latent classes."),
    ] = False
    wide: Annotated[
        list[str] | None,
        Option("--wide", metavar="A,B", help="Make every row a sequence, whose steps are in these columns."),
    ] = None
    weights: Annotated[
        str | None,
        Option("--weights", metavar="COL", help="The column that says how many times each sequence counts."),
    ] = None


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
            help="gaussian, student-t, gamma, log-normal, weibull, beta, von-mises, wrapped-cauchy, poisson, "
            "negative-binomial, bernoulli, binomial, categorical, ordinal or multinomial, perhaps after "
            "zero-inflated-. Repeat COL=FAMILY for mixed columns. "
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
        Option(
            "--lags", metavar="P", min=0, help="Regress gaussian or student-t columns on their last P values."
        ),
    ] = None
    mean_adjusted: Annotated[
        bool,
        Option(
            "--mean-adjusted", help="With --lags: regress the deviations from the states' means, as Hamilton."
        ),
    ] = False
    switching: Annotated[
        list[str] | None,
        Option(
            "--switching",
            metavar="NAME",
            help="With --mean-adjusted: let the coefficients or the variance differ by state.",
        ),
    ] = None
    covariates: Annotated[
        list[str] | None,
        Option(
            "--covariate",
            metavar="FORMULA",
            help="Let the level follow a column, or a formula such as 'temp + lag(rain)'. Text is a factor. "
            "Begin with 'COL ~', 'PARAMETER ~' or 'COL.PARAMETER ~' to say what follows it.",
        ),
    ] = None
    offset: Annotated[
        str | None,
        Option(
            "--offset",
            metavar="COL",
            help="Add this to the log of a count's mean. For an exposure, write 'log(COL)'.",
        ),
    ] = None
    trials: Annotated[
        str | None,
        Option("--trials", metavar="COL|N", help="The trials of a binomial: a column, or one number."),
    ] = None
    symbols: Annotated[
        list[str] | None,
        Option("--symbols", metavar="A,B", help="The symbols of an ordinal or a categorical, in order."),
    ] = None
    sets: Annotated[
        list[str] | None,
        Option("--set", metavar="VALUE=A,B", help="A value which says only that the symbol is one of these."),
    ] = None
    observed: Annotated[
        bool, Option("--observed", help="The column shows the states themselves, and names them.")
    ] = False
    misread: Annotated[
        list[str] | None,
        Option(
            "--misread",
            metavar="TRUE-SEEN",
            help="With --observed: the errors that may occur, as in 1-2,2-1.",
        ),
    ] = None
    codes: Annotated[
        list[str] | None,
        Option(
            "--codes",
            metavar="A,B",
            help="Values, such as 999 for death, that each stand for one of the last states.",
        ),
    ] = None


@dataclass(frozen=True)
class TransitionOptions:
    """The transitions and the start of a new model."""

    covariates: Annotated[
        list[str] | None,
        Option(
            "--transition-covariate",
            metavar="FORMULA",
            help="Let a column or a formula drive the moves between states, or with --rates their hazards.",
        ),
    ] = None
    moves: Annotated[
        list[str] | None,
        Option("--moves", metavar="FROM-TO", help="The only moves between states, as in 0-1,1-0,1-2."),
    ] = None
    rates: Annotated[
        bool, Option("--rates", help="Let states change in continuous time, and be seen at the rows' times.")
    ] = False
    exact: Annotated[
        list[str] | None,
        Option(
            "--exact",
            metavar="STATE",
            help="With --rates: a state, such as death, whose time of entry is known.",
        ),
    ] = None
    time_unit: Annotated[
        Literal["seconds", "minutes", "hours", "days", "weeks", "months", "years"] | None,
        Option("--time-unit", help="With --rates, where the times are dates. By default days."),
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
    first_states: Annotated[
        list[str] | None,
        Option("--start-in", metavar="STATE", help="Every sequence begins in this state, or one of a,b."),
    ] = None
    start_covariates: Annotated[
        list[str] | None,
        Option("--start-covariate", metavar="FORMULA", help="Let the first state follow the first row."),
    ] = None


@dataclass(frozen=True)
class SearchOptions:
    """How the likelihood is maximised."""

    fixed: Annotated[
        list[str] | None,
        Option(
            "--fixed",
            metavar="NAME",
            help="Keep a parameter or an entry at a value, as in 'mean[0]=3.14'; or, as in mean or "
            "transitions, as --from gives it.",
        ),
    ] = None
    shared: Annotated[
        list[str] | None,
        Option(
            "--shared",
            metavar="NAME",
            help="Make a parameter, or entries such as 'coefficients[age]', one for all states.",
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

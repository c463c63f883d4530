"""What `sojourn fit` prints and draws."""

from pathlib import Path
from typing import Any

from typer import echo

from sojourn.analysis.selection import Selection
from sojourn.cli.inputs import Input
from sojourn.cli.messages import as_records, print_json
from sojourn.cli.models import describe
from sojourn.cli.support.fit import DataSummary
from sojourn.common.formatting import printable
from sojourn.learn.result import Fit
from sojourn.model import HMM
from sojourn.partitions.base import Partitions
from sojourn.partitions.resolve import in_memory
from sojourn.tables.numbers import describe_spellings
from sojourn.tables.observations import ColumnKind
from sojourn.tables.recipe import Recipe


def best_fit(result: Fit | Selection) -> Fit:
    return result.best if isinstance(result, Selection) else result


def print_result(
    result: Fit | Selection, name: str, recipe: Recipe, summary: DataSummary, as_json: bool
) -> None:
    """Say what was read and describe the best fit, with the table of all if several were compared."""
    if as_json:
        counts = {"n_rows": summary.n_rows, "n_sequences": summary.n_sequences}
        print_json(_fields(result) | counts | {"recipe": recipe.to_dict()})
        return
    missing = f"; {summary.n_missing:,} missing" if summary.n_missing else ""
    echo(f"{name}: {describe(recipe, best_fit(result).model)}{_scaling(summary)}{missing}")
    if isinstance(result, Selection):
        echo(f"\n{result.summary()}\n")
    is_bases = ColumnKind.BASES in summary.kinds.values()
    echo(best_fit(result).summary("bases" if is_bases else recipe.unit))


def _scaling(summary: DataSummary) -> str:
    """Such as: ; Change % in per cent. Columns that were scaled alike are listed together."""
    columns: dict[str, list[str]] = {}
    for name, spellings in summary.spellings.items():
        if phrase := describe_spellings(spellings):
            columns.setdefault(phrase, []).append(name)
    return printable("".join(f"; {', '.join(names)} {phrase}" for phrase, names in columns.items()))


def _fields(result: Fit | Selection) -> dict[str, Any]:
    if isinstance(result, Selection):
        return _fields(result.best) | {"criterion": result.criterion, "table": as_records(result.table)}
    return {
        "log_likelihood": result.log_likelihood,
        "converged": result.converged,
        "aic": result.aic,
        "bic": result.bic,
        "states": result.model.n_states,
        "n_parameters": result.n_parameters,
        "n_iterations": result.n_iterations,
    }


def draw(path: Path, source: Input, sequences: Partitions, model: HMM) -> None:
    """Plot the training data, which are one partition, with the model's Viterbi path."""
    from sojourn.cli import drawing

    whole = in_memory(sequences, "--plot")
    states, smoothed = model.decode(whole).states, model.smooth(whole)
    source.map(lambda series: drawing.draw(path, series, model, states, smoothed, "smoothed"))

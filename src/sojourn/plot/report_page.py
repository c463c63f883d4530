"""One self-contained HTML page about a model and its data."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from importlib.resources import files

import numpy as np
from matplotlib.figure import Figure

from sojourn import summary
from sojourn.analysis import residuals
from sojourn.analysis.effects.covariates import Covariate, survey
from sojourn.analysis.effects.result import Effects, covariate_names
from sojourn.analysis.forecast.origin import future_columns
from sojourn.analysis.forecast.result import forecast
from sojourn.analysis.selection import Selection
from sojourn.analysis.standard_errors import StandardErrors, settings_of, standard_errors
from sojourn.common import formatting
from sojourn.common.arrays import Array, ArrayLike
from sojourn.data.sequences import Sequences
from sojourn.data.types import SequenceData
from sojourn.errors import FitWarning, SojournError
from sojourn.learn.restrictions import Fixed, Shared
from sojourn.learn.result import Fit
from sojourn.model import HMM
from sojourn.parameters.parameter import Prior
from sojourn.path import Path
from sojourn.plot import checks
from sojourn.plot.axis import times_of
from sojourn.plot.columns import observed, title_of
from sojourn.plot.decoding import TrueStates, paths
from sojourn.plot.diagram import diagram
from sojourn.plot.distributions import densities
from sojourn.plot.effects import effects
from sojourn.plot.forecast import fan
from sojourn.plot.recursions import heat_map, trellis

_MOST_COLUMNS, _MOST_STAYS, _STEPS_AHEAD = 6, 200, 12
_MOST_COVARIATES, _MOST_STATES_IN_EFFECTS = 12, 8
_WIDE, _HALF, _DPI = 10.0, (5.0, 3.3), 150

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{style}</style>
</head>
<body>
<h1>{title}</h1>
<nav>{links}</nav>
{sections}
</body>
</html>
"""


def report(
    subject: HMM | Fit | Selection,
    x: SequenceData,
    *,
    true: TrueStates | None = None,
    times: ArrayLike | None = None,
    column_titles: Mapping[str, str] | None = None,
    sequence_names: Sequence[object] | None = None,
    title: str | None = None,
    source: str | None = None,
    fixed: Fixed | None = None,
    shared: Shared | None = None,
    priors: Mapping[str, Prior | ArrayLike] | None = None,
) -> str:
    """Make one self-contained web page: the summary, intervals, effects, segments and plots.

    A section that has no meaning for this model gives the reason instead.

    Args:
        subject: A model. A fit adds the convergence of its runs, and a selection its table and curves.
        x: T rows, in any form that `Sequences` takes.
        true: (T,) the real states, by name or number.
        times: (T,) numbers or dates; by default, those of a pandas index, or else the row numbers.
        column_titles: What to call the columns, by name, such as `{"close": "log-return of close"}`.
        sequence_names: One for each sequence, for the table of segments.
        title: The page's; by default, the model's.
        source: A line on where the data came from.
        fixed: As for `standard_errors`. A fit supplies its own.
        shared: Likewise.
        priors: Likewise.

    Returns:
        The page, as HTML.

    Examples:
        >>> from sojourn import plot
        >>> model = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([2, 9]))
        >>> plot.report(model, [1, 5, 11], column_titles={"x": "calls"})[:15]  # doctest: +SKIP
        '<!doctype html>'
    """
    compared = subject if isinstance(subject, Selection) else None
    chosen = subject.best if isinstance(subject, Selection) else subject
    fit = chosen if isinstance(chosen, Fit) else None
    model, data = fit.model if fit else subject, Sequences.of(x)
    if not isinstance(model, HMM):
        raise SojournError(f"a report is on a model, a fit or a selection, not a {type(subject).__name__}")
    path, stacked_times = model.decode(data.as_stacked()), times_of(data, times)
    every = observed(model, data)
    columns = dict(list(every.items())[:_MOST_COLUMNS])
    titles = {name: title_of(name, column_titles) for name in columns}
    notes = [source] if source else []
    if len(every) > len(columns):
        notes.append(f"The plots show the first {len(columns)} of {len(every):,} columns.")
    settings = settings_of(fit or model, data, fixed, shared, priors)
    n_parameters = fit.n_parameters if fit else model.count_free(settings)

    @cache
    def errors() -> StandardErrors:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FitWarning)
            return standard_errors(fit or model, data, fixed=fixed, shared=shared, priors=priors)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # the tables show such names in full
        sections = {
            "Summary": _summary(model, data, path, n_parameters, "\n".join(notes)),
            "States over time": _timelines(model, data, titles, true, times),
            "Intervals": _intervals(errors),
            **({"Effects": _effects(errors, data)} if covariate_names(model) else {}),
            "Emissions and moves": _states(model, data, titles),
            "Residuals": _residuals(model, data, titles),
            "Forecast": _forecast(model, data, columns, titles),
            "Recursions": _recursions(model, data, times),
            **({"Fitting": _fitting(fit, compared)} if fit else {}),
            "Segments": _segments(path, stacked_times, sequence_names),
        }
        bodies = [
            f'<section id="s{number}"><h2>{heading}</h2>\n{_gathered(items)}</section>'
            for number, (heading, items) in enumerate(sections.items())
        ]
    return _PAGE.format(
        title=formatting.escaped(title or model.title),
        style=files("sojourn.plot").joinpath("page.css").read_text("utf-8"),
        links="".join(f'<a href="#s{number}">{heading}</a>' for number, heading in enumerate(sections)),
        sections="\n".join(bodies),
    )


def _gathered(items: Iterator[str]) -> str:
    """The items' HTML, up to any that cannot be made; then the reason why not."""
    done = []
    try:
        for item in items:
            done.append(item)
    except SojournError as reason:
        done.append(formatting.html_paragraph(f"Not shown: {reason}."))
    return "\n".join(done)


def _picture(draw: Callable[..., object], size: tuple[float, float], description: str) -> str:
    figure = Figure(size, layout="constrained")
    draw(ax=figure.add_subplot())
    return _image(figure, description)


def _image(figure: Figure, description: str) -> str:
    """An image tag. It holds a PNG, in which, unlike SVG, no name can be taken for markup."""
    buffer, inches = io.BytesIO(), figure.get_figwidth()
    figure.savefig(buffer, format="png", dpi=_DPI)
    kind = "wide" if inches >= _WIDE else "half" if inches <= _HALF[0] else "middling"
    source = f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    return f'<img class="{kind}" alt="{formatting.escaped(description)}" src="{source}">'


def _scrolling(table: str) -> str:
    return f'<div class="table">{table}</div>'


def _summary(model: HMM, data: Sequences, path: Path, n_parameters: int, notes: str) -> Iterator[str]:
    sequences = f" in {len(data):,} sequences" if len(data) > 1 else ""
    facts = f"{data.n_rows:,} rows{sequences}, {n_parameters:,} parameters"
    yield formatting.html_paragraph(
        f"{model.title}\n{facts}, log-likelihood {model.log_likelihood(data):.4f}\n{notes}"
    )
    shares = np.bincount(path.states, minlength=model.n_states) / data.n_rows
    yield _scrolling(summary.as_html(model, {"share of the best path": shares}))


def _timelines(
    model: HMM, data: Sequences, titles: dict[str, str], true: TrueStates | None, times: ArrayLike | None
) -> Iterator[str]:
    yield formatting.html_paragraph(
        "Viterbi is the likeliest whole path; posterior is the likeliest state at each step. "
        "Both use later rows, so neither shows what was known at the time."
    )
    for name, title in titles.items():
        draw = partial(paths, model, data, true, column=name, column_titles=titles, times=times)
        yield _picture(draw, (_WIDE, 3.5 if true is None else 4.2), f"{title} and the decoded states")


def _at_maximum(errors: StandardErrors) -> StandardErrors:
    if not errors.at_maximum:
        raise SojournError("they hold only for a model that is at a maximum of these data's likelihood")
    return errors


def _intervals(find_errors: Callable[[], StandardErrors]) -> Iterator[str]:
    yield _scrolling(_at_maximum(find_errors())._repr_html_())


def _effects(find_errors: Callable[[], StandardErrors], data: Sequences) -> Iterator[str]:
    errors = _at_maximum(find_errors())
    if errors.model.n_states > _MOST_STATES_IN_EFFECTS:
        raise SojournError("there are too many states; `sojourn effects` takes one covariate at a time")
    surveyed = survey(errors.model, data)
    if len(surveyed) > _MOST_COVARIATES:
        yield formatting.html_paragraph(f"The first {_MOST_COVARIATES} of {len(surveyed):,} covariates.")
    for name in list(surveyed)[:_MOST_COVARIATES]:
        yield f"<h3>{formatting.escaped(name)}</h3>"
        yield _gathered(_effect(errors, surveyed, name))


def _effect(errors: StandardErrors, surveyed: Mapping[str, Covariate], name: str) -> Iterator[str]:
    figure = Figure()
    effects(Effects(errors, surveyed, name), figure=figure)
    yield _image(figure, f"the effects of {name}")


def _states(model: HMM, data: Sequences, titles: dict[str, str]) -> Iterator[str]:
    for name in titles:
        yield _gathered(_density(model, data, name, titles))  # one column's failure must not hide the rest
    size = (_HALF[0], _HALF[1] if model.n_states < 3 else _HALF[0])
    yield _picture(partial(diagram, model, data), size, "the states and the moves between them")


def _density(model: HMM, data: Sequences, name: str, titles: dict[str, str]) -> Iterator[str]:
    draw = partial(densities, model, data, column=name, column_titles=titles)
    yield _picture(draw, _HALF, f"each state's distribution of {titles[name]}")


def _residuals(model: HMM, data: Sequences, titles: dict[str, str]) -> Iterator[str]:
    found = residuals.by_column(model, data, 0)
    yield formatting.html_paragraph(
        "If the model is right, about 95 in 100 of the points lie in the grey bands."
    )
    for name, title in titles.items():
        if len(found) > 1:
            yield f"<h3>{formatting.escaped(title)}</h3>"
        draw = partial(checks.qq, found[name])
        yield _picture(draw, _HALF, f"the residuals of {title} against normal quantiles")
        draw = partial(checks.autocorrelation, found[name], lengths=data.lengths)
        yield _picture(draw, _HALF, f"the autocorrelation of the residuals of {title}")


def _forecast(
    model: HMM, data: Sequences, columns: dict[str, Array], titles: dict[str, str]
) -> Iterator[str]:
    if model.transitions.in_continuous_time:
        raise SojournError("it needs the times of the future rows; `sojourn forecast` takes them")
    if future_columns(model, model.emission.column_schema):
        raise SojournError("it needs the future values of the covariates; `sojourn forecast` takes them")
    last = data if len(data) == 1 else data.subset(np.array([len(data) - 1]))
    ahead = forecast(model, last, _STEPS_AHEAD)
    if len(data) > 1:
        yield formatting.html_paragraph("For the last sequence.")
    for name, cells in columns.items():
        draw = partial(fan, ahead, cells[-last.n_rows :], column=name, column_titles=titles)
        yield _picture(draw, _HALF, f"the forecast of {titles[name]}")
    by_step = {f"P(state) {step} ahead": ahead.probabilities[step - 1] for step in (1, 2, 4, _STEPS_AHEAD)}
    yield _scrolling(formatting.by_state(model.states, by_step | ahead.long_run()).html())


def _recursions(model: HMM, data: Sequences, times: ArrayLike | None) -> Iterator[str]:
    yield formatting.html_paragraph(
        "White is 0, and a state's full colour is 1. Only alpha uses no later rows."
    )
    size = (_WIDE, 0.9 + 0.35 * min(model.n_states, 12))
    for table in ("alpha", "beta", "gamma"):
        yield _picture(partial(heat_map, model, data, table, times=times), size, f"{table} as a heat map")
    yield _picture(partial(trellis, model, data), (_WIDE, size[1] + 0.6), "the start of the Viterbi trellis")


def _fitting(fit: Fit, compared: Selection | None) -> Iterator[str]:
    yield _picture(partial(checks.convergence, fit), _HALF, "the convergence of each run")
    if compared:
        yield _picture(partial(checks.selection, compared), _HALF, "the criteria by number of states")
        yield _scrolling(compared._repr_html_())


def _segments(path: Path, times: ArrayLike | None, sequence_names: Sequence[object] | None) -> Iterator[str]:
    # Not `path.segments()`, whose millions of objects on long data would be thrown away.
    stops = np.union1d(np.flatnonzero(np.diff(path.states)) + 1, path.stops)
    lengths = np.diff(stops, prepend=0)
    shown = np.sort(np.argsort(-lengths, kind="stable")[:_MOST_STAYS])
    which = f"The {len(shown)} longest of the" if len(shown) < len(stops) else "The"
    counted = " Steps count from 0 in each sequence." if times is None else ""
    yield formatting.html_paragraph(f"{which} {len(stops):,} stays on the Viterbi path.{counted}")
    stops, lengths = stops[shown], lengths[shown]
    ends = np.array([stops - lengths, stops - 1])
    sequences = path.stops.searchsorted(stops)
    ends = ends - np.append(0, path.stops)[sequences] if times is None else np.asarray(times)[ends]
    if ends.dtype.kind == "M":
        ends = np.datetime_as_string(ends, "D" if (ends == ends.astype("M8[D]")).all() else "auto")
    table = {
        "state": [path.state_names[k] for k in path.states[stops - 1]],
        "first": ends[0],
        "last": ends[1],
        "rows": [f"{length:,}" for length in lengths],
    }
    if len(path.stops) > 1:
        names = range(len(path.stops)) if sequence_names is None else sequence_names
        table = {"sequence": [names[i] for i in sequences]} | table
    cells = zip(*table.values(), strict=True)
    yield _scrolling(formatting.html_grid([list(table), *([str(cell) for cell in row] for row in cells)]))

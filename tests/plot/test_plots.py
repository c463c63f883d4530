import io

import numpy as np
import pandas as pd
import pytest
from families import drawn, every_family
from matplotlib import dates
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from scipy import stats

import sojourn as sj
from sojourn import plot
from sojourn.analysis.predictive import relative_beta

MATRIX = [[0.9, 0.1], [0.2, 0.8]]
NORMAL = sj.Gaussian([0.0, 3.0], [1.0, 4.0])
MODEL = sj.HMM(MATRIX, NORMAL)
X, STATES = MODEL.sample(300, seed=2)
UMBRELLA = sj.HMM(
    [[0.7, 0.3], [0.3, 0.7]], sj.Categorical([[0.9, 0.1], [0.2, 0.8]], symbols="TF"), states=["rain", "dry"]
)


@pytest.fixture
def ax():
    return Figure().add_subplot()


def texts(ax):
    return [each.get_text() for each in ax.texts]


def spans(collection):
    return [(path.vertices[:, 0].min(), path.vertices[:, 0].max()) for path in collection.get_paths()]


def test_paths_mark_where_the_decoders_differ_and_err(ax):
    assert plot.paths(UMBRELLA, "TFTFT", ["rain", "dry", "rain", None, "dry"], ax=ax) is ax
    assert texts(ax)[:3] == ["posterior wrong: 25.0%", "Viterbi wrong: 50.0%", "differ: 20.0%"]
    _, posterior_wrong, viterbi_wrong, differ, _, viterbi, _ = ax.collections
    assert spans(differ) == [(1.5, 2.5)]
    assert (spans(viterbi_wrong), spans(posterior_wrong)) == ([(1.5, 2.5), (3.5, 4.5)], [(3.5, 4.5)])
    rain, dry = plot.state_colors(2)
    assert [to_hex(color).upper() for color in viterbi.get_facecolor()] == [rain, dry, rain]


def test_true_states_may_be_numbers_but_not_strangers(ax):
    assert "Viterbi wrong: 0.0%" in texts(plot.paths(UMBRELLA, "TFTFT", [0, 1, 1, -1, 0], ax=ax))
    with pytest.raises(sj.DataError, match="'snow', which is not among the states"):
        plot.paths(UMBRELLA, "TF", ["rain", "snow"], ax=ax)
    with pytest.raises(sj.DataError, match="no column 'y'"):
        plot.paths(MODEL, X, column="y", ax=ax)


@pytest.mark.parametrize(
    "make", [pd.date_range, pd.period_range, lambda *a, **k: pd.date_range(*a, **k, tz="CET")]
)
def test_a_pandas_index_becomes_the_time_axis(ax, make):
    plot.paths(MODEL, pd.Series(X, make("2020-01-01", periods=300, freq="D")), ax=ax)
    assert ax.get_xlim()[0] == dates.date2num(np.datetime64("2020-01-01")) - 0.5


def test_the_heat_map_writes_the_published_probabilities(ax):
    assert texts(plot.heat_map(UMBRELLA, "TTFTT", ax=ax))[:5] == ["0.87", "0.82", "0.31", "0.82", "0.87"]


@pytest.mark.parametrize(
    "transitions",
    [
        sj.Dense(MATRIX, end=[0.1, 0.3]),
        sj.LeftToRight(matrix=[[0.9, 0.1], [0, 1]]),
        sj.Logistic(["z"], [[0, -2], [-1, 0]], [[0, 1], [-1, 0]]),
        sj.Durations("poisson", duration=[3, 5], longest=4),
    ],
)
def test_relative_beta_is_the_trellis_beta_across_pieces(transitions, monkeypatch):
    monkeypatch.setattr("sojourn.inference.sequential._BLOCK_CELLS", 50)
    model = sj.HMM(transitions, NORMAL, columns=["y", *transitions.covariate_names()])
    labels = np.where(np.arange(300) == 20, 1, -1)
    data = sj.Sequences({"y": X, "z": np.cos(np.arange(300))}, lengths=[100, 1, 199], labels=labels)
    tables = model.trellis(data)
    beta = np.exp(tables.log_beta - tables.log_beta.max(axis=1, keepdims=True))
    beta = np.column_stack([beta[:, tables.emits == k].mean(axis=1) for k in range(2)])
    assert relative_beta(model, data) == pytest.approx(beta / beta.sum(axis=1, keepdims=True))


def test_the_trellis_shows_the_start_of_the_whole_best_path(ax):
    plot.trellis(UMBRELLA, "TFTFT", steps=3, ax=ax)
    assert ax.lines[0].get_ydata().tolist() == [0, 1, 1]  # on its own, TFT would end in rain
    assert texts(ax)[:2] == [f"{np.log(0.45):.4g}", f"{np.log(0.1):.4g}"]


def test_the_diagram_gives_each_move(ax):
    assert texts(plot.diagram(MODEL, ax=ax)) == ["0.9", "0.1", "0.2", "0.8", "0", "1"]


def test_the_diagram_averages_moves_that_vary(ax):
    model = sj.HMM(sj.Durations("poisson", duration=[4, 10]), NORMAL)
    assert texts(plot.diagram(model, ax=ax))[:4] == ["0.75", "0.25", "0.1", "0.9"]
    with pytest.raises(sj.ModelError, match="needs data"):
        plot.diagram(sj.HMM(sj.Logistic(["z"], np.zeros((2, 2)), np.zeros((2, 2))), NORMAL), ax=ax)


def test_densities_are_weighted_by_share(ax):
    at, height = plot.densities(MODEL, X, ax=ax).lines[1].get_data()
    assert height == pytest.approx(MODEL.smooth(X)[:, 1].mean() * stats.norm(3, 2).pdf(at), rel=1e-3)


@every_family
def test_densities_follow_the_histogram(ax, emission):
    model, data, _ = drawn(emission, 300)
    at, height = plot.densities(model, data, ax=ax).lines[-1].get_data()
    centres, bars = np.array([(bar.get_center()[0], bar.get_height()) for bar in ax.patches]).T
    widths = np.gradient(centres)
    fitted = np.interp(centres + widths / 2, at + np.gradient(at) / 2, np.cumsum(height * np.gradient(at)))
    assert np.abs(fitted - np.cumsum(bars * widths)).max() < 0.08


def test_convergence_and_selection_draw_each_run_and_criterion(ax):
    compared = sj.select(X, sj.Gaussian(), [1, 2], held_out=0.2, restarts=2, max_iter=20)
    assert len(plot.convergence(compared.best, ax=ax).lines) == len(compared.best.restarts)
    assert ax.lines[-1].get_ydata()[-1] == 0
    lines = {line.get_label(): line.get_ydata() for line in plot.selection(compared, ax=Figure().gca()).lines}
    assert list(lines) == ["AIC", "BIC", "held-out"]
    assert lines["BIC"].tolist() == [compared.fits[1].bic - compared.best.bic, 0]


def test_a_long_qq_plot_is_thinned_but_keeps_its_extremes(ax):
    values = np.r_[np.random.default_rng(0).normal(size=200_000), np.nan]
    expected, seen = plot.qq(values, ax=ax).lines[-1].get_data()
    assert len(seen) <= 1200
    assert (seen[0], seen[-1]) == (np.nanmin(values), np.nanmax(values))
    assert np.median(np.abs(expected - seen)) < 0.02


def test_autocorrelation_pairs_stay_within_a_sequence(ax):
    values = [1.0, 1.0, -1.0, -1.0]
    assert plot.autocorrelation(values, 1, ax=ax).lines[-1].get_ydata() == [0.25]
    assert plot.autocorrelation(values, 1, lengths=[2, 2], ax=ax).lines[-1].get_ydata() == [0.5]


def test_the_fan_spans_the_last_sequence_s_quantiles(ax):
    ahead = sj.forecast(MODEL, [X[:100], X[100:]], 4)
    widest = plot.fan(ahead, X, ax=ax).patches[0]
    assert widest.get_label() == "95%"
    assert widest.get_data().values.tolist() == ahead.quantiles[0.975][4:].tolist()
    assert widest.get_data().baseline.tolist() == ahead.quantiles[0.025][4:].tolist()


def test_one_row_and_one_state_can_be_drawn():
    model, figure = sj.HMM([[1]], sj.Gaussian([0], [1])), Figure()
    for draw in (plot.paths, plot.heat_map, plot.trellis, plot.diagram, plot.densities):
        assert draw(model, [0.5], ax=figure.add_subplot()).has_data()
    figure.savefig(io.BytesIO(), dpi=20)


def test_a_column_s_title_reaches_every_panel_of_the_report(monkeypatch):
    labels = []

    def note_labels(figure, *_, **__):
        labels.extend([figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()])

    monkeypatch.setattr(Figure, "savefig", note_labels)
    model = sj.HMM(MATRIX, sj.Gaussian([[0, 0], [3, 3]], [[1, 1], [4, 4]]), columns=["close", "volume"])
    page = plot.report(model, model.sample(40, seed=0)[0], column_titles={"close": "log-return of close"})
    assert labels.count("log-return of close") == labels.count("volume") == 3  # paths, densities and fan
    assert "close" not in labels
    assert "<h3>log-return of close</h3>" in page

from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import sojourn as sj

SCRIPT, FORMULA = '"><script>alert(1)<x', r"$x_1\frac{$"  # Matplotlib raises if it parses the second


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.sources, self.words = set(), [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.words.append(data)


def test_the_report_is_self_contained_and_names_stay_text(run):
    coin = sj.Categorical([[0.9, 0.1], [0.2, 0.8]], symbols=[FORMULA, "<u>"])
    model = sj.HMM([[0.9, 0.1], [0.1, 0.9]], coin, states=[SCRIPT, FORMULA], columns=[f"<i>{FORMULA}"])
    tosses, states = model.sample(80, seed=0)
    tosses = tosses[model.columns[0]] if tosses.dtype.names else tosses
    rows = (
        f"<s>{t // 40},{toss},{state}" for t, (toss, state) in enumerate(zip(tosses, states, strict=True))
    )
    Path("<b>.csv").write_text("\n".join([f"id,{model.columns[0]},truth", *rows]))
    sj.save(sj.fit(np.split(tosses, 2), model).model, "<q>.json")

    done = run("report '<q>.json' '<b>.csv' --by id --labels truth -o report.html")
    assert (done.status, done.err) == (0, "")
    page = Page(Path("report.html").read_text("utf-8"))
    assert page.tags.isdisjoint({"script", "b", "i", "q", "s", "u", "link"})
    assert {SCRIPT, FORMULA, "<q>.json on <b>.csv", "<s>1", "P(<u>)", "std. error"} <= set(page.words)
    assert all(source.startswith(("#", "data:image/png;base64,")) for source in page.sources)
    assert sum(source.startswith("data:") for source in page.sources) == 10


@pytest.mark.parametrize(
    ("command", "n_axes"),
    [
        ("fit gdp.csv --from m.json --plot p.png", 1),
        ("decode m.json gdp.csv --plot p.png", 1),
        ("report m.json gdp.csv -o r.html", 3),
    ],
)
def test_an_axis_names_the_transform_that_it_shows(run, monkeypatch, command, n_axes):
    labels = []

    def note_labels(figure, *_, **__):
        labels.extend(label for ax in figure.axes for label in (ax.get_xlabel(), ax.get_ylabel()))

    assert run("fit gdp.csv --transform log-return -k 2 --restarts 1 -o m.json").status == 0
    monkeypatch.setattr(Figure, "savefig", note_labels)
    assert run(command).status == 0
    shown = [" ".join(label.split()) for label in labels if "realgdp" in label]
    assert shown == ["log-return of realgdp"] * n_axes


def test_a_part_without_meaning_gives_the_reason():
    emission = sj.Regression("y", ["z"], intercept=[0, 3], coefficients=[1, -1], variance=[1, 2])
    model = sj.HMM([[0.9, 0.1], [0.2, 0.8]], emission)
    page = sj.plot.report(model, model.sample(covariates={"z": np.cos(np.arange(50))}, seed=0)[0])
    assert "Not shown: it needs the future values of the covariates" in page
    assert "Not shown: they hold only for a model that is at a maximum" in page


def test_the_report_never_overwrites_an_input(run):
    assert "would overwrite the input" in run("report casino.json gdp.csv -o gdp.csv").error


def test_errors_prints_a_table_or_json(run):
    run("fit gdp.csv --transform log-return --states 2 --start free -o gdp.json")
    assert "boundary: at the edge" in run("errors gdp.json gdp.csv").out
    found = run("errors gdp.json gdp.csv --level 0.9 --json").json
    mean, start = (
        next(row for row in found["estimates"] if row["parameter"] == name) for name in ("mean", "start")
    )
    assert mean["upper"] - mean["value"] == pytest.approx(1.644854 * mean["error"])
    assert (start["error"], start["note"], found["at_maximum"]) == (None, "boundary", True)
    assert "level is 95" in run("errors gdp.json gdp.csv --level 95").error

"""An interrupted fit resumes to the result that it would have reached."""

import json

import numpy as np
import pytest

import sojourn as sj
from sojourn.learn import checkpoint
from sojourn.learn.checkpoint import Checkpoint

pytestmark = pytest.mark.filterwarnings("ignore::sojourn.errors.FitWarning")

X = np.random.default_rng(0).normal(np.tile(np.repeat([0, 1.0], 10), 30))
START = sj.HMM([[0.6, 0.4], [0.4, 0.6]], sj.Gaussian(mean=[0.3, 0.6], variance=[1.0, 1.0]))
CALLS = {
    "plain steps": {"model": START, "max_iter": 8, "tol": 0},
    "leaps": {"model": START, "fixed": "start", "priors": {"transitions": 1.0}},
    "a search": {
        "model": sj.Gaussian(),
        "transitions": sj.Sparse(np.ones((3, 3), bool)),
        "restarts": 2,
        "max_iter": 45,
    },
    "a search in lockstep": {"model": sj.Gaussian(), "states": 3, "restarts": 2, "max_iter": 45},
    "a chain that widens": {
        "model": sj.Mixture(sj.Gaussian(), 2),
        "states": 2,
        "transitions": sj.Durations(),
        "restarts": 1,
        "max_iter": 12,
    },
}


class Interrupting(Checkpoint):
    """Stops the fit after every few writes."""

    def __init__(self, path, writes):
        super().__init__(path)
        self.writes = writes

    def write(self, content):
        super().write(content)
        self.writes -= 1
        if self.writes == 0:
            raise KeyboardInterrupt


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_WORK_PER_SAVE", 0)
    return tmp_path / "fit.json"


@pytest.mark.parametrize("name", CALLS)
def test_resuming_gives_the_same_bits(name, path, assert_same_fit):
    expected, interruptions = sj.fit(X, **CALLS[name]), 0
    while True:
        try:
            found = sj.fit(X, **CALLS[name], checkpoint=Interrupting(path, 4 if interruptions else 1))
            break
        except KeyboardInterrupt:
            interruptions += 1
            assert interruptions < 100, "the fit keeps starting again"
    assert interruptions >= (1 if name in ("a chain that widens", "a search in lockstep") else 3)
    for each in (found, sj.fit(X, **CALLS[name], checkpoint=Checkpoint(path))):
        assert_same_fit(each, expected, tolerance=0)
        assert list(map(list, each.restarts)) == list(map(list, expected.restarts))
    assert [file.name for file in path.parent.iterdir()] == ["fit.json"]
    assert json.loads(path.read_text(), parse_constant=pytest.fail)["version"] == 2


def test_version_1_names_for_hints_still_resume(path, assert_same_fit):
    emission = sj.Regression(lags=1, intercept=[100, 101], coefficients=[0, 0], variance=[1, 1])
    call = {"x": X + 100, "model": sj.HMM(START.transitions, emission), "max_iter": 6, "tol": 0}
    with pytest.raises(KeyboardInterrupt):
        sj.fit(**call, checkpoint=Interrupting(path, 3))
    saved = json.dumps(Checkpoint(path).read())
    assert '"_centre"' in saved
    Checkpoint(path).write(json.loads(saved.replace('"_centre"', '"centre"')))
    path.write_text(path.read_text().replace('"version": 2', '"version": 1'))
    assert_same_fit(sj.fit(**call, checkpoint=Checkpoint(path)), sj.fit(**call), tolerance=0)


def test_direct_maximisation_takes_none(path):
    with pytest.raises(sj.SojournError, match="method='direct' takes no checkpoint"):
        sj.fit(X, START, method="direct", checkpoint=Checkpoint(path))


def test_it_resumes_on_the_same_rows_divided_otherwise(path, assert_same_fit):
    data, options = sj.Sequences(X, [100, 500]), CALLS["plain steps"]
    with pytest.raises(KeyboardInterrupt):
        sj.fit(data, **options, checkpoint=Interrupting(path, 4))
    parts = [sj.Sequences(X[:100]), sj.Sequences(X[100:])]
    assert_same_fit(sj.fit(parts, **options, checkpoint=Checkpoint(path)), sj.fit(data, **options))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"x": np.append(X[:-1], np.nextafter(X[-1], 9))}, "data"),
        ({"x": X[::-1]}, "data"),
        ({"x": -X}, "data"),
        ({"x": sj.Sequences(X, [300, 300])}, "data"),
        ({"x": sj.Sequences(X, labels=[0] + [-1] * 599)}, "data"),
        ({"model": START.reorder([1, 0])}, "model"),
        ({"fixed": "mean"}, "model"),
        ({"priors": {"transitions": 2.0}}, "model"),
        ({"max_iter": 9}, "max_iter"),
        ({"tol": 0.1}, "tol"),
        ({"seed": 1}, "seed"),
    ],
)
def test_another_fit_is_refused(path, change, named):
    options = {"x": X, "priors": {"transitions": 1.0}, **CALLS["plain steps"], "checkpoint": Checkpoint(path)}
    sj.fit(**options)
    before = path.read_bytes()
    with pytest.raises(sj.SojournError, match=f"another fit, which differs in its {named}"):
        sj.fit(**options | change)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:200], "not a whole checkpoint"),
        (lambda text: "date,close\n", "not a whole checkpoint"),
        (lambda text: text.replace('"made": 8', '"made": 7'), "damaged or edited"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "another version"),
    ],
)
def test_a_file_that_is_not_a_checkpoint_is_left_alone(path, spoil, message):
    sj.fit(X, **CALLS["plain steps"], checkpoint=Checkpoint(path))
    path.write_text(text := spoil(path.read_text()))
    with pytest.raises(sj.SojournError, match=message):
        sj.fit(X, **CALLS["plain steps"], checkpoint=Checkpoint(path))
    assert path.read_text() == text

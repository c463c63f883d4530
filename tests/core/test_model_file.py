import json
from pathlib import Path

import numpy as np
import pytest
from checks import sticky
from hypothesis import given
from hypothesis import strategies as st

import sojourn as sj
from sojourn.files import model_file
from sojourn.tasks.classifier import read_classifier

FIXTURES = Path(__file__).parents[1] / "fixtures"
RELEASED = sorted(file for file in FIXTURES.glob("3ddaa91/*.json") if file.stem != "own_exponential")
BY_HAND = {
    "format": "sojourn",
    "version": 2,
    "transitions": [[0.95, 0.05], [0.1, 0.9]],
    "emission": {"type": "poisson", "rate": [1, 5]},
}


def test_a_version_1_file_opens_whole():
    model = sj.load(FIXTURES / "version-1.json")
    assert (model.states, model.columns) == (("calm", "stürmisch"), ("a", "b"))
    assert model.start.tolist() == [0.25, 0.75]
    assert model.transitions.matrix.tolist() == [[0.9, 0.1], [1 / 3, 2 / 3]]
    assert model.emission.mean.tolist() == [[0, 1e-7], [2, -3]]
    assert model.emission.covariance.tolist() == [[[1, 0.5], [0.5, 2]], [[3, 0], [0, 4]]]


def assert_holds(saved, original):
    """Everything in the original is there, but for the last digit of probabilities that were normalised."""
    if isinstance(original, dict):
        for name, value in original.items():
            assert_holds(saved[name], value)
    elif isinstance(original, list):
        for pair in zip(saved, original, strict=True):
            assert_holds(*pair)
    else:
        assert saved == original or saved == pytest.approx(original, rel=1e-14, abs=0)


@pytest.mark.parametrize("file", RELEASED, ids=lambda file: file.stem)
def test_a_released_file_opens_whole_and_is_saved_as_version_2(file, tmp_path):
    again = tmp_path / "again.json"
    if file.stem == "classifier":
        classifier, reader = read_classifier(file)
        classifier.save(again, reader)
    else:
        model, recipe = model_file.read(file)
        sj.save(model, again, recipe)
    assert_holds(json.loads(again.read_bytes()), json.loads(file.read_bytes()) | {"version": 2})


@given(st.integers(0, 10**6), st.sampled_from(["full", "tied", "diag", "spherical"]))
def test_a_round_trip_keeps_every_bit(tmp_path_factory, seed, structure):
    rng, path = np.random.default_rng(seed), tmp_path_factory.mktemp("saved") / "model.json"
    x = rng.normal(size=(30, 2)) * 10.0 ** rng.integers(-9, 9)
    guess = sj.Gaussian(structure=structure).guess(x, 2, rng)
    model = sj.fit(x, sj.HMM(sticky(rng, 2), guess), max_iter=2).model
    sj.save(model, path)
    loaded = sj.load(path)
    assert [(i.path, i.value.tobytes()) for i in loaded.walk()] == [
        (i.path, i.value.tobytes()) for i in model.walk()
    ]
    assert (loaded.log_likelihood(x), loaded.n_parameters) == (model.log_likelihood(x), model.n_parameters)


def test_a_file_written_by_hand(tmp_path):
    (tmp_path / "m.json").write_text(json.dumps(BY_HAND), encoding="utf-8-sig")
    assert sj.load(tmp_path / "m.json").emission.rate.tolist() == [1, 5]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "not a JSON model file"),
        ('{"format": "sojourn",\n "version" 1}', "line 2"),
        ("[" * 100_000, "not a JSON model file"),
        ("[1]", "not a model file"),
        ('{"a": 1, "a": 2}', "'a' appears twice"),
        (BY_HAND | {"version": 99}, "version is 99"),
        (BY_HAND | {"version": [2]}, r"version is \[2\]"),
        (BY_HAND | {"transitons": 1}, "transitons"),
        (BY_HAND | {"emission": {"type": "os.system", "command": "true"}}, "no type 'os.system'"),
        (BY_HAND | {"emission": {"type": "Poisson", "rates": [1, 2]}}, "rates"),
        (BY_HAND | {"emission": {"type": "Poisson", "rate": [1, -2]}}, r"rate\[1\] is -2"),
        (BY_HAND | {"emission": {"type": "Poisson", "rate": {"a": 1}}}, "rate must be numbers"),
        (BY_HAND | {"emission": [1, 2]}, "emission must be"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, content, message):
    (tmp_path / "bad.json").write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(sj.ModelError, match=f"bad.json.*{message}"):
        sj.load(tmp_path / "bad.json")

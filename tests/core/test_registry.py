"""Built-in classes and a user's own stay apart in files of every version."""

import json
import re
from pathlib import Path

import pytest

import sojourn as sj
from sojourn import emissions, transitions
from sojourn.emissions.shared.univariate import Univariate
from sojourn.parameters import registry

OWN_EXPONENTIAL = Path(__file__).parents[1] / "fixtures" / "3ddaa91" / "own_exponential.json"
MATRIX = [[0.9, 0.1], [0.2, 0.8]]


@pytest.fixture(autouse=True)
def no_own_classes(monkeypatch):
    monkeypatch.setattr(registry, "_classes", {cls.__name__: cls for cls in registry.built_in_classes()})


def documented_exponential():
    page = (Path(__file__).parents[2] / "docs" / "own-family.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names := {"__name__": "docs"})
    return names["Exponential"]


def build_in_exponential():
    """As a later release might. It has the same parameter, so that a mix-up would raise no error."""
    return registry.built_in(
        type("Exponential", (sj.Poisson,), {"__module__": "sojourn.emissions.exponential"})
    )


def reloaded(model, folder):
    sj.save(model, folder / "model.json")
    return sj.load(folder / "model.json")


def load_poisson_as(name, version, folder):
    fields = {"transitions": MATRIX, "emission": {"type": name, "rate": [1, 5]}}
    (folder / "model.json").write_text(json.dumps({"format": "sojourn", "version": version} | fields))
    return type(sj.load(folder / "model.json").emission)


def test_every_public_component_is_declared_built_in():
    public = {"HMM", "Linear", *emissions.__all__, *transitions.__all__} - {"Emission", "Transitions"}
    assert set(registry.built_in_classes()) == {getattr(sj, name) for name in public}


def test_a_users_gamma_is_saved_beside_ours(tmp_path):
    class Gamma(sj.Gamma):
        short_name = "gamma"

    both = sj.Independent(ours=sj.Gamma([1, 2], [3, 4]), own=sj.Mixture(Gamma([1, 2], [3, 4]), 1, [[1], [1]]))
    model = sj.HMM(MATRIX, both)
    loaded = reloaded(model, tmp_path)
    assert '"type": "own:Gamma"' in (tmp_path / "model.json").read_text()
    in_classifier = tmp_path / "classifier.json"
    sj.SequenceClassifier({"a": model}).save(in_classifier)
    for each in (loaded, sj.SequenceClassifier.load(in_classifier).models["a"]):
        ours, own = each.emission.children().values()
        assert (type(ours), type(own.family)) == (sj.Gamma, Gamma)
    assert emissions.family("gamma") is sj.Gamma


@pytest.mark.parametrize("ours_is_first", [True, False])
def test_a_family_built_in_later_captures_no_users(ours_is_first, tmp_path):
    if ours_is_first:
        ours, own = build_in_exponential(), documented_exponential()
    else:
        own, ours = documented_exponential(), build_in_exponential()
    model = sj.load(OWN_EXPONENTIAL)
    assert type(model.emission) is own
    assert model.log_likelihood([1, 2, 30]) == pytest.approx(-10.622931782718421, rel=1e-12)
    assert type(reloaded(model, tmp_path).emission) is own
    assert type(reloaded(sj.HMM(MATRIX, ours([1, 2])), tmp_path).emission) is ours


def test_a_built_in_family_never_stands_in_for_one_that_is_not_defined(tmp_path):
    build_in_exponential()
    with pytest.raises(sj.ModelError, match="no type 'Exponential' of your own; define its class"):
        sj.load(OWN_EXPONENTIAL)
    with pytest.raises(sj.ModelError, match="no type 'Poisson' of your own"):
        load_poisson_as("own:Poisson", 2, tmp_path)


def test_a_bare_name_is_never_the_users_in_version_2(tmp_path):
    documented_exponential()
    with pytest.raises(sj.ModelError, match="is written 'own:Exponential'"):
        load_poisson_as("Exponential", 2, tmp_path)


def test_version_1_names_keep_their_meaning(tmp_path):
    assert load_poisson_as("POISSON", 1, tmp_path) is sj.Poisson
    same, shouted = (type(name, (sj.Poisson,), {}) for name in ("Poisson", "POISSON"))
    assert load_poisson_as("Poisson", 1, tmp_path) is sj.Poisson
    assert load_poisson_as("POISSON", 1, tmp_path) is shouted
    assert load_poisson_as("own:Poisson", 2, tmp_path) is same


def test_a_version_1_classifier_finds_nested_own_families(tmp_path):
    own, _ = documented_exponential(), build_in_exponential()
    mixture = {"type": "Mixture", "family": {"type": "Exponential", "rate": [1, 2]}, "weights": [[0.5, 0.5]]}
    fields = {"classes": ["a"], "models": [{"type": "HMM", "transitions": [[1]], "emission": mixture}]}
    (path := tmp_path / "c.json").write_text(
        json.dumps({"format": "sojourn-classifier", "version": 1} | fields)
    )
    assert type(sj.SequenceClassifier.load(path).models["a"].emission.family) is own


def test_internal_classes_take_no_name_and_are_not_saved(tmp_path):
    own = type("Helper", (sj.Poisson,), {})
    type("Helper", (sj.Poisson,), {"__module__": "sojourn.emissions.helper"})
    assert type(reloaded(sj.HMM(MATRIX, own([1, 2])), tmp_path).emission) is own
    with pytest.raises(sj.ModelError, match="Univariate is internal"):
        sj.save(sj.HMM(MATRIX, Univariate()), tmp_path / "model.json")

"""Files that a release wrote still give its results. The checks are those of ../shared/released/README.md."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from outside import SHARED

RELEASE = SHARED / "released" / "3ddaa91"
FIXTURES = Path(__file__).parents[1] / "fixtures" / "3ddaa91"
SCORED = sorted({file.name for file in FIXTURES.glob("*.json")} - {"classifier.json", "own_exponential.json"})

pytestmark = pytest.mark.skipif(not RELEASE.is_dir(), reason="the files in ../shared/released are absent")


@pytest.fixture
def run(run):
    """In a folder with copies of the release's files, as some commands rewrite theirs."""
    for file in RELEASE.iterdir():
        shutil.copyfile(file, file.name)
    return run


def test_every_model_is_among_the_fixtures():
    assert sorted(json.loads((RELEASE / "expected.json").read_text())) == SCORED
    for file in FIXTURES.glob("*.json"):
        assert json.loads(file.read_bytes()) == json.loads((RELEASE / file.name).read_bytes())


@pytest.mark.parametrize("model", SCORED)
def test_a_model_scores_as_it_did(run, model):
    expected = json.loads(Path("expected.json").read_text())[model]
    found = run(f"score {model} {expected['data']} --json").json
    assert found["log_likelihood"] == pytest.approx(expected["log_likelihood"], rel=1e-9)


def test_the_tagger_tags_as_it_did(run):
    assert run("tag apply tagger.json sentence.txt").out == Path("tagger_expected.txt").read_text()


@pytest.mark.usefixtures("shared_data")
def test_the_classifier_predicts_as_it_did(run):
    pytest.importorskip("librosa")
    found = run(f"classify apply classifier.json '{RELEASE / 'words.csv'}'").rows  # its paths are relative
    assert found == list(csv.DictReader(Path("classifier_expected.csv").read_text().splitlines()))


def test_watch_goes_on_from_its_state(run):
    found = run("watch gaussian_returns.json prices_later.csv --lag 3 --state watch_state.json").rows
    date, *numbers = found[-1].values()
    expected_date, *expected = Path("watch_expected.csv").read_text().split(",")
    assert date == expected_date
    assert list(map(float, numbers)) == pytest.approx(list(map(float, expected)), rel=1e-9)


def test_a_fit_goes_on_from_its_checkpoint(run):
    """A checkpoint whose fingerprints no longer matched would be refused."""
    fit = "fit prices.csv -c close --transform log-return -k 2 --start free"
    found = run(f"{fit} --checkpoint checkpoint.json --json").json
    assert found["log_likelihood"] == pytest.approx(902.2201, abs=1e-4)

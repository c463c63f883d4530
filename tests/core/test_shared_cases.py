"""The inputs on which other libraries go wrong, from tests/cases."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sojourn as sj

FILES = sorted((Path(__file__).parents[1] / "cases").glob("*.json"))


def build(spec):
    if spec["family"] == "categorical":
        emission = sj.Categorical(spec["probs"])
    else:
        emission = sj.Gaussian(spec.get("means"), spec.get("variances"), structure=spec["covariance"])
    if "n_mix" in spec:
        emission = sj.Mixture(emission, components=spec["n_mix"])
    # A whole model, even one with nothing set, is fitted with the free start that the cases assume.
    return sj.HMM(spec.get("trans", sj.Dense()), emission, spec.get("start"), range(spec["n_states"]))


def outputs(case, step):
    options, model = dict(step["args"]), build(case["model"])
    x = np.array(options.pop("values", case["data"]["values"]), dtype=case["data"]["dtype"])
    if step["op"] != "fit":
        run = {
            "loglik": model.log_likelihood,
            "posteriors": model.smooth,
            "viterbi": lambda x: model.decode(x).states,
        }
        return {step["op"].replace("viterbi", "path"): run[step["op"]](x)}
    fit = sj.fit(x, model, **options)
    values = {item.name: item.value for item in fit.model.walk()}
    return {
        "converged": fit.converged,
        "loglik": fit.log_likelihood,
        "path": fit.model.decode(x).states,
        "means": values["mean"],
        "variances": values["variance"],
        "min_variance": values["variance"].min(),
        "valid_model": np.isfinite(fit.model.log_likelihood(x)) and values["variance"].min() > 0,
    }


@pytest.mark.filterwarnings("ignore::sojourn.FitWarning")
@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_case(file):
    case = json.loads(file.read_text())
    for step in case["steps"]:
        if patterns := step["expect"][0].get("error"):
            with pytest.raises(sj.SojournError) as caught:
                outputs(case, step)
            assert all(re.search(pattern, str(caught.value)) for pattern in patterns)
            continue
        found = outputs(case, step)
        for wanted in step["expect"]:
            value = np.array(found[wanted["output"]], float)
            if "at_least" in wanted:
                assert value >= wanted["at_least"]
            else:
                assert_allclose(value, np.array(wanted["equals"], float), wanted["rtol"], wanted["atol"])

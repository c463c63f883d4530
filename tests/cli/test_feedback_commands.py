"""The commands that draw from a model whose moves follow a modelled column."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sojourn as sj

pytestmark = pytest.mark.filterwarnings("ignore::sojourn.FitWarning")


@pytest.mark.parametrize("formula", ["lag(s)", "lag(s) + x"])
def test_the_commands_draw_as_the_library_does(run, formula):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"s": rng.choice(["lose", "win"], 60), "x": rng.normal(size=60).round(2)})
    table.to_csv("t.csv", index=False)
    fit = f"fit t.csv -c s --transition-covariate '{formula}' -k 2 --restarts 1 --max-iter 3 -o m.json"
    assert run(fit).status == 0
    Path("x.csv").write_text("x\n1\n-1\n0.5\n")
    model, given = sj.load("m.json"), {"x": [1, -1, 0.5]} if "x" in formula else None

    rows = run(f"sample m.json --seed 1 {'--covariates x.csv' if given else '-n 3'}").rows
    assert [row["s"] for row in rows] == list(model.sample(3, np.random.default_rng(1), given)[0]["s"])
    ahead = "--future x.csv" if given else "--steps 3"
    rows = run(f"simulate m.json t.csv --draws 5 --seed 1 {ahead}").rows
    assert [row["s"] for row in rows] == list(sj.simulate(model, table, 3, 5, covariates=given, seed=1).flat)
    found = run(f"forecast m.json t.csv --json {ahead}").json
    expected = sj.forecast(model, table, 3, covariates=given).probabilities[:, 0]
    assert [row["p_0"] for row in found["forecast"]] == pytest.approx(expected)
    assert not found["exact"]

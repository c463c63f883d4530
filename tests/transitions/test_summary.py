"""Summaries show moves in tables of their own, with a row for the state that is left."""

import numpy as np
import pytest
from chains import levels

import sojourn as sj

MATRIX = [[0.9, 0.1], [0.25, 0.75]]
RING = 0.7 * np.eye(30) + 0.3 * np.roll(np.eye(30), 1, axis=1)
LOGISTIC = sj.Logistic("heat", [[0, -2], [-3, 0]], [[0, 1.5], [-1, 0]])
SECOND_ORDER = sj.SecondOrder([np.eye(2), MATRIX], np.eye(2))


def words(text):
    return " ".join(str(text).split())


@pytest.mark.parametrize(
    ("transitions", "table"),
    [
        (sj.Dense(MATRIX), "transition matrix to a to b from a 0.9 0.1 from b 0.25 0.75"),
        (sj.Sparse(MATRIX), "transition matrix to a to b from a 0.9 0.1 from b 0.25 0.75"),
        (sj.Durations("poisson", duration=[3, 4]), "moves after a stay to a to b from a 0 1 from b 1 0"),
        (LOGISTIC, "log-odds per heat to a to b from a 0 1.5 from b -1 0"),
        (SECOND_ORDER, "moves (previous state b) to a to b from a 0.9 0.1 from b 0.25 0.75"),
    ],
)
def test_moves_have_a_table_of_their_own(transitions, table):
    model = sj.HMM(transitions, levels(2), states=["a", "b"])
    assert words(model).endswith(table)
    assert "move to" not in str(model)
    assert ">from a</th>" in model._repr_html_()


@pytest.mark.parametrize("kind", [sj.Dense, sj.Sparse])
def test_many_states_show_their_likeliest_moves(kind):
    shown = words(sj.HMM(kind(RING), levels(30)))
    assert shown.endswith("from 19 to 19: 0.7 to 20: 0.3 (showing 20 of 30 states)")


@pytest.mark.parametrize(
    ("transitions", "names"),
    [
        (sj.Dense(MATRIX, end=[0.1, 0.1]), ["move to 0", "move to 1", "end", "expected duration"]),
        (sj.Durations("poisson", duration=[3, 4]), ["P(then 0)", "P(then 1)", "expected duration"]),
        (LOGISTIC, ["log-odds to 0", "log-odds to 0 per heat", "log-odds to 1", "log-odds to 1 per heat"]),
    ],
)
def test_the_names_for_standard_errors_have_no_unit_or_table(transitions, names):
    assert list(sj.HMM(transitions, levels(2)).describe())[-len(names) :] == names

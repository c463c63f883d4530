import math

import pytest

SAMPLE = "2 2 4\n0.6 0.4\n0.7 0.3\n0.4 0.6\n0.5 0.5\n0.4 0.6\n1 2 1 2\n"


@pytest.mark.parametrize(
    "text", [SAMPLE, SAMPLE.replace("\n", " "), "\ufeff" + SAMPLE.replace(" ", "\r\n\t")]
)
def test_the_sample(run, text):
    assert run("solve", text).out == "1 1 1 1\n-2.790\n"


def test_rounded_rows_are_used_as_given(run):
    text = "1 3 1000  1  0.99  0.33 0.33 0.33 " + "2 " * 1000
    assert run("solve", text).out.splitlines()[1] == f"{999 * math.log(0.99) + 1000 * math.log(0.33):.3f}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must begin with K V T"),
        ("2 2 0", "must begin with K V T"),
        ("99999999 2 4", "too many"),
        ("2 2 999999999999", "but there are 0"),
        (SAMPLE + "1", "calls for 14 more numbers"),
        (SAMPLE.replace("0.3", "-0.3"), "transitions, row 1, entry 2: '-0.3'"),
        (SAMPLE.replace("0.3", "0,3"), "transitions, row 1, entry 2: '0,3'"),
        (SAMPLE.replace("1 2 1 2", "1 0 1 2"), "symbol 2 is '0'"),
        ("1 2 3  1  1  1 0  1 1 2", "symbol 3:"),
    ],
)
def test_refusals(run, text, message):
    assert message in run("solve", text).error

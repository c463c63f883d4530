"""Bad input gets an error that names the value and the place."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sojourn as sj

STICKY = [[0.9, 0.1], [0.1, 0.9]]
RATES = sj.Poisson([1, 5])
COUNTS = sj.HMM(STICKY, RATES)
LEVELS = sj.HMM(STICKY, sj.Gaussian(mean=[0, 5], variance=[1, 1]))
SYMBOLS = sj.HMM(STICKY, sj.Categorical([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]]))
LETTERS = sj.HMM(STICKY, sj.Categorical([[0.5, 0.5], [0.8, 0.2]], symbols="HT"))
SPACE = sj.HMM(STICKY, sj.Gaussian(mean=np.zeros((2, 3)), variance=np.ones((2, 3))))
DATED = pd.Series([1, np.inf], pd.to_datetime(["2020-01-01", "2020-01-02"]), name="close")
LONG = np.where(np.arange(50_000) == 41_234, np.inf, 1.0)

FAULTS = {
    r"transitions.matrix\[0, 1\] is -0.2.*negative": lambda: sj.HMM([[1.2, -0.2], [0.1, 0.9]], RATES),
    r"transitions.matrix\[1\] sums to 0.9": lambda: sj.HMM([[0.5, 0.5], [0.5, 0.4]], RATES),
    r"transitions.matrix has shape \(2, 3\)": lambda: sj.HMM([[0.5, 0.5, 0], [0.5, 0.5, 0]], RATES),
    r"transitions.matrix must be numbers": lambda: sj.HMM([[1], [0.5, 0.5]], RATES),
    r"transitions.matrix\[0, 0\] is nan": lambda: sj.HMM([[np.nan, 1], [0, 1]], RATES),
    r"3 in transitions, 2 in emission": lambda: sj.HMM(np.eye(3), RATES),
    r"2 in model, 3 in start": lambda: sj.HMM(STICKY, RATES, start=[1, 0, 0]),
    r"start sums to 2": lambda: sj.HMM(STICKY, RATES, start=[1, 1]),
    r"states\[1\] is 'a', which appears twice": lambda: sj.HMM(STICKY, RATES, states=["a", "a"]),
    r"must be an object such as": lambda: sj.HMM(STICKY, sj.Poisson),
    r"variance\[1, 0\] is 0": lambda: sj.Gaussian(mean=[0, 1], variance=[1, 0]),
    r"covariance\[0\] is not positive definite": lambda: sj.Gaussian([[0, 0]], covariance=[[[1, 2], [2, 1]]]),
    r"no value for emission.rate": lambda: sj.HMM(STICKY, sj.Poisson()).log_likelihood([1]),
    r"row 4: .* -1, which is not among": lambda: SYMBOLS.log_likelihood([0, 1, 2, 0, -1]),
    r"row 4: .* 7, which is not among": lambda: SYMBOLS.decode([0, 1, 2, 0, 7]),
    r"row 1: .* 0.5, which is not among": lambda: SYMBOLS.smooth([0, 0.5]),
    r"row 2: .* 'X', which is not among .* 'H', 'T'": lambda: LETTERS.log_likelihood("HTXH"),
    r"row 1: .* 2.5, but Poisson needs counts": lambda: COUNTS.log_likelihood([1, 2.5]),
    r"row 2: .* -3, but Poisson needs counts": lambda: sj.fit([1, 2, -3, 4], sj.Poisson(), states=2),
    r"row 3 \(row 1 of sequence 1\): .* -inf": lambda: LEVELS.filter([np.ones(2), np.array([1, -np.inf])]),
    r"row 1, at index 2020-01-02.*column 'close' has inf": lambda: LEVELS.log_likelihood(DATED),
    r"row 41234: .* inf": lambda: sj.fit(LONG, sj.Gaussian(), states=2),
    r"row 2: .* 'n/a', which is not a number": lambda: LEVELS.log_likelihood(["1", "2", "n/a"]),
    r"column 'index' holds datetime": lambda: sj.fit(DATED.reset_index(), sj.Gaussian(), states=1),
    r"expects 3 columns, but the data have 1": lambda: SPACE.decode([0, 0.1]),
    r"empty": lambda: LEVELS.log_likelihood([]),
    r"data are empty": lambda: LETTERS.decode(""),
    r"sequence 1 is empty": lambda: LEVELS.log_likelihood([np.ones(2), np.ones(0)]),
    r"sequence 1 has shape \(2, 2\)": lambda: LEVELS.log_likelihood([np.ones(2), np.ones((2, 2))]),
    r"list of arrays": lambda: LEVELS.log_likelihood([[1, 2], 3]),
    r"add up to 4, but the data have 3": lambda: sj.Sequences([1, 2, 3], lengths=[2, 2]),
    r"lengths\[1\] is -1": lambda: sj.Sequences([1, 2, 3], lengths=[4, -1]),
    r"lengths\[0\] is 1.5": lambda: sj.Sequences([1, 2, 3], lengths=[1.5, 1.5]),
    r"labels have shape \(2,\)": lambda: sj.Sequences([1, 2, 3], labels=[0, 1]),
    r"row 1: .* 2, which is not among the states": lambda: LEVELS.smooth(sj.Sequences([1, 2], labels=[0, 2])),
    r"'1/2/2020', which may not sort": lambda: sj.Sequences.from_table(
        {"t": ["1/2/2020"], "x": [1]}, time="t"
    ),
    r"row 1: column 'id' is empty": lambda: sj.Sequences.from_table(
        {"id": ["a", None], "x": [1, 2]}, by="id"
    ),
    r"every row is missing": lambda: sj.fit([None, None], sj.Gaussian(), states=1),
    r"no parameter 'means'.*emission.mean": lambda: sj.fit([1, 2], LEVELS, fixed=["means"]),
    r"mean is to be fixed, but has no value": lambda: sj.fit([1, 2], sj.Gaussian(), 1, fixed="mean"),
    r"prior for emission.rate has shape \(3,\)": lambda: sj.fit([1], COUNTS, priors={"rate": [1, 2, 3]}),
    r"prior for transitions.matrix.* is -1": lambda: sj.fit([1], COUNTS, priors={"transitions": -1}),
    r"how many states": lambda: sj.fit([1, 2], sj.Gaussian()),
    r"states is 0": lambda: sj.fit([1, 2], sj.Gaussian(), states=0),
    r"states is 2.5": lambda: sj.fit([1, 2, 3], sj.Gaussian(), states=2.5),
    r"5 states cannot be fitted to 2 rows": lambda: sj.fit([1, 2], sj.Gaussian(), states=5),
    r"states is 1000000000000": lambda: sj.fit([1, 2], sj.Gaussian(), states=10**12),
    r"states for a dense matrix are too many": lambda: sj.fit(np.arange(9e4), sj.Gaussian(), states=80_000),
    r"values to draw are too many": lambda: LEVELS.sample(10**13),
    r"trellis cells .* too many": lambda: LEVELS.trellis(np.broadcast_to(0.0, 10**9)),
    r"state probabilities .* too many": lambda: LEVELS.smooth(np.broadcast_to(0.0, 10**10)),
    r"seed is -1": lambda: LEVELS.sample(5, seed=-1),
    r"method is 'map'": lambda: LEVELS.decode([1], method="map"),
    r"threads is 0": lambda: sj.Threads(0),
}


@pytest.mark.parametrize("message", FAULTS)
def test_the_error_names_the_fault(message):
    with pytest.raises(sj.SojournError, match=message):
        FAULTS[message]()


@pytest.mark.parametrize("row", [[0.33, 0.33, 0.33], [0.171, 0.368, 0.462], np.float32([0.1, 0.2, 0.7])])
def test_rows_rounded_for_print_are_normalised(row):
    assert_allclose(
        sj.Categorical([row]).probabilities, [np.divide(row, np.sum(row, dtype=float))], rtol=1e-7
    )
    assert sj.Categorical([row]).probabilities.sum() == pytest.approx(1, abs=1e-15)


def test_a_sequence_that_no_path_explains():
    model = sj.HMM([[0.5, 0.5], [0, 1]], sj.Categorical(np.eye(2)), start=[1, 0])
    assert model.log_likelihood([0, 1, 0, 1]) == -np.inf
    with pytest.raises(sj.ImpossibleSequenceError, match=r"row 2: .*impossible"):
        model.decode([0, 1, 0, 1])


def test_nan_from_a_family_is_reported():
    class Broken(sj.Poisson):
        def log_density(self, block):
            return np.where(block == [3, -1], np.nan, super().log_density(block))

    for job in ("log_likelihood", "decode", "smooth"):
        with pytest.raises(sj.DataError, match="row 2: Broken gave a log-density of NaN"):
            getattr(sj.HMM(STICKY, Broken([1, 5])), job)([1, 2, 3, 4])

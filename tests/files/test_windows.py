import numpy as np
import pytest
from scipy import stats

from sojourn.tables.windows import Windows


@pytest.mark.parametrize("seed", range(5))
def test_features_agree_with_one_window_at_a_time(seed):
    rng = np.random.default_rng(seed)
    lengths, size = rng.integers(3, 40, 4), int(rng.integers(4, 12))
    x, y = rng.gamma(2, size=(2, lengths.sum()))
    windows = Windows(lengths, size)
    found = windows.features({"x": x + 1e6, "y": y})

    sequences = np.split(np.arange(len(x)), lengths.cumsum()[:-1])
    pieces = [rows for own in sequences for rows in np.split(own, range(size, len(own) - size + 1, size))]
    assert windows.sizes.tolist() == list(map(len, pieces))
    for name, of in {
        "x_mean": lambda rows: x[rows].mean() + 1e6,
        "x_sd": lambda rows: x[rows].std(),
        "x_roughness": lambda rows: np.sqrt(np.mean(np.diff(x[rows]) ** 2)) / x[rows].std(),
        "x_skew": lambda rows: stats.skew(x[rows]),
        "x_y_correlation": lambda rows: np.corrcoef(x[rows], y[rows])[0, 1],
    }.items():
        assert found[name] == pytest.approx(list(map(of, pieces)), abs=1e-6)


def test_constant_and_missing_stretches():
    x = np.array([0.1] * 6 + [np.nan] * 6 + [1, 3, np.nan, np.nan, 1, 3])
    found = Windows(np.array([18]), 6).features({"x": x})
    expected = [[0.1, np.nan, 2], [0, np.nan, 1], [0, np.nan, 2], [0, np.nan, 0]]
    np.testing.assert_array_equal(list(found.values()), expected)


def test_a_window_takes_its_commonest_label():
    codes = np.array([0, 2, 2, 1, -1, -1, -1, 0, -1, -1, 1, 1])
    assert Windows(np.array([12]), 4).commonest(codes).tolist() == [2, -1, 1]

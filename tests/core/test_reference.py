"""The slow recursion, on which other tests rely, against adding up every path."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import by_enumeration, by_recursion, salted_rows


@given(st.integers(0, 10**6), st.integers(1, 4), st.integers(1, 6), st.booleans(), st.booleans())
def test_recursion_equals_enumeration(seed, size, n_rows, varying, ends):
    rng = np.random.default_rng(seed)
    matrix = salted_rows(rng, (n_rows - 1, size, size) if varying else (size, size))
    density = np.where(rng.random((n_rows, size)) < 0.15, -np.inf, rng.normal(0, 3, (n_rows, size)))
    arguments = salted_rows(rng, size), matrix, density, salted_rows(rng, size) if ends else None
    slow, slower = by_recursion(*arguments), by_enumeration(*arguments)
    assert_allclose(slow.log_likelihood, slower.log_likelihood, atol=1e-12)
    if np.isfinite(slower.log_likelihood):
        for table in ("filtered", "smoothed", "moves", "path_log_probability"):
            assert_allclose(getattr(slow, table), getattr(slower, table), atol=1e-12)
        assert_array_equal(slow.path, slower.path)

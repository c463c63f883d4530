"""A state's density and update do not depend on the other states, so restarts can share one emission."""

import numpy as np
import pytest
from families import FAMILIES, drawn
from numpy.testing import assert_allclose

from sojourn.parameters.estimation import FitSettings


@pytest.mark.parametrize(
    "name", ["full", "diag", "student", "joint student", "regression", "vector autoregression", "mixture"]
)
def test_among_other_states(name):
    rng, block = np.random.default_rng(0), drawn(FAMILIES[name])[2]
    block[rng.random(block.shape) < 0.1] = np.nan
    alone = FAMILIES[name].guess(block, 2, rng)
    settings, weights = FitSettings(constants=alone.fit_constants(block)), rng.random((len(block), 5))
    weights[:, 0], weights[:, 3] = 0, np.arange(len(block)) == 50  # one without data, and one at the floor
    among, own = alone.reorder(np.array([1, 0, 1, 0, 0])), np.array([1, 2])
    for _ in range(3):
        among = among.m_step(among.statistics(block, weights), settings)
        alone = alone.m_step(alone.statistics(block, weights[:, own]), settings)
    assert_allclose(among.log_density(block)[:, own], alone.log_density(block), rtol=1e-12)
    assert_allclose(among.share_at_floor(settings)[own], alone.share_at_floor(settings))

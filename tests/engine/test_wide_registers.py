"""The tiles that AVX-512 gets, which LLVM also fits to this processor, against the serial reference."""

import os
import subprocess
import sys
from pathlib import Path

PROGRAM = """
import numpy as np
from sojourn.kernels.simd import processor
processor.REGISTER = 12 - processor.REGISTER  # the width that the other tests do not meet
import sojourn as sj
from checks import sticky

rng = np.random.default_rng(0)
for size in (3, 5, 13, 21):
    model = sj.HMM(sticky(rng, size), sj.Gaussian(np.arange(size), np.ones(size)))
    data = [model.sample(length, seed=rng)[0] for length in range(30, 50)]
    expected = model.trellis(data)
    np.testing.assert_allclose(model.smooth(data), expected.gamma, atol=1e-11)
    stepped = sj.fit(data, model, max_iter=1, tol=0).model.transitions.matrix
    counts = expected.xi.sum(axis=0)
    np.testing.assert_allclose(stepped, counts / counts.sum(axis=1, keepdims=True), atol=1e-11)
"""


def test_the_other_register_width_gives_the_same_answers(tmp_path):
    tests = str(Path(__file__).parents[1])
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": tests}
    done = subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

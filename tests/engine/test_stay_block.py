"""The recursions for chains of ages, against the general ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sojourn as sj
from sojourn.engine.cpu.block import Block
from sojourn.engine.cpu.stay_block import StayBlock
from sojourn.kernels.simd.semirings import LOWER_BOUND, UPPER_BOUND

NEXT = [[0, 0.3, 0.7], [1, 0, 0], [0.5, 0.5, 0]]
DWELL = [[0.1, 0.2, 0.3, 0.4], [0.5, 0, 0.4, 0.1], [0.3, 0.7, 0, 0]]
NORMAL, SYMBOLS = (
    sj.Gaussian([0, 2, 6], [1, 1, 1]),
    sj.Categorical([[0.8, 0.2, 0], [0.1, 0.6, 0.3], [0, 0.1, 0.9]]),
)
MODELS = {
    "poisson": sj.HMM(sj.Durations("poisson", NEXT, duration=[1, 4, 12]), NORMAL),
    "few ages": sj.HMM(
        sj.Durations(None, NEXT, duration=[3, 6, 9], regularity=[0.4, 2, 5], ages=[1, 2, 3]),
        SYMBOLS,
        start="stationary",
    ),
    "ends": sj.HMM(sj.Durations("free", NEXT, dwell=DWELL, tail=[0.2, 0.6, 1], end=[0.1, 0.2, 0.4]), NORMAL),
}
KEEP = ("filtered", "predicted")


@pytest.mark.parametrize(("n_chunks", "consecutive"), [(1, False), (5, False), (11, False), (3, True)])
@pytest.mark.parametrize("name", MODELS)
def test_a_block_gives_what_the_general_one_does(name, n_chunks, consecutive):
    model, rng = MODELS[name], np.random.default_rng(0)
    x = [model.sample(int(n), seed=rng)[0] for n in rng.permutation([1, 1, 2, 40, 90, 150, 300])]
    problem = model.problem(model.prepare(sj.Sequences(x)))
    edges = np.sort([0, len(problem.rows), *rng.choice(np.arange(1, 500), n_chunks - 1, replace=False)])
    entries = np.log(rng.dirichlet(np.ones(problem.chain.size), n_chunks))
    ours, general = (
        kind(
            problem,
            edges[:-1],
            np.diff(edges),
            1 if consecutive or len(edges) == 2 else 8,
            False,
            consecutive,
        )
        for kind in (StayBlock, Block)
    )
    assert StayBlock.suits(problem.chain)

    exits, right = general.forward(entries, KEEP)
    for bound in UPPER_BOUND, LOWER_BOUND:
        our_exits, found = ours.forward(entries, KEEP, bound)
        assert_allclose(found, right, rtol=1e-12)
        assert_allclose(np.exp(our_exits), np.exp(exits), rtol=1e-10, atol=1e-30)
    if consecutive:
        return
    first, right = ours.backward(exits, True), general.backward(exits, True)
    assert_allclose(np.exp(first), np.exp(right), rtol=1e-10, atol=1e-25)
    for result in "posteriors", "transition_counts", "start_and_end_counts":
        assert_allclose(getattr(ours, result)(), getattr(general, result)(), rtol=1e-10, atol=1e-25)


def test_other_chains_do_not_suit():
    model = MODELS["few ages"]
    assert StayBlock.suits(model.chain.without_end)
    assert not StayBlock.suits(model.chain.reversed())
    assert not StayBlock.suits(model.path_chain)
    assert not StayBlock.suits(sj.Durations("poisson", duration=[400, 2]).chain(np.ones(2) / 2))

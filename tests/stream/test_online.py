import numpy as np
import pytest
from chains import BUILDERS, case, draw, levels
from families import FAMILIES
from numpy.testing import assert_allclose, assert_array_equal

import sojourn as sj
from sojourn.parameters.estimation import FitSettings

STICKY = [[0.9, 0.1], [0.2, 0.8]]
ROUGH = sj.HMM([[0.7, 0.3], [0.3, 0.7]], sj.Gaussian([1, 2], [2, 2]))
TRUE = sj.HMM(STICKY, sj.Gaussian([0, 3], [1, 0.5]))
MODELS = {name: case(name).model(levels(gap=2.5)) for name in (*BUILDERS, "dense stationary", "dense ending")}
MODELS |= {
    name: sj.HMM(STICKY, FAMILIES[name])
    for name in ("tied", "student", "von Mises", "multinomial", "mixture", "regression", "independent")
}
del MODELS["poisson"]  # the slowest, and the negative binomial's code


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_wins_back_most_of_what_a_disturbed_model_loses(model, tmp_path):
    settings = FitSettings(frozenset({"start", "transitions.end"}))
    vector = model.to_vector(settings)
    rough = model.from_vector(vector + np.random.default_rng(0).normal(0, 0.4, len(vector)), settings)
    live = sj.OnlineEM(rough, lag=2)
    live.update(draw(model, 10_000)[0])
    sj.save(live.model, tmp_path / "model.json")  # loading checks every constraint
    unseen = draw(model, 3000, seed=1)[0]
    right, before, after = (
        m.log_likelihood(unseen) for m in (model, rough, sj.load(tmp_path / "model.json"))
    )
    assert right - after < (right - before) / 4


def test_nears_the_batch_estimate():
    x = TRUE.sample(100_000, seed=0)[0]
    live, batch = sj.OnlineEM(ROUGH), sj.fit(x, TRUE).model
    live.update(x)
    for name in ("mean", "variance"):
        assert_allclose(getattr(live.model.emission, name), getattr(batch.emission, name), atol=0.03)
    assert_allclose(live.model.transitions.matrix, batch.transitions.matrix, atol=0.01)


def test_chunks_do_not_matter_and_no_answer_looks_ahead():
    x, whole, single = TRUE.sample(600, seed=0)[0], sj.OnlineEM(ROUGH, lag=3), sj.OnlineEM(ROUGH, lag=3)
    update = whole.update(x)
    assert_allclose([single.update(value).smoothed for value in x], update.smoothed, atol=1e-12)
    assert_allclose(single.model.to_vector(), whole.model.to_vector(), atol=1e-12)
    assert whole.n_updates == 3
    assert_allclose(update.filtered[:175], ROUGH.filter(x[:175]), atol=1e-12)


def test_a_bad_row_undoes_what_its_chunk_taught():
    x, live, untouched = TRUE.sample(900, seed=0)[0], sj.OnlineEM(ROUGH), sj.OnlineEM(ROUGH)
    live.update(x[:50])
    with pytest.raises(sj.DataError, match="row 900 of the stream"):
        live.update(np.append(x[50:], np.inf))
    assert live.model is ROUGH
    assert_array_equal(live.update(x[50:]).filtered, untouched.update(x).filtered[50:])


def test_memory_follows_a_drift_and_fixed_parameters_stay():
    x = TRUE.sample(30_000, seed=0)[0] + np.linspace(0, 4, 30_000)
    live = sj.OnlineEM(TRUE, memory=900, fixed=["variance", "transitions"])
    live.update(x)
    assert_allclose(live.model.emission.mean.ravel(), [4, 7], atol=0.25)
    assert_array_equal(live.model.emission.variance, TRUE.emission.variance)
    assert_array_equal(live.model.transitions.matrix, STICKY)
    assert live.model.n_parameters == TRUE.n_parameters


def test_what_is_long_unseen_stays_possible():
    live = sj.OnlineEM(sj.HMM(STICKY, sj.Categorical([[0.9, 0.1, 0], [0, 0.5, 0.5]])), memory=300)
    live.update(np.zeros(5000))
    assert np.isfinite(live.update([1, 2, 0]).surprise).all()
    assert_array_equal(live.model.emission.probabilities[1], [0, 0.5, 0.5])


def test_gaps_and_a_stuck_sensor_leave_a_usable_model():
    live = sj.OnlineEM(TRUE, memory=300)
    for stretch in (np.full(500, np.nan), TRUE.sample(500, seed=0)[0], np.full(500, np.nan), np.zeros(8000)):
        live.update(stretch)
    assert live.model.emission.variance.min() > 1e-15
    assert np.isfinite(live.update([3.0, 0.5]).surprise).all()


def test_a_final_state_is_refused_with_the_reason():
    moves = sj.Silent([[0.8, 0.1, 0.1], [0.1, 0.6, 0.3], [0, 0, 0]], silent=[2], final=2)
    with pytest.raises(sj.ModelError, match="a stream never ends"):
        sj.OnlineEM(sj.HMM(moves, sj.Poisson([1, 5])))

"""`sojourn.torch`, against a loop in plain PyTorch."""

import subprocess
import sys

import numpy as np
import pytest
from card import as_if_large, cuda_engine, need_torch

import sojourn as sj

torch = need_torch()

import sojourn.torch as st  # noqa: E402

LENGTHS, SIZE = [5, 1, 3], 3


@pytest.fixture(params=["processor", "card"])
def engine(request):
    return cuda_engine() if request.param == "card" else None


def potentials(moves=(), dtype=torch.float64, engine=None, forbids=True, steps=5):
    rng, device = np.random.default_rng(0), engine.card.device if engine else "cpu"
    arrays = [rng.normal(1, 2, shape) for shape in ((SIZE,), (*moves, SIZE, SIZE), (3, steps, SIZE))]
    if forbids:
        arrays[0][2] = arrays[1][..., 0, 1] = arrays[2][0, 2, 0] = -np.inf
    return [torch.tensor(array, dtype=dtype, device=device, requires_grad=True) for array in arrays]


def by_loop(start, moves, densities, lengths, add=torch.logsumexp):
    moves, totals = moves.expand(*densities.shape, SIZE), []
    start, moves, densities = (own.double().clamp(min=-1e4) for own in (start, moves, densities))
    for sequence, length in enumerate(lengths):
        alpha = start + densities[sequence, 0]
        for step in range(1, length):
            alpha = add(alpha[:, None] + moves[sequence, step], 0) + densities[sequence, step]
        totals.append(add(alpha, 0))
    return torch.stack(totals)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("moves", [(), (3, 5), (5,), (3, 1)], ids=str)
def test_values_and_gradients_under_any_weights(engine, moves, dtype):
    given = potentials(moves, dtype, engine)
    weights = given[0].new_tensor([2.0, -0.5, 0.3])
    found, right = st.log_likelihood(*given, torch.tensor(LENGTHS), engine=engine), by_loop(*given, LENGTHS)
    torch.testing.assert_close(found, right.to(dtype))
    torch.testing.assert_close(*(torch.autograd.grad(own, given, weights) for own in (found, right)))
    with torch.no_grad():
        torch.testing.assert_close(st.log_likelihood(*given, LENGTHS, engine=engine), found)


@pytest.mark.parametrize("moves", [(), (3, 5)], ids=str)
def test_posteriors_and_best_paths(engine, moves):
    given = potentials(moves, engine=engine)
    (right,) = torch.autograd.grad(by_loop(*given, LENGTHS).sum(), given[2])
    torch.testing.assert_close(st.posteriors(*given, LENGTHS, engine=engine), right)
    best = by_loop(*given, LENGTHS, torch.amax)
    (on_path,) = torch.autograd.grad(best.sum(), given[2])
    states = torch.where(on_path.sum(2) > 0, on_path.argmax(2), -1)
    torch.testing.assert_close(st.viterbi(*given, LENGTHS, engine=engine), (states, best))


@pytest.mark.parametrize("lengths", [None, LENGTHS])
@pytest.mark.parametrize("moves", [(), (3, 5)], ids=str)
def test_gradcheck(moves, lengths):
    assert torch.autograd.gradcheck(lambda *given: st.log_likelihood(*given, lengths), potentials(moves))


@pytest.mark.parametrize("moves", [(), (1, 1)], ids=str)
def test_one_sequence_of_one_step(engine, moves):
    start, moves, densities = potentials(moves, engine=engine, forbids=False)
    found = st.log_likelihood(start, moves, densities[:1, :1], engine=engine)
    torch.testing.assert_close(found, (start + densities[:1, 0]).logsumexp(1))
    assert not torch.autograd.grad(found, moves)[0].any()


def test_padding_and_the_move_into_step_0_are_not_read(engine):
    start, moves, densities = potentials((3, 5), engine=engine)
    right = st.log_likelihood(start, moves, densities, LENGTHS, engine=engine)
    with torch.no_grad():
        moves[:, 0] = moves[1, 1:] = densities[1, 1:] = densities[2, 3:] = np.nan
    found = st.log_likelihood(start, moves, densities, LENGTHS, engine=engine)
    assert torch.equal(found, right)
    found.sum().backward()
    for own in moves, densities:
        assert own.isnan().any()
        assert not own.grad[own.isnan()].any()


@pytest.mark.parametrize("moves", [(), (3, 5)], ids=str)
def test_a_sequence_with_no_path_spoils_no_gradient(engine, moves):
    given = potentials(moves, engine=engine)
    right = torch.autograd.grad(by_loop(*given, LENGTHS)[:2].sum(), given)
    with torch.no_grad():
        given[2][2, 1] = -np.inf
    found = st.log_likelihood(*given, LENGTHS, engine=engine)
    assert found.isneginf().tolist() == [False, False, True]
    torch.testing.assert_close(torch.autograd.grad(found.sum(), given), right)
    for job in st.posteriors, st.viterbi:
        with pytest.raises(sj.ImpossibleSequenceError, match="sequence 2, step 1"):
            job(*given, LENGTHS, engine=engine)
    with torch.no_grad():
        given[0][:] = -np.inf
    found = st.log_likelihood(*given, LENGTHS, engine=engine)
    assert found.isneginf().all()
    assert not any(own.any() for own in torch.autograd.grad(found.sum(), given))


@pytest.mark.parametrize(("argument", "index"), [(0, (1,)), (1, (2, 2, 0, 1)), (2, (2, 1, 0))])
def test_a_bad_potential_is_named_as_it_was_given(engine, argument, index):
    given = [own.detach() for own in potentials((3, 5), engine=engine)]
    given[argument][index] = np.inf
    name = ("log_start", "log_transitions", "log_densities")[argument]
    with pytest.raises(sj.DataError) as caught:
        st.log_likelihood(*given, LENGTHS, engine=engine)
    assert str(caught.value).startswith(f"{name}{list(index)} is inf")


@pytest.mark.parametrize(
    ("argument", "value", "message"),
    [
        (0, [0.0, 0.0, 0.0], "log_start must be a tensor .* not list"),
        (0, torch.zeros(2), r"log_start \(2,\)"),
        (1, torch.zeros(3, 2), r"log_transitions has shape \(3, 2\)"),
        (1, torch.zeros(3, 4, 3, 3), r"must be \(3, 3\) or \(3, 5, 3, 3\)"),
        (2, torch.zeros(5, 3), r"must be \(B, T, K\)"),
        (2, torch.zeros(3, 5, 3, dtype=int), "not torch.int64"),
        (3, [5, 0, 3], r"lengths\[1\] is 0"),
        (3, [5, 1.5, 3], r"lengths\[1\] is 1.5"),
        (3, [5, 6, 3], r"lengths\[1\] is 6, but log_densities has 5 steps"),
        (3, [5, 1], "lengths must be 3 whole numbers"),
    ],
)
def test_bad_arguments_are_named(argument, value, message):
    given = [*potentials(), LENGTHS]
    given[argument] = value
    with pytest.raises(sj.DataError, match=message):
        st.log_likelihood(*given)


def test_second_derivatives_are_refused():
    given = potentials()
    with pytest.raises(RuntimeError, match="no second derivative"):
        torch.autograd.grad(st.log_likelihood(*given).sum(), given, create_graph=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_processor_reads_tensors_where_they_lie(dtype):
    given, seen = potentials((3, 5), dtype), []

    class Watching(sj.Threads):
        def marginals(self, problem, counting):
            seen.extend([problem.rows.covariates, problem.rows.values])
            return super().marginals(problem, counting)

    st.log_likelihood(*given, engine=Watching())
    assert [array.ctypes.data for array in seen] == [own.data_ptr() for own in given[1:]]


@pytest.mark.parametrize("moves", [(), (3, 40)], ids=str)
def test_tensors_on_a_card_stay_there(monkeypatch, moves):
    engine, lengths = cuda_engine(), [40, 1, 25]
    given = potentials(moves, torch.float32, engine, forbids=False, steps=40)
    with as_if_large(monkeypatch) as traffic:
        found = st.log_likelihood(*given, lengths, engine=engine)
        scores = st.viterbi(*given, lengths, engine=engine)[1]
    assert max(traffic.downloaded) <= 5 * SIZE  # a vector for each chunk
    right = by_loop(*given, lengths)
    torch.testing.assert_close((found, scores), (right.float(), by_loop(*given, lengths, torch.amax).float()))
    torch.testing.assert_close(*(torch.autograd.grad(own.sum(), given) for own in (found, right)))


def test_without_the_extra_the_error_says_how_to_get_it():
    code = "import sys; sys.modules['torch'] = None; import sojourn.torch"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "install sojourn with its 'torch' extra" in done.stderr

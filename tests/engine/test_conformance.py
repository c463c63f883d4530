"""What every engine must do. A new one is added to ENGINES, and has only the public API to answer to.

benchmarks/gpu.py runs this file on a card without pytest, so keep to `parametrize`, `raises` and `approx`.
"""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
from card import as_if_large, cuda_engine
from chains import BUILDERS, case, draw, levels
from checks import assert_exact, sticky
from numpy.testing import assert_allclose, assert_array_equal
from plain_engine import PlainEngine
from reference import by_enumeration, by_recursion, salted_rows

import sojourn as sj
from sojourn import functional
from sojourn.engine.cpu import chunking
from sojourn.inference import paths
from sojourn.inference.forward_tables import ForwardTables
from sojourn.inference.problem import Problem, Rows

ENGINES = {
    "one thread": lambda: sj.Threads(1),
    "three threads": lambda: sj.Threads(3),
    "plain": PlainEngine,
    "cuda": cuda_engine,
}


@pytest.fixture(params=ENGINES.values(), ids=ENGINES)
def engine(request, monkeypatch):
    """Blocks are small, so that a few hundred rows are cut as millions would be."""
    for name, value in {
        "_LONGEST": 30,
        "_SHORTEST_CUT": 15,
        "_WORTH_CUTTING": 0,
        "_LEAST_WARM_UP": 10,
    }.items():
        monkeypatch.setattr(chunking, name, value)
    made = request.param()
    with as_if_large(monkeypatch) if request.param is cuda_engine else nullcontext():
        yield made


@pytest.mark.parametrize("seed", range(8))
def test_models_with_zeros_agree_with_enumeration(engine, seed):
    rng = np.random.default_rng(seed)
    emission, end = sj.Categorical(salted_rows(rng, (3, 3), 0.1)), rng.random(3) if seed % 2 else None
    model = sj.HMM(salted_rows(rng, (3, 3)), emission, salted_rows(rng, 3), end=end)
    sequences = [model.sample(length, seed=rng)[0] for length in (1, 5, 2, 6)]
    assert_exact(model, sequences, by_enumeration, engine=engine)


@pytest.mark.parametrize(
    "matrix", [sticky(np.random.default_rng(0), 3), np.triu(np.ones((3, 3))) / [[3], [2], [1]]]
)
def test_long_ragged_rows_with_gaps_and_outliers(engine, matrix):
    model = sj.HMM(matrix, sj.Gaussian([0, 3, 6], [1, 1, 1]))
    sequences = [model.sample(length, seed=length)[0] for length in (300, 1, 2, 70, 9)]
    sequences[0][[40, 41, 150, 200]] = np.nan, np.nan, -80, 90
    assert_exact(model, sequences, engine=engine)


@pytest.mark.parametrize("name", BUILDERS)
def test_every_kind_of_transitions_takes_the_same_em_step(engine, name):
    model = case(name).model(levels(gap=2.5))
    x = draw(model, 60)[0]
    ours, plain = (sj.fit(x, model, max_iter=1, tol=0, engine=own) for own in (engine, PlainEngine()))
    assert_allclose(ours.history, plain.history, rtol=1e-9)
    assert_allclose(model.smooth(x, engine=engine), model.smooth(x, engine=PlainEngine()), atol=1e-10)


def logs_by_recursion(problem):
    """For each row: the chain states' log-predictions and log-filter, and the log-normaliser."""
    chain, rows = problem.chain, problem.rows
    log_densities, found = problem.log_densities(slice(None))[:, chain.emits], []
    for row in range(len(rows)):
        predicted = chain.log_start
        if row not in rows.begins:
            moves = np.full((chain.size, chain.size), -np.inf)
            moves[chain.sources, chain.targets] = problem.log_transitions_into(slice(row, row + 1))[0]
            predicted = np.logaddexp.reduce(found[-1][1][:, None] + moves)
        joint = predicted + log_densities[row] + (chain.log_end if rows.is_last[row] else 0)
        found.append((predicted, joint - np.logaddexp.reduce(joint), np.logaddexp.reduce(joint)))
    return map(np.array, zip(*found, strict=True))


def assert_forward_tables(engine, problem):
    (predicted, filtered, normalizers), chain = logs_by_recursion(problem), problem.chain
    n_rows, size = len(problem.rows), chain.n_emitters
    tables = ForwardTables(
        np.empty(n_rows),
        np.empty((n_rows, size)),
        None if chain.log_end.any() else np.empty((n_rows, size)),
        np.empty((n_rows, chain.size)),
        np.empty((len(problem.rows.stops), chain.size)),
    )
    assert_allclose(engine.forward_tables(problem, tables), normalizers.sum(), rtol=1e-12)
    assert_allclose(tables.log_normalizers, normalizers, rtol=1e-11, atol=1e-11)
    by_state = np.array([np.logaddexp.reduce(predicted[:, chain.emits == k], axis=1) for k in range(size)]).T
    assert_allclose(normalised(tables.log_predicted), normalised(by_state), rtol=1e-11, atol=1e-10)
    assert_allclose(np.exp(normalised(tables.log_filtered)), np.exp(filtered), atol=1e-11)
    assert_allclose(tables.last, filtered[problem.rows.is_last], rtol=1e-11, atol=1e-10)
    if tables.filtered is not None:
        assert_allclose(tables.filtered, np.exp(filtered) @ np.eye(size)[chain.emits], atol=1e-11)


def normalised(logs):
    return logs - np.logaddexp.reduce(logs, axis=1, keepdims=True)


@pytest.mark.parametrize("name", BUILDERS)
def test_forward_tables_for_every_kind_of_transitions(engine, name):
    model = case(name).model(levels(gap=2.5))
    x = [draw(model, length, seed=length)[0] for length in (1, 200, 2, 9)]
    assert_forward_tables(engine, model.problem(model.prepare(sj.Sequences(x))))


@pytest.mark.parametrize(
    "matrix", [np.eye(2), [[0.9, 0.1], [0, 1]], [[0.9, 0.1], [0.2, 0.8]], [[1, 1e-200]] * 2]
)
def test_predictions_and_last_filters_are_exact_below_any_float(engine, matrix):
    model = sj.HMM(matrix, sj.Gaussian([0, 50], [1, 1]))
    x = [np.repeat([50.0, 0.0, 50.0], [70, 140, 60]), np.zeros(1), np.array([25.0, 25.0, 0.0])]
    assert_forward_tables(engine, model.problem(model.prepare(sj.Sequences(x))))


@pytest.mark.parametrize("name", BUILDERS)
def test_drawn_paths_do_not_depend_on_the_engine(engine, name):
    model = case(name).model(levels())
    problem = model.problem(model.prepare(sj.Sequences([draw(model, n, seed=n)[0] for n in (150, 1, 4)])))
    ours = paths.sample_paths(problem, 20, np.random.default_rng(0), engine.forward_tables)
    assert_array_equal(ours, paths.sample_paths(problem, 20, np.random.default_rng(0)))


def test_labels_are_certain_and_ties_go_to_the_lowest_state(engine):
    model = sj.HMM(np.full((3, 3), 1 / 3), sj.Poisson([2, 2, 2]))
    data = sj.Sequences([1, 4, 0, 2], labels=[None, 2, None, 1])
    for method in ("viterbi", "posterior"):
        assert model.decode(data, method, engine=engine).states.tolist() == [0, 2, 0, 1]


def test_errors_name_the_first_row_at_fault(engine):
    model, x = sj.HMM(np.eye(2), sj.Categorical(np.eye(2))), np.repeat([0, 1], [137, 50])
    assert model.log_likelihood(x, engine=engine) == -np.inf
    assert model.log_likelihoods([x, x[:5]], engine=engine) == pytest.approx([-np.inf, np.log(0.5)])
    for job in (model.filter, model.smooth, model.decode):
        with pytest.raises(sj.ImpossibleSequenceError, match="row 137"):
            job(x, engine=engine)
    with pytest.raises(sj.DataError, match="row 90"):
        sj.HMM(np.eye(1), sj.Gaussian([0], [1])).smooth(np.r_[np.zeros(90), np.inf, np.inf], engine=engine)


@pytest.mark.parametrize("varies", [False, True])
@pytest.mark.parametrize("lengths", [[250], [1, 3, 80, 1, 2, 40, 7, 7, 9, 100]])
def test_potentials_give_the_reference_s_posteriors_and_counts(engine, varies, lengths):
    rng, size = np.random.default_rng(0), 4
    start, densities = rng.normal(5, 2, size), rng.normal(3, 2, (250, size))
    moves = rng.normal(4, 2, (250, size, size) if varies else (size, size))
    moves[..., 0, 1] = start[2] = densities[::7, 3] = -np.inf
    moves[..., 2, 3] = -400
    stops = np.cumsum(lengths)
    right = [
        by_recursion(
            np.exp(start), np.exp(moves[begin + 1 : stop] if varies else moves), densities[begin:stop]
        )
        for begin, stop in zip(stops - lengths, stops, strict=True)
    ]
    by_sequence = np.array([answer.moves.sum(axis=0) for answer in right])
    by_row = np.concatenate([np.pad(answer.moves, ((1, 0), (0, 0), (0, 0))) for answer in right])
    wanted = {"total": by_sequence.sum(axis=0), "by_sequence": by_sequence} | (
        {"by_row": by_row} if varies else {}
    )
    firsts = np.array([answer.smoothed[0] for answer in right])
    for counts, moved in wanted.items():
        done = functional.forward_backward(start, moves, densities, lengths, counts=counts, engine=engine)
        assert_allclose(done.log_likelihoods, [answer.log_likelihood for answer in right], rtol=1e-12)
        assert_allclose(done.posteriors, np.concatenate([answer.smoothed for answer in right]), atol=1e-10)
        assert_allclose(done.start_counts, firsts.sum(axis=0) if counts == "total" else firsts, atol=1e-10)
        assert_allclose(done.transition_counts, moved, atol=1e-9)
        assert_allclose(done.transition_counts[..., 2, 3].sum(), by_row[:, 2, 3].sum(), rtol=1e-6)
    states, scores = functional.viterbi(start, moves, densities, lengths, engine=engine)
    assert_array_equal(states, np.concatenate([answer.path for answer in right]))
    assert_allclose(scores, [answer.path_log_probability for answer in right], rtol=1e-12)


def assert_same(found, right):
    """Statistics: arrays, in nested tuples."""
    if isinstance(right, tuple):
        for own, other in zip(found, right, strict=True):
            assert_same(own, other)
    elif right is None:
        assert found is None
    else:
        assert np.shape(found) == np.shape(right)
        assert_allclose(found, right, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("size", [1, 2, 7, 16, 20, 64, 70])
def test_any_number_of_states(engine, size):
    model = sj.HMM(sticky(np.random.default_rng(size), size, 0.5), levels(size, gap=2))
    assert_exact(model, [model.sample(length, seed=length)[0] for length in (7, 1, 4)], engine=engine)


@pytest.mark.parametrize("size", [20, 64, 70])
def test_many_states_in_logs(engine, size):
    matrix = np.triu(np.random.default_rng(size).uniform(0.1, 1, (size, size)))
    model = sj.HMM(matrix / matrix.sum(axis=1, keepdims=True), levels(size, gap=30))
    assert_exact(model, [30.0 * np.array([0, 9, 9, 2, 2, 2]), np.array([45.0, 50])], engine=engine)


FAR = sj.Gaussian([0, 40], [1, 1])
HARD_CASES = {
    "a state underflows and comes back": (sj.HMM([[0.9, 0.1], [0, 1]], FAR, [1, 0]), [0, 40, 40, 0, 0, 0]),
    "by a subnormal move": (sj.HMM([[0.9, 0.1], [1e-320, 1]], FAR, [1, 0]), [0, 40, 40, 0, 0]),
    "by a move below the floor": (sj.HMM([[0.9, 0.1], [1e-150, 1]], FAR, [1, 0]), [0, 40, 40, 0, 20]),
    "a tiny start": (sj.HMM(np.eye(2), FAR, start=[1, 1e-300]), [40, 40]),
    "a tiny end": (sj.HMM([[0.5, 0.5], [0.25, 0.25]], FAR, end=[1e-250, 0.5]), [0, 0, 0]),
    "an outlier nearest an unreachable state": (sj.HMM(np.eye(2), FAR, [1, 0]), [0.3, 100, -0.2]),
    "outliers": (sj.HMM([[0.9, 0.1], [0.1, 0.9]], levels(2, 5)), [0, 1000, 0.2, 0.1, 1e9, 0.2, 0]),
}


@pytest.mark.parametrize("name", HARD_CASES)
def test_hard_cases(engine, name):
    model, x = HARD_CASES[name]
    assert_exact(model, [np.array(x, float)], engine=engine)


MEANS, SPREADS = [[0, 1, 2], [2, 0, 1]], [[[2, 1, 0], [1, 2, 1], [0, 1, 2]], np.eye(3)]
EMISSIONS = {
    "categorical": sj.Categorical([[0.5, 0.5, 0], [0.1, 0.2, 0.7]]),
    "bernoulli": sj.Bernoulli([[0.2, 0, 0.5], [0.9, 0.5, 1]]),
    "poisson": sj.Poisson([[0, 3], [2, 5]]),
    "large counts": sj.Poisson([[9990, 1e9], [10020, 1e9 + 3e4]]),
    "one column": sj.Gaussian([1e9, 1e9 + 2], [1, 2], structure="full"),
    "diagonal": sj.Gaussian(MEANS, [[1, 2, 3], [3, 1, 1]]),
    "full": sj.Gaussian(MEANS, covariance=SPREADS),
    "mixture of full": sj.Mixture(
        sj.Gaussian(MEANS * 2, covariance=SPREADS + SPREADS[::-1]), weights=[[0.3, 0.7], [1, 0]]
    ),
    "mixture of counts": sj.Mixture(sj.Poisson([0, 0, 4, 9]), weights=[[0.3, 0.7], [0.6, 0.4]]),
    "student": sj.StudentT([0, 2], [1, 1], df=[4, 9]),
}


@pytest.mark.parametrize("name", EMISSIONS)
def test_families_with_gaps_and_labels_give_their_own_statistics(engine, name):
    model = sj.HMM([[0.7, 0.3], [0.4, 0.6]], EMISSIONS[name])
    x, states = model.sample(36, seed=0)
    x = np.array(x, float).reshape(36, -1)
    x[[0, 7]] = x[3, 0] = x[20, -1] = np.nan
    data = sj.Sequences(x, lengths=[6] * 6, labels=np.where(np.arange(36) % 5, -1, states))
    problem = model.problem(model.prepare(data))
    assert_same(engine.expectations(problem), PlainEngine().expectations(problem))


def hand_made(chain, lengths, seed=0, **more):
    """Gaussian rows under a chain, with two covariates if it varies."""
    rng, n_rows = np.random.default_rng(seed), sum(lengths)
    covariates = rng.normal(size=(n_rows, 2)) if chain.varies else None
    rows = Rows(rng.normal(2, 2, (n_rows, 1)), np.cumsum(lengths), ["x"], covariates, **more)
    return Problem(rows, chain, levels(chain.n_emitters, gap=2))


def by_covariates(covariates):
    """Edges of weight 0, always or in some rows, and weights far above 1."""
    logs = covariates @ np.linspace(-2, 2, 18).reshape(2, 9) + [0, 3, -np.inf, 0, 0, 0, 300, 0, 0]
    logs[covariates[:, 0] > 0, 5] = -np.inf
    return logs


START, ENDS = np.log([0.2, 0.3, 0.5]), np.log([0.1, 0.3, 0.2])
CHAINS = {
    "dense": sj.Chain.complete(START, np.log(sticky(np.random.default_rng(0), 3, 0.5)), ENDS),
    "in logs": sj.Chain.complete(np.array([0, -500.0, -500]), np.where(np.eye(3), 0, -500.0), ENDS),
    "varying": sj.Chain.complete(START, by_covariates),
}


def moves_by_covariate(covariates, counts):
    return counts if covariates is None else covariates.T @ counts


@pytest.mark.parametrize("name", CHAINS)
def test_a_weight_counts_a_sequence_so_many_times(engine, name):
    weights = np.array([2, 0, 1, 3])
    weighted = hand_made(CHAINS[name], [40, 5, 1, 3], weights=weights / 4)
    rows = replace(weighted.rows, weights=None)
    copies = rows.pieces(rows.begins.repeat(weights), rows.lengths.repeat(weights))
    right = PlainEngine().expectations(
        replace(weighted, rows=replace(copies, weights=np.full(6, 0.25))), None, moves_by_covariate
    )
    assert_same(engine.expectations(weighted, None, moves_by_covariate), right)
    assert_allclose(
        4 * engine.log_likelihood(weighted),
        PlainEngine().log_likelihood(replace(weighted, rows=copies)),
        rtol=1e-12,
    )


def test_weights_that_vary_may_be_0_or_above_1(engine):
    problem, plain = hand_made(CHAINS["varying"], [1, 36, 4]), PlainEngine()
    assert_same(engine.marginals(problem, "by_row"), plain.marginals(problem, "by_row"))
    assert_same(engine.viterbi(problem), plain.viterbi(problem))


def test_a_start_follows_its_covariates(engine):
    lengths, ages = [5, 1, 36], np.array([-1.0, 0.5, 2])
    covariates = np.full((sum(lengths), 1), np.nan)
    covariates[[0, 5, 6], 0] = ages

    def log_factors(block):
        return np.nan_to_num(block) * np.array([0, 1.5, -2])

    def of_starts(block, smoothed):
        return np.nan_to_num(block).T @ smoothed

    plain = hand_made(CHAINS["dense"], lengths, start_covariates=covariates, weights=np.array([1, 2, 0.5]))
    problem, rows = replace(plain, log_start_factors=log_factors), plain.rows
    matrix, densities = plain.chain.matrix(plain.chain.probabilities), plain.log_densities(slice(None))
    right = [
        by_recursion(np.exp(START + log_factors(age)), matrix, own, np.exp(ENDS))
        for age, own in zip(ages, np.split(densities, rows.stops[:-1]), strict=True)
    ]
    score, expected = engine.expectations(problem, of_starts=of_starts)
    firsts = rows.weights[:, None] * [answer.smoothed[0] for answer in right]
    assert_allclose(score, rows.weights @ [answer.log_likelihood for answer in right], rtol=1e-12)
    assert_same((expected.start, expected.start_counts), (ages[None] @ firsts, firsts.sum(axis=0)))
    assert_array_equal(engine.viterbi(problem)[0], np.concatenate([answer.path for answer in right]))


def test_histories_are_added_up_for_labels_and_the_likeliest_states(engine):
    labels = np.where(np.arange(24) % 7 == 3, 2, -1)
    plain = hand_made(CHAINS["dense"], [9, 1, 14], labels=labels)
    emission = plain.emission.reorder(np.arange(3).repeat(3))  # each history of a state emits alike
    remembering = replace(plain, chain=plain.chain.with_memory(1), emission=emission)
    right = PlainEngine().smoothed(plain)
    assert_allclose(remembering.chain.by_state(engine.smoothed(remembering)), right, atol=1e-10)
    assert_array_equal(engine.likeliest_states(remembering), right.argmax(axis=1))

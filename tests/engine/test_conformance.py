"""What every engine must do. A new one is added to ENGINES, and has only the public API to answer to."""

import numpy as np
import pytest
from card import cuda_engine, cut_small, widen_tiles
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
    if request.param is cuda_engine:
        cut_small(monkeypatch)
        widen_tiles(monkeypatch)
    return made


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

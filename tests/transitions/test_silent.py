"""Silent states against the enumeration of every path, silent states included."""

from collections import Counter, defaultdict

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import sojourn as sj
from sojourn.testing import check_transitions

RATES = np.array([1.0, 4.0, 9.0])
every_shape = pytest.mark.parametrize(
    ("begins", "ends"), [(False, False), (True, False), (False, True), (True, True)]
)


def random_model(seed, begins, ends):
    """Three states that emit and five that do not, numbered at random."""
    rng = np.random.default_rng(seed)
    numbers = rng.permutation(8)
    silent = numbers[3:]  # in an order in which they may follow one another
    matrix = rng.uniform(0.2, 1, (8, 8)) * (rng.random((8, 8)) < 0.6)
    matrix[np.arange(8), rng.choice(numbers[:3], 8)] = 0.5
    matrix[numbers[:3], silent[-1]] = 0.3
    matrix[np.ix_(silent, silent)] *= np.triu(np.ones((5, 5)), 1)
    matrix /= matrix.sum(axis=1, keepdims=True)
    if ends:
        matrix[silent[-1]] = 0
    begin, final = (int(silent[0]) if begins else None), (int(silent[-1]) if ends else None)
    graph = sj.Silent(matrix, silent=silent, begin=begin, final=final)
    return sj.HMM(graph, sj.Poisson(RATES), start=None if begins else [0.2, 0.5, 0.3]), matrix


def every_path(model, matrix, x):
    """Each full path's probability, jointly with the rows `x`."""
    graph = model.transitions
    emitting = [state for state in range(len(matrix)) if state not in graph.silent]
    densities = stats.poisson.pmf(np.array(x)[:, None], RATES)

    def onward(path, probability, n_rows):
        if path[-1] in emitting:
            if n_rows == len(x):
                return
            probability, n_rows = probability * densities[n_rows, emitting.index(path[-1])], n_rows + 1
        if n_rows == len(x) and (graph.final is None or path[-1] == graph.final):
            yield path, probability
            return
        for state in np.flatnonzero(matrix[path[-1]]).tolist():
            yield from onward((*path, state), probability * matrix[path[-1], state], n_rows)

    firsts = zip(emitting, model.start, strict=True) if graph.begin is None else [(graph.begin, 1.0)]
    paths = dict(pair for state, probability in firsts for pair in onward((state,), probability, 0))
    by_rows = defaultdict(float)
    for path, probability in paths.items():
        by_rows[tuple(emitting.index(state) for state in path if state in emitting)] += probability
    return paths, by_rows


@every_shape
@pytest.mark.parametrize(("seed", "x"), [(0, [3]), (1, [0, 8]), (2, [5, 1, 7]), (3, [2, 2, 11])])
def test_inference(begins, ends, seed, x):
    model, matrix = random_model(seed, begins, ends)
    paths, by_rows = every_path(model, matrix, x)
    total = sum(paths.values())
    assert_allclose(model.log_likelihood(x), np.log(total))
    smoothed = sum(np.eye(3)[list(states)] * probability for states, probability in by_rows.items())
    assert_allclose(model.smooth(x), smoothed / total, atol=1e-12)
    decoded = model.decode(x)
    assert tuple(decoded.states) == max(by_rows, key=by_rows.get)
    assert_allclose(decoded.log_probability, np.log(max(by_rows.values())))
    full = sj.full_path(model, [np.array(x), np.array(x)])
    assert [tuple(states) for states in full.states] == [max(paths, key=paths.get)] * 2
    assert_allclose(full.log_probability, 2 * np.log(max(paths.values())))


@every_shape
def test_an_em_step_counts_the_edges_of_every_path(begins, ends):
    model, matrix = random_model(5, begins, ends)
    data, counts = [[4], [0, 8], [5, 1, 7]], np.zeros((8, 8))
    for x in data:
        paths = every_path(model, matrix, x)[0]
        total = sum(paths.values())
        for path, probability in paths.items():
            np.add.at(counts, (list(path[:-1]), list(path[1:])), probability / total)
    totals = counts.sum(axis=1, keepdims=True)
    expected = np.where(totals > 0, counts / np.maximum(totals, 1e-300), matrix)
    fitted = sj.fit(list(map(np.array, data)), model, max_iter=1, tol=0).model.transitions
    assert_allclose(fitted.moves, expected[fitted.sources, fitted.targets], atol=1e-12)


def test_sequences_are_drawn_as_the_paths_weigh_them():
    model, matrix = random_model(2, begins=True, ends=True)
    rng, n_draws = np.random.default_rng(0), 3000
    drawn = Counter(tuple(model.sample(seed=rng)[1].tolist()) for _ in range(n_draws))
    assert model.start.sum() < 1  # some paths have no row, and are never drawn
    for x in ([2], [2, 2]):
        for states, joint in every_path(model, matrix, x)[1].items():
            expected = n_draws * joint / stats.poisson.pmf(x, RATES[list(states)]).prod() / model.start.sum()
            assert abs(drawn[states] - expected) < 5 * expected**0.5


def branching(**ends):
    """0 and 1 emit. They meet in 2; 3 may begin and 4 may end."""
    edges = [(0, 0, 0.7), (0, 2, 0.3), (1, 1, 0.5), (1, 0, 0.5), (2, 1, 1.0)]
    if ends:
        edges[3:4] = [(1, 0, 0.3), (1, 4, 0.2), (3, 0, 0.4), (3, 2, 0.6)]
    sources, targets, moves = zip(*edges, strict=True)
    return sj.Silent(sources=sources, targets=targets, moves=moves, silent=[2, 3, 4] if ends else [2], **ends)


@pytest.mark.parametrize("ends", [{}, {"begin": 3, "final": 4}], ids=["open", "closed"])
def test_the_protocol_is_kept(ends):
    check_transitions(branching(**ends), n_rows=1500)


def test_direct_maximisation_and_em_agree():
    model = sj.HMM(branching(begin=3, final=4), sj.Poisson([1, 9]))
    data = [model.sample(seed=seed)[0] for seed in range(60)]
    em, direct = (sj.fit(data, model, method=method) for method in ("em", "direct"))
    assert_allclose(direct.model.transitions.moves, em.model.transitions.moves, atol=1e-3)
    assert em.n_parameters == 4 + 2
    assert (
        sj.fit(max(data, key=len), sj.Poisson(), 2, transitions=model.transitions).model.start_kind == "begin"
    )


def test_a_long_run_of_silent_states_does_not_underflow():
    length = 2000  # each goes on, or else back to state 0
    run = np.arange(2, length + 2)
    graph = sj.Silent(
        sources=[0, 1, *run, *run],
        targets=[2, 1, *run[1:], 1, *[0] * length],
        moves=[1, 1, *[0.5] * (2 * length)],
        silent=run,
    )
    model = sj.HMM(graph, sj.Categorical(np.eye(2)), start=[1, 0])
    assert_allclose(model.log_likelihood([0, 1]), length * np.log(0.5))
    assert_array_equal(sj.full_path(model, [0, 1]).states[0], [0, *run, 1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"silent": [1, 2, 3], "names": "abc"},
            "silent states (a -> b -> c -> a|b -> c -> a -> b|c -> a -> b -> c)",
        ),
        ({"silent": [0]}, "silent states 0 -> 0 form a cycle"),
        ({"silent": [0, 1, 2, 3]}, "some, but not all"),
        ({"silent": [7]}, "of the states 0 to 3"),
        ({"silent": [1], "begin": 2}, "begin is state 2, which must then be among the silent"),
        ({"silent": [1], "final": 1}, "no edge may leave it"),
        ({"silent": [1], "names": ["a", "b"]}, "1 silent states but 2 names"),
        ({"silent": [1], "moves": [0.5, 0.4, 1, 1, 0.5, 0.5]}, r"matrix\[0\] sums to 0.9"),
    ],
)
def test_a_bad_graph_is_explained(arguments, message):
    with pytest.raises(sj.ModelError, match=message):
        sj.Silent(sources=[0, 0, 1, 2, 3, 3], targets=[0, 1, 2, 3, 1, 0], **arguments)


def test_a_begin_state_leaves_no_other_start():
    with pytest.raises(sj.ModelError, match="give no start"):
        sj.HMM(branching(begin=3, final=4), sj.Poisson([1, 9]), start=[0.5, 0.5])
    with pytest.raises(sj.ModelError, match="needs Silent transitions"):
        sj.full_path(sj.HMM([[1.0]], sj.Poisson([1])), [1])

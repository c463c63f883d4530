"""The recursion over whole segments agrees with enumerating every parse, and with `Durations`."""

from collections import defaultdict

import numpy as np
import pytest
from scipy.special import logsumexp

import sojourn as sj
from sojourn.inference.lattice import Lattice

SWAP = np.array([[-np.inf, 0], [0, -np.inf]])


def holed(rng, shape, share):
    return np.where(rng.random(shape) < share, -np.inf, rng.normal(size=shape))


def random_case(seed):
    rng = np.random.default_rng(seed)
    size, n_rows = rng.integers(1, 4), rng.integers(1, 8)
    chain = sj.SegmentChain(
        holed(rng, size, 0.1),
        holed(rng, (size, size), 0.2),
        [holed(rng, rng.integers(1, 4), 0.15) for _ in range(size)],
        -np.abs(holed(rng, size, 0.25)),
        holed(rng, size, 0.1),
        censored=str(rng.choice(["neither", "last", "both"])),
    )
    every = [(p, a, b) for p in range(1, n_rows) for a in range(size) for b in range(size)]
    some = [(*every[i], rng.normal()) for i in rng.permutation(len(every)) if rng.random() < 0.7]
    barriers = [
        (rng.integers(size), *np.sort(rng.choice(n_rows + 1, 2, replace=False))) for _ in range(seed % 4)
    ]
    return chain, holed(rng, (n_rows, size), 0.04), some if seed % 3 else None, barriers


def log_length(chain, kind, length, is_cut):
    table, tail = chain.log_lengths[kind], chain.log_tails[kind]
    if is_cut:
        last = max(length, len(table))
        beyond = log_length(chain, kind, last, False) - np.log1p(-np.exp(tail))
        return np.logaddexp.reduce([*table[length - 1 : last - 1], beyond])
    return table[length - 1] if length <= len(table) else table[-1] + (length - len(table)) * tail


def every_parse(chain, densities, boundaries, barriers):
    """The log-weight of each parse, as a tuple of (kind, begin, end)."""
    n_rows, size = densities.shape
    scores = defaultdict(lambda: 0.0 if boundaries is None else -np.inf)
    scores.update({(position, a, b): score for position, a, b, score in boundaries or ()})

    def extend(parse, weight):
        last, _, begin = parse[-1] if parse else (None, 0, 0)
        if begin == n_rows:
            yield parse, weight + chain.log_end[last]
        for kind in range(size):
            way_in = (
                chain.log_moves[last, kind] + scores[begin, last, kind] if parse else chain.log_start[kind]
            )
            for end in range(begin + 1, n_rows + 1):
                is_cut = {"neither": False, "last": end == n_rows, "both": begin == 0 or end == n_rows}
                own = log_length(chain, kind, end - begin, is_cut[chain.censored])
                own += way_in + densities[begin:end, kind].sum()
                if own > -np.inf and not any(k == kind and begin <= a and b <= end for k, a, b in barriers):
                    yield from extend((*parse, (kind, begin, end)), weight + own)

    return {parse: weight for parse, weight in extend((), 0.0) if weight > -np.inf}


@pytest.mark.parametrize("seed", range(150))
def test_it_agrees_with_enumeration(seed):
    case = random_case(seed)
    parses = every_parse(*case)
    if not parses:
        with pytest.raises(sj.ImpossibleSequenceError):
            sj.parse_segments(*case)
        return
    found, total = sj.parse_segments(*case), logsumexp(list(parses.values()))
    best = tuple(zip(found.kinds, found.begins, found.ends, strict=True))
    assert (found.log_weight, parses[best]) == pytest.approx([max(parses.values())] * 2)
    assert found.log_likelihood == pytest.approx(total)
    by_row, by_segment = np.zeros(case[1].shape), defaultdict(float)
    for parse, weight in parses.items():
        for kind, begin, end in parse:
            by_row[begin:end, kind] += np.exp(weight - total)
            by_segment[kind, begin, end] += np.exp(weight - total)
    np.testing.assert_allclose(found.posteriors, by_row, atol=1e-12)
    np.testing.assert_allclose(found.segment_posteriors, [by_segment[own] for own in best], rtol=1e-10)


def test_expected_lengths_are_the_gradient():
    rng = np.random.default_rng(0)
    positions, sources = np.arange(1, 40).repeat(2), np.tile([0, 1], 39)
    lattice, _ = Lattice.build(40, 2, positions, sources, 1 - sources, [])
    scores, tables = rng.normal(size=len(lattice.positions)), rng.normal(size=8)

    def marginals(tables):
        chain = sj.SegmentChain([0, 0], SWAP, [tables[:3], tables[3:]], [-0.1, -0.3])
        return lattice.marginals(chain, scores, count_lengths=True)

    slopes = [
        (marginals(tables + d).log_total - marginals(tables - d).log_total) / 2e-5 for d in np.eye(8) * 1e-5
    ]
    np.testing.assert_allclose(marginals(tables).length_counts, slopes, atol=1e-7)


def test_it_agrees_with_durations_on_a_long_sequence():
    mean, shape, start = [12, 30], [4, 2], [0.3, 0.7]
    model = sj.HMM(sj.Durations(duration=mean, regularity=shape), sj.Gaussian([0, 1], [1, 1]), start=start)
    x, _ = model.sample(3000, seed=0)
    chain = sj.SegmentChain(
        np.log(start), SWAP, *sj.SegmentChain.negative_binomial(mean, shape, 300), censored="last"
    )
    found = sj.parse_segments(chain, model.emission.log_density(x[:, None]))
    assert found.log_likelihood == pytest.approx(model.log_likelihood(x), abs=1e-5)
    np.testing.assert_allclose(found.posteriors, model.smooth(x), atol=1e-6)


def test_a_geometric_tail_is_an_ordinary_hmm_at_any_length():
    model = sj.HMM([[0.999, 0.001], [0.01, 0.99]], sj.Gaussian([0, 2], [1, 1]), start=[0.5, 0.5])
    x, _ = model.sample(50_000, seed=1)
    chain = sj.SegmentChain(
        np.log([0.5, 0.5]), SWAP, np.log([[0.001], [0.01]]), np.log([0.999, 0.99]), censored="last"
    )
    found = sj.parse_segments(chain, model.emission.log_density(x[:, None]))
    assert found.log_likelihood == pytest.approx(model.log_likelihood(x), abs=1e-6)
    np.testing.assert_array_equal(found.kinds.repeat(found.ends - found.begins), model.decode(x).states)
    np.testing.assert_allclose(found.posteriors, model.smooth(x), atol=1e-7)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"log_densities": np.zeros((4, 3))}, r"shape \(4, 3\), but must be 1 or more by 2"),
        ({"log_densities": [[0, np.nan]]}, "log_densities has nan"),
        ({"boundaries": [(4, 0, 1, 0)]}, "position is 4, but must be a whole number from 1 to 3"),
        ({"boundaries": [(1, 0, 2, 0)]}, "kind is 2"),
        ({"barriers": [(0, 2, 2)]}, "barrier 0 does not end after it begins"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(sj.ModelError, match=message):
        sj.parse_segments(
            sj.SegmentChain([0, 0], SWAP, [[0], [0]]), **{"log_densities": np.zeros((4, 2))} | arguments
        )


def test_a_tail_must_decay():
    with pytest.raises(sj.ModelError, match="a tail must decay"):
        sj.SegmentChain([0], [[0]], [[0]], [0])

import numpy as np
import pytest

import sojourn as sj


def _cluster():
    distributed = pytest.importorskip("distributed")
    settings = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "2GB", "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **settings) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="session")
def client():
    yield from _cluster()


@pytest.fixture(scope="module")
def idle_client():
    """A cluster apart. On the shared one, Dask may still be remaking what a killed worker held."""
    yield from _cluster()


@pytest.fixture(scope="session")
def start():
    return sj.HMM([[0.8, 0.2], [0.3, 0.7]], sj.Gaussian(mean=[-0.5, 1.0], variance=[2.0, 2.0]))


@pytest.fixture(scope="session")
def events():
    """Twelve sequences of unequal length, with gaps, whose rows are in no order."""
    pandas = pytest.importorskip("pandas")
    rng, lengths = np.random.default_rng(0), np.array([1, 2, 700, 40, 300, 90, 5, 500, 64, 200, 97, 1])
    true = sj.HMM([[0.95, 0.05], [0.1, 0.9]], sj.Gaussian(mean=[0.0, 2.0], variance=[1.0, 0.5]))
    x, states = true.sample(int(lengths.sum()), seed=1)
    table = pandas.DataFrame(
        {
            "id": np.repeat([f"u{number}" for number in range(len(lengths))], lengths),
            "t": np.concatenate([np.arange(length) for length in lengths]),
            "x": np.where(rng.random(len(x)) < 0.02, np.nan, x),
            "known": np.where(rng.random(len(x)) < 0.1, np.array(["low", "high"])[states], None),
        }
    )
    return table.take(rng.permutation(len(table))).reset_index(drop=True)


@pytest.fixture(scope="session")
def assert_same_fit():
    def check(found, expected, tolerance=1e-9):
        np.testing.assert_allclose(found.history, expected.history, rtol=tolerance)
        np.testing.assert_allclose(found.shares, expected.shares, rtol=tolerance)
        for ours, theirs in zip(found.model.walk(), expected.model.walk(), strict=True):
            np.testing.assert_allclose(
                ours.value, theirs.value, rtol=tolerance, atol=tolerance, err_msg=ours.path
            )
        for name in ("converged", "n_rows", "n_sequences", "n_parameters"):
            assert getattr(found, name) == getattr(expected, name), name
        assert (found.model.states, found.model.columns) == (expected.model.states, expected.model.columns)

    return check

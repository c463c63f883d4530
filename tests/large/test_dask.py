"""A cluster of worker processes gives what one machine gives."""

import os
import signal
import socket
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import sojourn as sj
from sojourn.partitions import dask_cluster, dask_shuffle

dd = pytest.importorskip("dask.dataframe")

STEPS = {"max_iter": 4, "tol": 0}


def sequences(frame, **options):
    return sj.Sequences.from_table(frame, **{"by": "id", "time": "t", "columns": ["x"]} | options)


@pytest.mark.parametrize(("n_partitions", "order"), [(1, "x"), (3, "t"), (7, "id")])
def test_a_frame_gives_the_local_results(client, events, start, assert_same_fit, n_partitions, order):
    table = events.sort_values(order)
    local, lazy = sequences(table), sequences(dd.from_pandas(table, n_partitions, sort=False))
    assert_same_fit(sj.fit(lazy, start, **STEPS, engine=client), sj.fit(local, start, **STEPS))
    assert len(lazy.on_workers.futures) == 2
    np.testing.assert_allclose(start.log_likelihoods(lazy, engine=client), start.log_likelihoods(local))
    ours, theirs = start.decode(lazy, engine=client), start.decode(local)
    assert ours.log_probability == pytest.approx(theirs.log_probability, rel=1e-12)
    assert ours.segments() == theirs.segments()
    assert ours.names.equals(theirs.names)
    assert ours.names.index.equals(table.index)


def test_a_time_index_and_a_label_of_minus_one(client, events, start):
    table = events.set_index(events["t"].to_numpy().astype("datetime64[s]")).assign(y=-1)[::-1]
    frame = dd.from_pandas(table, 3, sort=False)
    path = start.decode(sequences(frame, time=None), engine=client)
    np.testing.assert_array_equal(path.states, start.decode(sequences(events)).states[::-1])
    assert sj.fit(sequences(frame, labels="y"), sj.Gaussian(), engine=client).model.states == (-1,)


def test_data_in_memory_give_the_local_results(client, events, start, assert_same_fit):
    data = sequences(events)
    parts = [data.subset(np.arange(5)), data.subset(np.arange(5, 12))]
    for x in (data, parts):
        assert_same_fit(sj.fit(x, start, **STEPS, engine=client), sj.fit(data, start, **STEPS))
        assert start.log_likelihood(x, engine=client) == pytest.approx(start.log_likelihood(data), rel=1e-12)
        ours = start.decode(x, "posterior", engine=client)
        assert ours.segments() == start.decode(data, "posterior").segments()
        assert ours.names.equals(start.decode(x, "posterior").names)


def test_a_search_with_labels_and_select(client, events, assert_same_fit):
    frame = dd.from_pandas(events, 3)
    found = sj.fit(sequences(frame, labels="known"), sj.Gaussian(), restarts=2, engine=client)
    assert_same_fit(found, sj.fit(sequences(events, labels="known"), sj.Gaussian(), restarts=2))
    assert (
        sj.select(sequences(frame), sj.Gaussian(), [1, 2], restarts=2, engine=client).best.model.n_states == 2
    )


def test_a_frame_without_by_is_one_sequence(client, events, start, monkeypatch):
    frame = dd.from_pandas(events[["x"]], 4)
    assert start.log_likelihood(frame, engine=client) == pytest.approx(
        start.log_likelihood(events.x), rel=1e-12
    )
    monkeypatch.setattr(dask_shuffle, "_COPIES", 10**6)
    with pytest.raises(sj.DataError, match="without `by`, all 2,000 rows are one sequence"):
        start.log_likelihood(frame, engine=client)


def test_the_workers_write_the_states(client, events, start, tmp_path):
    path = start.decode(sequences(dd.from_pandas(events, 3)), engine=client)
    client.compute(path.frame.to_parquet(tmp_path, compute=False), sync=True)
    assert "_gathered" not in vars(path)
    expected = events[["id", "t", "x"]].assign(state=start.decode(sequences(events)).names)
    written = dd.read_parquet(tmp_path).compute(scheduler="sync").sort_index()
    for name in ("id", "t", "state"):
        assert written[name].tolist() == expected[name].tolist()


def test_a_frame_stays_lazy(events, start):
    def unreadable(partition):
        raise AssertionError("the frame was read")

    frame = dd.from_pandas(events, 2).map_partitions(unreadable, meta=events)
    lazy = sequences(frame)
    assert repr(lazy) == "DaskTable(by='id', time='t', names=('x',), labels=None, weights=None)"
    with pytest.raises(sj.DataError, match="no column 'who'"):
        sequences(frame, by="who")
    for call in (start.log_likelihood, start.smooth, lambda x: sj.fit(x, start)):
        with pytest.raises(sj.SojournError, match="given engine=client"):
            call(lazy)


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("x", np.inf, "column 'x' has inf"),
        ("t", np.nan, "column 't' is empty"),
        ("id", None, "column 'id' is empty"),
    ],
)
def test_a_bad_row_on_a_worker_is_named(client, events, start, column, value, cause):
    table = events.astype({"t": float})
    table.loc[1503, column] = value
    with pytest.raises(sj.DataError, match=rf"^row 3 of partition 3 \(id .*, t .*\): {cause}"):
        sj.fit(sequences(dd.from_pandas(table, 4)), start, engine=client)


def test_a_bad_row_that_was_sent_has_its_local_place(client, start):
    data = sj.Sequences(np.append(np.zeros(99), np.inf), [50, 50])
    with pytest.raises(sj.DataError, match=r"^row 99 \(row 49 of sequence 1\): column 0 has inf"):
        sj.fit(data, start, engine=client)


def test_a_killed_worker_changes_nothing(client, events, start, assert_same_fit, monkeypatch):
    expected, run = sj.fit(sequences(events), start, **STEPS), sj.learn.em.EMRun._iterate
    killed = []

    def step(self, max_iter):
        if len(self.history) == 3:
            holder = client.who_has(self.data.partitions.futures[:1]).popitem()[1][0]
            killed.append(client.run(os.getpid, workers=[holder])[holder])
            os.kill(killed[-1], signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
        return run(self, max_iter)

    monkeypatch.setattr(sj.learn.em.EMRun, "_iterate", step)
    for x in (sequences(dd.from_pandas(events, 3)), sequences(events)):
        assert_same_fit(sj.fit(x, start, **STEPS, engine=client), expected)
        client.wait_for_workers(2, timeout=60)  # its nanny starts another
    assert len(set(killed)) == 2


def test_an_unreachable_scheduler(monkeypatch):
    monkeypatch.setattr(dask_cluster, "PATIENCE", 0.2)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))  # and never listens
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        with (
            pytest.raises(sj.SojournError, match=f"no Dask scheduler answered at {address}"),
            dask_cluster.connect(address),
        ):
            pass


def test_a_closed_client(client, start):
    with dask_cluster.connect(client.scheduler.address) as other:
        pass
    with pytest.raises(sj.SojournError, match="the Dask client is closed"):
        start.log_likelihood([0.0], engine=other)


@pytest.mark.parametrize(
    ("module", "fault"),
    [(None, "cannot import sojourn"), (SimpleNamespace(__version__="0.0.1"), "has sojourn 0.0.1; install")],
)
def test_a_worker_without_this_sojourn_is_refused(idle_client, start, module, fault):
    def swap(module):
        sys.modules["sojourn"], before = module, __import__("sojourn")
        sys.modules["sojourn, set aside"] = before

    def restore():
        sys.modules["sojourn"] = sys.modules.pop("sojourn, set aside")

    worker = min(idle_client.nthreads())
    with dask_cluster.connect(idle_client.scheduler.address) as fresh:
        idle_client.run(swap, module, workers=[worker])
        try:
            with pytest.raises(sj.SojournError, match=f"the Dask worker {worker} {fault}"):
                start.log_likelihood([0.0], engine=fresh)
        finally:
            idle_client.run(restore, workers=[worker])
        assert start.log_likelihood([0.0], engine=fresh) == start.log_likelihood([0.0])

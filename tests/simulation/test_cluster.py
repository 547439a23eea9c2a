"""The same numbers on a real cluster of processes, which listens on loopback only."""

import json
import os
import pickle
import signal
import socket
import threading
import time
from functools import partial

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import shapleyvic as sv
from shapleyvic import parallel
from shapleyvic.cli import main
from shapleyvic.simulation import Scenario, bootstrap

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.filterwarnings("ignore::shapleyvic.errors.DataNote")
TABLE = Scenario("", 3000).generate()


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster


def tasks_run(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count)


def test_analyze_gives_the_same_numbers_and_leaves_no_rows_behind(cluster):
    expected = sv.analyze(TABLE, "y", n_models=200)
    with distributed.Client(cluster) as client:
        before = sum(tasks_run(client).values())
        found = sv.analyze(TABLE, "y", n_models=200)
        assert sum(tasks_run(client).values()) > before + 2
        deadline = time.monotonic() + 10
        while client.who_has() and time.monotonic() < deadline:
            time.sleep(0.05)
        assert not client.who_has(), "patient rows stay on the cluster after the call"
    pd.testing.assert_frame_equal(found.values, expected.values, check_exact=True)


@pytest.mark.parametrize("missing", ["fill", "multiple"])
def test_complete_columns_are_sent_once(cluster, missing, monkeypatch):
    rows = TABLE.assign(holes=np.where(TABLE.index % 9, np.sin(TABLE.index), np.nan))
    analyze = partial(sv.analyze, rows, "y", n_models=200, missing=missing, tolerance=0.02)
    expected, sent, send = analyze(), [], parallel._send
    monkeypatch.setattr(
        parallel, "_send", lambda to, data: sent.append(len(pickle.dumps(data))) or send(to, data)
    )
    with distributed.Client(cluster):
        found = analyze()
    pd.testing.assert_frame_equal(found.values, expected.values, check_exact=True)
    # An imputation has its own filled column and flag. Whole tables would be many times this.
    n_columns = rows.shape[1] + 10 + (20 * 4 if missing == "multiple" else 0)
    assert sent and sum(sent) < 8 * len(rows) * n_columns


def test_data_reaches_each_worker_once_and_nothing_nests(cluster):
    class Marked:
        """Each copy that is unpickled gets a mark of its own."""

        def __reduce__(self):
            return (lambda kind: (copy := kind(), setattr(copy, "mark", os.urandom(8)))[0]), (
                Marked,
            )

    def task(shared, _):
        from threadpoolctl import threadpool_info

        time.sleep(0.03)
        inner = parallel.run(lambda *_: (os.getpid(), threading.get_ident()), range(3), None)
        blas = {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
        in_place = set(inner) == {(os.getpid(), threading.get_ident())}
        return os.getpid(), shared.mark, in_place and blas <= {1}

    with distributed.Client(cluster):
        seen = set(parallel.run(task, range(60), Marked()))
    workers = {pid for pid, _, _ in seen}
    assert len(seen) == len(workers) == 2 and os.getpid() not in workers
    assert all(serial for _, _, serial in seen)


def test_errors_and_cancelling_reach_the_caller(cluster):
    def refuse(_, task):
        raise sv.DataError(f"No {task}.")

    with distributed.Client(cluster):
        with pytest.raises(sv.DataError, match="No"):
            parallel.run(refuse, range(4), None)
        watch = sv.monitor(lambda _label, done, _total: done and watch.cancel())
        with watch, pytest.raises(sv.Cancelled):
            parallel.run(pow, range(50), 2, "Powers")
        assert watch.progress == ("Powers", 1, 50)


def test_the_scheduler_option(cluster, tmp_path):
    TABLE[:500].to_csv(file := tmp_path / "cohort.csv", index=False)
    words = f"stability {file} --outcome y --repeats 4 --n-models 50 --format json".split()
    with distributed.Client(cluster, set_as_default=False) as client:
        before = sum(tasks_run(client).values())
        there = CliRunner().invoke(main, [*words, "--scheduler", cluster.scheduler_address])
        assert sum(tasks_run(client).values()) >= before + 4
    assert json.loads(there.stdout) == json.loads(CliRunner().invoke(main, words).stdout)


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    monkeypatch.setattr(parallel, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(sv.DataError, match="No dask scheduler"), parallel.connected(address):
            pass


@pytest.mark.skipif(os.name == "nt", reason="needs SIGKILL")
def test_a_study_survives_the_death_of_the_worker_that_holds_its_data(cluster):
    result = sv.analyze(TABLE[:500], "y", n_models=50, tolerance=0.05)
    expected, killed = bootstrap(result, repeats=24), []

    def kill(_label, done, _total):
        if done == 2:
            holders = next(at for key, at in client.who_has().items() if key.startswith("shared"))
            killed.append(client.run(os.getpid, workers=holders[:1])[holders[0]])
            os.kill(killed[0], signal.SIGKILL)

    with distributed.Client(cluster) as client, sv.monitor(kill):
        found = bootstrap(result, repeats=24)
    assert killed
    pd.testing.assert_frame_equal(found.replicates, expected.replicates, check_exact=True)

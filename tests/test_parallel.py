"""Work that starts inside the user's own processes and tasks ends, with the same answers."""

import multiprocessing
import os
import subprocess
import sys

import dask
import pytest

from shapleyvic import parallel

POWERS = [1, 2, 4, 8]
LOOPBACK = {
    "protocol": "tcp",
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "silence_logs": 50,
}
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def powers():
    return parallel.run(pow, range(4), 2)


def powers_in_a_child():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(powers).get(30)


@pytest.fixture
def client():
    distributed = pytest.importorskip("distributed")
    with distributed.Client(processes=False, n_workers=1, threads_per_worker=1, **LOOPBACK) as one:
        yield one


@forks
def test_a_child_forked_after_its_parent_has_worked():
    assert powers() == powers_in_a_child() == POWERS


@forks
def test_a_child_whose_parent_has_a_client(client):
    assert powers() == powers_in_a_child() == POWERS


@forks
def test_a_child_that_is_the_first_to_import_the_package():
    pytest.importorskip("distributed")
    script = f"""
import distributed, multiprocessing
def powers():
    from shapleyvic import parallel
    return parallel.run(pow, range(4), 2)
with distributed.Client(processes=False, **{LOOPBACK}):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.apply_async(powers).get(30))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == f"{POWERS}\n"


@pytest.mark.parametrize("asks_for_the_client", [False, True])
def test_a_task_that_holds_the_only_worker(client, asks_for_the_client):
    def task():
        if asks_for_the_client:
            sys.modules["distributed"].get_client()
        return powers()

    assert client.submit(task).result(30) == POWERS


@pytest.mark.parametrize("scheduler", ["threads", "synchronous"])
def test_tasks_that_fill_a_local_scheduler(scheduler):
    with dask.config.set(scheduler=scheduler, num_workers=2):
        assert dask.compute(*(dask.delayed(powers)() for _ in range(4))) == (POWERS,) * 4


def test_many_tasks_travel_in_batches_and_return_in_order(client):
    assert parallel.run(pow, range(103), 2) == [2**n for n in range(103)]

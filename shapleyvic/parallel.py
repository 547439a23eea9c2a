"""Spreading tasks over dask. No other module talks to it."""

import multiprocessing
import os
import sys
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, is_dataclass
from functools import cache, lru_cache, partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar, cast
from uuid import uuid4

from threadpoolctl import ThreadpoolController

from shapleyvic.errors import DataError, import_extra
from shapleyvic.monitoring import Cancelled, Monitor, active_monitor, display
from shapleyvic.parcels import Columns, Parcel, pack
from shapleyvic.progress import STEPS, Bar

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Answer = TypeVar("Answer")

_CONNECT_SECONDS = 10
_POLL_SECONDS = 0.1
# The scheduler spends milliseconds on each batch. With this many, the last idles a thread for 5%.
_BATCHES_PER_THREAD = 20
# Set inside a task, to the events that tell it to give up.
_task_stops: ContextVar[tuple[threading.Event, ...] | None] = ContextVar("stops", default=None)
_job: ContextVar["_Job | None"] = ContextVar("job", default=None)
_held: dict[int, Any] = {}  # futures, by the id of the data that they hold
_blas_lock = threading.Lock()
_blas_users = 0
_blas_limit: Any = None
_thread_pools = cache(ThreadpoolController)
_parents_client: object = None


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread, so that sums round alike everywhere and cores are left to tasks.

    The limit is process-wide, so it is lifted only when the last thread that needs it leaves.
    """
    global _blas_users, _blas_limit
    with _blas_lock:
        if _blas_users == 0:
            _blas_limit = _thread_pools().limit(limits=1, user_api="blas")
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if _blas_users == 0:
                _blas_limit.restore_original_limits()


@contextmanager
def serial_openmp() -> Iterator[None]:
    """Keep other people's models to this thread. Ours fill the cores, and idle ones would spin."""
    with _openmp_pools(len(sys.modules)).limit(limits=1):
        yield


@lru_cache(maxsize=1)
def _openmp_pools(n_modules: int) -> ThreadpoolController:
    """Finding the libraries is slow, so it is repeated only after an import."""
    return ThreadpoolController().select(user_api="openmp")


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Send the work inside the block to the dask scheduler at `address`."""
    distributed = import_extra("distributed", "distributed")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise DataError(
            f"No dask scheduler answers at {address!r}. Give the address that `dask scheduler` "
            "printed, such as tcp://127.0.0.1:8786."
        ) from error
    with client:
        yield


@dataclass
class _Job:
    """What the stages of one call share: a bar, and the columns that are on the cluster."""

    bar: Bar
    bundles: list[tuple[frozenset[str], Any]] = field(default_factory=list)


@contextmanager
def part(share: float = 1.0, label: str = "Starting") -> Iterator[None]:
    """Make the work inside this share of what is left of a job; the outermost part is the job.

    A job has one bar, which only moves forward, and sends no column to a worker twice.
    """
    if _task_stops.get() is not None:
        yield
    elif (job := _job.get()) is not None:
        with job.bar.part(share):
            yield
    else:
        with display(label, STEPS, active_monitor.get(), counted=False) as show:
            job = _Job(Bar(label, show))
            token = _job.set(job)
            try:
                with job.bar.part(1):
                    yield
            finally:
                _job.reset(token)
                job.bundles.clear()


def expect(work: float) -> None:
    """Forecast the `work` of the runs that are left in the current part."""
    if _task_stops.get() is None and (job := _job.get()) is not None:
        job.bar.expect(work)


def run(
    function: Callable[[Shared, Task], Answer],
    tasks: Sequence[Task],
    shared: Shared,
    progress: str | None = None,
    local: bool = False,
    on_answer: Callable[[Task, Answer], object] | None = None,
    work: float = 0,
) -> list[Answer]:
    """Return `function(shared, task)` for each task, in order.

    Tasks run on the active `distributed.Client`, else on dask's threads. A call from inside a
    task runs in place, so pools never nest. A forked child and a user's own dask task use
    threads, since the client cannot serve them. Keep the innermost tasks under a second:
    Ctrl-C and a monitor wait for those that have started. `progress` labels a bar that a terminal
    shows on long work. `local` keeps work that is too light to ship on this machine's threads.
    `on_answer` hears of each answer as it arrives, in the calling thread. `work` is that of all
    the tasks, in the units of `expect`.
    """
    outer_stops, watcher = _task_stops.get(), active_monitor.get()
    stops = outer_stops or ((watcher.stopped,) if watcher else ())
    answers: dict[int, Answer] = {}
    _check(stops)
    with _ticker(progress if outer_stops is None else None, len(tasks), work, watcher) as tick:

        def accept(number: int, answer: Answer) -> None:
            answers[number] = answer
            if on_answer:
                on_answer(tasks[number], answer)
            tick()
            _check(stops)

        if len(tasks) < 2 or outer_stops is not None:
            with serial_blas():
                for number, task in enumerate(tasks):
                    accept(number, function(shared, task))
        elif (client := _active_client()) is None or local:
            _on_threads(function, tasks, shared, accept, stops)
        else:
            # Whoever hears of each answer, as a checkpoint does, should not wait for a batch.
            size = 1 if on_answer else _batch_size(client, len(tasks))
            _on_cluster(client, function, tasks, size, shared, accept, stops)
    return [answers[number] for number in range(len(tasks))]


def _check(stops: tuple[threading.Event, ...]) -> None:
    if any(stop.is_set() for stop in stops):
        raise Cancelled("The run was cancelled.")


@contextmanager
def _ticker(
    label: str | None, total: int, work: float, watcher: Monitor | None
) -> Iterator[Callable[[], object]]:
    """What to call after each task."""
    if label is None:
        yield lambda: None
    elif (job := _job.get()) is not None:
        yield lambda: job.bar.advance(label, work / total, 1 / total)
    else:
        done = iter(range(1, total + 1))
        with display(label, total, watcher, counted=True) as show:
            yield lambda: show(label, next(done))


def _as_task(
    function: Callable[[Shared, Task], Answer],
    shared: Shared,
    task: Task,
    stops: tuple[threading.Event, ...] = (),
) -> Answer:
    token = _task_stops.set(stops)
    try:
        with serial_blas():
            return function(shared, task)
    finally:
        _task_stops.reset(token)


def _active_client() -> Any:
    """The client to send tasks to, unless waiting for it could never end."""
    client = _default_client()
    if client is None or client is _parents_client:
        return None
    with suppress(ValueError):  # raised outside a worker's task
        sys.modules["distributed"].get_worker()
        return None  # The caller may hold the very thread that our tasks would queue for.
    return client


def _default_client() -> Any:
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None


def _forget_parent() -> None:
    """A forked child has its parent's client and lock, but not the threads that work them."""
    global _parents_client, _blas_lock
    _parents_client, _blas_lock = _default_client(), threading.Lock()


if hasattr(os, "register_at_fork"):  # Windows never forks.
    os.register_at_fork(after_in_child=_forget_parent)
if multiprocessing.parent_process() and multiprocessing.get_start_method(allow_none=True) == "fork":
    _forget_parent()  # The fork came before this module was first imported.


def _on_threads(
    function: Callable[..., Answer],
    tasks: Sequence[Any],
    shared: Any,
    accept: Callable[[int, Answer], None],
    stops: tuple[threading.Event, ...],
) -> None:
    import dask.threaded
    from dask.base import named_schedulers
    from dask.system import CPU_COUNT

    # dask's shared pool outlives a call, and a forked child would wait on its absent threads.
    pool = ThreadPoolExecutor(n_threads := dask.config.get("num_workers", None) or CPU_COUNT)
    scheduler = dask.config.get("scheduler", None)
    # A pool of processes would copy the data for every task, so it gets threads too.
    is_serial = n_threads == 1 or named_schedulers.get(scheduler, scheduler) is dask.get
    get: Callable[..., object] = dask.get if is_serial else partial(dask.threaded.get, pool=pool)
    over = threading.Event()
    graph = {
        ("task", number): (partial(_as_task, function, shared, task, (*stops, over)),)
        for number, task in enumerate(tasks)
    }
    after_each = (None, None, None, lambda key, answer, *_: accept(key[1], answer), None)
    try:
        with serial_blas():
            get(graph, list(graph), callbacks=[after_each])
    finally:
        over.set()  # after an error or Ctrl-C, tasks that still run give up at their next step
        pool.shutdown(wait=False)


def _batch_size(client: Any, n_tasks: int) -> int:
    if n_tasks < 2 * _BATCHES_PER_THREAD:
        return 1
    # A cluster that grows on demand may have no workers yet.
    threads = sum(client.nthreads().values()) or n_tasks
    return max(n_tasks // (_BATCHES_PER_THREAD * threads), 1)


def _on_cluster(
    client: Any,
    function: Callable[..., Answer],
    tasks: Sequence[Any],
    size: int,
    shared: Any,
    accept: Callable[[int, Answer], None],
    stops: tuple[threading.Event, ...],
) -> None:
    held = _hold(client, shared)
    batches = [list(tasks[at : at + size]) for at in range(0, len(tasks), size)]
    futures = [client.submit(partial(_on_worker, function, x), *held, pure=False) for x in batches]
    ended: SimpleQueue[int] = SimpleQueue()
    for number, future in enumerate(futures):
        future.add_done_callback(partial(lambda number, _: ended.put(number), number))
    try:
        waiting = len(futures)
        while waiting:
            _check(stops)
            try:
                numbers = [ended.get(timeout=_POLL_SECONDS)]
            except Empty:
                continue
            numbers += [ended.get() for _ in range(ended.qsize())]
            for number, answers in zip(
                numbers, client.gather([futures[n] for n in numbers]), strict=True
            ):
                for at, answer in enumerate(answers, number * size):
                    accept(at, answer)
            waiting -= len(numbers)
    finally:
        client.cancel(futures)


def _on_worker(
    function: Callable[[Any, Task], Answer], batch: list[Task], shared: object, *bundles: Columns
) -> list[Answer]:
    whole = shared.whole(*bundles) if isinstance(shared, Parcel) else shared
    return [_as_task(function, whole, task) for task in batch]


def _hold(client: Any, shared: Any) -> list[Any]:
    """Put the shared data on the cluster. A frozen dataclass stays there while it lives."""
    held = _held.get(id(shared))
    if held and all(_is_alive(future, client) for future in held):
        return held
    job = _job.get()
    held = [_send(client, shared)] if job is None else _send_what_is_new(client, shared, job)
    if is_dataclass(shared) and cast(Any, shared).__dataclass_params__.frozen:
        _held[id(shared)] = held
        weakref.finalize(shared, _held.pop, id(shared), None)
    return held


def _send_what_is_new(client: Any, shared: object, job: _Job) -> list[Any]:
    """Futures of a parcel, and of the bundles that hold its columns. The job keeps the bundles."""
    parcel, columns = pack(shared)
    job.bundles = [bundle for bundle in job.bundles if _is_alive(bundle[1], client)]
    if new := frozenset(columns).difference(*(names for names, _ in job.bundles)):
        job.bundles.append((new, _send(client, {name: columns[name] for name in new})))
    needed = [future for names, future in job.bundles if not names.isdisjoint(columns)]
    return [_send(client, parcel), *needed]


def _is_alive(future: Any, client: Any) -> bool:
    return future.client is client and future.status in ("pending", "finished")


def _send(client: Any, data: object) -> Any:
    # Made by a task, the data reaches each worker once and survives a worker's death.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(partial(lambda value: value, data), key=f"shared-{uuid4().hex}")

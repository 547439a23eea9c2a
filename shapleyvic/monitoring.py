"""Following and cancelling work: from another thread, or on a terminal."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Self

from tqdm import tqdm

active_monitor: ContextVar["Monitor | None"] = ContextVar("monitor", default=None)


class Cancelled(Exception):
    """The work was stopped by `Monitor.cancel`."""


class Monitor:
    """Follows the work done inside its `with` block. Any thread may read it or cancel.

    `progress` is the current stage's label, its finished tasks and its total. An analysis counts
    its stages together, in thousandths.
    """

    def __init__(self, on_progress: Callable[[str, int, int], object] | None = None) -> None:
        self.progress = ("Starting", 0, 0)
        self._on_progress = on_progress
        self.stopped = threading.Event()

    def cancel(self) -> None:
        """Make the work raise `sv.Cancelled` as soon as a task ends."""
        self.stopped.set()

    def __enter__(self) -> Self:
        self._token = active_monitor.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        active_monitor.reset(self._token)

    def _report(self, label: str, done: int, total: int) -> None:
        self.progress = (label, done, total)
        if self._on_progress:
            self._on_progress(label, done, total)


def monitor(on_progress: Callable[[str, int, int], object] | None = None) -> Monitor:
    """A context manager to follow and cancel work; `on_progress(label, done, total)` is optional.

    Enter it in the thread that does the work. It replaces the progress bars.
    """
    return Monitor(on_progress)


@contextmanager
def display(
    label: str, total: int, watcher: Monitor | None, counted: bool
) -> Iterator[Callable[[str, int], object]]:
    """What shows a label and how much is done: a monitor, a terminal's bar, or nothing."""
    if watcher is not None:
        watcher._report(label, 0, total)
        yield lambda label, done: watcher._report(label, done, total)
    elif total > 1 and (sys.stderr.isatty() or "ipykernel" in sys.modules):
        style = None if counted else "{l_bar}{bar}| {elapsed}"
        with tqdm(
            total=total, desc=label, delay=1.5, leave=False, bar_format=style, miniters=0
        ) as bar:

            def show(label: str, done: int) -> None:
                bar.set_description_str(label, refresh=False)
                bar.update(done - bar.n)

            yield show
    else:
        yield lambda *_: None

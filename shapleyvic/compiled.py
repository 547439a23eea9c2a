"""The one way in which this package compiles with numba."""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event

# Reordering sums lets them vectorise. The flags that assume away NaN and infinity stay off.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


_OPTIONS: Any = {
    "nogil": True,
    "fastmath": _FAST_MATH,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,  # nothing calls one, and it takes time to compile
}
# Parsing each module instead would slow every start.
_IMPORT = re.compile(r"^(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)


def jit(function: Callable[..., Any]) -> Any:
    """Compile on first use, cache on disk, and release the GIL so that threads run at once."""
    return _cached(function, **_OPTIONS)


def jit_in_place(function: Callable[..., Any]) -> Any:
    """As `jit`, for code that allocates nothing: its calls then skip counting references."""
    return _cached(function, **_OPTIONS, _nrt=False)


def jit_inline(function: Callable[..., Any]) -> Any:
    """As `jit_in_place`, for a step whose tuples of arrays would be slow to pass.

    Only compiled code can call it.
    """
    return _cached(function, **_OPTIONS, _nrt=False, forceinline=True, no_cpython_wrapper=True)


def _cached(function: Callable[..., Any], **options: Any) -> Any:
    try:
        compiled: Any = numba.njit(function, cache=True, **options)
    except RuntimeError:  # numba can write neither beside the package nor in the home folder
        _announce("Compiling on every run. To keep the result, set NUMBA_CACHE_DIR to a folder.")
        return numba.njit(function, **options)
    if compiled is not function:  # NUMBA_DISABLE_JIT returns it as it is.
        # numba stamps its cache with the function's own file alone, though it compiles in the
        # functions and constants of others. It has no public way to widen the stamp. The version
        # is checked before anything is unpickled, so a renamed class does no harm either.
        index = compiled._cache._cache_file
        index._version = (index._version, _digest(function.__module__))
    return compiled


@cache
def _digest(module: str) -> str:
    """A hash of a module, of all that it imports from its package, and of the options here."""
    package = module.partition(".")[0]
    sources: dict[str, str] = {}
    waiting = [module, __name__]
    while waiting:
        name = waiting.pop()
        if name not in sources:
            sources[name] = _source(name)
            waiting += [x for x in _imported(sources[name]) if x.partition(".")[0] == package]
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()


def _source(name: str) -> str:
    """The text of a loaded module; nothing if the name is a function's or a constant's."""
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    return Path(file).read_text("utf-8") if file.endswith(".py") else ""


def _imported(source: str) -> list[str]:
    """The dotted name of everything that a module imports as it loads."""
    found: list[str] = []
    for parent, listed in _IMPORT.findall(source):
        names = re.findall(r"[\w.]+", listed)
        found += [parent, *(f"{parent}.{name}" for name in names)] if parent else names
    return found


@cache
def _announce(message: str) -> None:
    print(f"{message}\n", end="", file=sys.stderr, flush=True)  # no other thread splits one write


class _Announcer(event.Listener):
    def on_start(self, event: event.Event) -> None:
        compiled = event.data["dispatcher"]
        if compiled.py_func.__module__.startswith("shapleyvic.") and compiled.stats.cache_path:
            _announce("Compiling for this machine; later runs reuse the result.")

    def on_end(self, event: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())

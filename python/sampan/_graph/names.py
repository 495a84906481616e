"""Automatic names, and finding a layer by its name."""

from __future__ import annotations

import contextlib
import functools
import threading
import weakref
from collections.abc import Callable, Iterator, MutableMapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, ParamSpec, TypeVar

if TYPE_CHECKING:
    from sampan._graph.layer import Layer

_P = ParamSpec("_P")
_R = TypeVar("_R")


class _Namespace:
    def __init__(self) -> None:
        self.counters: dict[object, int] = {}
        # For config files, which keep every layer and may set defaults for later parameters.
        self.on_layer: Callable[[Layer], None] | None = None
        self.parameter_defaults: dict[str, float] = {}
        self.default_device: int | None = None
        # Names that people choose are few, and may be a program's only way back to a layer.
        # Automatic ones have no bound, so they must not keep their layers alive.
        self.chosen: dict[str, Layer] = {}
        self.automatic: weakref.WeakValueDictionary[str, Layer] = weakref.WeakValueDictionary()


_PROCESS = _Namespace()
_counters_lock = threading.Lock()
_namespace: ContextVar[_Namespace] = ContextVar("namespace", default=_PROCESS)
_undo: ContextVar[list[Callable[[], object]] | None] = ContextVar("undo", default=None)


@contextlib.contextmanager
def scope() -> Iterator[None]:
    """Restart automatic names inside the block, and restore them after it.

    A network built twice, each time in a scope, has the same parameter names both times. The
    scope applies to the thread that entered it, and to what `layer.get_layer` finds.
    """
    token = _namespace.set(_Namespace())
    try:
        yield
    finally:
        _namespace.reset(token)


def namespace() -> _Namespace:
    """Return that of the innermost scope."""
    return _namespace.get()


def next_name(stem: str, counter: object = None) -> str:
    """Return `__<stem>_<k>__` and advance the counter, which by default is the stem's."""
    counters = _namespace.get().counters
    key = stem if counter is None else counter
    with _counters_lock:
        number = counters.get(key, 0)
        counters[key] = number + 1

    def give_back() -> None:
        with _counters_lock:
            if counters[key] == number + 1:
                counters[key] = number

    on_failure(give_back)
    return f"__{stem}_{number}__"


def _table(name: str) -> MutableMapping[str, Layer]:
    names = _namespace.get()
    return names.automatic if "__" in name else names.chosen


def register(layer: Layer) -> None:
    """Make `layer` the one that its full name finds."""
    name = layer.full_name
    table = _table(name)
    earlier = table.get(name)
    table[name] = layer
    on_failure(lambda: table.pop(name, None) if earlier is None else table.update({name: earlier}))
    if (on_layer := _namespace.get().on_layer) is not None:
        on_layer(layer)


def find(name: str) -> Layer | None:
    """Return the newest layer with this full name."""
    return _table(name).get(name)


def on_failure(undo: Callable[[], object]) -> None:
    """Have `undo` called if an enclosing `atomic` function raises."""
    journal = _undo.get()
    if journal is not None:
        journal.append(undo)


def atomic(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Make a function that builds layers leave no trace, in the counters too, when it raises."""

    @functools.wraps(function)
    def guarded(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        journal = _undo.get()
        if journal is None:
            journal = []
        start = len(journal)
        token = _undo.set(journal)
        try:
            return function(*args, **kwargs)
        except BaseException:
            while len(journal) > start:
                journal.pop()()
            raise
        finally:
            _undo.reset(token)

    return guarded

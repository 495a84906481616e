"""What a config has said so far."""

import contextlib
import logging
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from sampan._graph import names as _names
from sampan._graph.layer import Layer

logger = logging.getLogger("paddle")


@dataclass(frozen=True)
class DataConfig:
    """A data source: its list file, and the provider that reads the lines of that file."""

    files: str | list[str]
    load_data_module: str
    load_data_object: str
    # Pickled, so that each reader has its own copy of what the config held at the time.
    load_data_args: bytes = field(repr=False)


@dataclass
class State:
    """One parse."""

    arguments: dict[str, str] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    namespace: dict[str, Any] = field(default_factory=dict)
    layers: list[Layer] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    inputs_are_derived: bool = False
    outputs: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    train_data: DataConfig | None = None
    test_data: DataConfig | None = None
    # The modules whose import said part of the above.
    contributors: set[str] = field(default_factory=set)
    root: FrameType | None = None

    def add_layer(self, layer: Layer) -> None:
        """Keep a layer, unless the call that made it fails."""
        self.layers.append(layer)
        _names.on_failure(self.layers.pop)
        self.note_importers()

    def note_importers(self) -> None:
        """Remember the modules that this parse is in the middle of importing."""
        if self.root is None:
            return
        frame: FrameType | None = sys._getframe()
        while frame is not None and frame is not self.root:
            if frame.f_code.co_name == "<module>" and frame.f_globals.get("__spec__"):
                self.contributors.add(frame.f_globals["__name__"])
            frame = frame.f_back


_parse: ContextVar[State | None] = ContextVar("parse", default=None)
_outside = State()  # takes what v2 programs say through the helpers


def current() -> State:
    """Return the state of the parse in progress."""
    state = _parse.get() or _outside
    state.note_importers()
    return state


def in_parse() -> bool:
    """Tell whether a config is being run."""
    return _parse.get() is not None


@contextlib.contextmanager
def parsing(state: State) -> Iterator[None]:
    """Collect in `state` what the block defines, with automatic names counted from 0."""
    token = _parse.set(state)
    try:
        with _names.scope():
            _names.namespace().on_layer = state.add_layer
            yield
    finally:
        _parse.reset(token)
        state.root = None
        for name in state.contributors:  # or the next parse would find their work undone
            sys.modules.pop(name, None)


def reset() -> None:
    """Forget the layers, the counters and the settings."""
    state, names = current(), _names.namespace()
    for part in (state.layers, state.inputs, state.outputs, state.settings):
        part.clear()
    state.train_data = state.test_data = None
    for table in (names.counters, names.chosen, names.automatic, names.parameter_defaults):
        table.clear()

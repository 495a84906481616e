"""Layers moved between the modules of `layers` from release to release, so each module has all."""

import sys
from collections.abc import Callable
from typing import Any


def any_layer(module: str) -> Callable[[str], Any]:
    """Return the `__getattr__` of one of those modules."""

    def find(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(sys.modules[module.rpartition(".")[0]], name)

    return find

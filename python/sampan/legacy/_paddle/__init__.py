"""The classic top-level package, `paddle`."""

import importlib
import sys
from typing import Any

__git_commit__ = "sampan"

_FLUID = ("dataset", "fluid", "reader")
_BEFORE_FLUID = ("proto", "trainer", "trainer_config_helpers", "v2")


def _version() -> str:
    """Return the release whose interface is in use. Programs compare it to choose their calls."""
    older = ["py_paddle", *(f"paddle.{name}" for name in _BEFORE_FLUID)]
    is_older = "sampan.legacy.fluid" not in sys.modules and any(x in sys.modules for x in older)
    return "0.11.0" if is_older else "1.8.5"


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return _version()
    if name == "batch":
        return importlib.import_module("sampan.minibatch").batch
    # Importing one classic package used to import the others too, and programs rely on that.
    if name in (*_FLUID, *_BEFORE_FLUID, "utils"):
        return importlib.import_module(f"paddle.{name}")
    raise AttributeError(
        f"module 'paddle' has no attribute {name!r}; this is the classic PaddlePaddle, whose "
        "programs begin with `import paddle.v2 as paddle` or `import paddle.fluid as fluid`"
    )

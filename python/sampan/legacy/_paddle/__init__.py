"""The classic top-level package, `paddle`."""

import importlib
from types import ModuleType

# The release whose interface this is: programs compare it to choose what they call.
__version__ = "0.11.0"
__git_commit__ = "sampan"


def __getattr__(name: str) -> ModuleType:
    # Importing one classic package used to import the others too, and programs rely on that.
    if name in ("proto", "trainer", "trainer_config_helpers", "utils", "v2"):
        return importlib.import_module(f"paddle.{name}")
    raise AttributeError(
        f"module 'paddle' has no attribute {name!r}; this is the classic PaddlePaddle, "
        "whose programs begin with `import paddle.v2 as paddle`"
    )

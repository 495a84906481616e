"""Imports of the packages that only some features need."""

import importlib
import sys
from typing import Any

from sampan._errors import Error


class MissingExtraError(Error, ImportError):
    """A feature needs a package that is not installed."""


def require(module: str, extra: str, who: str, condition: str = "") -> Any:
    """Import `module`, or say which extra of Sampan brings it."""
    try:
        return _import(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{who} needs {module.partition('.')[0]}, which cannot be imported ({error}); "
            f"install it with: pip install 'sampan[{extra}]'" + (condition and f" ({condition})")
        ) from error


def _import(name: str) -> Any:
    module = importlib.import_module(name)
    # In place of an absent package, Python imports any folder of its name, such as a user's onnx/.
    spec = getattr(module, "__spec__", None)
    if spec is not None and spec.origin is None and spec.submodule_search_locations:
        del sys.modules[name]  # or it would hide the package once that is installed
        raise ImportError(f"{next(iter(spec.submodule_search_locations))} is only a folder")
    return module

"""Imports of the packages that only some features need."""

import importlib
from typing import Any

from sampan._errors import Error


class MissingExtraError(Error, ImportError):
    """A feature needs a package that is not installed."""


def require(module: str, extra: str, who: str, condition: str = "") -> Any:
    """Import `module`, or say which extra of Sampan brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{who} needs {module.partition('.')[0]}, which cannot be imported ({error}); "
            f"install it with: pip install 'sampan[{extra}]'" + (condition and f" ({condition})")
        ) from error

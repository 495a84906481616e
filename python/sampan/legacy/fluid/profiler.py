"""The original's profiler, which programs may call. It does nothing here."""

import contextlib
from collections.abc import Iterator
from typing import Any

from sampan.legacy.fluid._coverage import missing_names

__all__ = ["cuda_profiler", "profiler", "reset_profiler"]


@contextlib.contextmanager
def profiler(*arguments: Any, **settings: Any) -> Iterator[None]:
    """Run the block, and record nothing."""
    yield


cuda_profiler = profiler


def reset_profiler() -> None:
    """Do nothing."""


__getattr__ = missing_names(__name__)

"""Automatic names, counted across all programs."""

import collections
import contextlib
from collections.abc import Iterator

from sampan.legacy.fluid._coverage import missing_names

__all__ = ["generate", "guard"]


class _Generator:
    def __init__(self, prefix: str = "") -> None:
        self.prefix = prefix
        self.counts: collections.Counter[str] = collections.Counter()


_generators = [_Generator()]


def generate(key: str) -> str:
    """Return `key_0`, `key_1` and so on."""
    generator = _generators[-1]
    generator.counts[key] += 1
    return f"{generator.prefix}{key}_{generator.counts[key] - 1}"


@contextlib.contextmanager
def guard(new_generator: str | None = None) -> Iterator[None]:
    """Count afresh inside the block, optionally with a prefix."""
    _generators.append(_Generator(new_generator or ""))
    try:
        yield
    finally:
        _generators.pop()


__getattr__ = missing_names(__name__)

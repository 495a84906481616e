"""Running Python 2 source on Python 3, by translating it in memory."""

from typing import Any

from sampan.legacy import _aliases
from sampan.legacy._python2.strings import to_bytes, to_text

__all__ = ["install", "run_file", "to_bytes", "to_text"]


def install() -> None:
    """Prepare this process to import a classic program's modules."""
    _aliases.install()


def run_file(path: str, namespace: dict[str, Any]) -> None:
    """Execute a source file of any extension in `namespace`."""
    install()
    with open(path, "rb") as file:
        source = file.read()
    exec(compile(source, path, "exec", dont_inherit=True), namespace)

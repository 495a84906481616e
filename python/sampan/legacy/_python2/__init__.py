"""Running Python 2 source on Python 3, by translating it in memory.

`guess` tells the two apart and `loader` runs a file. `translation` compiles one, in three passes:
`syntax`, `scopes` and `semantics`. The result runs on `runtime` and `builtin_names`, and imports
through `modules`.
"""

from typing import Any

from sampan.legacy import _aliases
from sampan.legacy._python2.strings import to_bytes, to_text

__all__ = ["install", "run_file", "to_bytes", "to_text"]


def install() -> None:
    """Prepare this process to import a classic program's modules."""
    from sampan.legacy._python2 import loader

    _aliases.install()
    loader.install()


def run_file(path: str, namespace: dict[str, Any]) -> None:
    """Execute a source file of any extension in `namespace`."""
    from sampan.legacy._python2 import loader

    install()
    with open(path, "rb") as file:
        source = file.read()
    loader.run_entry(source, path, namespace, loader.classic_version(source))

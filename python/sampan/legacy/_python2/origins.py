"""Tells the user's own modules, which may be translated, from installed ones, which never are."""

import contextlib
import functools
import glob
import os
import site
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

_SITE_FOLDERS = {"dist-packages", "site-packages"}


def is_users(spec: ModuleSpec | None) -> bool:
    """Tell whether a module is source that lies outside Python, Sampan and installed packages."""
    if spec is None or not spec.origin or not spec.origin.endswith(".py"):
        return False
    top = spec.name.partition(".")[0]
    root = os.path.abspath(spec.origin)
    for _ in range(spec.name.count(".") + 1 + spec.origin.endswith("__init__.py")):
        root = os.path.dirname(root)
    if top == "sampan" or root in _library_folders() or _SITE_FOLDERS & set(root.split(os.sep)):
        return False
    # A project that is installed for development is still the user's own while it is being run.
    is_at_hand = root in (os.getcwd(), os.path.abspath(sys.path[0] if sys.path else ""))
    return (is_at_hand or root not in _linked_folders()) and top not in _recorded_names(root)


def is_users_module(module: ModuleType) -> bool:
    """Tell whether a module that was imported is the user's."""
    return is_users(getattr(module, "__spec__", None))


def is_users_name(name: str) -> bool:
    """Tell whether importing the top-level `name` would find a module of the user's."""
    return is_users(PathFinder.find_spec(name))


@functools.cache
def _library_folders() -> set[str]:
    # This runs within an import, and so must not ask sysconfig, which would begin another.
    return set(map(os.path.abspath, [os.path.dirname(os.__file__), *site.getsitepackages()]))


@functools.cache
def _linked_folders() -> set[str]:
    """Return the folders that `.pth` files name, as `pip install -e` writes them."""
    folders = set()
    for home in [*site.getsitepackages(), site.getusersitepackages()]:
        for line in _lines_of(home, "*.pth"):
            if line.strip() and not line.startswith(("#", "import ")):
                folders.add(os.path.abspath(os.path.join(home, line.strip())))
    return folders


@functools.cache
def _recorded_names(root: str) -> set[str]:
    """Return the top-level names that were installed into `root`, as by `pip install --target`."""
    paths = (line.partition(",")[0] for line in _lines_of(root, "*.dist-info/RECORD"))
    return {path.partition("/")[0].removesuffix(".py") for path in paths}


def _lines_of(folder: str, pattern: str) -> list[str]:
    lines = []
    for path in glob.glob(os.path.join(glob.escape(folder), pattern)):
        with contextlib.suppress(OSError), open(path, errors="surrogateescape") as file:
            lines += file.readlines()
    return lines

"""The `import` of translated code, which shows libraries as they were in Python 2's time.

No real module is patched. Where one has changed, translated code is given a view of it instead.
"""

import builtins
import functools
import importlib
import importlib.util
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from sampan.legacy._python2 import binary_data, files, origins, packages, standard_library

# For each changed module, a function that gives the names to put over its own.
CHANGES: dict[str, Callable[[Any], dict[str, Any]]] = (
    standard_library.CHANGES | binary_data.CHANGES | packages.CHANGES
)
_PARENTS = {name.rsplit(".", n)[0] for name in CHANGES for n in range(1, name.count(".") + 1)}
# An old module, and the modules that hold its names today.
_RENAMED: dict[str, tuple[str, ...]] = {
    "BaseHTTPServer": ("http.server",),
    "ConfigParser": ("configparser",),
    "Cookie": ("http.cookies",),
    "HTMLParser": ("html.parser",),
    "Queue": ("queue",),
    "SimpleHTTPServer": ("http.server",),
    "SimpleXMLRPCServer": ("xmlrpc.server",),
    "SocketServer": ("socketserver",),
    "StringIO": (),
    "Tkinter": ("tkinter",),
    "UserDict": ("collections",),
    "UserList": ("collections",),
    "__builtin__": ("builtins",),
    "anydbm": ("dbm",),
    "cPickle": ("pickle",),
    "cStringIO": (),
    "commands": ("subprocess",),
    "cookielib": ("http.cookiejar",),
    "copy_reg": ("copyreg",),
    "distutils": (),
    "distutils.util": (),
    "dumbdbm": ("dbm.dumb",),
    "exceptions": ("builtins",),
    "htmlentitydefs": ("html.entities",),
    "httplib": ("http.client",),
    "imp": (),
    "md5": ("hashlib",),
    "sha": ("hashlib",),
    "thread": ("_thread",),
    "urllib": ("urllib.request", "urllib.parse", "urllib.error", "urllib"),
    "urllib2": ("urllib.request", "urllib.error", "urllib.parse"),
    "urlparse": ("urllib.parse",),
    "xmlrpclib": ("xmlrpc.client",),
}


class View(ModuleType):
    """One or more real modules, seen through the changes that Python 2 code needs."""

    def __init__(self, name: str, homes: tuple[str, ...]) -> None:
        super().__init__(name)
        for attribute in ("__doc__", "__loader__", "__package__", "__spec__"):
            del vars(self)[attribute]
        vars(self)["__homes__"] = homes
        if name in CHANGES:
            changes = CHANGES[name](importlib.import_module(homes[0]) if homes else None)
            for attribute, value in changes.items():
                _make_picklable(value, name, attribute)
            vars(self).update(changes)

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return self._public_names()
        if f"{self.__name__}.{name}" in _RENAMED:
            return _view(f"{self.__name__}.{name}")
        homes = [sys.modules.get(home) or importlib.import_module(home) for home in self.__homes__]
        home = next((home for home in homes if hasattr(home, name)), None)
        if home is None:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        value = getattr(home, name)
        if home is sys:
            return files.adapt(value)
        if isinstance(value, ModuleType):
            value = _seen(value)
        if callable(value) or isinstance(value, ModuleType):  # these stay, unlike a variable
            vars(self)[name] = value
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) or not self.__homes__:
            vars(self)[name] = value
        if self.__homes__:
            setattr(importlib.import_module(self.__homes__[0]), name, files.unadapt(value))

    def __dir__(self) -> list[str]:
        homes = map(importlib.import_module, self.__homes__)
        return sorted(set(vars(self)).union(*map(dir, homes)))

    def _public_names(self) -> list[str]:
        names = {name for name in vars(self) if not name.startswith("_")}
        for home in map(importlib.import_module, self.__homes__):
            names.update(getattr(home, "__all__", [n for n in vars(home) if n[0] != "_"]))
        return sorted(names)


def _make_picklable(value: Any, module: str, attribute: str) -> None:
    """Let a function such as `np.array` be sent to a pool's workers, as the real one can."""
    if isinstance(value, FunctionType) and "<" in value.__qualname__ and _is_ours(value):
        value.__module__, value.__name__ = __name__, attribute
        value.__qualname__ = f"{module}.{attribute}".replace(".", ":")


def _is_ours(function: FunctionType) -> bool:
    return function.__module__.startswith(__name__.rpartition(".")[0])


def __getattr__(name: str) -> Any:
    """Find a function again by the name that `_make_picklable` gave it."""
    module, _, attribute = name.replace(":", ".").rpartition(".")
    if module not in CHANGES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_view(module), attribute)


@functools.cache
def _view(name: str) -> View:
    return View(name, _RENAMED.get(name, (name,)))


def _seen(module: ModuleType) -> ModuleType:
    """Return the module itself, or its view if it or a module within it has changed."""
    name = getattr(module, "__name__", "")
    # The classic packages hand on modules that they imported, such as `np` and `cPickle`.
    has_changed = name in CHANGES or name in _PARENTS or name.startswith("sampan.legacy.")
    if not has_changed or isinstance(module, View) or origins.is_users_module(module):
        return module
    return _view(name)


def _is_sibling(name: str, scope: dict[str, Any]) -> bool:
    package = scope.get("__package__")
    if not package or "absolute_import" in scope or scope.get("__name__") == "__main__":
        return False
    spec = importlib.util.find_spec(f"{package}.{name}")
    return spec is not None and spec.origin is not None  # a bare folder was no package


def import_module(
    name: str, globals: Any = None, locals: Any = None, fromlist: Any = None, level: int = 0
) -> Any:
    """Stand for `__import__`, which every `import` statement calls."""
    level = max(level, 0)
    if fromlist == [] and globals is locals is not None:  # so calls C code, for a module of its own
        return builtins.__import__(name, globals, locals, fromlist, level)
    top = name.partition(".")[0]
    if level == 0 and globals and _is_sibling(top, globals):
        level = 1
    elif level == 0 and name in _RENAMED and not origins.is_users_name(top):
        if name == "__builtin__":
            return _builtin_module(sys._getframe(1).f_builtins)
        return _view(name if fromlist else top)
    return _seen(builtins.__import__(name, globals, locals, fromlist or (), level))


def _builtin_module(names: dict[str, Any]) -> Any:
    module = type("module", (), {})()
    module.__dict__ = names
    return module

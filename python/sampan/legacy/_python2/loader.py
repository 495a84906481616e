"""Runs the user's files, each as the Python that it was written for."""

import importlib.util
import os
import sys
import warnings
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

from sampan._errors import ArgumentValueError
from sampan.legacy._python2 import builtin_names, files, guess, modules, origins, translation

VERSION_VARIABLE = "SAMPAN_PYTHON_VERSION"

# The Python that each file was run as. Under None is that of the latest script or config, which a
# module follows when it shows no sign and Sampan imports it, as it does a data provider.
_versions: dict[str | None, int] = {None: 2}
_IMPORT_MACHINERY = ("<frozen importlib", importlib.__file__, os.path.dirname(__file__))


def install() -> None:
    """Have the user's modules loaded from here, from now on."""
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder)


def _forced_version() -> int | None:
    text = os.environ.get(VERSION_VARIABLE, "")
    if text not in ("", "2", "3"):
        raise ArgumentValueError(f"the variable {VERSION_VARIABLE} is {text!r}, but must be 2 or 3")
    return int(text) if text else None


def script_version(source: bytes) -> int:
    """Return the Python for a script whose folder is first on the path."""
    return _forced_version() or guess.script_version(source, sys.path[0])


def classic_version(source: bytes) -> int:
    """Return the Python for a file that is old unless it shows otherwise, such as a config."""
    return _forced_version() or guess.version(source) or 2


def run_entry(source: bytes, filename: str, namespace: dict[str, Any], version: int) -> None:
    """Execute a script or a config."""
    _versions[None] = version
    _execute(source, filename, namespace, version)


def _execute(source: bytes, filename: str, namespace: dict[str, Any], version: int) -> None:
    if version == 2:
        code = _translate(source, filename)
        namespace["__builtins__"] = builtin_names.NAMES
        for stream in (sys.stdout, sys.stderr):  # libraries write the program's byte strings too
            files.adapt(stream)
    else:
        code = compile(source, filename, "exec", dont_inherit=True)
    _versions[filename] = version
    exec(code, namespace)


def _importers_version() -> int:
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_IMPORT_MACHINERY):
        frame = frame.f_back
    return _versions.get(frame.f_code.co_filename, _versions[None])


def _translate(source: bytes, filename: str) -> CodeType:
    text, encoding = translation.read_source(source, filename)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SyntaxWarning)  # Python 2 said nothing of `x is 1`
        try:
            return translation.compile_text(text, encoding, filename)
        except SyntaxError as error:
            mistake = error
        # It may be Python 3 with a mistake. Whichever Python reads further has found the real one.
        try:
            compile(source, filename, "exec", dont_inherit=True)
        except SyntaxError as error:
            if (error.lineno or 0) >= (mistake.lineno or 0) and "call to 'print'" not in error.msg:
                mistake = error
    raise mistake.with_traceback(None)


class _Loader(SourceFileLoader):
    """Reads and writes no bytecode: the user's folders stay as they are."""

    def exec_module(self, module: ModuleType) -> None:
        source = self.get_data(self.path)
        version = _forced_version() or guess.version(source) or _importers_version()
        _execute(source, self.path, vars(module), version)


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec is not None and spec.origin and origins.is_users(spec):
            spec.loader = _Loader(name, spec.origin)
        return spec


def _load_source(name: str, pathname: str, file: Any = None) -> ModuleType:
    """Import the file at `pathname` as the module `name`."""
    loader = _Loader(name, pathname)
    spec = importlib.util.spec_from_file_location(name, pathname, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


# `imp` loads translated code, so it is added here and not among the other old modules.
modules.CHANGES["imp"] = lambda _: {"load_source": _load_source, "reload": lambda module: module}

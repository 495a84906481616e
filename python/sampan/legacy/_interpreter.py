"""The `python` command of classic programs: Python's own command line, on the translator."""

import getopt
import importlib.util
import io
import os
import re
import runpy
import sys
import warnings
from types import ModuleType, TracebackType
from typing import NoReturn

from sampan._errors import Error, without_controls
from sampan._version import __version__
from sampan.legacy import _aliases, _python2
from sampan.legacy._python2 import loader, origins, strings

_USAGE = "usage: python [-u] [-c CODE | -m MODULE | FILE | -] [ARGUMENTS]"
# Options that change nothing here: bytecode, site folders and Python 2's warnings.
_IGNORED = "3BERSdbstv"
_OWN_FOLDERS = (os.path.dirname(loader.__file__), __file__, "<frozen ")


def main() -> None:
    """Run what the process's command line names."""
    try:
        _run(sys.argv[1:])
    except SystemExit:
        raise
    except BaseException as error:
        sys.excepthook(type(error), error, _without_own_frames(error))
        sys.exit(130 if isinstance(error, KeyboardInterrupt) else 1)


def _fail(message: str, status: int = 2) -> NoReturn:
    print(f"sampan run: {without_controls(message)}", file=sys.stderr)
    sys.exit(status)


def _split(arguments: list[str]) -> tuple[dict[str, str], list[str]]:
    """Return the options and the rest. All that follows `-c CODE` or `-m MODULE` is the rest."""
    options: dict[str, str] = {}
    rest = list(arguments)
    while rest and rest[0].startswith("-") and rest[0] != "-" and not {"-c", "-m"} & set(options):
        size = 2 if rest[0][1] != "-" and re.fullmatch(r"-[^cmW]*[cmW]", rest[0]) else 1
        try:
            found, _ = getopt.getopt(
                rest[:size], f"c:m:W:huOV{_IGNORED}", ["help", "version", "prefer-python-2"]
            )
        except getopt.GetoptError as error:
            _fail(f"{error}\n{_USAGE}")
        options.update(found)
        del rest[:size]
    return options, rest


def _run(arguments: list[str]) -> None:
    options, rest = _split(arguments)
    if {"-h", "--help"} & set(options):
        print(_USAGE)
        return
    if {"-V", "--version"} & set(options):
        print(f"Python 2.7.18 (translated by Sampan {__version__})", file=sys.stderr)
        return
    if "-O" in options and not sys.flags.optimize:  # only a new interpreter can be told
        os.execv(sys.executable, [sys.executable, "-O", *sys.orig_argv[1:]])
    if "-u" in options:
        _unbuffer()
    if "-W" in options:
        warnings._processoptions([options["-W"]])  # type: ignore[attr-defined]
    _python2.install()
    module = ModuleType("__main__")
    if "-c" in options:
        sys.path.insert(0, "")
        sys.argv = ["-c", *rest]
        source, filename = os.fsencode(options["-c"]), "<command>"
    elif "-m" in options:
        sys.path.insert(0, os.getcwd())
        sys.argv = ["-m", *rest]
        source, filename = _find_module(options["-m"], module)
    elif rest and rest[0] != "-":
        sys.argv = rest
        source, filename = _read_script(rest[0], module)
    elif sys.stdin.isatty():
        import code

        sys.path.insert(0, "")
        code.interact(
            f"Python {sys.version.split()[0]} with the classic paddle packages", exitmsg=""
        )
        return
    else:
        sys.path.insert(0, "")
        sys.argv = rest or [""]
        source, filename = sys.stdin.buffer.read(), "<stdin>"
    choose = loader.classic_version if "--prefer-python-2" in options else loader.script_version
    try:
        version = choose(source)
    except Error as error:
        _fail(str(error))
    if version == 2:
        sys.argv[:] = map(strings.native, sys.argv)
    sys.modules["__main__"] = module
    loader.run_entry(source, filename, vars(module), version)


def _unbuffer() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        raw = io.FileIO(stream.fileno(), "w", closefd=False)
        setattr(
            sys, name, io.TextIOWrapper(raw, stream.encoding, stream.errors, write_through=True)
        )


def _read_script(path: str, module: ModuleType) -> tuple[bytes, str]:
    if os.path.isdir(path):
        path = os.path.join(path, "__main__.py")
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError as error:
        _fail(f"cannot open {path}: {error.strerror}")
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    module.__file__ = path
    return source, path


def _find_module(name: str, module: ModuleType) -> tuple[bytes, str]:
    """Return the source of a module of the user's. Any other is run here, as Python runs it."""
    own = _aliases.own_name(name) or name
    try:
        spec = importlib.util.find_spec(own)
        if spec is not None and spec.submodule_search_locations is not None:
            spec = importlib.util.find_spec(f"{own}.__main__")
    except ModuleNotFoundError as error:
        if not f"{own}.".startswith(f"{error.name}.") and error.name != own:
            raise
        spec = None
    if spec is None or spec.origin is None:
        _fail(f"there is no module {name} to run", 1)
    if not origins.is_users(spec):
        runpy.run_module(own, run_name="__main__", alter_sys=True)
        sys.exit()
    module.__file__ = sys.argv[0] = spec.origin
    module.__package__, module.__spec__ = spec.parent, spec
    with open(spec.origin, "rb") as file:
        return file.read(), spec.origin


def _without_own_frames(error: BaseException) -> TracebackType | None:
    """Cut the translator's frames out of a traceback, leaving the user's and their libraries'."""
    kept = []
    entry = error.__traceback__
    while entry is not None:
        if not entry.tb_frame.f_code.co_filename.startswith(_OWN_FOLDERS):
            kept.append(entry)
        entry = entry.tb_next
    first = None
    for entry in reversed(kept):
        entry.tb_next, first = first, entry
    error.__traceback__ = first
    return first

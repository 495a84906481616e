"""How the standard library has changed since Python 2, as the names that a view adds."""

import ast
import functools
import importlib
import os
import sys
import time
from collections import namedtuple
from collections.abc import Callable
from typing import Any

from sampan.legacy._python2 import (
    binary_data,
    files,
    operators,
    patterns,
    pickles,
    printing,
    processes,
    randomness,
    strings,
    syntax,
)
from sampan.legacy._python2.strings import native, over_bytes, to_bytes, to_text

Names = dict[str, Any]

_Version = namedtuple("_Version", "major minor micro releaselevel serial")
_ArgSpec = namedtuple("_ArgSpec", "args varargs keywords defaults")


def _sys(_: Any) -> Names:
    return {
        "exc_clear": lambda: None,
        "executable": processes.PYTHON2 if "SAMPAN_PYTHON" in os.environ else sys.executable,
        "getdefaultencoding": strings.default_encoding,
        "maxint": sys.maxsize,
        "setdefaultencoding": strings.set_default_encoding,
        "version": f"2.7.18 (translated by Sampan for {sys.version})",
        "version_info": _Version(2, 7, 18, "final", 0),
    }


def _with_native_names(function: Callable[..., Any]) -> Callable[..., Any]:
    def adapted(*arguments: Any, **keywords: Any) -> Any:
        result = function(*arguments, **keywords)
        return list(map(native, result)) if isinstance(result, list) else native(result)

    return adapted


def _walk(*arguments: Any, **keywords: Any) -> Any:
    for folder, folders, names in os.walk(*arguments, **keywords):
        folders[:] = map(native, folders)  # in place, since callers prune it
        yield native(folder), folders, list(map(native, names))


def _os(module: Any) -> Names:
    return {
        **{name: _with_native_names(getattr(os, name)) for name in ("getcwd", "getenv", "listdir")},
        **binary_data.functions("read urandom write")(module),
        "fdopen": files.open_file,
        "getcwdu": os.getcwd,
        "popen": processes.open_pipe,
        "tmpfile": lambda: files.File(importlib.import_module("tempfile").TemporaryFile()),
        "walk": _walk,
    }


def _as_text(value: Any, encoding: str | None) -> Any:
    if isinstance(value, dict):
        return {_as_text(key, encoding): _as_text(item, encoding) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_as_text(item, encoding) for item in value]
    if encoding and isinstance(value, str) and strings.has_escapes(value):
        return strings.decode(value, encoding)
    return (
        int(value) if getattr(value, "shape", None) == () and value.dtype == int else to_text(value)
    )


def _json(module: Any) -> Names:
    def dumps(obj: Any, encoding: Any = None, **options: Any) -> Any:
        options.setdefault("separators", (", ", ": "))
        return module.dumps(_as_text(obj, encoding), **options)

    def loads(s: Any, encoding: Any = None, **options: Any) -> Any:
        return module.loads(to_bytes(s).decode(encoding) if encoding else to_text(s), **options)

    return {
        "dump": lambda obj, fp, **options: fp.write(dumps(obj, **options)),
        "dumps": dumps,
        "load": lambda fp, *arguments, **options: loads(fp.read(), *arguments, **options),
        "loads": loads,
    }


def _argparse(module: Any) -> Names:
    def file_type(mode: str = "r", bufsize: int = -1) -> Callable[[str], Any]:
        opener = module.FileType(files.binary_mode(mode))
        return lambda name: (
            files.adapt(sys.stdin if "r" in mode else sys.stdout)
            if name == "-"
            else files.File(opener(name))
        )

    return {"FileType": file_type}


def _literal_eval(source: Any) -> Any:
    if not isinstance(source, str):
        return ast.literal_eval(source)
    text = syntax.rewrite(to_text(source).strip(), "utf-8", "<string>").text
    return ast.literal_eval(text)


def _string(module: Any) -> Names:
    methods = (
        "capitalize count find index lower lstrip replace rfind rsplit rstrip split strip upper"
    )
    return {
        **{name: getattr(str, name) for name in methods.split()},
        "atof": float,
        "atoi": int,
        "atol": int,
        "join": lambda words, sep=" ": sep.join(words),
        "letters": module.ascii_letters,
        "lowercase": module.ascii_lowercase,
        "maketrans": over_bytes(bytes.maketrans),
        "uppercase": module.ascii_uppercase,
        "zfill": lambda value, width: str(value).zfill(width),
    }


def _math(module: Any) -> Names:
    def of_numbers(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *numbers: function(*map(operators.scalar, numbers))

    def giving_float(function: Callable[..., Any]) -> Callable[..., Any]:
        return of_numbers(lambda x: float(function(x) if module.isfinite(x) else x))

    names = ("exp", "fabs", "isinf", "isnan", "log", "log10", "pow", "sqrt")
    return {name: of_numbers(getattr(module, name)) for name in names} | {
        "ceil": giving_float(module.ceil),
        "floor": giving_float(module.floor),
    }


def _gcd(a: Any, b: Any) -> Any:
    while b:  # unlike `math.gcd`, it takes fractions and has the sign of `b`
        a, b = b, a % b
    return a


def _unittest(module: Any) -> Names:
    loader = module.defaultTestLoader
    return {
        "_TextTestResult": module.TextTestResult,
        "findTestCases": loader.loadTestsFromModule,
        "makeSuite": lambda case, prefix="test": module.TestSuite(
            case(name) for name in dir(case) if name.startswith(prefix)
        ),
    }


def _strtobool(val: str) -> int:
    for truth, words in enumerate(["n no f false off 0", "y yes t true on 1"]):
        if val.lower() in words.split():
            return truth
    raise ValueError(f"invalid truth value {val!r}")


def _logging(module: Any) -> Names:
    if module.getLogRecordFactory() is module.LogRecord:
        module.setLogRecordFactory(printing.LogRecord)
    return {}


def _multiprocessing(module: Any) -> Names:
    # Workers inherited the program's state, and a fresh interpreter could not read its source.
    if module.get_start_method(allow_none=True) is None:
        module.set_start_method("fork")
    return {}


def _tarfile(module: Any) -> Names:
    def open_archive(*arguments: Any, **keywords: Any) -> Any:
        keywords.setdefault("format", module.GNU_FORMAT)
        # Members' names are then byte strings, as in the lists of names that programs hold.
        return module.open(*arguments, **{"encoding": "ascii"} | keywords)

    return {"open": open_archive}


def _pickle(_: Any) -> Names:
    names = ("Pickler", "Unpickler", "dump", "dumps", "load", "loads")
    return {name: getattr(pickles, name) for name in names} | {"HIGHEST_PROTOCOL": 2}


def _urlparse(module: Any) -> Names:
    names = ("parse_qs", "parse_qsl", "unquote", "unquote_plus")
    return {
        name: functools.partial(getattr(module, name), encoding="ascii", errors="surrogateescape")
        for name in names
    }


def _urllib(module: Any) -> Names:
    def urlopen(url: Any, data: Any = None, *arguments: Any, **keywords: Any) -> files.File:
        return files.File(module.urlopen(url, to_bytes(data), *arguments, **keywords))

    parse = importlib.import_module("urllib.parse")
    return {
        **_urlparse(parse),
        "Request": lambda url, data=None, *rest, **named: module.Request(
            url, to_bytes(data), *rest, **named
        ),
        "quote": lambda s, safe="/": module.quote(to_bytes(s), safe),
        "quote_plus": lambda s, safe="": parse.quote_plus(to_bytes(s), safe),
        "urlencode": functools.partial(parse.urlencode, errors="surrogateescape"),
        "urlopen": urlopen,
    }


def _collections(_: Any) -> Names:
    classes = importlib.import_module("collections.abc")
    return {name: getattr(classes, name) for name in classes.__all__ if name != "ByteString"}


CHANGES: dict[str, Callable[[Any], Names]] = {
    "ConfigParser": lambda module: {"SafeConfigParser": module.ConfigParser},
    "StringIO": lambda _: {"StringIO": files.StringIO},
    "argparse": _argparse,
    "ast": lambda _: {"literal_eval": _literal_eval},
    "cPickle": _pickle,
    "cStringIO": lambda _: {"StringIO": files.StringIO},
    "collections": _collections,
    "commands": lambda _: {
        "getoutput": lambda cmd: processes.status_and_output(cmd)[1],
        "getstatusoutput": processes.status_and_output,
    },
    "distutils.util": lambda _: {"strtobool": _strtobool},
    "fileinput": lambda module: {
        "input": lambda *arguments, **keywords: module.input(
            *arguments, **{"encoding": "ascii", "errors": "surrogateescape"} | keywords
        )
    },
    "fractions": lambda _: {"gcd": _gcd},
    "glob": lambda module: {"glob": _with_native_names(module.glob)},
    "gzip": lambda module: {
        "GzipFile": files.opening_binary(module.GzipFile),
        "open": files.opening_binary(module.GzipFile),
    },
    "inspect": lambda module: {"getargspec": lambda f: _ArgSpec(*module.getfullargspec(f)[:4])},
    "io": lambda module: {"BytesIO": files.StringIO, "open": files.opening(module.open)},
    "itertools": lambda module: {
        "ifilter": filter,
        "ifilterfalse": module.filterfalse,
        "imap": map,
        "izip": zip,
        "izip_longest": module.zip_longest,
    },
    "json": _json,
    "logging": _logging,
    "math": _math,
    "multiprocessing": _multiprocessing,
    "operator": lambda _: {"div": operators.divide, "idiv": operators.divide_in_place},
    "os": _os,
    "pickle": _pickle,
    "platform": lambda _: {
        "python_version": lambda: "2.7.18",
        "python_version_tuple": lambda: ("2", "7", "18"),
    },
    "random": randomness.names,
    "re": patterns.names,
    "string": _string,
    "subprocess": lambda _: {"Popen": processes.Popen, "check_output": processes.check_output},
    "sys": _sys,
    "tarfile": _tarfile,
    "tempfile": lambda module: {
        name: files.opening(getattr(module, name))
        for name in ("NamedTemporaryFile", "SpooledTemporaryFile", "TemporaryFile")
    },
    "time": lambda _: {"clock": time.process_time},
    "types": lambda _: {
        **{f"{kind.__name__.title()}Type": kind for kind in (dict, float, int, list, tuple, type)},
        "BooleanType": bool,
        "LongType": int,
        "StringType": str,
        "StringTypes": (str,),
        "UnicodeType": str,
    },
    "unittest": _unittest,
    "urllib": _urllib,
    "urllib2": _urllib,
    "urlparse": _urlparse,
}

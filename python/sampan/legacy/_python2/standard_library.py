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
    files,
    operators,
    patterns,
    pickles,
    printing,
    processes,
    randomness,
    syntax,
)
from sampan.legacy._python2.strings import from_bytes, native, over_bytes, to_bytes, to_text

Names = dict[str, Any]

_Version = namedtuple("_Version", "major minor micro releaselevel serial")
_ArgSpec = namedtuple("_ArgSpec", "args varargs keywords defaults")


def _sys(_: Any) -> Names:
    return {
        "exc_clear": lambda: None,
        "executable": processes.PYTHON2 if "SAMPAN_PYTHON" in os.environ else sys.executable,
        "maxint": sys.maxsize,
        "setdefaultencoding": lambda encoding: None,  # it is UTF-8 already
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
        **_over_bytes("read urandom write")(module),
        "fdopen": files.open_file,
        "getcwdu": os.getcwd,
        "popen": processes.open_pipe,
        "walk": _walk,
    }


def _over_bytes(names: str) -> Callable[[Any], Names]:
    return lambda module: {name: over_bytes(getattr(module, name)) for name in names.split()}


class _OverBytes:
    """An object whose methods take and give bytes, such as a hash or a `Struct`."""

    def __init__(self, make: Callable[..., Any], *arguments: Any) -> None:
        self._object = make(*arguments)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._object, name)
        if name == "copy":
            return functools.partial(_OverBytes, value)
        return over_bytes(value) if callable(value) else value


def _hashlib(module: Any) -> Names:
    def new(name: str, string: Any = b"") -> _OverBytes:
        return _OverBytes(module.new, name, to_bytes(string))

    return {"new": new} | {n: functools.partial(new, n) for n in module.algorithms_guaranteed}


def _struct(module: Any) -> Names:
    def pack(layout: str, *values: Any) -> Any:
        values = tuple(to_bytes(operators.scalar(value)) for value in values)
        try:
            return from_bytes(module.pack(layout, *values))
        except module.error:  # a float was accepted for an integer
            whole = (int(v) if isinstance(v, float) and v.is_integer() else v for v in values)
            return from_bytes(module.pack(layout, *whole))

    made = functools.partial(_OverBytes, module.Struct)
    return {**_over_bytes("unpack unpack_from")(module), "Struct": made, "pack": pack}


def _as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {_as_text(key): _as_text(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(_as_text, value))
    return (
        int(value) if getattr(value, "shape", None) == () and value.dtype == int else to_text(value)
    )


def _json(module: Any) -> Names:
    def dumps(obj: Any, encoding: Any = None, **options: Any) -> Any:
        options.setdefault("separators", (", ", ": "))
        return module.dumps(_as_text(obj), **options)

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


def _strtobool(val: str) -> int:
    for truth, words in enumerate(["n no f false off 0", "y yes t true on 1"]):
        if val.lower() in words.split():
            return truth
    raise ValueError(f"invalid truth value {val!r}")


def _load_source(name: str, pathname: str, file: Any = None) -> Any:
    loader = importlib.import_module("sampan.legacy._python2.loader")  # it imports this module
    return loader.load_source(name, pathname)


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


def _element_tree(module: Any) -> Names:
    def tostring(*arguments: Any, **keywords: Any) -> Any:
        return from_bytes(module.tostring(*arguments, **keywords))

    return {**_over_bytes("XML fromstring")(module), "tostring": tostring}


def _pickle(_: Any) -> Names:
    names = ("Pickler", "Unpickler", "dump", "dumps", "load", "loads")
    return {name: getattr(pickles, name) for name in names} | {"HIGHEST_PROTOCOL": 2}


def _urllib(module: Any) -> Names:
    def urlopen(url: Any, data: Any = None, *arguments: Any, **keywords: Any) -> files.File:
        return files.File(module.urlopen(url, to_bytes(data), *arguments, **keywords))

    return {
        "Request": lambda url, data=None, *rest, **named: module.Request(
            url, to_bytes(data), *rest, **named
        ),
        "quote": lambda text, safe="/": module.quote(to_bytes(text), safe),
        "unquote": lambda text: native(module.unquote(text, errors="surrogateescape")),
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
    "base64": lambda module: {
        **_over_bytes("b64decode b64encode urlsafe_b64decode urlsafe_b64encode")(module),
        "decodestring": over_bytes(module.decodebytes),
        "encodestring": over_bytes(module.encodebytes),
    },
    "binascii": _over_bytes("a2b_base64 a2b_hex b2a_base64 b2a_hex crc32 hexlify unhexlify"),
    "bz2": lambda module: {
        **_over_bytes("compress decompress")(module),
        "BZ2File": files.opening(module.BZ2File),
    },
    "cPickle": _pickle,
    "cStringIO": lambda _: {"StringIO": files.StringIO},
    "codecs": lambda module: {"BOM_UTF8": from_bytes(module.BOM_UTF8), "open": files.open_decoded},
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
    "glob": lambda module: {"glob": _with_native_names(module.glob)},
    "gzip": lambda module: {
        "GzipFile": files.opening_binary(module.GzipFile),
        "open": files.opening_binary(module.GzipFile),
    },
    "hashlib": _hashlib,
    "imp": lambda _: {"load_source": _load_source, "reload": lambda module: module},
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
    "md5": lambda module: dict.fromkeys(["md5", "new"], _hashlib(module)["md5"]),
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
    "struct": _struct,
    "subprocess": lambda _: {"Popen": processes.Popen, "check_output": processes.check_output},
    "sys": _sys,
    "tarfile": _tarfile,
    "tempfile": lambda module: {
        name: files.opening(getattr(module, name))
        for name in ("NamedTemporaryFile", "TemporaryFile")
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
    "urllib": _urllib,
    "urllib2": _urllib,
    "xml.etree.ElementTree": _element_tree,
    "xml.etree.cElementTree": _element_tree,
    "zlib": _over_bytes("adler32 compress crc32 decompress"),
}

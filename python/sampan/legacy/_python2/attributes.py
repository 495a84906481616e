"""The attributes that types have lost or changed since Python 2.

Translated code reads `owner.name` as `GETTERS[name](owner)`. An object that the change does not
concern, such as one of the user's with a `keys` of its own, gives what it always would.
"""

import functools
import io
import operator
import sys
from collections.abc import Callable, ItemsView, Iterator, KeysView, ValuesView
from typing import Any

from sampan.legacy._python2 import files, operators, printing, strings

Getter = Callable[[Any], Any]

_MISSING = object()


def _is_a(owner: Any, module: str, name: str) -> bool:
    """Test a class without importing its module."""
    return any((kind.__module__, kind.__name__) == (module, name) for kind in type(owner).__mro__)


def _is_method(name: str) -> Getter:
    """Return a test for a method, as against data or a callable object kept under its name."""

    def test(owner: Any) -> bool:
        attribute = getattr(owner, name) if isinstance(owner, (files.File, super)) else None
        return callable(attribute or getattr(type(owner), name, None))

    return test


def _adapted(name: str, adapt: Getter, applies: Getter) -> Getter:
    return lambda owner: adapt(getattr(owner, name)) if applies(owner) else getattr(owner, name)


def _replaced(name: str, kind: type, method: Callable[..., Any]) -> Getter:
    """Return the getter of a method of a built-in type that is now another."""
    original = getattr(kind, name, None)

    def get(owner: Any) -> Any:
        if owner is kind:
            return method
        if isinstance(owner, kind) and getattr(type(owner), name, None) is original:
            return functools.partial(method, owner)
        return getattr(owner, name)

    return get


def _removed(name: str, stand_in: Getter) -> Getter:
    """Return the getter of an attribute that is gone, and which `stand_in` may be able to give."""

    def get(owner: Any) -> Any:
        value = getattr(owner, name, _MISSING)
        if value is not _MISSING:
            return value
        try:
            return stand_in(owner)
        except AttributeError:
            pass
        return getattr(owner, name)

    return get


def _listed(result: Any) -> Any:
    return list(result) if isinstance(result, (KeysView, ValuesView, ItemsView)) else result


def _iterating(name: str) -> Getter:
    def stand_in(owner: Any) -> Callable[[], Iterator[Any]]:
        method = getattr(owner, name)
        return lambda *arguments: iter(method(*arguments))

    return stand_in


def _sort(items: list[Any], cmp: Any = None, key: Any = None, reverse: Any = False) -> None:
    items[:] = operators.sort_copy(items, cmp, key, reverse)


def _message(error: Any) -> Any:
    if not isinstance(error, BaseException):
        raise AttributeError
    return error.args[0] if len(error.args) == 1 else ""


def _lines(lines: Any) -> Any:
    return list(map(strings.from_bytes, lines)) if type(lines) is list else lines


def _giving(convert: Getter) -> Getter:
    """Return an adapter that converts a method's result."""
    return lambda method: lambda *arguments, **keywords: convert(method(*arguments, **keywords))


_giving_str = _giving(strings.from_bytes)


def _is_of(*modules: str) -> Getter:
    """Return a test for the objects of some modules' classes, which imports none of them."""

    @functools.lru_cache(maxsize=256)
    def holds(kind: type) -> bool:
        return any(base.__module__ in modules for base in kind.__mro__)

    return lambda owner: holds(type(owner))  # type: ignore[arg-type]


def _taking_data(position: int, name: str) -> Getter:
    """Return an adapter for a method of which one argument is bytes, and others are text."""

    def call(method: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        given = [strings.to_bytes(x) if at == position else x for at, x in enumerate(arguments)]
        if name in keywords:
            keywords[name] = strings.to_bytes(keywords[name])
        return method(*given, **keywords)

    return lambda method: functools.partial(call, method)


def _writing_lines(method: Callable[..., Any]) -> Callable[..., Any]:
    return lambda lines: method(map(strings.to_bytes, lines))


def _making_file(method: Callable[..., Any]) -> Callable[..., Any]:
    return lambda mode="r", bufsize=-1: files.File(method(files.binary_mode(mode), bufsize))


_is_secure_socket = _is_of("ssl")


def _is_binary(owner: Any) -> bool:
    return isinstance(owner, (io.RawIOBase, io.BufferedIOBase)) or _is_secure_socket(owner)


def _tostring(owner: Any) -> Any:
    # Arrays and images have `tobytes`, and whatever `tostring` they still have is deprecated.
    return _giving_str(owner.tobytes) if hasattr(owner, "tobytes") else owner.tostring


def _resizing(method: Callable[..., Any]) -> Callable[..., Any]:
    # Pillow took the nearest pixel unless told otherwise, and models were trained on the result.
    return lambda size, resample=0, *rest, **named: method(size, resample, *rest, **named)


def _textsize(draw: Any) -> Callable[..., Any]:
    measure = draw.textbbox
    return lambda text, font=None: measure((0, 0), strings.to_text(text), font)[2:]


def _assert_subset(case: Any) -> Callable[..., Any]:
    equal = case.assertEqual
    return lambda expected, actual, msg=None: equal({**actual, **expected}, actual, msg)


def _ptp(array: Any) -> Callable[..., Any]:
    if not operators.is_numpy(array):
        raise AttributeError
    return functools.partial(sys.modules["numpy"].ptp, array)


_RENAMED = {
    "assertAlmostEquals": "assertAlmostEqual",
    "assertEquals": "assertEqual",
    "assertItemsEqual": "assertCountEqual",
    "assertNotAlmostEquals": "assertNotAlmostEqual",
    "assertNotEquals": "assertNotEqual",
    "assertNotRegexpMatches": "assertNotRegex",
    "assertRaisesRegexp": "assertRaisesRegex",
    "assertRegexpMatches": "assertRegex",
    "assert_": "assertTrue",
    "failIf": "assertFalse",
    "failIfAlmostEqual": "assertNotAlmostEqual",
    "failIfEqual": "assertNotEqual",
    "failUnless": "assertTrue",
    "failUnlessAlmostEqual": "assertAlmostEqual",
    "failUnlessEqual": "assertEqual",
    "failUnlessRaises": "assertRaises",
    "func_closure": "__closure__",
    "func_code": "__code__",
    "func_defaults": "__defaults__",
    "func_doc": "__doc__",
    "func_globals": "__globals__",
    "func_name": "__name__",
    "getiterator": "iter",
    "has_key": "__contains__",
    "im_func": "__func__",
    "im_self": "__self__",
    "isAlive": "is_alive",
    "next": "__next__",
    "readfp": "read_file",
    "viewitems": "items",
    "viewkeys": "keys",
    "viewvalues": "values",
}
_VIEWS = ("items", "keys", "values")
_GIVING_BYTES = ("SerializeToString", "getvalue", "read", "readline", "recv", "tobytes")
_SOUNDS = ("aifc", "sunau", "wave")
_PARSERS = ("pyexpat", "xml.etree.ElementTree", "xml.sax.xmlreader")
# Methods that take and give bytes, with the modules whose classes have them.
_OVER_BYTES = {
    "Parse": _PARSERS,
    "feed": _PARSERS,
    "readframes": _SOUNDS,
    "recv_bytes": ("multiprocessing.connection",),
    "recvfrom": ("socket",),
    "send": ("http.client", "socket"),
    "send_bytes": ("multiprocessing.connection",),
    "sendall": ("socket",),
    "sendto": ("socket",),
    "setpassword": ("zipfile",),
    "setsockopt": ("socket",),
    "writeframes": _SOUNDS,
    "writeframesraw": _SOUNDS,
}
# Methods that take text and give bytes.
_TO_BYTES = {
    "get_payload": ("email.message",),
    "getsockopt": ("socket",),
    "peek": ("_io", "gzip"),
    "read1": ("_io", "gzip"),
    "toprettyxml": ("xml.dom.minidom",),
    "toxml": ("xml.dom.minidom",),
}
# Attributes that hold bytes.
_HOLDING_BYTES = {
    "bytes": ("uuid",),
    "bytes_le": ("uuid",),
    "comment": ("zipfile",),
    "data": ("xmlrpc.client",),
    "output": ("subprocess",),
    "raw": ("_ctypes",),
    "value": ("_ctypes",),
}

GETTERS: dict[str, Getter] = {
    **{old: _removed(old, operator.attrgetter(new)) for old, new in _RENAMED.items()},
    **{name: _adapted(name, _giving(_listed), _is_method(name)) for name in _VIEWS},
    **{f"iter{name}": _removed(f"iter{name}", _iterating(name)) for name in _VIEWS},
    **{name: _adapted(name, _giving_str, _is_method(name)) for name in _GIVING_BYTES},
    **{n: _adapted(n, strings.over_bytes, _is_of(*homes)) for n, homes in _OVER_BYTES.items()},
    **{
        n: _adapted(n, _giving_str, _is_of(*homes, files.__name__))
        for n, homes in _TO_BYTES.items()
    },
    **{n: _adapted(n, strings.from_bytes, _is_of(*homes)) for n, homes in _HOLDING_BYTES.items()},
    "assertDictContainsSubset": _removed("assertDictContainsSubset", _assert_subset),
    "decode": _replaced("decode", str, strings.decode),
    "encode": _replaced("encode", str, strings.encode),
    "extend": _replaced("extend", bytearray, strings.over_bytes(bytearray.extend)),
    "extractfile": _adapted(
        "extractfile", files.opening, lambda owner: _is_a(owner, "tarfile", "TarFile")
    ),
    "format": _replaced("format", str, printing.format_text),
    "fromstring": _removed("fromstring", lambda owner: strings.over_bytes(owner.frombytes)),
    "getchildren": _removed("getchildren", lambda owner: functools.partial(owner.findall, "*")),
    "makefile": _adapted("makefile", _making_file, _is_of("socket")),
    "message": _removed("message", _message),
    "open": _adapted("open", files.opening, lambda owner: _is_a(owner, "zipfile", "ZipFile")),
    "ptp": _removed("ptp", _ptp),
    "readlines": _adapted("readlines", _giving(_lines), _is_method("readlines")),
    "request": _adapted("request", _taking_data(2, "body"), _is_of("http.client")),
    "resize": _adapted("resize", _resizing, lambda owner: _is_a(owner, "PIL.Image", "Image")),
    "rfile": _adapted("rfile", files.adapt, _is_of("socketserver")),
    "sort": _replaced("sort", list, _sort),
    "textsize": _removed("textsize", _textsize),
    "tostring": _tostring,
    "translate": _replaced("translate", str, strings.translate),
    "write": _adapted("write", strings.over_bytes, _is_binary),
    "writelines": _adapted("writelines", _writing_lines, _is_binary),
    "writestr": _adapted("writestr", _taking_data(1, "data"), _is_of("zipfile")),
}

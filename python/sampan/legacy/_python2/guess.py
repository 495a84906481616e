"""Tells Python 2 source from Python 3."""

import ast
import contextlib
import os
import re
import warnings
from collections.abc import Iterator

from sampan.legacy._python2.semantics import bound_names


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_BUILTINS_2 = _words(
    """StandardError apply basestring cPickle cmp execfile file long raw_input reduce reload unichr
    unicode xrange"""
)
_ATTRIBUTES_2 = _words(
    """ANTIALIAS has_key ifilter imap iteritems iterkeys itervalues izip izip_longest maxint
    setdefaultencoding"""
)
_MODULES_2 = _words(
    """BaseHTTPServer ConfigParser Queue SimpleHTTPServer SocketServer StringIO __builtin__
    cPickle cStringIO copy_reg httplib urllib2 urlparse xmlrpclib"""
)
_MODULES_3 = _words(
    """asyncio builtins collections.abc concurrent configparser dataclasses enum http pathlib
    queue socketserver statistics typing urllib.parse urllib.request"""
)
_NAMES_3 = frozenset(["FileExistsError", "FileNotFoundError", "ModuleNotFoundError"])
_ATTRIBUTES_3 = frozenset(["default_rng", "perf_counter", "removeprefix", "removesuffix"])
_SYNTAX_3 = (
    ast.AnnAssign,
    ast.AsyncFunctionDef,
    ast.JoinedStr,
    ast.MatMult,
    ast.Match,
    ast.NamedExpr,
    ast.Nonlocal,
    ast.YieldFrom,
)
_CODING = re.compile(rb"\xef\xbb\xbf|(?:.*\n)?[ \t\f]*#.*coding[:=]")


def version(source: bytes) -> int | None:
    """Return the Python that `source` shows itself to be written for, or None if both would do."""
    tree = _parse(source)
    if tree is None:
        return 2
    nodes = list(ast.walk(tree))
    modules = set(_imports(nodes))
    prints = [] if "__future__.print_function" in modules else _calls_of("print", nodes)
    if (
        any(map(_is_syntax_3, nodes))
        or "__future__.annotations" in modules
        or any(call.keywords or _has_star(call.args) for call in prints)
    ):
        return 3
    if named := re.match(rb"#!.*python([23])", source):
        return int(named[1])
    bound = bound_names(tree)
    if modules & _MODULES_2 or any(_is_sign_2(node, bound) for node in nodes):
        return 2
    if modules & _MODULES_3 or any(map(_is_sign_3, nodes)):
        return 3
    if "__future__" in modules:
        return 2
    # Python 2 refused anything but ASCII in a file that declared no encoding.
    return 3 if "sampan" in modules or not (source.isascii() or _CODING.match(source)) else None


def script_version(source: bytes, folder: str) -> int:
    """Return the Python for a script, which has no importer to follow and so needs weaker signs."""
    if own := version(source):
        return own
    nodes = list(ast.walk(_parse(source) or ast.Pass()))
    modules = set(_imports(nodes))
    neighbours = {version(text) for text in _sources_of(modules, folder)} - {None}
    if neighbours:
        return 3 if 3 in neighbours else 2  # a new script may use old modules, but not the reverse
    if modules & {"paddle", "py_paddle"}:
        return 2
    # In Python 2 `print(a, b)` shows a tuple, which only programs of that time put up with.
    return 3 if any(len(call.args) != 1 for call in _calls_of("print", nodes)) else 2


def _parse(source: bytes) -> ast.AST | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(source)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def _sources_of(modules: set[str], folder: str) -> Iterator[bytes]:
    for module in modules:
        path = os.path.join(folder, *module.split(".")) + ".py"
        with contextlib.suppress(OSError), open(path, "rb") as file:
            yield file.read()


def _imports(nodes: list[ast.AST]) -> Iterator[str]:
    for node in nodes:
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        for name in names:
            while name:
                yield name
                name = name.rpartition(".")[0]


def _calls_of(name: str, nodes: list[ast.AST]) -> list[ast.Call]:
    calls = (node for node in nodes if isinstance(node, ast.Call))
    return [call for call in calls if isinstance(call.func, ast.Name) and call.func.id == name]


def _has_star(items: list[ast.expr]) -> bool:
    return any(isinstance(item, ast.Starred) for item in items)


def _is_syntax_3(node: ast.AST) -> bool:
    match node:
        case ast.arg(annotation=ast.expr()) | ast.FunctionDef(returns=ast.expr()):
            return True
        case ast.Raise(cause=ast.expr()) | ast.Call(func=ast.Name(id="super"), args=[]):
            return True
        case ast.arguments():
            return bool(node.kwonlyargs or node.posonlyargs)
        case ast.ClassDef():
            return bool(node.keywords)
        case ast.Tuple() | ast.List() | ast.Set():
            return _has_star(node.elts)
        case ast.Dict():
            return None in node.keys
    return isinstance(node, _SYNTAX_3)


def _is_sign_2(node: ast.AST, bound: set[str]) -> bool:
    match node:
        case ast.Name():
            return node.id == "__metaclass__" or (node.id in _BUILTINS_2 and node.id not in bound)
        case ast.Attribute():
            return node.attr in _ATTRIBUTES_2
        case ast.alias():
            return node.name in _ATTRIBUTES_2
        case ast.keyword(arg="cmp"):
            return True
        case ast.Expr(value=ast.Name(id="print") | ast.Tuple() | ast.BinOp() | ast.Subscript()):
            return _begins_with_print(node.value)  # `print >> f, x` or `print (a + 5) / 2`
    return False


def _begins_with_print(node: ast.AST) -> bool:
    while not isinstance(node, ast.Name):
        first = next(ast.iter_child_nodes(node), None)
        if first is None:
            return False
        node = first
    return node.id == "print"


def _is_sign_3(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=ast.Name(id="open")):
            return any(each.arg in ("encoding", "errors", "newline") for each in node.keywords)
        case ast.Attribute(value=ast.Name(id="subprocess"), attr="run"):
            return True
        case ast.keyword(arg="exist_ok"):
            return True
        case ast.Attribute():
            return node.attr in _ATTRIBUTES_3
    return isinstance(node, ast.Name) and node.id in _NAMES_3

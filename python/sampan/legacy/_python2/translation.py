"""Compiles Python 2 source to code that runs with the builtins of `builtin_names`."""

import ast
import io
import tokenize
from types import CodeType

from sampan.legacy._python2 import scopes, semantics, syntax


def read_source(source: bytes, filename: str) -> tuple[str, str]:
    """Return a file's text, with `\\n` between lines, and its encoding."""
    source = source.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if source.startswith((b"\xff\xfe", b"\xfe\xff")) or b"\0" in source:
        raise SyntaxError(
            "the file is binary or in UTF-16, but source must be in an encoding such as UTF-8",
            (filename, 1, None, None),
        )
    # Only the declaration matters here, and tokenize refuses bytes beside it that are not UTF-8.
    head = source[:3] + source[3:4096].translate(None, bytes(range(128, 256)))
    try:
        encoding = tokenize.detect_encoding(io.BytesIO(head).readline)[0]
    except SyntaxError as error:
        if "unknown encoding" in error.msg:
            raise SyntaxError(error.msg, (filename, 1, None, None)) from None
        encoding = "utf-8"
    return source.decode(encoding, "surrogateescape"), encoding.removesuffix("-sig")


def compile_text(text: str, encoding: str, filename: str, mode: str = "exec") -> CodeType:
    """Translate and compile, for `exec` or `eval` as `mode` says."""
    try:
        return _compile(text, encoding, filename, mode)
    except (RecursionError, MemoryError):  # Python's parser reports a full stack as the second
        message = "an expression is too long or too deeply nested to translate from Python 2"
        raise SyntaxError(message, (filename, 1, None, None)) from None


def _compile(text: str, encoding: str, filename: str, mode: str) -> CodeType:
    rewritten = syntax.rewrite(text, encoding, filename)
    tree = ast.parse(rewritten.text, filename, mode)
    tree = scopes.Scopes(rewritten.tuple_parameters).visit(tree)
    tree = semantics.Operations(tree, rewritten.futures).visit(tree)
    ast.fix_missing_locations(tree)
    _forget_moved_columns(tree, text, rewritten.text)
    code: CodeType = compile(tree, filename, mode, dont_inherit=True)
    return code


def _forget_moved_columns(tree: ast.AST, original: str, rewritten: str) -> None:
    """Keep tracebacks from underlining the wrong part of a line that was edited."""
    pairs = zip(original.split("\n"), rewritten.split("\n"), strict=False)
    moved = {n for n, (old, new) in enumerate(pairs, 1) if not old.startswith(new.rstrip())}
    for node in ast.walk(tree):
        if isinstance(node, (ast.expr, ast.stmt)) and {node.lineno, node.end_lineno} & moved:
            node.col_offset = node.end_col_offset = -1

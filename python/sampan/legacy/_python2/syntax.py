"""Rewrites Python 2's own syntax as Python 3, keeping every token on its line.

fissix parses; the edits are made on its leaves. Its fixers are not used, because they add lines
and because most of them guess at types, which the later passes decide at run time.
"""

import ast
import codecs
import copy
import dataclasses
import functools
import io
import os
import re
import warnings
from collections.abc import Iterator
from typing import Any

import fissix
from fissix import pytree
from fissix.pgen2 import driver, parse, pgen, token, tokenize
from fissix.pgen2.grammar import opmap

from sampan.legacy._python2.strings import from_bytes

RUNTIME = "__py2__"

_LITERAL = re.compile(r"""([a-zA-Z]*)('''|\"\"\"|'|")(.*)\2""", re.DOTALL)
_FUTURE = re.compile(r"^from\s+__future__\s+import\s+(\([^)]*\)|(?:.*\\\n)*.*)", re.MULTILINE)
_RAW_UNICODE_ESCAPE = re.compile(r"\\\\|\\u([0-9a-fA-F]{4})|\\U([0-9a-fA-F]{8})")


@dataclasses.dataclass
class Rewritten:
    """Python 3 text, and what the later passes must know about it."""

    text: str
    futures: frozenset[str]
    # The name that stands for each parameter such as `(a, b)`, and that pattern.
    tuple_parameters: dict[str, str]


def rewrite(text: str, encoding: str, filename: str) -> Rewritten:
    """Rewrite source whose file is in `encoding`, or raise SyntaxError."""
    imports = " ".join(re.sub("#.*", "", names) for names in _FUTURE.findall(text))
    futures = frozenset(re.findall(r"\w+", imports))
    grammar = _grammar(print_is_keyword="print_function" not in futures)
    tree = _parse(grammar, text, filename)
    editor = _Editor(grammar, futures, encoding)
    for leaf in tree.leaves():
        try:
            editor.edit_leaf(leaf)
        except (ValueError, SyntaxError) as error:
            reason = getattr(error, "msg", error)
            raise _error(f"invalid string: {reason}", filename, text, leaf.lineno, 0) from None
    for node in list(tree.post_order()):
        if node.children and (edit := getattr(editor, grammar.number2symbol[node.type], None)):
            edit(node)
    return Rewritten(str(tree), futures, editor.tuple_parameters)


@functools.cache
def _full_grammar() -> Any:
    # fissix.pygram would keep this in the user's home, and fail where that cannot be written.
    return pgen.generate_grammar(os.path.join(os.path.dirname(fissix.__file__), "Grammar.txt"))


@functools.cache
def _grammar(print_is_keyword: bool) -> Any:
    grammar = copy.copy(_full_grammar())
    ordinary = {"nonlocal"} if print_is_keyword else {"nonlocal", "print"}
    grammar.keywords = {word: n for word, n in grammar.keywords.items() if word not in ordinary}
    return grammar


def _parse(grammar: Any, text: str, filename: str) -> Any:
    try:
        return driver.Driver(grammar, convert=pytree.convert).parse_tokens(_tokens(text, filename))
    except parse.ParseError as error:
        line, column = error.context[1]
        raise _error("invalid syntax", filename, text, line, column) from None
    except tokenize.TokenError as error:
        message, (line, column) = error.args
        raise _error(message, filename, text, line, column) from None
    except IndentationError as error:
        error.filename = filename
        raise error from None


def _tokens(text: str, filename: str) -> Iterator[Any]:
    """Yield fissix's tokens, and refuse the two kinds that would crash its driver.

    It takes a word that is no name, such as a raised 2, for an operator. And it holds `async` back
    until after a number or a string, neither of which may follow a name.
    """
    previous = (1, 0)
    for found in tokenize.generate_tokens(io.StringIO(text + "\n").readline):
        kind, value, start = found[:3]
        if start < previous or (kind == token.OP and value not in opmap):
            raise _error("invalid syntax", filename, text, *start)
        previous = start
        yield found


def _error(message: str, filename: str, text: str, line: int, column: int) -> SyntaxError:
    lines = text.split("\n")
    line = min(line, len(lines))
    return SyntaxError(message, (filename, line, column + 1, lines[line - 1]))


def _close(node: Any, text: str) -> None:
    *_, last = node.leaves()
    last.value += text


class _Editor:
    """Has a method for each rule of the grammar that differs, under the rule's name."""

    def __init__(self, grammar: Any, futures: frozenset[str], encoding: str) -> None:
        self._grammar = grammar
        self._futures = futures
        self._encoding = encoding
        self.tuple_parameters: dict[str, str] = {}

    def edit_leaf(self, leaf: Any) -> None:
        # Python 2 let tabs and spaces mix, and comments hold any bytes.
        leaf.prefix = re.sub("#.*", "", leaf.prefix).expandtabs(8)
        if leaf.type == token.INDENT:
            leaf.value = leaf.value.expandtabs(8)
        elif leaf.type == token.STRING:
            leaf.value = self._string(leaf.value)
        elif leaf.type == token.NUMBER:
            leaf.value = re.sub(r"^0(\d+)$", r"0o\1", leaf.value.rstrip("lL"))
        elif leaf.type == token.NOTEQUAL:
            leaf.value = "!="
        elif leaf.type == token.NAME and leaf.value in ("async", "await", "nonlocal"):
            leaf.value += "_"
        elif (
            leaf.value == "print"
            and "print_function" not in self._futures
            and self._grammar.number2symbol[leaf.parent.type] != "print_stmt"
        ):
            leaf.value = f"{RUNTIME}.print_statement(None, True)"

    def _string(self, literal: str) -> str:
        match = _LITERAL.fullmatch(literal)
        assert match is not None
        prefix, quote, body = match[1].lower(), match[2], match[3]
        if "f" in prefix or (not prefix and body.isascii() and "\\" not in body):
            return literal
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # unknown escapes stay as they are, as they always did
            if "u" in prefix or ("b" not in prefix and "unicode_literals" in self._futures):
                if "r" in prefix:
                    value = _RAW_UNICODE_ESCAPE.sub(_raw_unicode_escape, body)
                else:
                    value = ast.literal_eval(quote + body + quote)
            else:
                data = body.encode(self._encoding, "surrogateescape")
                value = from_bytes(data if "r" in prefix else codecs.escape_decode(data)[0])
        # The spaces keep two neighbouring literals from reading as a triple quote.
        return ascii(value) + ' \\\n""' * body.count("\n") + " "

    def print_stmt(self, node: Any) -> None:
        keyword, *rest = node.children
        ends_line = rest[-1].type != token.COMMA
        if rest[0].type == token.RIGHTSHIFT:
            keyword.value, rest[0].value = f"{RUNTIME}.print_statement(", ""
            _close(rest[1], f", {ends_line}")
        else:
            keyword.value = f"{RUNTIME}.print_statement(None, {ends_line},"
        _close(node, ")")

    def exec_stmt(self, node: Any) -> None:
        node.children[0].value = f"{RUNTIME}.execute("
        if len(node.children) > 2:
            node.children[2].value = ","
        _close(node, ")")

    def raise_stmt(self, node: Any) -> None:
        if any(child.type == token.COMMA for child in node.children):
            node.children[0].value = f"raise {RUNTIME}.exception("
            _close(node, ")")

    def except_clause(self, node: Any) -> None:
        if len(node.children) == 4:
            node.children[2].value = " as "

    def atom(self, node: Any) -> None:
        if node.children[0].type == token.BACKQUOTE:
            node.children[0].value, node.children[-1].value = f" {RUNTIME}.to_repr((", "))"

    def testlist_safe(self, node: Any) -> None:
        first = next(node.leaves())
        first.value = "(" + first.value
        _close(node, ")")

    def tfpdef(self, node: Any) -> None:
        if self._grammar.number2symbol[node.parent.type][1:] in ("fplist", "fpdef"):
            return  # part of a larger pattern
        name = f"__tuple{len(self.tuple_parameters)}__"
        self.tuple_parameters[name] = "".join(leaf.value for leaf in node.leaves())
        first, *rest = node.leaves()
        first.value = " " + name
        for leaf in rest:
            leaf.value, leaf.prefix = "", " \\\n" * leaf.prefix.count("\n")

    vfpdef = tfpdef


def _raw_unicode_escape(match: re.Match[str]) -> str:
    digits = match[1] or match[2]
    return chr(int(digits, 16)) if digits else match[0]

"""Files with a token and its tags on each line, and a blank line after each sentence."""

import itertools
import re
from collections.abc import Iterator

from sampan._base import files
from sampan._base.checks import Reader, integer, show
from sampan._errors import ArgumentValueError, FormatError

Line = tuple[int, str]  # its number and its text

_UD_COLUMNS, _UD_FORM, _UD_TAG = 10, 1, 3
_UD_ID = re.compile(r"[0-9]+([-.][0-9]+)?")
_UPOS = re.compile("_|AD[JPV]|AUX|[CS]CONJ|DET|INTJ|NOUN|NUM|PART|PRO(N|PN)|PUNCT|SYM|VERB|X")
_QUOTED = re.compile('".+"')
_COMMENT = re.compile(r"# [^\t]*=|# (newdoc|newpar|id)\b|#(begin|end) document")
_SPACES = re.compile("[ \t]+")
_SENTENCES_LOOKED_AT = 20  # for a column of numbers, which a short sentence cannot show


def conll(
    path: files.Path,
    token_column: int | None = None,
    tag_column: int | None = None,
    *,
    encoding: str | None = None,
) -> Reader:
    """Return a reader of `(tokens, tags)` for each sentence of a CoNLL file.

    Tabs or spaces separate the columns, which count from 0, or back from -1. By default the first
    column has the tokens, or the second if the first numbers them, and the last has the tags; of a
    CoNLL-U file, FORM and UPOS are read. Comments, `-DOCSTART-` lines, and CoNLL-U's multiword
    tokens and empty nodes are left out. Compression and `encoding` are as for `reader.table`.
    """
    name = files.path_name("conll", path)
    files.check_encoding("conll", encoding)
    for argument, column in ("token_column", token_column), ("tag_column", tag_column):
        if column is not None:
            integer("conll", argument, column, -(2**31))

    def sentences() -> Iterator[tuple[list[str], list[str]]]:
        blocks = _blocks(name, encoding)
        if not (head := list(itertools.islice(blocks, _SENTENCES_LOOKED_AT))):
            raise FormatError(f"{name} holds no sentences")
        layout = _Layout(name, head, token_column, tag_column)
        for lines in itertools.chain(head, blocks):
            if rows := layout.rows(lines):
                yield [row[layout.token] for row in rows], [row[layout.tag] for row in rows]

    return sentences


def _blocks(path: str, encoding: str | None) -> Iterator[list[Line]]:
    block: list[Line] = []
    with files.open_inflated(path) as stream:
        for number, line in enumerate(files.text_lines(stream, path, encoding, "encoding="), 1):
            text = line.strip(" \t\n")
            if text and not text.startswith("-DOCSTART-"):
                if block or not _COMMENT.match(text):
                    block.append((number, text))
            elif block:
                yield block
                block = []
    if block:
        yield block


class _Layout:
    """The columns of a file, as its first sentences show them."""

    def __init__(
        self, path: str, head: list[list[Line]], token: int | None, tag: int | None
    ) -> None:
        self._path, lines = path, head[0]
        number, text = lines[-1]  # a comment may come first
        self._tabs = all("\t" in one for _, one in lines if one is text or one[0] != "#")
        cells = self._cells(text)
        self._width = len(cells)
        if self._width < 2:
            raise FormatError(
                f"{path}, line {number}: expected a token and its tag, separated by a tab or a "
                f"space, but got {show(text)}"
            )
        if _QUOTED.fullmatch(cells[-1]):
            raise FormatError(
                f"{path}, line {number}: {show(text)} has quoted cells, but a CoNLL file has no "
                "quoting; save it without"
            )
        self._is_ud = _UD_ID.fullmatch(cells[0]) is not None and (
            self._width == _UD_COLUMNS
            or (self._width > _UD_COLUMNS and _UPOS.fullmatch(cells[_UD_TAG]) is not None)
        )
        is_numbered = self._width > 2 and self._are_numbered(head)
        usual = (_UD_FORM, _UD_TAG) if self._is_ud else (int(is_numbered), -1)
        self.token = usual[0] if token is None else token
        self.tag = usual[1] if tag is None else tag
        for argument, column in ("token_column", self.token), ("tag_column", self.tag):
            if not -self._width <= column < self._width:
                raise ArgumentValueError(
                    f"conll: {argument} is {column}, but {path} has {self._width} columns"
                )

    def rows(self, lines: list[Line]) -> list[list[str]]:
        """Return the cells of a sentence's tokens."""
        rows: list[list[str]] = []
        for number, text in lines:
            cells = self._cells(text)
            if not self._fits(cells):
                cells = _SPACES.split(text)
            if not self._fits(cells):
                if text.startswith("#") and not rows:  # elsewhere, # is a token
                    continue
                raise FormatError(
                    f"{self._path}, line {number}: {show(text)} has {len(cells)} columns, but the "
                    f"first sentence ends with {self._width}"
                )
            if not self._is_ud or cells[0].isdigit():
                rows.append(cells)
        return rows

    def _are_numbered(self, sentences: list[list[Line]]) -> bool:
        """Tell whether the first column counts the tokens of most sentences, from 0 or from 1."""
        votes = 0
        for lines in sentences:
            ids = [self._cells(text)[0] for _, text in lines if not text.startswith("#")]
            if len(ids) > 1:
                counts = [*map(str, range(len(ids) + 1))]
                votes += 1 if ids in (counts[:-1], counts[1:]) else -1
        return votes > 0

    def _fits(self, cells: list[str]) -> bool:
        """CoNLL-U may have more columns after its own, such as one for each predicate."""
        is_own = all(0 <= column < _UD_COLUMNS for column in (self.token, self.tag))
        if self._is_ud and self._width > _UD_COLUMNS and is_own:
            return len(cells) >= _UD_COLUMNS and _UD_ID.fullmatch(cells[0]) is not None
        return len(cells) == self._width

    def _cells(self, text: str) -> list[str]:
        """Between tabs, a token may hold spaces."""
        return [cell.strip(" ") for cell in text.split("\t")] if self._tabs else _SPACES.split(text)

"""The texts in a file: its lines, or one column of a table."""

import argparse
import itertools
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator

from sampan._base import files
from sampan._errors import ArgumentValueError, FormatError
from sampan.cli import _labelled_table
from sampan.reader import _rows
from sampan.reader._columns import fold, shown

_TABLE_NAME = re.compile(r"\.(csv|tsv|jsonl?|ndjson|parquet)(\.(gz|bz2|xz|zip|zst|lz4))?$", re.I)
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:')
_HEAD_LINES = 10  # a table may have a title above its header


def read(options: argparse.Namespace, usual_column: str) -> Iterator[str]:
    """Yield a text for each row of a table, or for each line that is not blank."""
    files.check_encoding("--encoding", options.encoding)
    if options.file != "-" and os.path.isfile(options.file):
        yield from _read_file(options.file, options, usual_column)
        return
    # A pipe can be read only once, but finding out what it holds takes a look ahead.
    with tempfile.NamedTemporaryFile() as copy:
        if options.file == "-":
            shutil.copyfileobj(sys.stdin.buffer, copy)
        else:
            with open(options.file, "rb") as pipe:
                shutil.copyfileobj(pipe, copy)
        copy.flush()
        try:
            yield from _read_file(copy.name, options, usual_column)
        except FormatError as error:
            raise FormatError(str(error).replace(copy.name, options.file)) from None


def _read_file(path: str, options: argparse.Namespace, usual_column: str) -> Iterator[str]:
    if options.text or (not options.lines and _is_table(path, options, usual_column)):
        return _column(path, options, options.text or usual_column)
    if options.quoted:
        raise ArgumentValueError("--quoted is for tables; name the column of texts with --text")
    return filter(None, map(_labelled_table.tidy, _lines(path, options)))


def _column(path: str, options: argparse.Namespace, name: str) -> Iterator[str]:
    bare = 0  # lines of bare delimiters, which are rows unless the table has ended
    try:
        for row in _labelled_table.cells(path, [name], options):
            if row:
                yield from [""] * bare + row
            bare = 0 if row else bare + 1
    except FormatError as error:
        hint = (
            "Name a column with --text" if "no column" in str(error) else "It was read as a table"
        )
        if not options.text and "--encoding" not in str(error):
            raise FormatError(f"{error}. {hint}; if each line is a text, pass --lines") from None
        raise


def _lines(path: str, options: argparse.Namespace) -> Iterator[str]:
    with files.open_inflated(path) as stream:
        for number, line in enumerate(
            files.text_lines(stream, path, options.encoding, "--encoding"), 1
        ):
            line = line.rstrip("\n").rstrip("\0\x1a")  # old ways to mark a file's end
            if "\0" in line:
                raise FormatError(f"{path}, line {number}: holds binary data, not text")
            yield "" if number in (options.skip_lines or ()) else line


def _is_table(path: str, options: argparse.Namespace, column: str) -> bool:
    """Go by the file's suffix, or else by a header that has the column."""
    with files.open_inflated(path) as stream:
        if _TABLE_NAME.search(path) or _rows.PARQUET_START.match(stream.peek(5)):
            return True
    head = list(itertools.islice(filter(str.strip, _lines(path, options)), _HEAD_LINES))
    if _JSON_START.match("".join(line[:10_000] for line in head)):
        return True
    for index, line in enumerate(head):
        names = [fold(cell.strip('" ')) for cell in re.split("[\t;|,]", line)]
        # Alone on a later line, the column's name is just a short text.
        if fold(column) in names and (index == 0 or len(names) > 1):
            if not (mark := re.search(r"[,;][^\S\t]", line)):
                return True
            # That is how a sentence looks, unless every line below has as many parts.
            below = (re.sub('"[^"]*"', "", row) for row in head[index + 1 :])
            if {row.count(mark[0][0]) for row in below} == {len(names) - 1}:
                raise FormatError(
                    f"{path}: {shown(line)} could be a text or a table's header; pass --lines, "
                    f"or --text {shlex.quote(column)}"
                )
    return False
